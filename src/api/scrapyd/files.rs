//! A job's log and items at the paths of Scrapyd's files, whole or by byte range.

use std::time::{Duration, SystemTime};

use axum::body::Body;
use axum::extract::{Path, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{AppendHeaders, IntoResponse, Response};
use futures_util::stream::try_unfold;
use http_range_header::parse_range_header;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::App;
use crate::api::Problem;
use crate::store::{self, Feed, Summary};

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');

/// The project, the spider and the file's name.
type Place = Path<(String, String, String)>;

fn folder_and_ending(feed: Feed) -> (&'static str, &'static str) {
    match feed {
        Feed::Log => ("logs", ".log"),
        Feed::Items => ("items", ".jl"),
    }
}

pub fn ending(feed: Feed) -> &'static str {
    folder_and_ending(feed).1
}

pub fn quoted(name: &str) -> String {
    utf8_percent_encode(name, RESERVED).to_string()
}

pub fn url(job: &Summary, feed: Feed) -> String {
    let (folder, ending) = folder_and_ending(feed);
    let [project, spider] = [&job.project, &job.spider].map(|it| quoted(it));
    format!("/{folder}/{project}/{spider}/{}{ending}", job.id)
}

pub async fn log(app: State<App>, place: Place, headers: HeaderMap) -> Result<Response, Problem> {
    file(app, place, headers, Feed::Log).await
}

pub async fn items(app: State<App>, place: Place, headers: HeaderMap) -> Result<Response, Problem> {
    file(app, place, headers, Feed::Items).await
}

async fn file(
    State(app): State<App>,
    Path((project, spider, name)): Place,
    headers: HeaderMap,
    feed: Feed,
) -> Result<Response, Problem> {
    let missing = || Problem::new(StatusCode::NOT_FOUND, format!("file '{name}' not found"));
    let id = name.strip_suffix(ending(feed));
    let id = id.ok_or_else(missing)?;
    let job = app.last_run(&project, &spider, id).await?;
    let job = job.filter(|job| job.started_at.is_some());
    let job = job.ok_or_else(missing)?;
    let mut stretch = app.stretch(&job.id, feed).await?.ok_or_else(missing)?;

    let (length, mut status) = (stretch.range.end, StatusCode::OK);
    let ended = |at: i64| SystemTime::UNIX_EPOCH + Duration::from_millis(at as u64);
    let modified = job.finished_at.map_or_else(SystemTime::now, ended);
    let mut sent = vec![
        (header::CONTENT_TYPE, "text/plain; charset=utf-8".to_owned()),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff".to_owned()),
        (header::ACCEPT_RANGES, "bytes".to_owned()),
        (header::LAST_MODIFIED, httpdate::fmt_http_date(modified)),
    ];
    // As HTTP allows, a header that is malformed or asks for several ranges gets the whole file.
    // So does one that may count the bytes of items which have been replaced.
    let is_stale =
        matches!(feed, Feed::Items) && app.was_read_before(&job.id, stretch.edition).await?;
    let asked = headers.get(header::RANGE).filter(|_| !is_stale);
    let asked = asked.and_then(|text| parse_range_header(text.to_str().ok()?).ok());
    match asked.map(|asked| asked.validate(length)).as_ref() {
        Some(Ok(ranges)) if ranges.len() == 1 => {
            let (first, last) = (*ranges[0].start(), *ranges[0].end());
            (stretch.range, status) = (first..last + 1, StatusCode::PARTIAL_CONTENT);
            let range = format!("bytes {first}-{last}/{length}");
            sent.push((header::CONTENT_RANGE, range));
        }
        Some(Err(_)) => {
            (stretch.range, status) = (0..0, StatusCode::RANGE_NOT_SATISFIABLE);
            sent.push((header::CONTENT_RANGE, format!("bytes */{length}")));
        }
        _ => {}
    }
    let size = stretch.range.end - stretch.range.start;
    sent.push((header::CONTENT_LENGTH, size.to_string()));
    let pages = try_unfold(stretch, |mut stretch| async move {
        let page = stretch.page().await?;
        Ok::<_, store::Error>(page.map(|page| (page, stretch)))
    });
    Ok((status, AppendHeaders(sent), Body::from_stream(pages)).into_response())
}
