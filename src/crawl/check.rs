//! Trials, and the checking of contracts, for `netweir check` and `/check` alike.
//!
//! The spider's language runs the contracts and puts their results on the crawl's context. No way
//! for a check to end leaves it without a result.

use std::path::Path;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Cause, Engine, Mode, Plan, Reason, Trial};
use crate::model::{SpiderInfo, settings};

/// Each has a pace of its own, and they often share a site.
pub const SPIDERS_CHECKED_AT_ONCE: usize = 8;

/// A trial leaves these at their defaults: they end a whole crawl, or keep a record of one.
const FOR_WHOLE_CRAWLS: &[&str] = &[
    "max_items",
    "max_pages",
    "max_errors",
    "warc",
    "har",
    "feeds",
];

/// What came of one contract.
#[derive(Serialize, Deserialize, ToSchema)]
pub struct Checked {
    /// The spider's name, or the file if that did not load.
    pub spider: String,
    /// Null if the spider could not be checked at all.
    pub callback: Option<String>,
    /// A hook, such as `@scrapes post-hook`; a wrong line or a page that never arrived, such as
    /// `@url`; or `callback` if that raised.
    pub contract: Option<String>,
    pub outcome: Verdict,
    /// Null if it passed.
    pub message: Option<String>,
    /// The page.
    pub url: Option<String>,
    pub traceback: Option<String>,
    /// The spider refused the arguments or settings that it was given.
    #[serde(skip)]
    pub is_wrong_plan: bool,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Passed,
    /// The contract does not hold.
    Failed,
    /// It could not be checked.
    Error,
}

/// What came of a check.
#[derive(Serialize, ToSchema)]
pub struct CheckReport {
    /// Whether there was neither a failure nor an error.
    pub ok: bool,
    pub ran: usize,
    pub failures: usize,
    pub errors: usize,
    /// By spider, callback and line.
    pub results: Vec<Checked>,
}

impl CheckReport {
    pub fn new(results: Vec<Checked>) -> CheckReport {
        let count = |verdict| results.iter().filter(|one| one.outcome == verdict).count();
        CheckReport {
            ok: count(Verdict::Passed) == results.len(),
            ran: results.len(),
            failures: count(Verdict::Failed),
            errors: count(Verdict::Error),
            results,
        }
    }
}

impl Checked {
    /// An error of a whole spider.
    pub fn unchecked(spider: &str, why: impl Into<String>) -> Checked {
        Checked {
            spider: spider.to_owned(),
            callback: None,
            contract: None,
            outcome: Verdict::Error,
            message: Some(why.into()),
            url: None,
            traceback: None,
            is_wrong_plan: false,
        }
    }

    /// An error of a whole file.
    pub fn unloaded(file: &Path, why: &str) -> Checked {
        let why = format!("the file did not load: {why}");
        Checked::unchecked(&file.to_string_lossy(), why)
    }
}

impl Plan {
    pub fn into_trial(mut self, timeout: Duration) -> Plan {
        self.reset(FOR_WHOLE_CRAWLS);
        self.mode = Mode::Trial(Trial {
            timeout,
            snapshot: None,
        });
        self
    }

    /// A check is over before the throttle could learn a site's pace, and the default first guess
    /// would be most of its time. One that somebody chose is kept.
    pub fn into_check(mut self, spider: &SpiderInfo, timeout: Duration) -> Plan {
        if !spider.settings.contains_key("start_delay") {
            self.settings.entry("start_delay").or_insert(0.into());
        }
        self.into_trial(timeout)
    }

    /// Puts these settings back to their defaults, whatever the spider says.
    pub fn reset(&mut self, names: &[&str]) {
        for name in names {
            let declared = settings::declared(name).expect("a declared setting");
            self.settings.insert(name.to_string(), (declared.default)());
        }
    }
}

impl Engine {
    /// Runs one spider's contracts. `None` if one of its callbacks was interrupted.
    pub async fn check(&self, plan: Plan, log: fn(&str)) -> Option<Vec<Checked>> {
        let spider = plan.spider.clone();
        let mut crawl = self.crawl(plan);
        let outcome = loop {
            let batch = crawl.next().await;
            log(&batch.log);
            if let Some(outcome) = batch.outcome {
                break outcome;
            }
        };
        let mut results = crawl.context().take_cases();
        let why = match (outcome.reason, outcome.fault) {
            (Reason::Interrupted, _) => return None,
            (_, Some(fault)) if fault.cause == Cause::Plan => {
                return Some(vec![Checked {
                    is_wrong_plan: true,
                    ..Checked::unchecked(&spider, fault.message)
                }]);
            }
            // The case whose page it was has the same error.
            (Reason::Finished, Some(fault))
                if matches!(fault.cause, Cause::Site | Cause::Address) =>
            {
                None
            }
            (_, Some(fault)) => Some(fault.message),
            (Reason::Finished, None) => None,
            (reason, None) => Some(format!("the check ended early: {}", reason.name())),
        };
        results.extend(why.map(|why| Checked::unchecked(&spider, why)));
        Some(results)
    }
}
