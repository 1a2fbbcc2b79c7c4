//! A crawl's cookies (RFC 6265), kept by site so that a request looks only at its own.
//!
//! A site is a registrable domain by the public suffix list, and no cookie reaches past its site.

mod named;

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use cookie_store::{Cookie, CookieDomain, RawCookie};
use foldhash::HashMap;
use http::header::{COOKIE, SET_COOKIE};
use http::{HeaderMap, HeaderValue};
use serde::{Deserialize, Serialize};
use url::Url;

use crate::model::{Failure, FailureKind, check_cookies};

/// The first two are as in Chrome.
const MOST_PER_SITE: usize = 180;
const LONGEST_PAIR: usize = 4096;
const LONGEST_LINE: usize = 2 * LONGEST_PAIR;
const MOST_SITES: usize = 4096;

#[derive(Default, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Jar {
    sites: Mutex<Sites>,
    #[serde(skip)]
    changed: AtomicBool,
}

#[derive(Default, Serialize, Deserialize)]
struct Sites {
    by_name: HashMap<Box<str>, Site>,
    /// Counts uses, so that what has gone unused longest is dropped first.
    clock: u64,
    /// Where the form was, once there has been a login.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    login_page: Option<Url>,
    /// What a login in the browser left in web storage, as JSON.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    storage: Option<String>,
    /// The spider's other sessions that are open, which are saved with this one.
    #[serde(default, skip_serializing_if = "HashMap::is_empty")]
    named: HashMap<Arc<str>, Arc<Jar>>,
    #[serde(default, skip_serializing)]
    shelf: named::Shelf,
    /// It was taken from a shelf, and has not changed since.
    #[serde(skip)]
    is_as_shelved: bool,
    /// The changes that the job's other workers have not had, if it has any.
    #[serde(skip)]
    news: Option<Changes>,
}

/// Each with its site.
type Changes = Vec<(Box<str>, Entry)>;
/// By the name of their jar.
type News = Vec<(Option<Arc<str>>, Changes)>;

#[derive(Default, Serialize, Deserialize)]
struct Site {
    /// In the order they are sent: longer paths first, then older cookies.
    entries: Vec<Entry>,
    used: u64,
}

#[derive(Clone, Serialize, Deserialize)]
struct Entry {
    cookie: Cookie<'static>,
    /// A cookie that the spider gave is a credential, and stays with the port it was given for.
    port: Option<u16>,
    set: u64,
}

impl Entry {
    fn goes_to(&self, url: &Url) -> bool {
        let upgraded = |port| port == 80 && url.scheme() == "https" && url.port().is_none();
        let fits = |port| url.port_or_known_default() == Some(port) || upgraded(port);
        self.port.is_none_or(fits) && self.cookie.matches(url) && !self.cookie.is_expired()
    }
}

impl Jar {
    /// Takes a request's own `cookies`, for every path of its host.
    pub fn give(&self, url: &Url, pairs: &[(String, String)]) -> Result<(), Failure> {
        check_cookies(pairs).map_err(|cause| Failure::new(FailureKind::InvalidRequest, cause))?;
        for (name, value) in pairs {
            let mut raw = RawCookie::new(widen(name.as_bytes()), widen(value.as_bytes()));
            raw.set_path("/");
            if let Ok(cookie) = Cookie::try_from_raw_cookie(&raw, url) {
                self.insert(url, cookie, url.port_or_known_default());
            }
        }
        Ok(())
    }

    /// Takes the cookies that a response sets.
    pub fn receive(&self, url: &Url, headers: &HeaderMap) {
        let lines = headers.get_all(SET_COOKIE).into_iter();
        for line in lines.filter(|line| line.len() <= LONGEST_LINE) {
            let Ok(cookie) = Cookie::parse(widen(line.as_bytes()), url) else {
                continue;
            };
            let length = narrow(cookie.name()).chain(narrow(cookie.value())).count();
            let within_site = |domain: &str| {
                url.host_str() == Some(domain) || psl::domain_str(domain) == Some(site_of(url))
            };
            let domain = cookie.domain.as_cow();
            if length <= LONGEST_PAIR && domain.is_some_and(|domain| within_site(&domain)) {
                self.insert(url, cookie, None);
            }
        }
    }

    fn insert(&self, url: &Url, cookie: Cookie<'static>, port: Option<u16>) {
        self.insert_at(site_of(url), cookie, port, true);
    }

    fn insert_at(&self, name: &str, cookie: Cookie<'static>, port: Option<u16>, is_own: bool) {
        let sites = &mut *self.sites();
        sites.clock += 1;
        let set = sites.clock;
        let site = sites.by_name.entry(name.into()).or_default();
        site.used = set;
        let entry = Entry { cookie, port, set };
        let copy = (is_own && sites.news.is_some()).then(|| (name.into(), entry.clone()));
        if site.insert(entry) {
            sites.is_as_shelved = false;
            self.changed.store(true, Ordering::Relaxed);
            if let Some(news) = &mut sites.news {
                news.extend(copy);
            }
        }
        if sites.by_name.len() > MOST_SITES {
            let mut uses: Vec<_> = sites.by_name.values().map(|site| site.used).collect();
            let oldest_kept = *uses.select_nth_unstable(MOST_SITES / 4).1;
            sites.by_name.retain(|_, site| site.used >= oldest_kept);
        }
    }

    /// Adds the URL's cookies to the `Cookie` header, whose own win over those of the same name.
    pub fn add_to(&self, headers: &mut HeaderMap, url: &Url) {
        let sites = &mut *self.sites();
        if sites.by_name.is_empty() {
            return;
        }
        let Some(site) = sites.by_name.get_mut(site_of(url)) else {
            return;
        };
        sites.clock += 1;
        site.used = sites.clock;
        let own: Vec<_> = headers.get_all(COOKIE).iter().map(AsRef::as_ref).collect();
        let own: Vec<u8> = own.join(&b"; "[..]);
        let pairs = own.split(|byte| *byte == b';');
        let own_names = pairs.filter_map(|pair| pair.split(|byte| *byte == b'=').next());
        let mut line = own.clone();
        for entry in site.entries.iter().filter(|entry| entry.goes_to(url)) {
            let (name, value) = entry.cookie.name_value();
            let same = |own: &[u8]| narrow(name).eq(own.trim_ascii().iter().copied());
            if !own_names.clone().any(same) {
                if !line.is_empty() {
                    line.extend(b"; ");
                }
                line.extend(narrow(name).chain([b'=']).chain(narrow(value)));
            }
        }
        if !line.is_empty()
            && let Ok(line) = HeaderValue::try_from(line)
        {
            headers.insert(COOKIE, line);
        }
    }

    /// All but the shelf, if it has changed since it was last saved.
    pub fn save_if_changed(&self) -> Option<Bytes> {
        let sites = self.sites();
        let all = sites.named.values().map(|jar| &**jar).chain([self]);
        let changed = all.filter(|jar| jar.changed.swap(false, Ordering::Relaxed));
        (changed.count() > 0).then(|| {
            let saved = serde_json::to_vec(&*sites);
            saved.expect("cookies are plain data").into()
        })
    }

    /// Keeps each change from now on, until `news` takes it.
    pub fn share(&self) {
        let mut sites = self.sites();
        sites.news.get_or_insert_default();
        sites.named.values().for_each(|jar| jar.share());
    }

    pub fn news(&self) -> Option<Bytes> {
        let sites = &mut *self.sites();
        let mut all: News = vec![(None, std::mem::take(sites.news.as_mut()?))];
        all.append(&mut sites.shelf.news);
        for (name, jar) in &sites.named {
            let changes = jar.sites().news.as_mut().map(std::mem::take);
            all.push((Some(name.clone()), changes.unwrap_or_default()));
        }
        all.retain(|(_, changes)| !changes.is_empty());
        if all.is_empty() {
            return None;
        }
        serde_json::to_vec(&all).ok().map(Bytes::from)
    }

    /// Makes the changes that another jar has made.
    pub fn take_news(&self, news: &[u8]) {
        let all: News = serde_json::from_slice(news).unwrap_or_default();
        for (name, changes) in all {
            let named = name.map(|name| self.named(&name));
            let jar = named.as_deref().unwrap_or(self);
            for (site, entry) in changes {
                jar.insert_at(&site, entry.cookie, entry.port, false);
            }
        }
    }

    pub fn restore(&self, saved: &[u8]) {
        match serde_json::from_slice(saved) {
            Ok(sites) => *self.sites() = sites,
            Err(_) => tracing::warn!("the saved cookies cannot be read; going on without them"),
        }
    }

    fn sites(&self) -> std::sync::MutexGuard<'_, Sites> {
        self.sites.lock().expect("no holder panics")
    }

    pub fn clear(&self) {
        *self.sites() = Sites::default();
    }

    pub fn save_as_session(&self, login_page: Url) -> Bytes {
        self.sites().login_page = Some(login_page);
        self.save()
    }

    /// Adds a saved session to what is here.
    pub fn join(&self, session: &[u8]) {
        let session: Sites = serde_json::from_slice(session).unwrap_or_default();
        let sites = &mut *self.sites();
        (sites.login_page, sites.storage) = (session.login_page, session.storage);
        for (name, site) in session.by_name {
            let own = sites.by_name.entry(name).or_default();
            for entry in site.entries {
                sites.clock += 1;
                own.used = sites.clock;
                own.insert(Entry {
                    set: sites.clock,
                    ..entry
                });
            }
        }
        self.changed.store(true, Ordering::Relaxed);
    }

    pub fn login_page(&self) -> Option<Url> {
        self.sites().login_page.clone()
    }

    pub fn storage(&self) -> Option<String> {
        self.sites().storage.clone()
    }

    pub fn keep_storage(&self, storage: &str) {
        self.sites().storage = Some(storage.to_owned());
    }

    /// A `Set-Cookie` line for each cookie that the scripts of this page may read.
    pub fn for_scripts(&self, url: &Url) -> Vec<String> {
        let sites = self.sites();
        let entries = (sites.by_name.get(site_of(url)).into_iter()).flat_map(|site| &site.entries);
        let readable = entries.filter(|it| it.goes_to(url) && it.cookie.http_only() != Some(true));
        let lines = readable.map(|Entry { cookie, .. }| {
            let mut line = format!(
                "{}={}; Path={}",
                cookie.name(),
                cookie.value(),
                &*cookie.path
            );
            if let CookieDomain::Suffix(domain) = &cookie.domain {
                line += &format!("; Domain={domain}");
            }
            line + if cookie.secure() == Some(true) {
                "; Secure"
            } else {
                ""
            }
        });
        lines.filter(|line| line.is_ascii()).collect()
    }

    /// Deletes the cookie that is `name=value`.
    pub fn forget(&self, url: &Url, pair: &str) {
        let sites = &mut *self.sites();
        if let Some(site) = sites.by_name.get_mut(site_of(url)) {
            sites.is_as_shelved = false;
            (site.entries).retain(|it| Some(it.cookie.name_value()) != pair.split_once('='));
            self.changed.store(true, Ordering::Relaxed);
        }
    }
}

impl Site {
    /// Returns whether anything changed. An expired cookie deletes the one it replaces.
    fn insert(&mut self, new: Entry) -> bool {
        let entries = &mut self.entries;
        let replaces = |old: &Entry| {
            let (old, new) = (&old.cookie, &new.cookie);
            old.name() == new.name()
                && *old.path == *new.path
                && old.domain.as_cow() == new.domain.as_cow()
        };
        match (entries.iter().position(replaces), new.cookie.is_expired()) {
            (None, true) => return false,
            (Some(at), true) => drop(entries.remove(at)),
            (Some(at), false) => {
                let old = std::mem::replace(&mut entries[at], new);
                return old.cookie != entries[at].cookie || old.port != entries[at].port;
            }
            (None, false) => {
                if entries.len() >= MOST_PER_SITE {
                    // Expired ones go first, and the spider's own last.
                    let worth = |e: &Entry| (!e.cookie.is_expired(), e.port.is_some(), e.set);
                    let least = entries.iter().map(worth).min();
                    entries.retain(|entry| Some(entry.set) != least.map(|least| least.2));
                }
                let length = new.cookie.path.len();
                let at = entries.partition_point(|old| old.cookie.path.len() >= length);
                entries.insert(at, new);
            }
        }
        true
    }
}

/// The URL's registrable domain, or its whole host if it has none.
pub fn site_of(url: &Url) -> &str {
    let site = url.domain().and_then(psl::domain_str);
    site.or(url.host_str()).unwrap_or_default()
}

pub fn same_site(a: &Url, b: &Url) -> bool {
    site_of(a) == site_of(b)
}

/// Cookies are bytes and the parser takes text. Bytes past ASCII become letters from U+0180 on,
/// not Latin-1, where two would be trimmed as white space.
fn widen(bytes: &[u8]) -> String {
    let code = |byte: &u8| u32::from(*byte) + if byte.is_ascii() { 0 } else { 0x100 };
    bytes.iter().map(code).filter_map(char::from_u32).collect()
}

fn narrow(text: &str) -> impl Iterator<Item = u8> {
    text.chars().map(|letter| letter as u8)
}
