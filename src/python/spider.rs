//! One Python spider, as the engine calls it.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use bytes::Bytes;
use foldhash::HashMap;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::PyString;
use pyo3::{IntoPyObjectExt, intern};

use super::crawl::Crawl;
use super::errors::value_error;
use super::host::PythonHost;
use super::imported;
use super::page::Page;
use super::request::{Live, Request, pickle};
use super::sink::drain;
use super::steer::{self, Then};
use crate::crawl::{self, Course, Hooks, Keep, Moment, Outlet, Reading, Reason, Reply, Spider};
use crate::model::{self, Callback, Failure, FailureKind};

pub struct PySpider {
    host: &'static PythonHost,
    object: Py<PyAny>,
    crawl: Py<Crawl>,
    /// Its `Follow` objects.
    rules: Vec<Py<PyAny>>,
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
        object: Py<PyAny>,
        crawl: Py<Crawl>,
        rules: Vec<Py<PyAny>>,
        closes: bool,
        callback_timeout: Duration,
    ) -> PySpider {
        PySpider {
            host,
            object,
            crawl,
            rules,
            closes,
            callback_timeout,
            parts: PyOnceLock::new(),
            hooks_outputs: false,
            adapts: PyOnceLock::new(),
            hooks_pages: false,
            rate: None,
            used_async: AtomicBool::new(false),
            names: Mutex::default(),
        }
    }

    /// Takes the interpreter, to run this spider's code.
    pub fn enter<T>(&self, work: impl FnOnce(Python<'_>) -> T) -> T {
        self.crawl.get().make_current();
        Python::attach(work)
    }

    pub fn keep(&self) -> Keep {
        self.crawl.get().context.keep
    }

    pub fn read_rate(&mut self, py: Python<'_>) -> PyResult<()> {
        let rate = self.object.bind(py).getattr(intern!(py, "_crawl_rate"))?;
        self.rate = (!rate.is_none())
            .then(|| super::timing::read_rate(&rate))
            .transpose()?;
        Ok(())
    }

    pub fn take_queued(&self) -> Vec<Py<PyAny>> {
        self.crawl.get().take_queued()
    }

    /// The callback, or the spider's `_call_back` with it, if that has anything to do.
    fn adapted<'py>(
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

    fn method<'py>(&self, py: Python<'py>, name: &str) -> PyResult<Bound<'py, PyAny>> {
        match self.object.bind(py).getattr(name) {
            Ok(method) if method.is_callable() => Ok(method),
            // For its error, which suggests a name.
            _ => imported!(py, "netweir._building", "method")?.call1((&self.object, name)),
        }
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

    /// Passes a result through the named method of `_outputs.OutputChain`, if it has work to do.
    fn hooked<'py>(
        &self,
        method: &Bound<'py, PyString>,
        result: Bound<'py, PyAny>,
    ) -> PyResult<Bound<'py, PyAny>> {
        match self.hooks_outputs {
            true => self
                .parts(result.py())?
                .getattr(intern!(result.py(), "outputs"))?
                .call_method1(method, (result,)),
            false => Ok(result),
        }
    }

    fn callback_of<'py>(
        &self,
        py: Python<'py>,
        request: &model::Request,
        live: &Live,
    ) -> PyResult<Bound<'py, PyAny>> {
        match &request.callback {
            Callback::Default => self.object.bind(py).getattr(intern!(py, "parse")),
            Callback::Method(name) => self.method(py, name),
            Callback::Rule(at) => imported!(py, "netweir._building", "rule_callback")?
                .call1((&self.object, &self.rules[*at as usize])),
            Callback::Unnamed => live
                .unnamed_callback(py)
                .ok_or_else(|| value_error("the callback is gone")),
        }
    }

    fn read<'py>(
        &self,
        py: Python<'py>,
        page: Arc<crawl::Page>,
        reading: Reading,
    ) -> PyResult<Bound<'py, PyAny>> {
        let live = Live::take(py, &page.request)?;
        let callback = reading
            .callback
            .then(|| self.adapted(self.callback_of(py, &page.request, &live)?, &live))
            .transpose()?;
        let cb_kwargs = live
            .cb_kwargs
            .as_ref()
            .map(|kwargs| kwargs.bind(py).clone());
        let page = self.page(py, page, live);
        if let Some(callback) = callback
            .as_ref()
            .filter(|_| !self.hooks_pages && reading.extract.is_none() && reading.links.is_empty())
        {
            return self.hooked(
                intern!(py, "of_callback"),
                callback.call((page,), cb_kwargs.as_ref())?,
            );
        }
        let links = reading
            .links
            .iter()
            .map(|link| self.request(py, link))
            .collect::<PyResult<Vec<_>>>()?;
        let extract = reading
            .extract
            .map(|at| self.rules[at].getattr(py, intern!(py, "extract")))
            .transpose()?;
        let outputs = self.parts(py)?.getattr(intern!(py, "outputs"))?;
        outputs.call_method1(intern!(py, "of_page"), (page, links, extract, callback))
    }

    fn call_errback<'py>(
        &self,
        py: Python<'py>,
        request: &model::Request,
        failure: Failure,
        page: Option<Arc<crawl::Page>>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let live = Live::take(py, request)?;
        let asked = Request::of(py, request, &live, Some(self.object.bind(py)));
        let asked = Bound::new(py, asked)?;
        let error = exception(py, failure, page.map(|page| self.page(py, page, live)))?;
        self.hooked(
            intern!(py, "of_callback"),
            asked.getattr("errback")?.call1((&asked, error))?,
        )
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

impl Spider for PySpider {
    fn start(self: Arc<Self>, outlet: Outlet) {
        self.enter(|py| {
            let start = imported!(py, "netweir._building", "starter")
                .and_then(|find| find.call1((&self.object,)));
            let (result, outlet) =
                self.crawl
                    .get()
                    .lend(self.clone(), outlet, || match self.hooks_outputs {
                        true => self.hooked(intern!(py, "of_start"), start?),
                        false => start?.call0(),
                    });
            drain(py, self.clone(), result, outlet);
        });
    }

    fn restate(self: Arc<Self>, outlet: Outlet) {
        self.enter(|py| {
            let found = imported!(py, "netweir._restating", "periodic_requests")
                .and_then(|find| find.call1((&self.object,)));
            drain(py, self.clone(), found, outlet);
        });
    }

    fn modify(self: Arc<Self>, request: model::Request, outlet: Outlet) {
        self.enter(|py| {
            let hook = self.method(py, "modify_realtime_request");
            let modified = hook.and_then(|hook| hook.call1((self.request(py, &request)?,)));
            drain(py, self.clone(), modified, outlet);
        });
    }

    fn parse(self: Arc<Self>, page: Arc<crawl::Page>, reading: Reading, outlet: Outlet) {
        self.enter(|py| {
            if let (true, Callback::Method(name)) =
                (outlet.context().resumed, &page.request.callback)
                && let Err(gone) = self.method(py, name)
            {
                return outlet.outdated(gone.value(py).to_string());
            }
            drain(py, self.clone(), self.read(py, page, reading), outlet);
        });
    }

    fn steer(self: Arc<Self>, request: model::Request, moment: Moment, reply: Reply<Course>) {
        self.enter(|py| steer::ask(py, self.clone(), &request, moment, reply));
    }

    fn sitemaps(&self) -> Result<crawl::feeds::Sitemaps, model::CrawlError> {
        self.enter(|py| {
            let declared = super::feeds::sitemaps(self.object.bind(py));
            declared.map_err(|error| super::errors::describe(py, &error))
        })
    }

    fn fail(
        self: Arc<Self>,
        request: model::Request,
        failure: Failure,
        page: Option<Arc<crawl::Page>>,
        outlet: Outlet,
    ) {
        self.enter(|py| {
            drain(
                py,
                self.clone(),
                self.call_errback(py, &request, failure, page),
                outlet,
            )
        });
    }

    fn close(self: Arc<Self>, reason: Reason, outlet: Outlet) {
        self.enter(|py| {
            let left = self.take_queued().len();
            if left > 0 && reason == Reason::Finished {
                let message = format_args!(
                    "{left} requests were not fetched: crawl() was called after the last callback"
                );
                outlet.context().log.write(model::Level::Warning, message);
            }
            let close = || {
                if self.used_async.load(Ordering::Relaxed) {
                    self.host
                        .coroutines(py)?
                        .call_method1("abandon", (&self.crawl,))?;
                }
                let ends_job = reason != Reason::Suspended && !outlet.context().is_hand;
                let reason = ends_job.then(|| reason.name());
                match (self.parts.get(py), reason) {
                    (Some(parts), _) => parts.bind(py).call_method1("close", (reason,)),
                    (None, Some(reason)) => self.object.bind(py).call_method1("closed", (reason,)),
                    (None, None) => Ok(py.None().into_bound(py)),
                }
            };
            drain(py, self.clone(), close(), outlet);
        });
    }

    fn rate(&self) -> Option<model::Rate> {
        self.rate
    }

    fn needs_closing(&self) -> bool {
        self.closes || self.used_async.load(Ordering::Relaxed)
    }

    fn has_state(&self) -> bool {
        self.crawl.get().uses_state()
    }

    fn changed_attributes(&self) -> Result<Option<Bytes>, String> {
        self.enter(|py| {
            let changes = imported!(py, "netweir._sharing", "changes")
                .and_then(|changes| changes.call1((&self.object,))?.extract::<Option<Vec<u8>>>());
            (changes.map(|changes| changes.map(Bytes::from)))
                .map_err(|why| why.value(py).to_string())
        })
    }

    fn adopt_attributes(&self, changed: &[u8]) -> Result<(), String> {
        self.enter(|py| {
            let adopted = imported!(py, "netweir._sharing", "adopt")
                .and_then(|adopt| adopt.call1((&self.object, changed)));
            adopted
                .map(drop)
                .map_err(|why| format!("its attributes cannot be copied: {why}"))
        })
    }

    fn check_attributes(&self) {
        self.enter(|py| {
            let check = imported!(py, "netweir._sharing", "check");
            drop(check.and_then(|check| check.call1((&self.object,))));
        });
    }

    fn save_state(&self) -> Result<Bytes, String> {
        self.enter(|py| {
            let state = self.object.getattr(py, "state");
            state
                .and_then(|state| pickle(py, state))
                .map_err(|error| error.to_string())
        })
    }
}
