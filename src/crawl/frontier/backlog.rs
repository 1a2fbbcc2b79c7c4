//! Keeps the end of a long queue in the journal alone.
//!
//! Of a spilled request only its priority and id stay here. Each site keeps the head of its own
//! queue in memory and asks for more before that runs out, so spilling changes neither whose turn
//! it is nor which request a site sends next. A site with a backlog always has requests in memory
//! that go before it, or some on their way back.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};
use std::ops::RangeInclusive;

use tokio::time::Instant;

use super::{Frontier, SiteId, Ticket};
use crate::model::Stored;

/// With this many requests in memory, all but `KEPT` spill. Sites share those equally.
const MOST: usize = if cfg!(test) { 300 } else { 30_000 };
const KEPT: usize = MOST / 3;
/// However many sites there are, each keeps this many.
const LEAST: usize = 2;

/// One site's spilled requests.
#[derive(Default)]
pub struct Backlog {
    requests: BinaryHeap<(i32, Reverse<u64>)>,
    /// How many have been asked for, and the highest priority among them.
    coming: usize,
    best_coming: i32,
    /// The site would send one of those next, if it were here.
    dry: bool,
    /// How many to ask for at once, for a site that has outrun its equal share.
    appetite: usize,
}

/// The sum of the backlogs.
#[derive(Default)]
pub struct Spill {
    /// Those asked for included.
    pub len: usize,
    wanted: BTreeMap<u64, SiteId>,
    sites: usize,
    dry_sites: usize,
    /// The fewest requests in memory since the last spill.
    low: usize,
}

impl Ticket {
    /// Whether its entry in the journal says all that there is to say.
    pub(super) fn may_spill(&self) -> bool {
        let stored = &self.request.details().carried.stored;
        let is_new = self.trail.is_none() && self.retries == 0 && !self.steered;
        is_new && !matches!(stored, Stored::Impossible(_))
    }
}

impl Spill {
    fn add(&mut self, backlog: &mut Backlog, priority: i32, id: u64) {
        self.len += 1;
        self.sites += usize::from(backlog.requests.is_empty());
        backlog.requests.push((priority, Reverse(id)));
    }
}

impl Frontier {
    /// Takes a new request that the journal has too.
    pub fn push_or_spill(&mut self, ticket: Ticket, now: Instant) {
        let (site, priority) = (self.site_of(&ticket), ticket.request.priority);
        let backlog = &mut self.sites[site].backlog;
        match backlog.requests.peek() {
            Some(&(best, _)) if priority <= best && ticket.may_spill() && !ticket.was_due() => {
                self.spill.add(backlog, priority, ticket.id);
            }
            _ => {
                self.push_to(site, ticket, now);
                self.spill_if_full();
            }
        }
    }

    /// Takes a request of an earlier attempt. `settle` must follow the last one.
    pub fn push_spilled(&mut self, site: &str, priority: i32, id: u64) {
        let site = self.site_named(site);
        self.spill.add(&mut self.sites[site].backlog, priority, id);
    }

    /// Forgets the spilled requests that are finished, and asks for the first of the others.
    pub fn settle(&mut self, is_finished: impl Fn(u64) -> bool) {
        (self.spill.len, self.spill.sites) = (0, 0);
        for site in &mut self.sites {
            let requests = &mut site.backlog.requests;
            requests.retain(|(_, id)| !is_finished(id.0));
            requests.shrink_to_fit();
            self.spill.len += requests.len();
            self.spill.sites += usize::from(!requests.is_empty());
        }
        let share = KEPT / self.spill.sites.max(1);
        (0..self.sites.len()).for_each(|site| self.feed_with(site, share));
    }

    /// The ids of the spilled requests that are needed back, and who needs them.
    pub fn wanted(&self) -> &BTreeMap<u64, SiteId> {
        &self.spill.wanted
    }

    /// Whether a site waits for them.
    pub fn is_dry(&self) -> bool {
        self.spill.dry_sites > 0
    }

    /// The wanted ids in the range, in order. Each must be given to `restore`.
    pub fn take_wanted(&mut self, ids: RangeInclusive<u64>) -> Vec<(u64, SiteId)> {
        self.spill.wanted.extract_if(ids, |_, _| true).collect()
    }

    pub fn restore(&mut self, site: SiteId, ticket: Ticket, now: Instant) {
        self.spill.len -= 1;
        self.sites[site].backlog.coming -= 1;
        self.push(ticket, now);
        self.feed(site);
        self.spill_if_full();
    }

    /// Asks for more of the site's backlog, if it is time to.
    pub(super) fn feed(&mut self, site: SiteId) {
        let backlog = &self.sites[site].backlog;
        if backlog.dry || backlog.coming > 0 || !backlog.requests.is_empty() {
            self.feed_with(site, KEPT / self.spill.sites.max(1));
        }
    }

    fn feed_with(&mut self, id: SiteId, share: usize) {
        let (site, spill) = (&mut self.sites[id], &mut self.spill);
        let front = site.front().map(|ticket| ticket.request.priority);
        let backlog = &mut site.backlog;
        let portion = share.max(LEAST).max(backlog.appetite);
        if let Some(&(best, _)) = backlog.requests.peek()
            && backlog.coming == 0
            && (site.len <= portion / 2 || front < Some(best))
        {
            backlog.best_coming = best;
            backlog.coming = portion.min(backlog.requests.len());
            let next = std::iter::from_fn(|| backlog.requests.pop());
            spill
                .wanted
                .extend(next.take(portion).map(|(_, request)| (request.0, id)));
            if backlog.requests.is_empty() {
                backlog.requests.shrink_to_fit();
                spill.sites -= 1;
            }
        }
        let dry = backlog.coming > 0 && front < Some(backlog.best_coming);
        if dry && !backlog.dry {
            backlog.appetite = (2 * portion).min(KEPT);
        }
        spill.dry_sites = spill.dry_sites + usize::from(dry) - usize::from(backlog.dry);
        backlog.dry = dry;
    }

    fn spill_if_full(&mut self) {
        // What cannot spill is looked through again only once it has doubled.
        self.spill.low = self.spill.low.min(self.len);
        if self.len < MOST.max(2 * self.spill.low) {
            return;
        }
        let crowded = self.sites.iter().filter(|site| site.len > LEAST).count();
        let share = (KEPT / crowded.max(1)).max(LEAST);
        for site in &mut self.sites {
            site.backlog.appetite = 0;
            if site.len <= share {
                continue;
            }
            self.len -= std::mem::take(&mut site.len);
            for (priority, mut lane) in std::mem::take(&mut site.queue) {
                while let Some(ticket) = lane.pop_front() {
                    if site.len >= share && ticket.may_spill() {
                        self.spill.add(&mut site.backlog, priority.0, ticket.id);
                    } else {
                        site.len += 1;
                        site.queue.entry(priority).or_default().push_back(ticket);
                    }
                }
            }
            self.len += site.len;
        }
        self.spill.low = self.len;
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;
    use std::sync::Arc;

    use super::*;
    use crate::model::{Request, Settings};

    /// A frontier that spills, beside one that does not.
    struct Pair {
        spilling: Frontier,
        whole: Frontier,
        journal: BTreeMap<u64, Request>,
        now: Instant,
    }

    impl Pair {
        fn new() -> Pair {
            let settings = Arc::new(Settings {
                throttle: false,
                ..Settings::default()
            });
            Pair {
                spilling: Frontier::new(settings.clone()),
                whole: Frontier::new(settings),
                journal: BTreeMap::new(),
                now: Instant::now(),
            }
        }

        fn push(&mut self, site: u64, priority: i32, storable: bool) {
            let id = self.journal.len() as u64;
            let mut request = Request::get(format!("http://s{site}.test/{id}").parse().unwrap());
            request.priority = priority;
            if !storable {
                request.details_mut().carried.stored = Stored::Impossible(String::new());
            }
            let ticket = || Ticket::new(id, request.clone());
            self.spilling.push_or_spill(ticket(), self.now);
            self.whole.push(ticket(), self.now);
            self.journal.insert(id, request);
        }

        fn reread(&mut self) {
            for (id, site) in self.spilling.take_wanted(0..=u64::MAX) {
                let ticket = Ticket::new(id, self.journal[&id].clone());
                assert!(ticket.may_spill());
                self.spilling.restore(site, ticket, self.now);
            }
        }

        /// The site and priority that both send next.
        fn send(&mut self) -> Option<(SiteId, i32)> {
            self.reread();
            let [spilling, whole] = [&mut self.spilling, &mut self.whole].map(|frontier| {
                let site = frontier.next(self.now)?.0;
                let ticket = frontier.send(site, self.now)?;
                frontier.release(site, self.now, |_| {});
                Some((site, ticket.request.priority))
            });
            assert_eq!(spilling, whole);
            assert_eq!(self.spilling.len(), self.whole.len());
            whole
        }

        fn drain(&mut self) {
            while self.send().is_some() {}
            assert_eq!(self.spilling.len(), 0);
            assert!(!self.spilling.is_dry());
        }
    }

    #[test]
    fn spilling_changes_neither_turns_nor_priorities_and_bounds_what_is_held() {
        let priorities: [fn(i32) -> i32; 4] = [|_| 0, |n| n, |n| -n, |n| n * 7919 % 5];
        for (sites, priority) in [1, 2, 20]
            .into_iter()
            .flat_map(|n| priorities.map(|p| (n, p)))
        {
            let (mut pair, mut random) = (Pair::new(), fastrand::Rng::with_seed(sites));
            for n in 0..5_000 {
                pair.push(random.u64(..sites), priority(n), true);
                if random.u8(..4) == 0 {
                    pair.send();
                }
                assert!(pair.spilling.len <= MOST);
            }
            assert!(pair.spilling.spill.len > 3_000);
            pair.drain();
        }
    }

    #[test]
    fn requests_that_cannot_be_stored_stay_and_hold_up_no_higher_priority() {
        let mut pair = Pair::new();
        (0..1_000).for_each(|_| pair.push(0, -1, false));
        (0..3_000).for_each(|_| pair.push(0, 0, true));
        assert!(pair.spilling.spill.len > 2_000);
        pair.drain();
    }

    #[test]
    fn a_resumed_queue_asks_first_for_the_head_of_each_site() {
        let mut frontier = Pair::new().spilling;
        (0..5_000).for_each(|id| frontier.push_spilled("a.test", 0, id));
        frontier.push_spilled("a.test", 1, 5_000);
        frontier.push_spilled("b.test", -1, 5_001);
        frontier.settle(|id| id < 1_000);
        assert_eq!(frontier.len(), 4_002);
        let head = (1_000..).take(KEPT / 2 - 1).chain([5_000, 5_001]);
        assert!(frontier.wanted().keys().copied().eq(head));
    }
}
