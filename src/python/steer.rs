//! Asks a spider's downloader middlewares, and reads their answer.

use std::sync::Arc;
use std::time::Instant;

use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::PyIterator;
use pyo3::types::iterator::PySendResult;

use super::errors::Raised;
use super::imported;
use super::page::Page;
use super::request::{Live, Request};
use super::spider::PySpider;
use crate::crawl::{Course, Moment, Reply};
use crate::model::{self, Failure, FailureKind};

type Continuation = Box<dyn FnOnce(Python<'_>, PyResult<Bound<'_, PyAny>>) + Send + Sync>;

/// Takes the one result of a coroutine, which is due by the time given.
#[pyclass(module = "netweir._native")]
pub struct Then(pub Option<Continuation>, pub Instant);

#[pymethods]
impl Then {
    fn is_overdue(&self) -> bool {
        self.1 < Instant::now()
    }

    fn finish(&mut self, result: Bound<'_, PyAny>) {
        self.0
            .take()
            .into_iter()
            .for_each(|then| then(result.py(), Ok(result.clone())));
    }

    fn fail(&mut self, error: Bound<'_, PyAny>) {
        self.0
            .take()
            .into_iter()
            .for_each(|then| then(error.py(), Err(PyErr::from_value(error.clone()))));
    }
}

/// What a chain of hooks returns, or a coroutine that gives it. In Python, a generator's result
/// comes in an exception, which costs more than a small hook does.
#[pyfunction]
pub fn run_steps(steps: Bound<'_, PyIterator>) -> PyResult<Bound<'_, PyAny>> {
    let py = steps.py();
    match steps.send(py.None().bind(py))? {
        PySendResult::Return(result) => Ok(result),
        PySendResult::Next(pending) => {
            imported!(py, "netweir._steps", "go_on")?.call1((steps, pending))
        }
    }
}

pub fn ask(
    py: Python<'_>,
    spider: Arc<PySpider>,
    request: &model::Request,
    moment: Moment,
    reply: Reply<Course>,
) {
    let call = || {
        let chain = spider.parts(py)?.getattr(intern!(py, "downloads"))?;
        let (asked, steps) = match moment {
            Moment::Request => {
                let asked = spider.request(py, request)?;
                let steps = chain.call_method1(intern!(py, "request"), (&asked,))?;
                (asked, steps)
            }
            Moment::Response(page) => {
                let page = Bound::new(py, spider.page(py, page, Live::of(py, request)?))?;
                let asked = page.getattr(intern!(py, "request"))?.cast_into()?;
                let steps = chain.call_method1(intern!(py, "response"), (&asked, &page, &page))?;
                (asked, steps)
            }
            Moment::Failure(failure) => {
                let (asked, error) = (spider.request(py, request)?, exception(py, failure, None)?);
                let steps = chain.call_method1("exception", (&asked, error))?;
                (asked, steps)
            }
        };
        PyResult::Ok((asked, run_steps(steps.cast_into()?)))
    };
    match call() {
        Ok((asked, result)) => {
            let (asked, same, old) = (asked.unbind(), spider.clone(), request.clone());
            spider.when_settled(py, result, move |py, result| {
                let course = result.and_then(|result| course(&same, asked.bind(py), &result));
                // The request that goes on has its own hold on the objects.
                if course.is_ok() && old.details().carried.live.is_some() {
                    drop(Live::take(py, &old));
                }
                reply(course.unwrap_or_else(|error| raised(py, &error)));
            });
        }
        Err(error) => reply(raised(py, &error)),
    }
}

fn course(
    spider: &PySpider,
    asked: &Bound<'_, Request>,
    result: &Bound<'_, PyAny>,
) -> PyResult<Course> {
    let py = asked.py();
    if let Ok(other) = result.cast::<Request>() {
        return Ok(Course::Fetch(other.try_borrow()?.steered(py, spider)?));
    }
    let mut request = asked.try_borrow()?.steered(py, spider)?;
    let Ok(page) = result.cast::<Page>() else {
        return Ok(Course::Proceed(request));
    };
    let page = page.get().inner();
    request.url = page.request.url.clone();
    request.details_mut().encoding = page.request.details().encoding.clone();
    Ok(Course::Read(request, page.response.clone()))
}

fn raised(py: Python<'_>, error: &PyErr) -> Course {
    match Raised::of(py, error) {
        Raised::Stop(reason) => Course::Stop(reason),
        Raised::Ignore(why) => Course::Ignore(why),
        Raised::Error(error) => Course::Raised(error),
    }
}

/// A failure as errbacks and middlewares are given it.
pub fn exception(
    py: Python<'_>,
    failure: Failure,
    page: Option<Page>,
) -> PyResult<Bound<'_, PyAny>> {
    match failure.kind {
        FailureKind::Ignored => {
            imported!(py, "netweir.errors", "IgnoreRequest")?.call1((failure.message,))
        }
        kind => imported!(py, "netweir.errors", "FetchError")?.call1((
            failure.message,
            kind.name(),
            page,
        )),
    }
}
