//! What a crawl writes down so that it can go on after a crash, and how it is read back.
//!
//! A ledger is a run of MessagePack entries. The work left is what was queued and never finished.

use std::borrow::Cow;
use std::collections::{BTreeMap, VecDeque};

use bytes::Bytes;
use foldhash::{HashMap, HashSet};
use serde::{Deserialize, Serialize};
use url::Url;

use super::outlet::Output;
use crate::model::{Fingerprint, Request};

/// The id of the spider's `start()`. Requests count from 1.
pub const START: u64 = 0;

#[derive(Serialize, Deserialize)]
pub enum Entry<'a> {
    Queued(u64, Cow<'a, Request>),
    /// A redirect led here.
    Seen(Fingerprint),
    Finished(u64),
    /// A start request named this host and port, so the address rules allow it.
    Named(Cow<'a, Url>),
    /// A long producer's outputs were committed before its end.
    Part(u64, Part),
    /// Its parts so far no longer tell what it produces.
    Diverged(u64),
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
}

pub fn encode(to: &mut Vec<u8>, value: &impl Serialize) {
    rmp_serde::encode::write(to, value).expect("plain data goes into memory");
}

/// Where earlier attempts left off.
#[derive(Default)]
pub struct Replay {
    pub pending: BTreeMap<u64, Request>,
    pub seen: HashSet<Fingerprint>,
    pub parts: HashMap<u64, VecDeque<Part>>,
    pub start_hosts: Vec<Url>,
    pub started: bool,
    pub last_id: u64,
}

impl Replay {
    pub fn read(ledgers: Vec<Bytes>) -> Result<Replay, rmp_serde::decode::Error> {
        let mut replay = Replay::default();
        for ledger in ledgers {
            let mut rest = &ledger[..];
            while !rest.is_empty() {
                replay.apply(rmp_serde::from_read(&mut rest)?);
            }
        }
        Ok(replay)
    }

    fn apply(&mut self, entry: Entry<'_>) {
        match entry {
            Entry::Queued(id, request) => {
                if !request.details().dont_filter {
                    self.seen.insert(request.fingerprint());
                }
                self.last_id = id;
                self.pending.insert(id, request.into_owned());
            }
            Entry::Seen(fingerprint) => drop(self.seen.insert(fingerprint)),
            Entry::Finished(id) => {
                self.started |= id == START;
                self.pending.remove(&id);
                self.parts.remove(&id);
            }
            Entry::Named(url) => self.start_hosts.push(url.into_owned()),
            Entry::Part(id, part) => self.parts.entry(id).or_default().push_back(part),
            Entry::Diverged(id) => drop(self.parts.remove(&id)),
        }
    }
}
