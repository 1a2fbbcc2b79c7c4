//! Fetches a page for a person to look at, and keeps it a while so that it can be queried.
//!
//! The page, its styles and its images all come through the engine's address rules. The browser is
//! given a list of nodes that names no URL, each with its number in our own tree.

mod outline;
mod visitor;

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use serde::Serialize;
use tokio::sync::Semaphore;
use tokio::task::spawn_blocking;
use url::Url;

use super::{Error, Result, Service};
use crate::crawl::Page;
use crate::dom::{Place, Query};
use crate::fetch::{Clients, Fetcher};
use crate::model::{FailureKind, Hosts, Settings, parse_url};
use outline::Outline;
use visitor::Visitor;

const PAGES_KEPT: usize = 16;
const MOST_MATCHES: usize = 1000;
const LONGEST_MATCH: usize = 500;

pub struct Previews {
    clients: Arc<Clients>,
    /// By id, the oldest first.
    pages: Mutex<VecDeque<(String, Arc<Page>)>>,
    /// A query cannot be stopped, so slow ones must not take every core.
    queries: Arc<Semaphore>,
}

impl Default for Previews {
    fn default() -> Previews {
        Previews {
            clients: Arc::default(),
            pages: Mutex::default(),
            queries: Arc::new(Semaphore::new(2)),
        }
    }
}

#[derive(Serialize)]
pub struct Preview {
    pub id: String,
    /// After redirects.
    pub url: Url,
    pub status: u16,
    #[serde(flatten)]
    outline: Outline,
}

#[derive(Serialize)]
pub struct Matches {
    count: usize,
    /// The first of them.
    matches: Vec<Match>,
}

#[derive(Serialize)]
struct Match {
    /// The number of the element or text, or of an attribute's element. A computed value has none.
    node: Option<usize>,
    /// The start of what `get()` gives.
    text: String,
}

impl Service {
    /// Fetches `url` with a spider's settings and the hosts that it names. With no spider, the
    /// address must be public or allowed by the operator.
    pub async fn preview(
        &self,
        url: Url,
        project: Option<&str>,
        spider: Option<&str>,
    ) -> Result<Preview> {
        let _permit = self.admit_call()?;
        let (mut settings, mut named) = (Settings::default(), Hosts::default());
        if let Some(name) = spider {
            let (_, spider) = self.spider_named(project, name).await?;
            if !spider.is_scrapy() {
                settings = settings.with(&spider.settings).map_err(Error::Invalid)?;
            }
            named = Hosts::from_domains(&spider.allowed_domains).map_err(Error::Invalid)?;
            let urls = spider
                .named_urls
                .iter()
                .filter_map(|url| parse_url(url).ok());
            urls.for_each(|url| named.add_origin(&url));
        }
        let (clients, allowed) = (
            self.previews.clients.clone(),
            self.allowed_addresses.clone(),
        );
        let visitor = Visitor::new(Fetcher::new(clients, settings.into(), named, allowed), url);
        let page = visitor.page().await.map_err(|failure| match failure.kind {
            FailureKind::Address if spider.is_none() => refused(&failure.message),
            FailureKind::Address => Error::Forbidden(failure.message),
            _ => Error::Invalid(format!("the page could not be fetched: {failure}")),
        })?;
        self.present(page.into(), &visitor).await
    }

    /// Shows a page that was fetched some other way. Its styles and images get no cookies.
    pub(super) async fn preview_fetched(&self, page: Arc<Page>) -> Result<Preview> {
        let fetcher = Fetcher::new(
            self.previews.clients.clone(),
            Settings::default().into(),
            Hosts::default(),
            self.allowed_addresses.clone(),
        );
        let visitor = Visitor::new(fetcher, Url::clone(&page.url));
        self.present(page, &visitor).await
    }

    async fn present(&self, page: Arc<Page>, visitor: &Visitor) -> Result<Preview> {
        let read = page.clone();
        let mut outline = aside(move || Outline::of(&read))
            .await
            .map_err(Error::Invalid)?;
        outline.dress(visitor).await;
        Ok(Preview {
            url: Url::clone(&page.url),
            status: page.response.status,
            id: self.previews.keep(page),
            outline,
        })
    }

    /// The page of a recent preview.
    pub fn previewed(&self, id: &str) -> Result<Arc<Page>> {
        let pages = self.previews.pages.lock().expect("no holder panics");
        let found = pages
            .iter()
            .find(|kept| kept.0 == id)
            .map(|kept| kept.1.clone());
        found.ok_or_else(|| Error::NotFound("that page is no longer kept; fetch it again".into()))
    }

    /// What a spider would get from this query on a previewed page.
    pub async fn matches(&self, id: &str, query: Query) -> Result<Matches> {
        let page = self.previewed(id)?;
        let turn = self.previews.queries.clone().acquire_owned().await;
        let found = aside(move || {
            let _turn = turn;
            let root = Place::root(page.document()?);
            let selected = root.select(&query).map_err(|cause| cause.to_string())?;
            let first = selected.iter().take(MOST_MATCHES).map(|(place, value)| {
                let text = value.clone().unwrap_or_else(|| place.markup());
                Match {
                    node: (value.is_none() || *place != root).then(|| place.range().start),
                    text: text.chars().take(LONGEST_MATCH).collect(),
                }
            });
            std::result::Result::<_, String>::Ok(Matches {
                count: selected.len(),
                matches: first.collect(),
            })
        });
        found.await.map_err(Error::Invalid)
    }
}

impl Previews {
    fn keep(&self, page: Arc<Page>) -> String {
        let id = uuid::Uuid::now_v7().to_string();
        let mut pages = self.pages.lock().expect("no holder panics");
        if pages.len() == PAGES_KEPT {
            pages.pop_front();
        }
        pages.push_back((id.clone(), page));
        id
    }
}

/// The engine's own words also offer `allowed_domains`, which here there is no spider to have.
pub(super) fn refused(message: &str) -> Error {
    let remedy = ", and the spider does not name this host and port; add it to allowed_domains, or";
    Error::Forbidden(message.replace(remedy, "; to open it here,"))
}

pub(super) async fn aside<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    super::jobs::joined(spawn_blocking(work)).await
}
