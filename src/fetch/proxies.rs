//! Chooses a request's proxy: from the settings, in rotation, or from the environment.

use std::sync::Mutex;
use std::time::Duration;

use hyper_util::client::proxy::matcher::Matcher;
use tokio::time::Instant;
use url::{Position, Url};

use crate::model::settings::parse_proxy;
use crate::model::{Failure, FailureKind, Response};

const FIRST_REST: Duration = Duration::from_secs(30);
const LONGEST_REST: Duration = Duration::from_secs(600);

/// Takes proxies in turn, passing over those that were lately blocked or dead.
pub struct Rotation {
    pub urls: Vec<Url>,
    /// Whose turn is next, and each proxy's last rest if it has not worked since.
    state: Mutex<(usize, Vec<Option<Rest>>)>,
}

#[derive(Clone, Copy)]
struct Rest {
    until: Instant,
    length: Duration,
}

impl Rotation {
    pub fn new(urls: Vec<Url>, first: usize) -> Rotation {
        let state = Mutex::new((first, vec![None; urls.len()]));
        Rotation { urls, state }
    }

    /// When all are resting, the one whose rest ends first: a crawl never waits for a proxy.
    pub fn take_turn(&self) -> Option<usize> {
        if self.urls.is_empty() {
            return None;
        }
        let now = Instant::now();
        let (next, rests) = &mut *self.state.lock().expect("no holder panics");
        let ready_at = |turn: &usize| rests[*turn].map_or(now, |rest| rest.until);
        let turns = (0..rests.len()).map(|step| (*next + step) % rests.len());
        let ready = turns.clone().find(|turn| ready_at(turn) <= now);
        let turn = ready.or_else(|| turns.min_by_key(ready_at))?;
        *next = turn + 1;
        Some(turn)
    }

    pub fn report(&self, turn: usize, outcome: &Result<Response, Failure>) {
        let failed = match outcome {
            Ok(response) => response.is_block(),
            Err(failure) if failure.kind.is_transient() || failure.kind == FailureKind::Tls => true,
            Err(_) => return,
        };
        let now = Instant::now();
        let rest = &mut self.state.lock().expect("no holder panics").1[turn];
        let length = match *rest {
            None => FIRST_REST,
            // Requests that were under way together count as one failure.
            Some(rest) if rest.until > now => rest.length,
            Some(rest) => LONGEST_REST.min(rest.length * 2),
        };
        let until = now + length;
        *rest = failed.then_some(Rest { until, length });
    }
}

/// `http_proxy`, `https_proxy` and `no_proxy`. Lower case wins over upper, as in Python.
pub struct Environment {
    /// A wrong value fails its requests: going without the proxy would give the crawler away.
    http: Option<Result<Url, Failure>>,
    https: Option<Result<Url, Failure>>,
    /// Only asked whether `no_proxy` leaves a host alone.
    matcher: Matcher,
}

impl Environment {
    pub fn read(variable: impl Fn(&str) -> Option<String>) -> Environment {
        let text = |name: &str| variable(name).or_else(|| variable(&name.to_uppercase()));
        let proxy = |name| {
            let text = text(name).filter(|text| !text.trim().is_empty())?;
            Some(parse_proxy(&text).map_err(|cause| {
                let message = format!("the environment variable {name} {cause}");
                Failure::new(FailureKind::InvalidRequest, message)
            }))
        };
        let matcher = Matcher::builder().all("http://proxy");
        Environment {
            http: proxy("http_proxy"),
            https: proxy("https_proxy"),
            matcher: matcher
                .no(text("no_proxy").unwrap_or_default())
                .build_lossy(),
        }
    }

    pub fn proxy_for(&self, url: &Url) -> Result<Option<Url>, Failure> {
        let proxy = match url.scheme() {
            "https" => &self.https,
            _ => &self.http,
        };
        let exempt = || {
            let uri = url[..Position::BeforePath].parse();
            uri.is_ok_and(|uri| self.matcher.intercept(&uri).is_none())
        };
        proxy.as_ref().filter(|_| !exempt()).cloned().transpose()
    }
}
