//! `netweir.Settings` into the engine's.

use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use super::errors::value_error;
use super::json::{from_python, to_python};
use crate::model::settings::{DECLARED, declared};
use crate::model::{Object, Settings};

/// `values` is a dict of setting names.
pub fn read(values: &Bound<'_, PyAny>) -> PyResult<Settings> {
    Settings::default()
        .with(&from_python(values)?)
        .map_err(value_error)
}

#[pyfunction]
pub fn check_settings(values: &Bound<'_, PyDict>) -> PyResult<()> {
    for (name, value) in values {
        declared(&name.to_string()).map_err(PyTypeError::new_err)?;
        // As JSON it would be null, which unsets.
        if value.extract().is_ok_and(|number: f64| !number.is_finite()) {
            return Err(value_error(format!(
                "setting {name} must be a number, not {value}"
            )));
        }
    }
    read(values).map(drop)
}

/// Our name for one of Scrapy's settings.
#[pyfunction]
pub fn setting_for(name: &str) -> Option<&'static str> {
    Settings::counterpart(name)
}

/// Each setting's name and default.
#[pyfunction]
pub fn declared_settings(py: Python<'_>) -> PyResult<Bound<'_, PyAny>> {
    let defaults = DECLARED
        .iter()
        .map(|setting| (setting.name.to_owned(), (setting.default)()));
    to_python(py, &defaults.collect::<Object>())
}
