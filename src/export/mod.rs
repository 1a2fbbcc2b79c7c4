//! Items into files.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

const JSON_LINES: [&str; 4] = ["jsonl", "jl", "ndjson", "jsonlines"];

/// Where a crawl's items go.
#[derive(Clone, Debug, PartialEq)]
pub enum Destination {
    Stdout,
    File { path: PathBuf, overwrite: bool },
}

impl Destination {
    /// `-` is standard output. The error says what is wrong with the name.
    pub fn file(path: PathBuf, overwrite: bool) -> Result<Destination, String> {
        if path.as_os_str() == "-" {
            return Ok(Destination::Stdout);
        }
        let extension = path.extension().unwrap_or_default();
        let is_device = fs::metadata(&path).is_ok_and(|found| !found.is_file() && !found.is_dir());
        if !is_device
            && !JSON_LINES
                .iter()
                .any(|known| extension.eq_ignore_ascii_case(known))
        {
            return Err(format!(
                "cannot tell a format from the name {}; end it in .jsonl",
                path.display()
            ));
        }
        Ok(Destination::File { path, overwrite })
    }

    /// Opens it, so that a wrong path is known before the crawl. Nothing in it changes yet.
    pub fn open(&self) -> io::Result<Writer> {
        let Destination::File { path, overwrite } = self else {
            let file = io::stdout().as_fd().try_clone_to_owned()?.into();
            return Ok(Writer {
                file,
                path: "standard output".into(),
                begun: true,
                overwrite: false,
            });
        };
        let open = || {
            fs::create_dir_all(path.parent().unwrap_or(Path::new("")))?;
            File::options()
                .read(path.is_file())
                .append(true)
                .create(true)
                .open(path)
        };
        let file = open().map_err(|cause| cannot_write(path, &cause))?;
        Ok(Writer {
            file,
            path: path.clone(),
            begun: false,
            overwrite: *overwrite,
        })
    }
}

pub struct Writer {
    file: File,
    path: PathBuf,
    begun: bool,
    overwrite: bool,
}

impl Writer {
    /// Takes whole lines of JSON. The first call, even with none, empties a file to be overwritten.
    pub fn write(&mut self, lines: &[u8]) -> io::Result<()> {
        let begun = std::mem::replace(&mut self.begun, true);
        let ready = if begun {
            Ok(())
        } else {
            begin(&mut self.file, self.overwrite)
        };
        ready
            .and_then(|()| self.file.write_all(lines))
            .map_err(|cause| cannot_write(&self.path, &cause))
    }
}

fn begin(file: &mut File, overwrite: bool) -> io::Result<()> {
    let length = file.metadata()?.len();
    if length == 0 {
        return Ok(());
    }
    if overwrite {
        return file.set_len(0);
    }
    // A last line with no end would otherwise swallow the first new item.
    let mut last = [0];
    file.read_exact_at(&mut last, length - 1)?;
    if last == *b"\n" {
        Ok(())
    } else {
        file.write_all(b"\n")
    }
}

fn cannot_write(path: &Path, cause: &io::Error) -> io::Error {
    io::Error::new(
        cause.kind(),
        format!("cannot write {}: {cause}", path.display()),
    )
}
