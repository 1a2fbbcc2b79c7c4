//! `/parse`: one page through a spider, while the caller waits.

use axum::extract::State;
use axum::http::{HeaderValue, header};
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use serde::Deserialize;
use serde_json::Value;
use utoipa::{IntoParams, ToSchema};

use super::extract::{Body, Nothing, Query, seconds};
use super::stream::{self, Wish};
use super::wanted::Wanted;
use super::{App, Problem, items};
use crate::crawl::{Form, Probe};
use crate::export::Format;
use crate::model::{Object, Request, parse_url};
use crate::service::{Call, Parsed, Ties};
use crate::worker::Reply;

const DEFAULT_TIMEOUT: f64 = 30.0;

/// Declares the options once for the body, where an object is JSON, and for the query, where it
/// is JSON text.
macro_rules! options {
    (
        plain { $($(#[$plain_doc:meta])* $plain:ident: $type:ty,)* }
        objects { $($(#[$object_doc:meta])* $object:ident,)* }
    ) => {
        #[derive(Deserialize, ToSchema)]
        #[serde(deny_unknown_fields)]
        pub struct ParseOptions {
            /// The page to fetch.
            url: String,
            /// Reply with the items alone, in this format.
            #[schema(inline)]
            format: Option<Format>,
            $($(#[$plain_doc])* $plain: Option<$type>,)*
            $($(#[$object_doc])* #[schema(value_type = Option<Object>)] $object: Option<Object>,)*
        }

        #[derive(Deserialize, IntoParams)]
        #[serde(deny_unknown_fields)]
        #[into_params(parameter_in = Query)]
        pub struct ParseQuery {
            /// The page to fetch.
            url: String,
            /// Reply with the items alone, in this format.
            #[param(inline)]
            format: Option<Format>,
            $($(#[$plain_doc])* $plain: Option<$type>,)*
            $($(#[$object_doc])* #[doc = "A JSON object, as text."] $object: Option<String>,)*
        }

        impl ParseQuery {
            fn options(self) -> Result<ParseOptions, Problem> {
                Ok(ParseOptions {
                    url: self.url,
                    format: self.format,
                    $($plain: self.$plain,)*
                    $($object: read_object(stringify!($object), self.$object)?,)*
                })
            }
        }
    };
}

options! {
    plain {
        /// By default, the one spider whose `allowed_domains` cover the URL.
        spider: String,
        /// Needed only when several projects have the spider.
        project: String,
        /// The method to call. By default the spider's rules, or `parse` if it has none.
        callback: String,
        /// Handle the page as the rule that would lead to it does.
        rules: bool,
        /// Send the items through the spider's pipelines.
        pipelines: bool,
        /// Levels to fetch. 1, the default, is the page alone.
        depth: u32,
        /// The most pages to fetch.
        max_requests: u64,
        /// Seconds for the whole call, 30 by default.
        timeout: f64,
        /// The request's HTTP method, GET by default.
        method: String,
        /// The request's body.
        body: String,
    }
    objects {
        /// For the spider's constructor.
        args,
        /// Changes to the spider's settings.
        settings,
        /// The request's `meta`.
        meta,
        /// Keyword arguments for the callback.
        cb_kwargs,
        /// The request's headers.
        headers,
        /// The request's cookies.
        cookies,
    }
}

fn read_object(name: &str, text: Option<String>) -> Result<Option<Object>, Problem> {
    let object = text.map(|text| serde_json::from_str(&text)).transpose();
    object.map_err(|why| Problem::invalid(format!("{name} must be a JSON object: {why}")))
}

fn texts(name: &str, object: Option<Object>) -> Result<Vec<(String, String)>, String> {
    let pair = |(key, value)| match value {
        Value::String(text) => Ok((key, text)),
        _ => Err(format!("{name}: the value of {key:?} must be text")),
    };
    object.into_iter().flatten().map(pair).collect()
}

impl ParseOptions {
    fn request(&mut self) -> Result<Request, String> {
        let wanted = Wanted {
            url: parse_url(&self.url)?,
            callback: self.callback.take(),
            method: self.method.take(),
            body: self.body.take().unwrap_or_default().into(),
            headers: texts("headers", self.headers.take())?,
            cookies: texts("cookies", self.cookies.take())?,
            meta: self.meta.take(),
            cb_kwargs: self.cb_kwargs.take(),
        };
        wanted.request()
    }

    fn call(mut self, form: Form) -> Result<Call, Problem> {
        let timeout = seconds("timeout", self.timeout.unwrap_or(DEFAULT_TIMEOUT))?;
        for (name, is_zero) in [
            ("timeout", timeout.is_zero()),
            ("depth", self.depth == Some(0)),
            ("max_requests", self.max_requests == Some(0)),
        ] {
            if is_zero {
                return Err(Problem::invalid(format!("{name} must be more than 0")));
            }
        }
        // The specification's integers are signed.
        if self.depth > Some(i32::MAX as u32) || self.max_requests > Some(i64::MAX as u64) {
            return Err(Problem::invalid("depth or max_requests is too large"));
        }
        Ok(Call {
            probe: Box::new(Probe {
                request: Some(self.request().map_err(Problem::invalid)?),
                rules: self.rules.unwrap_or_default(),
                pipelines: self.pipelines.unwrap_or_default(),
                depth: self.depth.unwrap_or(1),
                max_requests: self.max_requests,
                timeout,
                form,
                ..Probe::default()
            }),
            project: self.project,
            spider: self.spider,
            args: self.args.unwrap_or_default(),
            settings: self.settings.unwrap_or_default(),
        })
    }
}

/// Run one page through a spider, with the options in the query. As a WebSocket, it gives events.
#[utoipa::path(get, path = "/parse", tag = "realtime", params(ParseQuery), responses(
    (status = 200, description = "What came out or, with `format`, the items alone. With `Accept: text/event-stream`, events as they come: `item`, `request`, `dropped`, `failed` and, last, `end` or `problem`.",
        content((Reply = "application/json"), ("application/x-ndjson"), ("text/csv"), ("application/xml"), ("text/html"), ("application/vnd.apache.parquet"), ("text/event-stream"))),
    (status = 204, description = "An event stream was asked for again, with `Last-Event-ID`."),
    (status = "default", description = "As for POST.", body = Problem, content_type = "application/problem+json"),
))]
pub async fn parse_by_query(
    State(app): State<App>,
    wish: Wish,
    Query(query): Query<ParseQuery>,
) -> Result<Response, Problem> {
    respond(&app, query.options()?, wish).await
}

/// Run one page through a spider.
#[utoipa::path(post, path = "/parse", tag = "realtime", request_body = ParseOptions, responses(
    (status = 200, description = "What came out or, with `format`, the items alone. With `Accept: text/event-stream`, events as they come: `item`, `request`, `dropped`, `failed` and, last, `end` or `problem`.",
        content((Reply = "application/json"), ("application/x-ndjson"), ("text/csv"), ("application/xml"), ("text/html"), ("application/vnd.apache.parquet"), ("text/event-stream"))),
    (status = 204, description = "An event stream was asked for again, with `Last-Event-ID`."),
    (status = "default", body = Problem, content_type = "application/problem+json",
        description = "Refused; or 502 if the page could not be fetched, 500 if its callback raised and 504 at the deadline, each with the members of a reply too."),
))]
pub async fn parse(
    State(app): State<App>,
    wish: Wish,
    _: Query<Nothing>,
    Body(options): Body<ParseOptions>,
) -> Result<Response, Problem> {
    respond(&app, options, wish).await
}

async fn respond(app: &App, options: ParseOptions, wish: Wish) -> Result<Response, Problem> {
    let format = options.format;
    match (wish, format) {
        (Wish::Socket(_), Some(_)) => Err(Problem::invalid(
            "a WebSocket carries events; leave format out",
        )),
        (Wish::Socket(upgrade), None) => {
            stream::socket(app, options.call(Form::Events)?, *upgrade).await
        }
        (Wish::Events, None) => stream::events(app, options.call(Form::Events)?).await,
        (Wish::EventsAgain, None) => Ok(stream::no_more_events()),
        (Wish::Plain | Wish::Events | Wish::EventsAgain, Some(Format::Jsonl)) => {
            stream::lines(app, options.call(Form::Items)?).await
        }
        (_, Some(format)) => {
            let reply = whole(app, options, Ties::default()).await?;
            Ok(items::of_reply(format, reply).await)
        }
        (_, None) => {
            let reply = whole(app, options, Ties::default()).await?;
            let json = HeaderValue::from_static("application/json");
            Ok(([(header::CONTENT_TYPE, json)], reply).into_response())
        }
    }
}

async fn whole(app: &App, options: ParseOptions, ties: Ties) -> Result<Bytes, Problem> {
    let prepared = app
        .prepare(options.call(Form::Whole)?, |_, _| Ok(()))
        .await?;
    let Parsed { body, fault } = app.run(prepared, ties).await?;
    match fault {
        None => Ok(body),
        Some(fault) => Err(Problem::from(fault).extended(body)),
    }
}

/// Answers `request.parse` in a route of that project.
pub async fn for_route(
    app: &App,
    project: &str,
    options: &[u8],
    ties: Ties,
) -> Result<Bytes, Problem> {
    let Body::<ParseOptions>(mut options) = Body::read(options)?;
    if options.format.is_some() {
        return Err(Problem::invalid("request.parse takes no format"));
    }
    options.project.get_or_insert_with(|| project.to_owned());
    whole(app, options, ties).await
}
