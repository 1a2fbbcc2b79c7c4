//! Scrapy's names for our settings: for hints, and for callers who still send them.

use serde_json::Value;

use super::{Settings, declared, from_text};

/// How a value for Scrapy's setting becomes one for ours.
enum Reading {
    Same,
    /// Scrapy's 0 is our "no limit".
    ZeroIsOff,
    /// It does not: the names are only related.
    Hint,
}
use Reading::{Hint, Same, ZeroIsOff};

const NAMES: &[(&str, &str, Reading)] = &[
    ("CONCURRENT_REQUESTS", "concurrency", Same),
    ("CONCURRENT_REQUESTS_PER_DOMAIN", "per_domain", Same),
    ("DOWNLOAD_DELAY", "min_delay", Same),
    ("AUTOTHROTTLE_ENABLED", "throttle", Same),
    ("AUTOTHROTTLE_START_DELAY", "start_delay", Same),
    ("AUTOTHROTTLE_MAX_DELAY", "max_delay", Same),
    (
        "AUTOTHROTTLE_TARGET_CONCURRENCY",
        "target_concurrency",
        Same,
    ),
    ("ROBOTSTXT_OBEY", "obey_robots", Same),
    ("USER_AGENT", "user_agent", Same),
    ("DEFAULT_REQUEST_HEADERS", "headers", Same),
    ("DOWNLOAD_TIMEOUT", "timeout", Same),
    ("DOWNLOAD_MAXSIZE", "max_response_size", Same),
    ("RETRY_TIMES", "retries", Same),
    ("RETRY_HTTP_CODES", "retry_http_codes", Same),
    ("REDIRECT_MAX_TIMES", "max_redirects", Same),
    ("DEPTH_LIMIT", "max_depth", ZeroIsOff),
    ("CLOSESPIDER_ITEMCOUNT", "max_items", ZeroIsOff),
    ("CLOSESPIDER_PAGECOUNT", "max_pages", ZeroIsOff),
    ("CLOSESPIDER_ERRORCOUNT", "max_errors", ZeroIsOff),
    ("CLOSESPIDER_TIMEOUT", "max_time", ZeroIsOff),
    ("MEMUSAGE_LIMIT_MB", "max_memory", ZeroIsOff),
    ("HTTPCACHE_ENABLED", "cache", Hint),
    ("HTTPCACHE_DIR", "cache", Hint),
    ("HTTPCACHE_EXPIRATION_SECS", "cache_expiry", ZeroIsOff),
    ("JOBDIR", "checkpoint", Same),
    ("LOG_LEVEL", "log_level", Same),
];

/// Our nearest setting to Scrapy's, in any letter case.
pub fn ours_for(name: &str) -> Option<&'static str> {
    let found = NAMES.iter().find(|row| row.0.eq_ignore_ascii_case(name));
    found.map(|row| row.1)
}

impl Settings {
    /// The setting that takes the place of one of Scrapy's, such as `RETRY_TIMES` or `FEEDS`.
    pub fn counterpart(name: &str) -> Option<&'static str> {
        ours_for(name).or_else(|| Some(declared(&name.to_lowercase()).ok()?.name))
    }
}

/// Our name and the checked value, for text that was sent under our name or Scrapy's.
pub fn from_either_name(name: &str, text: &str) -> Result<(&'static str, Value), String> {
    let (ours, text) = match NAMES.iter().find(|row| row.0 == name) {
        Some((_, ours, ZeroIsOff)) if text.trim().parse() == Ok(0.0_f64) => (*ours, "none"),
        Some((_, ours, Same | ZeroIsOff)) => (*ours, text),
        Some((_, _, Hint)) | None => return Ok((declared(name)?.name, from_text(name, text)?)),
    };
    let value = from_text(ours, text).map_err(|why| format!("{name}: {why}"))?;
    Ok((ours, value))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_docs_pair_each_name_with_a_setting_of_ours() {
        let docs = include_str!("../../../docs/scrapyd.md");
        for (theirs, ours, reading) in NAMES {
            assert!(declared(ours).is_ok(), "{ours}");
            let names = [theirs, ours].map(|name| format!("`{name}`"));
            let is_row = |line: &str| names.iter().all(|name| line.contains(name));
            assert!(
                matches!(reading, Hint) || docs.lines().any(is_row),
                "{theirs}"
            );
        }
    }
}
