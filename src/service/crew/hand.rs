//! A further worker of a job, from its fork to its end. All that it says goes to the job's own.

use std::convert::Infallible;
use std::time::Duration;

use bytes::Bytes;
use tokio::sync::SetOnce;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::time::interval;
use tokio_util::sync::CancellationToken;

use super::Place;
use super::line::Line;
use crate::crawl::{Batch, Letter, Mode, Outcome, Reason, Strike};
use crate::model::Level;
use crate::service::Service;
use crate::service::attempt::{Attempt, merge};
use crate::service::metrics::{self, Kind};
use crate::service::output::Output;
use crate::service::template::Worker;
use crate::worker::messages::ToJob;
use crate::worker::wire::Inbox;

/// Between two signs of life while the spider is being built.
const PULSE: Duration = Duration::from_secs(5);

struct Hand<'a> {
    attempt: Attempt<'a>,
    place: &'a Place,
    to_lead: UnboundedSender<Letter>,
}

pub async fn run(service: &Service, place: &Place, line: Line, leave: &CancellationToken) {
    let (halt, lease) = (SetOnce::new(), place.vacancy.lease);
    let spider = Some(&*place.spider);
    let hand = Hand {
        attempt: Attempt::new(
            service,
            (place.job.clone(), lease),
            &place.order,
            spider,
            &halt,
        ),
        place,
        to_lead: line.to,
    };
    hand.say(
        Level::Info,
        &format!("joins, on node {}", service.node_name()),
    );
    hand.write(Bytes::new(), "", None);
    let (to_worker, due) = unbounded_channel();
    let strikes = tokio::select! {
        strikes = hand.work(service, due) => strikes,
        never = relay(line.from, to_worker, leave, &halt) => match never {},
    };
    hand.write(Bytes::new(), "", Some(strikes));
}

/// A hand that is only asked to leave is not killed for being slow, since its pipelines hold items.
async fn relay(
    mut from_lead: UnboundedReceiver<Letter>,
    to_worker: UnboundedSender<ToJob>,
    leave: &CancellationToken,
    halt: &SetOnce<Reason>,
) -> Infallible {
    let pass_on = async {
        while let Some(letter) = from_lead.recv().await {
            let _ = to_worker.send(ToJob::Letter(0, letter));
        }
        let _ = halt.set(Reason::Suspended);
    };
    let ask = async {
        leave.cancelled().await;
        let _ = to_worker.send(ToJob::Stop(Reason::Suspended));
    };
    tokio::join!(pass_on, ask);
    std::future::pending().await
}

impl Hand<'_> {
    fn say(&self, level: Level, what: &str) {
        let number = self.place.vacancy.number;
        (self.attempt.log).write(level, format_args!("worker {number} {what}"));
    }

    fn write(&self, body: Bytes, logged: &str, gone: Option<Vec<Strike>>) {
        let log = merge(logged, &self.attempt.log.take());
        let _ = self.to_lead.send(Letter { body, log, gone });
    }

    /// Gives the strikes against what the worker was reading, if it died.
    async fn work(&self, service: &Service, due: UnboundedReceiver<ToJob>) -> Vec<Strike> {
        let (attempt, Place { spider, order, .. }) = (&self.attempt, self.place);
        let (worker, board, keeper) = match attempt.launch(spider).await {
            Ok(launched) => launched,
            Err(cause) => {
                self.say(Level::Warning, &format!("leaves: {cause}"));
                return Vec::new();
            }
        };
        let Worker {
            inbox,
            outbox,
            mut output,
            process,
        } = worker;
        let plan = service.plan(spider, order.inputs.clone(), Mode::Hand);
        let listen = async {
            let Some(outcome) = self.pass_on_batches(inbox, &mut output).await else {
                let (how, strikes, printed) = attempt.inquest(&board, &mut output, &process).await;
                self.write(Bytes::new(), &printed, None);
                self.say(
                    Level::Error,
                    &format!("{how}; the others take its requests"),
                );
                metrics::worker_died(&order.project, Kind::Job);
                return strikes;
            };
            if matches!(outcome.reason, Reason::NotStarted | Reason::CodeChanged) {
                service.crews.decline(self.place.vacancy.lease);
                let why = outcome.fault.map(|fault| fault.message);
                let why = why.as_deref().unwrap_or("its code differs");
                self.say(Level::Warning, &format!("cannot help: {why}"));
            }
            attempt.see_off(&mut output, &process).await;
            self.say(Level::Info, "leaves");
            Vec::new()
        };
        tokio::select! {
            strikes = listen => strikes,
            never = attempt.command(outbox, (plan, &[]), due, (keeper, &board), &process) => match never {},
        }
    }

    /// `None` if the worker died.
    async fn pass_on_batches(
        &self,
        mut inbox: Inbox<Batch>,
        output: &mut Output,
    ) -> Option<Outcome> {
        let (mut pulse, mut has_begun) = (interval(PULSE), false);
        pulse.reset();
        loop {
            tokio::select! {
                batch = inbox.next() => {
                    let batch = batch?;
                    has_begun = true;
                    self.attempt.note(&output.lines_so_far());
                    self.write(batch.work, &batch.log, None);
                    if batch.outcome.is_some() {
                        return batch.outcome;
                    }
                }
                lines = output.lines() => self.attempt.note(&lines),
                _ = pulse.tick(), if !has_begun => self.write(Bytes::new(), "", None),
            }
        }
    }
}
