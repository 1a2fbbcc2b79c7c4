//! What is done to a value once it is found: its type, and then its extractors.

use std::ops::Range;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::apply::Source;
use super::choose::Example;
use super::layout::is_default;
use super::locale::Locale;
use super::{date, text};
use crate::dom::{Document, Pattern, Place, QueryError};
use crate::model::Amount;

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
    /// These two settle a text that reads in two ways. The user gives them, or the samples show them.
    #[serde(skip_serializing_if = "is_default")]
    pub decimal: Option<char>,
    #[serde(skip_serializing_if = "is_default")]
    pub date_order: Option<DateOrder>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum DateOrder {
    Dmy,
    Mdy,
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

    /// None if the text has no such value. The error is for one that reads in two ways.
    pub(super) fn apply(&self, text: String, page: Source) -> Option<Result<Value, String>> {
        let mut typist = Typist::new(self, page);
        let value = self.steps(text, &mut typist);
        value.map(Ok).or(typist.doubt.map(Err))
    }

    fn steps(&self, mut text: String, typist: &mut Typist) -> Option<Value> {
        if let Some(before) = &self.pre_text {
            text = text.split_once(&text::collapse(before))?.1.trim().into();
        }
        if let Some(after) = self.post_text.as_ref().filter(|it| !it.trim().is_empty()) {
            text = text.split_once(&text::collapse(after))?.0.trim().into();
        }
        let (mut text, mut sort) = (typist.convert(text, self.sort)?, self.sort);
        for extractor in &self.extractors {
            (text, sort) = match extractor {
                Extractor::Regex(regex) => (regex.1.joined_groups(&text).ok()??, Type::Text),
                Extractor::Type(next) if matches!(sort, Type::RawHtml | Type::SafeHtml) => {
                    let plain = match next {
                        Type::RawHtml | Type::SafeHtml => text,
                        _ => text::of(Place::root(&Document::html(text.into()).ok()?)),
                    };
                    (typist.convert(plain, *next)?, *next)
                }
                Extractor::Type(next) => (typist.convert(text, *next)?, *next),
            };
        }
        match sort {
            _ if text.is_empty() => None,
            Type::Number => text.parse().ok().map(Value::Number),
            _ => Some(text.into()),
        }
    }

    fn has_type(&self, sort: Type) -> bool {
        let is_it = |step: &Extractor| matches!(step, Extractor::Type(it) if *it == sort);
        self.sort == sort || self.extractors.iter().any(is_it)
    }

    /// Notes how the site writes this field. `texts` gives what the field finds in an example.
    pub(super) fn learn(&mut self, examples: &[Example], texts: impl Fn(&Example) -> Vec<String>) {
        if self.date_order.is_none() && self.has_type(Type::Date) {
            self.date_order = (examples.iter().flat_map(&texts)).find_map(|it| order_shown(&it));
        }
        if self.decimal.is_some() || !(self.has_type(Type::Number) || self.has_type(Type::Price)) {
            return;
        }
        let mut is_whole = true;
        for example in examples {
            let marks = example.given.marks();
            let numbers = marks.iter().filter(|mark| mark.is_number);
            let numbers: Vec<_> = numbers.filter_map(|mark| mark.value.as_deref()).collect();
            let is_given = |reading: &str| numbers.iter().any(|it| is_equal(it, reading));
            for text in texts(example) {
                let mut typist = Typist::new(self, example.sheet.source);
                self.steps(text, &mut typist);
                self.decimal = match typist.amount {
                    Some(Amount::Sure(_, mark @ Some(_))) => mark,
                    Some(Amount::TwoWays { point, .. }) if is_given(&point) => Some('.'),
                    Some(Amount::TwoWays { comma, .. }) if is_given(&comma) => Some(','),
                    Some(Amount::TwoWays { .. }) => {
                        is_whole = false;
                        continue;
                    }
                    _ => continue,
                };
                return;
            }
        }
        // Then it is a count, and no coordinate or the like that a program wrote.
        let has_comma = |it: &Example| Locale::of(it.sheet.source.document).has_decimal_comma();
        self.decimal = (is_whole && examples.iter().all(has_comma)).then_some(',');
    }
}

/// Gives texts their types, on one page.
struct Typist<'d> {
    page: Source<'d>,
    decimal: Option<char>,
    date_order: Option<DateOrder>,
    /// The last one that it met.
    amount: Option<Amount>,
    /// Why it gave no value, if the text reads in two ways.
    doubt: Option<String>,
}

impl<'d> Typist<'d> {
    fn new(treatment: &Treatment, page: Source<'d>) -> Typist<'d> {
        Typist {
            page,
            decimal: treatment.decimal,
            date_order: treatment.date_order,
            amount: None,
            doubt: None,
        }
    }

    fn convert(&mut self, text: String, to: Type) -> Option<String> {
        match to {
            Type::Text | Type::RawHtml | Type::Geopoint => Some(text),
            Type::Number => self.number(&text, !text.contains(is_unit)),
            Type::Price => self.number(priced_part(&text.replace('’', "'"))?, false),
            Type::Url | Type::Image => {
                // An image may be the background in a style.
                let styled = text.split_once("url(").filter(|_| to == Type::Image);
                let inner = styled.and_then(|(_, rest)| rest.split(')').next());
                (self.page.join)(inner.map_or(&text, |url| url.trim_matches(['"', '\'', ' '])))
            }
            Type::Date => self.date(&text),
            Type::SafeHtml => Some(safe_html(Place::root(&Document::html(text.into()).ok()?))),
        }
    }

    /// `is_bare` says that nothing shows it to be written for people.
    fn number(&mut self, text: &str, is_bare: bool) -> Option<String> {
        let found = match Amount::of(text).ok()? {
            Amount::Sure(number, None) => return Some(number),
            found => self.amount.insert(found).clone(),
        };
        let decimal = match &found {
            Amount::TwoWays { point, .. } => self.decimal.or_else(|| {
                let (locale, has_point) = (Locale::of(self.page.document), point.contains('.'));
                match locale.has_decimal_comma() {
                    _ if locale.language.is_empty() => None,
                    // Programs write a point in any language.
                    true => (!(has_point && is_bare)).then_some(','),
                    // Many sites keep the `lang="en"` of their template.
                    false => (!(has_point && text.contains('€'))).then_some('.'),
                }
            }),
            _ => None,
        };
        let number = found.settled(text.trim(), decimal, r#"Mark(..., decimal=",")"#);
        number.map_err(|why| self.doubt = Some(why)).ok()
    }

    fn date(&mut self, text: &str) -> Option<String> {
        let (day_first, month_first) = (date::read(text, true), date::read(text, false));
        let (Some(one), Some(other)) = (&day_first, &month_first) else {
            return day_first.or(month_first);
        };
        let locale = || Locale::of(self.page.document);
        let puts_day_first = match self.date_order {
            _ if one == other => true,
            Some(order) => order == DateOrder::Dmy,
            None => match locale() {
                // English is written both ways, and only its region tells which.
                it if it.region.is_empty() && matches!(&*it.language, "" | "en") => {
                    self.doubt = Some(format!(
                        r#"{:?} may be {one:.10} or {other:.10}; name the order, as in Mark(..., date_order="dmy")"#,
                        text::shorten(text, 80)
                    ));
                    return None;
                }
                it => it.puts_day_first(),
            },
        };
        if puts_day_first {
            day_first
        } else {
            month_first
        }
    }
}

/// The order of a date in digits whose day is above 12.
fn order_shown(text: &str) -> Option<DateOrder> {
    let date = regex::Regex::new("(?:^|[^0-9])([0-9]{1,2})[/-]([0-9]{1,2})[/-][0-9]{4}");
    let (_, parts) = date.expect("it is valid").captures(text)?.extract();
    match parts.map(|part| part.parse().is_ok_and(|number: u8| number > 12)) {
        [true, false] => Some(DateOrder::Dmy),
        [false, true] => Some(DateOrder::Mdy),
        _ => None,
    }
}

/// The number beside a currency, or else the first, with the text up to its neighbours.
fn priced_part(text: &str) -> Option<&str> {
    let all: Vec<_> = numbers(text).collect();
    let is_priced = |at: &Range<usize>| {
        (text[..at.start].trim_end_matches([' ', '.'])).ends_with(is_currency)
            || text[at.end..].trim_start().starts_with(is_currency)
    };
    let at = all.iter().position(is_priced).unwrap_or(0);
    let own = all.get(at)?;
    let end = all.get(at + 1).map_or(text.len(), |next| next.start);
    let lead = &text[at.checked_sub(1).map_or(0, |last| all[last].end)..own.start];
    // What joins it to the last number, as in `10-20 €`, is no sign.
    let kept = match at {
        0 => lead,
        _ => lead.trim_start_matches(|c: char| !c.is_whitespace() && !is_currency(c)),
    };
    Some(&text[own.start - kept.len()..end])
}

fn is_unit(c: char) -> bool {
    c.is_alphabetic() || is_currency(c)
}

fn is_equal(one: &str, other: &str) -> bool {
    one.parse::<f64>() == other.parse()
}

/// Whether a page that has `written` can mean this number by it.
pub fn may_mean(written: &str, number: &str) -> bool {
    match Amount::of(written) {
        Ok(Amount::Sure(only, _)) => is_equal(&only, number),
        Ok(Amount::TwoWays { point, comma }) => {
            [point, comma].iter().any(|it| is_equal(it, number))
        }
        _ => false,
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
