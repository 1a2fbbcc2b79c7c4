//! What callers of Scrapyd's protocol read of jobs.

use super::{Result, Service};
use crate::store::{Feed, Stretch, Summary};

impl Service {
    pub async fn last_run(&self, project: &str, spider: &str, id: &str) -> Result<Option<Summary>> {
        Ok(self.store.last_run(project, spider, id).await?)
    }

    pub async fn summary(&self, id: &str) -> Result<Option<Summary>> {
        Ok(self.store.summary(id).await?)
    }

    /// The jobs that wait, that run, and that ended last.
    pub async fn overview(&self, project: Option<&str>) -> Result<[Vec<Summary>; 3]> {
        Ok(self.store.overview(project).await?)
    }

    /// The lengths of those lists.
    pub async fn census(&self) -> Result<(i64, i64, i64)> {
        Ok(self.store.census().await?)
    }

    pub async fn stretch(&self, id: &str, feed: Feed) -> Result<Option<Stretch>> {
        Ok(self.store.stretch(id, feed).await?)
    }

    /// Whether a reader may hold items that those of this edition have replaced.
    pub async fn was_read_before(&self, id: &str, edition: i64) -> Result<bool> {
        Ok(self.store.was_read_before(id, edition).await?)
    }
}
