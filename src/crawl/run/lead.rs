//! Shares a job's requests among its workers. `gather` takes what comes of them.
//!
//! No worker holds more than an equal share of all that is left. So a deep queue is lent in bulk, a
//! shallow one is spread thin, and a chain of pages stays here and waits for no letter.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use bytes::Bytes;
use foldhash::HashMap;
use tokio::time::Instant;

use super::Run;
use super::login::LOGIN;
use crate::crawl::crew::{Loan, Mail, Orders};
use crate::crawl::frontier::Ticket;
use crate::crawl::journal::{Part, START, encode};
use crate::crawl::outlet::Event;
use crate::crawl::{Reason, Strike};
use crate::model::Level;

/// How long their shares are kept for hands that have been called and have no slot yet.
const PATIENCE: Duration = Duration::from_secs(2);
/// How long a job that has been told to stop waits for its hands; it is killed a second later.
const LAST_CALL: Duration = Duration::from_secs(2);
const SUSPECTS_WAIT: Duration = Duration::from_secs(5);
/// Hands write every second or two, so batches would gain little by coming more often.
const BETWEEN_BATCHES: Duration = Duration::from_millis(900);

#[derive(Default)]
pub struct Crew {
    /// The hands that the job may have, those that it calls for, and the last word on that.
    most: u64,
    seats: u64,
    told_seats: u64,
    called: Option<Instant>,
    pub(super) hands: BTreeMap<u64, Seat>,
    pub(super) loans: HashMap<u64, Lent>,
    /// What a hand was reading when it died, and when that was.
    pub(super) suspects: Vec<(Instant, Ticket)>,
    /// Those, and the loans of which nothing has been handed in. The others have a producer here.
    pub unread: u64,
    /// The most requests that this worker may have under way.
    share: Option<usize>,
    /// What waits cannot be lent, and is not looked through again before the next tick.
    is_stuck: bool,
    attributes: Attributes,
    /// Those from the deaths of hands, until a batch takes them.
    pub strikes: Vec<Strike>,
    /// The hands' lines, likewise.
    pub log: String,
    stopped_at: Option<Instant>,
    last_batch: Option<Instant>,
}

/// The attributes that the spider has changed since it was built, which hands must have too.
#[derive(Default)]
struct Attributes {
    pickled: Option<Bytes>,
    /// They are as `start()` has left them so far.
    are_fresh: bool,
    /// The last request's id, when they were asked for.
    asked_at: Option<u64>,
    /// Requests up to this one were made before they were read.
    cover: u64,
    may_ask: bool,
    /// How many have ended since the job spread.
    callbacks: u64,
}

/// A hand, as its lead knows it.
#[derive(Default)]
pub struct Seat {
    pub held: usize,
    pub want: usize,
    pub spare: usize,
    pub is_recalled: bool,
    pub is_leaving: bool,
    /// How many letters of work it has sent. The first shows that it is ready.
    pub heard: u64,
    /// Its next letter, and whether that must go now.
    pub orders: Orders,
    pub is_due: bool,
    /// How much of the journal's lasting entries it has had.
    named: usize,
}

pub struct Lent {
    pub ticket: Ticket,
    pub hand: u64,
    /// What has been committed of its callback's outputs, in case that must run again.
    pub parts: VecDeque<Part>,
}

impl Seat {
    fn takes_work(&self) -> bool {
        self.heard > 0 && !self.is_leaving
    }
}

impl Crew {
    /// Whether this worker may begin another request, with so many under way.
    pub fn allows(&self, under_way: u64) -> bool {
        self.is_stuck || self.share.is_none_or(|share| under_way < share as u64)
    }

    fn has_spread(&self) -> bool {
        !self.loans.is_empty() && self.attributes.are_fresh && self.attributes.asked_at.is_none()
    }

    /// `start()` has run further. Its new requests come after `last_id`.
    pub fn start_went_on(&mut self, last_id: u64) {
        self.attributes.are_fresh = false;
        self.attributes.cover = self.attributes.cover.min(last_id);
    }

    /// Whether this tick is one for a batch.
    pub fn lets_report(&mut self, now: Instant) -> bool {
        let is_early = |last| now - last < BETWEEN_BATCHES;
        if self.loans.is_empty() || !self.last_batch.is_some_and(is_early) {
            self.last_batch = Some(now);
            return true;
        }
        false
    }

    /// Sends every hand away, and calls no more.
    fn dismiss(&mut self) {
        (self.most, self.seats, self.share) = (0, 0, None);
        for seat in self.hands.values_mut() {
            seat.is_leaving = true;
            seat.is_due |= seat.heard > 0;
        }
    }

    pub fn is_dismissed(&self) -> bool {
        self.most == 0
    }

    pub fn tell_cookies(&mut self, news: &Bytes, except: Option<u64>) {
        let others = (self.hands.iter_mut()).filter(|(hand, _)| Some(**hand) != except);
        for (_, seat) in others.filter(|(_, seat)| seat.takes_work()) {
            seat.orders.cookies.push(news.clone());
        }
    }
}

impl Run {
    /// Decides whether the crawl may have hands, before any of its code runs.
    pub(super) fn plan_crew(&mut self, is_job: bool) {
        let workers = self.settings.workers;
        if workers == 1 {
            return;
        }
        if !is_job {
            let message = format_args!(
                "this crawl uses one worker: workers={workers} is for the jobs of netweir serve"
            );
            return self.log(Level::Warning, message);
        }
        self.crew.most = workers - 1;
        if self.fetcher.archives().is_some() {
            return self.go_alone("a warc or har file has one writer");
        }
        if self.repeats().is_some() {
            return self.go_alone("a sample spider drops repeated items, and must see them all");
        }
        self.note_attributes();
    }

    /// Has the spider remember its attributes as it was built with them.
    pub(super) fn note_attributes(&self) {
        let spider = self.reader.spider.clone();
        self.engine.post(move || drop(spider.changed_attributes()));
    }

    /// For each callback that ends. Ever more seldom, looks for changes that others cannot see.
    pub(super) fn watch_attributes(&mut self) {
        if self.hand.is_some() || (self.crew.has_spread() && !self.producers.contains_key(&START)) {
            self.crew.attributes.callbacks += 1;
            if self.crew.attributes.callbacks.is_power_of_two() {
                let spider = self.reader.spider.clone();
                self.engine.post(move || spider.check_attributes());
            }
        }
    }

    pub(super) fn go_alone(&mut self, why: &str) {
        if !self.crew.is_dismissed() {
            let message = format_args!("the job goes on with one worker, since {why}");
            self.log(Level::Warning, message);
            self.crew.dismiss();
        }
    }

    /// For a crawl that has stopped.
    pub(super) fn dismiss_crew(&mut self) {
        self.crew.stopped_at = Some(Instant::now());
        self.crew.dismiss();
    }

    /// Whether a crawl that has stopped still waits for hands to close their pipelines.
    pub(super) fn awaits_hands(&mut self, now: Instant) -> bool {
        if (self.crew.stopped_at).is_some_and(|since| now - since >= LAST_CALL) {
            let can_wait = self.stopped.as_ref().is_some_and(Reason::is_judged);
            (self.crew.hands).retain(|_, seat| can_wait && seat.heard > 0);
        }
        !self.crew.hands.is_empty()
    }

    /// The requests that wait here, and that `max_pages` lets anyone fetch.
    fn stock(&self) -> usize {
        let left = (self.settings.max_pages).map(|most| most.saturating_sub(self.pages_promised()));
        (self.frontier.len()).min(left.map_or(usize::MAX, |left| left as usize))
    }

    fn under_way(&self) -> usize {
        let being_read_away =
            (self.crew.loans.len() + self.crew.suspects.len()) as u64 - self.crew.unread;
        (self.in_flight + self.pages_being_read()).saturating_sub(being_read_away) as usize
    }

    /// Calls for hands once there is work for them, and works out each worker's share.
    pub(super) fn muster(&mut self, now: Instant, tick: bool) {
        self.place_suspects(now);
        if self.crew.is_dismissed() {
            return;
        }
        if self.keeps_state() {
            return self.go_alone("it uses spider.state, which workers cannot share");
        }
        let left = self.stock() + self.under_way() + self.crew.loans.len();
        if self.crew.called.is_none() {
            if left < 2 || self.stock() == 0 || !self.is_logged_in() {
                return;
            }
            (self.crew.called, self.crew.seats) = (Some(now), self.crew.most);
            self.crew.attributes.may_ask = true;
            self.fetcher.share_cookies();
        }
        self.read_attributes(tick || !self.producers.contains_key(&START));
        if tick {
            self.crew.is_stuck = false;
            self.pass_cookies_on();
        }
        let crew = &mut self.crew;
        // A hand that is still opening its spider will want its share.
        let seated = crew.hands.values().filter(|seat| !seat.is_leaving).count();
        let is_patient = crew.called.is_some_and(|since| now - since < PATIENCE);
        let hands = if is_patient {
            crew.most as usize
        } else {
            seated
        };
        crew.share = (hands > 0).then(|| left.div_ceil(hands + 1).max(1));
    }

    fn read_attributes(&mut self, is_time: bool) {
        let attributes = &mut self.crew.attributes;
        attributes.may_ask |= is_time;
        if !attributes.are_fresh && attributes.asked_at.is_none() && attributes.may_ask {
            (attributes.are_fresh, attributes.may_ask) = (true, false);
            attributes.asked_at = Some(self.last_id);
            let (spider, events) = (self.reader.spider.clone(), self.events.clone());
            (self.engine)
                .post(move || _ = events.send(Event::Attributes(spider.changed_attributes())));
        }
    }

    pub(super) fn take_attributes(&mut self, changed: Result<Option<Bytes>, String>) {
        let changed = match changed {
            Ok(changed) => changed,
            Err(why) if self.hand.is_some() => return self.cannot_share(why),
            Err(why) => return self.go_alone(&why),
        };
        let Crew {
            attributes, hands, ..
        } = &mut self.crew;
        let asked_at = attributes.asked_at.take().unwrap_or_default();
        attributes.cover = if attributes.are_fresh {
            u64::MAX
        } else {
            asked_at
        };
        if changed.is_some() {
            (hands.values_mut()).for_each(|seat| seat.orders.attributes.clone_from(&changed));
            attributes.pickled = changed;
        }
    }

    /// Gives a hand that has become ready all that the job has gathered so far.
    pub(super) fn welcome(&mut self, hand: u64) {
        self.pass_cookies_on();
        let custom = self.context.stats().custom.clone();
        if let Some(seat) = self.crew.hands.get_mut(&hand) {
            seat.orders.welcome = Some((self.fetcher.all_cookies(), custom));
            (seat.orders.attributes).clone_from(&self.crew.attributes.pickled);
            seat.orders.strikes = self.watch.strikes();
        }
    }

    fn pass_cookies_on(&mut self) {
        if let Some(news) = self.fetcher.cookie_news() {
            self.crew.tell_cookies(&news, None);
        }
    }

    /// Tops up the hands that have just written or are running low.
    pub(super) fn lend(&mut self, now: Instant) {
        let may_lend = self.crew.attributes.cover > 0 && self.is_logged_in() && !self.is_warming();
        let Some(share) = self.crew.share.filter(|_| may_lend) else {
            return;
        };
        let own = self.under_way();
        let mut spare = self.stock().saturating_sub(share.saturating_sub(own));
        let mut is_anyone_short = self.stock() == 0 && own < share.div_ceil(2);
        let mut next = 0;
        while let Some((&hand, seat)) = self.crew.hands.range(next..).next() {
            next = hand + 1;
            let target = if seat.takes_work() {
                seat.want.min(share)
            } else {
                0
            };
            let (lacks, is_low) = (target.saturating_sub(seat.held), 2 * seat.held < target);
            is_anyone_short |= is_low && spare == 0;
            if (is_low || seat.is_due) && lacks.min(spare) > 0 && !self.crew.is_stuck {
                spare -= self.lend_some(hand, lacks.min(spare), now);
            }
        }
        if is_anyone_short {
            for seat in self.crew.hands.values_mut() {
                let excess = seat.held.saturating_sub(share).min(seat.spare);
                if excess > 0 && !seat.is_recalled {
                    (seat.orders.recall, seat.is_recalled, seat.is_due) = (excess, true, true);
                }
            }
        }
    }

    fn lend_some(&mut self, hand: u64, most: usize, now: Instant) -> usize {
        let cover = self.crew.attributes.cover;
        let fits = |ticket: &Ticket| ticket.id <= cover && ticket.id != LOGIN;
        let tickets = self.frontier.spare(most, now, fits);
        let count = tickets.len();
        self.crew.is_stuck = count < most;
        self.crew.unread += count as u64;
        self.lend_to(hand, tickets);
        count
    }

    /// A suspect is tried again on a hand if one comes soon, since the lead's death stops them all.
    fn place_suspects(&mut self, now: Instant) {
        let crew = &mut self.crew;
        let Some(&(since, _)) = crew.suspects.first() else {
            return;
        };
        let ready = crew.hands.iter().find(|(_, seat)| seat.takes_work());
        let ready = ready.map(|(hand, _)| *hand);
        if ready.is_none() && !crew.is_dismissed() && now - since < SUSPECTS_WAIT {
            return;
        }
        let tickets: Vec<_> = crew.suspects.drain(..).map(|(_, ticket)| ticket).collect();
        if let Some(hand) = ready {
            return self.lend_to(hand, tickets);
        }
        crew.unread -= tickets.len() as u64;
        (tickets.into_iter()).for_each(|ticket| self.frontier.push_back_again(ticket, now));
    }

    fn lend_to(&mut self, hand: u64, tickets: Vec<Ticket>) {
        let seat = self.crew.hands.entry(hand).or_default();
        (seat.held, seat.spare) = (seat.held + tickets.len(), seat.spare + tickets.len());
        seat.is_due |= !tickets.is_empty();
        for ticket in tickets {
            let id = ticket.id;
            seat.orders.loans.push(Loan {
                id,
                request: ticket.request.clone(),
                is_in_round: self.agenda.round_of(id).is_some(),
            });
            let parts = self.past_parts.get(&id).cloned().unwrap_or_default();
            self.turning.forget(id);
            let lent = Lent {
                ticket,
                hand,
                parts,
            };
            self.crew.loans.insert(id, lent);
        }
    }

    pub(super) fn mail_if_due(&mut self) -> Option<Mail> {
        let crew = &self.crew;
        if crew.seats == crew.told_seats && !crew.hands.values().any(|seat| seat.is_due) {
            return None;
        }
        // A request may need the cookies of the page that led to it.
        self.pass_cookies_on();
        let (stats, lasting) = (self.context.stats(), &self.compaction.lasting);
        let due = (self.crew.hands.iter_mut()).filter(|(_, seat)| seat.is_due);
        let letters = due.map(|(hand, seat)| {
            let orders = Orders {
                heard: seat.heard,
                leave: seat.is_leaving,
                totals: [stats.pages, stats.items, stats.errors],
                named: Bytes::copy_from_slice(&lasting[seat.named..]),
                ..std::mem::take(&mut seat.orders)
            };
            (seat.is_due, seat.named) = (false, lasting.len());
            let mut body = Vec::new();
            encode(&mut body, &orders);
            (*hand, body.into())
        });
        let letters = letters.collect();
        self.crew.told_seats = self.crew.seats;
        let seats = self.crew.seats;
        Some(Mail { seats, letters })
    }
}
