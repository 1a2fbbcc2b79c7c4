//! What a document keeps from one call to the next, so that a call for each row is not quadratic.
//!
//! A run indexes its steps once it has walked far (`xpath::axes`), but a query from each of many
//! nodes is many short runs. Once such runs have together walked far, each query keeps its indexes.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError};

use foldhash::HashMap;

use super::forms::Forms;
use super::tree::Document;
use super::view::{Node, Revision, View};
use super::xpath::Indexes;

/// A walk this short is not worth counting.
const SHORT_WALK: usize = 32;
/// Queries may be made anew for each row.
const MOST_KEPT: usize = 64;

/// A query's serial number, and the tree that it saw.
type Key = (u64, (u32, u32));

#[derive(Default)]
pub(super) struct Memory {
    /// The nodes that runs from inner nodes have passed.
    walked: AtomicUsize,
    kept: Mutex<Option<Box<Kept>>>,
}

#[derive(Default)]
struct Kept {
    indexes: HashMap<Key, Indexes>,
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
