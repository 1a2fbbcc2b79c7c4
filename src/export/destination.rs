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
    pub(super) overwrite: bool,
}

impl Destination {
    /// Reads `FILE` or `FILE:FORMAT`, where `-` is standard output. `how_to_overwrite` is the
    /// caller's spelling of `overwrite`, for the error.
    pub fn parse(name: PathBuf, overwrite: bool, how_to_overwrite: &str) -> Result<Self, String> {
        let bytes = name.as_os_str().as_bytes();
        let stated = memchr::memrchr(b':', bytes)
            .and_then(|at| Some((&bytes[..at], format_named(&bytes[at + 1..])?)));
        let path = PathBuf::from(OsStr::from_bytes(stated.map_or(bytes, |(file, _)| file)));
        let format = (stated.map(|(_, format)| format))
            .or_else(|| format_named(path.extension()?.as_bytes()));
        let path = Some(path).filter(|path| path.as_os_str() != "-");
        if let Some(path) = &path {
            let (found, shown) = (fs::metadata(path).ok(), path.display());
            let is_device = (found.as_ref()).is_some_and(|it| !it.is_file() && !it.is_dir());
            if format.is_none() && !is_device {
                return Err(format!(
                    "cannot tell a format from the name {shown}; end it in .jsonl, .json, .csv or \
                     .xml, or write FILE:FORMAT"
                ));
            }
            let is_filled = found.is_some_and(|it| it.is_file() && it.len() > 0);
            if is_filled && !overwrite && format != Some(Format::Jsonl) {
                return Err(format!(
                    "{shown} exists, and only JSON Lines can be added to; use {how_to_overwrite} \
                     to replace it"
                ));
            }
        }
        Ok(Destination {
            path,
            format: format.unwrap_or_default(),
            overwrite,
        })
    }
}

fn format_named(name: &[u8]) -> Option<Format> {
    match &name.to_ascii_lowercase()[..] {
        b"jsonl" | b"jl" | b"ndjson" | b"jsonlines" => Some(Format::Jsonl),
        b"json" => Some(Format::Json),
        b"csv" => Some(Format::Csv),
        b"xml" => Some(Format::Xml),
        _ => None,
    }
}
