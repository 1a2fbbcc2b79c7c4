//! Items and logs, stored as compressed runs of numbered lines.

use bytes::Bytes;

use super::columns::stored_as_text;
use super::editions::wants_note;
use super::nodes::is_live;
use super::{Db, Result, State, Store, aside};

/// A run ends with the line that takes it past this size.
const RUN_BYTES: usize = 256 << 10;

/// With `RUN_BYTES`, this bounds what a slow reader keeps in memory.
pub(super) const RUNS_A_PAGE: i64 = 8;

#[derive(Clone, Copy)]
pub enum Feed {
    Items,
    Log,
}

stored_as_text!(Feed: Items = "items", Log = "log");

impl Feed {
    fn of(self, items: i64, log: i64) -> i64 {
        match self {
            Feed::Items => items,
            Feed::Log => log,
        }
    }
}

pub(super) struct Run {
    lines: i64,
    /// Before compression.
    bytes: i64,
    pub data: Vec<u8>,
}

pub(super) fn compress(bytes: &[u8]) -> Vec<u8> {
    zstd::bulk::compress(bytes, 1).expect("any bytes can be compressed")
}

pub(super) fn expand(data: &[u8]) -> Result<Bytes> {
    Ok(zstd::decode_all(data)?.into())
}

/// `text` is whole lines.
pub(super) fn split(mut text: &[u8]) -> Vec<Run> {
    let mut runs = Vec::new();
    while !text.is_empty() {
        let past = text.get(RUN_BYTES..).unwrap_or_default();
        let end = memchr::memchr(b'\n', past).map_or(text.len(), |at| RUN_BYTES + at + 1);
        let (run, rest) = text.split_at(end);
        runs.push(Run {
            lines: memchr::memchr_iter(b'\n', run).count() as i64,
            bytes: run.len() as i64,
            data: compress(run),
        });
        text = rest;
    }
    runs
}

pub(super) fn count(runs: &[Run]) -> i64 {
    runs.iter().map(|run| run.lines).sum()
}

/// Stores runs that bring the feed to `total` lines.
pub(super) async fn append(
    db: &mut Db,
    job: i64,
    feed: Feed,
    runs: &[Run],
    total: i64,
) -> Result<()> {
    let name = match feed {
        Feed::Items => "items",
        Feed::Log => "log",
    };
    append_to(db, job, name, runs, total).await
}

pub(super) async fn append_to(
    db: &mut Db,
    job: i64,
    feed: &str,
    runs: &[Run],
    total: i64,
) -> Result<()> {
    let mut since = total - count(runs);
    for run in runs {
        sqlx::query(
            "INSERT INTO runs (job, feed, since, until, data, until_byte)
             VALUES ($1, $2, $3, $4, $5, $6 + CASE WHEN $3 = 0 THEN 0 ELSE
                (SELECT until_byte FROM runs WHERE job = $1 AND feed = $2 AND until = $3) END)",
        )
        .bind(job)
        .bind(feed)
        .bind(since)
        .bind(since + run.lines)
        .bind(&run.data)
        .bind(run.bytes)
        .execute(&mut *db)
        .await?;
        since += run.lines;
    }
    Ok(())
}

/// A stretch of a feed. It holds nothing of the database between two pages.
#[derive(Clone)]
pub struct Lines {
    store: Store,
    job: i64,
    feed: Feed,
    /// The epoch of the items being read.
    edition: i64,
    /// Others have taken the place of lines that the reader has, and it has not been told.
    replaced: bool,
    wants_note: bool,
    next: i64,
    /// Where the stretch ends, and where what has been stored of it does.
    wanted: i64,
    end: i64,
}

impl Store {
    /// Up to `limit` of the lines stored so far, from `offset` on. `None` if there is no such job.
    pub async fn lines(
        &self,
        id: &str,
        feed: Feed,
        offset: u64,
        limit: Option<u64>,
    ) -> Result<Option<Lines>> {
        let query = sqlx::query_as(
            "SELECT seq, item_lines, log_lines, items_epoch, state, progress, read_epoch
             FROM jobs WHERE id = $1",
        );
        let row: Option<(i64, i64, i64, i64, _, _, _)> =
            query.bind(id).fetch_optional(&self.readers).await?;
        Ok(
            row.map(|(job, items, log, edition, state, progress, read)| {
                let number = |line: u64| i64::try_from(line).unwrap_or(i64::MAX);
                let wanted = number(offset.saturating_add(limit.unwrap_or(u64::MAX)));
                Lines {
                    store: self.clone(),
                    job,
                    feed,
                    edition,
                    replaced: false,
                    wants_note: wants_note(feed, state, progress, read),
                    next: number(offset),
                    wanted,
                    end: wanted.min(feed.of(items, log)),
                }
            }),
        )
    }
}

impl Lines {
    /// Takes in the lines stored since. Gives the job's state, and whether a worker whose attempt
    /// has ended is still exiting on some node of a cluster. It fails if the job is gone.
    pub async fn extend(&mut self) -> Result<(State, bool)> {
        let query = sqlx::query_as(concat!(
            "SELECT state, item_lines, log_lines, items_epoch, progress, read_epoch, CASE WHEN ",
            is_live!("holder"),
            " THEN exiting ELSE 0 END FROM jobs WHERE seq = $1"
        ));
        let (state, items, log, edition, progress, read, exiting): (_, _, _, _, _, _, i64) =
            query.bind(self.job).fetch_one(&self.store.readers).await?;
        self.wants_note = wants_note(self.feed, state, progress, read);
        let before = std::mem::replace(&mut self.edition, edition);
        if self.end > 0 {
            self.go_on_from(before);
        }
        self.end = self.wanted.min(self.feed.of(items, log));
        Ok((state, exiting == 1))
    }

    /// Goes back to the first item if those before the next were of another `edition`.
    pub fn go_on_from(&mut self, edition: i64) {
        if matches!(self.feed, Feed::Items) && edition != self.edition && self.next > 0 {
            (self.next, self.replaced) = (0, true);
        }
    }

    /// Tells, once, that it has gone back.
    pub fn take_replaced(&mut self) -> bool {
        std::mem::take(&mut self.replaced)
    }

    pub fn edition(&self) -> i64 {
        self.edition
    }

    pub fn feed(&self) -> Feed {
        self.feed
    }

    /// Whether every line stored so far has been given.
    pub fn is_empty(&self) -> bool {
        self.next >= self.end
    }

    /// Whether every line that was asked for has been given.
    pub fn is_complete(&self) -> bool {
        self.next >= self.wanted
    }

    /// The next page of whole lines. It fails if they have been replaced since the last `extend`.
    pub async fn page(&mut self) -> Result<Option<Bytes>> {
        let (next, end) = (self.next, self.end);
        if self.is_empty() {
            return Ok(None);
        }
        if self.wants_note {
            self.store.note_reading(self.job, self.edition).await?;
            self.wants_note = false;
        }
        let runs: Vec<(i64, i64, Vec<u8>)> = sqlx::query_as(
            "SELECT since, until, data FROM runs WHERE job = $1 AND feed = $2 AND until > $3
                AND ($2 = 'log' OR (SELECT items_epoch FROM jobs WHERE seq = $1) = $5)
             ORDER BY until LIMIT $4",
        )
        .bind(self.job)
        .bind(self.feed)
        .bind(next)
        .bind(RUNS_A_PAGE)
        .bind(self.edition)
        .fetch_all(&self.store.readers)
        .await?;
        // Runs past `end` may have been stored meanwhile, and a tail will come back for them.
        self.next = end.min(runs.last().ok_or(sqlx::Error::RowNotFound)?.1);
        aside(runs.iter().map(|run| run.2.len()).sum(), move || {
            let mut page = Vec::new();
            for (since, _, data) in runs.iter().take_while(|run| run.0 < end) {
                let text = expand(data)?;
                let (from, to) = (start_of(&text, next - since), start_of(&text, end - since));
                page.extend_from_slice(&text[from..to]);
            }
            Ok(Some(page.into()))
        })
        .await
    }
}

/// Where the line of that number starts, or the nearer end of the text if it has none.
fn start_of(text: &[u8], line: i64) -> usize {
    usize::try_from(line - 1).map_or(0, |before| {
        let end = memchr::memchr_iter(b'\n', text).nth(before);
        end.map_or(text.len(), |at| at + 1)
    })
}
