//! Turns for requests that are in no site's queue: robots.txt, and what a rendered page asks for.

use std::time::Duration;

use tokio::sync::mpsc;
use tokio::time::{Instant, sleep_until};

use super::{Ask, Permit, Subject, Want};
use crate::crawl::Engine;
use crate::crawl::outlet::Event;
use crate::model::Rate;

/// A longer `min_delay` is this one to other crawls.
const LONGEST_DELAY: Duration = Duration::from_secs(366 * 86_400);

/// What a crawl has stated.
#[derive(Clone)]
pub struct Aside {
    pub engine: Engine,
    pub spider: Option<(Subject, Rate)>,
    /// For each site.
    pub delay: Duration,
    pub is_urgent: bool,
}

/// Withdraws an ask that is still open when it is dropped.
pub struct Asker<'a>(&'a Engine, u64);

impl Drop for Asker<'_> {
    fn drop(&mut self) {
        self.0.0.turns.leave(self.1);
    }
}

/// Those that bind a request to the site.
pub fn limits(
    site: &str,
    delay: Duration,
    spider: &Option<(Subject, Rate)>,
) -> Vec<(Subject, Rate)> {
    let (count, period) = (1, delay.min(LONGEST_DELAY));
    let of_site = (!delay.is_zero()).then(|| (Subject::Site(site.into()), Rate { count, period }));
    of_site.into_iter().chain(spider.clone()).collect()
}

impl Aside {
    pub fn may_wait(&self, site: &str) -> bool {
        let rest = self.engine.0.turns.rest_of(site, Instant::now());
        self.spider.is_some() || !self.delay.is_zero() || rest.is_some()
    }

    pub async fn permit(&self, site: &str) -> (Permit, Option<Asker<'_>>) {
        let turns = &self.engine.0.turns;
        if let Some(until) = turns.rest_of(site, Instant::now()) {
            sleep_until(until).await;
        }
        let limits = limits(site, self.delay, &self.spider);
        let Some(period) = limits.iter().map(|limit| limit.1.period).min() else {
            return (Permit::default(), None);
        };
        let asker = Asker(&self.engine, turns.number());
        let ask = || Ask {
            limits: limits.clone(),
            is_urgent: self.is_urgent,
            priority: i32::MAX,
        };
        let (site, url) = (None, None);
        let turn = loop {
            let (sender, mut events) = mpsc::unbounded_channel();
            turns.ask(asker.1, ask(), Want { site, url }, sender);
            match events.recv().await {
                Some(Event::Turn(_, Some(turn))) if turn.has_lapsed() => {}
                Some(Event::Turn(_, turn)) => break turn,
                _ => break None,
            }
        };
        (Permit::new(Vec::from_iter(turn), period, None), Some(asker))
    }
}
