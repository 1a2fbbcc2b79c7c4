//! A folder of spiders, and its Python files as they were at one moment.

use std::path::{Path, PathBuf};
use std::{fs, io};

use bytes::Bytes;
use serde::{Deserialize, Serialize};

const FOLDER: &str = "spiders";

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Project {
    /// Where relative paths start.
    pub root: PathBuf,
    pub folder: PathBuf,
    /// Every `.py` file in the folder and below it, in order of path.
    pub sources: Vec<(PathBuf, Bytes)>,
}

impl Project {
    /// `path` is a project's root or its folder of spiders. With none, the project is the nearest
    /// one at or above the current directory.
    pub fn locate(path: Option<&Path>) -> Result<Project, String> {
        let folder = match path {
            Some(path) => {
                let found = path.canonicalize().and_then(|path| fs::read_dir(&path).map(|_| path));
                let found = found.map_err(|cause| format!("cannot read project {}: {cause}", path.display()))?;
                Some(found.join(FOLDER)).filter(|inner| inner.is_dir()).unwrap_or(found)
            }
            None => Self::nearest().ok_or(
                "there is no spiders/ folder here or above; go to a project, or name one with --project",
            )?,
        };
        let mut sources = Vec::new();
        read_sources(&folder, &mut Vec::new(), &mut sources)
            .map_err(|cause| format!("cannot read {}: {cause}", folder.display()))?;
        sources.sort();
        Ok(Project {
            root: root_of(&folder),
            folder,
            sources,
        })
    }

    /// The project of a spider that is run by its file. Python reads the files as it needs them.
    pub fn around(file: &Path) -> Project {
        let folder = file.parent().unwrap_or(file).to_owned();
        Project {
            root: root_of(&folder),
            folder,
            sources: Vec::new(),
        }
    }

    /// The folder of spiders at or above the current directory.
    pub fn nearest() -> Option<PathBuf> {
        let here = std::env::current_dir().ok()?;
        here.ancestors()
            .map(|above| above.join(FOLDER))
            .find(|folder| folder.is_dir())
    }

    pub fn name(&self) -> String {
        let name = self.root.file_name().map(|name| name.to_string_lossy());
        name.map_or_else(|| "default".to_owned(), Into::into)
    }

    /// The files that are read for spiders: those directly in the folder.
    pub fn spider_files(&self) -> impl Iterator<Item = &Path> {
        let files = self.sources.iter().map(|source| source.0.as_path());
        files.filter(|file| file.parent() == Some(&self.folder))
    }
}

fn root_of(folder: &Path) -> PathBuf {
    folder
        .parent()
        .filter(|_| folder.ends_with(FOLDER))
        .unwrap_or(folder)
        .to_owned()
}

/// `above` holds the real paths of the folders on the way here, so that a link cannot loop.
fn read_sources(
    folder: &Path,
    above: &mut Vec<PathBuf>,
    sources: &mut Vec<(PathBuf, Bytes)>,
) -> io::Result<()> {
    let real = folder.canonicalize()?;
    if above.contains(&real) || (!above.is_empty() && folder.join("pyvenv.cfg").exists()) {
        return Ok(());
    }
    above.push(real);
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        if name.starts_with('.') {
            continue;
        }
        if name.ends_with(".py") && path.is_file() {
            let source =
                fs::read(&path).map_err(|cause| io::Error::other(format!("{name}: {cause}")))?;
            sources.push((path, source.into()));
        } else if !name.contains(['.', '-']) && path.is_dir() {
            read_sources(&path, above, sources)?;
        }
    }
    above.pop();
    Ok(())
}
