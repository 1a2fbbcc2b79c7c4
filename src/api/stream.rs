//! A realtime call's output as it comes: JSON Lines, server-sent events, or a WebSocket.
//!
//! Over HTTP the status waits for the first output, so a call that fails before it has a true one.
//! After that, a failure breaks JSON Lines off, and ends events with `problem` in place of `end`.

use std::convert::Infallible;
use std::io;

use axum::body::Body;
use axum::extract::FromRequestParts;
use axum::extract::ws::{CloseFrame, Message, WebSocket, WebSocketUpgrade, close_code};
use axum::http::request::Parts;
use axum::http::{StatusCode, Version, header};
use axum::response::sse::{self, KeepAlive, Sse};
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use futures_util::{SinkExt, Stream, StreamExt, stream};

use super::{App, Problem};
use crate::export::Format;
use crate::service::{Call, Flow, Piece};

/// A caller has nothing to say on a WebSocket.
const LARGEST_MESSAGE: usize = 4096;

/// What a request's headers say about the reply that its caller can take.
pub enum Wish {
    Plain,
    /// HTTP/1.0 ends a stream by closing, so a broken one would pass for whole.
    Unchunked,
    Events,
    /// A browser's EventSource that has connected again, after the end or a break.
    EventsAgain,
    Socket(Box<WebSocketUpgrade>),
}

impl<S: Send + Sync> FromRequestParts<S> for Wish {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Wish, Problem> {
        let says = |name, word: &str| {
            let mut values = parts
                .headers
                .get_all(name)
                .iter()
                .flat_map(|it| it.to_str());
            values.any(|value| value.to_ascii_lowercase().contains(word))
        };
        if says(header::UPGRADE, "websocket") {
            let upgrade = WebSocketUpgrade::from_request_parts(parts, state).await;
            let upgrade = upgrade.map_err(|why| Problem::invalid(why.body_text()))?;
            return Ok(Wish::Socket(upgrade.into()));
        }
        Ok(match says(header::ACCEPT, "text/event-stream") {
            true if parts.headers.contains_key("last-event-id") => Wish::EventsAgain,
            true => Wish::Events,
            false if parts.version < Version::HTTP_11 => Wish::Unchunked,
            false => Wish::Plain,
        })
    }
}

/// A part, or how the call ended: with its summary, or with a problem.
enum Step {
    Part(Bytes),
    End(Result<Bytes, Problem>),
}

async fn step(flow: &mut Flow, is_first: bool) -> Step {
    match flow.next().await {
        Piece::Part(part) => Step::Part(part),
        Piece::End(Err(error)) => Step::End(Err(error.into())),
        Piece::End(Ok(parsed)) => Step::End(match parsed.fault {
            None => Ok(parsed.body),
            Some(fault) if is_first => Err(Problem::from(fault).extended(parsed.body)),
            Some(fault) => Err(fault.into()),
        }),
    }
}

/// Every step of a call, once the first has shown that it does not fail at once.
async fn steps(app: &App, call: Call) -> Result<impl Stream<Item = Step> + use<>, Problem> {
    let mut flow = app.flow(call).await?;
    let first = match step(&mut flow, true).await {
        Step::End(Err(problem)) => return Err(problem),
        first => first,
    };
    Ok(stream::unfold(Some((flow, Some(first))), |state| async {
        let (mut flow, first) = state?;
        let step = match first {
            Some(first) => first,
            None => step(&mut flow, false).await,
        };
        let goes_on = matches!(step, Step::Part(_));
        Some((step, goes_on.then_some((flow, None))))
    }))
}

impl Step {
    /// The name and the JSON of each event in it.
    fn events(self) -> impl Iterator<Item = (String, String)> + Send {
        let mut lines = match self {
            Step::Part(lines) => lines,
            Step::End(Ok(summary)) => [&b"end "[..], &summary, b"\n"].concat().into(),
            Step::End(Err(problem)) => [&b"problem "[..], &problem.json(), b"\n"].concat().into(),
        };
        std::iter::from_fn(move || {
            let line = lines.split_to(memchr::memchr(b'\n', &lines)? + 1);
            let line = String::from_utf8_lossy(&line);
            let (name, json) = line.trim_end().split_once(' ')?;
            Some((name.to_owned(), json.to_owned()))
        })
    }
}

pub async fn lines(app: &App, call: Call) -> Result<Response, Problem> {
    let lines = steps(app, call).await?.filter_map(|step| async {
        match step {
            Step::Part(lines) => Some(Ok(lines)),
            Step::End(Ok(_)) => None,
            Step::End(Err(problem)) => {
                // The server sends what it holds only when the body has nothing ready.
                tokio::task::yield_now().await;
                Some(Err(io::Error::other(problem.detail().to_owned())))
            }
        }
    });
    let headers = [
        (header::CONTENT_TYPE, Format::Jsonl.content_type()),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    ];
    Ok((headers, Body::from_stream(lines)).into_response())
}

pub async fn events(app: &App, call: Call) -> Result<Response, Problem> {
    let events = steps(app, call).await?;
    let events = events.flat_map(|step| stream::iter(step.events()));
    let frames = events.enumerate().map(|(number, (name, json))| {
        let frame = sse::Event::default().event(name).id(number.to_string());
        Ok::<_, Infallible>(frame.data(json))
    });
    let events = Sse::new(frames).keep_alive(KeepAlive::default());
    Ok(events.into_response())
}

/// This stops a browser from connecting again, which would crawl a second time.
pub fn no_more_events() -> Response {
    StatusCode::NO_CONTENT.into_response()
}

pub async fn socket(app: &App, call: Call, upgrade: WebSocketUpgrade) -> Result<Response, Problem> {
    let flow = app.flow(call).await?;
    let upgrade = (upgrade.max_message_size(LARGEST_MESSAGE)).max_frame_size(LARGEST_MESSAGE);
    Ok(upgrade.on_upgrade(|socket| async {
        converse(socket, flow).await;
    }))
}

/// Ends early, with `None`, if the caller leaves.
async fn converse(socket: WebSocket, mut flow: Flow) -> Option<()> {
    let (mut sink, mut source) = socket.split();
    let mut left = std::pin::pin!(async {
        while let Some(Ok(message)) = source.next().await
            && !matches!(message, Message::Close(_))
        {}
    });
    let speak = async {
        let mut is_first = true;
        loop {
            let step = step(&mut flow, std::mem::take(&mut is_first)).await;
            let code = match &step {
                Step::Part(_) => None,
                Step::End(Ok(_)) => Some(close_code::NORMAL),
                Step::End(Err(_)) => Some(close_code::ERROR),
            };
            for (name, json) in step.events() {
                let message = format!(r#"{{"event":"{name}","data":{json}}}"#);
                sink.feed(Message::text(message)).await.ok()?;
            }
            if let Some(code) = code {
                let reason = Default::default();
                let close = Message::Close(Some(CloseFrame { code, reason }));
                return sink.send(close).await.ok();
            }
            sink.flush().await.ok()?;
        }
    };
    let has_spoken = tokio::select! {
        spoken = speak => spoken.is_some(),
        () = &mut left => false,
    };
    drop(flow);
    if has_spoken {
        // Hanging up with the caller's bytes unread would reset the connection, and lose ours.
        let _ = tokio::time::timeout(std::time::Duration::from_secs(30), left).await;
    }
    sink.close().await.ok()
}
