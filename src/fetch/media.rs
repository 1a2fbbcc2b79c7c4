//! What kind of document a response is. `Content-Type` decides unless the body plainly disagrees.

use std::borrow::Cow;

use encoding_rs::Encoding;
use http::header::CONTENT_TYPE;
use serde::de::IgnoredAny;

use crate::model::Response;

/// How much of a body is looked at.
const SNIFFED: usize = 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Html,
    Xml,
    /// JSON, plain text, images and the rest, in which selectors find nothing.
    Other,
}

/// What `Content-Type` says the body is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Label {
    Html,
    Xml,
    Json,
    /// No type, or one that servers give to whatever they do not know.
    Vague,
    Other,
}

/// The last `Content-Type` wins, as in browsers.
pub(super) fn label(response: &Response) -> Label {
    let line = response.headers.get_all(CONTENT_TYPE).iter().next_back();
    let line = line.map_or(&[][..], |line| line.as_bytes());
    let essence = line.split(|byte| b";, ".contains(byte)).next();
    let essence = essence.unwrap_or_default();
    let is = |name: &str| essence.eq_ignore_ascii_case(name.as_bytes());
    let format = essence.rsplit(|byte| b"/+-".contains(byte)).next();
    let is_in = |name: &[u8]| format.is_some_and(|format| format.eq_ignore_ascii_case(name));
    let vague = [
        "text/plain",
        "application/octet-stream",
        "binary/octet-stream",
        "application/unknown",
        "unknown/unknown",
        "*/*",
    ];
    if is("text/html") || is("application/xhtml+xml") || is("application/vnd.wap.xhtml+xml") {
        Label::Html
    } else if is_in(b"xml") {
        Label::Xml
    } else if is_in(b"json") {
        Label::Json
    } else if !essence.contains(&b'/') || vague.into_iter().any(is) {
        Label::Vague
    } else {
        Label::Other
    }
}

pub fn kind(response: &Response) -> Kind {
    let body = &response.body[..];
    match label(response) {
        Label::Html | Label::Vague if is_json(body) => Kind::Other,
        Label::Html => Kind::Html,
        Label::Xml => Kind::Xml,
        Label::Vague => sniff(&opening(body)),
        Label::Json | Label::Other if opens_as_html(&opening(body)) => Kind::Html,
        Label::Json | Label::Other => Kind::Other,
    }
}

fn is_json(body: &[u8]) -> bool {
    let body = body.strip_prefix(b"\xef\xbb\xbf").unwrap_or(body);
    matches!(body.trim_ascii_start().first(), Some(b'{' | b'['))
        && serde_json::from_slice::<IgnoredAny>(body).is_ok()
}

/// The start of the body in lower case, without a byte order mark or white space before it.
fn opening(body: &[u8]) -> String {
    let body = body.trim_ascii_start();
    let start = &body[..body.len().min(SNIFFED)];
    let text: Cow<str> = match Encoding::for_bom(start) {
        Some((encoding, _)) => encoding.decode_with_bom_removal(start).0,
        None => String::from_utf8_lossy(start),
    };
    text.trim_start().to_ascii_lowercase()
}

fn opens_as_html(text: &str) -> bool {
    text.starts_with("<!doctype html") || text.starts_with("<html")
}

fn sniff(text: &str) -> Kind {
    let is_tag = |rest: &&str| rest.starts_with(|first: char| first.is_ascii_alphabetic());
    let root = text.split('<').skip(1).find(is_tag).unwrap_or_default();
    let root = root.split(['>', '/', ' ', '\t', '\r', '\n']).next();
    let is_binary = text.contains('\0') || text.starts_with("%pdf-");
    match root.unwrap_or_default() {
        _ if is_binary => Kind::Other,
        "html" => Kind::Html,
        // A script's warnings may come before the page.
        _ if text.contains("<!doctype html") => Kind::Html,
        _ if !text.starts_with('<') => Kind::Other,
        "rss" | "feed" | "rdf:rdf" | "urlset" | "sitemapindex" => Kind::Xml,
        _ if text.starts_with("<?xml") => Kind::Xml,
        _ => Kind::Html,
    }
}
