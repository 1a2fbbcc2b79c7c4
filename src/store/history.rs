//! What an attempt needs to know of the past: its job's strikes, and its spider's last good run.

use super::{Lease, Result, Store};
use crate::crawl::Strike;
use crate::model::{Object, Stats};

impl Store {
    pub async fn strikes(&self, lease: Lease) -> Result<Vec<Strike>> {
        if lease.epoch == 1 {
            return Ok(Vec::new());
        }
        let query = sqlx::query_scalar("SELECT data FROM strikes WHERE job = $1 ORDER BY epoch");
        let rows: Vec<String> = query.bind(lease.job).fetch_all(&self.readers).await?;
        let mut strikes = Vec::new();
        for row in rows {
            strikes.extend(serde_json::from_str::<Vec<Strike>>(&row)?);
        }
        Ok(strikes)
    }

    /// Records all of an attempt's strikes so far, which count as progress.
    pub async fn strike(&self, lease: Lease, strikes: &[Strike]) -> Result<()> {
        let data = serde_json::to_string(strikes)?;
        let mut tx = self.begin(data.len()).await?;
        let reset = sqlx::query(
            "UPDATE jobs SET stalls = 0 WHERE seq = $1 AND epoch = $2 AND state = 'running'",
        );
        if reset
            .bind(lease.job)
            .bind(lease.epoch)
            .execute(&mut *tx)
            .await?
            .rows_affected()
            > 0
        {
            let insert = sqlx::query(
                "INSERT INTO strikes (job, epoch, data) VALUES ($1, $2, $3)
                 ON CONFLICT (job, epoch) DO UPDATE SET data = excluded.data",
            );
            insert
                .bind(lease.job)
                .bind(lease.epoch)
                .bind(data)
                .execute(&mut *tx)
                .await?;
        }
        Ok(tx.commit().await?)
    }

    /// The items of the last finished job with this one's spider, arguments and start URLs.
    pub async fn items_before(&self, lease: Lease) -> Result<Option<u64>> {
        let mut below = i64::MAX;
        loop {
            // Arguments may come in another order, so only their length is compared here.
            let rows: Vec<(i64, String, String, String)> = sqlx::query_as(
                "SELECT old.seq, old.stats, theirs.args, ours.args
                 FROM jobs own JOIN inputs ours ON ours.job = own.seq
                 JOIN jobs old ON old.spider = own.spider AND old.project = own.project
                 JOIN inputs theirs ON theirs.job = old.seq
                 WHERE own.seq = $1 AND old.seq < $2 AND old.state = 'finished'
                    AND theirs.start_urls = ours.start_urls AND length(theirs.args) = length(ours.args)
                 ORDER BY old.seq DESC LIMIT 100",
            )
            .bind(lease.job)
            .bind(below)
            .fetch_all(&self.readers)
            .await?;
            if rows.is_empty() {
                return Ok(None);
            }
            for (seq, stats, theirs, ours) in rows {
                if serde_json::from_str::<Object>(&theirs)?
                    == serde_json::from_str::<Object>(&ours)?
                {
                    return Ok(Some(serde_json::from_str::<Stats>(&stats)?.items));
                }
                below = seq;
            }
        }
    }
}
