//! Reads sitemaps, XML feeds and CSV feeds, one entry at a time. No I/O.
//!
//! The content decides what a document is, whatever its URL and `Content-Type`. A fault in one entry
//! costs that entry. A document that is cut short, or is of another kind, ends in an error.

mod column;
mod dialect;
mod entries;
mod nodes;
mod records;
mod rows;
mod sitemap;
mod totals;
mod units;

use bytestring::ByteString;
use encoding_rs::Encoding;
use http::HeaderValue;
use http::header::CONTENT_TYPE;

pub use dialect::CsvOptions;
pub use entries::SitemapEntry;
pub use nodes::Nodes;
pub use rows::Rows;
pub use sitemap::Sitemaps;
pub(super) use sitemap::read as read_sitemap;

use super::Page;
use crate::fetch;

const CUT_SHORT: &str = "the download ended early, so the rest is missing";

/// Something that could not be read. Each message is one line.
pub enum Flaw {
    /// One entry is lost.
    Entry(String),
    /// Nothing more can be read.
    Fatal(String),
}

/// The page with a gzip file opened, up to `limit` bytes. None if it is not one.
pub fn unzipped(page: &Page, limit: u64) -> Result<Option<Page>, String> {
    let response = fetch::gunzip(&page.response, limit).map_err(|failure| failure.message)?;
    Ok(response.map(|response| Page::new(page.request.clone(), response)))
}

/// The text of a feed. Servers give every file the same charset, so theirs holds only if the bytes
/// are valid in it.
fn text_of(page: &Page) -> ByteString {
    let label = page.request.details().encoding.as_ref();
    let forced = label.and_then(|label| Encoding::for_label(label.as_bytes()));
    let mut response = page.response.clone();
    let stated = response.headers.remove(CONTENT_TYPE);
    let parameters = stated.as_ref().and_then(|line| {
        let (_, parameters) = line.to_str().ok()?.split_once(';')?;
        HeaderValue::try_from(format!("text/plain;{parameters}")).ok()
    });
    if let Some(parameters) = parameters {
        let mut labelled = response.clone();
        labelled.headers.insert(CONTENT_TYPE, parameters);
        let text = fetch::decode(&labelled, &page.url, forced).0;
        if !text.contains('\u{fffd}') {
            return text;
        }
    }
    fetch::decode(&response, &page.url, forced).0
}

/// The start of a text, to show in a message.
fn excerpt(text: &str) -> String {
    let line = text.trim_start().lines().next().unwrap_or_default();
    format!("{:?}", line.chars().take(60).collect::<String>())
}

/// Turns offsets into line numbers, counting only when asked and from where it last stopped.
#[derive(Default)]
struct Lines {
    offset: usize,
    ends: usize,
}

impl Lines {
    fn at(&mut self, text: &str, offset: usize) -> usize {
        if offset < self.offset {
            *self = Lines::default();
        }
        let (bytes, from) = (text.as_bytes(), self.offset);
        let ends = memchr::memchr2_iter(b'\n', b'\r', &bytes[from..offset]);
        self.ends += ends
            .filter(|at| !bytes[from + at..].starts_with(b"\r\n"))
            .count();
        self.offset = offset;
        self.ends + 1
    }
}
