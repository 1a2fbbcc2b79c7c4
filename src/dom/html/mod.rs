//! Parses HTML.
//!
//! One tokenizer feeds two tree builders. `direct` writes into the arena and covers every page
//! whose nodes arrive in document order, sloppy ones included. When it meets markup that moves
//! nodes it gives up, and `standard` parses the page again with html5ever's builder, which is the
//! reference: the two must give the same tree.
//!
//! Both differ from the standard in one way. An `<img>` inside a `<noscript>` in the head stays
//! there, where the standard with scripting off would end the head. Tracking pixels are written
//! like that, and neither a browser nor lxml moves the `<title>` after one into the body.

mod direct;
mod linked;
mod standard;
mod tokenizer;

use bytestring::ByteString;

use super::error::DomError;
use super::tree::Document;

pub fn parse(source: &ByteString) -> Result<Document, DomError> {
    match direct::parse(source) {
        Ok(doc) => Ok(doc),
        Err(direct::Stop::Refused(error)) => Err(error),
        Err(direct::Stop::Hard) => standard::parse(source),
    }
}
