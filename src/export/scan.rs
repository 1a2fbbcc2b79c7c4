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

    /// The rest of the object or array that the last token opened, up to and with its end.
    pub fn rest_of_value(&mut self) -> &'a str {
        let (start, mut depth) = (self.0, 1);
        while depth > 0 {
            match self.lexeme() {
                Some("{" | "[") => depth += 1,
                Some("}" | "]") | None => depth -= 1,
                _ => {}
            }
        }
        &start[..start.len() - self.0.len()]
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
                    at += memchr::memchr2(b'"', b'\\', bytes.get(at..)?)?;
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
            b'"' if text.contains('\\') => Token::Text(Cow::Owned(
                serde_json::from_str(text).expect("items are JSON"),
            )),
            b'"' => Token::Text(text[1..text.len() - 1].into()),
            _ => Token::Literal(text),
        })
    }
}
