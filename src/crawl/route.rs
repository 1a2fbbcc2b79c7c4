//! A call of one of a project's own routes, which runs on the main thread as callbacks do.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

use super::{Cause, Context, Engine, Fault, Reply};
use crate::model::CrawlError;

/// An HTTP request for a route.
#[derive(Serialize, Deserialize)]
pub struct Visit {
    /// The file that declares the route.
    pub file: PathBuf,
    /// As the route declares it.
    pub path: String,
    pub method: String,
    pub query: String,
    pub headers: Vec<(String, String)>,
    pub body: Bytes,
    pub timeout: Duration,
}

/// What a route answers.
#[derive(Serialize, Deserialize)]
pub struct Routed {
    pub status: u16,
    pub headers: Vec<(String, String)>,
    pub body: Bytes,
    /// Makes it a problem document, with the members of `body` if there is one.
    pub detail: Option<String>,
}

pub enum Progress {
    /// It has called `request.parse` with these options, and waits for a status and a body.
    Asked(Bytes, Reply<(u16, Bytes)>),
    Ended(Result<Routed, CrawlError>),
}

/// Where a route's host says how it is getting on.
pub type Desk = UnboundedSender<Progress>;

/// Gives up a route's coroutine.
pub type Cancel = Box<dyn FnOnce() + Send>;

/// A route at work. Dropping it stops the route.
pub struct Errand {
    engine: Engine,
    context: Arc<Context>,
    progress: UnboundedReceiver<Progress>,
    /// `None` once the route has ended.
    cancel: Option<Arc<Mutex<Option<Cancel>>>>,
}

impl Engine {
    pub fn route(&self, visit: Arc<Visit>) -> Errand {
        let mut context = Context::default();
        context.witness = self.1.clone();
        let (desk, progress) = unbounded_channel();
        let (context, cancel) = (Arc::new(context), Arc::new(Mutex::new(None)));
        let (host, shared, slot) = (self.0.host, context.clone(), cancel.clone());
        self.post(move || {
            // Any other method may change something, so it must not run a second time.
            let may_run = || {
                matches!(&*visit.method, "GET" | "HEAD")
                    || shared.witness.iter().all(|witness| witness.commit())
            };
            if !shared.is_stopped() && may_run() {
                let cancel = host.route(&visit, shared, desk);
                *slot.lock().unwrap_or_else(PoisonError::into_inner) = cancel;
            }
        });
        Errand {
            engine: self.clone(),
            context,
            progress,
            cancel: Some(cancel),
        }
    }
}

impl Errand {
    /// Cancel-safe.
    pub async fn next(&mut self) -> Progress {
        let cut_short = || CrawlError::new("internal", "an error before it could answer");
        let progress = self.progress.recv().await;
        let progress = progress.unwrap_or_else(|| Progress::Ended(Err(cut_short())));
        if matches!(progress, Progress::Ended(_)) {
            self.cancel = None;
        }
        progress
    }

    /// Answers [`Progress::Asked`].
    pub fn tell(&self, reply: Reply<(u16, Bytes)>, status: u16, body: Bytes) {
        self.engine.post(move || reply((status, body)));
    }

    /// Logs what the route raised, and words it for its caller.
    pub fn blame(&self, error: CrawlError) -> Fault {
        let error = self.context.record(error);
        Fault::new(Cause::Spider, format!("the route raised {error}"))
    }

    pub fn take_log(&self) -> String {
        self.context.log.take()
    }
}

impl Drop for Errand {
    fn drop(&mut self) {
        self.context.end();
        if let Some(slot) = self.cancel.take() {
            self.engine.post(move || {
                let cancel = slot.lock().unwrap_or_else(PoisonError::into_inner).take();
                cancel.into_iter().for_each(|cancel| cancel());
            });
        }
    }
}
