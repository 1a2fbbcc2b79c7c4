//! A worker that helps with another's job: it fetches and reads the requests that it is lent, and
//! hands in what comes of them. It runs no `start()`, and counts nothing against a limit.

use std::mem::take;
use std::time::Duration;

use bytes::Bytes;
use foldhash::{HashMap, HashSet};
use tokio::time::Instant;

use super::Run;
use super::produce::Producer;
use crate::crawl::crew::{Counts, Farewell, Merge, Orders, Piece, Work, own_counts};
use crate::crawl::frontier::Ticket;
use crate::crawl::journal::{self, Entry, encode};
use crate::crawl::outlet::{Done, Event, Output};
use crate::crawl::{Batch, Outcome, Reason};
use crate::model::{Fingerprint, Object, Request, Stored};

/// The longest between two letters, with requests in hand and without. Silence gets a hand dropped.
const BUSY_PAUSE: Duration = Duration::from_secs(2);
const IDLE_PAUSE: Duration = Duration::from_secs(5);
/// A hand asks for work that lasts this long, and writes when a third of it is done.
const STOCK_TIME: f64 = 6.0;
const MOST_HELD: usize = 4096;
/// With a full letter and this many unanswered, a hand waits. So nothing queues without bound.
const MOST_UNANSWERED: u64 = 4;
const FULL_LETTER: usize = 1 << 20;
const REQUEST_BYTES: usize = 200;
/// The repeats that a hand knows of are dropped here, and the others by its lead.
const MOST_SEEN: usize = 400_000;

pub struct Hand {
    /// The next letter, and about its size.
    work: Work,
    bytes: usize,
    is_urgent: bool,
    sent: u64,
    heard: u64,
    last_sent: Instant,
    want: usize,
    pub(super) in_rounds: HashSet<u64>,
    /// The requests that wait for leave to follow a redirect, and where that leads.
    hops: HashMap<u64, (Ticket, Request)>,
    /// The stats as the lead has had them.
    counts: Counts<u64>,
    custom: Object,
    pub(super) farewell: Farewell,
    /// Another hand on this node would fare no better.
    is_unfit: bool,
}

impl Hand {
    pub fn new(now: Instant) -> Hand {
        Hand {
            work: Work::default(),
            bytes: 0,
            is_urgent: true,
            sent: 0,
            heard: 0,
            last_sent: now,
            want: 0,
            in_rounds: HashSet::default(),
            hops: HashMap::default(),
            counts: Counts::default(),
            custom: Object::new(),
            farewell: Farewell::default(),
            is_unfit: false,
        }
    }

    fn is_full(&self) -> bool {
        self.bytes >= FULL_LETTER
    }

    pub fn ask_about_hop(&mut self, ticket: Ticket, next: Request, to: Fingerprint) {
        self.work.hops.push((ticket.id, to));
        self.hops.insert(ticket.id, (ticket, next));
    }

    /// For a request that has ended with no callback.
    pub fn pass_over(&mut self, id: u64) {
        self.in_rounds.remove(&id);
        self.work.pieces.push(Piece {
            id,
            done: Some(Done::default()),
            ..Piece::default()
        });
    }

    /// Whatever stops a hand, it only leaves; some reasons are its lead's to act on.
    pub fn leave(&mut self, reason: Reason) -> Reason {
        self.is_unfit = reason == Reason::CodeChanged;
        let stops_all = matches!(reason, Reason::Closed(_) | Reason::MaxMemory);
        self.farewell.stops = stops_all.then_some(reason);
        self.is_urgent = true;
        Reason::Suspended
    }
}

impl Run {
    pub(super) fn has_full_letter(&self) -> bool {
        self.hand.as_ref().is_some_and(|hand| hand.is_full())
    }

    pub(super) fn take_orders(&mut self, body: &[u8]) {
        let (now, Some(hand)) = (Instant::now(), &mut self.hand) else {
            return;
        };
        let Ok(orders) = rmp_serde::from_slice::<Orders>(body) else {
            return self.stop(Reason::CodeChanged);
        };
        hand.heard = orders.heard;
        let mut stats = self.context.stats();
        [stats.pages, stats.items, stats.errors] = orders.totals;
        let jar = orders.welcome.map(|(jar, custom)| {
            stats.custom.extend(custom);
            hand.custom.clone_from(&stats.custom);
            jar
        });
        drop(stats);
        if orders.leave || self.stopped.is_some() {
            return self.stop(Reason::Suspended);
        }
        let in_rounds = orders.loans.iter().filter(|loan| loan.is_in_round);
        hand.in_rounds.extend(in_rounds.map(|loan| loan.id));
        if let Some(jar) = jar {
            self.fetcher.restore_cookies(&jar);
            self.fetcher.share_cookies();
            self.take_up_session(&jar);
        }
        (orders.cookies.iter()).for_each(|news| self.fetcher.take_cookie_news(news));
        for entry in journal::entries(&orders.named) {
            if let Ok(Entry::Named(url)) = entry {
                self.fetcher.name(&url);
            }
        }
        self.watch.add_strikes(orders.strikes);
        if let Some(attributes) = orders.attributes {
            let (spider, events) = (self.reader.spider.clone(), self.events.clone());
            self.engine.post(move || {
                if let Err(why) = spider.adopt_attributes(&attributes) {
                    let _ = events.send(Event::Attributes(Err(why)));
                }
            });
        }
        for loan in orders.loans {
            let ticket = self.ticket(loan.id, loan.request);
            self.frontier.push(ticket, now);
        }
        for (id, is_new) in orders.hops {
            self.hop_if_new(id, is_new, now);
        }
        if orders.recall > 0 {
            self.give_back(orders.recall, now);
        }
    }

    fn hop_if_new(&mut self, id: u64, is_new: bool, now: Instant) -> Option<()> {
        let hand = self.hand.as_mut()?;
        let (mut ticket, next) = hand.hops.remove(&id)?;
        if is_new {
            ticket.trail.as_mut()?.own.push(next.fingerprint());
            self.follow(ticket, next, now);
        } else {
            hand.in_rounds.remove(&id);
            self.turning.forget(id);
        }
        Some(())
    }

    fn give_back(&mut self, most: usize, now: Instant) {
        let Some(hand) = &mut self.hand else { return };
        let returned = hand.work.returned.get_or_insert_default();
        for ticket in self.frontier.spare(most, now, |_| true) {
            returned.push(ticket.id);
            hand.in_rounds.remove(&ticket.id);
            self.turning.forget(ticket.id);
        }
        hand.is_urgent = true;
    }

    /// Leaves, and has the lead do everything. What is not handed in yet will be done again.
    pub(super) fn cannot_share(&mut self, why: String) {
        if let Some(hand) = &mut self.hand {
            hand.farewell.unshared.get_or_insert(why);
        }
        self.stop(Reason::Suspended);
    }

    /// Puts what the callback has made so far into the next letter.
    pub(super) fn hand_in(&mut self, id: u64, producer: &mut Producer, done: Option<Done>) {
        let (mut requests, once) = (take(&mut producer.requests), take(&mut producer.once));
        let bytes = take(&mut producer.once_bytes);
        let others = once.iter().filter_map(|output| match output {
            Output::Request(request) => Some(request),
            _ => None,
        });
        let unstorable = |request: &Request| match &request.details().carried.stored {
            Stored::Impossible(why) => Some(format!("a request cannot be passed on: {why}")),
            _ => None,
        };
        let unshared = self.context.unshared.get().cloned();
        if let Some(why) = unshared.or_else(|| requests.iter().chain(others).find_map(unstorable)) {
            return self.cannot_share(why);
        }
        if self.seen.len() > MOST_SEEN {
            self.seen.clear();
        }
        if (self.hand.as_ref()).is_some_and(|hand| !hand.in_rounds.contains(&id)) {
            requests
                .retain(|request| self.is_in_bounds(request) && self.is_first_of_its_kind(request));
        }
        let Some(hand) = &mut self.hand else { return };
        if done.is_some() {
            hand.in_rounds.remove(&id);
            self.turning.forget(id);
        }
        let closes = done.as_ref().is_some_and(|done| done.closes.is_some());
        hand.bytes += bytes + REQUEST_BYTES * (1 + requests.len() + once.len());
        hand.work.pieces.push(Piece {
            id,
            source: (producer.source.as_ref()).map(|(url, depth)| ((**url).clone(), *depth)),
            ending: producer.ending.take(),
            requests,
            once,
            requests_in_a_row: producer.requests_in_a_row,
            done,
        });
        if closes {
            self.stop(Reason::Suspended);
        }
    }

    fn is_first_of_its_kind(&mut self, request: &Request) -> bool {
        let is_new = self.seen.insert(request.fingerprint());
        self.context.stats().duplicates += u64::from(!is_new);
        is_new
    }

    /// The hand's next batch, or with `is_last` the one that it leaves with.
    pub(super) fn letter_if_due(
        &mut self,
        now: Instant,
        tick: bool,
        is_last: bool,
    ) -> Option<Batch> {
        let (waiting, reading) = (self.frontier.len(), self.pages_being_read() as usize);
        let (busy, has_room) = (self.in_flight as usize + reading, self.has_room());
        let is_logged_in = self.is_logged_in();
        let hand = self.hand.as_mut()?;
        let (held, age) = (waiting + busy + hand.hops.len(), now - hand.last_sent);
        let news = hand.work.pieces.len() + hand.work.hops.len();
        let is_dry = waiting == 0 && reading <= 1;
        let is_prompt = (news > 0 && (2 * news >= held || is_dry))
            || (waiting == 0 && has_room && busy >= hand.want)
            || (tick && !hand.work.hops.is_empty());
        let pause = if held + news > 0 {
            BUSY_PAUSE
        } else {
            IDLE_PAUSE
        };
        let is_due = hand.is_urgent
            || hand.is_full()
            || age >= pause
            || (is_prompt && hand.sent == hand.heard);
        if !is_last && (!is_due || hand.sent - hand.heard >= MOST_UNANSWERED) {
            return None;
        }
        let mut work = take(&mut hand.work);
        let ended = work.pieces.iter().filter(|piece| piece.done.is_some());
        let rate = ended.count() as f64 / age.as_secs_f64().max(1e-3);
        let least = 2 * (busy + self.settings.per_domain.min(self.settings.concurrency) as usize);
        let lasting = ((rate * STOCK_TIME) as usize)
            .min(2 * hand.want)
            .min(MOST_HELD);
        hand.want = lasting.max(least);
        work.want = hand.want;
        // What a recall did not get will not be had by asking again at once.
        let was_refused = work.returned.as_ref().is_some_and(Vec::is_empty);
        work.spare = if was_refused { 0 } else { waiting };
        // Once a session has ended, the site's new cookies would spoil the one that the lead opens.
        work.cookies = (self.fetcher.cookie_news()).filter(|_| is_logged_in);
        work.farewell = is_last.then(|| take(&mut hand.farewell));
        let mut stats = self.context.stats();
        let counts = own_counts(&mut stats).map(|count| *count);
        work.counts = std::array::from_fn(|at| counts[at] - hand.counts[at]);
        let merges = self.context.merges();
        for (name, value) in &stats.custom {
            let before = hand.custom.get(name);
            let merge = merges.get(name).copied().unwrap_or_default();
            // What its constructor sets would undo the counts so far.
            if before != Some(value) && (hand.sent > 0 || merge != Merge::Set) {
                (work.custom).push((name.clone(), merge, merge.change(before, value)));
            }
        }
        hand.custom.clone_from(&stats.custom);
        (hand.counts, hand.bytes, hand.is_urgent) = (counts, 0, false);
        (hand.sent, hand.last_sent) = (hand.sent + 1, now);
        let mut body = Vec::new();
        encode(&mut body, &work);
        let reason = match hand.is_unfit {
            true => Reason::CodeChanged,
            false => Reason::Suspended,
        };
        Some(Batch {
            work: Bytes::from(body),
            log: self.context.log.take(),
            outcome: is_last.then_some(Outcome {
                reason,
                fault: None,
            }),
            ..Batch::default()
        })
    }
}
