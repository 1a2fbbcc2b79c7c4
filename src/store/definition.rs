//! What a schedule runs, and when, as callers write it.

use serde::{Deserialize, Serialize};
use url::Url;
use utoipa::ToSchema;

use super::Inputs;
use super::cadence::Cadence;
use crate::model::Object;

/// It has one of `cron` and `every`, and one of `crawl` and `check`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Definition {
    /// Five fields, or six with seconds first, or a name such as `@daily`.
    pub cron: Option<String>,
    /// Seconds between two firings.
    #[schema(minimum = 0.1, maximum = 1_000_000_000)]
    pub every: Option<f64>,
    /// The IANA zone that `cron` is read in; UTC by default.
    pub timezone: Option<String>,
    pub overlap: Option<Overlap>,
    pub crawl: Option<ScheduledCrawl>,
    pub check: Option<ScheduledCheck>,
    /// Called when each run ends, in place of the service's `--webhook`.
    pub webhook: Option<String>,
    /// Left out, a new schedule is not paused and an existing one stays as it is.
    pub paused: Option<bool>,
}

/// What a firing does while an earlier run has not ended; `skip` by default.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Overlap {
    #[default]
    Skip,
    Queue,
    Allow,
}

/// As for `POST /crawl`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ScheduledCrawl {
    pub spider: String,
    pub project: Option<String>,
    #[schema(value_type = Option<Object>)]
    pub args: Option<Object>,
    #[schema(value_type = Option<Object>)]
    pub settings: Option<Object>,
    #[schema(min_items = 1)]
    pub start_urls: Option<Vec<String>>,
    pub priority: Option<i32>,
}

/// As for `POST /check`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ScheduledCheck {
    pub spider: Option<String>,
    pub project: Option<String>,
    pub timeout: Option<f64>,
}

impl Definition {
    pub fn cadence(&self) -> Result<Cadence, String> {
        let zone = self.timezone.as_deref().unwrap_or("UTC");
        Cadence::new(self.cron.as_deref(), self.every, zone)
    }

    pub fn fires_as(&self, other: &Definition) -> bool {
        (&self.cron, self.every, &self.timezone) == (&other.cron, other.every, &other.timezone)
    }
}

impl ScheduledCrawl {
    pub fn inputs(&self) -> Result<Inputs, String> {
        Inputs::given(
            self.args.clone(),
            self.settings.clone(),
            self.start_urls.clone(),
        )
    }

    pub fn with_inputs(self, inputs: Inputs) -> ScheduledCrawl {
        let texts = |urls: Vec<Url>| urls.into_iter().map(String::from).collect();
        ScheduledCrawl {
            args: Some(inputs.args),
            settings: Some(inputs.settings),
            start_urls: inputs.start_urls.map(texts),
            ..self
        }
    }
}
