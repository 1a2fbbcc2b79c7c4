//! Fetches what a rendered page asks for, under robots.txt and the stated limits.

use std::pin::pin;
use std::sync::{Arc, Mutex, PoisonError, Weak};
use std::time::Duration;

use foldhash::HashMap;
use futures_util::future::BoxFuture;
use tokio::sync::{Semaphore, mpsc};
use tokio::time::{Instant, sleep_until};

use super::Run;
use super::download::{LONGEST_RETRY_AFTER, back_off};
use crate::crawl::outlet::Event;
use crate::crawl::turns::{Ask, Permit, Subject, Want};
use crate::crawl::{Context, Engine, robots};
use crate::fetch::browser::{Clock, Errand, Network};
use crate::fetch::{self, Fetcher};
use crate::model::{Failure, FailureKind, Hosts, Level, Rate, Request, Response, Settings};

pub struct Errands {
    engine: Engine,
    context: Arc<Context>,
    fetcher: Arc<Fetcher>,
    settings: Arc<Settings>,
    allowed_domains: Hosts,
    spider_rate: Option<(Subject, Rate)>,
    is_urgent: bool,
    /// The `per_domain` places of each site that is being asked.
    places: Mutex<HashMap<String, Weak<Semaphore>>>,
}

/// Withdraws an ask that is still open when its page ends.
struct Asker<'a>(&'a Engine, u64);

impl Drop for Asker<'_> {
    fn drop(&mut self) {
        self.0.0.turns.leave(self.1);
    }
}

impl Errands {
    pub fn new(run: &Run) -> Errands {
        Errands {
            engine: run.engine.clone(),
            context: run.context.clone(),
            fetcher: run.fetcher.clone(),
            settings: run.settings.clone(),
            allowed_domains: run.allowed_domains.clone(),
            spider_rate: run.turning.spider.clone(),
            is_urgent: run.probe.is_some(),
            places: Mutex::default(),
        }
    }

    /// A script that is given a passing error would draw a page without its data.
    async fn run(&self, mut errand: Errand, clock: &Clock) -> Result<Response, Failure> {
        let mut retries = 0;
        loop {
            let response = self.try_once(&mut errand, clock).await?;
            let status = response.status;
            if errand.request.details().method != http::Method::GET
                || (response.is_block() && status != 429)
                || !self.settings.retry_http_codes.contains(&status)
                || u64::from(retries) >= self.settings.retries
            {
                return Ok(response);
            }
            tokio::time::sleep(back_off(retries, &self.settings)).await;
            retries += 1;
        }
    }

    async fn try_once(&self, errand: &mut Errand, clock: &Clock) -> Result<Response, Failure> {
        let request = &errand.request.clone();
        let (url, domains) = (&request.url, &self.allowed_domains);
        let is_login = request.is_login();
        if errand.leaves_site && !is_login && !domains.is_empty() && !domains.contains(url) {
            let message = "it is outside allowed_domains";
            return Err(Failure::new(FailureKind::Redirect, message));
        }
        let mut delay = self.settings.min_delay;
        if self.settings.obey_robots && !is_login {
            delay = delay.max(self.consult_robots(request).await?);
        }
        if let Some(response) = errand.recall(&self.fetcher) {
            return Ok(response);
        }
        let turns = &self.engine.0.turns;
        let places = self.places_at(request.site());
        let _place = places.acquire().await;
        if let Some(until) = turns.rest_of(request.site(), Instant::now()) {
            clock.stopped_for(sleep_until(until)).await;
        }
        let (permit, _asker) = self.permit(request, delay, clock).await;
        let is_get = request.details().method == http::Method::GET;
        if !is_get && (self.context.witness.as_ref()).is_some_and(|witness| !witness.commit()) {
            let message = "the call has gone to another worker";
            return Err(Failure::new(FailureKind::Ignored, message));
        }
        let response = permit.spend(pin!(errand.send(&self.fetcher))).await?;
        let wait = fetch::retry_after(&response).filter(|_| response.status >= 400);
        if let Some(wait) = wait.filter(|wait| *wait <= LONGEST_RETRY_AFTER) {
            turns.rest(request.site(), wait, Instant::now());
        }
        self.context.stats().bytes += response.body.len() as u64;
        let message = format_args!("{} {url}, for the browser", response.status);
        self.context.log.write(Level::Debug, message);
        Ok(response)
    }

    /// Gives the site's Crawl-delay.
    async fn consult_robots(&self, request: &Request) -> Result<Duration, Failure> {
        let (cache, file) = (&self.engine.0.robots, robots::request_for(request));
        // A page cannot wait out the retries of every tracker that is down.
        let settings = Settings {
            retries: 0,
            ..Settings::clone(&self.settings)
        };
        let rules = cache.fetch(file, &self.fetcher, &settings).await.rules?;
        if !rules.allows(&request.url) {
            let message = "robots.txt forbids it; obey_robots=False would fetch it anyway";
            return Err(Failure::new(FailureKind::Robots, message));
        }
        Ok((rules.crawl_delay().unwrap_or_default()).min(LONGEST_RETRY_AFTER))
    }

    fn places_at(&self, site: &str) -> Arc<Semaphore> {
        let mut all = self.places.lock().unwrap_or_else(PoisonError::into_inner);
        all.get(site).and_then(Weak::upgrade).unwrap_or_else(|| {
            let places = Arc::new(Semaphore::new(
                self.settings.per_domain.min(1 << 20) as usize
            ));
            all.retain(|_, places| places.strong_count() > 0);
            all.insert(site.to_owned(), Arc::downgrade(&places));
            places
        })
    }

    async fn permit(
        &self,
        request: &Request,
        delay: Duration,
        clock: &Clock,
    ) -> (Permit, Option<Asker<'_>>) {
        let (count, period) = (1, delay);
        let of_site = (!delay.is_zero())
            .then(|| (Subject::Site(request.site().into()), Rate { count, period }));
        let limits: Vec<_> = of_site
            .into_iter()
            .chain(self.spider_rate.clone())
            .collect();
        let Some(period) = limits.iter().map(|limit| limit.1.period).min() else {
            return (Permit::default(), None);
        };
        let turns = &self.engine.0.turns;
        let asker = Asker(&self.engine, turns.number());
        let ask = Ask {
            limits,
            is_urgent: self.is_urgent,
            priority: i32::MAX,
        };
        let (site, url) = (None, None);
        let (sender, mut events) = mpsc::unbounded_channel();
        turns.ask(asker.1, ask, Want { site, url }, sender);
        let granted = async {
            loop {
                match events.recv().await? {
                    Event::Turn(_, Some(turn)) => return Some(turn),
                    _ => continue,
                }
            }
        };
        let turn = clock.stopped_for(granted).await;
        (Permit::new(Vec::from_iter(turn), period, None), Some(asker))
    }
}

impl Network for Errands {
    fn fetch<'a>(
        &'a self,
        errand: Errand,
        clock: &'a Clock,
    ) -> BoxFuture<'a, Result<Response, Failure>> {
        Box::pin(self.run(errand, clock))
    }
}
