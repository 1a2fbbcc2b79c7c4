//! Calls a project's route, and carries its questions and its answer.

use std::sync::Arc;
use std::time::Instant;

use bytes::Bytes;
use pyo3::prelude::*;
use pyo3::types::PyBytes;

use super::crawl::Crawl;
use super::errors::describe;
use super::host::PythonHost;
use super::steer::Then;
use super::{imported, json, options};
use crate::crawl::route::{Cancel, Desk, Progress, Routed, Visit};
use crate::crawl::{Context, Reply};

/// Takes a route's calls of `request.parse`.
#[pyclass(frozen, module = "netweir._native")]
struct Asker(Desk);

#[pymethods]
impl Asker {
    /// `settle` is called later, with the status and the body.
    fn __call__(&self, options: &Bound<'_, PyAny>, settle: Py<PyAny>) -> PyResult<()> {
        let reply: Reply<(u16, Bytes)> = Box::new(move |(status, body)| {
            Python::attach(|py| {
                if let Err(error) = settle.call1(py, (status, PyBytes::new(py, &body))) {
                    error.display(py);
                }
            });
        });
        let _ = (self.0).send(Progress::Asked(json::to_json(options)?.into(), reply));
        Ok(())
    }
}

/// What `_routing.call` comes to.
#[derive(FromPyObject)]
struct Given<'py>(
    u16,
    Vec<(String, String)>,
    Bound<'py, PyAny>,
    Option<String>,
);

fn read(result: &Bound<'_, PyAny>) -> PyResult<Routed> {
    let Given(status, headers, body, detail) = result.extract()?;
    let is_plain = body.is_instance_of::<PyBytes>();
    Ok(Routed {
        status,
        headers,
        body: match is_plain {
            true => options::bytes(&body)?,
            false => json::to_json(&body)?.into(),
        },
        detail,
    })
}

fn end(py: Python<'_>, desk: &Desk, result: PyResult<Bound<'_, PyAny>>) {
    let routed = result.and_then(|result| read(&result));
    let _ = desk.send(Progress::Ended(
        routed.map_err(|error| describe(py, &error)),
    ));
}

pub fn call(
    host: &'static PythonHost,
    visit: &Visit,
    context: Arc<Context>,
    desk: Desk,
) -> Option<Cancel> {
    Python::attach(|py| {
        let begin = || -> PyResult<Option<Cancel>> {
            let crawl = Py::new(py, Crawl::of(context))?;
            crawl.get().make_current();
            let result = imported!(py, "netweir._routing", "call")?.call1((
                visit.file.as_os_str(),
                &visit.path,
                &visit.method,
                &visit.query,
                visit.headers.clone(),
                PyBytes::new(py, &visit.body),
                Asker(desk.clone()),
            ))?;
            if !result.hasattr("__await__")? {
                end(py, &desk, Ok(result));
                return Ok(None);
            }
            let own = desk.clone();
            // The route's own deadline comes first, and cancels it.
            let due = Instant::now() + 2 * visit.timeout;
            let then = Then(Some(Box::new(move |py, result| end(py, &own, result))), due);
            (host.coroutines(py)?).call_method1("add", (result, then, &crawl))?;
            Ok(Some(Box::new(move || {
                Python::attach(|py| {
                    let all = host.coroutines(py);
                    if let Err(error) = all.and_then(|all| all.call_method1("abandon", (crawl,))) {
                        error.display(py);
                    }
                });
            })))
        };
        begin().unwrap_or_else(|error| {
            end(py, &desk, Err(error));
            None
        })
    })
}
