//! The queue of jobs: taking them in, starting them as slots come free, and cancelling them.
//!
//! The database is the truth. What is kept here only saves asking it over and over.

use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use tokio::sync::{Mutex, Notify, Semaphore, broadcast};
use tokio::task::{JoinHandle, spawn_blocking};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::{Error, Result, Service, attempt, redact};
use crate::model::{Level, Log, Secrets};
use crate::store::{self, Ending, Entry, Feed, Filter, Inputs, Job, JobPage, Lines, Order, State};

const LONGEST_ID: usize = 128;

/// How long a caller who cancels is kept waiting for the job's end.
const CANCEL_WAIT: Duration = Duration::from_secs(5);

/// Between tries while the database is full or locked.
const RETRY_PAUSE: Duration = Duration::from_secs(1);

pub struct Submission {
    pub id: Option<String>,
    pub project: Option<String>,
    pub spider: String,
    pub priority: i32,
    pub inputs: Inputs,
}

pub(super) struct Queue {
    node: String,
    slots: Arc<Semaphore>,
    /// There may be a pending job.
    work: Notify,
    /// The ids of jobs as they end.
    ended: broadcast::Sender<Arc<str>>,
    /// What cancels each running job. Locked across a claim, so that none is missing from it.
    running: Mutex<HashMap<String, Arc<CancellationToken>>>,
    pub tasks: TaskTracker,
}

impl Queue {
    pub fn new(slots: usize, node: String) -> Queue {
        Queue {
            node,
            slots: Arc::new(Semaphore::new(slots)),
            work: Notify::new(),
            ended: broadcast::Sender::new(1024),
            running: Mutex::default(),
            tasks: TaskTracker::new(),
        }
    }

    /// Wakes whoever waits for a job to reach this state.
    pub fn announce(&self, id: &str, state: State) {
        if state == State::Pending {
            self.work.notify_one();
        } else if state.is_over() {
            let _ = self.ended.send(id.into());
        }
    }
}

impl Service {
    /// Puts a job on disk. Gives its id, and false if it is a repeat of one that was there.
    pub async fn submit(self: &Arc<Self>, submission: Submission) -> Result<(String, bool)> {
        let id = match submission.id {
            Some(id) => checked_id(id)?,
            None => uuid::Uuid::now_v7().to_string(),
        };
        let (project, inputs) = (submission.project.as_deref(), submission.inputs);
        let (served, spider) = self.spider_named(project, &submission.spider).await?;
        self.check(spider, &inputs.args, &inputs.settings)?;
        let order = Order {
            project: served.name.clone(),
            spider: submission.spider,
            priority: submission.priority,
            inputs,
        };
        let service = self.clone();
        to_the_end(async move {
            // Megabytes of inputs would hold up every other call.
            let inputs = order.inputs.clone();
            let shown = joined(spawn_blocking(move || redact::shown(&inputs))).await;
            if service.store.add(&id, &order, &shown).await? {
                service.queue.announce(&id, State::Pending);
                Ok((id, true))
            } else if service.store.order(&id).await? == Some(order) {
                Ok((id, false))
            } else {
                let clash = format!("job {id:?} exists, with another body; choose another id");
                Err(Error::Conflict(clash))
            }
        })
        .await
    }

    /// The job, once it has ended or `wait` has passed.
    pub async fn job(&self, id: &str, wait: Duration) -> Result<Job> {
        let deadline = Instant::now() + wait;
        let mut ended = self.queue.ended.subscribe();
        loop {
            let job = self.store.job(id).await?.ok_or_else(|| no_job(id))?;
            if job.state.is_over() || Instant::now() >= deadline || self.stopping.is_cancelled() {
                return Ok(job);
            }
            // After falling behind the announcements, we look again as well.
            let news = async { while ended.recv().await.is_ok_and(|other| *other != *id) {} };
            let news = self.stopping.run_until_cancelled(news);
            let _ = tokio::time::timeout_at(deadline, news).await;
        }
    }

    pub async fn jobs(&self, filter: &Filter, limit: usize) -> Result<JobPage> {
        Ok(self.store.jobs(filter, limit).await?)
    }

    pub async fn lines(
        &self,
        id: &str,
        feed: Feed,
        offset: u64,
        limit: Option<u64>,
    ) -> Result<Lines> {
        let lines = self.store.lines(id, feed, offset, limit).await?;
        lines.ok_or_else(|| no_job(id))
    }

    /// Cancels the job and waits for it to stop.
    pub async fn cancel(self: &Arc<Self>, id: &str) -> Result<Job> {
        let (service, owned) = (self.clone(), id.to_owned());
        to_the_end(async move {
            service.store.cancel(&owned).await?;
            match service.queue.running.lock().await.get(&owned) {
                Some(cancelled) => cancelled.cancel(),
                None => service.queue.announce(&owned, State::Cancelled),
            }
            Ok(())
        })
        .await?;
        let job = self.job(id, CANCEL_WAIT).await?;
        match job.state {
            State::Finished => Err(Error::Conflict(format!("job {id:?} has already finished"))),
            State::Failed => Err(Error::Conflict(format!("job {id:?} has already failed"))),
            _ => Ok(job),
        }
    }

    /// Queues again the jobs that were running when the last daemon died.
    pub(super) async fn recover(&self) -> Result<()> {
        const HOW: &str = "the service died while the job was running";
        for lease in self.store.leases().await? {
            let log = Log::new(Level::Error, Secrets::default());
            log.write(Level::Error, HOW);
            let entry = Entry::of_log(log.take(), Some(Ending::Lost(HOW.into()))).await;
            self.store.commit(lease, &entry).await?;
        }
        Ok(())
    }

    /// Starts pending jobs in free slots, until the service stops.
    pub(super) async fn schedule(self: Arc<Self>) -> Option<()> {
        let (queue, stopping) = (&self.queue, &self.stopping);
        loop {
            let slot = queue.slots.clone().acquire_owned();
            let slot = stopping.run_until_cancelled(slot).await?.ok()?;
            let mut running = queue.running.lock().await;
            let Some(claim) = self.persist(|| self.store.claim(&queue.node)).await? else {
                drop(running);
                stopping.run_until_cancelled(queue.work.notified()).await?;
                continue;
            };
            let (id, cancelled) = (claim.id.clone(), Arc::new(CancellationToken::new()));
            running.insert(id.clone(), cancelled.clone());
            let service = self.clone();
            queue.tasks.spawn(async move {
                attempt::run(&service, claim, &cancelled).await;
                let mut running = service.queue.running.lock().await;
                // The job's next attempt may have begun already.
                if (running.get(&id)).is_some_and(|current| Arc::ptr_eq(current, &cancelled)) {
                    running.remove(&id);
                }
                drop(slot);
            });
        }
    }

    /// Tries until the database does it. `None` if the service stops first.
    pub(super) async fn persist<T, F>(&self, operation: impl Fn() -> F) -> Option<T>
    where
        F: Future<Output = store::Result<T>>,
    {
        loop {
            match operation().await {
                Ok(done) => return Some(done),
                Err(cause) => tracing::error!("the database failed, and jobs wait: {cause}"),
            }
            let pause = tokio::time::sleep(RETRY_PAUSE);
            self.stopping.run_until_cancelled(pause).await?;
        }
    }
}

/// Runs a write and what must follow it, even if the caller hangs up between the two.
async fn to_the_end<T: Send + 'static>(
    work: impl Future<Output = Result<T>> + Send + 'static,
) -> Result<T> {
    joined(tokio::spawn(work)).await
}

async fn joined<T>(task: JoinHandle<T>) -> T {
    (task.await).unwrap_or_else(|cause| std::panic::resume_unwind(cause.into_panic()))
}

fn no_job(id: &str) -> Error {
    Error::NotFound(format!("no job has the id {id:?}"))
}

/// Ids stand in URLs and file names as they are.
fn checked_id(id: String) -> Result<String> {
    let allowed = |c: char| c.is_ascii_alphanumeric() || "-_.:".contains(c);
    if (1..=LONGEST_ID).contains(&id.len()) && id.chars().all(allowed) && !id.starts_with('.') {
        return Ok(id);
    }
    Err(Error::Invalid(format!(
        "id must be 1 to {LONGEST_ID} letters, digits or any of - _ . : and not begin with a dot"
    )))
}
