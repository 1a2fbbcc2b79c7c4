//! The sample editor's view, and the calls of its script.

use axum::Json;
use axum::extract::{FromRequest, Request, State};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::json;

use super::view::{Page, View};
use crate::api::extract::{Body, Query, Raw};
use crate::api::{App, Problem};
use crate::learn::draft::Draft;
use crate::learn::teach::Edit;
use crate::service::Preview;
use crate::service::editor::{Review, Saved, Sitting, Taught, Tried};

/// What the editor begins with. Showing it fetches no page.
#[derive(Deserialize)]
pub struct Start {
    project: Option<String>,
    spider: Option<String>,
    url: Option<String>,
}

pub async fn show(view: View, State(app): State<App>, Query(start): Query<Start>) -> Page {
    let mut data = json!({"project": start.project, "url": start.url});
    app.among(start.project.as_deref())?;
    if let Some(name) = &start.spider {
        let (project, opened) = app.open_draft(start.project.as_deref(), name).await?;
        (data["project"], data["opened"]) = (project.into(), json!(opened));
    }
    let projects = app.projects().into_iter();
    data["projects"] = projects
        .map(|it| json!({"name": it.name, "refusal": it.editable().err()}))
        .collect();
    view.show("editor.html", data).await
}

/// A draft and what is asked about it. Reading one compiles its queries, so that is done aside.
pub struct About<T>(Sitting, T);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Sent<T> {
    project: String,
    draft: Draft,
    asked: T,
}

impl<T: DeserializeOwned + Send + 'static, S: Sync> FromRequest<S> for About<T> {
    type Rejection = Problem;

    async fn from_request(request: Request, state: &S) -> Result<Self, Problem> {
        let Raw(bytes) = Raw::from_request(request, state).await?;
        let read = tokio::task::spawn_blocking(move || -> Result<Self, Problem> {
            let Body(sent) = Body::<Sent<T>>::read(&bytes)?;
            Ok(About(Sitting::new(sent.project, sent.draft)?, sent.asked))
        });
        read.await.expect("reading does not panic")
    }
}

type Answer<T> = Result<Json<T>, Problem>;

#[derive(Deserialize)]
pub struct Opening {
    url: String,
    #[serde(default)]
    fresh: bool,
}

pub async fn page(State(app): State<App>, About(sitting, it): About<Opening>) -> Answer<Preview> {
    Ok(Json(app.draft_page(sitting, &it.url, it.fresh).await?))
}

#[derive(Deserialize)]
pub struct Change {
    page: String,
    url: String,
    #[serde(default)]
    item: usize,
    edit: Option<Edit>,
}

pub async fn teach(State(app): State<App>, About(sitting, it): About<Change>) -> Answer<Taught> {
    let taught = app.teach(sitting, (&it.page, &it.url), it.item, it.edit);
    Ok(Json(taught.await?))
}

pub async fn items(
    State(app): State<App>,
    About(sitting, urls): About<Vec<String>>,
) -> Answer<Tried> {
    Ok(Json(app.try_draft(sitting, urls).await?))
}

pub async fn review(State(app): State<App>, About(sitting, ()): About<()>) -> Answer<Review> {
    Ok(Json(app.review_draft(sitting).await?))
}

#[derive(Deserialize)]
pub struct Saving {
    replaces: Option<String>,
}

pub async fn save(State(app): State<App>, About(sitting, it): About<Saving>) -> Answer<Saved> {
    Ok(Json(app.save_draft(sitting, it.replaces).await?))
}
