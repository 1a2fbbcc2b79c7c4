//! The Python objects that travel with a request, and their stored forms.

use std::sync::{Mutex, PoisonError};

use pyo3::gc::{PyTraverseError, PyVisit};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::crawl::Keep;
use crate::model::{self, Stored};
use crate::python::errors::type_name;
use crate::python::{imported, json, options};

#[derive(Default)]
pub struct Live {
    pub meta: Option<Py<PyDict>>,
    pub cb_kwargs: Option<Py<PyDict>>,
    /// Only those that have no name on the spider.
    pub(super) callback: Option<Py<PyAny>>,
    pub(super) errback: Option<Py<PyAny>>,
    /// They are a periodic request's, and each firing gets copies.
    pub(super) lasting: bool,
}

impl Live {
    /// The objects of a request, made again from their stored form if this process never had them.
    pub fn of(py: Python<'_>, request: &model::Request) -> PyResult<Live> {
        Live::get(py, request, |held| held.clone_ref(py))
    }

    /// The same, for the last time. The collector cannot see what the engine holds, so a page or a
    /// link that the spider puts into `meta` would otherwise never be freed.
    pub fn take(py: Python<'_>, request: &model::Request) -> PyResult<Live> {
        Live::get(py, request, std::mem::take)
    }

    fn get(
        py: Python<'_>,
        request: &model::Request,
        read: impl FnOnce(&mut Live) -> Live,
    ) -> PyResult<Live> {
        let carried = &request.details().carried;
        let held = carried.live.as_deref();
        if let Some(held) = held.and_then(|held| held.downcast_ref::<Mutex<Live>>()) {
            let held = &mut *held.lock().unwrap_or_else(PoisonError::into_inner);
            if !held.lasting {
                return Ok(read(held));
            }
            let copy = |dict: &Py<PyDict>| dict.bind(py).copy().map(Bound::unbind);
            return Ok(Live {
                meta: held.meta.as_ref().map(copy).transpose()?,
                cb_kwargs: held.cb_kwargs.as_ref().map(copy).transpose()?,
                ..held.clone_ref(py)
            });
        }
        let (meta, cb_kwargs) = match &carried.stored {
            Stored::Nothing | Stored::Impossible(_) => (None, None),
            Stored::Pickle(bytes) => imported!(py, "pickle", "loads")?
                .call1((&bytes[..],))?
                .extract()?,
            Stored::Json { meta, cb_kwargs } => (
                json::loads(py, meta)?.extract()?,
                json::loads(py, cb_kwargs)?.extract()?,
            ),
        };
        Ok(Live {
            meta,
            cb_kwargs,
            ..Live::default()
        })
    }

    fn clone_ref(&self, py: Python<'_>) -> Live {
        Live {
            meta: self.meta.as_ref().map(|meta| meta.clone_ref(py)),
            cb_kwargs: self.cb_kwargs.as_ref().map(|kwargs| kwargs.clone_ref(py)),
            callback: self
                .callback
                .as_ref()
                .map(|function| function.clone_ref(py)),
            errback: self.errback.as_ref().map(|function| function.clone_ref(py)),
            lasting: false,
        }
    }

    pub fn traverse(&self, visit: &PyVisit<'_>) -> Result<(), PyTraverseError> {
        visit.call(&self.meta)?;
        visit.call(&self.cb_kwargs)?;
        visit.call(&self.callback)?;
        visit.call(&self.errback)
    }

    pub fn unnamed_callback<'py>(&self, py: Python<'py>) -> Option<Bound<'py, PyAny>> {
        self.callback
            .as_ref()
            .map(|callback| callback.bind(py).clone())
    }

    pub(super) fn store(&self, py: Python<'_>, keep: Keep) -> Stored {
        match (keep, self.callback.as_ref().or(self.errback.as_ref())) {
            (Keep::Nothing, _) => Stored::Nothing,
            (Keep::Json, _) => {
                let text = |dict: &Option<Py<PyDict>>| {
                    let json = dict
                        .as_ref()
                        .and_then(|dict| json::to_json(dict.bind(py)).ok());
                    json.and_then(|json| String::from_utf8(json).ok())
                        .unwrap_or_else(|| "{}".into())
                };
                Stored::Json {
                    meta: text(&self.meta),
                    cb_kwargs: text(&self.cb_kwargs),
                }
            }
            (Keep::Pickle, Some(function)) => {
                let name = function
                    .getattr(py, "__qualname__")
                    .map_or_else(|_| type_name(function.bind(py)), |name| name.to_string());
                Stored::Impossible(format!(
                    "a request cannot be stored, since its callback {name} is not a method of the spider"
                ))
            }
            (Keep::Pickle, None) => match pickle(py, (&self.meta, &self.cb_kwargs)) {
                Ok(bytes) => Stored::Pickle(bytes),
                Err(cause) => Stored::Impossible(format!(
                    "a request's meta or cb_kwargs cannot be stored ({cause})"
                )),
            },
        }
    }
}

/// Protocol 5, which every supported Python reads.
pub fn pickle<'py>(py: Python<'py>, value: impl IntoPyObject<'py>) -> PyResult<bytes::Bytes> {
    options::bytes(&imported!(py, "pickle", "dumps")?.call1((value, 5))?)
}
