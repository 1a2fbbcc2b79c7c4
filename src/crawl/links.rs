//! Spares a link its resolving, hashing and filtering when the crawl has met it before.
//!
//! A page repeats its own links, and a site repeats its menus on every page. A link is known by
//! its text and by as much of the page's address as can bear on where it leads.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use encoding_rs::UTF_8;
use foldhash::{HashMap, HashSet};
use url::{Position, Url};

use super::Page;
use crate::model::Hosts;

/// Repeats of a page's further links are left to the duplicate filter.
const MOST_ON_A_PAGE: usize = 50_000;
/// Past this the crawl forgets its links, and soon learns the common ones again.
const MOST_BYTES: usize = 2 << 20;
/// What a link takes besides its key.
const OVERHEAD: usize = 40;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fate {
    /// The duplicate filter has it.
    Queued,
    /// The rule does not admit it.
    Refused,
}

/// The position of the rule that has found a link. A callback has none.
pub type Finder = Option<u32>;

type Fates = HashMap<Box<[u8]>, Fate>;

/// What became of the links of the pages that a crawl has finished.
pub struct KnownLinks {
    allowed_domains: Hosts,
    /// And the bytes that they take.
    fates: Mutex<(Fates, usize)>,
}

impl KnownLinks {
    pub fn new(allowed_domains: Hosts) -> KnownLinks {
        KnownLinks {
            allowed_domains,
            fates: Mutex::default(),
        }
    }

    fn fates(&self) -> MutexGuard<'_, (Fates, usize)> {
        self.fates.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The links of the page being read.
#[derive(Default)]
pub struct Links {
    taken: HashSet<Box<str>>,
    /// Only for a page whose every plain request on the allowed domains meets the crawl's filter.
    pub known: Option<Arc<KnownLinks>>,
    news: Vec<(Box<[u8]>, Fate)>,
    news_bytes: usize,
    key: Vec<u8>,
}

impl Links {
    /// Whether this page has given the link already, fragments aside.
    pub fn is_taken(&self, href: &str) -> bool {
        !self.taken.is_empty() && self.taken.contains(without_fragment(href))
    }

    pub fn take(&mut self, href: &str) {
        if self.taken.len() < MOST_ON_A_PAGE {
            self.taken.insert(without_fragment(href).into());
        }
    }

    /// What became of the link on an earlier page.
    pub fn recall(&mut self, finder: Finder, page: &Page, href: &str) -> Option<Fate> {
        let known = self.known.as_ref()?;
        write_key(&mut self.key, finder, page, href)?;
        known.fates().0.get(&self.key[..]).copied()
    }

    /// Notes that the link has gone out as a plain GET for `url`, or with none that it was refused.
    pub fn note(&mut self, finder: Finder, page: &Page, href: &str, url: Option<&Url>) {
        let Some(allowed) = self.known.as_ref().map(|known| &known.allowed_domains) else {
            return;
        };
        let fate = match url {
            None => Fate::Refused,
            Some(url) if allowed.is_empty() || allowed.contains(url) => Fate::Queued,
            // It has a counter and a line in the log of its own.
            Some(_) => return,
        };
        if self.news_bytes < MOST_BYTES / 2
            && write_key(&mut self.key, finder, page, href).is_some()
        {
            self.news_bytes += self.key.len() + OVERHEAD;
            self.news.push((self.key[..].into(), fate));
        }
    }

    /// For when the page has ended. Any sooner, a page that counted on its links could be in the
    /// journal before they are.
    pub fn share(&mut self) {
        let Some(known) = self.known.as_ref().filter(|_| !self.news.is_empty()) else {
            return;
        };
        let (fates, bytes) = &mut *known.fates();
        if *bytes + self.news_bytes > MOST_BYTES {
            fates.clear();
            *bytes = 0;
        }
        *bytes += self.news_bytes;
        fates.extend(self.news.drain(..));
    }
}

fn write_key(key: &mut Vec<u8>, finder: Finder, page: &Page, href: &str) -> Option<()> {
    let href = without_fragment(href);
    let scope = scope(page, href)?;
    key.clear();
    key.extend_from_slice(&finder.unwrap_or(u32::MAX).to_le_bytes());
    key.extend_from_slice(scope.as_bytes());
    key.push(b' ');
    key.extend_from_slice(href.as_bytes());
    Some(())
}

/// The start of the page's base URL, if nothing else decides where the link leads.
fn scope<'p>(page: &'p Page, href: &str) -> Option<&'p str> {
    if !href.is_ascii() && page.encoding() != UTF_8 {
        return None;
    }
    let base = page.base();
    match href.as_bytes().first()? {
        b'/' => Some(&base[..Position::BeforePath]),
        _ if href.starts_with("https://") || href.starts_with("http://") => Some(""),
        // `http:?page=2` is relative to the whole address.
        b'.' | b'_' | b'0'..=b'9' | b'a'..=b'z' | b'A'..=b'Z' if !href.contains(':') => {
            Some(base[..Position::AfterPath].rsplit_once('/')?.0)
        }
        _ => None,
    }
}

/// A space before the `#` stays: it is part of the path there, though trimmed at the end of a link.
fn without_fragment(href: &str) -> &str {
    let bare = memchr::memchr(b'#', href.as_bytes()).map_or(href, |at| &href[..at]);
    match bare.as_bytes().last() {
        Some(..=b' ') => href,
        _ => bare,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Request, Response};

    fn pick<'a>(random: &mut fastrand::Rng, all: &[&'a str]) -> &'a str {
        all[random.usize(..all.len())]
    }

    fn page(random: &mut fastrand::Rng) -> Page {
        let origins = ["http://a.test", "https://a.test", "http://u:p@a.test:81"];
        let paths = ["/", "/a", "/a/", "/a/b", "/a/c?q=/x/", "//a/b", "/a.test/b"];
        let url = [pick(random, &origins), pick(random, &paths)].concat();
        let bases = ["", "", "", "/b/", "//b.test/a/", "?q", "file:///C:/a/"];
        let mut response = Response {
            body: format!("<base href='{}'>", pick(random, &bases)).into(),
            ..Response::default()
        };
        let kind = pick(random, &["text/html", "text/html; charset=shift_jis"]);
        (response.headers).insert(http::header::CONTENT_TYPE, kind.parse().unwrap());
        Page::new(Request::get(url.parse().unwrap()), response)
    }

    #[test]
    fn links_with_one_key_lead_to_one_address() {
        let pieces = [
            "/", "/", "//", "\\", ".", "..", "a", "b", "?", "#", " ", "\t", "\u{1}", ":", "http:",
            "http://", "https:", "ht\ttp:", "a.test", "%2e", "語", "@",
        ];
        let mut random = fastrand::Rng::with_seed(11);
        let pages: Vec<_> = (0..200).map(|_| page(&mut random)).collect();
        let (mut key, mut ends, mut met_again) = (Vec::new(), HashMap::default(), 0);
        for _ in 0..100_000 {
            let length = random.usize(..5);
            let href: String = (0..length).map(|_| pick(&mut random, &pieces)).collect();
            let page = &pages[random.usize(..pages.len())];
            if write_key(&mut key, None, page, &href).is_none() {
                continue;
            }
            let mut url = page.link(&href);
            url.iter_mut().for_each(|url| url.set_fragment(None));
            if let Some((earlier, text)) = ends.insert(key.clone(), (url.clone(), href.clone())) {
                assert_eq!(earlier, url, "{text:?}, then {href:?} on {}", page.base());
                met_again += 1;
            }
        }
        assert!(met_again > 10_000);
    }

    #[test]
    fn links_are_known_once_their_page_has_ended_and_take_bounded_memory() {
        let known = Arc::new(KnownLinks::new(Hosts::from_domains(["a.test"]).unwrap()));
        let links = || Links {
            known: Some(known.clone()),
            ..Links::default()
        };
        let url: Url = "http://a.test/".parse().unwrap();
        let page = Page::new(Request::get(url.clone()), Response::default());
        let mut first = links();
        for href in ["/in", "//out.test/"] {
            first.note(None, &page, href, page.link(href).as_ref());
        }
        assert_eq!(links().recall(None, &page, "/in"), None);
        first.share();
        assert_eq!(links().recall(None, &page, "/in#a"), Some(Fate::Queued));
        assert_eq!(links().recall(Some(0), &page, "/in"), None);
        assert_eq!(links().recall(None, &page, "//out.test/"), None);
        for number in 0..100_000 {
            let mut next = links();
            next.note(None, &page, &format!("/{number}"), Some(&url));
            next.share();
        }
        assert!(known.fates().0.len() * OVERHEAD < MOST_BYTES);
    }
}
