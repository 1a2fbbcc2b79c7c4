//! Keeps what a project serves in step with its files.
//!
//! Changed contents make a new version. The old one is served until the new has loaded, and the
//! swap is one assignment, so no call finds the project between the two.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::OptionFuture;
use tokio::sync::watch::Sender;
use tokio::time::timeout;

use super::listing::Listing;
use super::loading::Loading;
use super::template::Launcher;
use super::version::Version;
use super::watch::Watch;
use crate::crawl::Project;
use crate::model::{FileError, printable};

/// How long the files that have loaded wait for the rest before they are served.
const TOGETHER: Duration = Duration::from_millis(350);

/// After a template could not be started.
const RETRY_PAUSE: Duration = Duration::from_secs(5);

pub struct Reloader {
    launcher: Arc<Launcher>,
    listing: Sender<Option<Arc<Listing>>>,
    watch: Watch,
    /// The files of the latest version.
    current: Project,
    /// That version, until all of its files are done.
    loading: Option<Loading>,
    unread: Option<String>,
    unwatched: Option<String>,
    unstarted: Option<String>,
}

impl Reloader {
    /// Loads the project for the first time.
    pub async fn start(
        launcher: Arc<Launcher>,
        located: Project,
        listing: Sender<Option<Arc<Listing>>>,
    ) -> Result<Reloader, String> {
        launcher.check_interpreter().await?;
        let mut watch = Watch::new(located);
        let reading = watch.read().await;
        let current = reading.project?;
        let version = Version::start(&launcher, current.clone()).await?;
        let mut loading = Loading::new(version, |_| false);
        finish(&mut loading).await;
        let mut reloader = Reloader {
            launcher,
            listing,
            watch,
            current,
            loading: Some(loading),
            unread: None,
            unwatched: reading.unwatched,
            unstarted: None,
        };
        reloader.publish();
        Ok(reloader)
    }

    pub async fn run(mut self) {
        loop {
            let step = OptionFuture::from(self.loading.as_mut().map(Loading::step));
            tokio::select! {
                () = self.watch.cued() => self.reload().await,
                () = tokio::time::sleep(RETRY_PAUSE), if self.unstarted.is_some() => {
                    self.reload().await;
                }
                Some(()) = step => {}
            }
            self.publish();
        }
    }

    /// The files as they are now, if they can be read.
    async fn read(&mut self) -> Option<Project> {
        self.watch.settle().await;
        let reading = self.watch.read().await;
        self.unread = reading.project.as_ref().err().cloned();
        self.unwatched = reading.unwatched;
        reading.project.ok()
    }

    async fn reload(&mut self) {
        let mut read = self.read().await;
        self.unstarted = None;
        while let Some(project) = read.take().filter(|project| *project != self.current) {
            let version = match Version::start(&self.launcher, project.clone()).await {
                Ok(version) => version,
                Err(cause) => return self.unstarted = Some(cause),
            };
            let is_edited = |file: &_| {
                let relative = project.relative(file);
                project.source(relative) != self.current.source(relative)
            };
            let mut loading = Loading::new(version, is_edited);
            let _ = timeout(TOGETHER, finish(&mut loading)).await;
            // A spider that is missing may only have been caught in the middle of a save.
            let (old, new) = (self.served(), self.served().after(&loading));
            if old.spiders.iter().any(|one| new.find(&one.name).is_err()) {
                read = self.read().await;
                if read.as_ref() != Some(&project) {
                    continue;
                }
            }
            tracing::info!("project {}: reloaded", self.launcher.name);
            super::metrics::reloaded(&self.launcher.name);
            (self.current, self.loading) = (project, Some(loading));
        }
    }

    fn served(&self) -> Arc<Listing> {
        self.listing.borrow().clone().unwrap_or_default()
    }

    fn publish(&mut self) {
        let old = self.served();
        let new = match &self.loading {
            Some(loading) => old.after(loading),
            None => Listing::clone(&old),
        };
        let has_news = self.loading.is_some();
        self.loading.take_if(|loading| loading.is_done());
        let troubles = [&self.unread, &self.unwatched, &self.unstarted];
        let new = new.with_troubles(troubles.into_iter().flatten().map(|message| FileError {
            file: self.current.relative(&self.current.folder).to_owned(),
            message: message.clone(),
        }));
        for error in new.errors.iter().filter(|one| !old.errors.contains(one)) {
            let (name, file) = (&self.launcher.name, error.file.display().to_string());
            let (file, message) = (printable(&file), printable(&error.message));
            tracing::warn!("project {name}: {file} did not load: {message}");
        }
        for version in old.spiders.iter().map(|spider| &spider.version) {
            if !(new.spiders.iter()).any(|spider| Arc::ptr_eq(&spider.version, version)) {
                version.pool.retire();
            }
        }
        self.listing.send_if_modified(|listing| {
            *listing = Some(Arc::new(new));
            has_news
        });
    }
}

async fn finish(loading: &mut Loading) {
    while !loading.is_done() {
        loading.step().await;
    }
}
