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

    #[staticmethod]
    fn wrong_field(problem: String) -> Notice {
        Notice(Kind::Error(CrawlError::new("field", problem)))
    }

    /// Lets the crawl catch up, and stop if it has reached a limit.
    #[staticmethod]
    fn pause() -> Notice {
        Notice(Kind::Pause)
    }
}
