//! What a Scrapy crawl has done since the last batch, and whether it may go on.

use std::mem::take;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use serde_json::Value;
use tokio::sync::Notify;

use crate::crawl::{
    Batch, Cause, Context, Dropped, Fault, Harvest, Mode, Outcome, Plan, Reason, Refusal,
    Unfollowed,
};
use crate::model::{CrawlError, FailureKind, Level, Object, Settings, Stats, scrapy};

/// With this much waiting, a batch goes out early, and Scrapy waits until it has.
const FULL_BYTES: usize = 4 << 20;
const FULL_REQUESTS: usize = 20_000;

pub struct Intake {
    pub context: Arc<Context>,
    /// Of these, only the ones that [`scrapy::split`] keeps have a meaning.
    pub limits: Settings,
    /// It is a probe or a trial.
    pub(super) is_awaited: bool,
    /// A batch goes out as soon as there is an item.
    is_eager: bool,
    /// As earlier attempts left them.
    past: Stats,
    gathered: Mutex<Gathered>,
    pub(super) news: Notify,
}

#[derive(Default)]
struct Gathered {
    batch: Batch,
    items: Vec<u8>,
    /// Scrapy has kept its queue from earlier attempts.
    goes_on: bool,
    asked_to_stop: Option<Reason>,
    fault: Option<Fault>,
    last_heard: Option<Instant>,
}

impl Gathered {
    fn is_full(&self) -> bool {
        self.items.len() >= FULL_BYTES || self.batch.requests.len() >= FULL_REQUESTS
    }

    fn level(&mut self, depth: usize) -> &mut Harvest {
        let levels = &mut self.batch.levels;
        levels.resize_with(levels.len().max(depth + 1), Harvest::default);
        &mut levels[depth]
    }
}

impl Intake {
    pub(super) fn new(plan: &Plan, context: Arc<Context>) -> Intake {
        let past = take(&mut *context.stats());
        let limits = Settings::default().with(&scrapy::split(&plan.settings).0);
        let intake = Intake {
            context,
            limits: limits.unwrap_or_default(),
            is_awaited: plan.timeout().is_some(),
            is_eager: matches!(&plan.mode, Mode::Probe(probe) if probe.form.streams()),
            past,
            gathered: Mutex::default(),
            news: Notify::new(),
        };
        intake.touch();
        intake
    }

    fn gathered(&self) -> MutexGuard<'_, Gathered> {
        self.gathered.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Takes Scrapy's log level and the credentials among its settings. With `keeps_queue` it has a
    /// JOBDIR, so this attempt adds to the earlier ones.
    pub fn adopt(&self, level: Level, settings: &Object, keeps_queue: bool) {
        self.context.log.adopt_scrapy(level, settings);
        if keeps_queue {
            self.gathered().goes_on = true;
            *self.context.stats() = self.past.clone();
        }
    }

    /// Scrapy's `start_time` in the job's last attempt, which tells that attempt from any other.
    pub fn last_start(&self) -> Option<&str> {
        self.past.custom.get("start_time")?.as_str()
    }

    /// Notes that the event loop is running.
    pub fn touch(&self) {
        self.gathered().last_heard = Some(Instant::now());
    }

    pub(super) fn silence(&self) -> Duration {
        let last_heard = self.gathered().last_heard;
        last_heard.map(|last| last.elapsed()).unwrap_or_default()
    }

    pub fn has_room(&self) -> bool {
        !self.gathered().is_full() || self.context.is_over()
    }

    /// Asks Scrapy to close the spider. What it scrapes until then is kept.
    pub fn stop(&self, reason: Reason) {
        self.gathered().asked_to_stop.get_or_insert(reason);
    }

    pub fn asked_to_stop(&self) -> Option<Reason> {
        self.gathered().asked_to_stop.clone()
    }

    /// `level` is the depth of its page, for a probe that reports by level.
    pub fn item(&self, json: &[u8], level: Option<usize>) {
        let most = self.limits.max_items.unwrap_or(u64::MAX);
        // Under one lock, so that a batch's stats count exactly the items that have gone out.
        let mut gathered = self.gathered();
        let mut stats = self.context.stats();
        gathered.last_heard = Some(Instant::now());
        if stats.items < most && !self.context.is_over() {
            stats.items += 1;
            gathered.items.extend_from_slice(json);
            gathered.items.push(b'\n');
            gathered.batch.item_count += 1;
            if let Some(depth) = level {
                let json = String::from_utf8_lossy(json).into_owned();
                gathered.level(depth).items.push(json);
            }
        }
        if stats.items >= most {
            gathered.asked_to_stop.get_or_insert(Reason::MaxItems);
        }
        if self.is_eager || gathered.is_full() {
            self.news.notify_one();
        }
    }

    /// A probe gives the item too.
    pub fn dropped(&self, dropped: Option<Dropped>) {
        let mut gathered = self.gathered();
        gathered.batch.dropped.extend(dropped);
        self.context.stats().dropped += 1;
    }

    /// A request that came out of a page at this depth, as its method and URL.
    pub fn found(&self, depth: usize, request: String) {
        self.gathered().level(depth).requests.push(request);
    }

    pub fn unfollowed(&self, request: Unfollowed) {
        self.gathered().batch.requests.push(request);
    }

    /// Counts a page that is on its way to the spider. False if it is past `max_pages`.
    pub fn page(&self, status: u16) -> bool {
        let mut stats = self.context.stats();
        if (self.limits.max_pages).is_some_and(|most| stats.pages >= most) {
            drop(stats);
            self.stop(Reason::MaxPages);
            return false;
        }
        stats.requests += 1;
        stats.pages += 1;
        *stats.statuses.entry(status).or_default() += 1;
        true
    }

    /// A request ended without a page.
    pub fn failed(&self, error: CrawlError) {
        let mut stats = self.context.stats();
        let is_first = stats.requests == 0;
        stats.requests += 1;
        stats.failed_requests += 1;
        drop(stats);
        if is_first && self.is_awaited {
            let is_refused = error.kind == FailureKind::Address.name();
            let cause = if is_refused {
                Cause::Address
            } else {
                Cause::Site
            };
            self.blame(cause, &error.to_string());
        }
        self.error(error);
    }

    /// A callback raised, or with no URL the spider's `start()`.
    pub fn raised(&self, error: CrawlError, on_first_page: bool) {
        if error.url.is_none() {
            self.blame(Cause::Spider, &format!("start() raised {error}"));
        } else {
            self.context.stats().failed_requests += 1;
        }
        if on_first_page && self.is_awaited && !self.context.is_trial {
            self.blame(Cause::Spider, &format!("the callback raised {error}"));
        }
        self.error(error);
    }

    /// Counts an error that is in the log already.
    pub fn error(&self, error: CrawlError) {
        let error = self.context.count(error);
        if self.is_awaited {
            self.gathered().batch.errors.push(error);
        }
        let errors = self.context.stats().errors;
        if self.limits.max_errors.is_some_and(|most| errors >= most) {
            self.stop(Reason::MaxErrors);
        }
    }

    fn blame(&self, cause: Cause, message: &str) {
        let fault = Fault::new(cause, self.context.log.scrub(message));
        self.gathered().fault.get_or_insert(fault);
    }

    /// Takes Scrapy's own stats, and from them those of ours that only it can know.
    pub fn set_stats(&self, own: Object) {
        let count = |name: &str| own.get(name).and_then(Value::as_u64).unwrap_or(0);
        let mut stats = self.context.stats();
        stats.queued = count("scheduler/enqueued").saturating_sub(count("scheduler/dequeued"));
        stats.retries = count("retry/count");
        stats.cached = count("httpcache/hit");
        stats.duplicates = count("dupefilter/filtered");
        stats.offsite = count("offsite/filtered");
        stats.robots_denied = count("robotstxt/forbidden");
        stats.bytes = count("downloader/response_bytes");
        let followed = |status: u16| {
            let unfollowed = stats.statuses.get(&status).copied().unwrap_or(0);
            count(&format!("downloader/response_status_count/{status}")).saturating_sub(unfollowed)
        };
        stats.redirects = [301, 302, 303, 307, 308].map(followed).iter().sum();
        stats.custom = own;
    }

    /// Scrapy has closed the spider for this reason, which it may hold to be an error.
    pub fn closed(&self, said: &str, is_error: bool) {
        let reason = match (self.asked_to_stop(), said) {
            (None | Some(Reason::Suspended), "finished") => Reason::Finished,
            (Some(asked), _) => asked,
            (None, _) => Reason::Closed(said.to_owned()),
        };
        if is_error && matches!(reason, Reason::Closed(_)) {
            let message = format!("Scrapy closed the spider with an error ({said})");
            self.blame(Cause::Spider, &message);
        }
        let fault = self.gathered().fault.take();
        self.end(reason, fault);
    }

    /// The spider could not be built or opened.
    pub fn refuse(&self, Refusal { cause, error }: Refusal) {
        let error = match cause {
            Cause::Plan => *error,
            _ => self.context.record(*error),
        };
        let fault = Fault::new(cause, self.context.log.scrub(&error.to_string()));
        if self.is_awaited && cause != Cause::Plan {
            self.gathered().batch.errors.push(error);
        }
        self.end(Reason::NotStarted, Some(fault));
    }

    pub(super) fn end(&self, reason: Reason, fault: Option<Fault>) {
        let outcome = Outcome { reason, fault };
        self.gathered().batch.outcome.get_or_insert(outcome);
        self.news.notify_one();
    }

    /// What has gathered, if it must go now or `is_due`. It has no log, and no verdict yet.
    pub(super) fn take(&self, is_due: bool) -> Option<Batch> {
        let mut gathered = self.gathered();
        let is_awaited = self.is_eager && !gathered.items.is_empty();
        let is_due = is_due || is_awaited || gathered.is_full() || gathered.batch.outcome.is_some();
        is_due.then(|| Batch {
            items: take(&mut gathered.items).into(),
            stats: self.context.stats().clone(),
            starts_over: !gathered.goes_on,
            ..take(&mut gathered.batch)
        })
    }
}
