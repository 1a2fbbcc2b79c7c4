//! One connection, whose statements mean the same on both databases and never wait without end.
//!
//! A statement may rightly be slow, so none has a deadline. While one is unanswered, the server is
//! asked on another connection whether it is still at work on it.

use std::io;
use std::pin::pin;
use std::time::Duration;

use futures_util::future::BoxFuture;
use futures_util::stream::{self, BoxStream};
use futures_util::{FutureExt, StreamExt, TryStreamExt};
use sqlx::any::{
    AnyArguments, AnyConnectOptions, AnyQueryResult, AnyRow, AnyStatement, AnyTypeInfo,
};
use sqlx::postgres::{PgDatabaseError, PgSeverity};
use sqlx::{
    Any, AnyConnection, Arguments, ConnectOptions, Connection, Either, Execute, Executor, SqlStr,
};
use sqlx_core::any::AnyValueKind;
use tokio::time::{sleep, timeout};

/// How long a server may take to let us in. One that takes longer is out of reach.
const PATIENCE: Duration = Duration::from_secs(10);

/// After this long without an answer we doubt a connection, but not yet the server.
const SUSPICION: Duration = Duration::from_secs(2);

const TICK: Duration = Duration::from_millis(250);

/// A session that is idle this long while we wait for it has lost our statement, or we its answer.
const IS_AT_WORK: &str = "SELECT COUNT(*) FROM pg_stat_activity WHERE pid = $1
    AND (state NOT LIKE 'idle%' OR state_change > now() - interval '10 s')";

const NO_LOCK: &str = "55P03";

pub(super) type Step = Either<AnyQueryResult, AnyRow>;

pub(super) struct Db {
    raw: AnyConnection,
    /// None on SQLite.
    server: Option<Server>,
    pub(super) health: Health,
}

struct Server {
    options: AnyConnectOptions,
    /// The process that serves the connection.
    pid: i64,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Health {
    Ready,
    /// The answer to a statement has not been read to its end.
    Busy,
    /// A statement gave up waiting for a lock.
    Blocked,
    Lost,
}

pub(super) fn silence() -> sqlx::Error {
    io::Error::new(io::ErrorKind::TimedOut, "the server does not answer").into()
}

/// Fails if `work` takes longer than a server that is there would, however busy.
pub(super) async fn patiently<T>(work: impl Future<Output = sqlx::Result<T>>) -> sqlx::Result<T> {
    within(PATIENCE, work).await
}

/// Time in which this process did not run counts for one tick, since it is not the server's doing.
async fn within<T>(time: Duration, work: impl Future<Output = sqlx::Result<T>>) -> sqlx::Result<T> {
    let mut work = pin!(work);
    for _ in 0..time.as_millis() / TICK.as_millis() {
        if let Ok(done) = timeout(TICK, &mut work).await {
            return done;
        }
    }
    Err(silence())
}

impl Db {
    /// Connects, and runs `setup`.
    pub(super) async fn open(options: &AnyConnectOptions, setup: &'static str) -> sqlx::Result<Db> {
        let open = async {
            let mut raw = options.connect().await?;
            raw.execute(setup).await?;
            let mut server = None;
            if options.database_url.scheme() != "sqlite" {
                let pid = sqlx::query_scalar("SELECT pg_backend_pid()");
                let (options, pid) = (options.clone(), pid.fetch_one(&mut raw).await?);
                server = Some(Server { options, pid });
            }
            let health = Health::Ready;
            Ok(Db {
                raw,
                server,
                health,
            })
        };
        match options.database_url.scheme() {
            "sqlite" => open.await,
            _ => patiently(open).await,
        }
    }

    pub(super) fn is_postgres(&self) -> bool {
        self.server.is_some()
    }

    /// The statement, with a clause such as `FOR UPDATE` where transactions interleave.
    pub(super) fn locking(&self, select: &str, clause: &str) -> sqlx::AssertSqlSafe<String> {
        let clause = if self.is_postgres() { clause } else { "" };
        sqlx::AssertSqlSafe(format!("{select} {clause}"))
    }

    /// For migrations, which need the driver's own connection.
    pub(super) fn unwatched(&mut self) -> &mut AnyConnection {
        &mut self.raw
    }

    pub(super) async fn answers(&mut self) -> bool {
        within(SUSPICION, self.raw.ping()).await.is_ok()
    }

    pub(super) async fn close(self) {
        let _ = patiently(self.raw.close()).await;
    }
}

impl Server {
    /// Returns once no answer can be expected any more.
    async fn given_up(&self) {
        loop {
            sleep(SUSPICION).await;
            let ask = async {
                let mut other = self.options.connect().await?;
                let count = sqlx::query_scalar::<_, i64>(IS_AT_WORK).bind(self.pid);
                let count = count.fetch_one(&mut other).await?;
                other.close().await.map(|()| count)
            };
            // A server that has no room for another connection is still there.
            match Box::pin(patiently(ask)).await {
                Ok(1..) | Err(sqlx::Error::Database(_)) => {}
                _ => return,
            }
        }
    }
}

/// Whether the connection is of no more use after this error.
fn is_fatal(error: &sqlx::Error) -> bool {
    let told = error.as_database_error();
    let told = told.and_then(|error| error.try_downcast_ref::<PgDatabaseError>());
    told.is_none_or(|error| error.severity() != PgSeverity::Error)
}

/// PostgreSQL takes none in text.
pub(super) fn without_nul(text: &str) -> String {
    text.replace('\0', "\u{fffd}")
}

fn storable<'q>(mut query: impl Execute<'q, Any>) -> sqlx::Result<(SqlStr, Option<AnyArguments>)> {
    let mut arguments = query.take_arguments().map_err(sqlx::Error::Encode)?;
    for value in arguments.iter_mut().flat_map(|all| &mut all.values.0) {
        let text = match &*value {
            AnyValueKind::Text(text) => text.as_str(),
            AnyValueKind::TextSlice(text) => text,
            _ => continue,
        };
        if text.contains('\0') {
            *value = AnyValueKind::Text(without_nul(text).into());
        }
    }
    Ok((query.sql(), arguments))
}

impl<'c> Executor<'c> for &'c mut Db {
    type Database = Any;

    fn fetch_many<'e, 'q: 'e, E>(self, query: E) -> BoxStream<'e, sqlx::Result<Step>>
    where
        'c: 'e,
        E: 'q + Execute<'q, Any>,
    {
        let steps = match storable(query) {
            Ok(query) => self.raw.fetch_many(query),
            Err(cause) => return stream::iter([Err(cause)]).boxed(),
        };
        let Some(server) = &self.server else {
            return steps;
        };
        self.health = Health::Busy;
        let state = (steps, server.given_up().boxed(), &mut self.health);
        let watched = stream::try_unfold(state, |(mut steps, mut given_up, health)| async move {
            let step = tokio::select! {
                biased;
                step = steps.try_next() => step,
                () = &mut given_up => Err(silence()),
            };
            match &step {
                Ok(None) => *health = Health::Ready,
                Err(cause) if is_fatal(cause) => *health = Health::Lost,
                Err(sqlx::Error::Database(cause)) if cause.code().as_deref() == Some(NO_LOCK) => {
                    *health = Health::Blocked;
                }
                _ => {}
            }
            Ok(step?.map(|step| (step, (steps, given_up, health))))
        });
        watched.boxed()
    }

    fn fetch_optional<'e, 'q: 'e, E>(self, query: E) -> BoxFuture<'e, sqlx::Result<Option<AnyRow>>>
    where
        'c: 'e,
        E: 'q + Execute<'q, Any>,
    {
        Box::pin(async move {
            if self.server.is_none() {
                return self.raw.fetch_optional(storable(query)?).await;
            }
            // The statement can still fail after its first row.
            Ok(self.fetch_all(query).await?.into_iter().next())
        })
    }

    fn prepare_with<'e>(
        self,
        sql: SqlStr,
        types: &'e [AnyTypeInfo],
    ) -> BoxFuture<'e, sqlx::Result<AnyStatement>>
    where
        'c: 'e,
    {
        self.raw.prepare_with(sql, types)
    }
}

impl std::fmt::Debug for Db {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.write_str("Db")
    }
}

/// A statement put together at run time. sqlx's `QueryBuilder` writes `?`, which PostgreSQL refuses.
pub(super) struct Sql(String, AnyArguments);

impl Sql {
    pub(super) fn new(text: impl Into<String>) -> Sql {
        Sql(text.into(), AnyArguments::default())
    }

    pub(super) fn push(&mut self, text: &str) -> &mut Sql {
        self.0.push_str(text);
        self
    }

    pub(super) fn push_bind<'t>(
        &mut self,
        value: impl sqlx::Encode<'t, Any> + sqlx::Type<Any>,
    ) -> &mut Sql {
        self.1.add(value).expect("the driver encodes later");
        self.push(&format!("${}", self.1.len()))
    }

    #[cfg(test)]
    pub(super) fn sql(&self) -> &String {
        &self.0
    }

    fn take(&mut self) -> (sqlx::AssertSqlSafe<String>, AnyArguments) {
        let text = std::mem::take(&mut self.0);
        (sqlx::AssertSqlSafe(text), std::mem::take(&mut self.1))
    }

    pub(super) fn build(&mut self) -> sqlx::query::Query<'static, Any, AnyArguments> {
        let (text, values) = self.take();
        sqlx::query_with(text, values)
    }

    pub(super) fn build_query_as<T: for<'r> sqlx::FromRow<'r, AnyRow>>(
        &mut self,
    ) -> sqlx::query::QueryAs<'static, Any, T, AnyArguments> {
        let (text, values) = self.take();
        sqlx::query_as_with(text, values)
    }
}
