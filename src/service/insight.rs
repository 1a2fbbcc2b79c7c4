//! What people who watch the service ask of it: how a job went, what its log says, which checks
//! fail; and to run a job again.

use std::sync::Arc;
use std::time::Duration;

use regex::bytes::RegexBuilder;

use super::{Error, Result, Service, Submission};
use crate::crawl::{Checked, Verdict};
use crate::store::{FailingCheck, Found, Job, Terms, Trend};

/// Of one spider's check.
const FAILURES_KEPT: usize = 5;

const LONGEST_SEARCH: usize = 200;

/// The log's levels, from the least grave.
pub const LEVELS: [&str; 5] = ["DEBUG", "INFO", "WARNING", "ERROR", "CRITICAL"];

impl Service {
    pub async fn trend(&self, id: &str) -> Result<Trend> {
        Ok(self.store.trend(id).await?)
    }

    /// The spider's last finished job before this one.
    pub async fn previous_run(&self, id: &str) -> Result<Option<Job>> {
        match self.store.previous_run(id).await? {
            Some(previous) => Ok(self.store.job(&previous).await?),
            None => Ok(None),
        }
    }

    /// The last entries before a line that are at `level` or graver, and hold `text` in any case.
    pub async fn search_log(
        &self,
        id: &str,
        before: Option<i64>,
        level: &str,
        text: &str,
    ) -> Result<Found> {
        if text.chars().count() > LONGEST_SEARCH {
            return Err(Error::Invalid(format!(
                "search for at most {LONGEST_SEARCH} characters"
            )));
        }
        let mut patterns = Vec::new();
        if !level.is_empty() {
            let least = LEVELS
                .iter()
                .position(|name| name.eq_ignore_ascii_case(level));
            let unknown = || Error::Invalid(format!("level must be one of {}", LEVELS.join(", ")));
            let graver = LEVELS[least.ok_or_else(unknown)?..].join("|");
            patterns.push(format!("^[!-~]+ ({graver}) "));
        }
        patterns.extend((!text.is_empty()).then(|| regex::escape(text)));
        let compile = |pattern: &String| RegexBuilder::new(pattern).case_insensitive(true).build();
        let patterns = patterns
            .iter()
            .map(|pattern| compile(pattern).expect("it is short and plain"));
        let before = before.unwrap_or(i64::MAX);
        Ok(self
            .store
            .search_log(id, before, patterns.collect())
            .await?)
    }

    /// Scrapy keeps its own queue, so its jobs cannot be.
    pub async fn can_be_paused(&self, job: &Job) -> bool {
        !self.is_scrapy(&job.project, &job.spider).await
    }

    /// Starts a new job with this one's inputs, secrets included.
    pub async fn rerun(self: &Arc<Self>, id: &str) -> Result<Job> {
        let order = self.store.order(id).await?;
        let (mut order, terms) = order.ok_or_else(|| super::jobs::no_job(id))?;
        // Scrapyd's protocol adds the job's own id, and the version of a deployed project.
        order.inputs.args.retain(|name, _| !name.starts_with('_'));
        let submission = Submission {
            project: Some(order.project),
            spider: order.spider,
            priority: order.priority,
            inputs: order.inputs,
            terms: Terms {
                webhook: terms.webhook,
                ..Terms::default()
            },
            ..Submission::default()
        };
        let (id, _) = self.submit(submission).await?;
        self.job(&id, Duration::ZERO).await
    }

    /// Remembers how a spider's check went. Its caller does not wait for the database.
    pub(super) fn note_check(&self, project: &str, spider: &str, results: &[Checked]) {
        let failures = results.iter().filter(|one| one.outcome != Verdict::Passed);
        let failures: Vec<_> = failures.take(FAILURES_KEPT).collect();
        let json = (!failures.is_empty()).then(|| serde_json::json!(failures).to_string());
        let (store, project, spider) = (self.store.clone(), project.to_owned(), spider.to_owned());
        self.tasks.spawn(async move {
            if let Err(cause) = store.note_check(&project, &spider, json).await {
                tracing::warn!("the check of {spider} was not recorded: {cause}");
            }
        });
    }

    /// The spiders that still have contracts, and whose last check did not pass.
    pub async fn failing_checks(&self) -> Result<Vec<FailingCheck>> {
        let mut failing = Vec::new();
        for check in self.store.failing_checks().await? {
            let found =
                (self.spider_anywhere(Some(&check.project), &check.spider, &Default::default()))
                    .await;
            if found.is_ok_and(|(_, spider)| !spider.contracts.is_empty()) {
                failing.push(check);
            }
        }
        Ok(failing)
    }
}
