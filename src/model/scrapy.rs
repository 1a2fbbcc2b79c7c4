//! The settings of a Scrapy spider's run: Scrapy's own, and our limits around them.

use serde_json::Value;

use super::{Object, Settings, settings};

/// Those of our settings that hold for a Scrapy spider too.
const LIMITS: [&str; 12] = [
    "max_depth",
    "max_items",
    "max_pages",
    "max_errors",
    "max_time",
    "max_memory",
    "min_items",
    "min_items_period",
    "callback_timeout",
    "max_jobs",
    "log_level",
    "feeds",
];

const LISTENERS: [&str; 2] = ["TELNETCONSOLE_", "REMOTE_CONTROL_"];

/// How the settings end that name a file or a folder, which a number can do too.
const PLACES: [&str; 4] = ["DIR", "_FILE", "_URI", "_STORE"];

/// Whether any caller may give a Scrapy spider this setting. Text counts as what it reads as.
pub fn is_open_to_callers(name: &str, value: &Value) -> bool {
    let text = match value {
        Value::String(text) => text.trim().to_lowercase(),
        other => other.to_string(),
    };
    let is_off = matches!(&*text, "false" | "0");
    match name {
        "LOG_LEVEL" | "USER_AGENT" => true,
        // It writes cookies to the log.
        "COOKIES_DEBUG" => is_off,
        _ if let Ok(ours) = settings::declared(name) => ours.access == settings::Access::Caller,
        _ if LISTENERS.iter().any(|start| name.starts_with(start)) => is_off,
        _ if PLACES.iter().any(|end| name.ends_with(end)) => false,
        _ => is_off || text == "true" || text.parse().is_ok_and(f64::is_finite),
    }
}

/// The value of a setting that was given as text. Scrapy reads the text of its own.
pub fn from_text(name: &str, text: &str) -> Result<Value, String> {
    let value = match LIMITS.contains(&name) {
        true => settings::from_text(name, text)?,
        false => text.into(),
    };
    check(name, &value).map(|()| value)
}

/// Refuses a wrong limit, and a setting of ours that Scrapy would pass over in silence.
pub fn check(name: &str, value: &Value) -> Result<(), String> {
    if LIMITS.contains(&name) {
        let change = Object::from_iter([(name.to_owned(), value.clone())]);
        Settings::default().with(&change)?;
    } else if settings::declared(name).is_ok() {
        return Err(format!(
            "setting {name} is not for a Scrapy spider, which takes Scrapy's settings and {}",
            LIMITS.join(", ")
        ));
    }
    Ok(())
}

/// Our limits, and the settings that are for Scrapy.
pub fn split(changes: &Object) -> (Object, Object) {
    let (mut ours, theirs): (Object, Object) =
        (changes.clone().into_iter()).partition(|change| settings::declared(&change.0).is_ok());
    ours.retain(|name, _| LIMITS.contains(&name.as_str()));
    (ours, theirs)
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn callers_may_give_numbers_and_booleans_that_open_nothing() {
        for (name, value, is_open) in [
            ("DOWNLOAD_DELAY", json!(0.5), true),
            ("DOWNLOAD_DELAY", json!("2"), true),
            ("ROBOTSTXT_OBEY", json!("False"), true),
            ("USER_AGENT", json!("me"), true),
            ("TELNETCONSOLE_ENABLED", json!("False"), true),
            ("TELNETCONSOLE_ENABLED", json!(true), false),
            ("REMOTE_CONTROL_ENABLED", json!(1), false),
            ("COOKIES_DEBUG", json!(true), false),
            ("JOBDIR", json!("1"), false),
            ("FEEDS", json!({"a.json": {}}), false),
            ("STATS_CLASS", json!("os.system"), false),
        ] {
            assert_eq!(is_open_to_callers(name, &value), is_open, "{name}={value}");
        }
    }
}
