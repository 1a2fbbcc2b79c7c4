//! The sample editor. The browser holds the draft and sends it with each call; the daemon keeps
//! only pages. Whatever reads a page runs off the daemon's thread.

mod draft_file;
mod files;
mod sharing;
mod viewer;

use std::path::PathBuf;
use std::sync::Arc;

use foldhash::HashSet;
use futures_util::future::join_all;
use serde::Serialize;
use tokio::sync::{Mutex, Semaphore};
use url::Url;

use super::preview::{aside, refused};
use super::{Error, Preview, Result, Served, Service};
use crate::crawl::{Page, Samples};
use crate::dom::Place;
use crate::learn::draft::{Draft, address};
use crate::learn::teach::{self, Edit, Row};
use crate::learn::{Given, Item, Sample, Source};
use crate::model::Object;
pub use files::Saved;

/// Each sample's own page, and a few more.
const MOST_TRIES: usize = 40;
const MOST_ITEMS: usize = 100;
const MOST_DOUBTS: usize = 3;
const MOST_SUGGESTIONS: usize = 4;

pub struct Editor {
    viewers: viewer::Viewers,
    /// Learning cannot be stopped, so it must not take every core.
    learning: Arc<Semaphore>,
    /// Held while a project's files are written.
    saving: Mutex<sharing::Known>,
}

impl Default for Editor {
    fn default() -> Editor {
        Editor {
            viewers: viewer::Viewers::default(),
            learning: Arc::new(Semaphore::new(2)),
            saving: Mutex::default(),
        }
    }
}

/// A draft, and the project that it is for.
pub struct Sitting {
    project: String,
    draft: Draft,
}

impl Sitting {
    pub fn new(project: String, mut draft: Draft) -> Result<Sitting> {
        draft.tidy().map_err(Error::Invalid)?;
        Ok(Sitting { project, draft })
    }
}

/// The samples after a change, and what they say of the page that is shown.
#[derive(Serialize)]
pub struct Taught {
    samples: Vec<Sample>,
    url: String,
    is_list: bool,
    fields: Vec<Row>,
}

/// What a draft gives on some pages.
#[derive(Default, Serialize)]
pub struct Tried {
    /// Why the samples teach nothing.
    error: Option<String>,
    pages: Vec<TriedPage>,
    /// Links that look like the samples' own.
    suggestions: Vec<Url>,
}

#[derive(Serialize)]
struct TriedPage {
    url: String,
    count: usize,
    /// The first of them.
    items: Vec<Object>,
    /// Why some of their values are null.
    doubts: Vec<String>,
    error: Option<String>,
}

/// What saving would write, or why it would not.
#[derive(Serialize)]
pub struct Review {
    source: Option<String>,
    error: Option<String>,
    /// The login's variable, and whether it is set.
    password: Option<(String, bool)>,
}

impl Service {
    fn sitting_in(&self, sitting: &Sitting) -> Result<&Served> {
        Ok(self.among(Some(&sitting.project))?[0])
    }

    async fn think<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> std::result::Result<T, String> + Send + 'static,
    ) -> Result<T> {
        let turn = self.editor.learning.clone().acquire_owned().await;
        let done = aside(move || {
            let _turn = turn;
            work()
        });
        done.await.map_err(Error::Invalid)
    }

    async fn source_of(&self, draft: &Draft, class: Option<String>) -> Result<String> {
        let draft = draft.clone();
        self.think(move || draft.source(class.as_deref())).await
    }

    /// Learns `samples`, which are the draft's or made from them. Adds their pages to `seen`.
    async fn learned(
        &self,
        served: &Served,
        draft: &Draft,
        samples: Vec<Sample>,
        seen: Option<&mut Vec<Arc<Page>>>,
    ) -> Result<Samples> {
        let mut pages = Vec::new();
        for sample in &samples {
            let page = self.page_for(served, draft, &sample.url, false).await;
            pages.push(page.map_err(|why| why.to_string()));
        }
        if let Some(seen) = seen {
            seen.extend(pages.iter().flatten().cloned());
        }
        self.think(move || {
            let samples = Samples::new(samples, PathBuf::new())?;
            samples.learn(&pages).map(|()| samples)
        })
        .await
    }

    /// A page to click on, fetched with the draft's login and browser.
    pub async fn draft_page(&self, sitting: Sitting, url: &str, fresh: bool) -> Result<Preview> {
        let url = address(url).map_err(Error::Invalid)?;
        let served = self.sitting_in(&sitting)?;
        let page = self.page_for(served, &sitting.draft, url.as_str(), fresh);
        self.preview_fetched(page.await?).await
    }

    /// Makes a change on the previewed `page`, which was asked for as `url`. If that is no sample
    /// yet, the values are those of its item number `item`.
    pub async fn teach(
        &self,
        sitting: Sitting,
        (page, url): (&str, &str),
        item: usize,
        edit: Option<Edit>,
    ) -> Result<Taught> {
        let url: String = address(url).map_err(Error::Invalid)?.into();
        let (served, page) = (self.sitting_in(&sitting)?, self.previewed(page)?);
        let mut samples = sitting.draft.samples.clone();
        let mut taught = None;
        if !samples.is_empty() && !samples.iter().any(|it| it.url == url) {
            let untreated = teach::untreated(&samples);
            let learned = self.learned(served, &sitting.draft, untreated, None);
            taught = learned.await.ok();
        }
        self.think(move || {
            let join = |href: &str| page.join(href).ok().map(String::from);
            let source = Source {
                document: page.document()?,
                url: page.url.as_str(),
                join: &join,
            };
            let items = taught.as_ref().and_then(|it| it.extract(&page).ok());
            let items = items.unwrap_or_default();
            let own = |samples: &[Sample]| {
                let own = samples.iter().find(|it| it.url == url).cloned();
                own.unwrap_or_else(|| teach::adopt(samples, &url, &items, item))
            };
            if let Some(edit) = edit {
                let sample = own(&samples);
                teach::apply(edit, &mut samples, &sample, source)?;
            }
            let sample = own(&samples);
            Ok(Taught {
                fields: teach::rows(&samples, &sample, source),
                is_list: matches!(sample.given, Given::Records(_)),
                url: sample.url,
                samples,
            })
        })
        .await
    }

    /// The items that the draft gives on these pages.
    pub async fn try_draft(&self, sitting: Sitting, urls: Vec<String>) -> Result<Tried> {
        let (served, draft) = (self.sitting_in(&sitting)?, &sitting.draft);
        if urls.len() > MOST_TRIES {
            let why = format!("the editor tries at most {MOST_TRIES} pages at once");
            return Err(Error::Invalid(why));
        }
        let mut seen = Vec::new();
        let learned = self.learned(served, draft, draft.samples.clone(), Some(&mut seen));
        let samples = match learned.await {
            Ok(samples) => samples,
            Err(why) => {
                let error = Some(why.to_string());
                return Ok(Tried {
                    error,
                    ..Tried::default()
                });
            }
        };
        let fetch = |url: String| async move {
            let url = address(&url).map_err(Error::Invalid)?;
            self.page_for(served, draft, url.as_str(), false).await
        };
        let wanted = urls.iter().chain(draft.start_urls.first()).cloned();
        let pages = join_all(wanted.map(fetch).collect::<Vec<_>>()).await;
        seen.extend(pages.iter().flatten().cloned());
        self.think(move || {
            let suggestions = suggestions(&samples.all, &seen, &urls);
            let tried = urls.into_iter().zip(pages).map(|(url, page)| {
                let page = page.map_err(|why| why.to_string());
                let items = page.and_then(|page| match page.response.status {
                    status @ 400.. => Err(format!("the status is {status}")),
                    _ => samples.extract(&page),
                });
                let error = items.as_ref().err().cloned();
                let items = items.unwrap_or_default();
                TriedPage {
                    url,
                    count: items.len(),
                    doubts: doubts(&items),
                    items: (items.into_iter().take(MOST_ITEMS).map(|it| it.values)).collect(),
                    error,
                }
            });
            Ok(Tried {
                error: None,
                pages: tried.collect(),
                suggestions,
            })
        })
        .await
    }

    pub async fn review_draft(&self, sitting: Sitting) -> Result<Review> {
        let (served, draft) = (self.sitting_in(&sitting)?, &sitting.draft);
        let password = draft.login.as_ref().map(|it| self.password_of(served, it));
        let source = self.source_of(draft, None).await;
        Ok(Review {
            error: source.as_ref().err().map(Error::to_string),
            source: source.ok(),
            password: password.transpose()?,
        })
    }
}

fn doubts(items: &[Item]) -> Vec<String> {
    let mut said = HashSet::default();
    let all = items.iter().flat_map(|item| &item.doubts);
    let distinct = all.filter(|why| said.insert(*why));
    distinct.take(MOST_DOUBTS).cloned().collect()
}

/// The pages' links whose paths are most like the first sample's.
fn suggestions(samples: &[Sample], pages: &[Arc<Page>], tried: &[String]) -> Vec<Url> {
    let Some(model) = samples.first().and_then(|it| Url::parse(&it.url).ok()) else {
        return Vec::new();
    };
    let known = samples.iter().map(|it| &it.url).chain(tried);
    let mut known: HashSet<_> = known.filter_map(|url| Url::parse(url).ok()).collect();
    let mut found = Vec::new();
    for page in pages {
        let Ok(document) = page.document() else {
            continue;
        };
        let anchors = Place::root(document)
            .subtree()
            .filter(|it| it.name() == "a");
        for mut url in anchors.filter_map(|it| page.link(&it.attribute("href")?)) {
            url.set_fragment(None);
            if url.origin() == model.origin() && known.insert(url.clone()) {
                found.push(url);
            }
        }
    }
    found.sort_by_cached_key(|url| {
        let (own, other) = (model.path().split('/'), url.path().split('/'));
        let levels = own.clone().count().abs_diff(other.clone().count());
        let common = own.zip(other).take_while(|(a, b)| a == b).count();
        (levels, std::cmp::Reverse(common))
    });
    found.truncate(MOST_SUGGESTIONS);
    found
}
