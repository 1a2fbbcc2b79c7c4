//! The one declaration of every setting: its type, default, bounds and who may change it.

mod kinds;
mod scrapy;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use http::HeaderMap;
use serde_json::{Value, json};
use url::Url;

use super::{Browser, Feed, Level, Object, suggestion};
use kinds::{Choice, Codes, Count, Flag, HeaderText, Headers, Kind, Many, Maybe, Number, Proxy};
use kinds::{Endpoint, FeedName, Location, Rendering, Seconds, Timeout, UpTo};
pub use kinds::{parse_headers, parse_proxy};
pub use scrapy::from_either_name;

/// Names the folder that a deployed project works in, since its code's folder does not last.
pub const HOME_VARIABLE: &str = "NETWEIR_WORKING_DIR";

/// Where the relative paths of the project at `root` start.
pub fn home(root: &Path) -> PathBuf {
    std::env::var_os(HOME_VARIABLE).map_or_else(|| root.to_owned(), PathBuf::from)
}

/// Whose headers a crawl sends.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Profile {
    Netweir,
    Chrome,
    Firefox,
    Safari,
}

const PROFILES: Choice<Profile> = Choice(&[
    ("netweir", Profile::Netweir),
    ("chrome", Profile::Chrome),
    ("firefox", Profile::Firefox),
    ("safari", Profile::Safari),
]);

const LEVELS: Choice<Level> = Choice(&[
    ("DEBUG", Level::Debug),
    ("INFO", Level::Info),
    ("WARNING", Level::Warning),
    ("ERROR", Level::Error),
    ("CRITICAL", Level::Critical),
]);

/// Who may change a setting for one run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// Any caller of the service.
    Caller,
    /// The spider's code, the command line, or a caller with `--allow-setting`.
    Owner,
}

/// One setting, for the code that lists them.
pub struct Declared {
    pub name: &'static str,
    pub access: Access,
    pub default: fn() -> Value,
    from_text: fn(&str) -> Value,
}

macro_rules! settings {
    ($($name:ident: $type:ty = $default:tt, $kind:expr, $access:ident;)*) => {
        /// The settings of one run. `docs/settings.md` says what each does.
        #[derive(Clone)]
        pub struct Settings {
            $(pub $name: $type,)*
        }

        pub const DECLARED: &[Declared] = &[$(Declared {
            name: stringify!($name),
            access: Access::$access,
            default: || json!($default),
            from_text: |text| $kind.read_text(text),
        },)*];

        impl Default for Settings {
            fn default() -> Self {
                Settings {
                    $($name: $kind.read(&json!($default)).expect("defaults are valid"),)*
                }
            }
        }

        impl Settings {
            fn set(&mut self, name: &str, value: &Value) -> Result<(), String> {
                let wrong = |cause| format!("setting {name} {cause}");
                match name {
                    $(stringify!($name) => self.$name = $kind.read(value).map_err(wrong)?,)*
                    _ => return Err(unknown(name)),
                }
                Ok(())
            }
        }
    };
}

settings! {
    concurrency: u64 = 64, Count(1), Caller;
    per_domain: u64 = 8, Count(1), Caller;
    throttle: bool = true, Flag, Caller;
    start_delay: Duration = 0.25, Seconds, Caller;
    min_delay: Duration = 0, Seconds, Caller;
    max_delay: Duration = 60, Seconds, Caller;
    target_concurrency: f64 = 2, Number, Caller;
    obey_robots: bool = true, Flag, Caller;

    profile: Profile = "netweir", PROFILES, Caller;
    user_agent: Option<String> = null, Maybe(HeaderText), Caller;
    headers: Option<HeaderMap> = null, Maybe(Headers), Owner;
    proxy: Option<Url> = null, Maybe(Proxy), Owner;
    proxies: Vec<Url> = [], Many(Proxy), Owner;
    verify: bool = true, Flag, Owner;
    timeout: Duration = 30, Timeout, Caller;
    read_timeout: Option<Duration> = null, Maybe(Timeout), Owner;
    allow_partial: bool = false, Flag, Owner;
    retries: u64 = 3, Count(0), Caller;
    retry_http_codes: Vec<u16> = [403, 408, 429, 500, 502, 503, 504, 522, 524], Many(Codes), Owner;
    max_redirects: u64 = 20, Count(0), Owner;
    max_response_size: u64 = 67_108_864, Count(1), Owner;

    max_depth: Option<u64> = null, Maybe(Count(0)), Caller;
    max_items: Option<u64> = null, Maybe(Count(1)), Caller;
    max_pages: Option<u64> = null, Maybe(Count(1)), Caller;
    max_errors: Option<u64> = null, Maybe(Count(1)), Caller;
    max_time: Option<Duration> = null, Maybe(Timeout), Caller;
    max_memory: Option<u64> = null, Maybe(Count(1)), Caller;
    min_items: Option<u64> = null, Maybe(Count(0)), Caller;
    min_items_period: Duration = 3600, Timeout, Caller;
    callback_timeout: Duration = 300, Timeout, Caller;

    cache: Option<PathBuf> = null, Maybe(Location), Owner;
    cache_expiry: Option<Duration> = null, Maybe(Timeout), Owner;
    checkpoint: Option<PathBuf> = null, Maybe(Location), Owner;
    warc: Option<PathBuf> = null, Maybe(Location), Caller;
    har: Option<PathBuf> = null, Maybe(Location), Caller;
    feeds: Vec<Feed> = [], Many(FeedName), Owner;

    browser: Arc<Browser> = false, Rendering, Caller;
    browser_pages: u64 = 4, Count(1), Caller;
    browser_endpoint: Option<Url> = null, Maybe(Endpoint), Owner;
    max_jobs: Option<u64> = null, Maybe(Count(1)), Caller;
    workers: u64 = 1, UpTo(64), Caller;
    log_level: Level = "INFO", LEVELS, Caller;
}

impl Settings {
    /// These settings with `changes` applied. The error names the setting and what it takes.
    pub fn with(&self, changes: &Object) -> Result<Settings, String> {
        let mut settings = self.clone();
        for (name, value) in changes {
            settings.set(name, value)?;
        }
        Ok(settings)
    }
}

/// Each profile, with its name.
pub fn profiles() -> impl Iterator<Item = (&'static str, Profile)> {
    PROFILES.0.iter().copied()
}

/// The declaration of `name`, or an error that gives the nearest right name.
pub fn declared(name: &str) -> Result<&'static Declared, String> {
    let found = DECLARED.iter().find(|setting| setting.name == name);
    found.ok_or_else(|| unknown(name))
}

/// The checked value of a setting as it was typed after `-s NAME=`.
pub fn from_text(name: &str, text: &str) -> Result<Value, String> {
    let value = (declared(name)?.from_text)(text);
    Settings::default().set(name, &value)?;
    Ok(value)
}

fn unknown(name: &str) -> String {
    let names = DECLARED.iter().map(|setting| setting.name);
    let hint = suggestion(scrapy::ours_for(name).unwrap_or(name), names);
    format!("unknown setting {name:?}{hint}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wrong_name_gets_the_nearest_right_one() {
        for (wrong, right) in [
            ("concurency", "concurrency"),
            ("MAX_ITEMS", "max_items"),
            ("DOWNLOAD_DELAY", "min_delay"),
        ] {
            let error = from_text(wrong, "1").unwrap_err();
            assert!(
                error.ends_with(&format!("did you mean {right:?}?")),
                "{error}"
            );
        }
    }

    #[test]
    fn values_are_read_as_people_type_them() {
        for (name, text, value) in [
            ("throttle", "False", json!(false)),
            ("throttle", "off", json!(false)),
            ("obey_robots", "1", json!(true)),
            ("max_items", "None", json!(null)),
            ("max_items", " 1_000 ", json!(1000)),
            ("min_delay", ".5", json!(0.5)),
            ("user_agent", "123", json!("123")),
            ("retry_http_codes", "500, 503", json!([500, 503])),
            ("retry_http_codes", "[500]", json!([500])),
            ("retry_http_codes", "", json!([])),
            ("log_level", "debug", json!("debug")),
        ] {
            assert_eq!(from_text(name, text), Ok(value), "{name}={text}");
        }
    }

    #[test]
    fn a_wrong_value_says_what_the_setting_takes() {
        let error = from_text("concurrency", "0").unwrap_err();
        assert_eq!(
            error,
            "setting concurrency must be a whole number of 1 or more, not 0"
        );
        for (name, text) in [
            ("timeout", "0"),
            ("min_delay", "1e300"),
            ("profile", "edge"),
        ] {
            assert!(from_text(name, text).unwrap_err().contains(name));
        }
    }

    #[test]
    fn a_wrong_proxy_is_refused_without_its_password() {
        let error = from_text("proxy", "ftp://me:hunter2@proxy.test").unwrap_err();
        assert!(
            error.contains("socks5") && !error.contains("hunter2"),
            "{error}"
        );
    }
}
