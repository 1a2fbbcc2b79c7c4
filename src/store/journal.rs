//! A job's attempts: claiming it, committing what it reports, and ending it.
//!
//! An entry is one transaction, and commits only under the job's current lease. So a worker that
//! was given up for dead cannot write, and no item is stored twice. Nor is one when the answer to a
//! commit is lost and the entry is sent again, since the job keeps the last entry's stamp.

use std::time::Duration;

use bytes::Bytes;
use sqlx::Row;

use super::nodes::is_live;
use super::queue::{self, Next, Taker};
use super::runs::{self, Feed, Run};
use super::trends::Step;
use super::{Db, NodeId, Order, Result, State, Store, aside, ledgers, now, restarts};
use crate::crawl::{Batch, Committed, Outcome, Reason};

/// Attempts in a row that may die without a finished request or an item.
const MOST_STALLS: i64 = 3;

/// The same when it is the daemon that dies, which is seldom the job's doing.
const MOST_ORPHANINGS: i64 = 20;

/// The right to write to a job, until it is claimed again.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Lease {
    pub(super) job: i64,
    pub(super) epoch: i64,
}

pub struct Claim {
    pub id: String,
    pub lease: Lease,
    pub order: Order,
    /// How long it had been due, if this is its first start.
    pub waited: Option<Duration>,
}

/// A job that is marked as running.
pub struct Running {
    pub id: String,
    pub lease: Lease,
    pub holder: Option<NodeId>,
    /// That node's name.
    pub node: Option<String>,
    /// Whether that node is live.
    pub is_held: bool,
    /// What a caller wants it to become.
    pub asked: Option<State>,
}

/// How an attempt ended.
#[derive(Clone, Debug)]
pub enum Ending {
    /// As the engine, or the daemon on its behalf, judged it.
    Judged(Outcome),
    /// Its worker died; the text says how.
    Lost(String),
    /// Its daemon died.
    Orphaned,
}

/// Tells an entry from every other.
struct Stamp(i64);

impl Default for Stamp {
    fn default() -> Stamp {
        Stamp(fastrand::i64(1..))
    }
}

/// What one transaction stores, already compressed.
#[derive(Default)]
pub struct Entry {
    stamp: Stamp,
    items: Vec<Run>,
    log: Vec<Run>,
    /// With its size before that.
    ledger: Option<(Vec<u8>, i64)>,
    obsolete_ledgers: i64,
    snapshot: Option<Vec<u8>>,
    /// As JSON, with a count that grows whenever the job gets further.
    stats: Option<(String, i64)>,
    /// The items replace those of earlier attempts.
    starts_over: bool,
    step: Option<Step>,
    /// So the worker lived when it was made, and may still print.
    is_of_worker: bool,
    pub ending: Option<Ending>,
    /// With an ending that leaves the job waiting: it does not start again before this time.
    pub not_before: Option<jiff::Timestamp>,
}

impl Entry {
    pub async fn of_batch(batch: Batch) -> Entry {
        let snapshot = batch.snapshot.as_ref().map_or(0, Bytes::len);
        let size = batch.items.len() + batch.log.len() + batch.ledger.len() + snapshot;
        // A spider that did not start knows nothing of earlier attempts' figures.
        let started = (batch.outcome.as_ref()).is_none_or(|end| end.reason != Reason::NotStarted);
        aside(size, move || Entry {
            stamp: Stamp::default(),
            step: started.then(|| Step::of(&batch)),
            items: runs::split(&batch.items),
            log: runs::split(batch.log.as_bytes()),
            ledger: (!batch.ledger.is_empty())
                .then(|| (runs::compress(&batch.ledger), batch.ledger.len() as i64)),
            obsolete_ledgers: batch.obsolete_ledgers as i64,
            snapshot: batch.snapshot.as_deref().map(runs::compress),
            stats: started.then(|| {
                let json = serde_json::to_string(&batch.stats).expect("stats are plain data");
                let progress = (batch.stats.requests + batch.stats.items) as i64;
                // What the next attempt would do again is no progress.
                (json, if batch.starts_over { 0 } else { progress })
            }),
            starts_over: batch.starts_over,
            is_of_worker: true,
            ending: batch.outcome.map(Ending::Judged),
            not_before: (batch.parked_until)
                .and_then(|time| jiff::Timestamp::UNIX_EPOCH.checked_add(time).ok())
                .map(super::clock::of_machine),
        })
        .await
    }

    pub async fn of_log(lines: String, ending: Option<Ending>) -> Entry {
        let log = aside(lines.len(), move || runs::split(lines.as_bytes())).await;
        Entry {
            log,
            ending,
            ..Entry::default()
        }
    }

    fn size(&self) -> usize {
        let runs = self.items.iter().chain(&self.log).map(|run| &run.data);
        let blobs = runs
            .chain(self.ledger.iter().map(|ledger| &ledger.0))
            .chain(&self.snapshot);
        blobs.map(Vec::len).sum()
    }
}

impl Store {
    /// Takes the pending job that is next for this node.
    pub async fn claim(&self, taker: &Taker) -> Result<Next<Claim>> {
        let mut tx = self.begin(0).await?;
        let job = match queue::next(&mut tx, taker).await? {
            Next::Take(job) => job,
            Next::Later => return Ok(Next::Later),
            Next::Nothing => return Ok(Next::Nothing),
        };
        let row = sqlx::query(concat!(
            "UPDATE jobs SET state = 'running', node = $1, started_at = COALESCE(started_at, $2),
                epoch = epoch + 1, attempts = attempts + 1 - suspended, stalls = stalls + 1,
                holder = $4
             WHERE seq = $3 AND (NOT $5 OR ",
            is_live!("$4"),
            ") RETURNING seq, epoch, id, project, spider, created_at, run_at,
                CAST(priority AS DOUBLE PRECISION) AS priority,
                (SELECT private FROM inputs WHERE job = seq) AS private",
        ))
        .bind(&taker.name)
        .bind(now())
        .bind(job)
        .bind(taker.node)
        .bind(self.is_shared())
        .fetch_optional(&mut *tx)
        .await?;
        let Some(row) = &row else {
            return Ok(Next::Nothing);
        };
        tx.commit().await?;
        let epoch = row.try_get("epoch")?;
        let due = row.try_get::<Option<i64>, _>("run_at")?.unwrap_or(0);
        let due = due.max(row.try_get("created_at")?);
        Ok(Next::Take(Claim {
            id: row.try_get("id")?,
            lease: Lease {
                job: row.try_get("seq")?,
                epoch,
            },
            order: Order::read(row)?,
            waited: (epoch == 1).then(|| Duration::from_millis((now() - due).max(0) as u64)),
        }))
    }

    pub async fn leases(&self) -> Result<Vec<Running>> {
        let query = sqlx::query_as(concat!(
            "SELECT id, seq, epoch, holder, node, asked, CASE WHEN ",
            is_live!("holder"),
            " THEN 1 ELSE 0 END FROM jobs WHERE state = 'running' ORDER BY seq"
        ));
        let read =
            |(id, job, epoch, holder, node, asked, is_held): (_, _, _, _, _, _, i64)| Running {
                id,
                lease: Lease { job, epoch },
                holder,
                node,
                is_held: is_held == 1,
                asked,
            };
        let rows = query.fetch_all(&self.readers).await?;
        Ok(rows.into_iter().map(read).collect())
    }

    /// Whether a caller has asked the running job to stop.
    pub async fn is_halting(&self, id: &str) -> Result<bool> {
        let asked = sqlx::query("SELECT 1 FROM jobs WHERE id = $1 AND asked IS NOT NULL");
        Ok((asked.bind(id).fetch_optional(&self.readers).await?).is_some())
    }

    /// What earlier attempts committed.
    pub async fn committed(&self, lease: Lease) -> Result<Committed> {
        if lease.epoch == 1 {
            return Ok(Committed::default());
        }
        let (stats, snapshot): (String, Option<Vec<u8>>) = sqlx::query_as(
            "SELECT stats, data FROM jobs LEFT JOIN snapshots ON job = seq WHERE seq = $1",
        )
        .bind(lease.job)
        .fetch_one(&self.readers)
        .await?;
        let ledgers = self.count_ledgers(lease).await?;
        aside(snapshot.as_ref().map_or(0, Vec::len), move || {
            Ok(Committed {
                ledgers,
                snapshot: snapshot.as_deref().map(runs::expand).transpose()?,
                stats: serde_json::from_str(&stats)?,
                source: None,
            })
        })
        .await
    }

    /// Stores the entry and gives the job's state, or stores nothing if the lease has lapsed.
    /// Once the attempt has ended, its lease still serves for log lines alone, unless its node
    /// was given up.
    pub async fn commit(&self, lease: Lease, entry: &Entry) -> Result<Option<State>> {
        let mut tx = self.begin(entry.size()).await?;
        let is_staged = entry.starts_over
            && lease.epoch > 1
            && restarts::stage(&mut tx, lease, &entry.items).await?;
        let new_items = if is_staged { &[] } else { &entry.items[..] };
        let (stats, progress) = entry.stats.as_ref().map(|(s, p)| (s, *p)).unzip();
        let row = sqlx::query(
            "UPDATE jobs SET commits = commits + 1, stats = COALESCE($3, stats),
                stalls = CASE WHEN $4 > progress THEN 0 ELSE stalls END,
                progress = COALESCE($4, progress),
                item_lines = item_lines + $5, log_lines = log_lines + $6,
                stamp = $8, holder = CASE WHEN NOT $9 THEN holder END
             WHERE seq = $1 AND epoch = $2 AND stamp <> $8
                AND (state = 'running' OR ($7 AND holder IS NOT NULL))
             RETURNING state, commits, item_lines, staged_lines, log_lines, stalls, asked",
        )
        .bind(lease.job)
        .bind(lease.epoch)
        .bind(stats)
        .bind(progress)
        .bind(runs::count(new_items))
        .bind(runs::count(&entry.log))
        .bind(entry.stats.is_none() && entry.ending.is_none())
        .bind(entry.stamp.0)
        .bind(matches!(entry.ending, Some(Ending::Orphaned)))
        .fetch_optional(&mut *tx)
        .await?;
        let Some(row) = row else {
            let stored = sqlx::query_scalar("SELECT state FROM jobs WHERE seq = $1 AND stamp = $2");
            let stored = stored.bind(lease.job).bind(entry.stamp.0);
            return Ok(stored.fetch_optional(&mut *tx).await?);
        };
        let number = |name| row.try_get::<i64, _>(name);
        let (items, log) = (number("item_lines")?, number("log_lines")?);
        runs::append(&mut tx, lease.job, Feed::Items, new_items, items).await?;
        runs::append(&mut tx, lease.job, Feed::Log, &entry.log, log).await?;
        if let Some(step) = &entry.step {
            step.record(&mut tx, lease.job).await?;
        }
        let mut state = row.try_get("state")?;
        if let Some(ending) = &entry.ending {
            let verdict = Verdict::on(ending, row.try_get("asked")?, number("stalls")?);
            let is_exiting = entry.is_of_worker && self.is_shared();
            verdict.record(&mut tx, lease.job, is_exiting).await?;
            state = verdict.state;
            if is_staged || number("staged_lines")? > 0 {
                restarts::settle(&mut tx, lease.job, state == State::Finished).await?;
            }
            if state.is_over() {
                self.ended(&mut tx, lease.job).await?;
            }
            if let Some(time) = entry.not_before.filter(|_| !state.is_over()) {
                queue::hold(&mut tx, lease.job, time).await?;
            }
        }
        if state != State::Finished {
            write_journal(&mut tx, lease.job, entry).await?;
        } else if number("commits")? > 1 {
            drop_journal(&mut tx, lease.job).await?;
        }
        tx.commit().await?;
        Ok(Some(state))
    }

    /// Lets the other nodes know that the attempt will add no more to the log.
    pub async fn note_exit(&self, lease: Lease) -> Result<()> {
        if self.is_shared() {
            let note = sqlx::query("UPDATE jobs SET exiting = 0 WHERE seq = $1 AND epoch = $2");
            let note = note.bind(lease.job).bind(lease.epoch);
            note.execute(&self.writer).await?;
        }
        Ok(())
    }
}

/// What the end of an attempt means for its job.
struct Verdict<'a> {
    state: State,
    reason: Option<&'a str>,
    error: Option<String>,
    /// A clean stop, which does not count as an attempt.
    suspended: bool,
}

impl Verdict<'_> {
    fn on(ending: &Ending, asked: Option<State>, stalls: i64) -> Verdict<'_> {
        let verdict = |state, reason, error| Verdict {
            state,
            reason,
            error,
            suspended: false,
        };
        let cancelled = || verdict(State::Cancelled, Some(Reason::Cancelled.name()), None);
        let stopped = match asked {
            Some(State::Cancelled) => cancelled(),
            _ => Verdict {
                suspended: true,
                ..verdict(asked.unwrap_or(State::Pending), None, None)
            },
        };
        match ending {
            Ending::Lost(_) | Ending::Orphaned if asked.is_some() => stopped,
            Ending::Orphaned if stalls < MOST_ORPHANINGS => verdict(State::Pending, None, None),
            Ending::Orphaned => {
                let error =
                    format!("the service died in {stalls} attempts in a row that made no progress");
                verdict(State::Failed, Some("crashed"), Some(error))
            }
            Ending::Lost(_) if stalls < MOST_STALLS => verdict(State::Pending, None, None),
            Ending::Lost(how) => {
                let error = format!("{MOST_STALLS} attempts in a row made no progress: {how}");
                verdict(State::Failed, Some("crashed"), Some(error))
            }
            Ending::Judged(Outcome { reason, fault }) => match (reason, fault) {
                (Reason::Cancelled, _) => cancelled(),
                (Reason::Suspended | Reason::Interrupted, _) => stopped,
                (_, None) => verdict(State::Finished, Some(reason.name()), None),
                (_, Some(fault)) => {
                    let error = Some(fault.message.clone());
                    verdict(State::Failed, Some(reason.name()), error)
                }
            },
        }
    }

    async fn record(&self, db: &mut Db, job: i64, is_exiting: bool) -> Result<()> {
        sqlx::query(
            "UPDATE jobs SET state = $2, finish_reason = $3, error = $4, finished_at = $5,
                asked = NULL, suspended = $6, exiting = $7,
                stalls = CASE WHEN stalls > 0 THEN stalls - $6 ELSE 0 END
             WHERE seq = $1",
        )
        .bind(job)
        .bind(self.state)
        .bind(self.reason)
        .bind(&self.error)
        .bind(self.state.is_over().then(now))
        .bind(i64::from(self.suspended))
        .bind(i64::from(is_exiting))
        .execute(db)
        .await?;
        Ok(())
    }
}

async fn write_journal(db: &mut Db, job: i64, entry: &Entry) -> Result<()> {
    if let Some((data, size)) = &entry.ledger {
        ledgers::append(db, job, data, *size).await?;
    }
    if entry.obsolete_ledgers > 0 {
        ledgers::forget(db, job, entry.obsolete_ledgers).await?;
    }
    if let Some(snapshot) = &entry.snapshot {
        let replace = sqlx::query(
            "INSERT INTO snapshots (job, data) VALUES ($1, $2)
             ON CONFLICT (job) DO UPDATE SET data = excluded.data",
        );
        replace.bind(job).bind(snapshot).execute(db).await?;
    }
    Ok(())
}

pub(super) async fn drop_journal(db: &mut Db, job: i64) -> Result<()> {
    for delete in [
        "DELETE FROM ledgers WHERE job = $1",
        "DELETE FROM snapshots WHERE job = $1",
        "DELETE FROM strikes WHERE job = $1",
    ] {
        sqlx::query(delete).bind(job).execute(&mut *db).await?;
    }
    Ok(())
}
