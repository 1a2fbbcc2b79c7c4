//! Reads one page: its rule's item, the links that the rules follow, and then its callback.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use serde::Serialize;
use url::Url;

use super::links::{Fate, KnownLinks};
use super::{Hooks, Outlet, Page, Reading, Sampling, Shape, Spider, feeds};
use crate::dom::{Pattern, Query, QueryError};
use crate::model::{Browser, Callback, CrawlError, Hosts, Level, Request};

/// Files that a rule for "every link" leaves alone, since nothing would read them.
const MEDIA: &[&str] = &[
    "7z", "apk", "avi", "avif", "bin", "bmp", "bz2", "css", "deb", "dmg", "doc", "docx", "epub",
    "exe", "flac", "gif", "gz", "ico", "iso", "jar", "jpeg", "jpg", "js", "m4a", "mkv", "mov",
    "mp3", "mp4", "msi", "odt", "ogg", "pdf", "png", "ppt", "pptx", "rar", "rpm", "svg", "tar",
    "tgz", "tif", "tiff", "wav", "webm", "webp", "woff", "woff2", "xls", "xlsx", "xz", "zip",
];

/// The query of a `Follow` that was given none.
const EVERY_LINK: &str = "a[href], area[href]";

/// A larger page's tree could take the time or memory for which a page must be blamed.
const LARGEST_PREPARED: usize = 1 << 20;

/// A `Follow`.
#[derive(Clone)]
pub struct Rule {
    pub links: Arc<Query>,
    pub skips_media: bool,
    pub allow: Arc<[Pattern]>,
    pub deny: Arc<[Pattern]>,
    pub allow_domains: Hosts,
    pub deny_domains: Hosts,
    pub respect_nofollow: bool,
    pub priority: i32,
    pub browser: Option<Arc<Browser>>,
    pub extraction: Option<Extraction>,
    pub has_callback: bool,
    /// The names of its item and its callback.
    pub handling: String,
    /// Whether the rules apply to the pages that this one leads to.
    pub follow: bool,
}

#[derive(Clone)]
pub enum Extraction {
    Native(Arc<Shape>),
    /// A sample spider's one rule, which has its start pages too.
    Learned(Arc<Sampling>),
    /// A field needs the spider's language.
    Hosted,
}

impl Rule {
    fn admits(&self, url: &Url) -> Result<bool, QueryError> {
        let any = |patterns: &[Pattern]| {
            patterns.iter().try_fold(false, |found, next| {
                Ok(found || next.is_match(url.as_str())?)
            })
        };
        Ok(
            (self.allow_domains.is_empty() || self.allow_domains.contains(url))
                && !self.deny_domains.contains(url)
                && !(self.skips_media && is_media(url))
                && (self.allow.is_empty() || any(&self.allow)?)
                && !any(&self.deny)?,
        )
    }

    pub(super) fn is_learned(&self) -> bool {
        matches!(self.extraction, Some(Extraction::Learned(_)))
    }

    /// Makes the request one for a page of this rule, which is the one at `position`.
    pub(super) fn claim(&self, position: u32, request: &mut Request) {
        request.callback = Callback::Rule(position);
        if let Some(browser) = &self.browser {
            (request.details_mut().browser).get_or_insert_with(|| browser.clone());
        }
    }

    fn reads_pages(&self) -> bool {
        self.has_callback || self.extraction.is_some()
    }
}

fn is_media(url: &Url) -> bool {
    let extension = url.path().rsplit_once('.').map_or("", |parts| parts.1);
    MEDIA
        .iter()
        .any(|media| media.eq_ignore_ascii_case(extension))
}

/// The rule that would lead to a URL, judged without the page that links to it: one whose `allow`
/// names the URL, else one that reads pages, else any that admits it.
pub(super) fn leading_to(rules: &[Rule], url: &Url) -> Option<u32> {
    let admitting = (0..)
        .zip(rules)
        .filter(|(_, rule)| rule.admits(url).unwrap_or(false));
    let best = admitting.min_by_key(|(_, rule)| (rule.allow.is_empty(), !rule.reads_pages()));
    best.map(|(at, _)| at)
}

/// The request for a page that a sitemap lists. It belongs to a rule that can choose it by its URL,
/// and is otherwise a start page.
pub(super) fn for_listed(rules: &[Rule], url: Url) -> Request {
    let mut request = Request::get(url);
    if rules.first().is_some_and(Rule::is_learned) {
        return request;
    }
    let admitting = (0..)
        .zip(rules)
        .filter(|(_, rule)| rule.admits(&request.url).unwrap_or(false));
    let (by_url, by_place): (Vec<_>, Vec<_>) = admitting.partition(|(_, rule)| {
        !rule.allow.is_empty() || (rule.links.source() == EVERY_LINK && rule.reads_pages())
    });
    if let Some((at, rule)) = by_url.iter().min_by_key(|(_, rule)| rule.allow.is_empty()) {
        rule.claim(*at, &mut request);
    } else if by_place.iter().any(|(_, rule)| rule.reads_pages()) {
        // Such a rule must still get the page when it finds a link to it.
        request.details_mut().taskid = Some(format!("listed {}", request.url));
    }
    request
}

/// What a crawl needs on the main thread to read its pages.
pub(super) struct Reader {
    pub spider: Arc<dyn Spider>,
    pub rules: Arc<[Rule]>,
    pub parses: bool,
    pub handled_statuses: Vec<u16>,
    pub hooks: Hooks,
    pub max_response_size: u64,
    pub known_links: Arc<KnownLinks>,
    /// Whether the tree of the last page was asked for.
    pub wants_trees: AtomicBool,
}

impl Reader {
    pub fn handles(&self, request: &Request, status: u16) -> bool {
        self.handled_statuses.contains(&status)
            || request.details().handled_statuses.contains(&status)
    }

    /// Builds the page's tree on this thread, if the main one is likely to want it.
    pub fn prepare(&self, page: &Page) {
        if self.wants_trees.load(Relaxed) && page.response.body.len() <= LARGEST_PREPARED {
            // The main thread would meet the same panic, at the cost of this page alone.
            let _ = catch_unwind(AssertUnwindSafe(|| page.document().is_ok()));
        }
    }

    pub fn read(&self, page: Arc<Page>, mut outlet: Outlet) {
        if page.request.callback.is_sitemap() {
            return feeds::read_sitemap(self, &page, outlet);
        }
        let was_prepared = page.has_tree();
        match self.apply_rules(&page, &mut outlet) {
            Ok(Reading {
                links,
                extract: None,
                callback: false,
            }) if links.is_empty() => outlet.finish(None),
            Ok(reading) => self.spider.clone().parse(page.clone(), reading, outlet),
            Err(cause) => outlet.finish(Some(CrawlError::new("rules", cause))),
        }
        if !was_prepared {
            self.wants_trees.store(page.has_tree(), Relaxed);
        }
    }

    fn apply_rules(&self, page: &Arc<Page>, outlet: &mut Outlet) -> Result<Reading, String> {
        let (at, rule) = match page.request.callback {
            Callback::Rule(at) => (
                at as usize,
                Some(
                    self.rules
                        .get(at as usize)
                        .ok_or("the rule that led here is gone")?,
                ),
            ),
            Callback::Default if !self.rules.is_empty() => {
                (0, self.rules.first().filter(|rule| rule.is_learned()))
            }
            _ => {
                return Ok(Reading {
                    callback: true,
                    ..Reading::default()
                });
            }
        };
        let callback = rule
            .filter(|rule| rule.reads_pages())
            .map_or(self.parses, |rule| rule.has_callback);
        let mut reading = Reading {
            callback,
            ..Reading::default()
        };
        let status = page.response.status;
        if status >= 400 && !self.handles(&page.request, status) {
            // With no callback to deal with it, the page is as lost as one that never came.
            if status >= 500 && !callback {
                return Err(format!("the server answered with status {status}"));
            }
            // An error page would give an item of nulls, or of wrong values.
            let message = format_args!("status {status}: rules were not applied to {}", page.url);
            outlet.context().log.write(Level::Warning, message);
            return Ok(reading);
        }
        if rule.is_none_or(|rule| rule.follow) {
            reading.links = self.follow(page, outlet)?;
        }
        if !self.hooks.outputs {
            reading
                .links
                .drain(..)
                .for_each(|request| outlet.request(request));
        }
        match rule.and_then(|rule| rule.extraction.as_ref()) {
            None => {}
            // A `parse` of its own extracts for itself.
            Some(Extraction::Learned(_)) if callback || !page.is_markup() => {}
            Some(Extraction::Learned(sampling)) if !self.hooks.outputs => {
                for (item, reason) in sampling.items(page)? {
                    (item.doubts.iter())
                        .for_each(|why| outlet.error(CrawlError::new("field", why)));
                    give(&item.values, reason, outlet)?;
                }
            }
            Some(_) if !page.is_markup() => {
                return Err("the page is neither HTML nor XML, so it has no fields".into());
            }
            Some(Extraction::Native(shape)) if !self.hooks.outputs => extract(shape, page, outlet)?,
            Some(_) => reading.extract = Some(at),
        }
        Ok(reading)
    }

    fn follow(&self, page: &Arc<Page>, outlet: &mut Outlet) -> Result<Vec<Request>, String> {
        let document = page.document()?;
        let mut requests = Vec::new();
        for (at, rule) in (0..).zip(self.rules.iter()) {
            // A hook is to see each page's links, and may turn one down on this page alone.
            let remembers = !self.hooks.outputs;
            let is_last = at as usize + 1 == self.rules.len();
            for link in rule
                .links
                .links(document)
                .map_err(|cause| cause.to_string())?
            {
                let (href, links) = (&*link.href, &mut outlet.links);
                if rule.respect_nofollow && link.nofollow {
                    continue;
                }
                if links.is_taken(href) {
                    outlet.repeated_link();
                    continue;
                }
                if let Some(fate) = links.recall(Some(at), page, href) {
                    if fate == Fate::Queued {
                        // Only a later rule would not know it.
                        if !is_last {
                            links.take(href);
                        }
                        outlet.repeated_link();
                    }
                    continue;
                }
                let Some(mut url) = page.link(href) else {
                    links.take(href);
                    outlet.invalid_link();
                    continue;
                };
                url.set_fragment(None);
                let admits = rule.admits(&url).map_err(|cause| cause.to_string())?;
                if remembers || !admits {
                    links.note(Some(at), page, href, admits.then_some(&url));
                }
                if admits {
                    links.take(href);
                    let mut request = Request::get(url);
                    request.priority = rule.priority;
                    rule.claim(at, &mut request);
                    requests.push(request);
                }
            }
        }
        Ok(requests)
    }
}

fn extract(shape: &Shape, page: &Page, outlet: &mut Outlet) -> Result<(), String> {
    let document = page.document()?;
    let item = shape.extract(|query, all| match all {
        true => query.all(document),
        false => Ok(query.first(document)?.into_iter().collect()),
    });
    let item = item.map_err(|cause| cause.to_string())?;
    for problem in &item.problems {
        outlet.error(CrawlError::new("field", problem));
    }
    give(&item, item.lack(), outlet)
}

/// Hands an item to the crawl, or else the reason to drop it.
fn give(item: &impl Serialize, reason: Option<String>, outlet: &mut Outlet) -> Result<(), String> {
    let json = serde_json::to_vec(item).map_err(|cause| cause.to_string())?;
    match reason {
        None => outlet.item(json),
        Some(reason) => outlet.dropped(reason, || json),
    }
    Ok(())
}
