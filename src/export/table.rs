//! Items as CSV. No field is lost, no two columns share a heading, and no cell is a formula.

mod html;

use std::borrow::Cow;

use foldhash::{HashMap, HashSet};

use super::scan::{members, unquoted};

#[derive(Default)]
pub struct Table {
    /// In order of first appearance.
    columns: Vec<Column>,
    by_name: HashMap<Box<str>, usize>,
    /// Counts the items read.
    row: u64,
}

struct Column {
    name: Box<str>,
    /// The last row that had it.
    row: u64,
    /// For a second field of this name in one item, as the keys `1` and `"1"` give.
    twin: Option<usize>,
}

impl Table {
    pub fn survey(&mut self, item: &[u8]) {
        self.read_json(item, |_, _| {});
    }

    /// Writes one piece. Items with no field among them all make no table.
    pub fn write(&mut self, with_header: bool, lines: &mut &[u8], out: &mut Vec<u8>) {
        if self.columns.is_empty() {
            *lines = &[];
            return;
        }
        let mut csv = csv::WriterBuilder::new();
        // The writer searches all the rest of a cell each time that its buffer fills.
        csv.buffer_capacity((lines.len() / 16).max(8 << 10));
        let mut csv = csv.terminator(csv::Terminator::CRLF).from_writer(out);
        if with_header {
            csv.write_record(self.headings(inert))
                .expect("it is in memory");
        }
        let mut cells = vec![Cow::Borrowed(""); self.columns.len()];
        while let Some(item) = super::next_item(lines, csv.get_ref()) {
            cells.fill(Cow::Borrowed(""));
            self.read(item, |column, cell| cells[column] = inert(cell));
            let row = cells.iter().map(|cell| cell.as_bytes());
            csv.write_record(row).expect("it is in memory");
        }
    }

    fn read<'a>(&mut self, item: &'a [u8], mut take: impl FnMut(usize, Cow<'a, str>)) {
        self.read_json(item, |column, json| match json.as_bytes()[0] {
            b'"' => take(column, unquoted(json)),
            b'n' => take(column, "".into()),
            _ => take(column, json.into()),
        });
    }

    /// Gives the column and the JSON of each of the item's fields.
    pub fn read_json<'a>(&mut self, item: &'a [u8], mut take: impl FnMut(usize, &'a str)) {
        self.row += 1;
        for (name, json) in members(str::from_utf8(item).expect("items are JSON")) {
            take(self.column(&name), json);
        }
    }

    /// The first column of this name that the current row has not used.
    fn column(&mut self, name: &str) -> usize {
        let new = self.columns.len();
        let mut at = match self.by_name.get(name) {
            Some(&at) => at,
            None => *self.by_name.entry(name.into()).or_insert(new),
        };
        while let Some(column) = self.columns.get_mut(at) {
            if std::mem::replace(&mut column.row, self.row) != self.row {
                return at;
            }
            at = *column.twin.get_or_insert(new);
        }
        self.columns.push(Column {
            name: name.into(),
            row: self.row,
            twin: None,
        });
        new
    }

    /// The columns' names as `spelt`, and no two alike.
    pub fn headings(&self, spelt: fn(Cow<'_, str>) -> Cow<'_, str>) -> Vec<String> {
        let mut taken = HashSet::default();
        let heading = |column: &Column| {
            let name = spelt(Cow::Borrowed(&column.name));
            let (mut heading, mut number) = (name.to_string(), 1);
            while (number > 1 && self.by_name.contains_key(&*heading))
                || !taken.insert(heading.clone())
            {
                number += 1;
                heading = spelt(format!("{name}_{number}").into()).into_owned();
            }
            heading
        };
        self.columns.iter().map(heading).collect()
    }
}

/// The text, behind an apostrophe if a spreadsheet would run it.
fn inert(text: Cow<'_, str>) -> Cow<'_, str> {
    const STARTS_FORMULA: [char; 8] = ['=', '+', '-', '@', '＝', '＋', '－', '＠'];
    let blank = |c: char| c.is_whitespace() || c.is_control() || c == '\u{feff}';
    let is_number = || text.parse::<f64>().is_ok() && !text.ends_with(char::is_alphabetic);
    match text.trim_start_matches(blank).starts_with(STARTS_FORMULA) && !is_number() {
        true => format!("'{text}").into(),
        false => text,
    }
}
