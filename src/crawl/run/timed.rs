//! Takes timed requests in, queues them when they are due, and gives up a job's worker in between.

use std::borrow::Cow;
use std::time::Duration;

use tokio::time::Instant;

use super::Run;
use super::reread::unreadable;
use crate::crawl::Reason;
use crate::crawl::agenda::{Appointment, Micros, micros, wall_clock};
use crate::crawl::journal::{Entry, encode};
use crate::model::{Fingerprint, Level, Request, Stored, Timing};

/// Batches and replies get their turn after this many have been queued.
const MOST_AT_ONCE: usize = 2_000;
/// A job keeps its worker through a wait shorter than this.
const SHORTEST_PARKING: Duration = Duration::from_secs(3);
/// A job comes back this long before it is due, and twice what it took to start.
const LEAST_LEAD: Duration = Duration::from_millis(300);
const READING_ONE_BACK: Duration = Duration::from_micros(8);

#[derive(Default)]
pub struct Parking {
    /// Whether its owner would start the crawl again.
    pub is_possible: bool,
    /// What this attempt took to be ready.
    pub start_up: Duration,
    /// When the next one is to start.
    pub until: Option<Micros>,
}

fn key_of(identity: &impl serde::Serialize) -> Fingerprint {
    let mut bytes = Vec::new();
    encode(&mut bytes, identity);
    Fingerprint::of(&bytes)
}

pub fn key_of_periodic(request: &Request) -> Fingerprint {
    key_of(&request.fingerprint())
}

impl Run {
    /// Keeps a request until it is due. Only one that is still waiting makes it a duplicate.
    pub(super) fn appoint(&mut self, mut request: Request, timing: Timing, is_in_round: bool) {
        let (now, period) = (wall_clock(), timing.period.map(micros));
        let (at, later) = (timing.at.map(micros), timing.later.map_or(0, micros));
        let key = match period {
            Some(_) => key_of_periodic(&request),
            None if request.details().dont_filter => key_of(&(now, fastrand::u64(..))),
            None => key_of(&(request.fingerprint(), at, later)),
        };
        let (due, has_fired) = match (self.agenda.get(key), period) {
            (None, _) => (at.unwrap_or(now + later), false),
            (Some(_), None) => return self.context.stats().duplicates += 1,
            // Stated again, it keeps its place in time and goes on with the new period.
            (Some(old), Some(period)) => match at.filter(|at| *at > now) {
                Some(at) => (at, false),
                None => (old.due_with(period), old.has_fired),
            },
        };
        let history = request.history_mut();
        (history.was_due, history.is_poll) = (true, true);
        let carried = &mut request.details_mut().carried;
        let (live, unstorable) = match carried.stored.clone() {
            Stored::Pickle(_) => (None, None),
            Stored::Impossible(why) => {
                (carried.live.take(), Some(format!("{}: {why}", request.url)))
            }
            _ => (carried.live.take(), None),
        };
        let mut encoded = Vec::with_capacity(256);
        encode(&mut encoded, &request);
        self.put_in_agenda(Appointment {
            key,
            due,
            period,
            has_fired,
            starts_round: is_in_round || period.is_some(),
            request: encoded.into(),
            unstorable: unstorable.map(Into::into),
            live,
        });
    }

    pub(super) fn put_in_agenda(&mut self, appointment: Appointment) {
        (self.report).note(&Entry::Appointed(Cow::Borrowed(&appointment)));
        self.agenda.put(appointment);
    }

    fn may_fire(&self) -> bool {
        self.stopping.is_none() && !self.is_replaying() && !self.restating.is_under_way
    }

    pub(super) fn queue_what_is_due(&mut self, now: Instant) {
        if self.agenda.len() == 0 || !self.may_fire() {
            return;
        }
        let time = wall_clock();
        for _ in 0..MOST_AT_ONCE {
            let Some(due) = self.agenda.due(time) else {
                return;
            };
            let mut request: Request = match rmp_serde::from_slice(&due.request) {
                Ok(request) => request,
                Err(cause) => return self.give_up(unreadable(cause)),
            };
            request.details_mut().carried.live = due.live.clone();
            let (key, next) = (due.key, due.next_due(time));
            let round = due.starts_round.then_some(key);
            self.report.note(&Entry::Fired(key, next));
            self.agenda.fired(key, next);
            let fingerprint = round.map(|_| request.fingerprint());
            self.queue(request, fingerprint, round, now);
        }
    }

    pub(super) fn next_due(&self, now: Instant) -> Option<Instant> {
        let due = self.agenda.next_due().filter(|_| self.may_fire())?;
        Some(now + Duration::from_micros(due.saturating_sub(wall_clock())))
    }

    /// For a crawl that has nothing to do but wait: suspends it, if that is worth a new start.
    pub(super) fn park(&mut self, now: Instant) -> Option<()> {
        let lead =
            LEAST_LEAD + 2 * self.parking.start_up + READING_ONE_BACK * self.agenda.len() as u32;
        let due = self.next_due(now)?;
        let wait = self.time_limit.map_or(due, |limit| limit.min(due)) - now;
        if !self.parking.is_possible
            || wait < SHORTEST_PARKING.max(3 * lead)
            || self.agenda.unstorable().is_some()
            || (self.keeps_state() && !self.report.has_stored_state())
        {
            return None;
        }
        let since = wall_clock();
        let until = since + micros(wait - lead);
        self.report.note(&Entry::Parked(since, until));
        self.parking.until = Some(until);
        let seconds = (due - now).as_secs_f64();
        let message =
            format_args!("nothing is due for {seconds:.0} s, so the job gives up its worker");
        self.log(Level::Info, message);
        self.wind_down(Reason::Suspended);
        Some(())
    }

    /// Counts the time that the job was parked for as running, so that `max_time` ends a poll.
    pub(super) fn count_parking(&mut self, since: Micros, until: Micros) {
        let waited = Duration::from_micros(until.min(wall_clock()).saturating_sub(since));
        if !waited.is_zero() {
            self.report.note(&Entry::Parked(0, 0));
            self.report.elapsed_before += waited;
            self.time_limit =
                (self.time_limit).map(|limit| limit.checked_sub(waited).unwrap_or(self.began));
        }
    }
}
