//! Walks the JSON of an item without building it, and without recursion.
//!
//! The engine wrote that JSON, so it is not checked again.

use std::borrow::Cow;

pub enum Token<'a> {
    Object,
    Array,
    End,
    /// A key or a string.
    Text(Cow<'a, str>),
    /// A number, `true` or `false`, as written.
    Literal(&'a str),
    Null,
}

pub struct Scanner<'a>(&'a str);

impl<'a> Scanner<'a> {
    pub fn new(item: &'a [u8]) -> Self {
        Self(str::from_utf8(item).expect("items are JSON"))
    }

    /// The JSON of the next key or value, whole. None at the end of its object or array.
    fn value(&mut self) -> Option<&'a str> {
        let (before, first) = (self.0, self.lexeme()?);
        let start = before.len() - self.0.len() - first.len();
        let mut depth = match first.as_bytes()[0] {
            b'{' | b'[' => 1,
            b'}' | b']' => return None,
            _ => return Some(first),
        };
        while depth > 0 {
            match self.lexeme() {
                Some("{" | "[") => depth += 1,
                Some("}" | "]") | None => depth -= 1,
                _ => {}
            }
        }
        Some(&before[start..before.len() - self.0.len()])
    }

    fn lexeme(&mut self) -> Option<&'a str> {
        let start = (self.0.bytes()).position(|byte| !matches!(byte, b',' | b':' | b' '))?;
        let text = &self.0[start..];
        let bytes = text.as_bytes();
        let length = match bytes[0] {
            b'{' | b'[' | b'}' | b']' => 1,
            b'"' => {
                let mut at = 1;
                loop {
                    // Most strings are short, and escapes come close together.
                    let rest = bytes.get(at..)?;
                    let near = (rest.iter().take(16)).position(|byte| matches!(byte, b'"' | b'\\'));
                    at += near.or_else(|| memchr::memchr2(b'"', b'\\', rest))?;
                    if bytes[at] == b'"' {
                        break at + 1;
                    }
                    at += 2;
                }
            }
            _ => (bytes.iter()).position(|byte| matches!(byte, b',' | b'}' | b']' | b' '))?,
        };
        self.0 = &text[length..];
        Some(&text[..length])
    }
}

impl<'a> Iterator for Scanner<'a> {
    type Item = Token<'a>;

    fn next(&mut self) -> Option<Token<'a>> {
        let text = self.lexeme()?;
        Some(match text.as_bytes()[0] {
            b'{' => Token::Object,
            b'[' => Token::Array,
            b'}' | b']' => Token::End,
            b'n' => Token::Null,
            b'"' => Token::Text(unquoted(text)),
            _ => Token::Literal(text),
        })
    }
}

/// The text of a JSON string.
pub fn unquoted(json: &str) -> Cow<'_, str> {
    match json.contains('\\') {
        true => Cow::Owned(serde_json::from_str(json).expect("items are JSON")),
        false => json[1..json.len() - 1].into(),
    }
}

/// The JSON of each element of an array.
pub fn elements(array: &str) -> impl Iterator<Item = &str> {
    let mut scanner = Scanner(array.get(1..).unwrap_or_default());
    std::iter::from_fn(move || scanner.value())
}

/// Each key of an object, and the JSON of its value.
pub fn members(object: &str) -> impl Iterator<Item = (Cow<'_, str>, &str)> {
    let mut parts = elements(object);
    std::iter::from_fn(move || Some((unquoted(parts.next()?), parts.next()?)))
}
