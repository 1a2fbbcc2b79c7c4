//! Writes an export as a crawl goes, so that its items are on disk however it ends.
//!
//! A file is a whole document after every write: the next items go over its ending, and a write
//! that fails is taken back. CSV and Parquet cannot begin until the last item has named their columns,
//! so until then the items are kept in a spool.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use super::earlier::Earlier;
use super::{Destination, Encoder, Format, PIECE_BYTES, Spool};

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

impl Writer {
    /// Opens it, so that a wrong path is known before the crawl. What it holds does not change yet.
    pub fn open(to: &Destination) -> io::Result<Writer> {
        let path = to.path.clone().unwrap_or("standard output".into());
        let mut output = Output::open(to, path.clone()).map_err(cannot_write(&path))?;
        if to.format.needs_survey() {
            let spool = Some(match &to.resumable {
                Some(own) => Spool::create(own.spools.join("items"))?,
                None if output.is_file => Spool::create(path)?,
                None => Spool::temporary()?,
            });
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
                    spool.write(piece)?;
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
            let copied = spool.each_page(&mut |lines| output.write(lines));
            let copied = copied.and_then(|()| output.close());
            // A reader that has left, such as `head`, wants no more of the items.
            spool.is_needed =
                (copied.as_ref()).is_err_and(|it| it.kind() != io::ErrorKind::BrokenPipe);
            return copied.map_err(|cause| {
                let message = format!("{cause}; the items are in {}", spool.path.display());
                io::Error::new(cause.kind(), message)
            });
        }
        if succeeded || !output.is_file || output.file.metadata()?.len() == 0 {
            output.write(b"")?;
            output.close()?;
        }
        Ok(())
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

    /// Adds what the document lacks. A file has had its ending with every piece, if there is one.
    fn close(&mut self) -> io::Result<()> {
        if self.is_file && !self.encoder.format.ending().is_empty() {
            return Ok(());
        }
        append(&self.file, &self.encoder.finish()).map_err(cannot_write(&self.path))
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

/// Adds all of the bytes or, where they can be taken back, none.
pub(super) fn append(mut file: &File, bytes: &[u8]) -> io::Result<()> {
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

pub(super) fn cannot_write(path: &Path) -> impl Fn(io::Error) -> io::Error {
    move |cause| {
        let message = format!("cannot write {}: {cause}", path.display());
        io::Error::new(cause.kind(), message)
    }
}
