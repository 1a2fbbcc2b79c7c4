//! Decides who gets the next turn. It has no clock and does no I/O.
//!
//! An ask waits in line at one of its limits. At the front, if another of them is full, it moves
//! to that one's line and holds nothing meanwhile, so a waiting site holds up no other. Others
//! may keep both so busy that they are never free together. So an ask that has moved several times
//! books a time in all its limits, which go on serving others for as long as that does not delay it.

mod node;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Duration;

use foldhash::HashMap;
use tokio::sync::mpsc::UnboundedSender;
use tokio::time::Instant;

use super::diary::Note;
use super::window::{Booking, CrawlId, Window};
use super::{Ask, Call, Deadline, Rests, Subject, Word};
use crate::model::{Fingerprint, Rate};

/// A turn that is out for this long counts as spent, so that a frozen crawl stops no other.
pub const LEASE: Duration = Duration::from_secs(10);
/// Past this many subjects, those that have the least time left to count are forgotten early.
pub const MOST_WINDOWS: usize = if cfg!(test) { 1_000 } else { 100_000 };
/// Its crawl may use it for less, so that its request has arrived by then.
const GOOD_FOR: Duration = Duration::from_secs(8);
const FEWEST_SWEPT: usize = 256;
const SECOND_LOOK: Duration = Duration::from_secs(5);
const MOST_MOVES: u8 = 2;

type Key = Fingerprint;
type Id = (CrawlId, u64);

struct Entry {
    limits: Vec<(Key, Rate)>,
    is_urgent: bool,
    priority: i32,
    asked: Instant,
    /// A URL's turn is kept while its request waits for the site's, so it never lapses.
    is_for_url: bool,
    /// Where it waits, until it is granted.
    line: Option<Key>,
    moves: u8,
    /// With one, it has left that line.
    booking: Option<Booking>,
}

#[derive(Default)]
pub struct Table {
    /// Each link's project, and the way back to it.
    links: HashMap<u64, (String, UnboundedSender<Word>)>,
    numbered: u64,
    /// Those that have asked and not left.
    crawls: BTreeSet<CrawlId>,
    turns: BTreeMap<Id, Entry>,
    pub(super) windows: HashMap<Key, Window>,
    /// How many windows the last sweep left.
    kept: usize,
    wakes: BTreeSet<(Instant, [u64; 2])>,
    leases: VecDeque<(Instant, Id)>,
    bookings: BTreeMap<Booking, Id>,
    /// The first of them that is not due yet.
    next_booking: Option<Instant>,
    pub(super) rests: Rests,
    /// The changes that its diary has yet to take, if it has one.
    pub(super) notes: Option<Vec<Note>>,
    /// The windows whose lines may be able to move.
    stirred: Vec<Key>,
    node: Option<node::Node>,
}

impl Table {
    pub fn join(&mut self, project: &str, words: UnboundedSender<Word>, now: Instant) -> u64 {
        let _ = words.send(Word::Rests(self.rests.left(now)));
        self.numbered += 1;
        (self.links).insert(self.numbered, (project.to_owned(), words));
        self.numbered
    }

    /// What a dead process did with its turns is unknown, so they count as spent.
    pub fn part(&mut self, link: u64, now: Instant) {
        self.links.remove(&link);
        let crawls = self.crawls.range((link, 0)..(link + 1, 0));
        for crawl in crawls.copied().collect::<Vec<_>>() {
            self.leave(crawl);
        }
        let turns = self.turns.range(((link, 0), 0)..((link + 1, 0), 0));
        for id in turns.map(|turn| *turn.0).collect::<Vec<_>>() {
            self.settle(id, true, now);
        }
        self.advance(now);
    }

    pub fn call(&mut self, link: u64, call: Call, now: Instant) {
        // Those who were waiting come first.
        self.advance(now);
        match call {
            Call::Ask((crawl, ask), wanted) => self.ask(((link, crawl), ask), wanted, now),
            Call::Spend((crawl, ask)) => self.settle(((link, crawl), ask), true, now),
            Call::Refund((crawl, ask)) => self.settle(((link, crawl), ask), false, now),
            Call::Leave(crawl) => self.leave((link, crawl)),
            Call::Rest(site, wait) => {
                if let Some(node) = &mut self.node {
                    node.rests.push((site.clone(), now + wait));
                }
                self.rest(Some(link), site, wait, now);
            }
        }
        self.advance(now);
    }

    /// Tells every link but the one that it came from.
    pub fn rest(&mut self, from: Option<u64>, site: String, wait: Duration, now: Instant) {
        for (_, (_, words)) in self.links.iter().filter(|other| Some(*other.0) != from) {
            let _ = words.send(Word::Rests(vec![(site.clone(), wait)]));
        }
        if let Some(notes) = &mut self.notes {
            notes.push(Note::Rest(site.clone(), wait));
        }
        self.rests.add(site, wait, now);
    }

    /// When `advance` may have something to do.
    pub fn next_wake(&self) -> Option<Instant> {
        let lease = self.leases.front().map(|lease| lease.0);
        let wake = self.wakes.first().map(|wake| wake.0);
        lease.into_iter().chain(wake).chain(self.next_booking).min()
    }

    pub fn advance(&mut self, now: Instant) {
        while let Some(&(end, id)) = self.leases.front()
            && (end <= now || !self.turns.contains_key(&id))
        {
            self.leases.pop_front();
            self.settle(id, true, now);
        }
        while let Some(&(_, key)) = self.wakes.first().filter(|wake| wake.0 <= now) {
            self.wakes.pop_first();
            self.stirred.push(key.into());
        }
        let due = self.bookings.range(..=(now, u64::MAX)).map(|due| *due.1);
        for id in due.collect::<Vec<_>>() {
            self.serve_booked(id, now);
        }
        while let Some(key) = self.stirred.pop() {
            let wake = self.serve(key, now);
            if let Some(window) = self.windows.get_mut(&key) {
                if let Some(old) = std::mem::replace(&mut window.wake, wake) {
                    self.wakes.remove(&(old, key.into()));
                }
                self.wakes.extend(wake.map(|wake| (wake, key.into())));
            }
            self.plan_review(key, now);
        }
        let next = self.bookings.range((now, u64::MAX)..).next();
        self.next_booking = next.map(|(booking, _)| booking.0);
    }

    /// Counts a request from before a restart.
    pub fn recall(&mut self, key: Key, rate: Rate, time: Instant) {
        self.windows.entry(key).or_default().count(rate, time);
    }

    /// The notes that say all that still counts, each with its age.
    pub fn summary(&self, now: Instant) -> impl Iterator<Item = (Duration, Note)> {
        let spent = self.windows.iter().flat_map(move |(key, window)| {
            (window.counted(now)).map(move |(rate, time)| (now - time, Note::Spent(*key, rate)))
        });
        let out = self.turns.values().filter(|turn| turn.line.is_none());
        let out = (out.flat_map(|turn| &turn.limits)).map(|(key, rate)| Note::Granted(*key, *rate));
        let rests = (self.rests.left(now).into_iter()).map(|(site, wait)| Note::Rest(site, wait));
        spent.chain(out.chain(rests).map(|note| (Duration::ZERO, note)))
    }

    fn ask(&mut self, id: Id, ask: Ask, now: Instant) {
        let (Some((project, _)), Some((first, _))) = (self.links.get(&id.0.0), ask.limits.first())
        else {
            return;
        };
        let key = |subject: &Subject| match subject {
            Subject::Spider(name) => Key::of(format!("spider {project}/{name}").as_bytes()),
            Subject::Site(name) => Key::of(format!("site {name}").as_bytes()),
            Subject::Url(fingerprint) => *fingerprint,
        };
        let (line, is_for_url) = (key(first), matches!(first, Subject::Url(_)));
        let entry = Entry {
            limits: (ask.limits.iter().map(|(of, rate)| (key(of), *rate))).collect(),
            is_urgent: ask.is_urgent,
            priority: ask.priority,
            asked: now,
            is_for_url,
            line: None,
            moves: 0,
            booking: None,
        };
        self.sweep(now);
        self.crawls.insert(id.0);
        self.turns.insert(id, entry);
        self.line_up(id, line, now);
        self.advance(now);
        if is_for_url && self.turns.get(&id).is_some_and(|ask| ask.line.is_some()) {
            self.tell(id.0, Word::Wait((id.0.1, id.1)));
        }
    }

    fn window(&mut self, key: Key) -> &mut Window {
        let window = self.windows.entry(key).or_default();
        if self.node.is_some() {
            window.share.get_or_insert_default();
        }
        window
    }

    fn line_up(&mut self, id: Id, key: Key, now: Instant) {
        if let Some(entry) = self.turns.get_mut(&id) {
            entry.line = Some(key);
            let (priority, is_urgent) = (entry.priority, entry.is_urgent);
            let limit = entry.limits.iter().find(|limit| limit.0 == key).copied();
            let window = self.window(key);
            window.enqueue(id, priority, is_urgent, now);
            if let (Some(share), Some((_, rate))) = (&mut window.share, limit) {
                share.asked_under(rate);
            }
            self.stirred.push(key);
        }
    }

    /// Moves a line along, and gives the time when it can move again, if that is known.
    fn serve(&mut self, key: Key, now: Instant) -> Option<Instant> {
        loop {
            let id = self.windows.get(&key)?.first()?;
            let limits = &self.turns.get(&id)?.limits;
            let free_at = |limit: &(Key, Rate)| self.free_at(id, *limit, None, now);
            let here = free_at(limits.iter().find(|limit| limit.0 == key)?)?;
            if here > now {
                // The wait may be for the rate of a crawl that ends meanwhile.
                return Some(here.min(now + SECOND_LOOK));
            }
            let full = limits.iter().find(|limit| free_at(limit) != Some(now));
            let full = full.map(|limit| limit.0);
            // A place that is taken now is free a period later, at the soonest. One that is not
            // on this node may be free already.
            let later = |rate: Rate| now + rate.period * u32::from(self.node.is_none());
            let soonest = |limit: &(Key, Rate)| free_at(limit).unwrap_or(later(limit.1));
            let all_free = limits.iter().map(soonest).max()?;
            self.windows.get_mut(&key)?.pop_first(now);
            let moves = &mut self.turns.get_mut(&id)?.moves;
            *moves += 1;
            match full {
                Some(_) if *moves > MOST_MOVES => self.book(id, Some(all_free)),
                Some(other) => self.line_up(id, other, now),
                None => self.grant(id, now),
            }
        }
    }

    fn free_at(
        &self,
        id: Id,
        (key, rate): (Key, Rate),
        booking: Option<Booking>,
        now: Instant,
    ) -> Option<Instant> {
        let is_alive = |crawl: &CrawlId| self.crawls.contains(crawl);
        match self.windows.get(&key) {
            Some(window) => window.free_at(id.0, rate, booking, is_alive, now),
            None => self.node.is_none().then_some(now),
        }
    }

    /// For an ask whose booking is due. It stays so while the wait depends on turns that are out.
    fn serve_booked(&mut self, id: Id, now: Instant) -> Option<()> {
        let entry = self.turns.get(&id)?;
        let later = |time: Instant, limit: &(Key, Rate)| {
            Some(time.max(self.free_at(id, *limit, entry.booking, now)?))
        };
        let all_free = entry.limits.iter().try_fold(now, later)?;
        self.book(id, (all_free > now).then_some(all_free));
        if all_free == now {
            self.grant(id, now);
        }
        Some(())
    }

    /// Makes, moves or ends an ask's booking.
    fn book(&mut self, id: Id, time: Option<Instant>) {
        let Some(entry) = self.turns.get_mut(&id) else {
            return;
        };
        self.numbered += 1;
        let number = entry.booking.map_or(self.numbered, |old| old.1);
        let new = time.map(|time| (time, number));
        let old = std::mem::replace(&mut entry.booking, new);
        for (key, _) in entry.limits.clone() {
            let bookings = &mut self.window(key).bookings;
            old.iter().for_each(|old| _ = bookings.remove(old));
            bookings.extend(new);
            if old.is_some() || self.node.is_some() {
                self.stirred.push(key);
            }
        }
        old.iter().for_each(|old| _ = self.bookings.remove(old));
        self.bookings.extend(new.map(|new| (new, id)));
    }

    fn grant(&mut self, id: Id, now: Instant) {
        let Some(entry) = self.turns.get_mut(&id) else {
            return;
        };
        entry.line = None;
        let mut good_until = (!entry.is_for_url).then_some(now + GOOD_FOR);
        for (key, rate) in &entry.limits {
            let window = self.windows.entry(*key).or_default();
            window.grant(id.0, *rate, now);
            if let Some(share) = &mut window.share {
                share.kept.extend(entry.is_for_url.then_some(id));
                good_until = good_until.into_iter().chain(share.good_until()).min();
                self.stirred.push(*key);
            }
            if let Some(notes) = &mut self.notes {
                notes.push(Note::Granted(*key, *rate));
            }
        }
        if !entry.is_for_url {
            self.leases.push_back((now + LEASE, id));
        }
        self.tell(
            id.0,
            Word::Grant((id.0.1, id.1), good_until.map(Deadline::at)),
        );
    }

    fn tell(&self, crawl: CrawlId, word: Word) {
        if let Some((_, words)) = self.links.get(&crawl.0) {
            let _ = words.send(word);
        }
    }

    /// Ends a turn that is out.
    fn settle(&mut self, id: Id, is_spent: bool, now: Instant) {
        let granted = self
            .turns
            .extract_if(id..=id, |_, turn| turn.line.is_none());
        for (key, rate) in granted.flat_map(|(_, turn)| turn.limits) {
            match (self.windows.get_mut(&key), is_spent) {
                (Some(window), true) => window.spend(id.0, rate, now),
                (Some(window), false) => window.refund(now),
                (None, _) => {}
            }
            if let Some(notes) = &mut self.notes {
                notes.push(if is_spent {
                    Note::Spent(key, rate)
                } else {
                    Note::Refunded(key)
                });
            }
            self.stirred.push(key);
        }
    }

    fn leave(&mut self, crawl: CrawlId) {
        self.crawls.remove(&crawl);
        let own = (crawl, 0)..=(crawl, u64::MAX);
        let booked = self.bookings.values().filter(|id| id.0 == crawl);
        for id in booked.copied().collect::<Vec<_>>() {
            self.book(id, None);
        }
        let waiting = self.turns.extract_if(own, |_, turn| turn.line.is_some());
        for key in waiting.filter_map(|(_, ask)| ask.line) {
            if let Some(window) = self.windows.get_mut(&key) {
                window.dismiss(crawl);
            }
            self.stirred.push(key);
        }
    }

    fn sweep(&mut self, now: Instant) {
        if self.windows.len() < (2 * self.kept).max(FEWEST_SWEPT) {
            return;
        }
        let ends = self.windows.values().filter_map(|one| one.expiry(now));
        let (mut ends, mut forgotten) = (ends.collect::<Vec<_>>(), now);
        if let Some(extra) = ends.len().checked_sub(MOST_WINDOWS / 2 + 1) {
            forgotten = now.max(*ends.select_nth_unstable(extra).1);
        }
        (self.windows).retain(|_, window| window.expiry(now).is_none_or(|end| end > forgotten));
        self.kept = self.windows.len();
    }
}
