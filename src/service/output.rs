//! What a worker prints, read from its pipe as whole lines.

use std::io;
use std::os::fd::OwnedFd;

use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe;

/// Text with no line break is passed on once it is this long.
const LONGEST_LINE: usize = 1 << 20;

/// What a pipe holds.
const PIPE_BYTES: usize = 64 << 10;

/// How Python's fault handler begins its report, and how many lines of that are worth showing.
const REPORT_START: &str = "Fatal Python error";
const REPORT_LINES: usize = 40;

pub struct Output {
    pipe: pipe::Receiver,
    unfinished: Vec<u8>,
    /// Kept here, since its lines may be stored and gone before the worker's death is seen.
    report: String,
}

impl Output {
    /// A reader, and the end for the worker to write to.
    pub fn pipe() -> io::Result<(Output, OwnedFd)> {
        let (reader, writer) = io::pipe()?;
        let output = Output {
            pipe: pipe::Receiver::from_owned_fd(reader.into())?,
            unfinished: Vec::new(),
            report: String::new(),
        };
        Ok((output, writer.into()))
    }

    /// Waits for one or more lines, for ever if the pipe has closed. Cancel-safe.
    pub async fn lines(&mut self) -> String {
        loop {
            self.unfinished.reserve(4096);
            if !matches!(self.pipe.read_buf(&mut self.unfinished).await, Ok(1..)) {
                return std::future::pending().await;
            }
            let lines = self.take_lines();
            if !lines.is_empty() {
                return lines;
            }
        }
    }

    /// The lines that have been printed by now, whether or not the runtime has noticed them.
    pub fn lines_so_far(&mut self) -> String {
        let mut chunk = [0; PIPE_BYTES];
        let read = nix::unistd::read(&self.pipe, &mut chunk).unwrap_or(0);
        self.unfinished.extend_from_slice(&chunk[..read]);
        self.take_lines()
    }

    /// All that a dead worker left, a last line without its line break included.
    pub fn last_words(&mut self) -> String {
        self.lines_so_far() + &self.take(self.unfinished.len())
    }

    /// What Python's fault handler printed last, among the lines that have been read.
    pub fn crash_report(&self) -> String {
        let lines = self.report.lines().filter(|line| !line.trim().is_empty());
        (lines.take(REPORT_LINES).flat_map(|line| [line, "\n"])).collect()
    }

    fn take_lines(&mut self) -> String {
        match memchr::memrchr(b'\n', &self.unfinished) {
            Some(at) => self.take(at + 1),
            None if self.unfinished.len() >= LONGEST_LINE => self.take(self.unfinished.len()),
            None => String::new(),
        }
    }

    fn take(&mut self, length: usize) -> String {
        let text = String::from_utf8_lossy(self.unfinished.drain(..length).as_slice()).into_owned();
        match text.rfind(REPORT_START) {
            Some(at) => text[at..].clone_into(&mut self.report),
            None if (1..PIPE_BYTES).contains(&self.report.len()) => self.report += &text,
            None => {}
        }
        text
    }
}
