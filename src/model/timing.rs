//! When a request is to be sent, and how often.

use std::time::Duration;

use serde::{Deserialize, Serialize};

/// `crawl_at`, `crawl_later` and `crawl_period`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Timing {
    /// Since 1970. It overrides `later`.
    pub at: Option<Duration>,
    pub later: Option<Duration>,
    pub period: Option<Duration>,
}

/// At most `count` requests in any `period`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Rate {
    pub count: u32,
    pub period: Duration,
}
