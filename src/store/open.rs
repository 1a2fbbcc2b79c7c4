//! Opening a database, and bringing its tables up to date.

use std::fs::OpenOptions;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::sync::Arc;

use sqlx::any::AnyConnectOptions;
use sqlx::migrate::MigrateError;
use sqlx::postgres::PgConnectOptions;
use sqlx::sqlite::SqliteConnectOptions;
use sqlx::{AnyConnection, ConnectOptions, Connection, Executor};
use url::Url;

use super::connection::patiently;
use super::pool::Pool;
use super::{Database, Db, Error, Result, Store, migrations};

const SQLITE_READERS: u32 = 4;

/// The most connections that a node has for writing, and for reading.
const POSTGRES_EACH: u32 = 3;

/// A write is on disk when it returns, and waits 2 s for another program to let go of the file.
const DURABLE: &str =
    "PRAGMA busy_timeout = 2000; PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL";

/// The server lets go of the locks of a node that is frozen or cut off, and nobody waits long for
/// one. A plan made while a table was small is kept, so it must be one that suits a large table.
const SESSION: &str = "SET idle_in_transaction_session_timeout = '10s'; SET lock_timeout = '3s';
    SET tcp_user_timeout = '10s'; SET tcp_keepalives_idle = 30; SET tcp_keepalives_interval = 5;
    SET default_transaction_isolation = 'read committed'; SET client_min_messages = error;
    SET enable_seqscan = off; SET jit = off;
    SELECT 1 FROM pg_advisory_lock_shared(hashtext('netweir'))";

/// Every connection of every daemon holds a share of this lock.
const ALONE: &str = "SELECT 1 FROM pg_advisory_lock(hashtext('netweir'))";

const COPYING: &str = "SET idle_in_transaction_session_timeout = 0; SET statement_timeout = 0;
    SET lock_timeout = '1s'";

/// A migration may take long, and the other nodes wait for it, but not for one that has frozen.
const MIGRATING: &str = "SET idle_in_transaction_session_timeout = '10s';
    SET idle_session_timeout = '10s'; SET statement_timeout = 0; SET lock_timeout = 0";

impl Store {
    /// Opens the database, creating its tables if need be.
    pub async fn connect(database: &Database) -> Result<Store> {
        match database {
            Database::Sqlite(file) => Store::open(file).await,
            Database::Postgres(url) => open_postgres(url).await,
        }
    }

    /// The same for a SQLite file, which need not exist.
    pub async fn open(file: &Path) -> Result<Store> {
        // SQLite gives the files beside it the same mode.
        let mut private = OpenOptions::new();
        private.create(true).append(true).mode(0o600).open(file)?;
        let migrations = migrations::of("sqlite");
        let newest = migrations.iter().map(|migration| migration.version).max();
        // A new file has no table to read, and opening it in earnest reports any other failure.
        if version(file).await.ok() > newest {
            return Err(Error::Newer);
        }
        let mode = |mode| file_options(file, mode);
        let writer = Pool::new(mode("rw")?, DURABLE, 1);
        let mut db = writer.acquire().await?;
        migrated(migrations.run_direct(None, db.unwatched(), false).await)?;
        let readers = Pool::new(mode("ro")?, "", SQLITE_READERS);
        readers.acquire().await?;
        Ok(Store::of(writer, readers, None))
    }

    fn of(writer: Pool, readers: Pool, postgres: Option<PgConnectOptions>) -> Store {
        Store {
            writer,
            readers,
            postgres: postgres.map(Arc::new),
            logged: Arc::default(),
            webhook: None,
        }
    }
}

async fn open_postgres(url: &Url) -> Result<Store> {
    let options = server_options(url)?;
    migrate_postgres(&options).await?;
    let pool = || Pool::new(options.clone(), SESSION, POSTGRES_EACH);
    let (writer, readers) = (pool(), pool());
    tokio::try_join!(writer.prime(), readers.prime())?;
    Ok(Store::of(writer, readers, Some(url.as_str().parse()?)))
}

async fn migrate_postgres(options: &AnyConnectOptions) -> Result<()> {
    let mut db: AnyConnection = patiently(options.connect()).await?;
    patiently(db.execute(MIGRATING)).await?;
    let encoding = sqlx::query_scalar("SELECT current_setting('server_encoding')");
    let encoding: String = patiently(encoding.fetch_one(&mut db)).await?;
    if encoding != "UTF8" && encoding != "SQL_ASCII" {
        return Err(Error::Encoding(encoding));
    }
    // It holds an advisory lock, so of the nodes that start at once, one does the work.
    let migrations = migrations::of("postgres");
    migrated(migrations.run_direct(None, &mut db, false).await)?;
    patiently(db.close()).await?;
    Ok(())
}

/// A connection to the database, brought up to date, which no node of a PostgreSQL can join.
pub(super) async fn alone(database: &Database, must_exist: bool) -> Result<Db> {
    let url = match database {
        Database::Sqlite(file) if must_exist && version(file).await.is_err() => {
            return Err(Error::NoService);
        }
        Database::Sqlite(file) => {
            Store::open(file).await?.close().await;
            return Ok(Db::open(&file_options(file, "rw")?, DURABLE).await?);
        }
        Database::Postgres(url) => url,
    };
    let options = server_options(url)?;
    let mut db = Db::open(&options, COPYING).await?;
    match (&mut db).execute(ALONE).await {
        Err(sqlx::Error::Database(_)) => return Err(Error::InUse),
        locked => locked?,
    };
    let known = sqlx::query("SELECT 1 WHERE to_regclass('_sqlx_migrations') IS NOT NULL");
    if must_exist && known.fetch_optional(&mut db).await?.is_none() {
        return Err(Error::NoService);
    }
    migrate_postgres(&options).await?;
    Ok(db)
}

/// Those that the migrations make, whatever else a database may hold.
pub(super) async fn table_names() -> Result<Vec<String>> {
    let mut db = SqliteConnectOptions::new()
        .in_memory(true)
        .connect()
        .await?;
    let migrations = migrations::of("sqlite");
    migrated(migrations.run_direct(None, &mut db, false).await)?;
    let names = sqlx::query_scalar(
        "SELECT name FROM sqlite_schema
         WHERE type = 'table' AND name NOT IN ('sqlite_sequence', '_sqlx_migrations')",
    );
    Ok(names.fetch_all(&mut db).await?)
}

fn file_options(file: &Path, mode: &str) -> Result<AnyConnectOptions> {
    sqlx::any::install_default_drivers();
    let url = Url::from_file_path(std::path::absolute(file)?).expect("the path is absolute");
    Ok(format!("sqlite://{}?mode={mode}", url.path()).parse()?)
}

fn server_options(url: &Url) -> Result<AnyConnectOptions> {
    sqlx::any::install_default_drivers();
    Ok(AnyConnectOptions::from_url(url)?)
}

fn migrated(outcome: std::result::Result<(), MigrateError>) -> Result<()> {
    outcome.map_err(|cause| match cause {
        MigrateError::VersionMissing(_) => Error::Newer,
        MigrateError::VersionMismatch(_) => Error::Foreign,
        MigrateError::Execute(cause) | MigrateError::ExecuteMigration(cause, _) => cause.into(),
        cause => Error::Migration(cause),
    })
}

/// The last migration that the file has had, read without changing a byte of it.
async fn version(file: &Path) -> sqlx::Result<i64> {
    let mut log = file.as_os_str().to_owned();
    log.push("-wal");
    // Even a reader would leave a write-ahead log behind, where there was none.
    let options = SqliteConnectOptions::new().filename(file);
    let options = options.immutable(!Path::new(&log).exists());
    let mut db = options.read_only(true).connect().await?;
    let query = sqlx::query_scalar("SELECT MAX(version) FROM _sqlx_migrations");
    let version = query.fetch_one(&mut db).await;
    db.close().await?;
    version
}
