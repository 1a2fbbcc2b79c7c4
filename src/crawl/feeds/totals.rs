//! Finds a last row of totals. Its label alone proves nothing, since a firm may be called Total.

use bytestring::ByteString;

use super::dialect::Dialect;
use super::records::{Record, Records};
use crate::model::Amount;

const LABELS: &str = "total totals totale totaal totalt sum summe gesamt gesamtsumme suma razem \
                      итого всего 合計 合计";

pub struct Totals {
    /// Where the row begins.
    pub start: usize,
    /// Whether one of its cells is the sum of those above it.
    pub adds_up: bool,
}

impl Totals {
    pub fn of(text: &ByteString, dialect: &Dialect, quote: u8) -> Option<Totals> {
        let records = |from| Records::new(text, from, dialect.delimiter, quote);
        let is_padding =
            |c: char| c.is_whitespace() || [dialect.delimiter, quote].map(char::from).contains(&c);
        let start = text.trim_end_matches(is_padding).rfind(['\r', '\n'])? + 1;
        let mut last = records(start);
        if start < dialect.start || last.advance()? != Record::Sound {
            return None;
        }
        let mut filled = last.cells.iter().filter(|cell| !cell.trim().is_empty());
        let label = filled.next()?.to_lowercase();
        let words = label.split(|c: char| !c.is_alphanumeric());
        let mut words = words.filter(|word| !matches!(*word, "" | "grand"));
        let first = words.next()?;
        if !LABELS.split(' ').any(|label| label == first) {
            return None;
        }
        let mut sums = vec![Sum::default(); last.cells.len()];
        let mut above = records(dialect.start);
        while above.advance()? != Record::Hopeless && above.start < start {
            for (sum, cell) in sums.iter_mut().zip(&above.cells) {
                sum.add(cell);
            }
        }
        let adds_up = sums.iter().zip(&last.cells).any(|(sum, cell)| sum.is(cell));
        // Otherwise that line was the end of a quoted cell.
        let is_row = above.start == start;
        (is_row && (adds_up || words.next().is_none())).then_some(Totals { start, adds_up })
    }
}

#[derive(Clone, Default)]
struct Sum {
    terms: usize,
    /// With a decimal point, and with a decimal comma.
    totals: [f64; 2],
}

impl Sum {
    fn add(&mut self, cell: &str) {
        if let Some([point, comma]) = readings(cell) {
            self.terms += 1;
            self.totals = [self.totals[0] + point, self.totals[1] + comma];
        }
    }

    /// Zeros, or one term, would agree by chance.
    fn is(&self, cell: &str) -> bool {
        let mut pairs = self.totals.iter().zip(readings(cell).into_iter().flatten());
        // A spreadsheet rounds what it shows to cents.
        self.terms > 1 && pairs.any(|(sum, shown)| shown != 0.0 && (sum - shown).abs() < 0.011)
    }
}

/// The cell's number, with a decimal point and with a decimal comma.
fn readings(cell: &str) -> Option<[f64; 2]> {
    match Amount::of(cell).ok()? {
        Amount::Sure(number, _) => Some([number.parse().ok()?; 2]),
        Amount::TwoWays { point, comma } => Some([point.parse().ok()?, comma.parse().ok()?]),
        Amount::Scaled => None,
    }
}
