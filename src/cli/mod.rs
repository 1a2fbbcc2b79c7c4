//! The commands.

mod about;
mod check;
mod checkpoint;
mod console;
mod crawl;
mod database;
mod demo;
mod feeds;
mod generate;
mod learn;
mod outputs;
mod parse;
mod portia;
mod progress;
mod run;
mod serve;
mod target;
mod visit;

use std::ffi::OsString;
use std::io::Write;

use clap::error::ErrorKind;
use clap::{Parser, Subcommand};
use serde::{Deserialize, Serialize};

pub use console::{Console, Fetched, Visit};
pub use outputs::Outputs;
pub use run::run_to_files;
pub use target::{typed_file, typed_url};
pub use visit::run_trial;

use crate::model::printable;

/// A crawl service for Python spiders.
#[derive(Parser)]
#[command(name = "netweir", version, arg_required_else_help = true)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Make a project: a spiders/ folder and a README
    Startproject(generate::StartProject),
    /// Write a new spider from a template
    Genspider(generate::GenSpider),
    /// Write a spider from a page and the values on it
    Learn(learn::Args),
    /// Turn a Portia project into spiders
    ImportPortia(portia::Args),
    /// List the project's spiders
    List(about::List),
    /// Run a spider, by its name or its file
    #[command(visible_alias = "runspider")]
    Crawl(crawl::Args),
    /// Run one page through a spider, and print what comes out
    Parse(parse::Args),
    /// Check the contracts in the callbacks' docstrings
    Check(check::Args),
    /// Print a page as a spider gets it
    Fetch(visit::Fetch),
    /// Open a Python prompt with a page loaded
    Shell(visit::Shell),
    /// Run spiders as jobs and realtime calls, over HTTP
    Serve(serve::Args),
    /// Move a service from SQLite to PostgreSQL, or back
    CopyDb(database::CopyDb),
    /// Print the version
    Version(about::Version),
    /// Print a shell's completion script
    Completions(about::Completions),
    #[command(name = crate::service::TEMPLATE_COMMAND, hide = true)]
    Template,
}

/// How a command ends when it does not succeed.
#[derive(Serialize, Deserialize)]
pub enum Exit {
    /// The command was wrong.
    Usage(String),
    /// The work failed.
    Failed(String),
    /// The work failed, and the command has said how.
    Reported,
    Interrupted,
}

/// Runs a command and ends the process. `args` has no program name.
pub fn main(args: Vec<OsString>, host: &'static dyn Console) -> ! {
    let (status, message) = match run(args, host) {
        Ok(()) => (0, None),
        Err(Exit::Failed(message)) => (1, Some(message)),
        Err(Exit::Reported) => (1, None),
        Err(Exit::Usage(message)) => (2, Some(message)),
        Err(Exit::Interrupted) => (130, None),
    };
    host.flush();
    if let Some(message) = message {
        let _ = writeln!(std::io::stderr(), "netweir: {}", printable(&message));
    }
    std::process::exit(status)
}

fn run(args: Vec<OsString>, host: &'static dyn Console) -> Result<(), Exit> {
    let words = std::iter::once("netweir".into()).chain(args);
    match Cli::try_parse_from(words).map_err(usage)?.command {
        Command::Startproject(args) => generate::start_project(args),
        Command::Genspider(args) => generate::gen_spider(args, host),
        Command::Learn(args) => learn::run(args, host),
        Command::ImportPortia(args) => portia::run(args, host),
        Command::List(args) => about::list(args, host),
        Command::Crawl(args) => crawl::run(args, host),
        Command::Parse(args) => parse::run(args, host),
        Command::Check(args) => check::run(args, host),
        Command::Fetch(args) => visit::fetch(args, host),
        Command::Shell(args) => visit::shell(args, host),
        Command::Version(args) => about::version(args, host),
        Command::Completions(args) => about::completions(args),
        Command::Serve(args) => serve::run(args, host),
        Command::CopyDb(args) => database::copy(args),
        Command::Template => serve::template(host),
    }
}

/// clap's error on one line, without its usage block.
fn usage(error: clap::Error) -> Exit {
    if !error.use_stderr() || error.kind() == ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand {
        error.exit();
    }
    // It repeats a word that it did not expect, which may be a database's URL.
    let password = regex::Regex::new(r"(://[^:/\s]*:)\S*@|password=[^\s&']*").expect("it is valid");
    let text = error.to_string();
    let text = password.replace_all(&text, |found: &regex::Captures| match found.get(1) {
        Some(user) => format!("{}***@", user.as_str()),
        None => "password=***".to_owned(),
    });
    let paragraphs = text.trim_start_matches("error: ").split("\n\n");
    let told =
        paragraphs.take_while(|part| !part.starts_with("Usage:") && !part.starts_with("For more"));
    let mut told: Vec<_> = told
        .map(|part| part.split_whitespace().collect::<Vec<_>>().join(" "))
        .collect();
    let guessed = error.get(clap::error::ContextKind::InvalidArg);
    let instead = match guessed.map(ToString::to_string).as_deref() {
        Some("--token") => Some("set NETWEIR_TOKEN, since other users can read a command line"),
        Some("--host") => Some("serve listens where --bind says"),
        Some("--logfile") => Some("the log goes to standard error, so add 2>FILE"),
        _ => None,
    };
    if let Some(instead) = instead {
        told.truncate(1);
        told.push(instead.into());
    }
    Exit::Usage(told.join("; "))
}
