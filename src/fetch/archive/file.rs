//! A file that is only ever added to, by any number of crawls in any number of processes.
//!
//! Each addition is made under the file's lock, and leaves it valid. Half of one, from a process
//! that was killed, is cut off by the next. A file of any other kind is never changed.

use std::fs::{File, OpenOptions};
use std::io;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, PoisonError};

use super::{Exchange, Target};
use crate::fetch::shelf::make_folder_of;

pub trait Format: Send + Sync {
    fn setting(&self) -> &'static str;

    /// What a new file begins with.
    fn head(&self) -> Vec<u8>;

    /// What stands after the last addition.
    fn tail(&self) -> &'static [u8];

    /// A quick look at a file that is not empty.
    fn recognises(&self, file: &File) -> bool;

    /// Where the last whole addition ends, in a file of this length.
    fn end(&self, file: &File, length: u64) -> io::Result<u64>;

    /// What goes before an addition at `end`. `is_new` if this crawl has written nothing yet.
    fn joint(&self, file: &File, end: u64, is_new: bool) -> io::Result<Vec<u8>>;

    fn render(&self, exchange: &Exchange) -> Vec<u8>;
}

pub struct ArchiveFile {
    path: PathBuf,
    format: Box<dyn Format>,
    /// `None` once closed.
    open: Mutex<Option<Open>>,
    is_unsynced: AtomicBool,
    /// Apart from `open`, so that a sync holds up no write, and can follow the close.
    syncing: Mutex<Option<Syncing>>,
}

struct Syncing {
    file: File,
    /// Those that have gained a name for the file's sake, until the first sync.
    folders: Vec<PathBuf>,
}

struct Open {
    file: File,
    /// The file's length when this crawl last wrote to it.
    left_at: Option<u64>,
}

impl ArchiveFile {
    pub fn open(target: Target, format: Box<dyn Format>) -> Result<ArchiveFile, String> {
        let archive = ArchiveFile {
            path: target.path,
            format,
            open: Mutex::default(),
            is_unsynced: true.into(),
            syncing: Mutex::default(),
        };
        let new = archive.path.ancestors().take_while(|path| !path.exists());
        let folders = new.filter_map(Path::parent).map(Into::into).collect();
        let open = archive.begin(target.confined);
        let open = open.and_then(|open| Ok((open.file.try_clone()?, open)));
        let (file, open) = open.map_err(|cause| archive.failure(cause))?;
        Ok(ArchiveFile {
            open: Some(open).into(),
            syncing: Some(Syncing { file, folders }).into(),
            ..archive
        })
    }

    fn failure(&self, cause: io::Error) -> String {
        let (setting, path) = (self.format.setting(), self.path.display());
        format!("cannot write the {setting} file {path}: {cause}")
    }

    fn begin(&self, confined: bool) -> io::Result<Open> {
        if confined && self.path.ancestors().any(Path::is_symlink) {
            return Err(io::Error::other("a caller's file may not be behind a link"));
        }
        make_folder_of(&self.path)?;
        let mut options = OpenOptions::new();
        let file = (options.read(true).write(true).create(true).mode(0o600)).open(&self.path)?;
        if !file.metadata()?.is_file() {
            return Err(io::Error::other("it is not a regular file"));
        }
        let mut open = Open {
            file,
            left_at: None,
        };
        // Whoever holds the lock leaves a valid file, and this thread must not wait.
        if open.file.try_lock().is_err() {
            return Ok(open);
        }
        if open.file.metadata()?.len() == 0 {
            open.write(0, &[&self.format.head()], self.format.tail())?;
        } else if !self.format.recognises(&open.file) {
            return Err(foreign());
        }
        open.file.unlock()?;
        Ok(open)
    }

    pub fn add(&self, exchange: &Exchange) -> Result<(), String> {
        let addition = self.format.render(exchange);
        let mut open = self.open.lock().unwrap_or_else(PoisonError::into_inner);
        let Some(open) = open.as_mut().filter(|_| !addition.is_empty()) else {
            return Ok(());
        };
        let added = open.file.lock().and_then(|()| self.append(open, &addition));
        self.is_unsynced.store(true, Ordering::SeqCst);
        (added.and(open.file.unlock())).map_err(|cause| self.failure(cause))
    }

    fn append(&self, open: &mut Open, addition: &[u8]) -> io::Result<()> {
        let (format, length) = (&self.format, open.file.metadata()?.len());
        if length == 0 {
            return open.write(0, &[&format.head(), addition], format.tail());
        }
        let end = if open.left_at == Some(length) {
            length - format.tail().len() as u64
        } else if format.recognises(&open.file) {
            format.end(&open.file, length)?
        } else {
            return Err(foreign());
        };
        // Written over, the old tail could end up joined to the last whole addition.
        if end != length {
            open.file.set_len(end)?;
        }
        let joint = format.joint(&open.file, end, open.left_at.is_none())?;
        open.write(end, &[&joint, addition], format.tail())
    }

    pub fn is_unsynced(&self) -> bool {
        self.is_unsynced.load(Ordering::SeqCst)
    }

    /// Puts all that has been added on the disk. It blocks.
    pub fn sync(&self) -> Result<(), String> {
        let mut syncing = self.syncing.lock().unwrap_or_else(PoisonError::into_inner);
        let is_due = self.is_unsynced.swap(false, Ordering::SeqCst);
        let Some(Syncing { file, folders }) = syncing.as_mut().filter(|_| is_due) else {
            return Ok(());
        };
        file.sync_data().map_err(|cause| self.failure(cause))?;
        for folder in folders.drain(..) {
            // Not every folder may be read, and not every file system syncs one.
            let _ = File::open(folder).and_then(|folder| folder.sync_all());
        }
        Ok(())
    }

    pub fn close(&self) {
        *self.open.lock().unwrap_or_else(PoisonError::into_inner) = None;
    }
}

impl Open {
    /// If this fails, as on a full disk, the file ends at `end` again.
    fn write(&mut self, end: u64, parts: &[&[u8]], tail: &[u8]) -> io::Result<()> {
        let mut at = end;
        for part in parts.iter().chain([&tail]) {
            if let Err(cause) = self.file.write_all_at(part, at) {
                let tail = if end == 0 { &[] } else { tail };
                let _ = self.file.write_all_at(tail, end);
                let _ = self.file.set_len(end + tail.len() as u64);
                return Err(cause);
            }
            at += part.len() as u64;
        }
        self.left_at = Some(at);
        Ok(())
    }
}

pub fn foreign() -> io::Error {
    io::Error::other("it holds something that cannot be added to; move it, or choose another name")
}

/// Up to `most` bytes before `end`.
pub fn read_before(file: &File, end: u64, most: u64) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; most.min(end) as usize];
    file.read_exact_at(&mut bytes, end.saturating_sub(most))?;
    Ok(bytes)
}
