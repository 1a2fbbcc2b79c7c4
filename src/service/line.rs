//! The way to one realtime worker: calls to it, answers and output from it, and its end.
//!
//! A worker leaves when its [`Line`] is dropped. It is killed sooner only if it is stuck on
//! something that nobody waits for, so a slow callback has all of its own call's time.

use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::Path;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use foldhash::HashMap;
use tokio::sync::{Notify, mpsc, oneshot};
use tokio::time::{sleep, timeout};

use super::loading::LOAD_LIMIT;
use super::metrics::{self, Kind};
use super::realtime::MOST_CALLS;
use super::redact;
use super::template::{DIED_WITH_TEMPLATE, Process, Worker};
use crate::crawl::Plan;
use crate::crawl::route::Visit;
use crate::model::{Secrets, printable};
use crate::worker::messages::{Answer, FromRealtime, Note, ToRealtime};
use crate::worker::slate::{Slate, Task};

/// A main thread that gets no further for this long is stuck.
pub const STUCK_AFTER: Duration = Duration::from_millis(200);

/// How long a stuck worker is given to come back, where giving up on it has a cost.
pub const GRACE: Duration = Duration::from_secs(1);

/// For the exit hooks of a worker that is no longer needed.
const EXIT_GRACE: Duration = Duration::from_secs(2);

pub struct Line {
    messages: mpsc::Sender<ToRealtime>,
    numbered: AtomicU64,
    calls: Arc<Calls>,
}

struct Calls {
    project: String,
    /// Those in the project's own settings.
    secrets: Arc<Mutex<Secrets>>,
    slate: Slate,
    waiting: Mutex<HashMap<u64, Waiting>>,
    closed: AtomicBool,
    /// The worker may be stuck with nobody waiting.
    suspected: Notify,
    /// Its line has been dropped.
    dismissed: Notify,
}

struct Waiting {
    caller: oneshot::Sender<Result<Answer, Death>>,
    /// To keep out of what the worker prints meanwhile.
    secrets: Option<Secrets>,
    notes: Option<(mpsc::UnboundedSender<Said>, WayBack)>,
}

pub enum Work {
    Crawl(Arc<Plan>),
    Route(Arc<Visit>),
}

impl Work {
    pub fn file(&self) -> &Path {
        match self {
            Work::Crawl(plan) => &plan.file,
            Work::Route(visit) => &visit.file,
        }
    }
}

/// What joins a call to others than the one who waits for its answer. Most calls have none.
#[derive(Default)]
pub struct Ties {
    /// Takes what it says before its answer.
    pub(super) notes: Option<mpsc::UnboundedSender<Said>>,
    /// Set, once the call has left a worker, if it sent more than GETs from there.
    pub(super) committed: Option<Arc<AtomicBool>>,
    /// Set while it waits for calls of its own, which may be what holds its worker up.
    pub(super) asking: Option<Arc<AtomicBool>>,
}

pub type Said = (Note, WayBack);

/// To a call on a worker. It does not keep the worker from leaving.
#[derive(Clone)]
pub struct WayBack {
    messages: mpsc::WeakSender<ToRealtime>,
    pub call: u64,
}

impl WayBack {
    pub async fn tell(&self, message: ToRealtime) {
        if let Some(messages) = self.messages.upgrade() {
            let _ = messages.send(message).await;
        }
    }
}

#[derive(Clone)]
pub struct Death {
    /// Completes "the worker ...".
    pub how: String,
    /// What it was doing, unless that had no part in its death.
    pub during: Option<Task>,
}

/// A call on a worker. Dropping it before the answer stops the crawl.
pub struct Seat {
    pub line: Arc<Line>,
    pub call: u64,
    pub answer: oneshot::Receiver<Result<Answer, Death>>,
    committed: Option<Arc<AtomicBool>>,
}

impl Seat {
    /// Whether the call can run again elsewhere. If so it must not go on here.
    pub fn recall(&self) -> bool {
        self.line.calls.slate.recall(self.call)
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        let Line {
            messages, calls, ..
        } = &*self.line;
        if calls.slate.unseat(self.call) {
            (self.committed.iter()).for_each(|flag| flag.store(true, Relaxed));
        }
        if calls.waiting().remove(&self.call).is_some() {
            // With no room for this, the crawl still ends at its deadline.
            let _ = messages.try_send(ToRealtime::Abandon(self.call));
            calls.suspected.notify_one();
        }
    }
}

impl Drop for Line {
    fn drop(&mut self) {
        self.calls.dismissed.notify_one();
    }
}

impl Line {
    pub fn open(
        worker: Worker<FromRealtime>,
        project: String,
        secrets: Arc<Mutex<Secrets>>,
    ) -> io::Result<Line> {
        let (slate, file) = Slate::new()?;
        let (messages, queued) = mpsc::channel(4 * MOST_CALLS);
        let calls = Arc::new(Calls {
            project,
            secrets,
            slate,
            waiting: Mutex::default(),
            closed: AtomicBool::new(false),
            suspected: Notify::new(),
            dismissed: Notify::new(),
        });
        tokio::spawn(calls.clone().attend(worker, file, queued));
        Ok(Line {
            messages,
            numbered: AtomicU64::new(1),
            calls,
        })
    }

    pub fn is_open(&self) -> bool {
        !self.calls.closed.load(Relaxed)
    }

    pub fn load(&self) -> usize {
        self.calls.waiting().len()
    }

    /// What holds up a call of a spider in `file`, and for how long it has. The import of that
    /// file does not count: any other worker would have to make it too.
    pub fn obstacle(&self, file: &Path) -> Option<(Task, Duration)> {
        let (task, time) = self.calls.slate.busy()?;
        if time >= STUCK_AFTER {
            self.calls.suspected.notify_one();
        }
        let is_own = matches!(task, Task::Loading(_)) && task == Task::loading(file);
        (!is_own).then_some((task, time))
    }

    pub fn is_stuck(&self, file: &Path) -> bool {
        self.obstacle(file).is_some_and(|one| one.1 >= STUCK_AFTER)
    }

    /// Gives no more calls to a worker that let a deadline pass with no work to show for it.
    pub fn missed_deadline(&self) {
        if self.calls.slate.busy().is_none() {
            self.calls.closed.store(true, Relaxed);
        }
    }

    /// `spent` is how much of the call's time has gone. `None` if the worker reads no more.
    pub fn call(self: Arc<Self>, work: &Work, ties: &Ties, spent: Duration) -> Option<Seat> {
        let numbers = std::iter::repeat_with(|| self.numbered.fetch_add(1, Relaxed));
        let call = (numbers.take(MOST_CALLS + 1)).find(|call| self.calls.slate.seat(*call))?;
        let (caller, answer) = oneshot::channel();
        let (secrets, message) = match work {
            Work::Crawl(plan) => {
                let has_inputs = !plan.args.is_empty() || !plan.settings.is_empty();
                let secrets = has_inputs.then(|| redact::secrets(&plan.args, [&plan.settings]));
                let plan = plan.clone();
                (secrets, ToRealtime::Call { call, plan, spent })
            }
            Work::Route(visit) => {
                let visit = visit.clone();
                (None, ToRealtime::Visit { call, visit, spent })
            }
        };
        let notes = ties.notes.clone().map(|notes| {
            let messages = self.messages.downgrade();
            (notes, WayBack { messages, call })
        });
        let waiting = Waiting {
            caller,
            secrets,
            notes,
        };
        self.calls.waiting().insert(call, waiting);
        let seat = Seat {
            line: self,
            call,
            answer,
            committed: ties.committed.clone(),
        };
        seat.line.messages.try_send(message).is_ok().then_some(seat)
    }
}

impl Calls {
    fn waiting(&self) -> MutexGuard<'_, HashMap<u64, Waiting>> {
        self.waiting.lock().expect("no holder panics")
    }

    /// Carries calls to the worker and answers from it, until it ends.
    async fn attend(
        self: Arc<Self>,
        mut worker: Worker<FromRealtime>,
        slate: OwnedFd,
        mut queued: mpsc::Receiver<ToRealtime>,
    ) {
        let speak = async {
            worker.outbox.queue(&())?;
            let files = [slate, super::turns::socket_for(&self.project)?];
            let raw = files.each_ref().map(AsRawFd::as_raw_fd);
            worker.outbox.flush_with(&raw).await?;
            drop(files);
            // All the calls that arrived in one turn of the runtime go in one write.
            let mut messages = Vec::new();
            while queued.recv_many(&mut messages, MOST_CALLS).await > 0 {
                (messages.drain(..)).try_for_each(|message| worker.outbox.queue(&message))?;
                worker.outbox.flush().await?;
            }
            worker.outbox.send(&ToRealtime::Leave).await
        };
        let unheard = async {
            self.dismissed.notified().await;
            sleep(EXIT_GRACE).await;
        };
        let listen = async {
            loop {
                let message = tokio::select! {
                    message = worker.inbox.next() => message,
                    lines = worker.output.lines() => {
                        self.print(&lines);
                        continue;
                    }
                };
                let answer = match message {
                    Some(FromRealtime::Answer(answer)) => answer,
                    Some(FromRealtime::Note(call, note)) => {
                        self.pass_on(call, note);
                        continue;
                    }
                    None => return,
                };
                let call = answer.call;
                // What the call printed must be read while its secrets are still known.
                if (self.waiting().get(&call)).is_some_and(|one| one.secrets.is_some()) {
                    self.print(&worker.output.lines_so_far());
                }
                for line in self.scrub(&answer.log).lines() {
                    tracing::warn!("project {}: {}", self.project, printable(line));
                }
                if answer.late {
                    self.suspected.notify_one();
                }
                if let Some(waiting) = self.waiting().remove(&call) {
                    let _ = waiting.caller.send(Ok(answer));
                }
            }
        };
        let given_up = tokio::select! {
            _ = speak => false,
            () = listen => false,
            () = self.stuck_for_nobody() => true,
            () = unheard => true,
        };
        self.closed.store(true, Relaxed);
        let dismissed = queued.is_closed();
        if dismissed && !given_up {
            let _ = timeout(EXIT_GRACE, self.see_off(&mut worker)).await;
        }
        let death = self.death(&worker.process, given_up).await;
        self.print(&worker.output.last_words());
        if !dismissed {
            tracing::warn!("project {}: a realtime worker {}", self.project, death.how);
            metrics::worker_died(&self.project, Kind::Realtime);
        }
        for (_, waiting) in self.waiting().drain() {
            let _ = waiting.caller.send(Err(death.clone()));
        }
    }

    fn pass_on(&self, call: u64, note: Note) {
        if let Some((notes, back)) = self.waiting().get(&call).and_then(|one| one.notes.as_ref()) {
            let _ = notes.send((note, back.clone()));
        }
    }

    /// Waits for the worker to exit, and passes on what its exit hooks print.
    async fn see_off(&self, worker: &mut Worker<FromRealtime>) {
        loop {
            tokio::select! {
                _ = worker.process.exited() => return,
                lines = worker.output.lines() => self.print(&lines),
            }
        }
    }

    async fn death(&self, process: &Process, given_up: bool) -> Death {
        let how = process.finish_off().await;
        let how = if given_up {
            "was stuck, and was killed"
        } else {
            how
        };
        Death {
            how: how.to_owned(),
            during: (!given_up && how != DIED_WITH_TEMPLATE).then(|| self.slate.task()),
        }
    }

    async fn stuck_for_nobody(&self) {
        loop {
            self.suspected.notified().await;
            while let Some((task, time)) = self.slate.busy() {
                let useless = match task {
                    Task::Call(call) => !self.waiting().contains_key(&call),
                    Task::Unknown => self.waiting().is_empty(),
                    Task::Loading(_) => time >= LOAD_LIMIT,
                };
                if useless && time >= GRACE {
                    return;
                }
                sleep(STUCK_AFTER).await;
            }
        }
    }

    fn scrub(&self, text: &str) -> String {
        if text.is_empty() {
            return String::new();
        }
        let mut text = self.secrets.lock().expect("no holder panics").scrub(text);
        for secrets in self.waiting().values().flat_map(|one| &one.secrets) {
            text = secrets.scrub(&text);
        }
        text
    }

    /// Passes on what the worker printed to the daemon's log.
    fn print(&self, text: &str) {
        let text = self.scrub(text);
        for line in text.lines().filter(|line| !line.trim().is_empty()) {
            tracing::info!("project {}: [output] {}", self.project, printable(line));
        }
    }
}
