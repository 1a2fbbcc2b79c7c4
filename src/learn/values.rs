//! What is done to a value once it is found: its type, and then its extractors.

use std::ops::Range;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::apply::Source;
use super::layout::is_default;
use super::locale::Locale;
use super::{date, text};
use crate::dom::{Document, Pattern, Place, QueryError};

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Treatment {
    #[serde(rename = "type", skip_serializing_if = "is_default")]
    pub sort: Type,
    #[serde(skip_serializing_if = "is_default")]
    pub pre_text: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub post_text: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub extractors: Vec<Extractor>,
    #[serde(skip_serializing_if = "is_default")]
    pub required: bool,
    /// Items that differ only here are duplicates.
    #[serde(skip_serializing_if = "is_default")]
    pub vary: bool,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Type {
    #[default]
    Text,
    Number,
    Price,
    Url,
    Image,
    Date,
    #[serde(rename = "raw html")]
    RawHtml,
    #[serde(rename = "safe html")]
    SafeHtml,
    Geopoint,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Extractor {
    Type(Type),
    Regex(Regex),
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Regex(String, Box<Pattern>);

impl TryFrom<String> for Regex {
    type Error = QueryError;

    fn try_from(source: String) -> Result<Regex, QueryError> {
        // Alone first, so that an error quotes it as it was written.
        let pattern = Pattern::new(&source).and_then(|_| Pattern::new(&format!("(?s){source}")))?;
        Ok(Regex(source, pattern.into()))
    }
}

impl From<Regex> for String {
    fn from(regex: Regex) -> String {
        regex.0
    }
}

impl Treatment {
    pub(super) fn takes_markup(&self) -> bool {
        matches!(self.sort, Type::RawHtml | Type::SafeHtml)
    }

    /// Whether the user has said how to get the value out of its text.
    pub(super) fn trims(&self) -> bool {
        self.pre_text.is_some() || self.post_text.is_some() || !self.extractors.is_empty()
    }

    pub(super) fn apply(&self, mut text: String, page: Source) -> Option<Value> {
        if let Some(before) = &self.pre_text {
            text = text.split_once(&text::collapse(before))?.1.trim().into();
        }
        if let Some(after) = self.post_text.as_ref().filter(|it| !it.trim().is_empty()) {
            text = text.split_once(&text::collapse(after))?.0.trim().into();
        }
        let (mut text, mut sort) = (self.sort.apply(text, page)?, self.sort);
        for extractor in &self.extractors {
            (text, sort) = match extractor {
                Extractor::Regex(regex) => (regex.1.joined_groups(&text).ok()??, Type::Text),
                Extractor::Type(next) if matches!(sort, Type::RawHtml | Type::SafeHtml) => {
                    let plain = match next {
                        Type::RawHtml | Type::SafeHtml => text,
                        _ => text::of(Place::root(&Document::html(text.into()).ok()?)),
                    };
                    (next.apply(plain, page)?, *next)
                }
                Extractor::Type(next) => (next.apply(text, page)?, *next),
            };
        }
        match sort {
            _ if text.is_empty() => None,
            Type::Number => text.parse().ok().map(Value::Number),
            _ => Some(text.into()),
        }
    }
}

impl Type {
    fn apply(self, text: String, page: Source) -> Option<String> {
        match self {
            Type::Text | Type::RawHtml | Type::Geopoint => Some(text),
            Type::Number => {
                let [only] = &numbers(&text).collect::<Vec<_>>()[..] else {
                    return None;
                };
                let number = &text[only.clone()];
                Some(match text.contains(is_currency) {
                    true => amount(number, page),
                    false => decimal(number),
                })
            }
            Type::Price => {
                let is_priced = |at: &Range<usize>| {
                    text[..at.start].trim_end().ends_with(is_currency)
                        || text[at.end..].trim_start().starts_with(is_currency)
                };
                let priced = numbers(&text).find(is_priced);
                Some(amount(
                    &text[priced.or_else(|| numbers(&text).next())?],
                    page,
                ))
            }
            Type::Url | Type::Image => {
                // An image may be the background in a style.
                let styled = text.split_once("url(").filter(|_| self == Type::Image);
                let inner = styled.and_then(|(_, rest)| rest.split(')').next());
                (page.join)(inner.map_or(&text, |url| url.trim_matches(['"', '\'', ' '])))
            }
            Type::Date => date::read(&text, Locale::of(page.document).puts_day_first()),
            Type::SafeHtml => Some(safe_html(Place::root(&Document::html(text.into()).ok()?))),
        }
    }
}

pub fn is_currency(c: char) -> bool {
    matches!(c, '$' | '¢'..='¥' | '₠'..='₿' | '円' | '元')
}

/// Where the text has numbers, each with its sign and separators.
pub fn numbers(text: &str) -> impl Iterator<Item = Range<usize>> {
    let bytes = text.as_bytes();
    let digits = move |at: usize| {
        let rest = bytes.get(at..).unwrap_or_default();
        rest.iter().take_while(|byte| byte.is_ascii_digit()).count()
    };
    let mut end = 0;
    std::iter::from_fn(move || {
        let mut start = end + bytes[end..].iter().position(u8::is_ascii_digit)?;
        end = start + digits(start);
        let mut may_group = end - start <= 3;
        while let (Some(separator), more @ 1..) = (bytes.get(end), digits(end + 1)) {
            match separator {
                b'.' | b',' => may_group = false,
                b' ' | b'\'' if may_group && more == 3 => {}
                _ => break,
            }
            end += 1 + more;
        }
        for sign in [b'.', b'-'] {
            if matches!(bytes[..start], [it] | [.., b' ' | b'(', it] if it == sign) {
                start -= 1;
            }
        }
        Some(start..end)
    })
}

/// A sum of money. Where the comma is decimal, a lone dot before three digits marks thousands.
fn amount(number: &str, page: Source) -> String {
    let is_open = number.split_once(['.', ',']).is_some_and(|(whole, rest)| {
        rest.len() == 3 && (1..=3).contains(&whole.len()) && whole != "0"
    });
    match is_open && Locale::of(page.document).has_decimal_comma() {
        true => number.replace('.', "").replace(',', "."),
        false => decimal(number),
    }
}

/// A number as JSON writes it. A lone comma before three digits marks thousands.
pub fn decimal(number: &str) -> String {
    let point = number.rfind(['.', ',']).filter(|&at| {
        let (whole, mark) = (&number[..at], &number[at..=at]);
        let is_thousands = mark == "," && number.len() - at == 4 && whole != "0";
        !whole.contains(mark) && (whole.contains(['.', ',', ' ']) || !is_thousands)
    });
    let (whole, fraction) = number.split_at(point.unwrap_or(number.len()));
    let digits: String = whole.chars().filter(char::is_ascii_digit).collect();
    let sign = if whole.starts_with('-') { "-" } else { "" };
    let digits = digits.trim_start_matches('0');
    format!("{sign}{digits:0>1}{}", fraction.replace(',', "."))
}

/// The text with only the tags that give it form, and no attributes.
fn safe_html(root: Place) -> String {
    let (mut html, mut resume) = (String::new(), 0);
    let mut open: Vec<(usize, &str)> = Vec::new();
    for node in root.subtree() {
        let range = node.range();
        while let Some((_, name)) = open.pop_if(|open| open.0 <= range.start) {
            html.extend(["</", name, ">"]);
        }
        let name = match node.name() {
            _ if range.start < resume => continue,
            name if text::is_unseen(name) => {
                resume = range.end;
                continue;
            }
            name if name == "b" || text::is_heading(name) => "strong",
            "i" => "em",
            name @ ("br" | "p" | "big" | "em" | "small" | "strong" | "sub" | "sup" | "ins"
            | "del" | "code" | "kbd" | "samp" | "tt" | "var" | "pre" | "abbr"
            | "address" | "blockquote" | "q" | "cite" | "dfn" | "table" | "tr" | "th"
            | "td" | "tbody" | "ul" | "ol" | "li" | "dl" | "dd" | "dt") => name,
            _ => {
                html += &text::escape(&node.text().unwrap_or_default());
                continue;
            }
        };
        html.extend(["<", name, ">"]);
        open.extend((name != "br").then_some((range.end, name)));
    }
    html.extend(open.iter().rev().flat_map(|open| ["</", open.1, ">"]));
    html.trim().into()
}
