//! Makes one exchange under a crawl's settings, address rules and cookies.

mod keep;
mod session;
mod upgrade;

use std::cell::Cell;
use std::pin::pin;
use std::sync::{Arc, RwLock};

use bytes::Bytes;
use http::header::{PROXY_AUTHORIZATION, TRANSFER_ENCODING};
use http::{HeaderMap, Method, Version};
use ipnet::IpNet;
use tokio::time::{Instant, timeout};
use url::Url;

use super::body::Body;
use super::cache::Cache;
use super::clients::{Clients, DIALLED, Route, Tls, Via};
use super::cookies::Jar;
use super::headers::{Defaults, has_userinfo, is_site_credential};
use super::proxies::Rotation;
use super::{address, failures, redirect};
use crate::model::{Failure, FailureKind, Hosts, Request, Response, Settings};

pub use keep::Keeping;
use keep::Witness;

/// One for each crawl.
pub struct Fetcher {
    clients: Arc<Clients>,
    settings: Arc<Settings>,
    named: RwLock<Hosts>,
    allowed: Arc<[IpNet]>,
    defaults: Defaults,
    proxies: Rotation,
    jar: Jar,
    login_jar: Jar,
    keeping: Keeping,
}

impl Fetcher {
    /// `named` is what the spider's code names, and `allowed` the operator's `--allow-address`.
    pub fn new(
        clients: Arc<Clients>,
        settings: Arc<Settings>,
        named: Hosts,
        allowed: Vec<IpNet>,
    ) -> Fetcher {
        let proxies = settings.proxy.iter().chain(&settings.proxies);
        Fetcher {
            named: RwLock::new(named),
            allowed: allowed.into(),
            defaults: Defaults::new(&settings),
            // Crawls of one page each would otherwise all use the first proxy.
            proxies: Rotation::new(proxies.cloned().collect(), clients.count_crawl()),
            jar: Jar::default(),
            login_jar: Jar::default(),
            keeping: Keeping::default(),
            clients,
            settings,
        }
    }

    /// Names one more host and port.
    pub fn name(&self, url: &Url) {
        self.named
            .write()
            .expect("no holder panics")
            .add_origin(url);
    }

    pub fn is_named(&self, url: &Url) -> bool {
        self.named.read().expect("no holder panics").contains(url)
    }

    /// Whether `fetch` leaves out credentials set on this request, because its host is not named.
    pub fn withholds_credentials(&self, request: &Request) -> bool {
        let details = request.details();
        let has_any = !details.cookies.is_empty() || details.headers.keys().any(is_site_credential);
        has_any && !details.from_caller && !self.is_named(&request.url)
    }

    /// Whether another try would go through another proxy.
    pub fn rotates(&self) -> bool {
        self.proxies.urls.len() > 1
    }

    pub fn user_agent(&self) -> &str {
        &self.defaults.user_agent
    }

    /// The jar but for its shelf, session cookies too, if it has changed since the last call.
    pub fn changed_cookies(&self) -> Option<Bytes> {
        self.jar.save_if_changed()
    }

    pub fn restore_cookies(&self, saved: &[u8]) {
        self.jar.restore(saved);
        self.cache().into_iter().for_each(Cache::sign_in);
    }

    /// One exchange, over the network. A redirect is a response like any other.
    pub async fn fetch(&self, request: &Request) -> Result<Response, Failure> {
        self.fetch_up_to(request, None).await
    }

    /// As `fetch`, but with `length` in place of `max_response_size`, and a longer body is cut
    /// somewhere past it and marked partial. The cache may answer.
    pub async fn fetch_start(&self, request: &Request, length: u64) -> Result<Response, Failure> {
        match self.recall(request, Some(length)) {
            Some(response) => Ok(response),
            None => self.fetch_up_to(request, Some(length)).await,
        }
    }

    /// Applies the address rules. Gives the turn too, if it takes one of the proxies in rotation.
    fn choose_route(&self, request: &Request) -> Result<(Route, Option<usize>), Failure> {
        let (url, details) = (&request.url, request.details());
        let named = self.is_named(url);
        if !named {
            address::check_shown(url, &self.allowed)?;
        }
        if named || details.from_caller {
            self.jar_for(request).give(url, &details.cookies)?;
        }
        let mut turn = None;
        let proxy = match &details.proxy {
            Some(own) => Some((own.clone(), self.check_proxy(own)?)),
            None => {
                turn = self.proxies.take_turn();
                let url = match turn {
                    Some(turn) => Some(self.proxies.urls[turn].clone()),
                    None => self.clients.environment().proxy_for(url)?,
                };
                url.map(|url| (url, true))
            }
        };
        Ok((self.route(request, named, proxy), turn))
    }

    async fn fetch_up_to(&self, request: &Request, cut: Option<u64>) -> Result<Response, Failure> {
        let (route, turn) = self.choose_route(request)?;
        let limit = request.details().timeout.unwrap_or(self.settings.timeout);
        let mut witness = self.witness(request, route.named);
        let exchange = self.exchange(request, &route, cut, witness.as_deref_mut());
        let outcome = timeout(limit, exchange).await;
        let outcome = outcome.unwrap_or_else(|_| {
            let seconds = limit.as_secs_f64();
            let message = format!("the download took longer than timeout ({seconds} s)");
            Err(Failure::new(FailureKind::Timeout, message))
        });
        if let Some(turn) = turn {
            self.proxies.report(turn, &outcome);
        }
        if let Some(witness) = witness {
            Box::pin(self.keep(*witness, request, &route, &outcome)).await;
        }
        outcome
    }

    /// A request's own proxy is an address like any other. Returns whether it is named.
    fn check_proxy(&self, proxy: &Url) -> Result<bool, Failure> {
        let same = |url: &Url| {
            url.host_str() == proxy.host_str()
                && url.port_or_known_default() == proxy.port_or_known_default()
        };
        let named = self.is_named(proxy) || self.proxies.urls.iter().any(same);
        if !named {
            address::check_shown(proxy, &self.allowed).map_err(|refusal| {
                Failure::new(refusal.kind, format!("the proxy {}", refusal.message))
            })?;
        }
        Ok(named)
    }

    fn route(&self, request: &Request, named: bool, proxy: Option<(Url, bool)>) -> Route {
        let proxy = proxy.map(|(url, named)| {
            let own = request.details().headers.get(PROXY_AUTHORIZATION);
            // The one in the settings is not for a proxy that a page or a caller chose.
            let shared = self.settings.headers.as_ref().filter(|_| named);
            let authorization = own.or_else(|| shared?.get(PROXY_AUTHORIZATION));
            Via {
                authorization: authorization.filter(|_| !has_userinfo(&url)).cloned(),
                url,
                named,
            }
        });
        let is_secure = |url: &Url| url.scheme() == "https";
        let secure = is_secure(&request.url) || proxy.iter().any(|via| is_secure(&via.url));
        let tls = match (
            secure,
            self.settings.verify && !request.details().unverified,
        ) {
            (false, _) => Tls::Unused,
            (true, true) => Tls::Verified,
            (true, false) => Tls::Unverified,
        };
        Route {
            tls,
            named,
            allowed: self.allowed.clone(),
            proxy,
        }
    }

    async fn exchange(
        &self,
        request: &Request,
        route: &Route,
        cut: Option<u64>,
        mut witness: Option<&mut Witness>,
    ) -> Result<Response, Failure> {
        // Pinned, or this future would hold it twice, and a download is copied as it is spawned.
        let sent = self.unless_silent(pin!(self.send(request, route))).await;
        let (latency, mut incoming) = sent??;
        let mut response = Response {
            status: incoming.status().as_u16(),
            version: incoming.version(),
            headers: std::mem::take(incoming.headers_mut()),
            latency,
            ..Response::default()
        };
        self.jar_for(request)
            .receive(&request.url, &response.headers);
        if let Some(witness) = &mut witness {
            witness.see_head(&response, &incoming, route);
        }

        let (expected, limit) = (
            incoming.content_length(),
            cut.unwrap_or(self.settings.max_response_size),
        );
        if let Some(length) = expected.filter(|length| *length > limit && cut.is_none()) {
            let message = format!("the body is {length} bytes, over max_response_size ({limit})");
            return Err(Failure::new(FailureKind::TooLarge, message));
        }
        let mut body = Body::new(&response.headers, expected, limit)?;
        if let Err(failure) = self
            .read(&mut incoming, &response.headers, &mut body, witness)
            .await
        {
            // A browser follows a redirect without looking at its body.
            let redirects = !request.details().dont_redirect
                && redirect::location(response.status, &response.headers).is_some();
            response.partial = match failure.kind {
                FailureKind::Incomplete => redirects || self.settings.allow_partial,
                FailureKind::Decoding => redirects,
                FailureKind::TooLarge => cut.is_some(),
                _ => false,
            };
            if !response.partial {
                return Err(failure);
            }
        }
        response.body = body.into_bytes();
        Ok(response)
    }

    /// Gives the response's head, and how long it took.
    async fn send(
        &self,
        request: &Request,
        route: &Route,
    ) -> Result<(std::time::Duration, reqwest::Response), Failure> {
        let client = self.clients.get(route)?;
        let started = Instant::now();
        let attempt = async {
            let sent = client.execute(self.outgoing(request, route.named)).await;
            (sent, DIALLED.with(Cell::get))
        };
        let (mut sent, dialled) = DIALLED.scope(Cell::new(false), attempt).await;
        // A server may close an idle connection just as it is used again. The other idle ones are
        // then suspect too, hence a client that has none.
        let repeatable = matches!(request.details().method, Method::GET | Method::HEAD);
        if repeatable && !dialled && sent.as_ref().is_err_and(failures::is_hang_up) {
            let client = self.clients.build(route)?;
            sent = client.execute(self.outgoing(request, route.named)).await;
        }
        let proxy = route.proxy.as_ref().map(|via| &via.url);
        let incoming = sent.map_err(|error| failures::unanswered(error, &request.url, proxy))?;
        Ok((started.elapsed(), incoming))
    }

    fn outgoing(&self, request: &Request, named: bool) -> reqwest::Request {
        let details = request.details();
        let mut headers = self.defaults.for_request(request, named);
        // The client sends it to the proxy. Here it would go through a tunnel to the site.
        headers.remove(PROXY_AUTHORIZATION);
        if !details.own_cookies_only {
            self.jar_for(request).add_to(&mut headers, &request.url);
        } else if named {
            let own = Jar::default();
            // The crawl's jar has taken the same ones, so they are valid.
            let _ = own.give(&request.url, &details.cookies);
            own.add_to(&mut headers, &request.url);
        }
        let mut url = request.url.clone();
        if has_userinfo(&url) {
            let _ = (url.set_password(None), url.set_username(""));
        }
        let mut outgoing = reqwest::Request::new(details.method.clone(), url);
        *outgoing.headers_mut() = headers;
        if !details.body.is_empty() {
            *outgoing.body_mut() = Some(details.body.clone().into());
        }
        outgoing
    }

    async fn read(
        &self,
        incoming: &mut reqwest::Response,
        headers: &HeaderMap,
        body: &mut Body,
        mut witness: Option<&mut Witness>,
    ) -> Result<(), Failure> {
        let ends_by_closing = incoming.version() < Version::HTTP_2
            && body.expected.is_none()
            && !headers.contains_key(TRANSFER_ENCODING);
        loop {
            match self.unless_silent(incoming.chunk()).await? {
                Ok(Some(chunk)) => {
                    if let Some(witness) = &mut witness {
                        witness.see_chunk(&chunk);
                    }
                    body.push(chunk)?;
                }
                Ok(None) => break,
                // Many servers close TLS without notice, and browsers let them.
                Err(error) if ends_by_closing && failures::is_early_end(&error) => break,
                Err(error) => {
                    return Err(failures::cut_short(&error, body.received, body.expected));
                }
            }
        }
        body.check_complete()
    }

    async fn unless_silent<T>(&self, step: impl Future<Output = T>) -> Result<T, Failure> {
        let Some(limit) = self.settings.read_timeout else {
            return Ok(step.await);
        };
        timeout(limit, step).await.map_err(|_| {
            let seconds = limit.as_secs_f64();
            let message = format!("the server sent nothing for read_timeout ({seconds} s)");
            Failure::new(FailureKind::Timeout, message)
        })
    }
}
