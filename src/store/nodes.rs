//! The daemons that share the database, and the spiders that each has.
//!
//! Work names the node that holds it. Once that node is gone, any other may end or free the work.

use std::time::Duration;

use serde::Serialize;
use sqlx::Row;
use sqlx::any::AnyRow;
use utoipa::ToSchema;

use super::jobs::shown_time;
use super::seats::is_current;
use super::{Db, Result, Store, now};
use crate::model::SpiderInfo;

/// A node's `seq`.
pub type NodeId = i64;

/// Whether the node in this column or parameter is live.
macro_rules! is_live {
    ($node:literal) => {
        concat!(
            "EXISTS (SELECT 1 FROM nodes WHERE nodes.seq = ",
            $node,
            " AND gone = 0)"
        )
    };
}

/// The slots that the node in this column or parameter has in use.
macro_rules! load {
    ($node:literal) => {
        concat!(
            "((SELECT COUNT(*) FROM jobs WHERE state = 'running' AND holder = ",
            $node,
            ") + (SELECT COUNT(*) FROM seats WHERE holder = ",
            $node,
            " AND ",
            is_current!(),
            "))"
        )
    };
}

pub(super) use is_live;

/// Any node can load an egg, and one that is deleted stays for the jobs queued before that.
const HAS_EGG: &str =
    "SELECT 1 FROM eggs WHERE project = $1 AND COALESCE(retired_at, $2) >= $2 LIMIT 1";

/// What stays the same for as long as a daemon runs.
pub struct Identity {
    pub name: String,
    /// Stands for its data folder.
    pub home: String,
    pub slots: usize,
    /// How long it may be silent.
    pub timeout: Duration,
}

/// What a node can do now.
#[derive(Default, PartialEq)]
pub struct Stock {
    pub draining: bool,
    pub projects: Vec<String>,
    /// Each spider's project, its name, and its `SpiderInfo` as JSON.
    pub offers: Vec<(String, String, String)>,
}

/// A spider that some node has, or had when it was last seen.
pub struct Offer {
    pub project: String,
    pub spider: SpiderInfo,
    pub is_live: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum NodeState {
    Alive,
    Draining,
    Stopped,
    Dead,
}

/// One daemon.
#[derive(Serialize, ToSchema)]
pub struct Node {
    #[serde(skip)]
    pub id: NodeId,
    pub name: String,
    /// Its release of Netweir.
    pub version: String,
    /// `dead` if it was silent for longer than its `--node-timeout`.
    pub state: NodeState,
    /// When it started, or came back after it was taken for dead.
    #[schema(format = DateTime)]
    pub since: String,
    #[schema(format = DateTime)]
    pub last_seen: String,
    /// Its `--max-jobs`.
    pub slots: i64,
    /// The slots in use.
    pub running: i64,
    /// The ids of the jobs that it runs.
    pub jobs: Vec<String>,
    pub projects: Vec<String>,
}

impl Node {
    pub fn is_live(&self) -> bool {
        matches!(self.state, NodeState::Alive | NodeState::Draining)
    }

    fn read(row: &AnyRow) -> Result<Node> {
        let number = |name| row.try_get::<i64, _>(name);
        Ok(Node {
            id: number("seq")?,
            name: row.try_get("name")?,
            version: row.try_get("version")?,
            state: match (number("gone")?, number("draining")?) {
                (0, 0) => NodeState::Alive,
                (0, _) => NodeState::Draining,
                (1, _) => NodeState::Dead,
                _ => NodeState::Stopped,
            },
            since: shown_time(row, "started_at")?.unwrap_or_default(),
            last_seen: shown_time(row, "seen_at")?.unwrap_or_default(),
            slots: number("slots")?,
            running: number("running")?,
            jobs: Vec::new(),
            projects: serde_json::from_str(row.try_get("projects")?)?,
        })
    }
}

impl Store {
    /// Adds a node, in place of those that it knows to be dead: the last to have its data folder,
    /// and on SQLite any.
    pub async fn join(&self, own: &Identity, stock: &Stock) -> Result<NodeId> {
        let mut tx = self.begin(0).await?;
        let forget =
            sqlx::query("DELETE FROM nodes WHERE home = $1 OR (name = $2 AND gone > 0) OR $3");
        let forget = forget.bind(&own.home).bind(&own.name);
        forget.bind(!self.is_shared()).execute(&mut *tx).await?;
        let node = sqlx::query_scalar(
            "INSERT INTO nodes (name, home, version, slots, projects, draining, timeout_ms,
                started_at, seen_at, steady_since)
             VALUES ($1, $2, $3, $4, '[]', 0, $5, $6, $6, $6) RETURNING seq",
        )
        .bind(&own.name)
        .bind(&own.home)
        .bind(env!("CARGO_PKG_VERSION"))
        .bind(own.slots as i64)
        .bind(own.timeout.as_millis() as i64)
        .bind(now())
        .fetch_one(&mut *tx)
        .await?;
        write_stock(&mut tx, node, stock).await?;
        tx.commit().await?;
        Ok(node)
    }

    pub async fn restock(&self, node: NodeId, stock: &Stock) -> Result<()> {
        let mut tx = self.begin(0).await?;
        write_stock(&mut tx, node, stock).await?;
        Ok(tx.commit().await?)
    }

    /// By name.
    pub async fn nodes(&self) -> Result<Vec<Node>> {
        let all = concat!(
            "SELECT *, ",
            load!("nodes.seq"),
            " AS running FROM nodes ORDER BY name, seq"
        );
        let rows = sqlx::query(all).fetch_all(&self.readers).await?;
        let mut nodes = rows.iter().map(Node::read).collect::<Result<Vec<_>>>()?;
        for job in self.leases().await? {
            if let Some(node) = nodes.iter_mut().find(|node| Some(node.id) == job.holder) {
                node.jobs.push(job.id);
            }
        }
        Ok(nodes)
    }

    /// The spiders in the folders of the nodes but `own`, once each: of one name, or all.
    pub async fn offers(&self, own: &Identity, spider: Option<&str>) -> Result<Vec<Offer>> {
        let query = sqlx::query_as(
            "SELECT DISTINCT ON (project, spider) project, info, gone
             FROM offers JOIN nodes ON seq = node WHERE home <> $1 AND spider = COALESCE($2, spider)
             ORDER BY project, spider, gone > 0, seq DESC",
        );
        let rows = query.bind(&own.home).bind(spider).fetch_all(&self.readers);
        let read = |(project, info, gone): (String, String, i64)| {
            Ok(Offer {
                project,
                spider: serde_json::from_str(&info)?,
                is_live: gone == 0,
            })
        };
        rows.await?.into_iter().map(read).collect()
    }

    /// Whether a live node can run a job that was queued at `time`.
    pub async fn can_run(&self, project: &str, spider: &str, time: i64) -> Result<bool> {
        let mut db = self.readers.acquire().await?;
        let offer = sqlx::query(concat!(
            "SELECT 1 FROM offers WHERE project = $1 AND spider = $2 AND ",
            is_live!("node"),
            " LIMIT 1"
        ));
        let offer = offer.bind(project).bind(spider).fetch_optional(&mut *db);
        Ok(offer.await?.is_some() || has_egg(&mut db, project, time).await?)
    }
}

async fn write_stock(db: &mut Db, node: NodeId, stock: &Stock) -> Result<()> {
    let update = sqlx::query("UPDATE nodes SET draining = $2, projects = $3 WHERE seq = $1");
    let update = update.bind(node).bind(i64::from(stock.draining));
    let update = update.bind(serde_json::to_string(&stock.projects)?);
    if update.execute(&mut *db).await?.rows_affected() == 0 || !db.is_postgres() {
        return Ok(());
    }
    let forget = sqlx::query("DELETE FROM offers WHERE node = $1");
    forget.bind(node).execute(&mut *db).await?;
    let add = sqlx::query(
        "INSERT INTO offers (node, project, spider, info)
         SELECT $1, one ->> 0, one ->> 1, one ->> 2 FROM json_array_elements(CAST($2 AS json)) one",
    );
    let add = add.bind(node).bind(serde_json::to_string(&stock.offers)?);
    add.execute(db).await?;
    Ok(())
}

/// Whether the project has an egg for a job that was queued at `time`.
pub(super) async fn has_egg(db: &mut Db, project: &str, time: i64) -> Result<bool> {
    let egg = sqlx::query(HAS_EGG).bind(project).bind(time);
    Ok(egg.fetch_optional(db).await?.is_some())
}

/// Whether a live node other than `own` serves the project.
pub(super) async fn another_serves(db: &mut Db, own: NodeId, project: &str) -> Result<bool> {
    let other = sqlx::query(
        "SELECT 1 FROM nodes WHERE gone = 0 AND seq <> $1
            AND $2 IN (SELECT json_array_elements_text(CAST(projects AS json))) LIMIT 1",
    );
    let other = other.bind(own).bind(project);
    Ok(other.fetch_optional(db).await?.is_some())
}

/// Whether a node that could run the spider has a free slot, and fewer in use than `own`.
pub(super) async fn has_idler(
    db: &mut Db,
    own: NodeId,
    project: &str,
    spider: &str,
) -> Result<bool> {
    let idler = sqlx::query(concat!(
        "SELECT 1 FROM nodes WHERE gone = 0 AND draining = 0 AND seq <> $1 AND ",
        load!("nodes.seq"),
        " < LEAST(slots, ",
        load!("$1"),
        ") AND (EXISTS (SELECT 1 FROM offers WHERE node = nodes.seq AND project = $2 AND spider = $3)
            OR EXISTS (SELECT 1 FROM eggs WHERE project = $2 AND retired_at IS NULL)) LIMIT 1"
    ));
    let idler = idler.bind(own).bind(project).bind(spider);
    Ok(idler.fetch_optional(db).await?.is_some())
}
