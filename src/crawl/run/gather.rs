//! Takes what a job's hands send to their lead, and takes back the requests of one that has gone.
//!
//! A hand's outputs count only while their request is lent to it, and it is finished in the same
//! batch as the last of them. That is why no item is stored twice, whichever worker dies.

use tokio::time::Instant;

use super::lead::Lent;
use super::produce::Producer;
use super::{Closing, Run};
use crate::crawl::crew::{Farewell, Letter, Piece, Work, own_counts};
use crate::crawl::frontier::Trail;
use crate::crawl::outlet::Output;
use crate::crawl::{Reason, Strike};
use crate::model::{Fingerprint, Level};

impl Run {
    pub(super) fn take_letter(&mut self, hand: u64, letter: Letter) {
        self.crew.log += &letter.log;
        let is_dismissed = self.crew.is_dismissed();
        self.crew.hands.entry(hand).or_default().is_leaving |= is_dismissed;
        if !letter.body.is_empty() {
            match rmp_serde::from_slice(&letter.body) {
                Ok(work) => self.take_work(hand, work),
                // Its later letters would build on this one.
                Err(cause) => {
                    self.go_alone(&format!("another worker cannot be understood: {cause}"));
                    self.call_in(hand);
                }
            }
        }
        if let Some(strikes) = letter.gone {
            self.take_strikes(strikes);
            self.call_in(hand);
            self.crew.hands.remove(&hand);
        }
    }

    fn take_work(&mut self, hand: u64, work: Work) {
        if self
            .crew
            .hands
            .get(&hand)
            .is_some_and(|seat| seat.heard == 0)
        {
            self.welcome(hand);
        }
        if let Some(seat) = self.crew.hands.get_mut(&hand) {
            (seat.heard, seat.is_due) = (seat.heard + 1, work.farewell.is_none());
            (seat.want, seat.spare) = (work.want, work.spare);
            seat.is_recalled &= work.returned.is_none();
            seat.is_leaving |= work.farewell.is_some();
        }
        let mut stats = self.context.stats();
        for (count, more) in own_counts(&mut stats).into_iter().zip(work.counts) {
            *count += more;
        }
        for (name, merge, change) in work.custom {
            let value = merge.apply(stats.custom.get(&name), change);
            stats.custom.insert(name, value);
        }
        drop(stats);
        // Those of the last session must not meet a login that is under way.
        if let Some(news) = work.cookies.filter(|_| self.is_logged_in()) {
            self.fetcher.take_cookie_news(&news);
            self.crew.tell_cookies(&news, Some(hand));
        }
        for piece in work.pieces {
            if self.takes_results_of(hand, piece.id) {
                self.take_piece(piece);
            }
        }
        for (id, to) in work.hops {
            if self.takes_results_of(hand, id) {
                self.rule_on_hop(hand, id, to);
            }
        }
        for id in work.returned.into_iter().flatten().rev() {
            if self.is_lent_to(hand, id) {
                self.requeue(id);
            }
        }
        if let Some(farewell) = work.farewell {
            self.call_in(hand);
            self.take_farewell(farewell);
        }
    }

    fn is_lent_to(&self, hand: u64, id: u64) -> bool {
        (self.crew.loans.get(&id)).is_some_and(|lent| lent.hand == hand)
    }

    /// After most stops, what the hands have done already is worth keeping: their pipelines have it.
    fn takes_results_of(&self, hand: u64, id: u64) -> bool {
        let is_full = matches!(self.stopped, Some(Reason::MaxItems | Reason::MaxErrors));
        !is_full && self.closing != Some(Closing::UnderWay) && self.is_lent_to(hand, id)
    }

    fn end_loan(&mut self, id: u64) -> Option<Lent> {
        let lent = self.crew.loans.remove(&id)?;
        self.crew.unread -= u64::from(!self.producers.contains_key(&id));
        if let Some(seat) = self.crew.hands.get_mut(&lent.hand) {
            seat.held = seat.held.saturating_sub(1);
        }
        Some(lent)
    }

    fn take_piece(&mut self, piece: Piece) {
        let id = piece.id;
        let Some((url, depth)) = piece.source else {
            self.end_loan(id);
            return self.finished(id, None);
        };
        let producer = self.producers.entry(id).or_insert_with(|| {
            self.crew.unread -= 1;
            Producer {
                source: Some((url.into(), depth)),
                ending: piece.ending,
                ..Producer::start()
            }
        });
        producer.once_bytes += piece.once.iter().map(Output::size).sum::<usize>();
        producer.once.extend(piece.once);
        producer.requests.extend(piece.requests);
        producer.requests_in_a_row = piece.requests_in_a_row;
        let Some(done) = piece.done else {
            return self.commit_so_far(id);
        };
        let trail = self.end_loan(id).and_then(|lent| lent.ticket.trail);
        if let Some(producer) = self.producers.get_mut(&id) {
            producer.trail = trail;
        }
        self.done(id, done);
    }

    /// Shows a redirect to the duplicate filter. The hop stays the request's own, should it come back.
    fn rule_on_hop(&mut self, hand: u64, id: u64, to: Fingerprint) {
        let is_new = self.is_new(self.agenda.round_of(id), to);
        if let Some(seat) = self.crew.hands.get_mut(&hand) {
            seat.orders.hops.push((id, is_new));
        }
        if !is_new {
            self.context.stats().duplicates += 1;
            self.end_loan(id);
            self.finished(id, None);
        } else if let Some(Lent { ticket, .. }) = self.crew.loans.get_mut(&id) {
            let first = || Box::new(Trail::of(&ticket.request));
            ticket.trail.get_or_insert_with(first).own.push(to);
        }
    }

    /// Queues again all that the hand holds.
    fn call_in(&mut self, hand: u64) {
        let held = (self.crew.loans.iter()).filter(|(_, lent)| lent.hand == hand);
        let mut held: Vec<u64> = held.map(|(id, _)| *id).collect();
        held.sort_unstable();
        held.into_iter().rev().for_each(|id| self.requeue(id));
    }

    fn requeue(&mut self, id: u64) {
        let Some(Lent { ticket, parts, .. }) = self.end_loan(id) else {
            return;
        };
        if (self.producers.remove(&id)).is_some_and(|producer| producer.gave_page) {
            self.counted.insert(id);
        }
        if !parts.is_empty() {
            self.past_parts.insert(id, parts);
        }
        if self.watch.suspects(id) && ticket.trail.is_none() {
            self.crew.unread += 1;
            self.crew.suspects.push((Instant::now(), ticket));
        } else {
            self.frontier.push_back_again(ticket, Instant::now());
        }
    }

    fn take_strikes(&mut self, strikes: Vec<Strike>) {
        for seat in self.crew.hands.values_mut() {
            seat.orders.strikes.extend(strikes.iter().cloned());
        }
        self.watch.add_strikes(strikes.clone());
        self.crew.strikes.extend(strikes);
    }

    fn take_farewell(&mut self, farewell: Farewell) {
        if let Some(why) = farewell.unshared {
            self.go_alone(&why);
        }
        if let Some(reason) = farewell.stops {
            self.stop(reason);
        }
        if let Some(error) = farewell.raised {
            self.log(Level::Error, "another worker could not close its pipelines");
            self.stop(Reason::Suspended);
            self.failed_to_close(error);
        }
    }
}
