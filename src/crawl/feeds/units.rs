//! Finds a row of units under the header. It is known for one only if it can be nothing else.

use std::sync::LazyLock;

use bytestring::ByteString;
use foldhash::HashSet;

use super::dialect::Dialect;
use super::records::{Record, Records};
use crate::model::Amount;

const SAMPLE: usize = 100;
const UNITS: &str = "% ‰ $ € £ ¥ ₹ usd eur gbp chf jpy cny inr cad aud sek nok dkk pln czk \
                     mg g kg t lb lbs oz mm cm m km in ft mi m2 m² m3 m³ ml cl l gal \
                     ms s sec min h hours days years pcs units °c °f ° deg \
                     w kw mw wh kwh mwh v a hz pa hpa kpa bar km/h m/s mph kb mb gb tb";
static KNOWN: LazyLock<HashSet<&str>> = LazyLock::new(|| UNITS.split(' ').collect());

pub struct Units {
    /// Where the row begins.
    pub start: usize,
    /// Whether it has nothing but units, each over numbers.
    pub is_sure: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Cell {
    Blank,
    Dash,
    /// As likely a size or a grade.
    Letter,
    Unit,
    Bracketed,
    Other,
}

impl Cell {
    fn of(text: &str) -> Cell {
        let text = text.trim();
        let inside = |(open, close)| text.strip_prefix(open)?.strip_suffix(close);
        let inner = [('(', ')'), ('[', ']')].into_iter().find_map(inside);
        let name = inner.unwrap_or(text).to_lowercase();
        match KNOWN.contains(&*name) {
            _ if text.is_empty() => Cell::Blank,
            _ if name.chars().all(|c| "-–—".contains(c)) => Cell::Dash,
            false => Cell::Other,
            true if inner.is_some() => Cell::Bracketed,
            true if name.len() == 1 && name != "%" && name != "$" => Cell::Letter,
            true => Cell::Unit,
        }
    }

    fn is_unit(self) -> bool {
        matches!(self, Cell::Letter | Cell::Unit | Cell::Bracketed)
    }
}

impl Units {
    pub fn of(text: &ByteString, dialect: &Dialect, quote: u8) -> Option<Units> {
        let mut records = Records::new(text, dialect.start, dialect.delimiter, quote);
        records.advance().filter(|it| *it == Record::Sound)?;
        let start = records.start;
        let cells: Vec<_> = records.cells.iter().map(Cell::of).collect();
        let has = |wanted| cells.contains(&wanted);
        if !cells.iter().any(|cell| cell.is_unit()) {
            let is_sure = false;
            return (!has(Cell::Other)).then_some(Units { start, is_sure });
        }
        // For each column, how many of its filled cells are numbers and how many are not.
        let mut below = vec![[0, 0]; cells.len()];
        for _ in 0..SAMPLE {
            if records.advance() != Some(Record::Sound) {
                break;
            }
            for (counts, cell) in below.iter_mut().zip(&records.cells) {
                let is_number = !cell.contains(char::is_alphabetic) && Amount::of(cell).is_ok();
                let is_filled = !matches!(Cell::of(cell), Cell::Blank | Cell::Dash);
                counts[usize::from(!is_number)] += usize::from(is_filled);
            }
        }
        let units = || cells.iter().zip(&below).filter(|it| it.0.is_unit());
        let over_numbers = units().filter(|it| it.1[0] > 0 && it.1[1] == 0).count();
        // In one column, no blank beside it shows that it is not a value.
        let is_plain = has(Cell::Bracketed) || (has(Cell::Unit) && cells.len() > 1);
        let is_sure = is_plain && !has(Cell::Other) && over_numbers == units().count();
        (over_numbers > 0).then_some(Units { start, is_sure })
    }
}
