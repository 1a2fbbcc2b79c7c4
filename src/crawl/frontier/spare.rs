//! Takes waiting requests out of the frontier, for another worker to fetch.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use tokio::time::Instant;

use super::{Frontier, Ticket};

/// The search ends once it has met this many that must stay.
const MOST_PASSED_OVER: usize = 256;

impl Frontier {
    /// Up to `most` requests that have not been begun, the highest priorities first and the sites
    /// in turn, whatever their pace.
    pub fn spare(
        &mut self,
        most: usize,
        now: Instant,
        fits: impl Fn(&Ticket) -> bool,
    ) -> Vec<Ticket> {
        let heads = (self.sites.iter().enumerate())
            .filter_map(|(id, site)| Some((site.front()?.request.priority, Reverse(0), id)));
        let mut heads: BinaryHeap<_> = heads.collect();
        let (mut taken, mut staying) = (Vec::new(), Vec::new());
        while taken.len() < most
            && staying.len() < MOST_PASSED_OVER
            && let Some((_, Reverse(turns), id)) = heads.pop()
            && let Some(ticket) = self.skip(id, now)
        {
            match ticket.may_spill() && fits(&ticket) {
                true => taken.push(ticket),
                false => staying.push((id, ticket)),
            }
            if let Some(next) = self.sites[id].front() {
                heads.push((next.request.priority, Reverse(turns + 1), id));
            }
        }
        for (id, ticket) in staying.into_iter().rev() {
            self.push_first(id, ticket, now);
        }
        taken
    }

    /// Takes back a request that was spared, ahead of its equals.
    pub fn push_back_again(&mut self, ticket: Ticket, now: Instant) {
        let id = self.site_of(&ticket);
        self.push_first(id, ticket, now);
    }

    fn push_first(&mut self, id: usize, ticket: Ticket, now: Instant) {
        self.len += 1;
        self.sites[id].len += 1;
        let lane = self.sites[id].queue.entry(Reverse(ticket.request.priority));
        lane.or_default().push_front(ticket);
        self.feed(id);
        self.place(id, now);
    }
}
