//! Tells every node, this one included, that something in the database has changed.
//!
//! News carries no data: whoever hears it reads the database, so one that falls behind costs nothing.
//! It is sent after a transaction and not in it, since PostgreSQL commits those that notify one at a time.

use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use foldhash::{HashMap, HashSet};
use serde::{Deserialize, Serialize};
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, timeout_at};

use super::{Result, Service, turns};
use crate::model::Fingerprint;

/// Past this many that could not be sent, `All` stands for them.
const MOST_UNSENT: usize = 10_000;

#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum News {
    /// The record, items or log of the job with this id, or the end of such a check.
    Job(String),
    /// There is a new job that may start at once.
    Queued,
    /// Some job's state: others may be able to start, wait for an earlier time, or be owed a delivery.
    Work,
    /// A caller has asked a running job to stop.
    Halt,
    Checks,
    Schedules,
    Eggs,
    /// The sample editor has saved a spider.
    Saved,
    /// The ledgers of these stated limits, for the keeper of turns that has this number.
    Rates(u64, Vec<Fingerprint>),
    /// This site has sent `Retry-After`, which ends at this time.
    Rest(String, i64),
    /// Anything, since news may have been missed.
    All,
}

/// What wakes each of this node's own loops.
#[derive(Default)]
pub(super) struct Bells {
    /// A pending job may be able to start.
    pub work: Notify,
    /// The same, for a node that has lent its slots to other jobs.
    pub crowded: Notify,
    /// A job may wait for an earlier time than any did.
    pub held: Notify,
    /// A schedule may fire earlier than any did.
    pub rescheduled: Notify,
    /// A pending check may be able to start.
    pub checks: Notify,
    /// There may be a new delivery.
    pub owed: Notify,
    /// A project may have another egg.
    pub eggs: Notify,
    /// Another node may have saved a spider.
    pub saved: Notify,
    /// What this node can do may have changed.
    pub restock: Notify,
    /// A caller may have asked a job of ours to stop.
    pub halts: Notify,
    /// Some work may have nobody doing it.
    pub doubts: Notify,
}

#[derive(Clone)]
pub struct Desk(Arc<Shared>);

struct Shared {
    watched: Mutex<HashMap<String, watch::Sender<()>>>,
    /// None where there can be no other node.
    unsent: Option<Mutex<HashSet<News>>>,
    sending: Notify,
}

/// Make it before reading the job, and no change is missed.
pub struct Watcher {
    news: Desk,
    id: String,
    changes: watch::Receiver<()>,
}

impl Service {
    /// For after a commit, and after one that failed, since that may have happened too.
    pub(super) fn tell(&self, news: News) {
        self.hear(&news);
        self.news.send(news);
    }

    /// For after any change to a job's state. Every node looks.
    pub(super) fn look_for_work(&self) {
        self.tell(News::Work);
    }

    /// Reads a job or a check at each news of it, until it `is_done` or `wait` has passed.
    pub(super) async fn read_until<T, F: Future<Output = Result<T>>>(
        &self,
        id: &str,
        read: impl Fn() -> F,
        is_done: fn(&T) -> bool,
        wait: Duration,
    ) -> Result<T> {
        let (deadline, mut watcher) = (Instant::now() + wait, self.news.watch(id));
        loop {
            let found = read().await?;
            if is_done(&found) || Instant::now() >= deadline || self.stopping.is_cancelled() {
                return Ok(found);
            }
            let news = self.stopping.run_until_cancelled(watcher.changed());
            let _ = timeout_at(deadline, news).await;
        }
    }

    pub(super) fn hear(&self, news: &News) {
        let bells = &self.bells;
        match news {
            News::Job(id) => self.news.wake(id),
            News::Queued => {
                bells.work.notify_one();
                bells.crowded.notify_one();
            }
            News::Work => {
                self.hear(&News::Queued);
                bells.held.notify_one();
                bells.owed.notify_one();
            }
            News::Halt => bells.halts.notify_one(),
            News::Checks => bells.checks.notify_one(),
            News::Schedules => bells.rescheduled.notify_one(),
            News::Eggs => bells.eggs.notify_one(),
            News::Saved => bells.saved.notify_one(),
            News::Rates(..) | News::Rest(..) => turns::hear(news),
            News::All => {
                turns::hear(news);
                for news in [News::Work, News::Checks, News::Schedules, News::Eggs] {
                    self.hear(&news);
                }
                bells.doubts.notify_one();
                bells.restock.notify_one();
                (self.news.watched().values()).for_each(|watched| watched.send_replace(()));
            }
        }
    }
}

impl Desk {
    pub fn new(is_shared: bool) -> Desk {
        Desk(Arc::new(Shared {
            watched: Mutex::default(),
            unsent: is_shared.then(Mutex::default),
            sending: Notify::new(),
        }))
    }

    /// Wakes the job's watchers on every node.
    pub fn announce(&self, id: &str) {
        self.wake(id);
        self.send(News::Job(id.to_owned()));
    }

    fn wake(&self, id: &str) {
        if let Some(watched) = self.watched().get(id) {
            watched.send_replace(());
        }
    }

    /// To the other nodes alone.
    pub fn send(&self, news: News) {
        let Some(unsent) = &self.0.unsent else { return };
        let mut unsent = unsent.lock().expect("no holder panics");
        unsent.insert(news);
        if unsent.len() > MOST_UNSENT {
            *unsent = HashSet::from_iter([News::All]);
        }
        self.0.sending.notify_one();
    }

    /// Returns when there may be something to take.
    pub async fn unsent(&self) {
        self.0.sending.notified().await;
    }

    pub fn take_unsent(&self) -> HashSet<News> {
        let take =
            |unsent: &Mutex<_>| std::mem::take(&mut *unsent.lock().expect("no holder panics"));
        self.0.unsent.as_ref().map(take).unwrap_or_default()
    }

    pub fn watch(&self, id: &str) -> Watcher {
        Watcher {
            news: self.clone(),
            id: id.to_owned(),
            changes: self.watched().entry(id.to_owned()).or_default().subscribe(),
        }
    }

    fn watched(&self) -> MutexGuard<'_, HashMap<String, watch::Sender<()>>> {
        self.0.watched.lock().expect("no holder panics")
    }
}

impl Watcher {
    pub fn id(&self) -> &str {
        &self.id
    }

    /// Whether `changed` would return at once.
    pub fn has_changed(&self) -> bool {
        matches!(self.changes.has_changed(), Ok(true))
    }

    pub async fn changed(&mut self) {
        let changed = self.changes.changed().await;
        changed.expect("the sender stays while it has a watcher");
    }
}

impl Drop for Watcher {
    fn drop(&mut self) {
        let mut watched = self.news.watched();
        if watched[&self.id].receiver_count() == 1 {
            watched.remove(&self.id);
        }
    }
}
