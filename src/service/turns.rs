//! The one place where the service's stated limits are kept, for jobs and realtime calls alike.
//!
//! On SQLite their counts last in a file. On PostgreSQL they are the cluster's, in the database.

use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use foldhash::HashMap;
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};

use super::Service;
use super::news::News;
use crate::crawl::{Books, Folio, Keeper, Rewrite, carry_diary};
use crate::model::Fingerprint;
use crate::store::{self, Database, Store};
use crate::worker;

/// In the data folder.
const FILE: &str = "netweir.rates";

const KEYS_IN_NEWS: usize = 16;
const SWEEP_PAUSE: Duration = Duration::from_mins(10);

/// How long a node that stops tries to return what it has borrowed.
const FAREWELL: Duration = Duration::from_millis(500);

static KEEPER: LazyLock<Keeper> = LazyLock::new(Keeper::default);

/// News of a rest may have been missed.
static MISSED: Notify = Notify::const_new();
static RETURNED: Notify = Notify::const_new();

/// Goes on from the counts that the service has. Call it before any worker starts.
pub async fn open(folder: &Path, store: &Store) -> store::Result<()> {
    if !store.is_shared() {
        KEEPER.keep_in(folder.join(FILE));
        return Ok(());
    }
    KEEPER.join_cluster(fastrand::u64(..));
    read_rests(store).await
}

/// A socket over which a worker of the project asks for turns.
pub fn socket_for(project: &str) -> io::Result<OwnedFd> {
    let (ours, theirs) = UnixStream::pair()?;
    worker::turns::serve(KEEPER.link(project), ours)?;
    Ok(theirs.into())
}

/// Takes the counts of a service on SQLite, which had this data folder, into a new cluster.
pub async fn carry_rates(folder: &Path, database: &Database) -> store::Result<()> {
    let store = Store::connect(database).await?;
    store.set_clock().await?;
    let books = Shared {
        store: &store,
        tell: &|_| {},
    };
    let carried = carry_diary(folder.join(FILE), &books).await;
    store.close().await;
    carried
}

pub fn hear(news: &News) {
    match news {
        News::Rates(node, keys) => KEEPER.call(*node, keys),
        News::Rest(site, until) => KEEPER.rest(site.clone(), store::left_of(*until)),
        _ => MISSED.notify_one(),
    }
}

async fn read_rests(store: &Store) -> store::Result<()> {
    for (site, until) in store.rests().await? {
        KEEPER.rest(site, store::left_of(until));
    }
    Ok(())
}

impl Service {
    /// For a node of a cluster, until `return_rates`. An outage is logged by the jobs.
    pub(super) async fn share_rates(self: Arc<Self>) {
        let store = &self.store;
        let tell = |news| self.news.send(news);
        let books = Shared { store, tell: &tell };
        let listen = async {
            loop {
                MISSED.notified().await;
                self.persist(|| read_rests(store)).await;
            }
        };
        let sweep = async {
            loop {
                let _ = store.sweep_rates().await;
                sleep(SWEEP_PAUSE).await;
            }
        };
        tokio::select! {
            () = KEEPER.keep_books(&books) => RETURNED.notify_one(),
            () = listen => {}
            () = sweep => {}
        }
    }

    /// Lets the other nodes have this one's part of each limit at once.
    pub(super) async fn return_rates(&self) {
        if self.store.is_shared() {
            KEEPER.leave();
            let _ = timeout(FAREWELL, RETURNED.notified()).await;
        }
    }
}

struct Shared<'a> {
    store: &'a Store,
    /// The other nodes.
    tell: &'a (dyn Fn(News) + Sync),
}

impl Books for Shared<'_> {
    type Error = store::Error;

    async fn read(&self, keys: &[Fingerprint]) -> store::Result<(u64, Vec<Folio>)> {
        self.store.rate_ledgers(keys).await
    }

    async fn write(&self, rewrites: &[Rewrite]) -> store::Result<Vec<Fingerprint>> {
        let written = self.store.rewrite_rate_ledgers(rewrites).await?;
        let mut news = HashMap::<u64, Vec<_>>::default();
        for one in rewrites
            .iter()
            .filter(|one| written.contains(&one.folio.key))
        {
            (one.concerns.iter())
                .for_each(|node| news.entry(*node).or_default().push(one.folio.key));
        }
        for (node, keys) in news {
            (keys.chunks(KEYS_IN_NEWS))
                .for_each(|some| (self.tell)(News::Rates(node, some.into())));
        }
        Ok(written)
    }

    async fn rest(&self, sites: &[(String, Duration)]) -> store::Result<()> {
        let rests = self.store.add_rests(sites).await?.into_iter();
        rests.for_each(|(site, until)| (self.tell)(News::Rest(site, until)));
        Ok(())
    }
}
