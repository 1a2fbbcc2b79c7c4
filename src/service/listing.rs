//! What a project serves at one moment: each spider, and the version that runs it.
//!
//! A spider is taken off the list only by an edit that works. While its file is broken or still
//! loading, or its name is shared, it stays as it last was.

use std::ops::Deref;
use std::path::Path;
use std::sync::Arc;

use super::loading::Loading;
use super::routes::{self, Route};
use super::version::Version;
use crate::model::{Catalog, FileError, Object, SpiderInfo};

/// A spider. Holding it keeps its code.
pub struct Runnable {
    info: SpiderInfo,
    pub(super) version: Arc<Version>,
}

impl Deref for Runnable {
    type Target = SpiderInfo;

    fn deref(&self) -> &SpiderInfo {
        &self.info
    }
}

impl Runnable {
    /// The path from the project's root, which is how callers are shown a file.
    pub fn relative_file(&self) -> &Path {
        self.version.project.relative(&self.info.file)
    }

    /// Its settings and URLs may hold credentials, and no other node needs them.
    pub(super) fn for_other_nodes(&self) -> SpiderInfo {
        SpiderInfo {
            file: self.relative_file().to_string_lossy().into_owned().into(),
            settings: Object::new(),
            named_urls: Vec::new(),
            ..self.info.clone()
        }
    }
}

#[derive(Clone, Default)]
pub struct Listing {
    pub spiders: Vec<Arc<Runnable>>,
    pub routes: Vec<Arc<Route>>,
    /// With paths from the project's root.
    pub errors: Vec<FileError>,
    /// Knows why a name is not among the spiders.
    catalog: Catalog,
}

impl Listing {
    /// What `loading` has found so far, and from this listing what it lacks.
    pub(super) fn after(&self, loading: &Loading) -> Listing {
        let (version, project) = (&loading.version, &loading.version.project);
        let mut catalog = Catalog::default();
        for (file, result) in &loading.results {
            catalog.add(file.clone(), result.clone());
        }
        for error in &mut catalog.errors {
            error.file = project.relative(&error.file).to_owned();
        }
        let fresh = catalog.spiders.iter().cloned().map(|info| {
            let version = version.clone();
            Arc::new(Runnable { info, version })
        });
        let mut spiders: Vec<_> = fresh.collect();

        // `None` if the file has gone, and `Some(None)` if it is still loading.
        let result_of = |relative: &Path| {
            let file = project.root.join(relative);
            let exists = project.spider_files().any(|other| other == file);
            exists.then(|| loading.results.get(&file))
        };
        for old in &self.spiders {
            let mut defined = loading.results.values().flatten().flatten();
            let stays = !catalog.spiders.iter().any(|new| new.name == old.name)
                && (loading.has_edits_left()
                    || matches!(result_of(old.relative_file()), Some(None | Some(Err(_))))
                    || defined.any(|shared| shared.name == old.name));
            if stays {
                catalog.spiders.push(old.info.clone());
                spiders.push(old.clone());
            }
        }
        let undecided = |error: &&FileError| matches!(result_of(&error.file), Some(None));
        (catalog.errors).extend(self.catalog.errors.iter().filter(undecided).cloned());
        spiders.sort_by(|a, b| a.relative_file().cmp(b.relative_file()));
        Listing {
            spiders,
            routes: routes::after(&self.routes, loading, &mut catalog.errors),
            errors: catalog.errors.clone(),
            catalog,
        }
    }

    /// The same spiders, with these errors of the whole project in place of the last.
    pub(super) fn with_troubles(mut self, troubles: impl Iterator<Item = FileError>) -> Listing {
        self.errors = troubles.chain(self.catalog.errors.clone()).collect();
        self
    }

    /// The spider of that name, or an error that says why there is none.
    pub fn find(&self, name: &str) -> Result<&Arc<Runnable>, String> {
        let found = self.spiders.iter().find(|spider| spider.name == name);
        found.ok_or_else(|| self.catalog.find(name).err().unwrap_or_default())
    }
}
