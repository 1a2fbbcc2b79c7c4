//! Numbers to and from text, as libxml2 and Python write them.

/// XPath's whitespace.
pub fn is_space(c: char) -> bool {
    matches!(c, ' ' | '\t' | '\n' | '\r')
}

/// `number(text)`. Like libxml2, and unlike the standard, it accepts an exponent.
pub fn parse(text: &str) -> f64 {
    let text = text.trim_matches(is_space);
    let unsigned = text.strip_prefix('-').unwrap_or(text);
    if !unsigned.starts_with(|c: char| c.is_ascii_digit() || c == '.') {
        return f64::NAN;
    }
    text.parse().unwrap_or(f64::NAN)
}

/// `string(number)`: 15 significant digits, with an exponent if very large or small.
pub fn to_xpath(number: f64) -> String {
    let trimmed = |digits: &str| {
        digits
            .trim_end_matches('0')
            .trim_end_matches('.')
            .to_owned()
    };
    let size = number.abs();
    if number.is_nan() {
        "NaN".to_owned()
    } else if number.is_infinite() {
        (if number > 0.0 {
            "Infinity"
        } else {
            "-Infinity"
        })
        .to_owned()
    } else if number.fract() == 0.0 && size < f64::from(i32::MAX) {
        (number as i32).to_string()
    } else if (1e-5..=1e9).contains(&size) {
        let place = size.log10() as i32;
        let decimals = (if place > 0 { 14 - place } else { 15 - place }) as usize;
        trimmed(&format!("{number:.decimals$}"))
    } else {
        with_c_exponent(&format!("{number:.14e}"), trimmed)
    }
}

/// Python's `str(number)`, which is what parsel gives for a query whose value is a number.
pub fn to_python(number: f64) -> String {
    with_c_exponent(&format!("{number:?}").to_lowercase(), str::to_owned)
}

/// Rewrites Rust's `1e7` as C's `1e+07`.
fn with_c_exponent(text: &str, mantissa: impl Fn(&str) -> String) -> String {
    match text.split_once('e').map(|(m, e)| (m, e.parse::<i32>())) {
        Some((digits, Ok(exponent))) => format!("{}e{exponent:+03}", mantissa(digits)),
        _ => text.to_owned(),
    }
}

/// `round(number)`: halves go up.
pub fn round(number: f64) -> f64 {
    let floor = number.floor();
    (floor + f64::from(number - floor >= 0.5)).copysign(number)
}
