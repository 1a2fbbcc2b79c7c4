//! Steps from node to node, for code that studies a tree instead of querying it.

use std::borrow::Cow;
use std::iter::successors;
use std::ops::Range;

use super::error::QueryError;
use super::query::{Bindings, Hit, Query};
use super::tags;
use super::tree::{Document, Id};
use super::view::{Node, View};

/// An element, text or comment, with its document. Two places are compared within one document.
#[derive(Clone, Copy)]
pub struct Place<'d> {
    doc: &'d Document,
    id: Id,
}

/// A node or, with a string, an attribute of that node or a value worked out from it.
pub type Selected<'d> = (Place<'d>, Option<Cow<'d, str>>);

impl PartialEq for Place<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.id == other.id
    }
}

impl<'d> Place<'d> {
    pub fn root(doc: &'d Document) -> Self {
        let id = doc.root().id();
        Place { doc, id }
    }

    fn at(self, id: Id) -> Self {
        Place { id, ..self }
    }

    fn view(self) -> View<'d> {
        self.doc.view(Node::new(self.id), self.doc.revision())
    }

    /// Its number in document order, up to that of the first node after all that it holds.
    pub fn range(self) -> Range<usize> {
        self.id as usize..self.doc.end(self.id) as usize
    }

    /// Whether `other` is this node or inside it.
    pub fn holds(self, other: Self) -> bool {
        self.range().contains(&(other.id as usize))
    }

    pub fn is_element(self) -> bool {
        tags::is_element(self.doc.tag(self.id))
    }

    /// An element's name. That of any other node is empty.
    pub fn name(self) -> &'d str {
        match self.is_element() {
            true => self.doc.names.name(self.doc.tag(self.id)),
            false => "",
        }
    }

    pub fn is_xml(self) -> bool {
        self.doc.is_xml()
    }

    /// Whether its bare name would not find it.
    pub fn is_namespaced(self) -> bool {
        !self.view().name(Node::new(self.id)).uri.is_empty()
    }

    /// What a text node says.
    pub fn text(self) -> Option<Cow<'d, str>> {
        tags::is_text(self.doc.tag(self.id)).then(|| self.doc.text(self.id))
    }

    /// XPath's string value.
    pub fn string(self) -> Cow<'d, str> {
        self.view().string(Node::new(self.id))
    }

    /// The node as HTML or XML.
    pub fn markup(self) -> Cow<'d, str> {
        self.view().get(Node::new(self.id))
    }

    pub fn attribute(self, name: &str) -> Option<Cow<'d, str>> {
        self.view().attribute(Node::new(self.id), name)
    }

    pub fn attributes(self) -> Vec<(Cow<'d, str>, Cow<'d, str>)> {
        self.view().attributes(Node::new(self.id))
    }

    /// The element around it.
    pub fn parent(self) -> Option<Self> {
        Some(self.at(self.doc.parent(self.id))).filter(|parent| parent.id != 0)
    }

    /// Itself, and then each element around it.
    pub fn upwards(self) -> impl Iterator<Item = Self> + Clone {
        successors(Some(self), |place| place.parent())
    }

    pub fn children(self) -> impl Iterator<Item = Self> {
        let first = self.subtree().nth(1);
        first.into_iter().flat_map(|first| {
            let rest = first.following();
            std::iter::once(first).chain(rest)
        })
    }

    /// Its later siblings.
    pub fn following(self) -> impl Iterator<Item = Self> {
        let next = move |place: &Self| Some(self.at(self.doc.next_sibling(place.id)?));
        successors(next(&self), next)
    }

    /// Its earlier siblings, the nearest first.
    pub fn preceding(self) -> impl Iterator<Item = Self> {
        let next = move |place: &Self| Some(self.at(self.doc.previous_sibling(place.id)?));
        successors(next(&self), next)
    }

    /// Itself and all that it holds, in document order.
    pub fn subtree(self) -> impl Iterator<Item = Self> {
        (self.id..self.doc.end(self.id)).map(move |id| self.at(id))
    }

    /// The innermost node that holds both.
    pub fn shared_with(self, other: Self) -> Self {
        let shared = self.upwards().find(|above| above.holds(other));
        shared.unwrap_or(self)
    }

    /// The results of a query that starts here.
    pub fn select(self, query: &Query) -> Result<Vec<Selected<'d>>, QueryError> {
        let view = self.view();
        let hits = query.hits(&view, Node::new(self.id), Bindings::default())?;
        let selected = hits.into_iter().map(|hit| match hit {
            Hit::Node(node) if node.is_whole() => (self.at(node.id()), None),
            Hit::Node(node) => (self.at(node.id()), Some(view.string(node))),
            Hit::Value(text) => (self, Some(String::from(text).into())),
        });
        Ok(selected.collect())
    }

    /// Whether the query has any result.
    pub fn has(self, query: &Query) -> bool {
        let first = query.first_hit(&self.view(), Node::new(self.id), Bindings::default());
        matches!(first, Ok(Some(_)))
    }
}
