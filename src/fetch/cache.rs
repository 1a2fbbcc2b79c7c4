//! Decides which exchanges the cache may keep, and for whom. `shelf` has the files.
//!
//! A page must reach only a run that could have fetched it itself:
//!
//! - A request with a credential is never kept. From then on the run's cookies may be a login's,
//!   so neither is any exchange that has a cookie.
//! - Before that, cookies are no part of the key, since their values and timing differ from run to
//!   run. So an exchange with cookies is kept only for runs with the same inputs.
//! - The nth time that a run makes one request, it gets the nth reply. Otherwise a poll would never
//!   end, and a redirect that sets a cookie and comes back would loop.

use std::io;
use std::net::IpAddr;
use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard};
use std::time::Duration;

use blake3::{Hash, Hasher};
use foldhash::HashMap;
use http::HeaderMap;
use http::header::{PROXY_AUTHORIZATION, REFERER};
use url::{Position, Url};

use super::headers::{has_userinfo, is_site_credential};
use super::private;
use super::profiles::FETCH_SITE;
use super::shelf::{Entry, Shelf};
use crate::model::{Fingerprint, JarChoice, Request, Response, Secrets, Settings};

/// A run's view of the cache.
pub struct Cache {
    shelf: Shelf,
    expiry: Option<Duration>,
    secrets: Secrets,
    /// Of the settings that change what a site answers, besides the headers.
    route: Hash,
    /// Of what the run was started with.
    inputs: Hash,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    has_signed_in: bool,
    /// How many replies each request has had.
    counts: HashMap<Hash, u32>,
    /// The entries used so far: each one's page, and whether it set cookies.
    used: Vec<(Place, Fingerprint, bool)>,
    unreported: Option<io::Error>,
}

/// Where the reply to one request is kept.
#[derive(Clone, Copy)]
pub struct Place {
    request: Hash,
    /// For runs with the same inputs, and for all.
    own: Hash,
    shared: Hash,
    sends_cookies: bool,
}

impl Place {
    fn keys(&self) -> impl Iterator<Item = Hash> {
        std::iter::once(self.own).chain((!self.sends_cookies).then_some(self.shared))
    }
}

impl Cache {
    pub fn new(folder: PathBuf, settings: &Settings, secrets: Secrets, inputs: &[u8]) -> Cache {
        let proxies = settings.proxy.iter().chain(&settings.proxies);
        let proxies = proxies.map(|proxy| proxy.as_str().as_bytes());
        Cache {
            shelf: Shelf::new(folder),
            expiry: settings.cache_expiry,
            secrets,
            route: digest(proxies.chain([&[u8::from(settings.verify)][..]])),
            inputs: blake3::hash(inputs),
            state: Mutex::default(),
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().expect("no holder panics")
    }

    /// The cookies from here on may be those of a login.
    pub(super) fn sign_in(&self) {
        self.state().has_signed_in = true;
    }

    /// `headers` are all but the jar's cookies. `None` if the request has a credential.
    fn identity(&self, request: &Request, headers: &HeaderMap) -> Option<Hash> {
        let (url, details) = (&request.url, request.details());
        let is_secret = |(name, value): (_, &http::HeaderValue)| {
            is_site_credential(name) || self.secrets.is_in(&String::from_utf8_lossy(value.as_ref()))
        };
        // Which page links here first differs from run to run.
        let stated = headers.iter().filter(|(name, _)| {
            let is_derived = *name == REFERER || *name == FETCH_SITE;
            *name != PROXY_AUTHORIZATION && (!is_derived || details.headers.contains_key(*name))
        });
        let mut stated: Vec<_> = stated.collect();
        if has_userinfo(url)
            || details.has_password
            || stated.iter().copied().any(is_secret)
            || private::has_secret(url, &self.secrets)
            || private::is_login(&details.body, &self.secrets)
        {
            return None;
        }
        stated.sort_by_key(|(name, _)| name.as_str());
        let parts = [
            self.route.as_bytes(),
            details.proxy.as_ref().map_or("", Url::as_str).as_bytes(),
            details.method.as_str().as_bytes(),
            url[..Position::AfterQuery].as_bytes(),
            &details.body[..],
        ];
        let stated = stated.iter();
        let stated = stated.flat_map(|(name, value)| [name.as_str().as_bytes(), value.as_bytes()]);
        let session = match &details.steering.jar {
            JarChoice::Shared => None,
            JarChoice::Named(name) => Some(name.as_bytes()),
            JarChoice::Nothing => Some(&b""[..]),
        };
        // No jar's name is this byte, which is not UTF-8.
        let unverified = details.unverified.then_some(&b"\xff"[..]);
        let parts = parts.into_iter().chain(stated);
        Some(digest(parts.chain(session).chain(unverified)))
    }

    /// `None` if the reply may be neither read nor kept.
    pub(super) fn place(
        &self,
        request: &Request,
        headers: &HeaderMap,
        sends_cookies: bool,
    ) -> Option<Place> {
        let request = self.identity(request, headers)?;
        let state = self.state();
        let count = state.counts.get(&request).copied().unwrap_or_default();
        let shared = digest([request.as_bytes(), &count.to_le_bytes()[..]]);
        (!(sends_cookies && state.has_signed_in)).then(|| Place {
            request,
            own: digest([&shared.as_bytes()[..], self.inputs.as_bytes()]),
            shared,
            sends_cookies,
        })
    }

    /// Notes a request that goes to the network. A login needs a fresh form and a session of its
    /// own, so the entries that gave it those are removed.
    pub(super) fn sending(&self, request: &Request, headers: &HeaderMap) {
        if self.identity(request, headers).is_some() {
            return;
        }
        let is_submitted = request.details().has_password || !request.details().body.is_empty();
        let form = request.referer.as_deref().filter(|_| is_submitted);
        let form = form.map(page_of);
        let is_stale = |used: &mut (_, _, bool)| used.2 || Some(used.1) == form;
        let mut state = self.state();
        if form.is_some() || !state.has_signed_in {
            for (place, ..) in state.used.extract_if(.., is_stale) {
                place.keys().for_each(|key| self.shelf.remove(key));
            }
        }
        state.has_signed_in = true;
    }

    pub(super) fn has(&self, place: &Place) -> bool {
        place.keys().any(|key| self.shelf.has(key))
    }

    pub(super) fn read(
        &self,
        place: Place,
        url: &Url,
        is_permitted: impl Fn(&Entry) -> bool,
    ) -> Option<Response> {
        let is_fresh = |entry: &Entry| {
            let is_within = |expiry| entry.stored.elapsed().is_ok_and(|age| age < expiry);
            self.expiry.is_none_or(is_within)
        };
        let mut entries = place.keys().filter_map(|key| self.shelf.read(key));
        let entry = entries.find(|entry| is_fresh(entry) && is_permitted(entry))?;
        self.take(place, url, &entry.response)
            .then_some(entry.response)
    }

    /// Counts the reply as used, unless it may belong to a login.
    fn take(&self, place: Place, url: &Url, response: &Response) -> bool {
        let (mut state, sets_cookies) = (self.state(), sets_cookies(response));
        if state.has_signed_in && (sets_cookies || place.sends_cookies) {
            return false;
        }
        *state.counts.entry(place.request).or_default() += 1;
        state.used.push((place, page_of(url), sets_cookies));
        true
    }

    pub(super) async fn write(
        &self,
        place: Place,
        url: &Url,
        response: &Response,
        peer: Option<IpAddr>,
        named: bool,
    ) {
        if !self.take(place, url, response) {
            return;
        }
        let is_shared = !place.sends_cookies && !sets_cookies(response);
        let entry = Entry {
            stored: std::time::SystemTime::now(),
            peer,
            named,
            response: response.clone(),
        };
        let shelf = self.shelf.clone();
        let write = move || shelf.write(&entry, place.own, is_shared.then_some(place.shared));
        if let Ok(Err(cause)) = tokio::task::spawn_blocking(write).await {
            self.state().unreported = Some(cause);
        }
    }

    /// The last failure to write since the last call.
    pub fn take_failure(&self) -> Option<io::Error> {
        self.state().unreported.take()
    }

    pub fn folder(&self) -> &std::path::Path {
        &self.shelf.folder
    }
}

/// A token in any other header counts too.
fn sets_cookies(response: &Response) -> bool {
    response.headers.keys().any(is_site_credential)
}

fn page_of(url: &Url) -> Fingerprint {
    Fingerprint::of(url[..Position::AfterQuery].as_bytes())
}

fn digest<'a>(parts: impl IntoIterator<Item = &'a [u8]>) -> Hash {
    let mut hasher = Hasher::new();
    for part in parts {
        hasher.update(&(part.len() as u64).to_le_bytes());
        hasher.update(part);
    }
    hasher.finalize()
}
