//! The requests that wait for one site at one priority, in order.
//!
//! A crawl can have millions waiting, nearly all plain GETs that differ from the one before only in
//! the end of their URL. Those are kept as that difference, and made whole when they come first.

use std::collections::VecDeque;
use std::sync::Arc;

use url::Url;

use super::frontier::Ticket;
use super::journal::encode;
use crate::model::{Callback, Request};

/// A pack takes no more once it has this many bytes, so that it is freed soon after it is used.
const PACK_BYTES: usize = 16_000;
/// Packing costs a second parse of the URL, which a short queue is spared.
const UNPACKED: usize = 8;

#[derive(Default)]
pub struct Lane {
    /// Each ticket, and those packed behind it.
    runs: VecDeque<(Ticket, Option<Box<Pack>>)>,
    len: usize,
    /// How many of the first runs are single tickets that go before those pushed to the back.
    early: usize,
}

struct Pack {
    /// For each ticket: its id, whether it takes the next of `changes`, how much of its URL is the
    /// previous one's, and the rest.
    bytes: Vec<u8>,
    read: usize,
    changes: VecDeque<Origin>,
    /// Those of the last ticket.
    url: String,
    origin: Origin,
}

/// What the requests from one page have in common.
#[derive(Clone)]
struct Origin {
    callback: Callback,
    depth: u32,
    referer: Option<Arc<Url>>,
}

impl Origin {
    fn of(request: &Request) -> Origin {
        Origin {
            callback: request.callback.clone(),
            depth: request.depth,
            referer: request.referer.clone(),
        }
    }

    fn fits(&self, request: &Request) -> bool {
        (self.depth, &self.callback, &self.referer)
            == (request.depth, &request.callback, &request.referer)
    }
}

impl Lane {
    pub fn front(&self) -> Option<&Ticket> {
        self.runs.front().map(|run| &run.0)
    }

    pub fn push_front(&mut self, ticket: Ticket) {
        self.len += 1;
        self.early += 1;
        self.runs.push_front((ticket, None));
    }

    /// Behind others of its kind, and before the rest.
    pub fn push_early(&mut self, ticket: Ticket) {
        self.len += 1;
        self.runs.insert(self.early, (ticket, None));
        self.early += 1;
    }

    pub fn push_back(&mut self, ticket: Ticket) {
        self.len += 1;
        let is_plain = self.runs.len() > self.early
            && ticket.request.details.is_none()
            && ticket.trail.is_none()
            && ticket.retries == 0
            && !ticket.steered;
        match self.runs.back_mut().filter(|_| is_plain) {
            Some((_, Some(pack))) if pack.bytes.len() < PACK_BYTES => pack.push(ticket),
            // Only a host can fail to parse again, and all in a lane have the same.
            Some((before, pack @ None))
                if self.len > UNPACKED && Url::parse(ticket.request.url.as_str()).is_ok() =>
            {
                pack.insert(Pack::behind(before)).push(ticket);
            }
            _ => {
                // Of very many sites, most have one request waiting.
                self.runs.reserve_exact(usize::from(self.runs.is_empty()));
                self.runs.push_back((ticket, None));
            }
        }
    }

    pub fn pop_front(&mut self) -> Option<Ticket> {
        let (first, pack) = self.runs.front_mut()?;
        self.len -= 1;
        self.early = self.early.saturating_sub(1);
        match pack.as_mut().and_then(|pack| pack.pop(first)) {
            Some(next) => Some(std::mem::replace(first, next)),
            None => self.runs.pop_front().map(|run| run.0),
        }
    }
}

impl Pack {
    fn behind(ticket: &Ticket) -> Box<Pack> {
        Box::new(Pack {
            bytes: Vec::new(),
            read: 0,
            changes: VecDeque::new(),
            url: ticket.request.url.as_str().to_owned(),
            origin: Origin::of(&ticket.request),
        })
    }

    fn push(&mut self, Ticket { id, request, .. }: Ticket) {
        let changes = !self.origin.fits(&request);
        if changes {
            self.origin = Origin::of(&request);
            self.changes.push_back(self.origin.clone());
        }
        // A parsed URL is ASCII, so it can be cut anywhere.
        let url = String::from(request.url);
        let pairs = url.bytes().zip(self.url.bytes());
        let shared = pairs.take_while(|(new, old)| new == old).count();
        encode(&mut self.bytes, &(id, changes, shared, &url[shared..]));
        self.url = url;
        if self.bytes.len() >= PACK_BYTES {
            self.bytes.shrink_to_fit();
            self.changes.shrink_to_fit();
        }
    }

    /// The ticket after `before`, which was the last to come out.
    fn pop(&mut self, before: &Ticket) -> Option<Ticket> {
        let mut rest = Some(&self.bytes[self.read..]).filter(|rest| !rest.is_empty())?;
        let (id, changes, shared, tail): (u64, bool, usize, String) =
            rmp_serde::from_read(&mut rest).expect("`push` wrote it");
        self.read = self.bytes.len() - rest.len();
        let changed = changes.then(|| self.changes.pop_front()).flatten();
        let origin = changed.unwrap_or_else(|| Origin::of(&before.request));
        let url = [&before.request.url.as_str()[..shared], &tail].concat();
        let request = Request {
            url: Url::parse(&url).expect("its host has been parsed twice"),
            callback: origin.callback,
            priority: before.request.priority,
            depth: origin.depth,
            referer: origin.referer,
            details: None,
        };
        Some(Ticket::new(id, request))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ticket(id: u64, random: &mut fastrand::Rng) -> Ticket {
        let paths = [
            "",
            "a/b",
            "a/b?c=%20d#e",
            "/x",
            "café",
            "a/./b/../c",
            "%2e%2e",
        ];
        let scheme = ["http://", "https://u:p@"][usize::from(random.u8(..9) == 0)];
        let path = paths[random.usize(..paths.len())];
        let url = format!("{scheme}shop.test/{path}{}", random.u32(..300));
        let mut request = Request::get(url.parse().unwrap());
        request.priority = 3;
        request.depth = u32::from(random.u8(..9) == 0);
        if random.u8(..9) == 0 {
            request.callback = Callback::Method("book".into());
            request.referer = Some(request.url.clone().into());
        }
        if random.u32(..3000) == 0 {
            request.details_mut().dont_filter = true;
        }
        Ticket::new(id, request)
    }

    fn shown(ticket: &Ticket) -> Vec<u8> {
        let mut bytes = Vec::new();
        encode(&mut bytes, &(ticket.id, &ticket.request));
        bytes
    }

    #[test]
    fn tickets_come_out_as_a_plain_queue_would_give_them() {
        let mut random = fastrand::Rng::with_seed(7);
        let (mut lane, mut plain) = (Lane::default(), VecDeque::new());
        for id in 0..60_000 {
            let (next, filling) = (ticket(id, &mut random), id % 20_000 < 8_000);
            match random.u8(..100) {
                0 => {
                    plain.push_front(shown(&next));
                    lane.push_front(next);
                }
                roll if (roll < 80) == filling => {
                    plain.push_back(shown(&next));
                    lane.push_back(next);
                }
                _ => assert_eq!(lane.pop_front().as_ref().map(shown), plain.pop_front()),
            }
            assert_eq!(lane.front().map(shown).as_ref(), plain.front());
        }
    }

    #[test]
    fn a_waiting_plain_request_takes_a_few_bytes() {
        let mut lane = Lane::default();
        for id in 0..50_000 {
            let url = format!("https://shop.test/catalogue/products/number-{id}.html");
            lane.push_back(Ticket::new(id, Request::get(url.parse().unwrap())));
        }
        let packs = lane.runs.iter().filter_map(|run| run.1.as_ref());
        let packed: usize = packs.map(|pack| pack.bytes.capacity()).sum();
        assert!(packed + lane.runs.len() * 1000 < 50_000 * 20);
    }
}
