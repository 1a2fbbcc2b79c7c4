//! Parses HTML.
//!
//! One tokenizer feeds two tree builders. `direct` writes into the arena and covers the markup that
//! real pages have, sloppy ones included. At anything else it gives up, and `standard` parses the
//! page again, about ten times slower, with html5ever's builder. That is the reference: the two
//! must give the same tree.
//!
//! Both differ from the standard in one way. An `<img>` inside a `<noscript>` in the head stays
//! there, where the standard with scripting off would end the head. Tracking pixels are written
//! like that, and neither a browser nor lxml moves the `<title>` after one into the body.

#[cfg(any(test, fuzzing))]
pub mod compare;
mod direct;
mod form_ends;
mod linked;
mod standard;
#[cfg(test)]
mod tests;
mod tokenizer;

use bytestring::ByteString;

use super::error::DomError;
use super::tree::Document;
pub use form_ends::form_ends;

pub fn parse(source: &ByteString) -> Result<Document, DomError> {
    match direct::parse(source) {
        Ok(doc) => Ok(doc),
        Err(direct::Stop::Refused(error)) => Err(error),
        Err(direct::Stop::Hard) => standard::parse(source),
    }
}
