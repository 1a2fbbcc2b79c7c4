//! Stated limits, which hold across crawls: a request that has one waits for a turn.
//!
//! A process's crawls reach whoever keeps the turns through a [`Link`], and know nothing else about
//! it. A worker's leads to its daemon's [`Keeper`], and a command has a keeper of its own.
//! In a cluster each daemon's keeper borrows its part of each limit from the cluster's [`Books`].
//!
//! A turn fills its place in a limit from when it is granted until one period after it is spent,
//! and is spent only once its request has reached the site. So delays on the way there cannot
//! squeeze one request too many into a period.

mod aside;
mod books;
mod client;
mod diary;
mod keeper;
mod ledger;
mod share;
mod table;
#[cfg(test)]
mod tests;
mod window;

use std::time::Duration;

use foldhash::HashMap;
use nix::time::ClockId;
use serde::{Deserialize, Serialize};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender};
use tokio::time::Instant;

pub(super) use aside::{Aside, limits};
pub use books::{Books, Folio, Rewrite, carry_diary};
pub(super) use client::{Permit, Turn, Turns, Want};
pub use keeper::Keeper;

use crate::model::{Fingerprint, Rate};

/// The way to a keeper of turns. Dropping it ends its asks and spends its turns.
pub struct Link {
    pub calls: UnboundedSender<Call>,
    /// The first is always [`Word::Rests`].
    pub words: UnboundedReceiver<Word>,
}

/// The number of a crawl on its link, and that of one of its asks.
pub type TurnId = (u64, u64);

/// To a keeper.
#[derive(Serialize, Deserialize)]
pub enum Call {
    Ask(TurnId, Ask),
    /// The turn's request has reached its site, or never will.
    Spend(TurnId),
    /// The turn was not used.
    Refund(TurnId),
    /// This crawl waits for no more turns.
    Leave(u64),
    /// A site has sent `Retry-After`.
    Rest(String, Duration),
}

/// From a keeper.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub enum Word {
    /// It must not be used after the deadline, by when it may have been given up for lost.
    Grant(TurnId, Option<Deadline>),
    /// A turn that is out has a later deadline.
    Renewal(TurnId, Deadline),
    /// A URL's turn was not to be had at once.
    Wait(TurnId),
    /// These sites are to be sent nothing for so long, by any crawl.
    Rests(Vec<(String, Duration)>),
}

/// By the machine's clock, so that it passes while a word waits for a frozen process to read it.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Deadline(Duration);

impl Deadline {
    // Each reads the two clocks in the order in which a pause between them makes it earlier.
    fn at(time: Instant) -> Deadline {
        Deadline(uptime() + (time - Instant::now()))
    }

    fn time(&self) -> Instant {
        Instant::now() + self.0.saturating_sub(uptime())
    }
}

fn uptime() -> Duration {
    let now = ClockId::CLOCK_BOOTTIME.now();
    now.expect("Linux has this clock").into()
}

/// For one turn in all of these limits at once.
#[derive(Serialize, Deserialize)]
pub struct Ask {
    pub limits: Vec<(Subject, Rate)>,
    /// A caller is waiting, so it goes before jobs.
    pub is_urgent: bool,
    /// Among the asks of its own crawl.
    pub priority: i32,
}

/// What a limit counts the requests of.
#[derive(Clone, Serialize, Deserialize)]
pub enum Subject {
    /// In the link's project.
    Spider(String),
    Site(String),
    Url(Fingerprint),
}

/// The sites that have asked to be left alone, and until when.
#[derive(Default)]
struct Rests {
    until: HashMap<String, Instant>,
    /// How many were left when the expired ones were last cleared out.
    kept: usize,
}

impl Rests {
    fn add(&mut self, site: String, wait: Duration, now: Instant) {
        if self.until.len() >= 2 * self.kept {
            self.until.retain(|_, until| *until > now);
            self.kept = self.until.len();
        }
        let until = self.until.entry(site).or_insert(now);
        *until = (*until).max(now + wait);
    }

    fn of(&self, site: &str, now: Instant) -> Option<Instant> {
        self.until.get(site).copied().filter(|until| *until > now)
    }

    fn left(&self, now: Instant) -> Vec<(String, Duration)> {
        let resting = self.until.iter().filter(|(_, until)| **until > now);
        resting
            .map(|(site, until)| (site.clone(), *until - now))
            .collect()
    }
}
