//! Deploying and deleting a project's versions, and finding the one that a job runs.
//!
//! The database holds the eggs. One is stored only once all of it has loaded, and has files and
//! processes only while it is the current one or a job has use for it. Another node may have changed
//! them, so what must not run old code first catches up with the database.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use foldhash::HashMap;
use futures_util::FutureExt;
use tokio::sync::{Mutex, OnceCell};
use tokio::task::spawn_blocking;

use super::egg::Unpacked;
use super::jobs::to_the_end;
use super::listing::{Listing, Runnable};
use super::loading::Loading;
use super::news::News;
use super::outage::despite_deadlocks;
use super::projects::Deployed;
use super::version::Version;
use super::{Error, Result, Served, Service};
use crate::crawl::Project;
use crate::model::settings::HOME_VARIABLE;
use crate::model::{FileError, Object};
use crate::store::{self, Egg, Lease, Order};

/// The argument by which a job names its version.
pub const VERSION_ARGUMENT: &str = "_version";

/// Below the data folder.
const UNPACKED: &str = "eggs";

const LONGEST_NAME: usize = 128;

/// How long an older version stays loaded for the next job.
const LINGER: Duration = Duration::from_secs(3);

type Slot = Arc<OnceCell<Arc<Listing>>>;

#[derive(Default)]
pub(super) struct Deploys {
    /// Held from a change in the database until the project serves it.
    changing: Mutex<()>,
    /// The older versions that are in use, by egg.
    older: Arc<std::sync::Mutex<HashMap<i64, Slot>>>,
}

impl Service {
    pub fn check_may_deploy(&self) -> Result<()> {
        let refusal = "deploying and deleting are off; start the service with --allow-deploy";
        (self.allow_deploy.then_some(())).ok_or_else(|| Error::Forbidden(refusal.into()))
    }

    /// Makes the egg the project's current version, and counts its spiders.
    pub async fn deploy(
        self: &Arc<Self>,
        project: &str,
        version: &str,
        egg: Bytes,
    ) -> Result<usize> {
        self.check_may_deploy()?;
        check_name("project", project)?;
        let version = stored_name(version);
        check_name("version", &version)?;
        let listing = self.load(project, egg.clone()).await?;
        if !listing.errors.is_empty() {
            let line = |one: &FileError| format!("{}: {}", one.file.display(), one.message);
            let lines: Vec<_> = listing.errors.iter().map(line).collect();
            return Err(unloadable(lines.join("\n")));
        }
        if listing.spiders.is_empty() {
            return Err(unloadable("the egg holds no spider".into()));
        }
        let (service, project) = (self.clone(), project.to_owned());
        to_the_end(async move {
            let _changing = service.deploys.changing.lock().await;
            let infos = Vec::from_iter(listing.spiders.iter().map(|one| one.for_other_nodes()));
            let add = || service.store.add_egg(&project, &version, &egg, &infos);
            let egg = despite_deadlocks(add).await;
            service.tell(News::Eggs);
            let egg = egg?;
            let spiders = listing.spiders.len();
            service.promote(service.entry(&project), egg, listing);
            Ok(spiders)
        })
        .await
    }

    /// Deletes one version of a project, or all. False if there was none.
    pub async fn undeploy(self: &Arc<Self>, project: &str, version: Option<&str>) -> Result<bool> {
        self.check_may_deploy()?;
        let (service, project) = (self.clone(), project.to_owned());
        let version = version.map(stored_name);
        to_the_end(async move {
            let _changing = service.deploys.changing.lock().await;
            let delete = || service.store.delete_eggs(&project, version.as_deref());
            let found = despite_deadlocks(delete).await;
            service.tell(News::Eggs);
            let found = found?;
            if found {
                service.follow_store(service.entry(&project)).await?;
            }
            Ok(found)
        })
        .await
    }

    /// The one that runs is last.
    pub async fn versions(&self, project: &str) -> Result<Vec<String>> {
        let eggs = self.store.eggs(project).await?;
        Ok(eggs.into_iter().map(|egg| egg.version).collect())
    }

    /// What that version of the project has, or else the current one.
    pub async fn listing_of(&self, served: &Served, version: Option<&str>) -> Result<Arc<Listing>> {
        let Some(version) = version else {
            return Ok(served.listing().await);
        };
        let (eggs, name) = (self.store.eggs(&served.name).await?, stored_name(version));
        let egg = eggs.iter().find(|egg| egg.version == name);
        (self.loaded(served, egg.ok_or_else(|| no_version(version))?)).await
    }

    /// The spider for a new job.
    pub(super) async fn spider_to_queue(
        &self,
        project: Option<&str>,
        name: &str,
        args: &Object,
    ) -> Result<(&Served, Arc<Runnable>)> {
        self.catch_up(project).await?;
        let (Some(project), Some(version)) = (project, version_in(args)) else {
            return self.spider_named(project, name).await;
        };
        let served = self.among(Some(project))?[0];
        let listing = self.listing_of(served, Some(version)).await?;
        Ok((served, listing.find(name).map_err(Error::NotFound)?.clone()))
    }

    /// The spider for an attempt: of the version that the job named, or began on, or the current.
    /// `None` if the service stops while the database is failing.
    pub(super) async fn spider_to_run(
        &self,
        lease: Lease,
        order: &Order,
    ) -> Option<Result<(&Served, Arc<Runnable>)>> {
        let (project, name) = (&order.project, &order.spider);
        let version = version_in(&order.inputs.args);
        let egg = match version.map(stored_name) {
            Some(version) => (self.persist(|| self.store.last_egg(project, &version))).await?,
            None => {
                self.persist(|| self.store.egg_of_job(lease, project))
                    .await?
            }
        };
        if self.store.is_shared() && !self.entry(project).has(egg.as_ref()) {
            self.persist(|| self.catch_up(Some(project))).await?;
        }
        Some(match (egg, version) {
            (None, None) => self.spider_named(Some(project), name).await,
            (None, Some(version)) => Err(no_version(version)),
            (Some(egg), _) => {
                let served = self.entry(project);
                let load = || self.loaded(served, &egg).map(outage_apart);
                self.persist(load).await?.and_then(|listing| {
                    Ok((served, listing.find(name).map_err(Error::NotFound)?.clone()))
                })
            }
        })
    }

    /// Has calls wait for the projects that are stored, and clears what the last daemon unpacked.
    pub(super) async fn expect_stored(&self) -> Result<()> {
        for (name, _) in self.store.current_eggs().await? {
            self.entry(&name).set_deployed(Deployed::Loading);
        }
        let _ = tokio::fs::remove_dir_all(self.folder.join(UNPACKED)).await;
        Ok(())
    }

    /// Serves what the database has for the project, or for all.
    pub(super) async fn load_stored(&self, project: Option<&str>) -> store::Result<()> {
        let stored = self.store.current_eggs().await?;
        let stored_of = |name: &str| stored.iter().find(|one| one.0 == name).map(|one| &one.1);
        let mut behind = self.projects();
        let is_new = |name: &&String| !behind.iter().any(|served| served.name == **name);
        let new = Vec::from_iter(stored.iter().map(|one| &one.0).filter(is_new));
        behind.extend(new.into_iter().map(|name| self.entry(name)));
        behind.retain(|served| {
            project.is_none_or(|name| served.name == name) && !served.has(stored_of(&served.name))
        });
        if !behind.is_empty() {
            let _changing = self.deploys.changing.lock().await;
            let loads = Vec::from_iter(behind.iter().map(|served| self.follow_store(served)));
            futures_util::future::try_join_all(loads).await?;
        }
        Ok(())
    }

    /// Returns once every deploy and deletion that any node has answered holds here too.
    pub async fn catch_up(&self, project: Option<&str>) -> store::Result<()> {
        match self.store.is_shared() {
            true => self.load_stored(project).await,
            false => Ok(()),
        }
    }

    /// Keeps a node in step with what is deployed and saved on the others, until it stops.
    pub(super) async fn follow_cluster(self: Arc<Self>) {
        let eggs = async {
            loop {
                self.bells.eggs.notified().await;
                self.persist(|| self.load_stored(None)).await;
                // A folder is served again once its egg is deleted.
                self.bells.saved.notify_one();
            }
        };
        let saved = async {
            loop {
                self.bells.saved.notified().await;
                self.persist(|| self.follow_saved(false)).await;
            }
        };
        tokio::select! {
            () = eggs => {}
            () = saved => {}
            () = self.stopping.cancelled() => {}
        }
    }

    /// Serves the project's last egg. One that no longer loads costs its own project alone.
    async fn follow_store(&self, served: &Served) -> store::Result<()> {
        match self.store.eggs(&served.name).await?.pop() {
            None => {
                served.set_deployed(Deployed::Nothing);
                self.spiders_changed();
            }
            Some(egg) if served.running(&egg).is_some() => {}
            Some(egg) => {
                let loaded = outage_apart(self.load_egg(served, &egg).await)?;
                let listing = loaded.unwrap_or_else(|cause| {
                    let (file, message) =
                        (format!("{}.egg", egg.version).into(), cause.to_string());
                    let trouble = std::iter::once(FileError { file, message });
                    Arc::new(Listing::default().with_troubles(trouble))
                });
                for FileError { file, message } in &listing.errors {
                    tracing::warn!(
                        "project {}: {file:?} did not load: {message:?}",
                        served.name
                    );
                }
                self.promote(served, egg, listing);
            }
        }
        Ok(())
    }

    fn promote(&self, served: &Served, egg: Egg, listing: Arc<Listing>) {
        let (name, version) = (&served.name, &egg.version);
        if served.has_folder() {
            tracing::warn!("project {name}: version {version} runs in place of its folder");
        } else {
            tracing::info!("project {name}: version {version} runs");
        }
        served.set_deployed(Deployed::Running(egg, listing));
        self.spiders_changed();
    }

    /// The spiders of any egg. Jobs that need the same older one share its template.
    async fn loaded(&self, served: &Served, egg: &Egg) -> Result<Arc<Listing>> {
        if let Some(listing) = served.running(egg) {
            return Ok(listing);
        }
        let slot = {
            let mut older = self.deploys.older.lock().expect("no holder panics");
            let slot = older.entry(egg.seq).or_insert_with(|| {
                tokio::spawn(unload_when_idle(self.deploys.older.clone(), egg.seq));
                Slot::default()
            });
            slot.clone()
        };
        let listing = slot.get_or_try_init(|| self.load_egg(served, egg));
        listing.await.cloned()
    }

    async fn load_egg(&self, served: &Served, egg: &Egg) -> Result<Arc<Listing>> {
        let data = self.store.egg_data(egg).await?;
        let data = data.ok_or_else(|| no_version(&egg.version))?;
        self.load(&served.name, data.into()).await
    }

    async fn load(&self, name: &str, egg: Bytes) -> Result<Arc<Listing>> {
        let (parent, home) = (self.folder.join(UNPACKED), self.home_of(name));
        let mut launcher = self.launcher(name);
        let variable = (HOME_VARIABLE.into(), home.to_string_lossy().into_owned());
        launcher.environment.push(variable);
        let unpack = spawn_blocking(move || {
            let files = Unpacked::new(&egg, &parent).map_err(Error::Invalid)?;
            let project = Project::locate(Some(files.path())).map_err(unloadable)?;
            let unmade = |cause| Error::Unavailable(format!("{}: {cause}", home.display()));
            std::fs::create_dir_all(&home).map_err(unmade)?;
            Result::Ok((files, project))
        });
        let (files, project) = unpack.await.expect("unpacking does not panic")?;
        launcher.files = Some(files);
        launcher.check_interpreter().await.map_err(unloadable)?;
        let version = Version::start(&Arc::new(launcher), project).await;
        let mut loading = Loading::new(version.map_err(unloadable)?, |_| false);
        while !loading.is_done() {
            loading.step().await;
        }
        Ok(Listing::default().after(&loading).into())
    }
}

async fn unload_when_idle(older: Arc<std::sync::Mutex<HashMap<i64, Slot>>>, egg: i64) {
    let is_held = |listing: &Arc<Listing>| {
        let mut spiders = listing.spiders.iter();
        Arc::strong_count(listing) > 1 || spiders.any(|spider| Arc::strong_count(spider) > 1)
    };
    loop {
        tokio::time::sleep(LINGER).await;
        let mut older = older.lock().expect("no holder panics");
        let slot = &older[&egg];
        if Arc::strong_count(slot) == 1 && !slot.get().is_some_and(is_held) {
            older.remove(&egg);
            return;
        }
    }
}

/// A failure of the database says nothing about an egg, so it is tried again.
fn outage_apart<T>(result: Result<T>) -> store::Result<Result<T>> {
    match result {
        Err(Error::Store(cause)) => Err(cause),
        other => Ok(other),
    }
}

fn version_in(args: &Object) -> Option<&str> {
    args.get(VERSION_ARGUMENT)?.as_str()
}

/// Scrapyd's spelling, which its clients expect back.
fn stored_name(version: &str) -> String {
    version.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_")
}

/// A project's name is also that of its folder.
fn check_name(what: &str, name: &str) -> Result<()> {
    if name.contains('/') || matches!(name, "." | "..") {
        return Err(Error::Invalid(format!("DirectoryTraversalError: {name}")));
    }
    if !(1..=LONGEST_NAME).contains(&name.len()) || name.contains(char::is_control) {
        return Err(Error::Invalid(format!(
            "{what} is invalid: it must be one line of 1 to {LONGEST_NAME} bytes"
        )));
    }
    Ok(())
}

pub fn no_version(version: &str) -> Error {
    Error::NotFound(format!("version '{version}' not found"))
}

fn unloadable(why: String) -> Error {
    Error::Invalid(format!("RunnerError: {why}"))
}
