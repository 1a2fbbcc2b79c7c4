//! Numbers as pages write them: `£7.50`, `1.299,00 €`, `CHF 1'299.-`, `(12 reviews)`.
//!
//! A wrong guess is off by a factor of a thousand, so text that reads in two ways is refused.

/// What stands between groups of digits, besides `.` and `,`.
const GAPS: [char; 6] = [' ', '\u{a0}', '\u{202f}', '\u{2009}', '\'', '’'];

/// Beside these, a comma before three digits marks thousands.
const POINT_CURRENCIES: [char; 5] = ['$', '£', '¥', '₹', '円'];

const MINUS: [char; 2] = ['-', '−'];

/// The one number in the text. `decimal` is its decimal mark, if that is known.
pub fn amount(text: &str, decimal: Option<char>) -> Result<f64, String> {
    let wrong = |why: &str| format!("{:?} {why}", text.chars().take(80).collect::<String>());
    let is_digit = |c: char| c.is_ascii_digit();
    let (Some(mut start), Some(last)) = (text.find(is_digit), text.rfind(is_digit)) else {
        return Err(wrong("has no number"));
    };
    // `.5` has no whole part, but the point of `Rs.500` ends a word.
    if (text[..start].strip_suffix(['.', ','])).is_some_and(|rest| !ends_a_word(rest)) {
        start -= 1;
    }
    let (before, number) = (&text[..start], &text[start..=last]);
    let readings = ['.', ','].map(|mark| {
        let is_possible = decimal.is_none_or(|given| given == mark);
        is_possible.then(|| read(number, mark)).flatten()
    });
    let value = match readings {
        [Some(point), Some(comma)] if point == comma => point,
        [Some(point), Some(_)] if number.contains(',') && text.contains(POINT_CURRENCIES) => point,
        [Some(point), Some(comma)] => {
            return Err(wrong(&format!(
                "may be {point} or {comma}; name the decimal mark, as in netweir.number(text, \",\")"
            )));
        }
        [Some(value), None] | [None, Some(value)] => value,
        [None, None] => return Err(wrong("is not one number")),
    };
    let is_symbol = |c: char| !(c.is_alphanumeric() || c.is_whitespace() || MINUS.contains(&c));
    let sign = before.trim_end_matches(is_symbol).strip_suffix(MINUS);
    let is_negative = sign.is_some_and(|rest| !ends_a_word(rest));
    Ok(if is_negative { -value } else { value })
}

fn ends_a_word(text: &str) -> bool {
    text.ends_with(|c: char| c.is_alphabetic() || c == '.')
}

/// The value, if the text is a well-formed number with this decimal mark.
fn read(number: &str, mark: char) -> Option<f64> {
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
        }
        _ => true,
    };
    let mut parts = groups.iter().chain([&fraction]);
    if !is_grouped || !parts.all(|part| part.bytes().all(|byte| byte.is_ascii_digit())) {
        return None;
    }
    let value: f64 = format!("0{}.{fraction}0", groups.concat()).parse().ok()?;
    value.is_finite().then_some(value)
}
