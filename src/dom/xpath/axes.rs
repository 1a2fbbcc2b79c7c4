//! Walks one axis from one node.
//!
//! A plain walk is cheapest for the usual query, but walking far from each of many nodes is
//! quadratic. So a run counts the nodes it passes, and once that is several times the document,
//! a step lists its matches once and looks up each node's share by binary search.

use std::cell::{Cell, OnceCell, RefCell};
use std::ops::Range;
use std::sync::Arc;

use foldhash::HashMap;

use super::eval::{Context, Evaluator};
use super::plan::{Axis, Space, Step, Test};
use crate::dom::scan;
use crate::dom::tags::{self, Tag};
use crate::dom::tree::{Document, Id, Span};
use crate::dom::view::Node;

/// Is given each node found, and returns the first id that it has no more use for.
pub type Visit<'v> = &'v mut dyn FnMut(Node) -> Id;
pub const STOP: Id = 0;
pub const ALL: Id = Id::MAX;

/// Visits `nodes` for as long as the visitor has a use for them.
pub fn give(mut nodes: impl Iterator<Item = Node>, visit: Visit) {
    let mut bound = ALL;
    nodes.all(|node| {
        node.id() < bound && {
            bound = bound.min(visit(node));
            bound != STOP
        }
    });
}

/// The matches of a step, by its address, among the children of a node or in the whole document.
type Lists = HashMap<(usize, Option<Id>), Arc<[Id]>>;

pub struct Indexes {
    /// How many more nodes may be passed by plain walking.
    allowance: Cell<usize>,
    lists: OnceCell<RefCell<Lists>>,
}

impl Indexes {
    pub fn new(doc: &Document) -> Self {
        Self {
            allowance: Cell::new(Self::allowance(doc)),
            lists: OnceCell::new(),
        }
    }

    pub fn allowance(doc: &Document) -> usize {
        4 * doc.len() as usize
    }

    /// How much of it has been used.
    pub fn walked(&self, doc: &Document) -> usize {
        Self::allowance(doc) - self.allowance.get()
    }

    #[inline(always)]
    pub(super) fn is_spent(&self) -> bool {
        self.allowance.get() == 0
    }

    #[inline(always)]
    fn charge(&self, nodes: Id) {
        let left = self.allowance.get().saturating_sub(nodes as usize);
        self.allowance.set(left);
    }
}

impl<'a> Evaluator<'a> {
    /// Visits, in the axis's order, the nodes that pass the step's test and filters.
    pub(super) fn walk(&self, step: &'a Step, from: Node, visit: Visit) {
        let (doc, id) = (self.view.doc, from.id());
        match step.axis {
            Axis::Attribute | Axis::Namespace if !doc.is_element(from) => return,
            Axis::Attribute => return self.walk_attributes(step, id, visit),
            Axis::Namespace => return self.walk_namespaces(step, id, visit),
            _ => {}
        }
        if let Some(listed) = self.listed(step, from) {
            return match step.axis.is_reverse() {
                true => give(listed.rev(), visit),
                false => give(listed, visit),
            };
        }
        let Some(wanted) = self.tags_for(&step.test) else {
            return;
        };
        if from.is_whole() {
            return self.walk_tree(step, wanted, from, visit);
        }
        // An attribute or namespace has a parent, and no children or siblings.
        let includes_self = matches!(
            step.axis,
            Axis::Itself | Axis::AncestorOrSelf | Axis::DescendantOrSelf
        );
        let is_found = includes_self && matches!(step.test, Test::Node) && self.passes(step, from);
        if is_found && visit(from) == STOP {
            return;
        }
        if step.axis.is_reverse() && step.axis != Axis::PrecedingSibling
            || step.axis == Axis::Following
        {
            self.walk_tree(step, wanted, from, visit);
        }
    }

    fn walk_tree(&self, step: &'a Step, wanted: Tags, from: Node, visit: Visit) {
        let (doc, id) = (self.view.doc, from.id());
        // Every node below an ancestor comes back to it, so its filters are worth remembering.
        let known = (self.indexes.is_spent()
            && matches!(
                step.axis,
                Axis::Ancestor | Axis::AncestorOrSelf | Axis::Parent
            )
            && !step.filters.is_empty())
        .then(|| self.matches(step, None));
        let mut go_on = |at: Id| {
            self.indexes.charge(1);
            let found = match &known {
                Some(known) => known.binary_search(&at).is_ok(),
                None => wanted.has(doc.tag(at)) && self.accepts(step, at),
            };
            !found || visit(Node::new(at)) != STOP
        };
        let up = |&at: &Id| (at != 0).then(|| doc.parent(at));
        let parent = if from.is_whole() { up(&id) } else { Some(id) };
        match step.axis {
            Axis::Itself => _ = go_on(id),
            Axis::Parent => _ = parent.map(go_on),
            Axis::Ancestor => _ = std::iter::successors(parent, up).all(go_on),
            Axis::AncestorOrSelf => _ = std::iter::successors(Some(id), up).all(go_on),
            Axis::PrecedingSibling => {
                let mut at = id;
                while let Some(before) = doc.previous_sibling(at).filter(|&at| go_on(at)) {
                    at = before;
                }
            }
            Axis::Preceding => _ = (1..id).rev().filter(|&at| doc.end(at) <= id).all(go_on),
            Axis::Child => self.children(step, wanted, id, id + 1, visit),
            Axis::FollowingSibling => {
                self.children(step, wanted, doc.parent(id), doc.end(id), visit)
            }
            _ => self.scan(step, wanted, self.range(step.axis, from), visit),
        }
    }

    /// The ids among which an axis lies, other than those that go upwards.
    fn range(&self, axis: Axis, from: Node) -> Range<Id> {
        let (doc, id) = (self.view.doc, from.id());
        match axis {
            Axis::Child | Axis::Descendant => id + 1..doc.end(id),
            Axis::DescendantOrSelf => id..doc.end(id),
            Axis::Following if from.is_whole() => doc.end(id)..doc.len(),
            Axis::Following => id + 1..doc.len(),
            Axis::FollowingSibling => doc.end(id)..doc.end(doc.parent(id)),
            _ => 0..id,
        }
    }

    /// Visits the matches among all the nodes in `range`.
    fn scan(&self, step: &'a Step, wanted: Tags, range: Range<Id>, visit: Visit) {
        /// Below this many nodes, searching the page's text for a clue is not worth starting.
        const MANY: usize = 64;
        let doc = self.view.doc;
        let is_search = range.len() > MANY && !step.filters.is_empty();
        if is_search && let Some(candidates) = self.candidates(step, range.clone()) {
            let mut passed = 0;
            give(candidates.map(Node::new), &mut |node| {
                passed += 1;
                let is_found = wanted.has(doc.tag(node.id())) && self.accepts(step, node.id());
                if is_found { visit(node) } else { ALL }
            });
            doc.count_search(passed);
            return self.indexes.charge(passed);
        }
        let clue = (step.clue()).filter(|_| is_search && doc.spells_words_plainly());
        // A stretch of the page in which no tag can pass the step's first filter.
        let mut clear = Span::IMPLIED;
        let Range {
            start: mut at,
            mut end,
        } = range;
        while at < end {
            let ahead = at as usize..end as usize;
            let tags = &doc.tags[ahead.clone()];
            let skipped = match clue {
                None => scan::find_tag(tags, wanted.first, wanted.width),
                Some(_) => (tags.iter().zip(&doc.slots[ahead]))
                    .position(|(&tag, slot)| !clear.covers(slot.span) & wanted.has(tag)),
            };
            let Some(skipped) = skipped else {
                at = end;
                break;
            };
            at += skipped as Id;
            let is_clear = clue.is_some_and(|clue| {
                clear = doc.without(clue, doc.span(at).start);
                clear.covers(doc.span(at))
            });
            if !is_clear && self.accepts(step, at) {
                end = end.min(visit(Node::new(at)));
            }
            at += 1;
        }
        if is_search {
            doc.count_search(at - range.start);
        }
        self.indexes.charge(at - range.start);
    }

    /// Visits the matches among `parent`'s children from `at` on. A child step passes through a
    /// `tbody` that the page did not have, so that `table/tr` works as it does in Scrapy.
    fn children(&self, step: &'a Step, wanted: Tags, parent: Id, mut at: Id, visit: Visit) {
        let doc = self.view.doc;
        let rows = step.axis == Axis::Child && wanted == Tags::one(tags::TR);
        let mut end = doc.end(parent);
        let mut passed = 0;
        while at < end {
            let tag = doc.tag(at);
            if wanted.has(tag) && self.accepts(step, at) {
                end = end.min(visit(Node::new(at)));
            }
            let see_through = rows && tag == tags::TBODY && doc.span(at) == Span::IMPLIED;
            at = if see_through { at + 1 } else { doc.end(at) };
            passed += 1;
        }
        self.indexes.charge(passed);
    }

    /// Once plain walking has cost too much: the step's matches in document order, and the part
    /// of them on the axis from `from`. For `preceding` that part still includes the ancestors.
    #[inline]
    pub(super) fn indexed(&self, step: &'a Step, from: Node) -> Option<(Arc<[Id]>, Range<usize>)> {
        if !self.indexes.is_spent() || !from.is_whole() {
            return None;
        }
        self.index(step, from)
    }

    /// The nodes of that part that are on the axis.
    #[inline]
    pub(super) fn listed(
        &self,
        step: &'a Step,
        from: Node,
    ) -> Option<impl DoubleEndedIterator<Item = Node> + use<'a>> {
        let (list, range) = self.indexed(step, from)?;
        let doc = self.view.doc;
        let is_on_axis = move |&id: &Id| step.axis != Axis::Preceding || doc.end(id) <= from.id();
        let ids = range.map(move |at| list[at]);
        Some(ids.filter(is_on_axis).map(Node::new))
    }

    fn index(&self, step: &'a Step, from: Node) -> Option<(Arc<[Id]>, Range<usize>)> {
        /// Among fewer nodes than this a walk is quicker than a look-up.
        const FEW: Id = 32;
        let doc = self.view.doc;
        let parent = match step.axis {
            Axis::Child => Some(from.id()),
            Axis::FollowingSibling | Axis::PrecedingSibling => Some(doc.parent(from.id())),
            Axis::Descendant | Axis::DescendantOrSelf | Axis::Following | Axis::Preceding => None,
            _ => return None,
        };
        if parent.is_some_and(|parent| doc.end(parent) - parent < FEW) {
            return None;
        }
        let list = self.matches(step, parent);
        let Range { start, end } = self.range(step.axis, from);
        let place = |id: Id| list.partition_point(|&found| found < id);
        let range = place(start)..place(end);
        Some((list, range))
    }

    /// The nodes that pass a step's test and filters, among `parent`'s children or everywhere.
    fn matches(&self, step: &'a Step, parent: Option<Id>) -> Arc<[Id]> {
        let doc = self.view.doc;
        let key = (std::ptr::from_ref(step).addr(), parent);
        let lists = self.indexes.lists.get_or_init(RefCell::default);
        if let Some(known) = lists.borrow().get(&key) {
            return Arc::clone(known);
        }
        let mut list = Vec::new();
        let mut add = |node: Node| {
            list.push(node.id());
            ALL
        };
        match (self.tags_for(&step.test), parent) {
            (Some(wanted), Some(id)) => self.children(step, wanted, id, id + 1, &mut add),
            (Some(wanted), None) => self.scan(step, wanted, 0..doc.len(), &mut add),
            (None, _) => {}
        }
        Arc::clone(lists.borrow_mut().entry(key).or_insert(list.into()))
    }

    /// The tags that can pass a test, or `None` if the document has no such name.
    #[inline]
    fn tags_for(&self, test: &Test) -> Option<Tags> {
        let doc = self.view.doc;
        Some(match test {
            Test::Node => Tags::between(0, Tag::MAX),
            Test::Text => Tags::between(tags::TEXT, tags::RAW_TEXT),
            Test::Comment => Tags::one(tags::COMMENT),
            Test::Instruction(_) => Tags::one(tags::INSTRUCTION),
            Test::Any(_) => Tags::between(tags::DOCUMENT + 1, Tag::MAX),
            Test::Name(name) if doc.is_xml() => Tags::one(doc.names.get(&name.local)?),
            Test::Name(name) => Tags::one(name.known.or_else(|| doc.names.get(&name.lower))?),
        })
    }

    /// Whether a node whose tag is right passes the rest of the step's test, and its filters.
    #[inline(always)]
    fn accepts(&self, step: &'a Step, id: Id) -> bool {
        let uri = || self.view.namespaces.map_or("", |all| &all.of(id).uri);
        let named = match &step.test {
            Test::Name(name) => match name.space {
                Space::None => self.view.namespaces.is_none_or(|all| all.is_bare(id)),
                Space::Any => true,
                Space::Prefix(prefix) => uri() == self.uris[prefix],
            },
            Test::Any(Some(prefix)) => uri() == self.uris[*prefix],
            Test::Instruction(Some(target)) => self.view.name(Node::new(id)).local == **target,
            _ => true,
        };
        named && self.view.has(id) && self.passes(step, Node::new(id))
    }

    #[inline(always)]
    fn passes(&self, step: &'a Step, node: Node) -> bool {
        let cx = Context::at(node);
        step.filters.iter().all(|filter| self.boolean(filter, cx))
    }

    fn walk_attributes(&self, step: &'a Step, element: Id, visit: Visit) {
        let mut go_on = |node| !self.passes(step, node) || visit(node) != STOP;
        let (space, local) = match &step.test {
            Test::Name(name) if name.space == Space::None => {
                let attr = self.view.attr(element, &name.local);
                attr.map(|attr| go_on(Node::attribute(element, &attr)));
                return;
            }
            Test::Name(name) if self.view.doc.is_xml() => (name.space, Some(&name.local)),
            Test::Name(name) => (name.space, Some(&name.lower)),
            Test::Node | Test::Any(None) => (Space::Any, None),
            Test::Any(Some(prefix)) => (Space::Prefix(*prefix), None),
            _ => return,
        };
        let attrs = self.view.attrs(element).filter(|attr| {
            let name = self.view.attr_name(element, attr);
            local.is_none_or(|local| name.local == **local)
                && !matches!(space, Space::Prefix(prefix) if name.uri != self.uris[prefix])
        });
        attrs.map(|attr| Node::attribute(element, &attr)).all(go_on);
    }

    fn walk_namespaces(&self, step: &'a Step, element: Id, visit: Visit) {
        for (index, (prefix, _)) in self.view.namespaces_at(element).into_iter().enumerate() {
            let node = Node::namespace(element, index);
            let named = match &step.test {
                Test::Name(name) => *name.local == *prefix,
                test => matches!(test, Test::Node | Test::Any(None)),
            };
            if named && self.passes(step, node) && visit(node) == STOP {
                return;
            }
        }
    }
}

/// A range of tags that is tested with one comparison.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Tags {
    first: Tag,
    width: Tag,
}

impl Tags {
    fn one(tag: Tag) -> Self {
        Self::between(tag, tag)
    }

    fn between(first: Tag, last: Tag) -> Self {
        Self {
            first,
            width: last - first,
        }
    }

    #[inline(always)]
    fn has(self, tag: Tag) -> bool {
        tag.wrapping_sub(self.first) <= self.width
    }
}
