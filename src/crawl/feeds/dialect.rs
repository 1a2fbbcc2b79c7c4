//! Works out, from its first records, how a CSV text is laid out: its delimiter and its header.
//!
//! Where two readings fit equally well it chooses neither, and names the attribute that would.

use std::cmp::Reverse;
use std::ops::Range;

use bytestring::ByteString;
use csv::StringRecord;

use super::records::{Record, Records};
use super::{Lines, column, excerpt};

const DELIMITERS: [u8; 4] = *b",;\t|";
const SAMPLE: usize = 100;

/// What the spider says about its feeds. Both characters are ASCII.
pub struct CsvOptions {
    pub delimiter: Option<u8>,
    pub quote: u8,
    pub headers: Option<Vec<String>>,
    /// Counted from 1.
    pub header_line: Option<usize>,
    pub keep_totals: bool,
    pub keep_units: bool,
}

impl CsvOptions {
    pub(super) fn has_header(&self) -> bool {
        self.headers.is_none() || self.header_line.is_some()
    }
}

pub struct Dialect {
    pub delimiter: u8,
    /// An empty one is a column that the header leaves unnamed.
    pub names: Vec<String>,
    /// Whether a space follows each delimiter, as no part of the cell.
    pub spaced: bool,
    /// Where the rows begin.
    pub start: usize,
    /// The first line that was passed over as a title.
    pub title: Option<String>,
}

struct Sampled {
    cells: StringRecord,
    start: usize,
    end: usize,
}

impl Sampled {
    fn filled(&self) -> impl Iterator<Item = &str> {
        let cells = self.cells.iter().map(|cell| cell.trim());
        cells.filter(|cell| !cell.is_empty())
    }

    /// The cells up to the last that is not blank.
    fn span(&self) -> usize {
        let last = (0..self.cells.len()).rfind(|&at| !self.cells[at].trim().is_empty());
        last.map_or(0, |last| last + 1)
    }

    fn has_number(&self) -> bool {
        self.filled().any(is_number)
    }

    fn is_spaced(&self) -> bool {
        self.span() > 1 && (1..self.span()).all(|at| self.cells[at].starts_with(' '))
    }
}

/// Digits and punctuation, as a price or a date is.
fn is_number(cell: &str) -> bool {
    cell.contains(|c: char| c.is_ascii_digit()) && !cell.contains(char::is_alphabetic)
}

/// The first records, as one delimiter cuts them.
struct Reading {
    delimiter: u8,
    records: Vec<Sampled>,
    /// The commonest number of cells, and how many records have it.
    width: usize,
    agreeing: usize,
    /// With the broken ones.
    tried: usize,
    first_broken: Option<usize>,
}

impl Reading {
    fn new(text: &ByteString, from: usize, delimiter: u8, options: &CsvOptions) -> Reading {
        let mut reader = Records::new(text, from, delimiter, options.quote);
        let (mut records, mut tried) = (Vec::new(), 0);
        let mut first_broken = None;
        while tried < SAMPLE {
            match reader.advance() {
                None => break,
                Some(Record::Hopeless) => break,
                Some(Record::Broken) => _ = first_broken.get_or_insert(reader.start),
                Some(Record::Sound) => records.push(Sampled {
                    cells: reader.cells.clone(),
                    start: reader.start,
                    end: reader.end,
                }),
            }
            tried += 1;
        }
        // Titles may outnumber the rows of a short table.
        let is_uncut = |record: &Sampled| record.cells.len() == 1;
        let table = &records[records.iter().take_while(|one| is_uncut(one)).count()..];
        let table = if table.len() > 1 && !table.iter().any(is_uncut) {
            table
        } else {
            &records
        };
        let widths = || table.iter().map(|record| record.cells.len());
        let count = |width: usize| widths().filter(|other| *other == width).count();
        let commonest = || widths().min_by_key(|&width| (Reverse(count(width)), width == 1));
        let given = options.headers.as_ref().map(Vec::len);
        let width = given.or_else(commonest).unwrap_or(1);
        Reading {
            delimiter,
            width,
            agreeing: count(width),
            tried,
            first_broken,
            records,
        }
    }

    /// How many records this delimiter leaves unexplained. None if it makes no table.
    fn misfits(&self) -> Option<usize> {
        (self.width > 1 && self.agreeing > 0).then(|| self.tried - self.agreeing)
    }

    fn first_width(&self) -> usize {
        self.records.first().map_or(0, |first| first.cells.len())
    }

    /// The delimiter that leaves the fewest records out of its table. With none, there is one column.
    fn best(text: &ByteString, from: usize, options: &CsvOptions) -> Result<Reading, String> {
        let readings = DELIMITERS.map(|delimiter| Reading::new(text, from, delimiter, options));
        let mut readings = Vec::from(readings);
        readings.sort_by_key(|one| {
            // A header that it cuts, over rows that it does not, is a sign too.
            let cuts_header = options.headers.is_none() && one.first_width() > 1;
            let is_uncut = one.records.iter().all(|record| record.cells.len() == 1);
            let broken = one.tried - one.records.len();
            (
                one.misfits().unwrap_or(usize::MAX),
                !cuts_header,
                !is_uncut,
                broken,
            )
        });
        let best = &readings[0];
        let opens_table = |one: &Reading| one.first_width() == one.width;
        let rival = readings[1..].iter().find(|other| {
            other.misfits().is_some()
                && (other.misfits() == best.misfits() || (opens_table(other) && !opens_table(best)))
        });
        if let Some(second) = rival {
            let line = Lines::default().at(text, best.records[0].start);
            let (one, other) = (best.delimiter as char, second.delimiter as char);
            return Err(format!(
                "line {line}: both {one:?} and {other:?} could be what separates the cells; set delimiter"
            ));
        }
        Ok(readings.swap_remove(0))
    }

    fn as_lines<'a>(&'a self, text: &'a str) -> Vec<column::Line<'a>> {
        let (mut lines, mut next) = (Lines::default(), usize::MAX);
        let line = |record: &'a Sampled| {
            let whole = text[record.start..record.end].trim_end();
            let stands_apart = lines.at(text, record.start) > next;
            next = lines.at(text, record.start + whole.len()) + 1;
            let text = match record.span() {
                1 => record.cells[0].trim(),
                _ => whole,
            };
            column::Line { text, stands_apart }
        };
        self.records.iter().map(line).collect()
    }

    /// Which record is the header. Those above it are titles.
    fn header(&self, text: &str, guessed: bool) -> Result<usize, String> {
        let records = &self.records;
        let longest = records.iter().map(Sampled::span).max().unwrap_or(0);
        let width = self.width.min(longest);
        let line = |at: usize| Lines::default().at(text, records[at].start);
        let is_full =
            |record: &Sampled| record.span() >= width && record.filled().count() * 2 >= width;
        let full = records.iter().position(is_full).unwrap_or(0);
        // Names over numbers, which is how a header looks and a row does not.
        let is_plain = |at: usize| {
            !records[at].has_number()
                && records[at].filled().count() >= width
                && records[at + 1..].iter().any(Sampled::has_number)
        };
        // A comma in a sentence has a space after it.
        let is_sentence =
            |at: usize, below: usize| records[at].is_spaced() && !records[below].is_spaced();
        let unsure = |at: usize, below: usize| {
            format!(
                "line {}: {} could be the header, or a title above the header on line {}; set header_line",
                line(at),
                excerpt(&text[records[at].start..records[at].end]),
                line(below)
            )
        };
        if width == 1 {
            return column::header(&self.as_lines(text)).map_err(|below| unsure(0, below));
        }
        for (at, record) in records[..full].iter().enumerate() {
            let filled = record.filled().count();
            let stands_apart = line(full) > line(at) + (full - at);
            let is_title = if filled == 1 {
                // One column of prose with commas in it looks like a title over a table.
                let may_be_prose = guessed && record.cells.len() == 1 && records[full].is_spaced();
                let may_be_row =
                    may_be_prose || records[full].has_number() || full + 1 == records.len();
                stands_apart || is_plain(full) || !may_be_row
            } else {
                (stands_apart && !records[full].has_number())
                    || (is_plain(full) && (filled * 2 <= width || is_sentence(at, full)))
            };
            if is_title {
                continue;
            } else if record.cells.len() >= width && filled > 1 && records[full].has_number() {
                return Ok(at);
            }
            return Err(unsure(at, full));
        }
        // Such as "Generated,2024-01-01", which is as wide as a table of two columns.
        let names = |at: usize| {
            records[at]
                .filled()
                .filter(|it| column::is_usual_name(it))
                .count()
        };
        let heads_names = || names(full) == 0 && names(full + 1) > 1;
        let may_be_title =
            || is_sentence(full, full + 1) || records[full].has_number() || heads_names();
        if full + 1 < records.len() && may_be_title() && is_plain(full + 1) {
            return Err(unsure(full, full + 1));
        }
        Ok(full)
    }
}

impl Dialect {
    /// Of what the text has after `from`.
    pub fn of(text: &ByteString, mut from: usize, options: &CsvOptions) -> Result<Dialect, String> {
        refuse_other_formats(&text[from..])?;
        let (stated, length) = excel_separator(&text[from..]).unzip();
        from += length.unwrap_or(0);
        if let Some(line) = options.header_line {
            let missing = || format!("header_line is {line}, and the feed ends before that");
            from = start_of_line(text, line).ok_or_else(missing)?;
        }
        let known = options.delimiter.or(stated);
        let mut reading = match known {
            Some(delimiter) => Reading::new(text, from, delimiter, options),
            None => Reading::best(text, from, options)?,
        };
        let mut dialect = Dialect {
            delimiter: reading.delimiter,
            names: options.headers.clone().unwrap_or_default(),
            spaced: false,
            start: from,
            title: None,
        };
        if !options.has_header() {
            return Ok(dialect);
        }
        let at = match options.header_line.is_some() || reading.records.is_empty() {
            true => 0,
            false => reading.header(text, known.is_none())?,
        };
        let start = reading.records.get(at).map(|header| header.start);
        // A broken record may be the header, whose place a row must not take.
        if let Some(broken) = reading
            .first_broken
            .filter(|&at| start.is_none_or(|start| at < start))
        {
            return Err(format!(
                "line {}: its quotes do not pair up; set delimiter or quotechar, or header_line if the header is further down",
                Lines::default().at(text, broken)
            ));
        }
        start.ok_or("the feed has no header and no rows")?;
        if options.header_line.is_none() && opens_fence(reading.records[at].cells.as_slice()) {
            return Err(format!(
                "line {}: a Markdown fence opens, and the feed does not end by closing it; set header_line",
                Lines::default().at(text, reading.records[at].start)
            ));
        }
        // A header of one cell has no delimiter, so its rows have none either.
        if known.is_none() && reading.records[at].cells.len() == 1 {
            dialect.delimiter = 0;
        }
        dialect.title = (at > 0).then(|| excerpt(&text[reading.records[0].start..]));
        let header = reading.records.swap_remove(at);
        (dialect.start, dialect.spaced) = (header.end, header.is_spaced());
        if options.headers.is_none() {
            dialect.names = header.cells.iter().map(|n| n.trim().to_owned()).collect();
            let mut seen = foldhash::HashSet::default();
            if let Some(name) = header.filled().find(|name| !seen.insert(*name)) {
                let line = Lines::default().at(text, header.start);
                return Err(format!(
                    "line {line}: the header has {} twice; set headers to name the columns, and header_line = {line} if this line is a header",
                    excerpt(name)
                ));
            }
        }
        Ok(dialect)
    }
}

fn opens_fence(line: &str) -> bool {
    let language = line.trim().strip_prefix("```");
    language.is_some_and(|it| {
        it.trim_start_matches('`')
            .chars()
            .all(char::is_alphanumeric)
    })
}

/// What lies inside a Markdown fence that is around the whole text, or else all of it.
pub fn fenced(text: &str) -> Range<usize> {
    let (blank, whole) = (text.len() - text.trim_start().len(), text.trim());
    let inside = || {
        let (first, last) = (whole.find(['\r', '\n'])?, whole.rfind(['\r', '\n'])? + 1);
        let closing = whole[last..].trim_start();
        let closes = closing.len() >= 3 && closing.bytes().all(|byte| byte == b'`');
        (opens_fence(&whole[..first]) && closes).then_some(blank + first..blank + last)
    };
    inside().unwrap_or(0..text.len())
}

fn refuse_other_formats(text: &str) -> Result<(), String> {
    let start: String = text.trim_start().chars().take(256).collect();
    let start = start.to_ascii_lowercase();
    let opens = |marks: &[&str]| marks.iter().any(|mark| start.starts_with(mark));
    let bare: String = start.split_whitespace().collect();
    let what = if start.is_empty() {
        "empty"
    } else if opens(&["<!doctype", "<html", "<?xml", "<head", "<body", "<!--"]) {
        "HTML or XML, not CSV"
    } else if bare.starts_with("{\"") || bare.starts_with("[{") {
        "JSON, not CSV"
    } else if opens(&["pk\x03\x04"]) {
        "a zip file or a workbook, not CSV"
    } else if start.matches('\0').count() > 2 {
        "not text; if it is UTF-16 with no byte order mark, set encoding"
    } else {
        return Ok(());
    };
    Err(format!("the feed is {what}"))
}

/// The delimiter in a first line such as `sep=;`, and where that line ends.
fn excel_separator(text: &str) -> Option<(u8, usize)> {
    let rest = text.trim_start();
    let length = rest.find(['\r', '\n']).unwrap_or(rest.len());
    let (key, value) = rest[..length].trim_matches('"').split_at_checked(4)?;
    let delimiter = *value.as_bytes().first()?;
    let is_alone = value.bytes().all(|b| b == delimiter || b == b'"');
    (key.eq_ignore_ascii_case("sep=") && delimiter.is_ascii() && is_alone)
        .then_some((delimiter, text.len() - rest.len() + length))
}

fn start_of_line(text: &str, line: usize) -> Option<usize> {
    let ends = text.match_indices(['\r', '\n']);
    let ends = ends.filter(|(at, _)| !text[*at..].starts_with("\r\n"));
    let mut starts = std::iter::once(0).chain(ends.map(|(at, _)| at + 1));
    starts.nth(line.checked_sub(1)?)
}
