//! The compiled fields of an `Item`.

use std::borrow::Cow;
use std::sync::Arc;

use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::PyInt;

use super::errors::value_error;
use super::json::from_python;
use super::page::Page;
use super::select::Selector;
use crate::crawl::{self, Cell, Conversion};
use crate::dom::{Pattern, Query};

pub fn compile(language: &str, query: &str) -> PyResult<Query> {
    let compile = if language == "css" {
        Query::css
    } else {
        Query::xpath
    };
    compile(query).map_err(value_error)
}

#[pyfunction]
pub fn amount(text: &str, decimal: Option<char>) -> PyResult<f64> {
    crate::model::amount(text, decimal).map_err(value_error)
}

#[pyclass(frozen, module = "netweir._native")]
pub struct Field(Arc<crawl::Field>);

#[pymethods]
impl Field {
    #[new]
    fn new(
        language: &str,
        query: &str,
        pattern: Option<&str>,
        into: &str,
        flags: (bool, bool, bool),
        default: &Bound<'_, PyAny>,
    ) -> PyResult<Field> {
        let (all, strip, required) = flags;
        Ok(Field(Arc::new(crawl::Field {
            query: compile(language, query)?,
            pattern: pattern.map(Pattern::new).transpose().map_err(value_error)?,
            all,
            strip,
            required,
            conversion: match into {
                "int" => Conversion::Int,
                "float" => Conversion::Float,
                "number" => Conversion::Amount,
                _ => Conversion::Text,
            },
            default: from_python(default)?,
        })))
    }
}

#[pyclass(frozen, module = "netweir._native")]
pub struct Shape(pub Arc<crawl::Shape>);

#[pymethods]
impl Shape {
    #[new]
    fn new(name: String, fields: Vec<(String, Bound<'_, Field>)>) -> Shape {
        let fields = fields
            .into_iter()
            .map(|(name, field)| (name, field.get().0.clone()));
        Shape(Arc::new(crawl::Shape {
            name,
            fields: fields.collect(),
        }))
    }

    /// Each field's value or None, and what was wrong with those that could not be converted.
    fn extract<'py>(
        &self,
        source: &Bound<'py, PyAny>,
    ) -> PyResult<(Vec<Bound<'py, PyAny>>, Vec<String>)> {
        let py = source.py();
        let selector = match source.cast::<Page>() {
            Ok(page) => page.get().root(py)?.bind(py).clone(),
            Err(_) => source.cast::<Selector>()?.clone(),
        };
        let selector = selector.borrow();
        let item = self.0.extract(|query, all| {
            let texts = if all {
                selector.all(query)?
            } else {
                selector.first(query)?.into_iter().collect()
            };
            Ok(texts.into_iter().map(Cow::Owned).collect())
        });
        let item = item.map_err(value_error)?;
        let values = item
            .cells
            .into_iter()
            .map(|cell| cell.map_or(Ok(py.None().into_bound(py)), |cell| value(py, cell)));
        Ok((values.collect::<PyResult<_>>()?, item.problems))
    }
}

fn value(py: Python<'_>, cell: Cell) -> PyResult<Bound<'_, PyAny>> {
    match cell {
        Cell::Text(text) => text.into_bound_py_any(py),
        Cell::Int(digits) => py.get_type::<PyInt>().call1((digits.get(),)),
        Cell::Float(number) => number.into_bound_py_any(py),
        Cell::List(cells) => {
            let values: PyResult<Vec<_>> = cells.into_iter().map(|cell| value(py, cell)).collect();
            values?.into_bound_py_any(py)
        }
    }
}
