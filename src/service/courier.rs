//! Writes feeds and calls webhooks, until each has arrived or been given up.
//!
//! Every pending delivery has a task, and shares a limit only with those bound for the same place.
//! So a receiver that is dead holds up nothing but its own.

use std::io;
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use bytes::Bytes;
use foldhash::HashMap;
use futures_util::future::OptionFuture;
use http::StatusCode;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};
use tokio::task::{JoinHandle, spawn_blocking};
use url::Url;

use super::clock::sleep_until;
use super::cluster::Member;
use super::listing::Runnable;
use super::{Result, Service};
use crate::export;
use crate::fetch::webhook::{Key, Sender};
use crate::model::{Feed, Naming};
use crate::store::{self, Chore, DeliveryKind, Job, Lease, NodeId, Order, Owed, Tried};

/// With the pauses between them, about a day.
const MOST_ATTEMPTS: i64 = 36;
/// For a feed that is forbidden, which waiting seldom mends. Its webhook then brings the news.
const MOST_WHEN_FORBIDDEN: i64 = 3;
const LONGEST_PAUSE: Duration = Duration::from_hours(1);

/// A shorter job is spared the look at its buckets, since its delivery tells as soon.
const BEFORE_REHEARSAL: Duration = Duration::from_secs(1);

/// How many run at once: for one URL and its whole site, and for one feed and its bucket or the disk.
const WEBHOOKS: [usize; 2] = [4, 64];
const FEEDS: [usize; 2] = [1, 2];

pub(super) struct Courier {
    sender: Arc<Sender>,
    places: Mutex<HashMap<String, Weak<Semaphore>>>,
}

impl Courier {
    pub fn new(key: Option<Key>) -> Courier {
        Courier {
            sender: Sender::new(key),
            places: Mutex::default(),
        }
    }

    async fn turns(&self, owed: &Owed) -> [OwnedSemaphorePermit; 2] {
        let [own, shared] = match owed.kind {
            DeliveryKind::Feed => FEEDS,
            DeliveryKind::Webhook => WEBHOOKS,
        };
        let site = Url::parse(&owed.target).map(|url| url[..url::Position::BeforePath].to_owned());
        let first = self.turn(owed.target.clone(), own).await;
        [first, self.turn(site.unwrap_or_default(), shared).await]
    }

    async fn turn(&self, place: String, at_once: usize) -> OwnedSemaphorePermit {
        let turns = {
            let mut places = self.places.lock().expect("no holder panics");
            if places.len() == places.capacity() {
                places.retain(|_, turns| turns.strong_count() > 0);
            }
            let known = places.entry(place).or_default();
            let turns = known
                .upgrade()
                .unwrap_or_else(|| Arc::new(Semaphore::new(at_once)));
            *known = Arc::downgrade(&turns);
            turns
        };
        turns.acquire_owned().await.expect("it is never closed")
    }
}

impl Service {
    /// Tries the job's pending and failed deliveries again at once.
    pub async fn deliver_now(self: &Arc<Self>, id: &str) -> Result<Job> {
        let hurry =
            |service: Arc<Self>, id: String| async move { service.store.deliver_now(&id).await };
        self.change(id, hurry).await?;
        self.job(id, Duration::ZERO).await
    }

    /// Records the feeds of a job that is about to run, from the code that will run it.
    pub(super) async fn plan_feeds(
        &self,
        id: &str,
        lease: Lease,
        order: &Order,
        spider: &Runnable,
    ) -> Option<Vec<Feed>> {
        // The run itself fails on a setting that is wrong.
        let mut feeds = Feed::among([&order.inputs.settings, &spider.settings]).unwrap_or_default();
        if !feeds.is_empty() {
            let job = self.persist(|| self.store.job(id)).await?;
            let started = job.and_then(|job| job.started_at?.parse().ok());
            let root = match spider.version.launcher.files.is_some() {
                true => self.home_of(&order.project),
                false => spider.version.project.root.clone(),
            };
            let naming = Naming {
                spider: &order.spider,
                project: &order.project,
                job: id,
                time: started.unwrap_or_else(store::clock),
                root: &root,
            };
            feeds = feeds.iter().map(|feed| feed.of(&naming)).collect();
        }
        let targets: Vec<_> = feeds.iter().map(Feed::to_string).collect();
        self.persist(|| self.store.plan_feeds(lease, &targets))
            .await?;
        Some(feeds)
    }

    /// Why the store will refuse the feed, if it says so now. An outage is no such answer.
    pub(super) async fn rehearse_upload(&self, feed: &Feed, job: &str) -> Option<io::Error> {
        let (_, bucket) = feed.bucket.as_ref()?;
        tokio::time::sleep(BEFORE_REHEARSAL).await;
        // The turn goes with the thread, which a silent store holds after the job has ended.
        let turn = self.courier.turn(format!("rehearsal {bucket}"), 1).await;
        let (feed, job) = (feed.clone(), job.to_owned());
        let rehearse = move || {
            let _turn = turn;
            export::rehearse(&feed, &job).err()
        };
        spawn_blocking(rehearse).await.ok()?
    }

    /// Gives each pending delivery its task, until the service stops.
    pub(super) async fn dispatch(self: &Arc<Self>) -> Option<()> {
        let mut last = 0;
        loop {
            let member = self.member().await?;
            let pending = self.persist(|| self.adopt(&member, last)).await?;
            if pending.is_empty() {
                self.wait_for(None, &self.bells.owed).await?;
            }
            for (number, subject) in pending {
                last = number;
                let (service, member) = (self.clone(), member.clone());
                self.tasks.spawn(async move {
                    let carry = service.carry(number, member.id, &subject);
                    member.does(Chore::Delivery(number), carry).await;
                });
            }
        }
    }

    async fn adopt(&self, member: &Member, last: i64) -> store::Result<Vec<(i64, String)>> {
        let mut chores = member.chores.lock().await;
        let adopted = self.doubting(self.store.adopt(member.id, last).await)?;
        chores.extend(adopted.iter().map(|one| Chore::Delivery(one.0)));
        Ok(adopted)
    }

    async fn carry(self: &Arc<Self>, number: i64, node: NodeId, subject: &str) -> Option<()> {
        let mut news = self.news.watch(subject);
        loop {
            // Boxed, so that the thousands which may be waiting are small.
            let owed = Box::pin(self.persist(|| self.store.owed(number, node))).await??;
            let due = OptionFuture::from(owed.due.map(sleep_until));
            tokio::select! {
                biased;
                () = self.stopping.cancelled() => return None,
                () = news.changed() => continue,
                Some(()) = due => {}
            }
            let turns = self.stopping.run_until_cancelled(self.courier.turns(&owed));
            let _turns = turns.await?;
            Box::pin(self.attempt_delivery(number, node, subject)).await?;
        }
    }

    async fn attempt_delivery(
        self: &Arc<Self>,
        number: i64,
        node: NodeId,
        subject: &str,
    ) -> Option<()> {
        // While it waited for its turn, a later job may have written the same file.
        let owed = self.persist(|| self.store.owed(number, node)).await??;
        let job = owed.job.as_deref().unwrap_or(subject);
        let attempt = async {
            match owed.kind {
                DeliveryKind::Feed => self
                    .write_feed((number, node), &owed.target, job)
                    .await
                    .map(|()| None),
                DeliveryKind::Webhook => self
                    .call_webhook(&owed.target, number)
                    .await
                    .map(Some)
                    .map_err(io::Error::other),
            }
        };
        let result = self.stopping.run_until_cancelled(attempt).await?;
        let again = pause_after(owed.attempts + 1).map(|pause| store::clock() + pause);
        let tried = match result {
            Ok(Some(status)) if !status.is_success() => {
                let why = format!("the receiver answered {status}");
                Tried::Missed(why, again.filter(|_| status != StatusCode::GONE))
            }
            Ok(_) => Tried::Delivered,
            Err(why) => {
                let is_forbidden = why.kind() == io::ErrorKind::PermissionDenied;
                let is_hopeless = is_forbidden && owed.attempts + 1 >= MOST_WHEN_FORBIDDEN;
                Tried::Missed(why.to_string(), again.filter(|_| !is_hopeless))
            }
        };
        let kind = format!("{:?}", owed.kind).to_lowercase();
        match &tried {
            Tried::Missed(why, None) => tracing::error!("a {kind} of {subject} is given up: {why}"),
            Tried::Missed(why, _) if owed.attempts == 0 => {
                tracing::warn!("a {kind} of {subject} failed, and will be tried again: {why}");
            }
            _ => {}
        }
        let replaced = self
            .persist(|| {
                self.store
                    .record_attempt((number, node), owed.attempts, &tried)
            })
            .await?;
        for id in replaced.iter().map(String::as_str).chain([subject]) {
            self.news.announce(id);
        }
        if owed.kind == DeliveryKind::Feed {
            // Another node may have left a feed for the same place to this one.
            self.look_for_work();
        }
        Some(())
    }

    async fn call_webhook(
        &self,
        url: &str,
        number: i64,
    ) -> std::result::Result<StatusCode, String> {
        let url = Url::parse(url).map_err(|cause| cause.to_string())?;
        let message = self.store.message(number).await;
        let (id, body) = message.map_err(|cause| cause.to_string())?;
        let sender = self.courier.sender.clone();
        sender.post(url, id, body.into(), store::clock()).await
    }

    /// The items are read here, a page at a time, and all else is done on another thread.
    async fn write_feed(
        self: &Arc<Self>,
        (number, node): (i64, NodeId),
        target: &str,
        job: &str,
    ) -> io::Result<()> {
        let feed = Feed::located(target).map_err(io::Error::other)?;
        let lines = self.lines(job, store::Feed::Items, 0, None).await;
        let lines = lines.map_err(|cause| io::Error::other(cause.to_string()))?;
        let (job, passes) = (job.to_owned(), 1 + usize::from(feed.format.needs_survey()));
        // `None` ends a pass. If we are dropped the channel closes, and the draft is taken back.
        let (pages, mut coming) = mpsc::channel::<store::Result<Option<Bytes>>>(1);
        let written = spawn_blocking(move || {
            export::deliver(&feed, &job, |take| {
                let mut next = || coming.blocking_recv().ok_or(io::ErrorKind::Interrupted);
                while let Some(page) = next()?.map_err(io::Error::other)? {
                    take(&page)?;
                }
                Ok(())
            })
        });
        let written = tokio::spawn(self.clone().see_written(written, node, target.to_owned()));
        'passes: for mut lines in std::iter::repeat_n(lines, passes) {
            loop {
                let page = lines.page().await;
                let is_last = !matches!(page, Ok(Some(_)));
                // This node may have been frozen, and a later job's items be there by now.
                if is_last && self.store.is_shared() {
                    let owed = self.store.owed(number, node).await;
                    (owed.map_err(io::Error::other)?).ok_or(io::ErrorKind::Interrupted)?;
                }
                if pages.send(page).await.is_err() {
                    break 'passes;
                }
                if is_last {
                    break;
                }
            }
        }
        written.await.map_err(io::Error::other).flatten()
    }

    /// No lease can fence the last step of a write. So if the node was given up before that step was
    /// over, the feed is written once more, with the items that should be there.
    async fn see_written(
        self: Arc<Self>,
        written: JoinHandle<io::Result<()>>,
        node: NodeId,
        target: String,
    ) -> io::Result<()> {
        let written = written.await.map_err(io::Error::other).flatten();
        let is_withdrawn = matches!(&written, Err(why) if why.kind() == io::ErrorKind::Interrupted);
        if self.store.is_shared() && !is_withdrawn {
            let rewrite = || self.store.rewrite_if_gone(node, &target);
            if self.persist(rewrite).await == Some(true) {
                self.look_for_work();
            }
        }
        written
    }
}

/// A second after the first attempt, and then twice as long each time. Up to a tenth is added at
/// random, so that deliveries which failed together do not return together.
fn pause_after(attempts: i64) -> Option<Duration> {
    let pause = Duration::from_secs(1 << (attempts - 1).min(20)).min(LONGEST_PAUSE);
    (attempts < MOST_ATTEMPTS).then(|| pause.mul_f64(1.0 + fastrand::f64() / 10.0))
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_delivery_is_tried_for_about_a_day() {
        let pauses: Vec<_> = (1..).map_while(super::pause_after).collect();
        assert_eq!([0, 1, 2].map(|at| pauses[at].as_secs()), [1, 2, 4]);
        let hours = pauses.iter().sum::<std::time::Duration>().as_secs() / 3600;
        assert!((24..27).contains(&hours), "{hours}");
    }
}
