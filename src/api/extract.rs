//! Reads a request's body, query and path. Whatever is wrong with them becomes a problem document.

use std::error::Error;
use std::time::Duration;

use axum::extract::{DefaultBodyLimit, FromRequest, FromRequestParts, Request};
use axum::http::request::Parts;
use axum::http::{HeaderMap, StatusCode, header};
use bytes::Bytes;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::Problem;

pub const LARGEST_BODY: usize = 10 << 20;

/// The most that a caller may ask to wait.
const LONGEST_WAIT: f64 = 86_400.0;

/// A body within the limit, as it came.
pub struct Raw(pub Bytes);

impl<S: Sync> FromRequest<S> for Raw {
    type Rejection = Problem;

    async fn from_request(mut request: Request, _: &S) -> Result<Self, Problem> {
        if declared_length(request.headers()) > Some(LARGEST_BODY) {
            return Err(too_large());
        }
        DefaultBodyLimit::max(LARGEST_BODY).apply(&mut request);
        let bytes = Bytes::from_request(request, &()).await;
        let bytes = bytes.map_err(|refusal| match refusal.status() {
            StatusCode::PAYLOAD_TOO_LARGE => too_large(),
            _ => Problem::invalid(format!("the body could not be read: {}", cause(&refusal))),
        })?;
        Ok(Raw(bytes))
    }
}

fn too_large() -> Problem {
    let detail = format!("the body is larger than {} MiB", LARGEST_BODY >> 20);
    Problem::new(StatusCode::PAYLOAD_TOO_LARGE, detail)
}

/// A JSON object, whatever the Content-Type says.
pub struct Body<T>(pub T);

impl<T: DeserializeOwned, S: Sync> FromRequest<S> for Body<T> {
    type Rejection = Problem;

    async fn from_request(request: Request, state: &S) -> Result<Self, Problem> {
        Body::read(&Raw::from_request(request, state).await?.0)
    }
}

impl<T: DeserializeOwned> Body<T> {
    pub fn read(bytes: &[u8]) -> Result<Self, Problem> {
        if bytes.len() > LARGEST_BODY {
            return Err(too_large());
        }
        // serde would also take a list, as the fields in order.
        if !bytes.trim_ascii_start().starts_with(b"{") {
            let wanted = r#"the body must be a JSON object, such as {"spider": "books"}"#;
            return Err(Problem::invalid(wanted));
        }
        match axum::Json::from_bytes(bytes) {
            Ok(axum::Json(value)) => Ok(Body(value)),
            Err(refusal) => Err(Problem::invalid(format!(
                "the JSON body is wrong: {}",
                cause(&refusal)
            ))),
        }
    }
}

pub fn declared_length(headers: &HeaderMap) -> Option<usize> {
    let text = headers.get(header::CONTENT_LENGTH)?.to_str().ok()?;
    text.parse().ok()
}

pub struct Query<T>(pub T);

impl<T: DeserializeOwned, S: Sync> FromRequestParts<S> for Query<T> {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Problem> {
        match axum::extract::Query::try_from_uri(&parts.uri) {
            Ok(query) => Ok(Query(query.0)),
            Err(refusal) => {
                let why = cause(&refusal).replace("there are no fields", "this route takes none");
                let query = parts.uri.query().unwrap_or_default();
                let hint = match query.split_once("://") {
                    Some((_, rest)) if has_cut_query(rest) => {
                        "; in a URL that has a query of its own, write each & as %26"
                    }
                    _ => "",
                };
                Err(Problem::invalid(format!("the query is wrong: {why}{hint}")))
            }
        }
    }
}

/// The query of a route that takes none.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Nothing {}

/// The `{id}` in a route's path.
pub struct Id(pub String);

impl<S: Sync> FromRequestParts<S> for Id {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Problem> {
        match axum::extract::Path::from_request_parts(parts, &()).await {
            Ok(path) => Ok(Id(path.0)),
            Err(refusal) => Err(Problem::invalid(refusal.body_text())),
        }
    }
}

/// axum's own wording speaks of Rust types, and the error beneath it names the field.
fn cause(refusal: &dyn Error) -> String {
    refusal.source().unwrap_or(refusal).to_string()
}

fn has_cut_query(url: &str) -> bool {
    url.split_once('&')
        .is_some_and(|(kept, _)| kept.contains('?'))
}

pub fn seconds(name: &str, value: f64) -> Result<Duration, Problem> {
    if (0.0..=LONGEST_WAIT).contains(&value) {
        return Ok(Duration::from_secs_f64(value));
    }
    let wanted = format!("{name} must be from 0 to {LONGEST_WAIT} seconds, not {value}");
    Err(Problem::invalid(wanted))
}
