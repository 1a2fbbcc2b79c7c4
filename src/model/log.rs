//! A run's log: lines gather here, without secrets, until a batch takes them.

use std::borrow::Cow;
use std::fmt::{Display, Write};
use std::sync::{Mutex, MutexGuard, PoisonError};

use super::{Object, Secrets, Settings};

/// Between two batches. A spider that logs in a tight loop must not exhaust memory.
const MOST_WAITING: usize = 16 << 20;

/// Numbered as in Python's `logging`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Level {
    Debug = 10,
    Info = 20,
    Warning = 30,
    Error = 40,
    Critical = 50,
}

impl Level {
    pub fn from_number(number: i64) -> Level {
        let levels = [Self::Critical, Self::Error, Self::Warning, Self::Info];
        levels
            .into_iter()
            .find(|level| number >= *level as i64)
            .unwrap_or(Self::Debug)
    }

    fn name(self) -> &'static str {
        match self {
            Self::Debug => "DEBUG",
            Self::Info => "INFO",
            Self::Warning => "WARNING",
            Self::Error => "ERROR",
            Self::Critical => "CRITICAL",
        }
    }
}

pub struct Log(Mutex<Waiting>);

struct Waiting {
    level: Level,
    secrets: Secrets,
    lines: String,
    /// Lines that did not fit.
    left_out: u64,
}

impl Default for Log {
    fn default() -> Log {
        Log::new(Level::Info, Secrets::default())
    }
}

impl Log {
    pub fn new(level: Level, secrets: Secrets) -> Log {
        Log(Mutex::new(Waiting {
            level,
            secrets,
            lines: String::new(),
            left_out: 0,
        }))
    }

    fn lock(&self) -> MutexGuard<'_, Waiting> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Takes the level and the credentials of `settings`, which are known only once the spider is.
    pub fn adopt(&self, settings: &Settings) {
        let mut log = self.lock();
        log.level = settings.log_level;
        log.secrets.add_settings(settings);
    }

    /// The same for a Scrapy spider, whose settings have Scrapy's names.
    pub fn adopt_scrapy(&self, level: Level, settings: &Object) {
        let mut log = self.lock();
        log.level = level;
        log.secrets.add_scrapy_settings(settings);
    }

    pub fn hide(&self, secret: &str) {
        self.lock().secrets.add(secret);
    }

    pub fn scrub(&self, text: &str) -> String {
        self.lock().secrets.scrub(text)
    }

    /// Later lines of one message are indented, so that a page's text cannot pass for an entry.
    pub fn write(&self, level: Level, message: impl Display) {
        let mut log = self.lock();
        if level < log.level {
            return;
        }
        if log.lines.len() < MOST_WAITING {
            let message = log.secrets.scrub(&message.to_string());
            append(
                &mut log.lines,
                level,
                printable(message.trim_end()).replace('\n', "\n    "),
            );
        } else {
            log.left_out += 1;
        }
    }

    pub fn take(&self) -> String {
        let mut log = self.lock();
        let left_out = std::mem::take(&mut log.left_out);
        if left_out > 0 {
            let message = format_args!("{left_out} log lines came too fast and were left out");
            append(&mut log.lines, Level::Warning, message);
        }
        std::mem::take(&mut log.lines)
    }
}

fn append(lines: &mut String, level: Level, message: impl Display) {
    let _ = writeln!(
        lines,
        "{:.3} {} {message}",
        jiff::Timestamp::now(),
        level.name()
    );
}

/// The text with control characters spelt out, so that it cannot drive a terminal.
pub fn printable(text: &str) -> Cow<'_, str> {
    let is_unsafe = |c: char| c.is_control() && !matches!(c, '\n' | '\t');
    if !text.contains(is_unsafe) {
        return text.into();
    }
    let mut safe = String::new();
    for c in text.chars() {
        if is_unsafe(c) {
            safe.extend(c.escape_default());
        } else {
            safe.push(c);
        }
    }
    safe.into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_message_cannot_forge_an_entry_or_drive_the_terminal() {
        let log = Log::new(Level::Info, Secrets::default());
        log.write(Level::Debug, "unseen");
        log.write(Level::Info, "title\x1b[2J\n2027 ERROR forged");
        let lines = log.take();
        assert!(
            lines.ends_with("Z INFO title\\u{1b}[2J\n    2027 ERROR forged\n"),
            "{lines}"
        );
        assert!(!lines.contains("unseen"));
    }
}
