//! The requests that a page makes again and again.
//!
//! Such a request may bring the next part of the page, or may be a poll that never ends. So it does
//! not keep the page from coming to rest, and a page at rest waits for only a few more of them.

use std::time::Duration;

use tokio::time::Instant;

use super::visit::Visit;
use crate::model::Failure;

/// Each time that a page is to settle. The time is on its clock, which a stated limit stops.
const MOST_AWAITED: u32 = 10;
const LEAST_PATIENCE: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct Polls {
    /// By the browser's id, the oldest first. One that we have answered lapses at that time, if the
    /// browser says no more of it.
    open: Vec<(String, Option<Instant>)>,
    /// How many the browser has had its answer to.
    pub ended: u64,
    /// The longest that the site took over a request that was waited for.
    pub slowest: Duration,
}

/// What has been spent on waiting for them.
#[derive(Default)]
pub struct Spent {
    answers: u32,
    time: Duration,
}

impl Polls {
    pub fn asked(&mut self, id: String) {
        self.open.push((id, None));
    }

    pub fn answered(&mut self, id: &str, lapses: Instant) {
        let own = self.open.iter_mut().filter(|it| it.0 == id);
        own.for_each(|it| it.1 = Some(lapses));
    }

    pub fn end(&mut self, id: &str) {
        self.end_all(|it| it.0 == id);
    }

    /// Their document has gone.
    pub fn forget(&mut self) {
        self.open.clear();
    }

    fn end_all(&mut self, has_ended: impl FnMut(&mut (String, Option<Instant>)) -> bool) {
        self.ended += self.open.extract_if(.., has_ended).count() as u64;
    }
}

impl Visit<'_> {
    /// Waits until more than `ended` have ended, if one may. False if the page is to be read now.
    pub async fn await_poll(&mut self, ended: u64, spent: &mut Spent) -> Result<bool, Failure> {
        let patience = LEAST_PATIENCE + self.polls.slowest * MOST_AWAITED;
        let until = self.clock.elapsed() + patience.saturating_sub(spent.time);
        let until = until.min((self.timeout + self.clock.elapsed()) / 2);
        while spent.answers < MOST_AWAITED {
            let (now, began) = (Instant::now(), self.clock.elapsed());
            self.polls.end_all(|it| it.1.is_some_and(|at| at <= now));
            if self.polls.ended > ended {
                spent.answers += 1;
                return Ok(true);
            } else if self.polls.open.is_empty() || began >= until {
                break;
            }
            self.serve().await?;
            spent.time += self.clock.elapsed() - began;
        }
        Ok(false)
    }
}
