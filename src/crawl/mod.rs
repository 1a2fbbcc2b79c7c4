//! The engine: turns a plan into batches.
//!
//! A crawl is a state machine on a tokio runtime. Whatever reads a page, rules or callbacks, runs
//! outside that runtime on the process's main thread; see `driver`.

mod agenda;
mod batch;
mod board;
mod check;
mod cores;
mod crew;
mod driver;
mod expect;
mod extract;
pub mod feeds;
pub mod form;
mod frontier;
mod handle;
mod journal;
mod lane;
mod links;
mod outlet;
mod pace;
mod page;
mod plan;
mod project;
mod repeats;
mod robots;
mod robots_txt;
pub mod route;
mod rules;
mod run;
mod samples;
mod scrapy;
mod spider;
mod tuition;
mod turns;
mod verdict;

pub use batch::{Batch, Cause, Dropped, Fault, Harvest, Outcome, Reason, Unfollowed};
pub use board::{Overrun, SharedBoard, Strike, Supervision};
pub use check::{CheckReport, Checked, SPIDERS_CHECKED_AT_ONCE, Verdict};
pub use crew::{Letter, Mail, Merge};
pub use driver::{Engine, Witness, drive};
pub use expect::{Expect, missed_drop};
pub use extract::{Cell, Conversion, Field, Shape};
pub use handle::Crawl;
pub use outlet::Outlet;
pub use page::Page;
pub use plan::{Committed, Form, Mode, Plan, Probe, Trial};
pub use project::Project;
pub use rules::{Extraction, Rule};
pub use samples::{SamplePage, Samples, Sampling, stored_page};
pub use scrapy::Intake;
pub use spider::{
    Context, Course, Hooks, Host, Keep, Moment, Opened, Reading, Refusal, Reply, Spider,
};
pub use turns::{Books, Folio, Keeper, Link, Rewrite, carry_diary};
