//! Finds a `Refresh` header or meta tag, and reads it as the HTML standard does. No I/O.

use std::borrow::Cow;

use encoding_rs::{Encoding, UTF_8};
use http::header::REFRESH;
use memchr::memchr2_iter;
use percent_encoding::{CONTROLS, percent_encode};

use super::prescan::Cursor;
use crate::dom::{Document, Query};
use crate::model::Response;

/// A page that stays longer is meant to be read.
const MOST_SECONDS: u64 = 5;

/// What is inside these is text to a browser that runs scripts.
const TEXT_TAGS: [&str; 9] = [
    "script", "style", "title", "textarea", "noscript", "noframes", "noembed", "iframe", "xmp",
];

/// A valid instruction. Only a page's first counts.
#[derive(Debug, PartialEq)]
pub struct Refresh {
    seconds: u64,
    /// As written. Empty for the page itself.
    url: String,
}

impl Refresh {
    pub fn in_header(response: &Response) -> Option<Refresh> {
        let line = response.headers.get(REFRESH)?.as_bytes().trim_ascii();
        // As for a `Location`, the server expects the same bytes back.
        let line: Vec<u8> = (line.iter())
            .map(|byte| if *byte == b'\t' { b' ' } else { *byte })
            .collect();
        Refresh::read(&Cow::from(percent_encode(&line, CONTROLS)))
    }

    /// Walks the tags without building a tree, in which a tag can fall out of its `noscript`.
    pub fn in_page(html: &str) -> Option<Refresh> {
        let mut rest = Cursor(html.as_bytes());
        let mut templates = 0_u32;
        loop {
            let tag = rest.tag()?;
            while rest.attribute().is_some() {}
            let markup = html.get(html.len() - tag.left - 1..=html.len() - rest.0.len())?;
            if tag.is("template") {
                templates = templates.saturating_add_signed(if tag.closes { -1 } else { 1 });
            } else if tag.closes {
            } else if TEXT_TAGS.into_iter().any(|name| tag.is(name)) {
                rest.skip_text_of(tag.name)?;
            } else if tag.is("plaintext") {
                return None;
            } else if tag.is("meta")
                && templates == 0
                && let Some(refresh) = Refresh::in_tag(markup)
            {
                return Some(refresh);
            }
        }
    }

    /// The parser is given the tag alone, for its character references.
    fn in_tag(tag: &str) -> Option<Refresh> {
        if !has_attribute(tag.as_bytes()) {
            return None;
        }
        let document = Document::html(tag.into()).ok()?;
        let value = |query| Query::xpath(query).ok()?.first(&document).ok()?;
        (value("//meta/@http-equiv")?.eq_ignore_ascii_case("refresh")).then_some(())?;
        Refresh::read(&value("//meta/@content")?)
    }

    /// The standard's "shared declarative refresh steps".
    fn read(content: &str) -> Option<Refresh> {
        let content = content.trim_ascii_start();
        let rest = content.trim_start_matches(|c: char| c.is_ascii_digit());
        let seconds = match &content[..content.len() - rest.len()] {
            "" if rest.starts_with('.') => 0,
            "" => return None,
            digits => digits.parse().unwrap_or(u64::MAX),
        };
        let rest = rest.trim_start_matches(|c: char| c.is_ascii_digit() || c == '.');
        if rest.starts_with(|c: char| !c.is_ascii_whitespace() && c != ';' && c != ',') {
            return None;
        }
        let rest = rest.trim_ascii_start();
        let rest = (rest.strip_prefix([';', ',']).unwrap_or(rest)).trim_ascii_start();
        let labelled = rest.split_at_checked(3);
        let labelled = labelled.filter(|(label, _)| label.eq_ignore_ascii_case("url"));
        let labelled = labelled.and_then(|(_, rest)| rest.trim_ascii_start().strip_prefix('='));
        let url = labelled.unwrap_or(rest).trim_ascii_start();
        let url = match url.chars().next() {
            Some(quote @ ('"' | '\'')) => url[1..].split(quote).next()?,
            _ => url,
        };
        let url = url.trim_ascii().to_owned();
        Some(Refresh { seconds, url })
    }

    /// Where it leads, if it does so soon enough to count as a redirect.
    pub fn target(&self) -> Option<&str> {
        (self.seconds <= MOST_SECONDS && !self.url.is_empty()).then_some(&self.url)
    }

    /// False for nearly every response that has none, at the cost of one fast pass.
    pub fn is_possible(response: &Response) -> bool {
        response.headers.contains_key(REFRESH)
            || has_attribute(&response.body)
            || Encoding::for_bom(&response.body).is_some_and(|(encoding, _)| encoding != UTF_8)
    }
}

/// Looks for `http-equiv=refresh`, in any case, by its rarest letter.
fn has_attribute(bytes: &[u8]) -> bool {
    memchr2_iter(b'q', b'Q', bytes).any(|at| {
        let name = bytes.get(at.wrapping_sub(6)..at + 4);
        name.is_some_and(|name| name.eq_ignore_ascii_case(b"http-equiv")) && {
            let value = bytes[at + 4..].iter();
            let value =
                value.skip_while(|byte| byte.is_ascii_whitespace() || b"=\"'".contains(byte));
            // Any letter may be written as a character reference.
            let mut pairs = value.zip(b"refresh");
            let differing = pairs.find(|(byte, letter)| !byte.eq_ignore_ascii_case(letter));
            differing.is_none_or(|(byte, _)| *byte == b'&')
        }
    })
}
