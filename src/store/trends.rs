//! A job's counts over time, and the fields that its items fill.
//!
//! They are brought up to date by the transaction that stores each batch, so showing them reads one
//! small row however long the job ran.

use serde::{Deserialize, Serialize};

use super::{Db, Result, Store};
use crate::crawl::Batch;
use crate::export::Fill;

/// Past this, every other point is dropped.
const MOST_POINTS: usize = 120;

/// Milliseconds spent running; then the pages, items and errors by that time.
pub type Point = (u64, [u64; 3]);

#[derive(Default, Serialize, Deserialize)]
pub struct Trend {
    /// The last is the latest batch's.
    pub points: Vec<Point>,
    /// The least time between two points, other than the last.
    spacing: u64,
    pub fill: Fill,
}

/// What one batch adds.
pub(super) struct Step(Point, Fill);

impl Step {
    pub(super) fn of(batch: &Batch) -> Step {
        let stats = &batch.stats;
        let counts = [stats.pages, stats.items, stats.errors];
        Step(
            ((stats.elapsed * 1e3) as u64, counts),
            Fill::of(&batch.items),
        )
    }

    pub(super) async fn record(&self, db: &mut Db, job: i64) -> Result<()> {
        let read = sqlx::query_scalar("SELECT data FROM trends WHERE job = $1").bind(job);
        let mut trend = Trend::read(read.fetch_optional(&mut *db).await?);
        trend.plot(self.0);
        // With no item before this batch, any that were counted are of an attempt that it replaces.
        if self.0.1[1] == self.1.items {
            trend.fill = Fill::default();
        }
        trend.fill.add(&self.1);
        let write = sqlx::query(
            "INSERT INTO trends (job, data) VALUES ($1, $2)
             ON CONFLICT (job) DO UPDATE SET data = excluded.data",
        );
        let data = serde_json::to_string(&trend)?;
        write.bind(job).bind(data).execute(db).await?;
        Ok(())
    }
}

impl Trend {
    /// A chart that cannot be read is no reason to refuse a batch.
    fn read(data: Option<String>) -> Trend {
        let trend = data.and_then(|data| serde_json::from_str(&data).ok());
        trend.unwrap_or_default()
    }

    fn plot(&mut self, point: Point) {
        match self.points[..] {
            // A Scrapy job, or a failed one that had nothing to keep, begins again from zero.
            [.., last] if point.0 < last.0 || point.1 < last.1 => {
                (self.points, self.spacing) = (Vec::new(), 0);
            }
            [.., before, last] if last.0 - before.0 < self.spacing => _ = self.points.pop(),
            _ => {}
        }
        if self.points.len() == MOST_POINTS {
            self.points = self.points.iter().copied().step_by(2).collect();
            self.spacing = point.0 / self.points.len() as u64;
        }
        self.points.push(point);
    }
}

impl Store {
    /// Empty for a job that has stored no batch.
    pub async fn trend(&self, id: &str) -> Result<Trend> {
        let query =
            sqlx::query_scalar("SELECT data FROM trends JOIN jobs ON seq = job WHERE id = $1");
        Ok(Trend::read(
            query.bind(id).fetch_optional(&self.readers).await?,
        ))
    }

    /// The id of the spider's last finished job before this one.
    pub async fn previous_run(&self, id: &str) -> Result<Option<String>> {
        let query = sqlx::query_scalar::<_, Option<String>>(
            "SELECT (SELECT old.id FROM jobs old
                WHERE old.project = own.project AND old.spider = own.spider
                    AND old.state = 'finished' AND old.seq < own.seq
                ORDER BY old.seq DESC LIMIT 1)
             FROM jobs own WHERE own.id = $1",
        );
        Ok(query
            .bind(id)
            .fetch_optional(&self.readers)
            .await?
            .flatten())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_job_keeps_few_points_evenly_spread_and_its_last() {
        let mut trend = Trend::default();
        (1..=100_000).for_each(|n| trend.plot((n * 200, [n, n, 0])));
        let points = &trend.points;
        assert!((MOST_POINTS / 2..=MOST_POINTS).contains(&points.len()));
        assert_eq!(points.last(), Some(&(20_000_000, [100_000, 100_000, 0])));
        assert!(
            points
                .windows(2)
                .all(|pair| pair[1].0 - pair[0].0 < 20_000_000 / 25)
        );
    }

    #[test]
    fn a_job_that_begins_again_loses_its_old_points() {
        let mut trend = Trend::default();
        trend.plot((900, [0, 0, 1]));
        trend.plot((200, [1, 1, 0]));
        assert_eq!(trend.points, [(200, [1, 1, 0])]);
    }
}
