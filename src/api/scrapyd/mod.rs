//! Scrapyd's protocol, as a translation onto our own jobs and projects.
//!
//! Its clients read the body and not the status, so errors come with a 200. Only a refused egg and
//! a refused caller get a status of their own, since `scrapyd-deploy` goes by nothing else.

mod files;
mod folders;
mod form;
mod jobs;
mod projects;

use axum::Router;
use axum::extract::{Request, State};
use axum::http::{HeaderValue, Method, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{any, get};
use serde_json::{Value, json};

use super::{App, python_json};
use crate::model::FileError;
use crate::service::{self, Served};
use form::Form;

/// The keys of a success, or why there was none.
type Answer = Result<Value, Refusal>;

struct Refusal {
    status: StatusCode,
    message: String,
}

impl Refusal {
    fn new(message: impl Into<String>) -> Refusal {
        Refusal {
            status: StatusCode::BAD_REQUEST,
            message: message.into(),
        }
    }

    fn not_found(what: &str, name: &str) -> Refusal {
        Refusal::new(format!("{what} '{name}' not found"))
    }
}

impl From<service::Error> for Refusal {
    fn from(error: service::Error) -> Refusal {
        let message = error.to_string();
        let status = super::Problem::from(error).into_response().status();
        Refusal { status, message }
    }
}

pub fn routes() -> Router<App> {
    let mut routes = Router::new()
        .route("/logs/{project}/{spider}/{file}", get(files::log))
        .route("/items/{project}/{spider}/{file}", get(files::items));
    for top in ["/logs", "/items"] {
        for below in ["", "/{project}", "/{project}/{spider}"] {
            routes = (routes.route(&format!("{top}{below}"), get(folders::list)))
                .route(&format!("{top}{below}/"), get(folders::list));
        }
    }
    let routes = endpoint(routes, "addversion", Method::POST, projects::add_version);
    let routes = endpoint(routes, "delversion", Method::POST, projects::delete_version);
    let routes = endpoint(routes, "delproject", Method::POST, projects::delete);
    let routes = endpoint(routes, "listprojects", Method::GET, projects::list);
    let routes = endpoint(routes, "listversions", Method::GET, projects::list_versions);
    let routes = endpoint(routes, "listspiders", Method::GET, projects::list_spiders);
    let routes = endpoint(routes, "schedule", Method::POST, jobs::schedule);
    let routes = endpoint(routes, "cancel", Method::POST, jobs::cancel);
    let routes = endpoint(routes, "status", Method::GET, jobs::status);
    let routes = endpoint(routes, "listjobs", Method::GET, jobs::list);
    endpoint(routes, "daemonstatus", Method::GET, jobs::count)
}

fn endpoint<F>(
    routes: Router<App>,
    name: &'static str,
    method: Method,
    work: fn(App, Form) -> F,
) -> Router<App>
where
    F: Future<Output = Answer> + Send + 'static,
{
    let takes_egg = name == "addversion";
    let allowed = HeaderValue::try_from(format!("OPTIONS, HEAD, {method}")).expect("it is ASCII");
    let handler = move |State(app): State<App>, request: Request| async move {
        let asked = request.method().clone();
        let mut response = if asked == Method::OPTIONS {
            (StatusCode::NO_CONTENT, [(header::ALLOW, allowed.clone())]).into_response()
        } else if asked == method || (asked == Method::HEAD && method == Method::GET) {
            let answer = async {
                if takes_egg {
                    app.check_may_deploy()?;
                }
                let form = Form::read(request, takes_egg).await?;
                // Behind a load balancer, the client's last call may have deployed on another node.
                if !matches!(name, "addversion" | "status" | "daemonstatus") {
                    (app.catch_up(None).await).map_err(crate::service::Error::from)?;
                }
                work(app.clone(), form).await
            };
            let answer: Answer = answer.await;
            let refused = answer.as_ref().err().filter(|_| takes_egg);
            let status = refused.map_or(StatusCode::OK, |refusal| refusal.status);
            (status, reply(&app, answer)).into_response()
        } else {
            let wanted =
                format!("UnsupportedMethod: Expected one of [b'HEAD', b'OPTIONS', b'{method}']");
            reply(&app, Err(Refusal::new(wanted)))
        };
        (response.headers_mut()).insert(header::ACCESS_CONTROL_ALLOW_METHODS, allowed);
        response
    };
    // `scrapyd-client` doubles the slash that ends the URL in a generated scrapy.cfg.
    let routes = routes.route(&format!("//{name}.json"), any(handler.clone()));
    routes.route(&format!("/{name}.json"), any(handler))
}

fn reply(app: &App, answer: Answer) -> Response {
    let mut body = match answer {
        Ok(mut keys) => {
            keys["status"] = "ok".into();
            keys
        }
        Err(refusal) => json!({"status": "error", "message": refusal.message}),
    };
    body["node_name"] = app.node_name().into();
    as_json(&body)
}

fn as_json(body: &Value) -> Response {
    let kind = [(header::CONTENT_TYPE, "application/json")];
    (kind, python_json::line(body)).into_response()
}

/// Puts a problem document, such as the guard's, into the shape that Scrapyd's clients can read.
pub async fn reshape(response: Response) -> Response {
    let kind = response.headers().get(header::CONTENT_TYPE);
    if kind.is_none_or(|kind| kind != "application/problem+json") {
        return response;
    }
    let (parts, body) = response.into_parts();
    let body = axum::body::to_bytes(body, usize::MAX).await;
    let problem: Value = serde_json::from_slice(&body.unwrap_or_default()).unwrap_or_default();
    let detail = problem["detail"].as_str().unwrap_or_default();
    // The node's name is not for a caller who was turned away.
    let body = json!({"status": "error", "message": detail});
    let mut response = (parts.status, as_json(&body)).into_response();
    for challenge in parts.headers.get_all(header::WWW_AUTHENTICATE) {
        (response.headers_mut()).append(header::WWW_AUTHENTICATE, challenge.clone());
    }
    response
}

fn project_named<'a>(app: &'a App, name: &str) -> Result<&'a Served, Refusal> {
    let found = app.among(Some(name)).map(|found| found[0]);
    found.map_err(|_| Refusal::not_found("project", name))
}

fn unloaded(FileError { file, message }: &FileError) -> Refusal {
    Refusal::new(format!("RunnerError: {}: {message}", file.display()))
}
