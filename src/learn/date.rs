//! Finds a date in a text: in digits, or with the month's name in a western European language.

use jiff::civil::{Date, Time};

/// How the names of each month begin.
const MONTHS: [&str; 12] = [
    "jan ene gen",
    "feb fév fev",
    "mar mär maa mrt",
    "apr avr abr",
    "may mai mag mei",
    "jun juin giu",
    "jul juil lug",
    "aug aoû ago",
    "sep set",
    "oct okt ott out",
    "nov",
    "dec déc dez dic",
];

fn month_named(word: &str) -> Option<i16> {
    let is_start = |start: &str| word.starts_with(start);
    let at = MONTHS.iter().position(|all| all.split(' ').any(is_start))?;
    Some(at as i16 + 1)
}

fn runs_in(text: &str) -> impl Iterator<Item = &str> {
    let runs = text.split(|c: char| !c.is_ascii_digit());
    runs.filter(|run| !run.is_empty())
}

/// As `YYYY-MM-DD HH:MM:SS`, in the text's own time zone. In `1.2.2020` the day is first, and in
/// `1/2/2020` only with `day_first`.
pub fn read(text: &str, day_first: bool) -> Option<String> {
    let text = text.to_lowercase();
    let (time, rest) = without_time(&text)?;
    let runs: Vec<&str> = runs_in(&rest).collect();
    let number = |at: usize| {
        runs.get(at)
            .filter(|run| run.len() <= 2)?
            .parse::<i16>()
            .ok()
    };
    let at = runs.iter().position(|run| run.len() == 4)?;
    let before = |back: usize| number(at.checked_sub(back)?);
    // Of the words before the year the last, since a weekday may begin as a month does.
    let lead = &rest[..rest.find(runs[at])?];
    let named = lead
        .rsplit(|c: char| !c.is_alphabetic())
        .take(8)
        .find_map(month_named);
    // A number that words part from a named month's day is none of the date's: `20 likes, May 5`.
    let unworded = lead.rsplit(char::is_alphabetic).next()?;
    let is_adjacent = named.is_none() || runs_in(unworded).nth(1).is_some();
    let is_year_first =
        before(1).is_none() || (rest[lead.len() + 4..].starts_with('-') && lead.ends_with(' '));
    let (month, day) = match (named, before(2).filter(|_| is_adjacent), before(1)) {
        _ if is_year_first && number(at + 1).and(number(at + 2)).is_some() => {
            (number(at + 1)?, number(at + 2)?)
        }
        (_, Some(a), Some(b)) if a > 12 || lead.ends_with('.') => {
            (named.filter(|_| b > 12).unwrap_or(b), a)
        }
        (_, Some(a), Some(b)) if lead.ends_with(['/', '-']) => match day_first && b <= 12 {
            true => (b, a),
            false => (a, b),
        },
        (Some(month), _, day) => (month, day.unwrap_or(1)),
        _ => return None,
    };
    let date = Date::new(runs[at].parse().ok()?, month as i8, day as i8).ok()?;
    Some(format!("{date} {time}"))
}

/// The time of day, or midnight, and the text around it.
fn without_time(text: &str) -> Option<(Time, String)> {
    let is_clock = |c: char| c.is_ascii_digit() || c == ':';
    let colon = text.match_indices(':').map(|found| found.0).find(|&at| {
        text[..at].ends_with(char::is_numeric) && text[at + 1..].starts_with(char::is_numeric)
    });
    let Some(colon) = colon else {
        return Some((Time::midnight(), text.into()));
    };
    let before = text[..colon].trim_end_matches(is_clock);
    let after = text[colon..].trim_start_matches(is_clock);
    let clock = text[before.len()..text.len() - after.len()].trim_matches(':');
    let mut parts = clock.split(':').map(|part| part.parse::<i8>().ok());
    let (hour, minute) = (parts.next()??, parts.next()??);
    let half = after.trim_start().replace('.', "");
    let hour = match half.split(|c: char| !c.is_alphabetic()).next() {
        Some("am") => hour % 12,
        Some("pm") => hour % 12 + 12,
        _ => hour,
    };
    let time = Time::new(hour, minute, parts.next().unwrap_or(Some(0))?, 0).ok()?;
    Some((time, format!("{before} {}", without_offset(after))))
}

/// An offset such as `+0100` after the time would pass for the year.
fn without_offset(text: &str) -> &str {
    let rest = text.trim_start_matches(|c: char| c == ' ' || c.is_ascii_alphabetic());
    let digits = rest
        .strip_prefix(['+', '-'])
        .and_then(|it| it.split_at_checked(4));
    match digits {
        Some((offset, rest)) if offset.parse::<u16>().is_ok_and(|it| it <= 1400) => rest,
        _ => text,
    }
}
