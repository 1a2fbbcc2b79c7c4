//! Starts pending jobs as slots come free, drains the node, and deletes jobs that are too old.
//!
//! The database is the truth. What is kept here only saves asking it over and over.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use foldhash::HashMap;
use serde::Serialize;
use tokio::sync::{Mutex, Notify, OwnedSemaphorePermit, Semaphore, SetOnce, watch};
use tokio::time::{sleep, timeout};
use tokio_util::task::TaskTracker;
use utoipa::ToSchema;

use super::news::News;
use super::{Service, attempt};
use crate::crawl::Reason;
use crate::model::{Level, Log, Secrets};
use crate::store::{self, Claim, Ending, Entry, Limit, Terms};

/// Between tries while the database is full or locked.
const RETRY_PAUSE: Duration = Duration::from_secs(1);

/// Between two looks for jobs that are too old to keep.
const SWEEP_PAUSE: Duration = Duration::from_mins(10);

pub(super) struct Queue {
    node: String,
    keep: Option<Duration>,
    slots: Arc<Semaphore>,
    /// A pending job may be able to start.
    work: Notify,
    /// A job may wait for an earlier time than any did.
    held: Notify,
    /// A schedule may fire earlier than any did.
    pub rescheduled: Notify,
    /// Held from reading a schedule until its change is stored.
    pub editing: Arc<Mutex<()>>,
    /// A pending check may be able to start.
    pub checks: Notify,
    /// There may be a new delivery.
    pub owed: Notify,
    draining: AtomicBool,
    /// Held from a claim until its job is in `running`.
    claiming: Mutex<()>,
    /// What halts each job that has a worker. A job stays here while its exit hooks run.
    running: watch::Sender<HashMap<String, Arc<SetOnce<Reason>>>>,
    /// Whether the last try at the database failed, so that an outage is logged once.
    failing: AtomicBool,
    pub news: News,
    pub tasks: TaskTracker,
}

#[derive(Serialize, ToSchema)]
pub struct Drain {
    /// Whether this node leaves pending jobs alone.
    draining: bool,
    /// The jobs that it is running.
    running: usize,
}

impl Queue {
    pub fn new(slots: usize, keep: Option<Duration>, node: String) -> Queue {
        Queue {
            node,
            keep,
            slots: Arc::new(Semaphore::new(slots)),
            work: Notify::new(),
            held: Notify::new(),
            rescheduled: Notify::new(),
            editing: Arc::default(),
            checks: Notify::new(),
            owed: Notify::new(),
            draining: AtomicBool::new(false),
            claiming: Mutex::default(),
            running: watch::Sender::default(),
            failing: AtomicBool::new(false),
            news: News::default(),
            tasks: TaskTracker::new(),
        }
    }

    /// For after any change to a job's state.
    pub fn look_for_work(&self) {
        self.work.notify_one();
        self.held.notify_one();
        self.owed.notify_one();
    }

    /// For after a schedule has fired.
    pub fn fired(&self) {
        self.work.notify_one();
        self.checks.notify_one();
    }

    pub fn added(&self, terms: &Terms) {
        self.work.notify_one();
        if terms.run_at.is_some() {
            self.held.notify_one();
        }
    }

    /// Tells the job's attempt to stop its worker.
    pub async fn halt(&self, id: &str, reason: Reason) {
        let _claiming = self.claiming.lock().await;
        if let Some(halt) = self.running.borrow().get(id) {
            let _ = halt.set(reason);
        }
    }

    pub fn is_halting(&self, id: &str) -> bool {
        (self.running.borrow().get(id)).is_some_and(|halt| halt.initialized())
    }

    pub fn has_worker(&self, id: &str) -> bool {
        self.running.borrow().contains_key(id)
    }
}

impl Service {
    /// Stops this node starting jobs, or lets it again.
    pub async fn set_draining(&self, draining: bool) {
        let _claiming = self.queue.claiming.lock().await;
        self.queue.draining.store(draining, Ordering::Relaxed);
        self.queue.look_for_work();
    }

    /// How the node stands, once it runs no job or `wait` has passed.
    pub async fn drained(&self, wait: Duration) -> Drain {
        let mut running = self.queue.running.subscribe();
        let idle = timeout(wait, running.wait_for(HashMap::is_empty));
        drop(self.stopping.run_until_cancelled(idle).await);
        Drain {
            draining: self.queue.draining.load(Ordering::Relaxed),
            running: self.queue.running.borrow().len(),
        }
    }

    /// Works on the queue until the service stops.
    pub(super) async fn schedule(self: Arc<Self>) {
        tokio::join!(
            self.fill_slots(),
            self.release(),
            self.keep_time(),
            self.run_checks(),
            self.dispatch(),
            self.sweep()
        );
    }

    /// Lets each job that waits for a time into the queue at that time.
    async fn release(&self) -> Option<()> {
        loop {
            let next = self.persist(|| self.store.next_release()).await?;
            if self.wait_for(next, &self.queue.held).await? {
                self.persist(|| self.store.release()).await?;
                self.queue.work.notify_one();
            }
        }
    }

    async fn fill_slots(self: &Arc<Self>) -> Option<()> {
        let (queue, stopping) = (&self.queue, &self.stopping);
        self.persist(|| self.recover()).await?;
        loop {
            let slot = queue.slots.clone().acquire_owned();
            let slot = stopping.run_until_cancelled(slot).await?.ok()?;
            let Some((claim, halt)) = self.persist(|| self.claim()).await? else {
                stopping.run_until_cancelled(queue.work.notified()).await?;
                continue;
            };
            queue.tasks.spawn(self.clone().attend(claim, halt, slot));
        }
    }

    /// Ends the attempts that were under way when the last daemon died.
    async fn recover(&self) -> store::Result<()> {
        const HOW: &str = "the service died while the job was running";
        for (id, lease) in self.store.leases().await? {
            let log = Log::new(Level::Error, Secrets::default());
            log.write(Level::Error, HOW);
            let entry = Entry::of_log(log.take(), Some(Ending::Orphaned)).await;
            self.store.commit(lease, &entry).await?;
            self.queue.news.announce(&id);
        }
        Ok(())
    }

    async fn claim(&self) -> store::Result<Option<(Claim, Arc<SetOnce<Reason>>)>> {
        let (queue, limits) = (&self.queue, self.limits().await);
        let _claiming = queue.claiming.lock().await;
        if queue.draining.load(Ordering::Relaxed) {
            return Ok(None);
        }
        let Some(claim) = self.store.claim(&queue.node, &limits).await? else {
            return Ok(None);
        };
        let halt = Arc::new(SetOnce::new());
        (queue.running).send_modify(|running| drop(running.insert(claim.id.clone(), halt.clone())));
        queue.news.announce(&claim.id);
        Ok(Some((claim, halt)))
    }

    /// From the code as it is now, so that an edit also holds for the jobs that already wait.
    async fn limits(&self) -> Vec<Limit> {
        let mut limits = Vec::new();
        for served in self.projects() {
            limits.extend(served.listing().await.spiders.iter().filter_map(|spider| {
                Some(Limit {
                    max_jobs: Limit::of(&spider.settings)?,
                    project: served.name.clone(),
                    spider: spider.name.clone(),
                })
            }));
        }
        limits
    }

    async fn attend(
        self: Arc<Self>,
        claim: Claim,
        halt: Arc<SetOnce<Reason>>,
        _slot: OwnedSemaphorePermit,
    ) {
        let id = claim.id.clone();
        attempt::run(&self, claim, &halt).await;
        self.queue.running.send_modify(|running| {
            // The job's next attempt may have begun already.
            if (running.get(&id)).is_some_and(|current| Arc::ptr_eq(current, &halt)) {
                running.remove(&id);
            }
        });
        self.queue.news.announce(&id);
    }

    async fn sweep(&self) -> Option<()> {
        let keep = self.queue.keep?;
        loop {
            let more = self.persist(|| self.store.delete_old(keep)).await?;
            let pause = sleep(if more { Duration::ZERO } else { SWEEP_PAUSE });
            self.stopping.run_until_cancelled(pause).await?;
        }
    }

    /// Tries until the database does it. `None` if the service stops first.
    pub(super) async fn persist<T, F>(&self, operation: impl Fn() -> F) -> Option<T>
    where
        F: Future<Output = store::Result<T>>,
    {
        let (failing, mut waited) = (&self.queue.failing, false);
        loop {
            match operation().await {
                Ok(done) => {
                    if waited && failing.swap(false, Ordering::Relaxed) {
                        tracing::info!("the database works again, and jobs go on");
                    }
                    return Some(done);
                }
                Err(_) if failing.swap(true, Ordering::Relaxed) => {}
                Err(cause) => tracing::error!("the database failed, and jobs wait: {cause}"),
            }
            waited = true;
            self.stopping
                .run_until_cancelled(sleep(RETRY_PAUSE))
                .await?;
        }
    }
}
