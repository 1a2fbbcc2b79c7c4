//! From a spider's callbacks to the names that the engine stores, and back.

use std::sync::PoisonError;

use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::PyString;

use super::PySpider;
use crate::model::{self, Callback};
use crate::python::errors::value_error;
use crate::python::imported;
use crate::python::request::Live;

impl PySpider {
    /// The callback, or the spider's `_call_back` with it, if that has anything to do.
    pub(super) fn adapted<'py>(
        &self,
        callback: Bound<'py, PyAny>,
        live: &Live,
    ) -> PyResult<Bound<'py, PyAny>> {
        let (py, spider) = (callback.py(), self.object.bind(callback.py()));
        let adapts = || spider.getattr(intern!(py, "_adapts"))?.is_truthy();
        let has_args = |kwargs: &Py<pyo3::types::PyDict>| {
            kwargs
                .bind(py)
                .contains(intern!(py, "*args"))
                .unwrap_or(false)
        };
        if *self.adapts.get_or_try_init(py, adapts)? || live.cb_kwargs.iter().any(has_args) {
            let call = spider.getattr(intern!(py, "_call_back"))?;
            return imported!(py, "functools", "partial")?.call1((call, callback));
        }
        Ok(callback)
    }

    /// How the engine is to remember a callback.
    pub fn name_of(&self, callback: &Bound<'_, PyAny>) -> PyResult<Callback> {
        let py = callback.py();
        if let Ok(name) = callback.cast::<PyString>() {
            self.method(py, name.to_str()?)?;
            return Ok(Callback::Method(name.to_str()?.into()));
        }
        let is_own = callback
            .getattr_opt(intern!(py, "__self__"))?
            .is_some_and(|owner| owner.is(&self.object));
        let function = callback
            .getattr_opt(intern!(py, "__func__"))?
            .filter(|_| is_own);
        let names = || self.names.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(known) = function
            .as_ref()
            .and_then(|function| Some(names().get(&(function.as_ptr() as usize))?.1.clone()))
        {
            return Ok(known);
        }
        let name: Option<String> = imported!(py, "netweir._building", "name_of")?
            .call1((&self.object, callback))?
            .extract()?;
        let found = name.map_or(Callback::Unnamed, |name| Callback::Method(name.into()));
        if let Some(function) = function {
            names().insert(
                function.as_ptr() as usize,
                (function.unbind(), found.clone()),
            );
        }
        Ok(found)
    }

    pub(super) fn method<'py>(&self, py: Python<'py>, name: &str) -> PyResult<Bound<'py, PyAny>> {
        match self.object.bind(py).getattr(name) {
            Ok(method) if method.is_callable() => Ok(method),
            // For its error, which suggests a name.
            _ => imported!(py, "netweir._building", "method")?.call1((&self.object, name)),
        }
    }

    pub(super) fn callback_of<'py>(
        &self,
        py: Python<'py>,
        request: &model::Request,
        live: &Live,
    ) -> PyResult<Bound<'py, PyAny>> {
        match &request.callback {
            Callback::Default => self.object.bind(py).getattr(intern!(py, "parse")),
            Callback::Method(name) => self.method(py, name),
            Callback::Rule(at) => imported!(py, "netweir._building", "rule_callback")?
                .call1((&self.object, &self.declared.follows[*at as usize])),
            Callback::Unnamed => live
                .unnamed_callback(py)
                .ok_or_else(|| value_error("the callback is gone")),
        }
    }
}
