//! The runs of scheduled checks, and their results.

use serde::Serialize;
use serde_json::value::RawValue;
use sqlx::Row;
use sqlx::any::AnyRow;
use utoipa::ToSchema;

use super::columns::read_by_name;
use super::definition::{Definition, Overlap};
use super::deliveries::{self, Delivery, Of};
use super::jobs::{self, shown_time};
use super::nodes::is_live;
use super::{Db, Filter, NodeId, Result, State, Store, Taker, now};
use crate::crawl::CheckReport;

/// One run of a scheduled check.
#[derive(Serialize, ToSchema)]
pub struct Check {
    pub id: String,
    pub schedule: String,
    pub project: Option<String>,
    pub spider: Option<String>,
    /// `finished` if every contract held, and otherwise `failed`.
    pub state: State,
    /// What `/check` would have answered, once it has ended.
    #[schema(value_type = Option<CheckReport>)]
    pub report: Option<Box<RawValue>>,
    #[schema(format = DateTime)]
    pub run_at: String,
    #[schema(format = DateTime)]
    pub started_at: Option<String>,
    #[schema(format = DateTime)]
    pub finished_at: Option<String>,
    pub deliveries: Vec<Delivery>,
}

#[derive(Serialize, ToSchema)]
pub struct CheckPage {
    /// Newest first.
    pub checks: Vec<Check>,
    /// The `cursor` of the next page; null on the last.
    pub next: Option<i64>,
}

/// A check that is ours to run.
pub struct CheckClaim {
    pub seq: i64,
    pub id: String,
    pub project: Option<String>,
    pub spider: Option<String>,
    pub timeout_ms: i64,
}

read_by_name!(CheckClaim: seq, id, project, spider, timeout_ms);

pub(super) const DELETE_OLD: &str = "DELETE FROM checks WHERE seq IN (
    SELECT seq FROM checks WHERE finished_at < $1 AND NOT EXISTS
        (SELECT 1 FROM deliveries WHERE check_run = seq AND deliveries.state = 'pending')
    ORDER BY finished_at LIMIT 100)";

/// The first that may start, for each spider or project.
const NEXT: &str = "SELECT MIN(seq), project, spider, MIN(run_at) FROM checks own
    WHERE state = 'pending' AND (alone = 0 OR NOT EXISTS
        (SELECT 1 FROM checks other WHERE other.schedule = own.schedule
            AND other.finished_at IS NULL AND other.seq < own.seq))
    GROUP BY project, spider ORDER BY 1";

impl Check {
    fn read(row: &AnyRow) -> Result<Check> {
        let report = row.try_get::<Option<String>, _>("report")?;
        Ok(Check {
            id: row.try_get("id")?,
            schedule: row.try_get("schedule")?,
            project: row.try_get("project")?,
            spider: row.try_get("spider")?,
            state: row.try_get("state")?,
            report: report.map(RawValue::from_string).transpose()?,
            run_at: shown_time(row, "run_at")?.unwrap_or_default(),
            started_at: shown_time(row, "started_at")?,
            finished_at: shown_time(row, "finished_at")?,
            deliveries: Vec::new(),
        })
    }
}

pub(super) async fn insert(
    db: &mut Db,
    id: &str,
    schedule: &str,
    definition: &Definition,
    due: i64,
) -> Result<()> {
    let Some(check) = &definition.check else {
        return Ok(());
    };
    sqlx::query(
        "INSERT INTO checks (id, schedule, project, spider, state, alone, timeout_ms, webhook, run_at)
         VALUES ($1, $2, $3, $4, 'pending', $5, $6, $7, $8)",
    )
    .bind(id)
    .bind(schedule)
    .bind(&check.project)
    .bind(&check.spider)
    .bind(i64::from(definition.overlap != Some(Overlap::Allow)))
    .bind((check.timeout.unwrap_or_default() * 1e3).ceil() as i64)
    .bind(&definition.webhook)
    .bind(due)
    .execute(db)
    .await?;
    Ok(())
}

impl Store {
    pub async fn claim_check(&self, taker: &Taker) -> Result<Option<CheckClaim>> {
        while let Some(seq) = self.next_check(taker).await? {
            let mut tx = self.begin(0).await?;
            let claim = sqlx::query_as(
                "UPDATE checks SET state = 'running', started_at = $2, holder = $3
                 WHERE seq = $1 AND state = 'pending' RETURNING seq, id, project, spider, timeout_ms",
            );
            let claim = claim.bind(seq).bind(now()).bind(taker.node);
            if let Some(claim) = claim.fetch_optional(&mut *tx).await? {
                tx.commit().await?;
                return Ok(Some(claim));
            }
        }
        Ok(None)
    }

    async fn next_check(&self, taker: &Taker) -> Result<Option<i64>> {
        let mut db = self.readers.acquire().await?;
        let heads: Vec<(i64, Option<String>, Option<String>, i64)> =
            sqlx::query_as(NEXT).fetch_all(&mut *db).await?;
        for (seq, project, spider, time) in heads {
            let can_run = match project {
                Some(name) => taker.has(&mut db, &name, spider.as_deref(), time).await?,
                None => (taker.spiders.as_ref()).is_none_or(|projects| !projects.is_empty()),
            };
            if can_run {
                return Ok(Some(seq));
            }
        }
        Ok(None)
    }

    /// It does nothing if the check has ended, or is no longer this node's.
    pub async fn end_check(&self, id: &str, node: NodeId, report: &CheckReport) -> Result<()> {
        let state = if report.ok {
            State::Finished
        } else {
            State::Failed
        };
        let report = serde_json::to_string(report)?;
        let mut tx = self.begin(report.len()).await?;
        let end = sqlx::query(concat!(
            "UPDATE checks SET state = $2, report = $3, finished_at = $4
             WHERE id = $1 AND state = 'running' AND holder = $5 AND ",
            is_live!("$5"),
            " RETURNING *"
        ));
        let end = end.bind(id).bind(state).bind(report).bind(now()).bind(node);
        let Some(row) = end.fetch_optional(&mut *tx).await? else {
            return Ok(());
        };
        if let Some(url) = self.webhook_or_default(&row)? {
            let (of, record) = (Of::Check(row.try_get("seq")?), Check::read(&row)?);
            deliveries::add_webhook(&mut tx, of, id, state, url, &record).await?;
        }
        Ok(tx.commit().await?)
    }

    pub async fn check(&self, id: &str) -> Result<Option<Check>> {
        let query = sqlx::query("SELECT * FROM checks WHERE id = $1").bind(id);
        match query.fetch_optional(&self.readers).await? {
            Some(row) => Ok(Some(self.read_check(&row).await?)),
            None => Ok(None),
        }
    }

    pub async fn checks(&self, filter: &Filter, limit: usize) -> Result<CheckPage> {
        let mut query = filter.narrow("SELECT * FROM checks ", limit);
        let (rows, next) =
            jobs::page(query.build().fetch(&self.readers), limit, &["report"]).await?;
        let mut checks = Vec::new();
        for row in rows {
            checks.push(self.read_check(&row).await?);
        }
        Ok(CheckPage { checks, next })
    }

    async fn read_check(&self, row: &AnyRow) -> Result<Check> {
        Ok(Check {
            deliveries: self.deliveries(Of::Check(row.try_get("seq")?)).await?,
            ..Check::read(row)?
        })
    }
}
