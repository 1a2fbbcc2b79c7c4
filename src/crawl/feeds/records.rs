//! Cuts a CSV text into records, and tells those whose quotes do not pair up.
//!
//! The csv crate accepts any text, so one stray quote would join two rows into a wrong one. A record
//! with such a quote is given as broken, and reading goes on from the end of its first line.

use std::io::{Cursor, SeekFrom};

use bytes::Bytes;
use bytestring::ByteString;
use csv::{Position, Reader, ReaderBuilder, StringRecord};
use memchr::{memchr, memchr2};

/// Going back is bounded by this many times the text, so that time stays linear.
const MOST_REREADS: usize = 8;

pub struct Records {
    text: ByteString,
    reader: Reader<Cursor<Bytes>>,
    delimiter: u8,
    quote: u8,
    reread: usize,
    /// The cells of the last record, and where it began and ended.
    pub cells: StringRecord,
    pub start: usize,
    pub end: usize,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Record {
    Sound,
    Broken,
    /// So many were broken that reading cannot go on.
    Hopeless,
}

impl Records {
    pub fn new(text: &ByteString, from: usize, delimiter: u8, quote: u8) -> Records {
        let reader = ReaderBuilder::new()
            .has_headers(false)
            .flexible(true)
            .delimiter(delimiter)
            .quote(quote)
            .from_reader(Cursor::new(text.as_bytes().clone()));
        let mut records = Records {
            text: text.clone(),
            reader,
            delimiter,
            quote,
            reread: 0,
            cells: StringRecord::new(),
            start: from,
            end: from,
        };
        records.seek(from);
        records
    }

    fn seek(&mut self, offset: usize) {
        let mut position = Position::new();
        position.set_byte(offset as u64);
        let sought = self
            .reader
            .seek_raw(SeekFrom::Start(offset as u64), position);
        sought.expect("the text is in memory");
        self.end = offset;
    }

    /// Moves to the next record that has anything in it.
    pub fn advance(&mut self) -> Option<Record> {
        loop {
            let read = self.reader.read_record(&mut self.cells);
            if !read.expect("text cut at ASCII characters is text") {
                return None;
            }
            let bytes: &[u8] = self.text.as_bytes();
            let blank = bytes[self.end..].iter().take_while(|b| b"\r\n".contains(b));
            self.start = self.end + blank.count();
            self.end = self.reader.position().byte() as usize;
            let raw = &bytes[self.start..self.end];
            if !quotes_pair_up(raw, self.delimiter, self.quote) {
                let first_line = memchr2(b'\n', b'\r', raw).unwrap_or(raw.len());
                self.reread += raw.len() - first_line;
                if self.reread > MOST_REREADS * bytes.len().max(1 << 20) {
                    return Some(Record::Hopeless);
                }
                self.seek(self.start + first_line);
                return Some(Record::Broken);
            }
            if self.cells.iter().any(|cell| !cell.trim().is_empty()) {
                return Some(Record::Sound);
            }
        }
    }
}

/// Whether each cell that opens with a quote also ends with one. Elsewhere a quote is plain text.
fn quotes_pair_up(raw: &[u8], delimiter: u8, quote: u8) -> bool {
    let mut at = 0;
    while let Some(found) = memchr(quote, &raw[at..]) {
        let opens = at + found == 0 || raw[at + found - 1] == delimiter;
        at += found + 1;
        if !opens {
            continue;
        }
        loop {
            let Some(close) = memchr(quote, &raw[at..]) else {
                return false;
            };
            at += close + 1;
            if raw.get(at) != Some(&quote) {
                break;
            }
            at += 1;
        }
        let after = raw[at..].iter().find(|&&b| b != b' ' || b == delimiter);
        if after.is_some_and(|&b| b != delimiter && b != b'\n' && b != b'\r') {
            return false;
        }
    }
    true
}
