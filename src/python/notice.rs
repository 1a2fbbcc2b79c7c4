//! What the package's own generators yield to tell the engine something other than an output.

use pyo3::prelude::*;

use super::errors::describe;
use super::sink;
use crate::crawl::Outlet;
use crate::model::CrawlError;

#[pyclass(frozen, module = "netweir._native")]
pub struct Notice(Kind);

enum Kind {
    Dropped(Py<PyAny>, String),
    Error(CrawlError),
    Pause,
}

impl Notice {
    pub fn of(error: CrawlError) -> Notice {
        Notice(Kind::Error(error))
    }

    pub fn post(&self, py: Python<'_>, outlet: &mut Outlet) {
        match &self.0 {
            Kind::Dropped(item, reason) => outlet.dropped(reason.clone(), || {
                sink::item(item.bind(py)).unwrap_or_default()
            }),
            Kind::Error(error) => outlet.error(error.clone()),
            Kind::Pause => outlet.fill(),
        }
    }
}

#[pymethods]
impl Notice {
    #[staticmethod]
    fn dropped(item: Py<PyAny>, reason: String) -> Notice {
        Notice(Kind::Dropped(item, reason))
    }

    /// An exception that cost one item.
    #[staticmethod]
    fn error(error: Bound<'_, PyAny>) -> Notice {
        Notice(Kind::Error(describe(error.py(), &PyErr::from_value(error))))
    }

    /// An exception that cost the row or node on this line.
    #[staticmethod]
    fn error_in_feed(error: Bound<'_, PyAny>, line: Option<usize>) -> Notice {
        let mut error = describe(error.py(), &PyErr::from_value(error));
        if let Some(line) = line {
            error.message = format!("line {line} of the feed: {}", error.message);
        }
        Notice::of(error)
    }

    #[staticmethod]
    fn wrong_field(problem: String) -> Notice {
        Notice(Kind::Error(CrawlError::new("field", problem)))
    }

    /// Lets the crawl catch up, and stop if it has reached a limit.
    #[staticmethod]
    fn pause() -> Notice {
        Notice(Kind::Pause)
    }

    /// What went wrong, if this tells of an error.
    #[getter]
    fn problem(&self) -> Option<&str> {
        match &self.0 {
            Kind::Error(error) => Some(&error.message),
            Kind::Dropped(..) | Kind::Pause => None,
        }
    }

    /// What a unit test shows when a feed gives one in place of an item.
    fn __repr__(&self) -> String {
        match &self.0 {
            Kind::Dropped(_, reason) => format!("<Notice dropped: {reason}>"),
            Kind::Error(error) => format!("<Notice {error}>"),
            Kind::Pause => "<Notice pause>".to_owned(),
        }
    }
}
