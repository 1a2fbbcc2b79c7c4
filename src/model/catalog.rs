//! The spiders of a project, as loading its files found them.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use url::Url;

use super::{Hosts, Object, suggestion};

/// Whose engine runs a spider.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum SpiderKind {
    #[default]
    Netweir,
    Scrapy,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SpiderInfo {
    pub name: String,
    #[serde(default)]
    pub kind: SpiderKind,
    pub file: PathBuf,
    /// The first line of the class's docstring.
    pub description: Option<String>,
    pub allowed_domains: Vec<String>,
    /// One for each host and port that its class names by a URL.
    #[serde(default)]
    pub named_urls: Vec<String>,
    /// Whether it is a `SampleSpider`.
    #[serde(default)]
    pub has_samples: bool,
    /// The methods that a caller may name as a callback.
    pub callbacks: Vec<String>,
    /// The methods that have contracts.
    pub contracts: Vec<String>,
    /// Its methods and `Spider`'s own attributes, which no argument may replace.
    pub reserved: Vec<String>,
    /// The settings that its class changes. They may hold credentials.
    pub settings: Object,
    /// Set if this is no spider but a route, whose path is the name.
    #[serde(default)]
    pub route: Option<RouteInfo>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RouteInfo {
    pub methods: Vec<String>,
    /// In seconds.
    pub timeout: f64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FileError {
    pub file: PathBuf,
    pub message: String,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Catalog {
    pub spiders: Vec<SpiderInfo>,
    pub errors: Vec<FileError>,
    /// Names that two spiders share, with the error to give for each. Neither is served.
    clashes: Vec<(String, String)>,
}

impl SpiderInfo {
    pub fn is_scrapy(&self) -> bool {
        self.kind == SpiderKind::Scrapy
    }

    pub fn check_args(&self, args: &Object) -> Result<(), String> {
        for name in args.keys() {
            if name.is_empty() || name.starts_with('_') {
                return Err(format!(
                    "argument {name:?} is refused: a name cannot be empty or begin with _"
                ));
            }
            if self.reserved.contains(name) {
                return Err(format!(
                    "argument {name:?} is refused: it would replace the spider's own {name}"
                ));
            }
        }
        Ok(())
    }

    pub fn check_callback(&self, callback: &str) -> Result<(), String> {
        if self.callbacks.iter().any(|name| name == callback) {
            return Ok(());
        }
        let known = if self.callbacks.is_empty() {
            "none".into()
        } else {
            self.callbacks.join(", ")
        };
        Err(format!(
            "spider {:?} has no callback {callback:?}; it has {known}",
            self.name
        ))
    }

    /// Whether `allowed_domains` names the URL's host.
    pub fn covers(&self, url: &Url) -> bool {
        Hosts::from_domains(&self.allowed_domains).is_ok_and(|hosts| hosts.contains(url))
    }
}

impl Catalog {
    /// Records what loading `file` gave.
    pub fn add(&mut self, file: PathBuf, loaded: Result<Vec<SpiderInfo>, String>) {
        match loaded {
            Ok(spiders) => spiders
                .into_iter()
                .filter(|spider| spider.route.is_none())
                .for_each(|spider| self.add_spider(spider)),
            Err(message) => self.errors.push(FileError { file, message }),
        }
    }

    fn add_spider(&mut self, spider: SpiderInfo) {
        if let Some(at) = self
            .spiders
            .iter()
            .position(|other| other.name == spider.name)
        {
            let other = self.spiders.remove(at);
            let (first, second) = (other.file.display(), spider.file.display());
            let message = format!(
                "two spiders are named {:?}, in {first} and {second}; rename one",
                spider.name
            );
            self.clashes.push((other.name, message));
        }
        match self.clashes.iter().find(|clash| clash.0 == spider.name) {
            Some((_, message)) => self.errors.push(FileError {
                file: spider.file,
                message: message.clone(),
            }),
            None => self.spiders.push(spider),
        }
    }

    /// The spider of that name, or an error that says why there is none.
    pub fn find(&self, name: &str) -> Result<&SpiderInfo, String> {
        if let Some(spider) = self.spiders.iter().find(|spider| spider.name == name) {
            return Ok(spider);
        }
        if let Some((_, message)) = self.clashes.iter().find(|clash| clash.0 == name) {
            return Err(message.clone());
        }
        let hint = suggestion(name, self.spiders.iter().map(|spider| spider.name.as_str()));
        let mut message = format!("no spider is named {name:?}{hint}");
        let likeliest =
            |error: &&FileError| error.file.file_stem().is_some_and(|stem| stem == name);
        if let Some(error) = self.errors.iter().find(likeliest).or(self.errors.first()) {
            message += &format!(
                " ({} did not load: {})",
                error.file.display(),
                error.message
            );
        }
        Err(message)
    }
}
