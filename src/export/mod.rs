//! Items, given as JSON Lines, into JSON Lines, JSON, CSV or XML.
//!
//! Every export goes through one [`Encoder`]. It reads items as slices of their text, so numbers
//! and the order of keys come out as they went in, and it holds nothing but the CSV columns.

mod destination;
mod earlier;
mod scan;
mod table;
mod writer;
mod xml;

use serde::Deserialize;
use utoipa::ToSchema;

pub use destination::{Destination, Resumable};
use table::Table;
pub use writer::Writer;

/// A piece of output ends with the item that takes it past this size.
const PIECE_BYTES: usize = 256 << 10;

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    #[default]
    Jsonl,
    Json,
    Csv,
    Xml,
}

impl Format {
    pub fn content_type(self) -> &'static str {
        match self {
            Format::Jsonl => "application/x-ndjson",
            Format::Json => "application/json",
            Format::Csv => "text/csv; charset=utf-8",
            Format::Xml => "application/xml",
        }
    }

    /// Whether [`Encoder::survey`] must see every item before the first is encoded.
    pub fn needs_survey(self) -> bool {
        self == Format::Csv
    }

    /// What makes a whole document of the pieces so far, of which there must be at least one.
    pub fn ending(self) -> &'static [u8] {
        match self {
            Format::Jsonl | Format::Csv => b"",
            Format::Json => b"\n]\n",
            Format::Xml => b"</items>\n",
        }
    }
}

pub struct Encoder {
    format: Format,
    table: Table,
    begun: bool,
    has_items: bool,
}

impl Encoder {
    pub fn new(format: Format) -> Encoder {
        Encoder {
            format,
            table: Table::default(),
            begun: false,
            has_items: false,
        }
    }

    /// Learns the columns of these items.
    pub fn survey(&mut self, mut lines: &[u8]) {
        while let Some(item) = next_line(&mut lines) {
            self.table.survey(item);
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
