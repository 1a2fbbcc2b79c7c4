//! Decides what each reply leads to: another try, another hop, a page or a failure.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::Run;
use super::login::LOGIN;
use crate::crawl::Page;
use crate::crawl::frontier::{SiteId, Ticket, Trail};
use crate::fetch::{self, Kind, Refresh};
use crate::model::{Failure, FailureKind, Level, Request, Response, Settings};

const FIRST_BACK_OFF: Duration = Duration::from_millis(250);
/// A site that asks for a longer wait than this has turned the request down.
pub(super) const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(3600);

/// The wait before a retry. It doubles each time, with jitter so that retries do not come in step.
pub fn back_off(retries: u32, settings: &Settings) -> Duration {
    let doubled = FIRST_BACK_OFF * (1 << retries.min(16));
    doubled
        .mul_f64(1.0 + fastrand::f64() / 4.0)
        .min(settings.max_delay)
}

impl Run {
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
