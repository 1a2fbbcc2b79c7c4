//! The daemon's work: projects and their templates, the queue of jobs, and realtime calls.
//!
//! It runs on one thread, the process's main one, which spares every call a hop between threads
//! and is the parent that templates are tied to. It never runs a project's code.

mod archives;
mod attempt;
mod audit;
mod clock;
mod cluster;
mod contracts;
mod courier;
mod crew;
mod deploy;
pub mod editor;
mod egg;
mod flow;
mod folder;
mod follow;
mod insight;
mod interpreter;
mod jobs;
mod line;
mod listing;
mod loading;
mod metrics;
mod news;
mod nodes;
mod outage;
mod output;
mod overview;
mod pool;
mod preview;
mod projects;
mod queue;
mod realtime;
mod recovery;
mod redact;
mod reload;
mod retention;
mod routes;
mod scheduled_checks;
mod schedules;
mod template;
mod turns;
mod version;
mod watch;

use std::path::PathBuf;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use ipnet::IpNet;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::crawl::{Host, Mode, Plan, Project};
use crate::fetch::webhook;
use crate::model::settings::{self, Access};
use crate::model::{Object, Settings, SpiderInfo};
use crate::store::{self, Inputs, Store};
pub use clock::parse_time;
pub use deploy::{VERSION_ARGUMENT, no_version};
pub use egg::LARGEST_EGG;
pub use flow::{Flow, Piece};
pub use folder::DataFolder;
pub use follow::{Event, Position};
pub use insight::LEVELS;
use interpreter::Interpreter;
pub use jobs::Submission;
pub use line::Ties;
pub use preview::{Matches, Preview};
pub use projects::Served;
pub use queue::Drain;
pub use realtime::{Call, Parsed};
pub use routes::{Asked, Route};
pub use scheduled_checks::check_timeout;
pub use turns::carry_rates;

/// The variable that holds the token callers must send. Spiders never see it.
pub const TOKEN_VARIABLE: &str = "NETWEIR_TOKEN";

/// The variable that holds the key which webhooks are signed with. Spiders never see it.
pub const WEBHOOK_SECRET_VARIABLE: &str = "NETWEIR_WEBHOOK_SECRET";

/// The database's file in the data folder.
pub const DATABASE: &str = "netweir.db";

/// The hidden command that runs [`crate::worker::run_template`].
pub const TEMPLATE_COMMAND: &str = "__template";

/// The argument that tells a spider its job's id, when the job came by Scrapyd's protocol.
pub const JOB_ARGUMENT: &str = "_job";

pub struct Config {
    pub database: store::Database,
    /// Those that are served from folders.
    pub projects: Vec<(String, Project)>,
    pub host: &'static dyn Host,
    /// For the projects that do not run on `host`.
    pub interpreters: Vec<(String, PathBuf)>,
    pub allow_deploy: bool,
    /// Variables for the spiders, beside the daemon's own.
    pub environment: Vec<(String, String)>,
    pub preload: Vec<String>,
    pub max_jobs: usize,
    pub node_name: Option<String>,
    /// How long this node may be silent before the others take its work.
    pub node_timeout: Duration,
    /// How long jobs are kept after their end, if not for ever.
    pub keep: Option<Duration>,
    /// For each project, if not as many as suit its kind.
    pub realtime_workers: Option<usize>,
    pub allowed_addresses: Vec<IpNet>,
    pub allowed_settings: Vec<String>,
    /// For the jobs and checks that have none of their own.
    pub webhook: Option<url::Url>,
    pub webhook_key: Option<webhook::Key>,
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
    /// One for each name that a project has had since the start.
    entries: Mutex<Vec<&'static Served>>,
    /// Makes the launcher for the project of that name.
    launchers: Box<dyn Fn(&str) -> template::Launcher + Send + Sync>,
    /// Those of every launcher.
    closed: CancellationToken,
    templates: TaskTracker,
    deploys: deploy::Deploys,
    allow_deploy: bool,
    cluster: cluster::Cluster,
    store: Store,
    /// The data folder.
    folder: PathBuf,
    /// Whether the last try at the database failed, so that an outage is logged once.
    failing: AtomicBool,
    keep: Option<Duration>,
    queue: queue::Queue,
    bells: news::Bells,
    news: news::Desk,
    /// What a stop waits for.
    tasks: TaskTracker,
    courier: courier::Courier,
    crews: crew::Crews,
    /// A permit for each realtime call in progress.
    calls: Semaphore,
    previews: preview::Previews,
    editor: editor::Editor,
    allowed_addresses: Vec<IpNet>,
    allowed_settings: Vec<String>,
    stopping: CancellationToken,
}

impl Service {
    /// Opens the database. Calls are taken from here on, and wait for [`Service::start`].
    pub async fn open(config: Config, folder: &DataFolder) -> std::result::Result<Self, String> {
        let store = Store::connect(&config.database).await;
        let store = store.map_err(|cause| format!("cannot open {}: {cause}", config.database))?;
        (store.set_clock().await).map_err(|cause| Error::from(cause).to_string())?;
        (turns::open(folder.path(), &store).await)
            .map_err(|cause| Error::from(cause).to_string())?;
        let (closed, templates) = (CancellationToken::new(), TaskTracker::new());
        let (all_closed, all_templates) = (closed.clone(), templates.clone());
        let launchers = move |name: &str| {
            let other = config.interpreters.iter().find(|one| one.0 == name);
            let own = Interpreter::Own(config.host);
            template::Launcher {
                name: name.to_owned(),
                interpreter: other.map_or(own, |one| Interpreter::Other(one.1.clone())),
                environment: config.environment.clone(),
                preload: config.preload.clone(),
                realtime_workers: config.realtime_workers,
                closed: all_closed.clone(),
                tasks: all_templates.clone(),
                files: None,
            }
        };
        let serve = |(name, project)| Served::new(name, Some(project));
        let (is_shared, slots) = (store.is_shared(), config.max_jobs);
        let home = is_shared.then_some(folder.path());
        let cluster = cluster::Cluster::new(config.node_name, slots, config.node_timeout, home);
        let unusable = |cause| format!("cannot write in {}: {cause}", folder.path().display());
        let service = Service {
            entries: Mutex::new(config.projects.into_iter().map(serve).collect()),
            launchers: Box::new(launchers),
            closed,
            templates,
            deploys: deploy::Deploys::default(),
            allow_deploy: config.allow_deploy,
            cluster: cluster.map_err(unusable)?,
            store: store.with_webhook(config.webhook.as_ref()),
            courier: courier::Courier::new(config.webhook_key),
            folder: folder.path().to_owned(),
            failing: AtomicBool::new(false),
            keep: config.keep,
            queue: queue::Queue::new(slots),
            bells: news::Bells::default(),
            news: news::Desk::new(is_shared),
            tasks: TaskTracker::new(),
            crews: crew::Crews::default(),
            previews: preview::Previews::default(),
            editor: editor::Editor::default(),
            calls: Semaphore::new(realtime::MOST_CALLS),
            allowed_addresses: config.allowed_addresses,
            allowed_settings: config.allowed_settings,
            stopping: CancellationToken::new(),
        };
        let expected = service.expect_stored().await;
        expected.map(|()| service).map_err(|why| why.to_string())
    }

    /// Loads the projects, and starts on the queue.
    pub async fn start(self: &Arc<Self>) -> std::result::Result<(), String> {
        if self.store.is_shared() {
            tokio::spawn(self.clone().share_rates());
        }
        let folders = self.projects().into_iter().map(|one| self.load_folder(one));
        let eggs =
            async { (self.load_stored(None).await).map_err(|why| Error::from(why).to_string()) };
        tokio::try_join!(futures_util::future::try_join_all(folders), eggs)?;
        if self.store.is_shared() {
            // Before any job, which would run what has been replaced.
            self.persist(|| self.follow_saved(true)).await;
            tokio::spawn(self.clone().follow_cluster());
        }
        self.tasks.spawn(self.clone().work());
        Ok(())
    }

    /// Runs every loop until the service stops.
    async fn work(self: Arc<Self>) {
        tokio::join!(
            self.take_part(),
            self.keep_auditing(),
            self.fill_slots(),
            self.tend_crews(),
            self.release(),
            self.keep_time(),
            self.run_checks(),
            self.dispatch(),
            self.sweep()
        );
    }

    /// Suspends the running jobs, and returns when their last batches are stored.
    pub async fn stop(&self) {
        self.stopping.cancel();
        self.tasks.close();
        self.tasks.wait().await;
        self.cluster.leave().await;
    }

    /// Ends every template and worker. Realtime calls still in progress are refused.
    pub async fn end_workers(&self) {
        self.closed.cancel();
        self.templates.close();
        self.templates.wait().await;
    }

    pub async fn close(&self) {
        self.return_rates().await;
        self.cluster.leave().await;
        self.store.close().await;
    }

    pub fn node_name(&self) -> &str {
        &self.cluster.identity.name
    }

    fn launcher(&self, project: &str) -> template::Launcher {
        (self.launchers)(project)
    }

    /// The project's own folder under the data folder, which outlasts its versions.
    fn home_of(&self, project: &str) -> PathBuf {
        self.folder.join("projects").join(project)
    }

    /// Whether the operator lets callers change a setting that is otherwise the spider's own.
    fn may_set(&self, name: &str) -> bool {
        // Whoever may deploy may run any code.
        self.allow_deploy || self.allowed_settings.iter().any(|one| one == name)
    }

    /// Refuses the arguments and settings that a caller may not give this spider.
    fn check(&self, spider: &SpiderInfo, args: &Object, changes: &Object) -> Result<()> {
        spider.check_args(args).map_err(Error::Invalid)?;
        for (name, value) in changes {
            let is_open = if spider.is_scrapy() {
                crate::model::scrapy::check(name, value).map_err(Error::Invalid)?;
                crate::model::scrapy::is_open_to_callers(name, value)
            } else {
                settings::declared(name).map_err(Error::Invalid)?.access == Access::Caller
            };
            if !is_open && !self.may_set(name) {
                return Err(Error::Forbidden(format!(
                    "callers may not change the setting {name}; set it in the spider, \
                     or start the service with --allow-setting {name} or --allow-deploy"
                )));
            }
        }
        if !changes.is_empty() && !spider.is_scrapy() {
            Settings::default().with(changes).map_err(Error::Invalid)?;
            archives::check(changes)?;
        }
        Ok(())
    }

    fn plan(&self, spider: &SpiderInfo, inputs: Inputs, mode: Mode) -> Plan {
        Plan {
            spider: spider.name.clone(),
            file: spider.file.clone(),
            kind: spider.kind,
            args: inputs.args,
            settings: inputs.settings,
            trusted: false,
            allowed_addresses: self.allowed_addresses.clone(),
            start_urls: inputs.start_urls,
            mode,
        }
    }
}
