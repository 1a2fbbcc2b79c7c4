//! Gives spare slots to the jobs that want more workers, and takes them back for jobs that wait.
//!
//! `seats` is the side of a job's own attempt, `hand` runs a further worker, and `line` joins them.

mod hand;
mod line;
mod seats;

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use foldhash::HashMap;
use tokio::sync::{OwnedSemaphorePermit, watch};
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

pub use seats::Seats;

use self::line::Line;
use super::Service;
use super::cluster::Member;
use super::listing::Runnable;
use crate::store::{Lease, Next, Order, SeatId, Taker, Vacancy};

/// The name of the news that seats have opened or lapsed.
const SEATS: &str = "all seats";

/// Before a look for a waiting job, and then the time that a free slot has to take it.
const LOOK_PAUSE: Duration = Duration::from_millis(1500);
const SECOND_LOOK: Duration = Duration::from_millis(600);

const MOST_DECLINED: usize = 256;

#[derive(Default)]
pub struct Crews {
    /// The seats of this node's jobs that nobody has taken: their code, and the hand's end.
    offers: Mutex<HashMap<SeatId, (Arc<Runnable>, Line)>>,
    /// The attempts that this node cannot help with.
    declined: Mutex<VecDeque<Lease>>,
    /// False while the database is known to have no seat for us.
    may_have_vacancies: AtomicBool,
    /// This node's hands: the number of each on its job, and what asks it to leave.
    hands: watch::Sender<HashMap<SeatId, (i64, CancellationToken)>>,
}

/// A seat that this node has taken.
pub struct Place {
    vacancy: Vacancy,
    job: String,
    order: Order,
    spider: Arc<Runnable>,
    /// `None` if the job's own worker is on another node.
    line: Option<Line>,
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().expect("no holder panics")
}

/// What two nodes must agree on to share a job.
fn digest(spider: &Runnable) -> String {
    let mut code = blake3::Hasher::new();
    for text in spider.version.project.sources_behind(&spider.file) {
        code.update(blake3::hash(text).as_bytes());
    }
    format!("{} {}", crate::worker::messages::RELEASE, code.finalize())
}

impl Crews {
    fn decline(&self, lease: Lease) {
        let mut declined = locked(&self.declined);
        declined.truncate(MOST_DECLINED);
        declined.push_front(lease);
    }

    /// For when this node's code has changed, and may now be a job's.
    pub(super) fn reconsider(&self) {
        locked(&self.declined).clear();
        self.may_have_vacancies.store(true, Ordering::Relaxed);
    }

    /// Sends away the hand whose job has the most workers, or all.
    fn send_away(&self, all: bool) {
        let hands = self.hands.borrow();
        let mut staying: Vec<_> = hands
            .values()
            .filter(|hand| !hand.1.is_cancelled())
            .collect();
        staying.sort_by_key(|hand| -hand.0);
        let count = if all { staying.len() } else { 1 };
        staying.iter().take(count).for_each(|hand| hand.1.cancel());
    }
}

impl Service {
    /// Until the service stops.
    pub(super) async fn tend_crews(&self) {
        let both = futures_util::future::join(self.listen_for_seats(), self.make_way());
        self.stopping.run_until_cancelled(both).await;
    }

    async fn listen_for_seats(&self) {
        let mut news = self.news.watch(SEATS);
        loop {
            (self.crews.may_have_vacancies).store(true, Ordering::Relaxed);
            self.bells.work.notify_one();
            news.changed().await;
        }
    }

    /// Every job gets its first worker before any keeps a second.
    async fn make_way(&self) -> Option<()> {
        let mut hands = self.crews.hands.subscribe();
        loop {
            hands
                .wait_for(|hands| !hands.is_empty())
                .await
                .ok()
                .map(drop)?;
            self.bells.crowded.notified().await;
            // Not in step, or every node would free a slot for the same job.
            sleep(LOOK_PAUSE.mul_f64(0.5 + fastrand::f64())).await;
            if self.has_waiting_job().await? {
                sleep(SECOND_LOOK).await;
                if self.has_waiting_job().await? {
                    self.crews.send_away(false);
                    self.bells.crowded.notify_one();
                }
            }
        }
    }

    async fn has_waiting_job(&self) -> Option<bool> {
        let taker = self.taker(&*self.member().await?).await;
        self.persist(|| self.store.has_work(&taker)).await
    }

    /// For a node that drains. Their jobs go on without them.
    pub(super) fn send_hands_away(&self) {
        self.crews.send_away(true);
    }

    /// Takes a seat, for a slot that no job wants.
    pub(super) async fn find_seat(&self, member: &Member, is_polite: bool) -> Option<Next<Place>> {
        let may_have = &self.crews.may_have_vacancies;
        if self.queue.is_draining() || !may_have.swap(false, Ordering::Relaxed) {
            return Some(Next::Nothing);
        }
        let mut taker = self.taker(member).await;
        taker.is_polite = is_polite && self.is_busy();
        let mut lacking = Vec::new();
        for vacancy in self.persist(|| self.store.vacancies()).await? {
            let lease = vacancy.lease;
            if lacking.contains(&lease) || locked(&self.crews.declined).contains(&lease) {
                continue;
            }
            let Some(place) = self.place_for(vacancy, &taker).await? else {
                lacking.push(lease);
                continue;
            };
            may_have.store(true, Ordering::Relaxed);
            if self
                .persist(|| self.store.gives_way(&taker, &place.order))
                .await?
            {
                return Some(Next::Later);
            }
            let seat = place.vacancy.seat;
            if self.persist(|| self.store.take_seat(seat, &taker)).await? {
                let line = locked(&self.crews.offers)
                    .remove(&seat)
                    .map(|offer| offer.1);
                if line.is_some() || self.store.is_shared() {
                    return Some(Next::Take(Place { line, ..place }));
                }
            }
        }
        Some(Next::Nothing)
    }

    /// The inner `None` is for a job whose code this node does not have.
    async fn place_for(&self, vacancy: Vacancy, taker: &Taker) -> Option<Option<Place>> {
        let Some((job, order)) = self.persist(|| self.store.order_of(vacancy.lease)).await? else {
            return Some(None);
        };
        let own = (locked(&self.crews.offers).get(&vacancy.seat)).map(|offer| offer.0.clone());
        let spider = match own {
            Some(spider) => spider,
            // Its attempt has just ended.
            None if !self.store.is_shared() => return Some(None),
            None => match self.spider_to_run(vacancy.later_lease(), &order).await? {
                Ok((_, spider)) => spider,
                Err(_) => return Some(None),
            },
        };
        if digest(&spider) != vacancy.source {
            let node = &taker.name;
            tracing::warn!(
                job,
                "node {node} cannot help: it has another version of the spider's file, of a module that it imports, or of Netweir"
            );
            self.crews.decline(vacancy.lease);
            return Some(None);
        }
        Some(Some(Place {
            vacancy,
            job,
            order,
            spider,
            line: None,
        }))
    }

    pub(super) async fn help(
        self: Arc<Self>,
        member: Arc<Member>,
        mut place: Place,
        _slot: OwnedSemaphorePermit,
    ) {
        let Vacancy { seat, number, .. } = place.vacancy;
        let leave = CancellationToken::new();
        (self.crews.hands).send_modify(|all| drop(all.insert(seat, (number, leave.clone()))));
        if self.queue.is_draining() {
            leave.cancel();
        }
        let work = async {
            match place.line.take() {
                Some(line) => hand::run(&self, &place, line, &leave).await,
                None => {
                    let (near, far) = Line::pair();
                    let bridge = self.bridge(seat, crate::store::Way::ToLead, far);
                    tokio::join!(hand::run(&self, &place, near, &leave), bridge);
                }
            }
        };
        member.lapsed.run_until_cancelled(work).await;
        (self.crews.hands).send_modify(|all| drop(all.remove(&seat)));
    }

    /// Returns when this node has no hand.
    pub(super) async fn hands_gone(&self) {
        let mut hands = self.crews.hands.subscribe();
        drop(hands.wait_for(HashMap::is_empty).await);
    }

    pub(super) fn hands(&self) -> usize {
        self.crews.hands.borrow().len()
    }
}
