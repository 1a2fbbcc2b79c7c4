//! Keeps the turns of one machine, alone or as a node of a cluster.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, Once, PoisonError};
use std::time::Duration;

use futures_util::future::OptionFuture;
use tokio::sync::Notify;
use tokio::sync::mpsc::unbounded_channel;
use tokio::time::{Instant, sleep_until};

use super::Link;
use super::diary::Diary;
use super::table::Table;
use crate::model::Fingerprint;

#[derive(Clone, Default)]
pub struct Keeper(Arc<Shared>);

struct Shared {
    table: Mutex<Table>,
    diary: Mutex<Option<Diary>>,
    changed: Notify,
    /// The next round with the cluster's books may be sooner.
    hastened: Notify,
    clock: Once,
}

impl Default for Shared {
    fn default() -> Shared {
        Shared {
            table: Mutex::default(),
            diary: Mutex::default(),
            changed: Notify::new(),
            hastened: Notify::new(),
            clock: Once::new(),
        }
    }
}

impl Keeper {
    /// Goes on from the counts in this file, and keeps them there. Call it before any `link`.
    pub fn keep_in(&self, file: PathBuf) {
        let diary = Diary::open(file, &mut self.0.table(), Instant::now());
        *self.0.diary() = Some(diary);
    }

    /// Grants only what `keep_books` has borrowed. Call it before any `link`.
    pub fn join_cluster(&self, number: u64) {
        self.0.table().become_node(number);
    }

    /// Another node has changed these ledgers in a way that bears on the node of this number.
    pub fn call(&self, number: u64, keys: &[Fingerprint]) {
        self.change(|table, now| table.call_for(number, keys, now));
    }

    /// The site has sent `Retry-After` to another node.
    pub fn rest(&self, site: String, wait: Duration) {
        self.change(|table, now| table.rest(None, site, wait, now));
    }

    /// Ends every link, and has all places returned.
    pub fn leave(&self) {
        self.change(Table::leave_cluster);
        self.0.hastened.notify_one();
    }

    /// Waits for the time of the next round. False if there will be none.
    pub(super) async fn until_due(&self) -> bool {
        loop {
            let (due, is_leaving) =
                self.change(|table, now| (table.next_round(now), table.is_leaving()));
            match due {
                Some(due) if due <= Instant::now() => return true,
                None if is_leaving => return false,
                _ => {}
            }
            tokio::select! {
                Some(()) = OptionFuture::from(due.map(sleep_until)) => {}
                () = self.0.hastened.notified() => {}
            }
        }
    }

    pub(super) fn change<T>(&self, change: impl FnOnce(&mut Table, Instant) -> T) -> T {
        self.0.change(change)
    }

    /// A link for one process, whose spiders are those of `project`. Call it on a runtime.
    pub fn link(&self, project: &str) -> Link {
        let ((calls, mut inbox), (outbox, words)) = (unbounded_channel(), unbounded_channel());
        let shared = self.0.clone();
        (self.0.clock).call_once(|| drop(tokio::spawn(shared.clone().keep_time())));
        let link = shared.table().join(project, outbox, Instant::now());
        tokio::spawn(async move {
            while let Some(call) = inbox.recv().await {
                shared.change(|table, now| table.call(link, call, now));
            }
            shared.change(|table, now| table.part(link, now));
        });
        Link { calls, words }
    }
}

impl Shared {
    fn table(&self) -> MutexGuard<'_, Table> {
        self.table.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn diary(&self) -> MutexGuard<'_, Option<Diary>> {
        self.diary.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn change<T>(&self, change: impl FnOnce(&mut Table, Instant) -> T) -> T {
        let mut table = self.table();
        let (before, now) = (table.next_wake(), Instant::now());
        let round = table.next_round(now);
        let result = change(&mut table, now);
        if let Some(diary) = self.diary().as_mut() {
            diary.write(&mut table, now);
        }
        if table.next_wake() != before {
            self.changed.notify_one();
        }
        if table.next_round(now) != round {
            self.hastened.notify_one();
        }
        result
    }

    async fn keep_time(self: Arc<Self>) {
        loop {
            let wake = self.table().next_wake();
            tokio::select! {
                Some(()) = OptionFuture::from(wake.map(sleep_until)) => {
                    self.change(Table::advance);
                }
                () = self.changed.notified() => {}
            }
        }
    }
}
