//! Reads what a callback returns into its outlet.

use std::sync::Arc;

use pyo3::exceptions::{PyException, PyTypeError};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyIterator, PyList};

use super::errors::{Raised, type_name};
use super::notice::Notice;
use super::request::Request;
use super::spider::PySpider;
use super::{imported, json};
use crate::crawl::{Outlet, Reason};
use crate::model::CrawlError;

/// Takes a callback's result, whichever of the four kinds the callback is.
pub fn drain(
    py: Python<'_>,
    spider: Arc<PySpider>,
    result: PyResult<Bound<'_, PyAny>>,
    mut outlet: Outlet,
) {
    let result = match result {
        Ok(result) if result.is_none() => return end(py, spider, outlet, None),
        Ok(result) => result,
        Err(error) => return end(py, spider, outlet, Some(error)),
    };
    let kind = if result.is_instance_of::<PyDict>() || result.is_instance_of::<Request>() {
        Ok("one".to_owned())
    } else if result.is_instance_of::<PyIterator>() || result.is_instance_of::<PyList>() {
        Ok("many".to_owned())
    } else {
        imported!(py, "netweir._values", "kind_of_result")
            .and_then(|kind| kind.call1((&result,))?.extract())
    };
    match kind.as_deref() {
        Ok("async") => match put_queued(py, &spider, &mut outlet) {
            Ok(()) => (spider.clone()).run_async(result, Sink(Some((spider, outlet)))),
            Err(error) => fail(py, outlet, &error),
        },
        Ok("many") => match result.try_iter() {
            Ok(outputs) => iterate(spider, outputs, outlet, None),
            Err(error) => end(py, spider, outlet, Some(error)),
        },
        Ok(_) => {
            let raised = put(&spider, &result, &mut outlet).err();
            end(py, spider, outlet, raised);
        }
        Err(error) => fail(py, outlet, error),
    }
}

/// Ends a callback, after the requests that it queued with `crawl`.
fn end(py: Python<'_>, spider: Arc<PySpider>, outlet: Outlet, raised: Option<PyErr>) {
    let queued = spider.take_queued();
    if queued.is_empty() || outlet.context().is_stopped() {
        return match raised {
            Some(error) => fail(py, outlet, &error),
            None => outlet.finish(None),
        };
    }
    match PyList::new(py, queued).and_then(|queued| queued.try_iter()) {
        Ok(queued) => iterate(spider, queued, outlet, raised),
        Err(error) => fail(py, outlet, &error),
    }
}

/// `raised` is what the callback raised after it had made these outputs.
fn iterate(
    spider: Arc<PySpider>,
    outputs: Bound<'_, PyIterator>,
    mut outlet: Outlet,
    raised: Option<PyErr>,
) {
    let py = outputs.py();
    for output in &outputs {
        if let Err(error) = output.and_then(|output| put(&spider, &output, &mut outlet)) {
            return end(py, spider, outlet, Some(error));
        }
        if outlet.context().is_stopped() {
            break;
        }
        if outlet.is_full() {
            let outputs = outputs.clone().unbind();
            return outlet.pause(move |outlet| {
                spider
                    .clone()
                    .enter(|py| iterate(spider, outputs.into_bound(py), outlet, raised))
            });
        }
    }
    end(py, spider, outlet, raised);
}

/// Takes one output, after the requests that were queued before it.
pub fn put(spider: &PySpider, output: &Bound<'_, PyAny>, outlet: &mut Outlet) -> PyResult<()> {
    put_queued(output.py(), spider, outlet)?;
    put_one(spider, output, outlet)
}

fn put_queued(py: Python<'_>, spider: &PySpider, outlet: &mut Outlet) -> PyResult<()> {
    let mut queued = spider.take_queued().into_iter();
    queued.try_for_each(|request| put_one(spider, request.bind(py), outlet))
}

/// A bad output is an error of its own, and the callback goes on.
fn put_one(spider: &PySpider, output: &Bound<'_, PyAny>, outlet: &mut Outlet) -> PyResult<()> {
    let py = output.py();
    let (kind, taken) = match output.cast::<Request>() {
        Ok(request) => (
            "invalid_request",
            request.try_borrow()?.submit(py, spider, outlet),
        ),
        Err(_) if output.is_none() => return Ok(()),
        Err(_) if let Ok(notice) = output.cast::<Notice>() => {
            notice.get().post(py, outlet);
            return Ok(());
        }
        Err(_) => ("invalid_item", item(output).map(|json| outlet.item(json))),
    };
    match taken {
        Err(error) if error.is_instance_of::<PyException>(py) => {
            let what = if kind == "invalid_item" {
                "an item"
            } else {
                "a request"
            };
            outlet.error(CrawlError::new(
                kind,
                format!("{what} was left out: {}", error.value(py)),
            ));
            Ok(())
        }
        taken => taken,
    }
}

pub fn item(output: &Bound<'_, PyAny>) -> PyResult<Vec<u8>> {
    if output.is_exact_instance_of::<PyDict>() {
        return json::to_json(output);
    }
    let fields = imported!(output.py(), "netweir._values", "fields")?.call1((output,))?;
    if fields.is_none() {
        let kind = type_name(output);
        return Err(PyTypeError::new_err(format!(
            "a callback gives items, such as dicts, and requests, not a {kind}"
        )));
    }
    json::to_json(&fields)
}

/// Raises what a crawl would report if it were given this item.
#[pyfunction]
pub fn check_item(output: &Bound<'_, PyAny>) -> PyResult<()> {
    item(output).map(drop)
}

pub fn fail(py: Python<'_>, outlet: Outlet, error: &PyErr) {
    match Raised::of(py, error) {
        Raised::Stop(Reason::Interrupted) => outlet.stop(Reason::Interrupted),
        Raised::Stop(reason) => outlet.close(reason),
        Raised::Ignore(_) => outlet.finish(None),
        Raised::Error(error) => outlet.finish(Some(error)),
    }
}

/// An outlet in the hands of a coroutine.
#[pyclass(module = "netweir._native")]
pub struct Sink(Option<(Arc<PySpider>, Outlet)>);

#[pymethods]
impl Sink {
    /// Takes one output, and tells whether more may follow without a pause.
    fn put(&mut self, output: &Bound<'_, PyAny>) -> PyResult<bool> {
        let Some((spider, outlet)) = &mut self.0 else {
            return Ok(false);
        };
        put(spider, output, outlet)?;
        Ok(!outlet.is_full() && !outlet.context().is_stopped())
    }

    /// Takes a request from `crawl`, unless the callback has ended or is being read already.
    fn queue(sink: Bound<'_, Sink>, request: &Bound<'_, PyAny>) -> PyResult<bool> {
        match sink.try_borrow_mut() {
            Ok(mut sink) if sink.0.is_some() => sink.put(request).map(|_| true),
            _ => Ok(false),
        }
    }

    /// Has `resume` called when the crawl takes more. False if it never will.
    fn pause(sink: Bound<'_, Sink>, resume: Py<PyAny>) -> bool {
        let open = sink
            .borrow_mut()
            .0
            .take_if(|(_, outlet)| !outlet.context().is_stopped());
        let Some((spider, outlet)) = open else {
            return false;
        };
        let sink = sink.unbind();
        outlet.pause(move |outlet| {
            Python::attach(|py| {
                sink.borrow_mut(py).0 = Some((spider, outlet));
                if let Err(error) = resume.call0(py) {
                    sink.borrow_mut(py)
                        .fail(error.into_value(py).into_bound(py).into_any());
                }
            });
        });
        true
    }

    /// Whether the callback has gone for longer than `callback_timeout` without an output.
    fn is_overdue(&self) -> bool {
        self.0
            .as_ref()
            .is_some_and(|(spider, outlet)| outlet.silence() > spider.callback_timeout)
    }

    /// Ends the callback with what it returned.
    fn finish(&mut self, result: Bound<'_, PyAny>) {
        if let Some((spider, outlet)) = self.0.take() {
            drain(result.py(), spider, Ok(result), outlet);
        }
    }

    fn fail(&mut self, error: Bound<'_, PyAny>) {
        if let Some((_, outlet)) = self.0.take() {
            fail(error.py(), outlet, &PyErr::from_value(error));
        }
    }
}
