//! Finds the header of a table of one column, where a title is no narrower than a row.

/// Titles above a header are no more than this many lines.
const MOST_TITLES: usize = 10;

/// Words that head a column far more often than they stand in one.
const NAMES: &str = "address category city code company country description domain email id isbn \
                     item keyword link name phone price product query sku title url username value";

pub struct Line<'a> {
    pub text: &'a str,
    /// A blank line is above it.
    pub stands_apart: bool,
}

impl Line<'_> {
    /// A number, a code, an address or a date, as no name of a column is.
    fn is_value(&self) -> bool {
        let is_marked = |c: char| c.is_ascii_digit() || "@/.".contains(c);
        self.text.contains(is_marked)
            && !(self.has_words() && self.text.contains(char::is_alphabetic))
    }

    fn has_words(&self) -> bool {
        self.text.contains(char::is_whitespace)
    }
}

pub fn is_usual_name(cell: &str) -> bool {
    let last_word = cell.trim().rsplit('_').next().unwrap_or_default();
    (NAMES.split(' ')).any(|name| name.eq_ignore_ascii_case(last_word))
}

/// Which line is the header. The error is one that may be, as well as the first.
pub fn header(lines: &[Line]) -> Result<usize, usize> {
    // Without its colon, such a line may be a name: "# of items".
    let is_remark = |line: &&Line| line.text.starts_with('#') && line.text.contains(": ");
    let remarks = lines.iter().take_while(is_remark).count();
    if remarks > 0 && remarks < lines.len() {
        return Ok(remarks);
    } else if lines.first().is_none_or(|first| is_usual_name(first.text)) {
        return Ok(0);
    }
    let above_values = lines.iter().take_while(|line| !line.is_value()).count();
    for at in 1..above_values.min(MOST_TITLES + 1).min(lines.len() - 1) {
        let (line, rows) = (&lines[at], &lines[at + 1..]);
        let follows_gap = line.stands_apart && !rows.iter().any(|row| row.stands_apart);
        let heads_values = rows.iter().all(Line::is_value);
        // One sign alone may be chance: a first row of "unknown", or an empty one.
        match [follows_gap, heads_values, is_usual_name(line.text)] {
            [false, false, false] => {}
            [true, _, true] | [_, true, true] => return Ok(at),
            [true, true, _] if lines[0].has_words() => return Ok(at),
            [_, _, false] if !(lines[0].has_words() || (follows_gap && at == 1)) => {}
            _ => return Err(at),
        }
    }
    Ok(0)
}
