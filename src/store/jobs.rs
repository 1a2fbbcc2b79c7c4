//! Job records: adding, finding and listing them.

use futures_util::TryStreamExt;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use sqlx::sqlite::SqliteRow;
use sqlx::{QueryBuilder, Row, Sqlite};
use url::Url;
use utoipa::ToSchema;

use super::{Limit, Result, Store, now};
use crate::model::{Object, Stats};

/// A page of jobs ends early once their inputs and stats pass this size.
const PAGE_BYTES: usize = 8 << 20;

macro_rules! select_jobs {
    ($rest:literal) => {
        concat!(
            "SELECT seq, id, project, spider, priority, state, finish_reason, error, node,
                attempts, stats, created_at, started_at, finished_at, args, settings, start_urls,
                COALESCE(not_before, run_at) AS run_at
             FROM jobs JOIN inputs ON job = seq ",
            $rest
        )
    };
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema, sqlx::Type)]
#[serde(rename_all = "lowercase")]
#[sqlx(type_name = "text", rename_all = "lowercase")]
pub enum State {
    Pending,
    Running,
    Paused,
    Finished,
    Failed,
    Cancelled,
}

impl State {
    pub fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }

    pub fn is_over(self) -> bool {
        matches!(self, State::Finished | State::Failed | State::Cancelled)
    }
}

/// What a job runs.
#[derive(Clone, Debug, PartialEq)]
pub struct Order {
    pub project: String,
    pub spider: String,
    pub priority: i32,
    pub inputs: Inputs,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Inputs {
    pub args: Object,
    pub settings: Object,
    pub start_urls: Option<Vec<Url>>,
}

/// What a caller asks of a job, beside what it runs.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Terms {
    /// In milliseconds since 1970.
    pub run_at: Option<i64>,
}

/// One run of a spider. Secrets in its inputs are shown as `***`.
#[derive(Debug, Serialize, ToSchema)]
pub struct Job {
    pub id: String,
    pub project: String,
    pub spider: String,
    pub state: State,
    /// Why it ended, such as `finished`, `max_items`, `cancelled`, `not_started` or `crashed`.
    pub finish_reason: Option<String>,
    /// Why it failed, in one line.
    pub error: Option<String>,
    #[schema(value_type = Object)]
    pub args: Box<RawValue>,
    #[schema(value_type = Object)]
    pub settings: Box<RawValue>,
    #[schema(value_type = Option<Vec<String>>)]
    pub start_urls: Box<RawValue>,
    pub priority: i64,
    /// 1 once it has started, and one more after each crash, or resume of a job that had ended.
    pub attempts: i64,
    /// The machine that ran it last.
    pub node: Option<String>,
    #[schema(value_type = Stats)]
    pub stats: Box<RawValue>,
    #[schema(format = DateTime)]
    pub created_at: String,
    /// It does not start, or go on, before this time.
    #[schema(format = DateTime)]
    pub run_at: Option<String>,
    #[schema(format = DateTime)]
    pub started_at: Option<String>,
    #[schema(format = DateTime)]
    pub finished_at: Option<String>,
}

#[derive(Serialize, ToSchema)]
pub struct JobPage {
    /// Newest first.
    pub jobs: Vec<Job>,
    /// The `cursor` of the next page; null on the last.
    pub next: Option<i64>,
}

#[derive(Default)]
pub struct Filter {
    pub project: Option<String>,
    pub spider: Option<String>,
    pub state: Option<State>,
    pub cursor: Option<i64>,
}

impl Filter {
    /// It reads one job more than `limit`, to learn whether there is another page.
    pub(super) fn query(&self, limit: usize) -> QueryBuilder<Sqlite> {
        let mut query = QueryBuilder::new(select_jobs!("WHERE seq < "));
        query.push_bind(self.cursor.unwrap_or(i64::MAX));
        if let Some(project) = &self.project {
            query.push(" AND project = ").push_bind(project);
        }
        if let Some(spider) = &self.spider {
            query.push(" AND spider = ").push_bind(spider);
        }
        if let Some(state) = self.state {
            query.push(" AND state = ").push_bind(state);
        }
        query.push(" ORDER BY seq DESC LIMIT ");
        query.push_bind(limit as i64 + 1);
        query
    }
}

pub(super) fn time_of(milliseconds: i64) -> Timestamp {
    Timestamp::from_millisecond(milliseconds).unwrap_or(Timestamp::MAX)
}

/// A column's time, in RFC 3339.
pub(super) fn shown_time(row: &SqliteRow, column: &str) -> Result<Option<String>> {
    let time = row.try_get::<Option<i64>, _>(column)?;
    Ok(time.map(|time| format!("{:.3}", time_of(time))))
}

impl Job {
    fn read(row: &SqliteRow) -> Result<Job> {
        let json = |name| Result::Ok(RawValue::from_string(row.try_get(name)?)?);
        let time = |name| shown_time(row, name);
        Ok(Job {
            id: row.try_get("id")?,
            project: row.try_get("project")?,
            spider: row.try_get("spider")?,
            state: row.try_get("state")?,
            finish_reason: row.try_get("finish_reason")?,
            error: row.try_get("error")?,
            args: json("args")?,
            settings: json("settings")?,
            start_urls: json("start_urls")?,
            priority: row.try_get("priority")?,
            attempts: row.try_get("attempts")?,
            node: row.try_get("node")?,
            stats: json("stats")?,
            created_at: time("created_at")?.unwrap_or_default(),
            run_at: time("run_at")?,
            started_at: time("started_at")?,
            finished_at: time("finished_at")?,
        })
    }

    fn size(&self) -> usize {
        let parts = [&self.args, &self.settings, &self.start_urls, &self.stats];
        parts.iter().map(|part| part.get().len()).sum()
    }
}

impl Order {
    pub(super) fn read(row: &SqliteRow) -> Result<Order> {
        Ok(Order {
            project: row.try_get("project")?,
            spider: row.try_get("spider")?,
            priority: row.try_get::<i64, _>("priority")? as i32,
            inputs: serde_json::from_str(row.try_get("private")?)?,
        })
    }
}

impl Store {
    /// Queues a job whose record will show `shown` for its inputs. False if the id is taken.
    pub async fn add(&self, id: &str, order: &Order, shown: &Inputs) -> Result<bool> {
        self.add_on(&Terms::default(), id, order, shown).await
    }

    /// The same, on these terms.
    pub async fn add_on(
        &self,
        terms: &Terms,
        id: &str,
        order: &Order,
        shown: &Inputs,
    ) -> Result<bool> {
        let private = serde_json::to_string(&order.inputs)?;
        let mut tx = self.begin(2 * private.len()).await?;
        let seq: Option<i64> = sqlx::query_scalar(
            "INSERT INTO jobs (id, project, spider, priority, state, stats, created_at, max_jobs,
                run_at, not_before)
             VALUES ($1, $2, $3, $4, 'pending', $5, $6, $7, $8, $9)
             ON CONFLICT (id) DO NOTHING RETURNING seq",
        )
        .bind(id)
        .bind(&order.project)
        .bind(&order.spider)
        .bind(i64::from(order.priority))
        .bind(serde_json::to_string(&Stats::default())?)
        .bind(now())
        .bind(Limit::of(&order.inputs.settings))
        .bind(terms.run_at)
        .bind(terms.run_at.filter(|time| *time > now()))
        .fetch_optional(&mut *tx)
        .await?;
        let Some(seq) = seq else { return Ok(false) };
        sqlx::query(
            "INSERT INTO inputs (job, args, settings, start_urls, private)
             VALUES ($1, $2, $3, $4, $5)",
        )
        .bind(seq)
        .bind(serde_json::to_string(&shown.args)?)
        .bind(serde_json::to_string(&shown.settings)?)
        .bind(serde_json::to_string(&shown.start_urls)?)
        .bind(private)
        .execute(&mut *tx)
        .await?;
        tx.commit().await?;
        Ok(true)
    }

    pub async fn job(&self, id: &str) -> Result<Option<Job>> {
        let query = sqlx::query(select_jobs!("WHERE id = $1")).bind(id);
        let row = query.fetch_optional(&self.readers).await?;
        row.as_ref().map(Job::read).transpose()
    }

    /// What the job was asked to run, secrets included.
    pub async fn order(&self, id: &str) -> Result<Option<(Order, Terms)>> {
        let query = sqlx::query(
            "SELECT project, spider, priority, private, run_at FROM jobs JOIN inputs ON job = seq
             WHERE id = $1",
        );
        let row = query.bind(id).fetch_optional(&self.readers).await?;
        let Some(row) = row else { return Ok(None) };
        let terms = Terms {
            run_at: row.try_get("run_at")?,
        };
        Ok(Some((Order::read(&row)?, terms)))
    }

    pub async fn jobs(&self, filter: &Filter, limit: usize) -> Result<JobPage> {
        let mut query = filter.query(limit);
        let mut rows = query.build().fetch(&self.readers);
        let (mut jobs, mut bytes, mut next) = (Vec::new(), 0, None);
        while let Some(row) = rows.try_next().await? {
            if jobs.len() == limit || bytes > PAGE_BYTES {
                return Ok(JobPage { jobs, next });
            }
            let job = Job::read(&row)?;
            bytes += job.size();
            next = Some(row.try_get("seq")?);
            jobs.push(job);
        }
        Ok(JobPage { jobs, next: None })
    }
}
