//! `netweir serve`: reads its flags, binds its ports, and runs the service until a signal.

use std::net::{IpAddr, SocketAddr};
use std::num::NonZeroU16;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::serve::ListenerExt;
use http::HeaderValue;
use ipnet::IpNet;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use tokio::net::{TcpListener, TcpSocket};
use tokio::signal::unix::{SignalKind, signal};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::{Exit, database, demo};
use crate::api::{self, Guard};
use crate::crawl::{Host, Project};
use crate::fetch::webhook;
use crate::model::settings;
use crate::service::{
    Config, DATABASE, DataFolder, Service, TOKEN_VARIABLE, WEBHOOK_SECRET_VARIABLE,
};
use crate::store::Database;

/// For jobs to be suspended and calls to end; then for each step after that. Under 10 s in all.
const STOP_GRACE: Duration = Duration::from_secs(7);
const LAST_STEP: Duration = Duration::from_secs(1);

/// Room for every realtime call that the service takes to connect at once.
const BACKLOG: u32 = 4096;

#[derive(clap::Args)]
#[command(
    after_help = "NETWEIR_TOKEN sets the token that callers must send, and \
    NETWEIR_WEBHOOK_SECRET the key that signs webhooks. \
    In a variable, separate several values with commas."
)]
pub struct Args {
    /// A project's root or its spiders folder [default: the project you are in]
    #[arg(
        long,
        value_name = "[NAME=]PATH",
        env = "NETWEIR_PROJECT",
        value_delimiter = ','
    )]
    project: Vec<String>,
    /// The address to listen on; any but loopback needs NETWEIR_TOKEN
    #[arg(long, value_name = "ADDRESS", env = "NETWEIR_BIND", default_value = "127.0.0.1", value_parser = parse_bind)]
    bind: IpAddr,
    /// A port to listen on; 0 picks a free one
    #[arg(
        long,
        env = "NETWEIR_PORT",
        value_delimiter = ',',
        default_value = "6800"
    )]
    port: Vec<u16>,
    /// The database: postgres://USER:PASSWORD@HOST/NAME, or a SQLite file [default: netweir.db in --dir]
    #[arg(long, value_name = "URL", env = database::VARIABLE, hide_env_values = true)]
    db: Option<String>,
    /// The folder for the service's own files
    #[arg(
        long,
        value_name = "PATH",
        env = "NETWEIR_DIR",
        default_value = "netweir-data"
    )]
    dir: PathBuf,
    /// This node's name [default: the host's; on PostgreSQL, with six digits that stand for --dir]
    #[arg(long, value_name = "NAME", env = "NETWEIR_NODE_NAME", value_parser = parse_node_name)]
    node_name: Option<String>,
    /// How long this node may be silent before other nodes take its work
    #[arg(long, value_name = "SECONDS", env = "NETWEIR_NODE_TIMEOUT", default_value_t = 15, value_parser = clap::value_parser!(u64).range(2..=3600))]
    node_timeout: u64,
    /// Jobs that run at once [default: four for each core]
    #[arg(long, value_name = "N", env = "NETWEIR_MAX_JOBS")]
    max_jobs: Option<NonZeroU16>,
    /// The most workers that answer /parse, for each project [default: one for every two cores; for a Scrapy project, one for each]
    #[arg(long, value_name = "N", env = "NETWEIR_REALTIME_WORKERS")]
    realtime_workers: Option<NonZeroU16>,
    /// Delete jobs, with their items and logs, this many days after they end [default: never]
    #[arg(long, value_name = "N", env = "NETWEIR_KEEP_DAYS")]
    keep_days: Option<NonZeroU16>,
    /// A loopback or private address or range that any crawl may fetch
    #[arg(long, value_name = "CIDR", env = "NETWEIR_ALLOW_ADDRESS", value_delimiter = ',', value_parser = parse_range)]
    allow_address: Vec<IpNet>,
    /// The interpreter for a project; it needs this release of Netweir installed
    #[arg(long, value_name = "NAME=EXE", env = "NETWEIR_PYTHON", value_delimiter = ',', value_parser = parse_python)]
    python: Vec<(String, PathBuf)>,
    /// A library to import once, ahead of all jobs
    #[arg(
        long,
        value_name = "MODULE",
        env = "NETWEIR_PRELOAD",
        value_delimiter = ','
    )]
    preload: Vec<String>,
    /// Let callers upload projects as eggs, and so run any code and change any setting
    #[arg(long, env = "NETWEIR_ALLOW_DEPLOY", value_parser = clap::builder::BoolishValueParser::new())]
    allow_deploy: bool,
    /// A further setting that callers may change
    #[arg(long, value_name = "NAME", env = "NETWEIR_ALLOW_SETTING", value_delimiter = ',', value_parser = parse_setting)]
    allow_setting: Vec<String>,
    /// A site whose pages may call the service
    #[arg(long, value_name = "ORIGIN", env = "NETWEIR_ALLOW_ORIGIN", value_delimiter = ',', value_parser = api::parse_origin)]
    allow_origin: Vec<HeaderValue>,
    /// Called when a job or a scheduled check ends, unless it has a webhook of its own
    #[arg(
        long,
        value_name = "URL",
        env = "NETWEIR_WEBHOOK",
        hide_env_values = true
    )]
    webhook: Option<String>,
    /// How the service writes its own log
    #[arg(
        long,
        value_name = "FORMAT",
        env = "NETWEIR_LOG_FORMAT",
        default_value = "text",
        ignore_case = true
    )]
    log_format: LogFormat,
    /// An address or range whose callers need no token for /crawl.json
    #[arg(long, value_name = "CIDR", env = "NETWEIR_TRUST", value_delimiter = ',', value_parser = parse_range)]
    trust: Vec<IpNet>,
    /// Serve the example project, and a small shop for it to crawl
    #[arg(long, env = "NETWEIR_DEMO", value_parser = clap::builder::BoolishValueParser::new())]
    demo: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum LogFormat {
    Text,
    Json,
}

fn parse_bind(text: &str) -> Result<IpAddr, &'static str> {
    let address = if text == "localhost" {
        "127.0.0.1"
    } else {
        text
    };
    let address = address.trim_matches(['[', ']']).parse();
    address.map_err(|_| "write an IP address, such as 0.0.0.0 or ::1")
}

fn parse_node_name(text: &str) -> Result<String, &'static str> {
    let name = text.trim();
    let is_fit = (1..=128).contains(&name.chars().count()) && !name.contains(char::is_control);
    (is_fit.then(|| name.to_owned())).ok_or("write one line of 1 to 128 characters")
}

fn parse_range(text: &str) -> Result<IpNet, &'static str> {
    let range = text
        .parse()
        .or_else(|_| text.parse::<IpAddr>().map(IpNet::from));
    range.map_err(|_| "write an IP address or a range, such as 10.0.0.0/8")
}

fn parse_python(text: &str) -> Result<(String, PathBuf), &'static str> {
    let parts = text.split_once('=');
    let (name, program) = (parts.filter(|(name, program)| !name.is_empty() && !program.is_empty()))
        .ok_or(
            "write a project's name and its interpreter, such as shop=/srv/shop/.venv/bin/python",
        )?;
    Ok((name.to_owned(), program.into()))
}

fn parse_setting(name: &str) -> Result<String, String> {
    // Scrapy's are in capitals, and a project may have any of its own.
    if !name.is_empty() && !name.contains(char::is_lowercase) {
        return Ok(name.to_owned());
    }
    settings::declared(name).map(|setting| setting.name.to_owned())
}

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
