//! What the daemon, templates and workers say to each other. A template serves only a daemon of
//! its own release, so the format has no versions.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::crawl::{Fault, Plan, Project, Reason};
use crate::model::SpiderInfo;

/// The daemon's first message to a template.
pub const RELEASE: &str = env!("CARGO_PKG_VERSION");

/// Its second.
#[derive(Serialize, Deserialize)]
pub struct Setup {
    pub project: Project,
    pub preload: Vec<String>,
}

/// A template's answer to [`Setup`].
pub type Ready = Result<(), String>;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Role {
    /// Is sent paths, and answers each with [`Inspected`].
    Inspector,
    /// Is sent a plan with its strikes and board, then [`ToJob`], and answers with batches.
    Job,
    /// Is sent its slate and then [`ToRealtime`], and answers with [`FromRealtime`].
    Realtime,
}

/// To a template that is ready. The daemon numbers the workers.
#[derive(Serialize, Deserialize)]
pub enum Command {
    /// Comes with two descriptors: the worker's socket, and the pipe for its output.
    Fork(u64, Role),
    Kill(u64),
}

/// From a template: a worker and its process group are gone.
#[derive(Serialize, Deserialize)]
pub struct Exited {
    pub worker: u64,
    /// Completes "the worker ...".
    pub how: String,
}

pub type Inspected = Result<Vec<SpiderInfo>, String>;

#[derive(Serialize, Deserialize)]
pub enum ToJob {
    /// Answers a batch's `reread`.
    Ledgers(Vec<Bytes>),
    Stop(Reason),
}

#[derive(Serialize, Deserialize)]
pub enum ToRealtime {
    Call {
        call: u64,
        plan: Arc<Plan>,
        /// How much of the plan's time has gone already.
        spent: Duration,
    },
    /// The caller has left.
    Abandon(u64),
    /// No more calls will come.
    Leave,
}

#[derive(Serialize, Deserialize)]
pub enum FromRealtime {
    Answer(Answer),
}

#[derive(Serialize, Deserialize)]
pub struct Answer {
    pub call: u64,
    /// A [`Reply`](super::Reply) as JSON, or for a check its results.
    pub body: Bytes,
    pub fault: Option<Fault>,
    /// Its warnings and errors, as whole lines.
    pub log: String,
    /// It ran to its deadline, so a callback of its may still be running.
    pub late: bool,
}
