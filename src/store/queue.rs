//! Which pending job is next: the highest priority, then the oldest, whatever its project.
//!
//! A spider's jobs start in that order too, so only the first of each is looked at. However many
//! wait behind a spider's `max_jobs`, they cost the others one step through an index. Jobs that
//! wait for a time are in no such index until they are released. The same holds for the jobs of a
//! spider that this node does not have.

use std::cmp::Reverse;

use foldhash::{HashMap, HashSet};
use jiff::Timestamp;

use super::jobs::time_of;
use super::{Db, NodeId, Order, Result, Store, locks, nodes, now};
use crate::model::Object;

macro_rules! first_pending {
    ($rest:literal) => {
        concat!(
            "SELECT seq, CAST(priority AS DOUBLE PRECISION) AS rank, project, spider, max_jobs,
                created_at
             FROM jobs WHERE state = 'pending' AND not_before IS NULL ",
            $rest,
            " priority DESC, seq LIMIT 1"
        )
    };
}

pub(super) const FIRST: &str = first_pending!("ORDER BY");

/// Two statements, since SQLite's `(project, spider) > (?, ?)` reads all the rows that equal it.
pub(super) const NEXT_SPIDER: &str =
    first_pending!("AND project = $1 AND spider > $2 ORDER BY spider,");
pub(super) const NEXT_PROJECT: &str = first_pending!("AND project > $1 ORDER BY project, spider,");

const OF_SPIDER: &str = first_pending!("AND project = $1 AND spider = $2 ORDER BY");

pub(super) const RUNNING: &str =
    "SELECT COUNT(*) FROM jobs WHERE project = $1 AND spider = $2 AND state = 'running'";

pub(super) const NEXT_RELEASE: &str =
    "SELECT MIN(not_before) FROM jobs WHERE not_before IS NOT NULL";

/// Few enough that running jobs do not wait long to write.
pub(super) const RELEASE: &str = "UPDATE jobs SET not_before = NULL WHERE seq IN
    (SELECT seq FROM jobs WHERE not_before <= $1 ORDER BY not_before LIMIT 500)
    AND COALESCE(not_before, $1) <= $1";

impl Store {
    /// The first time that any job waits for.
    pub async fn next_release(&self) -> Result<Option<Timestamp>> {
        let query = sqlx::query_scalar::<_, Option<i64>>(NEXT_RELEASE);
        Ok(query.fetch_one(&self.readers).await?.map(time_of))
    }

    /// Whether a job is pending that the node could start.
    pub async fn has_work(&self, taker: &Taker) -> Result<bool> {
        let mut db = self.readers.acquire().await?;
        Ok(best(&mut db, taker).await?.is_some())
    }

    /// Whether the node leaves such a job to one that has loaded its egg.
    pub async fn leaves(&self, taker: &Taker, order: &Order) -> Result<bool> {
        let mut db = self.readers.acquire().await?;
        let is_here = taker.lists(&order.project, Some(&order.spider));
        Ok(!is_here && taker.leaves(&mut db, &order.project).await?)
    }

    /// Lets some of the jobs whose time has come into the queue.
    pub async fn release(&self) -> Result<()> {
        let mut tx = self.begin(0).await?;
        sqlx::query(RELEASE).bind(now()).execute(&mut *tx).await?;
        Ok(tx.commit().await?)
    }
}

/// Keeps the job from starting before `time`.
pub(super) async fn hold(db: &mut Db, job: i64, time: Timestamp) -> Result<()> {
    let hold = sqlx::query("UPDATE jobs SET not_before = $2 WHERE seq = $1").bind(job);
    hold.bind(time.as_millisecond()).execute(db).await?;
    Ok(())
}

/// A spider's own `max_jobs`.
pub struct Limit {
    pub project: String,
    pub spider: String,
    pub max_jobs: i64,
}

impl Limit {
    /// What these changes to the settings make of `max_jobs`, if they name it.
    pub fn of(settings: &Object) -> Option<i64> {
        let most = settings.get("max_jobs")?.as_f64();
        Some(most.map_or(i64::MAX, |most| most as i64))
    }
}

/// A node that looks for work.
#[derive(Default)]
pub struct Taker {
    pub node: NodeId,
    pub name: String,
    pub limits: Vec<Limit>,
    /// Those that it has, by project. With no other node to wait for, it takes any job.
    pub spiders: Option<HashMap<String, HashSet<String>>>,
    /// The projects whose egg does not load there, as when a package is missing.
    pub broken: HashSet<String>,
    /// It leaves a job to a node that has less to do.
    pub is_polite: bool,
}

impl Taker {
    /// Whether it has the spider, or any of the project's, for work that was queued at `time`.
    pub(super) async fn has(
        &self,
        db: &mut Db,
        project: &str,
        spider: Option<&str>,
        time: i64,
    ) -> Result<bool> {
        Ok(self.lists(project, spider)
            || (nodes::has_egg(db, project, time).await? && !self.leaves(db, project).await?))
    }

    fn lists(&self, project: &str, spider: Option<&str>) -> bool {
        self.spiders.as_ref().is_none_or(|projects| {
            let spiders = projects.get(project);
            spiders.is_some_and(|all| spider.is_none_or(|name| all.contains(name)))
        })
    }

    /// If no node can load the egg, any takes its jobs, so that they fail and say why.
    async fn leaves(&self, db: &mut Db, project: &str) -> Result<bool> {
        Ok(self.broken.contains(project) && nodes::another_serves(db, self.node, project).await?)
    }

    fn limit(&self, (_, _, project, spider, callers, _): &Head) -> Option<i64> {
        let mut limits = self.limits.iter();
        let own = limits.find(|limit| (&limit.project, &limit.spider) == (project, spider));
        callers.or(own.map(|limit| limit.max_jobs))
    }
}

/// What a look at the queue gave.
pub enum Next<T> {
    Take(T),
    /// Another node is taking the job, or should. Look again in a moment.
    Later,
    Nothing,
}

impl<T> Next<T> {
    pub fn taken(self) -> Option<T> {
        match self {
            Next::Take(taken) => Some(taken),
            _ => None,
        }
    }
}

/// A spider's first pending job: its `seq`, priority, project, spider, the caller's `max_jobs`,
/// and when it was queued.
type Head = (i64, f64, String, String, Option<i64>, i64);

/// The `seq` of the job to start, locked.
///
/// The job is chosen with no lock, since another node would pass over one that we only looked at.
pub(super) async fn next(db: &mut Db, taker: &Taker) -> Result<Next<i64>> {
    let Some(head) = best(db, taker).await? else {
        return Ok(Next::Nothing);
    };
    if !db.is_postgres() {
        return Ok(Next::Take(head.0));
    }
    let (project, spider) = (head.2.as_str(), head.3.as_str());
    if taker.is_polite && nodes::has_idler(db, taker.node, project, spider).await? {
        return Ok(Next::Later);
    }
    let free = sqlx::query_as(db.locking(OF_SPIDER, "FOR UPDATE SKIP LOCKED"));
    let free: Option<Head> = (free.bind(project).bind(spider).fetch_optional(&mut *db)).await?;
    let Some(free) = free.filter(|free| free.1 >= head.1) else {
        return Ok(Next::Later);
    };
    if taker.limit(&free).is_some() {
        // Or two nodes would each count the other's job out.
        locks::name(db, &format!("max_jobs {project} {spider}")).await?;
    }
    let has_room = has_room(db, &free, taker).await?;
    Ok(has_room.then_some(free.0).map_or(Next::Later, Next::Take))
}

async fn best(db: &mut Db, taker: &Taker) -> Result<Option<Head>> {
    let Some(first) = sqlx::query_as(FIRST).fetch_optional(&mut *db).await? else {
        return Ok(None);
    };
    if can_start(db, &first, taker).await? {
        return Ok(Some(first));
    }
    let rank = |head: &Head| (head.1, Reverse(head.0));
    let (mut best, mut project, mut spider) = (None, String::new(), String::new());
    while let Some(head) = head_after(db, &project, &spider).await? {
        (project, spider) = (head.2.clone(), head.3.clone());
        if Some(rank(&head)) > best.as_ref().map(rank) && can_start(db, &head, taker).await? {
            best = Some(head);
        }
    }
    Ok(best)
}

async fn head_after(db: &mut Db, project: &str, spider: &str) -> Result<Option<Head>> {
    let sibling = sqlx::query_as(NEXT_SPIDER).bind(project).bind(spider);
    if let Some(head) = sibling.fetch_optional(&mut *db).await? {
        return Ok(Some(head));
    }
    let other = sqlx::query_as(NEXT_PROJECT).bind(project);
    Ok(other.fetch_optional(db).await?)
}

async fn can_start(db: &mut Db, head: &Head, taker: &Taker) -> Result<bool> {
    Ok(taker.has(db, &head.2, Some(&head.3), head.5).await? && has_room(db, head, taker).await?)
}

async fn has_room(db: &mut Db, head: &Head, taker: &Taker) -> Result<bool> {
    let Some(most) = taker.limit(head) else {
        return Ok(true);
    };
    let running = sqlx::query_scalar::<_, i64>(RUNNING).bind(&head.2);
    Ok(running.bind(&head.3).fetch_one(db).await? < most)
}
