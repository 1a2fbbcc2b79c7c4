//! A sample spider as plain data, and its file, which holds literals alone.
//!
//! A draft is a caller's word. So it cannot name an environment variable: a password's variable
//! follows from the address that it is typed into.

use serde::{Deserialize, Serialize};
use url::{Host, Url};

use super::naming;
use super::sample::Sample;
use super::script::{self, quoted};
use crate::dom::Pattern;
use crate::model::parse_url;

const MOST_SAMPLES: usize = 30;
const MOST_VALUES: usize = 500;
const MOST_LISTED: usize = 1000;

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Draft {
    pub name: String,
    pub samples: Vec<Sample>,
    pub start_urls: Vec<String>,
    pub links: Links,
    pub follow_patterns: Vec<String>,
    pub exclude_patterns: Vec<String>,
    pub follows_nofollow: bool,
    pub login: Option<Account>,
    /// Render the pages.
    pub browser: bool,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Links {
    #[default]
    All,
    None,
    Patterns,
}

/// A `netweir.Login` without its password.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Account {
    pub url: String,
    pub username: String,
    pub success: Option<String>,
    pub browser: bool,
}

impl Account {
    /// The variable with the password. No two origins have the same one.
    pub fn variable(&self) -> Result<String, String> {
        let url = address(&self.url)?;
        let is_label = |label: &str| {
            let is_word = |c: char| c.is_ascii_alphanumeric();
            label.starts_with(is_word)
                && label.ends_with(is_word)
                && label.chars().all(|c| is_word(c) || c == '-')
        };
        let mut host = match url.host() {
            Some(Host::Domain(name)) if name.split('.').all(is_label) => {
                name.replace('-', "__").replace('.', "_")
            }
            Some(Host::Ipv4(ip)) => ip.to_string().replace('.', "_"),
            Some(Host::Ipv6(ip)) => format!("_{:032x}", u128::from(ip)),
            _ => return Err(format!("the login's host in {url} is no ordinary name")),
        };
        // The last label of a name is never a number.
        match (url.scheme(), url.port()) {
            ("https", None) => {}
            // No name gives three underscores in a row.
            ("https", Some(port)) => host += &format!("_{port}___tls"),
            (_, port) => host += &format!("_{}", port.unwrap_or(80)),
        }
        Ok(format!("NETWEIR_PASSWORD_{}", host.to_uppercase()))
    }
}

/// A URL that may be written into a file.
pub fn address(text: &str) -> Result<Url, String> {
    let url = parse_url(text.trim())?;
    if url.username().is_empty() && url.password().is_none() {
        return Ok(url);
    }
    let host = url.host_str().unwrap_or_default();
    Err(format!(
        "a URL of {host} has a name or a password in it, which the editor does not write to a file"
    ))
}

impl Draft {
    /// Refuses what is too large, and spells each URL as it was understood.
    pub fn tidy(&mut self) -> Result<(), String> {
        let values = self.samples.iter().map(|it| {
            let records = it.given.records().iter().map(|it| it.fields().len().max(1));
            (it.given.marks().len() + it.given.fields().len()).max(records.sum())
        });
        let patterns = self.follow_patterns.len() + self.exclude_patterns.len();
        for (what, count, most) in [
            ("samples", self.samples.len(), MOST_SAMPLES),
            ("values in a sample", values.max().unwrap_or(0), MOST_VALUES),
            ("start pages", self.start_urls.len(), MOST_LISTED),
            ("patterns", patterns, MOST_LISTED),
        ] {
            if count > most {
                return Err(format!("the editor takes at most {most} {what}"));
            }
        }
        let samples = self.samples.iter_mut().map(|it| &mut it.url);
        let login = self.login.iter_mut().map(|it| &mut it.url);
        for url in samples.chain(&mut self.start_urls).chain(login) {
            *url = address(url)?.into();
        }
        Ok(())
    }

    /// Those that its file would name.
    pub fn urls(&self) -> Vec<Url> {
        let samples = self.samples.iter().map(|it| &it.url);
        let login = self.login.iter().map(|it| &it.url);
        let all = samples.chain(&self.start_urls).chain(login);
        all.filter_map(|url| parse_url(url).ok()).collect()
    }

    /// The spider's file. `class` is the one that it had there before.
    pub fn source(&self, class: Option<&str>) -> Result<String, String> {
        let name = naming::name(&self.name)?;
        if self.samples.is_empty() {
            return Err("the spider has no sample yet; click a value on a page".into());
        }
        let listed = |name: &str, texts: &[String]| {
            let texts: Vec<_> = texts.iter().map(String::as_str).collect();
            (!texts.is_empty()).then(|| script::texts(name, &texts))
        };
        let mut lines = vec![format!("    name = {}", quoted(&name))];
        lines.push("    names_hosts = False".into());
        lines.extend(listed("start_urls", &self.start_urls));
        lines.push(format!("    links = {}", serde_json::json!(self.links)));
        if self.links == Links::Patterns {
            for pattern in self.follow_patterns.iter().chain(&self.exclude_patterns) {
                Pattern::new(pattern).map_err(|cause| cause.to_string())?;
            }
            lines.extend(listed("follow_patterns", &self.follow_patterns));
            lines.extend(listed("exclude_patterns", &self.exclude_patterns));
        }
        if self.follows_nofollow {
            lines.push("    respect_nofollow = False".into());
        }
        if self.browser {
            lines.push("    settings = netweir.Settings(browser=True)".into());
        }
        if let Some(login) = &self.login {
            let password = format!("os.environ[{}]", quoted(&login.variable()?));
            let mut given = vec![quoted(&login.url), quoted(&login.username), password];
            given.extend((login.success.iter()).map(|it| format!("success={}", quoted(it))));
            given.extend(login.browser.then(|| "browser=True".to_owned()));
            let given = given.join(",\n        ");
            lines.push(format!(
                "    login = netweir.Login(\n        {given},\n    )"
            ));
        }
        lines.push(script::samples(&self.samples));
        let os = self.login.as_ref().map_or("", |_| "import os\n\n");
        let class = class.map_or_else(|| naming::class_name(&name), str::to_owned);
        Ok(format!(
            "# ruff: noqa: RUF012\n{os}import netweir\n\n\nclass {class}(netweir.SampleSpider):\n{}\n",
            lines.join("\n")
        ))
    }
}
