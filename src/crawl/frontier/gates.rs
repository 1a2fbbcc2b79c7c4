//! The requests that wait for a turn of their own URL's, apart from their site's queue.

use std::collections::VecDeque;

use foldhash::HashMap;
use tokio::time::Instant;

use super::{Frontier, Ticket};
use crate::model::Fingerprint;

#[derive(Default)]
pub struct Gates {
    waiting: HashMap<Fingerprint, VecDeque<Ticket>>,
    pub len: usize,
}

impl Frontier {
    /// Tells whether it is the only one there.
    pub fn wait_at_gate(&mut self, url: Fingerprint, ticket: Ticket) -> bool {
        let waiting = self.gates.waiting.entry(url).or_default();
        waiting.push_back(ticket);
        self.gates.len += 1;
        waiting.len() == 1
    }

    pub fn first_at_gate(&self, url: Fingerprint) -> Option<&Ticket> {
        self.gates.waiting.get(&url)?.front()
    }

    /// Puts the first back at the head of its site's queue, and gives its id.
    pub fn open_gate(&mut self, url: Fingerprint, now: Instant) -> Option<u64> {
        let waiting = self.gates.waiting.get_mut(&url)?;
        let mut ticket = waiting.pop_front()?;
        if waiting.is_empty() {
            self.gates.waiting.remove(&url);
        }
        self.gates.len -= 1;
        // It came here on its way out, after any middlewares.
        ticket.steered = true;
        let id = ticket.id;
        self.push(ticket, now);
        Some(id)
    }
}
