//! Sends requests when there is room, and decides what each reply leads to: another try, another
//! hop, a page or a failure.

use std::panic::AssertUnwindSafe;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use tokio::time::Instant;

use super::login::LOGIN;
use super::{Run, reached};
use crate::crawl::frontier::{SiteId, Ticket, Trail};
use crate::crawl::outlet::Event;
use crate::crawl::robots::{self, Verdict};
use crate::crawl::{Page, Reason};
use crate::fetch::{self, Kind, Refresh};
use crate::model::{Failure, FailureKind, Level, Request, Response, Settings};

const FIRST_BACK_OFF: Duration = Duration::from_millis(250);
/// A site that asks for a longer wait than this has turned the request down.
pub(super) const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(3600);
/// Nothing more is fetched while pages of this total size wait to be read.
const MOST_HELD_BYTES: u64 = 64 << 20;

/// The wait before a retry. It doubles each time, with jitter so that retries do not come in step.
pub fn back_off(retries: u32, settings: &Settings) -> Duration {
    let doubled = FIRST_BACK_OFF * (1 << retries.min(16));
    doubled
        .mul_f64(1.0 + fastrand::f64() / 4.0)
        .min(settings.max_delay)
}

impl Run {
    /// The one place that decides back-pressure.
    pub(super) fn has_room(&self) -> bool {
        let reading = self.pages_being_read();
        // What a hand is lent has been counted by its lead.
        let limit = self.settings.max_pages.filter(|_| self.hand.is_none());
        self.stopping.is_none()
            && !self.is_warming()
            && self.in_flight.max(reading) < self.settings.concurrency
            && self.crew.allows(self.in_flight + reading)
            && !self.has_full_letter()
            && self.held_bytes < MOST_HELD_BYTES
            && !(limit.is_some() && reached(limit, self.pages_promised()))
    }

    pub(super) fn dispatch(&mut self, now: Instant) {
        while self.downloads.try_join_next().is_some() {}
        self.turning.return_unused(now);
        while self.stopped.is_none()
            && self.has_room()
            && self.login_admits(now)
            && let Some((id, site)) = self.frontier.next(now)
            && let Some(Ticket {
                id: number,
                request,
                steered,
                ..
            }) = site.front()
        {
            if let Some(failure) = self.watch.doom(*number) {
                let ticket = self.frontier.skip(id, now);
                ticket
                    .into_iter()
                    .for_each(|ticket| self.fail(ticket, failure.clone(), None));
                continue;
            }
            if self.reader.hooks.requests && !steered {
                self.steer_request(id, now);
                continue;
            }
            // Sites keep crawlers off their login pages, which is no ban on their users.
            let is_exempt = *number == LOGIN || request.details().steering.ignores_robots;
            if !self.settings.obey_robots || is_exempt {
                self.send(id, now);
                continue;
            }
            let verdict = site.robots[robots::scheme_of(request)].as_ref();
            match verdict
                .filter(|verdict| {
                    verdict.expires > now || (verdict.rules.is_ok() && self.turning.owes_a_page(id))
                })
                .map(|verdict| &verdict.rules)
            {
                Some(Ok(rules)) if rules.allows(&request.url) => self.send(id, now),
                Some(rules) => {
                    let failure = rules.as_ref().err().cloned();
                    self.refuse(id, failure, now);
                }
                None => match self.engine.0.robots.known(request, &self.fetcher, now) {
                    Some(verdict) => self.apply_robots(id, verdict, now),
                    None => {
                        let request = robots::request_for(request);
                        self.fetch_robots(id, request, now);
                    }
                },
            }
        }
    }

    fn send(&mut self, site: SiteId, now: Instant) {
        if self.recall(site, now) {
            return;
        }
        let Some(permit) = self.permit(site, now) else {
            return;
        };
        let Some(ticket) = self.frontier.send(site, now) else {
            return;
        };
        let is_get = ticket.request.details().method == http::Method::GET;
        if !is_get && (self.context.witness.as_ref()).is_some_and(|witness| !witness.commit()) {
            // The crawl has been given to another worker, which will send this.
            return self.stop(Reason::Cancelled);
        }
        let (fetcher, events) = (self.fetcher.clone(), self.events.clone());
        self.in_flight += 1;
        self.downloads.spawn(async move {
            let result = AssertUnwindSafe(permit.spend(pin!(fetcher.fetch(&ticket.request))))
                .catch_unwind()
                .await;
            let result = result.unwrap_or_else(|_| {
                Err(Failure::new(
                    FailureKind::InvalidRequest,
                    "the download was cut short by a bug",
                ))
            });
            let _ = events.send(Event::Fetched(site, Box::new((ticket, result))));
        });
    }

    /// Ends the site's first request: robots.txt forbids it, or could not be read.
    fn refuse(&mut self, site: SiteId, failure: Option<Failure>, now: Instant) {
        let Some(ticket) = self.frontier.skip(site, now) else {
            return;
        };
        if let Some(failure) = failure {
            return self.failed(ticket, failure);
        }
        self.context.stats().robots_denied += 1;
        if self.context.is_trial {
            let why = "robots.txt forbids it; obey_robots=False would fetch it anyway";
            return self.fail(ticket, Failure::new(FailureKind::Robots, why), None);
        }
        let level = if ticket.request.referer.is_none() || ticket.request.callback.is_sitemap() {
            Level::Warning
        } else {
            Level::Debug
        };
        self.log(
            level,
            format_args!("robots.txt forbids {}", ticket.request.url),
        );
        self.finished(ticket.id, None);
    }

    fn fetch_robots(&mut self, site: SiteId, request: Request, now: Instant) {
        let is_sent = self.fetcher.would_send(&request);
        let permit = is_sent.then(|| self.permit_robots(site, now));
        if matches!(permit, Some(None)) {
            return;
        }
        let stated = self.aside(self.frontier.site(site).pace.stated());
        self.frontier.update(site, now, |site| site.held = true);
        let (engine, events) = (self.engine.clone(), self.events.clone());
        let (fetcher, settings) = (self.fetcher.clone(), self.settings.clone());
        self.in_flight += 1;
        self.downloads.spawn(async move {
            let (robots, permit) = (&engine.0.robots, permit.flatten());
            let verdict = (robots.fetch(request, &fetcher, &settings, &stated, permit)).await;
            let _ = events.send(Event::Robots(site, verdict));
        });
    }

    pub(super) fn robots_fetched(&mut self, site: SiteId, verdict: Verdict) {
        self.in_flight -= 1;
        self.report_keeping();
        self.apply_robots(site, verdict, Instant::now());
    }

    fn apply_robots(&mut self, site: SiteId, verdict: Verdict, now: Instant) {
        let delay = verdict
            .rules
            .as_ref()
            .ok()
            .and_then(|rules| rules.crawl_delay());
        if delay.is_some() {
            self.turning.give_back(site);
        }
        let waits = !self
            .frontier
            .site(site)
            .front()
            .is_some_and(|first| first.cached);
        if let Some(delay) = delay.filter(|_| self.probe.is_none() && waits) {
            self.log(
                Level::Info,
                format_args!("robots.txt asks for {delay:?} between requests"),
            );
        }
        self.frontier.update(site, now, |site| {
            site.held = false;
            site.pace
                .state_delay(delay.unwrap_or_default().min(LONGEST_RETRY_AFTER));
            let scheme = verdict.scheme;
            site.robots[scheme] = Some(verdict);
        });
    }

    pub(super) fn fetched(
        &mut self,
        site: SiteId,
        ticket: Ticket,
        result: Result<Response, Failure>,
    ) {
        let now = Instant::now();
        self.in_flight -= 1;
        self.report_keeping();
        if self.stopped.is_some() {
            return;
        }
        let response = match result {
            Ok(response) => response,
            Err(failure) => {
                self.frontier.release(site, now, |_| {});
                return self.retry_or_fail(ticket, failure, now);
            }
        };
        let status = response.status;
        let asked_wait = if status >= 400 {
            fetch::retry_after(&response)
        } else {
            None
        };
        self.frontier.release(site, now, |pace| {
            pace.observe(&response, &self.settings);
            if let Some(wait) = asked_wait.filter(|wait| *wait <= LONGEST_RETRY_AFTER) {
                pace.rest_until(now + wait);
                (self.engine.0.turns).rest(ticket.request.site(), wait, now);
            }
        });
        self.replied(ticket, response, asked_wait, now);
    }

    pub(super) fn retry_or_fail(&mut self, ticket: Ticket, failure: Failure, now: Instant) {
        let time = self.retry_time(&ticket, None, now);
        match time.filter(|_| failure.kind.is_transient()) {
            Some(time) => self.retry(ticket, time, &failure),
            None => self.failed(ticket, failure),
        }
    }

    /// Takes a response from the network or the cache.
    pub(super) fn replied(
        &mut self,
        mut ticket: Ticket,
        response: Response,
        asked_wait: Option<Duration>,
        now: Instant,
    ) {
        let status = response.status;
        self.context.stats().bytes += response.body.len() as u64;
        self.log(
            Level::Debug,
            format_args!("{status} {}", ticket.request.url),
        );

        let is_login = ticket.id == LOGIN;
        let handled = !is_login && self.reader.handles(&ticket.request, status);
        if !handled
            && !ticket.request.details().dont_redirect
            && let Some(hop) = fetch::redirect(&ticket.request, &response)
        {
            return self.redirected(ticket, hop, now);
        }
        if status == 401 && !handled && !is_login && self.needs_session(&ticket.request.url) {
            let Some(back) = self.await_login(ticket, now) else {
                return;
            };
            ticket = back;
        } else if !handled && let Some(form) = self.login_form_in(&ticket, &response) {
            let Some(back) = self.shown_login_form(ticket, form, now) else {
                return;
            };
            ticket = back;
        }
        // A site may count each try as a wrong password.
        if is_login && matches!(status, 401 | 403) {
            return self.arrived(ticket, response);
        }
        let browser = match self.browser_for(&ticket.request) {
            Ok(browser) => browser.filter(|_| fetch::kind(&response) == Kind::Html),
            Err(failure) => return self.failed(ticket, failure),
        };
        let blocked = response.is_block() && !handled;
        let retryable =
            self.settings.retry_http_codes.contains(&status) && (blocked || !response.is_block());
        if (retryable || (blocked && self.fetcher.rotates()))
            && let Some(time) = self.retry_time(&ticket, asked_wait, now)
        {
            self.retry(ticket, time, format_args!("status {status}"));
        } else if let Some(browser) = browser.filter(|_| !blocked) {
            self.render(ticket, response, browser);
        } else if Refresh::is_possible(&response)
            && !ticket.request.details().dont_redirect
            && (status < 300 || !(handled || response.is_block() || status >= 500))
        {
            self.refresh(ticket, response, now);
        } else {
            self.arrived(ticket, response);
        }
    }

    /// Follows the page's refresh, or else passes the page on with its text already decoded.
    fn refresh(&mut self, ticket: Ticket, response: Response, now: Instant) {
        let page = Page::new(ticket.request.clone(), response);
        let url = page.refresh_url();
        match url.and_then(|url| fetch::refreshed(&ticket.request, &page.response, url)) {
            Some(next) => self.redirected(ticket, Ok(next), now),
            None => self.page_arrived(ticket, page),
        }
    }

    fn redirected(&mut self, mut ticket: Ticket, hop: Result<Request, Failure>, now: Instant) {
        self.context.stats().redirects += 1;
        if let (Ok(next), Some(account)) = (&hop, &self.account) {
            if ticket.id == LOGIN
                && next.details().has_password
                && let Err(why) = (self.fetcher).check_password_goes_to(&account.login, &next.url)
            {
                return self.fail(ticket, Failure::new(FailureKind::Redirect, why), None);
            }
            if ticket.id != LOGIN && self.leads_to_login(&ticket.request.url, &next.url) {
                let Some(back) = self.sent_to_login(ticket, &next.url, now) else {
                    return;
                };
                ticket = back;
            }
        }
        // A login may pass through another site's.
        let filtered = ticket.id != LOGIN;
        self.hop(ticket, hop, filtered, now);
    }

    /// Gives a page to its callback, or a block to its errback.
    pub(super) fn hand_over(&mut self, id: u64, trail: Option<Box<Trail>>, page: Arc<Page>) {
        if id == LOGIN {
            return self.login_replied(page);
        }
        let status = page.response.status;
        self.served(id, status);
        if !page.response.is_block() || self.reader.handles(&page.request, status) {
            return self.read(id, trail, page);
        }
        let asked = fetch::retry_after(&page.response)
            .map(|wait| format!(" and asked to wait {} s", wait.as_secs()));
        let message = format!(
            "the site blocked the request with status {status}{}",
            asked.unwrap_or_default()
        );
        let ticket = Ticket {
            trail,
            ..Ticket::new(id, page.request.clone())
        };
        self.fail(
            ticket,
            Failure::new(FailureKind::Blocked, message),
            Some(page),
        );
    }

    /// When to try again, if at all.
    fn retry_time(
        &self,
        ticket: &Ticket,
        asked_wait: Option<Duration>,
        now: Instant,
    ) -> Option<Instant> {
        let wait = asked_wait.unwrap_or_default();
        let own_most = ticket.request.details().steering.retries;
        let allowed = u64::from(ticket.retries) < own_most.map_or(self.settings.retries, u64::from)
            && !ticket.request.details().dont_retry
            && wait <= LONGEST_RETRY_AFTER;
        let time = allowed.then(|| now + wait.max(back_off(ticket.retries, &self.settings)))?;
        // A caller would rather have the failure now than a timeout later.
        let deadline = self.probe.as_ref().and_then(|probe| probe.deadline);
        deadline
            .is_none_or(|deadline| time < deadline)
            .then_some(time)
    }

    fn retry(&mut self, mut ticket: Ticket, time: Instant, why: impl std::fmt::Display) {
        ticket.retries += 1;
        ticket.steered = false;
        self.context.stats().retries += 1;
        let wait = time.duration_since(Instant::now()).as_secs_f64();
        self.log(
            Level::Info,
            format_args!("{why}: trying {} again in {wait:.1} s", ticket.request.url),
        );
        self.frontier.push_at(ticket, time);
    }

    /// Goes on to another request, that of a redirect or of a middleware. Unless it is
    /// `filtered`, it may be a duplicate or outside `allowed_domains`.
    pub(super) fn hop(
        &mut self,
        mut ticket: Ticket,
        hop: Result<Request, Failure>,
        filtered: bool,
        now: Instant,
    ) {
        let trail = (ticket.trail).get_or_insert_with(|| Trail::of(&ticket.request).into());
        trail.hops += 1;
        trail.unfiltered |= !filtered;
        let own_most = ticket.request.details().max_redirects;
        let most = own_most.map_or(self.settings.max_redirects, u64::from);
        let next = match hop {
            Ok(_) if trail.hops > most => {
                let message = format!("there were more than {most} redirects (max_redirects)");
                return self.fail(ticket, Failure::new(FailureKind::Redirect, message), None);
            }
            Ok(next) => next,
            Err(failure) => return self.fail(ticket, failure, None),
        };
        let from = &ticket.request.url;
        let same_site = next.url.host() == from.host() && next.url.port() == from.port();
        if filtered && !same_site && self.is_offsite(&next) {
            self.context.stats().offsite += 1;
            if self.context.is_trial {
                let why = format!("it redirects to {}, outside allowed_domains", next.url);
                return self.fail(ticket, Failure::new(FailureKind::Redirect, why), None);
            }
            self.log(
                Level::Warning,
                format_args!("{from} redirects to {}, outside allowed_domains", next.url),
            );
            return self.finished(ticket.id, None);
        }
        let fingerprint = next.fingerprint();
        if !trail.unfiltered && !trail.own.contains(&fingerprint) {
            if let Some(hand) = &mut self.hand {
                return hand.ask_about_hop(ticket, next, fingerprint);
            }
            if !self.is_new(self.agenda.round_of(ticket.id), fingerprint) {
                self.context.stats().duplicates += 1;
                return self.finished(ticket.id, None);
            }
            trail.own.push(fingerprint);
        }
        self.follow(ticket, next, now);
    }

    pub(super) fn follow(&mut self, mut ticket: Ticket, next: Request, now: Instant) {
        let before = std::mem::replace(&mut ticket.request, next);
        let first_url = &mut ticket.request.history_mut().first_url;
        first_url.get_or_insert(before.url);
        ticket.steered = false;
        ticket.cached = self.fetcher.has_cached(&ticket.request);
        self.frontier.push(ticket, now);
    }
}
