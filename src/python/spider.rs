//! One Python spider: its object, its pipelines and middlewares, and its coroutines.

mod callbacks;
mod calls;

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use foldhash::HashMap;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::{IntoPyObjectExt, intern};

use super::crawl::Crawl;
use super::declared::Declared;
use super::host::PythonHost;
use super::page::Page;
use super::request::{Live, Request};
use super::steer::Then;
use super::{imported, timing};
use crate::crawl::{self, Hooks, Keep};
use crate::model::{self, Callback};

pub struct PySpider {
    host: &'static PythonHost,
    object: Py<PyAny>,
    crawl: Py<Crawl>,
    declared: Arc<Declared>,
    parts: PyOnceLock<Py<PyAny>>,
    hooks_outputs: bool,
    /// Whether its `_call_back` stands between every page and its callback.
    adapts: PyOnceLock<bool>,
    /// Whether it has spider middlewares.
    hooks_pages: bool,
    /// Whether it has `closed`, pipelines or middlewares.
    closes: bool,
    pub callback_timeout: Duration,
    rate: Option<model::Rate>,
    used_async: AtomicBool,
    /// The names of its methods, by the address of their function, which is held to keep it unique.
    names: Mutex<HashMap<usize, (Py<PyAny>, Callback)>>,
}

impl PySpider {
    pub fn new(
        host: &'static PythonHost,
        object: Bound<'_, PyAny>,
        crawl: Py<Crawl>,
        declared: Arc<Declared>,
        callback_timeout: Duration,
    ) -> PyResult<PySpider> {
        let rate = object.getattr(intern!(object.py(), "_crawl_rate"))?;
        let rate = (!rate.is_none()).then(|| timing::read_rate(&rate));
        Ok(PySpider {
            host,
            object: object.unbind(),
            crawl,
            closes: declared.closes,
            declared,
            callback_timeout,
            parts: PyOnceLock::new(),
            hooks_outputs: false,
            adapts: PyOnceLock::new(),
            hooks_pages: false,
            rate: rate.transpose()?,
            used_async: AtomicBool::new(false),
            names: Mutex::default(),
        })
    }

    /// Takes the interpreter, to run this spider's code.
    pub fn enter<T>(&self, work: impl FnOnce(Python<'_>) -> T) -> T {
        self.crawl.get().make_current();
        Python::attach(work)
    }

    pub fn keep(&self) -> Keep {
        self.crawl.get().context.keep
    }

    pub fn take_queued(&self) -> Vec<Py<PyAny>> {
        self.crawl.get().take_queued()
    }

    /// Has the event loop read `result` into `sink`, a [`Sink`](super::sink::Sink) or a [`Then`].
    pub fn run_async<'py>(&self, result: Bound<'py, PyAny>, sink: impl IntoPyObject<'py>) {
        let py = result.py();
        self.used_async.store(true, Ordering::Relaxed);
        let Ok(sink) = sink.into_bound_py_any(py) else {
            return;
        };
        let added = self
            .host
            .coroutines(py)
            .and_then(|all| all.call_method1("add", (result, &sink, &self.crawl)));
        if let Err(error) = added {
            let _ = sink.call_method1("fail", (error.into_value(py),));
        }
    }

    /// Calls `then` with a hook's result, at once or when its coroutine ends.
    pub fn when_settled(
        &self,
        py: Python<'_>,
        result: PyResult<Bound<'_, PyAny>>,
        then: impl FnOnce(Python<'_>, PyResult<Bound<'_, PyAny>>) + Send + Sync + 'static,
    ) {
        match result {
            Ok(result)
                if !result.is_none()
                    && result.hasattr(intern!(py, "__await__")).unwrap_or(false) =>
            {
                self.run_async(
                    result,
                    Then(Some(Box::new(then)), Instant::now() + self.callback_timeout),
                );
            }
            result => then(py, result),
        }
    }

    /// Its `_parts.Parts`, made now if it had no need of them so far.
    pub fn parts<'py>(&self, py: Python<'py>) -> PyResult<&Bound<'py, PyAny>> {
        let empty = || {
            imported!(py, "netweir._parts", "Parts")?
                .call1((&self.object, false))
                .map(Bound::unbind)
        };
        Ok(self.parts.get_or_try_init(py, empty)?.bind(py))
    }

    /// Makes its pipelines and middlewares.
    pub fn add_parts(&mut self, py: Python<'_>, pipelines: bool) -> PyResult<Hooks> {
        let parts = imported!(py, "netweir._parts", "Parts")?.call1((&self.object, pipelines))?;
        let (requests, responses, failures, outputs, pages) = parts.getattr("hooked")?.extract()?;
        self.parts.get_or_init(py, || parts.unbind());
        (self.closes, self.hooks_outputs, self.hooks_pages) = (true, outputs, pages);
        Ok(Hooks {
            requests,
            responses,
            failures,
            outputs,
        })
    }

    pub fn page(&self, py: Python<'_>, page: Arc<crawl::Page>, live: Live) -> Page {
        Page::of(page, live, Some(self.object.clone_ref(py)))
    }

    pub fn request<'py>(
        &self,
        py: Python<'py>,
        request: &model::Request,
    ) -> PyResult<Bound<'py, Request>> {
        Bound::new(
            py,
            Request::of(
                py,
                request,
                &Live::of(py, request)?,
                Some(self.object.bind(py)),
            ),
        )
    }
}
