//! Renders pages in Chromium, over the DevTools protocol.
//!
//! The browser has no network of its own. Each request of a page is intercepted and answered by the
//! crawl's fetcher, so proxies, cookies, limits and the address rules stand once, and whatever
//! cannot be intercepted goes nowhere.

mod clock;
mod connection;
mod cookies;
mod polls;
mod process;
mod relay;
mod sockets;
mod steps;
mod tab;
mod visit;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use foldhash::HashMap;
use futures_util::future::BoxFuture;
use tokio::sync::{Semaphore, oneshot};
use url::Url;

pub use clock::Clock;
use connection::Connection;
pub use process::{remove_profiles, remove_profiles_in_handler};
use tab::Tab;
use visit::Visit;

use super::Fetcher;
use crate::dom::Pattern;
use crate::model::{Browser, Failure, FailureKind, Login, Request, Response, Settings};

/// A tab is replaced after this many pages, since Chromium gives back memory only then.
const PAGES_FOR_A_TAB: u32 = 100;

/// Fetches for a page.
pub trait Network: Send + Sync {
    /// It stops the clock while a stated limit makes it wait.
    fn fetch<'a>(
        &'a self,
        errand: Errand,
        clock: &'a Clock,
    ) -> BoxFuture<'a, Result<Response, Failure>>;
}

/// A request that a page makes.
pub struct Errand {
    pub request: Request,
    /// The page itself is going to another host or port.
    pub leaves_site: bool,
    /// Takes the connection, if the request is for a WebSocket.
    upgrade: Option<oneshot::Sender<reqwest::Upgraded>>,
}

impl Errand {
    pub fn recall(&self, fetcher: &Fetcher) -> Option<Response> {
        (self.upgrade.is_none()).then(|| fetcher.recall(&self.request, None))?
    }

    pub async fn send(&mut self, fetcher: &Fetcher) -> Result<Response, Failure> {
        let Some(taker) = self.upgrade.take() else {
            return fetcher.fetch(&self.request).await;
        };
        let (head, stream) = fetcher.upgrade(&self.request).await?;
        let _ = stream.map(|stream| taker.send(stream));
        Ok(head)
    }
}

/// An HTML response, and what to do with it.
pub struct Order<'a> {
    pub request: &'a Request,
    pub response: Response,
    pub browser: &'a Browser,
    /// The page's form is to be filled in and sent.
    pub login: Option<&'a Login>,
    pub network: Arc<dyn Network>,
}

pub struct Rendered {
    /// Where the page ended up.
    pub url: Url,
    pub response: Response,
    /// Those of its requests that were answered with 401.
    pub unauthorized: Vec<Url>,
    /// Where the password was typed.
    pub form: Option<Url>,
    /// Each with its subject.
    pub warnings: Vec<(String, String)>,
}

/// The browsers of a process: the local one, and one for each `browser_endpoint`.
#[derive(Default)]
pub struct Browsers {
    slots: Mutex<HashMap<Option<Url>, Arc<Slot>>>,
    /// Crawls with the same `browser_pages` share that many.
    places: Mutex<HashMap<u64, Arc<Semaphore>>>,
}

#[derive(Default)]
struct Slot {
    starting: tokio::sync::Mutex<()>,
    connection: Mutex<Option<Arc<Connection>>>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Browsers {
    /// A browser that is running, started or reached now if need be.
    async fn connection(&self, endpoint: &Option<Url>) -> Result<Arc<Connection>, Failure> {
        let slot = lock(&self.slots)
            .entry(endpoint.clone())
            .or_default()
            .clone();
        let _only_one = slot.starting.lock().await;
        if let Some(known) = lock(&slot.connection).as_ref() {
            if known.is_open() {
                return Ok(known.clone());
            }
            known.close();
        }
        let connection = Arc::new(match endpoint {
            Some(url) => Connection::remote(url).await?,
            None => Connection::local().await?,
        });
        *lock(&slot.connection) = Some(connection.clone());
        Ok(connection)
    }

    /// Ends the local browser, and removes its profile.
    pub fn close(&self) {
        for slot in lock(&self.slots).values() {
            lock(&slot.connection).take().inspect(|it| it.close());
        }
    }
}

/// One for each crawl, whose tabs are its own.
pub struct Renderer {
    browsers: Arc<Browsers>,
    fetcher: Arc<Fetcher>,
    settings: Arc<Settings>,
    places: Arc<Semaphore>,
    idle: Mutex<Vec<Tab>>,
    patterns: Mutex<HashMap<String, Pattern>>,
}

impl Renderer {
    pub fn new(
        browsers: Arc<Browsers>,
        fetcher: Arc<Fetcher>,
        settings: Arc<Settings>,
    ) -> Renderer {
        let most = settings.browser_pages;
        let fresh = || Arc::new(Semaphore::new(most.min(1 << 20) as usize));
        let places = (lock(&browsers.places).entry(most).or_insert_with(fresh)).clone();
        Renderer {
            browsers,
            fetcher,
            settings,
            places,
            idle: Mutex::default(),
            patterns: Mutex::default(),
        }
    }

    /// Whether the URL has one of `allow`, if there are any, and none of `deny`.
    pub fn admits(&self, allow: &[String], deny: &[String], url: &Url) -> Result<bool, Failure> {
        let mut patterns = lock(&self.patterns);
        let mut any = |sources: &[String]| {
            for source in sources {
                if !patterns.contains_key(source) {
                    patterns.insert(source.clone(), Pattern::new(source).map_err(wrong)?);
                }
                if patterns[source].is_match(url.as_str()).map_err(wrong)? {
                    return Ok(true);
                }
            }
            Ok::<_, Failure>(false)
        };
        Ok((allow.is_empty() || any(allow)?) && !any(deny)?)
    }

    /// A tab is used again only after a page that went well. Dropping it closes it.
    pub async fn render(&self, order: Order<'_>) -> Result<Rendered, Failure> {
        let _place = self.places.acquire().await;
        let is_login = order.login.is_some();
        let jar = &order.request.details().steering.jar;
        let storage = (!is_login).then(|| self.fetcher.jar_for(order.request).storage());
        let storage = storage.flatten();
        let used = (!is_login).then(|| lock(&self.idle).pop()).flatten();
        // What its pages have put in web storage belongs to their session.
        let fits = |tab: &Tab| tab.storage == storage && tab.jar == *jar;
        let mut tab = match used.filter(|tab| tab.is_open() && fits(tab)) {
            Some(tab) => tab,
            None => {
                let endpoint = &self.settings.browser_endpoint;
                let connection = self.browsers.connection(endpoint).await?;
                Tab::open(connection, self.fetcher.user_agent(), storage).await?
            }
        };
        tab.jar = jar.clone();
        let rendered = Visit::new(self, &mut tab, order).run().await?;
        tab.pages += 1;
        if !is_login && tab.pages < PAGES_FOR_A_TAB {
            lock(&self.idle).push(tab);
        }
        Ok(rendered)
    }
}

/// A failure that another try would meet too.
fn wrong(why: impl ToString) -> Failure {
    Failure::new(FailureKind::Render, why.to_string())
}

/// A failure of the browser itself, which a new one may not have.
fn broken(why: impl ToString) -> Failure {
    Failure::new(FailureKind::Browser, why.to_string())
}
