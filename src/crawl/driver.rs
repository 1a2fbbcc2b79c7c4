//! Shares the main thread between the tokio runtime and the spiders.
//!
//! Handing each page to another thread would cost two wake-ups and a cold cache, which is more than
//! many callbacks cost. So the main thread drives the runtime until there are calls to make, leaves
//! it, and makes them. If it stays away for more than a few milliseconds, a standby thread drives
//! the runtime until it is back: a slow callback never stalls downloads, deadlines or batches, and
//! no task ever waits for the interpreter.
//!
//! Once that one thread is never idle and there is a second core (see `cores`), the standby keeps
//! the runtime, and the main thread only makes calls. They are the same calls in the same order.

use std::io;
use std::os::fd::AsFd;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::thread::{self, Thread};
use std::time::Duration;

use futures_util::FutureExt;
use nix::sys::eventfd::{EfdFlags, EventFd};
use tokio::runtime::{Builder, Runtime};
use tokio::sync::{Notify, mpsc};
use tokio::time::{Instant, timeout};

use super::cores::Cores;
use super::robots::RobotsCache;
use super::run::Sessions;
use super::turns::Turns;
use super::{Crawl, Host, Link, Plan, Supervision};
use crate::fetch::Clients;
use crate::fetch::browser::Browsers;

/// The standby looks this often, and takes over if nothing has moved between two looks.
const PATIENCE: Duration = Duration::from_millis(10);
const INTERRUPT_CHECK: Duration = Duration::from_millis(100);

type Call = (Box<dyn FnOnce() + Send>, Option<Arc<dyn Witness>>);

/// Follows the work of some crawls, for an owner who must know it even if they stick or crash.
pub trait Witness: Send + Sync {
    /// A piece of their work waits for the main thread.
    fn owe(&self);
    /// The main thread takes it up.
    fn begin(&self);
    fn end(&self);
    /// Whether they may send a request that is not a GET, as they are about to.
    fn commit(&self) -> bool;
}

/// What the crawls of one process share.
#[derive(Clone)]
pub struct Engine(pub(super) Arc<Shared>, pub(super) Option<Arc<dyn Witness>>);

pub(super) struct Shared {
    pub host: &'static dyn Host,
    pub clients: Arc<Clients>,
    pub robots: RobotsCache,
    pub turns: Turns,
    pub sessions: Sessions,
    pub browsers: Arc<Browsers>,
    calls: mpsc::UnboundedSender<Call>,
    /// Wakes the main thread while it is in the host's event loop, as `listening` tells.
    bell: EventFd,
    listening: AtomicBool,
    /// Whether the runtime is left to the standby.
    is_split: AtomicBool,
    /// The calls that have been posted and not begun.
    backlog: AtomicU64,
    interrupt: Notify,
}

impl Engine {
    pub fn crawl(&self, plan: Plan) -> Crawl {
        Crawl::new(self.clone(), plan, None)
    }

    /// A crawl that ends the process when a callback is out of control.
    pub fn supervised(&self, plan: Plan, supervision: Supervision) -> Crawl {
        Crawl::new(self.clone(), plan, Some(supervision))
    }

    /// The same engine, for crawls that `witness` follows.
    pub fn witnessed(&self, witness: impl Witness + 'static) -> Engine {
        Engine(self.0.clone(), Some(Arc::new(witness)))
    }

    /// Shares its crawls' stated limits with others. Without this they hold within the process.
    pub fn take_turns_from(&self, link: Link) {
        self.0.turns.connect(|| link);
    }

    /// Runs a file ahead of the crawls that need it. They report the error, if there is one.
    pub fn load(&self, file: &Path) {
        let (host, file) = (self.0.host, file.to_owned());
        self.post(move || drop(host.inspect(&file)));
    }

    /// Waits for Ctrl-C.
    pub async fn interrupted(&self) {
        // Only the main thread can tell, and it looks after each turn.
        while (timeout(INTERRUPT_CHECK, self.0.interrupt.notified()).await).is_err() {
            self.post(|| ());
        }
    }

    /// Has the main thread take a turn, in which the host frees what ended crawls have let go of.
    pub fn free_spiders(&self) {
        self.post(|| ());
    }

    /// Waits until the main thread is between two callbacks, which a stuck one never lets it be.
    pub async fn responsive(&self) {
        let (answer, answered) = tokio::sync::oneshot::channel::<()>();
        self.post(move || drop(answer));
        let _ = answered.await;
    }

    /// Whether the runtime has a thread to itself, and time to take on work of the main one, for
    /// which at most `most` pages may wait.
    pub(super) fn is_behind(&self, most: u64) -> bool {
        self.0.is_split.load(SeqCst) && self.0.backlog.load(SeqCst) >= most.div_ceil(2)
    }

    /// Has the main thread make the call, after those posted before it.
    pub(super) fn post(&self, call: impl FnOnce() + Send + 'static) {
        self.1.iter().for_each(|witness| witness.owe());
        self.0.backlog.fetch_add(1, SeqCst);
        let call = (Box::new(call) as _, self.1.clone());
        if self.0.calls.send(call).is_ok() && self.0.listening.swap(false, SeqCst) {
            let _ = self.0.bell.write(1);
        }
    }
}

/// Runs `work` on a new runtime, while this thread serves the spiders of its crawls.
pub fn drive<T, F>(host: &'static dyn Host, work: impl FnOnce(Engine) -> F) -> io::Result<T>
where
    T: Send + 'static,
    F: Future<Output = T> + Send + 'static,
{
    let runtime = Builder::new_current_thread().enable_all().build()?;
    let (calls, inbox) = mpsc::unbounded_channel();
    let shared = Arc::new(Shared {
        host,
        clients: Arc::default(),
        robots: RobotsCache::default(),
        turns: Turns::default(),
        sessions: Sessions::default(),
        browsers: Arc::default(),
        calls,
        bell: EventFd::from_flags(EfdFlags::EFD_CLOEXEC | EfdFlags::EFD_NONBLOCK)?,
        listening: AtomicBool::new(false),
        is_split: AtomicBool::new(false),
        backlog: AtomicU64::new(0),
        interrupt: Notify::new(),
    });
    let engine = Engine(shared, None);
    let work = {
        let _inside = runtime.enter();
        AssertUnwindSafe(work(engine.clone())).catch_unwind()
    };
    let (finish, finished) = std::sync::mpsc::channel();
    let poster = engine.clone();
    runtime.spawn(async move {
        let result = work.await;
        poster.post(move || drop(finish.send(result)));
    });

    let standby = Standby::default();
    let result = thread::scope(|scope| {
        let thread = thread::Builder::new().spawn_scoped(scope, || standby.watch(&runtime))?;
        let mut main = Main {
            runtime: &runtime,
            shared: &engine.0,
            inbox,
            calls: Vec::new(),
            cores: Some(Cores::new()),
            standby: &standby,
            standby_thread: thread.thread(),
        };
        loop {
            main.turn();
            if let Ok(result) = finished.try_recv() {
                return io::Result::Ok(result);
            }
        }
    });
    engine.0.browsers.close();
    // A name lookup that hangs must not hold up the exit.
    runtime.shutdown_background();
    Ok(result?.unwrap_or_else(|panic| resume_unwind(panic)))
}

struct Main<'a> {
    runtime: &'a Runtime,
    shared: &'a Shared,
    inbox: mpsc::UnboundedReceiver<Call>,
    calls: Vec<Call>,
    /// Not in a realtime worker, whose pool has the other cores.
    cores: Option<Cores>,
    standby: &'a Standby,
    standby_thread: &'a Thread,
}

impl Main<'_> {
    fn turn(&mut self) {
        let host = self.shared.host;
        let is_split = self.cores.as_mut().is_some_and(Cores::split);
        self.shared.is_split.store(is_split, SeqCst);
        if host.has_coroutines() {
            self.run_coroutines();
        } else if is_split {
            self.standby.take_over(self.standby_thread);
            self.inbox.blocking_recv_many(&mut self.calls, usize::MAX);
        } else {
            self.run_tasks();
        }
        // This waits for the interpreter, so that no call is blamed for a thread that holds it.
        self.look_for_interrupt();
        for (call, witness) in self.calls.drain(..) {
            self.shared.backlog.fetch_sub(1, SeqCst);
            if let Some(witness) = &witness {
                self.cores = None;
                witness.begin();
            }
            // A panic costs one page: its outlet reports it when dropped.
            let _ = catch_unwind(AssertUnwindSafe(call));
            witness.iter().for_each(|witness| witness.end());
        }
        self.look_for_interrupt();
    }

    fn look_for_interrupt(&self) {
        if self.shared.host.interrupted() {
            self.shared.interrupt.notify_one();
        }
    }

    fn run_tasks(&mut self) {
        self.standby.main_returns();
        (self.runtime).block_on(self.inbox.recv_many(&mut self.calls, usize::MAX));
        self.standby.main_leaves(self.standby_thread);
    }

    fn run_coroutines(&mut self) {
        let Shared {
            host,
            bell,
            listening,
            ..
        } = self.shared;
        // Most coroutines never wait, and one round of the event loop ends them.
        let _ = bell.write(1);
        host.run_coroutines(bell.as_fd());
        let _ = bell.read();
        if host.has_coroutines() {
            self.standby.take_over(self.standby_thread);
            listening.store(true, SeqCst);
            if self.inbox.is_empty() {
                host.run_coroutines(bell.as_fd());
            }
            listening.store(false, SeqCst);
        }
        self.calls
            .extend(std::iter::from_fn(|| self.inbox.try_recv().ok()));
    }
}

impl Drop for Main<'_> {
    fn drop(&mut self) {
        self.standby.dismissed.store(true, SeqCst);
        self.standby.main_returns();
        self.standby_thread.unpark();
    }
}

#[derive(Default)]
struct Standby {
    /// Counts the main thread's moves in and out of the runtime. Odd while it is inside.
    moves: AtomicU64,
    /// Take over without waiting.
    wanted: AtomicBool,
    /// Parked until the main thread has calls to make, so that an idle worker costs nothing.
    asleep: AtomicBool,
    dismissed: AtomicBool,
    returned: Notify,
}

impl Standby {
    fn main_returns(&self) {
        self.wanted.store(false, SeqCst);
        self.moves.fetch_add(1, SeqCst);
        self.returned.notify_waiters();
    }

    fn main_leaves(&self, thread: &Thread) {
        self.moves.fetch_add(1, SeqCst);
        if self.asleep.swap(false, SeqCst) {
            thread.unpark();
        }
    }

    fn take_over(&self, thread: &Thread) {
        if !self.wanted.swap(true, SeqCst) {
            thread.unpark();
        }
    }

    fn watch(&self, runtime: &Runtime) {
        while !self.dismissed.load(SeqCst) {
            let before = self.moves.load(SeqCst);
            let since = Instant::now();
            if !self.wanted.load(SeqCst) {
                thread::park_timeout(PATIENCE);
            }
            let returned = self.returned.notified();
            let now = self.moves.load(SeqCst);
            let stuck = now == before && since.elapsed() >= PATIENCE;
            if now.is_multiple_of(2) && (stuck || self.wanted.load(SeqCst)) {
                runtime.block_on(returned);
            } else if stuck {
                self.asleep.store(true, SeqCst);
                if self.moves.load(SeqCst) == now && !self.dismissed.load(SeqCst) {
                    thread::park();
                }
            }
        }
    }
}
