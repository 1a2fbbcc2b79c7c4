//! Cuts XML into tags and text, going on past markup that is not well formed.

use std::borrow::Cow;

use quick_xml::Reader;
use quick_xml::errors::{Error, SyntaxError};
use quick_xml::events::Event;

use super::attrs::Attrs;
use super::entities::{Context, decode, decode_into};
use super::error::DomError;
use super::scan;
use super::tree::Span;

/// The reader looks through all the rest for an end that never comes. After this many such searches
/// the rest is given up, so that time stays linear.
pub(super) const MOST_UNENDED: u8 = 32;

#[derive(Clone, Copy)]
pub enum Token<'s> {
    Start {
        name: &'s str,
        attrs: Span,
        /// Written `<name/>`, so no end tag follows.
        empty: bool,
    },
    End(&'s str),
    Text(Span),
    CData(Span),
    Comment(Span),
    Instruction(Span),
    /// The start of a quote, comment or CDATA section that has no end.
    Unended,
    /// A declaration, or markup that makes no sense.
    Other,
}

pub struct Tokens<'s> {
    source: &'s str,
    reader: Reader<&'s [u8]>,
    /// Where the next token begins.
    pub at: usize,
    unended: u8,
}

/// Where reading stopped.
#[derive(Clone, Copy, Default)]
pub struct Bookmark {
    at: usize,
    unended: u8,
}

impl Bookmark {
    /// An error if the tokens gave up on the rest of the text, which must not be lost in silence.
    pub fn check(self) -> Result<(), DomError> {
        match self.unended {
            MOST_UNENDED.. => Err(DomError::Unclosed),
            _ => Ok(()),
        }
    }
}

impl<'s> Tokens<'s> {
    pub fn new(source: &'s str) -> Self {
        Self::resume(source, Bookmark::default())
    }

    pub fn resume(source: &'s str, Bookmark { at, unended }: Bookmark) -> Self {
        Self {
            source,
            reader: new_reader(),
            at,
            unended,
        }
    }

    pub fn bookmark(&self) -> Bookmark {
        let (at, unended) = (self.at, self.unended);
        Bookmark { at, unended }
    }

    /// Adds what a piece of text or CDATA says.
    pub fn push_text(&self, token: Token<'_>, to: &mut String) {
        match token {
            Token::Text(span) => decode_into(to, &self.source[span.range()], Context::XmlText),
            Token::CData(span) => decode_into(to, &self.source[span.range()], Context::Raw),
            _ => {}
        }
    }

    pub fn attribute(&self, attrs: Span, name: &str) -> Option<Cow<'s, str>> {
        let found = Attrs::new(self.source, attrs.range()).find(|attr| attr.name == name)?;
        Some(decode(found.value?, Context::XmlAttribute))
    }
}

impl<'s> Iterator for Tokens<'s> {
    type Item = Token<'s>;

    #[inline]
    fn next(&mut self) -> Option<Token<'s>> {
        let (source, bytes) = (self.source, self.source.as_bytes());
        // Text is found here, not by the reader, which would take a bare `<` for a tag.
        let start = next_markup(bytes, self.at);
        if start > self.at {
            let text = Span::new(std::mem::replace(&mut self.at, start), start);
            return Some(Token::Text(text));
        }
        *self.reader.get_mut() = &bytes[start..];
        let event = self.reader.read_event();
        let end = bytes.len() - self.reader.get_ref().len();
        self.at = end;
        let inner = |before: usize, after: usize| Span::new(start + before, end - after);
        Some(match &event {
            Ok(Event::Start(tag) | Event::Empty(tag)) => {
                let close = start + 1 + tag.len();
                let name_end = close - tag.attributes_raw().len();
                Token::Start {
                    name: &source[start + 1..name_end],
                    attrs: Span::new(name_end, close),
                    empty: matches!(event, Ok(Event::Empty(_))),
                }
            }
            Ok(Event::End(tag)) => Token::End(&source[start + 2..start + 2 + tag.len()]),
            Ok(Event::CData(_)) => Token::CData(inner("<![CDATA[".len(), 3)),
            Ok(Event::Comment(_)) => Token::Comment(inner(4, 3)),
            Ok(Event::PI(_)) => Token::Instruction(inner(2, 2)),
            Ok(Event::Eof) => return None,
            Ok(_) => Token::Other,
            // Markup that makes no sense is skipped as far as the reader got with it.
            Err(cause) => {
                self.at = scan::find(bytes, start.max(end.saturating_sub(1)), b'>')
                    .map_or(bytes.len(), |close| close + 1);
                self.reader = new_reader();
                match cause {
                    Error::Syntax(SyntaxError::InvalidBangMarkup) => Token::Other,
                    Error::Syntax(_) => {
                        self.unended += 1;
                        if self.unended == MOST_UNENDED {
                            self.at = bytes.len();
                        }
                        Token::Unended
                    }
                    _ => Token::Other,
                }
            }
        })
    }
}

fn new_reader<'s>() -> Reader<&'s [u8]> {
    let mut reader = Reader::from_str("");
    reader.config_mut().check_end_names = false;
    reader.config_mut().allow_unmatched_ends = true;
    reader
}

#[inline]
fn next_markup(bytes: &[u8], mut at: usize) -> usize {
    while let Some(open) = scan::find(bytes, at, b'<') {
        match bytes.get(open + 1) {
            Some(b'a'..=b'z' | b'A'..=b'Z' | b'_' | b'/' | b'!' | b'?' | 0x80..) => return open,
            _ => at = open + 1,
        }
    }
    bytes.len()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn markup_that_never_ends_is_searched_a_bounded_number_of_times() {
        for opening in ["<![CDATA[>", "<!-- >", "<? >", "<!DOCTYPE [>"] {
            let text = opening.repeat(1000);
            let searches = Tokens::new(&text).filter(|token| matches!(token, Token::Unended));
            assert_eq!(searches.count(), usize::from(MOST_UNENDED), "{opening}");
        }
    }
}
