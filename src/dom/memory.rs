//! What a document keeps from one call to the next, so that a call for each row is not quadratic.
//!
//! A run indexes its steps once it has walked far (`xpath::axes`), but a query from each of many
//! nodes is many short runs. Once such runs have together walked far, each query keeps its indexes.
//! Queries that differ from row to row share indexes of attributes (`xpath::keys`).

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError};

use foldhash::HashMap;

use super::forms::Forms;
use super::tree::Document;
use super::view::{Node, Revision, View};
use super::xpath::{Indexes, Keys};

/// A walk this short is not worth counting.
const SHORT_WALK: usize = 32;
/// Queries may be made anew for each row.
const MOST_KEPT: usize = 64;
/// This many searches of the whole page cost more than indexing an attribute.
const SEARCHES_PER_INDEX: usize = 32;

/// A query's serial number, and the tree that it saw.
type Key = (u64, (u32, u32));

#[derive(Default)]
pub(super) struct Memory {
    /// The nodes that runs from inner nodes have passed.
    walked: AtomicUsize,
    /// The nodes that long searches with a filter have passed.
    searched: AtomicUsize,
    kept: Mutex<Option<Box<Kept>>>,
}

#[derive(Default)]
struct Kept {
    indexes: HashMap<Key, Indexes>,
    /// By the attribute's name, and whether names still had their namespaces.
    keys: Vec<(Box<str>, bool, Arc<Keys>)>,
    forms: Option<(Revision, Arc<Forms>)>,
}

impl Document {
    fn kept<T>(&self, with: impl FnOnce(&mut Kept) -> T) -> T {
        let kept = self.memory.kept.lock();
        let mut kept = kept.unwrap_or_else(PoisonError::into_inner);
        with(kept.get_or_insert_default())
    }

    #[inline]
    fn is_much_walked(&self) -> bool {
        self.memory.walked.load(Relaxed) > Indexes::allowance(self)
    }

    #[inline]
    pub(super) fn count_search(&self, nodes: u32) {
        self.memory.searched.fetch_add(nodes as usize, Relaxed);
    }

    /// Every form. `source` is the text that this was parsed from.
    pub fn forms(&self, source: &str) -> Arc<Forms> {
        let revision = self.revision();
        self.kept(|kept| {
            kept.forms.take_if(|known| known.0 != revision);
            let read = || (revision, Arc::new(self.read_forms(source)));
            kept.forms.get_or_insert_with(read).1.clone()
        })
    }
}

impl View<'_> {
    /// The index of an attribute, once searches have cost as much as it does.
    pub(super) fn keys(&self, name: &str) -> Option<Arc<Keys>> {
        let price = SEARCHES_PER_INDEX * self.doc.len() as usize;
        let searched = self.doc.memory.searched.load(Relaxed);
        if searched < price {
            return None;
        }
        self.keys_among(name, MOST_KEPT.min(searched / price))
    }

    pub(super) fn keys_at_once(&self, name: &str) -> Arc<Keys> {
        self.keys_among(name, usize::MAX).expect("there is room")
    }

    /// The index, which is made now unless the document already has `most` of them.
    fn keys_among(&self, name: &str, most: usize) -> Option<Arc<Keys>> {
        let qualified = self.namespaces.is_some();
        self.doc.kept(|Kept { keys, .. }| {
            if let Some(known) = keys.iter().find(|it| *it.0 == *name && it.1 == qualified) {
                return Some(known.2.clone());
            }
            (keys.len() < most).then(|| {
                let new = Arc::new(Keys::of(self, name));
                keys.push((name.into(), qualified, new.clone()));
                new
            })
        })
    }

    /// The indexes for a run of this query to begin with.
    #[inline]
    pub(super) fn recall(&self, query: u64) -> Indexes {
        let take = |kept: &mut Kept| kept.indexes.remove(&(query, self.identity()));
        let known = self.doc.is_much_walked().then(|| self.doc.kept(take));
        known.flatten().unwrap_or_else(|| Indexes::new(self.doc))
    }

    /// Takes them back after a run whose steps would select the same from any other `origin`.
    #[inline]
    pub(super) fn remember(&self, query: u64, origin: Node, indexes: Indexes) {
        let (doc, walked) = (self.doc, indexes.walked(self.doc));
        if walked == 0 || walked <= SHORT_WALK && !doc.is_much_walked() || origin == doc.root() {
            return;
        }
        if !doc.is_much_walked() {
            doc.memory.walked.fetch_add(walked, Relaxed);
            return;
        }
        doc.kept(|kept| {
            if kept.indexes.len() == MOST_KEPT {
                kept.indexes.clear();
            }
            kept.indexes.insert((query, self.identity()), indexes);
        });
    }
}
