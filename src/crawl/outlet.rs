//! How a callback's work reaches its crawl.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use tokio::sync::mpsc::UnboundedSender;
use url::Url;

use super::board::Post;
use super::frontier::{SiteId, Ticket};
use super::links::Links;
use super::robots::Verdict;
use super::run::Steered;
use super::turns::{Turn, Want};
use super::{Context, Course, Dropped, Keep, Letter, Opened, Page, Reason, Refusal};
use crate::fetch::browser::Rendered;
use crate::model::{CrawlError, Failure, Request, Response};

/// A callback pauses after this many outputs or bytes, until the crawl has room for more.
const PART_OUTPUTS: usize = 1024;
const PART_BYTES: usize = 1 << 20;

pub(super) type Resume = Box<dyn FnOnce() + Send>;

/// All that can happen to a crawl. One channel carries it, so the order of events is their order
/// on the main thread.
pub(super) enum Event {
    Opened(Result<Box<Opened>, Refusal>),
    Fetched(SiteId, Box<(Ticket, Result<Response, Failure>)>),
    Rendered(Box<(Ticket, Result<Rendered, Failure>)>),
    Robots(SiteId, Verdict),
    /// With no turn, the site need not wait for it.
    Turn(Want, Option<Turn>),
    Steered(Box<(Steered, Course)>),
    Output(u64, Output),
    Paused(u64, Resume),
    Done(u64, Box<Done>),
    State(Result<Bytes, String>),
    /// The state was not read, since a callback may be half way through changing it.
    Midway,
    Ledgers(Vec<Bytes>),
    /// From that hand, or from a hand's lead.
    Letter(u64, Box<Letter>),
    /// The spider's attributes that its other workers need, or why they cannot have them.
    Attributes(Result<Option<Bytes>, String>),
    /// This request's callback is gone, and why that is an error.
    Outdated(u64, String),
    Stop(Reason),
}

#[derive(Serialize, Deserialize)]
pub(super) enum Output {
    /// One line of JSON.
    Item(#[serde(with = "super::crew::blob")] Vec<u8>),
    Request(Request),
    Dropped(Box<Dropped>),
    /// Costs one item or request, and the callback goes on.
    Error(Box<CrawlError>),
}

impl Output {
    /// Of an item.
    pub fn size(&self) -> usize {
        match self {
            Output::Item(json) => json.len(),
            _ => 0,
        }
    }
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Done {
    pub raised: Option<CrawlError>,
    pub closes: Option<Reason>,
    pub repeated_links: u64,
    pub invalid_links: u64,
}

/// Takes what one callback produces. Dropping it unfinished counts as an error.
pub struct Outlet {
    id: u64,
    events: UnboundedSender<Event>,
    context: Arc<Context>,
    /// The page being read, if any.
    page: Option<Arc<Page>>,
    /// Those of that page.
    pub(super) links: Links,
    post: Option<Post>,
    outputs: usize,
    bytes: usize,
    done: Option<Box<Done>>,
}

impl Outlet {
    pub(super) fn new(
        id: u64,
        events: UnboundedSender<Event>,
        context: Arc<Context>,
        page: Option<Arc<Page>>,
    ) -> Outlet {
        let (links, done) = (Links::default(), Some(Box::default()));
        Outlet {
            id,
            events,
            context,
            page,
            links,
            post: None,
            outputs: 0,
            bytes: 0,
            done,
        }
    }

    pub(super) fn posted(mut self, post: Option<Post>) -> Outlet {
        self.post = post;
        self
    }

    /// The time since the callback's last output.
    pub fn silence(&self) -> Duration {
        self.post.as_ref().map(Post::silence).unwrap_or_default()
    }

    pub fn page(&self) -> Option<&Arc<Page>> {
        self.page.as_ref()
    }

    pub fn context(&self) -> &Context {
        &self.context
    }

    fn send(&mut self, output: Output) {
        self.outputs += 1;
        self.post.iter().for_each(Post::touch);
        let _ = self.events.send(Event::Output(self.id, output));
    }

    /// Takes one JSON object, without a line end.
    pub fn item(&mut self, json: Vec<u8>) {
        self.bytes += json.len();
        self.send(Output::Item(json));
    }

    /// `json` is the item, which only a probe reports.
    pub fn dropped(&mut self, reason: String, json: impl FnOnce() -> Vec<u8>) {
        let json = if self.context.keep == Keep::Json {
            json()
        } else {
            Vec::new()
        };
        let item = serde_json::from_slice(&json).unwrap_or_default();
        let url = self.page.as_ref().map(|page| page.url.to_string());
        let response = self.page.as_ref().map(|page| {
            let class = if page.is_markup() { "Html" } else { "Text" };
            format!("<{class}Response {} {}>", page.response.status, page.url)
        });
        let dropped = Dropped {
            item,
            reason,
            url,
            response,
        };
        self.send(Output::Dropped(dropped.into()));
    }

    pub fn request(&mut self, request: Request) {
        self.send(Output::Request(request));
    }

    pub fn error(&mut self, error: CrawlError) {
        self.send(Output::Error(error.into()));
    }

    /// Takes a link of `page` as a plain GET. Unless it is a repeat or not valid, `make` is given
    /// its URL.
    pub fn follow<E>(
        &mut self,
        page: &Arc<Page>,
        href: &str,
        make: impl FnOnce(Url) -> Result<Request, E>,
    ) -> Result<(), E> {
        let is_own = self.page.as_ref().is_some_and(|own| Arc::ptr_eq(own, page));
        if is_own {
            if self.links.is_taken(href) {
                self.repeated_link();
                return Ok(());
            }
            self.links.take(href);
            if self.links.recall(None, page, href).is_some() {
                // For `callback_timeout` it is an output, as it would be without that knowledge.
                self.post.iter().for_each(Post::touch);
                self.repeated_link();
                return Ok(());
            }
        }
        let Some(request) = page.link(href).map(make).transpose()? else {
            self.invalid_link();
            return Ok(());
        };
        if is_own {
            self.links.note(None, page, href, Some(&request.url));
        }
        self.request(request);
        Ok(())
    }

    pub(super) fn repeated_link(&mut self) {
        self.count(|done| done.repeated_links += 1);
    }

    pub fn invalid_link(&mut self) {
        self.count(|done| done.invalid_links += 1);
    }

    fn count(&mut self, change: impl FnOnce(&mut Done)) {
        self.done.as_deref_mut().map(change);
    }

    /// Whether the callback should `pause` before it produces more.
    pub fn is_full(&self) -> bool {
        self.outputs >= PART_OUTPUTS || self.bytes >= PART_BYTES
    }

    /// Makes it full, so that the crawl catches up before the callback goes on.
    pub fn fill(&mut self) {
        self.outputs = PART_OUTPUTS;
    }

    /// Has `resume` called on the main thread when the crawl has room, or never if it stops first.
    pub fn pause(mut self, resume: impl FnOnce(Outlet) + Send + 'static) {
        (self.outputs, self.bytes) = (0, 0);
        let (id, events) = (self.id, self.events.clone());
        self.post.iter().for_each(Post::pause);
        let resume = move || {
            self.post.iter().for_each(Post::touch);
            resume(self);
        };
        let _ = events.send(Event::Paused(id, Box::new(resume)));
    }

    /// Ends the callback, with the error that it raised if it did.
    pub fn finish(mut self, raised: Option<CrawlError>) {
        self.end(raised);
    }

    /// Stops the crawl, and leaves the request unfinished.
    pub fn stop(mut self, reason: Reason) {
        self.done = None;
        let _ = self.events.send(Event::Stop(reason));
    }

    /// Fails the crawl, and leaves the request for an attempt whose code has its callback again.
    pub fn outdated(mut self, why: String) {
        self.done = None;
        let _ = self.events.send(Event::Outdated(self.id, why));
    }

    /// Ends the callback, and then the crawl. No other callback starts, since the pipelines would
    /// see items that the crawl no longer takes.
    pub fn close(mut self, reason: Reason) {
        self.count(|done| done.closes = Some(reason));
        self.end(None);
        self.context.stop();
    }

    fn end(&mut self, raised: Option<CrawlError>) {
        if let Some(mut done) = self.done.take() {
            done.raised = raised;
            let _ = self.events.send(Event::Done(self.id, done));
            self.links.share();
        }
    }
}

impl Drop for Outlet {
    fn drop(&mut self) {
        if self.done.is_some() {
            self.end(Some(CrawlError::new(
                "internal",
                "the page's work was cut short",
            )));
        }
    }
}
