//! The changes that callers make to a job's state, and deleting jobs.
//!
//! Only its own attempt takes a job out of `running`; a caller leaves a note for it.

use std::time::Duration;

use super::journal::drop_journal;
use super::{Result, State, Store, checks, locks, now, schedules};
use crate::crawl::Reason;
use crate::model::Stats;

/// Few enough that running jobs do not wait long to write. Items stay until their feeds have them.
/// The last line spares a job that another node resumes meanwhile.
pub(super) const DELETE_OLD: &str = "DELETE FROM jobs WHERE seq IN (
    SELECT seq FROM jobs WHERE finished_at < $1 AND NOT EXISTS (
        SELECT 1 FROM deliveries one WHERE job = seq
            AND (one.state = 'pending' OR (one.state = 'failed' AND kind = 'feed')))
    ORDER BY finished_at LIMIT 20)
    AND COALESCE(finished_at, $1) < $1";

impl Store {
    /// Makes a waiting job `Paused` or `Cancelled`. True if it is running, and so only marked.
    pub async fn halt(&self, id: &str, wanted: State) -> Result<bool> {
        let mut tx = self.begin(0).await?;
        locks::job(&mut tx, id).await?;
        let ends = wanted.is_over();
        let halted: Option<i64> = sqlx::query_scalar(
            "UPDATE jobs SET state = $2, finish_reason = $3, finished_at = $4
             WHERE id = $1 AND state IN ('pending', 'paused') RETURNING seq",
        )
        .bind(id)
        .bind(wanted)
        .bind(ends.then_some(Reason::Cancelled.name()))
        .bind(ends.then(now))
        .fetch_optional(&mut *tx)
        .await?;
        if let Some(job) = halted.filter(|_| ends) {
            self.ended(&mut tx, job).await?;
        }
        let mark = sqlx::query(
            "UPDATE jobs SET asked = CASE WHEN asked = 'cancelled' THEN asked ELSE $2 END
             WHERE id = $1 AND state = 'running'",
        );
        let marked = mark.bind(id).bind(wanted).execute(&mut *tx).await?;
        tx.commit().await?;
        Ok(marked.rows_affected() > 0)
    }

    /// Queues a paused, failed or cancelled job again. False if it is none of those.
    pub async fn resume(&self, id: &str) -> Result<bool> {
        let mut tx = self.begin(0).await?;
        locks::job(&mut tx, id).await?;
        // Its requests are spent, as when its site was down, and it has no item to repeat.
        let fruitless: Option<i64> = sqlx::query_scalar(
            "UPDATE jobs SET stats = $2, progress = 0
             WHERE id = $1 AND state = 'failed' AND item_lines = 0
                AND finish_reason NOT IN ('crashed', 'not_started')
             RETURNING seq",
        )
        .bind(id)
        .bind(serde_json::to_string(&Stats::default())?)
        .fetch_optional(&mut *tx)
        .await?;
        if let Some(job) = fruitless {
            drop_journal(&mut tx, job).await?;
        }
        let queue = sqlx::query(
            "UPDATE jobs SET state = 'pending', finish_reason = NULL, error = NULL,
                egg = CASE WHEN state = 'paused' THEN egg END,
                not_before = CASE WHEN epoch = 0 THEN not_before END,
                finished_at = NULL, stalls = 0
             WHERE id = $1 AND state IN ('paused', 'failed', 'cancelled')",
        );
        let queued = queue.bind(id).execute(&mut *tx).await?;
        tx.commit().await?;
        Ok(queued.rows_affected() > 0)
    }

    /// Renames a job that has ended to `ID~NUMBER`, which no caller can have chosen.
    pub async fn give_up_id(&self, id: &str) -> Result<()> {
        let mut tx = self.begin(0).await?;
        let rename = sqlx::query(
            "UPDATE jobs SET id = id || '~' || CAST(seq AS TEXT)
             WHERE id = $1 AND finished_at IS NOT NULL",
        );
        rename.bind(id).execute(&mut *tx).await?;
        Ok(tx.commit().await?)
    }

    /// Deletes a job and all that it stored. False if it is running or not there, or, without
    /// `force`, if a delivery is pending.
    pub async fn delete(&self, id: &str, force: bool) -> Result<bool> {
        let mut tx = self.begin(0).await?;
        locks::job(&mut tx, id).await?;
        let delete = sqlx::query_as(
            "DELETE FROM jobs WHERE id = $1 AND state <> 'running' AND ($2 OR NOT EXISTS (
                SELECT 1 FROM deliveries one WHERE job = seq AND one.state = 'pending'))
             RETURNING seq, schedule",
        );
        let deleted: Option<(i64, Option<String>)> =
            delete.bind(id).bind(force).fetch_optional(&mut *tx).await?;
        if let Some((job, Some(schedule))) = &deleted {
            schedules::move_up(&mut tx, schedule, *job).await?;
        }
        tx.commit().await?;
        Ok(deleted.is_some())
    }

    /// Deletes a few of the jobs and checks that ended more than `age` ago. False if there were none.
    pub async fn delete_old(&self, age: Duration) -> Result<bool> {
        let mut tx = self.begin(0).await?;
        let mut deleted = 0;
        for statement in [DELETE_OLD, checks::DELETE_OLD] {
            let delete = sqlx::query(statement).bind(now() - age.as_millis() as i64);
            deleted += delete.execute(&mut *tx).await?.rows_affected();
        }
        tx.commit().await?;
        Ok(deleted > 0)
    }
}
