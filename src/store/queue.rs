//! Which pending job is next: the highest priority, then the oldest, whatever its project.
//!
//! A spider's jobs start in that order too, so only the first of each is looked at. However many
//! wait behind a spider's `max_jobs`, they cost the others one step through an index. Jobs that
//! wait for a time are in no such index until they are released.

use std::cmp::Reverse;

use jiff::Timestamp;
use sqlx::AnyConnection;

use super::jobs::time_of;
use super::{Result, Store, now};
use crate::model::Object;

macro_rules! first_pending {
    ($rest:literal) => {
        concat!(
            "SELECT seq, CAST(priority AS DOUBLE PRECISION) AS rank, project, spider, max_jobs
             FROM jobs WHERE state = 'pending' AND not_before IS NULL ",
            $rest,
            " priority DESC, seq LIMIT 1"
        )
    };
}

pub(super) const FIRST: &str = first_pending!("ORDER BY");

/// Two statements, since SQLite's `(project, spider) > (?, ?)` reads all the rows that equal it.
pub(super) const NEXT_SPIDER: &str =
    first_pending!("AND project = $1 AND spider > $2 ORDER BY spider,");
pub(super) const NEXT_PROJECT: &str = first_pending!("AND project > $1 ORDER BY project, spider,");

pub(super) const RUNNING: &str =
    "SELECT COUNT(*) FROM jobs WHERE project = $1 AND spider = $2 AND state = 'running'";

pub(super) const NEXT_RELEASE: &str =
    "SELECT MIN(not_before) FROM jobs WHERE not_before IS NOT NULL";

/// Few enough that running jobs do not wait long to write.
pub(super) const RELEASE: &str = "UPDATE jobs SET not_before = NULL WHERE seq IN
    (SELECT seq FROM jobs WHERE not_before <= $1 ORDER BY not_before LIMIT 500)";

impl Store {
    /// The first time that any job waits for.
    pub async fn next_release(&self) -> Result<Option<Timestamp>> {
        let query = sqlx::query_scalar::<_, Option<i64>>(NEXT_RELEASE);
        Ok(query.fetch_one(&self.readers).await?.map(time_of))
    }

    /// Lets some of the jobs whose time has come into the queue.
    pub async fn release(&self) -> Result<()> {
        let mut tx = self.begin(0).await?;
        sqlx::query(RELEASE).bind(now()).execute(&mut *tx).await?;
        Ok(tx.commit().await?)
    }
}

/// Keeps the job from starting before `time`.
pub(super) async fn hold(db: &mut AnyConnection, job: i64, time: Timestamp) -> Result<()> {
    let hold = sqlx::query("UPDATE jobs SET not_before = $2 WHERE seq = $1").bind(job);
    hold.bind(time.as_millisecond()).execute(db).await?;
    Ok(())
}

/// A spider's own `max_jobs`.
pub struct Limit {
    pub project: String,
    pub spider: String,
    pub max_jobs: i64,
}

impl Limit {
    /// What these changes to the settings make of `max_jobs`, if they name it.
    pub fn of(settings: &Object) -> Option<i64> {
        let most = settings.get("max_jobs")?.as_f64();
        Some(most.map_or(i64::MAX, |most| most as i64))
    }
}

/// A spider's first pending job: its `seq`, priority, project, spider and the caller's `max_jobs`.
type Head = (i64, f64, String, String, Option<i64>);

/// The `seq` of the job to start.
pub(super) async fn next(db: &mut AnyConnection, limits: &[Limit]) -> Result<Option<i64>> {
    let Some(first) = sqlx::query_as(FIRST).fetch_optional(&mut *db).await? else {
        return Ok(None);
    };
    if has_room(db, &first, limits).await? {
        return Ok(Some(first.0));
    }
    let (mut best, mut project, mut spider) = (None, String::new(), String::new());
    while let Some(head) = head_after(db, &project, &spider).await? {
        let rank = Some((head.1, Reverse(head.0)));
        if rank > best && has_room(db, &head, limits).await? {
            best = rank;
        }
        (project, spider) = (head.2, head.3);
    }
    Ok(best.map(|(_, Reverse(seq))| seq))
}

async fn head_after(db: &mut AnyConnection, project: &str, spider: &str) -> Result<Option<Head>> {
    let sibling = sqlx::query_as(NEXT_SPIDER).bind(project).bind(spider);
    if let Some(head) = sibling.fetch_optional(&mut *db).await? {
        return Ok(Some(head));
    }
    let other = sqlx::query_as(NEXT_PROJECT).bind(project);
    Ok(other.fetch_optional(db).await?)
}

async fn has_room(db: &mut AnyConnection, head: &Head, limits: &[Limit]) -> Result<bool> {
    let (_, _, project, spider, callers) = head;
    let own = (limits.iter()).find(|limit| (&limit.project, &limit.spider) == (project, spider));
    let Some(most) = callers.or(own.map(|limit| limit.max_jobs)) else {
        return Ok(true);
    };
    let running = sqlx::query_scalar::<_, i64>(RUNNING).bind(project);
    Ok(running.bind(spider).fetch_one(db).await? < most)
}
