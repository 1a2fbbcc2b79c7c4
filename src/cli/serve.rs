//! `netweir serve`: binds its ports, and runs the service until a signal.

mod flags;

use std::net::{IpAddr, SocketAddr};
use std::num::NonZeroU16;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::serve::ListenerExt;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use tokio::net::{TcpListener, TcpSocket};
use tokio::signal::unix::{SignalKind, signal};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

pub use flags::Args;
use flags::LogFormat;

use super::{Exit, database, demo};
use crate::api::{self, Guard};
use crate::crawl::{Host, Project};
use crate::fetch::webhook;
use crate::service::{
    Config, DATABASE, DataFolder, Service, TOKEN_VARIABLE, WEBHOOK_SECRET_VARIABLE,
};
use crate::store::Database;

/// For jobs to be suspended and calls to end; then for each step after that. Under 10 s in all.
const STOP_GRACE: Duration = Duration::from_secs(7);
const LAST_STEP: Duration = Duration::from_secs(1);

/// Room for every realtime call that the service takes to connect at once.
const BACKLOG: u32 = 4096;

pub fn template(host: &'static dyn Host) -> Result<(), Exit> {
    crate::worker::run_template(host).map_err(|cause| Exit::Failed(format!("template: {cause}")))
}

pub fn run(args: Args, host: &'static dyn Host) -> Result<(), Exit> {
    let named = args.db.as_deref().filter(|text| !text.trim().is_empty());
    let named = named.map(|text| database::read([("--db", text)]));
    let database = named.transpose()?.map(|[database]| database);
    let token = read_token(args.bind)?;
    let mut projects = locate(&args.project).map_err(Exit::Usage)?;
    if projects.is_empty() && !args.demo {
        // Projects may be deployed later, or have been before.
        let may_have_none =
            args.allow_deploy || database.is_some() || args.dir.join(DATABASE).exists();
        if !may_have_none || Project::nearest().is_some() {
            let project = Project::locate(None).map_err(Exit::Usage)?;
            projects.push((project.name(), project));
        }
    }
    // The usual soft limit of 1,024 open files is less than the calls that the service takes.
    let (_, most) = getrlimit(Resource::RLIMIT_NOFILE).map_err(failed)?;
    setrlimit(Resource::RLIMIT_NOFILE, most, most).map_err(failed)?;
    let log = tracing_subscriber::fmt().with_writer(std::io::stderr);
    let log = log.with_ansi(false).with_target(false);
    // It would report a failed write, as on a full disk, with a print that panics.
    let log = log
        .log_internal_errors(false)
        .with_env_filter("netweir=info");
    match args.log_format {
        LogFormat::Text => log.init(),
        LogFormat::Json => log.json().flatten_event(true).init(),
    }
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    let runtime = runtime.enable_all().build().map_err(failed)?;
    let ended = runtime.block_on(serve(args, database, projects, token, host));
    runtime.shutdown_background();
    ended
}

fn read_token(bind: IpAddr) -> Result<Option<String>, Exit> {
    let token = std::env::var_os(TOKEN_VARIABLE).unwrap_or_default();
    let token = token.to_string_lossy().trim().to_owned();
    if token.is_empty() && bind.to_canonical().is_loopback() {
        return Ok(None);
    }
    if token.is_empty() {
        return Err(Exit::Usage(format!(
            "--bind {bind} lets other machines call; set {TOKEN_VARIABLE} to the token they must send"
        )));
    }
    if !token.bytes().all(|byte| matches!(byte, b' '..=b'~')) {
        let wanted = format!("{TOKEN_VARIABLE} must be printable ASCII, to fit in a header");
        return Err(Exit::Usage(wanted));
    }
    // Otherwise a spider could read it in this process's /proc/PID/environ.
    nix::sys::prctl::set_dumpable(false).map_err(failed)?;
    Ok(Some(token))
}

fn read_webhook_key() -> Result<Option<webhook::Key>, Exit> {
    let secret = std::env::var_os(WEBHOOK_SECRET_VARIABLE).unwrap_or_default();
    if secret.is_empty() {
        return Ok(None);
    }
    // As for the token.
    nix::sys::prctl::set_dumpable(false).map_err(failed)?;
    let key = webhook::Key::parse(secret.to_string_lossy().trim());
    key.map(Some).ok_or_else(|| {
        Exit::Usage(format!(
            "{WEBHOOK_SECRET_VARIABLE} must be base64, as in whsec_$(openssl rand -base64 32)"
        ))
    })
}

fn locate(flags: &[String]) -> Result<Vec<(String, Project)>, String> {
    let locate_one = |flag: &String| {
        let named = flag.split_once('=');
        let (name, path) = named
            .filter(|(name, _)| !name.is_empty() && !name.contains('/'))
            .unzip();
        let project = Project::locate(Some(Path::new(path.unwrap_or(flag))))?;
        Ok((name.map_or_else(|| project.name(), str::to_owned), project))
    };
    flags.iter().map(locate_one).collect()
}

fn check_names(projects: &[(String, Project)]) -> Result<(), Exit> {
    let mut names = std::collections::HashSet::new();
    match projects.iter().find(|(name, _)| !names.insert(name)) {
        Some((name, _)) => Err(Exit::Usage(format!(
            "two projects are named {name:?}; name one with --project NAME=PATH"
        ))),
        None => Ok(()),
    }
}

/// With deploys allowed, the daemon may have no project yet, and `--python` may name one to come.
fn check_served(
    service: &Service,
    python: &[(String, PathBuf)],
    allow_deploy: bool,
) -> Result<(), String> {
    let projects = service.projects();
    if projects.is_empty() && !allow_deploy {
        return Err("there is no project here, and none has been deployed; \
            go to a project, name one with --project, or add --allow-deploy"
            .into());
    }
    let mut seen = std::collections::HashSet::new();
    for (name, _) in python {
        if !seen.insert(name) {
            return Err(format!("--python names the project {name:?} twice"));
        }
        if !allow_deploy && service.among(Some(name.as_str())).is_err() {
            let names: Vec<_> = projects.iter().map(|one| one.name.as_str()).collect();
            let names = names.join(", ");
            return Err(format!(
                "--python: no project is named {name:?}; there are {names}"
            ));
        }
    }
    Ok(())
}

async fn serve(
    args: Args,
    database: Option<Database>,
    mut projects: Vec<(String, Project)>,
    token: Option<String>,
    host: &'static dyn Host,
) -> Result<(), Exit> {
    // Not by clap, whose error would show the URL's password.
    let webhook = args.webhook.as_deref().filter(|url| !url.is_empty());
    let webhook = webhook
        .map(webhook::parse)
        .transpose()
        .map_err(Exit::Usage)?;
    let webhook_key = read_webhook_key()?;
    let mut interrupt = signal(SignalKind::interrupt()).map_err(failed)?;
    let mut terminate = signal(SignalKind::terminate()).map_err(failed)?;
    // Caught, so that a file at its size limit fails a write and does not kill the daemon.
    let _too_large = signal(SignalKind::from_raw(libc::SIGXFSZ)).map_err(failed)?;
    let folder = DataFolder::claim(&args.dir).map_err(Exit::Failed)?;
    let reserve = |named| database::reserve(named, Some(folder.path()));
    let _reserved = database.as_ref().map(reserve).transpose()?;
    let database = database.unwrap_or_else(|| Database::Sqlite(folder.path().join(DATABASE)));
    let listeners = args
        .port
        .iter()
        .map(|port| listen((args.bind, *port).into()));
    let listeners = listeners.collect::<Result<Vec<_>, _>>()?;
    let shop = match args.demo {
        true => Some(demo::open(folder.path(), &mut projects)?),
        false => None,
    };
    check_names(&projects)?;

    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let count = |flag: Option<NonZeroU16>, default| flag.map_or(default, |n| n.get().into());
    let environment = shop.clone().map(|url| (demo::SHOP_VARIABLE.into(), url));
    let config = Config {
        database,
        projects,
        host,
        interpreters: args.python.clone(),
        allow_deploy: args.allow_deploy,
        environment: environment.into_iter().collect(),
        preload: args.preload,
        max_jobs: count(args.max_jobs, 4 * cores),
        node_name: args.node_name,
        node_timeout: Duration::from_secs(args.node_timeout),
        keep: (args.keep_days).map(|days| Duration::from_hours(24 * u64::from(days.get()))),
        realtime_workers: args.realtime_workers.map(|most| most.get().into()),
        allowed_addresses: args.allow_address,
        allowed_settings: args.allow_setting,
        webhook,
        webhook_key,
    };
    let service = Arc::new(Service::open(config, &folder).await.map_err(Exit::Failed)?);
    check_served(&service, &args.python, args.allow_deploy).map_err(Exit::Usage)?;
    let has_token = token.is_some();
    let (origins, trusted) = (args.allow_origin, args.trust);
    let router = api::router(
        service.clone(),
        Guard {
            token,
            origins,
            trusted,
        },
    );

    let servers = Servers::default();
    let addresses: Vec<_> = listeners.iter().map(|listener| listener.1).collect();
    for (listener, address) in listeners {
        servers.start(listener, router.clone());
        say(format_args!("Listening on http://{address}"));
    }
    let run = async {
        service.start().await.map_err(Exit::Failed)?;
        for served in service.projects() {
            let listing = served.listing().await;
            let spiders = listing.spiders.iter();
            let names: Vec<_> = spiders.map(|spider| spider.name.as_str()).collect();
            let names = Some(names.join(", ")).filter(|names| !names.is_empty());
            let names = names.as_deref().unwrap_or("no spiders");
            say(format_args!("Project {}: {names}", served.name));
        }
        if let Some(shop) = &shop {
            say(demo::invitation(addresses[0], shop, has_token));
        } else {
            say(format_args!("The dashboard is at http://{}/", addresses[0]));
        }
        std::future::pending().await
    };
    let ended = tokio::select! {
        failure = run => return failure,
        _ = interrupt.recv() => Err(Exit::Interrupted),
        _ = terminate.recv() => Ok(()),
    };

    servers.closing.cancel();
    servers.tasks.close();
    let _ = timeout(STOP_GRACE, async {
        tokio::join!(service.stop(), servers.tasks.wait())
    })
    .await;
    let _ = timeout(LAST_STEP, async {
        tokio::join!(service.end_workers(), servers.tasks.wait())
    })
    .await;
    let _ = timeout(LAST_STEP, service.close()).await;
    ended
}

#[derive(Default)]
struct Servers {
    tasks: TaskTracker,
    closing: CancellationToken,
}

impl Servers {
    fn start(&self, listener: TcpListener, router: Router) {
        let listener = listener.tap_io(|connection| drop(connection.set_nodelay(true)));
        let service = router.into_make_service_with_connect_info::<SocketAddr>();
        let server = axum::serve(listener, service);
        let server = server.with_graceful_shutdown(self.closing.clone().cancelled_owned());
        self.tasks.spawn(server.into_future());
    }
}

pub(super) fn listen(address: SocketAddr) -> Result<(TcpListener, SocketAddr), Exit> {
    let bind = || {
        let socket = match address {
            SocketAddr::V4(_) => TcpSocket::new_v4()?,
            SocketAddr::V6(_) => TcpSocket::new_v6()?,
        };
        socket.set_reuseaddr(true)?;
        socket.bind(address)?;
        let bound = socket.local_addr()?;
        std::io::Result::Ok((socket.listen(BACKLOG)?, bound))
    };
    bind().map_err(|cause| {
        Exit::Failed(format!(
            "cannot listen on {address}: {cause}; choose another --port or --bind"
        ))
    })
}

/// Unlike `println!`, it lets the service go on when nobody reads its output any more.
fn say(text: impl std::fmt::Display) {
    use std::io::Write;
    let _ = writeln!(std::io::stdout(), "{text}");
}

fn failed(cause: impl std::fmt::Display) -> Exit {
    Exit::Failed(cause.to_string())
}
