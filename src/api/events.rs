//! A job as server-sent events. Each event's id says how many items and log lines came up to it.

use std::convert::Infallible;

use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use axum::response::sse::{self, KeepAlive, Sse};
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use futures_util::{StreamExt, future, stream};

use super::extract::{Id, Nothing, Query};
use super::{App, Problem};
use crate::service::{Event, Position};
use crate::store::Feed;

/// Follow a job as server-sent events: `state`, `stats`, `item`, `log`, `reset` and, last, `end`.
#[utoipa::path(get, path = "/jobs/{id}/events", tag = "jobs", params(
    ("id" = String, Path),
    ("Last-Event-ID" = Option<String>, Header, nullable = false, pattern = "^([0-9]+-[0-9]+([.][0-9]{1,9})?(-end)?)?$",
        description = "The id of the last event received, to go on after it."),
), responses(
    (status = 200, description = "Events, until the job ends.", content_type = "text/event-stream"),
    (status = 204, description = "`Last-Event-ID` is that of the job's `end`."),
    (status = "default", description = "Refused.", body = Problem, content_type = "application/problem+json"),
))]
pub async fn get_events(
    State(app): State<App>,
    Id(id): Id,
    _: Query<Nothing>,
    headers: HeaderMap,
) -> Result<Response, Problem> {
    let mut position = match headers.get("last-event-id").filter(|id| !id.is_empty()) {
        None => Position::default(),
        Some(last) => (String::from_utf8_lossy(last.as_bytes()).parse()).map_err(|()| {
            Problem::invalid("Last-Event-ID must be the id of an event, such as 120-4")
        })?,
    };
    let Some(events) = app.events(&id, position).await? else {
        // This is what stops a browser from connecting again.
        return Ok(StatusCode::NO_CONTENT.into_response());
    };
    // A stream without its `end` tells the client to connect again, and so to learn what is wrong.
    let events = events.scan((), |(), event| future::ready(event.ok()));
    let parts = events
        .flat_map(|(event, edition)| stream::iter(parts(event).map(move |part| (part, edition))));
    let frames = parts.map(move |((name, data), edition)| {
        position.edition = edition;
        if name == "reset" {
            position.items = 0;
        }
        position.items += u64::from(name == "item");
        position.log += u64::from(name == "log");
        position.ended = name == "end";
        let frame = sse::Event::default().event(name).id(position.to_string());
        Ok::<_, Infallible>(frame.data(String::from_utf8_lossy(&data)))
    });
    let events = Sse::new(frames).keep_alive(KeepAlive::default());
    Ok(events.into_response())
}

/// The name and data of each server-sent event: one for each line of the event's text.
fn parts(event: Event) -> impl Iterator<Item = (&'static str, Bytes)> {
    let (name, mut text): (_, Bytes) = match event {
        Event::State(job) => {
            let json = serde_json::to_vec(&job).expect("a job is plain data");
            ("state", json.into())
        }
        Event::Stats(json) => ("stats", json.into()),
        Event::Lines(Feed::Items, lines) => ("item", lines),
        Event::Lines(Feed::Log, lines) => ("log", lines),
        Event::Reset => ("reset", "items".into()),
        Event::End(state) => ("end", state.name().into()),
    };
    std::iter::from_fn(move || {
        let end = memchr::memchr(b'\n', &text).unwrap_or(text.len());
        let line = (!text.is_empty()).then(|| text.slice(..end))?;
        text = text.slice((end + 1).min(text.len())..);
        Some((name, line))
    })
}
