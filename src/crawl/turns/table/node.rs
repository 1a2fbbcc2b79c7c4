//! What a table does beside, when it is one node's of a cluster.

use std::collections::BTreeSet;
use std::time::Duration;

use tokio::time::Instant;

use super::{Key, Table};
use crate::crawl::turns::ledger::Ledger;
use crate::crawl::turns::share::{Asking, Clock, Deal, Share};
use crate::crawl::turns::{Deadline, Word};

#[derive(Default)]
pub struct Node {
    /// New at each start, so that what a dead process held is never taken for ours.
    number: u64,
    reviews: BTreeSet<(Instant, [u64; 2])>,
    /// The windows in the round that is under way, and whether their ledgers are being written.
    round: Vec<Key>,
    is_writing: bool,
    /// Those that the other nodes have yet to hear of, and their ends.
    pub(super) rests: Vec<(String, Instant)>,
    is_leaving: bool,
}

impl Table {
    /// Call it before any `join`.
    pub fn become_node(&mut self, number: u64) {
        self.node = Some(Node {
            number,
            ..Node::default()
        });
    }

    pub fn next_round(&self, now: Instant) -> Option<Instant> {
        let node = self.node.as_ref()?;
        let review = node.reviews.first().map(|first| first.0);
        node.rests.first().map(|_| now).or(review)
    }

    pub fn is_leaving(&self) -> bool {
        self.node.as_ref().is_some_and(|node| node.is_leaving)
    }

    pub fn leave_cluster(&mut self, now: Instant) {
        let links = Vec::from_iter(self.links.keys().copied());
        links.into_iter().for_each(|link| self.part(link, now));
        if let Some(node) = &mut self.node {
            node.is_leaving = true;
            let keys = Vec::from_iter(node.reviews.iter().map(|review| review.1.into()));
            let number = node.number;
            self.call_for(number, &keys, now);
        }
    }

    /// Has those of these windows reviewed at once that the node has a part in, if it is the one meant.
    pub fn call_for(&mut self, number: u64, keys: &[Key], now: Instant) {
        if self.node.as_ref().is_none_or(|node| node.number != number) {
            return;
        }
        for key in keys {
            if let Some(share) = self.share(*key).filter(|share| share.due.is_some()) {
                share.is_called = true;
                self.stirred.push(*key);
            }
        }
        self.advance(now);
    }

    pub fn unshared_rests(&self, now: Instant) -> Vec<(String, Duration)> {
        let rests = self.node.iter().flat_map(|node| &node.rests);
        (rests.map(|(site, until)| (site.clone(), *until - now))).collect()
    }

    pub fn shared_rests(&mut self, count: usize) {
        (self.node.iter_mut()).for_each(|node| drop(node.rests.drain(..count)));
    }

    /// The windows that are due by this time. They stay due until the round is closed.
    pub fn open_round(&mut self, by: Instant, most: usize) -> Vec<Key> {
        let Some(node) = &mut self.node else {
            return Vec::new();
        };
        let due = node.reviews.iter().take_while(|review| review.0 <= by);
        let keys = Vec::from_iter(due.take(most).map(|review| Key::from(review.1)));
        (node.round, node.is_writing) = (keys.clone(), false);
        for key in &keys {
            self.share(*key)
                .into_iter()
                .for_each(|share| share.is_called = false);
        }
        keys
    }

    pub fn review(
        &mut self,
        key: Key,
        ledger: &mut Ledger,
        clock: Clock,
        now: Instant,
    ) -> Option<Deal> {
        let (node, window) = (self.node.as_mut()?, self.windows.get(&key)?);
        node.is_writing = true;
        let booked = window
            .bookings
            .iter()
            .filter_map(|it| self.bookings.get(it));
        let booked_since = (booked.clone().filter_map(|id| self.turns.get(id))).map(|it| it.asked);
        let asks = window.firsts().chain(booked.copied());
        let limits = asks
            .filter_map(|id| self.turns.get(&id))
            .flat_map(|ask| &ask.limits);
        let asked = limits.filter(|limit| limit.0 == key).map(|limit| limit.1);
        let mut rates = Vec::new();
        for rate in asked.chain(window.binding(|crawl| self.crawls.contains(crawl), now)) {
            if !rates.contains(&rate) {
                rates.push(rate);
            }
        }
        let asking = Asking {
            node: node.number,
            rates,
            booked_since: booked_since.min(),
            is_leaving: node.is_leaving,
        };
        (self.windows.get_mut(&key)?).review(ledger, asking, clock, now)
    }

    /// Ends the round with the deals whose ledgers were written. The rest are made again.
    pub fn close_round(&mut self, deals: Vec<(Key, Deal)>, now: Instant) {
        let Some(node) = &mut self.node else { return };
        let mut round = std::mem::take(&mut node.round);
        for (key, deal) in deals {
            round.retain(|other| *other != key);
            self.window(key).close(deal);
            self.renew(key);
            self.stirred.push(key);
        }
        for key in round {
            self.share(key)
                .into_iter()
                .for_each(|share| share.is_called = true);
            self.stirred.push(key);
        }
        self.advance(now);
    }

    fn renew(&mut self, key: Key) -> Option<()> {
        let share = self.windows.get_mut(&key)?.share.as_mut()?;
        share.kept.retain(|id| self.turns.contains_key(id));
        let until = share.good_until()?;
        for (crawl, ask) in share.kept.clone() {
            self.tell(crawl, Word::Renewal((crawl.1, ask), Deadline::at(until)));
        }
        Some(())
    }

    /// Ends a round that failed.
    pub fn doubt(&mut self, now: Instant) {
        let written = self.node.as_ref().filter(|node| node.is_writing);
        for key in written.map(|node| node.round.clone()).unwrap_or_default() {
            self.share(key).into_iter().for_each(Share::doubt);
        }
        self.close_round(Vec::new(), now);
    }

    /// For after any change to the window.
    pub(super) fn plan_review(&mut self, key: Key, now: Instant) -> Option<()> {
        let (node, window) = (self.node.as_mut()?, self.windows.get_mut(&key)?);
        let due = window.review_at(now);
        let share = window.share.as_mut()?;
        // One that is due keeps its place, so that a busy node puts none off for ever, and one in a
        // round is not swept away.
        let is_kept =
            |old: Instant| due.map_or(node.round.contains(&key), |new| old <= new && new <= now);
        if share.due.is_some_and(is_kept) && !node.round.is_empty() {
            return None;
        }
        if let Some(old) = std::mem::replace(&mut share.due, due) {
            node.reviews.remove(&(old, key.into()));
        }
        node.reviews.extend(due.map(|due| (due, key.into())));
        Some(())
    }

    fn share(&mut self, key: Key) -> Option<&mut Share> {
        self.windows.get_mut(&key)?.share.as_deref_mut()
    }
}
