//! Decides whether a process is to work on two threads at once.
//!
//! Two threads cost wake-ups, so they are tried only when one is never idle, and kept only while
//! they get well over one core. A failed try is made again later, each time after a longer wait.

use std::time::{Duration, Instant};

use nix::time::{ClockId, clock_gettime};

/// Long beside the kernel's tick, by which it counts the time of the other thread.
const WINDOW: Duration = Duration::from_millis(40);
/// In cores.
const SATURATED: f64 = 0.85;
const WORTHWHILE: f64 = 1.1;
const LONGEST_REST: u32 = 128;

pub struct Cores {
    /// The start of this window, and the CPU time that had been used by then.
    since: (Instant, Duration),
    /// Read when first needed, since that takes several files.
    has_second: Option<bool>,
    choice: Choice,
}

#[derive(Default)]
struct Choice {
    is_split: bool,
    /// The busy windows to let pass before the next try, and how many the last failure cost.
    rest: u32,
    last_rest: u32,
}

impl Cores {
    pub fn new() -> Cores {
        Cores {
            since: (Instant::now(), cpu_time()),
            has_second: None,
            choice: Choice::default(),
        }
    }

    /// Whether to use two threads for the next turn.
    pub fn split(&mut self) -> bool {
        let passed = self.since.0.elapsed();
        if passed >= WINDOW && self.has_second != Some(false) {
            let before = std::mem::replace(&mut self.since, (Instant::now(), cpu_time()));
            let used = self.since.1.saturating_sub(before.1);
            self.choice.observe(used.div_duration_f64(passed));
        }
        let count = || std::thread::available_parallelism().is_ok_and(|cores| cores.get() > 1);
        self.choice.is_split && *self.has_second.get_or_insert_with(count)
    }
}

impl Choice {
    /// Takes the cores that were used in one window.
    fn observe(&mut self, cores: f64) {
        match self.is_split {
            true if cores >= WORTHWHILE => self.last_rest = 0,
            true => {
                (self.is_split, self.rest) = (false, self.last_rest);
                self.last_rest = (2 * self.last_rest + 1).min(LONGEST_REST);
            }
            false if cores < SATURATED => {}
            false if self.rest > 0 => self.rest -= 1,
            false => self.is_split = true,
        }
    }
}

fn cpu_time() -> Duration {
    let time = clock_gettime(ClockId::CLOCK_PROCESS_CPUTIME_ID);
    time.expect("Linux has this clock").into()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// In how many of 1,000 windows there are two threads, given the cores used by one and by two.
    fn windows_split(one: f64, two: f64) -> usize {
        let mut choice = Choice::default();
        let mut next = || {
            choice.observe(if choice.is_split { two } else { one });
            choice.is_split
        };
        (0..1000).filter(|_| next()).count()
    }

    #[test]
    fn a_second_thread_works_only_where_it_gains() {
        assert_eq!(windows_split(0.5, 1.5), 0);
        assert_eq!(windows_split(1.0, 1.5), 1000);
        assert!((5..20).contains(&windows_split(1.0, 1.0)));
    }
}
