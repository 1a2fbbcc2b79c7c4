//! Scrapyd's endpoints for projects and their versions.

use serde_json::json;

use super::{Answer, App, Form, Refusal, project_named};
use crate::service::no_version;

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
    project_named(&app, &project)?;
    Err(Refusal::new(format!(
        "project '{project}' is served from a folder, and has no versions to delete"
    )))
}

pub async fn list(app: App, _: Form) -> Answer {
    let projects = app.projects();
    let names: Vec<_> = projects.iter().map(|served| &served.name).collect();
    Ok(json!({"projects": names}))
}

pub async fn list_versions(app: App, mut form: Form) -> Answer {
    let versions = app.versions(&form.required("project")?).await?;
    Ok(json!({"versions": versions}))
}

pub async fn list_spiders(app: App, mut form: Form) -> Answer {
    let served = project_named(&app, &form.required("project")?)?;
    let version = form.optional("_version")?.filter(|name| !name.is_empty());
    let listing = app.listing_of(served, version.as_deref()).await?;
    let mut names: Vec<_> = listing.spiders.iter().map(|one| &one.name).collect();
    names.sort();
    if let ([], [error, ..]) = (&names[..], &listing.errors[..]) {
        return Err(super::unloaded(error));
    }
    Ok(json!({"spiders": names}))
}
