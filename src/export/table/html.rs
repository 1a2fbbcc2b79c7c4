//! Items as an HTML table, with the columns that CSV has. Every name and value is text.

use std::borrow::Cow;
use std::io::Write;

use minijinja::HtmlEscape;

use super::Table;
use crate::export::next_item;

const OPENING: &[u8] =
    b"<!doctype html>\n<meta charset=\"utf-8\">\n<title>Items</title>\n<table>\n";

impl Table {
    /// Writes one piece.
    pub fn write_html(&mut self, with_header: bool, lines: &mut &[u8], out: &mut Vec<u8>) {
        if with_header {
            out.extend_from_slice(OPENING);
            row("th", self.columns.iter().map(|column| &*column.name), out);
        }
        let mut cells = vec![Cow::Borrowed(""); self.columns.len()];
        while let Some(item) = next_item(lines, out) {
            cells.fill(Cow::Borrowed(""));
            self.read(item, |column, cell| cells[column] = cell);
            row("td", cells.iter().map(|cell| &**cell), out);
        }
    }
}

fn row<'a>(tag: &str, cells: impl Iterator<Item = &'a str>, out: &mut Vec<u8>) {
    out.extend_from_slice(b"<tr>");
    for cell in cells {
        write!(out, "<{tag}>{}</{tag}>", HtmlEscape(cell)).expect("it is in memory");
    }
    out.extend_from_slice(b"</tr>\n");
}
