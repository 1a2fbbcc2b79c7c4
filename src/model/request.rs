//! What to fetch, and who gets the result.

use std::any::Any;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use bytes::Bytes;
use http::{HeaderMap, Method};
use serde::{Deserialize, Serialize};
use url::{Position, Url};

use super::{Browser, Rate, Timing};

/// Most requests are a plain GET, so the rest lives behind `details`.
#[derive(Clone, Serialize, Deserialize)]
pub struct Request {
    pub url: Url,
    pub callback: Callback,
    /// Higher goes first.
    pub priority: i32,
    /// Links followed from a start request.
    pub depth: u32,
    /// The page that led here.
    pub referer: Option<Arc<Url>>,
    pub details: Option<Box<Details>>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Callback {
    /// The spider's rules, or `parse` if it has none.
    #[default]
    Default,
    /// A method of the spider.
    Method(Arc<str>),
    /// The rule, by position, whose link this is.
    Rule(u32),
    /// A function that has no name on the spider, and so lives only in [`Carried::live`].
    Unnamed,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Details {
    #[serde(with = "method")]
    pub method: Method,
    /// `auth=` arrives here, as `Authorization`.
    #[serde(with = "headers")]
    pub headers: HeaderMap,
    pub body: Bytes,
    /// A form's password field, whatever its name, is in the body, or with none in the query.
    pub has_password: bool,
    pub cookies: Vec<(String, String)>,
    /// The headers and cookies are a realtime caller's own, not the spider's credentials.
    pub from_caller: bool,
    /// A redirect has led to another origin, where the credentials in the settings do not follow.
    pub left_origin: bool,
    pub timeout: Option<Duration>,
    pub proxy: Option<Url>,
    /// Forces the page's encoding, by label.
    pub encoding: Option<String>,
    pub taskid: Option<String>,
    pub dont_filter: bool,
    pub dont_redirect: bool,
    pub dont_retry: bool,
    /// Statuses that reach the callback as they are, besides the spider's own list.
    pub handled_statuses: Vec<u16>,
    pub errback: Option<Callback>,
    pub carried: Carried,
    /// The engine takes it off when the request comes due.
    #[serde(default)]
    pub timing: Option<Box<Timing>>,
    /// For its URL.
    #[serde(default)]
    pub rate: Option<Rate>,
    #[serde(default)]
    pub max_redirects: Option<u32>,
    /// The site's certificate is not checked, whatever the settings say.
    #[serde(default)]
    pub unverified: bool,
    /// It carries its own cookies, and none from earlier pages.
    #[serde(default)]
    pub own_cookies_only: bool,
    #[serde(default)]
    pub history: Option<Box<History>>,
    /// Without it, the settings say whether the page is rendered.
    #[serde(default)]
    pub browser: Option<Arc<Browser>>,
    #[serde(default)]
    pub steering: Steering,
}

/// What only `meta` can ask for, and so lasts no longer than the key that asks.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Steering {
    pub jar: JarChoice,
    pub uncached: bool,
    /// `allowed_domains` does not bind it.
    pub any_site: bool,
    pub ignores_robots: bool,
    /// In place of the setting.
    pub retries: Option<u32>,
}

/// Whose cookies a request sends, and where those of its reply go.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub enum JarChoice {
    #[default]
    Shared,
    /// A session of its own, by the JSON of its key.
    Named(Arc<str>),
    /// It sends none, and keeps none.
    Nothing,
}

/// What the engine has noted about a request, which a spider's copy of it does not inherit.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct History {
    /// The URL that was asked for, once a redirect has led away from it.
    pub first_url: Option<Url>,
    /// It was a timed request, and has come due.
    pub was_due: bool,
    /// A timed request led to it, so it is to be fetched anew and not cached.
    pub is_poll: bool,
    /// It is part of a login, and so is neither cached nor archived.
    #[serde(default)]
    pub is_login: bool,
}

/// A request's `meta` and `cb_kwargs`, which only the spider's language can read.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Carried {
    /// The objects themselves, while the process that made them lives.
    #[serde(skip)]
    pub live: Option<Arc<dyn Any + Send + Sync>>,
    pub stored: Stored,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub enum Stored {
    #[default]
    Nothing,
    /// For the journal.
    Pickle(Bytes),
    /// From or for a realtime caller: each is a JSON object.
    Json { meta: String, cb_kwargs: String },
    /// Why the journal cannot hold this request.
    Impossible(String),
}

impl Callback {
    /// A method of every spider, in whose place the engine reads the page as a sitemap.
    const SITEMAP: &str = "_parse_sitemap";

    pub fn sitemap() -> Callback {
        Callback::Method(Self::SITEMAP.into())
    }

    pub fn is_sitemap(&self) -> bool {
        matches!(self, Callback::Method(name) if &**name == Self::SITEMAP)
    }
}

impl Request {
    pub fn get(url: Url) -> Request {
        Request {
            url,
            callback: Callback::Default,
            priority: 0,
            depth: 0,
            referer: None,
            details: None,
        }
    }

    /// Its host, and its port if that is not the default.
    pub fn site(&self) -> &str {
        &self.url[Position::BeforeHost..Position::AfterPort]
    }

    pub fn details(&self) -> &Details {
        static PLAIN: LazyLock<Details> = LazyLock::new(Details::default);
        self.details.as_deref().unwrap_or(&PLAIN)
    }

    pub fn history(&self) -> Option<&History> {
        self.details.as_ref()?.history.as_deref()
    }

    pub fn is_login(&self) -> bool {
        self.history().is_some_and(|history| history.is_login)
    }

    pub fn history_mut(&mut self) -> &mut History {
        self.details_mut().history.get_or_insert_default()
    }

    pub fn details_mut(&mut self) -> &mut Details {
        self.details.get_or_insert_default()
    }
}

/// An absolute `http` or `https` URL, or an error that says what is wrong with the text.
pub fn parse_url(text: &str) -> Result<Url, String> {
    match Url::parse(text) {
        Ok(url) if matches!(url.scheme(), "http" | "https") => Ok(url),
        Ok(_) | Err(url::ParseError::RelativeUrlWithoutBase) => {
            Err(format!("URL {text:?} must start with http:// or https://"))
        }
        Err(cause) => Err(format!("URL {text:?} is not valid: {cause}")),
    }
}

/// A relative URL ready to be joined. Browsers read `///host` as `//host`; the `url` crate fails.
pub fn joinable(href: &str) -> &str {
    let href = href.trim_start_matches(|c| c <= ' ');
    let slashes = href.bytes().take_while(|byte| b"/\\".contains(byte));
    &href[slashes.count().saturating_sub(2)..]
}

mod method {
    use super::*;
    use serde::de::Error;

    pub fn serialize<S: serde::Serializer>(method: &Method, to: S) -> Result<S::Ok, S::Error> {
        to.serialize_str(method.as_str())
    }

    pub fn deserialize<'de, D: serde::Deserializer<'de>>(from: D) -> Result<Method, D::Error> {
        String::deserialize(from)?.parse().map_err(Error::custom)
    }
}

mod headers {
    use super::*;
    use crate::model::settings::parse_headers;
    use serde::de::Error;

    pub fn serialize<S: serde::Serializer>(headers: &HeaderMap, to: S) -> Result<S::Ok, S::Error> {
        let pairs = headers.iter();
        let pairs =
            pairs.map(|(name, value)| (name.as_str(), Bytes::copy_from_slice(value.as_ref())));
        pairs.collect::<Vec<_>>().serialize(to)
    }

    pub fn deserialize<'de, D: serde::Deserializer<'de>>(from: D) -> Result<HeaderMap, D::Error> {
        parse_headers(Vec::<(String, Bytes)>::deserialize(from)?).map_err(Error::custom)
    }
}
