//! `/spiders`: what can be run, and the files that did not load.

use axum::Json;
use axum::extract::State;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::extract::Query;
use super::routes::Listed;
use super::{App, Problem};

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
    for served in app.among(scope.project.as_deref())? {
        let listing = served.listing().await;
        all.spiders.extend(listing.spiders.iter().map(|one| Spider {
            project: served.name.clone(),
            name: one.name.clone(),
            kind: one.kind,
            file: one.relative_file().display().to_string(),
            description: one.description.clone(),
            allowed_domains: one.allowed_domains.clone(),
            callbacks: one.callbacks.clone(),
        }));
        let routes = listing.routes.iter();
        (all.routes).extend(routes.map(|route| Listed::of(&served.name, route)));
        all.errors
            .extend(listing.errors.iter().map(|one| LoadError {
                project: served.name.clone(),
                file: one.file.display().to_string(),
                message: one.message.clone(),
            }));
    }
    Ok(Json(all))
}
