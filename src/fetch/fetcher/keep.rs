//! Shows a crawl's exchanges to its cache and its archives. A crawl with neither skips it all.

use std::net::IpAddr;

use bytes::Bytes;
use http::header::HOST;
use http::{HeaderMap, HeaderValue};
use hyper::ext::ReasonPhrase;
use tokio::time::Instant;
use url::Position;

use super::Fetcher;
use crate::fetch::address;
use crate::fetch::archive::{Archives, Exchange};
use crate::fetch::cache::{Cache, Place};
use crate::fetch::clients::Route;
use crate::fetch::shelf::Entry;
use crate::model::{Failure, FailureKind, Request, Response};

#[derive(Default)]
pub struct Keeping {
    pub cache: Option<Cache>,
    pub archives: Option<Archives>,
}

/// What is noted while an exchange is under way.
pub struct Witness {
    place: Option<Place>,
    /// `None` behind a proxy.
    peer: Option<IpAddr>,
    /// For the archives.
    exchange: Option<Exchange>,
    keeps_wire: bool,
    began: Instant,
}

impl Witness {
    pub(super) fn see_head(
        &mut self,
        head: &Response,
        incoming: &reqwest::Response,
        route: &Route,
    ) {
        let peer = incoming.remote_addr().filter(|_| route.proxy.is_none());
        self.peer = peer.map(|peer| peer.ip());
        if let Some(exchange) = &mut self.exchange {
            let reason = incoming.extensions().get::<ReasonPhrase>();
            exchange.reason = reason.cloned().map(Bytes::from);
            exchange.response = Some(head.clone());
            exchange.peer = self.peer;
        }
    }

    pub fn see_chunk(&mut self, chunk: &[u8]) {
        if let Some(exchange) = &mut self.exchange {
            exchange.wire_length += chunk.len() as u64;
            if self.keeps_wire {
                exchange.wire.extend_from_slice(chunk);
            }
        }
    }
}

impl Fetcher {
    pub fn keeping(self, keeping: Keeping) -> Fetcher {
        Fetcher { keeping, ..self }
    }

    pub fn cache(&self) -> Option<&Cache> {
        self.keeping.cache.as_ref()
    }

    pub fn archives(&self) -> Option<&Archives> {
        self.keeping.archives.as_ref()
    }

    fn place(&self, request: &Request, named: bool) -> Option<Place> {
        let cache = self.cache()?;
        if request.details().steering.uncached
            || request
                .history()
                .is_some_and(|history| history.is_poll || history.is_login)
        {
            return None;
        }
        let mut cookies = HeaderMap::new();
        self.jar_for(request).add_to(&mut cookies, &request.url);
        let headers = self.defaults.for_request(request, named);
        cache.place(request, &headers, !cookies.is_empty())
    }

    /// Whether `recall` is likely to give a response.
    pub fn has_cached(&self, request: &Request) -> bool {
        self.cache().is_some_and(|cache| {
            let place = self.place(request, self.is_named(&request.url));
            place.is_some_and(|place| cache.has(&place))
        })
    }

    /// False if the cache would answer it, or the address rules refuse it at sight.
    pub fn would_send(&self, request: &Request) -> bool {
        let url = &request.url;
        !self.has_cached(request)
            && (self.is_named(url) || address::check_shown(url, &self.allowed).is_ok())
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
        self.jar_for(request).receive(url, &response.headers);
        Some(response)
    }

    pub(super) fn witness(&self, request: &Request, named: bool) -> Option<Box<Witness>> {
        if request.is_login() {
            return None;
        } else if let Some(cache) = self.cache() {
            cache.sending(request, &self.defaults.for_request(request, named));
        } else if self.archives().is_none() {
            return None;
        }
        Some(Box::new(Witness {
            place: self.place(request, named),
            peer: None,
            exchange: self.archives().map(|_| self.unanswered(request, named)),
            keeps_wire: self.archives().is_some_and(Archives::keeps_wire),
            began: Instant::now(),
        }))
    }

    fn unanswered(&self, request: &Request, named: bool) -> Exchange {
        let outgoing = self.outgoing(request, named);
        let (url, mut headers) = (outgoing.url().clone(), outgoing.headers().clone());
        if let Ok(host) = HeaderValue::from_str(&url[Position::BeforeHost..Position::AfterPort]) {
            headers.entry(HOST).or_insert(host);
        }
        Exchange {
            began: jiff::Timestamp::now(),
            took: std::time::Duration::ZERO,
            method: outgoing.method().clone(),
            url,
            headers,
            body: request.details().body.clone(),
            has_password: request.details().has_password,
            peer: None,
            response: None,
            reason: None,
            wire: Vec::new(),
            wire_length: 0,
            failure: None,
        }
    }

    pub(super) async fn keep(
        &self,
        witness: Witness,
        request: &Request,
        route: &Route,
        outcome: &Result<Response, Failure>,
    ) {
        let peer = witness.peer;
        if let (Some(archives), Some(mut exchange)) = (self.archives(), witness.exchange) {
            exchange.took = witness.began.elapsed();
            match outcome {
                Ok(response) => exchange.response = Some(response.clone()),
                // Nothing was sent.
                Err(failure) if failure.kind == FailureKind::Address => return,
                Err(failure) => exchange.failure = Some(failure.clone()),
            }
            archives.add(exchange).await;
        }
        if let (Some(cache), Some(place), Ok(response)) = (self.cache(), witness.place, outcome)
            && !(response.partial || response.is_block() || response.status >= 500)
            && !self.settings.retry_http_codes.contains(&response.status)
        {
            let url = &request.url;
            cache.write(place, url, response, peer, route.named).await;
        }
    }
}
