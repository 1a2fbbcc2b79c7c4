//! Reads `Request`'s keywords into the engine's terms.

use std::sync::Arc;
use std::time::Duration;

use base64::Engine;
use bytes::Bytes;
use encoding_rs::Encoding;
use http::header::{AUTHORIZATION, CONTENT_TYPE};
use http::{HeaderMap, HeaderValue, Method};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict, PyString};
use url::Url;

use super::errors::{type_name, value_error};
use super::json::{from_python, to_json};
use super::{imported, timing};
use crate::model::settings::{parse_headers, parse_proxy};
use crate::model::{Browser, Details, Hosts, JarChoice, check_cookies, suggestion};

const JSON: &str = "application/json";
const FORM: &str = "application/x-www-form-urlencoded";

pub const KEYWORDS: &[&str] = &[
    "url",
    "callback",
    "errback",
    "method",
    "headers",
    "body",
    "data",
    "json",
    "params",
    "cookies",
    "meta",
    "cb_kwargs",
    "priority",
    "dont_filter",
    "timeout",
    "allow_redirects",
    "proxy",
    "auth",
    "browser",
    "taskid",
    "crawl_at",
    "crawl_later",
    "crawl_period",
    "crawl_rate",
    "max_redirects",
    "validate_cert",
    "cookie_persistence",
];

/// Reads the keywords that shape the HTTP request. `others` gets each of the rest that is not None.
pub fn apply<'py>(
    options: &Bound<'py, PyDict>,
    details: &mut Option<Box<Details>>,
    mut others: impl FnMut(&str, &Bound<'py, PyAny>) -> PyResult<()>,
) -> PyResult<()> {
    let (mut method, mut body, mut auth) = (None, None, None);
    for (name, value) in options {
        let name = name.cast::<PyString>()?.to_str()?;
        if !KEYWORDS.contains(&name) && name != "encoding" {
            let meant = if name == "formdata" { "data" } else { name };
            let hint = suggestion(meant, KEYWORDS.iter().copied());
            return Err(PyTypeError::new_err(format!(
                "Request takes no {name}={hint}"
            )));
        }
        let mut read = || {
            match name {
                _ if value.is_none() => {}
                "method" => method = Some(read_method(value.extract()?)?),
                "body" | "data" | "json" if body.is_some() => {
                    return Err(value_error("give only one of body=, data= and json="));
                }
                "body" | "data" | "json" => body = Some(read_body(name, &value)?),
                "auth" => auth = Some(basic_auth(&value)?),
                "headers" => details.get_or_insert_default().headers = read_headers(&value)?,
                "dont_filter" => details.get_or_insert_default().dont_filter = value.is_truthy()?,
                "allow_redirects" => {
                    details.get_or_insert_default().dont_redirect = !value.is_truthy()?
                }
                "timeout" => details.get_or_insert_default().timeout = Some(read_timeout(&value)?),
                "proxy" => details.get_or_insert_default().proxy = Some(read_proxy(&value)?),
                "taskid" => details.get_or_insert_default().taskid = Some(value.to_string()),
                "encoding" => {
                    details.get_or_insert_default().encoding = Some(read_encoding(&value)?)
                }
                "crawl_at" | "crawl_later" | "crawl_period" => {
                    timing::set(name, &value, details.get_or_insert_default())?
                }
                "crawl_rate" => {
                    details.get_or_insert_default().rate = Some(timing::read_rate(&value)?)
                }
                "browser" => details.get_or_insert_default().browser = Some(read_browser(&value)?),
                "max_redirects" => {
                    details.get_or_insert_default().max_redirects = Some(value.extract()?)
                }
                "validate_cert" => {
                    details.get_or_insert_default().unverified = !value.is_truthy()?
                }
                "cookie_persistence" => {
                    details.get_or_insert_default().own_cookies_only = !value.is_truthy()?
                }
                _ => others(name, &value)?,
            }
            Ok(())
        };
        read().map_err(|error| of_keyword(options.py(), name, error))?;
    }
    if let Some((bytes, content_type)) = body {
        let details = details.get_or_insert_default();
        details.body = bytes;
        if let Some(content_type) = content_type {
            if details.method == Method::GET {
                details.method = Method::POST;
            }
            details
                .headers
                .entry(CONTENT_TYPE)
                .or_insert(HeaderValue::from_static(content_type));
        }
    }
    if let Some(auth) = auth {
        details
            .get_or_insert_default()
            .headers
            .insert(AUTHORIZATION, auth);
    }
    if let Some(method) = method.filter(|method| method != Method::GET || details.is_some()) {
        details.get_or_insert_default().method = method;
    }
    Ok(())
}

pub fn of_keyword(py: Python<'_>, name: &str, error: PyErr) -> PyErr {
    let message = format!("Request's {name}: {}", error.value(py));
    PyErr::from_type(error.get_type(py), message)
}

/// Clears what `replace` was given None for, and the type of a body that it is about to replace.
pub fn make_way(changes: &Bound<'_, PyDict>, details: &mut Details) -> PyResult<()> {
    for (name, value) in changes {
        match (name.extract()?, value.is_none()) {
            ("headers", true) => details.headers.clear(),
            ("cookies", true) => details.cookies.clear(),
            ("body" | "data" | "json", true) => details.body.clear(),
            ("auth", true) => drop(details.headers.remove(AUTHORIZATION)),
            ("proxy", true) => details.proxy = None,
            ("taskid", true) => details.taskid = None,
            ("timeout", true) => details.timeout = None,
            ("encoding", true) => details.encoding = None,
            (name @ ("crawl_at" | "crawl_later" | "crawl_period"), true) => {
                timing::set(name, &value, details)?
            }
            ("browser", true) => details.browser = None,
            ("crawl_rate", true) => details.rate = None,
            ("max_redirects", true) => details.max_redirects = None,
            ("data" | "json", false) => {
                let kind = details.headers.get(CONTENT_TYPE);
                if kind.is_some_and(|kind| kind == JSON || kind == FORM) {
                    details.headers.remove(CONTENT_TYPE);
                }
            }
            _ => {}
        }
    }
    Ok(())
}

/// Scrapy's `meta` keys that steer a download. Ignoring `proxy` would expose the real address.
pub fn apply_meta(meta: &Bound<'_, PyDict>, details: &mut Details) -> PyResult<()> {
    for (key, value) in meta.iter().filter(|(_, value)| !value.is_none()) {
        let key = key.extract().unwrap_or("");
        apply_meta_key(key, &value, details)
            .map_err(|error| value_error(format!("meta's {key}: {}", error.value(meta.py()))))?;
    }
    Ok(())
}

fn apply_meta_key(key: &str, value: &Bound<'_, PyAny>, details: &mut Details) -> PyResult<()> {
    match key {
        "proxy" => details.proxy = Some(read_proxy(value)?),
        "download_timeout" => details.timeout = Some(read_timeout(value)?),
        "dont_redirect" => details.dont_redirect |= value.is_truthy()?,
        "dont_retry" => details.dont_retry = value.is_truthy()?,
        "cookiejar" if details.steering.jar != JarChoice::Nothing => {
            let key = to_json(value)?;
            details.steering.jar = JarChoice::Named(String::from_utf8_lossy(&key).into())
        }
        "dont_merge_cookies" if value.is_truthy()? => details.steering.jar = JarChoice::Nothing,
        "dont_cache" => details.steering.uncached = value.is_truthy()?,
        "allow_offsite" => details.steering.any_site = value.is_truthy()?,
        "dont_obey_robotstxt" => details.steering.ignores_robots = value.is_truthy()?,
        "max_retry_times" => details.steering.retries = Some(value.extract()?),
        "bindaddress" => {
            return Err(value_error(
                "the outgoing address cannot be chosen; use a proxy",
            ));
        }
        "playwright" if value.is_truthy()? => {
            return Err(value_error("pass browser=True to have the page rendered"));
        }
        "handle_httpstatus_all" if value.is_truthy()? => {
            details.handled_statuses = (300..600).collect()
        }
        "handle_httpstatus_list" => {
            for status in value.try_iter()? {
                details.handled_statuses.push(status?.extract()?);
            }
        }
        _ => {}
    }
    Ok(())
}

pub fn read_method(text: &str) -> PyResult<Method> {
    text.trim()
        .to_uppercase()
        .parse()
        .map_err(|_| value_error(format!("{text:?} is not an HTTP method")))
}

/// The body, and the content type of one that implies a POST.
fn read_body(keyword: &str, value: &Bound<'_, PyAny>) -> PyResult<(Bytes, Option<&'static str>)> {
    Ok(match keyword {
        "json" => (to_json(value)?.into(), Some(JSON)),
        "data" => (form(value)?, Some(FORM)),
        _ => (bytes(value)?, None),
    })
}

pub fn bytes(value: &Bound<'_, PyAny>) -> PyResult<Bytes> {
    if let Ok(text) = value.cast::<PyString>() {
        Ok(text.to_string_lossy().into_owned().into())
    } else if let Ok(bytes) = value.cast::<PyBytes>() {
        Ok(Bytes::copy_from_slice(bytes.as_bytes()))
    } else {
        Err(PyTypeError::new_err(format!(
            "must be text or bytes, not {}",
            type_name(value)
        )))
    }
}

/// A mapping or pairs, form-encoded; text or bytes as they are.
pub fn form(value: &Bound<'_, PyAny>) -> PyResult<Bytes> {
    bytes(value)
        .or_else(|_| bytes(&imported!(value.py(), "netweir._values", "form")?.call1((value,))?))
}

pub fn read_headers(value: &Bound<'_, PyAny>) -> PyResult<HeaderMap> {
    let headers = imported!(value.py(), "netweir.headers", "Headers")?.call1((value,))?;
    parse_headers(
        headers
            .call_method0("pairs")?
            .extract::<Vec<(String, String)>>()?,
    )
    .map_err(value_error)
}

pub fn headers_object<'py>(py: Python<'py>, headers: &HeaderMap) -> PyResult<Bound<'py, PyAny>> {
    // What is not UTF-8 is Latin-1, as HTTP has it.
    let text = |bytes: &[u8]| {
        std::str::from_utf8(bytes).map_or_else(
            |_| encoding_rs::mem::decode_latin1(bytes).into_owned(),
            str::to_owned,
        )
    };
    let pairs = headers
        .iter()
        .map(|(name, value)| (name.as_str(), text(value.as_bytes())));
    imported!(py, "netweir.headers", "Headers")?.call1((pairs.collect::<Vec<_>>(),))
}

/// Those for `url`: a list that a browser exported has the sessions of every site.
pub fn read_cookies(
    value: &Bound<'_, PyAny>,
    url: Option<&Url>,
) -> PyResult<Vec<(String, String)>> {
    let all: Vec<(String, String, String)> = imported!(value.py(), "netweir._values", "cookies")?
        .call1((value,))?
        .extract()?;
    let covers = |domain: &str| Some(Hosts::from_domains([domain]).ok()?.contains(url?));
    let cookies: Vec<_> = (all.into_iter())
        .filter(|(.., domain)| domain.is_empty() || covers(domain) == Some(true))
        .map(|(name, value, _)| (name, value))
        .collect();
    check_cookies(&cookies).map_err(value_error)?;
    Ok(cookies)
}

fn basic_auth(value: &Bound<'_, PyAny>) -> PyResult<HeaderValue> {
    let [user, password]: [String; 2] = value
        .extract()
        .map_err(|_| PyTypeError::new_err("must be (user, password)"))?;
    let token = base64::prelude::BASE64_STANDARD.encode(format!("{user}:{password}"));
    format!("Basic {token}").try_into().map_err(value_error)
}

fn read_timeout(value: &Bound<'_, PyAny>) -> PyResult<Duration> {
    let seconds: f64 = value.extract()?;
    match seconds > 0.0 {
        true => Ok(Duration::from_secs_f64(seconds.min(1e9))),
        false => Err(value_error("must be a number of seconds above 0")),
    }
}

pub fn read_browser(value: &Bound<'_, PyAny>) -> PyResult<Arc<Browser>> {
    let browser = Browser::read(&from_python(value)?);
    browser.map(Arc::new).map_err(value_error)
}

fn read_proxy(value: &Bound<'_, PyAny>) -> PyResult<url::Url> {
    parse_proxy(value.extract()?).map_err(|cause| value_error(format!("the proxy {cause}")))
}

/// The web's name for an encoding given by that or by Python's name.
pub fn read_encoding(value: &Bound<'_, PyAny>) -> PyResult<String> {
    let label: &str = value.extract()?;
    let spellings = [
        label.to_owned(),
        label.replace('_', "-"),
        label.replace(['_', '-'], ""),
    ];
    let known = spellings
        .iter()
        .find_map(|label| Encoding::for_label(label.as_bytes()));
    known
        .map(|encoding| encoding.name().to_owned())
        .ok_or_else(|| value_error(format!("{label:?} is not an encoding that browsers know")))
}
