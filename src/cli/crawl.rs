//! `netweir crawl`.

use std::io::ErrorKind;
use std::path::PathBuf;

use super::{Exit, run_to_files, target};
use crate::crawl::{Cause, Host, Reason};
use crate::export::Destination;

#[derive(clap::Args)]
pub struct Args {
    /// A spider's name in the project, its file, or FILE:NAME
    spider: String,
    /// Add the items to this file, as JSON Lines [default: standard output]
    #[arg(short = 'o', long, value_name = "FILE")]
    output: Vec<PathBuf>,
    /// Like -o, but replace what the file holds
    #[arg(short = 'O', long, value_name = "FILE")]
    overwrite_output: Vec<PathBuf>,
    #[command(flatten)]
    options: target::Options,
}

pub fn run(args: Args, host: &'static dyn Host) -> Result<(), Exit> {
    let added = args
        .output
        .into_iter()
        .map(|path| Destination::file(path, false));
    let replaced = args
        .overwrite_output
        .into_iter()
        .map(|path| Destination::file(path, true));
    let mut destinations: Vec<_> = added
        .chain(replaced)
        .collect::<Result<_, _>>()
        .map_err(Exit::Usage)?;
    if destinations.is_empty() {
        destinations.push(Destination::Stdout);
    }
    let open = |to: &Destination| to.open().map_err(|cause| Exit::Usage(cause.to_string()));
    let (stdout, files): (Vec<_>, Vec<_>) = destinations
        .iter()
        .partition(|to| **to == Destination::Stdout);
    let mut writers = stdout
        .into_iter()
        .map(open)
        .collect::<Result<Vec<_>, _>>()?;
    if !writers.is_empty() {
        // What the spider prints must not land among the items.
        nix::unistd::dup2_stdout(std::io::stderr())
            .map_err(|cause| Exit::Failed(cause.to_string()))?;
    }
    let plan = args.options.plan(&args.spider, host)?;
    for file in files {
        writers.push(open(file)?);
    }
    host.catch_signals();
    let outcome = match run_to_files(host, plan, writers) {
        Ok((_, outcome)) => outcome,
        // The reader, such as `head`, has had enough.
        Err(cause) if cause.kind() == ErrorKind::BrokenPipe => return Ok(()),
        Err(cause) => return Err(Exit::Failed(cause.to_string())),
    };
    match outcome.fault {
        _ if outcome.reason == Reason::Interrupted => Err(Exit::Interrupted),
        Some(fault) if fault.cause == Cause::Plan => Err(Exit::Usage(fault.message)),
        Some(fault) => Err(Exit::Failed(format!("the crawl failed: {}", fault.message))),
        None => Ok(()),
    }
}
