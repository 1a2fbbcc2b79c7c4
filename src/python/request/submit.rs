//! A request's way into the engine.

use std::sync::{Arc, Mutex};

use pyo3::prelude::*;
use pyo3::types::PyDict;
use url::Url;

use super::{Live, Request, Target};
use crate::crawl::Outlet;
use crate::model::{self, Callback, Carried, CrawlError, Level, parse_url};
use crate::python::errors::value_error;
use crate::python::options;
use crate::python::spider::PySpider;

impl Request {
    /// Hands the request to the crawl.
    pub fn submit(&self, py: Python<'_>, spider: &PySpider, outlet: &mut Outlet) -> PyResult<()> {
        let url = match &self.target {
            Target::Link(page, href) if self.details.is_none() => {
                return outlet.follow(page, href, |url| self.for_engine(py, url, spider));
            }
            Target::Invalid(_, why) if outlet.page().is_none() => {
                outlet.error(CrawlError::new("invalid_request", why));
                return Ok(());
            }
            Target::Invalid(text, why) => {
                let ordinary = ["mailto:", "javascript:", "tel:"]
                    .iter()
                    .any(|scheme| text.starts_with(scheme));
                outlet.context().log.write(
                    if ordinary {
                        Level::Debug
                    } else {
                        Level::Warning
                    },
                    why,
                );
                None
            }
            target => target.url(),
        };
        match url {
            Some(url) => outlet.request(self.for_engine(py, url, spider)?),
            None => outlet.invalid_link(),
        }
        Ok(())
    }

    /// The request as a middleware has made or left it.
    pub fn steered(&self, py: Python<'_>, spider: &PySpider) -> PyResult<model::Request> {
        let url = self.target.url().map_or_else(|| parse_url(&self.url()), Ok);
        self.for_engine(py, url.map_err(value_error)?, spider)
    }

    fn for_engine(&self, py: Python<'_>, url: Url, spider: &PySpider) -> PyResult<model::Request> {
        let mut request = model::Request {
            priority: self.priority,
            callback: self.route.clone(),
            details: self.details_now(py)?,
            ..model::Request::get(url)
        };
        let filled = |dict: &Option<Py<PyDict>>| {
            dict.as_ref()
                .filter(|dict| !dict.bind(py).is_empty())
                .map(|dict| dict.clone_ref(py))
        };
        let mut live = Live {
            meta: filled(&self.meta),
            cb_kwargs: filled(&self.cb_kwargs),
            lasting: (request.details().timing.as_ref()).is_some_and(|when| when.period.is_some()),
            ..Live::default()
        };
        if let Some(callback) = &self.callback {
            request.callback = spider.name_of(callback.bind(py))?;
            live.callback = (request.callback == Callback::Unnamed).then(|| callback.clone_ref(py));
        }
        let errback = self
            .errback
            .as_ref()
            .map(|errback| spider.name_of(errback.bind(py)))
            .transpose()?;
        if errback.is_some() || request.details.is_some() {
            live.errback = self
                .errback
                .as_ref()
                .filter(|_| errback == Some(Callback::Unnamed))
                .map(|errback| errback.clone_ref(py));
            request.details_mut().errback = errback;
        }
        if let Some(meta) = &live.meta {
            options::apply_meta(meta.bind(py), request.details_mut())?;
        }
        if live.meta.is_some()
            || live.cb_kwargs.is_some()
            || live.callback.is_some()
            || live.errback.is_some()
        {
            let stored = live.store(py, spider.keep());
            request.details_mut().carried = Carried {
                live: Some(Arc::new(Mutex::new(live))),
                stored,
            };
        }
        Ok(request)
    }
}
