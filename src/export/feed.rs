//! Writes all of a crawl's items to a feed, which appears whole or not at all. It blocks.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use flate2::Compression;
use flate2::write::GzEncoder;

use super::Encoder;
use crate::model::Feed;

/// Is given pages of JSON Lines.
pub type TakePage<'a> = &'a mut dyn FnMut(&[u8]) -> io::Result<()>;

/// What is written to it shows nowhere before `publish`, and is taken back if it is dropped.
pub(super) trait Draft: Write {
    /// Finds what would stop `publish`, beyond what opening it has found.
    fn rehearse(&self) -> io::Result<()> {
        Ok(())
    }

    fn publish(&mut self) -> io::Result<()>;
}

/// `items` gives every item to its argument, and is called twice for a format that needs a survey.
pub fn deliver(
    feed: &Feed,
    job: &str,
    mut items: impl FnMut(TakePage) -> io::Result<()>,
) -> io::Result<()> {
    let mut draft = open(feed, job)?;
    let mut encoder = Encoder::new(feed.format);
    if feed.format.needs_survey() {
        items(&mut |page| {
            encoder.survey(page);
            Ok(())
        })?;
    }
    let mut encode = |out: &mut dyn Write| {
        items(&mut |mut page| {
            while !page.is_empty() {
                out.write_all(&encoder.piece(&mut page))?;
            }
            Ok(())
        })?;
        out.write_all(&encoder.finish())
    };
    if feed.gzip {
        let mut packed = GzEncoder::new(&mut draft, Compression::default());
        encode(&mut packed)?;
        packed.finish()?;
    } else {
        encode(&mut draft)?;
    }
    draft.publish()
}

/// Finds what would stop a delivery, and writes nothing.
pub fn rehearse(feed: &Feed, job: &str) -> io::Result<()> {
    open(feed, job)?.rehearse()
}

fn open(feed: &Feed, job: &str) -> io::Result<Box<dyn Draft>> {
    match &feed.bucket {
        None => Ok(Box::new(Beside::open(Path::new(&feed.path), job)?)),
        #[cfg(feature = "object_store")]
        Some((cloud, name)) => Ok(Box::new(super::bucket::Upload::open(
            *cloud, name, &feed.path,
        )?)),
        #[cfg(not(feature = "object_store"))]
        Some(_) => Err(io::Error::other("this build has no object storage")),
    }
}

/// A hidden file in the folder of the one that it will replace.
struct Beside {
    file: BufWriter<File>,
    draft: PathBuf,
    path: PathBuf,
}

impl Beside {
    fn open(path: &Path, job: &str) -> io::Result<Beside> {
        if path.is_dir() {
            return Err(io::ErrorKind::IsADirectory.into());
        }
        // The job's next attempt has the same name, and so clears away what a killed one left.
        let tag = blake3::hash(format!("{job} {}", path.display()).as_bytes()).to_hex();
        let draft = path.with_file_name(format!(".netweir-{}.part", &tag[..16]));
        fs::create_dir_all(folder_of(path))?;
        let _ = fs::remove_file(&draft);
        let beside = Beside {
            file: BufWriter::new(File::create_new(&draft)?),
            draft,
            path: path.to_owned(),
        };
        if let Ok(old) = fs::metadata(path) {
            (beside.file.get_ref()).set_permissions(old.permissions())?;
        }
        Ok(beside)
    }

    /// False once a later attempt, on another node, has cleared the draft away.
    fn has_draft(&self) -> bool {
        let both = (self.file.get_ref().metadata(), fs::metadata(&self.draft));
        matches!(both, (Ok(own), Ok(named)) if own.ino() == named.ino())
    }
}

fn folder_of(file: &Path) -> &Path {
    file.parent().expect("a feed's path is absolute")
}

impl Write for Beside {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}

impl Draft for Beside {
    fn publish(&mut self) -> io::Result<()> {
        self.flush()?;
        self.file.get_ref().sync_all()?;
        if !self.has_draft() {
            return Err(io::Error::other(
                "its draft was removed while it was written",
            ));
        }
        fs::rename(&self.draft, &self.path)?;
        File::open(folder_of(&self.path))?.sync_all()
    }
}

impl Drop for Beside {
    fn drop(&mut self) {
        if self.has_draft() {
            let _ = fs::remove_file(&self.draft);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_attempt_that_was_overtaken_neither_publishes_nor_removes_the_later_draft() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("items.jsonl");
        let mut first = Beside::open(&path, "job").unwrap();
        let mut second = Beside::open(&path, "job").unwrap();
        assert!(first.publish().is_err() && !path.exists());
        drop(first);
        second.write_all(b"whole").unwrap();
        second.publish().unwrap();
        assert_eq!(fs::read(path).unwrap(), b"whole");
    }
}
