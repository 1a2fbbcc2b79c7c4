//! The interpreter as the engine's host, and `Spider.run`.

use std::ffi::OsString;
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use pyo3::exceptions::PyKeyboardInterrupt;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyBytes, PyDict, PyIterator};

use super::crawl::Crawl;
use super::errors::{describe, locate, value_error};
use super::request::Live;
use super::rule::Rule;
use super::spider::PySpider;
use super::{imported, json, options, settings};
use crate::cli::Checkpoint;
use crate::crawl::route::{Cancel, Desk, Visit};
use crate::crawl::{
    Cause, Context, Expect, Host, Mode, Opened, Overrun, Plan, Project, Refusal, Reply,
};
use crate::export::{Destination, Writer};
use crate::model::{Callback, CrawlError, Hosts, Object, Request, Settings, SpiderInfo, parse_url};

pub struct PythonHost {
    relaunch: Vec<OsString>,
    /// The class or instance that `Spider.run` was called on.
    given: Mutex<Option<Py<PyAny>>>,
    /// What was read from each spider class, so that realtime calls need not read it again.
    classes: Mutex<Vec<Arc<Class>>>,
    coroutines: PyOnceLock<Py<PyAny>>,
    has_coroutines: AtomicBool,
    interrupted: AtomicBool,
    /// The thread whose signals have been caught.
    catcher: OnceLock<libc::pthread_t>,
}

struct Class {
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
    pub fn leak(relaunch: Vec<OsString>, given: Option<Py<PyAny>>) -> &'static PythonHost {
        Box::leak(Box::new(PythonHost {
            relaunch,
            given: Mutex::new(given),
            classes: Mutex::default(),
            coroutines: PyOnceLock::new(),
            has_coroutines: AtomicBool::new(false),
            interrupted: AtomicBool::new(false),
            catcher: OnceLock::new(),
        }))
    }

    /// The event loop, which will now be run.
    pub fn coroutines<'py>(&self, py: Python<'py>) -> PyResult<&Bound<'py, PyAny>> {
        let new = || {
            imported!(py, "netweir._coroutines", "Coroutines")?
                .call0()
                .map(Bound::unbind)
        };
        let coroutines = self.coroutines.get_or_try_init(py, new)?;
        self.has_coroutines.store(true, Relaxed);
        Ok(coroutines.bind(py))
    }

    /// Lets go of what a host that ran one crawl still holds.
    pub fn release(&self, py: Python<'_>) -> PyResult<()> {
        let classes = self.classes.lock();
        classes.unwrap_or_else(PoisonError::into_inner).clear();
        self.close_coroutines(py)
    }

    fn close_coroutines(&self, py: Python<'_>) -> PyResult<()> {
        self.coroutines.get(py).map_or(Ok(()), |coroutines| {
            coroutines.call_method0(py, "close").map(drop)
        })
    }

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
    fn build(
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
            let listed = super::feeds::sitemaps(&spider)?.callback_for(&request.url);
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

    fn take_break_ins(&self) {
        // SAFETY: it has no precondition.
        self.catcher.get_or_init(|| unsafe { libc::pthread_self() });
    }

    fn note_interrupt(&self, py: Python<'_>, error: PyErr) {
        // What a program's own signal handler raises, such as SystemExit, is a stop too.
        if !error.is_instance_of::<PyKeyboardInterrupt>(py) {
            error.display(py);
        }
        self.interrupted.store(true, Relaxed);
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

/// Runs project code, whose errors become one line.
fn located<T>(work: impl FnOnce(Python<'_>) -> PyResult<T>) -> Result<T, String> {
    Python::attach(|py| work(py).map_err(|error| locate(py, &error)))
}

impl Host for PythonHost {
    fn install(&self, project: &Project) -> Result<(), String> {
        located(|py| {
            let sources = project
                .sources
                .iter()
                .map(|(file, source)| (file.as_os_str(), PyBytes::new(py, source)));
            let parts = (
                project.folder.as_os_str(),
                sources.collect::<Vec<_>>(),
                project.scrapy_settings.as_deref(),
            );
            imported!(py, "netweir._loading", "install")?
                .call1(parts)
                .map(drop)
        })
    }

    fn preload(&self, modules: &[String]) -> Result<(), String> {
        located(|py| {
            imported!(py, "netweir._process", "preload")?
                .call1((modules,))
                .map(drop)
        })
    }

    fn inspect(&self, file: &Path) -> Result<Vec<SpiderInfo>, String> {
        located(|py| {
            json::from_python(
                &imported!(py, "netweir._loading", "inspect")?.call1((file.as_os_str(),))?,
            )
        })
    }

    fn settings_of(&self, module: &str) -> Result<Object, String> {
        located(|py| {
            json::from_python(&imported!(py, "netweir._loading", "settings_of")?.call1((module,))?)
        })
    }

    fn fork(&self) -> io::Result<u32> {
        located(|py| {
            imported!(py, "netweir._process", "fork")?
                .call0()?
                .extract()
        })
        .map_err(io::Error::other)
    }

    fn flush(&self) {
        Python::attach(|py| {
            let finish = || {
                imported!(py, "netweir._process", "finish")?
                    .call0()
                    .map(drop)
            };
            for error in [self.close_coroutines(py), finish()]
                .into_iter()
                .filter_map(Result::err)
            {
                error.display(py);
            }
        });
    }

    fn relaunch(&self) -> Command {
        let mut command = Command::new(&self.relaunch[0]);
        command.args(&self.relaunch[1..]);
        command
    }

    fn open(
        &'static self,
        plan: &Plan,
        context: Arc<Context>,
        reply: Reply<Result<Opened, Refusal>>,
    ) {
        Python::attach(|py| match self.build(py, plan, context) {
            Ok((opened, None)) => reply(Ok(opened)),
            Ok((opened, Some(spider))) => {
                let opening = spider
                    .parts(py)
                    .and_then(|parts| parts.call_method0("open"));
                spider.when_settled(py, opening, |py, result| {
                    reply(result.map(|_| opened).map_err(|error| refusal(py, &error)));
                });
            }
            Err(error) => reply(Err(refusal(py, &error))),
        });
    }

    fn route(&'static self, visit: &Visit, context: Arc<Context>, desk: Desk) -> Option<Cancel> {
        super::route::call(self, visit, context, desk)
    }

    fn run_scrapy(&'static self, plan: &Plan, intake: Arc<crate::crawl::Intake>) {
        super::scrapy::run(self, plan, intake);
    }

    fn has_coroutines(&self) -> bool {
        self.has_coroutines.load(Relaxed)
    }

    fn run_coroutines(&self, bell: BorrowedFd<'_>) {
        Python::attach(|py| {
            let left = self
                .coroutines(py)
                .and_then(|all| all.call_method1("run", (bell.as_raw_fd(),))?.is_truthy());
            match left {
                Ok(left) => self.has_coroutines.store(left, Relaxed),
                Err(error) => self.note_interrupt(py, error),
            }
        });
    }

    fn is_guest(&self) -> bool {
        self.relaunch.is_empty()
    }

    fn catch_signals(&self) {
        if located(|py| {
            imported!(py, "netweir._process", "catch_signals")?
                .call0()
                .map(drop)
        })
        .is_ok()
        {
            self.take_break_ins();
        }
    }

    fn break_in(&self, because: Overrun) {
        if let Some(thread) = self.catcher.get() {
            // SAFETY: that is the main thread, which outlives the others.
            unsafe { libc::pthread_kill(*thread, libc::SIGRTMIN() + because as i32) };
        }
    }

    fn interrupted(&self) -> bool {
        // Taking the interpreter also frees the objects that the engine has let go of.
        Python::attach(|py| {
            py.check_signals()
                .unwrap_or_else(|error| self.note_interrupt(py, error))
        });
        self.interrupted.swap(false, Relaxed)
    }
}

/// Gives the stats, the reason for the end, and the error of a failed crawl.
#[pyfunction]
pub fn run<'py>(
    spider: Bound<'py, PyAny>,
    name: String,
    file: PathBuf,
    output: Option<PathBuf>,
    overwrite: bool,
    checkpoint: Option<(PathBuf, String)>,
) -> PyResult<(Bound<'py, PyDict>, String, Option<String>)> {
    let py = spider.py();
    let is_unnamed = output.is_none();
    let destination = output.map_or(Ok(Destination::default()), |path| {
        Destination::parse(path, overwrite)
    });
    let mut destination = destination.map_err(value_error)?;
    let claim = |(folder, args): (PathBuf, String)| {
        let args = Object::from_iter([(String::new(), args.into())]);
        Checkpoint::claim(&folder, &file, &name, &args)
    };
    let mut checkpoint = checkpoint.map(claim).transpose().map_err(value_error)?;
    if let Some(checkpoint) = &mut checkpoint {
        checkpoint.adopt(&mut destination)?;
    }
    destination.check("overwrite=True").map_err(value_error)?;
    let writer = Writer::open(&destination)?;
    let plan = Plan {
        spider: name,
        file,
        kind: Default::default(),
        args: Object::new(),
        settings: Object::new(),
        trusted: true,
        allowed_addresses: Vec::new(),
        start_urls: None,
        mode: Mode::Plain,
    };
    let mut own = Object::new();
    if let Ok(feeds) = spider
        .getattr("settings")
        .and_then(|all| all.getattr("feeds"))
    {
        own.insert("feeds".into(), json::from_python(&feeds)?);
    }
    let feeds = crate::cli::Feeds::open(&plan, &own).map_err(value_error)?;
    let writers = Vec::from_iter((!is_unnamed || feeds.is_none()).then_some(writer));
    let host = PythonHost::leak(Vec::new(), Some(spider.unbind()));
    // Python lets only its main thread handle signals.
    let caught = imported!(py, "netweir._process", "catch_break_ins")?.call0();
    if caught.is_ok() {
        host.take_break_ins();
    }
    let ended = py.detach(|| crate::cli::run_to_files(host, plan, writers, feeds, checkpoint));
    host.release(py)?;
    let (stats, outcome) = ended?;
    Ok((
        json::to_python(py, &stats)?.cast_into()?,
        outcome.reason.name().to_owned(),
        outcome.fault.map(|fault| fault.message),
    ))
}
