//! Starts pending jobs as slots come free, unless the node drains.
//!
//! The database is the truth. What is kept here only saves asking it over and over.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use foldhash::HashMap;
use serde::Serialize;
use tokio::sync::{Mutex, OwnedSemaphorePermit, Semaphore, SetOnce, watch};
use tokio::time::{Instant, sleep, timeout};
use utoipa::ToSchema;

use super::cluster::Member;
use super::news::News;
use super::{Service, attempt};
use crate::crawl::Reason;
use crate::store::{self, Claim, Lease, Limit, Next, Taker};

/// How long a node leaves jobs to others that have less to do.
const POLITENESS: Duration = Duration::from_millis(500);

/// Before another look at work that some other node is taking.
pub(super) const MOMENT: Duration = Duration::from_millis(20);

type Halt = Arc<SetOnce<Reason>>;

pub(super) struct Queue {
    slots: Arc<Semaphore>,
    draining: AtomicBool,
    /// Held from a claim until its job is in `running`.
    pub claiming: Mutex<()>,
    /// What halts each job that has a worker. A job stays here while its exit hooks run.
    running: watch::Sender<HashMap<String, (Lease, Halt)>>,
}

#[derive(Serialize, ToSchema)]
pub struct Drain {
    /// Whether this node leaves pending jobs alone.
    draining: bool,
    /// The jobs that it is running.
    running: usize,
}

impl Queue {
    pub fn new(slots: usize) -> Queue {
        Queue {
            slots: Arc::new(Semaphore::new(slots)),
            draining: AtomicBool::new(false),
            claiming: Mutex::default(),
            running: watch::Sender::default(),
        }
    }

    /// What stops the worker of that attempt, if it has one here.
    pub fn halt_of(&self, id: &str, lease: Lease) -> Option<Halt> {
        let running = self.running.borrow();
        let own = running.get(id).filter(|own| own.0 == lease);
        own.map(|own| own.1.clone())
    }

    pub fn is_draining(&self) -> bool {
        self.draining.load(Ordering::Relaxed)
    }

    pub fn has_worker(&self, id: &str) -> bool {
        self.running.borrow().contains_key(id)
    }
}

impl Service {
    /// Stops this node starting jobs, or lets it again.
    pub async fn set_draining(&self, draining: bool) {
        let _claiming = self.queue.claiming.lock().await;
        self.queue.draining.store(draining, Ordering::Relaxed);
        if draining {
            self.send_hands_away();
        }
        self.bells.restock.notify_one();
        self.look_for_work();
    }

    /// How the node stands, once it runs no job or `wait` has passed.
    pub async fn drained(&self, wait: Duration) -> Drain {
        let mut running = self.queue.running.subscribe();
        let idle = timeout(wait, async {
            self.hands_gone().await;
            drop(running.wait_for(HashMap::is_empty).await);
        });
        self.stopping.run_until_cancelled(idle).await;
        Drain {
            draining: self.queue.is_draining(),
            running: self.queue.running.borrow().len() + self.hands(),
        }
    }

    /// Lets each job that waits for a time into the queue at that time.
    pub(super) async fn release(&self) -> Option<()> {
        loop {
            if self.persist(|| self.store.unstick()).await? {
                self.tell(News::Queued);
            }
            let next = self.persist(|| self.store.next_release()).await?;
            if self.wait_for(next, &self.bells.held).await? {
                self.persist(|| self.store.release()).await?;
                self.tell(News::Queued);
            }
        }
    }

    pub(super) async fn fill_slots(self: &Arc<Self>) -> Option<()> {
        let (queue, stopping) = (&self.queue, &self.stopping);
        // Since when jobs have been waiting that no other node took.
        let mut waiting: Option<Instant> = None;
        loop {
            let slot = queue.slots.clone().acquire_owned();
            let slot = stopping.run_until_cancelled(slot).await?.ok()?;
            let member = self.member().await?;
            let is_polite = waiting.is_none_or(|since| since.elapsed() < POLITENESS);
            let seat = match self.persist(|| self.claim(&member, is_polite)).await? {
                Next::Take((claim, halt)) => {
                    self.tasks
                        .spawn(self.clone().attend(member, claim, halt, slot));
                    continue;
                }
                Next::Later => Next::Later,
                Next::Nothing => self.find_seat(&member, is_polite).await?,
            };
            match seat {
                Next::Take(place) => _ = self.tasks.spawn(self.clone().help(member, place, slot)),
                Next::Later => {
                    waiting.get_or_insert_with(Instant::now);
                    stopping.run_until_cancelled(sleep(MOMENT)).await?;
                }
                Next::Nothing => {
                    waiting = None;
                    stopping
                        .run_until_cancelled(self.bells.work.notified())
                        .await?;
                }
            }
        }
    }

    async fn claim(&self, member: &Member, is_polite: bool) -> store::Result<Next<(Claim, Halt)>> {
        let (queue, mut taker) = (&self.queue, self.taker(member).await);
        let _claiming = queue.claiming.lock().await;
        if queue.is_draining() {
            return Ok(Next::Nothing);
        }
        taker.is_polite = is_polite && self.is_busy();
        let claim = match self.doubting(self.store.claim(&taker).await)? {
            Next::Take(claim) => claim,
            Next::Later => return Ok(Next::Later),
            Next::Nothing => return Ok(Next::Nothing),
        };
        let halt = Halt::default();
        let own = (claim.lease, halt.clone());
        (queue.running).send_modify(|running| drop(running.insert(claim.id.clone(), own)));
        self.news.announce(&claim.id);
        Ok(Next::Take((claim, halt)))
    }

    /// Whether a slot is in use, beside the one that is being filled.
    pub(super) fn is_busy(&self) -> bool {
        self.queue.slots.available_permits() + 1 < self.cluster.identity.slots
    }

    /// From the code as it is now, so that an edit also holds for the jobs that already wait.
    pub(super) async fn taker(&self, member: &Member) -> Taker {
        let mut taker = Taker {
            node: member.id,
            name: self.node_name().to_owned(),
            spiders: self.store.is_shared().then(HashMap::default),
            ..Taker::default()
        };
        for served in self.projects() {
            let listing = served.listing().await;
            (taker.limits).extend(listing.spiders.iter().filter_map(|spider| {
                Some(Limit {
                    max_jobs: Limit::of(&spider.settings)?,
                    project: served.name.clone(),
                    spider: spider.name.clone(),
                })
            }));
            if served.has_broken_egg() {
                taker.broken.insert(served.name.clone());
            }
            if let Some(spiders) = &mut taker.spiders {
                let names = listing.spiders.iter().map(|spider| spider.name.clone());
                spiders.insert(served.name.clone(), names.collect());
            }
        }
        taker
    }

    async fn attend(
        self: Arc<Self>,
        member: Arc<Member>,
        claim: Claim,
        halt: Halt,
        _slot: OwnedSemaphorePermit,
    ) {
        let (id, lease) = (claim.id.clone(), claim.lease);
        let attempt = async {
            attempt::run(&self, claim, &halt).await;
            self.persist(|| self.store.note_exit(lease)).await
        };
        member.lapsed.run_until_cancelled(attempt).await;
        self.queue.running.send_modify(|running| {
            // The job's next attempt may have begun already.
            if running.get(&id).is_some_and(|current| current.0 == lease) {
                running.remove(&id);
            }
        });
        self.news.announce(&id);
    }
}
