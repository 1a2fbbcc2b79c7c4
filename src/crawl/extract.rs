//! The fields of an `Item`, taken from a page.

use std::borrow::Cow;
use std::sync::Arc;

use serde::Serialize;
use serde::ser::{SerializeMap, Serializer};
use serde_json::Value;
use serde_json::value::RawValue;

use crate::dom::{Pattern, Query, QueryError};
use crate::model::amount;

/// The fields of one `Item` class, in order.
pub struct Shape {
    pub name: String,
    pub fields: Vec<(String, Arc<Field>)>,
}

pub struct Field {
    pub query: Query,
    pub pattern: Option<Pattern>,
    pub all: bool,
    pub strip: bool,
    pub required: bool,
    pub conversion: Conversion,
    /// Stands in for a value that is missing.
    pub default: Value,
}

#[derive(Clone, Copy)]
pub enum Conversion {
    Text,
    Int,
    Float,
    /// A float, as a page writes it for people.
    Amount,
}

#[derive(Serialize)]
#[serde(untagged)]
pub enum Cell {
    Text(String),
    /// As digits, since Python's integers have no bound.
    Int(Box<RawValue>),
    Float(f64),
    List(Vec<Cell>),
}

pub struct Extracted<'s> {
    shape: &'s Shape,
    /// One for each field; `None` where the page has no value.
    pub cells: Vec<Option<Cell>>,
    /// What was wrong with the values that could not be converted. They count as missing.
    pub problems: Vec<String>,
}

impl Shape {
    /// `select` gives the matches of a query: all of them, or only the first if told `false`.
    pub fn extract<'d>(
        &self,
        select: impl Fn(&Query, bool) -> Result<Vec<Cow<'d, str>>, QueryError>,
    ) -> Result<Extracted<'_>, QueryError> {
        let mut problems = Vec::new();
        let mut cells = Vec::with_capacity(self.fields.len());
        for (name, field) in &self.fields {
            let needs_all = field.all || field.strip || field.pattern.is_some();
            let texts = field.refine(select(&field.query, needs_all)?)?;
            let mut converted = texts.into_iter().filter_map(|text| {
                let note = |cause| problems.push(format!("field {}.{name}: {cause}", self.name));
                field.conversion.apply(text).map_err(note).ok()
            });
            cells.push(match field.all {
                true => Some(converted.collect())
                    .filter(|all: &Vec<_>| !all.is_empty())
                    .map(Cell::List),
                false => converted.next(),
            });
        }
        Ok(Extracted {
            shape: self,
            cells,
            problems,
        })
    }
}

impl Field {
    /// Applies `re` and `strip`, and keeps as many texts as the field takes.
    fn refine(&self, matches: Vec<Cow<'_, str>>) -> Result<Vec<String>, QueryError> {
        let mut texts = Vec::new();
        for text in matches {
            let parts = match &self.pattern {
                Some(pattern) => pattern.extract(&text)?,
                None => vec![&*text],
            };
            for part in parts {
                // The whitespace between two tags is a text node too, and never the value meant.
                let part = if self.strip { part.trim() } else { part };
                if !(self.strip && part.is_empty()) {
                    texts.push(part.to_owned());
                    if !self.all {
                        return Ok(texts);
                    }
                }
            }
        }
        Ok(texts)
    }
}

impl Conversion {
    fn apply(self, text: String) -> Result<Cell, String> {
        let wrong = |kind| {
            format!(
                "{:?} is not {kind}",
                text.chars().take(80).collect::<String>()
            )
        };
        match self {
            Self::Text => Ok(Cell::Text(text)),
            Self::Int => whole_number(text.trim())
                .map(Cell::Int)
                .ok_or_else(|| wrong("a whole number")),
            Self::Float => text
                .trim()
                .parse()
                .map(Cell::Float)
                .map_err(|_| wrong("a number; into=netweir.number reads prices")),
            Self::Amount => amount(&text, None).map(Cell::Float),
        }
    }
}

fn whole_number(text: &str) -> Option<Box<RawValue>> {
    // XPath spells a count so. More zeros may be a price's thousands.
    let text = text.strip_suffix(".0").unwrap_or(text);
    let digits = text.strip_prefix(['+', '-']).unwrap_or(text);
    if digits.is_empty() || !digits.bytes().all(|byte| byte.is_ascii_digit()) {
        return None;
    }
    let json = match digits.trim_start_matches('0') {
        "" => "0".to_owned(),
        digits if text.starts_with('-') => format!("-{digits}"),
        digits => digits.to_owned(),
    };
    RawValue::from_string(json).ok()
}

impl Extracted<'_> {
    /// Why there is no item: the first required field that is missing.
    pub fn lack(&self) -> Option<String> {
        let mut fields = self.shape.fields.iter().zip(&self.cells);
        let ((name, _), _) = fields.find(|((_, field), cell)| field.required && cell.is_none())?;
        Some(format!(
            "required field {}.{name} is missing",
            self.shape.name
        ))
    }
}

impl Serialize for Extracted<'_> {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        let mut map = to.serialize_map(Some(self.cells.len()))?;
        for ((name, field), cell) in self.shape.fields.iter().zip(&self.cells) {
            match cell {
                Some(cell) => map.serialize_entry(name, cell)?,
                None => map.serialize_entry(name, &field.default)?,
            }
        }
        map.end()
    }
}
