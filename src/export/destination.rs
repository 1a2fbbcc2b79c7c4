//! What the name of an output means.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use super::Format;

/// Where a crawl's items go. The default is JSON Lines on standard output.
#[derive(Clone, Debug, Default)]
pub struct Destination {
    /// None for standard output.
    pub path: Option<PathBuf>,
    pub(super) format: Format,
    pub overwrite: bool,
    pub resumable: Option<Resumable>,
}

/// For a crawl with a checkpoint, which begins each attempt by writing all its items again.
#[derive(Clone, Debug)]
pub struct Resumable {
    /// The file's length before the first attempt.
    pub start: u64,
    /// A folder for items that wait, in place of the output's own.
    pub spools: PathBuf,
}

impl Destination {
    /// Reads `FILE` or `FILE:FORMAT`, where `-` is standard output.
    pub fn parse(name: PathBuf, overwrite: bool) -> Result<Self, String> {
        let bytes = name.as_os_str().as_bytes();
        let stated = memchr::memrchr(b':', bytes)
            .and_then(|at| Some((&bytes[..at], Format::named(&bytes[at + 1..])?)));
        let path = PathBuf::from(OsStr::from_bytes(stated.map_or(bytes, |(file, _)| file)));
        let format = (stated.map(|(_, format)| format))
            .or_else(|| Format::named(path.extension()?.as_bytes()));
        let path = Some(path).filter(|path| path.as_os_str() != "-");
        if let Some(path) = &path {
            let (found, shown) = (fs::metadata(path).ok(), path.display());
            let is_device = found.is_some_and(|it| !it.is_file() && !it.is_dir());
            if format.is_none() && !is_device {
                return Err(format!(
                    "cannot tell a format from the name {shown}; end it in {}, or write FILE:FORMAT",
                    Format::EXTENSIONS
                ));
            }
        }
        Ok(Destination {
            path,
            format: format.unwrap_or_default(),
            overwrite,
            resumable: None,
        })
    }

    /// Refuses a file that could only be replaced, if that was not asked for. `how_to_overwrite` is
    /// the caller's spelling of `overwrite`.
    pub fn check(&self, how_to_overwrite: &str) -> Result<(), String> {
        let Some(path) = &self.path else {
            return Ok(());
        };
        let is_own = (self.resumable.as_ref()).is_some_and(|own| own.start == 0);
        let is_filled = fs::metadata(path).is_ok_and(|it| it.is_file() && it.len() > 0);
        if is_filled && !is_own && !self.overwrite && self.format != Format::Jsonl {
            return Err(format!(
                "{} exists, and only JSON Lines can be added to; use {how_to_overwrite} to replace it",
                path.display()
            ));
        }
        Ok(())
    }
}
