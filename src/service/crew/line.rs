//! What joins a hand to its job's own attempt: channels on one node, and the database between two.
//!
//! Letters arrive once and in order. Either end may close the line, and that is how it leaves.

use std::time::Duration;

use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::time::timeout;

use crate::crawl::Letter;
use crate::service::Service;
use crate::store::{SeatId, Way};

/// In case the news of a letter is lost.
pub const POLL_PAUSE: Duration = Duration::from_secs(3);
const MOST_IN_A_ROW: usize = 8;

/// One end. The engines bound what is on its way, by waiting for answers.
pub struct Line {
    pub to: UnboundedSender<Letter>,
    pub from: UnboundedReceiver<Letter>,
}

impl Line {
    pub fn pair() -> (Line, Line) {
        let ((to, far_from), (far_to, from)) = (unbounded_channel(), unbounded_channel());
        let far = Line {
            to: far_to,
            from: far_from,
        };
        (Line { to, from }, far)
    }
}

impl Service {
    /// Stands for the end that is on another node. `way` is that of what this node sends.
    pub(super) async fn bridge(&self, seat: SeatId, way: Way, line: Line) -> Option<()> {
        let Line { to, mut from } = line;
        let send = async {
            let (mut letters, mut number) = (Vec::new(), 0);
            while from.recv_many(&mut letters, MOST_IN_A_ROW).await > 0 {
                number += 1;
                let post = || self.store.post(seat, way, number, &letters);
                self.persist(post).await?;
                letters.clear();
            }
            Some(())
        };
        let receive = async {
            let (mut bell, mut number) = (self.news.watch(&way.back().bell(seat)), 0);
            loop {
                let collect = self.persist(|| self.store.collect(seat, way.back(), number));
                let collected = collect.await??;
                number = collected.number;
                (collected.letters.into_iter()).for_each(|letter| _ = to.send(letter));
                if collected.is_last {
                    return Some(());
                }
                let _ = timeout(POLL_PAUSE, bell.changed()).await;
            }
        };
        tokio::select! {
            sent = send => sent,
            received = receive => received,
        }
    }
}
