//! The spiders whose last check did not pass.

use super::jobs::time_of;
use super::{Result, Store, now};
use crate::crawl::Checked;

pub struct FailingCheck {
    pub project: String,
    pub spider: String,
    /// In RFC 3339.
    pub checked_at: String,
    pub results: Vec<Checked>,
}

impl Store {
    /// Replaces a spider's failures, given as JSON. A pass after a pass writes nothing.
    pub async fn note_check(
        &self,
        project: &str,
        spider: &str,
        failures: Option<String>,
    ) -> Result<()> {
        let change = if let Some(failures) = failures {
            let replace = sqlx::query(
                "INSERT INTO failing_checks (project, spider, checked_at, results)
                 VALUES ($1, $2, $3, $4) ON CONFLICT (project, spider)
                 DO UPDATE SET checked_at = excluded.checked_at, results = excluded.results",
            );
            replace
                .bind(project)
                .bind(spider)
                .bind(now())
                .bind(failures)
        } else {
            let known =
                sqlx::query("SELECT 1 FROM failing_checks WHERE project = $1 AND spider = $2");
            let known = known
                .bind(project)
                .bind(spider)
                .fetch_optional(&self.readers);
            if known.await?.is_none() {
                return Ok(());
            }
            let forget =
                sqlx::query("DELETE FROM failing_checks WHERE project = $1 AND spider = $2");
            forget.bind(project).bind(spider)
        };
        let mut tx = self.begin(0).await?;
        change.execute(&mut *tx).await?;
        Ok(tx.commit().await?)
    }

    /// The latest first.
    pub async fn failing_checks(&self) -> Result<Vec<FailingCheck>> {
        let query = sqlx::query_as(
            "SELECT project, spider, checked_at, results FROM failing_checks
             ORDER BY checked_at DESC LIMIT 100",
        );
        let rows: Vec<(String, String, i64, String)> = query.fetch_all(&self.readers).await?;
        let read = |(project, spider, time, results): (_, _, _, String)| {
            Ok(FailingCheck {
                project,
                spider,
                checked_at: format!("{:.3}", time_of(time)),
                results: serde_json::from_str(&results)?,
            })
        };
        rows.into_iter().map(read).collect()
    }
}
