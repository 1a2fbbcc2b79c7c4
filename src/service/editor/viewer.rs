//! The editor's own worker, which holds none of a project's files.
//!
//! It fetches a page as a spider would, logged in and rendered. Its spider names no host, so every
//! address must be public or allowed. It also reads a spider's source, without running it.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};

use base64::prelude::{BASE64_STANDARD, Engine};
use foldhash::HashMap;
use http::HeaderValue;
use http::header::CONTENT_TYPE;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::aside;
use crate::crawl::{Cause, Mode, Page, Plan, Probe, Project, stored_page};
use crate::learn::draft::{Account, Draft};
use crate::model::{Request, Response, SpiderKind, parse_url};
use crate::service::version::Version;
use crate::service::{Error, Result, Served, Service, Ties, recovery};
use crate::worker::messages::Answer;

const FILE: &str = "_viewer.py";
const SOURCE: &str =
    "import netweir._editing\nclass Viewer(netweir._editing.Viewer): name = 'editor'";

const PATIENCE: Duration = Duration::from_secs(60);
/// How long the worker, with its session and its browser, outlasts its last call.
const LINGER: Duration = Duration::from_secs(10 * 60);

/// Each click learns again from every sample's page, which the site should not feel.
const KEPT_FOR: Duration = Duration::from_secs(30 * 60);
const PAGES_KEPT: usize = 64;
const BYTES_KEPT: usize = 64 << 20;

#[derive(Default)]
pub struct Viewers {
    /// By project, since each has its own interpreter.
    versions: tokio::sync::Mutex<HashMap<String, Weak<Version>>>,
    /// By how each was fetched, the oldest first.
    pages: Mutex<VecDeque<(String, Instant, Arc<Page>)>>,
}

#[derive(Deserialize)]
struct Reply<T> {
    items: Vec<T>,
}

#[derive(Deserialize)]
struct Fetched {
    url: String,
    status: u16,
    media: Option<String>,
    body: String,
}

impl Service {
    async fn viewer(&self, served: &Served) -> Result<Arc<Version>> {
        let mut versions = self.editor.viewers.versions.lock().await;
        let version = match versions.get(&served.name).and_then(Weak::upgrade) {
            Some(version) => version,
            None => {
                let root = std::path::absolute(&self.folder).unwrap_or_default();
                let folder = root.join("editor");
                let mut project = Project::around(&folder.join(FILE));
                project.sources = vec![(folder.join(FILE), SOURCE.into())];
                (project.root, project.folder, project.scrapy_settings) = (root, folder, None);
                let mut launcher = self.launcher(&served.name);
                (launcher.preload, launcher.realtime_workers) = (Vec::new(), Some(1));
                let version = Version::start(&Arc::new(launcher), project).await;
                version.map_err(Error::Unavailable)?
            }
        };
        versions.insert(served.name.clone(), Arc::downgrade(&version));
        let held = version.clone();
        tokio::spawn(self.closed.clone().run_until_cancelled_owned(async move {
            tokio::time::sleep(LINGER).await;
            drop(held);
        }));
        Ok(version)
    }

    /// The one item that the worker gives for a page or, with none, for its arguments.
    pub(super) async fn ask_viewer<T: DeserializeOwned + Send + 'static>(
        &self,
        served: &Served,
        request: Option<Request>,
        args: Value,
    ) -> Result<T> {
        let _permit = self.admit_call()?;
        let version = self.viewer(served).await?;
        let probe = Probe {
            start: request.is_none(),
            request,
            depth: 1,
            timeout: PATIENCE,
            ..Probe::default()
        };
        let plan = Plan {
            spider: "editor".into(),
            file: version.project.folder.join(FILE),
            kind: SpiderKind::Netweir,
            args: args.as_object().cloned().unwrap_or_default(),
            settings: Default::default(),
            trusted: false,
            allowed_addresses: self.allowed_addresses.clone(),
            start_urls: None,
            mode: Mode::Probe(probe.into()),
        };
        let ending = recovery::answer(&version, plan, Ties::default()).await?;
        let Answer { body, fault, .. } = ending.map_err(|late| Error::Invalid(late.message))?;
        let reply = aside(move || serde_json::from_slice::<Reply<T>>(&body)).await;
        // A crawl that fetches no page ends in a fault, whatever it gave.
        let item = reply.map(|reply| reply.items.into_iter().next());
        match (item, fault) {
            (Ok(Some(item)), _) => Ok(item),
            (Err(cause), _) => Err(Error::Invalid(cause.to_string())),
            (_, Some(fault)) if fault.cause == Cause::Address => {
                Err(super::refused(&fault.message))
            }
            (_, Some(fault)) => Err(Error::Invalid(fault.message)),
            (_, None) => Err(Error::Invalid("the page was not fetched".into())),
        }
    }

    /// The name of the login's variable, and whether spiders would find a password in it.
    pub(super) fn password_of(&self, served: &Served, login: &Account) -> Result<(String, bool)> {
        let name = login.variable().map_err(Error::Invalid)?;
        let given = self.launcher(&served.name).environment;
        let given = given.into_iter().rfind(|it| it.0 == name).map(|it| it.1);
        let value = given.or_else(|| std::env::var(&name).ok());
        Ok((name, value.is_some_and(|it| !it.is_empty())))
    }

    /// The variable of the draft's login, which must be set.
    pub(super) fn variable_of(&self, served: &Served, draft: &Draft) -> Result<Option<String>> {
        let Some(login) = &draft.login else {
            return Ok(None);
        };
        match self.password_of(served, login)? {
            (name, true) => Ok(Some(name)),
            (name, false) => Err(Error::Invalid(format!(
                "the login needs its password; start the service with that in the variable {name}"
            ))),
        }
    }

    /// The page as the draft's spider would get it. Unless `fresh`, it may be one from a while ago.
    pub(super) async fn page_for(
        &self,
        served: &Served,
        draft: &Draft,
        url: &str,
        fresh: bool,
    ) -> Result<Arc<Page>> {
        let own = draft.samples.iter().find(|sample| sample.url == url);
        if let Some(stored) = own.and_then(stored_page) {
            return stored.map_err(Error::Invalid);
        }
        let variable = self.variable_of(served, draft)?;
        let args = json!({"account": draft.login, "variable": variable, "renders": draft.browser});
        let key = format!("{url} {args}");
        let kept = || self.editor.viewers.pages.lock().expect("no holder panics");
        kept().retain(|it| it.1.elapsed() < KEPT_FOR && !(fresh && it.0 == key));
        let known = kept().iter().find(|it| it.0 == key).map(|it| it.2.clone());
        if let Some(page) = known {
            return Ok(page);
        }
        let request = Request::get(parse_url(url).map_err(Error::Invalid)?);
        let fetched: Fetched = self.ask_viewer(served, Some(request), args).await?;
        let page = aside(move || fetched.page()).await;
        let page = Arc::new(page.map_err(Error::Invalid)?);
        let mut pages = kept();
        pages.push_back((key, Instant::now(), page.clone()));
        while pages.len() > PAGES_KEPT
            || (pages.iter().map(|it| it.2.response.body.len())).sum::<usize>() > BYTES_KEPT
        {
            pages.pop_front();
        }
        Ok(page)
    }
}

impl Fetched {
    fn page(self) -> std::result::Result<Page, String> {
        let body = BASE64_STANDARD.decode(self.body);
        let mut response = Response {
            status: self.status,
            body: body.map_err(|cause| cause.to_string())?.into(),
            ..Response::default()
        };
        if let Some(media) = self.media.and_then(|it| HeaderValue::try_from(it).ok()) {
            response.headers.insert(CONTENT_TYPE, media);
        }
        Ok(Page::new(Request::get(parse_url(&self.url)?), response))
    }
}
