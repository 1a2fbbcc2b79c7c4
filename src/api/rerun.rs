//! Running a job again.

use axum::Json;
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};

use super::extract::{Id, Nothing, Query};
use super::{App, Problem};
use crate::store::Job;

/// Start a new job with this one's spider, inputs and webhook, secrets included.
#[utoipa::path(post, path = "/jobs/{id}/rerun", tag = "jobs", params(("id" = String, Path)), responses(
    (status = 202, description = "The new job is on disk.", body = Job,
        headers(("Location" = String, description = "The new job's path."))),
    (status = "default", description = "Refused.", body = Problem, content_type = "application/problem+json"),
))]
pub async fn rerun_job(
    State(app): State<App>,
    Id(id): Id,
    _: Query<Nothing>,
) -> Result<Response, Problem> {
    let job = app.rerun(&id).await?;
    let location = [(header::LOCATION, format!("/jobs/{}", job.id))];
    Ok((StatusCode::ACCEPTED, location, Json(job)).into_response())
}
