//! What a crawl reports.
//!
//! A batch is stored whole or not at all. A request is finished in the same batch as the last thing
//! that its callback produced, so whatever prefix of batches survives a crash is consistent.

use std::ops::Range;

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Mail, Strike};
use crate::model::{CrawlError, Object, Stats};

#[derive(Default, Serialize, Deserialize)]
pub struct Batch {
    /// JSON Lines.
    pub items: Bytes,
    pub item_count: u64,
    /// Whole lines.
    pub log: String,
    /// The totals so far.
    pub stats: Stats,
    /// Requests queued and finished since the last batch; empty if none, or with no journal.
    pub ledger: Bytes,
    /// Asks for ledgers back, counted from 0 across attempts. The owner gives the first of them,
    /// and as many more as it likes, to `Stopper::give_ledgers`. Such a batch holds nothing else.
    pub reread: Option<Range<u64>>,
    /// Cookies and `spider.state`, when they have changed.
    pub snapshot: Option<Bytes>,
    /// The requests that a probe did not follow.
    pub requests: Vec<Unfollowed>,
    /// Each item that a probe dropped.
    pub dropped: Vec<Dropped>,
    /// Each error of a probe.
    pub errors: Vec<CrawlError>,
    /// By depth, for a probe that asks for it.
    pub levels: Vec<Harvest>,
    /// On the last batch of a run that went well: the `drop` of the spider's `expect`.
    pub largest_drop: Option<f64>,
    /// This many of the first ledgers are to be deleted. The others are then counted from 0.
    pub obsolete_ledgers: u64,
    /// On the last batch of a job that has nothing due: when it is to go on, since 1970.
    pub parked_until: Option<std::time::Duration>,
    /// The attempt began from nothing, so its items replace those of earlier ones.
    pub starts_over: bool,
    /// For the job's other workers. Such a batch holds nothing else.
    pub mail: Option<Mail>,
    /// Against the requests that those were reading when they died.
    pub strikes: Vec<Strike>,
    /// A hand's letter to its lead. Its batches hold only this, the log and the outcome.
    pub work: Bytes,
    /// Set on the last batch.
    pub outcome: Option<Outcome>,
}

/// What came out of the pages at one depth.
#[derive(Default, Serialize, Deserialize)]
pub struct Harvest {
    /// Each is JSON.
    pub items: Vec<String>,
    /// The method and URL of each, whether it was followed or not.
    pub requests: Vec<String>,
}

/// A request that came out of a page and was not fetched.
#[derive(Serialize, Deserialize, ToSchema)]
pub struct Unfollowed {
    pub url: String,
    pub method: String,
    pub callback: Option<String>,
    pub priority: i32,
    pub depth: u32,
    #[schema(value_type = Object)]
    pub meta: Object,
    #[schema(value_type = Object)]
    pub cb_kwargs: Object,
}

/// An item that was left out on purpose.
#[derive(Serialize, Deserialize, ToSchema)]
pub struct Dropped {
    #[schema(value_type = Object)]
    pub item: Object,
    pub reason: String,
    /// The page that it came from.
    pub url: Option<String>,
    /// That page as Scrapy shows one: `<HtmlResponse 200 URL>`.
    #[serde(default, skip_serializing)]
    pub response: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Outcome {
    pub reason: Reason,
    /// Why the run counts as failed. For a probe, only its first page and its limits can fail it.
    pub fault: Option<Fault>,
}

/// Why a crawl ended.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Reason {
    Finished,
    /// The spider could not be loaded or built.
    NotStarted,
    Cancelled,
    /// Ctrl-C or SIGTERM.
    Interrupted,
    /// The job goes on later, so the spider's `closed` is not called.
    Suspended,
    /// The spider raised `CloseSpider`, with this reason.
    Closed(String),
    MaxItems,
    MaxPages,
    MaxErrors,
    MaxTime,
    MaxMemory,
    /// A request from the journal names a callback that the spider no longer has.
    CodeChanged,
    /// A command's callback could not be interrupted.
    Stuck,
    /// A `warc` or `har` file could not be written.
    ArchiveFailed,
    /// A probe reached its deadline.
    Timeout,
    TooFewItems,
    LoginFailed,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Fault {
    pub cause: Cause,
    /// One line.
    pub message: String,
}

/// Whose fault it was, which decides the exit status or the HTTP status.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Cause {
    /// The plan does not fit the spider: its arguments or settings.
    Plan,
    /// The spider's code raised.
    Spider,
    /// The address rules refused the first page.
    Address,
    /// The site did not give what was asked.
    Site,
    /// A probe ran out of time.
    Deadline,
}

impl Reason {
    /// Whether the crawl ran its own course, and so can have done well or badly.
    pub fn is_judged(&self) -> bool {
        !matches!(self, Self::Cancelled | Self::Interrupted | Self::Suspended)
    }

    /// The `finish_reason` that users see.
    pub fn name(&self) -> &str {
        match self {
            Self::Closed(said) => said,
            Self::Finished => "finished",
            Self::NotStarted => "not_started",
            Self::Cancelled => "cancelled",
            Self::Interrupted => "interrupted",
            Self::ArchiveFailed => "archive_failed",
            Self::Suspended => "suspended",
            Self::MaxItems => "max_items",
            Self::MaxPages => "max_pages",
            Self::MaxErrors => "max_errors",
            Self::MaxTime => "max_time",
            Self::MaxMemory => "max_memory",
            Self::CodeChanged => "code_changed",
            Self::Stuck => "stuck",
            Self::Timeout => "timeout",
            Self::LoginFailed => "login_failed",
            Self::TooFewItems => "too_few_items",
        }
    }
}

impl Fault {
    pub fn new(cause: Cause, message: impl Into<String>) -> Fault {
        Fault {
            cause,
            message: message.into(),
        }
    }
}
