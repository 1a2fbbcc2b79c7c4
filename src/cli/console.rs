//! What the commands need of the interpreter besides crawls, and their standard output.

use std::fs::File;
use std::io::{self, IsTerminal, Write};
use std::os::fd::AsFd;
use std::path::Path;

use bytes::Bytes;
use http::HeaderMap;

use super::Exit;
use crate::crawl::{Host, Plan};

pub trait Console: Host {
    /// The interpreter's version, and the platform.
    fn versions(&self) -> Result<(String, String), Exit>;

    /// Why a project's file cannot be the module of this name, if it cannot.
    fn module_clash(&self, name: &str) -> Result<Option<String>, Exit>;

    /// JSON, as the spiders' language prints such a value.
    fn pretty(&self, json: &str) -> Result<String, Exit>;

    /// Writes a Portia project's spiders to `folder`, whose own have the names in `taken`. Gives
    /// what to tell the user.
    fn import_portia(&self, path: &Path, folder: &Path, taken: Vec<String>)
    -> Result<String, Exit>;

    /// Fetches a page as the plan's spider would. A block gives both a page and a failure.
    fn fetch(&self, visit: Visit, url: &str) -> Result<(Option<Fetched>, Option<String>), Exit>;

    /// Loads a URL or a file, then runs `code` or else a prompt.
    fn shell(&self, visit: Visit, target: Option<&str>, code: Option<&str>) -> Result<(), Exit>;
}

/// How `fetch` and `shell` get their pages.
pub struct Visit {
    /// With no file, a spider that has only the defaults.
    pub plan: Plan,
    pub redirect: bool,
}

pub struct Fetched {
    /// After any redirects.
    pub url: url::Url,
    pub status: u16,
    pub headers: HeaderMap,
    pub body: Bytes,
    pub text: String,
}

/// Standard output, for a command's own result.
pub struct Output(File);

impl Output {
    /// From here on, what a project's code prints goes to standard error.
    pub fn reserve() -> Result<Output, Exit> {
        let own = io::stdout()
            .as_fd()
            .try_clone_to_owned()
            .map_err(unwritten)?;
        nix::unistd::dup2_stdout(io::stderr()).map_err(|cause| unwritten(cause.into()))?;
        Ok(Output(own.into()))
    }

    pub fn is_terminal(&self) -> bool {
        self.0.is_terminal()
    }

    pub fn write(&mut self, text: impl AsRef<[u8]>) -> Result<(), Exit> {
        match self.0.write_all(text.as_ref()) {
            // The reader, such as `head`, has had enough.
            Err(cause) if cause.kind() == io::ErrorKind::BrokenPipe => Ok(()),
            written => written.map_err(unwritten),
        }
    }
}

fn unwritten(cause: io::Error) -> Exit {
    Exit::Failed(format!("cannot write to standard output: {cause}"))
}

/// Writes to standard error, where a failure has nowhere to be told.
pub fn remark(text: &str) {
    let _ = io::stderr().write_all(text.as_bytes());
}
