//! One attempt at a job: a worker, from its fork to its end.
//!
//! Every way out commits an ending, so the job leaves `running`, unless the service stops while
//! the database is failing; the next start then finds it.

use std::convert::Infallible;
use std::os::fd::{AsRawFd, OwnedFd};
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::{FutureExt, OptionFuture};
use tokio::sync::SetOnce;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::time::{Instant, sleep, sleep_until};

use super::listing::Runnable;
use super::metrics::{self, Kind, Meter};
use super::output::Output;
use super::template::{DIED_WITH_TEMPLATE, Process, Worker};
use super::{Service, redact, turns};
use crate::crawl::{
    Batch, Cause, Committed, Fault, Mode, Outcome, Plan, Reason, SharedBoard, Strike, missed_drop,
};
use crate::model::{Fingerprint, Level, Log};
use crate::store::{Claim, Ending, Entry, Inputs, Lease};
use crate::worker::messages::{Role, ToJob};
use crate::worker::wire::{Inbox, Outbox};

/// How long a worker has to stop by itself before it is killed: for a caller, and at shutdown.
const HALT_GRACE: Duration = Duration::from_secs(3);
const SUSPEND_GRACE: Duration = Duration::from_secs(6);

/// After its last batch, for a spider's exit hooks.
const EXIT_GRACE: Duration = Duration::from_secs(5);

/// After a worker could not be started, so that a moment's shortage cannot fail the whole queue.
const SHORTAGE_PAUSE: Duration = Duration::from_secs(2);

/// How long printed lines wait for a batch to be stored with.
const OUTPUT_DELAY: Duration = Duration::from_millis(250);

struct Attempt<'a> {
    service: &'a Service,
    id: String,
    project: String,
    spider: String,
    lease: Lease,
    /// Set when a caller cancels or pauses the job.
    halt: &'a SetOnce<Reason>,
    /// What the worker printed and what we have to say, until the next entry.
    log: Log,
}

pub async fn run(service: &Service, claim: Claim, halt: &SetOnce<Reason>) -> Option<()> {
    let Claim {
        id,
        lease,
        order,
        waited,
    } = claim;
    if let Some(time) = waited {
        metrics::job_waited(&order.project, time);
    }
    let found = service.spider_to_run(lease, &order).await?;
    let own = found.iter().map(|(_, spider)| &spider.settings);
    let secrets = redact::secrets(&order.inputs.args, own.chain([&order.inputs.settings]));
    let log = Log::new(Level::Info, secrets);
    let attempt = Attempt {
        service,
        id,
        project: order.project.clone(),
        spider: order.spider.clone(),
        lease,
        halt,
        log,
    };
    match found {
        Ok((served, spider)) => {
            service
                .plan_feeds(&attempt.id, lease, &order, &spider)
                .await?;
            let inputs = service.with_archives_placed(served, order.inputs);
            attempt.run(&spider, inputs).await
        }
        Err(gone) => attempt.refuse(gone.to_string()).await,
    }
}

impl Attempt<'_> {
    /// `None` as soon as nothing more can be stored.
    async fn run(&self, spider: &Runnable, inputs: Inputs) -> Option<()> {
        let service = self.service;
        let committed = service.persist(|| service.store.committed(self.lease));
        let mut committed = committed.await?;
        if !spider.is_scrapy() && is_scrapys(&committed) {
            let why = "the spider has been ported from Scrapy since this job stored its items, \
                       and would repeat them; start a new job";
            return self.refuse(why.into()).await;
        }
        let source = spider.version.project.source(&spider.file);
        committed.source = source.map(|text| Fingerprint::of(text));
        let meter = Meter::new(&self.project, &self.spider, &committed.stats);
        let plan = service.plan(spider, inputs, Mode::Journalled(committed));
        let strikes = service
            .persist(|| service.store.strikes(self.lease))
            .await?;
        let forked = spider.version.fork(Role::Job).await;
        let shared = SharedBoard::new()
            .and_then(|board| Ok((board, turns::socket_for(&self.project)?)))
            .map_err(|cause| format!("cannot start a worker: {cause}"));
        let (
            Worker {
                inbox,
                outbox,
                mut output,
                process,
            },
            (board, keeper),
        ) = match forked.and_then(|worker| Ok((worker, shared?))) {
            Ok(both) => both,
            Err(cause) => {
                sleep(SHORTAGE_PAUSE).await;
                return self.lose(cause).await;
            }
        };
        let (to_worker, ledgers_due) = unbounded_channel();
        let listen = async {
            if !self
                .store_batches(inbox, to_worker, &mut output, meter)
                .await?
            {
                self.inquire(&board, &strikes, &mut output, &process)
                    .await?;
            }
            self.see_off(&mut output, &process).await
        };
        tokio::select! {
            stored = listen => stored,
            never = self.command(outbox, (plan, &strikes), ledgers_due, (keeper, &board), &process) => match never {},
        }
    }

    /// Sends the plan and the ledgers asked for, and later asks the worker to stop and then makes it.
    async fn command(
        &self,
        mut outbox: Outbox,
        plan: (Plan, &[Strike]),
        mut ledgers_due: UnboundedReceiver<Vec<Bytes>>,
        (keeper, board): (OwnedFd, &SharedBoard),
        process: &Process,
    ) -> Infallible {
        let ask = async {
            outbox.queue(&plan)?;
            let descriptors = [keeper.as_raw_fd(), board.descriptor().as_raw_fd()];
            outbox.flush_with(&descriptors).await?;
            drop((plan, keeper));
            loop {
                tokio::select! {
                    biased;
                    reason = self.reason_to_stop() => break outbox.send(&ToJob::Stop(reason)).await,
                    Some(ledgers) = ledgers_due.recv() => outbox.send(&ToJob::Ledgers(ledgers)).await?,
                }
            }
        };
        let insist = async {
            tokio::select! {
                () = self.halt.wait().then(|_| sleep(HALT_GRACE)) => {}
                () = self.service.stopping.cancelled().then(|()| sleep(SUSPEND_GRACE)) => {}
            }
            process.kill();
        };
        // A failed write means that the worker is gone, which reading finds too.
        let _ = tokio::join!(ask, insist);
        std::future::pending().await
    }

    async fn reason_to_stop(&self) -> Reason {
        tokio::select! {
            biased;
            reason = self.halt.wait() => reason.clone(),
            () = self.service.stopping.cancelled() => Reason::Suspended,
        }
    }

    /// Stores what the worker sends and prints, and tells whether it got as far as an ending.
    async fn store_batches(
        &self,
        mut inbox: Inbox<Batch>,
        to_worker: UnboundedSender<Vec<Bytes>>,
        output: &mut Output,
        mut meter: Meter,
    ) -> Option<bool> {
        let mut due = None;
        loop {
            tokio::select! {
                batch = inbox.next() => {
                    let Some(mut batch) = batch else { return Some(false) };
                    if let Some(numbers) = batch.reread {
                        let read = || self.service.store.ledgers(self.lease, numbers.clone());
                        let _ = to_worker.send(self.service.persist(read).await?);
                        continue;
                    }
                    let last = batch.outcome.is_some();
                    meter.read(&batch.stats);
                    self.note(&output.lines_so_far());
                    batch.log = merge(&batch.log, &self.log.take());
                    due = None;
                    self.compare_with_last_run(&mut batch).await?;
                    self.commit(Entry::of_batch(batch).await).await?;
                    if last {
                        return Some(true);
                    }
                }
                lines = output.lines() => {
                    self.note(&lines);
                    due.get_or_insert_with(|| Instant::now() + OUTPUT_DELAY);
                }
                Some(()) = OptionFuture::from(due.map(sleep_until)) => {
                    due = None;
                    self.store_log().await?;
                }
            }
        }
    }

    /// Ends the attempt of a worker that died, and blames what it was reading.
    async fn inquire(
        &self,
        board: &SharedBoard,
        earlier: &[Strike],
        output: &mut Output,
        process: &Process,
    ) -> Option<()> {
        let how = process.finish_off().await;
        self.note(&output.last_words());
        let printed = self.log.take();
        let (how, mut strikes) = board.inquest(how, &crash_report(&printed));
        self.commit(Entry::of_log(printed, None).await).await?;
        // Blaming what was already skipped is no progress, and must not keep the job going.
        strikes.retain(|strike| !strike.is_out(earlier));
        let service = self.service;
        let by_us = service.stopping.is_cancelled() || self.halt.initialized();
        if !strikes.is_empty() && !by_us && how != DIED_WITH_TEMPLATE {
            service
                .persist(|| service.store.strike(self.lease, &strikes))
                .await?;
        }
        self.lose(format!("the worker {how}")).await
    }

    /// Fails a run whose items fell by more than its spider expects.
    async fn compare_with_last_run(&self, batch: &mut Batch) -> Option<()> {
        if let (Some(largest), Some(outcome)) = (batch.largest_drop, &mut batch.outcome) {
            let before = self
                .service
                .persist(|| self.service.store.items_before(self.lease))
                .await?;
            let missed = before.and_then(|before| missed_drop(largest, before, batch.stats.items));
            outcome.fault = missed.map(|message| Fault::new(Cause::Site, message));
        }
        Some(())
    }

    /// Lets the worker run its exit hooks, and keeps what they print.
    async fn see_off(&self, output: &mut Output, process: &Process) -> Option<()> {
        let exit = async {
            loop {
                tokio::select! {
                    _ = process.exited() => return,
                    lines = output.lines() => self.note(&lines),
                }
            }
        };
        let _ = tokio::time::timeout(EXIT_GRACE, exit).await;
        process.finish_off().await;
        self.note(&output.last_words());
        self.store_log().await
    }

    fn note(&self, printed: &str) {
        // As a whole first, since a secret such as a private key may span lines.
        let printed = self.log.scrub(printed);
        for line in printed.lines().filter(|line| !line.trim().is_empty()) {
            self.log.write(Level::Info, format_args!("[output] {line}"));
        }
    }

    async fn store_log(&self) -> Option<()> {
        let lines = self.log.take();
        if lines.is_empty() {
            return Some(());
        }
        self.commit(Entry::of_log(lines, None).await).await
    }

    /// Ends an attempt that has no worker to say how it went.
    async fn lose(&self, how: String) -> Option<()> {
        self.log.write(Level::Error, &how);
        if self.service.stopping.is_cancelled() {
            return self.end(judged(Reason::Suspended, None)).await;
        }
        if !self.halt.initialized() {
            tracing::warn!(job = self.id, "{how}");
            metrics::worker_died(&self.project, Kind::Job);
        }
        self.end(Ending::Lost(how)).await
    }

    async fn refuse(&self, why: String) -> Option<()> {
        self.log.write(Level::Error, &why);
        let fault = Some(Fault::new(Cause::Plan, why));
        self.end(judged(Reason::NotStarted, fault)).await
    }

    async fn end(&self, ending: Ending) -> Option<()> {
        let entry = Entry::of_log(self.log.take(), Some(ending)).await;
        self.commit(entry).await
    }

    async fn commit(&self, entry: Entry) -> Option<()> {
        let service = self.service;
        let commit = service.persist(|| service.store.commit(self.lease, &entry));
        let state = commit.await??;
        service.queue.news.announce(&self.id);
        if entry.ending.is_some() {
            service.queue.look_for_work();
            if state.is_over() {
                let (job, project, spider) = (&self.id, &self.project, &self.spider);
                tracing::info!(job, project, spider, state = state.name(), "a job ended");
            }
        }
        Some(())
    }
}

/// Whether Scrapy gave the job's items, which leaves its stats and no journal to go on from.
fn is_scrapys(past: &Committed) -> bool {
    past.ledgers == 0 && past.stats.items > 0 && past.stats.custom.contains_key("start_time")
}

fn judged(reason: Reason, fault: Option<Fault>) -> Ending {
    Ending::Judged(Outcome { reason, fault })
}

/// What Python's fault handler printed, from the log lines that hold it.
fn crash_report(log: &str) -> String {
    let printed = log
        .lines()
        .filter_map(|line| Some(line.split_once(" [output] ")?.1));
    let report = printed.skip_while(|line| !line.starts_with("Fatal Python error"));
    report.take(40).flat_map(|line| [line, "\n"]).collect()
}

/// Two logs as one, in the order of the times that begin their entries.
fn merge(logged: &str, printed: &str) -> String {
    let time = |line: &str| line.split(' ').next().unwrap_or_default().to_owned();
    let mut merged = String::with_capacity(logged.len() + printed.len());
    let mut printed = printed.split_inclusive('\n').peekable();
    for line in logged.split_inclusive('\n') {
        // The later lines of an entry are indented: their time is empty, and nothing precedes it.
        while let Some(earlier) = printed.next_if(|other| time(other) < time(line)) {
            merged += earlier;
        }
        merged += line;
    }
    merged.extend(printed);
    merged
}

#[cfg(test)]
mod tests {
    #[test]
    fn printed_lines_fall_between_whole_entries() {
        let merged = super::merge("1 a\n    more\n3 b\n", "0 x\n2 y\n4 z\n");
        assert_eq!(merged, "0 x\n1 a\n    more\n2 y\n3 b\n4 z\n");
    }
}
