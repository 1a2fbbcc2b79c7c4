//! Turns a page's text into what it means: character references and line ends.

use std::borrow::Cow;

use html5ever::data::{C1_REPLACEMENTS, NAMED_ENTITIES};

/// Where a piece of text stands, which decides how it is read.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Context {
    /// No character references.
    Raw,
    HtmlText,
    HtmlAttribute,
    XmlText,
    XmlAttribute,
}

#[inline]
pub fn decode(raw: &str, context: Context) -> Cow<'_, str> {
    match next_special(raw.as_bytes(), context) {
        None => Cow::Borrowed(raw),
        Some(_) => {
            let mut out = String::with_capacity(raw.len());
            decode_into(&mut out, raw, context);
            Cow::Owned(out)
        }
    }
}

#[inline]
fn next_special(bytes: &[u8], context: Context) -> Option<usize> {
    match context {
        Context::Raw => memchr::memchr2(b'\r', 0, bytes),
        Context::XmlAttribute => bytes.iter().position(|b| b"&\r\n\t\0".contains(b)),
        _ => memchr::memchr3(b'&', b'\r', 0, bytes),
    }
}

pub fn decode_into(out: &mut String, mut raw: &str, context: Context) {
    let xml = matches!(context, Context::XmlText | Context::XmlAttribute);
    while let Some(at) = next_special(raw.as_bytes(), context) {
        out.push_str(&raw[..at]);
        let special = raw.as_bytes()[at];
        raw = &raw[at + 1..];
        match special {
            b'&' => match reference(raw, context) {
                Some((length, first, second)) => {
                    out.push(first);
                    out.extend(second);
                    raw = &raw[length..];
                }
                None => out.push('&'),
            },
            0 if xml => {}
            0 => out.push('\u{fffd}'),
            b'\r' if raw.starts_with('\n') => {}
            _ if context == Context::XmlAttribute => out.push(' '),
            _ => out.push('\n'),
        }
    }
    out.push_str(raw);
}

/// The length and the characters of the reference that follows an `&`. XML gets HTML's names too,
/// since feeds use them undeclared. Entities that a document declares are never expanded.
fn reference(text: &str, context: Context) -> Option<(usize, char, Option<char>)> {
    let xml = matches!(context, Context::XmlText | Context::XmlAttribute);
    let bytes = text.as_bytes();
    if let Some((length, code)) = number(text) {
        let closed = bytes.get(length) == Some(&b';');
        let c = match char::from_u32(code) {
            None | Some('\0') => '\u{fffd}',
            Some(c) if xml => c,
            Some(c) => windows_1252(c).unwrap_or(c),
        };
        return (closed || !xml).then_some((length + usize::from(closed), c, None));
    }
    let letters = name_length(text);
    if bytes.get(letters) == Some(&b';')
        && let Some((first, second)) = named(&text[..=letters])
    {
        return Some((letters + 1, first, second));
    }
    if xml {
        return None;
    }
    // The old names that need no semicolon have two to six letters.
    let (length, (first, second)) = (2..=letters.min(6))
        .rev()
        .find_map(|length| Some((length, named(&text[..length])?)))?;
    let in_query_string =
        context == Context::HtmlAttribute && (length < letters || bytes.get(length) == Some(&b'='));
    (!in_query_string).then_some((length, first, second))
}

/// Whether `c` is one of the characters that [`may_spell_words`] is about.
pub fn is_word_character(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '-'
}

/// Whether decoding could make a word that `text` does not hold as it stands, as `s&#97;le` does.
pub fn may_spell_words(text: &str) -> bool {
    memchr::memchr2_iter(b'&', 0, text.as_bytes()).any(|at| {
        let after = &text[at + 1..];
        let numbered = number(after).and_then(|(_, code)| char::from_u32(code));
        // XML drops a NUL. Only one name stands for letters.
        text.as_bytes()[at] == 0
            || numbered.is_some_and(is_word_character)
            || after.starts_with("fjlig")
    })
}

fn name_length(text: &str) -> usize {
    text.bytes().take_while(u8::is_ascii_alphanumeric).count()
}

fn named(name: &str) -> Option<(char, Option<char>)> {
    let character = |code| char::from_u32(code).filter(|&c| c != '\0');
    match name {
        "amp;" => Some(('&', None)),
        "lt;" => Some(('<', None)),
        "gt;" => Some(('>', None)),
        "quot;" => Some(('"', None)),
        _ => {
            // The table also lists every prefix of a name, with the code 0.
            let &(first, second) = NAMED_ENTITIES.get(name)?;
            Some((character(first)?, character(second)))
        }
    }
}

/// The length and value of a leading `#123` or `#x7b`.
fn number(text: &str) -> Option<(usize, u32)> {
    let (radix, start) = match text.as_bytes() {
        [b'#', b'x' | b'X', ..] => (16, 2),
        [b'#', ..] => (10, 1),
        _ => return None,
    };
    let digits = text[start..].chars().map_while(|c| c.to_digit(radix));
    let (length, code) = digits.fold((start, 0u32), |(length, code), digit| {
        (length + 1, code.saturating_mul(radix).saturating_add(digit))
    });
    (length > start).then_some((length, code))
}

/// What a C1 control means as a byte of Windows-1252. Other characters mean themselves.
fn windows_1252(c: char) -> Option<char> {
    match c {
        '\u{80}'..='\u{9f}' => C1_REPLACEMENTS[c as usize - 0x80],
        _ => Some(c),
    }
}

/// What parsel's `re()` does to each match: decodes references other than `&lt;` and `&amp;`, and
/// removes unknown ones that end in a semicolon.
pub fn replace_entities(mut text: &str) -> Cow<'_, str> {
    if !text.contains('&') {
        return Cow::Borrowed(text);
    }
    let mut out = String::with_capacity(text.len());
    while let Some((before, rest)) = text.split_once('&') {
        out.push_str(before);
        let number = number(rest);
        let length = number.map_or_else(|| name_length(rest), |(length, _)| length);
        let closed = length > 0 && rest[length..].starts_with(';');
        let (name, written) = (&rest[..length], &rest[..length + usize::from(closed)]);
        let kept = name.eq_ignore_ascii_case("lt") || name.eq_ignore_ascii_case("amp");
        let meaning = match number {
            Some((_, 0 | 0xd800..=0xdfff)) => Some(('\u{fffd}', None)),
            Some((_, code)) => char::from_u32(code).and_then(windows_1252).zip(Some(None)),
            None => named(written).filter(|_| !kept),
        };
        match meaning {
            Some((first, second)) => out.extend([first].into_iter().chain(second)),
            None if closed && !kept => {}
            None => out.extend(["&", written]),
        }
        text = &rest[written.len()..];
    }
    Cow::Owned(out + text)
}
