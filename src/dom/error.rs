//! Why a page or a query was refused. Each message is one line.

use super::markup::MOST_UNENDED;
use super::tree::{MAX_BYTES, MAX_DEPTH};
use super::xml::MAX_NAMESPACES;

/// A page is past one of the parser's limits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum DomError {
    #[error("the page nests elements more than {MAX_DEPTH} levels deep")]
    TooDeep,
    #[error("the page is larger than the {} MiB that can be parsed", MAX_BYTES >> 20)]
    TooLarge,
    #[error("the page's unclosed formatting tags would make more elements than it has bytes")]
    TooManyNodes,
    #[error("the page has more than {MAX_NAMESPACES} namespace declarations in force at once")]
    TooManyNamespaces,
    #[error("the XML has {MOST_UNENDED} or more comments or tags that are never closed")]
    Unclosed,
}

/// A selector or regular expression is invalid, or could not be run.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct QueryError(String);

impl QueryError {
    /// A mistake at byte `at` of `source`, which is written in `language`.
    pub(super) fn invalid(language: &str, source: &str, at: usize, cause: &str) -> Self {
        let place = match source.get(..at) {
            Some(before) if at < source.len() => {
                format!("at character {}", before.chars().count() + 1)
            }
            _ => "at its end".to_owned(),
        };
        Self(format!(
            "invalid {language} {} {place}: {}",
            quoted(source),
            one_line(cause)
        ))
    }

    /// A failure that belongs to no one place in `source`.
    pub(super) fn failed(language: &str, source: &str, cause: &str) -> Self {
        Self(format!(
            "cannot use {language} {}: {}",
            quoted(source),
            one_line(cause)
        ))
    }
}

fn quoted(source: &str) -> String {
    format!("`{}`", one_line(source))
}

/// Escapes control characters, and cuts text that would bury the rest of the message.
fn one_line(text: &str) -> String {
    const MAX_CHARS: usize = 200;
    let mut line = String::new();
    for (count, c) in text.chars().enumerate() {
        if count == MAX_CHARS {
            line.push_str("...");
            break;
        } else if c.is_control() {
            line.extend(c.escape_default());
        } else {
            line.push(c);
        }
    }
    line
}
