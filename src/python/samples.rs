//! A `SampleSpider`'s samples, compiled.

use std::path::PathBuf;
use std::sync::Arc;

use pyo3::prelude::*;

use super::errors::value_error;
use super::json::to_python;
use super::page::Page;
use crate::crawl;

#[pyclass(frozen, module = "netweir._native")]
pub struct Samples(Arc<crawl::Samples>);

#[pymethods]
impl Samples {
    /// Each sample is JSON. `source` is the spider's file.
    #[new]
    fn new(samples: Vec<String>, source: PathBuf, spider: &str) -> PyResult<Samples> {
        let all = samples.iter().map(|json| read(json));

        let samples = crawl::Samples::of_spider(all.collect::<PyResult<_>>()?, &source, spider);
        Ok(Samples(samples.map_err(value_error)?.into()))
    }

    /// Raises if a query or a pattern in this sample is wrong.
    #[staticmethod]
    fn check(json: &str) -> PyResult<()> {
        read(json).map(drop)
    }

    /// Learns now, if that is still to do and every sample carries its page.
    fn learn_stored(&self) -> PyResult<()> {
        let pages = self.0.all.iter().map(crawl::stored_page);
        match self
            .0
            .layouts()
            .is_none()
            .then(|| pages.collect::<Option<Vec<_>>>())
        {
            Some(Some(pages)) => self.0.learn(&pages).map_err(value_error),
            _ => Ok(()),
        }
    }
}

fn read(json: &str) -> PyResult<crate::learn::Sample> {
    // By way of a value, so that an error names no place in a text that the user never wrote.
    let value = serde_json::from_str(json).map_err(value_error)?;
    serde_json::from_value(value).map_err(value_error)
}

#[pyclass(frozen, module = "netweir._native")]
pub struct Sampling(pub Arc<crawl::Sampling>);

#[pymethods]
impl Sampling {
    #[new]
    fn new(
        samples: &Samples,
        are_written: bool,
        drops_duplicates: Option<bool>,
        first_wins: bool,
    ) -> Sampling {
        let mut sampling = crawl::Sampling::new(samples.0.clone(), are_written, drops_duplicates);
        sampling.first_wins = first_wins;
        Sampling(sampling.into())
    }

    /// The page's items, each with the reason to drop it or None, and what was in doubt.
    fn items<'py>(&self, page: &Bound<'py, Page>) -> PyResult<Bound<'py, PyAny>> {
        let items = self.0.items(page.get().inner()).map_err(value_error)?;
        let items = items
            .into_iter()
            .map(|(item, why)| (item.values, why, item.doubts));
        to_python(page.py(), &items.collect::<Vec<_>>())
    }
}
