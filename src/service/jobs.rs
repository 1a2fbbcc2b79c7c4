//! What callers do with jobs: submit, find, wait for, pause, resume, cancel and delete them.
//!
//! Each change is on disk before anything acts on it, so a crash cannot undo what a caller was told.

use std::sync::Arc;
use std::time::Duration;

use tokio::task::{JoinHandle, spawn_blocking};

use super::news::News;
use super::outage::despite_deadlocks;
use super::{Error, JOB_ARGUMENT, Result, Service, redact};
use crate::model::Object;
use crate::store::{
    self, Delivery, Feed, Filter, Inputs, Job, JobPage, Lines, Order, State, Terms,
};

const LONGEST_ID: usize = 128;

/// How long a caller is kept waiting for a job to stop, or for its deliveries before a delete.
const HALT_WAIT: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct Submission {
    pub id: Option<String>,
    pub project: Option<String>,
    pub spider: String,
    pub priority: f64,
    pub inputs: Inputs,
    pub terms: Terms,
}

impl Service {
    /// Puts a job on disk. Gives its id, and false if it is a repeat of one that was there.
    pub async fn submit(self: &Arc<Self>, submission: Submission) -> Result<(String, bool)> {
        self.submit_with(submission, Object::new()).await
    }

    /// The same with arguments of the service's own, such as `_version`, which no caller may give.
    pub async fn submit_with(
        self: &Arc<Self>,
        mut submission: Submission,
        own: Object,
    ) -> Result<(String, bool)> {
        let theirs = submission.inputs.args.clone();
        submission.inputs.args.extend(own.clone());
        let id = checked_id(submission.id.clone())?;
        // Scrapyd's callers may use the id of an ended job for a new one.
        let takes_over = own.contains_key(JOB_ARGUMENT)
            && (self.store.summary(&id).await?).is_some_and(|job| job.state.is_over());
        // A repeat needs no write, and holds even if the spider has changed or gone since.
        if submission.id.is_some()
            && !takes_over
            && let Some((order, terms)) = self.store.order(&id).await?
        {
            let same = (submission.project.as_ref()).is_none_or(|name| *name == order.project)
                && (&submission.spider, submission.priority) == (&order.spider, order.priority)
                && submission.inputs == order.inputs
                && submission.terms == terms;
            return repeated(id, same);
        }
        let (project, inputs) = (submission.project.as_deref(), submission.inputs);
        let (project, spider) = (self.spider_anywhere(project, &submission.spider, &own)).await?;
        self.check(&spider, &theirs, &inputs.settings)?;
        let order = Order {
            project,
            spider: submission.spider,
            priority: submission.priority,
            inputs,
        };
        let (service, terms) = (self.clone(), submission.terms);
        to_the_end(async move {
            // Megabytes of inputs would hold up every other call.
            let inputs = order.inputs.clone();
            let shown = joined(spawn_blocking(move || redact::shown(&inputs))).await;
            if takes_over {
                service.store.give_up_id(&id).await?;
            }
            let added = service.store.add_on(&terms, &id, &order, &shown).await;
            service.tell(terms.run_at.map_or(News::Queued, |_| News::Work));
            if added? {
                return Ok((id, true));
            }
            let same = service.store.order(&id).await? == Some((order, terms));
            repeated(id, same)
        })
        .await
    }

    /// The job, once it has ended or `wait` has passed.
    pub async fn job(&self, id: &str, wait: Duration) -> Result<Job> {
        self.job_once(id, |job| job.state.is_over(), wait).await
    }

    async fn job_once(&self, id: &str, is_done: fn(&Job) -> bool, wait: Duration) -> Result<Job> {
        let read = || async { self.store.job(id).await?.ok_or_else(|| no_job(id)) };
        let mut job = self.read_until(id, read, is_done, wait).await?;
        self.explain(std::slice::from_mut(&mut job)).await?;
        Ok(job)
    }

    pub async fn jobs(&self, filter: &Filter, limit: usize) -> Result<JobPage> {
        let mut page = self.store.jobs(filter, limit).await?;
        self.explain(&mut page.jobs).await?;
        Ok(page)
    }

    pub async fn lines(
        &self,
        id: &str,
        feed: Feed,
        offset: u64,
        limit: Option<u64>,
    ) -> Result<Lines> {
        if i64::try_from(offset.max(limit.unwrap_or(0))).is_err() {
            let wanted = format!("offset and limit must be at most {}", i64::MAX);
            return Err(Error::Invalid(wanted));
        }
        let lines = self.store.lines(id, feed, offset, limit).await?;
        lines.ok_or_else(|| no_job(id))
    }

    /// Cancels the job and waits for it to stop.
    pub async fn cancel(self: &Arc<Self>, id: &str) -> Result<Job> {
        self.halt(id, State::Cancelled).await
    }

    /// Pauses the job and waits for it to stop.
    pub async fn pause(self: &Arc<Self>, id: &str) -> Result<Job> {
        if let Some((order, _)) = self.store.order(id).await?
            && self.is_scrapy(&order.project, &order.spider).await
        {
            return Err(Error::Conflict(format!(
                "job {id:?} cannot be paused: it runs a Scrapy spider, and Scrapy keeps its own \
                 queue; cancel it, or let it end"
            )));
        }
        self.halt(id, State::Paused).await
    }

    async fn halt(self: &Arc<Self>, id: &str, wanted: State) -> Result<Job> {
        self.change(id, move |service, id| async move {
            let is_marked = service.store.halt(&id, wanted).await;
            if !matches!(is_marked, Ok(false)) {
                service.tell(News::Halt);
            }
            is_marked.map(drop)
        })
        .await?;
        let job = self.stopped(id).await?;
        match job.state {
            State::Cancelled if wanted == State::Paused => {
                Err(Error::Conflict(format!("job {id:?} has been cancelled")))
            }
            State::Finished | State::Failed => Err(already(&job)),
            _ => Ok(job),
        }
    }

    async fn stopped(&self, id: &str) -> Result<Job> {
        (self.job_once(id, |job| job.state != State::Running, HALT_WAIT)).await
    }

    /// Queues again a job that is paused, failed or cancelled.
    pub async fn resume(self: &Arc<Self>, id: &str) -> Result<Job> {
        // Calls take effect in the order of their arrival, even if the last is still at work.
        if self.store.is_halting(id).await? {
            self.stopped(id).await?;
        }
        let resume =
            |service: Arc<Self>, id: String| async move { service.store.resume(&id).await };
        let resumed = self.change(id, resume).await?;
        let job = self.job(id, Duration::ZERO).await?;
        match job.state {
            State::Finished if !resumed => Err(already(&job)),
            _ => Ok(job),
        }
    }

    /// Deletes a job that is not running, with its items and log. It takes `force` to drop
    /// deliveries that are still pending after a short wait.
    pub async fn delete(self: &Arc<Self>, id: &str, force: bool) -> Result<()> {
        if !force {
            let is_settled = |job: &Job| !job.deliveries.iter().any(Delivery::is_pending);
            self.job_once(id, is_settled, HALT_WAIT).await?;
        }
        let delete = move |service: Arc<Self>, id: String| async move {
            service.store.delete(&id, force).await
        };
        if self.change(id, delete).await? {
            return Ok(());
        }
        let why = match self.job(id, Duration::ZERO).await?.state {
            State::Running => "is running; cancel it first",
            _ => "has a delivery pending; wait for it, or drop it with force=true",
        };
        Err(Error::Conflict(format!("job {id:?} {why}")))
    }

    /// Makes a change to a job, and wakes all whom it may concern.
    pub(super) async fn change<T, F>(
        self: &Arc<Self>,
        id: &str,
        change: impl Fn(Arc<Self>, String) -> F + Send + Sync + 'static,
    ) -> Result<T>
    where
        T: Send + 'static,
        F: Future<Output = store::Result<T>> + Send,
    {
        let (service, id) = (self.clone(), id.to_owned());
        to_the_end(async move {
            let changed = despite_deadlocks(|| change(service.clone(), id.clone())).await;
            service.news.announce(&id);
            service.look_for_work();
            Ok(changed?)
        })
        .await
    }
}

fn repeated(id: String, same_body: bool) -> Result<(String, bool)> {
    if same_body {
        return Ok((id, false));
    }
    let clash = format!("job {id:?} exists, with another body; choose another id");
    Err(Error::Conflict(clash))
}

fn already(job: &Job) -> Error {
    Error::Conflict(format!("job {:?} has already {}", job.id, job.state.name()))
}

/// Runs a write and what must follow it, even if the caller hangs up between the two.
pub(super) async fn to_the_end<T: Send + 'static>(
    work: impl Future<Output = Result<T>> + Send + 'static,
) -> Result<T> {
    joined(tokio::spawn(work)).await
}

pub(super) async fn joined<T>(task: JoinHandle<T>) -> T {
    (task.await).unwrap_or_else(|cause| std::panic::resume_unwind(cause.into_panic()))
}

pub(super) fn no_job(id: &str) -> Error {
    Error::NotFound(format!("no job has the id {id:?}"))
}

/// Ids stand in URLs and file names as they are. With none given, it makes one.
pub(super) fn checked_id(id: Option<String>) -> Result<String> {
    let id = id.unwrap_or_else(|| uuid::Uuid::now_v7().to_string());
    let allowed = |c: char| c.is_ascii_alphanumeric() || "-_.:".contains(c);
    if (1..=LONGEST_ID).contains(&id.len()) && id.chars().all(allowed) && !id.starts_with('.') {
        return Ok(id);
    }
    Err(Error::Invalid(format!(
        "id must be 1 to {LONGEST_ID} letters, digits or any of - _ . : and not begin with a dot"
    )))
}
