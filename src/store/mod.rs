//! All the SQL: the queue of jobs, their journals, items and logs.
//!
//! One connection writes, so no transaction waits to upgrade a lock, and a write is on disk when
//! its call returns. Reads are short and hold no cursor, so the write-ahead log can be emptied.
//! Statements outside this file use only what PostgreSQL also has.

mod cadence;
mod census;
mod checks;
mod columns;
mod control;
mod definition;
mod deliveries;
mod eggs;
mod failing;
mod history;
mod jobs;
mod journal;
mod ledgers;
mod migrations;
mod overview;
mod queue;
mod restarts;
mod runs;
mod schedules;
mod search;
mod stretch;
#[cfg(test)]
mod tests;
mod trends;

use std::fs::OpenOptions;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use sqlx::any::{AnyConnectOptions, AnyPoolOptions};
use sqlx::migrate::MigrateError;
use sqlx::sqlite::SqliteConnectOptions;
use sqlx::{Any, AnyPool, ConnectOptions, Connection, Executor, Transaction};
use tokio::sync::Mutex;

pub use cadence::Cadence;
pub use checks::{Check, CheckClaim, CheckPage};
pub use definition::Definition;
pub use deliveries::{Delivery, DeliveryKind, Owed, Tried};
pub use eggs::Egg;
pub use failing::FailingCheck;
pub use jobs::{Filter, Inputs, Job, JobPage, Order, State, Terms};
pub use journal::{Claim, Ending, Entry, Lease};
pub use overview::{Group, Summary};
pub use queue::Limit;
pub use runs::{Feed, Lines};
pub use schedules::{Run, Saved, Schedule, SchedulePage};
pub use search::Found;
pub use stretch::Stretch;
pub use trends::{Point, Trend};

const SQLITE_BUSY: &str = "5";

const READERS: u32 = 4;

/// A write is on disk when it returns, and waits 2 s for another program to let go of the file.
const DURABLE: &str =
    "PRAGMA busy_timeout = 2000; PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL";

/// SQLite's own checkpoints give way to readers, so after this many bytes we insist on one.
const CHECKPOINT_AFTER: usize = 32 << 20;

/// About what the pages that any transaction touches add to the write-ahead log.
const TRANSACTION_BYTES: usize = 32 << 10;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Database(#[from] sqlx::Error),
    #[error(transparent)]
    Io(#[from] std::io::Error),
    #[error("a stored record cannot be read: {0}")]
    Record(#[from] serde_json::Error),
    #[error("another program has it locked")]
    Locked,
    #[error("it was written by a newer release of Netweir; upgrade, or choose another --dir")]
    Newer,
    #[error(transparent)]
    Migration(MigrateError),
}

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Clone)]
pub struct Store {
    writer: AnyPool,
    readers: AnyPool,
    /// Bytes written since the write-ahead log was last emptied.
    logged: Arc<AtomicUsize>,
    line: Arc<Line>,
    /// For the jobs and checks that have none of their own.
    webhook: Option<Arc<str>>,
}

/// Writers who wait to begin. When the first gives up on a lock, so do all who waited with it.
#[derive(Default)]
struct Line {
    front: Mutex<()>,
    refusals: AtomicUsize,
}

impl Store {
    /// Opens the database, creating it and its tables if need be.
    pub async fn open(file: &Path) -> Result<Store> {
        // SQLite gives the files beside it the same mode.
        let mut private = OpenOptions::new();
        private.create(true).append(true).mode(0o600).open(file)?;
        let options = SqliteConnectOptions::new().filename(file);
        let migrations = migrations::of("sqlite");
        let newest = migrations.iter().map(|migration| migration.version).max();
        // A new file has no table to read, and opening it in earnest reports any other failure.
        if version(file, &options).await.ok() > newest {
            return Err(Error::Newer);
        }
        let pool = |size| {
            AnyPoolOptions::new()
                .max_connections(size)
                .test_before_acquire(false)
                .idle_timeout(None)
                .max_lifetime(None)
        };
        sqlx::any::install_default_drivers();
        let path = std::path::absolute(file)?;
        let url = url::Url::from_file_path(path).expect("the path is absolute");
        let mode =
            |mode| format!("sqlite://{}?mode={mode}", url.path()).parse::<AnyConnectOptions>();
        let durable =
            pool(1).after_connect(|db, _| Box::pin(async { db.execute(DURABLE).await.map(drop) }));
        let writer = durable.connect_with(mode("rw")?).await?;
        match migrations.run(&writer).await {
            Ok(()) => {}
            Err(MigrateError::VersionMissing(_)) => return Err(Error::Newer),
            Err(cause) => return Err(Error::Migration(cause)),
        }
        Ok(Store {
            writer,
            readers: pool(READERS).connect_with(mode("ro")?).await?,
            logged: Arc::default(),
            line: Arc::default(),
            webhook: None,
        })
    }

    pub async fn close(&self) {
        self.readers.close().await;
        self.writer.close().await;
    }

    /// Begins a transaction that will write about `bytes`.
    async fn begin(&self, bytes: usize) -> Result<Transaction<'static, Any>> {
        let refusals = self.line.refusals.load(Ordering::Relaxed);
        let _front = self.line.front.lock().await;
        if self.line.refusals.load(Ordering::Relaxed) != refusals {
            return Err(Error::Locked);
        }
        let logged = (self.logged).fetch_add(bytes + TRANSACTION_BYTES, Ordering::Relaxed);
        if logged > CHECKPOINT_AFTER {
            self.logged.store(bytes, Ordering::Relaxed);
            let checkpoint = sqlx::query("PRAGMA wal_checkpoint(TRUNCATE)");
            checkpoint.execute(&self.writer).await?;
        }
        match self.writer.begin_with("BEGIN IMMEDIATE").await {
            Err(sqlx::Error::Database(cause)) if cause.code().as_deref() == Some(SQLITE_BUSY) => {
                self.line.refusals.fetch_add(1, Ordering::Relaxed);
                Err(Error::Locked)
            }
            begun => Ok(begun?),
        }
    }
}

/// The last migration that the database has had, read without changing a byte of it.
async fn version(file: &Path, options: &SqliteConnectOptions) -> sqlx::Result<i64> {
    let mut log = file.as_os_str().to_owned();
    log.push("-wal");
    // Even a reader would leave a write-ahead log behind, where there was none.
    let options = options.clone().immutable(!Path::new(&log).exists());
    let mut db = options.read_only(true).connect().await?;
    let query = sqlx::query_scalar("SELECT MAX(version) FROM _sqlx_migrations");
    let version = query.fetch_one(&mut db).await;
    db.close().await?;
    version
}

fn now() -> i64 {
    jiff::Timestamp::now().as_millisecond()
}

/// Runs `work`, on another thread if its `bytes` would hold up the daemon's one I/O thread.
async fn aside<T: Send + 'static>(bytes: usize, work: impl FnOnce() -> T + Send + 'static) -> T {
    if bytes < 16 << 10 {
        return work();
    }
    let done = tokio::task::spawn_blocking(work).await;
    done.unwrap_or_else(|cause| std::panic::resume_unwind(cause.into_panic()))
}
