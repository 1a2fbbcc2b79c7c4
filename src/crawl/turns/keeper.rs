//! Keeps the turns of one machine.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, Once, PoisonError};

use futures_util::future::OptionFuture;
use tokio::sync::Notify;
use tokio::sync::mpsc::unbounded_channel;
use tokio::time::{Instant, sleep_until};

use super::Link;
use super::diary::Diary;
use super::table::Table;

#[derive(Clone, Default)]
pub struct Keeper(Arc<Shared>);

struct Shared {
    table: Mutex<Table>,
    diary: Mutex<Option<Diary>>,
    changed: Notify,
    clock: Once,
}

impl Default for Shared {
    fn default() -> Shared {
        Shared {
            table: Mutex::default(),
            diary: Mutex::default(),
            changed: Notify::new(),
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

    fn change(&self, change: impl FnOnce(&mut Table, Instant)) {
        let mut table = self.table();
        let (before, now) = (table.next_wake(), Instant::now());
        change(&mut table, now);
        if let Some(diary) = self.diary().as_mut() {
            diary.write(&mut table, now);
        }
        if table.next_wake() != before {
            self.changed.notify_one();
        }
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
