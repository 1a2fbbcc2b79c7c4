//! What a resumed crawl does again, and what it must not.
//!
//! A request that ended in an error or a server's failure, and gave nothing, is a miss. It is
//! finished, so no crash or pause repeats it. But a crawl that failed or was cancelled, and is then
//! resumed, could never be whole without it.

use std::sync::Arc;

use url::Url;

use super::Run;
use crate::crawl::journal::{Entry, Miss, Replay, encode};
use crate::crawl::repeats::Repeats;
use crate::crawl::{Extraction, Outcome, Reason};
use crate::model::{Level, Stats};

impl Run {
    /// Tells whether the request that is about to be finished is a miss. `page` is its URL, and
    /// `fruitless` what it counted as, unless it gave something that must not come twice.
    pub(super) fn note_end(&mut self, id: u64, page: &Arc<Url>, fruitless: Option<Miss>) -> bool {
        let given = self.repeats().map(|repeats| repeats.take(page));
        if !self.report.is_journalled() {
            return false;
        }
        let miss = fruitless.filter(|miss| !miss.errors.is_empty() || miss.status >= Some(500));
        // A periodic request's next firing fetches it anyway.
        if let Some(miss) = miss.filter(|_| self.agenda.round_of(id).is_none()) {
            self.report.note(&Entry::Missed(id, miss));
            return true;
        }
        if let Some(given) = given.filter(|given| !given.is_empty()) {
            let entry = Entry::Given(given.as_flattened());
            self.report.note(&entry);
            encode(&mut self.compaction.lasting, &entry);
        }
        false
    }

    pub(super) fn keep_given(&mut self, items: &[u8]) {
        if let Some(repeats) = self.repeats() {
            repeats.restore(items.as_chunks().0);
        }
        encode(&mut self.compaction.lasting, &Entry::Given(items));
    }

    pub(super) fn repeats(&self) -> Option<&Repeats> {
        match &self.reader.rules.first()?.extraction {
            Some(Extraction::Learned(sampling)) => Some(&sampling.repeats),
            _ => None,
        }
    }

    pub(super) fn note_outcome(&mut self, outcome: &Outcome) {
        let has_run = self.last_id > 0 && outcome.reason != Reason::NotStarted;
        if has_run && (outcome.fault.is_some() || outcome.reason == Reason::Cancelled) {
            self.report.note(&Entry::Abandoned);
        }
    }

    /// For misses that `replay` has just reopened.
    pub(super) fn take_back(&mut self, misses: Option<Vec<Miss>>) {
        let Some(misses) = misses else { return };
        self.report.note(&Entry::Reopened);
        misses
            .iter()
            .for_each(|miss| uncount(miss, &mut self.context.stats()));
        if !misses.is_empty() {
            let count = misses.len();
            self.log(
                Level::Info,
                format_args!("trying {count} failed requests again"),
            );
        }
    }
}

/// The misses to take back, if the last attempt was the crawl's end.
pub fn reopen(replay: &mut Replay) -> Option<Vec<Miss>> {
    replay.is_abandoned.then(|| replay.reopen())
}

fn uncount(miss: &Miss, stats: &mut Stats) {
    let lower = |count: &mut u64| *count = count.saturating_sub(1);
    lower(&mut stats.requests);
    if let Some(status) = miss.status {
        lower(&mut stats.pages);
        stats.statuses.entry(status).and_modify(lower);
        stats.statuses.retain(|_, count| *count > 0);
    }
    if !miss.errors.is_empty() {
        lower(&mut stats.failed_requests);
    }
    for kind in &miss.errors {
        lower(&mut stats.errors);
        if let Some(tally) = stats.error_kinds.get_mut(kind) {
            lower(&mut tally.count);
        }
    }
    stats.error_kinds.retain(|_, tally| tally.count > 0);
}
