//! Turns a browser's request into ours, and our response into the browser's. No I/O.

use base64::prelude::{BASE64_STANDARD, Engine};
use http::header::{COOKIE, PROXY_AUTHORIZATION, SET_COOKIE};
use http::{HeaderName, HeaderValue, Method};
use serde_json::{Value, json};
use url::Url;

use super::cookies::Told;
use super::tab::text;
use crate::fetch::headers::same_origin;
use crate::fetch::{Fetcher, same_site};
use crate::model::{Fingerprint, Request, Response, Secrets, parse_url};

/// The fetcher's own stand in for these, so that a page and its parts come from one client.
const OURS: &[&str] = &["user-agent", "accept-encoding", "accept-language", "host"];
/// They describe the body as it came, or would have the browser save it or go elsewhere.
const NOT_PASSED_ON: &[&str] = &[
    "alt-svc",
    "content-disposition",
    "content-encoding",
    "content-length",
    "strict-transport-security",
    "transfer-encoding",
];

/// Who is asking.
pub struct Asker<'a> {
    /// The spider's request.
    pub first: &'a Request,
    /// The document that the tab shows.
    pub page: &'a Url,
    pub is_top: bool,
    /// A redirect has led here from another origin.
    pub left_origin: bool,
}

pub fn body(asked: &Value) -> Option<Vec<u8>> {
    let mut body = Vec::new();
    for part in asked["postDataEntries"].as_array().into_iter().flatten() {
        (BASE64_STANDARD.decode_vec(text(&part["bytes"]), &mut body)).ok()?;
    }
    Some(body)
}

pub fn request(asked: &Value, by: &Asker, told: &Told, fetcher: &Fetcher) -> Option<Request> {
    let mut request = Request::get(parse_url(text(&asked["url"])).ok()?);
    let (url, first) = (request.url.clone(), by.first.details());
    if let Some(history) = by.first.history() {
        *request.history_mut() = history.clone();
    }
    let details = request.details_mut();
    details.method = text(&asked["method"]).parse().ok()?;
    details.body = body(asked)?.into();
    (details.proxy, details.timeout) = (first.proxy.clone(), first.timeout);
    (details.unverified, details.steering) = (first.unverified, first.steering.clone());

    // Another site's page must not act with the spider's cookies and credentials.
    let is_trusted = same_site(&url, by.page)
        || (by.is_top && details.method == Method::GET)
        || (fetcher.is_named(&url) && fetcher.is_named(by.page));
    details.own_cookies_only = !is_trusted || first.own_cookies_only;
    details.left_origin = by.left_origin || first.left_origin || !fetcher.is_named(by.page);
    // The headers are the page's own, and go wherever it sends them.
    details.from_caller = true;
    let is_home = same_origin(&url, &by.first.url) && same_origin(&url, by.page) && !by.left_origin;
    let shares = is_home && !fetcher.withholds_credentials(by.first);
    for (name, value) in &first.headers {
        let is_general = !name.as_str().starts_with("content-");
        if name == PROXY_AUTHORIZATION || (shares && is_general) {
            details.headers.append(name, value.clone());
        }
    }
    for (name, value) in asked["headers"].as_object()? {
        let name = HeaderName::try_from(name).ok()?;
        let value = match name == COOKIE {
            true => told.news_in(text(value)),
            false => text(value).to_owned(),
        };
        let is_ours = OURS.contains(&name.as_str()) || name.as_str().starts_with("sec-ch-ua");
        if name == COOKIE && !value.is_empty() {
            details
                .headers
                .append(name, HeaderValue::try_from(value).ok()?);
        } else if name != COOKIE && !is_ours {
            details
                .headers
                .insert(name, HeaderValue::try_from(value).ok()?);
        }
    }
    Some(request)
}

/// Whether the request's query or body holds the secret.
pub fn carries(request: &Request, secret: &str) -> bool {
    let mut secrets = Secrets::default();
    secrets.add(secret);
    secrets.is_in(request.url.query().unwrap_or_default())
        || secrets.is_in(&String::from_utf8_lossy(&request.details().body))
}

/// What the rounds of a poll share: all but the time or the random number that defeats caches.
pub fn identity(request: &Request) -> Fingerprint {
    let now = jiff::Timestamp::now().as_second() as f64;
    let is_noise = |pair: &&str| {
        let value = pair.rsplit('=').next().filter(|value| value.len() >= 10);
        value
            .and_then(|value| value.parse::<f64>().ok())
            .is_some_and(|number| {
                let is_now = |seconds: f64| (seconds - now).abs() < 600.0;
                is_now(number) || is_now(number / 1000.0) || (number > 0.0 && number < 1.0)
            })
    };
    let pairs = request.url.query().unwrap_or_default().split('&');
    let query = pairs
        .filter(|pair| !is_noise(pair))
        .collect::<Vec<_>>()
        .join("&");
    let mut plain = request.clone();
    plain.url.set_query(Some(&query));
    plain.fingerprint()
}

/// The parameters of `Fetch.fulfillRequest`.
pub fn fulfilment(id: &str, response: &Response, cookies: Vec<String>) -> Value {
    let passed = response
        .headers
        .iter()
        .filter(|(name, _)| *name != SET_COOKIE && !NOT_PASSED_ON.contains(&name.as_str()));
    let passed = passed.map(|(name, value)| (name.as_str(), value.as_bytes()));
    let cookies = cookies.iter().map(|line| ("set-cookie", line.as_bytes()));
    let lines =
        (passed.chain(cookies)).map(|(name, value)| [name.as_bytes(), value].join(&b": "[..]));
    let mut params = json!({
        "requestId": id,
        "responseCode": response.status,
        "responsePhrase": "OK",
        "binaryResponseHeaders": BASE64_STANDARD.encode(lines.collect::<Vec<_>>().join(&0)),
    });
    params["body"] = BASE64_STANDARD.encode(&response.body).into();
    params
}
