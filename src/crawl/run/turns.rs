//! Holds a request back until every stated limit on it has given a turn.
//!
//! A site waits for its own turn and its spider's. A request with a `crawl_rate` first waits for
//! its URL's apart from the site's queue, so that it holds up no other page.

use std::time::Duration;

use foldhash::{HashMap, HashSet};
use tokio::time::Instant;

use super::Run;
use crate::crawl::Engine;
use crate::crawl::frontier::SiteId;
use crate::crawl::turns::{Aside, Ask, Permit, Subject, Turn, Want, limits};
use crate::model::{Failure, FailureKind, Fingerprint, Level, Rate};

/// A site's turn goes back if the crawl has no room to use it for this long.
const KEPT_FOR: Duration = Duration::from_millis(250);

pub struct Turning {
    engine: Engine,
    /// The crawl's, once it has asked for a turn.
    number: Option<u64>,
    spider: Option<(Subject, Rate)>,
    of_sites: HashMap<SiteId, Turn>,
    /// By the id of the request that may use it.
    of_urls: HashMap<u64, Turn>,
    /// The sites whose last turn went to robots.txt.
    owed_a_page: HashSet<SiteId>,
}

impl Turning {
    pub fn new(engine: Engine, spider: &str, rate: Option<Rate>) -> Turning {
        Turning {
            engine,
            number: None,
            spider: rate.map(|rate| (Subject::Spider(spider.to_owned()), rate)),
            of_sites: HashMap::default(),
            of_urls: HashMap::default(),
            owed_a_page: HashSet::default(),
        }
    }

    pub fn return_unused(&mut self, now: Instant) {
        if !self.of_sites.is_empty() {
            (self.of_sites).retain(|_, turn| turn.granted + KEPT_FOR > now);
        }
    }

    fn drop_lapsed(&mut self, site: SiteId, request: u64) {
        if self.of_sites.get(&site).is_some_and(Turn::has_lapsed) {
            self.give_back(site);
        }
        if self.of_urls.get(&request).is_some_and(Turn::has_lapsed) {
            self.forget(request);
        }
    }

    /// For a site whose limits have changed since it asked.
    pub fn give_back(&mut self, site: SiteId) {
        self.of_sites.remove(&site);
    }

    /// If so its robots.txt stands, however old: with turns hours apart it would take them all.
    pub fn owes_a_page(&self, site: SiteId) -> bool {
        self.owed_a_page.contains(&site)
    }

    pub fn forget(&mut self, id: u64) {
        self.of_urls.remove(&id);
    }

    pub fn leave(&mut self) {
        self.of_sites.clear();
        self.of_urls.clear();
        if let Some(number) = self.number.take() {
            self.engine.0.turns.leave(number);
        }
    }
}

impl Run {
    /// Leave to send the site's first request now. Otherwise the site or the request has been put
    /// aside until it may have it.
    pub(super) fn permit(&mut self, id: SiteId, now: Instant) -> Option<Permit> {
        self.permit_for(true, id, now)
    }

    /// The same for the site's robots.txt.
    pub(super) fn permit_robots(&mut self, id: SiteId, now: Instant) -> Option<Permit> {
        self.permit_for(false, id, now)
    }

    pub(super) fn aside(&self, delay: Duration) -> Aside {
        Aside {
            engine: self.engine.clone(),
            spider: self.turning.spider.clone(),
            delay,
            is_urgent: self.probe.is_some(),
        }
    }

    fn permit_for(&mut self, is_page: bool, id: SiteId, now: Instant) -> Option<Permit> {
        let site = self.frontier.site(id);
        let ticket = site.front()?;
        let name = ticket.request.site();
        let own_rate = ticket.request.details().rate.filter(|_| is_page);
        if let Some(until) = self.engine.0.turns.rest_of(name, now) {
            self.rest(id, until, now);
            return None;
        }
        let delay = site.pace.stated();
        if own_rate.is_none() && delay.is_zero() && self.turning.spider.is_none() {
            return Some(Permit::default());
        }
        self.turning.drop_lapsed(id, ticket.id);
        if own_rate.is_some() && !self.turning.of_urls.contains_key(&ticket.id) {
            let url = ticket.request.url_fingerprint();
            let ticket = self.frontier.skip(id, now)?;
            if self.frontier.wait_at_gate(url, ticket) {
                self.ask_for_url(url, Some(id), now);
            }
            return None;
        }
        let limits = limits(name, delay, &self.turning.spider);
        let Some(turns) = (self.turning.of_sites.remove(&id))
            .map(|turn| vec![turn])
            .or_else(|| limits.is_empty().then(Vec::new))
        else {
            let (site, priority) = (Some(id), ticket.request.priority);
            self.ask(limits, priority, Want { site, url: None }, now);
            return None;
        };
        let rates = limits.iter().map(|limit| limit.1).chain(own_rate);
        let period = rates.map(|rate| rate.period).min()?;
        let own = own_rate.and_then(|_| self.turning.of_urls.remove(&ticket.id));
        if is_page {
            self.turning.owed_a_page.remove(&id);
        } else {
            self.turning.owed_a_page.insert(id);
        }
        let turns = turns.into_iter().chain(own).collect();
        Some(Permit::new(turns, period, site.pace.quickest_reply()))
    }

    /// The site has told another crawl to wait.
    fn rest(&mut self, id: SiteId, until: Instant, now: Instant) {
        let name = self.frontier.site(id).front();
        let name = name.map_or("", |ticket| ticket.request.site());
        let left = (until - now).as_secs_f64();
        let why =
            format!("{name} has asked with Retry-After for a wait, of which {left:.1} s are left");
        // A caller would rather have the failure now than a timeout later.
        let deadline = self.probe.as_ref().and_then(|probe| probe.deadline);
        if deadline.is_none_or(|deadline| until < deadline) {
            self.log(Level::Info, why);
            (self.frontier).update(id, now, |site| site.pace.rest_until(until));
        } else if let Some(ticket) = self.frontier.skip(id, now) {
            self.failed(ticket, Failure::new(FailureKind::Blocked, why));
        }
    }

    /// Asks for the first request at the URL's gate, if there is one.
    fn ask_for_url(&mut self, url: Fingerprint, site: Option<SiteId>, now: Instant) {
        let first = self.frontier.first_at_gate(url);
        if let Some(rate) = first.and_then(|ticket| ticket.request.details().rate) {
            let (limits, url) = (vec![(Subject::Url(url), rate)], Some(url));
            self.ask(limits, 0, Want { site, url }, now);
        }
    }

    fn ask(&mut self, limits: Vec<(Subject, Rate)>, priority: i32, want: Want, now: Instant) {
        if let Some(site) = want.site {
            self.frontier.update(site, now, |site| site.held = true);
        }
        let turns = &self.engine.0.turns;
        let number = *self.turning.number.get_or_insert_with(|| turns.number());
        let ask = Ask {
            limits,
            is_urgent: self.probe.is_some(),
            priority,
        };
        turns.ask(number, ask, want, self.events.clone());
    }

    pub(super) fn answered(&mut self, want: Want, turn: Option<Turn>) {
        let now = Instant::now();
        if let Some(site) = want.site {
            self.frontier.update(site, now, |site| site.held = false);
        }
        match (turn, want.url, want.site) {
            (Some(turn), Some(url), _) => {
                if let Some(id) = self.frontier.open_gate(url, now) {
                    self.turning.of_urls.insert(id, turn);
                }
                self.ask_for_url(url, None, now);
            }
            (Some(turn), None, Some(site)) => drop(self.turning.of_sites.insert(site, turn)),
            _ => {}
        }
    }
}
