//! A folder of spiders or a Scrapy project, and its Python files as they were at one moment.

mod scrapy;

use std::path::{Path, PathBuf};
use std::{fs, io};

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use scrapy::Marker;

const FOLDER: &str = "spiders";

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Project {
    /// Where relative paths start.
    pub root: PathBuf,
    /// Where imports start.
    pub folder: PathBuf,
    /// The settings module, if it is a Scrapy project.
    pub scrapy_settings: Option<String>,
    /// Every `.py` file in the folder and below it, in order of path. A Scrapy project has those of
    /// its packages, and the file that names its settings.
    pub sources: Vec<(PathBuf, Bytes)>,
    /// The path that it was asked for by, whose links may come to lead elsewhere.
    named: (PathBuf, Named),
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
enum Named {
    Root,
    Folder,
    ScrapyRoot,
}

impl Project {
    /// `path` is a project's root or its folder of spiders. With none, the project is the nearest
    /// one at or above the current directory.
    pub fn locate(path: Option<&Path>) -> Result<Project, String> {
        let Some(path) = path else {
            let folder = Self::nearest().ok_or(
                "there is no spiders/ folder or scrapy.cfg here or above; go to a project, or name one with --project",
            )?;
            return Self::locate(Some(&root_of(&folder)));
        };
        let absolute = fs::read_dir(path).and_then(|_| std::path::absolute(path));
        let absolute = absolute.map_err(|cause| unreadable(path, cause))?;
        let named = match scrapy::root_around(&absolute) {
            Some(root) => (root.to_owned(), Named::ScrapyRoot),
            None if path.join(FOLDER).is_dir() => (absolute, Named::Root),
            None if Marker::files(path)[0].exists() => (absolute, Named::ScrapyRoot),
            None => (absolute, Named::Folder),
        };
        Self::read(named, &mut |_| {})
    }

    /// The project as it is now. `visit` is told of each path before that is read.
    pub fn read_again(&self, visit: &mut dyn FnMut(&Path)) -> Result<Project, String> {
        Self::read(self.named.clone(), visit)
    }

    fn read(named: (PathBuf, Named), visit: &mut dyn FnMut(&Path)) -> Result<Project, String> {
        let (path, layout) = &named;
        let folder_in = |path: &Path| match layout {
            Named::Root => path.join(FOLDER),
            Named::Folder | Named::ScrapyRoot => path.to_owned(),
        };
        visit(&folder_in(path));
        let folder = folder_in(
            &path
                .canonicalize()
                .map_err(|cause| unreadable(path, cause))?,
        );
        let (mut sources, mut marker) = (Vec::new(), None);
        if *layout == Named::ScrapyRoot {
            Marker::files(&folder).iter().for_each(|file| visit(file));
            let found = Marker::of(&folder).ok_or_else(|| {
                let why =
                    "its scrapy.cfg names no settings module; add [settings] default = MODULE";
                unreadable(&folder, io::Error::other(why))
            })?;
            let text = fs::read(&found.file).map_err(|cause| unreadable(&folder, cause))?;
            sources.push((found.file.clone(), text.into()));
            marker = Some(found);
        }
        let mut project = Self::unread(folder, marker.as_ref(), named.clone());
        let folder = &project.folder;
        visit(folder);
        // Beside its packages, a Scrapy project keeps builds, feeds and downloads.
        let is_code = |inside: &Path| {
            marker.as_ref().is_none_or(|marker| {
                inside.parent() != Some(folder.as_path())
                    || inside.ends_with(marker.package())
                    || inside.ends_with(FOLDER)
                    || inside.join("__init__.py").exists()
            })
        };
        read_sources(folder, &is_code, &mut Vec::new(), &mut sources, visit)
            .map_err(|cause| unreadable(folder, cause))?;
        sources.sort();
        project.sources = sources;
        Ok(project)
    }

    fn unread(folder: PathBuf, marker: Option<&Marker>, named: (PathBuf, Named)) -> Project {
        Project {
            root: marker.map_or_else(|| root_of(&folder), |_| folder.clone()),
            folder: marker.map_or_else(|| folder.clone(), |marker| marker.imports(&folder)),
            scrapy_settings: marker.map(|marker| marker.settings.clone()),
            sources: Vec::new(),
            named,
        }
    }

    /// The project of a spider that is run by its file. Python reads the files as it needs them.
    pub fn around(file: &Path) -> Project {
        let folder = file.parent().unwrap_or(file);
        let (folder, marker, layout) = match scrapy::root_around(folder) {
            Some(root) => (root, Marker::of(root), Named::ScrapyRoot),
            None => (folder, None, Named::Folder),
        };
        Self::unread(
            folder.to_owned(),
            marker.as_ref(),
            (folder.to_owned(), layout),
        )
    }

    /// The folder of spiders, or the Scrapy project, at or above the current directory.
    pub fn nearest() -> Option<PathBuf> {
        let here = std::env::current_dir().ok()?;
        here.ancestors().find_map(|above| match Marker::of(above) {
            Some(_) => Some(above.to_owned()),
            None => Some(above.join(FOLDER)).filter(|folder| folder.is_dir()),
        })
    }

    /// Where a new spider's file belongs.
    pub fn spiders_folder(&self) -> PathBuf {
        let Some(settings) = &self.scrapy_settings else {
            return self.folder.clone();
        };
        let settings = self.folder.join(settings.replace('.', "/"));
        let beside = settings.ancestors().skip(1).map(|above| above.join(FOLDER));
        let mut beside = beside.take_while(|folder| folder.starts_with(&self.root));
        (beside.find(|folder| folder.is_dir())).unwrap_or_else(|| self.root.clone())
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

    /// What that file holds, and then all that it may import: each module or package of the folder
    /// whose name is a word in it, or in one of those.
    pub fn sources_behind(&self, relative: &Path) -> Vec<&Bytes> {
        let mut found = Vec::from_iter(self.source(relative));
        let (mut others, mut at) = (Vec::from_iter(&self.sources), 0);
        while let Some(&text) = found.get(at) {
            let text = String::from_utf8_lossy(text);
            let words = text.split(|c: char| !c.is_alphanumeric() && c != '_');
            let words: foldhash::HashSet<&str> = words.collect();
            let named = others.extract_if(.., |source| {
                let top = source.0.iter().nth(self.folder.iter().count());
                let name = top.and_then(|top| Path::new(top).file_stem()?.to_str());
                name.is_some_and(|name| words.contains(name))
            });
            found.extend(named.map(|source| &source.1));
            at += 1;
        }
        found
    }

    /// The files that are read for spiders: those directly in the folder. In a Scrapy project only
    /// its settings can tell, so each file is asked about.
    pub fn spider_files(&self) -> impl Iterator<Item = &Path> {
        let files = self.sources.iter().map(|source| source.0.as_path());
        files.filter(|file| self.scrapy_settings.is_some() || file.parent() == Some(&self.folder))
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
    is_code: &dyn Fn(&Path) -> bool,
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
        let is_module = name.ends_with(".py");
        let is_package = !name.contains(['.', '-']) && is_code(&path);
        // A link that leads nowhere is visited too, since its target may yet come.
        if is_module || (is_package && !entry.file_type()?.is_file()) {
            visit(&path);
        }
        if is_module && path.is_file() {
            let source =
                fs::read(&path).map_err(|cause| io::Error::other(format!("{name}: {cause}")))?;
            sources.push((path, source.into()));
        } else if is_package && path.is_dir() {
            read_sources(&path, is_code, above, sources, visit)?;
        }
    }
    above.pop();
    Ok(())
}
