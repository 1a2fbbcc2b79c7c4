//! Cuts HTML into spans, at the places where the standard's tokenizer would. Copies nothing.

use crate::dom::scan::{self, is_space};
use crate::dom::tags::{self, Names, Tag};
use crate::dom::tree::Span;

#[derive(Clone, Copy)]
pub struct StartTag {
    pub tag: Tag,
    pub attrs: Span,
    pub self_closing: bool,
}

pub enum Markup {
    Start(StartTag),
    End(Tag),
    Comment(Span),
    /// The whole declaration.
    Doctype(Span),
    Cdata(Span),
    /// `</>`.
    Nothing,
    Eof,
}

pub struct Tokenizer<'s> {
    source: &'s str,
    at: usize,
}

impl<'s> Tokenizer<'s> {
    pub fn new(source: &'s str) -> Self {
        let at = if source.starts_with('\u{feff}') { 3 } else { 0 };
        Self { source, at }
    }

    #[inline(always)]
    fn bytes(&self) -> &'s [u8] {
        self.source.as_bytes()
    }

    /// What has not been read yet.
    pub fn rest(&self) -> &'s str {
        &self.source[self.at..]
    }

    pub fn skip(&mut self, bytes: usize) {
        self.at += bytes;
    }

    /// The text, perhaps empty, before the next markup. Call it and [`Self::markup`] in turn.
    #[inline(always)]
    pub fn text(&mut self) -> Span {
        let (bytes, start) = (self.bytes(), self.at);
        let mut from = start;
        self.at = loop {
            let open = match bytes.get(from) {
                Some(b'<') => from,
                _ => match scan::find(bytes, from, b'<') {
                    Some(open) => open,
                    None => break bytes.len(),
                },
            };
            match bytes.get(open + 1) {
                Some(b'/') if open + 2 < bytes.len() => break open,
                Some(b'a'..=b'z' | b'A'..=b'Z' | b'!' | b'?') => break open,
                _ => from = open + 1,
            }
        };
        Span::new(start, self.at)
    }

    /// Reads the next markup if it is the end tag of `tag`, written in the plainest way. Half of
    /// all tags are, and knowing what to expect saves working out the name.
    #[inline(always)]
    pub fn end_tag_of(&mut self, tag: Tag) -> bool {
        let Some([_, b'/', word @ ..]) = self.bytes()[self.at..].first_chunk::<10>() else {
            return false;
        };
        let Some(&(expected, mask)) = tags::ENDINGS.get(tag as usize) else {
            return false;
        };
        let found = u64::from_le_bytes(*word) & mask == expected;
        if found {
            self.at += 10 - mask.leading_zeros() as usize / 8;
        }
        found
    }

    /// The markup that ended the last text. CDATA exists only where `in_foreign` says so.
    #[inline(always)]
    pub fn markup(&mut self, names: &mut Names, in_foreign: impl FnOnce() -> bool) -> Markup {
        let (bytes, open) = (self.bytes(), self.at);
        let tag = match bytes.get(open + 1) {
            None => None,
            Some(b'/') if bytes[open + 2].is_ascii_alphabetic() => {
                self.tag(open + 2, names).map(|end| Markup::End(end.tag))
            }
            Some(b'/' | b'!' | b'?') => {
                let (markup, end) = declaration(bytes, open, in_foreign());
                self.at = end;
                return markup;
            }
            Some(_) => self.tag(open + 1, names).map(Markup::Start),
        };
        tag.unwrap_or(Markup::Eof)
    }

    /// Reads a tag from its name on. A tag that the page's end cuts short is no tag.
    #[inline(always)]
    fn tag(&mut self, name: usize, names: &mut Names) -> Option<StartTag> {
        let bytes = self.bytes();
        let (tag, after) = match known_name(bytes, name) {
            Some(found) => found,
            None => any_name(self.source, name, names)?,
        };
        let (close, self_closing) = match bytes[after] {
            b'>' => (after, false),
            _ => tag_end(bytes, after)?,
        };
        self.at = close + 1;
        Some(StartTag {
            tag,
            attrs: Span::new(after, close - usize::from(self_closing)),
            self_closing,
        })
    }

    /// The content of an element that holds no markup, such as `script`. Reads its end tag too.
    pub fn raw_text(&mut self, tag: Tag, name: &str) -> Span {
        let (bytes, start) = (self.bytes(), self.at);
        let end = match tag {
            tags::PLAINTEXT => None,
            tags::SCRIPT => script_end(bytes, start),
            _ => memchr::memchr_iter(b'<', &bytes[start..])
                .map(|open| start + open)
                .find(|&open| is_end_tag(&bytes[open..], name)),
        };
        let close = end.and_then(|end| tag_end(bytes, end + 2 + name.len()));
        self.at = close.map_or(bytes.len(), |(close, _)| close + 1);
        Span::new(start, end.unwrap_or(bytes.len()))
    }
}

#[inline(always)]
fn ends_name(byte: u8) -> bool {
    byte == b'>' || is_space(byte) || byte == b'/'
}

/// Looks up a name of up to seven bytes without a loop, and says where it ends.
#[inline(always)]
fn known_name(bytes: &[u8], start: usize) -> Option<(Tag, usize)> {
    let word: &[u8; 8] = bytes.get(start..)?.first_chunk()?;
    let packed = u64::from_le_bytes(*word);
    let length = scan::name_length(packed, b'>');
    if !ends_name(*word.get(length)?) {
        return None;
    }
    // Setting bit 5 lowers capitals, keeps digits, and makes a letter of nothing else.
    let key = (packed | 0x2020_2020_2020_2020) & ((1 << (8 * length)) - 1);
    Some((tags::known_packed(key)?, start + length))
}

#[inline(never)]
fn any_name(source: &str, start: usize, names: &mut Names) -> Option<(Tag, usize)> {
    let end = start + source[start..].bytes().position(ends_name)?;
    Some((names.add_html(&source[start..end]), end))
}

/// Finds the `>` of a tag whose name ends at `from`, and whether a `/` closes the element.
///
/// Only a quoted value can hide a `>`, so this goes from one `=` to the next.
#[inline(always)]
fn tag_end(bytes: &[u8], from: usize) -> Option<(usize, bool)> {
    // Where the last value ended.
    let mut gap = from;
    let mut at = from;
    loop {
        let found = scan::find_either(bytes, at, b'>', b'=')?;
        if bytes[found] == b'>' {
            return Some((found, found > gap && bytes[found - 1] == b'/'));
        }
        at = found + 1;
        if matches!(bytes[gap..found].trim_ascii_end(), [] | [.., b'/']) {
            // With no name before it, an `=` begins one.
            continue;
        }
        while is_space(*bytes.get(at)?) {
            at += 1;
        }
        at = match bytes[at] {
            b'"' => scan::find(bytes, at + 1, b'"')? + 1,
            b'\'' => scan::find(bytes, at + 1, b'\'')? + 1,
            _ => at + bytes[at..].iter().position(|&b| b == b'>' || is_space(b))?,
        };
        if bytes.get(at) == Some(&b'>') {
            return Some((at, false));
        }
        gap = at;
    }
}

fn starts_with_name(bytes: &[u8], name: &str) -> bool {
    bytes.get(name.len()).is_some_and(|&b| ends_name(b))
        && bytes[..name.len()].eq_ignore_ascii_case(name.as_bytes())
}

fn is_end_tag(bytes: &[u8], name: &str) -> bool {
    bytes.starts_with(b"</") && starts_with_name(&bytes[2..], name)
}

/// Finds a script's end tag. Between `<!--` and `-->`, a `<script>` hides the next one.
fn script_end(bytes: &[u8], mut at: usize) -> Option<usize> {
    let (mut in_comment, mut hidden) = (false, false);
    loop {
        let found = scan::find_either(bytes, at, b'<', if in_comment { b'>' } else { b'<' })?;
        let rest = &bytes[found..];
        at = found + 1;
        if rest[0] == b'>' {
            if bytes[..found].ends_with(b"--") {
                (in_comment, hidden) = (false, false);
            }
        } else if is_end_tag(rest, "script") {
            if !std::mem::take(&mut hidden) {
                return Some(found);
            }
        } else if in_comment {
            hidden |= starts_with_name(&rest[1..], "script");
        } else {
            in_comment = rest.starts_with(b"<!--");
        }
    }
}

/// Reads markup that is not a tag, and says where it ends.
#[inline(never)]
fn declaration(bytes: &[u8], open: usize, in_foreign: bool) -> (Markup, usize) {
    let rest = &bytes[open..];
    if rest.starts_with(b"<!--") {
        let (content, end) = comment(bytes, open + 4);
        return (Markup::Comment(content), end);
    }
    let until = |from: usize, close: &[u8]| match memchr::memmem::find(&bytes[from..], close) {
        Some(found) => (Span::new(from, from + found), from + found + close.len()),
        None => (Span::new(from, bytes.len()), bytes.len()),
    };
    if in_foreign && rest.starts_with(b"<![CDATA[") {
        let (content, end) = until(open + 9, b"]]>");
        return (Markup::Cdata(content), end);
    }
    let (content, end) = until(open + if rest[1] == b'?' { 1 } else { 2 }, b">");
    let markup = match rest.get(..9) {
        Some(word) if word.eq_ignore_ascii_case(b"<!doctype") => {
            Markup::Doctype(Span::new(open, end))
        }
        _ if rest.starts_with(b"</>") => Markup::Nothing,
        _ => Markup::Comment(content),
    };
    (markup, end)
}

fn comment(bytes: &[u8], start: usize) -> (Span, usize) {
    let mut at = start;
    while let Some(close) = scan::find(bytes, at, b'>') {
        at = close + 1;
        match &bytes[start..close] {
            [] | [b'-'] => return (Span::new(start, start), at),
            [content @ .., b'-', b'-'] | [content @ .., b'-', b'-', b'!'] => {
                return (Span::new(start, start + content.len()), at);
            }
            _ => {}
        }
    }
    let ([content @ .., b'-', b'-', b'!']
    | [content @ .., b'-', b'-']
    | [content @ .., b'-']
    | content) = &bytes[start..];
    (Span::new(start, start + content.len()), bytes.len())
}
