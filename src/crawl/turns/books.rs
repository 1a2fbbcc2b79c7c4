//! Keeps a node's shares in step with the ledgers that its cluster has in one place.
//!
//! A round is one read and one write, for however many limits are due. A ledger is written only if
//! it is still as it was read, so a node that freezes in the middle holds no lock.

use std::path::PathBuf;
use std::time::Duration;

use foldhash::HashMap;
use tokio::time::{Instant, sleep};

use super::Keeper;
use super::diary::{Diary, Note};
use super::ledger::Ledger;
use super::share::Clock;
use super::table::Table;
use crate::crawl::agenda::{Micros, micros};
use crate::model::Fingerprint;

/// What falls due within this time joins a round.
const EARLY: Duration = Duration::from_millis(20);
const MOST_IN_A_ROUND: usize = 200;
const AFTER_A_FAILURE: Duration = Duration::from_millis(250);

/// A ledger as it is stored.
#[derive(Clone)]
pub struct Folio {
    pub key: Fingerprint,
    /// Tells these contents from all others. Zero is that of a ledger which is not there.
    pub version: i64,
    pub data: Vec<u8>,
}

/// Takes the place of the folio whose version is `replaces`.
pub struct Rewrite {
    pub folio: Folio,
    pub replaces: i64,
    /// From when it may be deleted.
    pub expiry: Micros,
    /// The nodes that are to be [told](Keeper::call) of it.
    pub concerns: Vec<u64>,
}

/// Where a cluster keeps its limits.
pub trait Books: Sync {
    type Error: Send;

    /// The time there, and those of the ledgers that exist.
    fn read(
        &self,
        keys: &[Fingerprint],
    ) -> impl Future<Output = Result<(Micros, Vec<Folio>), Self::Error>> + Send;
    /// Gives the keys of those that were written.
    fn write(
        &self,
        rewrites: &[Rewrite],
    ) -> impl Future<Output = Result<Vec<Fingerprint>, Self::Error>> + Send;
    /// Has every node [rest](Keeper::rest) these sites.
    fn rest(
        &self,
        sites: &[(String, Duration)],
    ) -> impl Future<Output = Result<(), Self::Error>> + Send;
}

impl Keeper {
    /// Borrows and returns places until [`Keeper::leave`] has been called and all are back.
    pub async fn keep_books(&self, books: &impl Books) {
        while self.until_due().await {
            if self.round(books).await.is_err() {
                self.change(Table::doubt);
                sleep(AFTER_A_FAILURE).await;
            }
        }
    }

    async fn round<B: Books>(&self, books: &B) -> Result<(), B::Error> {
        let rests = self.change(|table, now| table.unshared_rests(now));
        if !rests.is_empty() {
            books.rest(&rests).await?;
            self.change(|table, _| table.shared_rests(rests.len()));
        }
        let keys = self.change(|table, now| table.open_round(now + EARLY, MOST_IN_A_ROUND));
        if keys.is_empty() {
            return Ok(());
        }
        let asked = Instant::now();
        let (time, folios) = books.read(&keys).await?;
        let answered = Instant::now();
        let clock = Clock {
            time,
            asked,
            answered,
        };
        let folios: HashMap<_, _> = folios.iter().map(|folio| (folio.key, folio)).collect();
        let (mut rewrites, mut deals) = (Vec::new(), Vec::new());
        for key in keys {
            let old = folios.get(&key);
            let ledger = old.and_then(|old| rmp_serde::from_slice(&old.data).ok());
            let mut ledger: Ledger = ledger.unwrap_or_default();
            if let Some(deal) = self.change(|table, now| table.review(key, &mut ledger, clock, now))
            {
                let replaces = old.map_or(0, |old| old.version);
                rewrites.push(rewrite(key, &ledger, replaces, deal.concerns.clone()));
                deals.push((key, deal));
            }
        }
        let written = books.write(&rewrites).await?;
        deals.retain(|deal| written.contains(&deal.0));
        let has_clashed = deals.len() < rewrites.len();
        self.change(|table, now| table.close_round(deals, now));
        if has_clashed {
            sleep(Duration::from_micros(fastrand::u64(..3000))).await;
        }
        Ok(())
    }
}

fn rewrite(key: Fingerprint, ledger: &Ledger, replaces: i64, concerns: Vec<u64>) -> Rewrite {
    let data = rmp_serde::to_vec(ledger).expect("a ledger is plain data");
    let version = fastrand::i64(1..);
    Rewrite {
        folio: Folio { key, version, data },
        replaces,
        expiry: ledger.expiry(),
        concerns,
    }
}

/// Puts what a machine's diary holds into books that have no ledgers yet.
pub async fn carry_diary<B: Books>(file: PathBuf, books: &B) -> Result<(), B::Error> {
    let (time, _) = books.read(&[]).await?;
    let (mut table, now) = (Table::default(), Instant::now());
    Diary::open(file, &mut table, now);
    let (mut ledgers, mut rests) = (HashMap::<_, Ledger>::default(), Vec::new());
    for (ago, note) in table.summary(now) {
        match note {
            Note::Spent(key, rate) => {
                let ledger = ledgers.entry(key).or_default();
                ledger.put(time.saturating_sub(micros(ago)), rate);
            }
            Note::Rest(site, wait) => rests.push((site, wait)),
            Note::Granted(..) | Note::Refunded(_) => {}
        }
    }
    let ledgers = ledgers.iter();
    let rewrites =
        Vec::from_iter(ledgers.map(|(key, ledger)| rewrite(*key, ledger, 0, Vec::new())));
    for some in rewrites.chunks(MOST_IN_A_ROUND) {
        books.write(some).await?;
    }
    books.rest(&rests).await
}
