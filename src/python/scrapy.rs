//! What `netweir._scrapy` is given to run a crawl: its order, its intake, and the address rules.

use std::net::IpAddr;
use std::sync::Arc;

use ipnet::IpNet;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict, PyIterator};
use serde_json::json;

use super::crawl::Crawl;
use super::errors::{describe, value_error};
use super::host::{PythonHost, hosts, refusal};
use super::{imported, json, sink};
use crate::crawl::{self, Dropped, Form, Keep, Mode, Plan, Reason};
use crate::fetch::{check_shown, permitted};
use crate::model::{Callback, CrawlError, Hosts, Level, Request, Stored, parse_url, scrapy};

pub fn run(host: &'static PythonHost, plan: &Plan, intake: Arc<crawl::Intake>) {
    Python::attach(|py| {
        let start = || {
            let crawl = Py::new(py, Crawl::of(intake.context.clone()))?;
            crawl.get().make_current();
            let addresses = Addresses {
                named: Hosts::default(),
                allowed: plan.allowed_addresses.clone(),
            };
            let parts = (order(py, plan)?, Intake(intake.clone()), addresses, crawl);
            let run = imported!(py, "netweir._scrapy", "prepare")?.call1(parts)?;
            run.call_method1("start", (host.coroutines(py)?,)).map(drop)
        };
        if let Err(error) = start() {
            intake.refuse(refusal(py, &error));
        }
    });
}

/// The fields of `_scrapy.order.Order`.
fn order<'py>(py: Python<'py>, plan: &Plan) -> PyResult<Bound<'py, PyAny>> {
    let (limits, settings) = scrapy::split(&plan.settings);
    let mut order = json!({
        "spider": plan.spider,
        "args": plan.args,
        "settings": settings,
        "limits": limits,
        "trusted": plan.trusted,
        "has_args": plan.has_args(),
        "start_urls": plan.start_urls,
        "pipelines": plan.uses_pipelines(),
        "is_trial": matches!(plan.mode, Mode::Trial(_)),
    });
    let mut request = None;
    if let Mode::Probe(probe) = &plan.mode {
        request = probe.request.as_ref();
        order["probe"] = json!({
            "start": probe.start,
            "modifies": probe.modifies,
            "flags": probe.flags,
            "rules": probe.rules,
            "depth": probe.depth,
            "by_level": probe.by_level,
            "max_requests": probe.max_requests,
            "is_scrapyrt": matches!(probe.form, Form::Scrapyrt { .. }),
        });
    }
    let order = json::to_python(py, &order)?;
    order.set_item("file", plan.file.as_os_str())?;
    order.set_item("request", request.map(|it| keywords(py, it)).transpose()?)?;
    Ok(order)
}

/// Those of `scrapy.Request`, with methods by name.
fn keywords<'py>(py: Python<'py>, request: &Request) -> PyResult<Bound<'py, PyDict>> {
    fn name(callback: &Callback) -> Option<&str> {
        match callback {
            Callback::Method(name) => Some(name),
            _ => None,
        }
    }
    let (details, keywords) = (request.details(), PyDict::new(py));
    let headers = PyDict::new(py);
    for key in details.headers.keys() {
        let values = details.headers.get_all(key).iter();
        let values = values.map(|value| PyBytes::new(py, value.as_bytes()));
        headers.set_item(key.as_str(), values.collect::<Vec<_>>())?;
    }
    keywords.set_item("url", request.url.as_str())?;
    keywords.set_item("callback", name(&request.callback))?;
    keywords.set_item("errback", details.errback.as_ref().and_then(name))?;
    keywords.set_item("method", details.method.as_str())?;
    keywords.set_item("headers", headers)?;
    keywords.set_item("body", PyBytes::new(py, &details.body))?;
    keywords.set_item("cookies", &details.cookies)?;
    keywords.set_item("priority", request.priority)?;
    keywords.set_item("encoding", details.encoding.as_deref().unwrap_or("utf-8"))?;
    if let Stored::Json { meta, cb_kwargs } = &details.carried.stored {
        keywords.set_item("meta", json::loads(py, meta)?)?;
        keywords.set_item("cb_kwargs", json::loads(py, cb_kwargs)?)?;
    }
    Ok(keywords)
}

#[pyclass(frozen, module = "netweir._native")]
pub struct Intake(Arc<crawl::Intake>);

#[pymethods]
impl Intake {
    fn adopt(&self, level: i64, settings: &Bound<'_, PyAny>, keeps_queue: bool) -> PyResult<()> {
        let settings = json::from_python(settings)?;
        (self.0).adopt(Level::from_number(level), &settings, keeps_queue);
        Ok(())
    }

    fn last_start(&self) -> Option<String> {
        self.0.last_start().map(str::to_owned)
    }

    fn has_room(&self) -> bool {
        self.0.has_room()
    }

    /// The reason to close the spider with, once it should be closed.
    fn asked_to_stop(&self) -> Option<String> {
        self.0.touch();
        self.0.asked_to_stop().map(|reason| match reason {
            Reason::Interrupted | Reason::Suspended => "shutdown".to_owned(),
            other => other.name().to_owned(),
        })
    }

    /// Whether a request that is not a GET may be sent. If not, another worker has the crawl.
    fn commit(&self) -> bool {
        let may = (self.0.context.witness.as_ref()).is_none_or(|witness| witness.commit());
        if !may {
            self.0.stop(Reason::Cancelled);
        }
        may
    }

    fn item(&self, item: &Bound<'_, PyAny>, level: Option<usize>) -> PyResult<()> {
        sink::item(item).map(|json| self.0.item(&json, level))
    }

    fn dropped(
        &self,
        item: &Bound<'_, PyAny>,
        reason: String,
        url: Option<String>,
        response: Option<String>,
    ) {
        let whole = || Dropped {
            item: serde_json::from_slice(&sink::item(item).unwrap_or_default()).unwrap_or_default(),
            reason,
            url,
            response,
        };
        (self.0).dropped((self.0.context.keep == Keep::Json).then(whole));
    }

    fn found(&self, depth: usize, request: String) {
        self.0.found(depth, request);
    }

    fn unfollowed(&self, request: &Bound<'_, PyAny>) -> PyResult<()> {
        json::from_python(request).map(|request| self.0.unfollowed(request))
    }

    fn page(&self, status: u16) -> bool {
        self.0.page(status)
    }

    fn ignored(&self) {
        self.0.context.stats().ignored += 1;
    }

    fn failed(&self, kind: String, message: String, url: Option<String>) {
        self.0.failed(at(url, CrawlError::new(kind, message)));
    }

    fn error(&self, kind: String, message: String, url: Option<String>) {
        self.0.error(at(url, CrawlError::new(kind, message)));
    }

    fn raised(&self, error: Bound<'_, PyAny>, url: Option<String>, on_first_page: bool) {
        let error = describe(error.py(), &PyErr::from_value(error));
        self.0.raised(at(url, error), on_first_page);
    }

    fn set_stats(&self, stats: &Bound<'_, PyAny>) -> PyResult<()> {
        json::from_python(stats).map(|stats| self.0.set_stats(stats))
    }

    fn closed(&self, reason: &str, is_error: bool) {
        self.0.closed(reason, is_error);
    }

    fn refuse(&self, error: Bound<'_, PyAny>) {
        (self.0).refuse(refusal(error.py(), &PyErr::from_value(error)));
    }
}

fn at(url: Option<String>, error: CrawlError) -> CrawlError {
    CrawlError { url, ..error }
}

/// Where one crawl may go. A refusal is a `ValueError`.
#[pyclass(module = "netweir._native")]
pub struct Addresses {
    named: Hosts,
    allowed: Vec<IpNet>,
}

#[pymethods]
impl Addresses {
    fn name(&mut self, domains: Vec<String>, urls: &Bound<'_, PyAny>) -> PyResult<()> {
        // Scrapy only warns of an entry that is no domain.
        let domains = domains.iter().flat_map(|one| Hosts::from_domains([one]));
        domains.for_each(|hosts| self.named.extend(hosts));
        let urls = PyIterator::from_object(urls)?;
        self.named.extend(hosts(Vec::new(), Some(urls))?);
        Ok(())
    }

    /// Whether the URL's host is named. If not, it is judged by what the URL shows.
    fn check(&self, url: &str) -> PyResult<bool> {
        let url = parse_url(url).map_err(value_error)?;
        if self.named.contains(&url) {
            return Ok(true);
        }
        check_shown(&url, &self.allowed).map_err(value_error)?;
        Ok(false)
    }

    /// For the address that a host which is not named has turned out to have.
    fn check_address(&self, host: &str, address: &str) -> PyResult<()> {
        let address = address.split('%').next().unwrap_or_default();
        let address: IpAddr = address.parse().map_err(value_error)?;
        let kept = permitted(host, &[address], &self.allowed);
        kept.map(drop).map_err(value_error)
    }
}
