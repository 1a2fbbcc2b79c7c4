//! Chooses the next request to fetch. Does no I/O.
//!
//! Each site has its own queue and pace, so one that must wait holds up no other. Among the sites
//! that may be sent a request, the highest priority goes first, and equals take turns.

mod backlog;
mod gates;
mod spare;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use foldhash::HashMap;
use tokio::time::Instant;

use self::backlog::{Backlog, Spill};
use self::gates::Gates;
use super::lane::Lane;
use super::pace::Pace;
use super::robots::Verdict;
use crate::model::{Fingerprint, Request, Settings};

pub type SiteId = usize;

/// A request on its way, through any retries and redirects.
pub struct Ticket {
    pub id: u64,
    pub request: Request,
    pub retries: u32,
    /// The middlewares have seen this try.
    pub steered: bool,
    /// The cache seems to have the reply, so it waits in a queue that never uses a turn.
    pub cached: bool,
    pub trail: Option<Box<Trail>>,
}

/// The redirects followed so far.
pub struct Trail {
    pub hops: u64,
    /// Hops that the duplicate filter lets through, since it was this request that took them.
    pub own: Vec<Fingerprint>,
    /// The request asked for something other than a page, such as a POST, so its hops are fetched
    /// even if they have been before.
    pub unfiltered: bool,
}

/// A host, and its port if that is not the default.
pub struct Site {
    pub pace: Pace,
    /// What its robots.txt says, over http and over https.
    pub robots: [Option<Verdict>; 2],
    /// Waiting for its robots.txt, for a turn, or for a request that was lent.
    pub held: bool,
    /// Boxed, since a node of the map has room for eleven.
    queue: BTreeMap<Reverse<i32>, Box<Lane>>,
    /// The length of `queue`.
    len: usize,
    backlog: Backlog,
    in_flight: u64,
    place: Place,
}

#[derive(Clone, Copy, PartialEq)]
enum Place {
    /// Nothing queued, or no room for more.
    Nowhere,
    Ready(Reverse<i32>, u64),
    Asleep(Instant),
}

pub struct Frontier {
    settings: Arc<Settings>,
    ids: HashMap<Box<str>, SiteId>,
    sites: Vec<Site>,
    ready: BTreeSet<(Reverse<i32>, u64, SiteId)>,
    asleep: BTreeSet<(Instant, SiteId)>,
    /// Retries that are backing off.
    delayed: BTreeMap<(Instant, u64), Ticket>,
    turns: u64,
    /// The requests in the sites' queues.
    len: usize,
    spill: Spill,
    gates: Gates,
}

impl Trail {
    /// For a request that has not been redirected yet.
    pub fn of(request: &Request) -> Trail {
        let details = request.details();
        Trail {
            hops: 0,
            own: vec![request.fingerprint()],
            unfiltered: details.dont_filter
                || details.taskid.is_some()
                || request.history().is_some_and(|past| past.was_due)
                || details.method != http::Method::GET,
        }
    }
}

impl Ticket {
    pub fn new(id: u64, request: Request) -> Ticket {
        Ticket {
            id,
            request,
            retries: 0,
            steered: false,
            cached: false,
            trail: None,
        }
    }

    fn was_due(&self) -> bool {
        self.request.history().is_some_and(|past| past.was_due)
    }
}

impl Site {
    pub fn front(&self) -> Option<&Ticket> {
        self.queue.values().next()?.front()
    }
}

impl Frontier {
    pub fn new(settings: Arc<Settings>) -> Frontier {
        Frontier {
            settings,
            ids: HashMap::default(),
            sites: Vec::new(),
            ready: BTreeSet::new(),
            asleep: BTreeSet::new(),
            delayed: BTreeMap::new(),
            turns: 0,
            len: 0,
            spill: Spill::default(),
            gates: Gates::default(),
        }
    }

    /// The requests that wait, not those in flight.
    pub fn len(&self) -> usize {
        self.len + self.spill.len + self.delayed.len() + self.gates.len
    }

    pub fn push(&mut self, ticket: Ticket, now: Instant) {
        let id = self.site_of(&ticket);
        self.push_to(id, ticket, now);
    }

    fn site_of(&mut self, ticket: &Ticket) -> SiteId {
        let name = ticket.request.site();
        let apart = ticket.cached.then(|| format!("cached {name}"));
        self.site_named(apart.as_deref().unwrap_or(name))
    }

    fn site_named(&mut self, name: &str) -> SiteId {
        self.ids.get(name).copied().unwrap_or_else(|| {
            self.ids.insert(name.into(), self.sites.len());
            self.sites.push(Site {
                pace: Pace::new(&self.settings),
                robots: [None, None],
                held: false,
                queue: BTreeMap::new(),
                len: 0,
                backlog: Backlog::default(),
                in_flight: 0,
                place: Place::Nowhere,
            });
            self.sites.len() - 1
        })
    }

    fn push_to(&mut self, id: SiteId, ticket: Ticket, now: Instant) {
        self.len += 1;
        self.sites[id].len += 1;
        let queue = self.sites[id]
            .queue
            .entry(Reverse(ticket.request.priority))
            .or_default();
        // What has been started is finished first.
        if ticket.trail.is_some() || ticket.retries > 0 || ticket.steered {
            queue.push_front(ticket);
        } else if ticket.was_due() {
            queue.push_early(ticket);
        } else {
            queue.push_back(ticket);
        }
        self.place(id, now);
    }

    pub fn site(&self, id: SiteId) -> &Site {
        &self.sites[id]
    }

    pub fn push_at(&mut self, ticket: Ticket, time: Instant) {
        self.delayed.insert((time, ticket.id), ticket);
    }

    /// The site whose turn it is. The caller must then `send`, `skip` or hold it.
    pub fn next(&mut self, now: Instant) -> Option<(SiteId, &Site)> {
        while let Some(due) = self
            .delayed
            .first_entry()
            .filter(|entry| entry.key().0 <= now)
        {
            let ticket = due.remove();
            self.push(ticket, now);
        }
        while let Some(&(_, id)) = self.asleep.first().filter(|entry| entry.0 <= now) {
            self.place(id, now);
        }
        self.ready.first().map(|&(_, _, id)| (id, &self.sites[id]))
    }

    /// When `next` may give a site though nothing else has happened.
    pub fn next_wake(&self) -> Option<Instant> {
        let retry = self.delayed.keys().next().map(|key| key.0);
        retry
            .into_iter()
            .chain(self.asleep.first().map(|entry| entry.0))
            .min()
    }

    /// Takes the site's first request, which is in flight until `release`.
    pub fn send(&mut self, id: SiteId, now: Instant) -> Option<Ticket> {
        self.sites[id].in_flight += 1;
        self.sites[id].pace.sent(now);
        self.leave_place(id);
        self.skip(id, now)
    }

    /// Takes the site's first request without using its turn.
    pub fn skip(&mut self, id: SiteId, now: Instant) -> Option<Ticket> {
        let mut first = self.sites[id].queue.first_entry()?;
        let ticket = first.get_mut().pop_front();
        if first.get().front().is_none() {
            first.remove();
        }
        self.len -= 1;
        self.sites[id].len -= 1;
        self.feed(id);
        self.place(id, now);
        ticket
    }

    /// Takes the site's first request and one of its slots, but not its turn. A site with a delay
    /// is held meanwhile, as the flag tells, so that requests are not made ready long before they go.
    pub fn lend(&mut self, id: SiteId, now: Instant) -> Option<(Ticket, bool)> {
        let site = &mut self.sites[id];
        let held = site.pace.has_delay();
        site.in_flight += 1;
        site.held = held;
        Some((self.skip(id, now)?, held))
    }

    pub fn take_back(&mut self, id: SiteId, held: bool, now: Instant) {
        self.update(id, now, |site| {
            site.in_flight -= 1;
            site.held &= !held;
        });
    }

    pub fn release(&mut self, id: SiteId, now: Instant, observe: impl FnOnce(&mut Pace)) {
        self.update(id, now, |site| {
            site.in_flight -= 1;
            observe(&mut site.pace);
        });
    }

    pub fn update(&mut self, id: SiteId, now: Instant, change: impl FnOnce(&mut Site)) {
        change(&mut self.sites[id]);
        self.place(id, now);
    }

    /// Files the site as ready, asleep or neither.
    fn place(&mut self, id: SiteId, now: Instant) {
        let site = &self.sites[id];
        let has_room = !site.held && site.in_flight < self.settings.per_domain;
        let place = match site.front().filter(|_| has_room) {
            None => Place::Nowhere,
            Some(ticket) => match (site.pace.next_turn(ticket.trail.is_some()), site.place) {
                (Some(turn), _) if turn > now => Place::Asleep(turn),
                (_, Place::Ready(_, turn)) => Place::Ready(Reverse(ticket.request.priority), turn),
                _ => {
                    self.turns += 1;
                    Place::Ready(Reverse(ticket.request.priority), self.turns)
                }
            },
        };
        if place != site.place {
            self.leave_place(id);
            self.sites[id].place = place;
            match place {
                Place::Nowhere => false,
                Place::Ready(priority, turn) => self.ready.insert((priority, turn, id)),
                Place::Asleep(time) => self.asleep.insert((time, id)),
            };
        }
    }

    fn leave_place(&mut self, id: SiteId) {
        match std::mem::replace(&mut self.sites[id].place, Place::Nowhere) {
            Place::Nowhere => false,
            Place::Ready(priority, turn) => self.ready.remove(&(priority, turn, id)),
            Place::Asleep(time) => self.asleep.remove(&(time, id)),
        };
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use url::Position;

    use super::*;

    fn frontier(settings: Settings, requests: &[(&str, i32)], now: Instant) -> Frontier {
        let mut frontier = Frontier::new(
            Settings {
                throttle: false,
                ..settings
            }
            .into(),
        );
        for (id, &(url, priority)) in (0..).zip(requests) {
            let request = Request {
                priority,
                ..Request::get(format!("http://{url}").parse().unwrap())
            };
            frontier.push(Ticket::new(id, request), now);
        }
        frontier
    }

    fn sent(frontier: &mut Frontier, now: Instant) -> Vec<String> {
        let mut next = || {
            let (site, _) = frontier.next(now)?;
            Some(frontier.send(site, now)?.request.url[Position::BeforeHost..].to_owned())
        };
        std::iter::from_fn(&mut next).collect()
    }

    #[test]
    fn the_highest_priority_goes_first_and_equal_sites_take_turns() {
        let now = Instant::now();
        let requests = [
            ("a/1", 0),
            ("a/2", 0),
            ("b/1", 0),
            ("b/2", 0),
            ("c/1", -1),
            ("c/2", 5),
        ];
        let mut frontier = frontier(Settings::default(), &requests, now);
        assert_eq!(
            sent(&mut frontier, now),
            ["c/2", "a/1", "b/1", "a/2", "b/2", "c/1"]
        );
        assert_eq!(frontier.len(), 0);
    }

    #[test]
    fn a_full_site_holds_up_no_other() {
        let now = Instant::now();
        let settings = Settings {
            per_domain: 1,
            ..Settings::default()
        };
        let mut frontier = frontier(settings, &[("a/1", 9), ("a/2", 9), ("b/1", 0)], now);
        assert_eq!(sent(&mut frontier, now), ["a/1", "b/1"]);
        frontier.release(0, now, |_| {});
        assert_eq!(sent(&mut frontier, now), ["a/2"]);
    }

    #[test]
    fn a_stated_delay_separates_the_requests_to_one_site() {
        let (now, second) = (Instant::now(), Duration::from_secs(1));
        let settings = Settings {
            min_delay: second,
            ..Settings::default()
        };
        let mut frontier = frontier(
            settings,
            &[("a/1", 0), ("a/2", 0), ("a/3", 0), ("b/1", 0)],
            now,
        );
        assert_eq!(sent(&mut frontier, now), ["a/1", "b/1"]);
        assert_eq!(frontier.next_wake(), Some(now + second));
        assert_eq!(sent(&mut frontier, now + second * 5), ["a/2"]);
    }
}
