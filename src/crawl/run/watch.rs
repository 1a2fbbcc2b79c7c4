//! Guards a crawl against callbacks that crash, hang or eat memory.
//!
//! A supervised worker ends itself and leaves the blame to the daemon, which is the only way out of
//! C code. A command has nobody to start it again, so it raises an exception in the callback.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use tokio::time::Instant;

use super::Run;
use super::login::LOGIN;
use crate::crawl::board::{Board, OUT, Overrun, Post, Strike};
use crate::crawl::journal::START;
use crate::crawl::{Cause, Reason};
use crate::model::{Failure, FailureKind, Fingerprint};

/// Past `callback_timeout`, the time that the event loop has to cancel a coroutine, and then the
/// time between two exceptions raised in a command's callback.
const GRACE: Duration = Duration::from_secs(1);
const MOST_BREAK_INS: u32 = 3;
const MEMORY_CHECK: Duration = Duration::from_millis(40);

type Call = Box<dyn FnOnce(Option<Post>) + Send>;

pub struct Watch {
    /// A call with a deadline has that instead.
    board: Option<Arc<Board>>,
    /// Each request's last strike, with the weight of them all.
    strikes: HashMap<Fingerprint, Strike>,
    /// With any strikes, calls wait here: for their request to be in the journal, so that it is the
    /// same one after another crash, and for a suspect to be alone.
    waiting: VecDeque<(u64, Option<Fingerprint>, Call)>,
    /// The ids of the calls let through and not ended, and whether one is a suspect's.
    through: Vec<u64>,
    suspect_runs: bool,
    /// Calls wait too while a batch does, up to this time, for those under way to end.
    pub holding: Option<Instant>,
    one_has_ended: bool,
    next_look: Instant,
    /// The memory in use when each running callback was first seen.
    memory_before: HashMap<u64, u64>,
    over_memory_since: Option<Instant>,
    break_ins: u32,
    last_break_in: Option<Instant>,
}

impl Watch {
    pub fn new(board: Option<Arc<Board>>, all: Vec<Strike>, now: Instant) -> Watch {
        let mut watch = Watch {
            board,
            strikes: HashMap::default(),
            waiting: VecDeque::new(),
            through: Vec::new(),
            suspect_runs: false,
            holding: None,
            one_has_ended: false,
            next_look: now,
            memory_before: HashMap::default(),
            over_memory_since: None,
            break_ins: 0,
            last_break_in: None,
        };
        watch.add_strikes(all);
        watch
    }

    pub fn add_strikes(&mut self, strikes: Vec<Strike>) {
        for mut strike in strikes {
            strike.weight += (self.strikes.get(&strike.request)).map_or(0, |last| last.weight);
            self.strikes.insert(strike.request, strike);
        }
    }

    pub fn strikes(&self) -> Vec<Strike> {
        self.strikes.values().cloned().collect()
    }

    /// The failure of a request that has killed its worker too often to be tried again.
    pub fn doom(&self, id: u64) -> Option<Failure> {
        let strikes = Some(&self.strikes).filter(|strikes| !strikes.is_empty())?;
        let last = strikes
            .get(&self.mark(id)?)
            .filter(|last| last.weight >= OUT)?;
        let message = format!(
            "the page was skipped: each time it was read, the worker {}",
            last.how
        );
        let traceback = Some(last.last_words.clone()).filter(|words| !words.is_empty());
        Some(Failure {
            traceback,
            ..Failure::new(FailureKind::Crash, message)
        })
    }

    /// Whether the request has strikes, and may yet be tried.
    pub fn suspects(&self, id: u64) -> bool {
        let last = self.mark(id).and_then(|mark| self.strikes.get(&mark));
        last.is_some_and(|last| last.weight < OUT)
    }

    /// What a strike against the request would be filed under, if there can be one. It goes by the
    /// id, since a redirect or a middleware may give the request another URL in each attempt.
    pub fn mark(&self, id: u64) -> Option<Fingerprint> {
        (self.board.is_some() && id != LOGIN).then(|| Fingerprint::from([id, 0]))
    }

    /// The board, unless a batch has waited long enough for it to clear.
    pub fn board_to_wait_for(&self) -> Option<Arc<Board>> {
        let is_patient = self.holding.is_none_or(|until| Instant::now() < until);
        self.board.clone().filter(|_| is_patient)
    }

    /// Whether a batch is waiting, and a call has ended since this was last asked.
    pub fn may_be_at_rest(&mut self) -> bool {
        std::mem::take(&mut self.one_has_ended) && self.holding.is_some()
    }

    pub fn ended(&mut self, id: u64) {
        self.one_has_ended = true;
        self.through.retain(|other| *other != id);
        self.suspect_runs &= !self.through.is_empty();
    }

    pub fn suspect_runs(&self) -> bool {
        self.suspect_runs
    }
}

impl Run {
    /// Has the main thread run the spider's code for a request, with a place on the board.
    pub(super) fn call(
        &mut self,
        id: u64,
        mark: Option<Fingerprint>,
        call: impl FnOnce(Option<Post>) + Send + 'static,
    ) {
        if (self.watch.strikes.is_empty() && self.watch.holding.is_none()) || mark.is_none() {
            self.post(mark, call);
        } else {
            self.watch.waiting.push_back((id, mark, Box::new(call)));
        }
    }

    fn post(&self, mark: Option<Fingerprint>, call: impl FnOnce(Option<Post>) + Send + 'static) {
        let board = self.watch.board.clone();
        self.engine
            .post(move || call(board.and_then(|board| board.post(mark))));
    }

    /// Lets through the calls that may go. Tells whether the next one waits for a batch.
    pub(super) fn release_calls(&mut self) -> bool {
        if self.watch.holding.is_some() && self.stopping.is_none() {
            return false;
        }
        while let Some(&(id, mark, _)) = self.watch.waiting.front() {
            let is_suspect = mark.is_some_and(|mark| self.watch.strikes.contains_key(&mark));
            if self.watch.suspect_runs || (is_suspect && !self.watch.through.is_empty()) {
                break;
            }
            if !self.watch.strikes.is_empty() && id > self.report.last_sent_id && id != START {
                return true;
            }
            self.watch.suspect_runs = is_suspect;
            self.watch.through.push(id);
            if let Some((_, _, call)) = self.watch.waiting.pop_front() {
                self.post(mark, call);
            }
        }
        false
    }

    /// Looks at the running callbacks, and gives the time to look again if that is before a tick.
    pub(super) fn look(&mut self, now: Instant, tick: bool) -> Option<Instant> {
        let board = self
            .watch
            .board
            .clone()
            .filter(|_| tick || self.settings.max_memory.is_some())?;
        if tick || now >= self.watch.next_look {
            self.watch.next_look = now + MEMORY_CHECK;
            board.set_clock(now - self.began);
            let limit = self.settings.callback_timeout + GRACE;
            if board.running().any(|(_, silence)| silence > limit) {
                self.overrun(&board, Overrun::Time, now);
            } else if !self.check_memory(&board, now) {
                self.watch.break_ins = 0;
            }
        }
        self.settings.max_memory.map(|_| self.watch.next_look)
    }

    /// One callback that takes a good part of the limit is a bad page. Anything slower is a leak or
    /// a crawl that is too big, and stops it. Tells whether memory is over the limit.
    fn check_memory(&mut self, board: &Board, now: Instant) -> bool {
        let Some(most) = self.settings.max_memory else {
            return false;
        };
        let used = resident_mib();
        let before = std::mem::take(&mut self.watch.memory_before);
        let marks = board
            .running()
            .map(|(mark, _)| (mark, *before.get(&mark).unwrap_or(&used)));
        self.watch.memory_before = marks.collect();
        if used < most {
            self.watch.over_memory_since = None;
            return false;
        }
        let since = *self.watch.over_memory_since.get_or_insert(now);
        let mut lasting = self
            .watch
            .memory_before
            .iter()
            .filter(|(mark, _)| before.contains_key(mark));
        if lasting
            .clone()
            .any(|(_, before)| used.saturating_sub(*before) >= most / 4)
        {
            self.overrun(board, Overrun::Memory, now);
        } else if since < now && (lasting.next().is_none() || now - since > GRACE) {
            self.stop(Reason::MaxMemory);
        }
        true
    }

    fn overrun(&mut self, board: &Board, of: Overrun, now: Instant) {
        if board.is_shared() {
            board.die(of);
        }
        if self
            .watch
            .last_break_in
            .is_some_and(|last| now - last < GRACE)
        {
            return;
        }
        self.watch.last_break_in = Some(now);
        self.watch.break_ins += 1;
        if self.watch.break_ins <= MOST_BREAK_INS {
            return self.engine.0.host.break_in(of);
        }
        let limit = if of == Overrun::Time {
            "callback_timeout"
        } else {
            "max_memory"
        };
        self.blame(
            Cause::Spider,
            format!("a callback went past {limit} and could not be interrupted"),
        );
        self.stop(Reason::Stuck);
        self.closing = None;
    }
}

pub fn resident_mib() -> u64 {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let line = status.lines().find_map(|line| line.strip_prefix("VmRSS:"));
    let kib = line.and_then(|line| line.split_whitespace().next()?.parse::<u64>().ok());
    kib.unwrap_or_default() / 1024
}
