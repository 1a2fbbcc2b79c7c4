//! Runs the checks that schedules make, and keeps their results.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::cluster::Member;
use super::news::News;
use super::{Error, Result, Service};
use crate::crawl::{CheckReport, Checked};
use crate::store::{self, Check, CheckClaim, CheckPage, Chore, Filter};

/// They share the realtime workers with callers who are waiting.
const AT_ONCE: usize = 8;

/// In seconds, for each spider.
const DEFAULT_TIMEOUT: f64 = 120.0;
const LONGEST_TIMEOUT: f64 = 86_400.0;

/// The time that a check gives each spider, from what its caller asked.
pub fn check_timeout(seconds: Option<f64>) -> Result<Duration> {
    match seconds.unwrap_or(DEFAULT_TIMEOUT) {
        seconds if seconds > 0.0 && seconds <= LONGEST_TIMEOUT => {
            Ok(Duration::from_secs_f64(seconds))
        }
        wrong => Err(Error::Invalid(format!(
            "timeout must be more than 0 and at most {LONGEST_TIMEOUT} seconds, not {wrong}"
        ))),
    }
}

impl Service {
    /// The check, once it has ended or `wait` has passed.
    pub async fn kept_check(&self, id: &str, wait: Duration) -> Result<Check> {
        let missing = || Error::NotFound(format!("no check has the id {id:?}"));
        let read = || async { self.store.check(id).await?.ok_or_else(missing) };
        (self.read_until(id, read, |check| check.state.is_over(), wait)).await
    }

    pub async fn kept_checks(&self, filter: &Filter, limit: usize) -> Result<CheckPage> {
        Ok(self.store.checks(filter, limit).await?)
    }

    /// Starts pending checks until the service stops. One that a stop cuts off runs again.
    pub(super) async fn run_checks(self: &Arc<Self>) -> Option<()> {
        let slots = Arc::new(Semaphore::new(AT_ONCE));
        loop {
            let slot = slots.clone().acquire_owned();
            let slot = self.stopping.run_until_cancelled(slot).await?.ok()?;
            let member = self.member().await?;
            match self.persist(|| self.claim_check(&member)).await? {
                Some(claim) => {
                    _ = self
                        .tasks
                        .spawn(self.clone().attend_check(member, claim, slot))
                }
                None => _ = self.wait_for(None, &self.bells.checks).await?,
            }
        }
    }

    async fn claim_check(&self, member: &Member) -> store::Result<Option<CheckClaim>> {
        let taker = self.taker(member).await;
        let mut chores = member.chores.lock().await;
        let claim = self.doubting(self.store.claim_check(&taker).await)?;
        chores.extend(claim.iter().map(|claim| Chore::Check(claim.seq)));
        Ok(claim)
    }

    async fn attend_check(
        self: Arc<Self>,
        member: Arc<Member>,
        claim: CheckClaim,
        _slot: OwnedSemaphorePermit,
    ) {
        let check = self.run_check(&member, &claim);
        member.does(Chore::Check(claim.seq), check).await;
    }

    async fn run_check(&self, member: &Member, claim: &CheckClaim) -> Option<()> {
        let (project, spider) = (claim.project.as_deref(), claim.spider.as_deref());
        let timeout = Duration::from_millis(claim.timeout_ms as u64);
        let check = self.check_contracts(project, spider, timeout);
        let unchecked =
            |why| CheckReport::new(vec![Checked::unchecked(spider.unwrap_or_default(), why)]);
        let report = match self.stopping.run_until_cancelled(check).await? {
            // Nobody is watching, so a check of nothing must not pass for a good one.
            Ok(report) if report.ran == 0 => unchecked("there is no contract to check".to_owned()),
            Ok(report) => report,
            Err(cause) => unchecked(cause.to_string()),
        };
        self.persist(|| self.store.end_check(&claim.id, member.id, &report))
            .await?;
        self.news.announce(&claim.id);
        self.tell(News::Checks);
        self.bells.owed.notify_one();
        Some(())
    }
}
