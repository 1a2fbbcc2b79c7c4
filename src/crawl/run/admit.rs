//! Decides whether a request is queued. Each refusal has its own counter.

use std::borrow::Cow;

use tokio::time::Instant;

use super::Run;
use crate::crawl::Unfollowed;
use crate::crawl::frontier::Trail;
use crate::crawl::journal::Entry;
use crate::model::{Callback, Fingerprint, Level, Request, Stored};

impl Run {
    /// Takes a request from the spider's `start()`, which `allowed_domains` does not bind.
    pub(super) fn admit_start(&mut self, request: Request, now: Instant) {
        if self.has_all_requests() {
            return self.report.unfollowed(unfollowed(request));
        }
        if self.start_names_hosts {
            for url in [Some(&request.url), request.details().proxy.as_ref()]
                .into_iter()
                .flatten()
            {
                if !self.start_hosts.contains(url) {
                    self.start_hosts.add_origin(url);
                    self.fetcher.name(url);
                    self.report.note(&Entry::Named(Cow::Borrowed(url)));
                    self.note_named(url);
                }
            }
        }
        self.note_if_periodic(&request);
        self.enqueue(request, None, now);
    }

    /// Takes a request from the callback of the request `parent`.
    pub(super) fn admit(&mut self, request: Request, parent: u64, now: Instant) {
        if let Some(probe) = &self.probe
            && (request.depth >= probe.depth || self.has_all_requests())
        {
            self.report.unfollowed(unfollowed(request));
        } else if self.is_in_bounds(&request) {
            self.enqueue(request, self.agenda.round_of(parent), now);
        }
    }

    /// Counts a request that is outside `allowed_domains` or too deep.
    pub(super) fn is_in_bounds(&self, request: &Request) -> bool {
        if !request.details().dont_filter && self.is_offsite(request) {
            self.context.stats().offsite += 1;
            self.log(
                Level::Debug,
                format_args!("outside allowed_domains: {}", request.url),
            );
        } else if self
            .settings
            .max_depth
            .is_some_and(|most| u64::from(request.depth) > most)
        {
            self.context.stats().too_deep += 1;
        } else {
            return true;
        }
        false
    }

    pub(super) fn is_offsite(&self, request: &Request) -> bool {
        let is_bound = !(self.allowed_domains.is_empty() || request.details().steering.any_site);
        is_bound && !self.allowed_domains.contains(&request.url)
    }

    /// Shows a request to the round's duplicate filter, or to the crawl's if it is in none.
    pub(super) fn is_new(&mut self, round: Option<Fingerprint>, request: Fingerprint) -> bool {
        match round {
            Some(round) => self.agenda.see(round, request),
            None => self.seen.insert(request),
        }
    }

    fn enqueue(&mut self, mut request: Request, round: Option<Fingerprint>, now: Instant) {
        let timing = request.details.as_mut().and_then(|own| own.timing.take());
        if timing.is_some() && self.probe.is_some() {
            return self.report.unfollowed(unfollowed(request));
        }
        let is_filtered = !request.details().dont_filter && timing.is_none();
        let fingerprint = is_filtered.then(|| request.fingerprint());
        if fingerprint.is_some_and(|fingerprint| !self.is_new(round, fingerprint)) {
            self.context.stats().duplicates += 1;
            return;
        }
        if let Stored::Impossible(why) = &request.details().carried.stored {
            self.warn_once(
                "journal",
                format_args!("{why}; after a pause or a crash this job could not go on"),
            );
        }
        if self.fetcher.withholds_credentials(&request) {
            let host = request.site();
            let message = format_args!(
                "credentials are not sent to {host}, which the spider does not name; add it to allowed_domains"
            );
            self.warn_once(host, message);
        }
        if let Some(timing) = timing {
            return self.appoint(request, *timing, round.is_some());
        }
        if round.is_some() && self.fetcher.cache().is_some() {
            request.history_mut().is_poll = true;
        }
        self.queue(request, fingerprint, round, now);
    }

    /// Gives the request its id, and its place in the journal and the frontier.
    pub(super) fn queue(
        &mut self,
        request: Request,
        mut fingerprint: Option<Fingerprint>,
        round: Option<Fingerprint>,
        now: Instant,
    ) {
        self.last_id += 1;
        self.compaction.open += 1;
        if let Some(round) = round {
            self.agenda.join(self.last_id, round);
            self.report.note(&Entry::Joined(self.last_id, round));
            if let Some(fingerprint) = fingerprint.take() {
                self.agenda.see(round, fingerprint);
                self.report.note(&Entry::SeenIn(round, fingerprint));
            }
        }
        let ticket = self.ticket(self.last_id, request);
        if self.report.is_journalled() {
            self.report.queued(&ticket, fingerprint);
            self.frontier.push_or_spill(ticket, now);
        } else {
            self.frontier.push(ticket, now);
        }
    }

    /// Ends a request. The hops of a redirect are noted only now: noted earlier, they would stop
    /// the request itself when it ran again after a crash.
    pub(super) fn finished(&mut self, id: u64, trail: Option<&Trail>) {
        self.turning.forget(id);
        if let Some(hand) = &mut self.hand {
            return hand.pass_over(id);
        }
        for hop in trail.iter().flat_map(|trail| &trail.own[1..]) {
            let round = self.agenda.round_of(id);
            let seen = round.map_or(Entry::Seen(*hop), |round| Entry::SeenIn(round, *hop));
            self.report.note(&seen);
        }
        self.report.note(&Entry::Finished(id));
        self.agenda.finished(id);
        self.compaction.finished(id);
    }
}

fn unfollowed(request: Request) -> Unfollowed {
    let details = request.details();
    let read = |json: &str| serde_json::from_str(json).unwrap_or_default();
    let (meta, cb_kwargs) = match &details.carried.stored {
        Stored::Json { meta, cb_kwargs } => (read(meta), read(cb_kwargs)),
        _ => Default::default(),
    };
    Unfollowed {
        method: details.method.to_string(),
        callback: match &request.callback {
            Callback::Method(name) => Some(name.to_string()),
            _ => None,
        },
        priority: request.priority,
        depth: request.depth,
        meta,
        cb_kwargs,
        url: request.url.into(),
    }
}
