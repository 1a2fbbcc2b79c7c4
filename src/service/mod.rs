//! The daemon's work: projects and their templates, the queue of jobs, and realtime calls.
//!
//! It runs on one thread, the process's main one, which spares every call a hop between threads
//! and is the parent that templates are tied to. It never runs a project's code.

mod archives;
mod attempt;
mod check;
mod clock;
mod folder;
mod follow;
mod interpreter;
mod jobs;
mod line;
mod listing;
mod loading;
mod news;
mod output;
mod pool;
mod projects;
mod queue;
mod realtime;
mod recovery;
mod redact;
mod reload;
mod template;
mod version;
mod watch;

use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use ipnet::IpNet;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::crawl::{Mode, Plan, Project};
use crate::model::settings::{self, Access};
use crate::model::{Object, Settings, SpiderInfo};
use crate::store::{self, Inputs, Store};
pub use clock::parse_time;
pub use folder::DataFolder;
pub use follow::{Event, Position};
pub use interpreter::Interpreter;
pub use jobs::Submission;
pub use projects::Served;
pub use queue::Drain;
pub use realtime::{Call, Parsed};

/// The variable that holds the token callers must send. Spiders never see it.
pub const TOKEN_VARIABLE: &str = "NETWEIR_TOKEN";

/// The hidden command that runs [`crate::worker::run_template`].
pub const TEMPLATE_COMMAND: &str = "__template";

pub struct Config {
    pub projects: Vec<(String, Project, Interpreter)>,
    /// Variables for the spiders, beside the daemon's own.
    pub environment: Vec<(String, String)>,
    pub preload: Vec<String>,
    pub max_jobs: usize,
    /// How long jobs are kept after their end, if not for ever.
    pub keep: Option<Duration>,
    /// For each project.
    pub realtime_workers: usize,
    pub allowed_addresses: Vec<IpNet>,
    pub allowed_settings: Vec<String>,
}

/// Why a call was refused. The text is for the caller.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    Invalid(String),
    #[error("{0}")]
    Forbidden(String),
    #[error("{0}")]
    NotFound(String),
    #[error("{0}")]
    Conflict(String),
    /// The same call may work later.
    #[error("{0}")]
    Unavailable(String),
    #[error("the database failed: {0}")]
    Store(#[from] store::Error),
}

pub type Result<T> = std::result::Result<T, Error>;

pub struct Service {
    projects: Vec<Served>,
    store: Store,
    /// The data folder.
    folder: PathBuf,
    queue: queue::Queue,
    /// A permit for each realtime call in progress.
    calls: Semaphore,
    allowed_addresses: Vec<IpNet>,
    allowed_settings: Vec<String>,
    stopping: CancellationToken,
}

impl Service {
    /// Opens the database. Calls are taken from here on, and wait for [`Service::start`].
    pub async fn open(config: Config, folder: &DataFolder) -> std::result::Result<Self, String> {
        let file: PathBuf = folder.path().join("netweir.db");
        let store = Store::open(&file).await;
        let store = store.map_err(|cause| format!("cannot open {}: {cause}", file.display()))?;
        let serve = |(name, project, interpreter)| {
            let launcher = template::Launcher {
                name,
                interpreter,
                environment: config.environment.clone(),
                preload: config.preload.clone(),
                realtime_workers: config.realtime_workers,
                closed: CancellationToken::new(),
                tasks: TaskTracker::new(),
            };
            Served::new(project, launcher)
        };
        Ok(Service {
            projects: config.projects.into_iter().map(serve).collect(),
            store,
            folder: folder.path().to_owned(),
            queue: queue::Queue::new(
                config.max_jobs,
                config.keep,
                node_name().unwrap_or_default(),
            ),
            calls: Semaphore::new(realtime::MOST_CALLS),
            allowed_addresses: config.allowed_addresses,
            allowed_settings: config.allowed_settings,
            stopping: CancellationToken::new(),
        })
    }

    /// Loads the projects, and starts on the queue.
    pub async fn start(self: &Arc<Self>) -> std::result::Result<(), String> {
        let loads = self.projects.iter().map(Served::load);
        futures_util::future::try_join_all(loads).await?;
        for served in &self.projects {
            // An edit may raise a spider's `max_jobs`.
            let service = self.clone();
            served.on_reload(move || service.queue.look_for_work());
        }
        self.queue.tasks.spawn(self.clone().schedule());
        Ok(())
    }

    /// Suspends the running jobs, and returns when their last batches are stored.
    pub async fn stop(&self) {
        self.stopping.cancel();
        self.queue.tasks.close();
        self.queue.tasks.wait().await;
    }

    /// Ends every template and worker. Realtime calls still in progress are refused.
    pub async fn end_workers(&self) {
        futures_util::future::join_all(self.projects.iter().map(Served::close)).await;
    }

    pub async fn close(&self) {
        self.store.close().await;
    }

    pub fn projects(&self) -> &[Served] {
        &self.projects
    }

    /// Refuses the arguments and settings that a caller may not give this spider.
    fn check(&self, spider: &SpiderInfo, args: &Object, changes: &Object) -> Result<()> {
        spider.check_args(args).map_err(Error::Invalid)?;
        for name in changes.keys() {
            let access = settings::declared(name).map_err(Error::Invalid)?.access;
            if access != Access::Caller && !self.allowed_settings.contains(name) {
                return Err(Error::Forbidden(format!(
                    "callers may not change the setting {name}; set it in the spider, \
                     or start the service with --allow-setting {name}"
                )));
            }
        }
        if !changes.is_empty() {
            Settings::default().with(changes).map_err(Error::Invalid)?;
            archives::check(changes)?;
        }
        Ok(())
    }

    fn plan(&self, spider: &SpiderInfo, inputs: Inputs, mode: Mode) -> Plan {
        Plan {
            spider: spider.name.clone(),
            file: spider.file.clone(),
            args: inputs.args,
            settings: inputs.settings,
            trusted: false,
            allowed_addresses: self.allowed_addresses.clone(),
            start_urls: inputs.start_urls,
            mode,
        }
    }
}

fn node_name() -> io::Result<String> {
    std::fs::read_to_string("/proc/sys/kernel/hostname").map(|name| name.trim().to_owned())
}
