//! Opens and saves a sample spider's file.
//!
//! A spider's own code may name any address, so what is saved is held to the rules for callers. No
//! file is replaced but the one that was opened, unchanged since and with nothing in it to lose.

use std::path::{Path, PathBuf};
use std::time::Duration;

use foldhash::HashSet;
use serde::{Deserialize, Serialize};
use serde_json::json;
use url::Url;

use super::draft_file::{DraftFile, version_of};
use super::sharing::put_with_learned;
use super::{Sitting, aside, refused};
use crate::crawl::{Project, Samples};
use crate::fetch;
use crate::learn::draft::Draft;
use crate::learn::naming;
use crate::service::loading::LOAD_LIMIT;
use crate::service::news::News;
use crate::service::{Error, Result, Served, Service};
use crate::store::SavedFile;

const LOOK_AGAIN: Duration = Duration::from_millis(50);

/// What the editor makes of a file.
#[derive(Serialize, Deserialize)]
pub struct Reading {
    /// Null if the file has no such sample spider.
    draft: Option<Draft>,
    class: Option<String>,
    /// What is in the file and not in the draft.
    lost: Vec<String>,
    /// The variable of its login.
    variable: Option<String>,
    /// Why a new file cannot have the module's name.
    clash: Option<String>,
    /// Tells these contents from any other.
    #[serde(default)]
    version: String,
}

#[derive(Serialize)]
pub struct Saved {
    file: String,
    version: String,
    /// Why it is not served, though it was written.
    error: Option<String>,
}

impl Service {
    async fn read_source(&self, served: &Served, name: &str, source: &[u8]) -> Result<Reading> {
        let text = String::from_utf8_lossy(source);
        let args = json!({"source": text, "wanted": name, "module": naming::module_name(name)});
        let mut reading: Reading = self.ask_viewer(served, None, args).await?;
        reading.version = version_of(source);
        if text.as_bytes() != source {
            reading.lost.push("text that is not UTF-8".into());
        }
        let login = reading.draft.as_ref().and_then(|it| it.login.as_ref());
        if login.is_some_and(|it| it.variable().ok() != reading.variable) {
            reading.lost.push("the source of its password".into());
        }
        Ok(reading)
    }

    async fn read_file(&self, served: &Served, name: &str) -> Result<(PathBuf, Reading)> {
        let listing = served.listing().await;
        let spider = listing.find(name).map_err(Error::NotFound)?;
        let shown = spider.relative_file().display().to_string();
        let source = tokio::fs::read(&spider.file).await;
        let source =
            source.map_err(|why| Error::Conflict(format!("cannot read {shown}: {why}")))?;
        let reading = self.read_source(served, name, &source).await?;
        if reading.draft.is_none() {
            let why = reading.lost.first().map_or("", String::as_str);
            return Err(Error::Invalid(format!(
                "the editor cannot open {shown}: {why}"
            )));
        }
        Ok((spider.file.clone(), reading))
    }

    /// A served sample spider, as its file has it now.
    pub async fn open_draft(&self, project: Option<&str>, name: &str) -> Result<(String, Reading)> {
        let (served, _) = self.spider_named(project, name).await?;
        Ok((served.name.clone(), self.read_file(served, name).await?.1))
    }

    /// Writes the spider's file, and waits until it is served. `replaces` is the version opened.
    pub async fn save_draft(&self, sitting: Sitting, replaces: Option<String>) -> Result<Saved> {
        let (served, draft) = (self.sitting_in(&sitting)?, sitting.draft);
        let located = served.editable().map_err(Error::Conflict)?.clone();
        self.source_of(&draft, None).await?;
        self.variable_of(served, &draft)?;
        self.check_addresses(&draft).await?;
        let samples = self.learned(served, &draft, draft.samples.clone(), None);
        let learned = samples.await?.as_json();

        let mut known = self.editor.saving.lock().await;
        let project = aside(move || located.read_again(&mut |_| {})).await;
        let project = project.map_err(Error::Conflict)?;
        let (file, class) = match &replaces {
            Some(version) => self.replaceable(served, &draft.name, version).await?,
            None => (new_file(served, &project, &draft.name).await?, None),
        };
        let source = self.source_of(&draft, class).await?;
        // Python has the last word on what a sample may be.
        let reread = self.read_source(served, &draft.name, source.as_bytes());
        let reread = reread.await?;
        if let Some(why) = reread.lost.first() {
            return Err(Error::Invalid(format!("the spider would not load: {why}")));
        } else if let Some(why) = reread.clash.filter(|_| replaces.is_none()) {
            return Err(Error::Invalid(format!("{why}; choose another name")));
        }
        let relative = project.relative(&file).to_owned();
        let saved = SavedFile {
            project: served.name.clone(),
            spider: draft.name.clone(),
            file: relative.display().to_string(),
            version: reread.version,
            earlier: String::new(),
        };
        let unwritten = |cause| Error::Conflict(format!("cannot write {}: {cause}", saved.file));
        let (path, text, opened) = (file.clone(), source.clone(), replaces.clone());
        let new = aside(move || DraftFile::new(&path, &text, opened)).await;
        let new = new.map_err(unwritten)?;
        let written = if self.store.is_shared() {
            let (texts, name) = ((&*source, &*learned), draft.name.clone());
            let shared = self.share_saved(&mut known, &saved, texts, replaces.as_deref());
            let shared = shared.await;
            self.tell(News::Saved);
            shared?;
            aside(move || put_with_learned(new, &file, &name, &learned)).await
        } else {
            aside(move || new.put_in_place()).await
        };
        written.map_err(unwritten)?;
        drop(known);
        Ok(Saved {
            error: until_served(served, &draft.name, &relative, &source).await,
            version: saved.version,
            file: saved.file,
        })
    }

    async fn replaceable(
        &self,
        served: &Served,
        name: &str,
        version: &str,
    ) -> Result<(PathBuf, Option<String>)> {
        let (file, reading) = self.read_file(served, name).await?;
        let why = match &reading.lost[..] {
            _ if reading.version != version => "has changed since it was opened".into(),
            [] => return Ok((file, reading.class)),
            lost => format!("has what the editor would lose ({})", lost.join("; ")),
        };
        Err(Error::Conflict(format!(
            "the file of {name} {why}; save under another name"
        )))
    }

    async fn check_addresses(&self, draft: &Draft) -> Result<()> {
        let urls = draft.urls();
        let login = draft.login.as_ref().and_then(|it| Url::parse(&it.url).ok());
        if let Some(login) = login {
            // A password may be sent to any host that its spider names.
            let is_near = |url: &&Url| match url.domain() {
                Some(_) => fetch::same_site(url, &login),
                None => url.origin() == login.origin(),
            };
            if let Some(far) = urls.iter().find(|url| !is_near(url)) {
                return Err(Error::Forbidden(format!(
                    "{far} is not on the site of the login, whose password must reach no other"
                )));
            }
        }
        let hosts: HashSet<_> = urls.iter().filter_map(Url::host_str).collect();
        for host in hosts {
            let addresses = match fetch::evident(host) {
                Some(addresses) => addresses,
                None => {
                    let found = tokio::net::lookup_host((host, 0)).await;
                    let unknown = |why| Error::Invalid(format!("cannot look up {host}: {why}"));
                    found.map_err(unknown)?.map(|it| it.ip()).collect()
                }
            };
            // A host that is named is reached at any of its addresses, so each must pass.
            for address in addresses {
                let permitted = fetch::permitted(host, &[address], &self.allowed_addresses);
                permitted.map_err(|failure| refused(&failure.message))?;
            }
        }
        Ok(())
    }
}

async fn new_file(served: &Served, project: &Project, name: &str) -> Result<PathBuf> {
    let module = project.spiders_folder().join(naming::module_name(name));
    let file = module.with_extension("py");
    let in_the_way = [&file, &module, &Samples::file_for(&file, name)];
    let taken = (in_the_way
        .into_iter()
        .find(|it| it.symlink_metadata().is_ok()))
    .map(|path| format!("{} exists", project.relative(path).display()));
    let why = match taken {
        Some(why) => why,
        None if module.ends_with("settings") => "settings.py holds a project's settings".into(),
        None if served.listing().await.find(name).is_err() => return Ok(file),
        None => format!("the project has a spider named {name:?}"),
    };
    Err(Error::Conflict(format!("{why}; choose another name")))
}

/// Gives the reason if reload does not come to serve it.
pub async fn until_served(
    served: &Served,
    name: &str,
    file: &Path,
    source: &str,
) -> Option<String> {
    let deadline = tokio::time::Instant::now() + LOAD_LIMIT;
    loop {
        let listing = served.listing().await;
        let running = listing.find(name).ok();
        let running = running.and_then(|spider| spider.version.project.source(file));
        if running.is_some_and(|it| it == source) {
            return None;
        } else if tokio::time::Instant::now() > deadline {
            let error = listing.errors.iter().find(|error| error.file == file);
            return Some(error.map_or("it has not loaded yet".into(), |it| it.message.clone()));
        }
        tokio::time::sleep(LOOK_AGAIN).await;
    }
}
