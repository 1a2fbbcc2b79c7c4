//! Job records: adding, finding and listing them.

use std::sync::atomic::Ordering;

use futures_util::TryStreamExt;
use futures_util::stream::BoxStream;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use sqlx::Row;
use sqlx::any::AnyRow;
use url::Url;
use utoipa::ToSchema;

use super::columns::stored_as_text;
use super::deliveries::{Delivery, Of};
use super::schedules::BEHIND;
use super::{Db, Error, Limit, Result, Sql, Store, now};
use crate::model::{Object, Stats, parse_url};

/// A page ends early once its JSON passes this size.
const PAGE_BYTES: usize = 8 << 20;

macro_rules! select_jobs {
    ($rest:literal) => {
        concat!(
            "SELECT seq, id, project, spider, CAST(priority AS DOUBLE PRECISION) AS priority,
                state, finish_reason, error, node, attempts, stats, created_at, started_at,
                finished_at, args, settings, start_urls, run_at, not_before, schedule,
                (SELECT COUNT(*) FROM deliveries WHERE deliveries.job = seq) AS deliveries,
                CASE WHEN state = 'running' THEN (
                    SELECT string_agg(seats.node, '\n') FROM seats
                    WHERE seats.job = seq AND seats.epoch = jobs.epoch) END AS hands
             FROM jobs JOIN inputs ON job = seq ",
            $rest
        )
    };
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum State {
    Pending,
    Running,
    Paused,
    Finished,
    Failed,
    Cancelled,
}

stored_as_text!(State: Pending = "pending", Running = "running", Paused = "paused", Finished = "finished", Failed = "failed", Cancelled = "cancelled");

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
    /// Only Scrapyd's callers can give it a fraction.
    pub priority: f64,
    pub inputs: Inputs,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Inputs {
    pub args: Object,
    pub settings: Object,
    pub start_urls: Option<Vec<Url>>,
}

impl Inputs {
    /// From the fields of a caller's JSON.
    pub fn given(
        args: Option<Object>,
        settings: Option<Object>,
        start_urls: Option<Vec<String>>,
    ) -> std::result::Result<Inputs, String> {
        if start_urls.as_ref().is_some_and(Vec::is_empty) {
            return Err("start_urls is empty; leave it out to use the spider's own".into());
        }
        let parse_all = |urls: Vec<String>| urls.iter().map(|url| parse_url(url)).collect();
        let start_urls = start_urls.map(parse_all).transpose();
        Ok(Inputs {
            args: args.unwrap_or_default(),
            settings: settings.unwrap_or_default(),
            start_urls: start_urls.map_err(|why: String| format!("start_urls: {why}"))?,
        })
    }
}

/// What a caller asks of a job, beside what it runs.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Terms {
    /// In milliseconds since 1970.
    pub run_at: Option<i64>,
    pub webhook: Option<String>,
    /// The id of the schedule that asks.
    pub schedule: Option<String>,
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
    #[schema(value_type = f64)]
    pub priority: serde_json::Number,
    /// 1 once it has started, and one more after each crash, or resume of a job that had ended.
    pub attempts: i64,
    /// The node that ran it last.
    pub node: Option<String>,
    /// While it runs: the node of each of its workers.
    pub workers: Vec<String>,
    /// Only while it is pending and no node can start it: why not.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub waiting: Option<String>,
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
    /// The id of the schedule that made it.
    pub schedule: Option<String>,
    /// Its feeds and webhooks, once it has ended.
    pub deliveries: Vec<Delivery>,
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
    pub schedule: Option<String>,
    pub cursor: Option<i64>,
}

impl Filter {
    pub(super) fn query(&self, limit: usize, on_postgres: bool) -> Sql {
        self.statement(select_jobs!(""), limit, on_postgres)
    }

    /// It reads one row more than `limit`, to learn whether there is another page.
    pub(super) fn narrow(&self, select: &'static str, limit: usize) -> Sql {
        self.statement(select, limit, false)
    }

    /// PostgreSQL would look for a common value by going back through every job, however long ago
    /// its last was. As a range that the rows are ordered by, only the value's own index gives it.
    fn statement(&self, select: &'static str, limit: usize, last_as_range: bool) -> Sql {
        let all = [
            ("project", self.project.clone()),
            ("spider", self.spider.clone()),
            ("state", self.state.map(State::name)),
            ("schedule", self.schedule.clone()),
        ];
        let mut given: Vec<_> = (all.iter())
            .filter_map(|(column, value)| Some((column, value.as_deref()?)))
            .collect();
        let range = given.pop_if(|_| last_as_range);
        let mut query = Sql::new(select);
        query.push("WHERE seq < ");
        query.push_bind(self.cursor.unwrap_or(i64::MAX));
        for (column, value) in given {
            query.push(&format!(" AND {column} = ")).push_bind(value);
        }
        if let Some((column, value)) = range {
            query.push(&format!(" AND {column} >= ")).push_bind(value);
            query.push(&format!(" AND {column} <= ")).push_bind(value);
        }
        let first = range.map_or(String::new(), |(column, _)| format!("{column} DESC,"));
        query.push(&format!(" ORDER BY {first} seq DESC LIMIT "));
        query.push_bind(limit as i64 + 1);
        query
    }
}

pub(super) fn time_of(milliseconds: i64) -> Timestamp {
    Timestamp::from_millisecond(milliseconds).unwrap_or(Timestamp::MAX)
}

/// A column's time, in RFC 3339.
pub(super) fn shown_time(row: &AnyRow, column: &str) -> Result<Option<String>> {
    let time = row.try_get::<Option<i64>, _>(column)?;
    Ok(time.map(|time| format!("{:.3}", time_of(time))))
}

/// A whole number has no fraction in its JSON.
fn shown_number(number: f64) -> serde_json::Number {
    let fractional = serde_json::Number::from_f64(number).filter(|_| number.fract() != 0.0);
    fractional.unwrap_or_else(|| (number as i64).into())
}

impl Job {
    fn read(row: &AnyRow) -> Result<Job> {
        let json = |name| Result::Ok(RawValue::from_string(row.try_get(name)?)?);
        let time = |name| shown_time(row, name);
        let (state, node): (State, Option<String>) = (row.try_get("state")?, row.try_get("node")?);
        let hands: Option<String> = row.try_get("hands")?;
        let first = node.clone().filter(|_| state == State::Running);
        let others = hands.iter().flat_map(|all| all.lines()).map(str::to_owned);
        Ok(Job {
            workers: first.into_iter().chain(others).collect(),
            id: row.try_get("id")?,
            project: row.try_get("project")?,
            spider: row.try_get("spider")?,
            state,
            finish_reason: row.try_get("finish_reason")?,
            error: row.try_get("error")?,
            args: json("args")?,
            settings: json("settings")?,
            start_urls: json("start_urls")?,
            priority: shown_number(row.try_get("priority")?),
            attempts: row.try_get("attempts")?,
            node,
            waiting: None,
            stats: json("stats")?,
            created_at: time("created_at")?.unwrap_or_default(),
            run_at: match row.try_get("not_before")? {
                None | Some(BEHIND) => time("run_at")?,
                Some(_) => time("not_before")?,
            },
            started_at: time("started_at")?,
            finished_at: time("finished_at")?,
            schedule: row.try_get("schedule")?,
            deliveries: Vec::new(),
        })
    }
}

impl Order {
    pub(super) fn read(row: &AnyRow) -> Result<Order> {
        Ok(Order {
            project: row.try_get("project")?,
            spider: row.try_get("spider")?,
            priority: row.try_get("priority")?,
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
        let write = || async {
            let mut tx = self.begin(0).await?;
            let time = terms.run_at.filter(|time| *time > now());
            let bytes = insert(&mut tx, id, order, shown, terms, time).await?;
            self.logged.fetch_add(bytes.unwrap_or(0), Ordering::Relaxed);
            Result::Ok(bytes.map(|_| tx))
        };
        let Some(tx) = write().await? else {
            return Ok(false);
        };
        match tx.commit().await {
            Err(_) if self.is_shared() => {}
            committed => return Ok(committed.map(|()| true)?),
        }
        // Only the answer may have been lost, and a caller who is refused would make a second job.
        let settled = async {
            match write().await? {
                Some(tx) => Ok(tx.commit().await.map(|()| true)?),
                None => Ok((self.order(id).await?).is_some_and(|found| found.0 == *order)),
            }
        };
        (settled.await).map_err(|cause| Error::Unsure(id.to_owned(), Box::new(cause)))
    }

    pub async fn job(&self, id: &str) -> Result<Option<Job>> {
        let query = sqlx::query(select_jobs!("WHERE id = $1")).bind(id);
        let row = query.fetch_optional(&self.readers).await?;
        let Some(row) = row else { return Ok(None) };
        Ok(Some(self.read_job(&row).await?))
    }

    async fn read_job(&self, row: &AnyRow) -> Result<Job> {
        let mut job = Job::read(row)?;
        if row.try_get::<i64, _>("deliveries")? > 0 {
            job.deliveries = self.deliveries(Of::Job(row.try_get("seq")?)).await?;
        }
        Ok(job)
    }

    /// What the job was asked to run, secrets included.
    pub async fn order(&self, id: &str) -> Result<Option<(Order, Terms)>> {
        let query = sqlx::query(
            "SELECT project, spider, CAST(priority AS DOUBLE PRECISION) AS priority, private,
                run_at, webhook, schedule
             FROM jobs JOIN inputs ON job = seq WHERE id = $1",
        );
        let row = query.bind(id).fetch_optional(&self.readers).await?;
        let Some(row) = row else { return Ok(None) };
        let terms = Terms {
            run_at: row.try_get("run_at")?,
            webhook: row.try_get("webhook")?,
            schedule: row.try_get("schedule")?,
        };
        Ok(Some((Order::read(&row)?, terms)))
    }

    pub async fn jobs(&self, filter: &Filter, limit: usize) -> Result<JobPage> {
        let mut query = filter.query(limit, self.is_shared());
        // PostgreSQL's best plan depends on the values, so it must not keep one.
        let query = query.build().persistent(!self.is_shared());
        let large = ["args", "settings", "start_urls", "stats"];
        let (rows, next) = page(query.fetch(&self.readers), limit, &large).await?;
        let mut jobs = Vec::new();
        for row in rows {
            jobs.push(self.read_job(&row).await?);
        }
        Ok(JobPage { jobs, next })
    }
}

/// Gives about the bytes that it wrote, or None if the id is taken.
pub(super) async fn insert(
    db: &mut Db,
    id: &str,
    order: &Order,
    shown: &Inputs,
    terms: &Terms,
    not_before: Option<i64>,
) -> Result<Option<usize>> {
    let private = serde_json::to_string(&order.inputs)?;
    let seq: Option<i64> = sqlx::query_scalar(
        "INSERT INTO jobs (id, project, spider, priority, state, stats, created_at, max_jobs,
            run_at, not_before, webhook, schedule)
         VALUES ($1, $2, $3, $4, 'pending', $5, $6, $7, $8, $9, $10, $11)
         ON CONFLICT (id) DO NOTHING RETURNING seq",
    )
    .bind(id)
    .bind(&order.project)
    .bind(&order.spider)
    .bind(order.priority)
    .bind(serde_json::to_string(&Stats::default())?)
    .bind(now())
    .bind(Limit::of(&order.inputs.settings))
    .bind(terms.run_at)
    .bind(not_before)
    .bind(&terms.webhook)
    .bind(&terms.schedule)
    .fetch_optional(&mut *db)
    .await?;
    let Some(seq) = seq else { return Ok(None) };
    sqlx::query(
        "INSERT INTO inputs (job, args, settings, start_urls, private)
         VALUES ($1, $2, $3, $4, $5)",
    )
    .bind(seq)
    .bind(serde_json::to_string(&shown.args)?)
    .bind(serde_json::to_string(&shown.settings)?)
    .bind(serde_json::to_string(&shown.start_urls)?)
    .bind(&private)
    .execute(&mut *db)
    .await?;
    Ok(Some(2 * private.len()))
}

/// The job as this transaction has it, without its deliveries.
pub(super) async fn record(db: &mut Db, job: i64) -> Result<Job> {
    let query = sqlx::query(select_jobs!("WHERE seq = $1")).bind(job);
    Job::read(&query.fetch_one(db).await?)
}

/// Up to `limit` of the rows, fewer if their `large` columns are, and the cursor of the next page.
pub(super) async fn page(
    mut rows: BoxStream<'_, sqlx::Result<AnyRow>>,
    limit: usize,
    large: &[&str],
) -> Result<(Vec<AnyRow>, Option<i64>)> {
    let (mut page, mut bytes, mut next) = (Vec::new(), 0, None);
    while let Some(row) = rows.try_next().await? {
        if page.len() == limit || bytes > PAGE_BYTES {
            return Ok((page, next));
        }
        for column in large {
            bytes += row.try_get::<Option<&str>, _>(*column)?.map_or(0, str::len);
        }
        next = Some(row.try_get("seq")?);
        page.push(row);
    }
    Ok((page, None))
}
