//! Schedules, and their firings.
//!
//! One transaction makes a firing's job and moves its schedule on, so no crash can repeat or lose it.

use jiff::Timestamp;
use serde::Serialize;
use sqlx::Row;
use sqlx::any::AnyRow;
use utoipa::ToSchema;

use super::definition::{Definition, Overlap};
use super::jobs::{self, shown_time, time_of};
use super::{Db, Error, Order, Result, State, Store, Terms, checks, locks, now};

/// The `not_before` of a job that waits for its schedule's other jobs to end.
pub(super) const BEHIND: i64 = i64::MAX;

/// With `allow`, so that runs which never get a slot do not pile up without end.
const MOST_WAITING: i64 = 100;

const RUNS_SHOWN: usize = 5;

macro_rules! select_schedules {
    ($rest:literal) => {
        concat!(
            "SELECT seq, id, next_at, skipped, skipped_at, created_at, shown FROM schedules ",
            $rest
        )
    };
}

const SAVED: &str = "SELECT shown, private FROM schedules WHERE id = $1";

pub(super) const NEXT_FIRING: &str = "SELECT MIN(next_at) FROM schedules WHERE next_at IS NOT NULL";

/// Few enough that the first of many jobs starts on time.
pub(super) const DUE: &str = "SELECT id, next_at, shown, private FROM schedules WHERE next_at <= $1 ORDER BY next_at LIMIT 20";

pub(super) const OPEN_JOBS: &str =
    "SELECT COUNT(*), COUNT(started_at) FROM jobs WHERE schedule = $1 AND finished_at IS NULL";
pub(super) const OPEN_CHECKS: &str =
    "SELECT COUNT(*), COUNT(started_at) FROM checks WHERE schedule = $1 AND finished_at IS NULL";

/// The job that has ended is freed too, since it may be resumed.
pub(super) const MOVE_UP: &str = "UPDATE jobs SET not_before = NULL WHERE seq IN
        ($1, (SELECT MIN(seq) FROM jobs WHERE schedule = $2 AND finished_at IS NULL))
    AND COALESCE(not_before, 0) = $3";

/// Those that `MOVE_UP` missed, as it does when another node changes their schedule's jobs at once.
const STUCK: &str =
    "SELECT seq FROM jobs own WHERE not_before = $1 AND NOT EXISTS (SELECT 1 FROM jobs
    WHERE schedule = own.schedule AND finished_at IS NULL AND seq < own.seq)";

/// It also has every field of `Definition`, with secrets shown as `***`.
#[derive(Serialize, ToSchema)]
pub struct Schedule {
    pub id: String,
    #[serde(flatten)]
    #[schema(value_type = Object)]
    pub definition: Definition,
    /// Null while it is paused, and after its last firing.
    #[schema(format = DateTime)]
    pub next_run: Option<String>,
    /// That firing and the four after it.
    pub next_runs: Vec<String>,
    pub last_run: Option<Run>,
    /// Firings that made no run, by the `overlap` rule.
    pub skipped: i64,
    #[schema(format = DateTime)]
    pub last_skipped_at: Option<String>,
    #[schema(format = DateTime)]
    pub created_at: String,
}

/// A job or a check that a schedule made.
#[derive(Serialize, ToSchema)]
pub struct Run {
    pub id: String,
    /// Its path, under `/jobs` or `/checks`.
    pub location: String,
    pub state: State,
    /// When it was due.
    #[schema(format = DateTime)]
    pub run_at: String,
    /// Otherwise it is a check.
    #[serde(skip)]
    pub is_job: bool,
}

#[derive(Serialize, ToSchema)]
pub struct SchedulePage {
    /// Newest first.
    pub schedules: Vec<Schedule>,
    /// The `cursor` of the next page; null on the last.
    pub next: Option<i64>,
}

/// A schedule's definition, with its secrets and as callers see it.
#[derive(Clone, PartialEq)]
pub struct Saved {
    pub private: Definition,
    pub shown: Definition,
}

impl Saved {
    fn read(row: &AnyRow) -> Result<Saved> {
        Ok(Saved {
            private: serde_json::from_str(row.try_get("private")?)?,
            shown: serde_json::from_str(row.try_get("shown")?)?,
        })
    }
}

impl Run {
    fn new(definition: &Definition, id: String, state: State, run_at: i64) -> Run {
        let is_job = definition.crawl.is_some();
        let folder = if is_job { "jobs" } else { "checks" };
        Run {
            is_job,
            location: format!("/{folder}/{id}"),
            id,
            state,
            run_at: format!("{:.3}", time_of(run_at)),
        }
    }
}

impl Store {
    /// Adds or replaces a schedule, unless it is no longer `old`. With no `next`, an existing one
    /// keeps its next firing.
    pub async fn save_schedule(
        &self,
        id: &str,
        old: Option<&Definition>,
        saved: &Saved,
        next: Option<Option<Timestamp>>,
    ) -> Result<bool> {
        let private = serde_json::to_string(&saved.private)?;
        let mut tx = self.begin(2 * private.len()).await?;
        // One that is new has no row to lock.
        locks::name(&mut tx, &format!("schedule {id}")).await?;
        let current = locked(&mut tx, id).await?;
        if current.as_ref().map(|current| &current.private) != old {
            return Ok(false);
        }
        sqlx::query(
            "INSERT INTO schedules (id, next_at, created_at, shown, private)
             VALUES ($1, $2, $3, $4, $5)
             ON CONFLICT (id) DO UPDATE SET shown = excluded.shown, private = excluded.private,
                next_at = CASE WHEN $6 THEN excluded.next_at ELSE schedules.next_at END",
        )
        .bind(id)
        .bind(next.flatten().map(|time| time.as_millisecond()))
        .bind(now())
        .bind(serde_json::to_string(&saved.shown)?)
        .bind(private)
        .bind(next.is_some())
        .execute(&mut *tx)
        .await?;
        tx.commit().await?;
        Ok(true)
    }

    pub async fn saved_schedule(&self, id: &str) -> Result<Option<Saved>> {
        let row = sqlx::query(SAVED).bind(id).fetch_optional(&self.readers);
        row.await?.as_ref().map(Saved::read).transpose()
    }

    /// False if it is not there. Its jobs and checks stay.
    pub async fn delete_schedule(&self, id: &str) -> Result<bool> {
        let mut tx = self.begin(0).await?;
        let delete = sqlx::query("DELETE FROM schedules WHERE id = $1");
        let deleted = delete.bind(id).execute(&mut *tx).await?;
        tx.commit().await?;
        Ok(deleted.rows_affected() > 0)
    }

    pub async fn schedule(&self, id: &str) -> Result<Option<Schedule>> {
        let query = sqlx::query(select_schedules!("WHERE id = $1")).bind(id);
        match query.fetch_optional(&self.readers).await? {
            Some(row) => Ok(Some(self.read_schedule(&row).await?)),
            None => Ok(None),
        }
    }

    pub async fn schedules(&self, cursor: Option<i64>, limit: usize) -> Result<SchedulePage> {
        let query = sqlx::query(select_schedules!(
            "WHERE seq < $1 ORDER BY seq DESC LIMIT $2"
        ));
        let query = query
            .bind(cursor.unwrap_or(i64::MAX))
            .bind(limit as i64 + 1);
        let (rows, next) = jobs::page(query.fetch(&self.readers), limit, &["shown"]).await?;
        let mut schedules = Vec::new();
        for row in rows {
            schedules.push(self.read_schedule(&row).await?);
        }
        Ok(SchedulePage { schedules, next })
    }

    async fn read_schedule(&self, row: &AnyRow) -> Result<Schedule> {
        let id: String = row.try_get("id")?;
        let definition: Definition = serde_json::from_str(row.try_get("shown")?)?;
        let next = row.try_get::<Option<i64>, _>("next_at")?.map(time_of);
        let next_runs = definition.cadence().map_or(Vec::new(), |cadence| {
            let firings = cadence.firings(next).take(RUNS_SHOWN);
            firings.map(|time| format!("{time:.3}")).collect()
        });
        let last = sqlx::query_as::<_, (String, State, i64)>(match definition.crawl {
            Some(_) => {
                "SELECT id, state, run_at FROM jobs WHERE schedule = $1 ORDER BY seq DESC LIMIT 1"
            }
            None => {
                "SELECT id, state, run_at FROM checks WHERE schedule = $1 ORDER BY seq DESC LIMIT 1"
            }
        });
        let last = last.bind(&id).fetch_optional(&self.readers).await?;
        Ok(Schedule {
            id,
            next_run: shown_time(row, "next_at")?,
            next_runs,
            last_run: last.map(|(id, state, run_at)| Run::new(&definition, id, state, run_at)),
            skipped: row.try_get("skipped")?,
            last_skipped_at: shown_time(row, "skipped_at")?,
            created_at: shown_time(row, "created_at")?.unwrap_or_default(),
            definition,
        })
    }

    pub async fn next_firing(&self) -> Result<Option<Timestamp>> {
        let query = sqlx::query_scalar::<_, Option<i64>>(NEXT_FIRING);
        Ok(query.fetch_one(&self.readers).await?.map(time_of))
    }

    /// Fires some of the schedules that are due: each once, however many firings it has missed.
    /// False if other nodes are firing them all.
    pub async fn fire_due(&self) -> Result<bool> {
        let mut tx = self.begin(0).await?;
        let time = now();
        let due = sqlx::query(tx.locking(DUE, "FOR UPDATE SKIP LOCKED")).bind(time);
        let rows = due.fetch_all(&mut *tx).await?;
        for row in &rows {
            let (id, due): (&str, i64) = (row.try_get("id")?, row.try_get("next_at")?);
            let saved = Saved::read(row)?;
            let skipped = fire(&mut tx, id, &saved, due).await?.is_none();
            let cadence = saved.private.cadence().ok();
            let next = cadence.and_then(|cadence| cadence.next(time_of(due), time_of(time)));
            sqlx::query(
                "UPDATE schedules SET next_at = $2, skipped = skipped + $3,
                    skipped_at = COALESCE($4, skipped_at)
                 WHERE id = $1",
            )
            .bind(id)
            .bind(next.map(|next| next.as_millisecond()))
            .bind(i64::from(skipped))
            .bind(skipped.then_some(due))
            .execute(&mut *tx)
            .await?;
        }
        tx.commit().await?;
        Ok(!rows.is_empty())
    }

    /// Frees the jobs that wait behind none. False if there were no such jobs.
    pub async fn unstick(&self) -> Result<bool> {
        if !self.is_shared() {
            return Ok(false);
        }
        let stuck = sqlx::query_scalar(STUCK).bind(BEHIND);
        let stuck: Vec<i64> = stuck.fetch_all(&self.readers).await?;
        for job in &stuck {
            let mut tx = self.begin(0).await?;
            let free =
                sqlx::query("UPDATE jobs SET not_before = NULL WHERE seq = $1 AND not_before = $2");
            free.bind(*job).bind(BEHIND).execute(&mut *tx).await?;
            tx.commit().await?;
        }
        Ok(!stuck.is_empty())
    }

    /// An extra firing. `None` if there is no such schedule, and `Some(None)` if it was skipped.
    pub async fn fire_now(&self, id: &str) -> Result<Option<Option<Run>>> {
        let mut tx = self.begin(0).await?;
        let Some(saved) = locked(&mut tx, id).await? else {
            return Ok(None);
        };
        let run = fire(&mut tx, id, &saved, now()).await?;
        tx.commit().await?;
        Ok(Some(run))
    }
}

async fn locked(db: &mut Db, id: &str) -> Result<Option<Saved>> {
    let query = sqlx::query(db.locking(SAVED, "FOR UPDATE"));
    let row = query.bind(id).fetch_optional(db).await?;
    row.as_ref().map(Saved::read).transpose()
}

/// Makes the job or check of one firing, if the overlap rule lets it.
async fn fire(db: &mut Db, schedule: &str, saved: &Saved, due: i64) -> Result<Option<Run>> {
    let Saved { private, shown } = saved;
    let count = sqlx::query_as(private.crawl.as_ref().map_or(OPEN_CHECKS, |_| OPEN_JOBS));
    let (open, started): (i64, i64) = count.bind(schedule).fetch_one(&mut *db).await?;
    let overlap = private.overlap.unwrap_or_default();
    let is_skipped = match overlap {
        Overlap::Skip => open > 0,
        Overlap::Queue => open > started,
        Overlap::Allow => open - started >= MOST_WAITING,
    };
    if is_skipped {
        return Ok(None);
    }
    let id = uuid::Uuid::now_v7().to_string();
    if let Some((crawl, shown)) = private.crawl.as_ref().zip(shown.crawl.as_ref()) {
        let unreadable = |why: String| Error::Io(std::io::Error::other(why));
        let order = Order {
            project: crawl.project.clone().unwrap_or_default(),
            spider: crawl.spider.clone(),
            priority: crawl.priority.unwrap_or_default().into(),
            inputs: crawl.inputs().map_err(unreadable)?,
        };
        let terms = Terms {
            run_at: Some(due),
            webhook: private.webhook.clone(),
            schedule: Some(schedule.to_owned()),
        };
        let behind = (overlap == Overlap::Queue && open > 0).then_some(BEHIND);
        let shown = shown.inputs().map_err(unreadable)?;
        jobs::insert(db, &id, &order, &shown, &terms, behind).await?;
    } else {
        checks::insert(db, &id, schedule, private, due).await?;
    }
    Ok(Some(Run::new(private, id, State::Pending, due)))
}

/// After `gone` has ended or been deleted: lets the job behind it start, if no other is ahead.
pub(super) async fn move_up(db: &mut Db, schedule: &str, gone: i64) -> Result<()> {
    let free = sqlx::query(MOVE_UP).bind(gone).bind(schedule).bind(BEHIND);
    free.execute(db).await?;
    Ok(())
}
