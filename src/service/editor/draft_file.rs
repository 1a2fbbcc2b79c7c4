//! Writes a file so that reload sees all of it or none, and over no contents but those expected.

use std::fs::{self, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

/// Tells a file's contents from any other.
pub fn version_of(source: &[u8]) -> String {
    blake3::hash(source).to_hex().to_string()
}

/// New contents, on disk beside their file. Its calls block.
pub struct DraftFile {
    new: NamedTempFile,
    version: String,
    file: PathBuf,
    replaces: Option<String>,
}

impl DraftFile {
    /// `replaces` is the version that the file must have, if it is to be there.
    pub fn new(file: &Path, text: &str, replaces: Option<String>) -> io::Result<DraftFile> {
        let folder = file.parent().unwrap_or(file);
        // The system would let root ignore these.
        if folder.metadata()?.permissions().readonly() {
            return Err(io::Error::other("its folder is read-only"));
        }
        let mut new = tempfile::Builder::new()
            .permissions(Permissions::from_mode(0o666))
            .tempfile_in(folder)?;
        new.write_all(text.as_bytes())?;
        new.as_file().sync_all()?;
        let draft = DraftFile {
            new,
            version: version_of(text.as_bytes()),
            file: file.to_owned(),
            replaces,
        };
        draft.check().map(|()| draft)
    }

    fn check(&self) -> io::Result<()> {
        let Some(version) = &self.replaces else {
            return Ok(());
        };
        let old = self.file.symlink_metadata()?;
        let why = if !old.is_file() {
            "it is a link"
        } else if old.permissions().readonly() {
            "it is read-only"
        } else if version_of(&fs::read(&self.file)?) != *version {
            "it has changed since it was opened"
        } else {
            return self.new.as_file().set_permissions(old.permissions());
        };
        Err(io::Error::other(why))
    }

    pub fn put_in_place(self) -> io::Result<()> {
        let put = self.check().and_then(|()| match self.replaces {
            Some(_) => Ok(self.new.persist(&self.file).map(drop)?),
            None => Ok(self.new.persist_noclobber(&self.file).map(drop)?),
        });
        // Another node that has the same folder may have been quicker.
        put.or_else(|cause| match fs::read(&self.file) {
            Ok(text) if version_of(&text) == self.version => Ok(()),
            _ => Err(cause),
        })
    }
}
