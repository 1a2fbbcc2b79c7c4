//! Python values into JSON, and back.

use std::io::Write;

use base64::Engine;
use pyo3::exceptions::{PyException, PyTypeError};
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyBytes, PyDict, PyFloat, PyInt, PyList, PyString, PyTuple};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::errors::{type_name, value_error};
use super::imported;

/// Within what JSON readers accept, and the end of any value that contains itself.
const DEEPEST: usize = 120;

/// Why a value has no JSON, and the keys that lead to it, innermost first.
struct Refused {
    cause: PyErr,
    path: Vec<String>,
}

impl From<PyErr> for Refused {
    fn from(cause: PyErr) -> Refused {
        Refused {
            cause,
            path: Vec::new(),
        }
    }
}

/// The error is a `TypeError` that names the field.
pub fn to_json(value: &Bound<'_, PyAny>) -> PyResult<Vec<u8>> {
    let py = value.py();
    let mut json = Vec::with_capacity(512);
    match write(&mut json, value, 0) {
        Ok(()) => Ok(json),
        Err(Refused { cause, .. }) if !cause.is_instance_of::<PyException>(py) => Err(cause),
        Err(Refused { cause, path }) => {
            let field: Vec<_> = path.into_iter().rev().take(5).collect();
            let subject = if field.is_empty() {
                "it".into()
            } else {
                format!("field {:?}", field.join("."))
            };
            Err(PyTypeError::new_err(format!(
                "{subject} {}",
                cause.value(py)
            )))
        }
    }
}

pub fn from_python<T: DeserializeOwned>(value: &Bound<'_, PyAny>) -> PyResult<T> {
    serde_json::from_slice(&to_json(value)?).map_err(value_error)
}

pub fn to_python<'py>(py: Python<'py>, value: &impl Serialize) -> PyResult<Bound<'py, PyAny>> {
    loads(py, &serde_json::to_string(value).map_err(value_error)?)
}

pub fn loads<'py>(py: Python<'py>, json: &str) -> PyResult<Bound<'py, PyAny>> {
    match super::json_values::read(py, json) {
        Some(value) => Ok(value),
        None => imported!(py, "json", "loads")?.call1((json,)),
    }
}

fn write(json: &mut Vec<u8>, value: &Bound<'_, PyAny>, depth: usize) -> Result<(), Refused> {
    if let Ok(text) = value.cast::<PyString>() {
        put(json, &text.to_string_lossy());
    } else if value.is_none() {
        json.extend(b"null");
    } else if let Ok(flag) = value.cast::<PyBool>() {
        put(json, &flag.is_true());
    } else if value.is_instance_of::<PyInt>() {
        match value.extract::<i64>() {
            Ok(number) => put(json, &number),
            Err(_) => drop(write!(
                json,
                "{}",
                value
                    .py()
                    .get_type::<PyInt>()
                    .call_method1("__repr__", (value,))?
            )),
        }
    } else if let Ok(number) = value.cast::<PyFloat>() {
        put(json, &number.value());
    } else if depth > DEEPEST {
        return Err(value_error(format!(
            "is nested more than {DEEPEST} deep, or contains itself"
        ))
        .into());
    } else if let Ok(dict) = value.cast_exact::<PyDict>() {
        write_object(json, dict, depth)?;
    } else if value.is_instance_of::<PyList>() || value.is_instance_of::<PyTuple>() {
        json.push(b'[');
        for (at, element) in value.try_iter()?.enumerate() {
            json.extend((at > 0).then_some(b','));
            write(json, &element?, depth + 1)?;
        }
        json.push(b']');
    } else if let Ok(bytes) = value.cast::<PyBytes>() {
        match std::str::from_utf8(bytes.as_bytes()) {
            Ok(text) => put(json, &text),
            Err(_) => put(
                json,
                &base64::prelude::BASE64_STANDARD.encode(bytes.as_bytes()),
            ),
        }
    } else {
        let simpler = imported!(value.py(), "netweir._values", "simplify")?.call1((value,))?;
        write(json, &simpler, depth + 1)?;
    }
    Ok(())
}

fn write_object(json: &mut Vec<u8>, dict: &Bound<'_, PyDict>, depth: usize) -> Result<(), Refused> {
    json.push(b'{');
    for (at, (key, value)) in dict.iter().enumerate() {
        json.extend((at > 0).then_some(b','));
        let start = json.len();
        write(json, &key, depth + 1)?;
        match json[start] {
            b'"' => {}
            b'[' | b'{' => {
                return Err(value_error(format!("has a {} as a key", type_name(&key))).into());
            }
            _ => {
                json.insert(start, b'"');
                json.push(b'"');
            }
        }
        json.push(b':');
        write(json, &value, depth + 1).map_err(|mut refused| {
            refused.path.push(key.to_string());
            refused
        })?;
    }
    json.push(b'}');
    Ok(())
}

fn put(json: &mut Vec<u8>, scalar: &impl Serialize) {
    serde_json::to_writer(json, scalar).expect("a scalar goes into memory");
}
