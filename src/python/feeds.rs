//! Feeds as Python iterators, and what a spider declares about its sitemaps.

use std::sync::Arc;

use pyo3::prelude::*;
use pyo3::types::{PyDict, PyString};

use super::errors::{describe, value_error};
use super::imported;
use super::notice::Notice;
use super::page::Page;
use super::select::Selector;
use crate::crawl::feeds::{self, CsvOptions, Flaw, SitemapEntry, Sitemaps};
use crate::dom::Pattern;
use crate::model::{Callback, CrawlError};

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<Nodes>()?;
    module.add_class::<Rows>()?;
    module.add_function(wrap_pyfunction!(check_pattern, module)?)?;
    module.add_function(wrap_pyfunction!(unzipped, module)?)
}

fn feed_error(py: Python<'_>, message: String) -> PyErr {
    let error = imported!(py, "netweir.errors", "FeedError").and_then(|of| of.call1((message,)));
    error.map_or_else(|failed| failed, PyErr::from_value)
}

fn flawed(py: Python<'_>, flaw: Flaw) -> PyResult<Bound<'_, PyAny>> {
    match flaw {
        Flaw::Entry(message) => {
            Ok(Bound::new(py, Notice::of(CrawlError::new("feed", message)))?.into_any())
        }
        Flaw::Fatal(message) => Err(feed_error(py, message)),
    }
}

/// The page with a gzip file opened, or the same page if it is not one.
#[pyfunction]
fn unzipped(page: Bound<'_, Page>, limit: u64) -> PyResult<Bound<'_, Page>> {
    let py = page.py();
    match feeds::unzipped(page.get().inner(), limit).map_err(|why| feed_error(py, why))? {
        Some(opened) => Bound::new(py, page.get().with_inner(py, opened)?),
        None => Ok(page),
    }
}

#[pyclass(module = "netweir._native")]
pub struct Nodes {
    nodes: feeds::Nodes,
    namespaces: Option<Arc<[(String, String)]>>,
}

#[pymethods]
impl Nodes {
    #[new]
    fn new(page: &Bound<'_, Page>, itertag: &str, bound: Vec<(String, String)>) -> PyResult<Nodes> {
        let nodes = feeds::Nodes::new(page.get().inner(), itertag, &bound);
        Ok(Nodes {
            nodes: nodes.map_err(|why| feed_error(page.py(), why))?,
            namespaces: (!bound.is_empty()).then(|| bound.into()),
        })
    }

    #[getter]
    fn line(&mut self) -> usize {
        self.nodes.line()
    }

    fn __iter__(this: Bound<'_, Self>) -> Bound<'_, Self> {
        this
    }

    fn __next__<'py>(&mut self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyAny>>> {
        let next = self.nodes.next().map(|next| match next {
            Ok((doc, node)) => {
                Ok(Bound::new(py, Selector::at(doc, node, self.namespaces.clone()))?.into_any())
            }
            Err(flaw) => flawed(py, flaw),
        });
        next.transpose()
    }
}

#[pyclass(module = "netweir._native")]
pub struct Rows {
    rows: feeds::Rows,
    /// Each column's key, and whether the header names it.
    keys: Vec<(Py<PyString>, bool)>,
}

#[pymethods]
impl Rows {
    #[new]
    fn new(
        page: &Bound<'_, Page>,
        delimiter: Option<u8>,
        quote: u8,
        headers: Option<Vec<String>>,
        header_line: Option<usize>,
        keep_totals: bool,
        keep_units: bool,
    ) -> PyResult<Rows> {
        let py = page.py();
        if !(quote.is_ascii() && delimiter.is_none_or(|delimiter| delimiter.is_ascii())) {
            return Err(value_error("delimiter and quotechar must be ASCII"));
        }
        let options = CsvOptions {
            delimiter,
            quote,
            headers,
            header_line,
            keep_totals,
            keep_units,
        };
        let rows = feeds::Rows::new(page.get().inner(), &options);
        let rows = rows.map_err(|why| feed_error(py, why))?;
        let key = |(number, name): (usize, &String)| match name.is_empty() {
            true => (
                PyString::new(py, &format!("column_{number}")).unbind(),
                false,
            ),
            false => (PyString::new(py, name).unbind(), true),
        };
        let keys = (1..).zip(rows.names()).map(key).collect();
        Ok(Rows { rows, keys })
    }

    #[getter]
    fn line(&mut self) -> usize {
        self.rows.line()
    }

    #[getter]
    fn title(&self) -> Option<&str> {
        self.rows.title()
    }

    #[getter]
    fn totals(&self) -> Option<(usize, bool)> {
        self.rows.totals()
    }

    #[getter]
    fn units(&self) -> Option<(usize, bool)> {
        self.rows.units()
    }

    fn __iter__(this: Bound<'_, Self>) -> Bound<'_, Self> {
        this
    }

    fn __next__<'py>(&mut self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyAny>>> {
        match self.rows.advance() {
            None => Ok(None),
            Some(Err(flaw)) => flawed(py, flaw).map(Some),
            Some(Ok(())) => {
                let row = PyDict::new(py);
                for ((key, named), cell) in self.keys.iter().zip(self.rows.cells()) {
                    if *named || !cell.trim().is_empty() {
                        row.set_item(key, cell)?;
                    }
                }
                Ok(Some(row.into_any()))
            }
        }
    }
}

/// Raises if the engine cannot use the regular expression.
#[pyfunction]
fn check_pattern(source: &str) -> PyResult<()> {
    pattern(source).map(drop)
}

fn pattern(source: &str) -> PyResult<Pattern> {
    Pattern::new(source).map_err(value_error)
}

/// What `_sitemaps.declared` returns.
#[derive(FromPyObject)]
struct Declared(
    Vec<(String, Option<String>)>,
    Vec<String>,
    bool,
    Option<Py<PyAny>>,
);

pub fn sitemaps(spider: &Bound<'_, PyAny>) -> PyResult<Sitemaps> {
    let declared = imported!(spider.py(), "netweir._sitemaps", "declared")?.call1((spider,))?;
    let Declared(rules, follow, alternates, filter) = declared.extract()?;
    let rule = |(source, name): (String, Option<String>)| {
        let callback = name.map_or(Callback::Default, |name| Callback::Method(name.into()));
        Ok((pattern(&source)?, callback))
    };
    Ok(Sitemaps {
        rules: rules.into_iter().map(rule).collect::<PyResult<_>>()?,
        follow: follow
            .iter()
            .map(|one| pattern(one))
            .collect::<PyResult<_>>()?,
        alternates,
        filter: filter.map(|filter| {
            Box::new(move |entries| {
                Python::attach(|py| {
                    filtered(filter.bind(py), entries).map_err(|e| describe(py, &e))
                })
            }) as _
        }),
    })
}

fn filtered(filter: &Bound<'_, PyAny>, entries: Vec<SitemapEntry>) -> PyResult<Vec<SitemapEntry>> {
    let places: Vec<_> = entries.iter().map(|e| (e.is_sitemap, e.offset)).collect();
    let parts = entries
        .into_iter()
        .map(|e| (e.loc, e.alternates, e.details));
    let kept = imported!(filter.py(), "netweir._sitemaps", "filtered")?;
    let kept: Vec<(usize, String, Vec<String>)> =
        kept.call1((filter, parts.collect::<Vec<_>>()))?.extract()?;
    let entry = |(at, loc, alternates): (usize, _, _)| {
        let (is_sitemap, offset) = places.get(at).copied().unwrap_or_default();
        SitemapEntry {
            loc,
            alternates,
            details: Vec::new(),
            is_sitemap,
            offset,
        }
    };
    Ok(kept.into_iter().map(entry).collect())
}
