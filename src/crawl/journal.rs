//! What a crawl writes down so that it can go on after a crash, and how it is read back.
//!
//! A ledger is a run of MessagePack entries. The work left is what was queued and never finished.
//! Ids rise from one ledger to the next, and a request is decoded only when it is about to be sent.

use std::borrow::Cow;
use std::collections::{BTreeMap, VecDeque};

use bytes::Bytes;
use foldhash::{HashMap, HashSet};
use rmp_serde::decode::{Deserializer, Error};
use serde::{Deserialize, Serialize, Serializer};
use url::Url;

use super::Reason;
use super::agenda::{Appointment, Micros};
use super::outlet::Output;
use crate::model::{Fingerprint, Request};

/// The id of the spider's `start()`. Requests count from 1.
pub const START: u64 = 0;

#[derive(Serialize, Deserialize)]
pub enum Entry<'a> {
    #[serde(borrow)]
    Queued(Queued<'a>),
    /// This request cannot be made again from its entry: its URL, and why.
    Unstorable(u64, String),
    /// A redirect led here.
    Seen(Fingerprint),
    Finished(u64),
    /// A start request named this host and port, so the address rules allow it.
    Named(Cow<'a, Url>),
    /// A long producer's outputs were committed before its end.
    Part(u64, Part),
    /// Its parts so far no longer tell what it produces.
    Diverged(u64),
    /// What each rule does with its pages. Requests know their rule by its position.
    Rules(Vec<String>),
    /// Its page is in the stats, though it is not finished.
    Counted(u64),
    /// The spider raised `CloseSpider`; or, with `None`, the crawl has ended for that reason.
    Closing(Option<Reason>),
    /// A timed request, in place of any with its key.
    Appointed(Cow<'a, Appointment>),
    /// It has been queued; and when it is due again, if ever.
    Fired(Fingerprint, Option<Micros>),
    /// This request belongs to that round.
    Joined(u64, Fingerprint),
    /// That round's duplicate filter has this request.
    SeenIn(Fingerprint, Fingerprint),
    /// The job has no worker from one time to the other.
    Parked(Micros, Micros),
    #[serde(borrow)]
    Base(Base<'a>),
    Period(Period),
    /// A digest of the spider's file, whose `start()` has stated periods.
    Source(Fingerprint),
    /// A sample spider has given these items, and drops their repeats.
    Given(#[serde(serialize_with = "as_bytes")] &'a [u8]),
    /// This request is about to be finished with nothing to show for it.
    Missed(u64, Miss),
    /// The crawl failed or was cancelled here, so whoever resumes it wants the misses too.
    Abandoned,
    /// The misses so far are unfinished again, and out of the stats.
    Reopened,
    /// A named cookie jar that has left the snapshot: its name, and its contents.
    Shelved(&'a str, &'a str),
}

/// What a request that gave nothing has added to the stats.
#[derive(Default, Serialize, Deserialize)]
pub struct Miss {
    /// Of its page, if it had one.
    pub status: Option<u16>,
    /// By kind.
    pub errors: Vec<String>,
}

/// The stats as they were when the current `min_items_period` began.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Period {
    pub elapsed: f64,
    pub items: u64,
}

/// All that earlier ledgers say, once their requests are finished. It counts only if they are gone.
#[derive(Serialize, Deserialize)]
pub struct Base<'a> {
    pub last_id: u64,
    #[serde(serialize_with = "as_bytes")]
    pub entries: &'a [u8],
}

/// A request, and what a resume must know of it without decoding it.
#[derive(Serialize, Deserialize)]
pub struct Queued<'a> {
    pub id: u64,
    /// `None` if it bypassed the duplicate filter.
    pub fingerprint: Option<Fingerprint>,
    pub site: &'a str,
    pub priority: i32,
    #[serde(serialize_with = "as_bytes")]
    pub request: &'a [u8],
}

impl Queued<'_> {
    pub fn request(&self) -> Result<Request, Error> {
        rmp_serde::from_slice(self.request)
    }
}

fn as_bytes<S: Serializer>(bytes: &&[u8], to: S) -> Result<S::Ok, S::Error> {
    to.serialize_bytes(bytes)
}

/// A number of outputs, and their digest.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Part(pub usize, Fingerprint);

impl Part {
    pub(super) fn of(outputs: &[Output]) -> Part {
        let mut all = Vec::new();
        for output in outputs {
            match output {
                Output::Item(json) => all.extend(json),
                Output::Request(request) => encode(&mut all, &request.fingerprint()),
                Output::Dropped(_) | Output::Error(_) => all.push(b'-'),
            }
        }
        Part(outputs.len(), Fingerprint::of(&all))
    }
}

/// What is replaced as a whole when it changes.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Snapshot {
    pub cookies: Option<Bytes>,
    pub state: Option<Bytes>,
    /// Why `state` is older than the requests finished.
    pub unstorable: Option<String>,
}

pub fn encode(to: &mut Vec<u8>, value: &impl Serialize) {
    rmp_serde::encode::write(to, value).expect("plain data goes into memory");
}

pub fn entries(ledger: &[u8]) -> impl Iterator<Item = Result<Entry<'_>, Error>> {
    let mut reader = Deserializer::from_read_ref(ledger);
    std::iter::from_fn(move || match Entry::deserialize(&mut reader) {
        // The slice has ended, which this reader has no other way to tell.
        Err(Error::InvalidMarkerRead(_)) => None,
        entry => Some(entry),
    })
}

/// How far earlier attempts got with their requests.
#[derive(Default)]
pub struct Replay {
    /// All before this id are finished.
    pub first_id: u64,
    /// A bit for each id from that one on.
    finished: Vec<u64>,
    pub parts: HashMap<u64, VecDeque<Part>>,
    pub rules: Vec<String>,
    pub counted: HashSet<u64>,
    pub closing: Option<Reason>,
    pub parked: (Micros, Micros),
    pub unstorable: BTreeMap<u64, String>,
    misses: Vec<(u64, Miss)>,
    pub is_abandoned: bool,
}

impl Replay {
    pub fn apply(&mut self, entry: Entry<'_>) {
        match entry {
            Entry::Finished(id) => {
                if let Some(bit) = id.checked_sub(self.first_id) {
                    let word = (bit / 64) as usize;
                    self.finished.resize(self.finished.len().max(word + 1), 0);
                    self.finished[word] |= 1 << (bit % 64);
                }
                self.parts.remove(&id);
                self.counted.remove(&id);
                self.unstorable.remove(&id);
            }
            Entry::Unstorable(id, why) => drop(self.unstorable.insert(id, why)),
            Entry::Part(id, part) => self.parts.entry(id).or_default().push_back(part),
            Entry::Diverged(id) => drop(self.parts.remove(&id)),
            Entry::Rules(rules) => self.rules = rules,
            Entry::Counted(id) => _ = self.counted.insert(id),
            Entry::Closing(reason) => self.closing = reason,
            Entry::Parked(since, until) => self.parked = (since, until),
            // One from before a base has no entry left to be made from.
            Entry::Missed(id, miss)
                if id >= self.first_id && !self.unstorable.contains_key(&id) =>
            {
                self.misses.push((id, miss));
            }
            Entry::Abandoned => self.is_abandoned = true,
            Entry::Reopened => drop(self.reopen()),
            // The rest go straight to the frontier, the agenda, the filter and the address rules.
            _ => {}
        }
    }

    /// Makes the misses unfinished.
    pub fn reopen(&mut self) -> Vec<Miss> {
        self.is_abandoned = false;
        let unfinish = |(id, miss): (u64, Miss)| {
            let bit = id - self.first_id;
            self.finished[(bit / 64) as usize] &= !(1 << (bit % 64));
            miss
        };
        self.misses.drain(..).map(unfinish).collect()
    }

    pub fn is_finished(&self, id: u64) -> bool {
        id.checked_sub(self.first_id).is_none_or(|bit| {
            let word = self.finished.get((bit / 64) as usize);
            word.is_some_and(|word| word >> (bit % 64) & 1 == 1)
        })
    }
}
