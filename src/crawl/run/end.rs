//! When a crawl is over, how it stops, and what came of it.

use std::time::Duration;

use tokio::time::Instant;

use super::{CLOSE, Closing, Run, reached};
use crate::crawl::journal::{Entry, Period};
use crate::crawl::{Cause, Fault, Outcome, Reason, Rule, verdict};
use crate::model::CrawlError;

/// How long a stop waits for callbacks that may have changed `spider.state`.
const WIND_DOWN: Duration = Duration::from_secs(2);

/// A sample spider follows every link by default, and would otherwise wander for ever.
const SAMPLE_MIN_ITEMS: u64 = 200;

impl Run {
    pub(super) fn check_min_items(&mut self, now: Instant) {
        let is_learned = self.reader.rules.iter().any(Rule::is_learned);
        let default = if is_learned { SAMPLE_MIN_ITEMS } else { 0 };
        let least = self.settings.min_items.unwrap_or(default);
        if least == 0 || self.probe.is_some() || self.hand.is_some() {
            return;
        }
        self.update_stats(now);
        let stats = self.context.stats();
        let (elapsed, items) = (stats.elapsed, stats.items);
        drop(stats);
        if elapsed - self.period.elapsed >= self.settings.min_items_period.as_secs_f64() {
            let before = std::mem::replace(&mut self.period, Period { elapsed, items });
            self.report.note(&Entry::Period(self.period));
            if items.saturating_sub(before.items) < least {
                self.wind_down(Reason::TooFewItems);
            }
        }
    }

    /// The requests that wait, for their turn or their time.
    pub(super) fn waiting(&self) -> usize {
        self.frontier.len() + self.agenda.len()
    }

    pub(super) fn only_time_is_awaited(&self) -> bool {
        self.in_flight + self.crew.unread == 0
            && self.producers.is_empty()
            && self.frontier.len() == 0
    }

    pub(super) fn reason_to_stop(&self, now: Instant) -> Option<Reason> {
        let passed = |time: Option<Instant>| time.is_some_and(|time| time <= now);
        let idle = self.in_flight + self.crew.unread == 0 && self.pages_being_read() == 0;
        let pages = self.pages_spent();
        if self.hand.is_some() {
            None
        } else if self.only_time_is_awaited() && self.agenda.len() == 0 {
            Some(Reason::Finished)
        } else if (idle && self.waiting() > 0 && reached(self.settings.max_pages, pages))
            || self.produces_in_vain()
        {
            Some(Reason::MaxPages)
        } else if passed(self.probe.as_ref().and_then(|probe| probe.deadline)) {
            Some(Reason::Timeout)
        } else if passed(self.time_limit) {
            Some(Reason::MaxTime)
        } else {
            None
        }
    }

    /// Stops where `spider.state` matches the requests finished, so that the crawl can go on later.
    pub(super) fn wind_down(&mut self, reason: Reason) {
        if !self.keeps_state() {
            self.stop(reason);
        } else if self.stopping.is_none() && self.stopped.is_none() {
            self.stopping = Some((reason, Instant::now() + WIND_DOWN));
            self.ask_for_state();
        }
    }

    /// Whether every callback has ended, or waits for the crawl.
    pub(super) fn is_at_rest(&self) -> bool {
        self.producers.len() <= self.paused.len()
    }

    /// Drops the work under way, which stays unfinished in the journal, and closes the spider.
    pub fn stop(&mut self, reason: Reason) {
        if self.stopped.is_some() {
            return;
        }
        let reason = match &mut self.hand {
            Some(hand) => hand.leave(reason),
            None => reason,
        };
        // With a journal, an interrupted crawl goes on later.
        let goes_on = reason == Reason::Interrupted && self.report.is_journalled();
        self.stopped = Some(if goes_on { Reason::Suspended } else { reason });
        self.context.stop();
        self.dismiss_crew();
        self.downloads.abort_all();
        self.turning.leave();
        if let Some(archives) = self.fetcher.archives() {
            archives.close();
        }
        self.paused.clear();
        if !self.report.is_journalled() {
            // No later attempt will make these again.
            self.commit_long_producers(Instant::now(), false);
        }
        if self.reader.spider.needs_closing() {
            self.closing = Some(Closing::AfterBatch);
            if !self.report.is_journalled() {
                self.close();
            }
        }
    }

    pub(super) fn close(&mut self) {
        let Some(reason) = self.stopped.clone() else {
            return;
        };
        self.closing = Some(Closing::UnderWay);
        self.update_stats(Instant::now());
        let (spider, outlet) = (self.reader.spider.clone(), self.outlet(CLOSE, None));
        self.call(CLOSE, None, move |post| {
            spider.close(reason, outlet.posted(post))
        });
    }

    /// A pipeline that fails to close may have lost what it held, so the crawl has failed.
    pub(super) fn closed(&mut self, raised: Option<CrawlError>) {
        self.closing = None;
        match (&mut self.hand, raised) {
            (Some(hand), raised) => hand.farewell.raised = raised,
            (None, Some(error)) => self.failed_to_close(error),
            (None, None) => {}
        }
    }

    pub(super) fn failed_to_close(&mut self, error: CrawlError) {
        if self.parking.is_possible && self.stopped == Some(Reason::Suspended) {
            self.stopped = Some(Reason::Closed("close_failed".into()));
        }
        if self.probe.is_none() && self.stopped.iter().all(Reason::is_judged) {
            self.blame(Cause::Spider, format!("closing the spider raised {error}"));
        }
        self.record(error);
    }

    pub(super) fn outcome(&mut self, reason: Reason, now: Instant) -> Outcome {
        let stats = self.context.stats();
        let fault = match (&self.probe, self.fault.take()) {
            (Some(_), None) if reason == Reason::Timeout => return timed_out(now - self.began),
            (Some(_), None) if stats.requests == 0 => {
                let why = verdict::why_nothing(&reason, &stats);
                Some(Fault::new(
                    Cause::Site,
                    format!("the page was not fetched: {why}"),
                ))
            }
            (Some(_), fault) | (None, fault @ Some(_)) => fault,
            (None, None) => verdict::judge(&reason, &stats, &self.expect)
                .or_else(|| self.cut_short_unasked(&reason)),
        };
        Outcome { reason, fault }
    }

    /// A slow site trips the default `min_items` as a loop does, and then items are missing.
    fn cut_short_unasked(&self, reason: &Reason) -> Option<Fault> {
        let is_unasked = *reason == Reason::TooFewItems && self.settings.min_items.is_none();
        (is_unasked && self.expect.guards_a_feed()).then(|| {
            let message = format!(
                "a sample spider's default min_items stopped the crawl with pages left, so the \
                 feeds were left as they are; set min_items=0 to crawl on, or \
                 min_items={SAMPLE_MIN_ITEMS} to stop there and deliver"
            );
            Fault::new(Cause::Site, message)
        })
    }
}

pub fn timed_out(after: Duration) -> Outcome {
    let message = format!(
        "the call reached its timeout after {:.1} s",
        after.as_secs_f64()
    );
    Outcome {
        reason: Reason::Timeout,
        fault: Some(Fault::new(Cause::Deadline, message)),
    }
}
