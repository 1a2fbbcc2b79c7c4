//! A crawl as its owner sees it: a source of batches that can be stopped.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use tokio::sync::mpsc::error::SendError;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::task::JoinHandle;
use tokio::time::{Instant, Sleep};

use super::journal::Snapshot;
use super::outlet::Event;
use super::run::{CLOSE, Run, Setup, timed_out};
use super::scrapy::ScrapyRun;
use super::tuition::Tuition;
use super::{
    Batch, Cause, Context, Engine, Fault, Letter, Mode, Opened, Outcome, Outlet, Plan, Reason,
    Refusal, Reply, Supervision,
};
use crate::model::{CrawlError, SpiderKind};

/// A little under a fifth of a second, so that there are five batches in each.
pub(super) const TICK: Duration = Duration::from_millis(190);
/// The most that a probe may gather for its reply.
const MOST_IN_A_REPLY: usize = 64 << 20;

/// Nothing more is fetched while the owner is not waiting in `next`. Dropping it stops the crawl.
pub struct Crawl {
    engine: Engine,
    context: Arc<Context>,
    sender: UnboundedSender<Event>,
    events: UnboundedReceiver<Event>,
    phase: Phase,
    timer: Pin<Box<Sleep>>,
    next_tick: Instant,
    /// A batch that waits for its pages to be safe in the archives.
    held: Option<Box<(Batch, JoinHandle<()>)>>,
}

enum Phase {
    Opening(Box<Setup>),
    Running(Box<Run>),
    Scrapy(Box<ScrapyRun>),
    NotRun(Outcome, Vec<CrawlError>),
}

#[derive(Clone)]
pub struct Stopper(UnboundedSender<Event>);

impl Stopper {
    /// Once the spider is closing, only an interrupt gives up waiting for it.
    pub fn stop(&self, reason: Reason) {
        let _ = self.0.send(Event::Stop(reason));
    }

    /// Answers a batch's `reread`.
    pub fn give_ledgers(&self, ledgers: Vec<Bytes>) {
        let _ = self.0.send(Event::Ledgers(ledgers));
    }

    /// From that hand, or from a hand's lead.
    pub fn give_letter(&self, from: u64, letter: Letter) {
        let _ = self.0.send(Event::Letter(from, letter.into()));
    }
}

impl Crawl {
    pub(super) fn new(engine: Engine, plan: Plan, supervision: Option<Supervision>) -> Crawl {
        if plan.kind == SpiderKind::Scrapy {
            let context = Arc::new(Context::new(&plan, None, engine.1.clone()));
            let run = ScrapyRun::start(engine.clone(), context.clone(), plan, supervision);
            let phase = Phase::Scrapy(run.into());
            return Crawl::in_phase(engine, context, unbounded_channel(), phase);
        }
        let host = engine.0.host;
        Crawl::opened_by(engine, plan, supervision, move |plan, context, reply| {
            host.open(plan, context, reply)
        })
    }

    /// `open` does what `Host::open` does.
    pub(super) fn opened_by(
        engine: Engine,
        plan: Plan,
        supervision: Option<Supervision>,
        open: impl FnOnce(&Plan, Arc<Context>, Reply<Result<Opened, Refusal>>) + Send + 'static,
    ) -> Crawl {
        let snapshot = match &plan.mode {
            Mode::Journalled(past) => past.snapshot.as_deref().map(rmp_serde::from_slice),
            Mode::Trial(trial) => trial.snapshot.as_deref().map(rmp_serde::from_slice),
            _ => None,
        };
        let snapshot: Result<Snapshot, _> = snapshot.unwrap_or(Ok(Snapshot::default()));
        let state = snapshot
            .as_ref()
            .ok()
            .and_then(|snapshot| snapshot.state.clone());
        let context = Arc::new(Context::new(&plan, state, engine.1.clone()));
        let (sender, events) = unbounded_channel();
        let (plan, began) = (Arc::new(plan), Instant::now());
        let reply = sender.clone();
        let opening = (plan.clone(), context.clone());
        engine.post(move || {
            let (plan, context) = opening;
            if context.is_stopped() {
                return;
            }
            let (events, shared) = (reply.clone(), context.clone());
            let opened = Box::new(move |opened: Result<Opened, Refusal>| {
                let sent = events.send(Event::Opened(opened.map(Box::new)));
                // No run will take it, so its pipelines are closed here.
                if let Err(SendError(Event::Opened(Ok(opened)))) = sent {
                    let outlet = Outlet::new(CLOSE, events, shared, None);
                    opened.spider.close(Reason::Cancelled, outlet);
                }
            });
            if catch_unwind(AssertUnwindSafe(|| open(&plan, context, opened))).is_err() {
                let refusal = Refusal::new(
                    Cause::Spider,
                    "internal",
                    "building the spider was cut short",
                );
                let _ = reply.send(Event::Opened(Err(refusal)));
            }
        });
        let phase = Phase::Opening(Box::new(Setup {
            plan,
            snapshot,
            supervision,
            began,
        }));
        Crawl::in_phase(engine, context, (sender, events), phase)
    }

    fn in_phase(
        engine: Engine,
        context: Arc<Context>,
        (sender, events): (UnboundedSender<Event>, UnboundedReceiver<Event>),
        phase: Phase,
    ) -> Crawl {
        let next_tick = Instant::now() + TICK;
        Crawl {
            engine,
            context,
            sender,
            events,
            phase,
            timer: Box::pin(tokio::time::sleep_until(next_tick)),
            next_tick,
            held: None,
        }
    }

    pub fn stopper(&self) -> Stopper {
        Stopper(self.sender.clone())
    }

    /// The next batch. The last one has an outcome. Nothing is lost if this future is dropped.
    pub async fn next(&mut self) -> Batch {
        if let Phase::Scrapy(run) = &mut self.phase {
            let mut batch = run.next(&mut self.events).await;
            self.context.scrub_batch(&mut batch);
            return batch;
        }
        loop {
            if let Some(held) = &mut self.held {
                let _ = (&mut held.1).await;
                let batch = self.held.take().expect("it was there").0;
                return self.released(batch);
            }
            while !self.has_batch()
                && let Ok(event) = self.events.try_recv()
            {
                self.handle(event);
            }
            let now = Instant::now();
            let tick = now >= self.next_tick;
            if tick {
                self.next_tick = now + TICK;
            }
            let wake = match self.advance(now, tick) {
                Ok(batch) => match self.run().and_then(|run| run.sync_archives(&batch)) {
                    Some(sync) => {
                        self.held = Some((batch, sync).into());
                        continue;
                    }
                    None => return self.released(batch),
                },
                Err(wake) => wake.map_or(self.next_tick, |wake| wake.min(self.next_tick)),
            };
            if self.timer.deadline() != wake {
                self.timer.as_mut().reset(wake);
            }
            tokio::select! {
                biased;
                Some(event) = self.events.recv() => self.handle(event),
                () = &mut self.timer => {}
            }
        }
    }

    /// As `next`, but Ctrl-C stops the crawl.
    pub async fn next_or_interrupted(&mut self) -> Batch {
        let (engine, stopper) = (self.engine.clone(), self.stopper());
        loop {
            tokio::select! {
                batch = self.next() => return batch,
                () = engine.interrupted() => stopper.stop(Reason::Interrupted),
            }
        }
    }

    pub(super) fn context(&self) -> &Context {
        &self.context
    }

    /// Runs a probe to its end, and gives its batches as one.
    pub async fn finish(&mut self) -> Batch {
        let mut whole = self.next().await;
        let mut items = Vec::from(std::mem::take(&mut whole.items));
        let mut size = items.len();
        while whole.outcome.is_none() && size <= MOST_IN_A_REPLY {
            let batch = self.next().await;
            let others = (&batch.requests, &batch.dropped, &batch.errors);
            size += batch.items.len() + rmp_serde::to_vec(&others).map_or(0, |bytes| bytes.len());
            (whole.stats, whole.outcome) = (batch.stats, batch.outcome);
            if size <= MOST_IN_A_REPLY {
                items.extend_from_slice(&batch.items);
                whole.item_count += batch.item_count;
                whole.requests.extend(batch.requests);
                whole.dropped.extend(batch.dropped);
                whole.errors.extend(batch.errors);
            }
            if whole.log.len() < MOST_IN_A_REPLY {
                whole.log += &batch.log;
            }
        }
        if size > MOST_IN_A_REPLY {
            let message =
                "the reply would hold more than 64 MiB; run this as a job with POST /crawl";
            let fault = Some(Fault::new(Cause::Plan, message));
            whole.outcome = Some(Outcome {
                reason: Reason::Cancelled,
                fault,
            });
        }
        if items.len() <= MOST_IN_A_REPLY {
            whole.items = items.into();
        }
        whole
    }

    fn run(&self) -> Option<&Run> {
        match &self.phase {
            Phase::Running(run) => Some(run),
            _ => None,
        }
    }

    fn has_batch(&self) -> bool {
        self.run().is_some_and(Run::has_batch)
    }

    fn released(&self, mut batch: Batch) -> Batch {
        if let Some(run) = self.run() {
            run.vouch_for_archives(&mut batch);
        }
        self.context.scrub_batch(&mut batch);
        batch
    }

    fn handle(&mut self, event: Event) {
        match (&mut self.phase, event) {
            (Phase::Running(run), event) => run.handle(event),
            (Phase::Opening(setup), Event::Opened(opened)) => {
                let tuition = Tuition {
                    engine: self.engine.clone(),
                    plan: setup.plan.clone(),
                    context: self.context.clone(),
                    events: self.sender.clone(),
                };
                let Some(opened) = opened.map(|opened| tuition.admit(opened)).transpose() else {
                    return;
                };
                let Phase::Opening(setup) = self.end(Reason::NotStarted, None, Vec::new()) else {
                    return;
                };
                let (engine, context) = (self.engine.clone(), self.context.clone());
                match opened.and_then(|opened| {
                    Run::new(engine, context, self.sender.clone(), *setup, *opened)
                }) {
                    Ok(run) => self.phase = Phase::Running(Box::new(run)),
                    Err(Refusal { cause, error }) => {
                        // A wrong plan is the caller's mistake, and its one message is the fault.
                        let error = match cause {
                            Cause::Plan => *error,
                            _ => self.context.record(*error),
                        };
                        let fault = Fault::new(cause, error.to_string());
                        self.end(Reason::NotStarted, Some(fault), vec![error]);
                    }
                }
            }
            (Phase::Opening(_), Event::Stop(reason)) => drop(self.end(reason, None, Vec::new())),
            (Phase::NotRun(..), event) => self.discard(event),
            _ => {}
        }
    }

    /// Closes the pipelines of a spider that was opened too late to run.
    fn discard(&self, event: Event) {
        if let Event::Opened(Ok(opened)) = event {
            let outlet = Outlet::new(CLOSE, self.sender.clone(), self.context.clone(), None);
            let close = move || opened.spider.close(Reason::Cancelled, outlet);
            self.engine.post(close);
        }
    }

    /// Ends a crawl that is not running, and gives back the phase that it was in.
    fn end(&mut self, reason: Reason, fault: Option<Fault>, errors: Vec<CrawlError>) -> Phase {
        std::mem::replace(
            &mut self.phase,
            Phase::NotRun(Outcome { reason, fault }, errors),
        )
    }

    /// A batch, or else the time when there may be work even without an event.
    fn advance(&mut self, now: Instant, tick: bool) -> Result<Batch, Option<Instant>> {
        let (outcome, errors) = match &mut self.phase {
            Phase::Running(run) => return run.advance(now, tick),
            Phase::Scrapy(_) => return Err(None),
            Phase::NotRun(outcome, errors) => (outcome.clone(), std::mem::take(errors)),
            Phase::Opening(setup) => match setup.deadline() {
                Some(deadline) if deadline <= now => {
                    (timed_out(deadline - setup.began), Vec::new())
                }
                None if tick && now - setup.began > setup.time_to_open() => {
                    let message = "the spider was not ready within callback_timeout: its file, constructor or an open_spider is stuck";
                    let fault = Some(Fault::new(Cause::Spider, message));
                    (
                        Outcome {
                            reason: Reason::NotStarted,
                            fault,
                        },
                        Vec::new(),
                    )
                }
                deadline => return Err(deadline),
            },
        };
        let (log, stats) = (self.context.log.take(), self.context.stats().clone());
        Ok(Batch {
            log,
            stats,
            errors,
            outcome: Some(outcome),
            ..Batch::default()
        })
    }
}

impl Drop for Crawl {
    fn drop(&mut self) {
        if let Phase::Running(run) = &mut self.phase {
            run.stop(Reason::Cancelled);
        }
        self.context.end();
        self.events.close();
        while let Ok(event) = self.events.try_recv() {
            self.discard(event);
        }
    }
}
