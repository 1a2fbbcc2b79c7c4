//! One Python spider, as the engine calls it.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use bytes::Bytes;
use foldhash::HashMap;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::PyString;

use super::crawl::Crawl;
use super::errors::value_error;
use super::host::PythonHost;
use super::page::Page;
use super::request::{Live, Request, pickle};
use super::sink::{Sink, drain, put};
use super::{imported, json};
use crate::crawl::{self, Dropped, Keep, Outlet, Reason, Spider};
use crate::model::{self, Callback, CrawlError, Failure};

pub struct PySpider {
    host: &'static PythonHost,
    object: Py<PyAny>,
    crawl: Py<Crawl>,
    /// Its `Follow` objects.
    rules: Vec<Py<PyAny>>,
    /// Whether it defines `closed`.
    closes: bool,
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
    ) -> PySpider {
        PySpider {
            host,
            object,
            crawl,
            rules,
            closes,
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

    pub fn run_async(&self, result: Bound<'_, PyAny>, sink: Sink) {
        let py = result.py();
        self.used_async.store(true, Ordering::Relaxed);
        let Ok(sink) = Bound::new(py, sink) else {
            return;
        };
        let added = self
            .host
            .coroutines(py)
            .and_then(|all| all.call_method1("add", (result, &sink, &self.crawl)));
        if let Err(error) = added {
            sink.borrow_mut()
                .fail(error.into_value(py).into_bound(py).into_any());
        }
    }

    fn page(&self, py: Python<'_>, page: Arc<crawl::Page>, live: Arc<Live>) -> Page {
        Page::of(page, live, Some(self.object.clone_ref(py)))
    }

    fn call_back<'py>(
        &self,
        py: Python<'py>,
        page: Arc<crawl::Page>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let live = Live::of(py, &page.request)?;
        let callback = match &page.request.callback {
            Callback::Default => self.object.bind(py).getattr(intern!(py, "parse"))?,
            Callback::Method(name) => self.method(py, name)?,
            Callback::Rule(at) => imported!(py, "netweir._building", "rule_callback")?
                .call1((&self.object, &self.rules[*at as usize]))?,
            Callback::Unnamed => live
                .unnamed_callback(py)
                .ok_or_else(|| value_error("the callback is gone"))?,
        };
        let cb_kwargs = live
            .cb_kwargs
            .as_ref()
            .map(|kwargs| kwargs.bind(py).clone());
        callback.call((self.page(py, page, live),), cb_kwargs.as_ref())
    }

    fn call_errback<'py>(
        &self,
        py: Python<'py>,
        request: &model::Request,
        failure: Failure,
        page: Option<Arc<crawl::Page>>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let live = Live::of(py, request)?;
        let asked = Bound::new(
            py,
            Request::of(py, request, &live, Some(self.object.bind(py))),
        )?;
        let page = page.map(|page| self.page(py, page, live));
        let error = imported!(py, "netweir.errors", "FetchError")?.call1((
            failure.message,
            failure.kind.name(),
            page,
        ))?;
        asked.getattr("errback")?.call1((&asked, error))
    }

    fn gather(
        &self,
        py: Python<'_>,
        page: &Arc<crawl::Page>,
        rule: usize,
        outlet: &mut Outlet,
    ) -> PyResult<()> {
        let class = self.rules[rule].bind(py).getattr(intern!(py, "extract"))?;
        let source = self.page(py, page.clone(), Arc::default());
        if !class.call_method0(intern!(py, "_is_plain"))?.is_truthy()? {
            return put(self, &class.call_method1("extract", (source,))?, outlet);
        }
        let (item, problems, lack): (Bound<PyAny>, Vec<String>, Option<String>) = class
            .call_method1(intern!(py, "_gather"), (source,))?
            .extract()?;
        problems
            .into_iter()
            .for_each(|problem| outlet.error(CrawlError::new("field", problem)));
        match lack {
            None => put(self, &item, outlet),
            Some(reason) => {
                json::to_json(&item).map(|json| outlet.dropped(Dropped::new(&json, reason, page)))
            }
        }
    }
}

impl Spider for PySpider {
    fn start(self: Arc<Self>, outlet: Outlet) {
        self.enter(|py| {
            let start = imported!(py, "netweir._building", "starter")
                .and_then(|find| find.call1((&self.object,)));
            drain(
                py,
                self.clone(),
                start.and_then(|start| start.call0()),
                outlet,
            );
        });
    }

    fn parse(self: Arc<Self>, page: Arc<crawl::Page>, outlet: Outlet) {
        self.enter(|py| drain(py, self.clone(), self.call_back(py, page), outlet));
    }

    fn extract(&self, page: &Arc<crawl::Page>, rule: usize, mut outlet: Outlet) -> Option<Outlet> {
        self.enter(|py| match self.gather(py, page, rule, &mut outlet) {
            Ok(()) => Some(outlet),
            Err(error) => {
                super::sink::fail(py, outlet, &error);
                None
            }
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
            let close = || {
                if self.used_async.load(Ordering::Relaxed) {
                    self.host
                        .coroutines(py)?
                        .call_method1("abandon", (&self.crawl,))?;
                }
                match reason {
                    Reason::Suspended => Ok(py.None().into_bound(py)),
                    _ => self
                        .object
                        .bind(py)
                        .call_method1("closed", (reason.name(),)),
                }
            };
            drain(py, self.clone(), close(), outlet);
        });
    }

    fn needs_closing(&self) -> bool {
        self.closes || self.used_async.load(Ordering::Relaxed)
    }

    fn has_state(&self) -> bool {
        self.crawl.get().uses_state()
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
