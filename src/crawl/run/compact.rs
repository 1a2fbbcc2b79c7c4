//! Keeps the journal of a crawl with timed requests, which may never end, from growing for ever.
//!
//! When the journal is several times the size of what must last, a new ledger begins with all of
//! that: a base. Once every request from before the base is finished, the earlier ledgers go.

use std::borrow::Cow;

use super::Run;
use crate::crawl::Batch;
use crate::crawl::journal::{Base, Entry, encode};

/// What a ledger costs to keep and read back, beside its bytes.
const LEDGER_WEIGHT: usize = 256;
const LEAST_WEIGHT: usize = 32 << 10;
const SEEN_BYTES: usize = 26;

#[derive(Default)]
pub struct Compaction {
    /// Of the ledgers that are stored.
    weight: usize,
    /// The requests that are not finished, `start()` among them.
    pub open: usize,
    /// Entries that hold for the whole crawl, and that it keeps in no other form.
    pub lasting: Vec<u8>,
    base: Option<Written>,
}

/// A base, and what is before it.
struct Written {
    last_id: u64,
    open: usize,
    ledgers: usize,
    weight: usize,
}

impl Compaction {
    pub fn count(&mut self, ledger: &[u8]) {
        self.weight += LEDGER_WEIGHT + ledger.len();
    }

    pub fn finished(&mut self, id: u64) {
        self.open = self.open.saturating_sub(1);
        if let Some(base) = self.base.as_mut().filter(|base| id <= base.last_id) {
            base.open -= 1;
        }
    }
}

impl Run {
    /// For a batch that has just been cut, and has a ledger.
    pub(super) fn compact(&mut self, batch: &mut Batch) {
        // Ledgers that are on their way back go by their old numbers.
        let may_go = |base: &mut Written| base.open == 0 && !self.reread.is_asking();
        if let Some(base) = self.compaction.base.take_if(may_go) {
            batch.obsolete_ledgers = base.ledgers as u64;
            self.reread.forget(base.ledgers);
            self.compaction.weight -= base.weight;
        }
        if self.stopped.is_none() {
            self.write_base_if_due();
        }
    }

    /// The ledger being written must be empty.
    pub(super) fn write_base_if_due(&mut self) {
        let Compaction {
            weight,
            open,
            lasting,
            base,
        } = &self.compaction;
        let jar = self.fetcher.jar();
        let size = || {
            self.seen.len() * SEEN_BYTES + self.agenda.size() + lasting.len() + jar.shelved_bytes()
        };
        if !self.agenda.has_been_used() || base.is_some() || *weight < LEAST_WEIGHT + 3 * size() {
            return;
        }
        let (mut entries, last_id) = (lasting.clone(), self.last_id);
        let seen = self.seen.iter().map(|request| Entry::Seen(*request));
        let own = self
            .rules_entry()
            .into_iter()
            .chain([Entry::Period(self.period)]);
        for entry in seen.chain(self.agenda.entries()).chain(own) {
            encode(&mut entries, &entry);
        }
        jar.all_shelved(|name, packed| encode(&mut entries, &Entry::Shelved(name, packed)));
        self.compaction.base = Some(Written {
            last_id,
            open: *open,
            ledgers: self.reread.stored(),
            weight: *weight,
        });
        let entries = &entries;
        self.report.note(&Entry::Base(Base { last_id, entries }));
    }

    pub(super) fn note_named(&mut self, url: &url::Url) {
        encode(
            &mut self.compaction.lasting,
            &Entry::Named(Cow::Borrowed(url)),
        );
    }
}
