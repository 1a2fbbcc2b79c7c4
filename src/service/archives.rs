//! Keeps the `warc` and `har` files that callers name inside their project's folder.

use std::path::{Component, Path};

use super::{Error, Result, Served, Service};
use crate::model::Object;
use crate::store::Inputs;

/// Each setting, and how its file's name may end.
const ARCHIVES: [(&str, &[&str]); 2] = [("warc", &[".warc", ".warc.gz"]), ("har", &[".har"])];

pub(super) fn check(changes: &Object) -> Result<()> {
    for (setting, endings) in ARCHIVES {
        let Some(name) = changes.get(setting).and_then(|name| name.as_str()) else {
            continue;
        };
        let is_plain = |part| matches!(part, Component::Normal(_) | Component::CurDir);
        if !Path::new(name).components().all(is_plain)
            || !endings.iter().any(|ending| name.ends_with(ending))
        {
            return Err(Error::Invalid(format!(
                "setting {setting} must be a relative path without \"..\" that ends in {}; \
                 the file is kept in the project's folder under --dir",
                endings.join(" or ")
            )));
        }
    }
    Ok(())
}

impl Service {
    /// Makes the paths of checked inputs absolute. The worker refuses any link on the way.
    pub(super) fn with_archives_placed(&self, served: &Served, mut inputs: Inputs) -> Inputs {
        for (setting, _) in ARCHIVES {
            if let Some(serde_json::Value::String(name)) = inputs.settings.get_mut(setting) {
                let path = self.home_of(&served.name).join(&name);
                *name = path.to_string_lossy().into_owned();
            }
        }
        inputs
    }
}
