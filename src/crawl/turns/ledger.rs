//! One subject's limit as a cluster's database holds it. It has no clock and does no I/O.
//!
//! A limit of so many requests is as many places, each free again a period after its last use. A
//! place is either here, with the time of that use, or lent to one node, which uses it over and
//! over. What a node did with its places before it fell silent is unknown, so they count as used
//! at the end of its lease.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::crawl::agenda::{Micros, micros};
use crate::model::Rate;

/// With more places than this, times are rounded up to a thousandth of the period, so that a
/// ledger stays a few kilobytes however large its limit.
const MOST_EXACT: u32 = 256;

#[derive(Default, Serialize, Deserialize)]
pub struct Ledger {
    /// How many of the places that are here were last used at each time.
    used: BTreeMap<Micros, u32>,
    /// The longest period stated so far, beyond which `used` is of no use.
    longest: Micros,
    pub members: Vec<Member>,
}

/// A node that has use for the limit.
#[derive(Serialize, Deserialize)]
pub struct Member {
    pub node: u64,
    pub until: Micros,
    pub held: u32,
    pub wish: Wish,
}

#[derive(Serialize, Deserialize)]
pub struct Wish {
    /// Those that its crawls state.
    pub rates: Vec<Rate>,
    pub places: u32,
    pub crawls: u32,
    pub need: Need,
    /// How many asks have that need, and since when the first has waited.
    pub asks: u32,
    pub since: Micros,
}

/// Why a node waits, the most pressing first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Need {
    Caller,
    /// All nodes rank these alike in every limit, so no two can each hold what the other lacks.
    Booking,
    Job,
    Nothing,
}

/// One rate that keeps to all of them.
pub fn strictest(rates: impl Iterator<Item = Rate> + Clone) -> Option<Rate> {
    let count = rates.clone().map(|rate| rate.count).min()?;
    let period = rates.map(|rate| rate.period / (rate.count / count)).max()?;
    Some(Rate { count, period })
}

impl Ledger {
    /// Takes the node out, and those whose leases have ended. Gives the places that it holds.
    pub fn withdraw(&mut self, node: u64, now: Micros) -> Option<u32> {
        let mut held = None;
        let is_out = |one: &mut Member| one.node == node || one.until < now;
        for member in self.members.extract_if(.., is_out) {
            if member.node == node {
                held = Some(member.held);
            } else if member.held > 0 {
                *self.used.entry(member.until).or_default() += member.held;
            }
        }
        self.used = self.used.split_off(&now.saturating_sub(self.longest));
        held
    }

    pub fn widen(&mut self, rate: Rate) {
        self.longest = self.longest.max(micros(rate.period));
    }

    /// Takes in a place that was last used at this time.
    pub fn put(&mut self, time: Micros, rate: Rate) {
        let grain = match rate.count {
            ..=MOST_EXACT => 1,
            _ => (micros(rate.period) / 1000).max(1),
        };
        self.widen(rate);
        *self.used.entry(time.next_multiple_of(grain)).or_default() += 1;
    }

    /// Takes out a place that `places` has shown.
    pub fn take(&mut self, time: Micros) {
        if let Some(count) = self.used.get_mut(&time) {
            *count -= 1;
            if *count == 0 {
                self.used.remove(&time);
            }
        }
    }

    /// How many of the places that are here were last used when, the earliest first. Zero is never.
    pub fn places(&self, rate: Rate) -> Vec<(Micros, u32)> {
        let mut room = rate.count.saturating_sub(self.lent());
        let mut places = Vec::new();
        for (time, count) in self.used.iter().rev().chain([(&0, &u32::MAX)]) {
            let count = room.min(*count);
            places.extend((count > 0).then_some((*time, count)));
            room -= count;
        }
        places.reverse();
        places
    }

    pub fn lent(&self) -> u32 {
        self.members.iter().map(|member| member.held).sum()
    }

    /// Each member's share of so many places. Crawls get equal parts, as far as they can use them,
    /// and an odd place goes to the one that has waited longest.
    pub fn shares(&self, places: u32) -> Vec<u32> {
        let mut shares = vec![0; self.members.len()];
        for _ in 0..places {
            let claims = self.members.iter().zip(&mut shares);
            let open = claims.filter(|(member, share)| **share < member.wish.places);
            let next = open.min_by_key(|(Member { wish, node, .. }, share)| {
                let is_pressing = **share < wish.asks && wish.need < Need::Job;
                let need = if is_pressing { wish.need } else { Need::Job };
                let each = (u64::from(**share) << 16) / u64::from(wish.crawls.max(1));
                (need, each, wish.since, *node)
            });
            let Some((_, share)) = next else { break };
            *share += 1;
        }
        shares
    }

    /// From when it says nothing that an empty one does not.
    pub fn expiry(&self) -> Micros {
        let leases = self.members.iter().map(|member| member.until);
        let last = leases.chain(self.used.keys().next_back().copied()).max();
        last.unwrap_or(0).saturating_add(self.longest)
    }
}
