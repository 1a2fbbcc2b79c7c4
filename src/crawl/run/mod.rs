//! A running crawl: decides what happens next, and when it is over.
//!
//! `admit` takes requests in, `download` fetches them, `steer` shows them to middlewares,
//! `produce` has their pages read and commits
//! the results, and `report` gathers those into batches. `keep` has the cache and the archives.
//! `end` stops it. `reread` gets the journal back and `compact` shortens it; `again` knows what a
//! resume repeats.
//! `timed` and `turns` make requests wait, and `restate` follows edits to their periods.
//! `login` keeps a session, and `render` has pages rendered.
//! `lead` and `gather` share a job with other workers, each of which is a `hand`.

mod admit;
mod again;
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
mod report;
mod reread;
mod restate;
mod sessions;
mod steer;
mod timed;
mod turns;
mod watch;

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use foldhash::{HashMap, HashSet};
use tokio::sync::mpsc::UnboundedSender;
use tokio::task::JoinSet;
use tokio::time::Instant;
use url::Url;

pub use download::back_off;
pub use end::timed_out;
pub(super) use produce::Ending;
use produce::Producer;
use report::Report;
use reread::Reread;
use restate::{RESTATE, Restating};
pub use sessions::Sessions;
pub use steer::Steered;
use watch::Watch;
pub use watch::resident_mib;

use super::agenda::Agenda;
use super::board::Board;
use super::frontier::Frontier;
use super::journal::{Part, Period, START, Snapshot};
use super::links::KnownLinks;
use super::outlet::{Event, Resume};
use super::rules::Reader;
use super::{
    Batch, Cause, Context, Engine, Expect, Fault, Mode, Opened, Outlet, Plan, Reason, Refusal,
    Supervision,
};
use crate::fetch::Fetcher;
use crate::model::{Fingerprint, Hosts, Level, Request, Settings, parse_url};

/// The id of the spider's `closed`.
pub const CLOSE: u64 = u64::MAX;
/// The id of a probe's own page.
const FIRST: u64 = 1;

/// A pipeline may give each dropped item a reason of its own.
const MOST_WARNINGS: usize = 100;

/// What a crawl has before its spider is built.
pub struct Setup {
    pub plan: Arc<Plan>,
    pub snapshot: Result<Snapshot, rmp_serde::decode::Error>,
    pub supervision: Option<Supervision>,
    pub began: Instant,
}

impl Setup {
    /// The spider's own settings are not known yet.
    pub fn time_to_open(&self) -> Duration {
        Settings::default()
            .with(&self.plan.settings)
            .unwrap_or_default()
            .callback_timeout
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.began.checked_add(self.plan.timeout()?)
    }
}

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
    pub fn new(
        engine: Engine,
        context: Arc<Context>,
        events: UnboundedSender<Event>,
        setup: Setup,
        opened: Opened,
    ) -> Result<Run, Refusal> {
        let deadline = setup.deadline();
        let keeping = keep::open(&setup.plan, &opened.settings)?;
        let plan = Arc::unwrap_or_clone(setup.plan);
        let journalled = matches!(plan.mode, Mode::Journalled(_));
        let has_args = plan.has_args();
        let (ledgers, source, probe) = match plan.mode {
            Mode::Plain | Mode::Trial(_) | Mode::Hand => (0, None, None),
            Mode::Journalled(past) => (past.ledgers, past.source, None),
            Mode::Probe(probe) => (0, None, Some(probe)),
        };
        let snapshot = setup
            .snapshot
            .map_err(|cause| Refusal::new(Cause::Spider, "journal", reread::unreadable(cause)))?;
        if let Some(why) = &snapshot.unstorable {
            let message =
                format!("the crawl cannot go on, since spider.state could not be stored: {why}");
            return Err(Refusal::new(Cause::Spider, "journal", message));
        }
        let Opened {
            spider,
            settings,
            allowed_domains,
            mut named,
            rules,
            parses,
            handled_statuses,
            hooks,
            expect,
            probed,
            login,
        } = opened;
        let (shared, strikes) = setup
            .supervision
            .map(|given| (given.board, given.strikes))
            .unzip();
        let board = deadline
            .is_none()
            .then(|| Board::new(shared.as_ref()))
            .transpose();
        let board =
            board.map_err(|cause| Refusal::new(Cause::Spider, "internal", cause.to_string()))?;
        let typed = plan
            .args
            .values()
            .filter(|_| plan.trusted)
            .filter_map(|value| value.as_str());
        typed
            .filter_map(|text| parse_url(text).ok())
            .for_each(|url| named.add_origin(&url));
        login.iter().for_each(|it| context.log.hide(&it.password));
        let fetcher = Fetcher::new(
            engine.0.clients.clone(),
            settings.clone(),
            named,
            plan.allowed_addresses,
        )
        .keeping(keeping);
        snapshot
            .cookies
            .iter()
            .for_each(|cookies| fetcher.restore_cookies(cookies));
        let stats = context.stats().clone();
        let elapsed = Duration::from_secs_f64(stats.elapsed);
        let bounds = match &probe {
            Some(probe) => Some(Bounds {
                depth: probe.depth,
                by_level: probe.by_level,
                max_requests: probe.max_requests.unwrap_or(u64::MAX),
                deadline,
            }),
            None => context.is_trial.then_some(Bounds {
                depth: 1,
                by_level: false,
                max_requests: u64::MAX,
                deadline,
            }),
        };
        let mut run = Run {
            account: login.map(|login| login::Account::new(login, &fetcher)),
            rendering: std::sync::OnceLock::new(),
            turning: turns::Turning::new(engine.clone(), &plan.spider, spider.rate()),
            crew: lead::Crew::default(),
            hand: (context.is_hand).then(|| hand::Hand::new(setup.began).into()),
            agenda: Agenda::default(),
            parking: timed::Parking {
                is_possible: shared.is_some() && journalled,
                start_up: setup.began.elapsed(),
                until: None,
            },
            restating: Restating::new(source),
            compaction: compact::Compaction::default(),
            engine,
            context,
            events,
            fetcher: fetcher.into(),
            reader: Reader {
                spider,
                rules,
                parses,
                handled_statuses,
                hooks,
                max_response_size: settings.max_response_size,
                known_links: KnownLinks::new(allowed_domains.clone()).into(),
                wants_trees: Default::default(),
            }
            .into(),
            allowed_domains,
            start_names_hosts: plan.trusted || (!has_args && plan.start_urls.is_none()),
            start_hosts: Hosts::default(),
            probe: bounds,
            awaited: None,
            frontier: Frontier::new(settings.clone()),
            seen: HashSet::default(),
            last_id: START,
            downloads: JoinSet::new(),
            in_flight: 0,
            producers: HashMap::default(),
            held_bytes: 0,
            paused: Vec::new(),
            past_parts: HashMap::default(),
            counted: HashSet::default(),
            reread: Reread::default(),
            report: Report::new(journalled, snapshot, stats),
            watch: Watch::new(board, strikes.unwrap_or_default(), setup.began),
            expect,
            warned: HashSet::default(),
            began: setup.began,
            time_limit: settings
                .max_time
                .map(|most| setup.began + most.saturating_sub(elapsed)),
            settings,
            period: Period::default(),
            fault: None,
            stopping: None,
            stopped: None,
            closing: None,
        };
        if let Some(mut probe) = probe {
            probe.request = probed.or(probe.request);
            run.seed_probe(*probe, plan.trusted);
            return Ok(run);
        }
        if run.context.is_trial {
            run.seed(None);
            return Ok(run);
        }
        if run.hand.is_some() {
            // No call waits for a journal here.
            run.report.last_sent_id = u64::MAX;
            run.note_attributes();
            return Ok(run);
        }
        run.plan_crew(run.parking.is_possible);
        if !journalled && run.settings.checkpoint.is_some() {
            let message =
                "checkpoint is ignored in a constructor; put it in the class's settings, or use -s";
            run.log(Level::Warning, message);
        }
        run.begin(ledgers, plan.spider, plan.start_urls);
        Ok(run)
    }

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
