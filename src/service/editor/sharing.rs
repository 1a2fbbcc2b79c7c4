//! Carries saved spiders to the other nodes of a cluster, with what was learned from their pages.
//!
//! A node writes one only where there is no file, or over contents that the editor has replaced.
//! Anything else is somebody's own work: it stays, and the log says so.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use foldhash::HashMap;

use super::aside;
use super::draft_file::{DraftFile, version_of};
use super::files::until_served;
use crate::crawl::{Project, Samples};
use crate::service::projects::ambiguous;
use crate::service::{Error, Result, Served, Service};
use crate::store::{self, SavedFile};

/// What this node knows of each saved spider, by its project and name.
pub type Known = HashMap<(String, String), Record>;

#[derive(Default)]
pub struct Record {
    /// The last saved version that its file had, and that any edit by hand therefore began from.
    had: Option<String>,
    /// So that it is logged once.
    trouble: Option<String>,
}

fn record_of<'a>(known: &'a mut Known, saved: &SavedFile) -> &'a mut Record {
    let key = (saved.project.clone(), saved.spider.clone());
    known.entry(key).or_default()
}

impl Service {
    /// Stores a spider for all the nodes, unless one of them has saved it meanwhile.
    pub(super) async fn share_saved(
        &self,
        known: &mut Known,
        saved: &SavedFile,
        texts: (&str, &str),
        opened: Option<&str>,
    ) -> Result<()> {
        let record = record_of(known, saved);
        let began_from = opened
            .and(record.had.as_deref())
            .filter(|had| Some(*had) != opened);
        let replaces = Vec::from_iter(opened.into_iter().chain(began_from));
        if !self.store.save_spider(saved, texts, &replaces).await? {
            return Err(Error::Conflict(format!(
                "another node has saved other contents for {}; save under another name",
                saved.file
            )));
        }
        record.had = Some(saved.version.clone());
        Ok(())
    }

    /// Stops the nodes writing a saved spider. Its files stay, since they may be somebody's work by now.
    pub async fn forget_saved(&self, project: Option<&str>, name: &str) -> Result<()> {
        let all = self.store.saved_files().await?;
        let named = all.iter().filter(|saved| saved.spider == name);
        let mut projects = Vec::from_iter(named.map(|saved| saved.project.as_str()));
        projects.retain(|one| project.is_none_or(|project| project == *one));
        match projects[..] {
            [project] => Ok(self.store.forget_saved(project, name).await?),
            [] => Err(Error::NotFound(format!(
                "the database holds no saved spider named {name:?}"
            ))),
            _ => Err(ambiguous(name, &projects)),
        }
    }

    /// Brings the projects' folders up to date. With `waits`, what it wrote is served when it returns.
    pub(in crate::service) async fn follow_saved(&self, waits: bool) -> store::Result<()> {
        let (mut known, mut written) = (self.editor.saving.lock().await, Vec::new());
        let mut folders = HashMap::<String, Option<Arc<Project>>>::default();
        for saved in self.store.saved_files().await? {
            let among = self.among(Some(&saved.project));
            let Some(served) = among.ok().map(|found| found[0]) else {
                continue;
            };
            if !folders.contains_key(&saved.project) {
                let located = served.editable().cloned();
                let read = aside(move || located?.read_again(&mut |_| {}).map(Arc::new));
                folders.insert(saved.project.clone(), read.await.ok());
            }
            let Some(project) = folders[&saved.project].clone() else {
                continue;
            };
            let record = record_of(&mut known, &saved);
            match self.copy_saved(served, project, &saved).await? {
                Ok(source) => {
                    (record.had, record.trouble) = (Some(saved.version.clone()), None);
                    if let Some(source) = source {
                        let (project, file) = (&saved.project, &saved.file);
                        tracing::info!(
                            "project {project}: {file:?} is written as the editor saved it"
                        );
                        written.extend(waits.then_some((served, saved, source)));
                    }
                }
                Err(why) => {
                    let (project, file, version) = (&saved.project, &saved.file, &saved.version);
                    let trouble = Some(format!("{version} {why}"));
                    if std::mem::replace(&mut record.trouble, trouble) != record.trouble {
                        tracing::warn!(
                            "project {project}: {file:?} is not as the editor saved it: {why}"
                        );
                    }
                }
            }
        }
        drop(known);
        let loads = written.iter().map(|(served, saved, source)| {
            until_served(served, &saved.spider, Path::new(&saved.file), source)
        });
        let loads = Vec::from_iter(loads);
        futures_util::future::join_all(loads).await;
        Ok(())
    }

    /// Gives the source if it had to be written.
    async fn copy_saved(
        &self,
        served: &Served,
        project: Arc<Project>,
        saved: &SavedFile,
    ) -> store::Result<io::Result<Option<String>>> {
        let relative = PathBuf::from(&saved.file);
        let (file, found) = match aside(move || find(&project, &relative)).await {
            Ok(both) => both,
            Err(cause) => return Ok(Err(cause)),
        };
        let refuse = |why: &str| Ok(Err(io::Error::other(why.to_owned())));
        match &found {
            Some(version) if *version == saved.version => return Ok(Ok(None)),
            Some(version) if !saved.earlier.contains(version) => {
                return refuse("it has contents of its own, which stay; delete it to get those");
            }
            None if served
                .listing()
                .await
                .find(&saved.spider)
                .is_ok_and(|it| it.file != file) =>
            {
                return refuse("another file here has a spider of that name");
            }
            _ => {}
        }
        let Some((source, learned)) = self.store.saved_texts(saved).await? else {
            return refuse("it is being saved again");
        };
        let spider = saved.spider.clone();
        let write = aside(move || {
            let draft = DraftFile::new(&file, &source, found)?;
            put_with_learned(draft, &file, &spider, &learned).map(|()| Some(source))
        });
        Ok(write.await)
    }
}

/// What was learned comes first, so that no job finds the spider without it.
pub fn put_with_learned(
    draft: DraftFile,
    file: &Path,
    spider: &str,
    learned: &str,
) -> io::Result<()> {
    let beside = Samples::file_for(file, spider);
    DraftFile::new(&beside, learned, version_at(&beside)?)?.put_in_place()?;
    draft.put_in_place()
}

/// Where the file belongs, and the version that is there.
fn find(project: &Project, relative: &Path) -> io::Result<(PathBuf, Option<String>)> {
    let file = project.root.join(relative);
    let is_plain = |part| matches!(part, Component::Normal(_));
    let folder = file.parent().unwrap_or(&file).canonicalize()?;
    let holds = |own: &Path| own.canonicalize().is_ok_and(|own| folder.starts_with(own));
    let why = if !relative.components().all(is_plain)
        || file.extension().is_none_or(|ending| ending != "py")
        || !(holds(&project.folder) || holds(&project.spiders_folder()))
    {
        "it is not in the project's folder of spiders"
    } else if file.with_extension("").exists() {
        "a folder has its name"
    } else {
        return version_at(&file).map(|found| (file, found));
    };
    Err(io::Error::other(why))
}

fn version_at(file: &Path) -> io::Result<Option<String>> {
    match fs::read(file) {
        Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(None),
        text => Ok(Some(version_of(&text?))),
    }
}
