//! Items and logs as files: by byte, where `runs` reads them by line.

use std::ops::Range;

use bytes::Bytes;

use super::editions::wants_note;
use super::runs::{RUNS_A_PAGE, expand};
use super::{Db, Feed, Result, Store, aside};

/// Runs that are measured in one transaction.
const RUNS_A_STEP: i64 = 64;

/// Some of a feed's bytes. It holds nothing of the database between two pages.
pub struct Stretch {
    store: Store,
    job: i64,
    feed: Feed,
    /// The epoch of the items being read.
    pub edition: i64,
    /// Those still to give.
    pub range: Range<u64>,
}

impl Store {
    /// All that has been stored so far. `None` if there is no such job.
    pub async fn stretch(&self, id: &str, feed: Feed) -> Result<Option<Stretch>> {
        let query = sqlx::query_as(
            "SELECT seq, items_epoch, state, progress, read_epoch FROM jobs WHERE id = $1",
        );
        let row = query.bind(id).fetch_optional(&self.readers).await?;
        let Some((job, edition, state, progress, read)) = row else {
            return Ok(None);
        };
        let length = loop {
            let last = sqlx::query_scalar::<_, Option<i64>>(
                "SELECT until_byte FROM runs WHERE job = $1 AND feed = $2
                 ORDER BY until DESC LIMIT 1",
            );
            let last = last.bind(job).bind(feed).fetch_optional(&self.readers);
            match last.await?.unwrap_or(Some(0)) {
                Some(length) => break length as u64,
                None => self.measure(job, feed).await?,
            }
        };
        if length > 0 && wants_note(feed, state, progress, read) {
            self.note_reading(job, edition).await?;
        }
        Ok(Some(Stretch {
            store: self.clone(),
            job,
            feed,
            edition,
            range: 0..length,
        }))
    }

    /// Gives the next few runs their `until_byte`.
    async fn measure(&self, job: i64, feed: Feed) -> Result<()> {
        let mut tx = self.begin(0).await?;
        lock_job(&mut tx, job).await?;
        let known = sqlx::query_scalar::<_, Option<i64>>(
            "SELECT MAX(until_byte) FROM runs WHERE job = $1 AND feed = $2",
        );
        let known = known.bind(job).bind(feed).fetch_one(&mut *tx).await?;
        let runs = sqlx::query_as::<_, (i64, Vec<u8>)>(
            "SELECT until, data FROM runs WHERE job = $1 AND feed = $2 AND until_byte IS NULL
             ORDER BY until LIMIT $3",
        );
        let runs = runs.bind(job).bind(feed).bind(RUNS_A_STEP);
        let mut length = known.unwrap_or(0);
        for (until, data) in runs.fetch_all(&mut *tx).await? {
            length += aside(data.len(), move || expand(&data)).await?.len() as i64;
            let update = sqlx::query(
                "UPDATE runs SET until_byte = $4 WHERE job = $1 AND feed = $2 AND until = $3",
            );
            let update = update.bind(job).bind(feed).bind(until).bind(length);
            update.execute(&mut *tx).await?;
        }
        Ok(tx.commit().await?)
    }
}

/// Keeps the job's batches waiting until the transaction ends.
async fn lock_job(db: &mut Db, job: i64) -> Result<()> {
    let lock = db.locking("SELECT seq FROM jobs WHERE seq = $1", "FOR UPDATE");
    sqlx::query(lock).bind(job).execute(db).await?;
    Ok(())
}

impl Stretch {
    /// The next page. It fails if the job has been deleted, or its items replaced.
    pub async fn page(&mut self) -> Result<Option<Bytes>> {
        let Range { start, end } = self.range;
        if start >= end {
            return Ok(None);
        }
        let runs: Vec<(i64, Vec<u8>)> = sqlx::query_as(
            "SELECT until_byte, data FROM runs WHERE job = $1 AND feed = $2 AND until_byte > $3
                AND ($2 = 'log' OR (SELECT items_epoch FROM jobs WHERE seq = $1) = $5)
             ORDER BY until_byte LIMIT $4",
        )
        .bind(self.job)
        .bind(self.feed)
        .bind(start as i64)
        .bind(RUNS_A_PAGE)
        .bind(self.edition)
        .fetch_all(&self.store.readers)
        .await?;
        self.range.start = end.min(runs.last().ok_or(sqlx::Error::RowNotFound)?.0 as u64);
        aside(runs.iter().map(|run| run.1.len()).sum(), move || {
            let mut page = Vec::new();
            for (until, data) in runs {
                let (text, until) = (expand(&data)?, until as u64);
                let at = |byte| {
                    text.len()
                        .saturating_sub(until.saturating_sub(byte) as usize)
                };
                page.extend_from_slice(&text[at(start)..at(end)]);
                if until >= end {
                    break;
                }
            }
            Ok(Some(page.into()))
        })
        .await
    }
}
