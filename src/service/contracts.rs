//! Checks spiders' contracts, on the realtime workers.

use std::time::Duration;

use futures_util::{FutureExt, StreamExt, stream};

use super::listing::Runnable;
use super::{Result, Service, Ties, recovery};
use crate::crawl::{CheckReport, Checked, Mode, SPIDERS_CHECKED_AT_ONCE};
use crate::store::Inputs;

impl Service {
    /// Checks one spider, or all of them. Each has `timeout`. Dropping the future stops the check.
    pub async fn check_contracts(
        &self,
        project: Option<&str>,
        spider: Option<&str>,
        timeout: Duration,
    ) -> Result<CheckReport> {
        let _permit = self.admit_call()?;
        let (mut spiders, mut results) = (Vec::new(), Vec::new());
        if let Some(name) = spider {
            spiders.push(self.spider_here(project, name).await?);
        } else {
            for served in self.among(project)? {
                let listing = served.listing().await;
                spiders.extend(listing.spiders.iter().map(|one| (served, one.clone())));
                for error in &listing.errors {
                    results.push(Checked::unloaded(&error.file, &error.message));
                }
            }
        }
        spiders.retain(|(_, spider)| !spider.contracts.is_empty());
        spiders.sort_by(|a, b| (&a.0.name, &a.1.name).cmp(&(&b.0.name, &b.1.name)));
        let checks: Vec<_> = (spiders.iter())
            .map(|(served, spider)| {
                let note = |results: &Vec<_>| self.note_check(&served.name, &spider.name, results);
                self.check_spider(spider, timeout).inspect(note).boxed()
            })
            .collect();
        let checks = stream::iter(checks).buffered(SPIDERS_CHECKED_AT_ONCE);
        results.extend(checks.concat().await);
        Ok(CheckReport::new(results))
    }

    /// A worker that dies or sticks is an error of this spider, and the others are still reported.
    async fn check_spider(&self, spider: &Runnable, timeout: Duration) -> Vec<Checked> {
        let plan = self.plan(spider, Inputs::default(), Mode::Plain);
        let mut plan = plan.into_check(spider, timeout);
        plan.reset(&["cache"]);
        let why = match recovery::answer(&spider.version, plan, Ties::default()).await {
            Ok(Ok(answer)) => match serde_json::from_slice(&answer.body) {
                Ok(results) => return results,
                Err(cause) => format!("the worker's answer cannot be read: {cause}"),
            },
            Ok(Err(late)) => late.message,
            Err(lost) => lost.to_string(),
        };
        vec![Checked::unchecked(&spider.name, why)]
    }
}
