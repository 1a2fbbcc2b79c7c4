//! The work other than jobs that a node holds: scheduled checks, and deliveries.

use super::nodes::is_live;
use super::{NodeId, Result, Store};

/// By its `seq`, or its number.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Chore {
    Check(i64),
    Delivery(i64),
}

const CHECKS: [&str; 2] = [
    concat!(
        "SELECT seq, holder FROM checks WHERE state = 'running' AND (holder = $1 OR NOT ",
        is_live!("holder"),
        ")"
    ),
    "UPDATE checks SET state = 'pending'
     WHERE seq = $1 AND state = 'running' AND holder IS NOT DISTINCT FROM $2",
];

const DELIVERIES: [&str; 2] = [
    concat!(
        "SELECT number, holder FROM deliveries
         WHERE state = 'pending' AND holder IS NOT NULL AND (holder = $1 OR NOT ",
        is_live!("holder"),
        ")"
    ),
    "UPDATE deliveries SET holder = NULL WHERE number = $1 AND holder = $2",
];

impl Store {
    /// Frees the chores of the nodes that are gone, and those of `own` that it is not doing.
    /// False if there were none.
    pub async fn free_chores(&self, own: NodeId, is_doing: impl Fn(Chore) -> bool) -> Result<bool> {
        let mut freed = false;
        let check: fn(i64) -> Chore = Chore::Check;
        for ([find, free], chore) in [(CHECKS, check), (DELIVERIES, Chore::Delivery)] {
            let found = sqlx::query_as(find).bind(own).fetch_all(&self.readers);
            let mut idle: Vec<(i64, Option<NodeId>)> = found.await?;
            idle.retain(|(key, holder)| *holder != Some(own) || !is_doing(chore(*key)));
            // In one order, since other nodes are doing the same.
            idle.sort_unstable();
            for some in idle.chunks(200) {
                let mut tx = self.begin(0).await?;
                for (key, holder) in some {
                    let free = sqlx::query(free).bind(*key).bind(*holder);
                    free.execute(&mut *tx).await?;
                }
                tx.commit().await?;
                freed = true;
            }
        }
        Ok(freed)
    }
}
