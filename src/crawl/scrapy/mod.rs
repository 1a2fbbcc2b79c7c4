//! A crawl that Scrapy runs, as the same batches, limits and verdicts as any other.
//!
//! Scrapy has the queue, the downloads and the callbacks, on the main thread's event loop. It tells
//! an [`Intake`] what happens, and asks that whether it must wait or stop. There is no journal.

mod intake;

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::mpsc::UnboundedReceiver;
use tokio::time::{Instant, sleep_until};

pub use intake::Intake;

use super::board::Board;
use super::handle::TICK;
use super::outlet::Event;
use super::run::{resident_mib, timed_out};
use super::{
    Batch, Cause, Context, Engine, Expect, Fault, Outcome, Overrun, Plan, Reason, Supervision,
    verdict,
};
use crate::model::{Level, Stats};

pub(super) struct ScrapyRun {
    engine: Engine,
    intake: Arc<Intake>,
    supervision: Option<Supervision>,
    began: Instant,
    deadline: Option<Instant>,
    next_tick: Instant,
    reported: Stats,
    /// When the current `min_items_period` began, and the items by then.
    period: (Duration, u64),
}

impl ScrapyRun {
    pub fn start(
        engine: Engine,
        context: Arc<Context>,
        plan: Plan,
        supervision: Option<Supervision>,
    ) -> ScrapyRun {
        let began = Instant::now();
        let deadline = plan.timeout().and_then(|most| began.checked_add(most));
        let intake = Arc::new(Intake::new(&plan, context));
        let (host, given) = (engine.0.host, intake.clone());
        engine.post(move || {
            if !given.context.is_over() {
                host.run_scrapy(&plan, given);
            }
        });
        ScrapyRun {
            engine,
            intake,
            supervision,
            began,
            deadline,
            next_tick: began + TICK,
            reported: Stats::default(),
            period: Default::default(),
        }
    }

    /// Nothing is lost if this future is dropped.
    pub async fn next(&mut self, events: &mut UnboundedReceiver<Event>) -> Batch {
        loop {
            let now = Instant::now();
            let tick = now >= self.next_tick;
            if tick {
                self.next_tick = now + TICK;
                self.enforce_limits(now - self.began);
            }
            if let Some(batch) = self.batch_if_due(now, tick) {
                return batch;
            }
            let wake = self.deadline.unwrap_or(self.next_tick).min(self.next_tick);
            tokio::select! {
                biased;
                Some(Event::Stop(reason)) = events.recv() => self.stop(reason),
                () = self.intake.news.notified() => {}
                () = sleep_until(wake) => {}
            }
        }
    }

    /// A second interrupt gives up waiting for Scrapy to close.
    fn stop(&self, reason: Reason) {
        if reason == Reason::Interrupted && self.intake.asked_to_stop().is_some() {
            self.intake.end(reason, None);
        } else {
            self.intake.stop(reason);
        }
    }

    fn enforce_limits(&mut self, elapsed: Duration) {
        let (intake, limits) = (&self.intake, &self.intake.limits);
        if let Some(least) = limits.min_items.filter(|_| !intake.is_awaited) {
            let items = intake.context.stats().items;
            let (began, before) = self.period;
            if elapsed - began >= limits.min_items_period {
                self.period = (elapsed, items);
                if items.saturating_sub(before) < least {
                    intake.stop(Reason::TooFewItems);
                }
            }
        }
        if limits.max_time.is_some_and(|most| elapsed >= most) {
            intake.stop(Reason::MaxTime);
        }
        if limits.max_memory.is_some_and(|most| resident_mib() >= most) {
            intake.stop(Reason::MaxMemory);
        }
        // A caller who waits has a deadline instead, and shares the event loop with others.
        if self.deadline.is_some() || intake.silence() <= limits.callback_timeout + TICK {
            return;
        }
        match &self.supervision {
            Some(given) => match Board::new(Some(&given.board)) {
                Ok(board) => board.die(Overrun::Time),
                Err(_) => std::process::abort(),
            },
            None => {
                intake.touch();
                self.engine.0.host.break_in(Overrun::Time);
            }
        }
    }

    fn batch_if_due(&mut self, now: Instant, tick: bool) -> Option<Batch> {
        let is_late = self.deadline.is_some_and(|deadline| deadline <= now);
        let mut batch = self.intake.take(tick || is_late)?;
        let is_news = batch.stats != self.reported || !batch.requests.is_empty();
        self.reported = batch.stats.clone();
        batch.stats.elapsed += (now - self.began).as_micros() as f64 / 1e6;
        batch.outcome = match batch.outcome.take() {
            Some(outcome) => Some(self.judged(outcome, &batch.stats)),
            None => is_late.then(|| timed_out(now - self.began)),
        };
        batch.log = self.intake.context.log.take();
        (is_news || batch.outcome.is_some() || !batch.log.is_empty()).then_some(batch)
    }

    fn judged(&self, Outcome { reason, fault }: Outcome, stats: &Stats) -> Outcome {
        let context = &self.intake.context;
        if self.intake.is_awaited {
            let unfetched = (stats.requests == 0 && !context.is_trial).then(|| {
                let why = verdict::why_nothing(&reason, stats);
                Fault::new(Cause::Site, format!("the page was not fetched: {why}"))
            });
            let fault = fault.or(unfetched);
            return Outcome { reason, fault };
        }
        let (name, pages, items, errors) = (reason.name(), stats.pages, stats.items, stats.errors);
        context.log.write(
            Level::Info,
            format_args!("spider closed ({name}): {pages} pages, {items} items, {errors} errors"),
        );
        // `start()` may give items by itself, from a file or from downloads that it awaits.
        let needed_no_page = pages == 0 && errors == 0 && items > 0;
        let expect = Expect::default().feeding(&self.intake.limits.feeds);
        let judged = verdict::judge(&reason, stats, &expect);
        let fault = fault.or(judged.filter(|_| !needed_no_page));
        Outcome { reason, fault }
    }
}

impl Drop for ScrapyRun {
    fn drop(&mut self) {
        self.intake.stop(Reason::Cancelled);
    }
}
