//! The interpreter as the engine's host.

mod build;

use std::ffi::OsString;
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::path::Path;
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use pyo3::exceptions::PyKeyboardInterrupt;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::PyBytes;

use build::Class;
pub use build::{hosts, refusal};

use super::errors::locate;
use super::{imported, json};
use crate::crawl::route::{Cancel, Desk, Visit};
use crate::crawl::{Context, Host, Opened, Overrun, Plan, Project, Refusal, Reply};
use crate::model::{Object, SpiderInfo};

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

    pub fn take_break_ins(&self) {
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
