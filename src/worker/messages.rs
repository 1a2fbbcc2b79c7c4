//! What the daemon, templates and workers say to each other. A template serves only a daemon of
//! its own release, so the format has no versions.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::crawl::route::Visit;
use crate::crawl::{Fault, Letter, Plan, Project, Reason};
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
    /// From that hand, or from a hand's lead.
    Letter(u64, Letter),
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
    /// A call of a project's route.
    Visit {
        call: u64,
        visit: Arc<Visit>,
        spent: Duration,
    },
    /// The caller has taken a [`Note::Part`], and wants the next.
    More(u64),
    /// Answers a [`Note::Question`] as `/parse` would.
    Told {
        call: u64,
        question: u64,
        status: u16,
        body: Bytes,
    },
    /// The caller has left.
    Abandon(u64),
    /// No more calls will come.
    Leave,
}

#[derive(Serialize, Deserialize)]
pub enum FromRealtime {
    Answer(Answer),
    Note(u64, Note),
}

/// What a call says before its answer.
#[derive(Serialize, Deserialize)]
pub enum Note {
    /// The next lines of a stream.
    Part(Bytes),
    /// A route's call of `request.parse`: its number, and its options as JSON.
    Question(u64, Bytes),
}

#[derive(Serialize, Deserialize)]
pub struct Answer {
    pub call: u64,
    pub fault: Option<Fault>,
    /// Its warnings and errors, as whole lines.
    pub log: String,
    /// It ran to its deadline, so a callback of its may still be running.
    pub late: bool,
    /// JSON in the probe's form, or a check's results; from a route, MessagePack. It comes last,
    /// so that a buffer which has grown to hold it need not grow again.
    pub body: Bytes,
}
