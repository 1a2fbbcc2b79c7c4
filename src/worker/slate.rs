//! Memory that a realtime worker shares with the daemon.
//!
//! The worker notes here what its main thread is doing and which calls have sent more than GETs.
//! That costs a call no message, and the daemon can read it when the worker is stuck or dead.

use std::hash::BuildHasher;
use std::io;
use std::os::fd::OwnedFd;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::Duration;

use nix::time::{ClockId, clock_gettime};

use crate::system::SharedWords;

/// More than the calls that can be in progress, so that a free one is soon found.
const SEATS: usize = 2048;

/// Set in a seat once its call has sent a request that is not a GET, or output to its caller.
const COMMITTED: u64 = 1 << 63;
/// Set in `TASK` for an import.
const LOADING: u64 = 1 << 63;

// The words, which are all zeros for an idle worker with no calls.
/// Pieces of work that wait for the main thread or are under way on it.
const OWED: usize = 0;
/// When it last began or ended one, or was given one while idle.
const MOVED: usize = 1;
const TASK: usize = 2;
/// From here on, the number of each call that the daemon waits for.
const FIRST_SEAT: usize = 3;

/// What the main thread is doing.
#[derive(Clone, Copy, PartialEq)]
pub enum Task {
    /// Nothing of a call's. If it is held up, another thread has the interpreter.
    Unknown,
    Call(u64),
    /// Importing a file, known by its hash.
    Loading(u64),
}

impl Task {
    pub fn loading(file: &Path) -> Task {
        Task::Loading(foldhash::fast::FixedState::default().hash_one(file) & !LOADING)
    }
}

pub struct Slate(SharedWords<{ FIRST_SEAT + SEATS }>);

impl Slate {
    /// A slate, and the descriptor from which the worker opens it.
    pub fn new() -> io::Result<(Slate, OwnedFd)> {
        SharedWords::new("netweir-slate").map(|(words, file)| (Slate(words), file))
    }

    pub fn open(file: &OwnedFd) -> io::Result<Slate> {
        SharedWords::open(file).map(Slate)
    }

    fn seat_of(&self, call: u64) -> &AtomicU64 {
        &self.0[FIRST_SEAT + call as usize % SEATS]
    }

    /// Takes the seat for this number, which is not 0, unless another call has it.
    pub fn seat(&self, call: u64) -> bool {
        let seat = self.seat_of(call);
        seat.compare_exchange(0, call, SeqCst, SeqCst).is_ok()
    }

    /// Frees the seat, and tells whether the call was committed.
    pub fn unseat(&self, call: u64) -> bool {
        self.seat_of(call).swap(0, SeqCst) == call | COMMITTED
    }

    /// Whether the call has sent only GETs. If so it will send nothing else, and can run again.
    pub fn recall(&self, call: u64) -> bool {
        // The seat stays taken, by a number that no call has, until `unseat`.
        let seat = self.seat_of(call);
        (seat.compare_exchange(call, COMMITTED, SeqCst, SeqCst)).is_ok()
    }

    /// Whether the call may send a request that is not a GET. If so it cannot be recalled.
    pub fn commit(&self, call: u64) -> bool {
        let committed = call | COMMITTED;
        let before = (self.seat_of(call)).compare_exchange(call, committed, SeqCst, SeqCst);
        before.is_ok() || before == Err(committed)
    }

    pub fn owe(&self) {
        // First, so that the daemon never sees new work beside an old time.
        if self.0[OWED].load(SeqCst) == 0 {
            self.0[MOVED].store(now(), SeqCst);
        }
        self.0[OWED].fetch_add(1, SeqCst);
    }

    pub fn begin(&self, task: Task) {
        self.0[MOVED].store(now(), SeqCst);
        let task = match task {
            Task::Unknown => 0,
            Task::Call(call) => call,
            Task::Loading(hash) => hash | LOADING,
        };
        self.0[TASK].store(task, SeqCst);
    }

    pub fn end(&self) {
        self.begin(Task::Unknown);
        self.0[OWED].fetch_sub(1, SeqCst);
    }

    pub fn task(&self) -> Task {
        match self.0[TASK].load(SeqCst) {
            0 => Task::Unknown,
            task if task & LOADING == 0 => Task::Call(task),
            task => Task::Loading(task & !LOADING),
        }
    }

    /// What the main thread is at, and for how long it has got no further. `None` if it is idle.
    pub fn busy(&self) -> Option<(Task, Duration)> {
        (self.0[OWED].load(SeqCst) > 0).then(|| {
            let task = self.task();
            let moved = self.0[MOVED].load(SeqCst);
            (task, Duration::from_nanos(now().saturating_sub(moved)))
        })
    }
}

/// Unlike an `Instant`, it means the same in both processes.
fn now() -> u64 {
    let time = clock_gettime(ClockId::CLOCK_MONOTONIC).expect("Linux has this clock");
    Duration::from(time).as_nanos() as u64
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_call_is_either_recalled_or_committed_and_never_both() {
        let (daemon, file) = Slate::new().unwrap();
        let worker = Slate::open(&file).unwrap();
        assert!(daemon.seat(1) && daemon.seat(2));
        assert!(worker.commit(1) && worker.commit(1) && !daemon.recall(1));
        assert!(daemon.recall(2) && !worker.commit(2));

        let next = 1 + SEATS as u64;
        assert!(!daemon.seat(next));
        assert!(daemon.unseat(1) && !daemon.unseat(2));
        assert!(daemon.seat(next) && !worker.commit(1) && daemon.recall(next));
    }
}
