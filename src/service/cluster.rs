//! This daemon as a node: its name, its heartbeat, and the news that it sends and hears.
//!
//! No node leads. One that finds that it was given up drops all its work, and joins as a new one.
//! On SQLite it joins once, and has nobody to hear from.

use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashSet;
use tokio::sync::{Mutex, watch};
use tokio::time::{Instant, MissedTickBehavior, interval, sleep, sleep_until, timeout};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::Service;
use super::news::News;
use crate::store::{self, Chore, Identity, NodeId, Wire};

/// In the data folder.
const TOKEN_FILE: &str = "node";

/// In the time that a node may be silent.
const BEATS: u32 = 5;

/// News can be lost with the node that had it, so after this many beats we look at everything.
const BEATS_A_POLL: u32 = 2 * BEATS;

/// So that a busy node sends its news in few statements.
const SEND_PAUSE: Duration = Duration::from_millis(10);

const RECONNECT_PAUSE: Duration = Duration::from_millis(250);

/// How long a node that stops tries to say so.
const FAREWELL: Duration = Duration::from_millis(800);

pub(super) struct Cluster {
    pub identity: Identity,
    member: watch::Sender<Option<Arc<Member>>>,
    leaving: CancellationToken,
    /// The one that has the wire, which outlasts the jobs.
    task: TaskTracker,
}

/// This node, from joining until it is given up.
pub(super) struct Member {
    pub id: NodeId,
    /// Cancelled once we know of that. Others have its work by then.
    pub lapsed: CancellationToken,
    /// Those that have a task. Held from taking one in the database until it is here.
    pub chores: Mutex<HashSet<Chore>>,
}

impl Member {
    /// Does one of its `chores`, unless it is given up first.
    pub async fn does(&self, chore: Chore, work: impl Future<Output = Option<()>>) {
        self.lapsed.run_until_cancelled(work).await;
        self.chores.lock().await.remove(&chore);
    }
}

impl Cluster {
    pub fn new(
        name: Option<String>,
        slots: usize,
        timeout: Duration,
        shared_from: Option<&Path>,
    ) -> io::Result<Cluster> {
        let host = std::fs::read_to_string("/proc/sys/kernel/hostname").unwrap_or_default();
        let (mut own, mut home) = (host.trim().to_owned(), String::new());
        if let Some(folder) = shared_from {
            home = home_of(folder, &own)?;
            own = format!("{own}-{}", &home[..6]);
        }
        Ok(Cluster {
            identity: Identity {
                name: name.unwrap_or(own),
                home,
                slots,
                timeout,
            },
            member: watch::Sender::default(),
            leaving: CancellationToken::new(),
            task: TaskTracker::new(),
        })
    }

    /// Hands what the node still holds to the others.
    pub async fn leave(&self) {
        if !self.leaving.is_cancelled() {
            self.leaving.cancel();
            self.task.close();
            let _ = timeout(FAREWELL, self.task.wait()).await;
        }
    }
}

/// The same for every daemon that has this folder here, and another for a copy of the folder.
fn home_of(folder: &Path, host: &str) -> io::Result<String> {
    let file = folder.join(TOKEN_FILE);
    let mut token = std::fs::read_to_string(&file).unwrap_or_default();
    if token.is_empty() {
        token = uuid::Uuid::now_v7().to_string();
        std::fs::write(&file, &token)?;
        std::fs::set_permissions(file, std::os::unix::fs::PermissionsExt::from_mode(0o600))?;
    }
    let all = format!("{token} {host} {}", folder.display());
    Ok(blake3::hash(all.as_bytes()).to_hex()[..32].to_owned())
}

impl Service {
    /// Waits until this node is one. `None` if the service stops first.
    pub(super) async fn member(&self) -> Option<Arc<Member>> {
        let mut member = self.cluster.member.subscribe();
        let joined =
            member.wait_for(|one| one.as_ref().is_some_and(|one| !one.lapsed.is_cancelled()));
        self.stopping
            .run_until_cancelled(joined)
            .await?
            .ok()?
            .clone()
    }

    /// Joins, and joins again whenever it is given up.
    pub(super) async fn take_part(self: &Arc<Self>) -> Option<()> {
        let (cluster, mut is_first) = (&self.cluster, true);
        loop {
            let stock = self.stock().await;
            let join = || self.store.join(&cluster.identity, &stock);
            let member = Arc::new(Member {
                id: self.persist(join).await?,
                lapsed: CancellationToken::new(),
                chores: Mutex::default(),
            });
            if self.store.is_shared() {
                cluster
                    .task
                    .spawn(self.clone().keep_in_touch(member.clone()));
            }
            // Before any claim, so that what the last daemon left keeps its place in the queue.
            self.persist(|| self.audit(&member)).await?;
            cluster.member.send_replace(Some(member.clone()));
            if !self.store.is_shared() {
                return None;
            }
            self.tell(News::All);
            if std::mem::take(&mut is_first) {
                self.introduce().await;
            }
            let restock = self.keep_stock(member.id, stock);
            let live = member.lapsed.run_until_cancelled(restock);
            self.stopping.run_until_cancelled(live).await?;
            member.lapsed.is_cancelled().then_some(())?;
            tracing::warn!("this node was taken for dead; it drops its work, and joins again");
        }
    }

    async fn introduce(&self) {
        let name = self.node_name();
        tracing::info!("this node is {name}");
        let nodes = self.store.nodes().await.unwrap_or_default();
        if nodes.iter().filter(|node| node.name == name).count() > 1 {
            tracing::warn!("another node is named {name}; give each its own --node-name");
        }
    }

    async fn keep_in_touch(self: Arc<Self>, member: Arc<Member>) {
        loop {
            // An outage is logged by the work that it holds up.
            if let Ok(wire) = within(self.cluster.identity.timeout / 2, self.store.wire()).await
                && self.converse(wire, &member).await.is_ok()
            {
                return;
            }
            sleep(RECONNECT_PAUSE).await;
        }
    }

    /// Until the node leaves or is given up.
    async fn converse(&self, mut wire: Wire, member: &Member) -> store::Result<()> {
        let period = self.cluster.identity.timeout / BEATS;
        let mut beats = interval(period);
        beats.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let (mut count, mut next_send) = (0, Instant::now());
        loop {
            let news_to_send = async {
                sleep_until(next_send).await;
                self.news.unsent().await;
            };
            tokio::select! {
                biased;
                () = self.cluster.leaving.cancelled() => {
                    wire.leave(member.id).await?;
                    self.news.send(News::All);
                    return self.send_news(&mut wire, member.id).await;
                }
                _ = beats.tick() => {
                    let beat = within(2 * period, wire.beat(member.id)).await?;
                    if !beat.is_live {
                        member.lapsed.cancel();
                        return Ok(());
                    }
                    for name in &beat.lost {
                        tracing::warn!("node {name} is silent, and its work is taken over");
                        self.tell(News::All);
                    }
                    // The first makes up for what was missed while there was no wire.
                    if count % BEATS_A_POLL == 0 {
                        self.hear(&News::All);
                    }
                    count = (count + 1) % BEATS_A_POLL;
                }
                () = news_to_send => {
                    let sent = within(2 * period, self.send_news(&mut wire, member.id)).await;
                    sent.inspect_err(|_| self.news.send(News::All))?;
                    next_send = Instant::now() + SEND_PAUSE;
                }
                message = wire.receive() => match serde_json::from_str::<(NodeId, News)>(&message?) {
                    Ok((from, _)) if from == member.id => {}
                    Ok((_, news)) => self.hear(&news),
                    // A later release may have more to say.
                    Err(_) => {}
                }
            }
        }
    }

    async fn send_news(&self, wire: &mut Wire, from: NodeId) -> store::Result<()> {
        let news = self.news.take_unsent().into_iter();
        let messages = news.map(|news| serde_json::to_string(&(from, news)));
        wire.send(&messages.collect::<Result<Vec<_>, _>>()?).await
    }
}

async fn within<T>(
    time: Duration,
    work: impl Future<Output = store::Result<T>>,
) -> store::Result<T> {
    timeout(time, work).await.map_err(io::Error::from)?
}
