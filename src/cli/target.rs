//! Finds the spider that a command line means, and reads the options that change it.

use std::path::{Path, PathBuf};

use ipnet::IpNet;
use serde_json::Value;
use url::Url;

use super::Exit;
use crate::crawl::{Host, Mode, Plan, Project};
use crate::model::{Catalog, FileError, Object, SpiderInfo, parse_range, parse_url, settings};

#[derive(clap::Args)]
pub struct Options {
    /// An argument for the spider; repeatable
    #[arg(short = 'a', long = "arg", value_name = "NAME=VALUE")]
    args: Vec<String>,
    /// Change a setting for this run; repeatable
    #[arg(short = 's', long = "set", value_name = "NAME=VALUE")]
    set: Vec<String>,
    /// Short for -s log_level=LEVEL
    #[arg(short = 'L', long, value_name = "LEVEL")]
    loglevel: Option<String>,
    /// Print no log
    #[arg(long, conflicts_with = "loglevel")]
    nolog: bool,
    /// Apply the SETTINGS of this module, such as `settings` for spiders/settings.py
    #[arg(long, value_name = "MODULE")]
    settings: Option<String>,
    /// The project's folder [default: the nearest one with spiders/ or scrapy.cfg, looking upwards]
    #[arg(long, value_name = "PATH")]
    project: Option<PathBuf>,
    /// Allow private addresses in this range, besides those that the spider names; repeatable
    #[arg(long, value_name = "CIDR", value_parser = parse_range)]
    allow_address: Vec<IpNet>,
}

impl Options {
    pub fn project(&self) -> Result<Project, Exit> {
        Project::locate(self.project.as_deref()).map_err(Exit::Usage)
    }

    pub fn project_path(&self) -> Option<&Path> {
        self.project.as_deref()
    }

    /// Loads the spider: a name in the project, a file, or `FILE:NAME`.
    pub fn find(&self, spider: &str, host: &dyn Host) -> Result<SpiderInfo, Exit> {
        match as_file(spider) {
            Some((file, name)) => in_file(file, name, host),
            None => {
                let catalog = load(&self.project()?, host)?;
                catalog.find(spider).cloned().map_err(Exit::Usage)
            }
        }
    }

    /// The project's one spider whose `allowed_domains` cover the URL, or why there is none.
    pub fn covering(&self, url: &Url, host: &dyn Host) -> Result<Result<SpiderInfo, String>, Exit> {
        let Some(project) = project_if_any(self.project.as_deref())? else {
            let why =
                "there is no spiders/ folder here or above; name a spider's file with --spider";
            return Ok(Err(why.into()));
        };
        let Catalog {
            mut spiders,
            errors,
            ..
        } = load(&project, host)?;
        spiders.retain(|spider| spider.covers(url));
        let domain = url.host_str().unwrap_or_default();
        let names: Vec<_> = spiders.iter().map(|spider| spider.name.as_str()).collect();
        let why = match (&names[..], errors.first()) {
            ([_], _) => return Ok(Ok(spiders.remove(0))),
            ([], None) => format!("no spider has {domain} in its allowed_domains"),
            ([], Some(FileError { file, message })) => format!(
                "no spider has {domain} in its allowed_domains ({} did not load: {message})",
                file.display()
            ),
            (names, _) => format!("the spiders {} all cover {domain}", names.join(", ")),
        };
        Ok(Err(format!("{why}; choose one with --spider")))
    }

    /// The plan of a plain crawl. With no spider it has no file, and the caller supplies one.
    pub fn plan_for(&self, spider: Option<&SpiderInfo>, host: &dyn Host) -> Result<Plan, Exit> {
        let args = pairs("-a", &self.args, |_, text| Ok(text.into()))?;
        let typed = match spider.is_some_and(SpiderInfo::is_scrapy) {
            true => pairs("-s", &self.set, crate::model::scrapy::from_text)?,
            false => pairs("-s", &self.set, settings::from_text)?,
        };
        // The operator may replace a list of URLs, which a caller of the service may not.
        let others = args
            .iter()
            .filter(|(name, _)| !matches!(name.as_str(), "start_urls" | "allowed_domains"));
        let others = others
            .map(|(name, _)| (name.clone(), Value::Null))
            .collect();
        (spider.map_or(Ok(()), |spider| spider.check_args(&others))).map_err(Exit::Usage)?;
        let from_module = (self.settings.as_ref()).map(|module| host.settings_of(module));
        let mut settings = from_module
            .transpose()
            .map_err(Exit::Usage)?
            .unwrap_or_default();
        settings.extend(typed);
        if let Some(level) = self
            .loglevel
            .as_deref()
            .or(self.nolog.then_some("CRITICAL"))
        {
            let level = settings::from_text("log_level", level).map_err(Exit::Usage)?;
            settings.insert("log_level".into(), level);
        }
        Ok(Plan {
            spider: spider.map_or("default", |spider| &spider.name).into(),
            file: spider.map(|spider| spider.file.clone()).unwrap_or_default(),
            kind: spider.map(|spider| spider.kind).unwrap_or_default(),
            args,
            settings,
            trusted: true,
            allowed_addresses: self.allow_address.clone(),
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

pub fn as_file(spider: &str) -> Option<(&Path, Option<&str>)> {
    match spider.rsplit_once(':') {
        Some((file, name)) if file.ends_with(".py") => Some((Path::new(file), Some(name))),
        _ => (spider.ends_with(".py") || spider.contains('/')).then_some((Path::new(spider), None)),
    }
}

fn in_file(file: &Path, name: Option<&str>, host: &dyn Host) -> Result<SpiderInfo, Exit> {
    let shown = file.display();
    let file = readable(file)?;
    host.install(&Project::around(&file))
        .map_err(Exit::Failed)?;
    let mut spiders = host.inspect(&file).map_err(Exit::Failed)?;
    spiders.retain(|spider| spider.route.is_none());
    let names: Vec<_> = spiders.iter().map(|spider| spider.name.clone()).collect();
    let name = match (name, &names[..]) {
        (Some(name), _) => name,
        (None, [only]) => only,
        (None, []) => return Err(no_spider_in(&file)),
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

/// Installs the project and finds its spiders.
pub fn load(project: &Project, host: &dyn Host) -> Result<Catalog, Exit> {
    host.install(project).map_err(Exit::Failed)?;
    let mut catalog = Catalog::default();
    for file in project.spider_files() {
        catalog.add(file.to_owned(), host.inspect(file));
    }
    Ok(catalog)
}

/// The project at `path`, or else the one that we stand in.
pub fn project_if_any(path: Option<&Path>) -> Result<Option<Project>, Exit> {
    let folder = path.map(Path::to_owned).or_else(Project::nearest);
    let project = folder.map(|folder| Project::locate(Some(&folder)));
    project.transpose().map_err(Exit::Usage)
}

/// The file's path from the real path of its folder, so that a folder has one spelling.
pub fn readable(file: &Path) -> Result<PathBuf, Exit> {
    let found = std::fs::read(file).and_then(|_| {
        let file = std::path::absolute(file)?;
        let folder = file.parent().unwrap_or(&file).canonicalize()?;
        Ok(folder.join(file.file_name().unwrap_or_default()))
    });
    found.map_err(|cause| Exit::Usage(format!("cannot read {}: {cause}", file.display())))
}

pub fn no_spider_in(file: &Path) -> Exit {
    Exit::Usage(format!(
        "{} defines no subclass of netweir.Spider",
        file.display()
    ))
}

/// A URL, or a domain with or without a path. That gets `https`, or `http` on this machine.
pub fn typed_url(text: &str) -> Result<Url, String> {
    if text.contains("://") || text.starts_with(['/', '.']) {
        return parse_url(text);
    }
    let wrong = |_| format!("{text:?} is neither a domain nor a URL");
    let plain = parse_url(&format!("http://{text}")).map_err(wrong)?;
    match plain.host() {
        Some(url::Host::Domain("localhost")) => Ok(plain),
        Some(url::Host::Ipv4(address)) if address.is_loopback() => Ok(plain),
        Some(url::Host::Ipv6(address)) if address.is_loopback() => Ok(plain),
        _ => parse_url(&format!("https://{text}")),
    }
}

/// The file that is meant, where a URL could be meant too.
pub fn typed_file(text: &str) -> Option<PathBuf> {
    if let Some(url) = Url::parse(text).ok().filter(|url| url.scheme() == "file") {
        return url.to_file_path().ok();
    }
    // No domain ends as a saved page does.
    let is_saved = !text.contains('/')
        && [".html", ".htm", ".xml"]
            .iter()
            .any(|end| text.ends_with(end));
    let is_path = text.starts_with(['/', '.']) || is_saved || Path::new(text).is_file();
    is_path.then(|| text.into())
}
