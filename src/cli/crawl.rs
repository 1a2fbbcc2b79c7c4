//! `netweir crawl`.

use std::io::ErrorKind;
use std::path::PathBuf;

use super::{Exit, run_to_files, target};
use crate::crawl::{Cause, Host, Reason};
use crate::export::{Destination, Writer};

#[derive(clap::Args)]
pub struct Args {
    /// A spider's name in the project, its file, or FILE:NAME
    spider: String,
    /// Write the items to a .jsonl, .json, .csv or .xml file, or to FILE:FORMAT; only JSON Lines
    /// can be added to [default: standard output]
    #[arg(short = 'o', long, value_name = "FILE", allow_hyphen_values = true)]
    output: Vec<PathBuf>,
    /// Like -o, but replace what the file holds
    #[arg(short = 'O', long, value_name = "FILE", allow_hyphen_values = true)]
    overwrite_output: Vec<PathBuf>,
    #[command(flatten)]
    options: target::Options,
}

pub fn run(args: Args, host: &'static dyn Host) -> Result<(), Exit> {
    let added = args
        .output
        .into_iter()
        .map(|path| Destination::parse(path, false, "-O"));
    let replaced = args
        .overwrite_output
        .into_iter()
        .map(|path| Destination::parse(path, true, "-O"));
    let mut destinations: Vec<_> = added
        .chain(replaced)
        .collect::<Result<_, _>>()
        .map_err(Exit::Usage)?;
    if destinations.is_empty() {
        destinations.push(Destination::default());
    }
    let open = |to: &Destination| Writer::open(to).map_err(|cause| Exit::Usage(cause.to_string()));
    let (stdout, files): (Vec<_>, Vec<_>) = destinations.iter().partition(|to| to.path.is_none());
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
