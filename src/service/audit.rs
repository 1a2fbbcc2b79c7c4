//! Sets right what the database says is under way, where it is not.
//!
//! Here, and only here, ends the work of a node that is gone, the last daemon's included. So does
//! work that this node took without learning of it, because the answer to a commit was lost.

use super::Service;
use super::cluster::Member;
use super::news::News;
use crate::crawl::{Outcome, Reason};
use crate::model::{Level, Log, Secrets};
use crate::store::{self, Ending, Entry, Lease, Running, State};

impl Service {
    /// Audits whenever there is news that calls for it, until the service stops.
    pub(super) async fn keep_auditing(&self) -> Option<()> {
        loop {
            let is_whole = tokio::select! {
                () = self.stopping.cancelled() => return None,
                () = self.bells.doubts.notified() => true,
                () = self.bells.halts.notified() => false,
            };
            let member = self.member().await?;
            match is_whole {
                true => self.persist(|| self.audit(&member)).await?,
                false => self.persist(|| self.audit_jobs(&member)).await?,
            }
        }
    }

    pub(super) async fn audit(&self, member: &Member) -> store::Result<()> {
        self.audit_jobs(member).await?;
        let doing = member.chores.lock().await;
        let is_doing = |chore| doing.contains(&chore);
        let freed = self.store.free_chores(member.id, is_doing).await;
        if !matches!(freed, Ok(false)) {
            self.tell(News::Checks);
            self.tell(News::Work);
        }
        freed.map(drop)
    }

    /// It also stops the workers whose jobs a caller has halted, through any node.
    async fn audit_jobs(&self, member: &Member) -> store::Result<()> {
        let claiming = self.queue.claiming.lock().await;
        let mut unattended = Vec::new();
        for job in self.store.leases().await? {
            let is_ours = job.holder == Some(member.id);
            match (self.queue.halt_of(&job.id, job.lease), job.asked) {
                (Some(halt), Some(State::Cancelled)) if is_ours => _ = halt.set(Reason::Cancelled),
                (Some(halt), Some(_)) if is_ours => _ = halt.set(Reason::Suspended),
                (Some(_), None) if is_ours => {}
                _ if is_ours || !job.is_held => unattended.push(job),
                _ => {}
            }
        }
        drop(claiming);
        // A frozen node may have one of them locked, which must not hold up the others.
        let mut outcome = Ok(());
        for job in unattended {
            let entry = self.last_entry(&job).await;
            outcome = outcome.and(self.store.commit(job.lease, &entry).await.map(drop));
            self.news.announce(&job.id);
            self.look_for_work();
        }
        outcome
    }

    /// Stores an attempt's entry, through any outage. `None` if the attempt can store no more.
    pub(super) async fn store_entry(&self, id: &str, lease: Lease, entry: &Entry) -> Option<State> {
        let commit = || async {
            match self.store.commit(lease, entry).await {
                Err(cause) if cause.is_lasting() => Ok(Err(cause)),
                stored => stored.map(Ok),
            }
        };
        let how = match self.persist(commit).await? {
            Ok(state) => return state,
            Err(cause) => format!("the database refuses what the job gave: {cause}"),
        };
        let last = Entry::of_log(logged(&how), Some(Ending::Lost(how))).await;
        self.persist(|| self.store.commit(lease, &last)).await?;
        self.news.announce(id);
        self.look_for_work();
        None
    }

    async fn last_entry(&self, job: &Running) -> Entry {
        if job.is_held {
            let (reason, fault) = (Reason::Suspended, None);
            let unbegun = Ending::Judged(Outcome { reason, fault });
            return Entry::of_log(String::new(), Some(unbegun)).await;
        }
        let who = match &job.node {
            Some(node) if self.store.is_shared() => format!("the service on node {node}"),
            _ => "the service".into(),
        };
        let line = logged(&format!("{who} died while the job was running"));
        Entry::of_log(line, Some(Ending::Orphaned)).await
    }
}

fn logged(error: &str) -> String {
    let log = Log::new(Level::Error, Secrets::default());
    log.write(Level::Error, error);
    log.take()
}
