//! The routes for schedules, and for the results of scheduled checks.

use axum::Json;
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde::Deserialize;
use utoipa::IntoParams;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::extract::{Body, Id, Nothing, Query};
use super::jobs::{Listing, Wait, page_size};
use super::{App, Problem};
use crate::model::Object;
use crate::store::{Check, CheckPage, Definition, Run, Schedule, SchedulePage};

pub fn routes() -> OpenApiRouter<App> {
    OpenApiRouter::new()
        .routes(routes!(list_schedules, create_schedule))
        .routes(routes!(
            get_schedule,
            put_schedule,
            change_schedule,
            delete_schedule
        ))
        .routes(routes!(pause_schedule))
        .routes(routes!(resume_schedule))
        .routes(routes!(run_schedule))
        .routes(routes!(list_checks))
        .routes(routes!(get_check))
}

fn saved((schedule, is_new): (Schedule, bool)) -> Response {
    let status = if is_new {
        StatusCode::CREATED
    } else {
        StatusCode::OK
    };
    let location = [(header::LOCATION, format!("/schedules/{}", schedule.id))];
    (status, location, Json(schedule)).into_response()
}

/// Create a schedule.
#[utoipa::path(post, path = "/schedules", tag = "schedules", request_body = Definition, responses(
    (status = 201, description = "It is on disk.", body = Schedule,
        headers(("Location" = String, description = "The schedule's path."))),
    (status = "default", description = "Refused.", body = Problem, content_type = "application/problem+json"),
))]
async fn create_schedule(
    State(app): State<App>,
    _: Query<Nothing>,
    Body(definition): Body<Definition>,
) -> Result<Response, Problem> {
    Ok(saved(app.put_schedule(None, definition).await?))
}

/// Create or replace the schedule of this id. Sending the same again changes nothing.
#[utoipa::path(put, path = "/schedules/{id}", tag = "schedules", params(("id" = String, Path)), request_body = Definition, responses(
    (status = 201, description = "It is new.", body = Schedule),
    (status = 200, description = "It was there.", body = Schedule),
    (status = "default", description = "Refused.", body = Problem, content_type = "application/problem+json"),
))]
async fn put_schedule(
    State(app): State<App>,
    Id(id): Id,
    _: Query<Nothing>,
    Body(definition): Body<Definition>,
) -> Result<Response, Problem> {
    Ok(saved(app.put_schedule(Some(id), definition).await?))
}

/// Replace the fields that the body has. Null takes one away.
#[utoipa::path(patch, path = "/schedules/{id}", tag = "schedules", params(("id" = String, Path)), request_body = Definition, responses(
    (status = 200, description = "The schedule.", body = Schedule),
    (status = "default", description = "Refused.", body = Problem, content_type = "application/problem+json"),
))]
async fn change_schedule(
    State(app): State<App>,
    Id(id): Id,
    _: Query<Nothing>,
    Body(changes): Body<Object>,
) -> Result<Json<Schedule>, Problem> {
    Ok(Json(app.change_schedule(&id, changes).await?))
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct Paging {
    /// The most schedules in the page.
    #[param(minimum = 1, maximum = 1000, default = 100)]
    limit: Option<usize>,
    /// The `next` of the page before.
    cursor: Option<i64>,
}

/// List schedules, newest first.
#[utoipa::path(get, path = "/schedules", tag = "schedules", params(Paging), responses(
    (status = 200, description = "One page.", body = SchedulePage),
    (status = "default", description = "Refused.", body = Problem, content_type = "application/problem+json"),
))]
async fn list_schedules(
    State(app): State<App>,
    Query(paging): Query<Paging>,
) -> Result<Json<SchedulePage>, Problem> {
    Ok(Json(
        app.schedules(paging.cursor, page_size(paging.limit)?)
            .await?,
    ))
}

/// Get a schedule, with its next and last runs.
#[utoipa::path(get, path = "/schedules/{id}", tag = "schedules", params(("id" = String, Path)), responses(
    (status = 200, description = "The schedule.", body = Schedule),
    (status = "default", description = "Refused.", body = Problem, content_type = "application/problem+json"),
))]
async fn get_schedule(
    State(app): State<App>,
    Id(id): Id,
    _: Query<Nothing>,
) -> Result<Json<Schedule>, Problem> {
    Ok(Json(app.find_schedule(&id).await?))
}

/// Delete a schedule. Its jobs and checks stay.
#[utoipa::path(delete, path = "/schedules/{id}", tag = "schedules", params(("id" = String, Path)), responses(
    (status = 204, description = "It is gone."),
    (status = "default", description = "Refused.", body = Problem, content_type = "application/problem+json"),
))]
async fn delete_schedule(
    State(app): State<App>,
    Id(id): Id,
    _: Query<Nothing>,
) -> Result<StatusCode, Problem> {
    app.delete_schedule(&id).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Stop a schedule firing. Its runs go on.
#[utoipa::path(post, path = "/schedules/{id}/pause", tag = "schedules", params(("id" = String, Path)), responses(
    (status = 200, description = "The schedule.", body = Schedule),
    (status = "default", description = "Refused.", body = Problem, content_type = "application/problem+json"),
))]
async fn pause_schedule(
    State(app): State<App>,
    Id(id): Id,
    _: Query<Nothing>,
) -> Result<Json<Schedule>, Problem> {
    Ok(Json(app.pause_schedule(&id, true).await?))
}

/// Let a paused schedule fire again, from now on.
#[utoipa::path(post, path = "/schedules/{id}/resume", tag = "schedules", params(("id" = String, Path)), responses(
    (status = 200, description = "The schedule.", body = Schedule),
    (status = "default", description = "Refused.", body = Problem, content_type = "application/problem+json"),
))]
async fn resume_schedule(
    State(app): State<App>,
    Id(id): Id,
    _: Query<Nothing>,
) -> Result<Json<Schedule>, Problem> {
    Ok(Json(app.pause_schedule(&id, false).await?))
}

/// Fire a schedule now, paused or not.
#[utoipa::path(post, path = "/schedules/{id}/run", tag = "schedules", params(("id" = String, Path), Wait), responses(
    (status = 202, description = "The job or check is on disk.", body = Run,
        headers(("Location" = String, description = "Its path."))),
    (status = 200, description = "It ended within `wait`.", body = Run),
    (status = "default", description = "Refused; 409 if the overlap rule skips it.", body = Problem, content_type = "application/problem+json"),
))]
async fn run_schedule(
    State(app): State<App>,
    Id(id): Id,
    Query(query): Query<Wait>,
) -> Result<Response, Problem> {
    let run = app.run_schedule(&id, query.duration()?).await?;
    let status = match run.state.is_over() {
        true => StatusCode::OK,
        false => StatusCode::ACCEPTED,
    };
    let location = [(header::LOCATION, run.location.clone())];
    Ok((status, location, Json(run)).into_response())
}

/// List the runs of scheduled checks, newest first.
#[utoipa::path(get, path = "/checks", tag = "schedules", params(Listing), responses(
    (status = 200, description = "One page.", body = CheckPage),
    (status = "default", description = "Refused.", body = Problem, content_type = "application/problem+json"),
))]
async fn list_checks(
    State(app): State<App>,
    Query(listing): Query<Listing>,
) -> Result<Json<CheckPage>, Problem> {
    let (filter, limit) = listing.read()?;
    Ok(Json(app.kept_checks(&filter, limit).await?))
}

/// Get one run of a scheduled check.
#[utoipa::path(get, path = "/checks/{id}", tag = "schedules", params(("id" = String, Path), Wait), responses(
    (status = 200, description = "The check.", body = Check),
    (status = "default", description = "Refused.", body = Problem, content_type = "application/problem+json"),
))]
async fn get_check(
    State(app): State<App>,
    Id(id): Id,
    Query(query): Query<Wait>,
) -> Result<Json<Check>, Problem> {
    Ok(Json(app.kept_check(&id, query.duration()?).await?))
}
