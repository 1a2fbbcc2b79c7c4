//! Builds the spider that a plan names, and reads what it declares.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

use pyo3::prelude::*;
use pyo3::types::PyIterator;

use super::PythonHost;
use crate::crawl::{Cause, Context, Mode, Opened, Plan, Refusal};
use crate::model::{Callback, CrawlError, Hosts, Request, Settings, parse_url};
use crate::python::crawl::Crawl;
use crate::python::declared::{Declared, allowed_domains};
use crate::python::errors::{describe, locate, value_error};
use crate::python::request::Live;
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
    /// Whether all its instances with no arguments declare what the class does.
    is_plain: bool,
    /// What the last of those declared.
    declared: Mutex<Option<Arc<Declared>>>,
}

impl Class {
    fn read(object: Bound<'_, PyAny>, plan: &Plan) -> PyResult<Class> {
        let py = object.py();
        let (domains, urls, own): (_, _, Option<Bound<PyAny>>) =
            imported!(py, "netweir._building", "of_class")?
                .call1((&object,))?
                .extract()?;
        let is_plain = imported!(py, "netweir._building", "is_plain")?.call1((&object,))?;
        Ok(Class {
            is_plain: is_plain.is_truthy()?,
            declared: Mutex::default(),
            key: (plan.file.clone(), plan.spider.clone()),
            is_guarded: !object.getattr("names_hosts")?.is_truthy()?,
            object: object.unbind(),
            named: hosts(domains, urls)?,
            settings: own
                .map(|own| PyResult::Ok((own.clone().unbind(), read_settings(&own)?)))
                .transpose()?,
        })
    }

    fn instance<'py>(&self, plan: &Plan, crawl: &Bound<'py, Crawl>) -> PyResult<Bound<'py, PyAny>> {
        let (py, context) = (crawl.py(), &crawl.get().context);
        let state = (context.saved_state.as_ref())
            .map(|state| imported!(py, "pickle", "loads")?.call1((&state[..],)));
        let args = json::to_python(py, &plan.args)?;
        let parts = (&self.object, args, crawl, state.transpose()?);
        imported!(py, "netweir._building", "build")?.call1(parts)
    }

    /// Whether the plan's instance has nothing that the class has not.
    fn stands_for(&self, plan: &Plan) -> bool {
        self.is_plain && plan.args.is_empty()
    }

    fn declared(&self, plan: &Plan, spider: &Bound<'_, PyAny>) -> PyResult<Arc<Declared>> {
        if !self.stands_for(plan) {
            return Declared::of(spider).map(Arc::new);
        }
        let kept = || self.declared.lock().unwrap_or_else(PoisonError::into_inner);
        let last = kept().clone();
        match last {
            Some(last) if last.is_current(spider) => Ok(last),
            _ => {
                let declared = Arc::new(Declared::to_keep(spider)?);
                *kept() = Some(declared.clone());
                Ok(declared)
            }
        }
    }

    /// The hosts that the spider's own code names.
    fn named(&self, plan: &Plan, spider: &Bound<'_, PyAny>) -> PyResult<Hosts> {
        if !plan.trusted && self.is_guarded {
            return Ok(Hosts::sealed());
        }
        let mut named = self.named.clone();
        if !self.stands_for(plan) && (plan.trusted || !plan.has_args()) {
            let (domains, urls) = imported!(spider.py(), "netweir._building", "names_of_instance")?
                .call1((spider,))?
                .extract()?;
            named.extend(hosts(domains, urls)?);
        }
        Ok(named)
    }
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
        let class = Arc::new(Class::read(object, plan)?);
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
        let crawl = Bound::new(py, Crawl::of(context.clone()))?;
        crawl.get().make_current();
        let class = self.class(py, plan)?;
        let probed = probed(py, plan)?;
        // Before the constructor, which may log.
        let of_class = (class.settings.as_ref())
            .map(|(_, own)| adopt(py, own.clone(), plan, &context))
            .transpose()?;
        let spider = class.instance(plan, &crawl)?;
        let declared = class.declared(plan, &spider)?;
        let settings = match (of_class, &class.settings) {
            (Some(settings), Some((own, _))) if own.is(&declared.settings) => settings,
            _ => {
                refuse_late_settings(&class, &spider, plan)?;
                adopt(
                    py,
                    read_settings(declared.settings.bind(py))?,
                    plan,
                    &context,
                )?
            }
        };
        if !plan.settings.is_empty() {
            imported!(py, "netweir._building", "show_changes")?
                .call1((&spider, json::to_python(py, &plan.settings)?))?;
        }
        let named = class.named(plan, &spider)?;
        let probed = as_listed(&spider, plan, probed)?;
        let login = imported!(py, "netweir._building", "login_of")?.call1((&spider,))?;
        let timeout = settings.callback_timeout;
        let mut spider = PySpider::new(self, spider, crawl.unbind(), declared.clone(), timeout)?;
        let hooks = (declared.has_parts)
            .then(|| spider.add_parts(py, plan.uses_pipelines()))
            .transpose()?;
        let spider = Arc::new(spider);
        let opened = Opened {
            rules: declared.rules.clone(),
            spider: spider.clone(),
            hooks: hooks.unwrap_or_default(),
            expect: declared.expect.clone().feeding(&settings.feeds),
            settings,
            allowed_domains: declared.allowed_domains.clone(),
            named,
            parses: declared.parses,
            handled_statuses: declared.handled_statuses.clone(),
            probed,
            login: (!login.is_none())
                .then(|| json::from_python(&login))
                .transpose()?,
        };
        Ok((opened, declared.has_parts.then_some(spider)))
    }
}

/// The spider's own settings with the plan's changes, to which the log is now held.
fn adopt(
    py: Python<'_>,
    own: Arc<Settings>,
    plan: &Plan,
    context: &Context,
) -> PyResult<Arc<Settings>> {
    let settings = match plan.settings.is_empty() {
        true => own,
        false => own.with(&plan.settings).map_err(value_error)?.into(),
    };
    context.log.adopt(&settings);
    imported!(py, "netweir._logs", "set_level")?.call1((settings.log_level as i32,))?;
    Ok(settings)
}

/// A whole crawl's feeds and checkpoint are taken from the class, before there is an instance.
fn refuse_late_settings(class: &Class, spider: &Bound<'_, PyAny>, plan: &Plan) -> PyResult<()> {
    if matches!(plan.mode, Mode::Probe(_) | Mode::Trial(_)) {
        return Ok(());
    }
    // The service has no use for a checkpoint.
    let names = ["feeds"]
        .into_iter()
        .chain(plan.trusted.then_some("checkpoint"));
    let names: Vec<_> = (names.filter(|name| !plan.settings.contains_key(*name))).collect();
    let refuse = imported!(spider.py(), "netweir._building", "refuse_late_settings")?;
    refuse.call1((&class.object, spider, names)).map(drop)
}

/// A probe by the rules goes to the callback that `sitemap_rules` has for its URL.
fn as_listed(
    spider: &Bound<'_, PyAny>,
    plan: &Plan,
    probed: Option<Request>,
) -> PyResult<Option<Request>> {
    if let Mode::Probe(probe) = &plan.mode
        && probe.rules
        && let Some(request) = probed.as_ref().or(probe.request.as_ref())
        && request.callback == Callback::Default
        && spider.getattr("sitemap_rules")?.is_truthy()?
    {
        let listed = feeds::sitemaps(spider)?.callback_for(&request.url);
        return Ok(Some(Request {
            callback: listed.map_err(value_error)?.unwrap_or_default(),
            ..request.clone()
        }));
    }
    Ok(probed)
}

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
    let mut hosts = allowed_domains(domains)?;
    for url in urls.into_iter().flatten() {
        if let Ok(url) = parse_url(url?.extract()?) {
            hosts.add_origin(&url);
        }
    }
    Ok(hosts)
}
