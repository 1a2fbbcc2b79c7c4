//! The deployed versions of projects. The one deployed last is a project's current one.
//!
//! A job that has begun goes on with the egg that it began on, and one that names a version gets
//! that version. So an egg outlasts its deletion for as long as such a job may need it.

use super::columns::read_by_name;
use super::{Db, Lease, NodeId, Result, Store, locks, nodes, now};
use crate::model::SpiderInfo;

#[derive(Clone, Debug, PartialEq)]
pub struct Egg {
    pub seq: i64,
    pub version: String,
}

read_by_name!(Egg: seq, version);

const OF_JOB_OR_CURRENT: &str = "SELECT seq, version FROM eggs WHERE seq = COALESCE(
    (SELECT eggs.seq FROM jobs JOIN eggs ON eggs.seq = egg WHERE jobs.seq = $1),
    (SELECT MAX(seq) FROM eggs WHERE project = $2 AND retired_at IS NULL))";

impl Store {
    /// Stores the project's new current egg, in place of any of the same version.
    pub async fn add_egg(
        &self,
        project: &str,
        version: &str,
        data: &[u8],
        spiders: &[SpiderInfo],
    ) -> Result<Egg> {
        let mut tx = self.begin(data.len()).await?;
        retire(&mut tx, project, Some(version)).await?;
        let insert = sqlx::query_as(
            "INSERT INTO eggs (project, version, data, spiders) VALUES ($1, $2, $3, $4)
             RETURNING seq, version",
        );
        let insert = insert.bind(project).bind(version).bind(data);
        let insert = insert.bind(serde_json::to_string(spiders)?);
        let egg = insert.fetch_one(&mut *tx).await?;
        tx.commit().await?;
        Ok(egg)
    }

    /// Deletes one version, or all. False if there was none.
    pub async fn delete_eggs(&self, project: &str, version: Option<&str>) -> Result<bool> {
        let mut tx = self.begin(0).await?;
        let found = retire(&mut tx, project, version).await?;
        tx.commit().await?;
        Ok(found)
    }

    /// Of each project that has one.
    pub async fn current_eggs(&self) -> Result<Vec<(String, Egg)>> {
        let query = sqlx::query_as(
            "SELECT project, seq, version FROM eggs WHERE seq IN
                (SELECT MAX(seq) FROM eggs WHERE retired_at IS NULL GROUP BY project)
             ORDER BY project",
        );
        let rows = query.fetch_all(&self.readers).await?.into_iter();
        Ok(Vec::from_iter(rows.map(|(project, seq, version)| {
            (project, Egg { seq, version })
        })))
    }

    /// In the order of their deployment.
    pub async fn eggs(&self, project: &str) -> Result<Vec<Egg>> {
        let query = sqlx::query_as(
            "SELECT seq, version FROM eggs WHERE project = $1 AND retired_at IS NULL ORDER BY seq",
        );
        Ok(query.bind(project).fetch_all(&self.readers).await?)
    }

    /// The last egg that had this version, even if it has been deleted.
    pub async fn last_egg(&self, project: &str, version: &str) -> Result<Option<Egg>> {
        let query = sqlx::query_as(
            "SELECT seq, version FROM eggs WHERE project = $1 AND version = $2
             ORDER BY seq DESC LIMIT 1",
        );
        let query = query.bind(project).bind(version);
        Ok(query.fetch_optional(&self.readers).await?)
    }

    /// The egg that the job began on, if the project's eggs have changed since. In a cluster, whose
    /// nodes may be behind, it is else the current one.
    pub async fn egg_of_job(&self, lease: Lease, project: &str) -> Result<Option<Egg>> {
        if self.is_shared() {
            let read = || {
                let query = sqlx::query_as(OF_JOB_OR_CURRENT).bind(lease.job);
                query.bind(project).fetch_optional(&self.readers)
            };
            let Some(Egg { .. }) = read().await? else {
                return Ok(None);
            };
            // A deploy that began before the job's claim has not tied the job, so we wait for it.
            locks::name(&mut *self.readers.acquire().await?, &lock_of(project)).await?;
            return Ok(read().await?);
        } else if lease.epoch == 1 {
            return Ok(None);
        }
        let query = sqlx::query_as(
            "SELECT eggs.seq, version FROM jobs JOIN eggs ON eggs.seq = egg WHERE jobs.seq = $1",
        );
        Ok(query.bind(lease.job).fetch_optional(&self.readers).await?)
    }

    /// Those of the project's current egg, if a node other than `own` has loaded it.
    pub async fn spiders_of_egg(&self, project: &str, own: NodeId) -> Result<Vec<SpiderInfo>> {
        let mut db = self.readers.acquire().await?;
        if !nodes::another_serves(&mut db, own, project).await? {
            return Ok(Vec::new());
        }
        let query = sqlx::query_scalar(
            "SELECT spiders FROM eggs WHERE project = $1 AND retired_at IS NULL
             ORDER BY seq DESC LIMIT 1",
        );
        let json: Option<String> = query.bind(project).fetch_optional(&mut *db).await?;
        Ok(serde_json::from_str(json.as_deref().unwrap_or("[]"))?)
    }

    pub async fn egg_data(&self, egg: &Egg) -> Result<Option<Vec<u8>>> {
        let query = sqlx::query_scalar("SELECT data FROM eggs WHERE seq = $1").bind(egg.seq);
        Ok(query.fetch_optional(&self.readers).await?)
    }
}

/// Changes to a project's eggs hold it, so they commit in the order of their `seq`.
fn lock_of(project: &str) -> String {
    format!("eggs {project}")
}

/// Ties begun jobs to the current egg, marks eggs as deleted, and drops those that no job needs.
async fn retire(db: &mut Db, project: &str, version: Option<&str>) -> Result<bool> {
    locks::name(db, &lock_of(project)).await?;
    let tie = sqlx::query(
        "UPDATE jobs SET egg = (SELECT MAX(seq) FROM eggs WHERE project = $1 AND retired_at IS NULL)
         WHERE project = $1 AND state IN ('pending', 'running', 'paused')
            AND started_at IS NOT NULL AND egg IS NULL",
    );
    tie.bind(project).execute(&mut *db).await?;
    let mark = sqlx::query(
        "UPDATE eggs SET retired_at = $3
         WHERE project = $1 AND version = COALESCE($2, version) AND retired_at IS NULL",
    );
    let mark = mark.bind(project).bind(version).bind(now());
    let marked = mark.execute(&mut *db).await?;
    let purge = sqlx::query(
        "DELETE FROM eggs WHERE retired_at IS NOT NULL AND NOT EXISTS (
            SELECT 1 FROM jobs WHERE jobs.project = eggs.project
                AND state IN ('pending', 'running', 'paused')
                AND (created_at <= retired_at OR egg = eggs.seq))",
    );
    purge.execute(db).await?;
    Ok(marked.rows_affected() > 0)
}
