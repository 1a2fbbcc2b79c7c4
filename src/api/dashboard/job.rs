//! One job: how it went, its items and its log.

use std::time::Duration;

use axum::extract::State;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::chart::charts;
use super::view::{Page, View, clip};
use crate::api::extract::{Id, Query};
use crate::api::{App, Problem};
use crate::export::{Fill, each_item, members, unquoted};
use crate::model::Stats;
use crate::service::LEVELS;
use crate::store::Feed;

const ITEMS_A_PAGE: u64 = 50;
/// A page of large items ends early.
const PAGE_BYTES: usize = 1 << 20;
const MOST_COLUMNS: usize = 40;
const LONGEST_CELL: usize = 300;
const LONGEST_INPUT: usize = 2000;

/// What the heading of each of a job's views needs.
async fn heading(app: &App, id: &str) -> Result<Value, Problem> {
    let mut job = app.job(id, Duration::ZERO).await?;
    let stats: Stats = serde_json::from_str(job.stats.get()).unwrap_or_default();
    // They are shown as the JSON that they are, and may be megabytes of it.
    let text = |json: &mut Box<RawValue>| clip(std::mem::take(json).get(), LONGEST_INPUT);
    let inputs = json!({
        "args": text(&mut job.args),
        "settings": text(&mut job.settings),
        "start_urls": text(&mut job.start_urls),
    });
    job.stats = Box::default();
    let can_pause = !job.state.is_over() && app.can_be_paused(&job).await;
    Ok(
        json!({"job": job, "inputs": inputs, "stats": stats, "can_pause": can_pause, "has_parquet": cfg!(feature = "parquet")}),
    )
}

/// The share of items that fill each field, in percent, now and in the previous run.
fn shares(now: &Fill, before: &Fill) -> Vec<Value> {
    let filled = |fill: &Fill, name: &str| {
        fill.fields
            .iter()
            .find(|field| field.0 == name)
            .map(|field| field.1)
    };
    let share = |fill: &Fill, name: &str| {
        let filled = filled(fill, name).unwrap_or(0);
        // Rounding must not hide that one item lacks the field, or that one has it.
        let thousandths = (filled * 1000).checked_div(fill.items)?.max(filled.min(1));
        Some(thousandths as f64 / 10.0)
    };
    let gone = before
        .fields
        .iter()
        .filter(|field| filled(now, &field.0).is_none());
    let names = now.fields.iter().chain(gone).map(|field| field.0.as_str());
    names
        .map(|name| json!({"name": name, "now": share(now, name), "before": share(before, name)}))
        .collect()
}

pub async fn overview(view: View, State(app): State<App>, Id(id): Id) -> Page {
    let mut data = heading(&app, &id).await?;
    data["charts"] = charts(&app.trend(&id).await?.points).into();
    view.show("job.html", data).await
}

#[derive(Deserialize)]
pub struct Stretch {
    offset: Option<u32>,
}

/// Items as the rows of a table. A cell that is not text keeps its JSON.
#[derive(Default, Serialize)]
struct Table {
    columns: Vec<String>,
    rows: Vec<Vec<Option<(String, bool)>>>,
    has_more_columns: bool,
}

impl Table {
    fn add(&mut self, item: &str) {
        let mut row = Vec::new();
        for (name, json) in members(item) {
            let name = clip(&name, LONGEST_CELL);
            let known = self.columns.iter().position(|column| *column == name);
            let place = known.unwrap_or(self.columns.len());
            if place == MOST_COLUMNS {
                self.has_more_columns = true;
                continue;
            }
            self.columns.extend(known.is_none().then_some(name));
            row.resize(row.len().max(place + 1), None);
            let is_text = json.starts_with('"');
            let text = if is_text { unquoted(json) } else { json.into() };
            row[place] = Some((clip(&text, LONGEST_CELL), is_text));
        }
        self.rows.push(row);
    }
}

pub async fn items(
    view: View,
    State(app): State<App>,
    Id(id): Id,
    Query(stretch): Query<Stretch>,
) -> Page {
    let mut data = heading(&app, &id).await?;
    let offset = u64::from(stretch.offset.unwrap_or(0));
    let mut lines = app
        .lines(&id, Feed::Items, offset, Some(ITEMS_A_PAGE))
        .await?;
    let (mut table, mut bytes) = (Table::default(), 0);
    while bytes < PAGE_BYTES
        && let Some(page) = lines.page().await.map_err(crate::service::Error::from)?
    {
        bytes += page.len();
        each_item(&page).for_each(|item| table.add(item));
    }
    let mut before = Fill::default();
    if let Some(previous) = app.previous_run(&id).await? {
        before = app.trend(&previous.id).await?.fill;
        let stats: Stats = serde_json::from_str(previous.stats.get()).unwrap_or_default();
        data["previous"] =
            json!({"id": previous.id, "items": stats.items, "finished_at": previous.finished_at});
    }
    data["fields"] = shares(&app.trend(&id).await?.fill, &before).into();
    data["table"] = json!(table);
    data["offset"] = offset.into();
    data["page_size"] = ITEMS_A_PAGE.into();
    view.show("job-items.html", data).await
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Search {
    level: String,
    text: String,
    before: Option<i64>,
}

pub async fn log(
    view: View,
    State(app): State<App>,
    Id(id): Id,
    Query(search): Query<Search>,
) -> Page {
    let mut data = heading(&app, &id).await?;
    let found = app
        .search_log(&id, search.before, &search.level, search.text.trim())
        .await?;
    let entries = found.entries.iter().rev().map(|(line, text)| {
        let mut parts = text.splitn(3, ' ');
        json!({"line": line, "time": parts.next(), "level": parts.next(), "message": parts.next()})
    });
    data["entries"] = entries.collect();
    data["unsearched"] = found.unsearched.into();
    data["search"] = json!(search);
    data["levels"] = json!(LEVELS[1..]);
    view.show("job-log.html", data).await
}
