//! The routes for jobs.

use std::time::Duration;

use axum::Json;
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde::Deserialize;
use utoipa::{IntoParams, ToSchema};

use super::extract::{Body, Id, Query, seconds};
use super::{App, Problem, items};
use crate::export::Format;
use crate::fetch::webhook;
use crate::model::Object;
use crate::service::{Submission, parse_time};
use crate::store::{self, Feed, Filter, Inputs, Job, JobPage, Terms};

const LARGEST_PAGE: usize = 1000;

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewJob {
    spider: String,
    /// Needed only when several projects have the spider.
    project: Option<String>,
    /// For the spider's constructor.
    #[schema(value_type = Option<Object>)]
    args: Option<Object>,
    /// Changes to the spider's settings.
    #[schema(value_type = Option<Object>)]
    settings: Option<Object>,
    /// Fetched in place of the spider's own start requests.
    #[schema(min_items = 1)]
    start_urls: Option<Vec<String>>,
    /// Higher starts first. 0 by default.
    priority: Option<i32>,
    /// An id of your own, which makes it safe to send the call again.
    #[schema(pattern = "^[A-Za-z0-9_:-][A-Za-z0-9_.:-]{0,127}$")]
    id: Option<String>,
    /// It does not start before this time: RFC 3339 with an offset, or seconds since 1970.
    #[schema(value_type = Option<Time>)]
    run_at: Option<serde_json::Value>,
    /// Called when the job ends, in place of the service's `--webhook`.
    webhook: Option<String>,
}

#[derive(Deserialize, ToSchema)]
#[serde(untagged)]
#[expect(dead_code, reason = "it only describes what `parse_time` takes")]
enum Time {
    Text(String),
    Seconds(f64),
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Wait {
    /// Hold the reply until the job or check ends, for at most this many seconds.
    #[param(minimum = 0, maximum = 86400)]
    wait: Option<f64>,
}

impl Wait {
    pub fn duration(&self) -> Result<Duration, Problem> {
        seconds("wait", self.wait.unwrap_or_default())
    }
}

/// Start a job.
#[utoipa::path(post, path = "/crawl", tag = "jobs", params(Wait), request_body = NewJob, responses(
    (status = 202, description = "The job is on disk.", body = Job,
        headers(("Location" = String, description = "The job's path."))),
    (status = 200, description = "It ended within `wait`; or, without `wait`, this `id` and body were sent before.", body = Job),
    (status = "default", description = "Refused.", body = Problem, content_type = "application/problem+json"),
))]
pub async fn crawl(
    State(app): State<App>,
    Query(query): Query<Wait>,
    Body(new): Body<NewJob>,
) -> Result<Response, Problem> {
    let wait = query.duration()?;
    let inputs = Inputs::given(new.args, new.settings, new.start_urls).map_err(Problem::invalid)?;
    let webhook = new.webhook.as_deref().map(webhook::parse).transpose();
    let run_at = new.run_at.as_ref().map(parse_time).transpose();
    let run_at = run_at.map_err(|why| Problem::invalid(format!("run_at {why}")))?;
    let submission = Submission {
        terms: Terms {
            run_at: run_at.map(|time| time.as_millisecond()),
            webhook: webhook.map_err(Problem::invalid)?.map(String::from),
            schedule: None,
        },
        id: new.id,
        project: new.project,
        spider: new.spider,
        priority: new.priority.unwrap_or_default().into(),
        inputs,
    };
    let (id, is_new) = app.submit(submission).await?;
    let job = app.job(&id, wait).await?;
    let status = match query.wait {
        Some(_) if job.state.is_over() => StatusCode::OK,
        None if !is_new => StatusCode::OK,
        _ => StatusCode::ACCEPTED,
    };
    let location = [(header::LOCATION, format!("/jobs/{id}"))];
    Ok((status, location, Json(job)).into_response())
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Listing {
    project: Option<String>,
    spider: Option<String>,
    #[param(inline)]
    state: Option<store::State>,
    /// The id of the schedule that made them.
    schedule: Option<String>,
    /// The most in the page.
    #[param(minimum = 1, maximum = 1000, default = 100)]
    limit: Option<usize>,
    /// The `next` of the page before.
    cursor: Option<i64>,
}

impl Listing {
    /// The filter, and the size of the page.
    pub fn read(self) -> Result<(Filter, usize), Problem> {
        let filter = Filter {
            project: self.project,
            spider: self.spider,
            state: self.state,
            schedule: self.schedule,
            cursor: self.cursor,
        };
        Ok((filter, page_size(self.limit)?))
    }
}

pub fn page_size(limit: Option<usize>) -> Result<usize, Problem> {
    match limit.unwrap_or(100) {
        limit @ 1..=LARGEST_PAGE => Ok(limit),
        wrong => Err(Problem::invalid(format!(
            "limit must be from 1 to {LARGEST_PAGE}, not {wrong}"
        ))),
    }
}

/// List jobs, newest first.
#[utoipa::path(get, path = "/jobs", tag = "jobs", params(Listing), responses(
    (status = 200, description = "One page.", body = JobPage),
    (status = "default", description = "Refused.", body = Problem, content_type = "application/problem+json"),
))]
pub async fn list_jobs(
    State(app): State<App>,
    Query(listing): Query<Listing>,
) -> Result<Json<JobPage>, Problem> {
    let (filter, limit) = listing.read()?;
    Ok(Json(app.jobs(&filter, limit).await?))
}

/// Get a job.
#[utoipa::path(get, path = "/jobs/{id}", tag = "jobs", params(("id" = String, Path), Wait), responses(
    (status = 200, description = "The job.", body = Job),
    (status = "default", description = "Refused.", body = Problem, content_type = "application/problem+json"),
))]
pub async fn get_job(
    State(app): State<App>,
    Id(id): Id,
    Query(query): Query<Wait>,
) -> Result<Json<Job>, Problem> {
    Ok(Json(app.job(&id, query.duration()?).await?))
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Stretch {
    /// Lines to skip.
    offset: Option<u64>,
    /// The most lines to give.
    limit: Option<u64>,
    /// Go on giving lines as they are stored, until the job ends.
    follow: Option<bool>,
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Export {
    /// Items to skip.
    offset: Option<u64>,
    /// The `Netweir-Edition` of the items that `offset` counts. If a Scrapy job's new attempt has
    /// replaced them, the reply is 409.
    edition: Option<u32>,
    /// The most items to give.
    limit: Option<u64>,
    /// Go on giving items as they are stored, until the job ends. Not for a table.
    follow: Option<bool>,
    /// JSON Lines by default.
    #[param(inline)]
    format: Option<Format>,
}

/// Get the items that a job has stored so far.
#[utoipa::path(get, path = "/jobs/{id}/items", tag = "jobs", params(("id" = String, Path), Export), responses(
    (status = 200, description = "The items.",
        headers(("Netweir-Edition" = u32, description = "It changes when the items are replaced.")),
        content(("application/x-ndjson"), ("application/json"), ("text/csv"), ("application/xml"),
            ("application/vnd.apache.parquet"), ("text/html"))),
    (status = "default", description = "Refused.", body = Problem, content_type = "application/problem+json"),
))]
pub async fn get_items(
    State(app): State<App>,
    Id(id): Id,
    Query(export): Query<Export>,
) -> Result<Response, Problem> {
    let (format, follow) = (
        export.format.unwrap_or_default(),
        export.follow.unwrap_or_default(),
    );
    if follow && format.needs_survey() {
        let why = "follow cannot give a table, such as CSV or Parquet, whose columns need every item; \
                   wait for the job to end";
        return Err(Problem::invalid(why));
    }
    let offset = export.offset.unwrap_or(0);
    let lines = app.lines(&id, Feed::Items, offset, export.limit).await?;
    let edition = lines.edition();
    let is_stale = match export.edition {
        _ if offset == 0 => false,
        Some(counted) => i64::from(counted) != edition,
        None => app.was_read_before(&id, edition).await?,
    };
    if is_stale {
        let why = format!(
            "the job started again, and its items have replaced those that were read before; \
             read them from offset=0, and send edition={edition} with each later offset"
        );
        return Err(Problem::new(StatusCode::CONFLICT, why));
    }
    let items = items::respond(format, || app.pages(&id, lines.clone(), follow));
    Ok(([("netweir-edition", edition.to_string())], items).into_response())
}

/// Get a job's log so far.
#[utoipa::path(get, path = "/jobs/{id}/log", tag = "jobs", params(("id" = String, Path), Stretch), responses(
    (status = 200, description = "Lines of text.", content_type = "text/plain"),
    (status = "default", description = "Refused.", body = Problem, content_type = "application/problem+json"),
))]
pub async fn get_log(
    State(app): State<App>,
    Id(id): Id,
    Query(stretch): Query<Stretch>,
) -> Result<Response, Problem> {
    let offset = stretch.offset.unwrap_or(0);
    let lines = app.lines(&id, Feed::Log, offset, stretch.limit).await?;
    let pages = app.pages(&id, lines, stretch.follow.unwrap_or_default());
    let headers = [
        (header::CONTENT_TYPE, "text/plain; charset=utf-8"),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    ];
    Ok((headers, axum::body::Body::from_stream(pages)).into_response())
}
