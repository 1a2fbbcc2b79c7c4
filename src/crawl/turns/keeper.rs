//! Keeps the turns of one machine, in memory.

use std::sync::{Arc, Mutex, MutexGuard, Once, PoisonError};

use futures_util::future::OptionFuture;
use tokio::sync::Notify;
use tokio::sync::mpsc::unbounded_channel;
use tokio::time::{Instant, sleep_until};

use super::Link;
use super::table::Table;

#[derive(Clone, Default)]
pub struct Keeper(Arc<Shared>);

struct Shared {
    table: Mutex<Table>,
    changed: Notify,
    clock: Once,
}

impl Default for Shared {
    fn default() -> Shared {
        Shared {
            table: Mutex::default(),
            changed: Notify::new(),
            clock: Once::new(),
        }
    }
}

impl Keeper {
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

    fn change(&self, change: impl FnOnce(&mut Table, Instant)) {
        let mut table = self.table();
        let before = table.next_wake();
        change(&mut table, Instant::now());
        if table.next_wake() != before {
            self.changed.notify_one();
        }
    }

    async fn keep_time(self: Arc<Self>) {
        loop {
            let wake = self.table().next_wake();
            tokio::select! {
                Some(()) = OptionFuture::from(wake.map(sleep_until)) => {
                    self.table().advance(Instant::now());
                }
                () = self.changed.notified() => {}
            }
        }
    }
}
