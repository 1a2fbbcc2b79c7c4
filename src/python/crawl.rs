//! A spider's handle on its crawl: stats, state and the log.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::thread::{self, ThreadId};

use pyo3::exceptions::{PyRuntimeError, PyTypeError};
use pyo3::gc::{PyTraverseError, PyVisit};
use pyo3::prelude::*;
use pyo3::types::{PyString, PyTuple};

use super::json::{from_python, to_python};
use super::sink::put;
use super::spider::PySpider;
use crate::crawl::{Context, Merge, Outlet};
use crate::model::{Level, Log, Secrets};

/// The crawl whose code ran last. Log records that name no crawl are its.
static CURRENT: Mutex<Weak<Context>> = Mutex::new(Weak::new());

#[pyclass(frozen, module = "netweir._native")]
pub struct Crawl {
    pub context: Arc<Context>,
    uses_state: AtomicBool,
    /// What `Spider.crawl` has queued, until the running callback's outlet takes it.
    queued: Mutex<Vec<Py<PyAny>>>,
    /// Takes them at once instead, while a `start()` that is no generator runs on that thread.
    lent: Mutex<Option<(ThreadId, Arc<PySpider>, Outlet)>>,
}

impl Crawl {
    pub fn of(context: Arc<Context>) -> Crawl {
        Crawl {
            context,
            uses_state: AtomicBool::new(false),
            queued: Mutex::default(),
            lent: Mutex::default(),
        }
    }

    pub fn make_current(&self) {
        *CURRENT.lock().unwrap_or_else(PoisonError::into_inner) = Arc::downgrade(&self.context);
    }

    /// Runs `work`, whose queued requests go straight to the outlet, since they may be millions.
    pub fn lend<T>(
        &self,
        spider: Arc<PySpider>,
        outlet: Outlet,
        work: impl FnOnce() -> T,
    ) -> (T, Outlet) {
        *self.lent() = Some((thread::current().id(), spider, outlet));
        let result = work();
        let (_, _, outlet) = self.lent().take().expect("`queue` puts it back");
        (result, outlet)
    }

    fn lent(&self) -> MutexGuard<'_, Option<(ThreadId, Arc<PySpider>, Outlet)>> {
        self.lent.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn take_queued(&self) -> Vec<Py<PyAny>> {
        std::mem::take(&mut self.queued.lock().unwrap_or_else(PoisonError::into_inner))
    }

    /// Ends a hand's callback before it gives a wrong result. Its lead will read the page again.
    fn keep_to_one_worker(&self, why: impl FnOnce() -> String) -> PyResult<()> {
        if !self.context.is_hand || self.context.is_stopped() {
            return Ok(());
        }
        let why = self.context.unshared.get_or_init(why);
        Err(PyRuntimeError::new_err(format!(
            "the job needs workers=1, since {why}"
        )))
    }

    pub fn uses_state(&self) -> bool {
        self.uses_state.load(Ordering::Relaxed)
    }
}

#[pymethods]
impl Crawl {
    /// A crawl that never runs.
    #[new]
    fn new() -> Crawl {
        Crawl::of(Arc::default())
    }

    #[getter]
    fn resumed(&self) -> bool {
        self.context.resumed
    }

    #[getter]
    fn is_trial(&self) -> bool {
        self.context.is_trial
    }

    fn report_case(&self, number: u32, results: &Bound<'_, PyAny>) -> PyResult<()> {
        self.context.report_case(number, from_python(results)?);
        Ok(())
    }

    /// Calls `callback`, as a piece of this crawl's work that the event loop has come to.
    #[pyo3(signature = (callback, *args))]
    fn step(&self, callback: &Bound<'_, PyAny>, args: &Bound<'_, PyTuple>) -> PyResult<()> {
        let witness = &self.context.witness;
        if let Some(witness) = witness {
            witness.owe();
            witness.begin();
        }
        let result = callback.call1(args);
        witness.iter().for_each(|witness| witness.end());
        result.map(drop)
    }

    fn queue(&self, request: Bound<'_, PyAny>) -> PyResult<()> {
        if self.context.is_stopped() {
            return Ok(());
        }
        // No batch goes out while a callback that has `state` runs, so all would be in one.
        let lent = (self.lent()).take_if(|to| to.0 == thread::current().id() && !self.uses_state());
        let Some(mut to) = lent else {
            (self.queued.lock().unwrap_or_else(PoisonError::into_inner)).push(request.unbind());
            return Ok(());
        };
        let taken = put(&to.1, &request, &mut to.2);
        *self.lent() = Some(to);
        taken
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        let queued = self.queued.try_lock();
        (queued.iter().flat_map(|queued| queued.iter())).try_for_each(|request| visit.call(request))
    }

    fn use_state(&self) -> PyResult<()> {
        self.uses_state.store(true, Ordering::Relaxed);
        self.keep_to_one_worker(|| "it uses spider.state, which workers cannot share".into())
    }

    fn stats<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        let stats = self.context.stats().clone();
        to_python(py, &stats)
    }

    fn own_stat<'py>(&self, py: Python<'py>, key: &str) -> PyResult<Bound<'py, PyAny>> {
        let value = self.context.stats().custom.get(key).cloned();
        match value.as_ref().and_then(serde_json::Value::as_i64) {
            Some(count) => Ok(count.into_pyobject(py)?.into_any()),
            None => to_python(py, &value),
        }
    }

    /// Combines under one lock, since the engine adds other workers' figures from another thread.
    #[pyo3(signature = (key, value, how, start=None))]
    fn set_stat(
        &self,
        key: String,
        value: &Bound<'_, PyAny>,
        how: &str,
        start: Option<&Bound<'_, PyAny>>,
    ) -> PyResult<()> {
        let (value, start) = (from_python(value)?, start.map(from_python).transpose()?);
        let merge = match how {
            "add" => Merge::Add,
            "max" => Merge::Max,
            "min" => Merge::Min,
            "read" => {
                let why =
                    || format!("it reads and then sets the stat {key:?}; use stats.inc_value");
                self.keep_to_one_worker(why).map(|()| Merge::Set)?
            }
            _ => Merge::Set,
        };
        let mut stats = self.context.stats();
        let old = (stats.custom.get(&key).filter(|old| !old.is_null())).or(start.as_ref());
        if let Some(old) = old.filter(|old| !merge.fits(old, &value)) {
            let message =
                format!("the stat {key:?} is {old}, which cannot be combined with {value}");
            return Err(PyTypeError::new_err(message));
        }
        let value = merge.apply(old, value);
        if self.context.is_hand {
            self.context.merges().insert(key.clone(), merge);
        }
        stats.custom.insert(key, value);
        Ok(())
    }
}

#[pyfunction]
pub fn log(crawl: Option<&Bound<'_, Crawl>>, level: i64, text: &Bound<'_, PyString>) {
    let (level, text) = (Level::from_number(level), text.to_string_lossy());
    let current = || {
        CURRENT
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .upgrade()
    };
    match crawl
        .map(|crawl| crawl.get().context.clone())
        .or_else(current)
    {
        Some(context) if !context.is_over() => context.log.write(level, text),
        // No batch will carry the line: the project is still loading, or the crawl has ended.
        context => {
            let log = Log::new(Level::Debug, Secrets::default());
            log.write(
                level,
                context.map_or(text.to_string(), |context| context.log.scrub(&text)),
            );
            let _ = std::io::Write::write_all(&mut std::io::stderr(), log.take().as_bytes());
        }
    }
}
