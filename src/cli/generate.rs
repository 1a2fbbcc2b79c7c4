//! `netweir startproject` and `genspider`.
//!
//! What is typed reaches a template only as a checked name or URL. Neither holds a quote, a
//! backslash or a line end, so both stay text wherever they are put.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::{fs, io};

use clap::ValueEnum;
use url::Url;

use super::console::{Console, Output, remark};
use super::{Exit, target};
use crate::crawl::Project;
pub use crate::learn::naming::name;
use crate::learn::naming::{class_name, module_name};
use crate::learn::script;
use crate::model::printable;

const RENAME: &str = "choose another --name";

#[derive(clap::Args)]
pub struct StartProject {
    #[arg(value_parser = name)]
    name: String,
    /// The folder to make [default: NAME]
    folder: Option<PathBuf>,
}

#[derive(clap::Args)]
pub struct GenSpider {
    #[arg(value_parser = name, required_unless_present = "list")]
    name: Option<String>,
    /// The site's domain, or the URL to start from
    #[arg(required_unless_present = "list")]
    domain: Option<String>,
    #[arg(short, long, value_enum, default_value = "basic")]
    template: Template,
    /// List the templates
    #[arg(short, long)]
    list: bool,
    /// Write over the file, or reuse a name that the project has
    #[arg(long)]
    force: bool,
    /// The project's folder [default: the nearest one with spiders/, looking upwards]
    #[arg(long, value_name = "PATH")]
    project: Option<PathBuf>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Template {
    /// A parse callback
    Basic,
    /// Rules and an Item, with no Python for each page
    Crawl,
    /// The pages that the site's sitemaps list
    Sitemap,
    /// An RSS feed, node by node
    Xmlfeed,
    /// A CSV file, row by row
    Csvfeed,
}

pub fn start_project(args: StartProject) -> Result<(), Exit> {
    let root = args.folder.unwrap_or_else(|| args.name.clone().into());
    let (spiders, readme) = (root.join("spiders"), root.join("README.md"));
    let shown = root.display();
    if spiders.symlink_metadata().is_ok() {
        return Err(Exit::Usage(format!(
            "{shown} already has a spiders/ folder"
        )));
    }
    if root.exists() && !root.is_dir() {
        return Err(Exit::Usage(format!("{shown} is a file, not a folder")));
    }
    let write = || {
        fs::create_dir_all(&spiders)?;
        let settings = include_str!("templates/settings.py.tmpl");
        fs::write(spiders.join("settings.py"), settings)?;
        // A folder that was there before keeps its own.
        if readme.symlink_metadata().is_err() {
            let template = include_str!("templates/README.md.tmpl");
            fs::write(&readme, fill(template, &[("name", &args.name)]))?;
        }
        Ok(())
    };
    write().map_err(|cause| unwritten(&root, cause))?;
    let told = format!(
        "Made the project {} in {shown}. From there, write its first spider:\n  \
         netweir genspider books books.example\n",
        args.name
    );
    Output::reserve()?.write(&*printable(&told))
}

pub fn gen_spider(args: GenSpider, host: &dyn Console) -> Result<(), Exit> {
    let mut output = Output::reserve()?;
    let (false, Some(name), Some(domain)) = (args.list, &args.name, &args.domain) else {
        let values = Template::value_variants().iter();
        let lines = values
            .filter_map(ValueEnum::to_possible_value)
            .map(|value| {
                let help = value.get_help().cloned().unwrap_or_default();
                format!("{:<8} {help}\n", value.get_name())
            });
        return output.write(lines.collect::<String>());
    };
    let site = Site::read(domain).map_err(Exit::Usage)?;
    let file = NewFile::claim(name, args.project.as_deref(), Some(args.force), host)?;
    let told = file.write(&render(args.template, &file, &site))?;
    output.write(&*printable(&told))
}

/// The file of a spider that is about to be written.
pub struct NewFile {
    pub path: PathBuf,
    name: String,
    in_project: bool,
    has_settings: bool,
    /// Its pages need the browser.
    pub renders: bool,
    overwrites: bool,
}

impl NewFile {
    /// Checks that the name and its file are free. `force` is None for a command without `--force`.
    pub fn claim(
        name: &str,
        project: Option<&Path>,
        force: Option<bool>,
        host: &dyn Console,
    ) -> Result<NewFile, Exit> {
        let module = module_name(name);
        let clash = match module.as_str() {
            "settings" => Some("settings.py holds a project's settings".to_owned()),
            _ => host.module_clash(&module)?,
        };
        if let Some(why) = clash {
            let message = format!("a spider cannot be named {name:?}: {why}; choose another name");
            return Err(Exit::Usage(message));
        }
        let project = target::project_if_any(project)?;
        let folder = project.as_ref().map(Project::spiders_folder);
        let path = folder.unwrap_or_default().join(format!("{module}.py"));
        let overwrites = force == Some(true);
        if !overwrites && path.symlink_metadata().is_ok() {
            let remedy = force.map_or(RENAME, |_| "--force writes over it");
            return Err(Exit::Usage(format!("{} exists; {remedy}", shown(&path))));
        }
        let mut has_settings = false;
        if let Some(project) = &project {
            check_unused(name, &path, project, force, host)?;
            has_settings = project.folder.join("settings.py").is_file()
                && host.settings_of("settings").is_ok();
        }
        Ok(NewFile {
            path,
            name: name.into(),
            in_project: project.is_some(),
            has_settings,
            renders: false,
            overwrites,
        })
    }

    /// Fills a template's `imports`, `class` and `attributes`, and its other `values`.
    pub fn fill(
        &self,
        template: &str,
        lists: &[(&str, &[&str])],
        values: &[(&str, &str)],
    ) -> String {
        // By default ruff objects to a list as a class attribute, which is how spiders are written.
        let mut imports = vec!["# ruff: noqa: RUF012", "import netweir"];
        let mut attributes = vec![format!("    name = \"{}\"", self.name)];
        attributes.extend(lists.iter().map(|list| script::texts(list.0, list.1)));
        if self.has_settings {
            imports.push("from settings import SETTINGS");
        }
        let settings = match (self.has_settings, self.renders) {
            (true, true) => {
                imports.insert(1, "import dataclasses\n");
                Some("dataclasses.replace(SETTINGS, browser=True)")
            }
            (true, false) => Some("SETTINGS"),
            (false, renders) => renders.then_some("netweir.Settings(browser=True)"),
        };
        attributes.extend(settings.map(|source| format!("    settings = {source}")));
        let common = [
            ("imports", &*imports.join("\n")),
            ("class", &class_name(&self.name)),
            ("attributes", &attributes.join("\n")),
        ];
        fill(template, &[&common, values].concat())
    }

    /// Gives what to tell the user.
    pub fn write(&self, source: &str) -> Result<String, Exit> {
        let file = match self.overwrites {
            true => fs::File::create(&self.path),
            false => fs::File::create_new(&self.path),
        };
        let written = file.and_then(|mut file| file.write_all(source.as_bytes()));
        written.map_err(|cause| unwritten(&self.path, cause))?;
        let file = shown(&self.path);
        let spider = if self.in_project { &self.name } else { &file };
        Ok(format!(
            "Wrote {file}. Run it with:\n  netweir crawl {spider}\n"
        ))
    }
}

fn check_unused(
    name: &str,
    file: &Path,
    project: &Project,
    force: Option<bool>,
    host: &dyn Console,
) -> Result<(), Exit> {
    let catalog = target::load(project, host)?;
    let Some(other) = catalog.find(name).ok().filter(|other| other.file != file) else {
        return Ok(());
    };
    let taken = format!("{} has a spider named {name:?}", shown(&other.file));
    if force != Some(true) {
        let remedy = force.map_or(RENAME, |_| "--force reuses the name");
        return Err(Exit::Usage(format!("{taken}; {remedy}")));
    }
    let taken = printable(&taken);
    remark(&format!(
        "netweir: {taken} too; rename one to run either by name\n"
    ));
    Ok(())
}

fn unwritten(path: &Path, cause: io::Error) -> Exit {
    Exit::Failed(format!("cannot write {}: {cause}", path.display()))
}

/// The path from the current directory, if it is below it.
pub fn shown(file: &Path) -> String {
    let here = std::env::current_dir().unwrap_or_default();
    let file = file.strip_prefix(here).unwrap_or(file);
    file.display().to_string()
}

struct Site {
    url: Url,
    /// Whether only a domain was given.
    is_bare: bool,
}

impl Site {
    fn read(text: &str) -> Result<Site, String> {
        // A query keeps its backslashes, where a path does not.
        let url = target::typed_url(&text.replace('\\', "%5C"))?;
        let plain = |c: char| c.is_ascii_alphanumeric() || "-_.[]:".contains(c);
        if !url.host_str().unwrap_or_default().chars().all(plain) {
            return Err(format!("{text:?} is neither a domain nor a URL"));
        }
        let is_bare = !text.contains("://") && url.path() == "/" && url.query().is_none();
        Ok(Site { url, is_bare })
    }

    fn at(&self, path: &str) -> Url {
        self.url.join(path).expect("a path joins an HTTP URL")
    }

    fn feed(&self, path: &str) -> Url {
        match self.is_bare {
            true => self.at(path),
            false => self.url.clone(),
        }
    }
}

fn render(template: Template, file: &NewFile, site: &Site) -> String {
    let is_sitemap = [".xml", ".xml.gz"].map(|end| site.url.path().ends_with(end));
    let mut page = site.url.clone();
    let (source, attribute, start) = match template {
        Template::Basic => (
            include_str!("templates/basic.py.tmpl"),
            "start_urls",
            page.clone(),
        ),
        Template::Crawl => (
            include_str!("templates/crawl.py.tmpl"),
            "start_urls",
            page.clone(),
        ),
        Template::Sitemap => (
            include_str!("templates/sitemap.py.tmpl"),
            "sitemap_urls",
            match is_sitemap.contains(&true) {
                true => std::mem::replace(&mut page, site.at("/")),
                false => site.at("/robots.txt"),
            },
        ),
        Template::Xmlfeed => (
            include_str!("templates/xmlfeed.py.tmpl"),
            "start_urls",
            site.feed("/feed.xml"),
        ),
        Template::Csvfeed => (
            include_str!("templates/csvfeed.py.tmpl"),
            "start_urls",
            site.feed("/feed.csv"),
        ),
    };
    let domain = site.url.host_str().unwrap_or_default();
    let lists = [
        ("allowed_domains", &[domain][..]),
        (attribute, &[start.as_str()]),
    ];
    file.fill(source, &lists, &[("page", page.as_str())])
}

/// One pass, so that a value that looks like a placeholder is left alone.
fn fill(template: &str, values: &[(&str, &str)]) -> String {
    let mut parts = template.split("{{");
    let mut text = parts.next().unwrap_or_default().to_owned();
    for (key, rest) in parts.filter_map(|part| part.split_once("}}")) {
        let value = values.iter().find(|value| value.0 == key);
        text += value.expect("a template uses only the keys it is given").1;
        text += rest;
    }
    text
}
