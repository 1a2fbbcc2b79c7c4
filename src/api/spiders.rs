//! `/spiders`: what can be run, and the files that did not load.

use std::path::Path;

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::extract::{Id, Query};
use super::routes::Listed;
use super::{App, Problem};
use crate::model::SpiderInfo;
use crate::store::Offer;

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Scope {
    /// Only this project's.
    project: Option<String>,
}

#[derive(Default, Serialize, ToSchema)]
pub struct Spiders {
    spiders: Vec<Spider>,
    routes: Vec<Listed>,
    errors: Vec<LoadError>,
}

#[derive(Serialize, ToSchema)]
struct Spider {
    project: String,
    name: String,
    kind: crate::model::SpiderKind,
    /// From the project's root.
    file: String,
    /// The first line of its docstring.
    description: Option<String>,
    allowed_domains: Vec<String>,
    /// What `/parse` takes as `callback`.
    callbacks: Vec<String>,
}

impl Spider {
    fn of(project: &str, one: &SpiderInfo, file: &Path) -> Spider {
        Spider {
            project: project.to_owned(),
            name: one.name.clone(),
            kind: one.kind,
            file: file.display().to_string(),
            description: one.description.clone(),
            allowed_domains: one.allowed_domains.clone(),
            callbacks: one.callbacks.clone(),
        }
    }
}

#[derive(Serialize, ToSchema)]
struct LoadError {
    project: String,
    file: String,
    message: String,
}

/// List the spiders, the projects' own routes, and the files that did not load.
#[utoipa::path(get, path = "/spiders", tag = "service", params(Scope), responses(
    (status = 200, description = "The lists.", body = Spiders),
    (status = "default", description = "Refused.", body = Problem, content_type = "application/problem+json"),
))]
pub async fn list_spiders(
    State(app): State<App>,
    Query(scope): Query<Scope>,
) -> Result<Json<Spiders>, Problem> {
    let mut all = Spiders::default();
    let project = scope.project.as_deref();
    if let Some(name) = project {
        app.project_anywhere(name).await?;
    }
    for served in app.among(project).unwrap_or_default() {
        let listing = served.listing().await;
        let spiders = listing.spiders.iter();
        (all.spiders).extend(spiders.map(|one| Spider::of(&served.name, one, one.relative_file())));
        let routes = listing.routes.iter();
        (all.routes).extend(routes.map(|route| Listed::of(&served.name, route)));
        all.errors
            .extend(listing.errors.iter().map(|one| LoadError {
                project: served.name.clone(),
                file: one.file.display().to_string(),
                message: one.message.clone(),
            }));
    }
    for Offer {
        project, spider, ..
    } in app.spiders_elsewhere(project).await?
    {
        all.spiders
            .push(Spider::of(&project, &spider, &spider.file));
    }
    Ok(Json(all))
}

/// Stop a cluster's nodes writing a spider that the sample editor has saved. Its files stay.
#[utoipa::path(delete, path = "/saved-spiders/{name}", tag = "service", params(("name" = String, Path), Scope), responses(
    (status = 204, description = "The database no longer holds it."),
    (status = "default", description = "Refused.", body = Problem, content_type = "application/problem+json"),
))]
pub async fn forget_saved_spider(
    State(app): State<App>,
    Id(name): Id,
    Query(scope): Query<Scope>,
) -> Result<StatusCode, Problem> {
    app.forget_saved(scope.project.as_deref(), &name).await?;
    Ok(StatusCode::NO_CONTENT)
}
