//! `netweir list`, `version` and `completions`.

use std::path::PathBuf;

use clap::CommandFactory;
use http::header::USER_AGENT;

use super::console::{Console, Output, remark};
use super::{Cli, Exit, target};
use crate::crawl::Project;
use crate::fetch::profile_headers;
use crate::model::{printable, settings};

#[derive(clap::Args)]
pub struct List {
    /// The project's folder [default: the nearest one with spiders/ or scrapy.cfg, looking upwards]
    #[arg(long, value_name = "PATH")]
    project: Option<PathBuf>,
}

#[derive(clap::Args)]
pub struct Version {
    /// Add what a bug report needs
    #[arg(short, long)]
    verbose: bool,
}

#[derive(clap::Args)]
pub struct Completions {
    shell: clap_complete::Shell,
}

/// A file that does not load fails the command, but hides no other file's spiders.
pub fn list(args: List, host: &dyn Console) -> Result<(), Exit> {
    let project = Project::locate(args.project.as_deref()).map_err(Exit::Usage)?;
    let mut output = Output::reserve()?;
    let catalog = target::load(&project, host)?;
    let mut lines: Vec<_> = (catalog.spiders.iter())
        .map(|spider| format!("{}\n", printable(&spider.name)))
        .collect();
    lines.sort();
    output.write(lines.concat())?;
    for error in &catalog.errors {
        let line = format!("{} did not load: {}", error.file.display(), error.message);
        remark(&format!("netweir: {}\n", printable(&line)));
    }
    catalog
        .errors
        .is_empty()
        .then_some(())
        .ok_or(Exit::Reported)
}

pub fn version(args: Version, host: &dyn Console) -> Result<(), Exit> {
    const VERSION: &str = env!("CARGO_PKG_VERSION");
    if !args.verbose {
        return Output::reserve()?.write(format!("netweir {VERSION}\n"));
    }
    let (python, platform) = host.versions()?;
    let profiles = settings::profiles().map(|(name, profile)| {
        let headers = profile_headers(profile, false);
        let agent = String::from_utf8_lossy(headers[USER_AGENT].as_bytes());
        format!("\n  {name:<10} {agent}")
    });
    Output::reserve()?.write(format!(
        "netweir      {VERSION}\n\
         Python       {python}\n\
         Platform     {platform}\n\
         Rust         {}\n\
         HTML parser  netweir {VERSION}, html5ever {}\n\
         Browser profiles{}\n",
        env!("NETWEIR_RUSTC"),
        env!("NETWEIR_HTML5EVER"),
        profiles.collect::<String>(),
    ))
}

pub fn completions(args: Completions) -> Result<(), Exit> {
    // The generator would offer hidden commands too.
    let all = Cli::command();
    let shown = all.get_subcommands().filter(|one| !one.is_hide_set());
    let mut command = clap::Command::new("netweir")
        .version(env!("CARGO_PKG_VERSION"))
        .subcommands(shown.cloned());
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut command, "netweir", &mut script);
    Output::reserve()?.write(script)
}
