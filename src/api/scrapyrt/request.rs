//! The keywords of `scrapy.Request`, as the engine's request.

use encoding_rs::{Encoding, UTF_8};
use serde_json::Value;
use url::Url;

use super::parameters::{given, object, text};
use crate::api::wanted::Wanted;
use crate::model::{Callback, Object, Request, parse_url};

/// `dont_filter` is always on, and `parent_id` means nothing outside one crawl.
pub const KEYWORDS: [&str; 14] = [
    "url",
    "callback",
    "errback",
    "method",
    "headers",
    "body",
    "cookies",
    "meta",
    "encoding",
    "priority",
    "dont_filter",
    "flags",
    "cb_kwargs",
    "parent_id",
];

/// The request, and its flags.
pub fn read(keywords: &mut Object) -> Result<(Request, Vec<String>), String> {
    let encoding = text(keywords, "encoding")?.map_or(Ok(UTF_8), |label| encoding(&label))?;
    let body = text(keywords, "body")?.unwrap_or_default();
    let (body, _, is_lossy) = encoding.encode(&body);
    if is_lossy {
        return Err(format!("body cannot be written in {}", encoding.name()));
    }
    let headers = object(given(keywords, "headers"), "headers")?;
    let wanted = Wanted {
        url: url(&text(keywords, "url")?.unwrap_or_default(), encoding)?,
        callback: text(keywords, "callback")?.or(Some("parse".into())),
        method: text(keywords, "method")?,
        body: body.into_owned().into(),
        headers: pairs(headers.unwrap_or_default()),
        cookies: cookies(given(keywords, "cookies"))?,
        meta: object(given(keywords, "meta"), "meta")?,
        cb_kwargs: object(given(keywords, "cb_kwargs"), "cb_kwargs")?,
    };
    let mut request = wanted.request()?;
    if let Some(priority) = given(keywords, "priority") {
        let shown = || priority.to_string().replace('"', "'");
        let wrong = || format!("Request priority not an integer: {}", shown());
        let number = priority.as_i64().ok_or_else(wrong)?;
        request.priority = number.clamp(i32::MIN.into(), i32::MAX.into()) as i32;
    }
    let details = request.details_mut();
    details.dont_filter = true;
    details.errback = text(keywords, "errback")?.map(|name| Callback::Method(name.into()));
    let flags = given(keywords, "flags").map(texts);
    Ok((request, flags.unwrap_or_default()))
}

/// Python's names differ from the web's in their hyphens and underscores.
fn encoding(label: &str) -> Result<&'static Encoding, String> {
    let spellings = [
        label.into(),
        label.replace('_', "-"),
        label.replace(['_', '-'], ""),
    ];
    let known = |label: &String| Encoding::for_label(label.as_bytes());
    (spellings.iter().find_map(known))
        .filter(|encoding| encoding.output_encoding() == *encoding)
        .ok_or_else(|| format!("unknown encoding: {label}"))
}

/// Scrapy writes the query in the request's encoding.
fn url(text: &str, encoding: &'static Encoding) -> Result<Url, String> {
    if !text.contains("://") {
        return Err(format!("Missing scheme in request url: {text}"));
    }
    let url = parse_url(text)?;
    if encoding == UTF_8 {
        return Ok(url);
    }
    let encode: url::EncodingOverride<'_> = Some(&|text| encoding.encode(text).0);
    let url = Url::options().encoding_override(encode).parse(text);
    url.map_err(|why| why.to_string())
}

/// One value, or each of a list.
fn texts(value: Value) -> Vec<String> {
    match value {
        Value::Null => Vec::new(),
        Value::String(text) => vec![text],
        Value::Array(list) => list.into_iter().flat_map(texts).collect(),
        Value::Bool(true) => vec!["True".into()],
        Value::Bool(false) => vec!["False".into()],
        other => vec![other.to_string()],
    }
}

fn pairs(object: Object) -> Vec<(String, String)> {
    let each = |(name, value): (String, Value)| {
        (texts(value).into_iter()).map(move |text| (name.clone(), text))
    };
    object.into_iter().flat_map(each).collect()
}

fn cookies(value: Option<Value>) -> Result<Vec<(String, String)>, String> {
    let Some(Value::Array(list)) = value else {
        return Ok(pairs(object(value, "cookies")?.unwrap_or_default()));
    };
    let cookie = |mut cookie: Value| {
        let mut part = |name| texts(cookie.get_mut(name)?.take()).pop();
        part("name").zip(part("value"))
    };
    let cookies: Option<_> = list.into_iter().map(cookie).collect();
    cookies.ok_or_else(|| "each of the cookies must have a name and a value".into())
}
