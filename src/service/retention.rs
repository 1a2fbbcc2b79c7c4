//! Deletes the jobs and checks that are too old to keep.

use std::time::Duration;

use tokio::time::sleep;

use super::Service;

/// Between two looks that find nothing.
const SWEEP_PAUSE: Duration = Duration::from_mins(10);

impl Service {
    /// Until the service stops.
    pub(super) async fn sweep(&self) -> Option<()> {
        let keep = self.keep?;
        loop {
            let more = self.persist(|| self.store.delete_old(keep)).await?;
            let pause = sleep(if more { Duration::ZERO } else { SWEEP_PAUSE });
            self.stopping.run_until_cancelled(pause).await?;
        }
    }
}
