//! The projects that are served: their spiders, and the template that runs them.

use std::path::Path;
use std::time::Duration;

use tokio::sync::{Mutex, SetOnce};
use url::Url;

use super::realtime::Pool;
use super::template::{Launcher, Template, Worker};
use super::{Error, Result, Service, redact};
use crate::crawl::Project;
use crate::model::{Catalog, Object, Secrets, SpiderInfo, printable, suggestion};
use crate::worker::messages::{Inspected, Role};

/// For one file to load. Enough for heavy libraries on a cold disk.
const LOAD_LIMIT: Duration = Duration::from_secs(20);

pub struct Served {
    pub name: String,
    project: Project,
    catalog: SetOnce<Catalog>,
    /// Held while a template starts, so that callers who find it dead start only one.
    template: Mutex<Option<Template>>,
    pub(super) pool: Pool,
}

impl Served {
    pub(super) fn new(name: String, project: Project, realtime_workers: usize) -> Served {
        Served {
            name,
            project,
            catalog: SetOnce::new(),
            template: Mutex::default(),
            pool: Pool::new(realtime_workers),
        }
    }

    /// Waits until the project has loaded.
    pub async fn catalog(&self) -> &Catalog {
        self.catalog.wait().await
    }

    /// The credentials in its spiders' own settings.
    pub(super) async fn secrets(&self) -> Secrets {
        let spiders = self.catalog().await.spiders.iter();
        redact::secrets(&Object::new(), spiders.map(|spider| &spider.settings))
    }

    /// The path from the project's root, which is how callers are shown a file.
    pub fn relative<'a>(&self, file: &'a Path) -> &'a Path {
        file.strip_prefix(&self.project.root).unwrap_or(file)
    }

    /// Starts the template and finds the spiders. A file that fails costs only its own.
    pub(super) async fn load(&self, launcher: &Launcher) -> std::result::Result<(), String> {
        self.template(launcher).await?;
        let mut catalog = Catalog::default();
        let mut spare = None;
        for file in self.project.spider_files() {
            let mut inspector = match spare.take() {
                Some(inspector) => inspector,
                None => self.fork(launcher, Role::Inspector).await?,
            };
            let inspected = match inspect(&mut inspector, file).await {
                Ok(inspected) => {
                    spare = Some(inspector);
                    inspected
                }
                Err(how) => Err(how),
            };
            let scrubbed = inspected.map_err(|message| Secrets::default().scrub(&message));
            catalog.add(file.to_owned(), scrubbed);
        }
        for error in &catalog.errors {
            let (file, message) = (error.file.display(), printable(&error.message));
            tracing::warn!("{file} did not load: {message}");
        }
        let _ = self.catalog.set(catalog);
        Ok(())
    }

    pub(super) async fn fork<T>(
        &self,
        launcher: &Launcher,
        role: Role,
    ) -> std::result::Result<Worker<T>, String> {
        let forked = self.template(launcher).await?.fork(role);
        forked.map_err(|cause| format!("project {}: cannot start a worker: {cause}", self.name))
    }

    /// The template, started again from the same sources if it has died.
    async fn template(&self, launcher: &Launcher) -> std::result::Result<Template, String> {
        let mut current = self.template.lock().await;
        if let Some(template) = current.as_ref().filter(|template| template.is_alive()) {
            return Ok(template.clone());
        }
        let launched = launcher.launch(&self.project).await;
        let template = launched.map_err(|cause| format!("project {}: {cause}", self.name))?;
        Ok(current.insert(template).clone())
    }

    pub(super) async fn close(&self) {
        if let Some(template) = self.template.lock().await.take() {
            template.end().await;
        }
    }
}

/// What the file holds, or how it cost the inspector its life.
async fn inspect(
    inspector: &mut Worker<Inspected>,
    file: &Path,
) -> std::result::Result<Inspected, String> {
    let conversation = async {
        // If this fails the inspector is gone, which reading finds too.
        let _ = inspector.outbox.send(&file).await;
        loop {
            tokio::select! {
                answer = inspector.inbox.next() => return answer,
                // The file prints the same again in each job, which has a log for it.
                _ = inspector.output.lines() => {}
            }
        }
    };
    match tokio::time::timeout(LOAD_LIMIT, conversation).await {
        Ok(Some(inspected)) => Ok(inspected),
        Ok(None) => {
            let how = inspector.process.finish_off().await;
            Err(format!("the process that was loading it {how}"))
        }
        Err(_) => Err(format!(
            "loading it took more than {} s; move slow work out of the file's top level",
            LOAD_LIMIT.as_secs()
        )),
    }
}

impl Service {
    /// The project of that name, or all of them.
    pub fn among(&self, project: Option<&str>) -> Result<&[Served]> {
        let Some(name) = project else {
            return Ok(&self.projects);
        };
        let found = self.projects.iter().find(|served| served.name == name);
        found.map(std::slice::from_ref).ok_or_else(|| {
            let names = self.projects.iter().map(|served| served.name.as_str());
            let hint = suggestion(name, names);
            Error::NotFound(format!("no project is named {name:?}{hint}"))
        })
    }

    /// The one spider of that name.
    pub(super) async fn spider_named(
        &self,
        project: Option<&str>,
        name: &str,
    ) -> Result<(&Served, &SpiderInfo)> {
        let (mut found, mut reasons) = (Vec::new(), Vec::new());
        for served in self.among(project)? {
            match served.catalog().await.find(name) {
                Ok(spider) => found.push((served, spider)),
                Err(why) => reasons.push(format!("in project {}, {why}", served.name)),
            }
        }
        match found[..] {
            [one] => Ok(one),
            [] => Err(Error::NotFound(reasons.join("; "))),
            _ => {
                let names: Vec<_> = found.iter().map(|one| one.0.name.as_str()).collect();
                Err(Error::Invalid(format!(
                    "the projects {} each have a spider named {name:?}; choose one with `project`",
                    names.join(", ")
                )))
            }
        }
    }

    /// The one spider whose `allowed_domains` cover the URL.
    pub(super) async fn spider_covering(
        &self,
        project: Option<&str>,
        url: &Url,
    ) -> Result<(&Served, &SpiderInfo)> {
        let mut found = Vec::new();
        for served in self.among(project)? {
            let spiders = served.catalog().await.spiders.iter();
            found.extend(
                spiders
                    .filter(|one| one.covers(url))
                    .map(|one| (served, one)),
            );
        }
        if let [one] = found[..] {
            return Ok(one);
        }
        let host = url.host_str().unwrap_or_default();
        let names: Vec<_> = found.iter().map(|one| one.1.name.as_str()).collect();
        Err(Error::Invalid(if names.is_empty() {
            format!("no spider has {host} in its allowed_domains; choose one with `spider`")
        } else {
            let names = names.join(", ");
            format!("the spiders {names} all cover {host}; choose one with `spider`")
        }))
    }
}
