//! Plain data that every layer shares.

mod amount;
mod browser;
mod catalog;
mod cookie;
mod failure;
mod feed;
mod format;
mod hosts;
mod identity;
mod log;
mod login;
mod request;
mod response;
pub mod scrapy;
mod secrets;
pub mod settings;
mod stats;
mod timing;

pub use amount::{Amount, amount};
pub use browser::{Action, Browser, RunAt, Verb};
pub use catalog::{Catalog, FileError, RouteInfo, SpiderInfo, SpiderKind};
pub use cookie::check_cookies;
pub use failure::{Failure, FailureKind};
#[cfg(feature = "object_store")]
pub use feed::Cloud;
pub use feed::{Feed, Naming};
pub use format::Format;
pub use hosts::{Hosts, parse_range};
pub use identity::Fingerprint;
#[cfg(fuzzing)]
pub use identity::canonical;
pub use log::{Level, Log, printable};
pub use login::Login;
pub use request::{
    Callback, Carried, Details, JarChoice, Request, Steering, Stored, joinable, parse_url,
};
pub use response::Response;
pub use secrets::{HIDDEN, Secrets, is_credential_header, is_secret_name};
pub use settings::Settings;
pub use stats::{CrawlError, Stats, Traffic};
pub use timing::{Rate, Timing};

/// A JSON object, keys in the order given.
pub type Object = serde_json::Map<String, serde_json::Value>;

/// `; did you mean "x"?` when one of `names` is close to `wrong`, else nothing.
pub fn suggestion<'a>(wrong: &str, names: impl IntoIterator<Item = &'a str>) -> String {
    let wrong = wrong.to_lowercase();
    names
        .into_iter()
        .map(|name| (strsim::jaro_winkler(&wrong, &name.to_lowercase()), name))
        .filter(|(likeness, _)| *likeness > 0.75)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map_or_else(String::new, |(_, name)| format!("; did you mean {name:?}?"))
}
