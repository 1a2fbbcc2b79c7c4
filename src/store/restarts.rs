//! The items of an attempt that started over, and so repeats those of an earlier one.
//!
//! They are kept apart until the attempt ends, and one transaction then shows one set and deletes
//! the other. So a job never shows an item twice, nor fewer items than it did, unless it finished.

use super::runs::{self, Run};
use super::{Db, Lease, Result};

/// Keeps the items apart, and tells whether it did. It does not when there is nothing to replace.
pub(super) async fn stage(db: &mut Db, lease: Lease, items: &[Run]) -> Result<bool> {
    let row: Option<(i64, i64)> = sqlx::query_as(
        "UPDATE jobs SET
            items_epoch = CASE WHEN item_lines = 0 THEN epoch ELSE items_epoch END,
            staged_lines = CASE WHEN item_lines = 0 OR items_epoch = epoch THEN 0
                ELSE staged_lines + $3 END
         WHERE seq = $1 AND epoch = $2 AND state = 'running'
         RETURNING items_epoch, staged_lines",
    )
    .bind(lease.job)
    .bind(lease.epoch)
    .bind(runs::count(items))
    .fetch_optional(&mut *db)
    .await?;
    let Some((_, total)) = row.filter(|row| row.0 != lease.epoch) else {
        return Ok(false);
    };
    runs::append_to(db, lease.job, "staged", items, total).await?;
    Ok(true)
}

/// At an attempt's end. Its items are shown if it `finished`, or gave as many as the earlier one.
pub(super) async fn settle(db: &mut Db, job: i64, finished: bool) -> Result<()> {
    let (staged, shown, stats): (i64, i64, String) =
        sqlx::query_as("SELECT staged_lines, item_lines, stats FROM jobs WHERE seq = $1")
            .bind(job)
            .fetch_one(&mut *db)
            .await?;
    let steps: &[&'static str] = if finished || (staged > 0 && staged >= shown) {
        &[
            "DELETE FROM runs WHERE job = $1 AND feed = 'items'",
            "UPDATE runs SET feed = 'items' WHERE job = $1 AND feed = 'staged'",
            "UPDATE jobs SET item_lines = staged_lines, staged_lines = 0, items_epoch = epoch
             WHERE seq = $1",
        ]
    } else {
        let mut stats: crate::model::Stats = serde_json::from_str(&stats)?;
        stats.items = shown as u64;
        let update = sqlx::query("UPDATE jobs SET staged_lines = 0, stats = $2 WHERE seq = $1");
        let update = update.bind(job).bind(serde_json::to_string(&stats)?);
        update.execute(&mut *db).await?;
        &["DELETE FROM runs WHERE job = $1 AND feed = 'staged'"]
    };
    for step in steps {
        sqlx::query(*step).bind(job).execute(&mut *db).await?;
    }
    Ok(())
}
