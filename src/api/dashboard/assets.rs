//! The styles, scripts and icon, from inside the binary.

use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use include_dir::{Dir, include_dir};

use crate::api::Problem;
use crate::api::extract::Id;

static ASSETS: Dir = include_dir!("$CARGO_MANIFEST_DIR/src/api/dashboard/assets");

pub async fn get(Id(name): Id, headers: HeaderMap) -> Result<Response, Problem> {
    let missing = || Problem::new(StatusCode::NOT_FOUND, format!("there is no file {name:?}"));
    let contents = ASSETS.get_file(&name).ok_or_else(missing)?.contents();
    let media = match name.rsplit('.').next() {
        Some("css") => "text/css; charset=utf-8",
        Some("svg") => "image/svg+xml",
        _ => "text/javascript; charset=utf-8",
    };
    let tag = format!("\"{}\"", &blake3::hash(contents).to_hex()[..16]);
    let about = [
        (header::CONTENT_TYPE, media),
        (header::CACHE_CONTROL, "no-cache"),
        (header::ETAG, &tag),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    ];
    Ok(
        match headers
            .get(header::IF_NONE_MATCH)
            .is_some_and(|held| *held == tag)
        {
            true => (StatusCode::NOT_MODIFIED, about).into_response(),
            false => (about, contents).into_response(),
        },
    )
}
