//! Figures about all the jobs at once, for monitoring.

use super::{Result, State, Store};

impl Store {
    /// How many jobs are in each state that has any.
    pub async fn count_states(&self) -> Result<Vec<(State, i64)>> {
        let query = sqlx::query_as("SELECT state, COUNT(*) FROM jobs GROUP BY state");
        Ok(query.fetch_all(&self.readers).await?)
    }

    /// When a job of the spider last ended as `finished`, in milliseconds since 1970.
    pub async fn last_success(&self, project: &str, spider: &str) -> Result<Option<i64>> {
        let query = sqlx::query_scalar(
            "SELECT MAX(finished_at) FROM jobs
             WHERE project = $1 AND spider = $2 AND state = 'finished'",
        );
        let query = query.bind(project).bind(spider);
        Ok(query.fetch_one(&self.readers).await?)
    }
}
