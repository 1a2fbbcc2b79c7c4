//! Gets ledgers back from the crawl's owner, a few at a time: all of them to resume, and later
//! those that hold spilled requests.

use std::ops::Range;

use bytes::Bytes;
use tokio::time::Instant;
use url::Url;

use super::Run;
use crate::crawl::journal::{self, Base, Entry, Replay, START};
use crate::crawl::{Cause, Fault, Reason};
use crate::model::{CrawlError, Level};

/// The most ledgers that one reread of spilled requests spans.
const SPAN: usize = 1024;

#[derive(Default)]
pub struct Reread {
    /// For each ledger, the last id that had been given out when it was cut.
    last_ids: Vec<u64>,
    /// The first of the ledgers that are on their way.
    asked: Option<usize>,
    /// Rereads sweep through the ids, so that no site's turn is put off.
    next_id: u64,
    /// A tick has passed. Until a site runs dry, wants gather from one to the next.
    due: bool,
    resume: Option<Box<Resume>>,
    /// Nothing is sent after a resume until the head of every site's queue is back.
    warming: bool,
}

struct Resume {
    ledgers: usize,
    replay: Replay,
    spider: String,
    start_urls: Option<Vec<Url>>,
}

impl Reread {
    pub fn is_asking(&self) -> bool {
        self.asked.is_some()
    }

    /// How many ledgers there are.
    pub fn stored(&self) -> usize {
        self.last_ids.len()
    }

    /// The first ledgers are gone.
    pub fn forget(&mut self, ledgers: usize) {
        self.last_ids.drain(..ledgers);
    }
}

impl Run {
    /// Starts the crawl, once the ledgers of earlier attempts have been read.
    pub(super) fn begin(&mut self, ledgers: u64, spider: String, start_urls: Option<Vec<Url>>) {
        if ledgers == 0 {
            self.log(Level::Info, format_args!("spider {spider} started"));
            self.note_rules();
            return self.seed(start_urls);
        }
        self.reread.warming = true;
        self.reread.resume = Some(Box::new(Resume {
            ledgers: ledgers as usize,
            replay: Replay::default(),
            spider,
            start_urls,
        }));
    }

    fn note_rules(&mut self) {
        if let Some(rules) = self.rules_entry() {
            self.report.note(&rules);
        }
    }

    pub(super) fn rules_entry<'a>(&self) -> Option<Entry<'a>> {
        let rules = self.reader.rules.iter().map(|rule| rule.handling.clone());
        (self.report.is_journalled() && rules.len() > 0).then(|| Entry::Rules(rules.collect()))
    }

    /// Whether it is still unknown what work is left.
    pub(super) fn is_replaying(&self) -> bool {
        self.reread.resume.is_some()
    }

    pub(super) fn is_warming(&self) -> bool {
        self.reread.warming
    }

    pub(super) fn ledger_cut(&mut self, ledger: &[u8]) {
        self.compaction.count(ledger);
        self.reread.last_ids.push(self.last_id);
    }

    pub(super) fn reread_tick(&mut self, tick: bool) {
        self.reread.due |= tick;
    }

    /// The ledgers to ask for now.
    pub(super) fn reread_if_due(&mut self) -> Option<Range<u64>> {
        let reread = &mut self.reread;
        if reread.asked.is_some() || self.stopped.is_some() {
            return None;
        }
        let ledgers = match &reread.resume {
            Some(resume) => reread.last_ids.len()..resume.ledgers,
            None if reread.due || reread.warming || self.frontier.is_dry() => {
                // A request in the ledger still being written has to wait until that is stored.
                let (wanted, stored) = (self.frontier.wanted(), *reread.last_ids.last()?);
                let from = |id| {
                    wanted
                        .range(id..)
                        .map(|(id, _)| id)
                        .next()
                        .filter(|id| **id <= stored)
                };
                let ledger_of = |id: &u64| reread.last_ids.partition_point(|last| last < id);
                let first = ledger_of(from(reread.next_id).or_else(|| from(0))?);
                let reach = reread.last_ids.get(first + SPAN - 1).unwrap_or(&stored);
                first..ledger_of(wanted.range(..=*reach).next_back()?.0) + 1
            }
            None => return None,
        };
        (reread.asked, reread.due) = (Some(ledgers.start), false);
        Some(ledgers.start as u64..ledgers.end as u64)
    }

    pub(super) fn take_ledgers(&mut self, ledgers: Vec<Bytes>) {
        let Some(first) = self.reread.asked.take() else {
            return;
        };
        let read = match self.reread.resume.take() {
            _ if ledgers.is_empty() => Err(unreadable(format_args!("ledger {first} is missing"))),
            Some(resume) => self.replay(resume, &ledgers),
            None => (first..)
                .zip(&ledgers)
                .try_for_each(|(number, ledger)| self.restore(number, ledger)),
        };
        self.reread.warming &= self.is_replaying() || !self.frontier.wanted().is_empty();
        if let Err(message) = read {
            self.give_up(message);
        }
    }

    /// Fails a crawl that cannot go on from its journal.
    pub(super) fn give_up(&mut self, message: String) {
        let error = self.context.record(CrawlError::new("journal", message));
        self.fault = Some(Fault::new(Cause::Spider, error.to_string()));
        self.stop(Reason::NotStarted);
    }

    /// Takes the base that a shortened journal begins with.
    fn replay_base(&mut self, first: &[u8], replay: &mut Replay) -> Result<(), String> {
        let Some(Ok(Entry::Base(Base { last_id, entries }))) = journal::entries(first).next()
        else {
            // Growing step by step would hash a long crawl's requests twice, and briefly hold them so.
            let stats = self.context.stats();
            self.seen.reserve((stats.requests + stats.queued) as usize);
            return Ok(());
        };
        (self.last_id, replay.first_id) = (last_id, last_id + 1);
        self.replay_entries(entries, replay)
    }

    fn replay_entries(&mut self, ledger: &[u8], replay: &mut Replay) -> Result<(), String> {
        let mut seen = Vec::new();
        for entry in journal::entries(ledger) {
            match entry.map_err(unreadable)? {
                Entry::Queued(queued) => {
                    self.last_id = queued.id;
                    seen.extend(queued.fingerprint);
                    (self.frontier).push_spilled(queued.site, queued.priority, queued.id);
                }
                Entry::Seen(fingerprint) => seen.push(fingerprint),
                Entry::Named(url) => {
                    self.start_hosts.add_origin(&url);
                    self.fetcher.name(&url);
                    self.note_named(&url);
                }
                Entry::Given(items) => self.keep_given(items),
                Entry::Appointed(appointment) => self.agenda.put(appointment.into_owned()),
                Entry::Period(period) => self.period = period,
                Entry::Shelved(name, packed) => self.fetcher.jar().reshelve(name, packed),
                Entry::Source(source) => self.keep_source(source),
                Entry::Fired(key, next) => self.agenda.fired(key, next),
                Entry::Joined(id, round) => self.agenda.join(id, round),
                Entry::SeenIn(round, request) => _ = self.agenda.see(round, request),
                entry @ Entry::Finished(id) => {
                    self.agenda.finished(id);
                    replay.apply(entry);
                }
                entry => replay.apply(entry),
            }
        }
        // In a loop of their own, the cache misses of a large filter overlap.
        self.seen.extend(seen);
        Ok(())
    }

    fn replay(&mut self, mut resume: Box<Resume>, ledgers: &[Bytes]) -> Result<(), String> {
        for ledger in ledgers {
            if self.reread.last_ids.is_empty() {
                self.replay_base(ledger, &mut resume.replay)?;
            }
            self.replay_entries(ledger, &mut resume.replay)?;
            self.ledger_cut(ledger);
        }
        if self.reread.last_ids.len() < resume.ledgers {
            self.reread.resume = Some(resume);
            return Ok(());
        }
        let mut replay = resume.replay;
        self.report.last_sent_id = self.last_id;
        let misses = super::again::reopen(&mut replay);
        self.frontier.settle(|id| replay.is_finished(id));
        if let Some(reason) = replay.closing.take() {
            self.stop(reason);
            return Ok(());
        }
        for (at, before) in replay.rules.iter().enumerate() {
            if self
                .reader
                .rules
                .get(at)
                .is_none_or(|rule| rule.handling != *before)
            {
                return Err(format!(
                    "the crawl cannot go on, since rules[{at}] no longer has {before}; put it back, and add new rules at the end"
                ));
            }
        }
        let unstorable = replay.unstorable.values().next().map(String::as_str);
        if let Some(why) = unstorable.or(self.agenda.unstorable()) {
            return Err(format!("the crawl cannot go on from {why}"));
        }
        self.log(
            Level::Info,
            format_args!("spider {} resumed", resume.spider),
        );
        self.compaction.open = self.frontier.len();
        if replay.is_finished(START) {
            self.restate_if_edited();
        } else {
            self.seed(resume.start_urls);
        }
        self.write_base_if_due();
        self.note_rules();
        self.take_back(misses);
        self.count_parking(replay.parked.0, replay.parked.1);
        self.parking.start_up = self.began.elapsed();
        self.past_parts = replay.parts;
        self.counted = replay.counted;
        Ok(())
    }

    /// Puts the ledger's wanted requests back in the frontier.
    fn restore(&mut self, number: usize, ledger: &[u8]) -> Result<(), String> {
        let (last_ids, now) = (&self.reread.last_ids, Instant::now());
        let before = last_ids[..number].last().copied().unwrap_or(START);
        let last = last_ids[number];
        self.reread.next_id = last + 1;
        if last == before {
            return Ok(());
        }
        let mut entries = journal::entries(ledger);
        for (id, site) in self.frontier.take_wanted(before + 1..=last) {
            let request = loop {
                match entries.next().transpose().map_err(unreadable)? {
                    Some(Entry::Queued(queued)) if queued.id == id => break queued.request(),
                    Some(_) => {}
                    None => return Err(unreadable(format_args!("request {id} is missing"))),
                }
            };
            let ticket = self.ticket(id, request.map_err(unreadable)?);
            self.frontier.restore(site, ticket, now);
        }
        Ok(())
    }
}

pub fn unreadable(cause: impl std::fmt::Display) -> String {
    format!("the journal cannot be read: {cause}")
}
