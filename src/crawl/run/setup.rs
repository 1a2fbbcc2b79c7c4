//! Makes a run from its plan, its journal and its opened spider.

use std::sync::Arc;
use std::time::Duration;

use foldhash::{HashMap, HashSet};
use tokio::sync::mpsc::UnboundedSender;
use tokio::task::JoinSet;
use tokio::time::Instant;

use super::report::Report;
use super::reread::{self, Reread};
use super::restate::Restating;
use super::watch::Watch;
use super::{Bounds, Run, compact, hand, keep, lead, login, timed, turns};
use crate::crawl::agenda::Agenda;
use crate::crawl::board::Board;
use crate::crawl::frontier::Frontier;
use crate::crawl::journal::{Period, START, Snapshot};
use crate::crawl::links::KnownLinks;
use crate::crawl::outlet::Event;
use crate::crawl::rules::Reader;
use crate::crawl::{Cause, Context, Engine, Mode, Opened, Plan, Refusal, Supervision};
use crate::fetch::Fetcher;
use crate::model::{Hosts, Settings, parse_url};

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
        run.begin(ledgers, plan.spider, plan.start_urls);
        Ok(run)
    }
}
