//! The timed requests that are not due yet, and the rounds that periodic ones have set going.
//!
//! A round is one firing and all that it leads to. It has a duplicate filter of its own, which goes
//! when its last request is finished. The next firing waits for that, so rounds never pile up.

mod packer;

use std::any::Any;
use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use foldhash::{HashMap, HashSet};
use serde::{Deserialize, Serialize};

use self::packer::Packer;
use super::journal::{Entry, encode};
use crate::model::Fingerprint;

/// Microseconds since 1970.
pub type Micros = u64;

/// When an appointment is due, and its number.
type Place = (Micros, u64);

/// The place in time of a firing that waits for the round before it.
const AFTER_ITS_ROUND: Micros = Micros::MAX;

pub fn micros(time: Duration) -> Micros {
    time.as_micros() as Micros
}

pub fn wall_clock() -> Micros {
    micros(SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default())
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Appointment {
    /// No two that wait have the same. A periodic request's names its round too.
    pub key: Fingerprint,
    pub due: Micros,
    pub period: Option<Micros>,
    pub has_fired: bool,
    /// Whether it starts a round: it is periodic, or was made in one.
    pub starts_round: bool,
    /// Encoded.
    pub request: Bytes,
    /// Why `request` does not say all.
    pub unstorable: Option<Box<str>>,
    /// The spider's objects, where `request` lacks them.
    #[serde(skip)]
    pub live: Option<Arc<dyn Any + Send + Sync>>,
}

impl Appointment {
    /// When it is due after firing at `now`. Periods that were missed are not made up.
    pub fn next_due(&self, now: Micros) -> Option<Micros> {
        let period = self.period?;
        let in_step = self.due + period;
        Some(if in_step > now { in_step } else { now + period })
    }

    /// When it would be due with another period.
    pub fn due_with(&self, period: Micros) -> Micros {
        let before = self.period.filter(|_| self.has_fired);
        before.map_or(self.due, |before| self.due - before + period)
    }
}

#[derive(Default)]
struct Round {
    seen: HashSet<Fingerprint>,
    open: usize,
}

#[derive(Default)]
pub struct Agenda {
    /// Each appointment, encoded and packed. Equals keep the order in which they came.
    by_time: BTreeMap<Place, Box<[u8]>>,
    places: HashMap<Fingerprint, Place>,
    packer: Packer,
    live: HashMap<Fingerprint, Arc<dyn Any + Send + Sync>>,
    numbered: u64,
    request_bytes: usize,
    unstorable: BTreeMap<Place, Box<str>>,
    rounds: HashMap<Fingerprint, Round>,
    /// By the id of each unfinished request that is in one.
    round_of: HashMap<u64, Fingerprint>,
}

impl Agenda {
    pub fn len(&self) -> usize {
        self.places.len()
    }

    pub fn has_been_used(&self) -> bool {
        self.numbered > 0
    }

    pub fn get(&self, key: Fingerprint) -> Option<Appointment> {
        let place = self.places.get(&key)?;
        Some(self.unpack((place, self.by_time.get(place)?)))
    }

    fn unpack(&self, (place, packed): (&Place, &impl AsRef<[u8]>)) -> Appointment {
        let encoded = self.packer.unpack(place.1, packed.as_ref());
        let mut one: Appointment = rmp_serde::from_slice(&encoded).expect("`put_at` wrote it");
        one.live = self.live.get(&one.key).cloned();
        one
    }

    /// Why one of them could not be made again from the journal.
    pub fn unstorable(&self) -> Option<&str> {
        self.unstorable.values().next().map(|why| &**why)
    }

    pub fn next_due(&self) -> Option<Micros> {
        let first = self.by_time.keys().next().map(|place| place.0);
        first.filter(|due| *due != AFTER_ITS_ROUND)
    }

    /// In place of any with the same key.
    pub fn put(&mut self, appointment: Appointment) {
        self.take(appointment.key);
        self.put_at(appointment.due, appointment);
    }

    fn put_at(&mut self, time: Micros, appointment: Appointment) {
        self.numbered += 1;
        let (key, place) = (appointment.key, (time, self.numbered));
        let mut encoded = Vec::with_capacity(appointment.request.len() + 64);
        encode(&mut encoded, &appointment);
        self.request_bytes += appointment.request.len();
        (self.unstorable).extend(appointment.unstorable.map(|why| (place, why)));
        self.live.extend(appointment.live.map(|live| (key, live)));
        self.places.insert(key, place);
        (self.by_time).insert(place, self.packer.pack(place.1, &encoded));
    }

    fn take(&mut self, key: Fingerprint) -> Option<Appointment> {
        let appointment = self.get(key)?;
        let place = self.places.remove(&key)?;
        self.by_time.remove(&place);
        self.unstorable.remove(&place);
        self.live.remove(&key);
        self.request_bytes -= appointment.request.len();
        Some(appointment)
    }

    /// The first that may fire. It stays until `fired` is told.
    pub fn due(&mut self, now: Micros) -> Option<Appointment> {
        loop {
            let first = (self.by_time.first_key_value()).filter(|first| first.0.0 <= now)?;
            let first = self.unpack(first);
            if !self.rounds.contains_key(&first.key) {
                return Some(first);
            }
            let overdue = self.take(first.key)?;
            self.put_at(AFTER_ITS_ROUND, overdue);
        }
    }

    pub fn fired(&mut self, key: Fingerprint, next: Option<Micros>) {
        if let (Some(mut appointment), Some(next)) = (self.take(key), next) {
            (appointment.due, appointment.has_fired) = (next, true);
            self.put(appointment);
        }
    }

    pub fn round_of(&self, id: u64) -> Option<Fingerprint> {
        self.round_of.get(&id).copied()
    }

    pub fn join(&mut self, id: u64, round: Fingerprint) {
        self.round_of.insert(id, round);
        self.rounds.entry(round).or_default().open += 1;
    }

    /// Tells whether the request is new to the round.
    pub fn see(&mut self, round: Fingerprint, request: Fingerprint) -> bool {
        (self.rounds.get_mut(&round)).is_none_or(|round| round.seen.insert(request))
    }

    pub fn finished(&mut self, id: u64) -> Option<()> {
        let key = self.round_of.remove(&id)?;
        let round = self.rounds.get_mut(&key)?;
        round.open -= 1;
        if round.open == 0 {
            self.rounds.remove(&key);
            let next = self.take(key)?;
            self.put(next);
        }
        Some(())
    }

    /// The entries from which a journal would make it again.
    pub fn entries(&self) -> impl Iterator<Item = Entry<'_>> {
        let appointments = self.by_time.iter().map(|one| self.unpack(one));
        let members = self.round_of.iter();
        let seen = self.rounds.iter().flat_map(|(key, round)| {
            (round.seen.iter()).map(move |request| Entry::SeenIn(*key, *request))
        });
        (appointments.map(|one| Entry::Appointed(Cow::Owned(one))))
            .chain(members.map(|(id, round)| Entry::Joined(*id, *round)))
            .chain(seen)
    }

    /// About the size of those entries.
    pub fn size(&self) -> usize {
        let seen: usize = self.rounds.values().map(|round| round.seen.len()).sum();
        self.request_bytes + 50 * (self.len() + self.round_of.len() + seen)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const DAY: Micros = 86_400_000_000;

    fn daily() -> (Agenda, Fingerprint) {
        let (mut agenda, key) = (Agenda::default(), Fingerprint::of(b"daily"));
        agenda.put(Appointment {
            key,
            due: 0,
            period: Some(DAY),
            has_fired: false,
            starts_round: true,
            request: Bytes::new(),
            unstorable: None,
            live: None,
        });
        (agenda, key)
    }

    /// Starts the round of what is due, with `now` as its request's id.
    fn fire(agenda: &mut Agenda, now: Micros) -> bool {
        let Some((key, next)) = agenda.due(now).map(|due| (due.key, due.next_due(now))) else {
            return false;
        };
        agenda.fired(key, next);
        agenda.join(now, key);
        true
    }

    #[test]
    fn a_daily_request_fires_every_day_with_a_new_filter_and_does_not_drift() {
        let ((mut agenda, key), page) = (daily(), Fingerprint::of(b"page"));
        for day in 0..400 {
            let now = day * DAY + 5_000;
            assert!(fire(&mut agenda, now));
            assert!(agenda.see(key, page) && !agenda.see(key, page));
            agenda.finished(now);
            assert_eq!(agenda.next_due(), Some((day + 1) * DAY));
        }
        assert_eq!(agenda.entries().count(), 1);
    }

    #[test]
    fn many_appointments_take_little_room_and_come_back_whole() {
        let (mut agenda, key) = daily();
        let model = agenda.take(key).unwrap();
        let request = |n: u64| format!("https://shop.test/catalogue/{n}{}", "/details".repeat(20));
        for n in 0..5_000u64 {
            agenda.put(Appointment {
                key: Fingerprint::of(&n.to_le_bytes()),
                due: n,
                request: request(n).into(),
                unstorable: (n == 4_000).then(|| "a lambda".into()),
                live: (n % 7 == 0).then(|| Arc::new(n) as _),
                ..model.clone()
            });
        }
        let room: usize = agenda.by_time.values().skip(1_000).map(|it| it.len()).sum();
        assert!(room < 4_000 * 80, "{room}");
        for n in 0..5_000 {
            assert_eq!(agenda.unstorable().is_some(), n <= 4_000);
            let due = agenda.due(n).unwrap();
            assert_eq!((due.due, &due.request[..]), (n, request(n).as_bytes()));
            let live = due.live.map(|live| *live.downcast::<u64>().unwrap());
            assert_eq!(live, (n % 7 == 0).then_some(n));
            agenda.fired(due.key, None);
        }
        assert_eq!((agenda.len(), agenda.live.len(), agenda.size()), (0, 0, 0));
    }

    #[test]
    fn missed_periods_make_one_firing_which_waits_for_the_round_before() {
        let (mut agenda, _) = daily();
        assert!(fire(&mut agenda, 0));
        assert!(!fire(&mut agenda, 9 * DAY));
        assert_eq!((agenda.len(), agenda.next_due()), (1, None));
        agenda.finished(0);
        assert!(fire(&mut agenda, 10 * DAY + 7));
        agenda.finished(10 * DAY + 7);
        assert_eq!(agenda.next_due(), Some(11 * DAY + 7));
    }
}
