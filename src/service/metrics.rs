//! The series at `/metrics`.
//!
//! Counters and histograms belong to this process. Gauges are read afresh for each scrape, so they
//! are right after a restart and say nothing of a spider that has gone. Counts that are the whole
//! database's come from one node alone, so that a sum over all nodes is right.

use std::sync::LazyLock;
use std::time::Duration;

use prometheus_client::encoding::{EncodeLabelSet, text};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

use super::{Result, Service};
use crate::model::Stats;
use crate::store::NodeState::{Alive, Dead, Draining, Stopped};
use crate::store::State::{self, Cancelled, Failed, Finished, Paused, Pending, Running};

const STATES: [State; 6] = [Pending, Running, Paused, Finished, Failed, Cancelled];

#[derive(Clone, Debug, Hash, PartialEq, Eq, EncodeLabelSet)]
struct OfSpider {
    project: String,
    spider: String,
}

#[derive(Clone, Debug, Hash, PartialEq, Eq, EncodeLabelSet)]
struct OfProject {
    project: String,
}

#[derive(Clone, Debug, Hash, PartialEq, Eq, EncodeLabelSet)]
struct OfWorker {
    project: String,
    kind: &'static str,
}

impl OfSpider {
    fn new(project: &str, spider: &str) -> OfSpider {
        let (project, spider) = (project.to_owned(), spider.to_owned());
        OfSpider { project, spider }
    }
}

impl OfProject {
    fn new(project: &str) -> OfProject {
        let project = project.to_owned();
        OfProject { project }
    }
}

#[derive(Clone, Copy)]
pub(super) enum Kind {
    Job,
    Realtime,
    Template,
}

impl Kind {
    fn of(self, project: &str) -> OfWorker {
        let kind = ["job", "realtime", "template"][self as usize];
        let project = project.to_owned();
        OfWorker { project, kind }
    }
}

struct Series {
    pages: Family<OfSpider, Counter>,
    items: Family<OfSpider, Counter>,
    errors: Family<OfSpider, Counter>,
    queue_wait: Family<OfProject, Histogram>,
    calls: Family<OfProject, Histogram>,
    restarts: Family<OfWorker, Counter>,
    reloads: Family<OfProject, Counter>,
}

static SERIES: LazyLock<Series> = LazyLock::new(|| Series {
    pages: Family::default(),
    items: Family::default(),
    errors: Family::default(),
    queue_wait: Family::new_with_constructor(|| Histogram::new(exponential_buckets(0.01, 4.0, 12))),
    calls: Family::new_with_constructor(|| Histogram::new(exponential_buckets(0.001, 2.0, 17))),
    restarts: Family::default(),
    reloads: Family::default(),
});

/// Counts what one attempt adds to its job's stats.
pub(super) struct Meter([(Counter, u64); 3]);

impl Meter {
    pub fn new(project: &str, spider: &str, so_far: &Stats) -> Meter {
        let labels = OfSpider::new(project, spider);
        let counter = |family: &Family<_, Counter>| family.get_or_create_owned(&labels);
        Meter([
            (counter(&SERIES.pages), so_far.pages),
            (counter(&SERIES.items), so_far.items),
            (counter(&SERIES.errors), so_far.errors),
        ])
    }

    pub fn read(&mut self, stats: &Stats) {
        let totals = [stats.pages, stats.items, stats.errors];
        for ((counter, before), now) in self.0.iter_mut().zip(totals) {
            counter.inc_by(now.saturating_sub(std::mem::replace(before, now)));
        }
    }
}

pub(super) fn job_waited(project: &str, time: Duration) {
    let waits = SERIES.queue_wait.get_or_create(&OfProject::new(project));
    waits.observe(time.as_secs_f64());
}

/// Times a realtime call until it is dropped, however the call ends.
pub(super) struct CallTimer<'a>(&'a str, std::time::Instant);

pub(super) fn time_call(project: &str) -> CallTimer<'_> {
    CallTimer(project, std::time::Instant::now())
}

impl Drop for CallTimer<'_> {
    fn drop(&mut self) {
        let calls = SERIES.calls.get_or_create(&OfProject::new(self.0));
        calls.observe(self.1.elapsed().as_secs_f64());
    }
}

pub(super) fn worker_died(project: &str, kind: Kind) {
    SERIES.restarts.get_or_create(&kind.of(project)).inc();
}

pub(super) fn reloaded(project: &str) {
    (SERIES.reloads.get_or_create(&OfProject::new(project))).inc();
}

impl Service {
    /// Every series, as OpenMetrics text.
    pub async fn metrics(&self) -> Result<String> {
        let jobs = Family::<[(&str, String); 1], Gauge>::default();
        let nodes = Family::<[(&str, String); 1], Gauge>::default();
        if let Some(all) = self.nodes_if_oldest().await? {
            let counts = STATES.map(|state| (state, 0)).into_iter();
            for (state, count) in counts.chain(self.store.count_states().await?) {
                jobs.get_or_create(&[("state", state.name())]).set(count);
            }
            for state in [Alive, Draining, Stopped, Dead] {
                let count = all.iter().filter(|node| node.state == state).count();
                let label = [("state", format!("{state:?}").to_lowercase())];
                nodes.get_or_create(&label).set(count as i64);
            }
        }
        let successes = Family::<OfSpider, Gauge>::default();
        let broken = Family::<OfProject, Gauge>::default();
        for served in self.projects() {
            let (name, listing) = (&served.name, served.listing().await);
            let project = OfProject::new(name);
            (broken.get_or_create(&project)).set(listing.errors.len() as i64);
            // A rate misses the first rise of a series that was not seen at zero.
            SERIES.reloads.get_or_create_owned(&project);
            SERIES.queue_wait.get_or_create_owned(&project);
            SERIES.calls.get_or_create_owned(&project);
            for kind in [Kind::Job, Kind::Realtime, Kind::Template] {
                SERIES.restarts.get_or_create_owned(&kind.of(name));
            }
            for spider in &listing.spiders {
                Meter::new(name, &spider.name, &Stats::default());
                let last = self.store.last_success(name, &spider.name).await?;
                let labels = OfSpider::new(name, &spider.name);
                (successes.get_or_create(&labels)).set(last.unwrap_or(0) / 1000);
            }
        }

        let mut all = Registry::with_prefix("netweir");
        all.register("jobs", "Jobs in the database", jobs);
        all.register("nodes", "Nodes in the database", nodes);
        let help = "From when a job was due until it first started";
        all.register("queue_wait_seconds", help, SERIES.queue_wait.clone());
        all.register("pages", "Pages that jobs read", SERIES.pages.clone());
        all.register("items", "Items that jobs gave", SERIES.items.clone());
        all.register("errors", "Errors that jobs met", SERIES.errors.clone());
        let help = "How long realtime calls took";
        all.register("realtime_latency_seconds", help, SERIES.calls.clone());
        let help = "Processes that died or were killed, and had to be replaced";
        all.register("worker_restarts", help, SERIES.restarts.clone());
        all.register("reloads", "Edits that were loaded", SERIES.reloads.clone());
        all.register("broken_files", "Files that do not load", broken);
        let help = "When a job of the spider last finished, or 0";
        all.register("last_success_timestamp_seconds", help, successes);
        let mut page = String::new();
        text::encode(&mut page, &all).expect("a string takes any text");
        Ok(page)
    }
}
