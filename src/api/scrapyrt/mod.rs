//! `/crawl.json`: ScrapyRT's protocol, as a translation onto a realtime call.
//!
//! The worker writes the reply. Here are the parameters, and the errors in ScrapyRT's words.

mod parameters;
mod request;

use axum::extract::{RawQuery, State};
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use serde::Serialize;
use utoipa::ToSchema;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::extract::Raw;
use super::{App, Problem, python_json};
use crate::model::{Callback, SpiderInfo};
use crate::service::{Call, Error, Ties};
use parameters::Parameters;

const PATH: &str = "/crawl.json";

/// ScrapyRT's error.
#[derive(Serialize, ToSchema)]
#[schema(as = ScrapyrtError)]
struct Refusal<'a> {
    /// Always `error`.
    status: &'static str,
    message: &'a str,
    /// The HTTP status.
    code: u16,
}

pub fn routes() -> OpenApiRouter<App> {
    let (schemas, paths, methods) = routes!(crawl_by_query, crawl);
    let below = get(crawl_by_query).post(crawl).fallback(wrong_method);
    OpenApiRouter::new()
        .routes((schemas, paths, methods.fallback(wrong_method)))
        .route("/crawl.json/", below.clone())
        .route("/crawl.json/{*rest}", below)
}

/// Whether these routes answer at that path.
pub fn serves(path: &str) -> bool {
    (path.strip_prefix(PATH)).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

pub fn refusal(problem: Problem) -> Response {
    let refusal = Refusal {
        status: "error",
        message: problem.detail(),
        code: problem.status().as_u16(),
    };
    problem.respond_with("application/json", python_json::line(&refusal))
}

async fn wrong_method() -> Response {
    let message = "Expected one of (b'GET', b'POST')";
    refusal(Problem::new(StatusCode::METHOD_NOT_ALLOWED, message))
}

/// Run a spider as ScrapyRT does, with the parameters in the query.
#[utoipa::path(get, path = "/crawl.json", tag = "scrapyrt", params(
    ("spider_name" = String, Query),
    ("url" = Option<String>, Query, description = "Required without `spider_start`."),
    ("callback" = Option<String>, Query, description = "`parse` by default."),
    ("errback" = Option<String>, Query),
    ("max_requests" = Option<i64>, Query, description = "The most pages to fetch; 0 is no limit."),
    ("spider_start" = Option<String>, Query, description = "Any text runs the spider's start requests first."),
    ("crawl_args" = Option<String>, Query, description = "The spider's arguments: a JSON object, as text."),
    ("project" = Option<String>, Query, description = "Needed only when several projects have the spider."),
    ("timeout" = Option<f64>, Query, description = "Seconds for the whole call, 1000 by default."),
), responses(
    (status = 200, description = "`status`, `items`, `items_dropped`, `stats` and `spider_name`; and `errors` and `warnings` if there are any.", body = Object),
    (status = "default", description = "Refused.", body = Refusal),
))]
async fn crawl_by_query(State(app): State<App>, RawQuery(query): RawQuery) -> Response {
    let parameters = Parameters::of_query(query.as_deref());
    respond(&app, parameters).await.unwrap_or_else(refusal)
}

/// Run a spider as ScrapyRT does.
#[utoipa::path(post, path = "/crawl.json", tag = "scrapyrt",
    request_body(content = Object, description = "The parameters of GET, with `url`, `callback`, `errback` and the other keywords of `scrapy.Request` in the object `request`."),
    responses(
        (status = 200, description = "As for GET.", body = Object),
        (status = "default", description = "Refused.", body = Refusal),
    )
)]
async fn crawl(
    State(app): State<App>,
    RawQuery(query): RawQuery,
    raw: Result<Raw, Problem>,
) -> Response {
    let parameters = raw.and_then(|raw| Parameters::of_body(&raw.0, query.as_deref()));
    match parameters {
        Ok(parameters) => respond(&app, parameters).await.unwrap_or_else(refusal),
        Err(problem) => refusal(problem),
    }
}

async fn respond(app: &App, parameters: Parameters) -> Result<Response, Problem> {
    let call = parameters.call()?;
    app.among(call.project.as_deref())?;
    let name = call.spider.clone().unwrap_or_default();
    let prepared = app.prepare(call, vet).await.map_err(|error| match error {
        Error::NotFound(_) => Error::NotFound(format!("Spider not found: {name}")),
        other => other,
    })?;
    let parsed = app.run(prepared, Ties::default()).await?;
    if let Some(fault) = parsed.fault {
        return Err(fault.into());
    }
    let json = HeaderValue::from_static("application/json");
    Ok(([(header::CONTENT_TYPE, json)], parsed.body).into_response())
}

/// Fits the call to its spider. What ScrapyRT refuses too is refused in its words.
fn vet(spider: &SpiderInfo, call: &mut Call) -> Result<(), Error> {
    let has = |name: &str| spider.callbacks.iter().any(|own| own == name);
    let is_method = |name: &&String| has(name) || matches!(name.as_str(), "parse" | "start");
    if let Some(name) = call.args.keys().find(is_method) {
        return Err(Error::Invalid(format!(
            "Crawl argument cannot override spider method. \
             Got argument {name} that overrides spider method <function {name}>"
        )));
    }
    call.probe.modifies = has("modify_realtime_request");
    let Some(request) = &mut call.probe.request else {
        return Ok(());
    };
    if matches!(&request.callback, Callback::Method(name) if &**name == "parse") && !has("parse") {
        request.callback = Callback::Default;
    }
    let errback = request.details().errback.as_ref();
    for (kind, callback) in [("errback", errback), ("callback", Some(&request.callback))] {
        if let Some(Callback::Method(name)) = callback
            && !has(name)
        {
            return Err(Error::Invalid(format!(
                "Invalid spider {kind} {name}, {kind} not callable or not a method of a spider {}",
                spider.name
            )));
        }
    }
    Ok(())
}
