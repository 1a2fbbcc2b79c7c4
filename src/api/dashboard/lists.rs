//! The home page, and the lists of all jobs and nodes.

use axum::extract::State;
use serde::Deserialize;
use serde_json::{Value, json};

use super::spiders::catalog;
use super::view::{Page, View, clip};
use crate::api::extract::Query;
use crate::api::{App, Problem};
use crate::store::{self, Filter, Job};

const PAGE: usize = 50;

/// The few of a job's stats that a list shows. The rest may be large.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Counts {
    pages: u64,
    items: u64,
    errors: u64,
    elapsed: f64,
}

fn row(job: &Job) -> Value {
    let counts: Counts = serde_json::from_str(job.stats.get()).unwrap_or_default();
    json!({
        "id": job.id,
        "project": job.project,
        "spider": job.spider,
        "state": job.state,
        "error": job.error.as_ref().map(|error| clip(error, 400)),
        "waiting": job.waiting,
        "created_at": job.created_at,
        "run_at": job.run_at,
        "started_at": job.started_at,
        "finished_at": job.finished_at,
        "pages": counts.pages,
        "items": counts.items,
        "errors": counts.errors,
        "elapsed": counts.elapsed,
    })
}

/// A page of jobs, for the template's `job_table`.
pub async fn listed(app: &App, filter: Filter, limit: usize) -> Result<Value, Problem> {
    let page = app.jobs(&filter, limit).await?;
    let rows: Vec<_> = page.jobs.iter().map(row).collect();
    Ok(json!({"rows": rows, "next": page.next}))
}

pub async fn home(view: View, State(app): State<App>) -> Page {
    let mut data = catalog(&app).await;
    for (name, state, limit) in [
        ("running", Some(store::State::Running), PAGE),
        ("failed", Some(store::State::Failed), 5),
        ("recent", None, 15),
    ] {
        let filter = Filter {
            state,
            ..Filter::default()
        };
        data[name] = listed(&app, filter, limit).await?;
    }
    data["failing"] = super::spiders::failing(&app).await?.into();
    view.show("home.html", data).await
}

pub async fn nodes(view: View, State(app): State<App>) -> Page {
    let data = json!({"nodes": app.nodes().await?, "own": app.node_name()});
    view.show("nodes.html", data).await
}

/// A form sends the fields that were left empty too.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Narrowing {
    project: String,
    spider: String,
    state: String,
    cursor: Option<i64>,
}

pub async fn jobs(view: View, State(app): State<App>, Query(by): Query<Narrowing>) -> Page {
    let given = |text: &str| Some(text.trim().to_owned()).filter(|text| !text.is_empty());
    let state = serde_json::from_value(json!(given(&by.state)));
    let filter = Filter {
        project: given(&by.project),
        spider: given(&by.spider),
        state: state.map_err(|cause| Problem::invalid(format!("state: {cause}")))?,
        cursor: by.cursor,
        ..Filter::default()
    };
    let mut data = catalog(&app).await;
    data["jobs"] = listed(&app, filter, PAGE).await?;
    data["by"] = json!({"project": by.project, "spider": by.spider, "state": by.state});
    data["is_first"] = by.cursor.is_none().into();
    view.show("jobs.html", data).await
}
