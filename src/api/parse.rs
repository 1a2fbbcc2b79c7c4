//! `/parse`: one page through a spider, while the caller waits.

use axum::extract::State;
use axum::http::{HeaderValue, Method, StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde::Deserialize;
use serde_json::Value;
use utoipa::{IntoParams, ToSchema};

use super::extract::{Body, Nothing, Query, seconds};
use super::{App, Problem, items};
use crate::crawl::{Cause, Probe};
use crate::export::Format;
use crate::model::settings::parse_headers;
use crate::model::{Callback, Object, Request, Stored, parse_url};
use crate::service::{Call, Parsed};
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
        let mut request = Request::get(parse_url(&self.url)?);
        if let Some(name) = self.callback.take() {
            request.callback = Callback::Method(name.into());
        }
        let details = request.details_mut();
        details.from_caller = true;
        if let Some(method) = &self.method {
            let known = method.to_uppercase().parse().ok();
            details.method = (known.filter(|known| known != Method::CONNECT))
                .ok_or_else(|| format!("method {method:?} is not one that fetches a page"))?;
        }
        details.body = self.body.take().unwrap_or_default().into();
        details.headers = parse_headers(texts("headers", self.headers.take())?)?;
        details.cookies = texts("cookies", self.cookies.take())?;
        let breaks = |text: &str| text.contains(|c: char| c == ';' || c.is_control());
        let mut cookies = details.cookies.iter();
        if let Some((name, _)) = cookies.find(|(name, value)| breaks(name) || breaks(value)) {
            return Err(format!(
                "cookies: {name:?} holds a semicolon or a control character"
            ));
        }
        // Passed on to a later request, it would send the spider's credentials through that proxy.
        if self
            .meta
            .as_ref()
            .is_some_and(|meta| meta.contains_key("proxy"))
        {
            return Err(
                "meta cannot hold \"proxy\"; use the proxy setting, with --allow-setting".into(),
            );
        }
        if self.meta.is_some() || self.cb_kwargs.is_some() {
            let json = |object: Option<Object>| Value::from(object.unwrap_or_default()).to_string();
            details.carried.stored = Stored::Json {
                meta: json(self.meta.take()),
                cb_kwargs: json(self.cb_kwargs.take()),
            };
        }
        Ok(request)
    }

    fn call(mut self) -> Result<Call, Problem> {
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
                ..Probe::default()
            }),
            project: self.project,
            spider: self.spider,
            args: self.args.unwrap_or_default(),
            settings: self.settings.unwrap_or_default(),
        })
    }
}

/// Run one page through a spider, with the options in the query.
#[utoipa::path(get, path = "/parse", tag = "realtime", params(ParseQuery), responses(
    (status = 200, description = "What came out or, with `format`, the items alone.",
        content((Reply = "application/json"), ("application/x-ndjson"), ("text/csv"), ("application/xml"))),
    (status = "default", description = "As for POST.", body = Problem, content_type = "application/problem+json"),
))]
pub async fn parse_by_query(
    State(app): State<App>,
    Query(query): Query<ParseQuery>,
) -> Result<Response, Problem> {
    respond(&app, query.options()?).await
}

/// Run one page through a spider.
#[utoipa::path(post, path = "/parse", tag = "realtime", request_body = ParseOptions, responses(
    (status = 200, description = "What came out or, with `format`, the items alone.",
        content((Reply = "application/json"), ("application/x-ndjson"), ("text/csv"), ("application/xml"))),
    (status = "default", body = Problem, content_type = "application/problem+json",
        description = "Refused; or 502 if the page could not be fetched, 500 if its callback raised and 504 at the deadline, each with the members of a reply too."),
))]
pub async fn parse(
    State(app): State<App>,
    _: Query<Nothing>,
    Body(options): Body<ParseOptions>,
) -> Result<Response, Problem> {
    respond(&app, options).await
}

async fn respond(app: &App, options: ParseOptions) -> Result<Response, Problem> {
    let format = options.format;
    let Parsed { body, fault } = app.parse(options.call()?).await?;
    let Some(fault) = fault else {
        if let Some(format) = format {
            return Ok(items::of_reply(format, body).await);
        }
        let json = HeaderValue::from_static("application/json");
        return Ok(([(header::CONTENT_TYPE, json)], body).into_response());
    };
    let status = match fault.cause {
        Cause::Plan => StatusCode::BAD_REQUEST,
        Cause::Address => StatusCode::FORBIDDEN,
        Cause::Spider => StatusCode::INTERNAL_SERVER_ERROR,
        Cause::Site => StatusCode::BAD_GATEWAY,
        Cause::Deadline => StatusCode::GATEWAY_TIMEOUT,
    };
    Err(Problem::new(status, fault.message).extended(body))
}
