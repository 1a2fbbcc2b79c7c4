//! Writes an export as a crawl goes, so that its items are on disk however it ends.
//!
//! A file is a whole document after every write: the next items go over its ending, and a write
//! that fails is taken back. CSV cannot begin until the last item has named its columns, so until
//! then its items are kept as JSON Lines, in a file beside it that outlives a killed process.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Seek, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use super::earlier::Earlier;
use super::{Destination, Encoder, Format, PIECE_BYTES};

pub struct Writer {
    output: Output,
    spool: Option<Spool>,
}

struct Output {
    file: File,
    path: PathBuf,
    encoder: Encoder,
    /// Whether this is a named, regular file, which can be written at any place.
    is_file: bool,
    overwrite: bool,
    earlier: Option<Earlier>,
    /// The length of the document without its ending.
    length: u64,
}

struct Spool {
    file: File,
    path: PathBuf,
    /// Whether it has items that the output has not.
    is_needed: bool,
}

impl Writer {
    /// Opens it, so that a wrong path is known before the crawl. What it holds does not change yet.
    pub fn open(to: &Destination) -> io::Result<Writer> {
        let path = to.path.clone().unwrap_or("standard output".into());
        let mut output = Output::open(to, path.clone()).map_err(cannot_write(&path))?;
        if to.format.needs_survey() {
            let beside = match &to.resumable {
                Some(own) => own.spools.join("items"),
                None if output.is_file => path,
                None => std::env::temp_dir().join("netweir-items"),
            };
            let spool = Some(Spool::create(beside)?);
            return Ok(Writer { output, spool });
        }
        if output.is_file && output.file.metadata()?.len() == 0 {
            output.write(b"")?;
        }
        let spool = None;
        Ok(Writer { output, spool })
    }

    /// Takes whole lines of JSON. They go in pieces, so that a failed write takes little back.
    pub fn write(&mut self, mut lines: &[u8]) -> io::Result<()> {
        while !lines.is_empty() {
            let start = lines.len().min(PIECE_BYTES);
            let end = memchr::memchr(b'\n', &lines[start..]).map(|at| start + at + 1);
            let (piece, rest) = lines.split_at(end.unwrap_or(lines.len()));
            match &mut self.spool {
                None => self.output.write(piece)?,
                Some(spool) => {
                    append(&spool.file, piece).map_err(cannot_write(&spool.path))?;
                    spool.is_needed = true;
                    self.output.encoder.survey(piece);
                }
            }
            lines = rest;
        }
        Ok(())
    }

    /// A crawl that gave no item and did not succeed leaves the last good output as it was.
    pub fn finish(&mut self, succeeded: bool) -> io::Result<()> {
        let output = &mut self.output;
        if let Some(spool) = self.spool.as_mut().filter(|spool| spool.is_needed) {
            let copied = spool.copy_into(output);
            // A reader that has left, such as `head`, wants no more of the items.
            spool.is_needed =
                (copied.as_ref()).is_err_and(|it| it.kind() != io::ErrorKind::BrokenPipe);
            return copied.map_err(|cause| {
                let message = format!("{cause}; the items are in {}", spool.path.display());
                io::Error::new(cause.kind(), message)
            });
        }
        if succeeded || !output.is_file {
            output.write(b"")?;
        }
        if output.is_file {
            return Ok(());
        }
        append(&output.file, output.encoder.format.ending()).map_err(cannot_write(&output.path))
    }
}

impl Output {
    fn open(to: &Destination, path: PathBuf) -> io::Result<Output> {
        let file = if to.path.is_some() {
            fs::create_dir_all(path.parent().unwrap_or(Path::new("")))?;
            File::options()
                .read(path.is_file())
                .write(true)
                .append(to.format.ending().is_empty())
                .create(true)
                .open(&path)?
        } else {
            io::stdout().as_fd().try_clone_to_owned()?.into()
        };
        let is_file = to.path.is_some() && file.metadata()?.is_file();
        let adds = is_file && !to.overwrite && to.format == Format::Jsonl;
        let earlier = to.resumable.as_ref().filter(|_| adds);
        Ok(Output {
            earlier: (earlier.map(|own| Earlier::open(&path, own.start))).transpose()?,
            is_file,
            file,
            path,
            encoder: Encoder::new(to.format),
            overwrite: to.overwrite,
            length: 0,
        })
    }

    /// The first call, even with no lines, begins the document.
    fn write(&mut self, mut lines: &[u8]) -> io::Result<()> {
        if let Some(earlier) = &mut self.earlier {
            lines = (earlier.skip(lines, &self.file)).map_err(cannot_write(&self.path))?;
            if lines.is_empty() {
                return Ok(());
            }
        }
        if self.is_file && !self.encoder.begun {
            self.make_room().map_err(cannot_write(&self.path))?;
        }
        while !lines.is_empty() || !self.encoder.begun {
            let piece = self.encoder.piece(&mut lines);
            self.put(piece).map_err(cannot_write(&self.path))?;
        }
        Ok(())
    }

    fn make_room(&self) -> io::Result<()> {
        let Some(last) = self.file.metadata()?.len().checked_sub(1) else {
            return Ok(());
        };
        if self.overwrite || self.encoder.format != Format::Jsonl {
            return self.file.set_len(0);
        }
        // A last line with no end would otherwise swallow the first new item.
        let mut byte = [0];
        self.file.read_exact_at(&mut byte, last)?;
        append(&self.file, if byte == *b"\n" { b"" } else { b"\n" })
    }

    fn put(&mut self, mut piece: Vec<u8>) -> io::Result<()> {
        let ending = self.encoder.format.ending();
        if !self.is_file || ending.is_empty() {
            return append(&self.file, &piece);
        }
        let length = self.length + piece.len() as u64;
        piece.extend_from_slice(ending);
        let written = self.file.write_all_at(&piece, self.length);
        if written.is_ok() {
            self.length = length;
        } else if self.length > 0 {
            self.file.set_len(self.length + ending.len() as u64)?;
            self.file.write_all_at(ending, self.length)?;
        } else {
            self.file.set_len(0)?;
        }
        written
    }
}

impl Spool {
    fn create(beside: PathBuf) -> io::Result<Spool> {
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

    fn copy_into(&mut self, output: &mut Output) -> io::Result<()> {
        self.file.rewind()?;
        let (mut reader, mut lines) = (BufReader::new(&self.file), Vec::new());
        while reader.read_until(b'\n', &mut lines)? > 0 {
            if lines.len() >= PIECE_BYTES {
                output.write(&lines)?;
                lines.clear();
            }
        }
        output.write(&lines)
    }
}

impl Drop for Spool {
    fn drop(&mut self) {
        if !self.is_needed {
            let _ = fs::remove_file(&self.path);
        }
    }
}

/// Adds all of the bytes or, where they can be taken back, none.
fn append(mut file: &File, bytes: &[u8]) -> io::Result<()> {
    let mut written = 0;
    while written < bytes.len() {
        match file.write(&bytes[written..]) {
            Ok(0) => return Err(io::ErrorKind::WriteZero.into()),
            Ok(more) => written += more,
            Err(cause) if cause.kind() == io::ErrorKind::Interrupted => {}
            Err(cause) => {
                let found = file.metadata()?;
                if found.is_file() && written > 0 {
                    file.set_len(found.len().saturating_sub(written as u64))?;
                }
                return Err(cause);
            }
        }
    }
    Ok(())
}

fn cannot_write(path: &Path) -> impl Fn(io::Error) -> io::Error {
    move |cause| {
        let message = format!("cannot write {}: {cause}", path.display());
        io::Error::new(cause.kind(), message)
    }
}
