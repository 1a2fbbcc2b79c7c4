//! The boundary between the engine and the language that spiders are written in.
//!
//! Unless it says otherwise, each method is called on the main thread, outside the tokio runtime.

use std::collections::BTreeMap;
use std::io;
use std::os::fd::BorrowedFd;
use std::path::Path;
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use bytes::Bytes;
use serde_json::Value;

use super::feeds::Sitemaps;
use super::route::{Cancel, Desk, Visit};
use super::{
    Batch, Cause, Checked, Expect, Merge, Mode, Outlet, Overrun, Page, Plan, Project, Reason, Rule,
    Witness,
};
use crate::model::{
    CrawlError, Failure, Hosts, Level, Log, Object, Rate, Request, Response, Secrets, Settings,
    SpiderInfo, Stats,
};

/// Takes an answer that may have to wait for a coroutine.
pub type Reply<T> = Box<dyn FnOnce(T) + Send + Sync>;

/// The interpreter.
pub trait Host: Send + Sync {
    /// Makes the project's modules importable, from its `sources` where it has them. Runs none.
    fn install(&self, project: &Project) -> Result<(), String>;

    /// Imports these modules and the common standard ones, so that forks find them loaded.
    fn preload(&self, modules: &[String]) -> Result<(), String>;

    /// Runs one file and lists its spiders. The error gives the line and the cause.
    fn inspect(&self, file: &Path) -> Result<Vec<SpiderInfo>, String>;

    /// The settings that a module's `SETTINGS` changes from their defaults.
    fn settings_of(&self, module: &str) -> Result<Object, String>;

    /// Gives the child's process id, or 0 in the child.
    fn fork(&self) -> io::Result<u32>;

    /// Does what must be done before `_exit`: exit hooks, and buffered output.
    fn flush(&self);

    /// A command that starts this program again. Any thread may ask.
    fn relaunch(&self) -> Command;

    /// Builds the plan's spider, and opens its pipelines.
    fn open(
        &'static self,
        plan: &Plan,
        context: Arc<Context>,
        reply: Reply<Result<Opened, Refusal>>,
    );

    /// Calls a project's route. One that has to wait can be cancelled.
    fn route(&'static self, visit: &Visit, context: Arc<Context>, desk: Desk) -> Option<Cancel>;

    /// Has Scrapy run the plan's spider, among the `async` callbacks.
    fn run_scrapy(&'static self, plan: &Plan, intake: Arc<super::Intake>);

    /// Whether any `async` callback is under way.
    fn has_coroutines(&self) -> bool;

    /// Runs them until none is left or `bell` is readable.
    fn run_coroutines(&self, bell: BorrowedFd<'_>);

    /// Whether the process is another program's, which must outlive the crawl. Any thread may ask.
    fn is_guest(&self) -> bool;

    /// Makes SIGINT and SIGTERM interrupt the crawl instead of ending the process.
    fn catch_signals(&self);

    /// Raises an exception in whatever the main thread is running, if it has caught signals. Any
    /// thread may ask.
    fn break_in(&self, because: Overrun);

    /// Whether the user has asked to stop since the last call.
    fn interrupted(&self) -> bool;
}

/// One spider instance. A method that takes an outlet may return before its work is done: the work
/// ends when the outlet is finished.
pub trait Spider: Send + Sync {
    fn start(self: Arc<Self>, outlet: Outlet);

    /// Gives the periodic requests of `start`, and changes nothing in the spider.
    fn restate(self: Arc<Self>, outlet: Outlet) {
        outlet.finish(None);
    }

    /// Gives what its `modify_realtime_request` makes of a caller's request.
    fn modify(self: Arc<Self>, request: Request, outlet: Outlet);

    /// Does what is left to do for a page once the rules have been applied.
    fn parse(self: Arc<Self>, page: Arc<Page>, reading: Reading, outlet: Outlet);

    /// Asks the downloader middlewares about a request.
    fn steer(self: Arc<Self>, request: Request, moment: Moment, reply: Reply<Course>);

    /// What it wants from a sitemap that is about to be read.
    fn sitemaps(&self) -> Result<Sitemaps, CrawlError>;

    /// Runs the request's errback. A block comes with its page.
    fn fail(
        self: Arc<Self>,
        request: Request,
        failure: Failure,
        page: Option<Arc<Page>>,
        outlet: Outlet,
    );

    /// Gives up the callbacks under way, closes the pipelines, and runs `closed` unless the crawl is
    /// only suspended.
    fn close(self: Arc<Self>, reason: Reason, outlet: Outlet);

    /// Its `CrawlRate`. Any thread may ask.
    fn rate(&self) -> Option<Rate>;

    /// Whether `close` has anything to do. Any thread may ask.
    fn needs_closing(&self) -> bool;

    /// Whether the spider has used `state`. Any thread may ask.
    fn has_state(&self) -> bool;

    fn save_state(&self) -> Result<Bytes, String>;

    /// The attributes that differ from those at the first call, if any has changed since the last.
    fn changed_attributes(&self) -> Result<Option<Bytes>, String> {
        Ok(None)
    }

    /// Takes those of another worker's spider.
    fn adopt_attributes(&self, _changed: &[u8]) -> Result<(), String> {
        Ok(())
    }

    /// Warns of the attributes that have changed since either, which other workers do not see.
    fn check_attributes(&self) {}
}

/// A spider, and what it declares.
#[derive(Clone)]
pub struct Opened {
    pub spider: Arc<dyn Spider>,
    /// Its own, with the plan's changes.
    pub settings: Arc<Settings>,
    pub allowed_domains: Hosts,
    /// The hosts that its own code names, where no caller's argument had a say.
    pub named: Hosts,
    pub rules: Arc<[Rule]>,
    /// Whether it defines `parse`.
    pub parses: bool,
    pub handled_statuses: Vec<u16>,
    pub hooks: Hooks,
    pub expect: Expect,
    /// A probe's request, if its `meta` has a say in how it is fetched.
    pub probed: Option<Request>,
    pub login: Option<Arc<crate::model::Login>>,
}

/// What the spider's middlewares and pipelines want to see.
#[derive(Clone, Copy, Default)]
pub struct Hooks {
    pub requests: bool,
    pub responses: bool,
    pub failures: bool,
    /// Every item and request, those of the rules too.
    pub outputs: bool,
}

/// The spider's share in reading a page.
#[derive(Default)]
pub struct Reading {
    /// What the rules found, if it must pass through the spider's hooks.
    pub links: Vec<Request>,
    /// The rule whose item is still to be extracted.
    pub extract: Option<usize>,
    /// Whether to run the callback of the page's request or rule, or else `parse`.
    pub callback: bool,
}

/// When downloader middlewares are asked.
#[derive(Clone)]
pub enum Moment {
    Request,
    Response(Arc<Page>),
    Failure(Failure),
}

/// What they decide.
pub enum Course {
    /// Go on, with the request as they have left it.
    Proceed(Request),
    /// Fetch this instead.
    Fetch(Request),
    /// Read this as the page.
    Read(Request, Response),
    Ignore(String),
    Raised(CrawlError),
    Stop(Reason),
}

/// Why a spider could not be built.
pub struct Refusal {
    pub cause: Cause,
    pub error: Box<CrawlError>,
}

impl Refusal {
    pub fn new(cause: Cause, kind: &str, message: impl Into<String>) -> Refusal {
        Refusal {
            cause,
            error: CrawlError::new(kind, message).into(),
        }
    }
}

/// The form in which a request's `meta` and `cb_kwargs` must leave the spider.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Keep {
    #[default]
    Nothing,
    Pickle,
    Json,
}

/// What a crawl shares with its spider.
#[derive(Default)]
pub struct Context {
    pub log: Log,
    pub keep: Keep,
    /// An earlier attempt committed something.
    pub resumed: bool,
    /// `spider.state` as that attempt left it.
    pub saved_state: Option<Bytes>,
    pub is_trial: bool,
    /// It helps with another worker's job.
    pub is_hand: bool,
    /// What a hand's spider has done that makes sense on one worker only.
    pub unshared: OnceLock<String>,
    /// How a hand's spider last changed each of its own stats.
    merges: Mutex<BTreeMap<String, Merge>>,
    /// The results of a check so far, by the number of their case.
    cases: Mutex<BTreeMap<u32, Vec<Checked>>>,
    pub witness: Option<Arc<dyn Witness>>,
    stats: Mutex<Stats>,
    stopped: AtomicBool,
    over: AtomicBool,
}

impl Context {
    pub(super) fn new(
        plan: &Plan,
        saved_state: Option<Bytes>,
        witness: Option<Arc<dyn Witness>>,
    ) -> Context {
        let (keep, resumed, stats) = match &plan.mode {
            Mode::Plain | Mode::Trial(_) => (Keep::Nothing, false, Stats::default()),
            // Its pipelines must add to what the lead's have begun.
            Mode::Hand => (Keep::Pickle, true, Stats::default()),
            Mode::Probe(_) => (Keep::Json, false, Stats::default()),
            Mode::Journalled(past) => (Keep::Pickle, past.ledgers > 0, past.stats.clone()),
        };
        Context {
            log: Log::new(Level::Info, Secrets::of_args(&plan.args)),
            keep,
            resumed,
            saved_state,
            is_trial: matches!(plan.mode, Mode::Trial(_)),
            is_hand: matches!(plan.mode, Mode::Hand),
            witness,
            stats: Mutex::new(stats),
            ..Context::default()
        }
    }

    pub fn stats(&self) -> MutexGuard<'_, Stats> {
        self.stats.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Take it after `stats`, if both are needed.
    pub fn merges(&self) -> MutexGuard<'_, BTreeMap<String, Merge>> {
        self.merges.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Replaces the results of one callback on one page.
    pub fn report_case(&self, number: u32, mut results: Vec<Checked>) {
        for result in &mut results {
            let texts = [&mut result.message, &mut result.url, &mut result.traceback];
            for text in texts.into_iter().flatten() {
                *text = self.log.scrub(text);
            }
        }
        let mut cases = self.cases.lock().unwrap_or_else(PoisonError::into_inner);
        cases.insert(number, results);
    }

    pub(super) fn take_cases(&self) -> Vec<Checked> {
        let mut cases = self.cases.lock().unwrap_or_else(PoisonError::into_inner);
        std::mem::take(&mut *cases)
            .into_values()
            .flatten()
            .collect()
    }

    /// Whether the crawl has stopped taking what callbacks produce.
    pub fn is_stopped(&self) -> bool {
        self.stopped.load(Ordering::Relaxed)
    }

    pub(super) fn stop(&self) {
        self.stopped.store(true, Ordering::Relaxed);
    }

    /// Whether the last batch has gone, so that nothing more is taken from the log.
    pub fn is_over(&self) -> bool {
        self.over.load(Ordering::Relaxed)
    }

    pub(super) fn end(&self) {
        self.stop();
        self.over.store(true, Ordering::Relaxed);
    }

    /// Takes the secrets out of what the spider itself wrote into a job's record.
    pub(super) fn scrub_batch(&self, batch: &mut Batch) {
        self.scrub_fields(&mut batch.stats.custom);
        if let Some(Reason::Closed(why)) = batch.outcome.as_mut().map(|end| &mut end.reason) {
            *why = self.log.scrub(why);
        }
    }

    fn scrub_fields<F>(&self, fields: &mut F)
    where
        F: Default + IntoIterator<Item = (String, Value)> + FromIterator<(String, Value)>,
    {
        let scrubbed = std::mem::take(fields).into_iter().map(|(name, mut value)| {
            self.scrub_value(&mut value);
            (self.log.scrub(&name), value)
        });
        *fields = scrubbed.collect();
    }

    fn scrub_value(&self, value: &mut Value) {
        match value {
            Value::String(text) => *text = self.log.scrub(text),
            Value::Array(values) => values.iter_mut().for_each(|one| self.scrub_value(one)),
            Value::Object(fields) => self.scrub_fields(fields),
            _ => {}
        }
    }

    /// Counts and logs an error, and gives it back without secrets.
    pub(super) fn record(&self, error: CrawlError) -> CrawlError {
        let error = self.count(error);
        let traceback = error.traceback.as_deref().unwrap_or_default();
        self.log
            .write(Level::Error, format_args!("{error}\n{traceback}"));
        error
    }

    pub(super) fn count(&self, error: CrawlError) -> CrawlError {
        let scrub = |text: String| self.log.scrub(&text);
        let error = CrawlError {
            kind: error.kind,
            message: scrub(error.message),
            url: error.url.map(scrub),
            traceback: error.traceback.map(scrub),
        };
        self.stats().count_error(&error);
        error
    }
}
