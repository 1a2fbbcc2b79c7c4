//! Items that wait for their crawl to end, as JSON Lines in a file that outlives a killed process.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Seek};
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;

use super::PIECE_BYTES;
use super::feed::TakePage;
use super::writer::{append, cannot_write};

pub struct Spool {
    file: File,
    pub path: PathBuf,
    /// Whether it has items that are nowhere else. If not, the file goes when this is dropped.
    pub is_needed: bool,
}

impl Spool {
    pub fn temporary() -> io::Result<Spool> {
        Spool::create(std::env::temp_dir().join("netweir-items"))
    }

    pub(super) fn create(beside: PathBuf) -> io::Result<Spool> {
        let mut path = beside.into_os_string();
        path.push(format!(".{:08x}.jsonl", fastrand::u32(..)));
        let path = PathBuf::from(path);
        let mut options = File::options();
        options.read(true).append(true).create_new(true).mode(0o600);
        Ok(Spool {
            file: options.open(&path).map_err(cannot_write(&path))?,
            path,
            is_needed: false,
        })
    }

    pub fn write(&mut self, lines: &[u8]) -> io::Result<()> {
        append(&self.file, lines).map_err(cannot_write(&self.path))?;
        self.is_needed |= !lines.is_empty();
        Ok(())
    }

    pub fn each_page(&mut self, take: TakePage) -> io::Result<()> {
        self.file.rewind()?;
        let (mut reader, mut lines) = (BufReader::new(&self.file), Vec::new());
        while reader.read_until(b'\n', &mut lines)? > 0 {
            if lines.len() >= PIECE_BYTES {
                take(&lines)?;
                lines.clear();
            }
        }
        take(&lines)
    }
}

impl Drop for Spool {
    fn drop(&mut self) {
        if !self.is_needed {
            let _ = fs::remove_file(&self.path);
        }
    }
}
