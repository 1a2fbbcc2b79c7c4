//! Turns a sitemap into requests, for its pages and for the sitemaps that it lists.

use std::sync::Arc;

use url::Url;

use super::entries::{Entries, SitemapEntry};
use super::{Flaw, excerpt, unzipped};
use crate::crawl::rules::{self, Reader};
use crate::crawl::{Outlet, Page, Rule};
use crate::dom::{Pattern, QueryError};
use crate::model::{Callback, CrawlError, Level, Request, joinable};

type Filter = Box<dyn Fn(Vec<SitemapEntry>) -> Result<Vec<SitemapEntry>, CrawlError> + Send>;

/// What a spider wants from its sitemaps.
#[derive(Default)]
pub struct Sitemaps {
    /// The first that matches a page's URL gives its callback. With none, every page is wanted.
    pub rules: Vec<(Pattern, Callback)>,
    /// Which of an index's sitemaps are read. With none, all are.
    pub follow: Vec<Pattern>,
    pub alternates: bool,
    /// Chooses among the entries of one sitemap.
    pub filter: Option<Filter>,
}

impl Sitemaps {
    /// Where a listed page goes, if it is wanted.
    pub fn callback_for(&self, url: &Url) -> Result<Option<Callback>, QueryError> {
        for (pattern, callback) in &self.rules {
            if matches(pattern, url)? {
                return Ok(Some(callback.clone()));
            }
        }
        Ok(self.rules.is_empty().then_some(Callback::Default))
    }
}

/// Patterns are written with the site's own letters as often as with their escapes.
fn matches(pattern: &Pattern, url: &Url) -> Result<bool, QueryError> {
    let plain = percent_encoding::percent_decode_str(url.as_str()).decode_utf8_lossy();
    Ok(pattern.is_match(url.as_str())? || (plain != url.as_str() && pattern.is_match(&plain)?))
}

struct Reading {
    url: Arc<Url>,
    from_robots: bool,
    entries: Entries,
    /// What the filter let through, followed by the flaws met on the way.
    chosen: Option<std::vec::IntoIter<Result<SitemapEntry, Flaw>>>,
    wanted: Sitemaps,
    rules: Arc<[Rule]>,
    listed: u64,
    taken: u64,
}

fn error(message: impl Into<String>) -> CrawlError {
    CrawlError::new("sitemap", message)
}

pub fn read(reader: &Reader, page: &Page, outlet: Outlet) {
    match Reading::new(reader, page) {
        Ok(reading) => reading.go_on(outlet),
        Err(error) => outlet.finish(Some(error)),
    }
}

impl Reading {
    fn new(reader: &Reader, page: &Page) -> Result<Reading, CrawlError> {
        let status = page.response.status;
        if status >= 300 {
            return Err(error(format!("the sitemap has status {status}")));
        }
        let wanted = reader.spider.sitemaps()?;
        let opened = unzipped(page, reader.max_response_size).map_err(error)?;
        let detailed = wanted.filter.is_some();
        let mut entries = Entries::new(opened.as_ref().unwrap_or(page), detailed).map_err(error)?;
        let from_robots = entries.is_robots();
        let mut chosen = None;
        if let Some(filter) = wanted.filter.as_ref().filter(|_| !from_robots) {
            let (sound, flaws): (Vec<_>, Vec<_>) = entries.by_ref().partition(Result::is_ok);
            let kept = filter(sound.into_iter().flatten().collect())?;
            chosen = Some(Vec::from_iter(kept.into_iter().map(Ok).chain(flaws)).into_iter());
        }
        Ok(Reading {
            url: page.url.clone(),
            from_robots,
            entries,
            chosen,
            wanted,
            rules: reader.rules.clone(),
            listed: 0,
            taken: 0,
        })
    }

    fn go_on(mut self, mut outlet: Outlet) {
        while let Some(entry) = match &mut self.chosen {
            Some(chosen) => chosen.next(),
            None => self.entries.next(),
        } {
            match entry {
                Ok(entry) => self.take(&entry, &mut outlet),
                Err(Flaw::Entry(message)) => outlet.error(error(message)),
                Err(Flaw::Fatal(message)) => return outlet.finish(Some(error(message))),
            }
            if outlet.is_full() {
                return outlet.pause(move |outlet| self.go_on(outlet));
            }
        }
        let (url, listed, taken) = (&self.url, self.listed, self.taken);
        let message =
            format_args!("sitemap {url} lists {listed} URLs, of which {taken} are wanted");
        let level = if listed == 0 {
            Level::Warning
        } else {
            Level::Info
        };
        outlet.context().log.write(level, message);
        outlet.finish(None);
    }

    fn take(&mut self, entry: &SitemapEntry, outlet: &mut Outlet) {
        let alternates = entry.alternates.iter().filter(|_| self.wanted.alternates);
        for loc in std::iter::once(&entry.loc).chain(alternates) {
            self.listed += 1;
            let request = self.resolve(loc).and_then(|url| {
                let request = self.request(url, entry.is_sitemap);
                request.map_err(|cause| cause.to_string())
            });
            match request {
                Ok(None) => {}
                Ok(Some(request)) => {
                    self.taken += 1;
                    outlet.request(request);
                }
                Err(problem) => {
                    let line = self.entries.line_at(entry.offset);
                    outlet.error(error(format!("line {line}: {problem}")));
                }
            }
        }
    }

    fn resolve(&self, loc: &str) -> Result<Url, String> {
        match self.url.join(joinable(loc)) {
            _ if loc.is_empty() => Err("the entry has no <loc>".to_owned()),
            Ok(url) if matches!(url.scheme(), "http" | "https") => Ok(url),
            Ok(_) => Err(format!("{} is no http or https URL", excerpt(loc))),
            Err(cause) => Err(format!("{} is no URL: {cause}", excerpt(loc))),
        }
    }

    fn request(&self, url: Url, is_sitemap: bool) -> Result<Option<Request>, QueryError> {
        let callback = if is_sitemap {
            let mut follows = self.from_robots || self.wanted.follow.is_empty();
            for pattern in &self.wanted.follow {
                follows = follows || matches(pattern, &url)?;
            }
            follows.then(Callback::sitemap)
        } else {
            self.wanted.callback_for(&url)?
        };
        Ok(callback.map(|callback| match callback {
            Callback::Default => rules::for_listed(&self.rules, url),
            callback => Request {
                callback,
                ..Request::get(url)
            },
        }))
    }
}
