//! Gathers what has been committed into batches.

use std::mem::take;
use std::time::Duration;

use bytes::Bytes;
use tokio::time::Instant;

use super::{Closing, Run};
use crate::crawl::frontier::Ticket;
use crate::crawl::handle::TICK;
use crate::crawl::journal::{self, Entry, Queued, Snapshot};
use crate::crawl::outlet::Event;
use crate::crawl::{Batch, Dropped, Harvest, Reason, Unfollowed};
use crate::model::{CrawlError, Fingerprint, Level, Stats, Stored};

/// A batch goes out early once it is this big.
const FULL_BYTES: usize = 4 << 20;
/// A ledger is read back whole for the sake of any spilled request in it.
const FULL_LEDGER: usize = 1 << 20;
const FULL_REQUESTS: usize = 20_000;

/// How long a batch waits for async callbacks to end, so that `spider.state` matches it.
const LONGEST_HOLD: Duration = Duration::from_secs(10);

/// `spider.state` is stored whole, so a large one is stored less often: this much of it a second.
const STATE_BYTES_A_SECOND: f64 = 5e6;

pub struct Report {
    batch: Batch,
    items: Vec<u8>,
    /// `None` without a journal.
    ledger: Option<Vec<u8>>,
    /// As the journal has it, and as it is now.
    saved: Snapshot,
    snapshot: Snapshot,
    state: State,
    /// Until then, only a full batch has the state read again.
    rests_until: Option<Instant>,
    /// Requests up to this one have gone out in a batch.
    pub last_sent_id: u64,
    /// Somebody waits for each item, so a batch goes out as soon as there is one.
    pub is_eager: bool,
    reported: Stats,
    pub elapsed_before: Duration,
}

/// `spider.state` is read on the main thread, between two callbacks. The batch is cut at that very
/// point in the events, so that the state matches the requests finished.
#[derive(PartialEq)]
enum State {
    Stale,
    Asked,
    Fresh,
}

impl Report {
    pub fn new(journalled: bool, snapshot: Snapshot, stats: Stats) -> Report {
        Report {
            batch: Batch::default(),
            items: Vec::new(),
            ledger: journalled.then(Vec::new),
            saved: snapshot.clone(),
            snapshot,
            state: State::Stale,
            rests_until: None,
            last_sent_id: 0,
            is_eager: false,
            elapsed_before: Duration::from_secs_f64(stats.elapsed),
            reported: stats,
        }
    }

    pub fn is_journalled(&self) -> bool {
        self.ledger.is_some()
    }

    pub fn has_ledger(&self) -> bool {
        self.ledger
            .as_ref()
            .is_some_and(|ledger| !ledger.is_empty())
    }

    /// Whether the journal has `spider.state` as the last callback left it.
    pub fn has_stored_state(&self) -> bool {
        !self.has_ledger() && self.saved.unstorable.is_none()
    }

    pub fn note(&mut self, entry: &Entry<'_>) {
        self.ledger
            .iter_mut()
            .for_each(|ledger| journal::encode(ledger, entry));
    }

    pub fn queued(&mut self, ticket: &Ticket, fingerprint: Option<Fingerprint>) {
        let (id, request) = (ticket.id, &ticket.request);
        let mut encoded = Vec::with_capacity(256);
        journal::encode(&mut encoded, request);
        self.note(&Entry::Queued(Queued {
            id,
            fingerprint,
            site: request.site(),
            priority: request.priority,
            request: &encoded,
        }));
        if let Stored::Impossible(why) = &request.details().carried.stored {
            self.note(&Entry::Unstorable(id, format!("{}: {why}", request.url)));
        }
    }

    pub fn item(&mut self, json: &[u8]) {
        // Or the line break would have a large item moved again.
        self.items.reserve(json.len() + 1);
        self.items.extend_from_slice(json);
        self.items.push(b'\n');
        self.batch.item_count += 1;
    }

    pub fn unfollowed(&mut self, request: Unfollowed) {
        self.batch.requests.push(request);
    }

    pub fn level(&mut self, depth: usize) -> &mut Harvest {
        let levels = &mut self.batch.levels;
        levels.resize_with(levels.len().max(depth + 1), Harvest::default);
        &mut levels[depth]
    }

    pub fn dropped(&mut self, dropped: Dropped) {
        self.batch.dropped.push(dropped);
    }

    pub fn error(&mut self, error: CrawlError) {
        self.batch.errors.push(error);
    }

    fn is_full(&self) -> bool {
        self.items.len() >= FULL_BYTES
            || self.ledger.as_ref().map_or(0, Vec::len) >= FULL_LEDGER
            || self.batch.requests.len() >= FULL_REQUESTS
    }

    fn cut(&mut self, log: String, stats: Stats) -> Batch {
        let snapshot = (self.snapshot != self.saved).then(|| {
            self.saved = self.snapshot.clone();
            let mut bytes = Vec::new();
            journal::encode(&mut bytes, &self.snapshot);
            bytes.into()
        });
        self.state = State::Stale;
        Batch {
            items: take(&mut self.items).into(),
            ledger: self.ledger.as_mut().map(take).unwrap_or_default().into(),
            log,
            stats,
            snapshot,
            ..take(&mut self.batch)
        }
    }
}

impl Run {
    /// Whether a batch must be taken before any further event.
    pub fn has_batch(&self) -> bool {
        self.report.state == State::Fresh || (self.report.is_full() && !self.keeps_state())
    }

    pub(super) fn keeps_state(&self) -> bool {
        self.report.is_journalled() && self.reader.spider.has_state()
    }

    pub(super) fn ask_for_state(&mut self) {
        if self.report.state == State::Stale && self.closing != Some(Closing::UnderWay) {
            self.report.state = State::Asked;
            let (spider, events) = (self.reader.spider.clone(), self.events.clone());
            let goes_on = self.stopping.is_none() && self.stopped.is_none();
            let board = self.watch.board_to_wait_for().filter(|_| goes_on);
            self.engine.post(move || {
                let _ = events.send(match board.is_some_and(|board| board.has_requests()) {
                    true => Event::Midway,
                    false => Event::State(spider.save_state()),
                });
            });
        }
    }

    /// Starts no callback until those under way have ended and the state has been read.
    pub(super) fn await_rest(&mut self) {
        self.report.state = State::Stale;
        self.watch
            .holding
            .get_or_insert(Instant::now() + LONGEST_HOLD);
    }

    pub(super) fn take_state(&mut self, state: Result<Bytes, String>) {
        self.report.state = State::Fresh;
        self.watch.holding = None;
        self.report.snapshot.unstorable = state.as_ref().err().cloned();
        let rest = state.as_ref().map_or(0, Bytes::len) as f64 / STATE_BYTES_A_SECOND;
        let rest = Some(Duration::from_secs_f64(rest)).filter(|rest| *rest > TICK);
        self.report.rests_until = rest.map(|rest| Instant::now() + rest);
        match state {
            Ok(state) => self.report.snapshot.state = Some(state),
            Err(why) => self.warn_once(
                "state",
                format_args!("spider.state cannot be stored ({why}); after a pause or a crash this job could not go on"),
            ),
        }
        if let Some((reason, latest)) = self.stopping.clone()
            && (self.is_at_rest() || Instant::now() >= latest)
        {
            self.stop(reason);
        }
    }

    pub(super) fn update_stats(&mut self, now: Instant) {
        let mut stats = self.context.stats();
        if !self.is_replaying() {
            stats.queued =
                self.waiting() as u64 + self.in_flight + self.crew.unread + self.pages_being_read();
        }
        let elapsed = self.report.elapsed_before + (now - self.began);
        stats.elapsed = elapsed.as_micros() as f64 / 1e6;
    }

    pub(super) fn batch_if_due(&mut self, now: Instant, tick: bool) -> Option<Batch> {
        let is_awaited = self.report.is_eager && !self.report.items.is_empty();
        if !(tick || is_awaited || self.report.is_full() || self.report.state == State::Fresh) {
            return None;
        }
        self.update_stats(now);
        let log = self.take_log();
        let stats = self.context.stats().clone();
        self.report.reported.elapsed = stats.elapsed;
        let progressed = stats != self.report.reported
            || self.report.has_ledger()
            || self.report.last_sent_id < self.last_id
            || !self.report.batch.requests.is_empty();
        if self.report.state == State::Fresh || (progressed && !self.keeps_state()) {
            self.report.reported = stats.clone();
            return Some(self.cut(log, stats));
        }
        let has_rested = self.report.rests_until.is_none_or(|until| until <= now);
        if progressed && (has_rested || self.report.is_full()) {
            self.ask_for_state();
        }
        let stats = self.report.reported.clone();
        (!log.is_empty()).then(|| Batch {
            log,
            stats,
            ..Batch::default()
        })
    }

    pub(super) fn last_batch(&mut self, reason: Reason, now: Instant) -> Batch {
        self.update_stats(now);
        if matches!(reason, Reason::Closed(_)) {
            self.report.note(&Entry::Closing(None));
        }
        let outcome = self.outcome(reason, now);
        self.note_outcome(&outcome);
        let reason = &outcome.reason;
        let stats = self.context.stats().clone();
        if self.probe.is_none() {
            let Stats {
                pages,
                items,
                errors,
                ..
            } = stats;
            let message = format_args!(
                "spider closed ({}): {pages} pages, {items} items, {errors} errors",
                reason.name()
            );
            self.log(Level::Info, message);
        }
        let log = self.take_log();
        Batch {
            largest_drop: self
                .expect
                .drop
                .filter(|_| reason.is_judged() && outcome.fault.is_none()),
            outcome: Some(outcome),
            parked_until: self.parking.until.map(Duration::from_micros),
            ..self.cut(log, stats)
        }
    }

    fn take_log(&mut self) -> String {
        let (own, hands) = (self.context.log.take(), take(&mut self.crew.log));
        if hands.is_empty() { own } else { hands + &own }
    }

    fn cut(&mut self, log: String, stats: Stats) -> Batch {
        if self.report.is_journalled() {
            if let Some(cookies) = self.fetcher.changed_cookies() {
                self.report.snapshot.cookies = Some(cookies);
            }
            let shelved =
                |name: &str, packed: &str| self.report.note(&Entry::Shelved(name, packed));
            self.fetcher.jar().newly_shelved(shelved);
        } else if self.context.is_trial && self.fetcher.changed_cookies().is_some() {
            self.report.snapshot.cookies = Some(self.fetcher.all_cookies());
        }
        self.report.last_sent_id = self.last_id;
        let mut batch = self.report.cut(log, stats);
        batch.strikes = take(&mut self.crew.strikes);
        if !batch.ledger.is_empty() {
            self.ledger_cut(&batch.ledger);
            self.compact(&mut batch);
        }
        batch
    }
}
