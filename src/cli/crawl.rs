//! `netweir crawl`.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use super::{Checkpoint, Exit, Feeds, run_to_files, target};
use crate::crawl::{Cause, Host, Reason};
use crate::export::{Destination, Writer};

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
    let mut destinations: Vec<_> = added
        .chain(replaced)
        .collect::<Result<_, _>>()
        .map_err(Exit::Usage)?;
    let is_unnamed = destinations.is_empty();
    if is_unnamed {
        destinations.push(Destination::default());
    }
    let open = |to: &Destination| Writer::open(to).map_err(|cause| Exit::Usage(cause.to_string()));
    let mut writers = destinations
        .iter()
        .filter(|to| to.path.is_none())
        .map(open)
        .collect::<Result<Vec<_>, _>>()?;
    if !writers.is_empty() {
        // What the spider prints must not land among the items.
        nix::unistd::dup2_stdout(std::io::stderr())
            .map_err(|cause| Exit::Failed(cause.to_string()))?;
    }
    let spider = args.options.find(&args.spider, host)?;
    let plan = args.options.plan_for(Some(&spider), host)?;
    let feeds = Feeds::open(&plan, &spider.settings).map_err(Exit::Usage)?;
    if is_unnamed && feeds.is_some() {
        writers.clear();
    }
    let folder = [&plan.settings, &spider.settings]
        .into_iter()
        .find_map(|settings| settings.get("checkpoint"));
    let claim = |folder| Checkpoint::claim(Path::new(folder), &plan.file, &plan.spider, &plan.args);
    let checkpoint = folder.and_then(|folder| folder.as_str()).map(claim);
    let mut checkpoint = checkpoint.transpose().map_err(Exit::Usage)?;
    for to in &mut destinations {
        if let Some(checkpoint) = &mut checkpoint {
            checkpoint
                .adopt(to)
                .map_err(|cause| Exit::Usage(cause.to_string()))?;
        }
        to.check("-O").map_err(Exit::Usage)?;
    }
    for file in destinations.iter().filter(|to| to.path.is_some()) {
        writers.push(open(file)?);
    }
    host.catch_signals();
    let outcome = match run_to_files(host, plan, writers, feeds, checkpoint) {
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
