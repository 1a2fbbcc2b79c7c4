//! One attempt at a job: a worker, from its fork to its end.
//!
//! Every way out commits an ending, so the job leaves `running`, unless the service stops while
//! the database is failing; the next start then finds it.

use std::convert::Infallible;
use std::os::fd::{AsRawFd, OwnedFd};
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::{FutureExt, OptionFuture};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::sync::{Notify, SetOnce};
use tokio::time::{Instant, sleep, sleep_until};

use super::crew::Seats;
use super::listing::Runnable;
use super::metrics::{self, Kind, Meter};
use super::output::Output;
use super::template::{DIED_WITH_TEMPLATE, Process, Worker};
use super::{Service, redact, turns};
use crate::crawl::{
    Batch, Cause, Committed, Fault, Mode, Outcome, Plan, Reason, SharedBoard, Strike, missed_drop,
};
use crate::model::{Feed, Fingerprint, Level, Log, printable};
use crate::store::{Claim, Ending, Entry, Inputs, Lease, Order};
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

/// A job's further workers are run with one too, but store nothing.
pub(super) struct Attempt<'a> {
    service: &'a Service,
    id: String,
    project: String,
    spider: String,
    lease: Lease,
    /// Set when a caller cancels or pauses the job.
    halt: &'a SetOnce<Reason>,
    /// What the worker printed and what we have to say, until the next entry.
    pub log: Log,
    /// The log has a line that should not wait for the worker.
    logged: Notify,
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
    let spider = found.as_ref().ok().map(|(_, spider)| &**spider);
    let attempt = Attempt::new(service, (id, lease), &order, spider, halt);
    match found {
        Ok((served, spider)) => {
            let feeds = service.plan_feeds(&attempt.id, lease, &order, &spider);
            let feeds = feeds.await?;
            let inputs = service.with_archives_placed(served, order.inputs);
            tokio::select! {
                ended = attempt.run(&spider, inputs) => ended,
                never = attempt.rehearse(&feeds) => match never {},
            }
        }
        Err(gone) => match service.leaves_to_others(&order).await? {
            true => attempt.end(judged(Reason::Suspended, None)).await,
            false => attempt.refuse(gone.to_string()).await,
        },
    }
}

impl<'a> Attempt<'a> {
    pub fn new(
        service: &'a Service,
        (id, lease): (String, Lease),
        order: &Order,
        spider: Option<&Runnable>,
        halt: &'a SetOnce<Reason>,
    ) -> Attempt<'a> {
        let own = spider.iter().map(|spider| &spider.settings);
        let secrets = redact::secrets(&order.inputs.args, own.chain([&order.inputs.settings]));
        Attempt {
            service,
            id,
            project: order.project.clone(),
            spider: order.spider.clone(),
            lease,
            halt,
            log: Log::new(Level::Info, secrets),
            logged: Notify::new(),
        }
    }

    /// Tells early of a feed that will be refused. The job goes on, as its items can be delivered later.
    async fn rehearse(&self, feeds: &[Feed]) -> Infallible {
        for feed in feeds {
            if let Some(cause) = self.service.rehearse_upload(feed, &self.id).await {
                let message = format!(
                    "as things are, {feed} cannot be written: {cause}; the job goes on, and keeps its items"
                );
                tracing::error!(job = self.id, "{message}");
                self.log.write(Level::Error, message);
                self.logged.notify_one();
            }
        }
        std::future::pending().await
    }

    /// `None` as soon as nothing more can be stored.
    async fn run(&self, spider: &Arc<Runnable>, inputs: Inputs) -> Option<()> {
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
        let (worker, board, keeper) = match self.launch(spider).await {
            Ok(launched) => launched,
            Err(cause) => return self.lose(cause).await,
        };
        let Worker {
            inbox,
            outbox,
            mut output,
            process,
        } = worker;
        let (to_worker, due) = unbounded_channel();
        let seats = Seats::new(service, (&self.id, self.lease), spider, to_worker.clone());
        let listen = async {
            // Those of this attempt, which has one row for them.
            let mut struck = Vec::new();
            let stored =
                self.store_batches(inbox, (to_worker, &seats), &mut output, meter, &mut struck);
            if !stored.await? {
                self.inquire(&board, (&strikes, struck), &mut output, &process)
                    .await?;
            }
            self.see_off(&mut output, &process).await;
            self.store_log().await
        };
        tokio::select! {
            stored = listen => stored,
            never = self.command(outbox, (plan, &strikes), due, (keeper, &board), &process) => match never {},
            never = seats.keep() => match never {},
        }
    }

    /// Forks a worker, and gives it with its board and its socket to the keeper of turns.
    pub async fn launch(
        &self,
        spider: &Runnable,
    ) -> Result<(Worker<Batch>, SharedBoard, OwnedFd), String> {
        let forked = spider.version.fork(Role::Job).await;
        let shared = SharedBoard::new()
            .and_then(|board| Ok((board, turns::socket_for(&self.project)?)))
            .map_err(|cause| format!("cannot start a worker: {cause}"));
        let launched =
            forked.and_then(|worker| shared.map(|(board, keeper)| (worker, board, keeper)));
        if launched.is_err() {
            sleep(SHORTAGE_PAUSE).await;
        }
        launched
    }

    /// Sends the plan and what else is due, and later asks the worker to stop and then makes it.
    pub async fn command(
        &self,
        mut outbox: Outbox,
        plan: (Plan, &[Strike]),
        mut due: UnboundedReceiver<ToJob>,
        (keeper, board): (OwnedFd, &SharedBoard),
        process: &Process,
    ) -> Infallible {
        let ask = async {
            outbox.queue(&plan)?;
            let descriptors = [keeper.as_raw_fd(), board.descriptor().as_raw_fd()];
            outbox.flush_with(&descriptors).await?;
            drop((plan, keeper));
            // Letters go on after a stop, for a job that waits for its other workers.
            let mut is_told = false;
            loop {
                tokio::select! {
                    biased;
                    reason = self.reason_to_stop(), if !is_told => {
                        is_told = true;
                        outbox.send(&ToJob::Stop(reason)).await?;
                    }
                    Some(message) = due.recv() => outbox.send(&message).await?,
                    else => break std::io::Result::Ok(()),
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
        (to_worker, seats): (UnboundedSender<ToJob>, &Seats<'_>),
        output: &mut Output,
        mut meter: Meter,
        struck: &mut Vec<Strike>,
    ) -> Option<bool> {
        let mut due = None;
        loop {
            tokio::select! {
                batch = inbox.next() => {
                    let Some(mut batch) = batch else { return Some(false) };
                    if let Some(numbers) = batch.reread {
                        let read = || self.service.store.ledgers(self.lease, numbers.clone());
                        let _ = to_worker.send(ToJob::Ledgers(self.service.persist(read).await?));
                        continue;
                    }
                    if let Some(mail) = batch.mail.take() {
                        seats.send(mail);
                        continue;
                    }
                    let strikes = std::mem::take(&mut batch.strikes);
                    let last = batch.outcome.is_some();
                    meter.read(&batch.stats);
                    self.note(&output.lines_so_far());
                    batch.log = merge(&batch.log, &self.log.take());
                    due = None;
                    self.compare_with_last_run(&mut batch).await?;
                    self.commit(Entry::of_batch(batch).await).await?;
                    self.strike(struck, strikes).await?;
                    if last {
                        return Some(true);
                    }
                }
                lines = output.lines() => {
                    self.note(&lines);
                    due.get_or_insert_with(|| Instant::now() + OUTPUT_DELAY);
                }
                () = self.logged.notified() => due = Some(Instant::now()),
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
        (earlier, mut struck): (&[Strike], Vec<Strike>),
        output: &mut Output,
        process: &Process,
    ) -> Option<()> {
        let (how, mut strikes, printed) = self.inquest(board, output, process).await;
        self.commit(Entry::of_log(printed, None).await).await?;
        // Blaming what was already skipped is no progress, and must not keep the job going.
        strikes.retain(|strike| !strike.is_out(earlier));
        self.strike(&mut struck, strikes).await?;
        self.lose(format!("the worker {how}")).await
    }

    /// How a worker died, the strikes against what it was reading, and the lines not yet stored.
    pub async fn inquest(
        &self,
        board: &SharedBoard,
        output: &mut Output,
        process: &Process,
    ) -> (String, Vec<Strike>, String) {
        let how = process.finish_off().await;
        self.note(&output.last_words());
        let report = self.log.scrub(&output.crash_report());
        let (how, mut strikes) = board.inquest(how, &printable(&report));
        let by_us = self.service.stopping.is_cancelled() || self.halt.initialized();
        if by_us || how == DIED_WITH_TEMPLATE {
            strikes.clear();
        }
        (how, strikes, self.log.take())
    }

    async fn strike(&self, struck: &mut Vec<Strike>, more: Vec<Strike>) -> Option<()> {
        if more.is_empty() {
            return Some(());
        }
        struck.extend(more);
        let (service, all) = (self.service, &struck[..]);
        service
            .persist(|| service.store.strike(self.lease, all))
            .await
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
    pub async fn see_off(&self, output: &mut Output, process: &Process) {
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
    }

    pub fn note(&self, printed: &str) {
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
        let state = service.store_entry(&self.id, self.lease, &entry).await?;
        service.news.announce(&self.id);
        if entry.ending.is_some() {
            service.look_for_work();
            if state.is_over() {
                let (job, project, spider) = (&self.id, &self.project, &self.spider);
                let state = state.name();
                match &entry.ending {
                    Some(Ending::Judged(Outcome {
                        fault: Some(fault), ..
                    })) => {
                        let error = self.log.scrub(&fault.message);
                        tracing::warn!(job, project, spider, state, error, "a job ended");
                    }
                    _ => tracing::info!(job, project, spider, state, "a job ended"),
                }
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

/// Two logs as one, in the order of the times that begin their entries.
pub(super) fn merge(logged: &str, printed: &str) -> String {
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
