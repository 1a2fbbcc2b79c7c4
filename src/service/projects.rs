//! The projects that are served, and finding a spider among them.

use std::sync::Arc;

use tokio::sync::watch;
use url::Url;

use super::listing::{Listing, Runnable};
use super::reload::Reloader;
use super::template::Launcher;
use super::{Error, Result, Service};
use crate::crawl::Project;
use crate::model::suggestion;

pub struct Served {
    pub name: String,
    /// Says where the project is.
    located: Project,
    launcher: Arc<Launcher>,
    listing: watch::Sender<Option<Arc<Listing>>>,
}

impl Served {
    pub(super) fn new(located: Project, launcher: Launcher) -> Served {
        Served {
            name: launcher.name.clone(),
            located,
            launcher: launcher.into(),
            listing: watch::Sender::new(None),
        }
    }

    /// What it serves now. Waits until the project has first loaded.
    pub async fn listing(&self) -> Arc<Listing> {
        if let Some(listing) = &*self.listing.borrow() {
            return listing.clone();
        }
        let mut listing = self.listing.subscribe();
        let loaded = listing.wait_for(Option::is_some).await;
        (loaded.ok().and_then(|loaded| loaded.clone())).expect("we hold the sender")
    }

    /// Loads the project, and from then on reloads it as its files change.
    pub(super) async fn load(&self) -> std::result::Result<(), String> {
        let (launcher, listing) = (self.launcher.clone(), self.listing.clone());
        let reloader = Reloader::start(launcher, self.located.clone(), listing).await?;
        let closed = self.launcher.closed.clone();
        tokio::spawn(closed.run_until_cancelled_owned(reloader.run()));
        Ok(())
    }

    /// Calls `react` whenever its spiders may have changed.
    pub(super) fn on_reload(&self, react: impl Fn() + Send + 'static) {
        let mut listing = self.listing.subscribe();
        tokio::spawn(async move {
            while listing.changed().await.is_ok() {
                react();
            }
        });
    }

    pub(super) async fn close(&self) {
        self.launcher.close().await;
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
    ) -> Result<(&Served, Arc<Runnable>)> {
        let (mut found, mut reasons) = (Vec::new(), Vec::new());
        for served in self.among(project)? {
            match served.listing().await.find(name) {
                Ok(spider) => found.push((served, spider.clone())),
                Err(why) => reasons.push(format!("in project {}, {why}", served.name)),
            }
        }
        match &found[..] {
            [one] => Ok(one.clone()),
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
    ) -> Result<(&Served, Arc<Runnable>)> {
        let mut found = Vec::new();
        for served in self.among(project)? {
            let listing = served.listing().await;
            let spiders = listing.spiders.iter();
            found.extend(
                spiders
                    .filter(|one| one.covers(url))
                    .map(|one| (served, one.clone())),
            );
        }
        if let [one] = &found[..] {
            return Ok(one.clone());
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
