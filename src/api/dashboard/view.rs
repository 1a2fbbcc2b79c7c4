//! Turns a template and its data into a page. Every value is escaped, and no template says otherwise.

use std::convert::Infallible;
use std::sync::{Arc, LazyLock};

use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use axum::http::{HeaderName, StatusCode, header};
use axum::response::{Html, IntoResponse, Response};
use include_dir::{Dir, include_dir};
use minijinja::value::Serde;
use minijinja::{Environment, escape_formatter};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use crate::api::{Guard, Problem};
use crate::service::TOKEN_VARIABLE;

static TEMPLATES: Dir = include_dir!("$CARGO_MANIFEST_DIR/src/api/dashboard/templates");

const HEADERS: [(HeaderName, &str); 4] = [
    (
        header::CONTENT_SECURITY_POLICY,
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
         connect-src 'self'; frame-src 'self'; form-action 'self'; base-uri 'none'; \
         frame-ancestors 'none'",
    ),
    (header::CACHE_CONTROL, "no-store"),
    (header::REFERRER_POLICY, "same-origin"),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
];

static ENVIRONMENT: LazyLock<Environment<'static>> = LazyLock::new(|| {
    let mut environment = Environment::new();
    environment.set_loader(|name| {
        let source = TEMPLATES
            .get_file(name)
            .and_then(|file| file.contents_utf8());
        Ok(source.map(str::to_owned))
    });
    environment.set_formatter(|out, state, value| match value.is_none() {
        true => Ok(()),
        false => escape_formatter(out, state, value),
    });
    environment.add_filter("number", number);
    environment.add_filter("duration", duration);
    environment.add_filter("percent", |share: f64| format!("{share}%"));
    environment.add_filter("quoted", |word: String| {
        format!("'{}'", word.replace('\'', r"'\''"))
    });
    environment.add_filter("segment", |text: String| segment(&text));
    environment.add_filter("clip", |text: String, most: usize| clip(&text, most));
    environment
});

pub type Page = Result<Response, Problem>;

/// What every template knows of its request.
pub struct View {
    has_token: bool,
    /// Where the browser finds the service, for commands to copy.
    host: String,
}

impl<S: Sync> FromRequestParts<S> for View {
    type Rejection = Infallible;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<View, Infallible> {
        let guard = parts.extensions.get::<Arc<Guard>>();
        let host = parts
            .headers
            .get(header::HOST)
            .and_then(|host| host.to_str().ok());
        Ok(View {
            has_token: guard.is_some_and(|guard| guard.token.is_some()),
            host: host.unwrap_or_default().to_owned(),
        })
    }
}

impl View {
    /// `data` is an object. It is rendered off the daemon's one I/O thread.
    pub async fn show(self, template: &'static str, mut data: Value) -> Page {
        data["has_token"] = self.has_token.into();
        data["origin"] = format!("http://{}", self.host).into();
        data["curl"] = match self.has_token {
            true => format!("curl -u \":${TOKEN_VARIABLE}\"").into(),
            false => "curl".into(),
        };
        let page = tokio::task::spawn_blocking(move || render(template, &data)).await;
        Ok(page.expect("the templates fit their data"))
    }
}

fn render(template: &str, data: &Value) -> Response {
    let html = ENVIRONMENT
        .get_template(template)
        .and_then(|found| found.render(Serde(data)));
    let html = html.unwrap_or_else(|cause| panic!("template {template}: {cause}"));
    (HEADERS, Html(html)).into_response()
}

/// A problem document as a page, with a link to `retry` if a click from here would be let in.
pub fn problem_page(problem: &Value, retry: Option<&str>) -> Response {
    let status = problem["status"]
        .as_u64()
        .and_then(|code| StatusCode::from_u16(code as u16).ok());
    let page = render("problem.html", &json!({"problem": problem, "retry": retry}));
    (status.unwrap_or(StatusCode::INTERNAL_SERVER_ERROR), page).into_response()
}

pub async fn problem_as_page(response: Response) -> Response {
    let media = response.headers().get(header::CONTENT_TYPE);
    if media.is_none_or(|media| media != "application/problem+json") {
        return response;
    }
    let body = axum::body::to_bytes(response.into_body(), usize::MAX).await;
    problem_page(
        &serde_json::from_slice(&body.unwrap_or_default()).unwrap_or_default(),
        None,
    )
}

/// Text as one part of a path, or one value in a query.
pub fn segment(text: &str) -> String {
    const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');
    utf8_percent_encode(text, RESERVED).to_string()
}

pub fn clip(text: &str, most: usize) -> String {
    match text.char_indices().nth(most) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}

fn number(value: u64) -> String {
    match value {
        0..1000 => value.to_string(),
        _ => format!("{},{:03}", number(value / 1000), value % 1000),
    }
}

fn duration(seconds: f64) -> String {
    let both = |whole: u64, (size, large): (u64, &str), (part, small): (u64, &str)| match whole
        % size
        / part
    {
        0 => format!("{} {large}", whole / size),
        rest => format!("{} {large} {rest} {small}", whole / size),
    };
    match seconds as u64 {
        0..10 => format!("{seconds:.1} s"),
        whole @ 10..60 => format!("{whole} s"),
        whole @ 60..3600 => both(whole, (60, "min"), (1, "s")),
        whole @ 3600..86_400 => both(whole, (3600, "h"), (60, "min")),
        whole => both(whole, (86_400, "d"), (3600, "h")),
    }
}
