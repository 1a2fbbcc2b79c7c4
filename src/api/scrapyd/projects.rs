//! Scrapyd's endpoints for projects and their versions.

use serde_json::json;

use super::{Answer, App, Form, Refusal, project_named};
use crate::service::no_version;

/// Refuses a project that no node has.
pub async fn check_project(app: &App, name: &str) -> Result<(), Refusal> {
    match app.project_anywhere(name).await {
        Err(crate::service::Error::NotFound(_)) => Err(Refusal::not_found("project", name)),
        known => Ok(known?),
    }
}

pub async fn add_version(app: App, mut form: Form) -> Answer {
    let (project, version) = (form.required("project")?, form.required("version")?);
    let spiders = app.deploy(&project, &version, form.bytes("egg")?).await?;
    Ok(json!({"project": project, "version": version, "spiders": spiders}))
}

pub async fn delete_version(app: App, mut form: Form) -> Answer {
    let (project, version) = (form.required("project")?, form.required("version")?);
    match app.undeploy(&project, Some(&version)).await? {
        true => Ok(json!({})),
        false => Err(no_version(&version).into()),
    }
}

pub async fn delete(app: App, mut form: Form) -> Answer {
    let project = form.required("project")?;
    if app.undeploy(&project, None).await? {
        return Ok(json!({}));
    }
    check_project(&app, &project).await?;
    Err(Refusal::new(format!(
        "project '{project}' is served from a folder, and has no versions to delete"
    )))
}

pub async fn list(app: App, _: Form) -> Answer {
    let projects = app.projects();
    let mut names: Vec<_> = projects.iter().map(|served| served.name.clone()).collect();
    for offer in app.spiders_elsewhere(None).await? {
        if !names.contains(&offer.project) {
            names.push(offer.project);
        }
    }
    Ok(json!({"projects": names}))
}

pub async fn list_versions(app: App, mut form: Form) -> Answer {
    let versions = app.versions(&form.required("project")?).await?;
    Ok(json!({"versions": versions}))
}

pub async fn list_spiders(app: App, mut form: Form) -> Answer {
    let project = form.required("project")?;
    check_project(&app, &project).await?;
    let version = form.optional("_version")?.filter(|name| !name.is_empty());
    let listing = match project_named(&app, &project) {
        Err(_) if version.is_none() => Default::default(),
        served => app.listing_of(served?, version.as_deref()).await?,
    };
    let elsewhere = app.spiders_elsewhere(Some(&project)).await?;
    let mut names: Vec<_> = listing.spiders.iter().map(|one| &one.name).collect();
    names.extend(elsewhere.iter().map(|offer| &offer.spider.name));
    names.sort();
    if let ([], [error, ..]) = (&names[..], &listing.errors[..]) {
        return Err(super::unloaded(error));
    }
    Ok(json!({"spiders": names}))
}
