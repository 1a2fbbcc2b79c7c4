//! Numbers as pages write them: `£7.50`, `1.299,00 €`, `CHF 1'299.-`, `(12 reviews)`.
//!
//! A wrong guess is off by a factor of a thousand, so text that reads in two ways is refused.

/// What stands between groups of digits, besides `.` and `,`.
const GAPS: [char; 6] = [' ', '\u{a0}', '\u{202f}', '\u{2009}', '\'', '’'];

/// Beside these, a comma before three digits marks thousands.
const POINT_CURRENCIES: [char; 5] = ['$', '£', '¥', '₹', '円'];

const MINUS: [char; 3] = ['-', '−', '–'];

/// They are refused and not applied, since each may be a unit too: `4K`, `24k gold`.
const MULTIPLIERS: &str = "k thousand thousands tsd mil mn mio mln million millions millionen \
                           millones bn mrd billion billions lakh lakhs crore crores тыс млн млрд";

/// A number, as JSON writes it.
#[derive(Clone)]
pub enum Amount {
    /// With the decimal mark that its form shows, if it shows one.
    Sure(String, Option<char>),
    /// What it is with each decimal mark.
    TwoWays { point: String, comma: String },
    /// It has a word such as `million` after it.
    Scaled,
}

/// The one number in the text. `decimal` is its decimal mark, if that is known.
pub fn amount(text: &str, decimal: Option<char>) -> Result<f64, String> {
    let wrong = |why| quoting(text, why);
    let number = match Amount::of(text).map_err(wrong)? {
        Amount::Sure(_, Some(mark)) if decimal.is_some_and(|given| given != mark) => {
            return Err(wrong(NOT_ONE));
        }
        found => found.settled(text, decimal, "netweir.number(text, \",\")")?,
    };
    let number = number.parse().ok().filter(|it: &f64| it.is_finite());
    number.ok_or_else(|| wrong(NOT_ONE))
}

const NOT_ONE: &str = "is not one number";

fn quoting(text: &str, why: &str) -> String {
    format!("{:?} {why}", text.chars().take(80).collect::<String>())
}

impl Amount {
    /// The error completes a sentence about a text that has no number, or several.
    pub fn of(text: &str) -> Result<Amount, &'static str> {
        let is_digit = |c: char| c.is_ascii_digit();
        let ends = text.find(is_digit).zip(text.rfind(is_digit));
        let (mut start, last) = ends.ok_or("has no number")?;
        // `.5` has no whole part, but the point of `Rs.500` ends a word.
        if (text[..start].strip_suffix(['.', ','])).is_some_and(|rest| !ends_a_word(rest)) {
            start -= 1;
        }
        let (before, number) = (&text[..start], &text[start..=last]);
        let after = text[last + 1..].trim_start();
        let is_symbol = |c: char| !(c.is_alphanumeric() || c.is_whitespace() || MINUS.contains(&c));
        let sign = before.trim_end_matches(is_symbol).strip_suffix(MINUS);
        let is_negative = sign.is_some_and(|rest| !ends_a_word(rest));
        let readings = ['.', ','].map(|mark| read(number, mark, is_negative));
        Ok(match readings {
            [None, None] => return Err(NOT_ONE),
            // As in `1½` and `9⁹⁹`.
            _ if after.starts_with(char::is_numeric) => return Err(NOT_ONE),
            _ if is_multiplier(before, after) => Amount::Scaled,
            [Some(point), Some(comma)] if point == comma => Amount::Sure(point, None),
            [Some(point), Some(comma)] => Amount::TwoWays { point, comma },
            [Some(point), None] => Amount::Sure(point, Some('.')),
            [None, Some(comma)] => Amount::Sure(comma, Some(',')),
        })
    }

    /// The number that `text` had. `how` shows the caller's way to name the decimal mark.
    pub fn settled(self, text: &str, decimal: Option<char>, how: &str) -> Result<String, String> {
        let why = match (self, decimal) {
            (Amount::Sure(number, _), _) => return Ok(number),
            (Amount::TwoWays { comma, .. }, Some(',')) => return Ok(comma),
            (Amount::TwoWays { point, .. }, Some(_)) => return Ok(point),
            (Amount::TwoWays { point, .. }, None)
                if !point.contains('.') && text.contains(POINT_CURRENCIES) =>
            {
                return Ok(point);
            }
            (Amount::TwoWays { point, comma }, None) => {
                format!("may be {point} or {comma}; name the decimal mark, as in {how}")
            }
            (Amount::Scaled, _) => {
                "may count thousands or millions; take its digits with a pattern".into()
            }
        };
        Err(quoting(text, &why))
    }
}

fn ends_a_word(text: &str) -> bool {
    text.ends_with(|c: char| c.is_alphabetic() || c == '.')
}

fn is_multiplier(before: &str, after: &str) -> bool {
    match after.split(|c: char| !c.is_alphanumeric()).next() {
        None | Some("") => false,
        Some("M" | "B") => true,
        // Metres, unless it is money.
        Some("m" | "b") => [before, after]
            .iter()
            .any(|side| side.contains(POINT_CURRENCIES) || side.contains('€')),
        Some(word) if word.starts_with(['万', '萬', '億', '亿', '만', '억']) => true,
        Some(word) => (MULTIPLIERS.split(' ')).any(|it| it.eq_ignore_ascii_case(word)),
    }
}

/// The number without its groups, if it is well formed with this decimal mark.
fn read(number: &str, mark: char, is_negative: bool) -> Option<String> {
    let (whole, fraction) = number.split_once(mark).unwrap_or((number, ""));
    let groups: Vec<_> = (whole.split(|c| matches!(c, '.' | ',') || GAPS.contains(&c))).collect();
    let is_grouped = match &groups[..] {
        // India groups in twos above the thousands.
        [first, middle @ .., last] => {
            (1..=3).contains(&first.len())
                && !first.starts_with('0')
                && [2, 3]
                    .iter()
                    .any(|size| middle.iter().all(|group| group.len() == *size))
                && last.len() == 3
                && !(whole.contains(GAPS) && whole.contains(['.', ',']))
        }
        _ => true,
    };
    let mut parts = groups.iter().chain([&fraction]);
    if !is_grouped || !parts.all(|part| part.bytes().all(|byte| byte.is_ascii_digit())) {
        return None;
    }
    let sign = if is_negative { "-" } else { "" };
    let point = if fraction.is_empty() { "" } else { "." };
    let whole = groups.concat();
    let whole = whole.trim_start_matches('0');
    Some(format!("{sign}{whole:0>1}{point}{fraction}"))
}
