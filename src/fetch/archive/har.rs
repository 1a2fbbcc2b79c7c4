//! HAR 1.2, with one entry on each line so that the last whole one is easy to find.

use std::fs::File;
use std::io;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use http::header::{CONTENT_TYPE, LOCATION};
use http::{HeaderMap, HeaderName};
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::file::{Format, foreign, read_before};
use super::{Exchange, SOFTWARE};
use crate::model::Response;

const OPENING: &str = r#"{"log":{"version":"1.2","creator":{"name":"netweir","version":""#;
const TAIL: &[u8] = b"\n]}}\n";
const BLOCK: u64 = 64 << 10;

pub struct Har;

impl Format for Har {
    fn setting(&self) -> &'static str {
        "har"
    }

    fn head(&self) -> Vec<u8> {
        format!(r#"{OPENING}{}"}},"entries":["#, SOFTWARE.1).into()
    }

    fn tail(&self) -> &'static [u8] {
        TAIL
    }

    fn recognises(&self, file: &File) -> bool {
        let length = OPENING.len() as u64;
        read_before(file, length, length).is_ok_and(|start| start == OPENING.as_bytes())
    }

    fn end(&self, file: &File, length: u64) -> io::Result<u64> {
        if read_before(file, length, TAIL.len() as u64)? == TAIL {
            return Ok(length - TAIL.len() as u64);
        }
        // Part of an entry, or of the tail, follows the last whole line.
        let mut end = length;
        for _ in 0..4 {
            let start = line_start(file, end)?;
            let line = read_before(file, end, end - start)?;
            let line = line.strip_suffix(b",").unwrap_or(&line);
            let is_whole = match start {
                0 => line.ends_with(br#""entries":["#),
                _ => line.starts_with(b"{") && serde_json::from_slice::<IgnoredAny>(line).is_ok(),
            };
            if is_whole {
                return Ok(start + line.len() as u64);
            }
            end = start.checked_sub(1).ok_or_else(foreign)?;
        }
        Err(foreign())
    }

    fn joint(&self, file: &File, end: u64, _: bool) -> io::Result<Vec<u8>> {
        let is_first = read_before(file, end, 1)? == b"[";
        Ok(if is_first { vec![] } else { vec![b','] })
    }

    fn render(&self, exchange: &Exchange) -> Vec<u8> {
        let mut line = vec![b'\n'];
        serde_json::to_writer(&mut line, &entry(exchange)).expect("a vector takes any JSON");
        line
    }
}

fn line_start(file: &File, mut end: u64) -> io::Result<u64> {
    while end > 0 {
        let block = read_before(file, end, BLOCK)?;
        end -= block.len() as u64;
        if let Some(at) = memchr::memrchr(b'\n', &block) {
            return Ok(end + at as u64 + 1);
        }
    }
    Ok(0)
}

fn entry(exchange: &Exchange) -> Value {
    let none = Response::default();
    let response = exchange.response.as_ref();
    let wait = response.map_or(exchange.took, |response| response.latency);
    let (wait, receive) = (millis(wait), millis(exchange.took.saturating_sub(wait)));
    let response = response.unwrap_or(&none);
    let version = format!("{:?}", exchange.version());
    let query = exchange.url.query_pairs();
    let mut entry = json!({
        "startedDateTime": format!("{:.3}", exchange.began),
        "time": wait + receive,
        "request": {
            "method": exchange.method.as_str(),
            "url": exchange.url,
            "httpVersion": version,
            "cookies": [],
            "headers": headers(&exchange.headers),
            "queryString": query.map(|(name, value)| pair(&name, &value)).collect::<Value>(),
            "headersSize": -1,
            "bodySize": exchange.body.len(),
        },
        "response": {
            "status": response.status,
            "statusText": String::from_utf8_lossy(exchange.reason(response.status)),
            "httpVersion": version,
            "cookies": [],
            "headers": headers(&response.headers),
            "redirectURL": header(&response.headers, LOCATION),
            "headersSize": -1,
            "bodySize": exchange.wire_length,
        },
        "cache": {},
        "timings": {"send": 0, "wait": wait, "receive": receive},
    });
    // Outside `json!`, which would copy the bodies.
    entry["response"]["content"] = content(&response.headers, &response.body, "encoding");
    entry["response"]["content"]["size"] = response.body.len().into();
    if !exchange.body.is_empty() {
        entry["request"]["postData"] = content(&exchange.headers, &exchange.body, "_encoding");
    }
    if let Some(peer) = exchange.peer {
        entry["serverIPAddress"] = peer.to_string().into();
    }
    if let Some(failure) = &exchange.failure {
        entry["response"]["_error"] = failure.message.as_str().into();
    } else if response.partial {
        entry["response"]["_error"] = "the body ended early".into();
    }
    entry
}

/// `marker` is the field that says base64, which the format lacks for requests.
fn content(headers: &HeaderMap, body: &[u8], marker: &str) -> Value {
    let mut content = json!({"mimeType": header(headers, CONTENT_TYPE)});
    let is_binary = |byte: &u8| *byte < b' ' && !byte.is_ascii_whitespace();
    match str::from_utf8(body) {
        Ok(text) if !body.iter().any(is_binary) => content["text"] = text.into(),
        _ => {
            content["text"] = BASE64_STANDARD.encode(body).into();
            content[marker] = "base64".into();
        }
    }
    content
}

fn headers(headers: &HeaderMap) -> Value {
    let pairs = headers.iter();
    pairs
        .map(|(name, value)| pair(name.as_str(), &String::from_utf8_lossy(value.as_ref())))
        .collect()
}

fn header(headers: &HeaderMap, name: HeaderName) -> String {
    let value = headers.get(name).map_or(&[][..], AsRef::as_ref);
    String::from_utf8_lossy(value).into_owned()
}

fn pair(name: &str, value: &str) -> Value {
    json!({"name": name, "value": value})
}

fn millis(time: Duration) -> f64 {
    time.as_micros() as f64 / 1000.0
}
