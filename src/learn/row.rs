//! Tells a value from neighbours that have the same markup.
//!
//! A position alone would give the next value whenever one is missing. So the texts of all the
//! matches are lined up with the sample's by their looks, and a doubt gives nothing.

use serde::{Deserialize, Serialize};

use super::values::is_currency;

/// The most texts in a row, and the characters kept of each.
pub const LONGEST: usize = 24;
pub const SHOWN: usize = 48;

const CURRENCIES: [&str; 11] = [
    "USD", "EUR", "GBP", "CHF", "JPY", "CAD", "AUD", "SEK", "kr", "zł", "Kč",
];

#[derive(Clone, Serialize, Deserialize)]
pub struct Row {
    pub texts: Vec<String>,
    pub at: usize,
    /// The value ends a list of any length, as in a trail of links.
    #[serde(default, skip_serializing_if = "super::layout::is_default")]
    pub last: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Sort {
    Empty,
    Money,
    Number,
    /// One word with digits in it.
    Code,
    /// A few words with digits among them: a date, a measure.
    Mixed,
    Words,
    Prose,
}

pub fn sort_of(text: &str) -> Sort {
    let count = |test: fn(char) -> bool| text.chars().filter(|c| test(*c)).count();
    let (digits, letters) = (count(char::is_numeric), count(char::is_alphabetic));
    let is_code = |word: &str| CURRENCIES.contains(&word);
    let is_priced = || text.contains(is_currency) || text.split(' ').any(is_code);
    match text.chars().count() {
        0 => Sort::Empty,
        SHOWN.. => Sort::Prose,
        _ if digits == 0 => Sort::Words,
        _ if letters <= 4 && is_priced() => Sort::Money,
        _ if letters == 0 && super::values::numbers(text).count() == 1 => Sort::Number,
        _ if !text.contains(' ') => Sort::Code,
        _ if letters > digits * 8 => Sort::Words,
        _ => Sort::Mixed,
    }
}

struct Looks<'t> {
    text: &'t str,
    sort: Sort,
    /// Each run of letters as `a` and of digits as `9`, with the other signs.
    mask: String,
    label: Option<&'t str>,
}

impl<'t> Looks<'t> {
    fn of(text: &'t str) -> Looks<'t> {
        let mut mask = String::new();
        for c in text.chars() {
            let c = if c.is_alphabetic() {
                'a'
            } else if c.is_numeric() {
                '9'
            } else {
                c
            };
            if !mask.ends_with(c) {
                mask.push(c);
            }
        }
        let sort = sort_of(text);
        let label = text.split_once(": ").map(|parts| parts.0);
        let label = label.filter(|label| label.len() < 20 && sort != Sort::Prose);
        Looks {
            text,
            sort,
            mask,
            label,
        }
    }

    fn letters(&self) -> impl Iterator<Item = char> {
        self.text.chars().filter(|c| c.is_alphabetic())
    }

    /// Above 0 if the two could be the same field. Texts of one sort tie, so chance decides nothing.
    fn fit(&self, other: &Looks) -> i32 {
        use Sort::*;
        if self.label.is_some() && self.label == other.label {
            return 12;
        }
        match (self.sort, other.sort) {
            (Empty, _) | (_, Empty) => 1,
            _ if self.text == other.text => 12,
            (Words, Words) | (Prose, Prose) | (Money, Money) => 8,
            (a, b) if a == b => {
                let same_words = self.letters().eq(other.letters());
                5 + 3 * i32::from(self.mask == other.mask) + 2 * i32::from(same_words)
            }
            (Money, _) | (_, Money) => -9,
            (Words, Prose) | (Prose, Words) => 5,
            (Words | Prose, Mixed) | (Mixed, Words | Prose) => 0,
            _ => -2,
        }
    }
}

impl Row {
    /// Which of a page's matches is the value.
    pub fn pick(&self, found: &[String]) -> Option<usize> {
        let own: Vec<_> = self.texts.iter().map(|text| Looks::of(text)).collect();
        let others: Vec<_> = found.iter().map(|text| Looks::of(text)).collect();
        let (wanted, same_length) = (own.get(self.at)?, own.len() == others.len());
        let fit =
            |a: usize, b: usize| own[a].fit(&others[b]) + 4 * i32::from(same_length && a == b);
        if same_length && (0..own.len()).all(|at| fit(at, at) >= 9) {
            return Some(self.at);
        }
        let is_text = |looks: &Looks| matches!(looks.sort, Sort::Words | Sort::Prose);
        if self.at == 0 && is_text(wanted) && is_text(others.first()?) {
            let is_next = |next: &Looks| next.text == others[0].text && next.text != wanted.text;
            return (!own.iter().any(is_next)).then_some(0);
        }
        // A name may have digits or not, and this one had no neighbour to be mistaken for.
        let is_name = |looks: &Looks| matches!(looks.sort, Sort::Words | Sort::Code);
        if own.len() == 1
            && is_name(wanted)
            && others
                .iter()
                .all(|it| is_name(it) && it.sort == others[0].sort)
        {
            return others.first().map(|_| 0);
        }
        // The best score of the texts before the value with each start of the page's, and so after.
        let size = others.len();
        let ahead = best_scores(self.at, size, fit);
        let behind = best_scores(own.len() - 1 - self.at, size, |a, b| {
            fit(own.len() - 1 - a, size - 1 - b)
        });
        let without = (0..=size).map(|at| ahead[at] + behind[size - at]).max()?;
        let score = |at: usize| ahead[at] + fit(self.at, at) + behind[size - 1 - at];
        let best = (0..size).map(score).max()?;
        let tied: Vec<_> = (0..size).filter(|at| score(*at) == best).collect();
        let is_possible = |at: &usize| best >= without && fit(self.at, *at) > 0;
        match tied[..] {
            [only] if best > without => Some(only),
            [0, ..] if self.at == 0 => Some(0).filter(is_possible),
            [.., last] if self.last && last == size - 1 => Some(last).filter(is_possible),
            _ => None,
        }
    }
}

/// For each count of the page's texts, the best score of pairing them in order with `own` texts.
fn best_scores(own: usize, size: usize, fit: impl Fn(usize, usize) -> i32) -> Vec<i32> {
    let mut scores = vec![0; size + 1];
    for a in 0..own {
        let mut diagonal = 0;
        for b in 0..size {
            let paired = diagonal + fit(a, b);
            diagonal = scores[b + 1];
            scores[b + 1] = paired.max(diagonal).max(scores[b]);
        }
    }
    scores
}
