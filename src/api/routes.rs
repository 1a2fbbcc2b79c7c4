//! `/projects/NAME/...`: the routes that a project declares with `@netweir.route`.

use axum::extract::{FromRequest, Request, State};
use axum::http::{HeaderValue, Method, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::any;
use bytes::Bytes;
use percent_encoding::percent_decode_str;
use serde::Serialize;
use utoipa::ToSchema;
use utoipa_axum::router::OpenApiRouter;

use super::extract::Raw;
use super::{App, Problem, parse};
use crate::crawl::route::Routed;
use crate::model::settings::parse_headers;
use crate::model::suggestion;
use crate::service::{Asked, Route};

pub const PREFIX: &str = "/projects/";

/// A project's own route.
#[derive(Serialize, ToSchema)]
#[schema(as = Route)]
pub struct Listed {
    project: String,
    /// Where it is served.
    path: String,
    methods: Vec<String>,
    /// From the project's root.
    file: String,
    /// The first line of its docstring.
    description: Option<String>,
}

impl Listed {
    pub fn of(project: &str, route: &Route) -> Listed {
        Listed {
            project: project.to_owned(),
            path: format!("{PREFIX}{project}{}", route.path),
            methods: route.declared.methods.clone(),
            file: route.relative_file().display().to_string(),
            description: route.description.clone(),
        }
    }
}

pub fn routes() -> OpenApiRouter<App> {
    OpenApiRouter::new().route("/projects/{*rest}", any(visit))
}

async fn visit(State(app): State<App>, request: Request) -> Result<Response, Problem> {
    let rest = percent_decode_str(&request.uri().path()[PREFIX.len()..]).decode_utf8_lossy();
    let (project, path) = rest.split_once('/').unwrap_or((&rest, ""));
    let (project, path) = (project.to_owned(), format!("/{path}"));
    let listing = app.among(Some(&project))?[0].listing().await;
    let at_path = || listing.routes.iter().filter(|route| route.path == path);
    let method = request.method().clone();
    let taking = |method: &Method| at_path().find(|route| route.takes(method.as_str()));
    let as_get = || taking(&Method::GET).filter(|_| method == Method::HEAD);
    let Some(route) = taking(&method).or_else(as_get).cloned() else {
        let methods = at_path().flat_map(|route| route.declared.methods.clone());
        let methods = methods.collect::<Vec<_>>().join(", ");
        if methods.is_empty() {
            let hint = suggestion(&path, listing.routes.iter().map(|route| &*route.path));
            let detail = format!(
                "project {project} has no route {path} (/spiders lists the routes, \
                 and the files that did not load){hint}"
            );
            return Err(Problem::new(StatusCode::NOT_FOUND, detail));
        }
        let detail = format!("{path} does not take {method}; it takes {methods}");
        let problem = Problem::new(StatusCode::METHOD_NOT_ALLOWED, detail);
        return Ok(([(header::ALLOW, methods)], problem).into_response());
    };
    drop(listing);
    let headers = (request.headers().iter()).map(|(name, value)| {
        (
            name.to_string(),
            String::from_utf8_lossy(value.as_ref()).into(),
        )
    });
    let headers = headers.collect();
    let query = request.uri().query().unwrap_or_default().to_owned();
    let asked = Asked {
        method: method.to_string(),
        query,
        headers,
        body: Raw::from_request(request, &()).await?.0,
    };
    let (app, project) = (&app, project.as_str());
    let parse = move |options: Bytes, ties| async move {
        match parse::for_route(app, project, &options, ties).await {
            Ok(reply) => (StatusCode::OK.as_u16(), reply),
            Err(problem) => (problem.status().as_u16(), problem.json().into()),
        }
    };
    respond(app.visit(&route, asked, parse).await??)
}

fn respond(routed: Routed) -> Result<Response, Problem> {
    let wrong = |why: String| {
        let detail = format!("the route's answer cannot be sent: {why}");
        Problem::new(StatusCode::INTERNAL_SERVER_ERROR, detail)
    };
    let status = StatusCode::from_u16(routed.status).map_err(|why| wrong(why.to_string()))?;
    if let Some(detail) = routed.detail {
        return Err(Problem::new(status, detail).extended(routed.body));
    }
    let mut headers = parse_headers(routed.headers).map_err(wrong)?;
    // The server frames the body, and a route's word on that could split the connection's replies.
    headers.remove(header::CONTENT_LENGTH);
    headers.remove(header::TRANSFER_ENCODING);
    let nosniff = HeaderValue::from_static("nosniff");
    headers.insert(header::X_CONTENT_TYPE_OPTIONS, nosniff);
    Ok((status, headers, routed.body).into_response())
}
