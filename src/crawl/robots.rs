//! Fetches and remembers robots.txt files, with the meaning that RFC 9309 gives each status.

use std::pin::pin;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use foldhash::HashMap;
use http::header::PROXY_AUTHORIZATION;
use tokio::sync::OnceCell;
use tokio::time::Instant;

use super::robots_txt::{MOST_PARSED, RobotsTxt};
use super::run::back_off;
use super::turns::{Aside, Permit};
use crate::fetch::{self, Fetcher};
use crate::model::{Failure, FailureKind, Request, Settings};

const FRESH_FOR: Duration = Duration::from_secs(3600);
/// A site that was out of reach is tried again after this long.
const UNREACHABLE_FOR: Duration = Duration::from_secs(10);
const MOST_REMEMBERED: usize = 4096;
const MOST_HOPS: usize = 5;

#[derive(Clone)]
pub struct Verdict {
    /// Which of a site's two schemes it is for; see [`scheme_of`].
    pub scheme: usize,
    /// A failure is the fate of every request to the site.
    pub rules: Result<Arc<RobotsTxt>, Failure>,
    pub expires: Instant,
}

pub fn scheme_of(request: &Request) -> usize {
    usize::from(request.url.scheme() == "https")
}

type Entry = (Instant, Arc<OnceCell<Arc<RobotsTxt>>>);

/// Shared by a worker's crawls. Failures are not kept: they may be one crawl's own.
#[derive(Default)]
pub struct RobotsCache(Mutex<HashMap<String, Entry>>);

impl RobotsCache {
    fn entry(&self, request: &Request, fetcher: &Fetcher, now: Instant) -> Entry {
        let key = format!(
            "{} {}",
            request.url.origin().ascii_serialization(),
            fetcher.user_agent()
        );
        let mut entries = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(entry) = entries.get(&key).filter(|entry| entry.0 > now) {
            return entry.clone();
        }
        if entries.len() >= MOST_REMEMBERED {
            entries.clear();
        }
        entries
            .entry(key)
            .insert_entry((now + FRESH_FOR, Arc::default()))
            .get()
            .clone()
    }

    /// The verdict on the request's site, if it needs no fetch.
    pub fn known(&self, request: &Request, fetcher: &Fetcher, now: Instant) -> Option<Verdict> {
        let (expires, rules) = self.entry(request, fetcher, now);
        Some(Verdict {
            scheme: scheme_of(request),
            rules: Ok(rules.get()?.clone()),
            expires,
        })
    }

    /// `request` is from [`request_for`]. Each retry and hop waits for a turn, and so does the
    /// first try unless it has a `permit`.
    pub(super) async fn fetch(
        &self,
        request: Request,
        fetcher: &Fetcher,
        settings: &Settings,
        stated: &Aside,
        permit: Option<Permit>,
    ) -> Verdict {
        let (expires, rules) = self.entry(&request, fetcher, Instant::now());
        let rules = rules
            .get_or_try_init(|| read(&request, fetcher, settings, stated, permit))
            .await
            .cloned();
        let expires = if rules.is_ok() {
            expires
        } else {
            Instant::now() + UNREACHABLE_FOR
        };
        Verdict {
            scheme: scheme_of(&request),
            rules,
            expires,
        }
    }
}

/// The request for the robots.txt that governs `page`, by the same route.
pub fn request_for(page: &Request) -> Request {
    let mut request = Request::get(page.url.clone());
    request.url.set_path("/robots.txt");
    request.url.set_query(None);
    let (own, page) = (request.details_mut(), page.details());
    own.proxy = page.proxy.clone();
    own.unverified = page.unverified;
    own.timeout = page.timeout;
    own.left_origin = page.left_origin;
    if let Some(authorization) = page.headers.get(PROXY_AUTHORIZATION) {
        own.headers
            .insert(PROXY_AUTHORIZATION, authorization.clone());
    }
    request
}

async fn read(
    request: &Request,
    fetcher: &Fetcher,
    settings: &Settings,
    stated: &Aside,
    mut permit: Option<Permit>,
) -> Result<Arc<RobotsTxt>, Failure> {
    let mut retries = 0;
    loop {
        let may_retry = u64::from(retries) < settings.retries;
        match read_once(request.clone(), fetcher, may_retry, stated, permit.take()).await {
            Err(failure)
                if may_retry
                    && (failure.kind.is_transient() || failure.kind == FailureKind::Robots) =>
            {
                tokio::time::sleep(back_off(retries, settings)).await;
                retries += 1;
            }
            result => return result.map(Arc::new),
        }
    }
}

async fn read_once(
    mut request: Request,
    fetcher: &Fetcher,
    may_retry: bool,
    stated: &Aside,
    mut given: Option<Permit>,
) -> Result<RobotsTxt, Failure> {
    for hop in 0..=MOST_HOPS {
        let (permit, _asker) = match given.take() {
            None if fetcher.would_send(&request) => stated.permit(request.site()).await,
            given => (given.unwrap_or_default(), None),
        };
        let fetched = (permit.spend(pin!(fetcher.fetch_start(&request, MOST_PARSED as u64)))).await;
        let response = match fetched {
            // The site answered, with a file that we cannot have: the RFC's "unavailable".
            Err(failure) if hop > 0 && failure.kind == FailureKind::Address => break,
            Err(failure) if failure.kind == FailureKind::Decoding => break,
            result => result?,
        };
        match (response.status, fetch::redirect(&request, &response)) {
            (_, Some(Ok(next))) => request = next,
            (200..300, _) => return Ok(RobotsTxt::parse(&response.body, fetcher.user_agent())),
            // It may be the proxy that is turned away, and another may get the file.
            _ if response.is_block() && fetcher.rotates() && may_retry => {
                return Err(Failure::new(FailureKind::Proxy, "robots.txt was blocked"));
            }
            (status @ 500.., _) => {
                let message = format!(
                    "robots.txt answered {status}, which closes the site to crawlers; \
                     obey_robots=False would crawl it anyway"
                );
                return Err(Failure::new(FailureKind::Robots, message));
            }
            _ => break,
        }
    }
    Ok(RobotsTxt::default())
}
