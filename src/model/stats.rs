//! What a run has done so far. A resumed run goes on from the stored figures.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::Object;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct Stats {
    /// Pages that reached a callback or the rules.
    pub pages: u64,
    pub items: u64,
    /// Failed downloads, blocks, raising callbacks and items that could not be stored.
    pub errors: u64,
    /// Requests that are waiting or under way.
    pub queued: u64,
    /// Requests that ended in a page or an error.
    pub requests: u64,
    /// Those of `requests` that ended in an error.
    pub failed_requests: u64,
    /// Items left out on purpose: by a pipeline, or for lack of a required field.
    pub dropped: u64,
    pub retries: u64,
    pub redirects: u64,
    /// Pages and redirects that came from the cache.
    pub cached: u64,
    /// Requests skipped as already seen.
    pub duplicates: u64,
    /// Requests skipped as outside `allowed_domains`.
    pub offsite: u64,
    /// Requests skipped because robots.txt forbids them.
    pub robots_denied: u64,
    /// Requests skipped because a middleware raised `IgnoreRequest`.
    pub ignored: u64,
    /// Requests skipped as deeper than `max_depth`.
    pub too_deep: u64,
    /// Links skipped because they are not valid http or https URLs.
    pub invalid_links: u64,
    /// Size of the bodies received, after decompression.
    pub bytes: u64,
    /// Seconds spent running.
    pub elapsed: f64,
    /// Pages by HTTP status.
    #[schema(value_type = BTreeMap<String, u64>)]
    pub statuses: BTreeMap<u16, u64>,
    /// Errors by kind, each with its first example.
    pub error_kinds: BTreeMap<String, ErrorTally>,
    /// For each field in the spider's `expect`, the items that fill it.
    pub filled: BTreeMap<String, u64>,
    /// What the spider set through `self.stats`.
    #[schema(value_type = Object)]
    pub custom: Object,
    /// Kept only for a reply in ScrapyRT's terms.
    #[serde(skip)]
    pub traffic: Option<Box<Traffic>>,
}

/// Every exchange of a crawl, redirects and retries included.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Traffic {
    pub methods: BTreeMap<String, u64>,
    pub statuses: BTreeMap<u16, u64>,
    /// By kind.
    pub failures: BTreeMap<&'static str, u64>,
    /// Without the headers that every request gets.
    pub request_bytes: u64,
    pub response_bytes: u64,
    /// Of the deepest request.
    pub depth: u32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct ErrorTally {
    pub count: u64,
    pub example: CrawlError,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct CrawlError {
    /// The kind of failed download, such as `timeout`, or the class of the exception.
    pub kind: String,
    pub message: String,
    pub url: Option<String>,
    pub traceback: Option<String>,
}

impl CrawlError {
    pub fn new(kind: impl Into<String>, message: impl Into<String>) -> CrawlError {
        CrawlError {
            kind: kind.into(),
            message: message.into(),
            url: None,
            traceback: None,
        }
    }
}

/// One line: the first of the message, and the URL.
impl std::fmt::Display for CrawlError {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.message.lines().next().unwrap_or_default())?;
        self.url.iter().try_for_each(|url| write!(f, " (at {url})"))
    }
}

impl Stats {
    pub fn count_error(&mut self, error: &CrawlError) {
        self.errors += 1;
        let tally = self.error_kinds.entry(error.kind.clone());
        tally
            .or_insert_with(|| ErrorTally {
                count: 0,
                example: error.clone(),
            })
            .count += 1;
    }
}
