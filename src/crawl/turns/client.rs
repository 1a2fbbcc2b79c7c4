//! A process's end of its link: asks for turns, and tells what became of them.

use std::cell::Cell;
use std::pin::Pin;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError, Weak};
use std::time::Duration;

use foldhash::HashMap;
use tokio::sync::mpsc::UnboundedSender;
use tokio::time::{Instant, timeout};

use super::{Ask, Call, Keeper, Link, Rests, TurnId, Word};
use crate::crawl::frontier::SiteId;
use crate::crawl::outlet::Event;
use crate::fetch::CONNECTS;
use crate::model::Fingerprint;

/// The least time that a request is given to reach its site over an open connection.
const LEAST_MARGIN: Duration = Duration::from_millis(10);
/// A request that has had no reply for this long has reached its site, if it ever will.
const LONGEST_WAY: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Turns {
    calls: OnceLock<UnboundedSender<Call>>,
    heard: Arc<Mutex<Heard>>,
    numbered: AtomicU64,
}

#[derive(Default)]
struct Heard {
    asks: HashMap<TurnId, (Want, UnboundedSender<Event>)>,
    rests: Rests,
    /// Those of the turns for URLs, and how many were left when the ended ones were cleared out.
    deadlines: HashMap<TurnId, Weak<Mutex<Instant>>>,
    kept: usize,
}

/// What a crawl wants a turn for.
#[derive(Clone, Copy)]
pub struct Want {
    /// The site that is held until there is an answer.
    pub site: Option<SiteId>,
    pub url: Option<Fingerprint>,
}

/// Dropping it gives it back, or spends it if it is in a permit.
pub struct Turn {
    id: TurnId,
    calls: UnboundedSender<Call>,
    pub granted: Instant,
    deadline: Option<Arc<Mutex<Instant>>>,
    is_used: bool,
}

/// The turns of a request that is being sent. Most have none.
#[derive(Default)]
pub struct Permit {
    turns: Vec<Turn>,
    /// How long the turns are kept if the request needs no new connection.
    margin: Duration,
    longest: Duration,
}

impl Turns {
    /// Makes `link` the way to the keeper, unless there is one already.
    pub fn connect(&self, link: impl FnOnce() -> Link) -> &UnboundedSender<Call> {
        self.calls.get_or_init(|| {
            let Link { calls, mut words } = link();
            let (heard, back) = (self.heard.clone(), calls.clone());
            // The first request must know of the sites that rest.
            while let Ok(word) = words.try_recv() {
                lock(&heard).hear(word, &back);
            }
            tokio::spawn(async move {
                while let Some(word) = words.recv().await {
                    lock(&heard).hear(word, &back);
                }
            });
            calls
        })
    }

    /// A number for a crawl or an ask.
    pub fn number(&self) -> u64 {
        self.numbered.fetch_add(1, Ordering::Relaxed)
    }

    /// The answer comes as an [`Event::Turn`].
    pub(in crate::crawl) fn ask(
        &self,
        crawl: u64,
        ask: Ask,
        want: Want,
        events: UnboundedSender<Event>,
    ) {
        let id = (crawl, self.number());
        lock(&self.heard).asks.insert(id, (want, events));
        let calls = self.connect(|| Keeper::default().link(""));
        let _ = calls.send(Call::Ask(id, ask));
    }

    pub fn leave(&self, crawl: u64) {
        lock(&self.heard).asks.retain(|id, _| id.0 != crawl);
        self.tell(Call::Leave(crawl));
    }

    pub fn rest(&self, site: &str, wait: Duration, now: Instant) {
        lock(&self.heard).rests.add(site.to_owned(), wait, now);
        self.tell(Call::Rest(site.to_owned(), wait));
    }

    pub fn rest_of(&self, site: &str, now: Instant) -> Option<Instant> {
        lock(&self.heard).rests.of(site, now)
    }

    fn tell(&self, call: Call) {
        let _ = self.calls.get().map(|calls| calls.send(call));
    }
}

fn lock<T>(shared: &Mutex<T>) -> MutexGuard<'_, T> {
    shared.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Heard {
    fn keep_renewing(&mut self, id: TurnId, deadline: &Arc<Mutex<Instant>>) {
        if self.deadlines.len() >= 2 * self.kept {
            self.deadlines.retain(|_, other| other.strong_count() > 0);
            self.kept = self.deadlines.len();
        }
        self.deadlines.insert(id, Arc::downgrade(deadline));
    }

    fn hear(&mut self, word: Word, calls: &UnboundedSender<Call>) {
        let now = Instant::now();
        match word {
            Word::Grant(id, deadline) => {
                let turn = Turn {
                    id,
                    calls: calls.clone(),
                    granted: now,
                    deadline: deadline.map(|deadline| Arc::new(deadline.time().into())),
                    is_used: false,
                };
                if let Some((want, events)) = self.asks.remove(&id) {
                    if let (Some(_), Some(deadline)) = (want.url, &turn.deadline) {
                        self.keep_renewing(id, deadline);
                    }
                    let _ = events.send(Event::Turn(want, Some(turn)));
                }
            }
            Word::Renewal(id, later) => {
                if let Some(deadline) = self.deadlines.get(&id).and_then(Weak::upgrade) {
                    *lock(&deadline) = later.time();
                }
            }
            Word::Wait(id) => {
                if let Some((want, events)) = self.asks.get_mut(&id) {
                    let _ = events.send(Event::Turn(*want, None));
                    want.site = None;
                }
            }
            Word::Rests(rests) => {
                (rests.into_iter()).for_each(|(site, wait)| self.rests.add(site, wait, now));
            }
        }
    }
}

impl Turn {
    /// If so, its place may have gone to another request.
    pub fn has_lapsed(&self) -> bool {
        (self.deadline.as_ref()).is_some_and(|end| *lock(end) <= Instant::now())
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        let call = if self.is_used {
            Call::Spend
        } else {
            Call::Refund
        };
        let _ = self.calls.send(call(self.id));
    }
}

impl Permit {
    /// Only a reply proves that a request has arrived, but waiting for a slow site's would waste
    /// much of a limit. Its requests get a small share of `period` to arrive in.
    pub fn new(mut turns: Vec<Turn>, period: Duration, quickest_reply: Option<Duration>) -> Permit {
        turns.iter_mut().for_each(|turn| turn.is_used = true);
        let margin = (period / 32).clamp(LEAST_MARGIN, LONGEST_WAY);
        let is_slow = quickest_reply.is_some_and(|latency| latency > margin);
        Permit {
            turns,
            margin: if is_slow { margin } else { LONGEST_WAY },
            longest: LONGEST_WAY,
        }
    }

    /// Runs the request's exchange, and spends the turns when it has reached the site.
    pub async fn spend<F: Future>(self, mut exchange: Pin<&mut F>) -> F::Output {
        if !self.turns.is_empty() {
            let on_its_way = async {
                match timeout(self.margin, &mut exchange).await {
                    Err(_) if CONNECTS.with(Cell::get) => {
                        timeout(self.longest - self.margin, &mut exchange).await
                    }
                    result => result,
                }
            };
            if let Ok(output) = Box::pin(CONNECTS.scope(Cell::new(false), on_its_way)).await {
                return output;
            }
        }
        drop(self);
        exchange.await
    }
}
