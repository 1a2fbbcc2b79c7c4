//! Finds the spider that a command line means, and reads the options that change it.

use std::path::{Path, PathBuf};

use ipnet::IpNet;
use serde_json::Value;

use super::Exit;
use crate::crawl::{Host, Mode, Plan, Project};
use crate::model::{Catalog, Object, SpiderInfo, parse_range, settings};

#[derive(clap::Args)]
pub struct Options {
    /// An argument for the spider; repeatable
    #[arg(short = 'a', long = "arg", value_name = "NAME=VALUE")]
    args: Vec<String>,
    /// Change a setting for this run; repeatable
    #[arg(short = 's', long = "set", value_name = "NAME=VALUE")]
    set: Vec<String>,
    /// Apply the SETTINGS of this module, such as `settings` for spiders/settings.py
    #[arg(long, value_name = "MODULE")]
    settings: Option<String>,
    /// The project's folder [default: the nearest one with spiders/, looking upwards]
    #[arg(long, value_name = "PATH")]
    project: Option<PathBuf>,
    /// Allow private addresses in this range, besides those that the spider names; repeatable
    #[arg(long, value_name = "CIDR", value_parser = parse_range)]
    allow_address: Vec<IpNet>,
}

impl Options {
    /// Loads the spider: a name in the project, a file, or `FILE:NAME`.
    pub fn plan(self, spider: &str, host: &dyn Host) -> Result<Plan, Exit> {
        let args = pairs("-a", &self.args, |_, text| Ok(text.into()))?;
        let typed = pairs("-s", &self.set, settings::from_text)?;
        let spider = match as_file(spider) {
            Some((file, name)) => in_file(file, name, host)?,
            None => in_project(spider, self.project.as_deref(), host)?,
        };
        // The operator may replace a list of URLs, which a caller of the service may not.
        let others = args
            .iter()
            .filter(|(name, _)| !matches!(name.as_str(), "start_urls" | "allowed_domains"));
        spider
            .check_args(
                &others
                    .map(|(name, _)| (name.clone(), Value::Null))
                    .collect(),
            )
            .map_err(Exit::Usage)?;
        let from_module = self.settings.map(|module| host.settings_of(&module));
        let mut settings = from_module
            .transpose()
            .map_err(Exit::Usage)?
            .unwrap_or_default();
        settings.extend(typed);
        Ok(Plan {
            spider: spider.name,
            file: spider.file,
            args,
            settings,
            trusted: true,
            allowed_addresses: self.allow_address,
            start_urls: None,
            mode: Mode::Plain,
        })
    }
}

fn pairs(
    flag: &str,
    given: &[String],
    read: impl Fn(&str, &str) -> Result<Value, String>,
) -> Result<Object, Exit> {
    let read = |pair: &String| {
        let (name, text) = pair
            .split_once('=')
            .ok_or_else(|| format!("{flag} takes NAME=VALUE, not {pair:?}"))?;
        Ok((name.trim().to_owned(), read(name.trim(), text)?))
    };
    given
        .iter()
        .map(read)
        .collect::<Result<_, _>>()
        .map_err(Exit::Usage)
}

fn as_file(spider: &str) -> Option<(&Path, Option<&str>)> {
    match spider.rsplit_once(':') {
        Some((file, name)) if file.ends_with(".py") => Some((Path::new(file), Some(name))),
        _ => (spider.ends_with(".py") || spider.contains('/')).then_some((Path::new(spider), None)),
    }
}

fn in_file(file: &Path, name: Option<&str>, host: &dyn Host) -> Result<SpiderInfo, Exit> {
    let shown = file.display();
    let found = std::fs::read(file).and_then(|_| std::path::absolute(file));
    let file = found.map_err(|cause| Exit::Usage(format!("cannot read {shown}: {cause}")))?;
    host.install(&Project::around(&file))
        .map_err(Exit::Failed)?;
    let spiders = host.inspect(&file).map_err(Exit::Failed)?;
    let names: Vec<_> = spiders.iter().map(|spider| spider.name.clone()).collect();
    let name = match (name, &names[..]) {
        (Some(name), _) => name,
        (None, [only]) => only,
        (None, []) => {
            return Err(Exit::Usage(format!(
                "{shown} defines no subclass of netweir.Spider"
            )));
        }
        (None, [first, ..]) => {
            let all = names.join(", ");
            return Err(Exit::Usage(format!(
                "{shown} has several spiders ({all}); choose one, as in {shown}:{first}"
            )));
        }
    };
    let mut catalog = Catalog::default();
    catalog.add(file, Ok(spiders));
    catalog.find(name).cloned().map_err(Exit::Usage)
}

fn in_project(name: &str, path: Option<&Path>, host: &dyn Host) -> Result<SpiderInfo, Exit> {
    let project = Project::locate(path).map_err(Exit::Usage)?;
    host.install(&project).map_err(Exit::Failed)?;
    let mut catalog = Catalog::default();
    for file in project.spider_files() {
        catalog.add(file.to_owned(), host.inspect(file));
    }
    catalog.find(name).cloned().map_err(Exit::Usage)
}
