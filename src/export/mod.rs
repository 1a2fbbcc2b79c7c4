//! Items, given as JSON Lines, into JSON Lines, JSON, CSV, XML or Parquet.
//!
//! Every export goes through one [`Encoder`]. It reads items as slices of their text, so numbers
//! and the order of keys come out as they went in, and it holds nothing but the columns, and
//! for Parquet one row group.

#[cfg(feature = "object_store")]
mod bucket;
#[cfg(feature = "parquet")]
mod columnar;
mod destination;
mod earlier;
mod feed;
mod fill;
mod scan;
#[cfg(feature = "parquet")]
mod shape;
mod spool;
mod table;
mod writer;
mod xml;

pub use crate::model::Format;
pub use destination::{Destination, Resumable};
pub use feed::{deliver, rehearse};
pub use fill::{Fill, each_item, is_blank};
pub use scan::{members, unquoted};
pub use spool::Spool;
use table::Table;
pub use writer::Writer;

/// A piece of output ends with the item that takes it past this size.
const PIECE_BYTES: usize = 256 << 10;

impl Format {
    pub fn content_type(self) -> &'static str {
        match self {
            Format::Jsonl => "application/x-ndjson",
            Format::Json => "application/json",
            Format::Csv => "text/csv; charset=utf-8",
            Format::Xml => "application/xml",
            Format::Html => "text/html; charset=utf-8",
            #[cfg(feature = "parquet")]
            Format::Parquet => "application/vnd.apache.parquet",
        }
    }

    /// Whether [`Encoder::survey`] must see every item before the first is encoded.
    pub fn needs_survey(self) -> bool {
        !matches!(self, Format::Jsonl | Format::Json | Format::Xml)
    }

    /// What makes a whole document of the pieces so far, of which there must be at least one.
    fn ending(self) -> &'static [u8] {
        match self {
            Format::Jsonl | Format::Csv => b"",
            Format::Json => b"\n]\n",
            Format::Xml => b"</items>\n",
            Format::Html => b"</table>\n",
            #[cfg(feature = "parquet")]
            Format::Parquet => b"",
        }
    }
}

pub struct Encoder {
    format: Format,
    table: Table,
    #[cfg(feature = "parquet")]
    columnar: Box<columnar::Columnar>,
    begun: bool,
    has_items: bool,
}

impl Encoder {
    pub fn new(format: Format) -> Encoder {
        Encoder {
            format,
            table: Table::default(),
            #[cfg(feature = "parquet")]
            columnar: Box::default(),
            begun: false,
            has_items: false,
        }
    }

    /// Learns the columns of these items.
    pub fn survey(&mut self, mut lines: &[u8]) {
        while let Some(item) = next_line(&mut lines) {
            match self.format {
                #[cfg(feature = "parquet")]
                Format::Parquet => self.columnar.survey(&mut self.table, item),
                _ => self.table.survey(item),
            }
        }
    }

    /// Takes some items off the front of `lines`, and gives them encoded. The first piece opens the
    /// document, even if there are no lines.
    pub fn piece(&mut self, lines: &mut &[u8]) -> Vec<u8> {
        let first = !std::mem::replace(&mut self.begun, true);
        let mut out = Vec::with_capacity(lines.len().min(PIECE_BYTES));
        match self.format {
            Format::Jsonl => out.extend_from_slice(std::mem::take(lines)),
            Format::Csv => self.table.write(first, lines, &mut out),
            Format::Html => self.table.write_html(first, lines, &mut out),
            #[cfg(feature = "parquet")]
            Format::Parquet => return self.columnar.piece(&mut self.table, lines),
            Format::Json => {
                out.extend(first.then_some(b'['));
                while let Some(item) = next_item(lines, &out) {
                    out.extend(std::mem::replace(&mut self.has_items, true).then_some(b','));
                    out.push(b'\n');
                    out.extend_from_slice(item);
                }
            }
            Format::Xml => {
                out.extend_from_slice(if first { xml::OPENING } else { b"" });
                while let Some(item) = next_item(lines, &out) {
                    xml::write(item, &mut out);
                }
            }
        }
        out
    }

    /// The rest of the document.
    pub fn finish(&mut self) -> Vec<u8> {
        match self.format {
            #[cfg(feature = "parquet")]
            Format::Parquet => self.columnar.finish(&self.table),
            format => [&self.piece(&mut &b""[..])[..], format.ending()].concat(),
        }
    }
}

fn next_line<'a>(lines: &mut &'a [u8]) -> Option<&'a [u8]> {
    let (line, rest) = lines.split_at(memchr::memchr(b'\n', lines).unwrap_or(lines.len()));
    let found = !lines.is_empty();
    *lines = rest.get(1..).unwrap_or_default();
    found.then_some(line)
}

/// The next line, if `piece` has room for it.
fn next_item<'a>(lines: &mut &'a [u8], piece: &[u8]) -> Option<&'a [u8]> {
    (piece.len() < PIECE_BYTES).then(|| next_line(lines))?
}
