//! Which callbacks are under way, kept where it can still be read after the process has died.
//!
//! A job's board is memory that it shares with the daemon. Whatever is on it when the worker dies
//! gets a strike. A request with a strike is next read alone, so its second one is surely its own.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::model::Fingerprint;
use crate::system::SharedWords;

/// Callbacks past this number at once go unwatched.
const SLOTS: usize = 1024;
/// A slot is the time of the last output, and the two words of a fingerprint.
const SLOT_WORDS: usize = 3;
/// The first word says why the worker ended itself.
const WORDS: usize = 1 + SLOTS * SLOT_WORDS;
const FREE: u64 = 0;
const PAUSED: u64 = u64::MAX;

/// The weight of strikes at which a request is skipped.
pub const OUT: u32 = 4;

/// A limit that a callback has gone past.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Overrun {
    Time = 1,
    Memory = 2,
}

/// A worker died while it was reading this request.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Strike {
    pub request: Fingerprint,
    pub weight: u32,
    /// Completes "the worker ...".
    pub how: String,
    pub last_words: String,
}

impl Strike {
    /// Whether `all` already hold enough against this one's request to skip it.
    pub fn is_out(&self, all: &[Strike]) -> bool {
        let against = all.iter().filter(|strike| strike.request == self.request);
        against.map(|strike| strike.weight).sum::<u32>() >= OUT
    }
}

/// What a supervised worker is given besides its plan.
pub struct Supervision {
    pub board: OwnedFd,
    pub strikes: Vec<Strike>,
}

/// The daemon's side.
pub struct SharedBoard(SharedWords<WORDS>, OwnedFd);

impl SharedBoard {
    pub fn new() -> io::Result<SharedBoard> {
        SharedWords::new("netweir-board").map(|(words, file)| SharedBoard(words, file))
    }

    pub fn descriptor(&self) -> BorrowedFd<'_> {
        self.1.as_fd()
    }

    /// How the worker really died, and the strikes for that.
    pub fn inquest(&self, how: &str, last_words: &str) -> (String, Vec<Strike>) {
        let words: Vec<_> = self.0.iter().map(|word| word.load(Relaxed)).collect();
        let how = match words[0] {
            cause if cause == Overrun::Time as u64 => "was stuck for longer than callback_timeout",
            cause if cause == Overrun::Memory as u64 => "went past max_memory",
            _ => how,
        };
        // These may have come from outside, and then say nothing about the page.
        let weight = if how.ends_with("SIGKILL") || how.ends_with("SIGTERM") {
            1
        } else {
            OUT / 2
        };
        let running = words[1..]
            .chunks(SLOT_WORDS)
            .filter(|slot| !matches!(slot[0], FREE | PAUSED));
        let strikes = running
            .filter(|slot| slot[1..] != [0, 0])
            .map(|slot| Strike {
                request: [slot[1], slot[2]].into(),
                weight,
                how: how.to_owned(),
                last_words: last_words.to_owned(),
            });
        (how.to_owned(), strikes.collect())
    }
}

/// The worker's side. Only the main thread takes and frees slots that are in use.
pub struct Board {
    words: Words,
    /// Milliseconds of running, from 1. Callbacks read it instead of asking for the time.
    clock: AtomicU64,
    /// No slot from here on has been used.
    used: AtomicUsize,
}

enum Words {
    Private(Box<[AtomicU64]>),
    Shared(SharedWords<WORDS>),
}

impl Board {
    /// On the given shared memory, if there is any.
    pub fn new(shared: Option<&OwnedFd>) -> io::Result<Arc<Board>> {
        let words = match shared {
            None => Words::Private((0..WORDS).map(|_| AtomicU64::new(FREE)).collect()),
            Some(file) => Words::Shared(SharedWords::open(file)?),
        };
        Ok(Arc::new(Board {
            words,
            clock: AtomicU64::new(1),
            used: AtomicUsize::new(0),
        }))
    }

    fn words(&self) -> &[AtomicU64] {
        match &self.words {
            Words::Private(words) => words,
            Words::Shared(words) => &words[..],
        }
    }

    fn slots(&self) -> &[[AtomicU64; SLOT_WORDS]] {
        self.words()[1..].as_chunks().0
    }

    pub fn is_shared(&self) -> bool {
        matches!(self.words, Words::Shared(_))
    }

    pub fn set_clock(&self, running: Duration) {
        self.clock.store(running.as_millis() as u64 + 1, Relaxed);
    }

    /// Puts a callback on the board. One with no request, such as `start()`, gets no strike.
    pub fn post(self: &Arc<Self>, request: Option<Fingerprint>) -> Option<Post> {
        let at = self
            .slots()
            .iter()
            .position(|slot| slot[0].load(Relaxed) == FREE)?;
        self.used.fetch_max(at + 1, Relaxed);
        let [first, second] = request.map_or([0, 0], Into::into);
        self.slots()[at][1].store(first, Relaxed);
        self.slots()[at][2].store(second, Relaxed);
        let post = Post {
            board: self.clone(),
            at,
        };
        post.touch();
        Some(post)
    }

    /// Each running callback, as a mark that stays while it does, and how long it has been silent.
    pub fn running(&self) -> impl Iterator<Item = (u64, Duration)> {
        let used = &self.slots()[..self.used.load(Relaxed)];
        used.iter()
            .filter_map(|slot| Some((slot[1].load(Relaxed), self.silence(&slot[0])?)))
    }

    /// Whether the callback of any request is running. `start()` has none.
    pub fn has_requests(&self) -> bool {
        self.running().any(|(mark, _)| mark != 0)
    }

    fn silence(&self, last_output: &AtomicU64) -> Option<Duration> {
        let last =
            Some(last_output.load(Relaxed)).filter(|last| !matches!(*last, FREE | PAUSED))?;
        Some(Duration::from_millis(
            self.clock.load(Relaxed).saturating_sub(last),
        ))
    }

    /// Ends the process. Python's fault handler then prints where the callback was.
    pub fn die(&self, of: Overrun) -> ! {
        self.words()[0].store(of as u64, Relaxed);
        let _ = nix::sys::resource::setrlimit(nix::sys::resource::Resource::RLIMIT_CORE, 0, 0);
        std::process::abort()
    }
}

/// A callback's place on the board, until this is dropped.
pub struct Post {
    board: Arc<Board>,
    at: usize,
}

impl Post {
    fn last_output(&self) -> &AtomicU64 {
        &self.board.slots()[self.at][0]
    }

    pub fn touch(&self) {
        self.last_output()
            .store(self.board.clock.load(Relaxed), Relaxed);
    }

    /// It is waiting for the crawl, until the next `touch`.
    pub fn pause(&self) {
        self.last_output().store(PAUSED, Relaxed);
    }

    pub fn silence(&self) -> Duration {
        self.board.silence(self.last_output()).unwrap_or_default()
    }
}

impl Drop for Post {
    fn drop(&mut self) {
        self.last_output().store(FREE, Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_requests_that_were_running_get_a_strike() {
        let shared = SharedBoard::new().unwrap();
        let board = Board::new(Some(&shared.descriptor().try_clone_to_owned().unwrap())).unwrap();
        let post = |name: &str| board.post(Some(Fingerprint::of(name.as_bytes()))).unwrap();
        let (ended, paused, _running, _start) = (post("a"), post("b"), post("c"), board.post(None));
        drop(ended);
        paused.pause();
        let weights = ["was killed by SIGSEGV", "was killed by SIGKILL"].map(|how| {
            let (_, strikes) = shared.inquest(how, "");
            assert_eq!(strikes.len(), 1);
            assert_eq!(strikes[0].request, Fingerprint::of(b"c"));
            OUT / strikes[0].weight
        });
        assert_eq!(weights, [2, 4]);
    }
}
