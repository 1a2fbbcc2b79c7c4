//! A project's own routes: which are served, and calling one on a realtime worker.
//!
//! They follow the rule of spiders: a route is taken off only by an edit that works.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use bytes::Bytes;
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};

use super::line::{Said, Ties, Work};
use super::loading::Loading;
use super::recovery::{self, Passage};
use super::version::Version;
use super::{Error, Result, Service};
use crate::crawl::Fault;
use crate::crawl::route::{Routed, Visit};
use crate::model::{FileError, RouteInfo, SpiderInfo};
use crate::worker::messages::{Note, ToRealtime};

/// Holding it keeps its code.
pub struct Route {
    pub path: String,
    pub description: Option<String>,
    pub declared: RouteInfo,
    pub file: std::path::PathBuf,
    version: Arc<Version>,
}

impl Route {
    fn of(info: &SpiderInfo, version: &Arc<Version>) -> Option<Arc<Route>> {
        Some(Arc::new(Route {
            declared: info.route.clone()?,
            path: info.name.clone(),
            description: info.description.clone(),
            file: info.file.clone(),
            version: version.clone(),
        }))
    }

    /// The path from the project's root, which is how callers are shown a file.
    pub fn relative_file(&self) -> &Path {
        self.version.project.relative(&self.file)
    }

    pub fn takes(&self, method: &str) -> bool {
        self.declared.methods.iter().any(|own| own == method)
    }

    /// A method that both would answer at one path.
    fn overlap(&self, other: &Route) -> Option<&String> {
        let mut methods = self.declared.methods.iter();
        methods.find(|method| self.path == other.path && other.takes(method))
    }
}

/// The routes that `loading` has found so far, and from `old` those that it lacks. Two that clash
/// are added to `errors`, and neither is taken.
pub(super) fn after(
    old: &[Arc<Route>],
    loading: &Loading,
    errors: &mut Vec<FileError>,
) -> Vec<Arc<Route>> {
    let project = &loading.version.project;
    let found = loading.results.values().flatten().flatten();
    let found: Vec<_> = (found.filter_map(|info| Route::of(info, &loading.version))).collect();
    let mut routes = Vec::new();
    for (at, route) in found.iter().enumerate() {
        let others = found.iter().enumerate().filter(|other| other.0 != at);
        let mut clashes = others.filter_map(|other| Some((other, route.overlap(other.1)?)));
        match clashes.next() {
            None => routes.push(route.clone()),
            Some(((first, other), method)) if first < at => errors.push(FileError {
                file: route.relative_file().to_owned(),
                message: format!(
                    "two routes serve {method} {}, in {} and {}; change one",
                    route.path,
                    other.relative_file().display(),
                    route.relative_file().display()
                ),
            }),
            Some(_) => {}
        }
    }
    for route in old {
        let file = project.root.join(route.relative_file());
        let is_undecided = project.spider_files().any(|other| other == file)
            && !matches!(loading.results.get(&file), Some(Ok(_)));
        let overlaps = |others: &[Arc<Route>]| others.iter().any(|it| route.overlap(it).is_some());
        if !overlaps(&routes) && (loading.has_edits_left() || is_undecided || overlaps(&found)) {
            routes.push(route.clone());
        }
    }
    routes
}

/// The parts of an HTTP request that a route is shown.
pub struct Asked {
    pub method: String,
    pub query: String,
    pub headers: Vec<(String, String)>,
    pub body: Bytes,
}

impl Service {
    /// Calls a route. `parse` answers its `request.parse` with a status and a body. Dropping the
    /// future stops both.
    pub async fn visit<F: Future<Output = (u16, Bytes)>>(
        &self,
        route: &Route,
        asked: Asked,
        parse: impl Fn(Bytes, Ties) -> F,
    ) -> Result<std::result::Result<Routed, Fault>> {
        let _permit = self.admit_call()?;
        let visit = Visit {
            file: route.file.clone(),
            path: route.path.clone(),
            method: asked.method,
            query: asked.query,
            headers: asked.headers,
            body: asked.body,
            timeout: Duration::from_secs_f64(route.declared.timeout),
        };
        let mut passage = Passage::new(&route.version, Work::Route(visit.into()));
        let committed = Arc::new(AtomicBool::new(false));
        let answer = loop {
            let (sender, notes) = unbounded_channel();
            let asking = Arc::new(AtomicBool::new(false));
            let ties = Ties {
                notes: Some(sender),
                asking: Some(asking.clone()),
                ..Ties::default()
            };
            let ended = tokio::select! {
                ended = passage.leg(&ties) => ended?,
                never = answer_questions(notes, &committed, &asking, &parse) => match never {},
            };
            // Its calls have been dropped by now, so none can yet send anything.
            match ended {
                Some(ended) => break ended,
                None if committed.load(Relaxed) => return Err(recovery::unrepeatable("was lost")),
                None => {}
            }
        };
        match answer.and_then(|answer| answer.fault.map_or(Ok(answer.body), Err)) {
            Ok(body) => rmp_serde::from_slice(&body).map(Ok).map_err(|cause| {
                Error::Unavailable(format!("the worker's answer cannot be read: {cause}"))
            }),
            Err(fault) => Ok(Err(fault)),
        }
    }
}

async fn answer_questions<F: Future<Output = (u16, Bytes)>>(
    mut notes: UnboundedReceiver<Said>,
    committed: &Arc<AtomicBool>,
    asking: &AtomicBool,
    parse: &impl Fn(Bytes, Ties) -> F,
) -> std::convert::Infallible {
    let mut calls = FuturesUnordered::new();
    loop {
        asking.store(!calls.is_empty(), Relaxed);
        tokio::select! {
            Some((note, worker)) = notes.recv() => if let Note::Question(question, options) = note {
                let ties = Ties {
                    committed: Some(committed.clone()),
                    ..Ties::default()
                };
                let parsed = parse(options, ties);
                calls.push(async move {
                    let ((status, body), call) = (parsed.await, worker.call);
                    worker.tell(ToRealtime::Told { call, question, status, body }).await;
                });
            },
            Some(()) = calls.next() => {}
            else => std::future::pending::<()>().await,
        }
    }
}
