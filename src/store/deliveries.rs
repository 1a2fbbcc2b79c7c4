//! What is owed when a job or a check ends: its feeds and its webhook.
//!
//! They are written by the transaction that ends it, so no crash can come between the two. On
//! PostgreSQL one node then adopts each, and keeps it until it is settled or that node is gone.

use jiff::Timestamp;
use serde::Serialize;
use serde_json::{Value, json};
use sqlx::Row;
use sqlx::any::AnyRow;
use utoipa::ToSchema;

use super::columns::stored_as_text;
use super::jobs::{self, shown_time, time_of};
use super::nodes::is_live;
use super::{Db, Lease, NodeId, Result, State, Store, aside, locks, now, schedules};
use crate::fetch::webhook;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum DeliveryKind {
    Feed,
    Webhook,
}

stored_as_text!(DeliveryKind: Feed = "feed", Webhook = "webhook");

#[derive(Clone, Copy, Debug, PartialEq, Serialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum DeliveryState {
    Pending,
    Delivered,
    Failed,
    Skipped,
}

stored_as_text!(DeliveryState: Pending = "pending", Delivered = "delivered", Failed = "failed", Skipped = "skipped");

/// A feed to write or a webhook to call.
#[derive(Debug, Serialize, ToSchema)]
pub struct Delivery {
    kind: DeliveryKind,
    /// The file, object or URL, without credentials.
    target: String,
    state: DeliveryState,
    attempts: i64,
    /// Why the last attempt failed, or why it was skipped.
    error: Option<String>,
    #[schema(format = DateTime)]
    next_attempt_at: Option<String>,
    #[schema(format = DateTime)]
    delivered_at: Option<String>,
}

/// A pending delivery, for the one who makes it.
pub struct Owed {
    pub kind: DeliveryKind,
    pub target: String,
    /// Its job's id as it is now, since a later job can take over the one that it ended with.
    pub job: Option<String>,
    pub attempts: i64,
    /// None for a webhook that waits for its job's feeds.
    pub due: Option<Timestamp>,
}

/// How an attempt at a delivery went.
pub enum Tried {
    Delivered,
    /// Why not, and when to try again, if ever.
    Missed(String, Option<Timestamp>),
}

/// The `seq` of a job or a check.
#[derive(Clone, Copy)]
pub(super) enum Of {
    Job(i64),
    Check(i64),
}

impl Of {
    fn columns(self) -> (Option<i64>, Option<i64>) {
        match self {
            Of::Job(job) => (Some(job), None),
            Of::Check(check) => (None, Some(check)),
        }
    }
}

pub(super) const PENDING: &str = "SELECT number, subject FROM deliveries
    WHERE state = 'pending' AND number > $1 ORDER BY number LIMIT 500";

/// The deliveries that a node may adopt. Feeds for one place go to one node, which writes them in
/// turn. Otherwise a feed is for the node that ran its job; if that is gone, for any node, but a
/// file only for one that has the project.
macro_rules! adoptable {
    () => {
        concat!(
            "SELECT number FROM deliveries own LEFT JOIN jobs ON jobs.seq = own.job
             WHERE own.state = 'pending' AND own.holder IS NULL AND ",
            is_live!("$1"),
            " AND (kind = 'webhook' OR COALESCE(
                (SELECT MIN(other.holder) FROM deliveries other WHERE other.kind = 'feed'
                    AND other.state = 'pending' AND other.target = own.target) = $1,
                (SELECT nodes.seq FROM nodes WHERE nodes.seq = jobs.holder AND gone = 0) = $1,
                own.target NOT LIKE '/%' OR jobs.project IN (
                    SELECT json_array_elements_text(CAST(projects AS json)) FROM nodes
                    WHERE nodes.seq = $1)))
             ORDER BY number LIMIT 500"
        )
    };
}

pub(super) const REPLACED: &str = "UPDATE deliveries
    SET state = 'skipped', due_at = NULL, error = 'the items of a later job are there'
    WHERE kind = 'feed' AND state IN ('pending', 'failed') AND target = $1 AND created_at <= $2
    RETURNING subject";

impl Delivery {
    pub fn is_pending(&self) -> bool {
        self.state == DeliveryState::Pending
    }

    fn read(row: &AnyRow) -> Result<Delivery> {
        let (kind, target) = (row.try_get("kind")?, row.try_get::<String, _>("target")?);
        Ok(Delivery {
            kind,
            target: match kind {
                DeliveryKind::Feed => target,
                DeliveryKind::Webhook => webhook::shown(&target),
            },
            state: row.try_get("state")?,
            attempts: row.try_get("attempts")?,
            error: row.try_get("error")?,
            next_attempt_at: shown_time(row, "due_at")?,
            delivered_at: shown_time(row, "delivered_at")?,
        })
    }
}

impl Store {
    /// Names the webhook of the jobs and checks that have none of their own.
    pub fn with_webhook(mut self, url: Option<&url::Url>) -> Store {
        self.webhook = url.map(|url| url.as_str().into());
        self
    }

    /// Says where the job's items go if this attempt finishes it.
    pub async fn plan_feeds(&self, lease: Lease, targets: &[String]) -> Result<()> {
        if targets.is_empty() && lease.epoch == 1 {
            return Ok(());
        }
        let feeds = (!targets.is_empty()).then(|| json!(targets).to_string());
        let mut tx = self.begin(0).await?;
        let plan = sqlx::query(
            "UPDATE jobs SET feeds = $3 WHERE seq = $1 AND epoch = $2 AND feeds IS DISTINCT FROM $3",
        );
        let plan = plan.bind(lease.job).bind(lease.epoch).bind(feeds);
        plan.execute(&mut *tx).await?;
        Ok(tx.commit().await?)
    }

    /// All that follows from a job's end. Every transaction that ends one calls it.
    pub(super) async fn ended(&self, db: &mut Db, job: i64) -> Result<()> {
        let query =
            sqlx::query("SELECT id, state, schedule, webhook, feeds FROM jobs WHERE seq = $1");
        let row = query.bind(job).fetch_one(&mut *db).await?;
        let (id, state): (&str, State) = (row.try_get("id")?, row.try_get("state")?);
        if let Some(schedule) = row.try_get::<Option<&str>, _>("schedule")? {
            schedules::move_up(db, schedule, job).await?;
        }
        if let Some(feeds) = row.try_get::<Option<&str>, _>("feeds")? {
            let (due, standing, error) = match state {
                State::Finished => (Some(now()), DeliveryState::Pending, None),
                _ => (None, DeliveryState::Skipped, Some("the job did not finish")),
            };
            let earlier = sqlx::query("DELETE FROM deliveries WHERE job = $1 AND kind = 'feed'");
            earlier.bind(job).execute(&mut *db).await?;
            for target in serde_json::from_str::<Vec<String>>(feeds)? {
                sqlx::query(
                    "INSERT INTO deliveries (job, subject, kind, target, state, error, created_at, due_at)
                     VALUES ($1, $2, 'feed', $3, $4, $5, $6, $7)",
                )
                .bind(job)
                .bind(id)
                .bind(target)
                .bind(standing)
                .bind(error)
                .bind(now())
                .bind(due)
                .execute(&mut *db)
                .await?;
            }
        }
        if let Some(url) = self.webhook_or_default(&row)? {
            let record = jobs::record(db, job).await?;
            add_webhook(db, Of::Job(job), id, state, url, &record).await?;
        }
        Ok(())
    }

    pub(super) fn webhook_or_default<'a>(&'a self, row: &'a AnyRow) -> Result<Option<&'a str>> {
        Ok((row.try_get::<Option<&str>, _>("webhook")?).or(self.webhook.as_deref()))
    }

    pub(super) async fn deliveries(&self, of: Of) -> Result<Vec<Delivery>> {
        let (job, check) = of.columns();
        let query = sqlx::query(
            "SELECT kind, target, state, attempts, error, due_at, delivered_at FROM deliveries
             WHERE job = $1 OR check_run = $2 ORDER BY number",
        );
        let rows = query.bind(job).bind(check).fetch_all(&self.readers).await?;
        rows.iter().map(Delivery::read).collect()
    }

    /// The numbers of some pending deliveries that are now this node's, each with its job's or
    /// check's id. On SQLite all are, so it gives those above the `last` and writes nothing.
    pub async fn adopt(&self, node: NodeId, last: i64) -> Result<Vec<(i64, String)>> {
        if !self.is_shared() {
            let query = sqlx::query_as(PENDING).bind(last);
            return Ok(query.fetch_all(&self.readers).await?);
        }
        let any = sqlx::query(adoptable!()).bind(node);
        if any.fetch_optional(&self.readers).await?.is_none() {
            return Ok(Vec::new());
        }
        let mut tx = self.begin(0).await?;
        locks::name(&mut tx, "deliveries").await?;
        let adopt = sqlx::query_as(concat!(
            "UPDATE deliveries SET holder = $1 WHERE number IN (",
            adoptable!(),
            ") RETURNING number, subject"
        ));
        let mut adopted: Vec<(i64, String)> = adopt.bind(node).fetch_all(&mut *tx).await?;
        tx.commit().await?;
        adopted.sort_unstable();
        Ok(adopted)
    }

    /// None once it is settled, gone, or another node's.
    pub async fn owed(&self, number: i64, node: NodeId) -> Result<Option<Owed>> {
        let query = sqlx::query_as::<_, (DeliveryKind, String, i64, Option<i64>, Option<String>)>(
            "SELECT kind, target, attempts, CASE WHEN kind = 'feed' OR NOT EXISTS (
                    SELECT 1 FROM deliveries feed
                    WHERE feed.job = own.job AND feed.kind = 'feed' AND feed.state = 'pending'
                ) THEN due_at END, (SELECT id FROM jobs WHERE seq = own.job)
             FROM deliveries own WHERE number = $1 AND state = 'pending' AND (holder = $2 OR $3)",
        );
        let query = query.bind(number).bind(node).bind(!self.is_shared());
        let row = query.fetch_optional(&self.readers).await?;
        Ok(row.map(|(kind, target, attempts, due, job)| Owed {
            kind,
            target,
            job,
            attempts,
            due: due.map(time_of),
        }))
    }

    /// A webhook's id and body: the record as it ended, and what became of its feeds.
    pub async fn message(&self, number: i64) -> Result<(String, String)> {
        let query = sqlx::query_as("SELECT job, message, body FROM deliveries WHERE number = $1");
        let row = query.bind(number).fetch_one(&self.readers).await?;
        let (job, id, body): (Option<i64>, String, String) = row;
        let mut feeds = match job {
            Some(job) => self.deliveries(Of::Job(job)).await?,
            None => Vec::new(),
        };
        feeds.retain(|one| one.kind == DeliveryKind::Feed);
        aside(body.len(), move || {
            let mut body: Value = serde_json::from_str(&body)?;
            if body["type"] == "job.finished" {
                body["data"]["deliveries"] = json!(feeds);
            }
            Ok((id, body.to_string()))
        })
        .await
    }

    /// Records, once, the attempt that followed `attempts` others. Gives the jobs whose older feeds
    /// it has made needless.
    pub async fn record_attempt(
        &self,
        (number, node): (i64, NodeId),
        attempts: i64,
        tried: &Tried,
    ) -> Result<Vec<String>> {
        let (state, error, due) = match tried {
            Tried::Delivered => (DeliveryState::Delivered, None, None),
            Tried::Missed(why, None) => (DeliveryState::Failed, Some(why), None),
            Tried::Missed(why, Some(due)) => (DeliveryState::Pending, Some(why), Some(*due)),
        };
        let delivered = state == DeliveryState::Delivered;
        let mut tx = self.begin(0).await?;
        let row: Option<(DeliveryKind, String, i64)> = sqlx::query_as(
            "UPDATE deliveries SET attempts = attempts + 1, state = $2, error = $3, due_at = $4,
                delivered_at = $5, body = CASE WHEN $5 IS NULL THEN body END
             WHERE number = $1 AND attempts = $6 AND (holder = $7 OR $8)
             RETURNING kind, target, created_at",
        )
        .bind(number)
        .bind(state)
        .bind(error)
        .bind(due.map(|due| due.as_millisecond()))
        .bind(delivered.then(now))
        .bind(attempts)
        .bind(node)
        .bind(!self.is_shared())
        .fetch_optional(&mut *tx)
        .await?;
        let mut replaced = Vec::new();
        if let Some((DeliveryKind::Feed, target, made)) = row.filter(|_| delivered) {
            let skip = sqlx::query_scalar(REPLACED).bind(target).bind(made);
            replaced = skip.fetch_all(&mut *tx).await?;
        }
        tx.commit().await?;
        Ok(replaced)
    }

    /// If the node that has just written this feed is gone, owes its latest items again. Any attempt
    /// that is under way may have been written over, and so does not count.
    pub async fn rewrite_if_gone(&self, node: NodeId, target: &str) -> Result<bool> {
        let live = sqlx::query(concat!("SELECT 1 WHERE ", is_live!("$1"))).bind(node);
        if live.fetch_optional(&self.readers).await?.is_some() {
            return Ok(false);
        }
        let owe = sqlx::query(
            "UPDATE deliveries SET state = 'pending', attempts = attempts + 1, holder = NULL,
                due_at = $2, delivered_at = NULL
             WHERE number = (SELECT number FROM deliveries
                WHERE kind = 'feed' AND target = $1 AND state IN ('pending', 'delivered')
                ORDER BY created_at DESC LIMIT 1)",
        );
        owe.bind(target).bind(now()).execute(&self.writer).await?;
        Ok(true)
    }

    /// Makes the job's pending and failed deliveries due now. The failed begin afresh, under new
    /// numbers, so that `adopt` finds them.
    pub async fn deliver_now(&self, id: &str) -> Result<()> {
        let mut tx = self.begin(0).await?;
        locks::job(&mut tx, id).await?;
        for statement in [
            "INSERT INTO deliveries (job, subject, kind, target, state, created_at, message, body)
             SELECT job, subject, kind, target, 'pending', created_at, message, body FROM deliveries
             WHERE job = (SELECT seq FROM jobs WHERE id = $1) AND state = 'failed' ORDER BY number",
            "DELETE FROM deliveries
             WHERE job = (SELECT seq FROM jobs WHERE id = $1) AND state = 'failed'",
            "UPDATE deliveries SET due_at = created_at
             WHERE job = (SELECT seq FROM jobs WHERE id = $1) AND state = 'pending'",
        ] {
            sqlx::query(statement).bind(id).execute(&mut *tx).await?;
        }
        Ok(tx.commit().await?)
    }
}

/// Owes `url` the `record` of a job or check that has just come to `state`.
pub(super) async fn add_webhook(
    db: &mut Db,
    of: Of,
    subject: &str,
    state: State,
    url: &str,
    record: &(impl Serialize + Sync),
) -> Result<()> {
    let ((job, check), time) = (of.columns(), now());
    let body = format!(
        r#"{{"type":"{}.{}","timestamp":"{:.3}","data":{}}}"#,
        job.map_or("check", |_| "job"),
        state.name(),
        time_of(time),
        serde_json::to_string(record)?
    );
    sqlx::query(
        "INSERT INTO deliveries (job, check_run, subject, kind, target, state, created_at, due_at,
            message, body)
         VALUES ($1, $2, $3, 'webhook', $4, 'pending', $5, $5, $6, $7)",
    )
    .bind(job)
    .bind(check)
    .bind(subject)
    .bind(url)
    .bind(time)
    .bind(format!("msg_{}", uuid::Uuid::now_v7().simple()))
    .bind(body)
    .execute(db)
    .await?;
    Ok(())
}
