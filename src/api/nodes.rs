//! `/nodes`: the daemons that share the database.

use axum::Json;
use axum::extract::State;
use serde::Serialize;
use utoipa::ToSchema;

use super::extract::{Nothing, Query};
use super::{App, Problem};
use crate::store::Node;

#[derive(Serialize, ToSchema)]
pub struct Nodes {
    /// The name of the one that answers.
    node: String,
    /// By name. One that has stopped or died stays for an hour.
    nodes: Vec<Node>,
}

/// List the nodes. On SQLite there is one.
#[utoipa::path(get, path = "/nodes", tag = "service", responses(
    (status = 200, description = "The list.", body = Nodes),
    (status = "default", description = "Refused.", body = Problem, content_type = "application/problem+json"),
))]
pub async fn list_nodes(State(app): State<App>, _: Query<Nothing>) -> Result<Json<Nodes>, Problem> {
    Ok(Json(Nodes {
        node: app.node_name().to_owned(),
        nodes: app.nodes().await?,
    }))
}
