//! What the workers of one job say to each other.
//!
//! The job's first worker, its lead, keeps the queue, the duplicate filter, the limits and the
//! journal, as it would alone. It lends requests to the others, its hands, and commits what they
//! hand in as if its own callbacks had made it. So a hand stores nothing, and may vanish at any time.

use std::cmp::Ordering::{self, Greater, Less};

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use url::Url;

use super::outlet::{Done, Output};
use super::run::Ending;
use super::{Reason, Strike};
use crate::model::{CrawlError, Fingerprint, Object, Request, Stats};

/// The hand, as its daemon reports it. A letter to a hand has only a body.
#[derive(Default, Serialize, Deserialize)]
pub struct Letter {
    /// What the engine wrote. Empty if the letter only shows that the hand lives.
    pub body: Bytes,
    /// Whole lines.
    pub log: String,
    /// On the last letter: the strikes against what it was reading, if it died.
    pub gone: Option<Vec<Strike>>,
}

/// What a lead asks of its daemon.
#[derive(Serialize, Deserialize)]
pub struct Mail {
    /// How many hands it would like.
    pub seats: u64,
    pub letters: Vec<(u64, Bytes)>,
}

/// From a lead to a hand.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Orders {
    /// How many of its letters of work the lead has taken.
    pub heard: u64,
    pub loans: Vec<Loan>,
    /// Whether each of these requests may follow its redirect.
    pub hops: Vec<(u64, bool)>,
    /// Asks for this many requests back.
    pub recall: usize,
    pub leave: bool,
    /// The job's pages, items and errors, for callbacks that read them.
    pub totals: [u64; 3],
    pub strikes: Vec<Strike>,
    /// Journal entries for the hosts that start requests have named.
    pub named: Bytes,
    /// In the first letter: the whole cookie jar, and the spider's own stats.
    pub welcome: Option<(Bytes, Object)>,
    pub cookies: Vec<Bytes>,
    pub attributes: Option<Bytes>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Loan {
    pub id: u64,
    pub request: Request,
    /// What it leads to meets a periodic request's duplicate filter, and not the crawl's.
    pub is_in_round: bool,
}

/// From a hand to its lead.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Work {
    pub pieces: Vec<Piece>,
    /// These requests wait to follow a redirect to that one.
    pub hops: Vec<(u64, Fingerprint)>,
    /// Answers a recall.
    pub returned: Option<Vec<u64>>,
    /// How many requests it would like to hold, and how many it holds and has not begun.
    pub want: usize,
    pub spare: usize,
    /// What it adds to [`own_counts`].
    pub counts: Counts<u64>,
    pub custom: Vec<(String, Merge, Value)>,
    pub cookies: Option<Bytes>,
    pub farewell: Option<Farewell>,
}

/// What a request's callback has made since its last piece.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Piece {
    pub id: u64,
    /// The page, and the depth of its requests. `None` if the request ended with no callback.
    pub source: Option<(Url, u32)>,
    pub ending: Option<Ending>,
    pub requests: Vec<Request>,
    pub once: Vec<Output>,
    pub requests_in_a_row: usize,
    pub done: Option<Done>,
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Farewell {
    /// The whole job is to stop.
    pub stops: Option<Reason>,
    /// Why the job must go on with one worker.
    pub unshared: Option<String>,
    /// What a `close_spider` raised.
    pub raised: Option<CrawlError>,
}

pub(super) type Counts<T> = [T; 8];

/// The counters that a hand keeps. The lead keeps the others as it commits.
pub(super) fn own_counts(stats: &mut Stats) -> Counts<&mut u64> {
    [
        &mut stats.retries,
        &mut stats.redirects,
        &mut stats.cached,
        &mut stats.duplicates,
        &mut stats.offsite,
        &mut stats.too_deep,
        &mut stats.robots_denied,
        &mut stats.bytes,
    ]
}

/// How a hand's value for one of the spider's own stats meets the job's.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub enum Merge {
    #[default]
    Set,
    Add,
    Max,
    Min,
}

impl Merge {
    /// What a hand sends for a value that has changed.
    pub(super) fn change(self, before: Option<&Value>, now: &Value) -> Value {
        let added = before.filter(|_| self == Merge::Add);
        (added.and_then(|before| sum(now, before, -1))).unwrap_or_else(|| now.clone())
    }

    pub fn fits(self, old: &Value, change: &Value) -> bool {
        match self {
            Merge::Set => true,
            Merge::Add => old.is_number() && change.is_number(),
            Merge::Max | Merge::Min => order(old, change).is_some(),
        }
    }

    pub fn apply(self, old: Option<&Value>, change: Value) -> Value {
        let Some(old) = old else { return change };
        match (self, order(old, &change)) {
            (Merge::Add, _) => sum(old, &change, 1).unwrap_or(change),
            (Merge::Max, Some(Greater)) | (Merge::Min, Some(Less)) => old.clone(),
            _ => change,
        }
    }
}

/// Of two numbers, or two texts such as dates.
fn order(a: &Value, b: &Value) -> Option<Ordering> {
    let whole = || Some(a.as_i64()?.cmp(&b.as_i64()?));
    let real = || a.as_f64()?.partial_cmp(&b.as_f64()?);
    (whole().or_else(real)).or_else(|| Some(a.as_str()?.cmp(b.as_str()?)))
}

/// Whole numbers stay whole.
fn sum(a: &Value, b: &Value, sign: i64) -> Option<Value> {
    let whole = || a.as_i64()?.checked_add(b.as_i64()?.checked_mul(sign)?);
    let real = || Some(a.as_f64()? + b.as_f64()? * sign as f64);
    whole().map(Value::from).or_else(|| real().map(Value::from))
}

/// Writes bytes as one string of them, where serde would write a list of numbers.
pub(super) mod blob {
    use serde::{Deserialize, Deserializer, Serializer};

    pub fn serialize<S: Serializer>(bytes: &[u8], to: S) -> Result<S::Ok, S::Error> {
        to.serialize_bytes(bytes)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<u8>, D::Error> {
        bytes::Bytes::deserialize(from).map(Vec::from)
    }
}
