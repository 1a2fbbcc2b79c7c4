//! Trying again when the database fails: the service's own work always, a caller's after a deadlock.

use std::sync::atomic::Ordering;
use std::time::Duration;

use tokio::time::sleep;

use super::Service;
use crate::store;

/// Between tries while the database is full, locked or out of reach.
pub(super) const RETRY_PAUSE: Duration = Duration::from_secs(1);

const MOST_DEADLOCKS: usize = 3;

/// For a caller's write to many rows, which PostgreSQL locks in the order that it finds them.
pub(super) async fn despite_deadlocks<T, F>(write: impl Fn() -> F) -> store::Result<T>
where
    F: Future<Output = store::Result<T>>,
{
    let mut tries = 0..MOST_DEADLOCKS;
    loop {
        match write().await {
            Err(cause) if cause.is_deadlock() && tries.next().is_some() => {}
            done => return done,
        }
    }
}

impl Service {
    /// Tries until the database does it. `None` if the service stops first.
    pub(super) async fn persist<T, F>(&self, operation: impl Fn() -> F) -> Option<T>
    where
        F: Future<Output = store::Result<T>>,
    {
        let (failing, mut waited) = (&self.failing, false);
        loop {
            match operation().await {
                Ok(done) => {
                    if waited && failing.swap(false, Ordering::Relaxed) {
                        tracing::info!("the database works again, and jobs go on");
                    }
                    return Some(done);
                }
                Err(_) if failing.swap(true, Ordering::Relaxed) => {}
                Err(cause) => tracing::error!("the database failed, and jobs wait: {cause}"),
            }
            waited = true;
            self.stopping
                .run_until_cancelled(sleep(RETRY_PAUSE))
                .await?;
        }
    }

    /// For the outcome of taking work. If it failed, the work may be ours all the same.
    pub(super) fn doubting<T>(&self, taken: store::Result<T>) -> store::Result<T> {
        taken.inspect_err(|_| self.bells.doubts.notify_one())
    }
}
