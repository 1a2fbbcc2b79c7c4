//! Memory that a realtime worker shares with the daemon.
//!
//! The worker notes here what its main thread is doing and which calls have sent more than GETs.
//! That costs a call no message, and the daemon can read it when the worker is stuck or dead.

use std::fs::File;
use std::hash::BuildHasher;
use std::io;
use std::num::NonZeroUsize;
use std::os::fd::OwnedFd;
use std::path::Path;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::Duration;

use nix::sys::memfd::{MFdFlags, memfd_create};
use nix::sys::mman::{MapFlags, ProtFlags, mmap, munmap};
use nix::time::{ClockId, clock_gettime};

/// More than the calls that can be in progress, so that a free one is soon found.
const SEATS: usize = 2048;
const SIZE: NonZeroUsize = NonZeroUsize::new(size_of::<Cells>()).unwrap();

/// Set in a seat once its call has sent a request that is not a GET, or output to its caller.
const COMMITTED: u64 = 1 << 63;
/// Set in `task` for an import.
const LOADING: u64 = 1 << 63;

/// All zeros is an idle worker with no calls.
#[repr(C)]
struct Cells {
    /// Pieces of work that wait for the main thread or are under way on it.
    owed: AtomicU64,
    /// When it last began or ended one, or was given one while idle.
    moved: AtomicU64,
    task: AtomicU64,
    /// The number of each call that the daemon waits for.
    seats: [AtomicU64; SEATS],
}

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

pub struct Slate(NonNull<Cells>);

// SAFETY: it points only to atomics.
unsafe impl Send for Slate {}
unsafe impl Sync for Slate {}

impl Slate {
    /// A slate, and the descriptor from which the worker opens it.
    pub fn new() -> io::Result<(Slate, OwnedFd)> {
        let file = File::from(memfd_create("netweir-slate", MFdFlags::MFD_CLOEXEC)?);
        file.set_len(SIZE.get() as u64)?;
        let file = file.into();
        Ok((Slate::open(&file)?, file))
    }

    pub fn open(file: &OwnedFd) -> io::Result<Slate> {
        let access = ProtFlags::PROT_READ | ProtFlags::PROT_WRITE;
        // SAFETY: the kernel chooses the address, so nothing is mapped over.
        let memory = unsafe { mmap(None, SIZE, access, MapFlags::MAP_SHARED, file, 0) }?;
        Ok(Slate(memory.cast()))
    }

    fn cells(&self) -> &Cells {
        // SAFETY: the mapping lasts as long as `self`, and any bytes are valid atomics.
        unsafe { self.0.as_ref() }
    }

    fn seat_of(&self, call: u64) -> &AtomicU64 {
        &self.cells().seats[call as usize % SEATS]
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
        let cells = self.cells();
        // First, so that the daemon never sees new work beside an old time.
        if cells.owed.load(SeqCst) == 0 {
            cells.moved.store(now(), SeqCst);
        }
        cells.owed.fetch_add(1, SeqCst);
    }

    pub fn begin(&self, task: Task) {
        self.cells().moved.store(now(), SeqCst);
        let task = match task {
            Task::Unknown => 0,
            Task::Call(call) => call,
            Task::Loading(hash) => hash | LOADING,
        };
        self.cells().task.store(task, SeqCst);
    }

    pub fn end(&self) {
        self.begin(Task::Unknown);
        self.cells().owed.fetch_sub(1, SeqCst);
    }

    pub fn task(&self) -> Task {
        match self.cells().task.load(SeqCst) {
            0 => Task::Unknown,
            task if task & LOADING == 0 => Task::Call(task),
            task => Task::Loading(task & !LOADING),
        }
    }

    /// What the main thread is at, and for how long it has got no further. `None` if it is idle.
    pub fn busy(&self) -> Option<(Task, Duration)> {
        (self.cells().owed.load(SeqCst) > 0).then(|| {
            let task = self.task();
            let moved = self.cells().moved.load(SeqCst);
            (task, Duration::from_nanos(now().saturating_sub(moved)))
        })
    }
}

impl Drop for Slate {
    fn drop(&mut self) {
        // SAFETY: this is the mapping that `open` made, and nothing borrows from it any more.
        let _ = unsafe { munmap(self.0.cast(), SIZE.get()) };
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
