//! What is learned, in the form in which it is kept.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::cut::Cut;
use super::kind::{Home, Kind};
use super::row::Row;
use super::values::Treatment;
use crate::dom::{Query, QueryError};

/// How to read one kind of page.
#[derive(Clone, Serialize, Deserialize)]
pub struct Layout {
    /// The keys of the samples that it came from.
    pub samples: Vec<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) name: Option<String>,
    pub(super) item: Part,
    pub(super) kind: Kind,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Part {
    Value(Leaf),
    Fields(Vec<Field>),
    Records(Box<Records>),
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Field {
    pub name: String,
    /// It stands once on the page, for all the records.
    #[serde(default, skip_serializing_if = "is_default")]
    pub shared: bool,
    #[serde(flatten)]
    pub part: Part,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Leaf {
    #[serde(default, skip_serializing_if = "is_default")]
    pub many: bool,
    #[serde(flatten)]
    pub treatment: Treatment,
    /// The first that finds something gives the value.
    pub finders: Vec<Finder>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Records {
    /// Finds the first element of each.
    pub heads: Finder,
    /// How many of the elements after that one may belong to it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub siblings: usize,
    /// The text of a first row that names the columns.
    #[serde(default, skip_serializing_if = "is_default")]
    pub heading: Option<String>,
    pub fields: Vec<Field>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Finder {
    #[serde(flatten)]
    pub query: Selector,
    pub by: Basis,
    #[serde(flatten)]
    pub reading: Reading,
    /// Tells the value from the query's other matches.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub among: Option<Row>,
    /// It is not for a page on which this matches.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unless: Option<Selector>,
    #[serde(flatten)]
    pub home: Home,
}

/// What a finder relies on, from the surest.
#[derive(Clone, Copy, PartialEq, PartialOrd, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Basis {
    /// The user's own query.
    Given,
    Label,
    Name,
    /// An element that any page has, such as `h1`.
    Tag,
    Structure,
}

/// How an element gives its text.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Reading {
    #[serde(skip_serializing_if = "is_default")]
    pub attribute: Option<String>,
    /// The attribute is a link, to be made absolute.
    #[serde(skip_serializing_if = "is_default")]
    pub absolute: bool,
    /// Children to leave out, each as `tag` or `tag.class`.
    #[serde(skip_serializing_if = "is_default")]
    pub without: Vec<String>,
    /// The value is an amount, so one that is struck out is passed over.
    #[serde(skip_serializing_if = "is_default")]
    pub amount: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub cut: Option<Cut>,
    /// What stands between the values of a list that is one text.
    #[serde(skip_serializing_if = "is_default")]
    pub split: Option<String>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(try_from = "Written", into = "Written")]
pub struct Selector {
    pub(super) query: Arc<Query>,
    is_css: bool,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Written {
    Css(String),
    Xpath(String),
}

impl Selector {
    pub(super) fn xpath(source: &str) -> Option<Selector> {
        Written::Xpath(source.into()).try_into().ok()
    }

    pub(super) fn source(&self) -> &str {
        self.query.source()
    }
}

impl TryFrom<Written> for Selector {
    type Error = QueryError;

    fn try_from(written: Written) -> Result<Selector, QueryError> {
        let (query, is_css) = match written {
            Written::Css(source) => (Query::css(&source)?.into(), true),
            Written::Xpath(source) => (Query::xpath(&source)?.into(), false),
        };
        Ok(Selector { query, is_css })
    }
}

impl From<Selector> for Written {
    fn from(selector: Selector) -> Written {
        match selector.is_css {
            true => Written::Css(selector.source().into()),
            false => Written::Xpath(selector.source().into()),
        }
    }
}

pub(super) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

impl Finder {
    pub fn new(query: Selector, by: Basis, reading: Reading, home: Home) -> Finder {
        Finder {
            query,
            by,
            reading,
            home,
            among: None,
            unless: None,
        }
    }
}

impl Part {
    pub fn fields(&self) -> &[Field] {
        match self {
            Part::Value(_) => &[],
            Part::Fields(fields) => fields,
            Part::Records(records) => &records.fields,
        }
    }

    pub fn any_leaf(&self, test: fn(&Leaf) -> bool) -> bool {
        match self {
            Part::Value(leaf) => test(leaf),
            _ => self.fields().iter().any(|field| field.part.any_leaf(test)),
        }
    }

    pub fn finds_anything(&self) -> bool {
        self.any_leaf(|leaf| !leaf.finders.is_empty())
    }

    fn describe(&self, path: &str, lines: &mut Vec<(String, String)>) {
        let first = match self {
            Part::Value(leaf) => leaf.finders.first(),
            Part::Fields(_) => None,
            Part::Records(records) => Some(&records.heads),
        };
        if let Some(finder) = first {
            let mut how = finder.query.source().to_owned();
            how.extend(finder.reading.attribute.iter().map(|at| format!("/@{at}")));
            lines.push((path.to_owned(), how));
        }
        for field in self.fields() {
            let dot = if path.is_empty() { "" } else { "." };
            (field.part).describe(&format!("{path}{dot}{}", field.name), lines);
        }
    }
}

impl Layout {
    /// Each field's path and first query. The records of a page have an empty path.
    pub fn queries(&self) -> Vec<(String, String)> {
        let mut lines = Vec::new();
        self.item.describe("", &mut lines);
        lines
    }

    /// Whether a field is marked as one that duplicates may differ in.
    pub fn has_varying_field(&self) -> bool {
        self.item.any_leaf(|leaf| leaf.treatment.vary)
    }

    /// Whether the two describe the same sort of item.
    pub(super) fn is_akin(&self, other: &Layout) -> bool {
        let (own, others) = (self.item.fields(), other.item.fields());
        let is_common = |field: &&Field| others.iter().any(|other| other.name == field.name);
        self.name == other.name
            && std::mem::discriminant(&self.item) == std::mem::discriminant(&other.item)
            && own.iter().filter(is_common).count() * 2 >= own.len().min(others.len())
    }
}
