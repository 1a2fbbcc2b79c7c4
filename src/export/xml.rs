//! Items as XML, in Scrapy's shape. The result is well-formed whatever the names and values are.

use std::borrow::Cow;

use super::scan::{Scanner, Token};

pub const OPENING: &[u8] = b"<?xml version=\"1.0\" encoding=\"utf-8\"?>\n<items>\n";

pub fn write(item: &[u8], out: &mut Vec<u8>) {
    let mut tokens = Scanner::new(item);
    // The open elements, each with whether its children have keys.
    let mut open: Vec<(Cow<'_, str>, bool)> = Vec::new();
    while let Some(token) = tokens.next() {
        let (name, value) = match (token, open.last()) {
            (Token::End, _) => {
                if let Some((tag, _)) = open.pop() {
                    end(&tag, out);
                }
                continue;
            }
            (Token::Text(key), Some((_, true))) => (key, tokens.next()),
            (value, Some(_)) => ("value".into(), Some(value)),
            (value, None) => ("item".into(), Some(value)),
        };
        let tag = start(name, out);
        match value {
            Some(nested @ (Token::Object | Token::Array)) => {
                open.push((tag, matches!(nested, Token::Object)));
                continue;
            }
            Some(Token::Text(text)) => escape(&text, false, out),
            Some(Token::Literal(text)) => out.extend_from_slice(text.as_bytes()),
            _ => {}
        }
        end(&tag, out);
    }
    out.push(b'\n');
}

/// Opens the element for a field, and gives its tag.
fn start<'a>(name: Cow<'a, str>, out: &mut Vec<u8>) -> Cow<'a, str> {
    let continues = |c| starts_name(c) || matches!(c, '0'..='9' | '-' | '.');
    if name.starts_with(starts_name) && name.chars().all(continues) {
        out.push(b'<');
        out.extend_from_slice(name.as_bytes());
        out.push(b'>');
        return name;
    }
    out.extend_from_slice(b"<field name=\"");
    escape(&name, true, out);
    out.extend_from_slice(b"\">");
    "field".into()
}

fn end(tag: &str, out: &mut Vec<u8>) {
    out.extend_from_slice(b"</");
    out.extend_from_slice(tag.as_bytes());
    out.push(b'>');
}

/// Letters that every edition of XML 1.0 allows: expat and Xerces keep to the fourth's short list.
fn starts_name(c: char) -> bool {
    matches!(c, 'a'..='z' | 'A'..='Z' | '_'
        | '\u{c0}'..='\u{d6}' | '\u{d8}'..='\u{f6}' | '\u{f8}'..='\u{131}'
        | '\u{141}'..='\u{148}' | '\u{14a}'..='\u{17e}' | '\u{391}'..='\u{3a1}'
        | '\u{3a3}'..='\u{3ce}' | '\u{410}'..='\u{44f}' | '\u{3041}'..='\u{3094}'
        | '\u{30a1}'..='\u{30fa}' | '\u{4e00}'..='\u{9fa5}' | '\u{ac00}'..='\u{d7a3}')
}

fn escape(text: &str, in_attribute: bool, out: &mut Vec<u8>) {
    let mut copied = 0;
    for (at, c) in text.char_indices() {
        let replacement = match c {
            '&' => "&amp;",
            '<' => "&lt;",
            '>' => "&gt;",
            // A parser would turn these into other white space.
            '\r' => "&#13;",
            '\n' if in_attribute => "&#10;",
            '\t' if in_attribute => "&#9;",
            '"' if in_attribute => "&quot;",
            '\n' | '\t' => continue,
            // XML 1.0 cannot carry these, even as references.
            '\0'..='\u{1f}' | '\u{fffe}' | '\u{ffff}' => "\u{fffd}",
            _ => continue,
        };
        out.extend_from_slice(&text.as_bytes()[copied..at]);
        out.extend_from_slice(replacement.as_bytes());
        copied = at + c.len_utf8();
    }
    out.extend_from_slice(&text.as_bytes()[copied..]);
}
