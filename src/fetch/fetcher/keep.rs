//! Shows a crawl's exchanges to its cache and its archives. A crawl with neither skips it all.

use std::net::SocketAddr;

use http::HeaderMap;

use super::Fetcher;
use crate::fetch::address;
use crate::fetch::cache::{self, Cache, Place};
use crate::fetch::clients::Route;
use crate::fetch::shelf::Entry;
use crate::model::{Failure, Request, Response};

#[derive(Default)]
pub struct Keeping {
    pub cache: Option<Cache>,
}

/// What is noted while an exchange is under way.
pub struct Witness {
    place: Option<Place>,
    /// `None` behind a proxy.
    pub peer: Option<SocketAddr>,
}

impl Fetcher {
    pub fn keeping(self, keeping: Keeping) -> Fetcher {
        Fetcher { keeping, ..self }
    }

    pub fn cache(&self) -> Option<&Cache> {
        self.keeping.cache.as_ref()
    }

    fn place(&self, request: &Request, named: bool) -> Option<Place> {
        let cache = self.cache()?;
        let mut cookies = HeaderMap::new();
        self.jar.add_to(&mut cookies, &request.url);
        let headers = self.defaults.for_request(request, named);
        cache.place(request, &headers, cache::has_cookies(&cookies))
    }

    /// Whether `recall` is likely to give a response.
    pub fn has_cached(&self, request: &Request) -> bool {
        self.cache().is_some_and(|cache| {
            let place = self.place(request, self.is_named(&request.url));
            place.is_some_and(|place| cache.has(&place))
        })
    }

    /// The cached response, if this crawl could have fetched it. Its cookies join the jar.
    /// `cut` is as for `fetch_start`.
    pub fn recall(&self, request: &Request, cut: Option<u64>) -> Option<Response> {
        let (cache, url) = (self.cache()?, &request.url);
        let named = self.is_named(url);
        let is_open = |entry: &Entry| {
            let permitted = |peer| address::permitted("", &[peer], &self.allowed).is_ok();
            address::check_shown(url, &self.allowed).is_ok()
                && entry.peer.map_or(!entry.named, permitted)
        };
        let fits = |entry: &Entry| {
            cut.is_some() || entry.response.body.len() as u64 <= self.settings.max_response_size
        };
        let is_permitted = |entry: &Entry| (named || is_open(entry)) && fits(entry);
        let response = cache.read(self.place(request, named)?, url, is_permitted)?;
        self.jar.receive(url, &response.headers);
        Some(response)
    }

    pub(super) fn witness(&self, request: &Request, named: bool) -> Option<Box<Witness>> {
        let cache = self.cache()?;
        cache.sending(request, &self.defaults.for_request(request, named));
        Some(Box::new(Witness {
            place: self.place(request, named),
            peer: None,
        }))
    }

    pub(super) async fn keep(
        &self,
        witness: Witness,
        request: &Request,
        route: &Route,
        outcome: &Result<Response, Failure>,
    ) {
        let peer = witness.peer.map(|peer| peer.ip());
        if let (Some(cache), Some(place), Ok(response)) = (self.cache(), witness.place, outcome)
            && !(response.partial || response.is_block() || response.status >= 500)
            && !self.settings.retry_http_codes.contains(&response.status)
        {
            let url = &request.url;
            cache.write(place, url, response, peer, route.named).await;
        }
    }
}
