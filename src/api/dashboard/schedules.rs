//! Schedules, and the checks that they have run.

use axum::Json;
use axum::extract::State;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::lists::listed;
use super::spiders::catalog;
use super::view::{Page, View};
use crate::api::App;
use crate::api::extract::{Body, Id, Query};
use crate::model::Object;
use crate::store::{Cadence, Filter};

const PAGE: usize = 50;
const RUNS_SHOWN: usize = 10;
const FIRINGS_SHOWN: usize = 5;

#[derive(Deserialize)]
pub struct Paging {
    cursor: Option<i64>,
}

pub async fn list(view: View, State(app): State<App>, Query(paging): Query<Paging>) -> Page {
    let page = app.schedules(paging.cursor, PAGE).await?;
    view.show("schedules.html", json!(page)).await
}

#[derive(Deserialize, Serialize)]
pub struct Wanted {
    project: Option<String>,
    spider: Option<String>,
}

pub async fn new(view: View, State(app): State<App>, Query(wanted): Query<Wanted>) -> Page {
    let mut data = catalog(&app).await;
    (data["wanted"], data["schedule"], data["crawl"]) = (json!(wanted), json!({}), json!({}));
    view.show("schedule.html", data).await
}

/// An object as a form shows it: `name=value` lines if they read back the same, or else JSON.
/// In a `typed` field, a value that is JSON is read as that.
fn pairs(object: Option<&Object>, typed: bool) -> String {
    let is_plain = |text: &str| {
        text == text.trim() && !text.contains(['\n', '\r', '\u{2028}', '\u{2029}', '\u{feff}'])
    };
    let line = |(name, value): (&String, &Value)| {
        let text = match value {
            Value::String(text) if !typed => text.clone(),
            _ if typed => value.to_string(),
            _ => return None,
        };
        let is_name = name.chars().all(|c| c.is_alphanumeric() || c == '_');
        (is_name && is_plain(&text)).then(|| format!("{name}={text}"))
    };
    let lines: Option<Vec<_>> = object.into_iter().flatten().map(line).collect();
    lines.map_or_else(|| json!(object).to_string(), |lines| lines.join("\n"))
}

pub async fn one(view: View, State(app): State<App>, Id(id): Id) -> Page {
    let schedule = app.find_schedule(&id).await?;
    let mut data = catalog(&app).await;
    data["crawl"] = match &schedule.definition.crawl {
        Some(crawl) => json!({
            "args": pairs(crawl.args.as_ref(), false),
            "settings": pairs(crawl.settings.as_ref(), true),
            "start_urls": crawl.start_urls.as_ref().map(|urls| urls.join("\n")),
            "priority": crawl.priority,
        }),
        None => json!({}),
    };
    data["schedule"] = json!(schedule);
    let its = Filter {
        schedule: Some(id),
        ..Filter::default()
    };
    data["checks"] = json!(app.kept_checks(&its, RUNS_SHOWN).await?.checks);
    data["jobs"] = listed(&app, its, RUNS_SHOWN).await?;
    view.show("schedule.html", data).await
}

pub async fn check(view: View, State(app): State<App>, Id(id): Id) -> Page {
    let check = app.kept_check(&id, std::time::Duration::ZERO).await?;
    view.show("check.html", json!({"check": check})).await
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Timing {
    cron: Option<String>,
    every: Option<f64>,
    timezone: Option<String>,
}

/// When a schedule that is still being typed would fire, or what is wrong with it so far.
pub async fn firings(Body(timing): Body<Timing>) -> Json<Value> {
    let zone = timing.timezone.as_deref().unwrap_or("UTC");
    Json(
        match Cadence::new(timing.cron.as_deref(), timing.every, zone) {
            Ok(cadence) => {
                let now = Timestamp::now();
                let times = cadence.firings(cadence.next(now, now)).take(FIRINGS_SHOWN);
                json!({"next_runs": times.map(|time| format!("{time:.3}")).collect::<Vec<_>>()})
            }
            Err(error) => json!({"error": error}),
        },
    )
}
