//! `/metrics`, for Prometheus.

use axum::extract::State;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;

use super::{App, Problem};

/// Get the service's metrics.
#[utoipa::path(get, path = "/metrics", tag = "service", responses(
    (status = 200, description = "OpenMetrics text.", content_type = "application/openmetrics-text"),
    (status = "default", description = "Refused.", body = Problem, content_type = "application/problem+json"),
))]
pub async fn metrics(State(app): State<App>) -> Result<impl IntoResponse, Problem> {
    let kind = "application/openmetrics-text; version=1.0.0; charset=utf-8";
    Ok(([(CONTENT_TYPE, kind)], app.metrics().await?))
}
