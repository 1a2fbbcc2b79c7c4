//! The commands.

mod crawl;
mod demo;
mod progress;
mod run;
mod serve;
mod target;

use std::ffi::OsString;
use std::io::Write;

use clap::error::ErrorKind;
use clap::{Parser, Subcommand};

pub use run::run_to_files;

use crate::crawl::Host;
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
    /// Run a spider, by its name or its file
    #[command(visible_alias = "runspider")]
    Crawl(crawl::Args),
    /// Run spiders as jobs and realtime calls, over HTTP
    Serve(serve::Args),
    #[command(name = serve::TEMPLATE_COMMAND, hide = true)]
    Template,
}

/// How a command ends when it does not succeed.
pub enum Exit {
    /// The command was wrong.
    Usage(String),
    /// The work failed.
    Failed(String),
    Interrupted,
}

/// Runs a command and ends the process. `args` has no program name.
pub fn main(args: Vec<OsString>, host: &'static dyn Host) -> ! {
    let (status, message) = match run(args, host) {
        Ok(()) => (0, None),
        Err(Exit::Failed(message)) => (1, Some(message)),
        Err(Exit::Usage(message)) => (2, Some(message)),
        Err(Exit::Interrupted) => (130, None),
    };
    host.flush();
    if let Some(message) = message {
        let _ = writeln!(std::io::stderr(), "netweir: {}", printable(&message));
    }
    std::process::exit(status)
}

fn run(args: Vec<OsString>, host: &'static dyn Host) -> Result<(), Exit> {
    let words = std::iter::once("netweir".into()).chain(args);
    match Cli::try_parse_from(words).map_err(usage)?.command {
        Command::Crawl(args) => crawl::run(args, host),
        Command::Serve(args) => serve::run(args, host),
        Command::Template => serve::template(host),
    }
}

/// clap's error on one line, without its usage block.
fn usage(error: clap::Error) -> Exit {
    if !error.use_stderr() || error.kind() == ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand {
        error.exit();
    }
    let text = error.to_string();
    let paragraphs = text.trim_start_matches("error: ").split("\n\n");
    let told =
        paragraphs.take_while(|part| !part.starts_with("Usage:") && !part.starts_with("For more"));
    let told: Vec<_> = told
        .map(|part| part.split_whitespace().collect::<Vec<_>>().join(" "))
        .collect();
    Exit::Usage(told.join("; "))
}
