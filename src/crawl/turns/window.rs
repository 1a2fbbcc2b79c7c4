//! One subject's recent requests, and the crawls that wait to send it more.

use std::cmp::Reverse;
use std::collections::{BTreeSet, VecDeque};
use std::time::Duration;

use foldhash::HashMap;
use tokio::time::Instant;

use super::share::Share;
use crate::model::Rate;

/// About the time that a crawl needs to ask again. One with many asks waits this long between two
/// turns of a shared limit, or it would take a whole burst while the others were on their way.
pub const BREATH: Duration = Duration::from_millis(1);

/// A link, and a crawl on it.
pub type CrawlId = (u64, u64);

/// When an ask is to have its turn, and a number that tells equals apart.
pub type Booking = (Instant, u64);

#[derive(Default)]
pub struct Window {
    pub(super) spent: VecDeque<Instant>,
    /// Turns granted and not yet spent.
    pub(super) out: u32,
    /// The largest count and period stated so far, beyond which `spent` is of no use.
    pub(super) most: usize,
    pub(super) longest: Duration,
    /// Crawls may state different rates. Each binds them all, until this time or its crawl's end.
    in_force: Vec<(Rate, CrawlId, Instant)>,
    last_grant: Option<(CrawlId, Instant)>,
    shared_until: Option<Instant>,
    /// Crawls take turns, the urgent ones first.
    pub(super) lines: [VecDeque<CrawlId>; 2],
    asks: HashMap<CrawlId, Asks>,
    /// Each keeps a place free, from one period before its time.
    pub bookings: BTreeSet<Booking>,
    /// When the first in line is to be looked at again.
    pub wake: Option<Instant>,
    /// In a cluster, the part of the limit that this node has.
    pub share: Option<Box<Share>>,
}

/// One crawl's, and when it went to the back of the line.
type Asks = (BTreeSet<(Reverse<i32>, u64)>, Instant);

impl Window {
    pub fn enqueue(
        &mut self,
        (crawl, ask): (CrawlId, u64),
        priority: i32,
        is_urgent: bool,
        now: Instant,
    ) {
        let (asks, _) = self.asks.entry(crawl).or_insert((BTreeSet::new(), now));
        if asks.is_empty() {
            self.lines[usize::from(!is_urgent)].push_back(crawl);
        }
        asks.insert((Reverse(priority), ask));
    }

    pub fn first(&self) -> Option<(CrawlId, u64)> {
        self.firsts().next()
    }

    /// The first ask of each crawl, in the order of their turns.
    pub fn firsts(&self) -> impl Iterator<Item = (CrawlId, u64)> {
        let crawls = self.lines.iter().flatten();
        crawls.filter_map(|crawl| Some((*crawl, self.asks.get(crawl)?.0.first()?.1)))
    }

    pub fn waiting_since(&self) -> Option<Instant> {
        Some(self.asks.get(&self.first()?.0)?.1)
    }

    pub fn pop_first(&mut self, now: Instant) -> Option<()> {
        self.touch(now);
        let line = self.lines.iter_mut().find(|line| !line.is_empty())?;
        let crawl = line.pop_front()?;
        let (asks, since) = self.asks.get_mut(&crawl)?;
        *since = now;
        asks.pop_first();
        if asks.is_empty() {
            self.asks.remove(&crawl);
        } else {
            line.push_back(crawl);
        }
        Some(())
    }

    pub fn dismiss(&mut self, crawl: CrawlId) {
        if self.asks.remove(&crawl).is_some() {
            (self.lines.iter_mut()).for_each(|line| line.retain(|other| *other != crawl));
        }
    }

    /// When the crawl may have a turn; `None` while that depends on turns that are out or booked.
    pub fn free_at(
        &self,
        crawl: CrawlId,
        own: Rate,
        booking: Option<Booking>,
        is_alive: impl Fn(&CrawlId) -> bool,
        now: Instant,
    ) -> Option<Instant> {
        let room_at = |rate| self.room_at(rate, booking, now);
        let time = match &self.share {
            Some(share) => share.outlook(share.rate(own, now).and_then(room_at), now)?,
            None => (self.binding(is_alive, now).chain([own]))
                .try_fold(now, |time, rate| Some(time.max(room_at(rate)?)))?,
        };
        let is_shared = self.shared_until.is_some_and(|until| until > now);
        Some(match self.last_grant {
            Some((last, at))
                if last == crawl && is_shared && own.period / own.count > 4 * BREATH =>
            {
                time.max(at + BREATH)
            }
            _ => time,
        })
    }

    /// The rates that crawls have stated, and that hold for all.
    pub fn binding(
        &self,
        is_alive: impl Fn(&CrawlId) -> bool,
        now: Instant,
    ) -> impl Iterator<Item = Rate> {
        (self.in_force.iter())
            .filter(move |(_, stater, until)| (*until > now || self.out > 0) && is_alive(stater))
            .map(|stated| stated.0)
    }

    /// When one rate has a place that is neither out nor kept for an earlier booking.
    pub fn room_at(&self, rate: Rate, booking: Option<Booking>, now: Instant) -> Option<Instant> {
        let ahead = (self.bookings.iter()).take_while(|other| {
            other.0 <= now + rate.period && booking.is_none_or(|own| **other < own)
        });
        let ahead = ahead.take(rate.count as usize).count() as u32;
        let room = rate.count.checked_sub(self.out + ahead + 1)? as usize;
        let spent = self.spent.iter().nth_back(room);
        Some(spent.map_or(now, |spent| now.max(*spent + rate.period)))
    }

    pub fn grant(&mut self, crawl: CrawlId, rate: Rate, now: Instant) {
        (self.share.iter_mut()).for_each(|share| share.granted(now));
        self.out += 1;
        if self.last_grant.is_some_and(|last| last.0 != crawl) {
            self.shared_until = Some(now + 2 * rate.period);
        }
        self.last_grant = Some((crawl, now));
        self.state(crawl, rate, now);
    }

    pub fn spend(&mut self, crawl: CrawlId, rate: Rate, now: Instant) {
        self.refund(now);
        self.state(crawl, rate, now);
        self.count(rate, now);
    }

    /// Counts a request that arrived at this time.
    pub fn count(&mut self, rate: Rate, time: Instant) {
        self.widen(rate);
        let time = self.spent.back().map_or(time, |last| time.max(*last));
        self.spent.push_back(time);
        while self.spent.len() > self.most || self.spent[0] + self.longest < time {
            self.spent.pop_front();
        }
    }

    /// What `count` would make it again from.
    pub fn counted(&self, now: Instant) -> impl Iterator<Item = (Rate, Instant)> {
        let (count, period) = (self.most as u32, self.longest);
        let recent = self.spent.iter().filter(move |time| **time + period > now);
        recent.map(move |time| (Rate { count, period }, *time))
    }

    pub fn refund(&mut self, now: Instant) {
        self.out -= 1;
        self.touch(now);
    }

    fn touch(&mut self, now: Instant) {
        (self.share.iter_mut()).for_each(|share| share.touched = Some(now));
    }

    fn state(&mut self, crawl: CrawlId, rate: Rate, now: Instant) {
        self.widen(rate);
        (self.in_force).retain(|(other, _, until)| *other != rate && *until > now);
        self.in_force.push((rate, crawl, now + rate.period));
    }

    pub fn widen(&mut self, rate: Rate) {
        self.most = self.most.max(rate.count as usize);
        self.longest = self.longest.max(rate.period);
    }

    /// From when it could be forgotten, unless it is in use.
    pub fn expiry(&self, now: Instant) -> Option<Instant> {
        let last = self.spent.back().map_or(now, |last| *last + self.longest);
        let is_idle = self.out == 0 && self.asks.is_empty() && self.bookings.is_empty();
        (is_idle && self.share.as_ref().is_none_or(|share| share.due.is_none())).then_some(last)
    }
}
