//! Carries a keeper's counts over a restart, in a file.
//!
//! Each change is appended before its worker hears of it, so killing the process loses none. It is
//! not in the database, where every request would wait for the disk.

use std::fs::{self, File, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;
use std::time::Duration;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use super::table::Table;
use crate::crawl::agenda::{Micros, micros, wall_clock};
use crate::crawl::journal::encode;
use crate::model::{Fingerprint, Rate};

/// The file is written anew, without what has expired, when it has doubled and grown by this much.
const LEAST_GROWTH: usize = if cfg!(test) { 10_000 } else { 1 << 20 };
const AFTER_A_FAILURE: Duration = Duration::from_secs(10);

#[derive(Serialize, Deserialize)]
pub enum Note {
    Granted(Fingerprint, Rate),
    Refunded(Fingerprint),
    Spent(Fingerprint, Rate),
    Rest(String, Duration),
}

pub struct Diary {
    path: PathBuf,
    /// Once it is known to end with a whole note.
    file: Option<File>,
    /// The bytes that it may still take.
    room: usize,
    failed: Option<Instant>,
}

impl Diary {
    /// Tells the table what the file holds, up to any note that was cut short.
    pub fn open(path: PathBuf, table: &mut Table, now: Instant) -> Diary {
        let (bytes, time) = (fs::read(&path).unwrap_or_default(), wall_clock());
        let (mut rest, mut out) = (&bytes[..], HashMap::<_, Vec<Rate>>::default());
        while let Ok((then, note)) = rmp_serde::from_read::<_, (Micros, Note)>(&mut rest) {
            let ago = Duration::from_micros(time.saturating_sub(then));
            let then = now.checked_sub(ago).unwrap_or(now);
            match note {
                Note::Granted(key, rate) => out.entry(key).or_default().push(rate),
                Note::Refunded(key) => _ = out.get_mut(&key).and_then(Vec::pop),
                Note::Spent(key, rate) => {
                    out.get_mut(&key).and_then(Vec::pop);
                    table.recall(key, rate, then);
                }
                Note::Rest(site, wait) => table.rests.add(site, wait.saturating_sub(ago), now),
            }
        }
        // Nobody knows when their requests arrived, only that it was before now.
        for (key, rates) in out {
            (rates.into_iter()).for_each(|rate| table.recall(key, rate, now));
        }
        table.notes = Some(Vec::new());
        Diary {
            path,
            file: None,
            room: 0,
            failed: None,
        }
    }

    /// Takes the table's new notes.
    pub fn write(&mut self, table: &mut Table, now: Instant) {
        let notes = table.notes.iter_mut().flat_map(|notes| notes.drain(..));
        let bytes = encoded(notes.map(|note| (Duration::ZERO, note)));
        if bytes.is_empty() || self.failed.is_some_and(|at| now < at + AFTER_A_FAILURE) {
            return;
        }
        let written = match (&mut self.file, self.room.checked_sub(bytes.len())) {
            (Some(file), Some(room)) => {
                self.room = room;
                file.write_all(&bytes)
            }
            _ => self.replace(&encoded(table.summary(now))),
        };
        if let (Err(cause), None) = (&written, self.failed) {
            let path = self.path.display();
            tracing::warn!("cannot write {path}, so a restart would forget the rates: {cause}");
        }
        self.failed = written.is_err().then_some(now);
        self.file.take_if(|_| written.is_err());
    }

    fn replace(&mut self, bytes: &[u8]) -> io::Result<()> {
        let draft = self.path.with_extension("part");
        let mut options = OpenOptions::new();
        options.create(true).write(true).truncate(true).mode(0o600);
        let mut file = options.open(&draft)?;
        file.write_all(bytes)?;
        fs::rename(draft, &self.path)?;
        (self.file, self.room) = (Some(file), bytes.len() + LEAST_GROWTH);
        Ok(())
    }
}

/// Each note comes with its age.
fn encoded(notes: impl Iterator<Item = (Duration, Note)>) -> Vec<u8> {
    let (mut bytes, time) = (Vec::new(), wall_clock());
    notes.for_each(|(ago, note)| encode(&mut bytes, &(time.saturating_sub(micros(ago)), note)));
    bytes
}
