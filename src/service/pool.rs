//! The realtime workers of one version of a project, and the choice among them.
//!
//! A stuck worker gets no calls and does not count towards the pool's size, so another is started.
//! The workers that this leaves over go once they are idle.

use std::path::Path;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, Weak};
use std::time::Duration;

use super::line::Line;

/// The most workers beyond the pool's size.
pub const MOST_EXTRA: usize = 16;

const TRIM_EVERY: Duration = Duration::from_secs(3);

pub struct Pool {
    size: AtomicUsize,
    lines: Mutex<Vec<Arc<Line>>>,
    trimming: AtomicBool,
    /// Held while a worker starts, so that calls which arrive together start only one.
    pub growing: tokio::sync::Mutex<()>,
}

pub enum Choice {
    Take(Arc<Line>),
    Grow,
    /// Every worker is stuck, and there may be no more.
    Wait,
}

impl Pool {
    pub fn new(size: usize) -> Arc<Pool> {
        Arc::new(Pool {
            size: size.into(),
            lines: Mutex::default(),
            trimming: AtomicBool::new(false),
            growing: tokio::sync::Mutex::default(),
        })
    }

    fn lines(&self) -> MutexGuard<'_, Vec<Arc<Line>>> {
        let mut lines = self.lines.lock().expect("no holder panics");
        lines.retain(|line| line.is_open());
        lines
    }

    /// For a spider in `file`: an idle worker, else a new one, else the least busy. A call that
    /// should be `alone` may have an extra worker for that.
    pub fn choose(&self, file: &Path, alone: bool) -> Choice {
        let (lines, size) = (self.lines(), self.size.load(Relaxed).max(1));
        let most = size + MOST_EXTRA;
        let wanted = if alone { most } else { size };
        let mut free = 0;
        let best = (lines.iter().filter(|line| !line.is_stuck(file)))
            .take(wanted)
            .inspect(|_| free += 1)
            .map(|line| (line.load(), line))
            .min_by_key(|one| one.0);
        match best {
            Some((0, line)) => Choice::Take(line.clone()),
            _ if free < wanted && lines.len() < most => Choice::Grow,
            Some((_, line)) => Choice::Take(line.clone()),
            None => Choice::Wait,
        }
    }

    pub fn add(self: &Arc<Self>, line: Arc<Line>) {
        self.lines().push(line);
        if self.has_extra() && !self.trimming.swap(true, Relaxed) {
            tokio::spawn(trim(Arc::downgrade(self)));
        }
    }

    /// For a version that is no longer served: each worker leaves after its last call.
    pub fn retire(&self) {
        self.size.store(0, Relaxed);
        self.lines().clear();
    }

    fn has_extra(&self) -> bool {
        self.lines().len() > self.size.load(Relaxed)
    }
}

async fn trim(pool: Weak<Pool>) -> Option<()> {
    loop {
        tokio::time::sleep(TRIM_EVERY).await;
        let pool = pool.upgrade()?;
        let mut wanted = pool.size.load(Relaxed);
        pool.lines().retain(|line| {
            // A stuck one stays until it comes back or is killed, so that it counts to the bound.
            if line.is_stuck(Path::new("")) {
                return true;
            }
            let is_wanted = wanted > 0;
            wanted -= usize::from(is_wanted);
            is_wanted || line.load() > 0
        });
        if !pool.has_extra() {
            pool.trimming.store(false, Relaxed);
            return None;
        }
    }
}
