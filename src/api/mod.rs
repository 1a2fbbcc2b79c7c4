//! The HTTP routes. A handler reads its input, makes one call to the service and returns a type.

mod check;
mod control;
mod dashboard;
mod events;
mod extract;
mod guard;
mod items;
mod jobs;
mod monitoring;
mod nodes;
mod parse;
mod problem;
mod python_json;
mod reference;
mod rerun;
mod routes;
mod schedules;
mod scrapyd;
mod scrapyrt;
mod spiders;
mod stream;
mod wanted;

use std::sync::{Arc, LazyLock};

use axum::http::{Method, StatusCode, Uri, header};
use axum::response::IntoResponse;
use axum::{Json, Router, middleware};
use serde::Serialize;
use tower_http::catch_panic::CatchPanicLayer;
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityScheme};
use utoipa::{OpenApi, ToSchema};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::service::Service;
pub use guard::{Guard, parse_origin};
use problem::Problem;

type App = Arc<Service>;

#[derive(OpenApi)]
#[openapi(
    info(
        title = "Netweir",
        description = "Runs Python spiders as jobs and as realtime calls. Bodies are JSON \
            whatever their Content-Type, and every error is an RFC 9457 problem document."
    ),
    security((), ("bearer" = []), ("basic" = []))
)]
struct Document;

fn routes() -> OpenApiRouter<App> {
    OpenApiRouter::with_openapi(Document::openapi())
        .routes(routes!(jobs::crawl))
        .routes(routes!(jobs::list_jobs))
        .routes(routes!(jobs::get_job, control::delete_job))
        .routes(routes!(control::cancel_job))
        .routes(routes!(control::pause_job))
        .routes(routes!(control::resume_job))
        .routes(routes!(rerun::rerun_job))
        .routes(routes!(control::deliver_job))
        .merge(schedules::routes())
        .routes(routes!(
            control::get_drain,
            control::drain,
            control::undrain
        ))
        .routes(routes!(nodes::list_nodes))
        .routes(routes!(events::get_events))
        .routes(routes!(jobs::get_items))
        .routes(routes!(jobs::get_log))
        .routes(routes!(parse::parse_by_query, parse::parse))
        .routes(routes!(check::check_by_query, check::check))
        .routes(routes!(spiders::list_spiders))
        .routes(routes!(spiders::forget_saved_spider))
        .merge(routes::routes())
        .merge(scrapyrt::routes())
        .routes(routes!(health))
        .routes(routes!(monitoring::metrics))
        .routes(routes!(specification))
}

pub fn router(service: Arc<Service>, guard: Guard) -> Router {
    let cors = guard.cors();
    let guard = Arc::new(guard);
    let dashboard = dashboard::routes(guard.clone());
    let guard = middleware::from_fn_with_state(guard, guard::check);
    let scrapyd = scrapyd::routes()
        .method_not_allowed_fallback(wrong_method)
        .route_layer(guard.clone())
        .route_layer(middleware::map_response(scrapyd::reshape));
    let router = Router::from(routes())
        .merge(reference::routes())
        .merge(dashboard)
        .fallback(no_route)
        .method_not_allowed_fallback(wrong_method)
        .layer(guard)
        .merge(scrapyd)
        .with_state(service)
        .layer(CatchPanicLayer::custom(|_| {
            let detail = "the service hit a bug; its log says where";
            Problem::new(StatusCode::INTERNAL_SERVER_ERROR, detail).into_response()
        }));
    cors.into_iter().fold(router, Router::layer)
}

async fn no_route(uri: Uri) -> Problem {
    let detail = format!("there is no route {}; /openapi.yaml lists them", uri.path());
    Problem::new(StatusCode::NOT_FOUND, detail)
}

async fn wrong_method(method: Method, uri: Uri) -> Problem {
    let path = uri.path();
    let detail = format!("{path} does not take {method}; the Allow header says what it takes");
    Problem::new(StatusCode::METHOD_NOT_ALLOWED, detail)
}

#[derive(Serialize, ToSchema)]
struct Health {
    /// Always `ok`.
    status: &'static str,
}

/// Check that the service is alive. It needs no token.
#[utoipa::path(get, path = "/healthz", tag = "service", security(()),
    responses((status = 200, description = "It is.", body = Health)))]
async fn health() -> Json<Health> {
    Json(Health { status: "ok" })
}

static SPECIFICATION: LazyLock<String> = LazyLock::new(|| {
    let mut document = routes().into_openapi();
    document.info.license = None;
    let components = document.components.get_or_insert_default();
    for (name, scheme) in [
        ("bearer", HttpAuthScheme::Bearer),
        ("basic", HttpAuthScheme::Basic),
    ] {
        components.add_security_scheme(name, SecurityScheme::Http(Http::new(scheme)));
    }
    document.to_yaml().expect("the document is plain data")
});

/// Get this document.
#[utoipa::path(get, path = "/openapi.yaml", tag = "service",
    responses((status = 200, description = "OpenAPI.", content_type = "application/yaml")))]
async fn specification() -> impl IntoResponse {
    let yaml = [(header::CONTENT_TYPE, "application/yaml")];
    (yaml, SPECIFICATION.as_str())
}

#[cfg(test)]
mod tests {
    use super::SPECIFICATION;

    #[test]
    fn the_committed_specification_is_current() {
        let file = concat!(env!("CARGO_MANIFEST_DIR"), "/openapi.yaml");
        if std::env::var_os("UPDATE_OPENAPI").is_some() {
            std::fs::write(file, &*SPECIFICATION).unwrap();
        }
        assert!(
            std::fs::read_to_string(file).unwrap() == *SPECIFICATION,
            "openapi.yaml is stale; run UPDATE_OPENAPI=1 cargo test specification"
        );
    }
}
