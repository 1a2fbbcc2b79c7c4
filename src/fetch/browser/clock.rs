//! A page's time, which does not run while a stated limit holds its requests back.

use std::sync::Mutex;
use std::time::Duration;

use tokio::time::Instant;

use super::lock;

pub struct Clock(Mutex<State>);

struct State {
    before: Duration,
    since: Instant,
    stops: usize,
}

struct Stop<'a>(&'a Clock);

impl Clock {
    pub(super) fn start() -> Clock {
        Clock(Mutex::new(State {
            before: Duration::ZERO,
            since: Instant::now(),
            stops: 0,
        }))
    }

    pub(super) fn elapsed(&self) -> Duration {
        self.change(0)
    }

    pub async fn stopped_for<T>(&self, wait: impl Future<Output = T>) -> T {
        self.change(1);
        let _stop = Stop(self);
        wait.await
    }

    fn change(&self, stops: isize) -> Duration {
        let (mut state, now) = (lock(&self.0), Instant::now());
        let since = std::mem::replace(&mut state.since, now);
        if state.stops == 0 {
            state.before += now - since;
        }
        state.stops = state.stops.saturating_add_signed(stops);
        state.before
    }
}

impl Drop for Stop<'_> {
    fn drop(&mut self) {
        self.0.change(-1);
    }
}
