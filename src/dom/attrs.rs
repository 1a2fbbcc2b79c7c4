//! Reads attributes out of a start tag's text. Nothing reads them until a query asks.

use std::borrow::Cow;
use std::hash::BuildHasher;
use std::ops::Range;

use foldhash::HashSet;

use super::entities::{Context, decode};
use super::scan::{self, is_space};
use super::tags::html_name;

/// An attribute as the page wrote it.
#[derive(Clone, Copy)]
pub struct Attr<'d> {
    /// Where the name begins, counted from the start of the element's attributes.
    pub offset: u32,
    pub name: &'d str,
    /// `None` if there is no `=`.
    pub value: Option<&'d str>,
}

impl<'d> Attr<'d> {
    pub fn html_value(&self) -> Cow<'d, str> {
        decode(self.value.unwrap_or(""), Context::HtmlAttribute)
    }
}

/// The name in lower case, if it is one of HTML 4's boolean attributes, which lxml treats specially.
pub fn boolean_name(name: &str) -> Option<&'static str> {
    const NAMES: [&str; 13] = [
        "checked", "compact", "declare", "defer", "disabled", "ismap", "multiple", "nohref",
        "noresize", "noshade", "nowrap", "readonly", "selected",
    ];
    NAMES
        .into_iter()
        .find(|known| known.eq_ignore_ascii_case(name))
}

/// The attributes of one tag, repeated names included.
#[derive(Clone)]
pub struct Attrs<'d> {
    /// The whole buffer, so that a block search can read past the tag.
    text: &'d str,
    start: usize,
    at: usize,
    end: usize,
}

impl<'d> Attrs<'d> {
    #[inline(always)]
    pub fn new(text: &'d str, range: Range<usize>) -> Self {
        Self {
            text,
            start: range.start,
            at: range.start,
            end: range.end,
        }
    }

    /// The attribute that has this [`Attr::offset`].
    pub fn at(mut self, offset: u32) -> Option<Attr<'d>> {
        self.at = self.start + offset as usize;
        self.next()
    }

    /// False only if no value can contain `word`. Much cheaper than reading the attributes.
    #[inline(always)]
    pub fn may_contain(&self, word: &[u8]) -> bool {
        scan::may_spell(self.text.as_bytes(), self.start, self.end, word)
    }

    /// The HTML attribute with this name, in any case.
    #[inline]
    pub fn html(mut self, name: &str) -> Option<Attr<'d>> {
        loop {
            let attr = self.next()?;
            if attr.name.eq_ignore_ascii_case(name) {
                return Some(attr);
            }
        }
    }

    /// Leaves out the attributes whose name has been seen, as parsers must.
    pub fn distinct(self, xml: bool) -> impl Iterator<Item = Attr<'d>> {
        const FEW: usize = 8;
        let mut first = [const { Cow::Borrowed("") }; FEW];
        let mut others: Option<HashSet<Cow<str>>> = None;
        let mut count = 0;
        self.filter(move |attr| {
            let name = if xml {
                Cow::Borrowed(attr.name)
            } else {
                html_name(attr.name)
            };
            if first[..count].contains(&name) {
                false
            } else if count < FEW {
                first[count] = name;
                count += 1;
                true
            } else {
                others.get_or_insert_default().insert(name)
            }
        })
    }

    /// Equal for two HTML tags that have the same attributes, in any order and spelling.
    pub fn fingerprint(self, hasher: &impl BuildHasher) -> u64 {
        self.distinct(false)
            .map(|attr| hasher.hash_one((html_name(attr.name), attr.html_value())))
            .fold(0, u64::wrapping_add)
    }
}

/// The first place from `at` on whose byte is not to be passed `over`.
#[inline(always)]
fn skip(bytes: &[u8], mut at: usize, over: impl Fn(u8) -> bool) -> usize {
    while at < bytes.len() && over(bytes[at]) {
        at += 1;
    }
    at
}

impl<'d> Iterator for Attrs<'d> {
    type Item = Attr<'d>;

    #[inline(always)]
    fn next(&mut self) -> Option<Attr<'d>> {
        if self.at >= self.end {
            return None;
        }
        match scan::plain_attribute(self.text.as_bytes(), self.at) {
            Some((name, value)) if value.end < self.end => {
                self.at = value.end + 1;
                Some(Attr {
                    offset: (name.start - self.start) as u32,
                    name: &self.text[name],
                    value: Some(&self.text[value]),
                })
            }
            _ => self.next_of_any_form(),
        }
    }
}

impl<'d> Attrs<'d> {
    #[inline(never)]
    fn next_of_any_form(&mut self) -> Option<Attr<'d>> {
        let bytes = &self.text.as_bytes()[..self.end];
        let start = skip(bytes, self.at, |b| is_space(b) || b == b'/');
        if start >= bytes.len() {
            return None;
        }
        // A name's first character may be `=`.
        let name_end = skip(bytes, start + 1, |b| {
            !(is_space(b) || b == b'/' || b == b'=')
        });
        self.at = skip(bytes, name_end, is_space);
        let value = (bytes.get(self.at) == Some(&b'=')).then(|| {
            let from = skip(bytes, self.at + 1, is_space);
            if let Some(&quote @ (b'"' | b'\'')) = bytes.get(from) {
                let close = scan::find(self.text.as_bytes(), from + 1, quote);
                let close = close.map_or(self.end, |close| close.min(self.end));
                self.at = close + 1;
                &self.text[from + 1..close]
            } else {
                self.at = skip(bytes, from, |b| !is_space(b));
                &self.text[from..self.at]
            }
        });
        Some(Attr {
            offset: (start - self.start) as u32,
            name: &self.text[start..name_end],
            value,
        })
    }
}
