//! The projects that are served, and finding a spider among them.

use std::sync::Arc;

use tokio::sync::watch;
use url::Url;

use super::listing::{Listing, Runnable};
use super::reload::Reloader;
use super::{Error, Result, Service};
use crate::crawl::Project;
use crate::model::suggestion;
use crate::store::Egg;

/// A project's name, and what is served under it. A deployed egg comes before a folder.
pub struct Served {
    pub name: String,
    /// Says where the folder is.
    located: Option<Project>,
    of_folder: watch::Sender<Option<Arc<Listing>>>,
    deployed: watch::Sender<Deployed>,
}

#[derive(Clone)]
pub(super) enum Deployed {
    Nothing,
    Loading,
    Running(Egg, Arc<Listing>),
}

impl Served {
    /// It lasts as long as the daemon, so a call can hold it while its project is deleted. All that
    /// then stays is the name, which is used again if the project comes back.
    pub(super) fn new(name: String, located: Option<Project>) -> &'static Served {
        Box::leak(Box::new(Served {
            name,
            located,
            of_folder: watch::Sender::new(None),
            deployed: watch::Sender::new(Deployed::Nothing),
        }))
    }

    /// What it serves now. Waits until the project has first loaded.
    pub async fn listing(&self) -> Arc<Listing> {
        let deployed = once(&self.deployed, |now| !matches!(now, Deployed::Loading));
        match deployed.await {
            Deployed::Running(_, listing) => listing,
            _ if self.has_folder() => once(&self.of_folder, Option::is_some)
                .await
                .unwrap_or_default(),
            _ => Arc::default(),
        }
    }

    pub(super) fn has_folder(&self) -> bool {
        self.located.is_some()
    }

    /// The folder, if a file that is saved there would be served.
    pub fn editable(&self) -> std::result::Result<&Project, String> {
        let is_deployed = !matches!(*self.deployed.borrow(), Deployed::Nothing);
        self.located
            .as_ref()
            .filter(|_| !is_deployed)
            .ok_or_else(|| {
                format!(
                    "project {} is a deployed egg, which the editor cannot change; \
                 serve its folder with --project, save there, and deploy again",
                    self.name
                )
            })
    }

    /// Whether it serves an egg that has not loaded here as it did on the node that took it.
    pub(super) fn has_broken_egg(&self) -> bool {
        matches!(&*self.deployed.borrow(), Deployed::Running(_, listing) if !listing.errors.is_empty())
    }

    fn exists(&self) -> bool {
        self.has_folder() || !matches!(*self.deployed.borrow(), Deployed::Nothing)
    }

    /// Whether this is the egg that it serves, or it serves none and there is none.
    pub(super) fn has(&self, egg: Option<&Egg>) -> bool {
        match &*self.deployed.borrow() {
            Deployed::Nothing => egg.is_none(),
            Deployed::Loading => false,
            Deployed::Running(current, _) => egg == Some(current),
        }
    }

    /// What it serves, if that is this egg.
    pub(super) fn running(&self, egg: &Egg) -> Option<Arc<Listing>> {
        match &*self.deployed.borrow() {
            Deployed::Running(current, listing) if current == egg => Some(listing.clone()),
            _ => None,
        }
    }

    pub(super) fn set_deployed(&self, deployed: Deployed) {
        if let Deployed::Running(_, old) = self.deployed.send_replace(deployed) {
            (old.spiders.iter()).for_each(|spider| spider.version.pool.retire());
        }
    }
}

pub(super) fn ambiguous(spider: &str, projects: &[&str]) -> Error {
    Error::Invalid(format!(
        "the projects {} each have a spider named {spider:?}; choose one with `project`",
        projects.join(", ")
    ))
}

/// The value, once it is ready.
async fn once<T: Clone>(value: &watch::Sender<T>, is_ready: fn(&T) -> bool) -> T {
    if let Some(now) = Some(value.borrow()).filter(|now| is_ready(now)) {
        return T::clone(&now);
    }
    let mut changes = value.subscribe();
    let ready = changes.wait_for(is_ready).await;
    T::clone(&ready.expect("we hold the sender"))
}

impl Service {
    /// Loads the project's folder, and from then on reloads it as its files change.
    pub(super) async fn load_folder(
        self: &Arc<Self>,
        served: &Served,
    ) -> std::result::Result<(), String> {
        let Some(located) = served.located.clone() else {
            return Ok(());
        };
        let (launcher, listing) = (self.launcher(&served.name), served.of_folder.clone());
        let closed = launcher.closed.clone();
        let reloader = Reloader::start(launcher.into(), located, listing).await?;
        let (service, mut listing) = (self.clone(), served.of_folder.subscribe());
        tokio::spawn(closed.run_until_cancelled_owned(reloader.run()));
        tokio::spawn(async move {
            while listing.changed().await.is_ok() {
                service.spiders_changed();
            }
        });
        Ok(())
    }

    /// Those that are served now.
    pub fn projects(&self) -> Vec<&Served> {
        let entries = self.entries.lock().expect("no holder panics");
        entries.iter().copied().filter(|one| one.exists()).collect()
    }

    /// The entry for a name, whether or not anything is served under it.
    pub(super) fn entry(&self, name: &str) -> &Served {
        let mut entries = self.entries.lock().expect("no holder panics");
        let found = entries.iter().copied().find(|one| one.name == name);
        found.unwrap_or_else(|| {
            let new = Served::new(name.to_owned(), None);
            entries.push(new);
            new
        })
    }

    /// The project of that name, or all of them.
    pub fn among(&self, project: Option<&str>) -> Result<Vec<&Served>> {
        let all = self.projects();
        let Some(name) = project else {
            return Ok(all);
        };
        let found = all.iter().find(|served| served.name == name);
        found.map(|served| vec![*served]).ok_or_else(|| {
            let hint = suggestion(name, all.iter().map(|served| served.name.as_str()));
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
            [] if reasons.is_empty() => Err(Error::NotFound(format!(
                "no spider is named {name:?}; no project has been deployed yet"
            ))),
            [] => Err(Error::NotFound(reasons.join("; "))),
            _ => {
                let names: Vec<_> = found.iter().map(|one| one.0.name.as_str()).collect();
                Err(ambiguous(name, &names))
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
