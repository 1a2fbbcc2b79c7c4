//! Sends requests when there is room, once robots.txt allows them.

use std::panic::AssertUnwindSafe;
use std::pin::pin;

use futures_util::FutureExt;
use tokio::time::Instant;

use super::login::LOGIN;
use super::replies::LONGEST_RETRY_AFTER;
use super::{Run, reached};
use crate::crawl::Reason;
use crate::crawl::frontier::{SiteId, Ticket};
use crate::crawl::outlet::Event;
use crate::crawl::robots::{self, Verdict};
use crate::model::{Failure, FailureKind, Level, Request};

/// Nothing more is fetched while pages of this total size wait to be read.
const MOST_HELD_BYTES: u64 = 64 << 20;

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
}
