//! Wakes those who wait on a job whenever its record, items or log change.
//!
//! News carries no data: a watcher reads the database, so one that falls behind costs nothing.

use std::sync::{Arc, Mutex, MutexGuard};

use foldhash::HashMap;
use tokio::sync::watch;

#[derive(Clone, Default)]
pub struct News(Arc<Mutex<HashMap<String, watch::Sender<()>>>>);

/// Make it before reading the job, and no change is missed.
pub struct Watcher {
    news: News,
    id: String,
    changes: watch::Receiver<()>,
}

impl News {
    pub fn announce(&self, id: &str) {
        if let Some(watched) = self.watched().get(id) {
            watched.send_replace(());
        }
    }

    pub fn watch(&self, id: &str) -> Watcher {
        Watcher {
            news: self.clone(),
            id: id.to_owned(),
            changes: self.watched().entry(id.to_owned()).or_default().subscribe(),
        }
    }

    fn watched(&self) -> MutexGuard<'_, HashMap<String, watch::Sender<()>>> {
        self.0.lock().expect("no holder panics")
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
