//! `netweir import-portia`: finds the project to write to. The conversion is `netweir._portia`.

use std::path::PathBuf;

use super::console::{Console, Output};
use super::{Exit, target};
use crate::crawl::Project;
use crate::model::printable;

#[derive(clap::Args)]
pub struct Args {
    /// The Portia project: its folder, or a zip of that
    path: PathBuf,
    /// The project to write to, which is made if need be [default: the nearest one with spiders/,
    /// looking upwards, or else the current folder]
    #[arg(long, value_name = "PATH")]
    project: Option<PathBuf>,
}

pub fn run(args: Args, host: &dyn Console) -> Result<(), Exit> {
    let mut output = Output::reserve()?;
    let named = args.project.as_deref();
    let project = match named {
        Some(path) if !path.exists() => None,
        _ => target::project_if_any(named)?,
    };
    // A folder with no spiders in it or below it is a project still to be made.
    let project = project.filter(|it| it.root != it.folder || is_in_use(it));
    let (folder, taken) = match project {
        Some(project) if project.scrapy_settings.is_some() => {
            let root = project.root.display();
            let why = format!("{root} is a Scrapy project; name another folder with --project");
            return Err(Exit::Usage(why));
        }
        Some(project) => {
            let spiders = target::load(&project, host)?.spiders;
            let names: Vec<String> = spiders.into_iter().map(|spider| spider.name).collect();
            (project.folder, names)
        }
        None => {
            let root = args.project.unwrap_or_default();
            let is_folder = root.ends_with("spiders");
            let folder = if is_folder {
                root
            } else {
                root.join("spiders")
            };
            (folder, Vec::new())
        }
    };
    let told = host.import_portia(&args.path, &folder, taken)?;
    output.write(&*printable(&told))
}

fn is_in_use(project: &Project) -> bool {
    project.spider_files().next().is_some()
}
