//! Trying a page: the form, and the frame in which a fetched page is shown and queried.

use axum::Json;
use axum::extract::State;
use axum::http::header;
use axum::response::{Html, IntoResponse};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::spiders::catalog;
use super::view::{Page, View};
use crate::api::extract::{Body, Id, Query};
use crate::api::{App, Problem};
use crate::dom;
use crate::model::parse_url;
use crate::service::{Matches, Preview};

/// The frame shares our origin, so that our script can fill it and hear its clicks. It runs no
/// script of its own, and can make no request at all.
const FRAME_POLICY: &str = "sandbox allow-same-origin; default-src 'none'; \
    style-src 'unsafe-inline'; img-src data:; font-src data:; form-action 'none'; \
    base-uri 'none'; frame-ancestors 'self'";

/// What the form begins with. Showing it fetches nothing.
#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Start {
    url: String,
    project: String,
    spider: String,
    callback: String,
}

pub async fn try_page(view: View, State(app): State<App>, Query(start): Query<Start>) -> Page {
    let mut data = catalog(&app).await;
    data["start"] = json!(start);
    view.show("try.html", data).await
}

pub async fn frame() -> impl IntoResponse {
    let headers = [
        (header::CONTENT_SECURITY_POLICY, FRAME_POLICY),
        (header::X_DNS_PREFETCH_CONTROL, "off"),
    ];
    (headers, Html("<!doctype html><title>Page</title>"))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Wanted {
    url: String,
    project: Option<String>,
    spider: Option<String>,
}

pub async fn fetch(
    State(app): State<App>,
    Body(wanted): Body<Wanted>,
) -> Result<Json<Preview>, Problem> {
    let url = parse_url(&wanted.url).map_err(Problem::invalid)?;
    let preview = app.preview(url, wanted.project.as_deref(), wanted.spider.as_deref());
    Ok(Json(preview.await?))
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Asked {
    Css(String),
    Xpath(String),
}

/// A query that is still being typed is often wrong, so that is an answer and no refusal.
#[derive(Serialize)]
#[serde(untagged)]
pub enum Answer {
    Found(Matches),
    Wrong { error: String },
}

pub async fn matches(
    State(app): State<App>,
    Id(id): Id,
    Body(asked): Body<Asked>,
) -> Result<Json<Answer>, Problem> {
    let query = match &asked {
        Asked::Css(source) => dom::Query::css(source),
        Asked::Xpath(source) => dom::Query::xpath(source),
    };
    Ok(Json(match query {
        Ok(query) => Answer::Found(app.matches(&id, query).await?),
        Err(cause) => Answer::Wrong {
            error: cause.to_string(),
        },
    }))
}
