//! A node's part of a limit that a cluster shares. It has no clock and does no I/O.
//!
//! The node's window works as on one machine, but with only the places that it has been lent. From
//! time to time it is reviewed against the [`Ledger`]. Places that go back are given up before the
//! ledger is written, and new ones are used only after, so no place is ever in two hands.

use std::collections::VecDeque;
use std::iter::repeat_n;
use std::time::Duration;

use tokio::time::Instant;

use super::ledger::{Ledger, Member, Need, Wish, strictest};
use super::window::{CrawlId, Window};
use crate::crawl::agenda::{Micros, micros};
use crate::model::Rate;

/// A node that is silent for this long has lost its places.
const SILENCE: Duration = Duration::from_secs(6);
/// It stops using them sooner, so that its last requests have arrived by then.
const GOOD_FOR: Duration = Duration::from_secs(4);
const RENEWAL: Duration = Duration::from_secs(1);
/// Between the reviews of a node that holds nothing and expects nothing soon.
const SECOND_LOOK: Duration = Duration::from_secs(5);
/// A place is lent only if it is free within this time, so a long window is never tied up.
const HORIZON: Duration = Duration::from_secs(2);
/// How long a node keeps its places, for each of its crawls, when another node wants them.
const SLICE: Duration = Duration::from_millis(300);
/// The turns of this long show how many places a node has use for.
const MEMORY: Duration = Duration::from_millis(2500);

/// The database's time, which was read between two of ours. Each conversion errs late.
#[derive(Clone, Copy)]
pub struct Clock {
    pub time: Micros,
    pub asked: Instant,
    pub answered: Instant,
}

impl Clock {
    fn theirs(&self, ours: Instant) -> Micros {
        let (after, before) = (micros(ours - self.asked), micros(self.asked - ours));
        (self.time + after + 1).saturating_sub(before)
    }

    fn ours(&self, theirs: Micros) -> Instant {
        let span = Duration::from_micros(theirs.abs_diff(self.time));
        match theirs < self.time {
            true => self.answered.checked_sub(span).unwrap_or(self.answered),
            false => self.answered + span,
        }
    }
}

#[derive(Default)]
pub struct Share {
    /// Their last uses are the newest of the window's `spent`, but for those that are out.
    held: u32,
    /// Fewer, while some that are owed to another node are out.
    usable: u32,
    /// The last uses of places that were given up, until the ledger is known to have them.
    returning: Vec<Option<Instant>>,
    grants: VecDeque<Instant>,
    /// The turns of URLs that are out, which last for as long as the places do.
    pub kept: Vec<(CrawlId, u64)>,
    /// When an ask last left the line, or a turn ended.
    pub touched: Option<Instant>,
    /// `None` while the node is not in the ledger.
    terms: Option<Terms>,
    /// The ledger has news for us, or we have for it.
    pub is_called: bool,
    /// When it is to be reviewed.
    pub due: Option<Instant>,
}

/// What a review came to.
struct Terms {
    made: Instant,
    /// Those that were stated here, and the one that keeps to every node's.
    rates: Vec<Rate>,
    rate: Rate,
    need: Need,
    waiting: u32,
    could_have_more: bool,
    is_contested: bool,
    /// When the next place is free, if that is far off for every node.
    next_free: Option<Instant>,
}

/// A review that holds once its ledger has been written.
pub struct Deal {
    terms: Option<Terms>,
    lent: Vec<Option<Instant>>,
    share: u32,
    /// The other nodes that should look at the ledger.
    pub concerns: Vec<u64>,
}

/// What the table knows of a window's asks and crawls.
pub struct Asking {
    pub node: u64,
    pub rates: Vec<Rate>,
    /// When the oldest of the asks with a booking was made.
    pub booked_since: Option<Instant>,
    pub is_leaving: bool,
}

impl Share {
    pub fn good_until(&self) -> Option<Instant> {
        self.terms.as_ref().map(|terms| terms.made + GOOD_FOR)
    }

    /// The limit that the node's own places make.
    pub fn rate(&self, own: Rate, now: Instant) -> Option<Rate> {
        let terms = self.terms.as_ref()?;
        let (count, period) = (self.usable, terms.rate.period);
        (terms.rates.contains(&own) && Some(now) < self.good_until())
            .then_some(Rate { count, period })
    }

    /// When a turn may come, given when one of the node's own places is free.
    pub fn outlook(&self, own: Option<Instant>, now: Instant) -> Option<Instant> {
        (own.filter(|time| *time <= now + HORIZON)).or(self.next_free().filter(|time| *time > now))
    }

    pub fn asked_under(&mut self, rate: Rate) {
        self.is_called |= (self.terms.as_ref()).is_some_and(|terms| !terms.rates.contains(&rate));
    }

    pub fn granted(&mut self, now: Instant) {
        self.grants.push_back(now);
    }

    /// After a write that may or may not have been made. What was going back then counts as used.
    pub fn doubt(&mut self) {
        self.returning.clear();
        self.is_called = true;
    }

    fn next_free(&self) -> Option<Instant> {
        self.terms.as_ref()?.next_free
    }

    /// The places to hold beyond those that are asked for, since a crawl asks for one at a time.
    fn forecast(&self, rate: Rate, is_waiting: bool, now: Instant) -> u32 {
        let since = |span| self.grants.len() - self.grants.partition_point(|at| *at + span < now);
        let period = rate.period.as_secs_f64();
        let likely = match is_waiting {
            true => 2.0 * since(MEMORY) as f64,
            false => since(RENEWAL).saturating_sub(1) as f64 * period.min(1.0) * 1.25,
        };
        // They are lost for a period if the node dies, so of a long one it holds few.
        let part = (SILENCE.as_secs_f64() / period).max(1.0 / 64.0);
        likely.min(f64::from(rate.count) * part) as u32
    }
}

impl Window {
    /// The most pressing need, how many asks have it, and how many wait in all.
    fn need(&self, share: &Share, now: Instant) -> (Need, u32, u32) {
        let soon = share.next_free().unwrap_or(now).max(now) + HORIZON;
        let booked = self.bookings.range(..=(soon, u64::MAX)).count() as u32;
        let [callers, jobs] = self.lines.each_ref().map(|line| line.len() as u32);
        match (callers, booked, jobs) {
            (0, 0, 0) => (Need::Nothing, 0, 0),
            (0, 1.., 0) => (Need::Booking, booked, booked),
            _ => {
                // Each booking keeps a place from the line.
                let all = callers + jobs + self.bookings.len() as u32;
                match (callers, booked) {
                    (1.., _) => (Need::Caller, callers, all),
                    (0, 1..) => (Need::Booking, booked, all),
                    (0, 0) => (Need::Job, jobs, all),
                }
            }
        }
    }

    /// When the share should next be reviewed.
    pub fn review_at(&self, now: Instant) -> Option<Instant> {
        let share = self.share.as_deref()?;
        let (need, _, waiting) = self.need(share, now);
        let booking = self.bookings.first().filter(|_| need > Need::Booking);
        let booking = booking.map(|first| first.0 - RENEWAL);
        let Some(terms) = &share.terms else {
            let is_due = share.is_called || waiting > 0;
            return is_due.then_some(now).or(booking);
        };
        let has_granted = share.grants.back().is_some_and(|last| *last >= terms.made);
        let own = Rate {
            count: share.usable,
            ..terms.rate
        };
        let is_short = waiting > 0 && self.room_at(own, None, now) != Some(now);
        let has_grown = has_granted || waiting > terms.waiting;
        if share.is_called
            || share.held > share.usable.max(self.out)
            || is_short && (need < terms.need || terms.could_have_more && has_grown)
        {
            return Some(now);
        }
        let regular = match terms.next_free {
            Some(free) => (terms.made + SECOND_LOOK).min(free - RENEWAL),
            None => terms.made + RENEWAL,
        };
        let is_wanted = terms.is_contested && share.held > 0;
        let slice = (is_wanted && (has_granted || waiting == 0))
            .then(|| terms.made + SLICE * waiting.max(terms.waiting).clamp(1, 3));
        let idle = (share.touched)
            .filter(|at| is_wanted && waiting + self.out == 0 && *at >= terms.made)
            .map(|at| at + terms.rate.period / 2);
        [Some(regular), booking, slice, idle]
            .into_iter()
            .flatten()
            .min()
    }

    fn wish(&self, share: &Share, asking: Asking, clock: Clock, now: Instant) -> Option<Wish> {
        let (need, asks, waiting) = self.need(share, now);
        let mut rates = asking.rates;
        if rates.is_empty() && (self.out > 0 || !share.grants.is_empty()) {
            rates.clone_from(&share.terms.as_ref()?.rates);
        }
        let rate = strictest(rates.iter().copied()).filter(|_| !asking.is_leaving)?;
        let since = match need {
            Need::Booking => asking.booked_since,
            _ => self.waiting_since(),
        };
        Some(Wish {
            rates,
            places: self.out + waiting + share.forecast(rate, waiting > 0, now),
            crawls: waiting,
            need,
            asks,
            since: since.map_or(Micros::MAX, |time| clock.theirs(time)),
        })
    }

    /// Changes the ledger to what the node now needs, and gives up what it returns.
    pub fn review(
        &mut self,
        ledger: &mut Ledger,
        asking: Asking,
        clock: Clock,
        now: Instant,
    ) -> Option<Deal> {
        let mut share = self.share.take()?;
        let deal = self.bargain(&mut share, ledger, asking, clock, now);
        self.share = Some(share);
        Some(deal)
    }

    fn bargain(
        &mut self,
        share: &mut Share,
        ledger: &mut Ledger,
        asking: Asking,
        clock: Clock,
        now: Instant,
    ) -> Deal {
        let (node, forgotten) = (
            asking.node,
            share.grants.partition_point(|at| *at + MEMORY < now),
        );
        share.grants.drain(..forgotten);
        let wish = self.wish(share, asking, clock, now);
        let listed = ledger.withdraw(node, clock.time);
        if listed < Some(share.held) {
            // The others have counted it all as used.
            (share.held, share.usable) = (0, 0);
            share.returning.clear();
            share.kept.clear();
            self.spent.clear();
        }
        let others = ledger.members.iter().map(|member| &member.wish);
        let stated = others
            .chain(&wish)
            .flat_map(|wish| wish.rates.iter().copied());
        let (count, period) = (self.most.max(1) as u32, self.longest);
        let rate = strictest(stated).unwrap_or(Rate { count, period });
        ledger.widen(rate);
        self.widen(rate);

        let is_far = |used: &Instant| *used + rate.period > now + HORIZON;
        while share.held > self.out && self.spent.back().is_some_and(is_far) {
            self.give_up(share, false);
        }
        share.returning.sort_unstable_by(|a, b| b.cmp(a));
        let returned = share
            .returning
            .iter()
            .copied()
            .chain(repeat_n(Some(now), usize::MAX));
        let surplus = listed.unwrap_or(0) - share.held;
        (returned.take(surplus as usize).flatten())
            .for_each(|at| ledger.put(clock.theirs(at), rate));

        let is_member = wish.is_some();
        let wish = wish.unwrap_or(Wish {
            rates: Vec::new(),
            places: 0,
            crawls: 0,
            need: Need::Nothing,
            asks: 0,
            since: Micros::MAX,
        });
        let (rates, need, waiting, wanted) =
            (wish.rates.clone(), wish.need, wish.crawls, wish.places);
        let (own, has_caller) = (
            ledger.members.len(),
            (ledger.members.iter()).any(|other| other.wish.need == Need::Caller),
        );
        ledger.members.push(Member {
            node,
            until: clock.time + micros(SILENCE),
            held: share.held,
            wish,
        });
        let horizon = clock
            .theirs(now + HORIZON)
            .saturating_sub(micros(rate.period));
        let near = |ledger: &Ledger| {
            let places = ledger.places(rate).into_iter();
            places.take_while(move |place| place.0 <= horizon)
        };
        let free: u32 = near(ledger).map(|place| place.1).sum();
        let shares = ledger.shares((free + ledger.lent()).min(rate.count));
        while share.held > shares[own].max(self.out) {
            let used = self.give_up(share, has_caller);
            used.into_iter()
                .for_each(|at| ledger.put(clock.theirs(at), rate));
        }
        share.usable = share.usable.min(share.held).min(shares[own]);
        let offered = near(ledger).flat_map(|(time, count)| repeat_n(time, count as usize));
        let lent: Vec<_> = offered
            .take(shares[own].saturating_sub(share.held) as usize)
            .collect();
        lent.iter().for_each(|time| ledger.take(*time));
        let held = share.held + lent.len() as u32;
        ledger.members[own].held = held;

        let first = ledger.places(rate).first().map(|place| place.0);
        let next_free = first.filter(|used| *used > horizon && ledger.lent() == 0);
        if next_free.is_some() {
            ledger.members[own].until += micros(SECOND_LOOK);
        }
        let is_pressing =
            need < Need::Job && share.terms.as_ref().is_none_or(|old| need < old.need);
        let is_recall = is_member && (listed.is_none() || is_pressing);
        let has_spare = first.is_some_and(|used| used <= horizon);
        let concerns = (ledger.members[..own].iter().zip(&shares))
            .filter(|(other, share)| {
                is_recall && other.held > 0 || has_spare && other.held < **share
            })
            .map(|(other, _)| other.node)
            .collect();
        if !is_member && held == 0 {
            ledger.members.pop();
        }
        let terms = Terms {
            made: clock.asked,
            rates,
            rate,
            need,
            waiting,
            could_have_more: held >= wanted && held < rate.count,
            is_contested: own > 0,
            next_free: next_free.map(|used| clock.ours(used) + rate.period),
        };
        Deal {
            terms: (is_member || held > 0).then_some(terms),
            lent: (lent
                .iter()
                .map(|time| (*time > 0).then(|| clock.ours(*time))))
            .collect(),
            share: shares[own],
            concerns,
        }
    }

    /// Gives up a place that is not out: the one that is free last, or else soonest.
    fn give_up(&mut self, share: &mut Share, is_soonest: bool) -> Option<Instant> {
        let back = if is_soonest { share.held - self.out } else { 1 };
        let at = self.spent.len().checked_sub(back as usize);
        let used = at.and_then(|at| self.spent.remove(at));
        share.held -= 1;
        share.returning.push(used);
        used
    }

    /// For once the deal's ledger has been written.
    pub fn close(&mut self, deal: Deal) {
        if let Some(share) = &mut self.share {
            share.returning.clear();
            share.held += deal.lent.len() as u32;
            (share.usable, share.terms) = (share.held.min(deal.share), deal.terms);
            self.spent.extend(deal.lent.into_iter().flatten());
            self.spent.make_contiguous().sort();
        }
    }
}
