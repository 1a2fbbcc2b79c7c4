//! A document as it stood at one moment, and the names and values of its nodes.
//!
//! The arena never changes. Dropping an element stamps its subtree with a revision, and a view
//! ignores stamps later than its own, so a result that is worked out late is still the result of
//! when it was asked for. A dropped subtree lives on as a tree of its own: a node is visible if it
//! has the same stamp as the node that the view was taken from.

use std::borrow::Cow;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use super::attrs::{Attr, boolean_name};
use super::entities::{Context, decode};
use super::tags;
use super::tree::{Document, Id};
use super::xml::{MAX_NAMESPACES, Namespaces, declared_prefix};

/// A node of the XPath model. The order of nodes is document order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Node(u64);

/// Which of the nodes that share an arena slot a [`Node`] is.
pub(super) enum Part {
    Whole,
    /// By its place among the element's namespaces.
    Namespace(usize),
    /// By its offset.
    Attribute(u32),
}

impl Node {
    const FIRST_ATTRIBUTE: u32 = MAX_NAMESPACES as u32 + 2;

    #[inline(always)]
    pub(super) fn new(id: Id) -> Self {
        Self(u64::from(id) << 32)
    }

    pub(super) fn attribute(id: Id, attr: &Attr) -> Self {
        Self(Self::new(id).0 | u64::from(Self::FIRST_ATTRIBUTE + attr.offset))
    }

    pub(super) fn namespace(id: Id, index: usize) -> Self {
        Self(Self::new(id).0 | (index as u64 + 1))
    }

    /// The slot of this node or, for an attribute or namespace, of its element.
    #[inline(always)]
    pub(super) fn id(self) -> Id {
        (self.0 >> 32) as Id
    }

    #[inline(always)]
    pub(super) fn is_whole(self) -> bool {
        self.0 as u32 == 0
    }

    #[inline(always)]
    pub(super) fn part(self) -> Part {
        match self.0 as u32 {
            0 => Part::Whole,
            index @ ..Self::FIRST_ATTRIBUTE => Part::Namespace(index as usize - 1),
            offset => Part::Attribute(offset - Self::FIRST_ATTRIBUTE),
        }
    }
}

/// How many edits a document has had.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Revision(u32);

#[derive(Default)]
pub(super) struct Edits {
    count: AtomicU32,
    /// For each node, the revision that dropped it, or 0.
    stamps: OnceLock<Box<[AtomicU32]>>,
    /// The revision that removed the namespaces, or 0.
    plain_since: AtomicU32,
}

impl Document {
    /// The outermost element, where queries start. An empty document has only its document node.
    pub fn root(&self) -> Node {
        let root = self.tags.iter().position(|&tag| tags::is_element(tag));
        Node::new(root.unwrap_or(0) as Id)
    }

    pub fn is_element(&self, node: Node) -> bool {
        node.is_whole() && tags::is_element(self.tag(node.id()))
    }

    /// Whether this is text, an attribute or a namespace, which parsel holds as a plain string.
    pub fn is_string(&self, node: Node) -> bool {
        !node.is_whole() || tags::is_text(self.tag(node.id()))
    }

    pub fn revision(&self) -> Revision {
        Revision(self.edits.count.load(Relaxed))
    }

    /// The tree that `node` was in at `revision`.
    #[inline]
    pub fn view(&self, node: Node, revision: Revision) -> View<'_> {
        let plain_since = self.edits.plain_since.load(Relaxed);
        let mut view = View {
            doc: self,
            stamps: self.edits.stamps.get().map(|stamps| &**stamps),
            revision: revision.0,
            stamp: 0,
            namespaces: (self.namespaces.as_ref())
                .filter(|_| plain_since == 0 || plain_since > revision.0),
        };
        view.stamp = view.stamp_of(node.id());
        view
    }

    /// Takes a node and its subtree out of the tree. Returns false if it has no parent element.
    pub fn drop_node(&self, node: Node) -> bool {
        let (id, view) = (node.id(), self.view(node, self.revision()));
        if self.is_string(node) || self.parent(id) == 0 || !view.sees(self.parent(id)) {
            return false;
        }
        let new = || self.tags.iter().map(|_| AtomicU32::new(0)).collect();
        let stamps = self.edits.stamps.get_or_init(new);
        let revision = self.edits.count.fetch_add(1, Relaxed) + 1;
        for stamp in &stamps[id as usize..self.end(id) as usize] {
            _ = stamp.compare_exchange(view.stamp, revision, Relaxed, Relaxed);
        }
        true
    }

    /// From now on elements and attributes go by their local names.
    pub fn remove_namespaces(&self) {
        let revision = self.edits.count.fetch_add(1, Relaxed) + 1;
        _ = (self.edits.plain_since).compare_exchange(0, revision, Relaxed, Relaxed);
    }
}

#[derive(Clone, Copy)]
pub struct View<'d> {
    pub(super) doc: &'d Document,
    stamps: Option<&'d [AtomicU32]>,
    revision: u32,
    stamp: u32,
    /// `None` in HTML, and once namespaces have been removed.
    pub(super) namespaces: Option<&'d Namespaces>,
}

/// A name in its parts. Those that it lacks are empty.
#[derive(Default)]
pub(super) struct Name<'d> {
    pub prefix: &'d str,
    pub local: Cow<'d, str>,
    pub uri: &'d str,
}

impl<'d> Name<'d> {
    fn plain(local: impl Into<Cow<'d, str>>) -> Self {
        Self {
            local: local.into(),
            ..Self::default()
        }
    }

    pub fn qualified(self) -> Cow<'d, str> {
        match self.prefix {
            "" => self.local,
            prefix => format!("{prefix}:{}", self.local).into(),
        }
    }
}

impl<'d> View<'d> {
    /// Two views of a document that have the same show the same tree.
    pub(super) fn identity(&self) -> (u32, u32) {
        (self.revision, self.stamp)
    }

    #[inline(always)]
    fn stamp_of(&self, id: Id) -> u32 {
        let stamp = self.stamps.map_or(0, |all| all[id as usize].load(Relaxed));
        if stamp > self.revision { 0 } else { stamp }
    }

    #[inline(always)]
    pub(super) fn sees(&self, id: Id) -> bool {
        self.stamps.is_none() || self.stamp_of(id) == self.stamp
    }

    /// Whether queries find this slot. Text that a drop left next to earlier text is part of that.
    #[inline(always)]
    pub(super) fn has(&self, id: Id) -> bool {
        self.stamps.is_none() || self.has_after_drops(id)
    }

    #[cold]
    fn has_after_drops(&self, id: Id) -> bool {
        let is_text = |id| tags::is_text(self.doc.tag(id));
        let before = |&id: &Id| self.doc.previous_sibling(id);
        let mut earlier = std::iter::successors(Some(id), before).skip(1);
        self.sees(id) && !(is_text(id) && earlier.find(|&id| self.sees(id)).is_some_and(is_text))
    }

    /// The node's string value: for an element, all the text inside it.
    pub fn string(&self, node: Node) -> Cow<'d, str> {
        let (doc, id) = (self.doc, node.id());
        match node.part() {
            Part::Attribute(offset) => {
                let attr = doc.attrs(id).at(offset);
                attr.map(|attr| self.value(&attr)).unwrap_or_default()
            }
            Part::Namespace(index) => self.namespaces_at(id)[index].1.into(),
            Part::Whole => match doc.tag(id) {
                tags::TEXT | tags::RAW_TEXT if self.stamps.is_some() => self.join(
                    std::iter::successors(Some(id), |&id| doc.next_sibling(id))
                        .filter(|&id| self.sees(id))
                        .take_while(|&id| tags::is_text(doc.tag(id))),
                ),
                tags::TEXT | tags::RAW_TEXT | tags::COMMENT => doc.text(id),
                tags::INSTRUCTION => self.instruction(id).1.into(),
                _ => self.join(
                    (id + 1..doc.end(id)).filter(|&id| tags::is_text(doc.tag(id)) && self.sees(id)),
                ),
            },
        }
    }

    fn join(&self, texts: impl Iterator<Item = Id>) -> Cow<'d, str> {
        let texts = texts.map(|id| self.doc.text(id));
        let joined = texts.reduce(|all, text| (all.into_owned() + &text).into());
        joined.unwrap_or_default()
    }

    /// A processing instruction's target and data.
    fn instruction(&self, id: Id) -> (String, String) {
        let text = self.doc.text(id);
        let (target, data) = text.split_once(char::is_whitespace).unwrap_or((&text, ""));
        (target.to_owned(), data.trim_start().to_owned())
    }

    pub(super) fn name(&self, node: Node) -> Name<'d> {
        let (doc, id) = (self.doc, node.id());
        match (node.part(), doc.tag(id)) {
            (Part::Attribute(offset), _) => {
                let attr = doc.attrs(id).at(offset);
                attr.map(|attr| self.attr_name(id, &attr))
                    .unwrap_or_default()
            }
            (Part::Namespace(index), _) => Name::plain(self.namespaces_at(id)[index].0),
            (Part::Whole, tags::INSTRUCTION) => Name::plain(self.instruction(id).0),
            (Part::Whole, tag) if tags::is_element(tag) => {
                let declared = self.namespaces.map(|all| all.of(id));
                Name {
                    prefix: declared.map_or("", |declared| &declared.prefix),
                    local: doc.names.name(tag).into(),
                    uri: declared.map_or("", |declared| &declared.uri),
                }
            }
            _ => Name::default(),
        }
    }

    pub(super) fn attr_name(&self, element: Id, attr: &Attr<'d>) -> Name<'d> {
        let Some(all) = &self.doc.namespaces else {
            return Name::plain(tags::html_name(attr.name));
        };
        if let Some((prefix, local)) = attr.name.split_once(':')
            && let Some(declared) = all.in_force(element).find(|one| &*one.prefix == prefix)
        {
            return match self.namespaces {
                None => Name::plain(local),
                Some(_) => Name {
                    prefix,
                    local: local.into(),
                    uri: &declared.uri,
                },
            };
        }
        Name::plain(attr.name)
    }

    #[inline]
    pub(super) fn value(&self, attr: &Attr<'d>) -> Cow<'d, str> {
        match attr.value {
            Some(value) if self.doc.is_xml() => decode(value, Context::XmlAttribute),
            Some(_) => attr.html_value(),
            // As in lxml, a bare `checked` has the value "checked".
            None => boolean_name(attr.name).unwrap_or("").into(),
        }
    }

    /// An element's attributes. Namespace declarations are not among them in XML.
    pub(super) fn attrs(&self, element: Id) -> impl Iterator<Item = Attr<'d>> + use<'d> {
        let xml = self.doc.is_xml();
        let attrs = self.doc.attrs(element).distinct(xml);
        let hidden = match xml && self.namespaces.is_none() {
            true => self.hidden_attrs(element),
            false => Vec::new(),
        };
        attrs.filter(move |attr| {
            !xml || declared_prefix(attr.name).is_none()
                && hidden.binary_search(&attr.offset).is_err()
        })
    }

    /// The offsets of attributes that lost their name to another when namespaces were removed.
    /// As in parsel, the last one that had a prefix keeps it.
    fn hidden_attrs(&self, element: Id) -> Vec<u32> {
        let mut attrs: Vec<Attr> = self.doc.attrs(element).distinct(true).collect();
        attrs.sort_by_key(|attr| attr.name.contains(':'));
        let mut taken = foldhash::HashSet::default();
        let losers = attrs
            .iter()
            .rev()
            .filter(|attr| !taken.insert(self.attr_name(element, attr).local));
        let mut offsets: Vec<u32> = losers.map(|attr| attr.offset).collect();
        offsets.sort_unstable();
        offsets
    }

    /// The attribute with this qualified name.
    #[inline]
    pub(super) fn attr(&self, element: Id, name: &str) -> Option<Attr<'d>> {
        if self.doc.is_xml() {
            self.xml_attr(element, name)
        } else {
            self.doc.attrs(element).html(name)
        }
    }

    fn xml_attr(&self, element: Id, name: &str) -> Option<Attr<'d>> {
        self.attrs(element).find(|attr| match self.namespaces {
            Some(_) => attr.name == name,
            None => self.attr_name(element, attr).local == name,
        })
    }

    /// The value of an attribute of `node`, if that is an element which has it.
    #[inline]
    pub fn attribute(&self, node: Node, name: &str) -> Option<Cow<'d, str>> {
        if !self.doc.is_element(node) {
            return None;
        }
        Some(self.value(&self.attr(node.id(), name)?))
    }

    /// All of a node's attributes, named as in lxml: `{uri}local` if in a namespace.
    pub fn attributes(&self, node: Node) -> Vec<(Cow<'d, str>, Cow<'d, str>)> {
        if !self.doc.is_element(node) {
            return Vec::new();
        }
        let named = |attr| match self.attr_name(node.id(), &attr) {
            Name { uri: "", local, .. } => (local, self.value(&attr)),
            Name { uri, local, .. } => (format!("{{{uri}}}{local}").into(), self.value(&attr)),
        };
        self.attrs(node.id()).map(named).collect()
    }

    /// The prefixes and URIs in force at an element: `xml`, then the rest from the innermost.
    pub(super) fn namespaces_at(&self, element: Id) -> Vec<(&'d str, &'d str)> {
        let mut found = vec![("xml", Namespaces::XML_URI)];
        let mut seen: foldhash::HashSet<&str> = ["xml"].into_iter().collect();
        for declared in self.namespaces.iter().flat_map(|all| all.in_force(element)) {
            if seen.insert(&declared.prefix) && !declared.uri.is_empty() {
                found.push((&declared.prefix, &declared.uri));
            }
        }
        found
    }
}
