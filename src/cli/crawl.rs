//! `netweir crawl`.

use std::io::ErrorKind;
use std::path::PathBuf;

use super::{Exit, Outputs, run_to_files, target};
use crate::crawl::{Cause, Host, Reason};
use crate::export::Destination;

#[derive(clap::Args)]
pub struct Args {
    /// A spider's name in the project, its file, or FILE:NAME
    spider: String,
    /// Write the items to a .jsonl, .json, .csv, .xml or .parquet file, or to FILE:FORMAT; only
    /// JSON Lines can be added to [default: the spider's feeds, or else standard output]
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
        .map(|path| Destination::parse(path, false));
    let replaced = args
        .overwrite_output
        .into_iter()
        .map(|path| Destination::parse(path, true));
    let destinations: Vec<_> = added
        .chain(replaced)
        .collect::<Result<_, _>>()
        .map_err(Exit::Usage)?;
    let unusable = |cause: std::io::Error| Exit::Usage(cause.to_string());
    let mut outputs = Outputs::new(destinations).map_err(unusable)?;
    if !outputs.writers.is_empty() {
        // What the spider prints must not land among the items.
        nix::unistd::dup2_stdout(std::io::stderr())
            .map_err(|cause| Exit::Failed(cause.to_string()))?;
    }
    let spider = args.options.find(&args.spider, host)?;
    let plan = args.options.plan_for(Some(&spider), host)?;
    (outputs.open(&plan, &spider.settings, &plan.args, "-O")).map_err(unusable)?;
    let has_one = outputs.writers.len() == 1 && outputs.feeds.is_none();
    host.catch_signals();
    let outcome = match run_to_files(host, plan, outputs) {
        Ok((_, outcome)) => outcome,
        // The reader, such as `head`, has had enough. Any other output would now lack items.
        Err(cause) if cause.kind() == ErrorKind::BrokenPipe && has_one => return Ok(()),
        Err(cause) => return Err(Exit::Failed(cause.to_string())),
    };
    match outcome.fault {
        _ if outcome.reason == Reason::Interrupted => Err(Exit::Interrupted),
        Some(fault) if fault.cause == Cause::Plan => Err(Exit::Usage(fault.message)),
        Some(fault) => Err(Exit::Failed(format!("the crawl failed: {}", fault.message))),
        None => Ok(()),
    }
}
