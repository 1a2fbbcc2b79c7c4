//! Items as the body of a reply, in any format.

use std::future::ready;

use axum::body::Body;
use axum::http::header;
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use futures_util::stream::{BoxStream, once, try_unfold};
use futures_util::{Stream, StreamExt, TryFutureExt, TryStreamExt};
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::task::spawn_blocking;

use crate::export::{Encoder, Format};
use crate::service::Error;

type Pages = BoxStream<'static, Result<Bytes, Error>>;

/// The items alone, out of a realtime reply.
pub async fn of_reply(format: Format, body: Bytes) -> Response {
    #[derive(Deserialize)]
    struct Reply<'a> {
        #[serde(borrow)]
        items: Vec<&'a RawValue>,
    }
    let lines = spawn_blocking(move || {
        let reply: Reply = serde_json::from_slice(&body).expect("a reply is JSON");
        let lines = reply.items.iter().flat_map(|item| [item.get(), "\n"]);
        Bytes::from(lines.collect::<String>())
    });
    let lines = lines.await.expect("it does not panic");
    respond(format, || once(ready(Ok(lines.clone()))))
}

/// `pages` gives the same JSON Lines each time it is called. A failure part-way breaks the
/// connection, so a short reply cannot pass for a whole one.
pub fn respond<S>(format: Format, pages: impl Fn() -> S) -> Response
where
    S: Stream<Item = Result<Bytes, Error>> + Send + 'static,
{
    let first_pass = format.needs_survey().then(|| pages().boxed());
    let pages: Pages = pages().boxed();
    let pieces = surveyed(format, first_pass).map_ok(move |encoder| pieces(encoder, pages, format));
    let headers = [
        (header::CONTENT_TYPE, format.content_type()),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    ];
    (headers, Body::from_stream(pieces.try_flatten_stream())).into_response()
}

async fn surveyed(format: Format, pages: Option<Pages>) -> Result<Encoder, Error> {
    let mut encoder = Encoder::new(format);
    let Some(mut pages) = pages else {
        return Ok(encoder);
    };
    while let Some(page) = pages.try_next().await? {
        let survey = spawn_blocking(move || {
            encoder.survey(&page);
            encoder
        });
        encoder = survey.await.expect("it does not panic");
    }
    Ok(encoder)
}

fn pieces(encoder: Encoder, pages: Pages, format: Format) -> Pages {
    let start = Some((encoder, pages, Bytes::new()));
    let pieces = try_unfold(start, move |state| async move {
        let Some((mut encoder, mut pages, rest)) = state else {
            return Ok::<_, Error>(None);
        };
        let page = match rest.is_empty() {
            true => pages.try_next().await?,
            false => Some(rest),
        };
        let encode = move || {
            let Some(page) = page else {
                return (Bytes::from(encoder.finish()), None);
            };
            let mut rest = &page[..];
            let piece = Bytes::from(encoder.piece(&mut rest));
            (piece, Some((encoder, pages, page.slice_ref(rest))))
        };
        // A row group of Parquet would hold up every other call.
        Ok(Some(match format.needs_survey() {
            true => spawn_blocking(encode).await.expect("it does not panic"),
            false => encode(),
        }))
    });
    pieces.boxed()
}
