//! Keeps what a project serves in step with its files.
//!
//! Changed contents make a new version. The old one is served until the new has loaded, and the
//! swap is one assignment, so no call finds the project between the two.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::OptionFuture;
use tokio::sync::watch::Sender;
use tokio::time::{Instant, sleep, timeout, timeout_at};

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

/// After this many reloads with no calm between them, loading itself may be what changes the files.
const MOST_IN_A_ROW: u32 = 6;
/// Also the most that edits wait for each load that tests this.
const CALM: Duration = Duration::from_secs(3);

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
    in_a_row: u32,
    reloaded_at: Instant,
    /// The files as loading left them, which is no edit, and the message that says so.
    rewritten: Option<(Project, String)>,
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
            in_a_row: 0,
            reloaded_at: Instant::now(),
            rewritten: None,
        };
        reloader.publish();
        Ok(reloader)
    }

    pub async fn run(mut self) {
        loop {
            let step = OptionFuture::from(self.loading.as_mut().map(Loading::step));
            tokio::select! {
                () = self.watch.cued() => self.reload().await,
                () = sleep(RETRY_PAUSE), if self.unstarted.is_some() => {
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
        while let Some(project) = read.take().filter(|project| self.is_edit(project)) {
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
            let last = std::mem::replace(&mut self.reloaded_at, Instant::now());
            self.in_a_row = if last.elapsed() < CALM {
                self.in_a_row + 1
            } else {
                1
            };
            if self.in_a_row >= MOST_IN_A_ROW || self.rewritten.is_some() {
                self.in_a_row = 0;
                self.rewritten = self.rewritten_by_loading().await;
                read = self.read().await;
            }
        }
    }

    fn is_edit(&self, project: &Project) -> bool {
        *project != self.current && (self.rewritten.as_ref()).is_none_or(|left| *project != left.0)
    }

    /// Nothing tells who wrote a file. So this loads the project twice more, to be served to nobody,
    /// and sees whether the same files change each time, and none while it rests.
    async fn rewritten_by_loading(&mut self) -> Option<(Project, String)> {
        self.publish();
        let deadline = Instant::now() + CALM;
        while let Some(loading) = &mut self.loading {
            timeout_at(deadline, loading.step()).await.ok()?;
            self.publish();
        }
        let mut files = self.read().await?;
        let changed = Changes::between(&self.current, &files);
        if changed == Changes::default() {
            return None;
        }
        for _ in 0..2 {
            let (before, began) = (files, Instant::now());
            let version = Version::start(&self.launcher, before.clone()).await.ok()?;
            let mut loading = Loading::new(version, |_| false);
            timeout(CALM, finish(&mut loading)).await.ok()?;
            files = self.read().await?;
            if Changes::between(&before, &files) != changed {
                return None;
            }
            sleep(began.elapsed()).await;
            self.read().await.filter(|rested| *rested == files)?;
        }
        let named = (changed.edited.iter())
            .map(|file| format!("rewrites {}", file.display()))
            .chain((changed.come_or_gone > 0).then(|| "adds or removes a .py file".into()));
        let message = format!(
            "an import {} each time the project is loaded, so that change is not served; \
             write generated code outside the folder",
            named.collect::<Vec<_>>().join(" and ")
        );
        Some((files, message))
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
        let rewritten = self.rewritten.iter().map(|left| &left.1);
        let troubles = troubles.into_iter().flatten().chain(rewritten);
        let new = new.with_troubles(troubles.map(|message| FileError {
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

#[derive(Default, PartialEq)]
struct Changes {
    edited: BTreeSet<PathBuf>,
    /// Only counted, since generated files may have new names each time.
    come_or_gone: usize,
}

impl Changes {
    fn between(old: &Project, new: &Project) -> Changes {
        let all = [old, new].map(|one| one.sources.iter().map(|source| one.relative(&source.0)));
        let mut changes = Changes::default();
        for file in all.into_iter().flatten() {
            match (old.source(file), new.source(file)) {
                (Some(old), Some(new)) if old == new => {}
                (Some(_), Some(_)) => _ = changes.edited.insert(file.into()),
                _ => changes.come_or_gone += 1,
            }
        }
        changes
    }
}

async fn finish(loading: &mut Loading) {
    while !loading.is_done() {
        loading.step().await;
    }
}
