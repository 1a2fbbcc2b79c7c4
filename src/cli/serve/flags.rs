//! The flags of `netweir serve`, and how each is read.

use std::net::IpAddr;
use std::num::NonZeroU16;
use std::path::PathBuf;

use http::HeaderValue;
use ipnet::IpNet;

use crate::api;
use crate::cli::database;
use crate::model::{parse_range, settings};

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
    pub(super) project: Vec<String>,
    /// The address to listen on; any but loopback needs NETWEIR_TOKEN
    #[arg(long, value_name = "ADDRESS", env = "NETWEIR_BIND", default_value = "127.0.0.1", value_parser = parse_bind)]
    pub(super) bind: IpAddr,
    /// A port to listen on; 0 picks a free one
    #[arg(
        long,
        env = "NETWEIR_PORT",
        value_delimiter = ',',
        default_value = "6800"
    )]
    pub(super) port: Vec<u16>,
    /// The database: postgres://USER:PASSWORD@HOST/NAME, or a SQLite file [default: netweir.db in --dir]
    #[arg(long, value_name = "URL", env = database::VARIABLE, hide_env_values = true)]
    pub(super) db: Option<String>,
    /// The folder for the service's own files
    #[arg(
        long,
        value_name = "PATH",
        env = "NETWEIR_DIR",
        default_value = "netweir-data"
    )]
    pub(super) dir: PathBuf,
    /// This node's name [default: the host's; on PostgreSQL, with six digits that stand for --dir]
    #[arg(long, value_name = "NAME", env = "NETWEIR_NODE_NAME", value_parser = parse_node_name)]
    pub(super) node_name: Option<String>,
    /// How long this node may be silent before other nodes take its work
    #[arg(long, value_name = "SECONDS", env = "NETWEIR_NODE_TIMEOUT", default_value_t = 15, value_parser = clap::value_parser!(u64).range(2..=3600))]
    pub(super) node_timeout: u64,
    /// Jobs that run at once [default: four for each core]
    #[arg(long, value_name = "N", env = "NETWEIR_MAX_JOBS")]
    pub(super) max_jobs: Option<NonZeroU16>,
    /// The most workers that answer /parse, for each project [default: one for every two cores; for a Scrapy project, one for each]
    #[arg(long, value_name = "N", env = "NETWEIR_REALTIME_WORKERS")]
    pub(super) realtime_workers: Option<NonZeroU16>,
    /// Delete jobs, with their items and logs, this many days after they end [default: never]
    #[arg(long, value_name = "N", env = "NETWEIR_KEEP_DAYS")]
    pub(super) keep_days: Option<NonZeroU16>,
    /// A loopback or private address or range that any crawl may fetch
    #[arg(long, value_name = "CIDR", env = "NETWEIR_ALLOW_ADDRESS", value_delimiter = ',', value_parser = parse_range)]
    pub(super) allow_address: Vec<IpNet>,
    /// The interpreter for a project; it needs this release of Netweir installed
    #[arg(long, value_name = "NAME=EXE", env = "NETWEIR_PYTHON", value_delimiter = ',', value_parser = parse_python)]
    pub(super) python: Vec<(String, PathBuf)>,
    /// A library to import once, ahead of all jobs
    #[arg(
        long,
        value_name = "MODULE",
        env = "NETWEIR_PRELOAD",
        value_delimiter = ','
    )]
    pub(super) preload: Vec<String>,
    /// Let callers upload projects as eggs, and so run any code and change any setting
    #[arg(long, env = "NETWEIR_ALLOW_DEPLOY", value_parser = clap::builder::BoolishValueParser::new())]
    pub(super) allow_deploy: bool,
    /// A further setting that callers may change
    #[arg(long, value_name = "NAME", env = "NETWEIR_ALLOW_SETTING", value_delimiter = ',', value_parser = parse_setting)]
    pub(super) allow_setting: Vec<String>,
    /// A site whose pages may call the service
    #[arg(long, value_name = "ORIGIN", env = "NETWEIR_ALLOW_ORIGIN", value_delimiter = ',', value_parser = api::parse_origin)]
    pub(super) allow_origin: Vec<HeaderValue>,
    /// Called when a job or a scheduled check ends, unless it has a webhook of its own
    #[arg(
        long,
        value_name = "URL",
        env = "NETWEIR_WEBHOOK",
        hide_env_values = true
    )]
    pub(super) webhook: Option<String>,
    /// How the service writes its own log
    #[arg(
        long,
        value_name = "FORMAT",
        env = "NETWEIR_LOG_FORMAT",
        default_value = "text",
        ignore_case = true
    )]
    pub(super) log_format: LogFormat,
    /// An address or range whose callers need no token for /crawl.json
    #[arg(long, value_name = "CIDR", env = "NETWEIR_TRUST", value_delimiter = ',', value_parser = parse_range)]
    pub(super) trust: Vec<IpNet>,
    /// Serve the example project, and a small shop for it to crawl
    #[arg(long, env = "NETWEIR_DEMO", value_parser = clap::builder::BoolishValueParser::new())]
    pub(super) demo: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub(super) enum LogFormat {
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
