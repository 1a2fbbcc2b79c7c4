//! One page in a tab: answers its requests, and knows whether any are left.

use std::ops::Deref;
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use http::HeaderValue;
use http::header::CONTENT_TYPE;
use serde_json::{Value, json};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until};
use url::Url;

use super::connection::{Answer, Event, gone};
use super::cookies::Told;
use super::polls::Polls;
use super::relay::{self, Asker};
use super::sockets::{self, Deed, News, Sockets};
use super::tab::{Tab, text};
use super::{Clock, Errand, Order, Renderer, broken, wrong};
use crate::fetch::cookies::Jar;
use crate::fetch::headers::same_origin;
use crate::fetch::{Kind, decode, kind, redirect};
use crate::model::{Failure, FailureKind, Fingerprint, Request, Response};

/// How long a request counts as open in the browser with no word of it. Some never get one: a
/// body that no script reads, or a worker's own script.
const UNHEARD_FOR: Duration = Duration::from_secs(1);
/// A request that is made more often than this may be a poll; see `polls`.
const MOST_REPEATS: u32 = 2;
/// Longer than any timeout.
const NO_END: Duration = Duration::from_secs(2_000_000_000);
const MOST_REQUESTS: usize = 2000;

pub struct Visit<'a> {
    pub renderer: &'a Renderer,
    pub tab: &'a mut Tab,
    pub order: Order<'a>,
    pub clock: Arc<Clock>,
    pub timeout: Duration,
    /// What is being waited for, as a timeout's message says it.
    pub awaited: String,
    /// The last document of the top frame, which `order.response` is.
    pub url: Url,
    /// It is not HTML, and was kept from the browser.
    pub is_file: bool,
    pub told: Told,
    /// Counts what shows that the page is still at work.
    pub stirs: u64,
    pub polls: Polls,
    pub unauthorized: Vec<Url>,
    pub warnings: Vec<(String, String)>,
    stage: Stage,
    /// Until when the top frame counts as going elsewhere. A download, for one, never arrives.
    leaving: Option<Instant>,
    errands: JoinSet<(Paused, Result<Response, Failure>)>,
    awaited_errands: usize,
    sockets: Sockets,
    /// The browser's open requests by their id, and when each is forgotten.
    open: HashMap<String, Instant>,
    repeats: HashMap<Fingerprint, u32>,
    /// By the id of each pause: its URL, and whether redirects had left their first origin.
    hops: HashMap<String, (Url, bool)>,
}

/// Until the first document is shown, events are those of the tab's last page.
#[derive(PartialEq)]
enum Stage {
    Asked,
    Given,
    Shown,
}

struct Paused {
    session: String,
    id: String,
    network_id: String,
    request: Request,
    is_top: bool,
    is_awaited: bool,
    /// It is for a script or its data, without which the page is not what it should be.
    is_vital: bool,
}

impl<'a> Visit<'a> {
    pub fn new(renderer: &'a Renderer, tab: &'a mut Tab, order: Order<'a>) -> Visit<'a> {
        Visit {
            timeout: (order.request.details().timeout).unwrap_or(renderer.settings.timeout),
            url: order.request.url.clone(),
            renderer,
            tab,
            order,
            clock: Clock::start().into(),
            awaited: String::new(),
            is_file: false,
            told: Told::default(),
            stirs: 0,
            polls: Polls::default(),
            unauthorized: Vec::new(),
            warnings: Vec::new(),
            stage: Stage::Asked,
            leaving: None,
            errands: JoinSet::new(),
            awaited_errands: 0,
            sockets: Sockets::new(renderer.settings.max_response_size),
            open: HashMap::default(),
            repeats: HashMap::default(),
            hops: HashMap::default(),
        }
    }

    pub fn jar(&self) -> impl Deref<Target = Jar> + use<'a> {
        self.renderer.fetcher.jar_for(self.order.request)
    }

    /// Whether the top frame has a document of this visit, and is not leaving it.
    pub fn has_document(&self) -> bool {
        self.stage == Stage::Shown && self.leaving.is_none_or(|until| until <= Instant::now())
    }

    pub fn is_quiet(&self) -> bool {
        let now = Instant::now();
        self.awaited_errands == 0 && self.open.values().all(|until| *until <= now)
    }

    /// Serves the page until the browser answers.
    pub async fn answer(&mut self, mut answer: Answer) -> Result<Result<Value, String>, Failure> {
        loop {
            if let Some(answer) = self.step(&mut answer).await? {
                // Events that came before it may still be queued.
                while let Ok(event) = self.tab.events.try_recv() {
                    self.hear(event)?;
                }
                return answer.map_err(|_| gone());
            }
        }
    }

    /// Serves the page until something has happened.
    pub async fn serve(&mut self) -> Result<(), Failure> {
        self.step(std::future::pending::<()>()).await.map(drop)
    }

    pub async fn serve_for(&mut self, time: Duration) -> Result<(), Failure> {
        let end = Instant::now() + time;
        while self.step(sleep_until(end)).await?.is_none() {}
        Ok(())
    }

    async fn step<T>(&mut self, other: impl Future<Output = T>) -> Result<Option<T>, Failure> {
        let Some(left) = self.timeout.checked_sub(self.clock.elapsed()) else {
            let (seconds, awaited) = (self.timeout.as_secs_f64(), &self.awaited);
            let message = format!("the browser waited longer than timeout ({seconds} s) {awaited}");
            return Err(Failure::new(FailureKind::Timeout, message));
        };
        let now = Instant::now();
        let lapses = self.open.values().copied().filter(|until| *until > now);
        let wake = lapses.fold(now + left.min(UNHEARD_FOR / 4), Instant::min);
        tokio::select! {
            biased;
            event = self.tab.events.recv() => self.hear(event.ok_or_else(gone)?)?,
            Some(done) = self.errands.join_next() => {
                let (paused, result) = done.map_err(broken)?;
                self.fetched(paused, result)?;
            }
            output = other => return Ok(Some(output)),
            Some(news) = self.sockets.news.recv() => self.socket_said(news),
            () = sleep_until(wake) => {}
        }
        Ok(None)
    }

    fn hear(&mut self, event: Event) -> Result<(), Failure> {
        let params = &event.params;
        let is_own = event.session == self.tab.session;
        let is_top = params["frameId"] == self.tab.frame.as_str();
        match event.method.as_str() {
            "Fetch.requestPaused" if self.hops.len() >= MOST_REQUESTS && is_vital(params) => {
                let message = format!("the page made more than {MOST_REQUESTS} requests");
                return Err(wrong(message));
            }
            "Fetch.requestPaused" => self.paused(event),
            "Inspector.targetCrashed" if is_own => {
                return Err(broken("the page crashed the browser's tab"));
            }
            "Target.attachedToTarget" => self.tab.intercept(text(&params["sessionId"])),
            "Page.javascriptDialogOpening" => {
                (self.tab).tell("Page.handleJavaScriptDialog", json!({"accept": true}))
            }
            "Page.frameNavigated"
                if params["frame"]["id"] == self.tab.frame.as_str()
                    && self.stage != Stage::Asked =>
            {
                (self.stage, self.leaving) = (Stage::Shown, None);
                self.open.clear();
                self.polls.forget();
                self.stirs += 1;
            }
            _ if self.stage != Stage::Shown => {}
            "Page.frameRequestedNavigation" if is_top && params["disposition"] == "currentTab" => {
                self.leaving = self.leaving.max(Some(Instant::now() + UNHEARD_FOR));
                self.stirs += 1;
            }
            "Network.requestWillBeSent" if text(&params["request"]["url"]).starts_with("http") => {
                let id = text(&params["requestId"]).to_owned();
                self.open.entry(id).or_insert(Instant::now() + UNHEARD_FOR);
            }
            "Network.loadingFinished" | "Network.loadingFailed" => {
                self.open.remove(text(&params["requestId"]));
                self.polls.end(text(&params["requestId"]));
            }
            "Network.webSocketCreated" => {
                let url = text(&params["url"]);
                let message =
                    format!("the WebSocket of a frame or a worker, to {url}, is not opened");
                self.warn("WebSocket", message);
            }
            _ => {}
        }
        Ok(())
    }

    pub fn warn(&mut self, subject: &str, message: String) {
        if self.warnings.iter().all(|known| known.0 != subject) {
            self.warnings.push((subject.to_owned(), message));
        }
    }

    fn refuse(&self, session: &str, id: &str, is_top: bool) {
        // Any other reason would put an error page in the document's place.
        let reason = if is_top { "Aborted" } else { "BlockedByClient" };
        let params = json!({"requestId": id, "errorReason": reason});
        self.tab.tell_in(session, "Fetch.failRequest", params);
    }

    fn paused(&mut self, event: Event) {
        let (session, params) = (event.session, event.params);
        let (id, sort) = (text(&params["requestId"]), text(&params["resourceType"]));
        let is_top = sort == "Document" && params["frameId"] == self.tab.frame.as_str();
        if is_top && self.stage == Stage::Asked && self.is_first(text(&params["request"]["url"])) {
            self.stage = Stage::Given;
            return self.show(&session, id);
        }
        if params["request"]["url"] == sockets::ADDRESS && self.stage != Stage::Asked {
            self.use_socket(id, &params["request"]);
            return self.refuse(&session, id, false);
        }
        let is_wanted = match sort {
            "Image" => self.order.browser.load_images,
            "Font" | "Media" | "Ping" | "Prefetch" | "Manifest" | "CSPViolationReport" => false,
            _ => !text(&params["request"]["url"]).ends_with("/favicon.ico"),
        };
        let before = self.hops.get(text(&params["redirectedRequestId"]));
        let url = Url::parse(text(&params["request"]["url"])).ok();
        let asker = Asker {
            first: self.order.request,
            page: &self.url,
            is_top,
            left_origin: (before.zip(url.as_ref()))
                .is_some_and(|((from, left), to)| *left || !same_origin(from, to)),
        };
        let is_served = is_wanted && self.stage != Stage::Asked && self.hops.len() < MOST_REQUESTS;
        let fetcher = &self.renderer.fetcher;
        let request = || relay::request(&params["request"], &asker, &self.told, fetcher);
        let Some(request) = is_served.then(request).flatten() else {
            return self.refuse(&session, id, is_top);
        };
        let hop = (request.url.clone(), asker.left_origin);
        self.hops.insert(id.to_owned(), hop);
        let repeats = self.repeats.entry(relay::identity(&request)).or_default();
        *repeats += 1;
        let is_awaited = is_top || (*repeats <= MOST_REPEATS && sort != "EventSource");
        let network_id = text(&params["networkId"]).to_owned();
        self.open.insert(network_id.clone(), Instant::now());
        if !is_awaited && is_vital(&params) {
            self.polls.asked(network_id.clone());
        }
        if is_top {
            self.leaving = Some(Instant::now() + NO_END);
        }
        self.awaited_errands += usize::from(is_awaited);
        self.stirs += u64::from(is_awaited);
        let errand = Errand {
            leaves_site: is_top && request.site() != self.order.request.site(),
            request: request.clone(),
            upgrade: None,
        };
        let paused = Paused {
            session,
            id: id.to_owned(),
            network_id,
            request,
            is_top,
            is_awaited,
            is_vital: is_vital(&params),
        };
        let (network, clock) = (self.order.network.clone(), self.clock.clone());
        let leak = self
            .order
            .login
            .filter(|it| relay::carries(&errand.request, &it.password));
        let checked = leak.map(|login| fetcher.check_password_goes_to(login, &errand.request.url));
        self.errands.spawn(async move {
            match checked {
                Some(Err(why)) => (paused, Err(wrong(why))),
                _ => (paused, network.fetch(errand, &clock).await),
            }
        });
    }

    fn use_socket(&mut self, pause: &str, asked: &Value) -> Option<()> {
        let deed: Deed = serde_json::from_slice(&relay::body(asked)?).ok()?;
        let Some(url) = deed
            .url
            .as_ref()
            .filter(|_| self.hops.len() < MOST_REQUESTS)
        else {
            self.sockets.pass_on(deed);
            return Some(());
        };
        let mut headers = json!({"Origin": self.url.origin().ascii_serialization()});
        if !deed.protocols.is_empty() {
            headers["Sec-WebSocket-Protocol"] = deed.protocols.as_str().into();
        }
        let asker = Asker {
            first: self.order.request,
            page: &self.url,
            is_top: false,
            left_origin: false,
        };
        let asked = json!({"url": url, "method": "GET", "headers": headers});
        let request = relay::request(&asked, &asker, &self.told, &self.renderer.fetcher)?;
        (self.hops).insert(pause.to_owned(), (request.url.clone(), false));
        self.awaited_errands += 1;
        let (network, clock) = (self.order.network.clone(), self.clock.clone());
        self.sockets.open(deed.id, request, network, clock);
        Some(())
    }

    fn socket_said(&mut self, news: News) {
        self.awaited_errands -= usize::from(news.opening.is_some());
        self.stirs += 1;
        if let Some(Err(failure)) = news.opening {
            self.warn("WebSocket", format!("a WebSocket did not open: {failure}"));
        }
        let call = format!("window[Symbol.for('netweir.socket')]({})", news.event);
        (self.tab).tell("Runtime.evaluate", json!({"expression": call}));
    }

    /// The tab's last page may still be going somewhere of its own accord.
    fn is_first(&self, asked: &str) -> bool {
        let plain = |url: &str| {
            let url = url.split('#').next().unwrap_or_default();
            percent_encoding::percent_decode_str(url).collect::<Vec<_>>()
        };
        self.tab.pages == 0 || plain(asked) == plain(self.address().as_str())
    }

    /// The first URL, as the browser is given it.
    pub fn address(&self) -> Url {
        let mut url = self.order.request.url.clone();
        let _ = (url.set_password(None), url.set_username(""));
        url
    }

    /// Gives the top frame `order.response`, to be read as any other page of the crawl would be.
    fn show(&mut self, session: &str, id: &str) {
        let mut page = self.order.response.clone();
        let label = self.order.request.details().encoding.as_ref();
        let forced = label.and_then(|label| encoding_rs::Encoding::for_label(label.as_bytes()));
        let encoding = decode(&page, &self.url, forced).1.name();
        if let Ok(label) = HeaderValue::try_from(format!("text/html; charset={encoding}")) {
            page.headers.insert(CONTENT_TYPE, label);
        }
        page.status = 200;
        let cookies = self.told.lines(&self.jar(), &self.url, &page.headers, true);
        let params = relay::fulfilment(id, &page, cookies);
        self.tab.tell_in(session, "Fetch.fulfillRequest", params);
    }

    fn fetched(
        &mut self,
        paused: Paused,
        result: Result<Response, Failure>,
    ) -> Result<(), Failure> {
        let (session, id, url) = (&paused.session, &paused.id, &paused.request.url);
        if paused.is_awaited {
            self.awaited_errands -= 1;
            self.stirs += 1;
            (self.open).insert(paused.network_id, Instant::now() + UNHEARD_FOR);
            let latency = result.as_ref().map_or(Duration::ZERO, |it| it.latency);
            self.polls.slowest = self.polls.slowest.max(latency);
        } else {
            (self.polls).answered(&paused.network_id, Instant::now() + UNHEARD_FOR);
        }
        let is_own = paused.is_vital && paused.is_awaited && same_origin(url, &self.url);
        let response = match result {
            Ok(response) => response,
            // Another try may get the whole page.
            Err(failure) if paused.is_top || (is_own && failure.kind.is_transient()) => {
                let message = format!("the page asked for {url}: {failure}");
                return Err(Failure::new(failure.kind, message));
            }
            Err(failure) => {
                if paused.is_vital {
                    let subject = format!("{} {}", paused.request.site(), failure.kind.name());
                    self.warn(&subject, format!("it did not get {url}: {failure}"));
                }
                self.refuse(session, id, false);
                return Ok(());
            }
        };
        if response.status == 401 && (paused.is_vital || paused.is_top) {
            self.unauthorized.push(url.clone());
        } else if response.status >= 400 && is_own {
            let status = response.status;
            self.warn(
                &format!("status {status}"),
                format!("it got status {status} for {url}"),
            );
        }
        if !paused.is_top || redirect(&paused.request, &response).is_some() {
            let cookies = self.told.lines(&self.jar(), url, &response.headers, false);
            let params = relay::fulfilment(id, &response, cookies);
            self.tab.tell_in(session, "Fetch.fulfillRequest", params);
        } else if matches!(response.status, 204 | 205) {
            self.leaving = None;
            self.refuse(session, id, true);
        } else {
            self.is_file = kind(&response) != Kind::Html;
            (self.url, self.order.response) = (url.clone(), response);
            if self.is_file {
                self.leaving = None;
                self.refuse(session, id, true);
            } else {
                self.leaving = Some(Instant::now() + self.timeout / 4);
                self.show(session, id);
            }
        }
        Ok(())
    }
}

/// Whether a paused request is for a script or its data.
fn is_vital(params: &Value) -> bool {
    matches!(text(&params["resourceType"]), "Script" | "XHR" | "Fetch")
        && params["request"]["url"] != sockets::ADDRESS
}
