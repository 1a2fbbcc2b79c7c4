//! A running crawl: decides what happens next, and when it is over.
//!
//! - A request's course: `admit` takes it in, `download` sends it, `replies` judges the answer,
//!   `steer` shows it to middlewares, `produce` has its page read, `commit` takes the results, and
//!   `report` gathers those into batches.
//! - The crawl's life: `setup` makes it, `probe` seeds a probe, `watch` guards it against its
//!   callbacks, and `end` stops it.
//! - The journal: `reread` gets it back, `compact` shortens it, and `again` knows what a resume
//!   repeats.
//! - Waiting: `timed` and `turns` hold requests back, and `restate` follows edits to their periods.
//! - Fetching: `login` and `sessions` keep a session, `render` and `errands` have pages rendered,
//!   and `keep` has the cache and the archives.
//! - Many workers: `lead` and `gather` share a job with others, each of which is a `hand`.

mod admit;
mod again;
mod commit;
mod compact;
mod download;
mod end;
mod errands;
mod gather;
mod hand;
mod keep;
mod lead;
mod login;
mod probe;
mod produce;
mod render;
mod replies;
mod report;
mod reread;
mod restate;
mod sessions;
mod setup;
mod steer;
mod timed;
mod turns;
mod watch;

use std::collections::VecDeque;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use tokio::sync::mpsc::UnboundedSender;
use tokio::task::JoinSet;
use tokio::time::Instant;
use url::Url;

pub use end::timed_out;
pub(super) use produce::Ending;
use produce::Producer;
pub use replies::back_off;
use report::Report;
use reread::Reread;
use restate::{RESTATE, Restating};
pub use sessions::Sessions;
pub use setup::Setup;
pub use steer::Steered;
use watch::Watch;
pub use watch::resident_mib;

use super::agenda::Agenda;
use super::frontier::Frontier;
use super::journal::{Part, Period, START};
use super::outlet::{Event, Resume};
use super::rules::Reader;
use super::{Batch, Cause, Context, Engine, Expect, Fault, Outlet, Reason};
use crate::fetch::Fetcher;
use crate::model::{Fingerprint, Hosts, Level, Request, Settings};

/// The id of the spider's `closed`.
pub const CLOSE: u64 = u64::MAX;
/// The id of a probe's own page.
const FIRST: u64 = 1;

/// A pipeline may give each dropped item a reason of its own.
const MOST_WARNINGS: usize = 100;

/// How far a probe or a trial goes.
struct Bounds {
    depth: u32,
    by_level: bool,
    max_requests: u64,
    deadline: Option<Instant>,
}

pub struct Run {
    engine: Engine,
    context: Arc<Context>,
    events: UnboundedSender<Event>,
    settings: Arc<Settings>,
    fetcher: Arc<Fetcher>,
    reader: Arc<Reader>,
    allowed_domains: Hosts,
    /// Whether the start requests are the word of the spider's own code.
    start_names_hosts: bool,
    start_hosts: Hosts,
    probe: Option<Bounds>,
    awaited: Option<probe::Awaited>,
    account: Option<login::Account>,
    rendering: std::sync::OnceLock<render::Rendering>,

    crew: lead::Crew,
    hand: Option<Box<hand::Hand>>,

    frontier: Frontier,
    turning: turns::Turning,
    agenda: Agenda,
    parking: timed::Parking,
    restating: Restating,
    compaction: compact::Compaction,
    seen: HashSet<Fingerprint>,
    last_id: u64,
    downloads: JoinSet<()>,
    in_flight: u64,
    /// The callbacks under way, by request id, and the size of the pages that they hold.
    producers: HashMap<u64, Producer>,
    held_bytes: u64,
    paused: Vec<(u64, Resume)>,
    /// What earlier attempts committed for the producers that run again.
    past_parts: HashMap<u64, VecDeque<Part>>,
    /// Those of them whose pages are in the stats already.
    counted: HashSet<u64>,

    watch: Watch,
    expect: Expect,
    report: Report,
    reread: Reread,
    /// The subjects of the warnings that are given only once.
    warned: HashSet<String>,
    began: Instant,
    /// When `max_time` is up.
    time_limit: Option<Instant>,
    period: Period,
    /// A cause of failure that the stats do not show.
    fault: Option<Fault>,
    /// A stop that waits for `spider.state` to be read, and until when callbacks may go on.
    stopping: Option<(Reason, Instant)>,
    stopped: Option<Reason>,
    closing: Option<Closing>,
}

#[derive(PartialEq)]
enum Closing {
    /// What has been committed must be on its way first, in case closing crashes.
    AfterBatch,
    UnderWay,
}

impl Run {
    fn seed(&mut self, start_urls: Option<Vec<Url>>) {
        self.compaction.open += 1;
        let spider = self.reader.spider.clone();
        self.produce(
            START,
            None,
            Producer::start(),
            None,
            move |outlet| match start_urls {
                None => spider.start(outlet),
                Some(urls) => request_each(urls.into_iter(), outlet),
            },
        );
    }

    pub fn handle(&mut self, event: Event) {
        match event {
            Event::Stop(Reason::Interrupted) if self.closing.is_some() => {
                (self.stopped, self.closing) = (Some(Reason::Interrupted), None);
            }
            // Pipelines may be writing out what they hold. Whoever asks kills a worker that is late.
            Event::Stop(_) if self.closing.is_some() => {}
            Event::Stop(Reason::Interrupted) if self.stopping.is_some() => {
                self.stop(Reason::Interrupted);
            }
            Event::Stop(reason) => self.wind_down(reason),
            Event::Done(CLOSE, done) => self.closed(done.raised),
            Event::State(state) => self.take_state(state),
            Event::Midway => self.await_rest(),
            Event::Letter(_, letter) if self.hand.is_some() => self.take_orders(&letter.body),
            Event::Letter(hand, letter) => self.take_letter(hand, *letter),
            _ if self.stopped.is_some() => {}
            Event::Fetched(..) | Event::Rendered(_) if self.stopping.is_some() => {}
            Event::Fetched(site, fetched) => {
                self.count_traffic(&fetched.0.request, &fetched.1);
                self.fetched(site, fetched.0, fetched.1);
            }
            Event::Rendered(done) => self.rendered(done.0, done.1),
            Event::Robots(site, verdict) => self.robots_fetched(site, verdict),
            Event::Turn(want, turn) => self.answered(want, turn),
            Event::Steered(steered) => self.steered(steered.0, steered.1),
            Event::Output(RESTATE, output) => _ = self.restate(output),
            Event::Paused(RESTATE, resume) => self.engine.post(resume),
            Event::Done(RESTATE, done) => self.restated(done.raised),
            Event::Output(id, output) => self.output(id, output),
            Event::Paused(id, resume) => self.pause(id, resume),
            Event::Done(id, done) => self.done(id, *done),
            Event::Outdated(id, why) => {
                self.producers.remove(&id);
                self.blame(
                    Cause::Spider,
                    format!(
                        "the crawl cannot go on, since a waiting request's callback is gone: {why}"
                    ),
                );
                self.wind_down(Reason::CodeChanged);
            }
            Event::Ledgers(ledgers) => self.take_ledgers(ledgers),
            Event::Attributes(changed) => self.take_attributes(changed),
            Event::Opened(_) => {}
        }
    }

    /// Does all that can be done now. Gives a batch, or else the next time that matters.
    pub fn advance(&mut self, now: Instant, tick: bool) -> Result<Batch, Option<Instant>> {
        let next_look = self.look(now, tick);
        let mut hurry = false;
        self.reread_tick(tick);
        if self.stopped.is_none() && !self.has_batch() && !self.is_replaying() {
            self.commit_long_producers(now, tick);
            self.cut_start_short();
            if tick {
                self.check_min_items(now);
            }
            self.queue_what_is_due(now);
            self.muster(now, tick);
            self.dispatch(now);
            self.lend(now);
            if self.stopping.is_none() && !self.has_full_letter() {
                self.resume_producers();
            }
            hurry = self.release_calls() | self.watch.may_be_at_rest();
            match self.reason_to_stop(now) {
                Some(Reason::Finished) if self.seed_awaited(now) => return self.advance(now, tick),
                Some(Reason::Finished) => self.wind_down(Reason::Finished),
                Some(reason) => self.stop(reason),
                None if self.only_time_is_awaited() => _ = self.park(now),
                None => {}
            }
            if self.stopped.is_none() && self.stopping.is_some() && (tick || self.is_at_rest()) {
                self.ask_for_state();
            }
        }
        let deadline = self.probe.as_ref().and_then(|probe| probe.deadline);
        if deadline.is_some_and(|deadline| deadline <= now) {
            self.closing = None;
        }
        let awaits_hands = self.stopped.is_some() && self.awaits_hands(now);
        if self.closing == Some(Closing::AfterBatch) && !awaits_hands {
            hurry = self.report.has_ledger();
            if !hurry {
                self.close();
            }
        }
        let is_over = self.closing.is_none() && !awaits_hands;
        let batch = match self.stopped.clone().filter(|_| is_over) {
            end if self.hand.is_some() => self.letter_if_due(now, tick, end.is_some()),
            Some(reason) => Some(self.last_batch(reason, now)),
            None => {
                let is_time = hurry || (tick && self.crew.lets_report(now));
                self.batch_if_due(now, is_time)
            }
        };
        if let Some(batch) = batch {
            return Ok(batch);
        }
        if let mail @ Some(_) = self.mail_if_due() {
            return Ok(Batch {
                mail,
                ..Batch::default()
            });
        }
        if let reread @ Some(_) = self.reread_if_due() {
            return Ok(Batch {
                reread,
                ..Batch::default()
            });
        }
        let turn = self.frontier.next_wake().filter(|_| self.has_room());
        let own = [turn, self.time_limit, self.next_due(now)]
            .into_iter()
            .flatten()
            .filter(|_| self.stopped.is_none());
        Err(own.chain(deadline).chain(next_look).min())
    }

    fn outlet(&self, id: u64, page: Option<Arc<super::Page>>) -> Outlet {
        Outlet::new(id, self.events.clone(), self.context.clone(), page)
    }

    fn log(&self, level: Level, message: impl std::fmt::Display) {
        self.context.log.write(level, message);
    }

    fn warn_once(&mut self, subject: &str, message: impl std::fmt::Display) {
        let is_news = self.warned.len() < MOST_WARNINGS && self.warned.insert(subject.to_owned());
        self.log(
            if is_news {
                Level::Warning
            } else {
                Level::Debug
            },
            message,
        );
    }
}

fn reached(limit: Option<u64>, count: u64) -> bool {
    limit.is_some_and(|limit| count >= limit)
}

fn request_each(mut urls: std::vec::IntoIter<Url>, mut outlet: Outlet) {
    while let Some(url) = urls.next() {
        outlet.request(Request::get(url));
        if outlet.is_full() {
            return outlet.pause(move |outlet| request_each(urls, outlet));
        }
    }
    outlet.finish(None);
}
