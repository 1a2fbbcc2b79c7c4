//! Finds which of a resumed crawl's items a JSON Lines file has already.
//!
//! They are there in the order in which they are given again. Other lines may lie between them,
//! since other programs may add to the file, and those are never touched.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom, Take};
use std::path::Path;

pub struct Earlier(BufReader<Take<File>>);

impl Earlier {
    /// What the file now holds from `start` on.
    pub fn open(path: &Path, start: u64) -> io::Result<Earlier> {
        let mut file = File::open(path)?;
        let length = file.metadata()?.len().saturating_sub(start);
        file.seek(SeekFrom::Start(start))?;
        Ok(Earlier(BufReader::new(file.take(length))))
    }

    /// The lines that are still to be written. One that was cut short is taken off `file`.
    pub fn skip<'a>(&mut self, mut lines: &'a [u8], file: &File) -> io::Result<&'a [u8]> {
        let mut found = Vec::new();
        while !lines.is_empty() && self.0.read_until(b'\n', &mut found)? > 0 {
            match lines.strip_prefix(&found[..]) {
                Some(rest) if found.ends_with(b"\n") => lines = rest,
                Some(_) => file
                    .set_len(self.0.get_ref().get_ref().stream_position()? - found.len() as u64)?,
                None => {}
            }
            found.clear();
        }
        Ok(lines)
    }
}
