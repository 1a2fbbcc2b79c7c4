//! What makes a folder a Scrapy project: a file that names its settings module.

use std::fs;
use std::path::{Path, PathBuf};

/// Each such file, and the section of it: of a project as it is written, and of an unpacked egg.
const MARKERS: [(&str, &str); 2] = [
    ("scrapy.cfg", "settings"),
    ("EGG-INFO/entry_points.txt", "scrapy"),
];

pub struct Marker {
    pub file: PathBuf,
    pub settings: String,
}

impl Marker {
    pub fn files(root: &Path) -> [PathBuf; 2] {
        MARKERS.map(|(name, _)| root.join(name))
    }

    pub fn of(root: &Path) -> Option<Marker> {
        MARKERS.iter().find_map(|(name, section)| {
            let file = root.join(name);
            let text = fs::read(&file).ok()?;
            let chosen = std::env::var("SCRAPY_PROJECT").unwrap_or_default();
            let settings = settings_module(&String::from_utf8_lossy(&text), section, &chosen)?;
            Some(Marker { file, settings })
        })
    }

    /// The top-level package, or module, that holds the settings.
    pub fn package(&self) -> &str {
        self.settings.split('.').next().unwrap_or_default()
    }

    /// Where imports start: at the root, or in `src` if only that has the package.
    pub fn imports(&self, root: &Path) -> PathBuf {
        let has_package = |folder: &Path| folder.join(self.package()).is_dir();
        let src = Some(root.join("src")).filter(|src| has_package(src) && !has_package(root));
        src.unwrap_or_else(|| root.to_owned())
    }
}

/// The root of the Scrapy project that `folder` is, or whose package it is in.
pub fn root_around(folder: &Path) -> Option<&Path> {
    folder.ancestors().find(|root| {
        Marker::of(root).is_some_and(|marker| {
            folder == *root || folder.starts_with(marker.imports(root).join(marker.package()))
        })
    })
}

/// From an INI file: the section's value for `chosen`, else for the usual keys, else its first.
fn settings_module(text: &str, section: &str, chosen: &str) -> Option<String> {
    let lines = text.trim_start_matches('\u{feff}').lines().map(str::trim);
    let heading = format!("[{section}]");
    let pairs: Vec<_> = (lines.skip_while(|line| !line.starts_with(&heading)).skip(1))
        .take_while(|line| !line.starts_with('['))
        .filter(|line| !line.starts_with(['#', ';']))
        .filter_map(|line| line.split_once(['=', ':']))
        .collect();
    let under = |key: &&str| (pairs.iter()).find(|pair| pair.0.trim().eq_ignore_ascii_case(key));
    let found = [chosen, "default", "settings"].iter().find_map(under);
    Some(found.or(pairs.first())?.1.split_whitespace().next()?.into())
}

#[cfg(test)]
mod tests {
    use super::settings_module;

    #[test]
    fn the_settings_module_is_read_as_people_save_it() {
        let text = "\u{feff}[settings]\r\n# default = no\r\nb: b.conf\r\nDefault=a.conf\r\n[deploy]\r\nc = no";
        for (chosen, module) in [("", "a.conf"), ("b", "b.conf"), ("c", "a.conf")] {
            assert_eq!(settings_module(text, "settings", chosen).unwrap(), module);
        }
        assert_eq!(settings_module("[deploy]\nurl = x", "settings", ""), None);
    }
}
