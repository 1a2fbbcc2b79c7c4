//! What a probe fetches first, and the figures that only some of its callers want.

use http::HeaderMap;
use tokio::time::Instant;

use super::Run;
use super::produce::Producer;
use crate::crawl::journal::START;
use crate::crawl::{Form, Probe, rules};
use crate::model::{Callback, Failure, Request, Response};

/// A probe's own request, until the start requests have run their course.
pub struct Awaited {
    request: Request,
    modifies: bool,
}

impl Run {
    pub(super) fn seed_probe(&mut self, probe: Probe, trusted: bool) {
        self.report.is_eager = probe.form.streams();
        if matches!(probe.form, Form::Scrapyrt { .. }) {
            self.context.stats().traffic = Some(Box::default());
        }
        if let Some(mut request) = probe.request {
            if probe.rules
                && request.callback == Callback::Default
                && let Some(rule) = rules::leading_to(&self.reader.rules, &request.url)
            {
                self.reader.rules[rule as usize].claim(rule, &mut request);
            }
            if trusted {
                self.fetcher.name(&request.url);
            }
            let modifies = probe.modifies;
            self.awaited = Some(Awaited { request, modifies });
        }
        if probe.start {
            self.seed(None);
        } else {
            self.seed_awaited(self.began);
        }
    }

    /// Takes up the probe's own request, and tells whether one was waiting.
    pub(super) fn seed_awaited(&mut self, now: Instant) -> bool {
        let Some(Awaited { request, modifies }) = self.awaited.take() else {
            return false;
        };
        // The URL is the caller's word, whatever the spider makes of it.
        self.start_names_hosts = false;
        if modifies && !self.has_all_requests() {
            let spider = self.reader.spider.clone();
            self.produce(START, None, Producer::start(), None, move |outlet| {
                spider.modify(request, outlet)
            });
        } else {
            self.admit_start(request, now);
        }
        true
    }

    /// Whether a probe has reached its `max_requests`.
    pub(super) fn has_all_requests(&self) -> bool {
        (self.probe.as_ref()).is_some_and(|probe| self.last_id >= probe.max_requests)
    }

    /// Gives up a `start()` whose further requests would not be fetched, since it may have no end.
    pub(super) fn cut_start_short(&mut self) {
        if self.has_all_requests()
            && let Some(at) = self.paused.iter().position(|paused| paused.0 == START)
        {
            self.producers.remove(&START);
            drop(self.paused.remove(at));
        }
    }

    pub(super) fn count_traffic(&self, request: &Request, result: &Result<Response, Failure>) {
        if self.probe.is_none() {
            return;
        }
        let Some(traffic) = &mut self.context.stats().traffic else {
            return;
        };
        let details = request.details();
        let method = details.method.as_str();
        *traffic.methods.entry(method.to_owned()).or_default() += 1;
        let line = method.len() + request.url.as_str().len();
        traffic.request_bytes += (line + size(&details.headers) + details.body.len()) as u64;
        traffic.depth = traffic.depth.max(request.depth);
        match result {
            Ok(response) => {
                *traffic.statuses.entry(response.status).or_default() += 1;
                traffic.response_bytes += (size(&response.headers) + response.body.len()) as u64;
            }
            Err(failure) => *traffic.failures.entry(failure.kind.name()).or_default() += 1,
        }
    }
}

fn size(headers: &HeaderMap) -> usize {
    let lines = headers.iter();
    (lines.map(|(name, value)| name.as_str().len() + value.len() + ": \r\n".len())).sum()
}
