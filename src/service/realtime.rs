//! Realtime calls: a pool of long-lived workers for each project.
//!
//! A call is answered by its deadline whatever its worker does, and touches neither the database
//! nor the log. A worker lives while the pool or a call holds it.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use bytes::Bytes;
use foldhash::HashMap;
use tokio::sync::{SemaphorePermit, mpsc, oneshot};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::template::Worker;
use super::{Error, Result, Served, Service, redact};
use crate::crawl::{Batch, Cause, Fault, Mode, Plan, Probe};
use crate::model::{Callback, Object, Secrets, printable};
use crate::store::Inputs;
use crate::worker::Reply;
use crate::worker::messages::{Answer, Role, ToRealtime};

pub(super) const MOST_CALLS: usize = 1024;

/// Past a call's deadline, for the worker's own answer, which has the items so far.
const LATENESS: Duration = Duration::from_millis(250);

pub struct Call {
    pub project: Option<String>,
    /// If none is named, the one whose `allowed_domains` cover the URL.
    pub spider: Option<String>,
    pub args: Object,
    pub settings: Object,
    pub probe: Box<Probe>,
}

pub struct Parsed {
    /// A [`Reply`] as JSON.
    pub body: Bytes,
    pub fault: Option<Fault>,
}

impl Service {
    /// Runs one page through a spider. Dropping the future stops the crawl.
    pub async fn parse(&self, call: Call) -> Result<Parsed> {
        let _permit = self.admit_call()?;
        let (project, request) = (call.project.as_deref(), &call.probe.request);
        let (served, spider) = match &call.spider {
            Some(name) => self.spider_named(project, name).await?,
            None => self.spider_covering(project, &request.url).await?,
        };
        self.check(spider, &call.args, &call.settings)?;
        if let Callback::Method(name) = &request.callback {
            spider.check_callback(name).map_err(Error::Invalid)?;
        }
        let inputs = Inputs {
            args: call.args,
            settings: call.settings,
            start_urls: None,
        };
        let plan = self.plan(spider, inputs, Mode::Probe(call.probe));
        Ok(match self.ask(served, plan).await? {
            Ok(Answer { body, fault, .. }) => Parsed { body, fault },
            Err(late) => Parsed {
                body: Reply::render(&spider.name, &Batch::default()),
                fault: Some(late),
            },
        })
    }

    /// Counts a realtime call as in progress.
    pub(super) fn admit_call(&self) -> Result<SemaphorePermit<'_>> {
        self.calls
            .try_acquire()
            .map_err(|_| Error::Unavailable(format!("{MOST_CALLS} realtime calls are in progress")))
    }

    /// Has a worker run the plan. The fault is that it gave no answer in time.
    pub(super) async fn ask(
        &self,
        served: &Served,
        plan: Plan,
    ) -> Result<std::result::Result<Answer, Fault>> {
        let timeout = plan.timeout().expect("a call has a timeout");
        let mut taken = None;
        let answer = async { taken.insert(self.line(served).await?).call(plan).await };
        let answer = match tokio::time::timeout(timeout + LATENESS, answer).await {
            Ok(answer) => Ok(answer?),
            Err(_) => {
                let message = format!("the spider gave no answer in {} s", timeout.as_secs_f64());
                Err(Fault::new(Cause::Deadline, message))
            }
        };
        let stuck = answer.as_ref().map_or(true, |answer| answer.stuck);
        if let Some(line) = taken.filter(|_| stuck) {
            served.pool.retire(&line);
        }
        Ok(answer)
    }

    /// An idle worker, else a new one if there is room, else the least busy.
    async fn line(&self, served: &Served) -> Result<Arc<Line>> {
        if let Some(line) = served.pool.choose() {
            return Ok(line);
        }
        let _one_at_a_time = served.pool.growing.lock().await;
        if let Some(line) = served.pool.choose() {
            return Ok(line);
        }
        let worker = served.fork(&self.launcher, Role::Realtime).await;
        let calls = Calls {
            project: served.name.clone(),
            secrets: served.secrets().await,
            ..Calls::default()
        };
        let line = Arc::new(Line::open(worker.map_err(Error::Unavailable)?, calls));
        served.pool.lines().push(line.clone());
        Ok(line)
    }
}

pub(super) struct Pool {
    size: usize,
    lines: Mutex<Vec<Arc<Line>>>,
    growing: tokio::sync::Mutex<()>,
}

impl Pool {
    pub fn new(size: usize) -> Pool {
        Pool {
            size,
            lines: Mutex::default(),
            growing: tokio::sync::Mutex::default(),
        }
    }

    fn lines(&self) -> MutexGuard<'_, Vec<Arc<Line>>> {
        self.lines.lock().expect("no holder panics")
    }

    /// `None` if a new worker should be started.
    fn choose(&self) -> Option<Arc<Line>> {
        let mut lines = self.lines();
        lines.retain(|line| !line.calls.closed.load(Ordering::Relaxed));
        let loads = lines.iter().map(|line| (line.calls.waiting().len(), line));
        let (load, line) = loads.min_by_key(|one| one.0)?;
        (load == 0 || lines.len() >= self.size).then(|| line.clone())
    }

    /// Gives the worker no more calls, so that it ends with the last that it has.
    fn retire(&self, line: &Arc<Line>) {
        self.lines().retain(|other| !Arc::ptr_eq(other, line));
    }
}

/// The way to one worker. Dropping it kills the worker.
struct Line {
    messages: mpsc::Sender<ToRealtime>,
    numbered: AtomicU64,
    calls: Arc<Calls>,
    _open: DropGuard,
}

#[derive(Default)]
struct Calls {
    project: String,
    /// Those in the project's own settings.
    secrets: Secrets,
    waiting: Mutex<HashMap<u64, Waiting>>,
    closed: AtomicBool,
}

struct Waiting {
    /// The answer, or how the worker died.
    caller: oneshot::Sender<std::result::Result<Answer, String>>,
    /// To keep out of what the worker prints meanwhile.
    secrets: Option<Secrets>,
}

/// Tells the worker when a caller leaves before the answer.
struct Leaving<'a>(&'a Line, u64);

impl Drop for Leaving<'_> {
    fn drop(&mut self) {
        let Leaving(line, call) = self;
        if line.calls.waiting().remove(call).is_some() {
            // With no room for this, the crawl still ends at its deadline.
            let _ = line.messages.try_send(ToRealtime::Abandon(*call));
        }
    }
}

impl Line {
    fn open(worker: Worker<Answer>, calls: Calls) -> Line {
        let (messages, queued) = mpsc::channel(MOST_CALLS);
        let (calls, dropped) = (Arc::new(calls), CancellationToken::new());
        let attend = calls.clone().attend(worker, queued);
        tokio::spawn(dropped.clone().run_until_cancelled_owned(attend));
        Line {
            messages,
            numbered: AtomicU64::new(0),
            calls,
            _open: dropped.drop_guard(),
        }
    }

    async fn call(&self, plan: Plan) -> Result<Answer> {
        let call = self.numbered.fetch_add(1, Ordering::Relaxed);
        let (caller, answer) = oneshot::channel();
        let has_inputs = !plan.args.is_empty() || !plan.settings.is_empty();
        let secrets = has_inputs.then(|| redact::secrets(&plan.args, [&plan.settings]));
        (self.calls.waiting()).insert(call, Waiting { caller, secrets });
        let _leaving = Leaving(self, call);
        let lost = |how: &str| Error::Unavailable(format!("the worker that had this call {how}"));
        let sent = self.messages.send(ToRealtime::Call(call, Box::new(plan)));
        sent.await.map_err(|_| lost("has ended"))?;
        let answer = answer.await.map_err(|_| lost("has ended"))?;
        answer.map_err(|how| lost(&how))
    }
}

impl Calls {
    fn waiting(&self) -> MutexGuard<'_, HashMap<u64, Waiting>> {
        self.waiting.lock().expect("no holder panics")
    }

    /// Carries calls to the worker and answers from it, until it dies.
    async fn attend(
        self: Arc<Self>,
        mut worker: Worker<Answer>,
        mut queued: mpsc::Receiver<ToRealtime>,
    ) {
        let speak = async {
            // All the calls that arrived in one turn of the runtime go in one write.
            let mut messages = Vec::new();
            while queued.recv_many(&mut messages, MOST_CALLS).await > 0 {
                (messages.drain(..)).try_for_each(|message| worker.outbox.queue(&message))?;
                worker.outbox.flush().await?;
            }
            std::io::Result::Ok(())
        };
        let listen = async {
            loop {
                let answer = tokio::select! {
                    answer = worker.inbox.next() => answer,
                    lines = worker.output.lines() => {
                        self.print(lines);
                        continue;
                    }
                };
                let Some(answer) = answer else { return };
                let call = answer.call;
                // What the call printed must be read while its secrets are still known.
                if (self.waiting().get(&call)).is_some_and(|one| one.secrets.is_some()) {
                    self.print(worker.output.lines_so_far());
                }
                if let Some(waiting) = self.waiting().remove(&call) {
                    let _ = waiting.caller.send(Ok(answer));
                }
            }
        };
        tokio::select! {
            _ = speak => {}
            () = listen => {}
        }
        self.closed.store(true, Ordering::Relaxed);
        let how = worker.process.finish_off().await;
        self.print(worker.output.last_words());
        tracing::info!("project {}: a realtime worker {how}", self.project);
        queued.close();
        for (_, waiting) in self.waiting().drain() {
            let _ = waiting.caller.send(Err(how.to_owned()));
        }
    }

    /// Passes on what the worker printed to the daemon's log.
    fn print(&self, text: String) {
        if text.is_empty() {
            return;
        }
        let mut text = self.secrets.scrub(&text);
        for secrets in self.waiting().values().flat_map(|one| &one.secrets) {
            text = secrets.scrub(&text);
        }
        for line in text.lines().filter(|line| !line.trim().is_empty()) {
            tracing::info!("project {}: [output] {}", self.project, printable(line));
        }
    }
}
