//! The routes that stop, continue and delete jobs, and drain the node.

use std::time::Duration;

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use serde::Deserialize;
use utoipa::IntoParams;

use super::extract::{Id, Nothing, Query, seconds};
use super::{App, Problem};
use crate::service::Drain;
use crate::store::Job;

/// Cancel a job. Items already stored are kept.
#[utoipa::path(post, path = "/jobs/{id}/cancel", tag = "jobs", params(("id" = String, Path)), responses(
    (status = 200, description = "The job, once it has stopped.", body = Job),
    (status = "default", description = "Refused; 409 if it had finished or failed.", body = Problem, content_type = "application/problem+json"),
))]
pub async fn cancel_job(
    State(app): State<App>,
    Id(id): Id,
    _: Query<Nothing>,
) -> Result<Json<Job>, Problem> {
    Ok(Json(app.cancel(&id).await?))
}

/// Pause a pending or running job. It gives up its slot, and its clocks stop.
#[utoipa::path(post, path = "/jobs/{id}/pause", tag = "jobs", params(("id" = String, Path)), responses(
    (status = 200, description = "The job, once it has stopped.", body = Job),
    (status = "default", description = "Refused; 409 if it had ended.", body = Problem, content_type = "application/problem+json"),
))]
pub async fn pause_job(
    State(app): State<App>,
    Id(id): Id,
    _: Query<Nothing>,
) -> Result<Json<Job>, Problem> {
    Ok(Json(app.pause(&id).await?))
}

/// Go on with a paused, failed or cancelled job.
#[utoipa::path(post, path = "/jobs/{id}/resume", tag = "jobs", params(("id" = String, Path)), responses(
    (status = 200, description = "The job, back in the queue.", body = Job),
    (status = "default", description = "Refused; 409 if it had finished.", body = Problem, content_type = "application/problem+json"),
))]
pub async fn resume_job(
    State(app): State<App>,
    Id(id): Id,
    _: Query<Nothing>,
) -> Result<Json<Job>, Problem> {
    Ok(Json(app.resume(&id).await?))
}

/// Try a job's pending and failed deliveries again at once.
#[utoipa::path(post, path = "/jobs/{id}/deliver", tag = "jobs", params(("id" = String, Path)), responses(
    (status = 200, description = "The job.", body = Job),
    (status = "default", description = "Refused.", body = Problem, content_type = "application/problem+json"),
))]
pub async fn deliver_job(
    State(app): State<App>,
    Id(id): Id,
    _: Query<Nothing>,
) -> Result<Json<Job>, Problem> {
    Ok(Json(app.deliver_now(&id).await?))
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Deletion {
    /// Drop its pending deliveries too.
    force: Option<bool>,
}

/// Delete a job, with its items and its log.
#[utoipa::path(delete, path = "/jobs/{id}", tag = "jobs", params(("id" = String, Path), Deletion), responses(
    (status = 204, description = "It is gone."),
    (status = "default", description = "Refused; 409 if it is running, or a delivery is pending.", body = Problem, content_type = "application/problem+json"),
))]
pub async fn delete_job(
    State(app): State<App>,
    Id(id): Id,
    Query(deletion): Query<Deletion>,
) -> Result<StatusCode, Problem> {
    app.delete(&id, deletion.force == Some(true)).await?;
    Ok(StatusCode::NO_CONTENT)
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Idle {
    /// Hold the reply until no job is running, for at most this many seconds.
    #[param(minimum = 0, maximum = 86400)]
    wait: Option<f64>,
}

/// Start no more jobs on this node, and let those that are running end.
#[utoipa::path(post, path = "/drain", tag = "service", params(Idle), responses(
    (status = 200, description = "How the node stands.", body = Drain),
    (status = "default", description = "Refused.", body = Problem, content_type = "application/problem+json"),
))]
pub async fn drain(
    State(app): State<App>,
    Query(idle): Query<Idle>,
) -> Result<Json<Drain>, Problem> {
    let wait = seconds("wait", idle.wait.unwrap_or_default())?;
    app.set_draining(true).await;
    Ok(Json(app.drained(wait).await))
}

/// See whether this node is draining.
#[utoipa::path(get, path = "/drain", tag = "service", responses(
    (status = 200, description = "How the node stands.", body = Drain),
    (status = "default", description = "Refused.", body = Problem, content_type = "application/problem+json"),
))]
pub async fn get_drain(State(app): State<App>, _: Query<Nothing>) -> Json<Drain> {
    Json(app.drained(Duration::ZERO).await)
}

/// Go back to starting jobs on this node.
#[utoipa::path(delete, path = "/drain", tag = "service", responses(
    (status = 200, description = "How the node stands.", body = Drain),
    (status = "default", description = "Refused.", body = Problem, content_type = "application/problem+json"),
))]
pub async fn undrain(State(app): State<App>, _: Query<Nothing>) -> Json<Drain> {
    app.set_draining(false).await;
    Json(app.drained(Duration::ZERO).await)
}
