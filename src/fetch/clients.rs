//! The HTTP clients of a process, and so its open connections.
//!
//! A connection is checked against the address rules only when it is opened. So requests share a
//! client only if the rules are the same for them, which is what a [`Route`] spells out.

use std::cell::Cell;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use foldhash::HashMap;
use http::HeaderValue;
use ipnet::IpNet;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use reqwest::{Client, ClientBuilder};
use rustls::ClientConfig;
use rustls::crypto::aws_lc_rs;
use rustls_platform_verifier::Verifier;
use tower::util::MapRequestLayer;
use url::Url;

use super::dns::{Cache, Resolver};
use super::failures;
use super::proxies::Environment;
use crate::model::{Failure, FailureKind};

const MOST_CLIENTS: usize = 128;
const IDLE_TIME: Duration = Duration::from_secs(30);
const OPEN_FILES: u64 = 65_536;
/// hyper's own bound is 100, which sites that set many cookies pass.
const MOST_HEADERS: usize = 256;
/// As in Chrome.
const MOST_HEADER_BYTES: u32 = 256 << 10;

tokio::task_local! {
    /// Set when the request in whose scope it is starts a connection of its own.
    pub static DIALLED: Cell<bool>;
    /// The same for a whole fetch, and its caller's to watch.
    pub static CONNECTS: Cell<bool>;
}

/// Everything that decides how a connection is made.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Route {
    pub tls: Tls,
    /// Whether the spider names the site, which may then be at any address.
    pub named: bool,
    pub allowed: Arc<[IpNet]>,
    pub proxy: Option<Via>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Tls {
    /// Neither the site nor the proxy speaks TLS, so no root certificate need be read.
    Unused,
    Verified,
    Unverified,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Via {
    pub url: Url,
    pub named: bool,
    /// A `Proxy-Authorization` header that the spider set.
    pub authorization: Option<HeaderValue>,
}

impl Route {
    /// Whether `host`, which is the proxy's or else the site's, is free of the address rules.
    pub fn names(&self, host: &str) -> bool {
        match &self.proxy {
            Some(proxy) if proxy.is_at(host) => proxy.named,
            _ => self.named,
        }
    }
}

impl Via {
    fn is_at(&self, host: &str) -> bool {
        let own = self.url.host_str().unwrap_or_default();
        own.eq_ignore_ascii_case(host)
    }
}

/// One for each process, shared by its crawls so that connections stay warm between them.
#[derive(Default)]
pub struct Clients {
    /// Each with the tick of its last use.
    built: Mutex<HashMap<Route, (Client, usize)>>,
    ticks: AtomicUsize,
    crawls: AtomicUsize,
    pub(super) names: Arc<Cache>,
    roots: OnceLock<Result<Arc<Verifier>, rustls::Error>>,
    environment: OnceLock<Environment>,
}

impl Clients {
    pub(super) fn environment(&self) -> &Environment {
        self.environment
            .get_or_init(|| Environment::read(|name| std::env::var(name).ok()))
    }

    /// How many crawls came before the one that asks.
    pub(super) fn count_crawl(&self) -> usize {
        self.crawls.fetch_add(1, Ordering::Relaxed)
    }

    pub(super) fn get(&self, route: &Route) -> Result<Client, Failure> {
        let tick = self.ticks.fetch_add(1, Ordering::Relaxed);
        let mut built = self.built.lock().expect("no holder panics");
        if let Some((client, used)) = built.get_mut(route) {
            *used = tick;
            return Ok(client.clone());
        }
        if built.is_empty() {
            allow_many_sockets();
        }
        if built.len() >= MOST_CLIENTS {
            let oldest = built.values().map(|(_, used)| *used).min();
            built.retain(|_, (_, used)| Some(*used) != oldest);
        }
        let client = self.build(route)?;
        built.insert(route.clone(), (client.clone(), tick));
        Ok(client)
    }

    /// A client that has no connection yet.
    pub(super) fn build(&self, route: &Route) -> Result<Client, Failure> {
        self.build_speaking(route, true)
    }

    pub(super) fn build_speaking(&self, route: &Route, http2: bool) -> Result<Client, Failure> {
        let mut builder = Client::builder()
            .redirect(reqwest::redirect::Policy::none())
            .referer(false)
            .no_proxy()
            .dns_resolver(Resolver {
                cache: self.names.clone(),
                route: Arc::new(route.clone()),
            })
            .connector_layer(MapRequestLayer::new(|destination| {
                let _ = DIALLED.try_with(|dialled| dialled.set(true));
                let _ = CONNECTS.try_with(|connects| connects.set(true));
                destination
            }))
            .pool_idle_timeout(IDLE_TIME)
            .http1_title_case_headers()
            .http1_allow_obsolete_multiline_headers_in_responses(true)
            .http1_allow_spaces_after_header_name_in_responses(true)
            .http1_ignore_invalid_headers_in_responses(true)
            .http1_max_headers(MOST_HEADERS)
            .http2_max_header_list_size(MOST_HEADER_BYTES);
        if !http2 {
            builder = builder.http1_only();
        }
        if let Some(via) = &route.proxy {
            let mut proxy = reqwest::Proxy::all(via.url.clone()).map_err(failures::unsendable)?;
            if let Some(authorization) = &via.authorization {
                proxy = proxy.custom_http_auth(authorization.clone());
            }
            builder = builder.proxy(proxy);
        }
        builder = match route.tls {
            Tls::Unused => builder.tls_certs_only([]),
            Tls::Unverified => builder.tls_danger_accept_invalid_certs(true),
            Tls::Verified => self.verifying(builder, http2).map_err(|cause| {
                let message = format!(
                    "no certificate can be checked ({cause}); \
                     install ca-certificates or set SSL_CERT_FILE"
                );
                Failure::new(FailureKind::Tls, message)
            })?,
        };
        builder.build().map_err(failures::unsendable)
    }

    /// Left to itself, reqwest reads the system's roots again for every client.
    fn verifying(
        &self,
        builder: ClientBuilder,
        http2: bool,
    ) -> Result<ClientBuilder, rustls::Error> {
        let provider = Arc::new(aws_lc_rs::default_provider());
        let load = || Verifier::new(provider.clone()).map(Arc::new);
        let roots = self.roots.get_or_init(load).clone()?;
        let mut config = ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()?
            .dangerous()
            .with_custom_certificate_verifier(roots)
            .with_no_client_auth();
        config.alpn_protocols = vec!["h2".into(), "http/1.1".into()];
        config.alpn_protocols.retain(|name| http2 || name != b"h2");
        Ok(builder.tls_backend_preconfigured(config))
    }
}

/// A crawl of many hosts leaves more idle connections than the usual limit of 1,024 open files.
fn allow_many_sockets() {
    if let Ok((soft, hard)) = getrlimit(Resource::RLIMIT_NOFILE) {
        let _ = setrlimit(Resource::RLIMIT_NOFILE, OPEN_FILES.clamp(soft, hard), hard);
    }
}
