//! All the SQL: the queue of jobs, their journals, items and logs.
//!
//! A write is on disk when its call returns. On SQLite one connection writes, so no transaction
//! waits to upgrade a lock, and reads hold no cursor, so the write-ahead log can be emptied. On
//! PostgreSQL transactions interleave, and one that writes about a job locks the job's row first.

mod cadence;
mod census;
mod checks;
mod chores;
mod clock;
mod columns;
mod connection;
mod control;
mod copy;
mod database;
mod definition;
mod deliveries;
mod editions;
mod eggs;
mod failing;
mod history;
mod jobs;
mod journal;
mod ledgers;
mod locks;
mod migrations;
mod nodes;
mod open;
mod overview;
mod pool;
mod queue;
mod rates;
mod restarts;
mod runs;
mod saved;
mod schedules;
mod search;
mod seats;
mod stretch;
#[cfg(test)]
mod tests;
mod trends;
mod wire;

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use sqlx::migrate::MigrateError;
use sqlx::postgres::PgConnectOptions;

use connection::{Db, Sql};
use pool::{Held, Pool};

pub use cadence::Cadence;
pub use checks::{Check, CheckClaim, CheckPage};
pub use chores::Chore;
pub use clock::{clock, now};
pub use copy::Idle;
pub use database::Database;
pub use definition::Definition;
pub use deliveries::{Delivery, DeliveryKind, Owed, Tried};
pub use eggs::Egg;
pub use failing::FailingCheck;
pub use jobs::{Filter, Inputs, Job, JobPage, Order, State, Terms};
pub use journal::{Claim, Ending, Entry, Lease, Running};
pub use nodes::{Identity, Node, NodeId, NodeState, Offer, Stock};
pub use overview::{Group, Summary};
pub use queue::{Limit, Next, Taker};
pub use rates::left_of;
pub use runs::{Feed, Lines};
pub use saved::SavedFile;
pub use schedules::{Run, Saved, Schedule, SchedulePage};
pub use search::Found;
pub use seats::{SeatId, Vacancy, Way};
pub use stretch::Stretch;
pub use trends::{Point, Trend};
pub use wire::Wire;

const POSTGRES_DEADLOCK: &str = "40P01";
const SQLITE_BUSY: &str = "5";
const SQLITE_TOO_BIG: &str = "18";

/// SQLite's own checkpoints give way to readers, so after this many bytes we insist on one.
const CHECKPOINT_AFTER: usize = 32 << 20;

/// About what the pages that any transaction touches add to the write-ahead log.
const TRANSACTION_BYTES: usize = 32 << 10;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{}", told(.0))]
    Database(#[from] sqlx::Error),
    #[error(transparent)]
    Io(#[from] std::io::Error),
    #[error("a stored record cannot be read: {0}")]
    Record(#[from] serde_json::Error),
    #[error("another program has it locked")]
    Locked,
    #[error("it was written by a newer release of Netweir; upgrade, or choose another database")]
    Newer,
    #[error("its encoding is {0}, which cannot hold all text; create it with ENCODING UTF8")]
    Encoding(String),
    #[error("it holds another program's tables; give Netweir a database of its own")]
    Foreign,
    #[error("it holds no Netweir service")]
    NoService,
    #[error("a netweir serve is using it; stop it first")]
    InUse,
    #[error("{0}")]
    Copy(String),
    #[error("{1}; job {0:?} may have been stored, so give that id if you send it again")]
    Unsure(String, Box<Error>),
    #[error(transparent)]
    Migration(MigrateError),
}

pub type Result<T> = std::result::Result<T, Error>;

impl Error {
    /// Whether the database refuses what it was given, and so will refuse it again.
    pub fn is_lasting(&self) -> bool {
        match self {
            Error::Database(sqlx::Error::Database(cause)) => {
                let code = cause.code().unwrap_or_default();
                // PostgreSQL's classes for bad data, broken constraints and exceeded limits.
                let is_of = |class| code.len() == 5 && code.starts_with(class);
                ["22", "23", "54"].into_iter().any(is_of) || code == SQLITE_TOO_BIG
            }
            _ => false,
        }
    }

    /// Whether the database is failing, so that the same work may succeed later.
    pub fn is_outage(&self) -> bool {
        use sqlx::Error::{Database, Io, Protocol, Tls};
        match self {
            Error::Database(Database(_)) => !self.is_lasting(),
            Error::Database(Io(_) | Protocol(_) | Tls(_)) | Error::Locked => true,
            _ => false,
        }
    }

    /// Whether the transaction was rolled back to let another go on.
    pub fn is_deadlock(&self) -> bool {
        matches!(self, Error::Database(sqlx::Error::Database(cause))
            if cause.code().as_deref() == Some(POSTGRES_DEADLOCK))
    }
}

/// The cause alone, without the driver's preamble.
fn told(error: &sqlx::Error) -> String {
    match error {
        sqlx::Error::Database(cause) => cause.message().to_owned(),
        sqlx::Error::Io(cause) if cause.kind() == std::io::ErrorKind::UnexpectedEof => {
            "the server closed the connection".to_owned()
        }
        sqlx::Error::Io(cause) => cause.to_string(),
        other => other.to_string(),
    }
}

#[derive(Clone)]
pub struct Store {
    writer: Pool,
    readers: Pool,
    /// None on SQLite.
    postgres: Option<Arc<PgConnectOptions>>,
    /// Bytes written since SQLite's write-ahead log was last emptied.
    logged: Arc<AtomicUsize>,
    /// For the jobs and checks that have none of their own.
    webhook: Option<Arc<str>>,
}

impl Store {
    /// How to reach the server, if the database is PostgreSQL.
    pub fn postgres(&self) -> Option<&PgConnectOptions> {
        self.postgres.as_deref()
    }

    /// Whether other nodes may use the database too.
    pub fn is_shared(&self) -> bool {
        self.postgres.is_some()
    }

    pub async fn close(&self) {
        self.readers.close().await;
        self.writer.close().await;
    }

    /// Begins a transaction that will write about `bytes`.
    async fn begin(&self, bytes: usize) -> Result<Held> {
        let mut tx = self.writer.acquire().await?;
        if tx.is_postgres() {
            tx.begin("BEGIN").await?;
            return Ok(tx);
        }
        let logged = (self.logged).fetch_add(bytes + TRANSACTION_BYTES, Ordering::Relaxed);
        if logged > CHECKPOINT_AFTER {
            self.logged.store(bytes, Ordering::Relaxed);
            let checkpoint = sqlx::query("PRAGMA wal_checkpoint(TRUNCATE)");
            checkpoint.execute(&mut *tx).await?;
        }
        match tx.begin("BEGIN IMMEDIATE").await {
            Err(sqlx::Error::Database(cause)) if cause.code().as_deref() == Some(SQLITE_BUSY) => {
                self.writer.refuse_as_locked();
                Err(Error::Locked)
            }
            begun => Ok(begun.map(|()| tx)?),
        }
    }

    /// Begins a transaction whose reads all see one moment.
    async fn snapshot(&self) -> Result<Held> {
        let mut tx = self.readers.acquire().await?;
        let statement = match tx.is_postgres() {
            true => "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY",
            false => "BEGIN",
        };
        tx.begin(statement).await?;
        Ok(tx)
    }
}

/// Runs `work`, on another thread if its `bytes` would hold up the daemon's one I/O thread.
async fn aside<T: Send + 'static>(bytes: usize, work: impl FnOnce() -> T + Send + 'static) -> T {
    if bytes < 16 << 10 {
        return work();
    }
    let done = tokio::task::spawn_blocking(work).await;
    done.unwrap_or_else(|cause| std::panic::resume_unwind(cause.into_panic()))
}
