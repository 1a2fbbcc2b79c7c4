//! Writes a crawl's exchanges to WARC and HAR files, without their credentials.
//!
//! An exchange is in the files before the crawl sees its response, so a slow disk slows the crawl
//! and no page is read that they lack. It is on the disk before a journal has its page as finished.
//! The work is done off the runtime's thread.

mod file;
mod har;
mod warc;

use std::net::IpAddr;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use bytes::Bytes;
use http::header::{CONTENT_ENCODING, CONTENT_LENGTH, CONTENT_TYPE};
use http::{HeaderMap, HeaderValue, Method, StatusCode, Version};
use jiff::Timestamp;
use percent_encoding::percent_decode_str;
use tokio::sync::Semaphore;
use tokio::task::JoinHandle;
use url::Url;

use super::private;
use crate::model::{Failure, HIDDEN, Response, Secrets, is_credential_header};
use file::{ArchiveFile, Format};

const SOFTWARE: (&str, &str) = ("netweir", env!("CARGO_PKG_VERSION"));
const WRITERS: usize = 2;

pub struct Target {
    pub path: PathBuf,
    /// A caller named it, so no link may lead it elsewhere.
    pub confined: bool,
}

/// One request, and all that came of it.
pub struct Exchange {
    pub began: Timestamp,
    pub took: Duration,
    pub method: Method,
    pub url: Url,
    pub headers: HeaderMap,
    pub body: Bytes,
    /// It submits a form's password field, whatever that is named.
    pub has_password: bool,
    /// `None` behind a proxy.
    pub peer: Option<IpAddr>,
    /// It may be there despite a failure, and then has no `body`.
    pub response: Option<Response>,
    /// The words after the status, if they were not the usual ones.
    pub reason: Option<Bytes>,
    /// The response's body with its `Content-Encoding`, if a WARC needs it.
    pub wire: Vec<u8>,
    pub wire_length: u64,
    pub failure: Option<Failure>,
}

#[derive(Clone)]
pub struct Archives(Arc<Shared>);

struct Shared {
    files: Vec<ArchiveFile>,
    keeps_wire: bool,
    secrets: Secrets,
    writers: Semaphore,
    failure: OnceLock<String>,
}

impl Archives {
    /// Each file is valid from here on. The error names the file and the cause.
    pub fn open(
        warc: Option<Target>,
        har: Option<Target>,
        secrets: Secrets,
    ) -> Result<Archives, String> {
        let keeps_wire = warc.is_some();
        let warc = warc.map(|target| {
            let format: Box<dyn Format> = Box::new(warc::Warc::new(&target.path));
            ArchiveFile::open(target, format)
        });
        let har = har.map(|target| ArchiveFile::open(target, Box::new(har::Har)));
        Ok(Archives(Arc::new(Shared {
            files: warc.into_iter().chain(har).collect::<Result<_, _>>()?,
            keeps_wire,
            secrets,
            writers: Semaphore::new(WRITERS),
            failure: OnceLock::new(),
        })))
    }

    pub(super) fn keeps_wire(&self) -> bool {
        self.0.keeps_wire
    }

    pub(super) async fn add(&self, mut exchange: Exchange) {
        let _turn = self.0.writers.acquire().await;
        let shared = self.0.clone();
        let write = move || {
            exchange.redact(&shared.secrets);
            shared.files.iter().try_for_each(|file| file.add(&exchange))
        };
        let written = tokio::task::spawn_blocking(write).await;
        let cut_short = |_| Err("writing an archive was cut short by a bug".to_owned());
        if let Err(why) = written.unwrap_or_else(cut_short) {
            let _ = self.0.failure.set(why);
        }
    }

    /// Starts to put what has been added on the disk, if anything has. A fault is then the `failure`.
    pub fn sync(&self) -> Option<JoinHandle<()>> {
        let shared = self.0.clone();
        let is_due = shared.files.iter().any(ArchiveFile::is_unsynced);
        let sync = move || {
            if let Err(why) = shared.files.iter().try_for_each(ArchiveFile::sync) {
                let _ = shared.failure.set(why);
            }
        };
        is_due.then(|| tokio::task::spawn_blocking(sync))
    }

    /// Why an exchange is missing from a file, if one is.
    pub fn failure(&self) -> Option<&str> {
        self.0.failure.get().map(String::as_str)
    }

    /// Lets a write that has begun end, and begins no other, so that the process may exit.
    pub fn close(&self) {
        self.0.files.iter().for_each(ArchiveFile::close);
    }
}

impl Exchange {
    fn redact(&mut self, secrets: &Secrets) {
        if self.has_password && self.body.is_empty() {
            self.url.set_query(self.url.query().map(|_| HIDDEN));
        }
        if self.has_password || private::is_login(&self.body, secrets) {
            self.body.clear();
        }
        if !self.body.is_empty() {
            self.headers.insert(CONTENT_LENGTH, self.body.len().into());
        }
        self.url.set_fragment(None);
        // A secret that is also the host or the scheme leaves no URL, and those are no secret.
        match Url::parse(&scrub(self.url.as_str(), secrets)) {
            Ok(url) if url.origin() == self.url.origin() => self.url = url,
            _ => {
                let query = self.url.query().map(|query| format!("?{query}"));
                let query = query.map(|query| scrub(&query, secrets));
                self.url.set_path(&scrub(self.url.path(), secrets));
                self.url.set_query(query.as_ref().map(|query| &query[1..]));
            }
        }
        redact_headers(&mut self.headers, secrets);
        if let Some(response) = &mut self.response {
            redact_headers(&mut response.headers, secrets);
        }
        if let Some(failure) = &mut self.failure {
            failure.message = secrets.scrub(&failure.message);
        }
    }

    fn reason(&self, status: u16) -> &[u8] {
        let usual = StatusCode::from_u16(status).ok();
        let usual = usual.and_then(|status| status.canonical_reason());
        (self.reason.as_deref()).unwrap_or(usual.unwrap_or_default().as_bytes())
    }

    fn version(&self) -> Version {
        let response = self.response.as_ref();
        response.map_or(Version::HTTP_11, |response| response.version)
    }
}

/// Hides secrets however they are escaped, at the price of the text's own escapes.
fn scrub(text: &str, secrets: &Secrets) -> String {
    let text = secrets.scrub(text);
    let decode = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
    let decoded = [decode(&text), decode(&text.replace('+', " "))];
    let revealing = decoded.into_iter().find(|decoded| secrets.is_in(decoded));
    revealing.map_or(text, |decoded| secrets.scrub(&decoded))
}

fn redact_headers(headers: &mut HeaderMap, secrets: &Secrets) {
    let mut kept = HeaderMap::new();
    for (name, value) in headers.iter() {
        let text = String::from_utf8_lossy(value.as_bytes());
        let scrubbed = scrub(&text, secrets);
        // The body cannot be read without these, and a short secret may be in one by chance.
        let describes_body = [CONTENT_LENGTH, CONTENT_ENCODING, CONTENT_TYPE].contains(name);
        let value = match describes_body || scrubbed == text {
            true => Some(value.clone()),
            false => HeaderValue::try_from(scrubbed).ok(),
        };
        if let Some(value) = value.filter(|_| !is_credential_header(name.as_str())) {
            kept.append(name, value);
        }
    }
    *headers = kept;
}
