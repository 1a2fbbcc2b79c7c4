//! The time that is stored and compared: on PostgreSQL the server's, whatever this machine's is.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use jiff::Timestamp;

use super::jobs::time_of;
use super::{Result, Store};

/// A reading that took longer to arrive is worse than the one we have.
const SLOWEST_READING: Duration = Duration::from_millis(500);

/// What the server's clock showed, and when we had that. So ours is never ahead of it.
static READING: Mutex<Option<(i64, Instant)>> = Mutex::new(None);

macro_rules! server_time {
    () => {
        "SELECT CAST(EXTRACT(EPOCH FROM clock_timestamp()) * 1000 AS BIGINT) AS now"
    };
}

pub(super) use server_time;

/// In milliseconds since 1970.
pub fn now() -> i64 {
    match *READING.lock().expect("no holder panics") {
        Some((time, read)) => time + read.elapsed().as_millis() as i64,
        None => Timestamp::now().as_millisecond(),
    }
}

pub fn clock() -> Timestamp {
    time_of(now())
}

/// What our clock shows when this machine's shows `time`.
pub(super) fn of_machine(time: Timestamp) -> Timestamp {
    match now() - Timestamp::now().as_millisecond() {
        // No more than the error of a reading.
        -1000..=1000 => time,
        lead => time_of(time.as_millisecond() + lead),
    }
}

/// Takes the server's answer to a question that was `asked` then.
pub(super) fn set(time: i64, asked: Instant) {
    let mut reading = READING.lock().expect("no holder panics");
    if reading.is_none() || asked.elapsed() < SLOWEST_READING {
        *reading = Some((time, Instant::now()));
    }
}

impl Store {
    /// From here on the process goes by this database's clock.
    pub async fn set_clock(&self) -> Result<()> {
        if self.is_shared() {
            let asked = Instant::now();
            let time = sqlx::query_scalar(server_time!()).fetch_one(&self.readers);
            set(time.await?, asked);
        }
        Ok(())
    }
}
