//! Which headers a request carries, and reading the ones that come back.
//!
//! A request's own headers replace those of the settings, which replace the profile's.

use std::time::{Duration, SystemTime};

use base64::prelude::{BASE64_STANDARD, Engine};
use http::header::{AUTHORIZATION, CONTENT_LENGTH, COOKIE, DATE, PROXY_AUTHORIZATION, REFERER};
use http::header::{RETRY_AFTER, TRANSFER_ENCODING, USER_AGENT};
use http::{HeaderMap, HeaderName, HeaderValue, Method};
use percent_encoding::percent_decode_str;
use url::{Position, Url};

use super::cookies::site_of;
use super::profiles::{self, FETCH_SITE};
use crate::model::{Request, Response, Settings, is_credential_header};

/// Browsers send only the origin of a longer one.
const LONGEST_REFERER: usize = 4096;
/// Longer than any crawl, and short enough that no deadline overflows.
const LONGEST_WAIT: Duration = Duration::from_secs(1_000_000_000);

/// What every request of a crawl starts from.
pub struct Defaults {
    public: HeaderMap,
    credentials: HeaderMap,
    pub user_agent: String,
}

impl Defaults {
    pub fn new(settings: &Settings) -> Defaults {
        let own = settings.headers.as_ref();
        let agent = settings.user_agent.as_ref();
        let agent = agent.and_then(|agent| HeaderValue::from_str(agent).ok());
        let other_agent = agent.is_some() || own.is_some_and(|own| own.contains_key(USER_AGENT));
        let mut public = profiles::headers(settings.profile, other_agent);
        let mut credentials = HeaderMap::new();
        if let Some(own) = own {
            overlay(&mut public, own, |name| !is_site_credential(name));
            overlay(&mut credentials, own, is_site_credential);
        }
        if let Some(agent) = agent {
            public.insert(USER_AGENT, agent);
        }
        let user_agent = String::from_utf8_lossy(public[USER_AGENT].as_bytes()).into_owned();
        Defaults {
            public,
            credentials,
            user_agent,
        }
    }

    /// All of the request's headers but the jar's cookies. `named` says whether its host is.
    pub fn for_request(&self, request: &Request, named: bool) -> HeaderMap {
        let (url, details) = (&request.url, request.details());
        let mut headers = self.public.clone();
        if named && !details.left_origin {
            overlay(&mut headers, &self.credentials, |_| true);
        }
        if let Some(authorization) = basic_auth(url) {
            headers.insert(AUTHORIZATION, authorization);
        }
        if let Some(from) = &request.referer {
            if let Some(site) = headers.get_mut(FETCH_SITE).filter(|site| *site == "none") {
                *site = HeaderValue::from_static(relation(from, url));
            }
            if let Some(referer) = referer(from, url) {
                headers.entry(REFERER).or_insert(referer);
            }
        }
        let trusted = named || details.from_caller;
        overlay(&mut headers, &details.headers, |name| {
            trusted || !is_site_credential(name)
        });
        // They join the jar too, where another request's of the same name may replace them.
        for (name, value) in details.cookies.iter().filter(|_| trusted) {
            if let Ok(pair) = HeaderValue::try_from(format!("{name}={value}")) {
                let _ = headers.try_append(COOKIE, pair);
            }
        }
        // hyper states the length of a body that is not empty, and some servers insist on one.
        if details.body.is_empty()
            && matches!(details.method, Method::POST | Method::PUT | Method::PATCH)
        {
            headers.insert(CONTENT_LENGTH, HeaderValue::from_static("0"));
        }
        headers
    }
}

/// Whether the header is a credential meant for the site, as against the proxy.
pub fn is_site_credential(name: &HeaderName) -> bool {
    name != PROXY_AUTHORIZATION && is_credential_header(name.as_str())
}

/// Replaces headers with the `wanted` ones of `own`. Those that frame the body are never taken,
/// since a value copied from another request would cut it short or leave the server waiting.
fn overlay(headers: &mut HeaderMap, own: &HeaderMap, wanted: impl Fn(&HeaderName) -> bool) {
    for name in own.keys() {
        if wanted(name) && name != CONTENT_LENGTH && name != TRANSFER_ENCODING {
            for (position, value) in own.get_all(name).iter().enumerate() {
                // The map refuses only past 24,000 names, which no server would accept either.
                let _ = match position {
                    0 => headers.try_insert(name, value.clone()).map(drop),
                    _ => headers.try_append(name, value.clone()).map(drop),
                };
            }
        }
    }
}

pub fn has_userinfo(url: &Url) -> bool {
    !url[Position::BeforeUsername..Position::BeforeHost].is_empty()
}

fn basic_auth(url: &Url) -> Option<HeaderValue> {
    if !has_userinfo(url) {
        return None;
    }
    let pair = format!("{}:{}", url.username(), url.password().unwrap_or_default());
    let pair: Vec<u8> = percent_decode_str(&pair).collect();
    HeaderValue::try_from(format!("Basic {}", BASE64_STANDARD.encode(pair))).ok()
}

/// As comparing `Url::origin`, without its allocations.
pub fn same_origin(a: &Url, b: &Url) -> bool {
    let authority = Position::BeforeHost..Position::AfterPort;
    a.scheme() == b.scheme() && a[authority.clone()] == b[authority]
}

/// The browsers' default policy, `strict-origin-when-cross-origin`.
fn referer(from: &Url, to: &Url) -> Option<HeaderValue> {
    if from.scheme() == "https" && to.scheme() != "https" {
        return None;
    }
    let whole = &from[Position::BeforeHost..Position::AfterQuery];
    let parts = if same_origin(from, to) && whole.len() <= LONGEST_REFERER {
        [from.scheme(), "://", whole, ""]
    } else {
        let authority = &from[Position::BeforeHost..Position::AfterPort];
        [from.scheme(), "://", authority, "/"]
    };
    HeaderValue::try_from(parts.concat()).ok()
}

fn relation(from: &Url, to: &Url) -> &'static str {
    if same_origin(from, to) {
        "same-origin"
    } else if from.scheme() == to.scheme() && site_of(from) == site_of(to) {
        "same-site"
    } else {
        "cross-site"
    }
}

/// How long `Retry-After` asks for. A date counts from the server's own clock, if it gave one.
pub fn retry_after(response: &Response) -> Option<Duration> {
    let text = |name| Some(response.headers.get(name)?.to_str().ok()?.trim());
    let date = |text| httpdate::parse_http_date(text).ok();
    let asked = text(RETRY_AFTER)?;
    if asked.starts_with(|first: char| first.is_ascii_digit()) {
        let seconds = asked.parse::<f64>().ok()?.min(LONGEST_WAIT.as_secs_f64());
        return Some(Duration::from_secs_f64(seconds));
    }
    let now = text(DATE).and_then(date).unwrap_or_else(SystemTime::now);
    let wait = date(asked)?.duration_since(now).unwrap_or_default();
    Some(wait.min(LONGEST_WAIT))
}
