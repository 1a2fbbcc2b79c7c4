//! `/check`: the spiders' contracts, against the sites as they are now.

use axum::Json;
use axum::extract::State;
use serde::Deserialize;
use utoipa::{IntoParams, ToSchema};

use super::extract::{Body, Nothing, Query};
use super::{App, Problem};
use crate::crawl::CheckReport;
use crate::service::check_timeout;

#[derive(Deserialize, ToSchema, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct CheckOptions {
    /// By default, every spider.
    spider: Option<String>,
    /// By default, every project.
    project: Option<String>,
    /// Seconds for each spider, 120 by default.
    timeout: Option<f64>,
}

impl CheckOptions {
    pub(super) async fn run(self, app: App) -> Result<Json<CheckReport>, Problem> {
        let timeout = check_timeout(self.timeout)?;
        let (project, spider) = (self.project.as_deref(), self.spider.as_deref());
        Ok(Json(app.check_contracts(project, spider, timeout).await?))
    }
}

/// Check contracts, with the options in the query.
#[utoipa::path(get, path = "/check", tag = "realtime", params(CheckOptions), responses(
    (status = 200, description = "The results, whether they hold or not.", body = CheckReport),
    (status = "default", description = "Refused.", body = Problem, content_type = "application/problem+json"),
))]
pub async fn check_by_query(
    State(app): State<App>,
    Query(options): Query<CheckOptions>,
) -> Result<Json<CheckReport>, Problem> {
    options.run(app).await
}

/// Check contracts. The cache is never read.
#[utoipa::path(post, path = "/check", tag = "realtime", request_body = CheckOptions, responses(
    (status = 200, description = "The results, whether they hold or not.", body = CheckReport),
    (status = "default", description = "Refused.", body = Problem, content_type = "application/problem+json"),
))]
pub async fn check(
    State(app): State<App>,
    _: Query<Nothing>,
    Body(options): Body<CheckOptions>,
) -> Result<Json<CheckReport>, Problem> {
    options.run(app).await
}
