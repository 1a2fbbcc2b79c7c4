//! The rows of a CSV feed.

use bytestring::ByteString;

use super::dialect::{CsvOptions, Dialect, fenced};
use super::records::{Record, Records};
use super::totals::Totals;
use super::units::Units;
use super::{CUT_SHORT, Flaw, Lines, text_of};
use crate::crawl::Page;

pub struct Rows {
    text: ByteString,
    dialect: Dialect,
    records: Records,
    /// The cells that a row must have: up to the last column with a name.
    least: usize,
    totals: Option<Totals>,
    units: Option<Units>,
    partial: bool,
    lines: Lines,
    ended: bool,
}

impl Rows {
    pub fn new(page: &Page, options: &CsvOptions) -> Result<Rows, String> {
        let (whole, partial) = (text_of(page), page.response.partial);
        let text = whole.slice_ref(match partial {
            // The last line may look whole and lack the end of its last cell.
            true => whole.trim_end_matches(|c| c != '\n' && c != '\r'),
            // DOS programs end a file with Ctrl-Z.
            false => whole.trim_end_matches('\x1a'),
        });
        let table = fenced(&text);
        let text = text.slice_ref(&text[..table.end]);
        let dialect = Dialect::of(&text, table.start, options)?;
        let last_named = dialect.names.iter().rposition(|name| !name.is_empty());
        let totals = || Totals::of(&text, &dialect, options.quote);
        let units = || Units::of(&text, &dialect, options.quote);
        let has_units = options.has_header() && !options.keep_units;
        Ok(Rows {
            units: has_units.then(units).flatten(),
            totals: (!options.keep_totals).then(totals).flatten(),
            records: Records::new(&text, dialect.start, dialect.delimiter, options.quote),
            least: last_named.map_or(0, |last| last + 1),
            text,
            dialect,
            partial,
            lines: Lines::default(),
            ended: false,
        })
    }

    /// The columns. One that the header leaves unnamed is empty.
    pub fn names(&self) -> &[String] {
        &self.dialect.names
    }

    /// The first line that was passed over above the header.
    pub fn title(&self) -> Option<&str> {
        self.dialect.title.as_deref()
    }

    /// The line of a last row that is labelled as totals, and whether it is passed over.
    pub fn totals(&self) -> Option<(usize, bool)> {
        let Totals { start, adds_up } = self.totals.as_ref()?;
        Some((Lines::default().at(&self.text, *start), *adds_up))
    }

    /// The line of a first row that looks like units, and whether it is passed over.
    pub fn units(&self) -> Option<(usize, bool)> {
        let Units { start, is_sure } = self.units.as_ref()?;
        Some((Lines::default().at(&self.text, *start), *is_sure))
    }

    /// The line on which the current row begins.
    pub fn line(&mut self) -> usize {
        self.lines.at(&self.text, self.records.start)
    }

    /// The cells of the current row.
    pub fn cells(&self) -> impl Iterator<Item = &str> {
        let cells = self.records.cells.iter();
        cells.map(|cell| match self.dialect.spaced {
            true => cell.trim_start_matches(' '),
            false => cell,
        })
    }

    /// Moves to the next row.
    pub fn advance(&mut self) -> Option<Result<(), Flaw>> {
        while !self.ended {
            let problem = match self.records.advance() {
                Some(Record::Sound) if self.repeats_header() || self.is_no_data() => continue,
                Some(Record::Sound) if self.fits() => return Some(Ok(())),
                Some(Record::Sound) => format!(
                    "it has {} cells, and there are {} columns",
                    self.records.cells.len(),
                    self.least
                ),
                Some(Record::Broken) => "its quotes do not pair up (see quotechar)".to_owned(),
                Some(Record::Hopeless) => {
                    self.ended = true;
                    return Some(Err(Flaw::Fatal(format!(
                        "line {}: too many quotes are left open to read on; set quotechar",
                        self.line()
                    ))));
                }
                None => {
                    self.ended = true;
                    return self.partial.then(|| Err(Flaw::Fatal(CUT_SHORT.into())));
                }
            };
            let line = self.line();
            return Some(Err(Flaw::Entry(format!(
                "line {line}: the row is left out: {problem}"
            ))));
        }
        None
    }

    fn fits(&self) -> bool {
        let (cells, most) = (&self.records.cells, self.names().len());
        cells.len() == most
            || (cells.len() >= self.least && cells.iter().skip(most).all(|c| c.trim().is_empty()))
    }

    fn is_no_data(&self) -> bool {
        let start = self.records.start;
        (self.totals.as_ref()).is_some_and(|it| it.adds_up && it.start == start)
            || (self.units.as_ref()).is_some_and(|it| it.is_sure && it.start == start)
    }

    /// Files that were joined have their header again. In one column it may as well be a value.
    fn repeats_header(&self) -> bool {
        let cells = self.cells().map(str::trim).take(self.least);
        self.least > 1 && cells.eq(&self.names()[..self.least])
    }
}
