//! Takes a value out of a longer text, by what stands on either side of it.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::layout::is_default;
use super::values::numbers;

/// Longer surroundings are unlikely to come again whole.
const LONGEST_CONTEXT: usize = 80;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Cut {
    /// A number, by the word or sign on each side, and its place among the text's numbers.
    Number {
        before: String,
        after: String,
        at: usize,
        of: usize,
    },
    Text {
        #[serde(default, skip_serializing_if = "is_default")]
        before: Edge,
        #[serde(default, skip_serializing_if = "is_default")]
        after: Edge,
    },
}

/// One side of a value. By default it is the end of the text.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Edge {
    /// All that the sample had there.
    #[serde(skip_serializing_if = "is_default")]
    whole: String,
    /// What to look for where the rest differs, and how many of it to pass first.
    mark: String,
    #[serde(skip_serializing_if = "is_default")]
    skip: usize,
}

fn last_token(text: &str) -> &str {
    let text = text.trim_end();
    let is_word = text.ends_with(char::is_alphabetic);
    let rest = text.trim_end_matches(|c: char| is_same_token(c, is_word));
    &text[rest.len()..]
}

fn first_token(text: &str) -> &str {
    let text = text.trim_start();
    let is_word = text.starts_with(char::is_alphabetic);
    let rest = text.trim_start_matches(|c: char| is_same_token(c, is_word));
    &text[..text.len() - rest.len()]
}

fn is_same_token(c: char, is_word: bool) -> bool {
    c != ' ' && !c.is_numeric() && c.is_alphabetic() == is_word
}

/// The words and colon that end a text, as in `Pages: `.
fn label_ending(text: &str) -> Option<&str> {
    let words = text.trim_end().strip_suffix([':', '：'])?.trim_end();
    let rest = words.trim_end_matches(|c: char| c.is_alphabetic() || c == ' ');
    let label = match rest.is_empty() || !words.ends_with(char::is_alphabetic) {
        true => words,
        // The words before the last may be the value of the label before.
        false => last_token(words),
    };
    let is_label = label.contains(char::is_alphabetic) && label.len() <= 40;
    is_label.then(|| text[words.len() - label.len()..].trim_end())
}

/// What comes before a number: its label if it has one, else the nearest word or sign.
fn lead(before: &str) -> &str {
    let bare = before.trim_end_matches(|c: char| !c.is_alphanumeric() && !":：".contains(c));
    label_ending(bare).unwrap_or_else(|| last_token(before))
}

impl Cut {
    /// The cut that gives this part of the text. `is_data` knows the words of other values.
    pub fn learn(text: &str, part: Range<usize>, is_data: &dyn Fn(&str) -> bool) -> Option<Cut> {
        let (before, value, after) = (&text[..part.start], &text[part.clone()], &text[part.end..]);
        let all: Vec<_> = numbers(text).collect();
        // A version such as 1.3.24 is a name, and the next may be 1.4b1.
        let mut groups = value.split('.').skip(1);
        let is_version = groups.clone().count() > 1 && groups.any(|it| it.len() < 3);
        let cut = match all.iter().position(|number| *number == part && !is_version) {
            Some(at) => {
                let fixed = |token: &str| if is_data(token) { "" } else { token }.to_owned();
                Cut::Number {
                    before: fixed(lead(before)),
                    after: fixed(first_token(after)),
                    at,
                    of: all.len(),
                }
            }
            None => Cut::Text {
                before: Edge::before(before, is_data),
                after: Edge::after(value, after, is_data),
            },
        };
        (cut.apply(text) == Some(value)).then_some(cut)
    }

    /// The label that a text must have, if there is one.
    pub fn label(&self) -> Option<&str> {
        match self {
            Cut::Number { before, .. } => label_ending(before),
            Cut::Text { before, .. } => label_ending(&before.mark),
        }
    }

    /// How likely it is to go wrong on another page.
    pub fn frailty(&self) -> f32 {
        let of_edge = |edge: &Edge| match edge.mark.as_str() {
            "" => 0.0,
            " " => 6.0,
            _ => 1.0 + edge.skip as f32 + if edge.whole.is_empty() { 1.5 } else { 0.0 },
        };
        match self {
            Cut::Number { of, .. } => 0.4 * (*of).min(8) as f32,
            Cut::Text { after, .. } if self.label().is_some() => 0.2 + of_edge(after) * 1.5,
            Cut::Text { before, after } => 0.7 + of_edge(before) + of_edge(after),
        }
    }

    pub fn apply<'t>(&self, text: &'t str) -> Option<&'t str> {
        match self {
            Cut::Text { before, after } => {
                let rest = match text.strip_prefix(&before.whole) {
                    Some(rest) if !before.whole.is_empty() || before.mark.is_empty() => rest,
                    _ => &text[before.find(text)? + before.mark.len()..],
                };
                let value = match rest.strip_suffix(&after.whole) {
                    Some(value) if !after.whole.is_empty() || after.mark.is_empty() => value,
                    _ => after.find(rest).map_or(rest, |end| &rest[..end]),
                };
                Some(value.trim())
            }
            Cut::Number {
                before,
                after,
                at,
                of,
            } => {
                let is_word = |token: &str| token.contains(char::is_alphabetic);
                let agrees = |own: &str, other: &str| {
                    let singular = |word: &str| word.trim_end_matches('s').to_lowercase();
                    let weight = if is_word(own) { 4 } else { 2 };
                    weight * u8::from(own == other || singular(own) == singular(other))
                };
                let all: Vec<_> = numbers(text).collect();
                let scored = all.iter().enumerate().rev().filter_map(|(index, number)| {
                    let leads = agrees(before, lead(&text[..number.start]));
                    let trails = agrees(after, first_token(&text[number.end..]));
                    let is_placed = index == *at && all.len() == *of;
                    let fits = match (self.label(), is_word(before) || is_word(after)) {
                        (Some(_), _) => leads > 0,
                        (None, true) => leads.max(trails) == 4,
                        (None, false) if before.is_empty() => trails > 0 || is_placed,
                        // A sign such as that of a currency may change, but not to a word.
                        (None, false) => {
                            let other = lead(&text[..number.start]);
                            let is_sign = !other.is_empty() && text[..number.start].trim() == other;
                            leads > 0 || (is_placed && is_sign && !is_word(other))
                        }
                    };
                    fits.then_some((leads + trails + u8::from(is_placed), number))
                });
                let best = scored.max_by_key(|scored| scored.0)?;
                Some(&text[best.1.clone()])
            }
        }
    }
}

impl Edge {
    fn new(whole: &str, mark: &str, passed: &str) -> Edge {
        Edge {
            whole: if whole.len() <= LONGEST_CONTEXT {
                whole
            } else {
                ""
            }
            .into(),
            mark: mark.into(),
            skip: passed.matches(mark).count(),
        }
    }

    fn before(text: &str, is_data: &dyn Fn(&str) -> bool) -> Edge {
        if text.is_empty() {
            return Edge::default();
        }
        let token = last_token(text);
        let start = text.trim_end().len() - token.len();
        let is_name = start > 0 && token.starts_with(char::is_uppercase);
        let start = match label_ending(text) {
            Some(label) => text.trim_end().len() - label.len(),
            None if text.ends_with(' ') && (is_name || is_data(token)) => text.len() - 1,
            // The space before it keeps it from matching inside a word.
            None if !token.is_empty() && text[..start].ends_with(' ') => start - 1,
            None if start == text.len() => text.floor_char_boundary(start - 1),
            None => start,
        };
        Edge::new(text, &text[start..], &text[..start])
    }

    fn after(value: &str, text: &str, is_data: &dyn Fn(&str) -> bool) -> Edge {
        if text.is_empty() {
            return Edge::default();
        }
        let token = first_token(text);
        let end = text.len() - text.trim_start().len() + token.len();
        let is_label = text[end..].starts_with(':');
        let is_name = !is_label && end < text.len() && token.starts_with(char::is_uppercase);
        let end = match text.starts_with(' ') && (is_name || is_data(token)) {
            true => 1,
            false if !token.is_empty() && text[end..].starts_with(' ') => end + 1,
            false => text.ceil_char_boundary(end.max(1)),
        };
        Edge::new(text, &text[..end], value)
    }

    fn find(&self, text: &str) -> Option<usize> {
        let mut found = text.match_indices(&self.mark);
        found.nth(self.skip).map(|found| found.0)
    }
}
