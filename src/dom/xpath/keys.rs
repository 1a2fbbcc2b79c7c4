//! Steps that ask for an attribute's value, on a page that has been searched many times.
//!
//! `#id` or `//tr[@id = $id]` for each row is a new query each time, so no run can keep an index for
//! the next. The document keeps one for the attribute instead.

use std::hash::BuildHasher;
use std::ops::Range;
use std::sync::Arc;

use foldhash::fast::RandomState;

use super::eval::{Context, Evaluator, Value};
use super::plan::{Comparison, Expr, Step};
use crate::dom::tree::Id;
use crate::dom::view::{Node, View};

/// The elements that have one attribute, whether or not they have been dropped.
pub struct Keys {
    hasher: RandomState,
    /// The hash of each value and of each word in it, with the element; sorted.
    entries: Vec<(u32, Id)>,
}

impl Keys {
    pub fn of(view: &View, name: &str) -> Self {
        let (hasher, mut entries) = (RandomState::default(), Vec::new());
        for id in 0..view.doc.len() {
            if let Some(value) = view.attribute(Node::new(id), name) {
                let words = value.split_ascii_whitespace().filter(|word| *word != value);
                let keys = words.chain([&*value]);
                entries.extend(keys.map(|key| (hasher.hash_one(key) as u32, id)));
            }
        }
        entries.sort_unstable();
        entries.dedup();
        Self { hasher, entries }
    }

    /// In document order, the elements among `ids` that may have `key` as the value or a word of it.
    pub fn find(
        self: Arc<Self>,
        key: &str,
        ids: Range<Id>,
    ) -> impl ExactSizeIterator<Item = Id> + use<> {
        let hash = self.hasher.hash_one(key) as u32;
        let place = |id| self.entries.partition_point(|entry| *entry < (hash, id));
        (place(ids.start)..place(ids.end)).map(move |at| self.entries[at].1)
    }
}

impl<'a> Evaluator<'a> {
    /// The only nodes among `ids` that can pass the step's filters, if they can be looked up.
    pub(super) fn candidates(
        &self,
        step: &'a Step,
        ids: Range<Id>,
    ) -> Option<impl Iterator<Item = Id> + use<>> {
        let conditions = step.filters.iter().flat_map(|filter| match filter {
            Expr::And(all) => &all[..],
            one => std::slice::from_ref(one),
        });
        let find = |name, key: &str| Some(self.view.keys(name)?.find(key, ids.clone()));
        let found = conditions.filter_map(|condition| match condition {
            Expr::Attribute(test) => find(&*test.name, test.key()?),
            Expr::Compare(Comparison::Equal, sides)
                if let [attribute, variable @ Expr::Variable(_)] = &**sides
                    && let Value::Text(key) = self.value(variable, Context::at(Node::new(0))) =>
            {
                find(attribute.attribute_name()?, &key)
            }
            _ => None,
        });
        found.min_by_key(ExactSizeIterator::len)
    }
}
