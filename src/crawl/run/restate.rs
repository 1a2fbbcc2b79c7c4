//! Gives a resumed crawl's periodic requests the periods that its edited `start()` states.

use super::Run;
use super::timed::key_of_periodic;
use crate::crawl::agenda::micros;
use crate::crawl::journal::{Entry, encode};
use crate::crawl::outlet::Output;
use crate::model::{CrawlError, Fingerprint, Level, Request};

/// The id of that call of `start()`.
pub const RESTATE: u64 = u64::MAX - 2;

#[derive(Default)]
pub struct Restating {
    /// A digest of the spider's file.
    source: Option<Fingerprint>,
    /// The same as it was when `start()` last stated periods, if it has stated any.
    stated_by: Option<Fingerprint>,
    /// Nothing fires meanwhile, since it may no longer be due.
    pub is_under_way: bool,
}

impl Restating {
    pub fn new(source: Option<Fingerprint>) -> Restating {
        Restating {
            source,
            ..Restating::default()
        }
    }
}

impl Run {
    /// For each request of `start()`.
    pub(super) fn note_if_periodic(&mut self, request: &Request) {
        if self.restating.stated_by.is_none() && period_of(request).is_some() {
            self.note_source();
        }
    }

    fn note_source(&mut self) {
        if let Some(source) = self.restating.source {
            self.report.note(&Entry::Source(source));
            self.keep_source(source);
        }
    }

    pub(super) fn keep_source(&mut self, source: Fingerprint) {
        self.restating.stated_by = Some(source);
        encode(&mut self.compaction.lasting, &Entry::Source(source));
    }

    pub(super) fn restate_if_edited(&mut self) {
        let sources = self.restating.source.zip(self.restating.stated_by);
        if sources.is_some_and(|(now, before)| now != before) {
            self.restating.is_under_way = true;
            let (spider, outlet) = (self.reader.spider.clone(), self.outlet(RESTATE, None));
            self.call(RESTATE, None, move |post| {
                spider.restate(outlet.posted(post))
            });
        }
    }

    pub(super) fn restate(&mut self, output: Output) -> Option<()> {
        let Output::Request(request) = output else {
            return None;
        };
        let period = period_of(&request)?;
        let old = self.agenda.get(key_of_periodic(&request));
        let old = old.filter(|old| old.period != Some(micros(period)))?;
        let mut new = old.clone();
        (new.due, new.period) = (old.due_with(micros(period)), Some(micros(period)));
        self.put_in_agenda(new);
        let message = format_args!("the crawl_period of {} is now {period:?}", request.url);
        self.log(Level::Info, message);
        Some(())
    }

    pub(super) fn restated(&mut self, raised: Option<CrawlError>) {
        self.restating.is_under_way = false;
        match raised {
            None => self.note_source(),
            Some(error) => self.log(
                Level::Warning,
                format_args!("the periods stay as they were, since start() raised {error}"),
            ),
        }
    }
}

fn period_of(request: &Request) -> Option<std::time::Duration> {
    request.details().timing.as_ref()?.period
}
