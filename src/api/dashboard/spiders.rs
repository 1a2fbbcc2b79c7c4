//! The spiders: their list, and the page where one is started and checked.

use std::path::Path as FilePath;

use axum::extract::rejection::PathRejection;
use axum::extract::{Path, State};
use serde_json::{Value, json};

use super::lists::listed;
use super::view::{Page, View};
use crate::api::check::CheckOptions;
use crate::api::extract::Body;
use crate::api::{App, Problem};
use crate::model::{Object, SpiderInfo};
use crate::store::{Filter, Offer};

fn entry(project: &str, spider: &SpiderInfo, file: &FilePath) -> Value {
    json!({
        "project": project,
        "name": spider.name,
        "file": file.to_string_lossy(),
        "description": spider.description,
        "allowed_domains": spider.allowed_domains,
        "callbacks": spider.callbacks,
        "has_samples": spider.has_samples,
        "contracts": spider.contracts,
    })
}

/// The projects, their spiders, and the files that did not load.
pub async fn catalog(app: &App) -> Value {
    let (mut projects, mut spiders, mut broken) = (Vec::new(), Vec::new(), Vec::new());
    for served in app.projects() {
        let (project, listing) = (&served.name, served.listing().await);
        projects.push(project.clone());
        for spider in &listing.spiders {
            spiders.push(entry(project, spider, spider.relative_file()));
        }
        for error in &listing.errors {
            let file = error.file.to_string_lossy();
            broken.push(json!({"project": project, "file": file, "message": error.message}));
        }
    }
    // Trying a page needs no database, so it goes on through an outage.
    for Offer {
        project, spider, ..
    } in app.spiders_elsewhere(None).await.unwrap_or_default()
    {
        spiders.push(entry(&project, &spider, &spider.file));
        if !projects.contains(&project) {
            projects.push(project);
        }
    }
    json!({"projects": projects, "spiders": spiders, "broken": broken})
}

/// The spiders whose last check did not pass.
pub async fn failing(app: &App) -> Result<Vec<Value>, Problem> {
    let checks = app.failing_checks().await?.into_iter();
    Ok(checks
        .map(|check| json!({"project": check.project, "spider": check.spider, "checked_at": check.checked_at, "results": check.results}))
        .collect())
}

pub async fn list(view: View, State(app): State<App>) -> Page {
    let mut data = catalog(&app).await;
    data["failing"] = failing(&app).await?.into();
    view.show("spiders.html", data).await
}

pub async fn one(
    view: View,
    State(app): State<App>,
    path: Result<Path<(String, String)>, PathRejection>,
) -> Page {
    let Path((project, name)) = path.map_err(|refusal| Problem::invalid(refusal.body_text()))?;
    app.spider_anywhere(Some(&project), &name, &Object::new())
        .await?;
    let mut data = catalog(&app).await;
    data["wanted"] = json!({"project": project, "name": name});
    data["failing"] = failing(&app).await?.into();
    let filter = Filter {
        project: Some(project),
        spider: Some(name),
        ..Filter::default()
    };
    data["jobs"] = listed(&app, filter, 10).await?;
    view.show("spider.html", data).await
}

/// `/check`, with its report as a piece of a page.
pub async fn check(view: View, State(app): State<App>, Body(options): Body<CheckOptions>) -> Page {
    let report = options.run(app).await?.0;
    view.show("report.html", json!({"report": report})).await
}
