//! The dashboard: `/` and the views under `/ui`.
//!
//! A view is a template filled from the service. Its script keeps it live by asking for the same
//! URL again, so no tab holds one of the browser's six connections; and its buttons call the API.

mod assets;
mod chart;
mod editor;
mod job;
mod lists;
mod pages;
mod schedules;
mod session;
mod spiders;
mod view;

use std::sync::Arc;

use axum::extract::Request;
use axum::http::{Method, StatusCode, Uri, header};
use axum::middleware::map_response;
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::{get, post};
use axum::{Extension, Router};

use super::{App, Guard, Problem};
pub use session::{has_session, hide_session};

const SIGN_IN: &str = "/ui/sign-in";

pub fn routes(guard: Arc<Guard>) -> Router<App> {
    let views = Router::new()
        .route("/", get(lists::home))
        .route("/ui", get(Redirect::to("/")))
        .route("/ui/", get(Redirect::to("/")))
        .route("/ui/jobs", get(lists::jobs))
        .route("/ui/jobs/{id}", get(job::overview))
        .route("/ui/jobs/{id}/items", get(job::items))
        .route("/ui/jobs/{id}/log", get(job::log))
        .route("/ui/spiders", get(spiders::list))
        .route("/ui/spiders/{project}/{name}", get(spiders::one))
        .route("/ui/schedules", get(schedules::list))
        .route("/ui/new-schedule", get(schedules::new))
        .route("/ui/schedules/{id}", get(schedules::one))
        .route("/ui/checks/{id}", get(schedules::check))
        .route("/ui/nodes", get(lists::nodes))
        .route("/ui/try", get(pages::try_page))
        .route("/ui/editor", get(editor::show))
        .route(SIGN_IN, get(session::form).post(session::sign_in))
        .route("/ui/sign-out", post(session::sign_out))
        .route("/ui/{*unknown}", get(no_view))
        .layer(map_response(view::problem_as_page));
    let for_scripts = Router::new()
        .route("/ui/assets/{name}", get(assets::get))
        .route("/ui/check", post(spiders::check))
        .route("/ui/editor/page", post(editor::page))
        .route("/ui/editor/teach", post(editor::teach))
        .route("/ui/editor/items", post(editor::items))
        .route("/ui/editor/review", post(editor::review))
        .route("/ui/editor/save", post(editor::save))
        .route("/ui/firings", post(schedules::firings))
        .route("/ui/frame", get(pages::frame))
        .route("/ui/pages", post(pages::fetch))
        .route("/ui/pages/{id}/matches", post(pages::matches));
    views.merge(for_scripts).layer(Extension(guard))
}

async fn no_view(uri: Uri) -> Problem {
    Problem::new(
        StatusCode::NOT_FOUND,
        format!("there is no view {}", uri.path()),
    )
}

/// Whether a browser needs this path before it has signed in.
pub fn is_public(path: &str) -> bool {
    path == SIGN_IN || path.starts_with("/ui/assets/")
}

/// Whether this is a browser that asks for a page to show.
pub fn is_visit(request: &Request) -> bool {
    let first = request.uri().path().split('/').nth(1);
    let accept = request.headers().get(header::ACCEPT);
    request.method() == Method::GET
        && matches!(first, Some("" | "ui" | "docs"))
        && accept.is_some_and(|accept| accept.as_bytes().starts_with(b"text/html"))
}

/// What such a browser is shown when the guard refuses it.
pub fn refusal(problem: Problem, uri: &Uri) -> Response {
    let problem = serde_json::json!(problem);
    let wanted = uri.path_and_query().map_or("/", |path| path.as_str());
    if problem["status"] == StatusCode::UNAUTHORIZED.as_u16() {
        let next = view::segment(wanted);
        return Redirect::to(&format!("{SIGN_IN}?next={next}")).into_response();
    }
    view::problem_page(&problem, Some(session::own_path(wanted)))
}
