//! The names in the `feeds` setting: where a finished crawl's items go, and in what format.

use std::fmt;
use std::path::Path;

use jiff::Timestamp;
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};

use super::{Format, Object, Settings};

const PLACEHOLDERS: [&str; 4] = ["{spider}", "{project}", "{job}", "{time}"];

/// What a placeholder's value cannot hold as it is.
const NOT_IN_A_NAME: &AsciiSet = &CONTROLS.add(b'/').add(b'\\').add(b'%').add(b'{').add(b'}');

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cloud {
    Amazon,
    Google,
    Azure,
}

const SCHEMES: [(&str, Cloud); 3] = [
    ("s3", Cloud::Amazon),
    ("gs", Cloud::Google),
    ("az", Cloud::Azure),
];

#[derive(Clone, Debug, PartialEq)]
pub struct Feed {
    /// None for a file.
    pub bucket: Option<(Cloud, String)>,
    /// The file's path, or the object's key.
    pub path: String,
    pub format: Format,
    pub gzip: bool,
}

/// The crawl that a feed's placeholders stand for.
pub struct Naming<'a> {
    pub spider: &'a str,
    pub project: &'a str,
    pub job: &'a str,
    pub time: Timestamp,
    /// Where relative paths start.
    pub root: &'a Path,
}

impl Feed {
    /// The feeds of the first of these changes to the settings that names any.
    pub fn among<'a>(changes: impl IntoIterator<Item = &'a Object>) -> Result<Vec<Feed>, String> {
        let Some(feeds) = changes.into_iter().find_map(|one| one.get("feeds")) else {
            return Ok(Vec::new());
        };
        let alone = Object::from_iter([("feeds".to_owned(), feeds.clone())]);
        Ok(Settings::default().with(&alone)?.feeds)
    }

    /// Reads an entry of the setting. The error completes a sentence that starts with its name.
    pub fn parse(text: &str) -> Result<Feed, String> {
        let text = text.trim();
        let (scheme, rest) = text.split_once("://").unwrap_or_default();
        let host = rest.split('/').next().unwrap_or_default();
        // These would put a secret in the message, and then on the job.
        if host.contains(':') || (rest.contains(['@', '?']) && !scheme.eq_ignore_ascii_case("file"))
        {
            return Err("cannot hold credentials, a port or a query; \
                        object storage is configured by environment variables"
                .into());
        }
        let feed = Feed::located(text).and_then(|feed| feed.check().map(|()| feed));
        feed.map_err(|why| format!("has {text:?}, which {why}"))
    }

    /// Reads what `to_string` gave.
    pub fn located(text: &str) -> Result<Feed, String> {
        let (bucket, path) = match text.split_once("://") {
            None => (None, text),
            Some((scheme, path)) if scheme.eq_ignore_ascii_case("file") => (None, path),
            Some((scheme, rest)) => {
                let known = SCHEMES
                    .iter()
                    .find(|one| scheme.eq_ignore_ascii_case(one.0));
                let cloud = known
                    .ok_or("is neither a path nor an s3://, gs:// or az:// URL")?
                    .1;
                let (bucket, key) = rest.split_once('/').unwrap_or((rest, ""));
                (Some((cloud, bucket.to_owned())), key)
            }
        };
        let lower = path.to_ascii_lowercase();
        let inner = lower.strip_suffix(".gz");
        let extension = inner.unwrap_or(&lower).rsplit_once('.');
        let format = extension.and_then(|(_, extension)| Format::named(extension.as_bytes()));
        let no_format = || format!("must end in {}, and then .gz if wanted", Format::EXTENSIONS);
        Ok(Feed {
            bucket,
            path: path.to_owned(),
            format: format.ok_or_else(no_format)?,
            gzip: inner.is_some(),
        })
    }

    /// Whether each crawl's items take the place of the last one's.
    pub fn replaces(&self) -> bool {
        !(self.path.contains("{job}") || self.path.contains("{time}"))
    }

    fn check(&self) -> Result<(), String> {
        let plain =
            (PLACEHOLDERS.iter()).fold(self.path.clone(), |path, one| path.replace(one, "x"));
        if plain.contains(['{', '}']) || plain.contains("%(") {
            let known = PLACEHOLDERS.join(", ");
            return Err(format!("has an unknown placeholder; there are {known}"));
        }
        let in_bucket = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
        let is_odd = |part| matches!(part, "" | "." | "..");
        let why = match &self.bucket {
            _ if plain.contains(char::is_control) => "holds a control character",
            None if plain.starts_with("~/") => "starts with ~; write the folder's whole path",
            None if plain
                .split('/')
                .next()
                .is_some_and(|first| first.ends_with(':')) =>
            {
                "needs two slashes after its scheme"
            }
            Some(_) if !cfg!(feature = "object_store") => "needs a build with object storage",
            Some((_, name)) if name.is_empty() || !name.chars().all(in_bucket) => {
                "must name a bucket, without placeholders"
            }
            Some(_) if plain.split('/').any(is_odd) => "has an empty, . or .. part in its key",
            _ => return Ok(()),
        };
        Err(why.into())
    }

    /// The feed of one crawl. No value can add a folder to the path, or leave one.
    pub fn of(&self, crawl: &Naming) -> Feed {
        let time = format!("{:.3}", crawl.time).replace(':', "-");
        let values = [crawl.spider, crawl.project, crawl.job, &time];
        let mut path = self.path.clone();
        for (placeholder, value) in PLACEHOLDERS.into_iter().zip(values) {
            let name = utf8_percent_encode(value, NOT_IN_A_NAME).to_string();
            let name = match name.strip_prefix('.') {
                Some(rest) => format!("%2E{rest}"),
                None if name.is_empty() => "_".into(),
                None => name,
            };
            path = path.replace(placeholder, &name);
        }
        if self.bucket.is_none() {
            path = crawl.root.join(path).to_string_lossy().into_owned();
        }
        Feed {
            path,
            ..self.clone()
        }
    }
}

impl fmt::Display for Feed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some((cloud, bucket)) = &self.bucket {
            let scheme = SCHEMES.iter().find(|one| one.1 == *cloud);
            write!(f, "{}://{bucket}/", scheme.expect("each has one").0)?;
        }
        f.write_str(&self.path)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_value_of_a_placeholder_leaves_its_folder() {
        let feed = Feed::parse("{spider}/.{project}/{job}-{time}.csv.GZ").unwrap();
        for (value, name) in [
            ("books", "books"),
            ("..", "%2E."),
            (".", "%2E"),
            ("", "_"),
            ("/etc/../x", "%2Fetc%2F..%2Fx"),
            ("{time}", "%7Btime%7D"),
        ] {
            let filled = feed.of(&Naming {
                spider: value,
                project: value,
                job: value,
                time: Timestamp::UNIX_EPOCH,
                root: Path::new("/shop"),
            });
            let wanted = format!("/shop/{name}/.{name}/{name}-1970-01-01T00-00-00.000Z.csv.GZ");
            assert_eq!(filled.to_string(), wanted);
            assert_eq!(Feed::located(&wanted), Ok(filled));
        }
    }
}
