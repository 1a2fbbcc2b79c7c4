//! Finds the encoding that a document declares, before it is decoded.
//!
//! This is the HTML standard's prescan. Like browsers, it goes on past the first 1,024 bytes for
//! as long as the head lasts.

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252, X_USER_DEFINED};
use memchr::{memchr, memmem};

const ALWAYS_SCANNED: usize = 1024;
const HEAD_TAGS: [&str; 11] = [
    "html", "head", "meta", "title", "base", "link", "script", "style", "noscript", "object",
    "template",
];

/// The encoding in the first `<meta>` that names a known one.
pub fn meta(body: &[u8]) -> Option<&'static Encoding> {
    // The standard also takes one that is only text in a script or style, if it comes early.
    scan(body, true).or_else(|| scan(&body[..body.len().min(ALWAYS_SCANNED)], false))
}

fn scan(body: &[u8], skips_text: bool) -> Option<&'static Encoding> {
    let mut rest = Cursor(body);
    let mut in_head = true;
    loop {
        let tag = rest.tag()?;
        let is_early = body.len() - tag.left <= ALWAYS_SCANNED;
        if !is_early && !in_head {
            return None;
        }
        let is = |name: &str| tag.is(name);
        in_head &= HEAD_TAGS.into_iter().any(is);
        if !tag.closes && is("meta") {
            if let Some(encoding) = rest.meta_attributes() {
                return Some(usable(encoding));
            }
        } else {
            while rest.attribute().is_some() {}
            if skips_text && !tag.closes && (is("script") || is("style") || is("title")) {
                rest.skip_text_of(tag.name)?;
            }
        }
    }
}

/// The encoding in `<?xml ... ?>`, or the UTF-16 in which that is written.
pub fn xml_declaration(body: &[u8]) -> Option<&'static Encoding> {
    match body {
        [b'<', 0, b'?', 0, ..] => return Some(UTF_16LE),
        [0, b'<', 0, b'?', ..] => return Some(UTF_16BE),
        _ => {}
    }
    let declaration = body.trim_ascii_start().strip_prefix(b"<?xml")?;
    let mut rest = Cursor(&declaration[..memchr(b'>', declaration)?]);
    let (_, label) = std::iter::from_fn(|| rest.attribute()).find(|pair| pair.0 == b"encoding")?;
    Encoding::for_label_no_replacement(label).map(usable)
}

/// The encoding after `charset=` in a `Content-Type`.
pub fn charset_parameter(text: &[u8]) -> Option<&'static Encoding> {
    let mut rest = Cursor(text);
    loop {
        let mut words = rest.0.windows(7);
        let at = words.position(|word| word.eq_ignore_ascii_case(b"charset"))?;
        rest.0 = rest.0[at + 7..].trim_ascii_start();
        if rest.eat(b'=') {
            let label = rest.value(|byte| byte.is_ascii_whitespace() || b";,".contains(&byte))?;
            return Encoding::for_label_no_replacement(label);
        }
    }
}

/// A declaration that could be read as ASCII is not in UTF-16, whatever it says.
fn usable(encoding: &'static Encoding) -> &'static Encoding {
    match encoding {
        _ if encoding == UTF_16LE || encoding == UTF_16BE => UTF_8,
        _ if encoding == X_USER_DEFINED => WINDOWS_1252,
        _ => encoding,
    }
}

fn ends_word(byte: u8) -> bool {
    byte.is_ascii_whitespace() || byte == b'>'
}

pub(super) struct Tag<'a> {
    pub name: &'a [u8],
    pub closes: bool,
    /// How many bytes follow its `<`.
    pub left: usize,
}

impl Tag<'_> {
    pub(super) fn is(&self, name: &str) -> bool {
        self.name.eq_ignore_ascii_case(name.as_bytes())
    }
}

/// The bytes still to be read.
pub(super) struct Cursor<'a>(pub &'a [u8]);

impl<'a> Cursor<'a> {
    /// Goes past text and comments to the next tag, and stops before its attributes.
    pub(super) fn tag(&mut self) -> Option<Tag<'a>> {
        loop {
            self.0 = &self.0[memchr(b'<', self.0)? + 1..];
            match self.0 {
                [b'!', b'-', b'-', ..] => self.skip_past(b"-->")?,
                [b'/', first, ..] | [first, ..] if first.is_ascii_alphabetic() => {
                    let left = self.0.len();
                    let closes = self.eat(b'/');
                    let name = self.take_until(|byte| ends_word(byte) || byte == b'/');
                    return Some(Tag { name, closes, left });
                }
                [b'!' | b'/' | b'?', ..] => self.skip_past(b">")?,
                _ => {}
            }
        }
    }

    fn eat(&mut self, byte: u8) -> bool {
        let rest = self.0.strip_prefix(&[byte]);
        rest.map(|rest| self.0 = rest).is_some()
    }

    fn take_until(&mut self, ends: impl Fn(u8) -> bool) -> &'a [u8] {
        let length = self.0.iter().position(|byte| ends(*byte));
        let (taken, rest) = self.0.split_at(length.unwrap_or(self.0.len()));
        self.0 = rest;
        taken
    }

    fn skip_past(&mut self, end: &[u8]) -> Option<()> {
        self.0 = &self.0[memmem::find(self.0, end)? + end.len()..];
        Some(())
    }

    pub(super) fn skip_text_of(&mut self, element: &[u8]) -> Option<()> {
        loop {
            self.skip_past(b"</")?;
            if self.0.get(..element.len())?.eq_ignore_ascii_case(element) {
                return Some(());
            }
        }
    }

    /// None if a quote is never closed.
    fn value(&mut self, ends: impl Fn(u8) -> bool) -> Option<&'a [u8]> {
        self.0 = self.0.trim_ascii_start();
        match [b'"', b'\''].into_iter().find(|quote| self.eat(*quote)) {
            Some(quote) => Some(self.take_until(|byte| byte == quote)).filter(|_| self.eat(quote)),
            None => Some(self.take_until(ends)),
        }
    }

    /// The next name and value of a tag.
    pub(super) fn attribute(&mut self) -> Option<(&'a [u8], &'a [u8])> {
        self.take_until(|byte| !byte.is_ascii_whitespace() && byte != b'/');
        let start = self.0;
        // The first byte belongs to the name even if it is `=`.
        self.0 = start.split_first().filter(|split| *split.0 != b'>')?.1;
        let others = self.take_until(|byte| ends_word(byte) || b"/=".contains(&byte));
        self.0 = self.0.trim_ascii_start();
        let value = if self.eat(b'=') {
            self.value(ends_word)?
        } else {
            &[]
        };
        Some((&start[..=others.len()], value))
    }

    fn meta_attributes(&mut self) -> Option<&'static Encoding> {
        let mut values = [None; 3];
        while let Some((name, value)) = self.attribute() {
            let is = |known: &&str| name.eq_ignore_ascii_case(known.as_bytes());
            if let Some(at) = ["charset", "http-equiv", "content"].iter().position(is) {
                values[at].get_or_insert(value);
            }
        }
        match values {
            _ if self.0.is_empty() => None,
            [Some(label), ..] => Encoding::for_label_no_replacement(label),
            [_, Some(header), Some(content)] if header.eq_ignore_ascii_case(b"content-type") => {
                charset_parameter(content)
            }
            _ => None,
        }
    }
}
