//! Decides whether a request is queued. Each refusal has its own counter.

use std::borrow::Cow;

use tokio::time::Instant;
use url::Url;

use super::Run;
use crate::crawl::Unfollowed;
use crate::crawl::journal::Entry;
use crate::model::{Callback, Level, Request, Stored};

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
                }
            }
        }
        self.enqueue(request, now);
    }

    /// Takes a request from a callback.
    pub(super) fn admit(&mut self, request: Request, now: Instant) {
        if let Some(probe) = &self.probe
            && (request.depth >= probe.depth || self.has_all_requests())
        {
            self.report.unfollowed(unfollowed(request));
        } else if !request.details().dont_filter && self.is_offsite(&request.url) {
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
            self.enqueue(request, now);
        }
    }

    pub(super) fn is_offsite(&self, url: &Url) -> bool {
        !self.allowed_domains.is_empty() && !self.allowed_domains.contains(url)
    }

    pub(super) fn enqueue(&mut self, request: Request, now: Instant) {
        let fingerprint = (!request.details().dont_filter).then(|| request.fingerprint());
        if fingerprint.is_some_and(|fingerprint| !self.seen.insert(fingerprint)) {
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
        self.last_id += 1;
        let ticket = self.ticket(self.last_id, request);
        if self.report.is_journalled() {
            self.report.queued(&ticket, fingerprint);
            self.frontier.push_or_spill(ticket, now);
        } else {
            self.frontier.push(ticket, now);
        }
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
