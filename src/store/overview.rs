//! Jobs in three groups, as Scrapyd shows them: those that wait, run, and have ended.

use futures_util::TryStreamExt;

use super::columns::read_by_name;
use super::{Result, Sql, State, Store};

/// Of the jobs that have ended, only the latest are shown.
const MOST_ENDED: i64 = 100;

#[derive(Clone, Copy, PartialEq)]
pub enum Group {
    Waiting,
    Running,
    /// Less those that were cancelled before they began.
    Ended,
}

pub struct Summary {
    pub id: String,
    pub project: String,
    pub spider: String,
    pub state: State,
    pub finish_reason: Option<String>,
    pub error: Option<String>,
    /// In milliseconds since 1970.
    pub started_at: Option<i64>,
    pub finished_at: Option<i64>,
    /// As JSON without secrets, and only while the job waits.
    pub args: Option<String>,
    pub settings: Option<String>,
}

read_by_name!(Summary: id, project, spider, state, finish_reason, error, started_at, finished_at, args, settings);

const SUMMARIES: &str = "SELECT id, project, spider, state, finish_reason, error, started_at,
        finished_at, args, settings
    FROM jobs LEFT JOIN inputs ON job = seq AND state IN ('pending', 'paused') WHERE ";

impl Group {
    fn condition(self) -> &'static str {
        match self {
            Group::Waiting => "state IN ('pending', 'paused')",
            Group::Running => "state = 'running'",
            Group::Ended => "finished_at IS NOT NULL AND started_at IS NOT NULL",
        }
    }
}

impl Summary {
    pub fn group(&self) -> Option<Group> {
        match self.state {
            State::Pending | State::Paused => Some(Group::Waiting),
            State::Running => Some(Group::Running),
            _ => self.started_at.map(|_| Group::Ended),
        }
    }
}

impl Store {
    pub async fn summary(&self, id: &str) -> Result<Option<Summary>> {
        let mut query = Sql::new(SUMMARIES);
        query.push("id = ").push_bind(id);
        let query = query.build_query_as();
        Ok(query.fetch_optional(&self.readers).await?)
    }

    /// The spider's latest run that has this id, or had it.
    pub async fn last_run(&self, project: &str, spider: &str, id: &str) -> Result<Option<Summary>> {
        let mut query = Sql::new(SUMMARIES);
        query.push("seq IN (SELECT seq FROM jobs WHERE id = ");
        query.push_bind(id).push(" OR id BETWEEN ");
        query.push_bind(format!("{id}~0")).push(" AND ");
        query.push_bind(format!("{id}~:"));
        query.push(") ORDER BY seq DESC");
        let mut runs = query.build_query_as::<Summary>().fetch(&self.readers);
        while let Some(run) = runs.try_next().await? {
            if run.project == project && run.spider == spider {
                return Ok(Some(run));
            }
        }
        Ok(None)
    }

    /// Each group as of one moment, so that a job which moves on is in exactly one.
    pub async fn overview(&self, project: Option<&str>) -> Result<[Vec<Summary>; 3]> {
        let mut tx = self.snapshot().await?;
        let mut lists = [const { Vec::new() }; 3];
        for group in [Group::Waiting, Group::Running, Group::Ended] {
            let mut query = Sql::new(SUMMARIES);
            query.push(group.condition());
            if let Some(project) = project {
                query.push(" AND project = ").push_bind(project);
            }
            if group == Group::Ended {
                query.push(" ORDER BY finished_at DESC LIMIT ");
                query.push_bind(MOST_ENDED);
            } else {
                query.push(" ORDER BY priority DESC, seq");
            }
            lists[group as usize] = query.build_query_as().fetch_all(&mut *tx).await?;
        }
        tx.commit().await?;
        Ok(lists)
    }

    /// The sizes of the groups.
    pub async fn census(&self) -> Result<(i64, i64, i64)> {
        let [waiting, running, ended] =
            [Group::Waiting, Group::Running, Group::Ended].map(Group::condition);
        let mut query = Sql::new(format!(
            "SELECT (SELECT COUNT(*) FROM jobs WHERE {waiting}),
                (SELECT COUNT(*) FROM jobs WHERE {running}),
                (SELECT COUNT(*) FROM (SELECT 1 FROM jobs WHERE {ended} LIMIT {MOST_ENDED}) AS few)"
        ));
        Ok(query.build_query_as().fetch_one(&self.readers).await?)
    }
}
