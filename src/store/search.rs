//! Searches a job's log from its end backwards, with a bound on the work of one call.

use regex::bytes::Regex;

use super::{Result, Store, runs};

const MOST_ENTRIES: usize = 200;
const MOST_BYTES: usize = 4 << 20;
const MOST_RUNS: usize = 512;
const RUNS_AT_ONCE: i64 = 16;

/// The rest of a longer entry is in the log's download.
const LONGEST_ENTRY: usize = 8 << 10;

/// The entries that match, among those that one call looked at.
pub struct Found {
    /// The number of each one's first line, and its text. The latest is first.
    pub entries: Vec<(i64, String)>,
    /// The lines before this one are still to be searched.
    pub unsearched: i64,
    patterns: Vec<Regex>,
    /// The later lines of an entry that begins in an earlier run.
    orphans: Vec<u8>,
    bytes: usize,
    runs: usize,
}

impl Found {
    fn is_enough(&self) -> bool {
        self.entries.len() == MOST_ENTRIES || self.bytes > MOST_BYTES || self.runs > MOST_RUNS
    }

    /// Searches a run whose lines are numbered up to `until`.
    fn search(&mut self, until: i64, data: &[u8]) -> Result<()> {
        let run = runs::expand(data)?;
        let text = [&run[..], &std::mem::take(&mut self.orphans)].concat();
        let starts = memchr::memrchr_iter(b'\n', &run).skip(1).map(|at| at + 1);
        let mut end = text.len();
        for (start, number) in starts.chain([0]).zip((0..until).rev()) {
            // An entry's later lines are indented.
            if text[start] == b' ' {
                continue;
            }
            let entry = &text[start..std::mem::replace(&mut end, start)];
            if number >= self.unsearched {
                continue;
            }
            self.unsearched = number;
            if self.patterns.iter().all(|pattern| pattern.is_match(entry)) {
                let kept = String::from_utf8_lossy(&entry[..entry.len().min(LONGEST_ENTRY)]);
                let cut = if entry.len() > LONGEST_ENTRY {
                    "…"
                } else {
                    ""
                };
                self.entries
                    .push((number, format!("{}{cut}", kept.trim_end())));
                if self.entries.len() == MOST_ENTRIES {
                    break;
                }
            }
        }
        self.orphans = text[..end.min(LONGEST_ENTRY)].to_vec();
        // However long one entry is, a call gets past it.
        if end < text.len() {
            (self.bytes, self.runs) = (self.bytes + run.len(), self.runs + 1);
        }
        Ok(())
    }
}

impl Store {
    /// The last entries that begin before line `before` and match every pattern.
    pub async fn search_log(&self, id: &str, before: i64, patterns: Vec<Regex>) -> Result<Found> {
        let mut found = Found {
            entries: Vec::new(),
            unsearched: before,
            patterns,
            orphans: Vec::new(),
            bytes: 0,
            runs: 0,
        };
        let mut below = before;
        while below > 0 && !found.is_enough() {
            let query = sqlx::query_as(
                "SELECT since, until, data FROM runs
                 WHERE job = (SELECT seq FROM jobs WHERE id = $1) AND feed = 'log'
                    AND until <= COALESCE((SELECT MIN(until) FROM runs
                        WHERE job = (SELECT seq FROM jobs WHERE id = $1) AND feed = 'log'
                            AND until >= $2), $2)
                 ORDER BY until DESC LIMIT $3",
            );
            let query = query.bind(id).bind(below).bind(RUNS_AT_ONCE);
            let runs: Vec<(i64, i64, Vec<u8>)> = query.fetch_all(&self.readers).await?;
            let Some(earliest) = runs.last() else {
                found.unsearched = 0;
                break;
            };
            below = earliest.0;
            // A log shrinks so far that its stored size says little of the work.
            let searched = super::aside(usize::MAX, move || {
                for (_, until, data) in runs {
                    if !found.is_enough() {
                        found.search(until, &data)?;
                    }
                }
                Result::Ok(found)
            });
            found = searched.await?;
        }
        Ok(found)
    }
}
