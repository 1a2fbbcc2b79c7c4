//! Keeps open the seats that a job's own worker asks for, and passes letters to and from them.

use std::convert::Infallible;
use std::future::pending;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use foldhash::HashMap;
use futures_util::future::join_all;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender};
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use super::line::{Line, POLL_PAUSE};
use super::{SEATS, digest, locked};
use crate::crawl::{Letter, Mail};
use crate::model::{Level, Log};
use crate::service::Service;
use crate::service::listing::Runnable;
use crate::store::{Lease, SeatId, Vacancy, Way};
use crate::worker::messages::ToJob;

/// A hand that says nothing for this long is taken for dead.
const LONGEST_SILENCE: Duration = Duration::from_secs(20);
/// Before a seat is offered again, so that a worker that cannot live does not start over and over.
const REOPEN_PAUSE: Duration = Duration::from_millis(500);

pub struct Seats<'a> {
    service: &'a Service,
    job: &'a str,
    lease: Lease,
    spider: &'a Arc<Runnable>,
    to_worker: UnboundedSender<ToJob>,
    wanted: watch::Sender<u64>,
    open: Mutex<HashMap<SeatId, UnboundedSender<Letter>>>,
}

impl<'a> Seats<'a> {
    pub fn new(
        service: &'a Service,
        (job, lease): (&'a str, Lease),
        spider: &'a Arc<Runnable>,
        to_worker: UnboundedSender<ToJob>,
    ) -> Seats<'a> {
        Seats {
            service,
            job,
            lease,
            spider,
            to_worker,
            wanted: watch::Sender::new(0),
            open: Mutex::default(),
        }
    }

    pub fn send(&self, mail: Mail) {
        self.wanted.send_replace(mail.seats);
        for (seat, body) in mail.letters {
            if let Some(to) = locked(&self.open).get(&(seat as SeatId)) {
                let _ = to.send(Letter {
                    body,
                    ..Letter::default()
                });
            }
        }
    }

    pub async fn keep(&self) -> Infallible {
        let count = self.until_wanted(|count| count > 0).await;
        join_all((0..count).map(|at| self.keep_one(at as i64 + 2))).await;
        pending().await
    }

    async fn until_wanted(&self, is_so: impl Fn(u64) -> bool) -> u64 {
        let mut wanted = self.wanted.subscribe();
        let count = wanted.wait_for(|count| is_so(*count)).await;
        count.map_or(0, |count| *count)
    }

    async fn keep_one(&self, number: i64) -> Option<()> {
        let (service, news) = (self.service, &self.service.news);
        while *self.wanted.borrow() > 0 {
            let (seat, (near, far)) = (fastrand::i64(0..), Line::pair());
            let vacancy = Vacancy {
                seat,
                number,
                lease: self.lease,
                source: digest(self.spider),
            };
            locked(&self.open).insert(seat, near.to);
            locked(&service.crews.offers).insert(seat, (self.spider.clone(), far));
            service
                .persist(|| service.store.open_seat(&vacancy))
                .await?;
            news.announce(SEATS);
            let bridge = async {
                self.bridge_if_remote(seat).await;
                pending().await
            };
            tokio::select! {
                () = self.serve(&vacancy, near.from) => {}
                () = bridge => {}
            }
            service.persist(|| service.store.close_seat(seat)).await?;
            self.forget(seat);
            news.announce(self.job);
            sleep(REOPEN_PAUSE).await;
        }
        Some(())
    }

    fn forget(&self, seat: SeatId) {
        locked(&self.open).remove(&seat);
        locked(&self.service.crews.offers).remove(&seat);
        self.service.news.announce(&Way::ToHand.bell(seat));
    }

    async fn bridge_if_remote(&self, seat: SeatId) -> Option<()> {
        let service = Some(self.service).filter(|service| service.store.is_shared())?;
        let mut bell = service.news.watch(&Way::ToLead.bell(seat));
        let holder = loop {
            let look = service.persist(|| service.store.collect(seat, Way::ToLead, 0));
            match look.await?.map(|seat| seat.holder) {
                Some(None) => _ = timeout(10 * POLL_PAUSE, bell.changed()).await,
                holder => break holder.flatten(),
            }
        };
        drop(bell);
        if holder == Some(service.member().await?.id) {
            return None;
        }
        let (_, line) = locked(&service.crews.offers).remove(&seat)?;
        // Its silence counts from here.
        let _ = line.to.send(Letter::default());
        service.bridge(seat, Way::ToHand, line).await
    }

    /// Gives the hand's letters to the job's worker, the last of which says that it has gone.
    async fn serve(&self, vacancy: &Vacancy, mut from: UnboundedReceiver<Letter>) {
        let pass_on =
            |letter| _ = (self.to_worker).send(ToJob::Letter(vacancy.seat as u64, letter));
        let mut next = tokio::select! {
            biased;
            first = from.recv() => first,
            _ = self.until_wanted(|count| count == 0) => return,
        };
        self.service.news.announce(self.job);
        while let Some(letter) = next {
            let is_last = letter.gone.is_some();
            pass_on(letter);
            if is_last {
                return;
            }
            next = timeout(LONGEST_SILENCE, from.recv()).await.ok().flatten();
        }
        let (log, number) = (Log::default(), vacancy.number);
        let message = format_args!("worker {number} has gone silent; the others take its requests");
        log.write(Level::Warning, message);
        pass_on(Letter {
            log: log.take(),
            gone: Some(Vec::new()),
            ..Letter::default()
        });
    }
}

impl Drop for Seats<'_> {
    fn drop(&mut self) {
        let open: Vec<SeatId> = locked(&self.open).keys().copied().collect();
        open.iter().for_each(|seat| self.forget(*seat));
        if !open.is_empty() {
            // The next look for a seat deletes their rows.
            self.service.news.announce(SEATS);
        }
    }
}
