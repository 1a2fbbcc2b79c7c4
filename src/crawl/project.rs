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
    /// The path that it was asked for by, whose links may come to lead elsewhere, and whether the
    /// folder was inside that.
    named: (PathBuf, bool),
}

impl Project {
    /// `path` is a project's root or its folder of spiders. With none, the project is the nearest
    /// one at or above the current directory.
    pub fn locate(path: Option<&Path>) -> Result<Project, String> {
        let Some(path) = path else {
            let folder = Self::nearest().ok_or(
                "there is no spiders/ folder here or above; go to a project, or name one with --project",
            )?;
            return Self::read((root_of(&folder), true), &mut |_| {});
        };
        let absolute = fs::read_dir(path).and_then(|_| std::path::absolute(path));
        let absolute = absolute.map_err(|cause| unreadable(path, cause))?;
        Self::read((absolute, path.join(FOLDER).is_dir()), &mut |_| {})
    }

    /// The project as it is now. `visit` is told of each path before that is read.
    pub fn read_again(&self, visit: &mut dyn FnMut(&Path)) -> Result<Project, String> {
        Self::read(self.named.clone(), visit)
    }

    fn read(named: (PathBuf, bool), visit: &mut dyn FnMut(&Path)) -> Result<Project, String> {
        let (path, is_root) = &named;
        let folder_in = |path: &Path| {
            if *is_root {
                path.join(FOLDER)
            } else {
                path.to_owned()
            }
        };
        visit(&folder_in(path));
        let folder = folder_in(
            &path
                .canonicalize()
                .map_err(|cause| unreadable(path, cause))?,
        );
        let mut sources = Vec::new();
        read_sources(&folder, &mut Vec::new(), &mut sources, visit)
            .map_err(|cause| unreadable(&folder, cause))?;
        sources.sort();
        Ok(Project {
            root: root_of(&folder),
            folder,
            sources,
            named,
        })
    }

    /// The project of a spider that is run by its file. Python reads the files as it needs them.
    pub fn around(file: &Path) -> Project {
        let folder = file.parent().unwrap_or(file).to_owned();
        Project {
            root: root_of(&folder),
            named: (folder.clone(), false),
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

    /// The path from the root, which is how callers of the service are shown a file.
    pub fn relative<'a>(&self, file: &'a Path) -> &'a Path {
        file.strip_prefix(&self.root).unwrap_or(file)
    }

    /// What the file at this path from the root holds.
    pub fn source(&self, relative: &Path) -> Option<&Bytes> {
        let file = self.root.join(relative);
        let at = self.sources.binary_search_by(|source| source.0.cmp(&file));
        at.ok().map(|at| &self.sources[at].1)
    }

    /// The files that are read for spiders: those directly in the folder.
    pub fn spider_files(&self) -> impl Iterator<Item = &Path> {
        let files = self.sources.iter().map(|source| source.0.as_path());
        files.filter(|file| file.parent() == Some(&self.folder))
    }
}

fn unreadable(path: &Path, cause: io::Error) -> String {
    format!("cannot read project {}: {cause}", path.display())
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
    visit: &mut dyn FnMut(&Path),
) -> io::Result<()> {
    let real = folder.canonicalize()?;
    if above.contains(&real) || (!above.is_empty() && folder.join("pyvenv.cfg").exists()) {
        return Ok(());
    }
    above.push(real);
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let path = entry.path();
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        if name.starts_with('.') {
            continue;
        }
        let (is_module, is_package) = (name.ends_with(".py"), !name.contains(['.', '-']));
        // A link that leads nowhere is visited too, since its target may yet come.
        if is_module || (is_package && !entry.file_type()?.is_file()) {
            visit(&path);
        }
        if is_module && path.is_file() {
            let source =
                fs::read(&path).map_err(|cause| io::Error::other(format!("{name}: {cause}")))?;
            sources.push((path, source.into()));
        } else if is_package && path.is_dir() {
            read_sources(&path, above, sources, visit)?;
        }
    }
    above.pop();
    Ok(())
}
