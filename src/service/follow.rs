//! Tails of a job: its items or log as they are stored, and all that happens to it as events.
//!
//! A tail reads a page from the database when its reader has taken the last, and sleeps until
//! there is news. So a reader who stops reading holds one page, and never slows the job.
//! Like the job, a tail waits while the database is failing.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::stream::{Stream, try_unfold};
use tokio::time::sleep;

use super::news::Watcher;
use super::outage::RETRY_PAUSE;
use super::{Error, Result, Service};
use crate::store::{Feed, Job, Lines, State};

/// How much of a job a reader of its events has had.
#[derive(Clone, Copy)]
pub struct Position {
    pub items: u64,
    /// Of those items. It changes when a new attempt's take their place.
    pub edition: i64,
    pub log: u64,
    /// It has had the `End` too.
    pub ended: bool,
}

const FIRST_EDITION: i64 = 1;

impl Default for Position {
    fn default() -> Position {
        Position {
            items: 0,
            edition: FIRST_EDITION,
            log: 0,
            ended: false,
        }
    }
}

pub enum Event {
    /// The job, at first and whenever its state has changed.
    State(Box<Job>),
    /// As JSON.
    Stats(String),
    /// Whole lines.
    Lines(Feed, Bytes),
    /// The items so far have been replaced by those that follow.
    Reset,
    End(State),
}

struct Tail {
    service: Arc<Service>,
    watcher: Watcher,
    /// The first look needs no news.
    looked: bool,
    /// The last look found all that the job will store.
    ended: bool,
}

impl Tail {
    fn new(service: &Arc<Service>, id: &str) -> Tail {
        Tail {
            watcher: service.news.watch(id),
            service: service.clone(),
            looked: false,
            ended: false,
        }
    }

    /// Waits for news, and extends `feeds` by it.
    async fn look(&mut self, feeds: &mut [Lines]) -> Result<()> {
        let Tail {
            service, watcher, ..
        } = self;
        if std::mem::replace(&mut self.looked, true) {
            let news = service.stopping.run_until_cancelled(watcher.changed());
            news.await.ok_or_else(stopping)?;
        }
        let has_worker = service.queue.has_worker(watcher.id());
        let mut ended = true;
        for lines in feeds {
            // Exit hooks can still print after the job's end.
            let (state, is_exiting) = lines.extend().await?;
            let may_grow = (has_worker || is_exiting) && matches!(lines.feed(), Feed::Log);
            ended &= state.is_over() && !may_grow;
        }
        self.ended = ended && !watcher.has_changed();
        Ok(())
    }

    /// Makes ready for another try if the error is an outage, and gives back any other.
    async fn recover(&mut self, error: Error) -> Result<()> {
        if !matches!(&error, Error::Store(cause) if cause.is_outage()) {
            return Err(error);
        }
        (self.looked, self.ended) = (false, false);
        let pause = self
            .service
            .stopping
            .run_until_cancelled(sleep(RETRY_PAUSE));
        pause.await.ok_or_else(stopping)
    }
}

fn stopping() -> Error {
    Error::Unavailable("the service is stopping".into())
}

async fn next_page(feeds: &mut [Lines; 1], tail: &mut Option<Tail>) -> Result<Option<Bytes>> {
    loop {
        if let Some(page) = feeds[0].page().await? {
            return Ok(Some(page));
        }
        match tail {
            Some(tail) if !tail.ended && !feeds[0].is_complete() => tail.look(feeds).await?,
            _ => return Ok(None),
        }
        if feeds[0].take_replaced() {
            let why = "a new attempt's items have replaced those sent";
            return Err(Error::Conflict(why.into()));
        }
    }
}

struct Events {
    tail: Tail,
    feeds: [Lines; 2],
    /// The job as of the last look, shown once the lines that lead up to it have been.
    job: Option<Job>,
    shown: Option<(State, i64)>,
    stats: String,
    done: bool,
}

impl Events {
    async fn next(&mut self) -> Result<Option<Event>> {
        while !self.done {
            if self.feeds[0].take_replaced() {
                return Ok(Some(Event::Reset));
            }
            if self.shown.is_some() {
                for lines in &mut self.feeds {
                    if let Some(page) = lines.page().await? {
                        return Ok(Some(Event::Lines(lines.feed(), page)));
                    }
                }
            }
            if let Some(job) = self.job.take() {
                let now = Some((job.state, job.attempts));
                if self.shown.is_some() && job.stats.get() != self.stats {
                    self.stats = job.stats.get().to_owned();
                    self.job = Some(job);
                    return Ok(Some(Event::Stats(self.stats.clone())));
                }
                if std::mem::replace(&mut self.shown, now) != now {
                    return Ok(Some(Event::State(Box::new(job))));
                }
            }
            if self.tail.ended {
                self.done = true;
                return Ok(self.shown.map(|(state, _)| Event::End(state)));
            }
            self.tail.look(&mut self.feeds).await?;
            let Tail {
                service, watcher, ..
            } = &self.tail;
            self.job = Some(service.job(watcher.id(), Duration::ZERO).await?);
        }
        Ok(None)
    }
}

impl Service {
    /// The pages of `lines`; with `follow`, those still to come too. The stream fails if the
    /// service stops, the job is deleted before its end, or the items so far are replaced.
    pub fn pages(
        self: &Arc<Self>,
        id: &str,
        lines: Lines,
        follow: bool,
    ) -> impl Stream<Item = Result<Bytes>> + use<> {
        let tail = follow.then(|| Tail::new(self, id));
        try_unfold(([lines], tail), |(mut feeds, mut tail)| async {
            loop {
                match (next_page(&mut feeds, &mut tail).await, &mut tail) {
                    (Err(error), Some(tail)) => tail.recover(error).await?,
                    (page, _) => return Ok(page?.map(|page| (page, (feeds, tail)))),
                }
            }
        })
    }

    /// What happens to the job after `from`, each event with the edition of the items by then.
    /// `None` if that was its end, and still is.
    pub async fn events(
        self: &Arc<Self>,
        id: &str,
        from: Position,
    ) -> Result<Option<impl Stream<Item = Result<(Event, i64)>> + use<>>> {
        let tail = Tail::new(self, id);
        let job = self.job(id, Duration::ZERO).await?;
        let mut items = self.lines(id, Feed::Items, from.items, None).await?;
        items.go_on_from(from.edition);
        let log = self.lines(id, Feed::Log, from.log, None).await?;
        if from.ended && job.state.is_over() && items.is_empty() && log.is_empty() {
            return Ok(None);
        }
        let events = Events {
            tail,
            feeds: [items, log],
            job: Some(job),
            shown: None,
            stats: String::new(),
            done: false,
        };
        Ok(Some(try_unfold(events, |mut events| async {
            let event = loop {
                match events.next().await {
                    Ok(event) => break event,
                    Err(error) => events.tail.recover(error).await?,
                }
            };
            let edition = events.feeds[0].edition();
            Ok(event.map(|event| ((event, edition), events)))
        })))
    }
}

impl fmt::Display for Position {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.items, self.log)?;
        if self.edition != FIRST_EDITION {
            write!(f, ".{}", self.edition)?;
        }
        f.write_str(if self.ended { "-end" } else { "" })
    }
}

impl FromStr for Position {
    type Err = ();

    fn from_str(text: &str) -> std::result::Result<Position, ()> {
        let counts = text.strip_suffix("-end");
        let (items, log) = counts.unwrap_or(text).split_once('-').ok_or(())?;
        let (log, edition) = match log.split_once('.') {
            Some((log, edition)) => (log, edition.parse::<u32>().map_err(drop)?.into()),
            None => (log, FIRST_EDITION),
        };
        if text.contains('+') {
            return Err(());
        }
        Ok(Position {
            items: items.parse().map_err(drop)?,
            edition,
            log: log.parse().map_err(drop)?,
            ended: counts.is_some(),
        })
    }
}
