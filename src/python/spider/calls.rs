//! What the engine asks of a spider.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use bytes::Bytes;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::PyString;

use super::PySpider;
use crate::crawl::{self, Course, Moment, Outlet, Reading, Reason, Reply, Spider};
use crate::model::{self, Callback, Failure};
use crate::python::errors::describe;
use crate::python::request::{Live, Request, pickle};
use crate::python::sink::drain;
use crate::python::steer::{self, exception};
use crate::python::{feeds, imported};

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
            let declared = feeds::sitemaps(self.object.bind(py));
            declared.map_err(|error| describe(py, &error))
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

impl PySpider {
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
            .map(|at| self.declared.follows[at].getattr(py, intern!(py, "extract")))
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
