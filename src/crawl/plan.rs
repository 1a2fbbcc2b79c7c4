//! What to crawl. Jobs, realtime calls and commands differ only in their plan.

use std::path::PathBuf;
use std::time::Duration;

use bytes::Bytes;
use ipnet::IpNet;
use serde::{Deserialize, Serialize};
use url::Url;

use crate::model::{Fingerprint, Object, Request, SpiderKind, Stats};

#[derive(Clone, Serialize, Deserialize)]
pub struct Plan {
    /// The spider's name, and the file that defines it.
    pub spider: String,
    pub file: PathBuf,
    pub kind: SpiderKind,
    pub args: Object,
    /// Changes to the spider's own settings.
    pub settings: Object,
    /// Whether the arguments were typed by the operator, not sent by a caller of the service.
    /// Only then may they lead the crawl to a private address.
    pub trusted: bool,
    /// The operator's `--allow-address` ranges.
    pub allowed_addresses: Vec<IpNet>,
    /// Fetched in place of the spider's own start requests.
    pub start_urls: Option<Vec<Url>>,
    pub mode: Mode,
}

#[derive(Clone, Serialize, Deserialize)]
#[expect(clippy::large_enum_variant, reason = "there is one for a whole crawl")]
pub enum Mode {
    /// Nothing is kept for a resume.
    Plain,
    /// Batches carry a journal, and the crawl goes on from what earlier attempts committed.
    Journalled(Committed),
    /// One page and what it leads to, for a caller who waits.
    Probe(Box<Probe>),
    /// The pages that the spider's contracts, or a shell, ask for. Nothing is followed, and a page
    /// that is kept out for any reason reaches its errback.
    Trial(Trial),
    /// The requests that another worker of the same job lends it.
    Hand,
}

impl Plan {
    /// Whether a caller gave any. Those that begin with `_` are the service's own.
    pub fn has_args(&self) -> bool {
        self.args.keys().any(|name| !name.starts_with('_'))
    }

    pub fn uses_pipelines(&self) -> bool {
        match &self.mode {
            Mode::Plain | Mode::Journalled(_) | Mode::Hand => true,
            Mode::Probe(probe) => probe.pipelines,
            Mode::Trial(_) => false,
        }
    }

    /// How long its caller waits, if one does.
    pub fn timeout(&self) -> Option<Duration> {
        match &self.mode {
            Mode::Plain | Mode::Journalled(_) | Mode::Hand => None,
            Mode::Probe(probe) => Some(probe.timeout),
            Mode::Trial(trial) => Some(trial.timeout),
        }
    }

    /// Takes the time that its caller has waited already off the timeout.
    pub fn spend(&mut self, spent: Duration) {
        let timeout = match &mut self.mode {
            Mode::Plain | Mode::Journalled(_) | Mode::Hand => return,
            Mode::Probe(probe) => &mut probe.timeout,
            Mode::Trial(trial) => &mut trial.timeout,
        };
        *timeout = timeout.saturating_sub(spent);
    }
}

/// The journal of earlier attempts; empty for a first one.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Committed {
    /// How many ledgers there are. The crawl asks for them through `Batch::recall`.
    pub ledgers: u64,
    /// The last `snapshot` that a batch had.
    pub snapshot: Option<Bytes>,
    /// The last batch's stats.
    pub stats: Stats,
    /// A digest of the spider's file, as this attempt has it.
    pub source: Option<Fingerprint>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Probe {
    /// The page. With `start` there may be none.
    pub request: Option<Request>,
    /// Run the spider's start requests, and all that they lead to, before `request`.
    pub start: bool,
    /// Send what the spider's `modify_realtime_request` makes of `request`.
    pub modifies: bool,
    /// The `flags` of a Scrapy spider's request.
    pub flags: Vec<String>,
    /// Handle the page as the rule that would lead to it does.
    pub rules: bool,
    /// Send the items through the spider's pipelines.
    pub pipelines: bool,
    /// Levels to fetch. 1 is the page alone.
    pub depth: u32,
    /// Report what came out at each level too.
    pub by_level: bool,
    /// Start requests count too. Those past it are reported, and not fetched.
    pub max_requests: Option<u64>,
    pub timeout: Duration,
    pub form: Form,
}

/// How a probe's caller is answered.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub enum Form {
    /// With one reply, at the end.
    #[default]
    Whole,
    /// With ScrapyRT's reply.
    Scrapyrt {
        /// `max_requests` as the caller gave it, or 0.
        limit: i64,
        /// The caller used the old name of `spider_start`.
        warns: bool,
    },
    /// With the items, as they come.
    Items,
    /// With the items, requests, drops and errors, as they come.
    Events,
}

impl Form {
    pub fn streams(self) -> bool {
        matches!(self, Form::Items | Form::Events)
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Trial {
    pub timeout: Duration,
    /// The last `snapshot` of the trial before, whose cookies this one goes on with.
    pub snapshot: Option<Bytes>,
}
