//! Exceptions into the engine's errors, and back.

use std::fmt::Display;

use pyo3::exceptions::{PyKeyboardInterrupt, PyValueError};
use pyo3::prelude::*;
use pyo3::types::PyString;

use super::imported;
use crate::crawl::Reason;
use crate::model::CrawlError;

pub fn value_error(cause: impl Display) -> PyErr {
    PyValueError::new_err(cause.to_string())
}

/// The exception with its traceback attached, as Python code would catch it.
fn caught<'py>(py: Python<'py>, error: &PyErr) -> Bound<'py, PyAny> {
    error.clone_ref(py).into_value(py).into_bound(py).into_any()
}

pub fn describe(py: Python<'_>, error: &PyErr) -> CrawlError {
    let told = imported!(py, "netweir._logs", "describe").and_then(|describe| {
        describe
            .call1((caught(py, error),))?
            .extract::<[Bound<PyString>; 3]>()
    });
    match told.map(|told| told.map(|text| text.to_string_lossy().into_owned())) {
        Ok([kind, message, traceback]) => CrawlError {
            kind,
            message,
            url: None,
            traceback: Some(traceback),
        },
        Err(_) => CrawlError::new("Exception", error.to_string()),
    }
}

/// What an exception from a spider's code asks for.
pub enum Raised {
    Stop(Reason),
    Ignore(String),
    Error(CrawlError),
}

impl Raised {
    pub fn of(py: Python<'_>, error: &PyErr) -> Raised {
        let is = |class: PyResult<&Bound<'_, PyAny>>| {
            class.is_ok_and(|class| error.is_instance(py, class))
        };
        if error.is_instance_of::<PyKeyboardInterrupt>(py) {
            Raised::Stop(Reason::Interrupted)
        } else if is(imported!(py, "netweir.errors", "CloseSpider")) {
            Raised::Stop(Reason::Closed(error.value(py).to_string()))
        } else if is(imported!(py, "netweir.errors", "IgnoreRequest")) {
            Raised::Ignore(error.value(py).to_string())
        } else {
            Raised::Error(describe(py, error))
        }
    }
}

/// One line: the project's file and line, and the cause.
pub fn locate(py: Python<'_>, error: &PyErr) -> String {
    imported!(py, "netweir._loading", "locate")
        .and_then(|locate| locate.call1((caught(py, error),))?.extract())
        .unwrap_or_else(|_| error.to_string())
}

/// The name of a value's type, for messages.
pub fn type_name(value: &Bound<'_, PyAny>) -> String {
    value
        .get_type()
        .name()
        .map_or_else(|_| "object".to_owned(), |name| name.to_string())
}
