//! Takes a callback's outputs into the crawl: queues its requests, and counts and reports the rest.
//!
//! Each part of a long producer leaves a digest, by which a later attempt skips what it makes again.

use tokio::time::Instant;

use super::produce::{Ending, Producer};
use super::{FIRST, Run, reached};
use crate::crawl::journal::{Entry, Part, START};
use crate::crawl::outlet::Output;
use crate::crawl::{Cause, Reason};
use crate::model::{CrawlError, FailureKind, Level, Request};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Stage {
    Part,
    End,
}

impl Run {
    /// Commits the producer's requests, and with a `stage` its other outputs too.
    pub(super) fn commit(&mut self, id: u64, producer: &mut Producer, stage: Option<Stage>) {
        if self.hand.is_some() {
            return self.hand_in(id, producer, None);
        }
        if id == START {
            self.crew.start_went_on(self.last_id);
        }
        let now = Instant::now();
        let mut once = stage.map_or_else(Vec::new, |stage| self.unrepeated(id, producer, stage));
        let mut requests = std::mem::take(&mut producer.requests);
        requests.extend(
            once.extract_if(.., |output| matches!(output, Output::Request(_)))
                .filter_map(|output| match output {
                    Output::Request(request) => Some(request),
                    _ => None,
                }),
        );
        let level = (producer.source.as_ref())
            .filter(|_| self.probe.as_ref().is_some_and(|probe| probe.by_level))
            .map(|source| source.1 as usize - 1);
        if let Some(depth) = level {
            let shown = |one: &Request| format!("{} {}", one.details().method, one.url);
            let level = self.report.level(depth);
            level.requests.extend(requests.iter().map(shown));
        }
        for request in requests {
            match id {
                START => self.admit_start(request, now),
                _ => self.admit(request, id, now),
            }
        }
        if stage == Some(Stage::Part) && matches!(producer.ending, Some(Ending::Page(_))) {
            self.report.note(&Entry::Counted(id));
        }
        if stage.is_some() {
            self.count_ending(id, producer);
        }
        for output in once {
            match output {
                Output::Item(json) => self.take_item(&json, level),
                Output::Error(error) => self.record(producer.locate(*error)),
                Output::Dropped(dropped) => {
                    self.context.stats().dropped += 1;
                    let source = dropped.url.as_deref().unwrap_or("start()");
                    let message = format_args!("item dropped: {} (at {source})", dropped.reason);
                    self.warn_once(&dropped.reason, message);
                    if self.probe.is_some() {
                        self.report.dropped(*dropped);
                    }
                }
                Output::Request(_) => {}
            }
        }
    }

    /// The held outputs, less those that an earlier attempt committed.
    fn unrepeated(&mut self, id: u64, producer: &mut Producer, stage: Stage) -> Vec<Output> {
        producer.once_bytes = 0;
        if let Some(mut parts) = self.past_parts.remove(&id) {
            while let Some(&part) = parts.front()
                && producer
                    .once
                    .get(..part.0)
                    .is_some_and(|outputs| Part::of(outputs) == part)
            {
                producer.once.drain(..part.0);
                parts.pop_front();
            }
            match parts.front() {
                None => {}
                Some(part) if stage == Stage::Part && producer.once.len() < part.0 => {
                    self.past_parts.insert(id, parts);
                    return Vec::new();
                }
                Some(_) => {
                    self.report.note(&Entry::Diverged(id));
                    (self.crew.loans.get_mut(&id).into_iter()).for_each(|lent| lent.parts.clear());
                    let source = producer
                        .source
                        .as_ref()
                        .map_or("start()", |source| source.0.as_str());
                    let message = format_args!(
                        "{source} gives other results than before the restart; some may be stored twice"
                    );
                    self.log(Level::Warning, message);
                }
            }
        }
        if stage == Stage::Part && self.report.is_journalled() && !producer.once.is_empty() {
            let part = Part::of(&producer.once);
            self.report.note(&Entry::Part(id, part));
            (self.crew.loans.get_mut(&id).into_iter()).for_each(|lent| lent.parts.push_back(part));
        }
        std::mem::take(&mut producer.once)
    }

    fn count_ending(&mut self, id: u64, producer: &mut Producer) {
        let Some(ending) = producer.ending.take() else {
            return;
        };
        let is_counted = self.counted.remove(&id);
        let mut stats = self.context.stats();
        match ending {
            Ending::Page(_) if is_counted => producer.gave_page = true,
            Ending::Failure(failure) if failure.kind == FailureKind::Ignored => stats.ignored += 1,
            Ending::Page(status) => {
                stats.requests += 1;
                producer.gave_page = true;
                stats.pages += 1;
                *stats.statuses.entry(status).or_default() += 1;
            }
            Ending::Failure(failure) => {
                stats.requests += u64::from(!is_counted);
                stats.failed_requests += 1;
                drop(stats);
                let error = CrawlError::new(failure.kind.name(), failure.message);
                let error = producer.locate(CrawlError {
                    traceback: failure.traceback,
                    ..error
                });
                if id == FIRST && self.probe.is_some() {
                    let cause = if failure.kind == FailureKind::Address {
                        Cause::Address
                    } else {
                        Cause::Site
                    };
                    self.blame(cause, error.to_string());
                }
                self.record(error);
            }
        }
    }

    fn take_item(&mut self, json: &[u8], level: Option<usize>) {
        let mut stats = self.context.stats();
        if !reached(self.settings.max_items, stats.items) {
            stats.items += 1;
            self.expect.tally(json, &mut stats);
            self.report.item(json);
            if let Some(depth) = level {
                let json = String::from_utf8_lossy(json).into_owned();
                self.report.level(depth).items.push(json);
            }
        }
        let enough = reached(self.settings.max_items, stats.items);
        drop(stats);
        if enough {
            self.stop(Reason::MaxItems);
        }
    }
}
