//! A few connections, opened as they are needed.
//!
//! sqlx's own pool pays a round trip to take each one back, waits for it without end when the
//! server is cut off, and hides why it could not connect.

use std::ops::{Deref, DerefMut};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use futures_util::future::BoxFuture;
use futures_util::stream::{self, BoxStream};
use futures_util::{FutureExt, StreamExt, TryStreamExt};
use sqlx::any::{AnyConnectOptions, AnyRow, AnyStatement, AnyTypeInfo};
use sqlx::{Any, Execute, Executor, SqlStr};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};

use super::connection::{Db, Health, Step, silence};

/// One that has lain idle for longer is tried before it is trusted.
const FRESH: Duration = Duration::from_millis(500);

#[derive(Clone)]
pub(super) struct Pool(Arc<Shared>);

struct Shared {
    options: AnyConnectOptions,
    setup: &'static str,
    size: u32,
    places: Arc<Semaphore>,
    idle: Mutex<Vec<(Db, Instant)>>,
    /// Held while connecting, so that a busy server gets one login at a time.
    opening: tokio::sync::Mutex<()>,
    /// When a caller last gave up on the database, and why. So do all who then waited for a place.
    refusal: Mutex<Option<(Instant, String)>>,
}

/// A connection that goes back to its pool, and rolls back what it has not committed.
pub(super) struct Held {
    taken: Option<(Db, OwnedSemaphorePermit)>,
    pool: Pool,
    in_transaction: bool,
}

impl Pool {
    /// Each connection begins with `setup`.
    pub(super) fn new(options: AnyConnectOptions, setup: &'static str, size: u32) -> Pool {
        Pool(Arc::new(Shared {
            options,
            setup,
            size,
            places: Arc::new(Semaphore::new(size as usize)),
            idle: Mutex::default(),
            opening: tokio::sync::Mutex::default(),
            refusal: Mutex::default(),
        }))
    }

    pub(super) async fn acquire(&self) -> sqlx::Result<Held> {
        let asked = Instant::now();
        let place = self.0.places.clone().acquire_owned().await;
        let place = place.map_err(|_| sqlx::Error::PoolClosed)?;
        self.check_refusal(asked)?;
        let db = self.connection().await;
        Ok(Held {
            taken: Some((db.inspect_err(|cause| self.refuse(cause))?, place)),
            pool: self.clone(),
            in_transaction: false,
        })
    }

    async fn connection(&self) -> sqlx::Result<Db> {
        loop {
            let idle = self.0.idle.lock().unwrap().pop();
            let Some((mut db, since)) = idle else {
                Box::pin(self.prime()).await?;
                continue;
            };
            if !db.is_postgres() || since.elapsed() < FRESH || db.answers().await {
                return Ok(db);
            }
            // The others went the same way. Only a new connection can tell whether the server has.
            self.0.idle.lock().unwrap().clear();
        }
    }

    /// Opens a connection for the next caller, unless one is idle.
    pub(super) async fn prime(&self) -> sqlx::Result<()> {
        let asked = Instant::now();
        let _opening = self.0.opening.lock().await;
        if self.0.idle.lock().unwrap().is_empty() {
            self.check_refusal(asked)?;
            self.put_back(Db::open(&self.0.options, self.0.setup).await?);
        }
        Ok(())
    }

    fn check_refusal(&self, asked: Instant) -> sqlx::Result<()> {
        match &*self.0.refusal.lock().unwrap() {
            Some((time, why)) if *time > asked => Err(std::io::Error::other(why.clone()).into()),
            _ => Ok(()),
        }
    }

    /// Fails all who now wait for a place.
    fn refuse(&self, cause: &sqlx::Error) {
        *self.0.refusal.lock().unwrap() = Some((Instant::now(), super::told(cause)));
    }

    pub(super) fn refuse_as_locked(&self) {
        self.refuse(&std::io::Error::other(super::Error::Locked.to_string()).into());
    }

    fn put_back(&self, db: Db) {
        self.0.idle.lock().unwrap().push((db, Instant::now()));
    }

    /// Waits for the connections that are in use.
    pub(super) async fn close(&self) {
        let _all = self.0.places.acquire_many(self.0.size).await;
        self.0.places.close();
        let idle = std::mem::take(&mut *self.0.idle.lock().unwrap());
        for (db, _) in idle {
            db.close().await;
        }
    }
}

impl Held {
    pub(super) async fn begin(&mut self, statement: &'static str) -> sqlx::Result<()> {
        self.in_transaction = true;
        (**self).execute(statement).await.map(drop)
    }

    pub(super) async fn commit(mut self) -> sqlx::Result<()> {
        (*self).execute("COMMIT").await?;
        self.in_transaction = false;
        Ok(())
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        let (mut db, place) = self.taken.take().expect("it is dropped once");
        if db.health == Health::Lost {
            // The others went the same way.
            self.pool.0.idle.lock().unwrap().clear();
            return self.pool.refuse(&silence());
        }
        if db.health == Health::Blocked {
            self.pool.refuse_as_locked();
        }
        if db.health == Health::Ready && !self.in_transaction {
            return self.pool.put_back(db);
        }
        let (pool, in_transaction) = (self.pool.clone(), self.in_transaction);
        let Ok(runtime) = tokio::runtime::Handle::try_current() else {
            return;
        };
        runtime.spawn(async move {
            // SQLite refuses it where an error has already rolled back.
            let ended = db.execute(if in_transaction { "ROLLBACK" } else { "" });
            let ended = ended.await;
            match ended {
                Err(cause) if db.is_postgres() => pool.refuse(&cause),
                _ => pool.put_back(db),
            }
            drop(place);
        });
    }
}

impl Deref for Held {
    type Target = Db;

    fn deref(&self) -> &Db {
        &self.taken.as_ref().expect("it is there until the drop").0
    }
}

impl DerefMut for Held {
    fn deref_mut(&mut self) -> &mut Db {
        &mut self.taken.as_mut().expect("it is there until the drop").0
    }
}

impl<'p> Executor<'p> for &'p Pool {
    type Database = Any;

    fn fetch_many<'e, 'q: 'e, E>(self, query: E) -> BoxStream<'e, sqlx::Result<Step>>
    where
        'p: 'e,
        E: 'q + Execute<'q, Any>,
    {
        // A stream cannot own the connection that it borrows, but a future can.
        let (sender, mut receiver) = mpsc::channel(8);
        let read = async move {
            let pass_on = async {
                let mut db = self.acquire().await?;
                let mut steps = (*db).fetch_many(query);
                while let Some(step) = steps.try_next().await? {
                    let _ = sender.send(Ok(step)).await;
                }
                sqlx::Result::Ok(())
            };
            if let Err(cause) = pass_on.await {
                let _ = sender.send(Err(cause)).await;
            }
        };
        let read = read.into_stream().filter_map(|()| std::future::ready(None));
        stream::select(read, stream::poll_fn(move |cx| receiver.poll_recv(cx))).boxed()
    }

    fn fetch_optional<'e, 'q: 'e, E>(self, query: E) -> BoxFuture<'e, sqlx::Result<Option<AnyRow>>>
    where
        'p: 'e,
        E: 'q + Execute<'q, Any>,
    {
        Box::pin(async move { (*self.acquire().await?).fetch_optional(query).await })
    }

    fn prepare_with<'e>(
        self,
        sql: SqlStr,
        types: &'e [AnyTypeInfo],
    ) -> BoxFuture<'e, sqlx::Result<AnyStatement>>
    where
        'p: 'e,
    {
        Box::pin(async move { (*self.acquire().await?).prepare_with(sql, types).await })
    }
}

impl std::fmt::Debug for Pool {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.write_str("Pool")
    }
}
