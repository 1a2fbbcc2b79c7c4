//! What the daemon, templates and workers say to each other. All are the same program, so the
//! format has no versions.

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::crawl::{Fault, Plan, Project, Reason};
use crate::model::SpiderInfo;

/// The daemon's first message to a template.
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
    /// Is sent [`ToRealtime`], and answers with [`Answer`].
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
    Call(u64, Box<Plan>),
    /// The caller has left.
    Abandon(u64),
}

#[derive(Serialize, Deserialize)]
pub struct Answer {
    pub call: u64,
    /// A [`Reply`](super::Reply) as JSON, or for a check its results.
    pub body: Bytes,
    pub fault: Option<Fault>,
    /// The call timed out and a callback is still running, so later calls would wait behind it.
    pub stuck: bool,
}
