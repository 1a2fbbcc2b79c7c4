//! `netweir check`: finds the spiders that were meant, has their contracts run, and reports.
//!
//! Python holds one project in a process, so with several folders each is checked in a fork.

use std::io::{self, Read, Write};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use futures_util::{StreamExt, stream};
use nix::sys::{prctl, signal::Signal, wait::waitpid};
use nix::unistd::Pid;
use serde::{Deserialize, Serialize};

use super::console::{Console, Output, remark};
use super::{Exit, target};
use crate::crawl::{CheckReport, Checked, Project, SPIDERS_CHECKED_AT_ONCE, Verdict, drive};
use crate::model::{Catalog, FileError, SpiderInfo, printable};

#[derive(clap::Args)]
pub struct Args {
    /// Spiders by name, file or FILE:NAME [default: all of the project's]
    spiders: Vec<String>,
    /// List the callbacks that have contracts, and fetch nothing
    #[arg(short, long)]
    list: bool,
    /// Print a line for every contract
    #[arg(short, long)]
    verbose: bool,
    #[command(flatten)]
    options: target::Options,
}

/// What is asked of one folder. With neither names nor files, all of it.
struct Folder<'a> {
    project: Project,
    names: Vec<&'a str>,
    files: Vec<(PathBuf, Option<&'a str>)>,
}

#[derive(Default, Serialize, Deserialize)]
struct Findings {
    listing: String,
    results: Vec<Checked>,
}

pub fn run(args: Args, host: &'static dyn Console) -> Result<(), Exit> {
    let began = Instant::now();
    let mut output = Output::reserve()?;
    let Findings { listing, results } = match &args.folders()?[..] {
        [only] => args.check(only, host)?,
        several => args.check_apart(several, host)?,
    };
    let report = CheckReport::new(results);
    if args.list {
        output.write(&*printable(&listing))?;
        remark(&printable(
            &report.results.iter().map(block).collect::<String>(),
        ));
    } else {
        output.write(&*printable(&show(&report, args.verbose, began.elapsed())))?;
    }
    report.ok.then_some(()).ok_or(Exit::Reported)
}

impl Args {
    fn folders(&self) -> Result<Vec<Folder<'_>>, Exit> {
        let given = self.spiders.iter().map(String::as_str);
        let names: Vec<_> = (given.clone().filter(|one| target::as_file(one).is_none())).collect();
        let mut folders = Vec::new();
        if self.spiders.is_empty() || !names.is_empty() {
            folders.push(Folder {
                project: self.options.project()?,
                names,
                files: Vec::new(),
            });
        }
        for (file, name) in given.filter_map(target::as_file) {
            let file = target::readable(file)?;
            let project = Project::around(&file);
            match (folders.iter_mut()).find(|one| one.project.folder == project.folder) {
                Some(folder) => folder.files.push((file, name)),
                None => folders.push(Folder {
                    project,
                    names: Vec::new(),
                    files: vec![(file, name)],
                }),
            }
        }
        Ok(folders)
    }

    fn check(&self, folder: &Folder, host: &'static dyn Console) -> Result<Findings, Exit> {
        let (mut spiders, unloaded) = folder.spiders(host)?;
        spiders.retain(|spider| !spider.contracts.is_empty());
        let mut findings = Findings {
            listing: String::new(),
            results: unloaded,
        };
        if self.list {
            for spider in spiders {
                let callbacks = spider.contracts.join("\n  * ");
                findings.listing += &format!("{}\n  * {callbacks}\n", spider.name);
            }
            return Ok(findings);
        }
        let plan = |spider| {
            let plan = self.options.plan_for(Some(spider), host)?;
            Ok(plan.into_check(spider, Duration::MAX))
        };
        let plans: Vec<_> = spiders.iter().map(plan).collect::<Result<_, Exit>>()?;
        host.catch_signals();
        let checked = drive(host, |engine| async move {
            let checks = stream::iter(plans).map(|plan| engine.check(plan, remark));
            tokio::select! {
                results = checks.buffered(SPIDERS_CHECKED_AT_ONCE).collect::<Vec<_>>() => Some(results),
                () = engine.interrupted() => None,
            }
        });
        let checked = checked.map_err(|cause| Exit::Failed(cause.to_string()))?;
        for results in checked.ok_or(Exit::Interrupted)? {
            findings.results.extend(results.ok_or(Exit::Interrupted)?);
        }
        if let Some(wrong) = findings.results.iter().find(|one| one.is_wrong_plan) {
            return Err(Exit::Usage(wrong.message.clone().unwrap_or_default()));
        }
        Ok(findings)
    }

    fn check_apart(
        &self,
        folders: &[Folder],
        host: &'static dyn Console,
    ) -> Result<Findings, Exit> {
        let start = |folder| {
            let (reader, mut writer) = io::pipe()?;
            let pid = host.fork()?;
            if pid == 0 {
                let _ = prctl::set_pdeathsig(Signal::SIGKILL);
                let answer = rmp_serde::to_vec(&self.check(folder, host));
                host.flush();
                let _ = writer.write_all(&answer.expect("findings are plain data"));
                std::process::exit(0);
            }
            io::Result::Ok((Pid::from_raw(pid as i32), reader))
        };
        let mut all = Findings::default();
        for folders in folders.chunks(SPIDERS_CHECKED_AT_ONCE) {
            let children: io::Result<Vec<_>> = folders.iter().map(start).collect();
            let children =
                children.map_err(|cause| Exit::Failed(format!("cannot fork: {cause}")))?;
            for (folder, (pid, mut reader)) in folders.iter().zip(children) {
                let mut answer = Vec::new();
                let _ = reader.read_to_end(&mut answer);
                let _ = waitpid(pid, None);
                let Ok(answer) = rmp_serde::from_slice::<Result<Findings, Exit>>(&answer) else {
                    let name = folder.project.folder.display().to_string();
                    let why = "the process that was checking this folder died";
                    all.results.push(Checked::unchecked(&name, why));
                    continue;
                };
                let findings = answer?;
                all.listing += &findings.listing;
                all.results.extend(findings.results);
            }
        }
        Ok(all)
    }
}

impl Folder<'_> {
    /// The spiders in order of name, and an error for each file that was meant and did not load.
    fn spiders(&self, host: &dyn Console) -> Result<(Vec<SpiderInfo>, Vec<Checked>), Exit> {
        let project = target::load(&self.project, host)?;
        let (mut spiders, mut errors) = (Vec::new(), Vec::new());
        for name in &self.names {
            spiders.push(project.find(name).map_err(Exit::Usage)?.clone());
        }
        if self.names.is_empty() && self.files.is_empty() {
            (spiders, errors) = (project.spiders, project.errors);
        }
        for (file, name) in &self.files {
            let mut catalog = Catalog::default();
            catalog.add(file.clone(), host.inspect(file));
            match name {
                _ if !catalog.errors.is_empty() => errors.extend(catalog.errors),
                Some(name) => spiders.push(catalog.find(name).map_err(Exit::Usage)?.clone()),
                None if catalog.spiders.is_empty() => return Err(target::no_spider_in(file)),
                None => spiders.extend(catalog.spiders),
            }
        }
        spiders.sort_by(|a, b| (&a.name, &a.file).cmp(&(&b.name, &b.file)));
        spiders.dedup_by(|a, b| (&a.name, &a.file) == (&b.name, &b.file));
        let unloaded = |error: &FileError| Checked::unloaded(&error.file, &error.message);
        Ok((spiders, errors.iter().map(unloaded).collect()))
    }
}

/// The report, laid out as `unittest` lays out its own.
fn show(report: &CheckReport, verbose: bool, elapsed: Duration) -> String {
    let mut text = String::new();
    for result in &report.results {
        let (mark, word) = marks(result);
        match verbose {
            true => text += &format!("{} ... {word}\n", title(result)),
            false => text.push(mark),
        }
    }
    text.push('\n');
    let wrong = report.results.iter();
    text.extend(
        wrong
            .filter(|one| one.outcome != Verdict::Passed)
            .map(block),
    );
    let counts = [("failures", report.failures), ("errors", report.errors)];
    let counts: Vec<_> = (counts.iter().filter(|(_, count)| *count > 0))
        .map(|(what, count)| format!("{what}={count}"))
        .collect();
    let ending = match report.ok {
        true => "OK".to_owned(),
        false => format!("FAILED ({})", counts.join(", ")),
    };
    let (ran, seconds) = (report.ran, elapsed.as_secs_f64());
    let (rule, plural) = ("-".repeat(70), if ran == 1 { "" } else { "s" });
    text + &format!("{rule}\nRan {ran} contract{plural} in {seconds:.3}s\n\n{ending}\n")
}

fn marks(result: &Checked) -> (char, &'static str) {
    match result.outcome {
        Verdict::Passed => ('.', "ok"),
        Verdict::Failed => ('F', "FAIL"),
        Verdict::Error => ('E', "ERROR"),
    }
}

fn title(result: &Checked) -> String {
    match (&result.callback, &result.contract) {
        (Some(callback), Some(contract)) => format!("[{}] {callback} ({contract})", result.spider),
        _ => format!("[{}]", result.spider),
    }
}

fn block(result: &Checked) -> String {
    let detail = result.traceback.as_ref().or(result.message.as_ref());
    let detail = detail.map_or("", |detail| detail.trim_end());
    let page = (result.url.as_ref()).map_or_else(String::new, |url| format!("on {url}\n"));
    let (double, single) = ("=".repeat(70), "-".repeat(70));
    let (word, title) = (marks(result).1, title(result));
    format!("{double}\n{word}: {title}\n{single}\n{detail}\n{page}\n")
}
