//! Has pages and failures read on the main thread, and decides when their outputs are committed.
//!
//! With a journal, a callback's outputs are held until it ends, so that they share a batch with its
//! request's finish. A long producer is committed in parts.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::time::Instant;
use url::Url;

use super::commit::Stage;
use super::{FIRST, Run, reached};
use crate::crawl::frontier::{Ticket, Trail};
use crate::crawl::journal::{Entry, Miss, START};
use crate::crawl::outlet::{Done, Output, Resume};
use crate::crawl::{Cause, Fault, Outlet, Page, Reason};
use crate::model::{CrawlError, Failure, FailureKind, Fingerprint, Request};

/// A callback is a long producer once it holds this many outputs, or has run this long.
const LONG_OUTPUTS: usize = 512;
const LONG_TIME: Duration = Duration::from_secs(10);
/// `start()` is asked for more only while fewer requests than this wait.
const START_AHEAD: usize = 10_000;
/// Past `max_pages`, a callback is given up once it has given this many requests and no item.
const MOST_IN_VAIN: usize = 100_000;
/// Trees are built ahead only while the pages that wait are smaller than this in all.
const MOST_PREPARED: u64 = 8 << 20;

/// A callback under way.
pub struct Producer {
    /// The page, and the depth of its requests. `start()` has none.
    pub source: Option<(Arc<Url>, u32)>,
    /// How the request ended, until that is counted.
    pub ending: Option<Ending>,
    /// Its URL may hold a password, which must not travel on as a referer.
    pub is_login: bool,
    pub gave_page: bool,
    pub trail: Option<Box<Trail>>,
    pub page_bytes: u64,
    /// Requests that the duplicate filter makes safe to repeat.
    pub requests: Vec<Request>,
    /// Outputs that must be committed exactly once.
    pub once: Vec<Output>,
    pub once_bytes: usize,
    /// Since its last item.
    pub requests_in_a_row: usize,
    pub since: Instant,
}

#[derive(Serialize, Deserialize)]
pub enum Ending {
    Page(u16),
    Failure(Failure),
}

impl Producer {
    pub fn start() -> Producer {
        Producer {
            source: None,
            ending: None,
            is_login: false,
            gave_page: false,
            trail: None,
            page_bytes: 0,
            requests: Vec::new(),
            once: Vec::new(),
            once_bytes: 0,
            requests_in_a_row: 0,
            since: Instant::now(),
        }
    }

    /// What its end will add to the stats, if all that it has given may be given again.
    fn fruitless(&self, raised: Option<&CrawlError>) -> Option<Miss> {
        let mut miss = Miss::default();
        match self.ending.as_ref().filter(|_| self.once.is_empty())? {
            Ending::Page(status) => miss.status = Some(*status),
            Ending::Failure(failure) => match failure.kind {
                FailureKind::Ignored | FailureKind::Crash => return None,
                kind => miss.errors.push(kind.name().into()),
            },
        }
        miss.errors.extend(raised.map(|error| error.kind.clone()));
        Some(miss)
    }

    pub(super) fn locate(&self, mut error: CrawlError) -> CrawlError {
        error.url = error
            .url
            .or_else(|| self.source.as_ref().map(|source| source.0.to_string()));
        error
    }
}

impl Run {
    pub(super) fn pages_being_read(&self) -> u64 {
        (self.producers.len() - usize::from(self.producers.contains_key(&START))) as u64
    }

    /// What counts against `max_pages`. A page that was left half read may be fetched again.
    pub(super) fn pages_spent(&self) -> u64 {
        let pages = self.context.stats().pages;
        pages.saturating_sub(self.counted.len() as u64)
    }

    /// The pages there will be if all that is under way goes well.
    pub(super) fn pages_promised(&self) -> u64 {
        let uncounted = self
            .producers
            .values()
            .filter(|producer| producer.ending.is_some());
        self.pages_spent() + self.in_flight + self.crew.unread + uncounted.count() as u64
    }

    /// Whether all that is left are callbacks that give request after request past `max_pages`.
    pub(super) fn produces_in_vain(&self) -> bool {
        let mut producers = self.producers.values();
        self.settings.max_pages.is_some()
            && self.in_flight + self.crew.unread == 0
            && self.pages_being_read() > 0
            && producers.all(|one| one.source.is_none() || one.requests_in_a_row >= MOST_IN_VAIN)
            && reached(self.settings.max_pages, self.pages_promised())
    }

    pub(super) fn produce(
        &mut self,
        id: u64,
        mark: Option<Fingerprint>,
        producer: Producer,
        page: Option<Arc<Page>>,
        work: impl FnOnce(Outlet) + Send + 'static,
    ) {
        self.held_bytes += producer.page_bytes;
        self.producers.insert(id, producer);
        let outlet = self.outlet(id, page);
        self.call(id, mark, move |post| {
            if !outlet.context().is_stopped() {
                work(outlet.posted(post));
            }
        });
    }

    pub(super) fn read(&mut self, id: u64, trail: Option<Box<Trail>>, page: Arc<Page>) {
        // A sitemap only says where to start. A probe counts every level that it fetches.
        let is_free = page.request.callback.is_sitemap() && self.probe.is_none();
        let producer = Producer {
            source: Some((page.url.clone(), page.request.depth + u32::from(!is_free))),
            ending: Some(Ending::Page(page.response.status)),
            trail,
            is_login: page.request.details().has_password,
            page_bytes: page.response.body.len() as u64,
            ..Producer::start()
        };
        let reader = self.reader.clone();
        let is_too_deep = reached(self.settings.max_depth, page.request.depth.into());
        let is_in_round = self.agenda.round_of(id).is_some()
            || (self.hand.as_ref()).is_some_and(|hand| hand.in_rounds.contains(&id));
        let is_filtered = self.probe.is_none() && !is_in_round;
        let known = (is_filtered && !is_too_deep).then(|| reader.known_links.clone());
        if self.held_bytes < MOST_PREPARED && self.engine.is_behind(self.settings.concurrency) {
            reader.prepare(&page);
        }
        self.produce(
            id,
            self.watch.mark(id),
            producer,
            Some(page.clone()),
            move |mut outlet| {
                outlet.links.known = known;
                reader.read(page, outlet)
            },
        );
    }

    pub(super) fn fail(&mut self, ticket: Ticket, failure: Failure, page: Option<Arc<Page>>) {
        if ticket.request.is_login() {
            return self.login_lost(&failure);
        }
        let Ticket {
            id, request, trail, ..
        } = ticket;
        let producer = Producer {
            source: Some((request.url.clone().into(), request.depth + 1)),
            ending: Some(Ending::Failure(failure.clone())),
            trail,
            ..Producer::start()
        };
        // It may have been the errback that crashed.
        if request.details().errback.is_none() || failure.kind == FailureKind::Crash {
            self.producers.insert(id, producer);
            return self.done(id, Done::default());
        }
        let spider = self.reader.spider.clone();
        self.produce(id, self.watch.mark(id), producer, None, move |outlet| {
            spider.fail(request, failure, page, outlet)
        });
    }

    pub(super) fn output(&mut self, id: u64, mut output: Output) {
        let Some(producer) = self.producers.get_mut(&id) else {
            return;
        };
        if let (Output::Request(request), Some((url, depth))) = (&mut output, &producer.source) {
            request.depth = *depth;
            request.referer = (!producer.is_login).then(|| url.clone());
        }
        producer.requests_in_a_row = match output {
            Output::Item(_) => 0,
            _ => producer.requests_in_a_row + 1,
        };
        match output {
            Output::Request(request)
                if !request.details().dont_filter && request.details().timing.is_none() =>
            {
                producer.requests.push(request)
            }
            output => {
                producer.once_bytes += output.size();
                producer.once.push(output);
            }
        }
    }

    pub(super) fn pause(&mut self, id: u64, resume: Resume) {
        self.paused.push((id, resume));
        self.commit_so_far(id);
    }

    /// For a callback that has made much, and is not done.
    pub(super) fn commit_so_far(&mut self, id: u64) {
        let Some(mut producer) = self.producers.remove(&id) else {
            return;
        };
        let fills = reached(
            self.settings.max_items,
            self.context.stats().items + producer.once.len() as u64,
        );
        let is_long =
            fills || producer.once.len() >= LONG_OUTPUTS || producer.once_bytes >= 1 << 20;
        self.commit(id, &mut producer, is_long.then_some(Stage::Part));
        self.producers.insert(id, producer);
    }

    pub(super) fn resume_producers(&mut self) {
        let wants_start = self.frontier.len() < START_AHEAD && !self.watch.suspect_runs();
        for (_, resume) in self
            .paused
            .extract_if(.., |(id, _)| *id != START || wants_start)
        {
            self.engine.post(resume);
        }
    }

    /// Commits what may be seen before its callback ends: all of it, if there is no journal.
    pub(super) fn commit_long_producers(&mut self, now: Instant, tick: bool) {
        let journalled = self.report.is_journalled() || self.hand.is_some();
        if journalled && !tick && !self.producers.contains_key(&START) {
            return;
        }
        let due = self.producers.iter().filter(|(id, producer)| {
            let holds = !(producer.requests.is_empty() && producer.once.is_empty());
            holds && (!journalled || **id == START || now - producer.since >= LONG_TIME)
        });
        for id in due.map(|(id, _)| *id).collect::<Vec<_>>() {
            if let Some(mut producer) = self.producers.remove(&id) {
                self.commit(id, &mut producer, Some(Stage::Part));
                self.producers.insert(id, producer);
            }
        }
    }

    pub(super) fn done(&mut self, id: u64, done: Done) {
        let Some(mut producer) = self.producers.remove(&id) else {
            return;
        };
        self.watch.ended(id);
        self.held_bytes -= producer.page_bytes;
        self.watch_attributes();
        if self.hand.is_some() {
            return self.hand_in(id, &mut producer, Some(done));
        }
        // A `start()` that raised will run again, and must not repeat these outputs.
        let runs_again = id == START && done.raised.is_some();
        let stage = if runs_again { Stage::Part } else { Stage::End };
        let fruitless = producer.fruitless(done.raised.as_ref());
        let fruitless = fruitless.filter(|_| !self.counted.contains(&id));
        self.commit(id, &mut producer, Some(stage));
        let mut stats = self.context.stats();
        stats.duplicates += done.repeated_links;
        stats.invalid_links += done.invalid_links;
        stats.failed_requests += u64::from(done.raised.is_some() && producer.gave_page);
        drop(stats);
        if let Some(error) = done.raised {
            let error = producer.locate(error);
            if id == START {
                self.blame(Cause::Spider, format!("start() raised {error}"));
            } else if id == FIRST && self.probe.is_some() {
                self.blame(Cause::Spider, format!("the callback raised {error}"));
            }
            self.record(error);
            if id == START {
                // Left unfinished, so that a resumed job runs it again.
                return;
            }
        }
        let page = producer.source.as_ref();
        let is_miss = page.is_some_and(|page| self.note_end(id, &page.0, fruitless));
        self.finished(id, producer.trail.as_deref().filter(|_| !is_miss));
        if let Some(reason) = done.closes {
            self.report.note(&Entry::Closing(Some(reason.clone())));
            self.stop(reason);
        }
    }

    pub(super) fn record(&mut self, error: CrawlError) {
        let error = self.context.record(error);
        if self.probe.is_some() {
            self.report.error(error);
        }
        let errors = self.context.stats().errors;
        if reached(self.settings.max_errors, errors) {
            self.wind_down(Reason::MaxErrors);
        }
    }

    pub(super) fn blame(&mut self, cause: Cause, message: String) {
        self.fault
            .get_or_insert(Fault::new(cause, self.context.log.scrub(&message)));
    }
}
