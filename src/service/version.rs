//! A project's files as they were at one moment, and the processes that run them.
//!
//! Whatever holds a version keeps its code. Its template and workers end when nothing does.

use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use super::line::Line;
use super::metrics::{self, Kind};
use super::pool::Pool;
use super::template::{Launcher, Template, Worker};
use crate::crawl::Project;
use crate::model::Secrets;
use crate::worker::messages::Role;

/// Between two starts of a template, so that one which cannot live does not take a core.
const RELAUNCH_PAUSE: Duration = Duration::from_secs(1);

pub struct Version {
    pub project: Project,
    pub launcher: Arc<Launcher>,
    pub pool: Arc<Pool>,
    /// The credentials in its spiders' own settings.
    pub secrets: Arc<Mutex<Secrets>>,
    /// Held while a template starts, so that callers who find it dead start only one.
    template: tokio::sync::Mutex<Template>,
}

impl Version {
    pub async fn start(launcher: &Arc<Launcher>, project: Project) -> Result<Arc<Version>, String> {
        // A worker of ours downloads and parses on a second thread; Scrapy does it all on one.
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let workers = match project.scrapy_settings {
            Some(_) => cores,
            None => cores.div_ceil(2),
        };
        let version = Arc::new(Version {
            template: launcher.launch(&project).await?.into(),
            pool: Pool::new(launcher.realtime_workers.unwrap_or(workers)),
            secrets: Arc::default(),
            launcher: launcher.clone(),
            project,
        });
        tokio::spawn(replace_dead_templates(Arc::downgrade(&version)));
        Ok(version)
    }

    pub async fn fork<T>(&self, role: Role) -> Result<Worker<T>, String> {
        let forked = self.template().await?.fork(role);
        forked.map_err(|cause| self.unstarted(cause))
    }

    /// Adds a realtime worker to the pool.
    pub async fn grow(&self) -> Result<Arc<Line>, String> {
        let worker = self.fork(Role::Realtime).await?;
        let line = Line::open(worker, self.launcher.name.clone(), self.secrets.clone());
        let line = Arc::new(line.map_err(|cause| self.unstarted(cause))?);
        self.pool.add(line.clone());
        Ok(line)
    }

    fn unstarted(&self, cause: std::io::Error) -> String {
        let name = &self.launcher.name;
        format!("project {name}: cannot start a worker: {cause}")
    }

    /// The template, started again from the same sources if it has died.
    async fn template(&self) -> Result<Template, String> {
        let mut template = self.template.lock().await;
        if !template.is_alive() {
            *template = self.launcher.launch(&self.project).await?;
        }
        Ok(template.clone())
    }
}

async fn replace_dead_templates(version: Weak<Version>) -> Option<()> {
    loop {
        // Neither the version nor its template is held meanwhile, or they would never end.
        let death = version.upgrade()?.template.lock().await.death();
        death.await;
        let held = version.upgrade().filter(|one| !one.launcher.is_closed())?;
        metrics::worker_died(&held.launcher.name, Kind::Template);
        match held.template().await {
            Ok(_) => tracing::warn!("project {}: its template was replaced", held.launcher.name),
            Err(cause) => tracing::error!("{cause}"),
        }
        drop(held);
        tokio::time::sleep(RELAUNCH_PAUSE).await;
    }
}
