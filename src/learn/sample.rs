//! What a user says about a page.

use serde::{Deserialize, Serialize};

use super::layout::{Selector, is_default};
use super::values::Treatment;

#[derive(Clone, Serialize, Deserialize)]
pub struct Sample {
    pub url: String,
    /// The type of its items. Samples of different names each get their turn at a page.
    pub name: Option<String>,
    /// The page, if it is stored and need not be fetched.
    pub html: Option<String>,
    /// A group for one item on the page, or records for many.
    pub given: Given,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Given {
    One(Box<Mark>),
    Many(Vec<Mark>),
    Group(Vec<(String, Given)>),
    /// Each is a group.
    Records(Vec<Given>),
}

/// One value. With neither `value` nor `query` it says that the page lacks the field.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Mark {
    /// As the page shows it.
    pub value: Option<String>,
    /// The value is a number, however the page writes it.
    pub is_number: bool,
    /// Finds the value's element in the sample's page.
    pub query: Option<Selector>,
    pub attribute: Option<String>,
    /// Run `query` on every page, and learn nothing.
    pub exact: bool,
    /// It stands outside the records, and goes to each.
    #[serde(skip_serializing_if = "is_default")]
    pub shared: bool,
    pub treatment: Treatment,
}

impl Sample {
    /// Changes with any edit to the sample.
    pub fn key(&self) -> String {
        let json = serde_json::to_vec(self).expect("a sample is plain data");
        blake3::hash(&json).to_hex()[..16].to_owned()
    }
}

impl Mark {
    pub(super) fn is_absent(&self) -> bool {
        self.value.is_none() && self.query.is_none()
    }
}

impl Given {
    pub(super) fn fields(&self) -> &[(String, Given)] {
        match self {
            Given::Group(fields) => fields,
            _ => &[],
        }
    }

    pub(super) fn field(&self, name: &str) -> Option<&Given> {
        let found = self.fields().iter().find(|field| field.0 == name);
        found.map(|field| &field.1)
    }

    pub(super) fn records(&self) -> &[Given] {
        match self {
            Given::Records(records) => records,
            _ => &[],
        }
    }

    /// Its marks at any depth that point at something.
    pub(super) fn marks(&self) -> Vec<&Mark> {
        let mut marks: Vec<&Mark> = match self {
            Given::One(mark) => vec![mark],
            Given::Many(marks) => marks.iter().collect(),
            Given::Group(fields) => fields.iter().flat_map(|field| field.1.marks()).collect(),
            Given::Records(records) => records.iter().flat_map(Given::marks).collect(),
        };
        marks.retain(|mark| !mark.is_absent());
        marks
    }
}
