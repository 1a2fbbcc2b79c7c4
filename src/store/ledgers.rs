//! A job's ledgers: numbered blobs that only the engine reads, a bounded page at a time.

use std::ops::Range;

use bytes::Bytes;

use super::{Db, Lease, Result, Store, aside};

/// A page ends with the ledger that takes it to this size, or to this many.
const PAGE_BYTES: usize = 1 << 20;
const PAGE_LEDGERS: u64 = 1024;

pub(super) async fn append(db: &mut Db, job: i64, data: &[u8], size: i64) -> Result<()> {
    let insert = sqlx::query(
        "INSERT INTO ledgers (job, number, size, data)
         VALUES ($1, COALESCE((SELECT MAX(number) FROM ledgers WHERE job = $1) + 1, 0), $2, $3)",
    );
    insert.bind(job).bind(size).bind(data).execute(db).await?;
    Ok(())
}

/// Deletes the job's first ledgers. The engine counts from the first that is left.
pub(super) async fn forget(db: &mut Db, job: i64, count: i64) -> Result<()> {
    let delete = sqlx::query(
        "DELETE FROM ledgers
         WHERE job = $1 AND number < (SELECT MIN(number) FROM ledgers WHERE job = $1) + $2",
    );
    delete.bind(job).bind(count).execute(db).await?;
    Ok(())
}

impl Store {
    async fn first_ledger(&self, lease: Lease) -> Result<i64> {
        let query = sqlx::query_scalar("SELECT MIN(number) FROM ledgers WHERE job = $1");
        let first: Option<i64> = query.bind(lease.job).fetch_one(&self.readers).await?;
        Ok(first.unwrap_or(0))
    }

    pub(super) async fn count_ledgers(&self, lease: Lease) -> Result<u64> {
        let query = sqlx::query_scalar("SELECT MAX(number) FROM ledgers WHERE job = $1");
        let last: Option<i64> = query.bind(lease.job).fetch_one(&self.readers).await?;
        Ok((last.map_or(0, |last| last + 1) - self.first_ledger(lease).await?) as u64)
    }

    /// The first page of these ledgers.
    pub async fn ledgers(&self, lease: Lease, numbers: Range<u64>) -> Result<Vec<Bytes>> {
        let first = self.first_ledger(lease).await? + numbers.start as i64;
        let most = (numbers.end - numbers.start).min(PAGE_LEDGERS) as usize;
        let (mut sizes, mut count, mut bytes) = (Vec::<i64>::new(), 0, 0);
        // A few large ledgers fill a page, and reading the sizes of a thousand would cost more.
        for limit in [16, 128, most].map(|limit| limit.min(most)) {
            if count == limit || bytes >= PAGE_BYTES {
                break;
            }
            sizes = sqlx::query_scalar(
                "SELECT size FROM ledgers WHERE job = $1 AND number >= $2 ORDER BY number LIMIT $3",
            )
            .bind(lease.job)
            .bind(first)
            .bind(limit as i64)
            .fetch_all(&self.readers)
            .await?;
            while count < sizes.len() && bytes < PAGE_BYTES {
                bytes += sizes[count] as usize;
                count += 1;
            }
        }
        let page: Vec<Vec<u8>> = sqlx::query_scalar(
            "SELECT data FROM ledgers WHERE job = $1 AND number >= $2 ORDER BY number LIMIT $3",
        )
        .bind(lease.job)
        .bind(first)
        .bind(count as i64)
        .fetch_all(&self.readers)
        .await?;
        aside(bytes, move || {
            let mut zstd = zstd::bulk::Decompressor::new()?;
            let page = page.iter().zip(sizes);
            page.map(|(data, size)| Ok(zstd.decompress(data, size as usize)?.into()))
                .collect()
        })
        .await
    }
}
