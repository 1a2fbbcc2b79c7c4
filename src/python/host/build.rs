//! Builds the spider that a plan names, and reads what it declares.

use std::path::PathBuf;
use std::sync::{Arc, PoisonError};

use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::PyIterator;

use super::PythonHost;
use crate::crawl::{Cause, Context, Expect, Mode, Opened, Plan, Refusal};
use crate::model::{Callback, CrawlError, Hosts, Request, Settings, parse_url};
use crate::python::crawl::Crawl;
use crate::python::errors::{describe, locate, value_error};
use crate::python::request::Live;
use crate::python::rule::Rule;
use crate::python::spider::PySpider;
use crate::python::{feeds, imported, json, options, settings};

pub(super) struct Class {
    key: (PathBuf, String),
    /// The class, or the instance given.
    object: Py<PyAny>,
    named: Hosts,
    /// A caller of the service wrote it, so there it names no host.
    is_guarded: bool,
    /// Its `netweir.Settings`, and the same in the engine's terms.
    settings: Option<(Py<PyAny>, Arc<Settings>)>,
    /// What its instances with no arguments declare, if that is the same for all.
    declared: Option<PyOnceLock<(Py<PyAny>, Hosts)>>,
}

impl PythonHost {
    fn class(&self, py: Python<'_>, plan: &Plan) -> PyResult<Arc<Class>> {
        let classes = || self.classes.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(class) = classes()
            .iter()
            .find(|class| class.key.1 == plan.spider && class.key.0 == plan.file)
        {
            return Ok(class.clone());
        }
        let given = self
            .given
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .take();
        let object = match given {
            Some(given) => given.into_bound(py),
            None => imported!(py, "netweir._loading", "find")?
                .call1((plan.file.as_os_str(), &plan.spider))?,
        };
        let (domains, urls, own): (_, _, Option<Bound<PyAny>>) =
            imported!(py, "netweir._building", "of_class")?
                .call1((&object,))?
                .extract()?;
        let is_plain = imported!(py, "netweir._building", "is_plain")?.call1((&object,))?;
        let class = Arc::new(Class {
            declared: is_plain.is_truthy()?.then(PyOnceLock::new),
            key: (plan.file.clone(), plan.spider.clone()),
            is_guarded: !object.getattr("names_hosts")?.is_truthy()?,
            object: object.unbind(),
            named: hosts(domains, urls)?,
            settings: own
                .map(|own| PyResult::Ok((own.clone().unbind(), read_settings(&own)?)))
                .transpose()?,
        });
        classes().push(class.clone());
        Ok(class)
    }

    /// The spider comes a second time if it has pipelines or middlewares to open.
    pub(super) fn build(
        &'static self,
        py: Python<'_>,
        plan: &Plan,
        context: Arc<Context>,
    ) -> PyResult<(Opened, Option<Arc<PySpider>>)> {
        let crawl = Py::new(py, Crawl::of(context.clone()))?;
        crawl.get().make_current();
        let class = self.class(py, plan)?;
        let mut probed = probed(py, plan)?;
        let adopt = |own: Arc<Settings>| {
            let settings = match plan.settings.is_empty() {
                true => own,
                false => own.with(&plan.settings).map_err(value_error)?.into(),
            };
            context.log.adopt(&settings);
            imported!(py, "netweir._logs", "set_level")?.call1((settings.log_level as i32,))?;
            PyResult::Ok(settings)
        };
        // Before the constructor, which may log.
        let of_class = class
            .settings
            .as_ref()
            .map(|(_, own)| adopt(own.clone()))
            .transpose()?;

        let state = context
            .saved_state
            .as_ref()
            .map(|state| imported!(py, "pickle", "loads")?.call1((&state[..],)));
        let parts = (
            &class.object,
            json::to_python(py, &plan.args)?,
            &crawl,
            state.transpose()?,
        );
        let spider = imported!(py, "netweir._building", "build")?.call1(parts)?;
        let declare = || {
            let declare = imported!(py, "netweir._building", "declared")?;
            let (declared, domains): (_, _) = declare.call1((&spider,))?.extract()?;
            PyResult::Ok((declared, hosts(domains, None)?))
        };
        let (fresh, kept) = (PyOnceLock::new(), class.declared.as_ref());
        let kept = kept.filter(|_| plan.args.is_empty());
        let (declared, allowed_domains) = kept.unwrap_or(&fresh).get_or_try_init(py, declare)?;
        let declared: Declared = declared.bind(py).extract()?;
        let settings = match (of_class, &class.settings) {
            (Some(settings), Some((own, _))) if own.is(&declared.0) => settings,
            _ => adopt(read_settings(&declared.0)?)?,
        };
        if !plan.settings.is_empty() {
            imported!(py, "netweir._building", "show_changes")?
                .call1((&spider, json::to_python(py, &plan.settings)?))?;
        }

        let mut named = class.named.clone();
        if kept.is_none() && (plan.trusted || !plan.has_args()) {
            let (domains, urls) = imported!(py, "netweir._building", "names_of_instance")?
                .call1((&spider,))?
                .extract()?;
            named.extend(hosts(domains, urls)?);
        }
        if !plan.trusted && class.is_guarded {
            named = Hosts::sealed();
        }
        if let Mode::Probe(probe) = &plan.mode
            && probe.rules
            && let Some(request) = probed.as_ref().or(probe.request.as_ref())
            && request.callback == Callback::Default
            && spider.getattr("sitemap_rules")?.is_truthy()?
        {
            let listed = feeds::sitemaps(&spider)?.callback_for(&request.url);
            probed = Some(Request {
                callback: listed.map_err(value_error)?.unwrap_or_default(),
                ..request.clone()
            });
        }
        let Declared(_, follows, handled_statuses, parses, closes, has_parts, expect) = declared;
        let compiled = |follow: &Py<PyAny>| {
            Ok(follow
                .bind(py)
                .getattr("_compiled")?
                .cast::<Rule>()?
                .get()
                .0
                .clone())
        };
        let rules = follows.iter().map(compiled).collect::<PyResult<_>>()?;
        let login = imported!(py, "netweir._building", "login_of")?.call1((&spider,))?;
        let mut spider = PySpider::new(
            self,
            spider.unbind(),
            crawl,
            follows,
            closes,
            settings.callback_timeout,
        );
        spider.read_rate(py)?;
        let hooks = has_parts
            .then(|| spider.add_parts(py, plan.uses_pipelines()))
            .transpose()?;
        let spider = Arc::new(spider);
        let opened = Opened {
            rules,
            spider: spider.clone(),
            hooks: hooks.unwrap_or_default(),
            expect: expect
                .as_ref()
                .map(json::from_python::<Expect>)
                .transpose()?
                .unwrap_or_default()
                .feeding(&settings.feeds),
            settings,
            allowed_domains: allowed_domains.clone(),
            named,
            parses,
            handled_statuses,
            probed,
            login: (!login.is_none())
                .then(|| json::from_python(&login))
                .transpose()?,
        };
        Ok((opened, has_parts.then_some(spider)))
    }
}

/// What `_building.declared` returns, before the domains.
#[derive(FromPyObject)]
struct Declared<'py>(
    Bound<'py, PyAny>,
    Vec<Py<PyAny>>,
    Vec<u16>,
    bool,
    bool,
    bool,
    Option<Bound<'py, PyAny>>,
);

/// A caller's `meta` steers the download as a spider's own does.
fn probed(py: Python<'_>, plan: &Plan) -> PyResult<Option<Request>> {
    let Mode::Probe(probe) = &plan.mode else {
        return Ok(None);
    };
    let Some(request) = &probe.request else {
        return Ok(None);
    };
    let Some(meta) = Live::of(py, request)?.meta else {
        return Ok(None);
    };
    let mut request = request.clone();
    if let Err(error) = options::apply_meta(meta.bind(py), request.details_mut()) {
        let wrong = imported!(py, "netweir._building", "WrongArgumentsError")?;
        let message = error.value(py).to_string();
        return Err(PyErr::from_value(wrong.call1((message,))?));
    }
    Ok(Some(request))
}

pub fn refusal(py: Python<'_>, error: &PyErr) -> Refusal {
    match describe(py, error) {
        told if told.kind == "WrongArgumentsError" => {
            Refusal::new(Cause::Plan, "arguments", error.value(py).to_string())
        }
        told => Refusal {
            cause: Cause::Spider,
            error: CrawlError {
                message: locate(py, error),
                ..told
            }
            .into(),
        },
    }
}

fn read_settings(object: &Bound<'_, PyAny>) -> PyResult<Arc<Settings>> {
    let values =
        imported!(object.py(), "netweir._loading", "changed_settings")?.call1((object,))?;
    settings::read(&values).map(Arc::new)
}

/// `urls` may be millions, so they are not copied.
pub fn hosts(domains: Vec<String>, urls: Option<Bound<'_, PyIterator>>) -> PyResult<Hosts> {
    let mut hosts = Hosts::from_domains(domains)
        .map_err(|cause| value_error(format!("allowed_domains: {cause}")))?;
    for url in urls.into_iter().flatten() {
        if let Ok(url) = parse_url(url?.extract()?) {
            hosts.add_origin(&url);
        }
    }
    Ok(hosts)
}
