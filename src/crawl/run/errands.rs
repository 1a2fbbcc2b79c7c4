//! Fetches what a rendered page asks for, under robots.txt and the stated limits.

use std::pin::pin;
use std::sync::{Arc, Mutex, PoisonError, Weak};
use std::time::Duration;

use foldhash::HashMap;
use futures_util::future::BoxFuture;
use tokio::sync::Semaphore;
use tokio::time::Instant;

use super::Run;
use super::replies::{LONGEST_RETRY_AFTER, back_off};
use crate::crawl::turns::Aside;
use crate::crawl::{Context, Engine, robots};
use crate::fetch::browser::{Clock, Errand, Network};
use crate::fetch::{self, Fetcher};
use crate::model::{Failure, FailureKind, Hosts, Level, Request, Response, Settings};

pub struct Errands {
    engine: Engine,
    context: Arc<Context>,
    fetcher: Arc<Fetcher>,
    settings: Arc<Settings>,
    allowed_domains: Hosts,
    stated: Aside,
    /// The `per_domain` places of each site that is being asked.
    places: Mutex<HashMap<String, Weak<Semaphore>>>,
}

impl Errands {
    pub fn new(run: &Run) -> Errands {
        Errands {
            engine: run.engine.clone(),
            context: run.context.clone(),
            fetcher: run.fetcher.clone(),
            settings: run.settings.clone(),
            allowed_domains: run.allowed_domains.clone(),
            stated: run.aside(run.settings.min_delay),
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
        let is_bound = !(is_login || request.details().steering.any_site);
        if errand.leaves_site && is_bound && !domains.is_empty() && !domains.contains(url) {
            let message = "it is outside allowed_domains";
            return Err(Failure::new(FailureKind::Redirect, message));
        }
        let mut stated = self.stated.clone();
        if self.settings.obey_robots && !is_login && !request.details().steering.ignores_robots {
            stated.delay = stated.delay.max(self.consult_robots(request, clock).await?);
        }
        if let Some(response) = errand.recall(&self.fetcher) {
            return Ok(response);
        }
        let turns = &self.engine.0.turns;
        let places = self.places_at(request.site());
        let _place = places.acquire().await;
        let (permit, _asker) = clock.stopped_for(stated.permit(request.site())).await;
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
    async fn consult_robots(&self, request: &Request, clock: &Clock) -> Result<Duration, Failure> {
        let (cache, file) = (&self.engine.0.robots, robots::request_for(request));
        // A page cannot wait out the retries of every tracker that is down.
        let settings = Settings {
            retries: 0,
            ..Settings::clone(&self.settings)
        };
        let fetch = cache.fetch(file, &self.fetcher, &settings, &self.stated, None);
        let verdict = match self.stated.may_wait(request.site()) {
            true => clock.stopped_for(fetch).await,
            false => fetch.await,
        };
        let rules = verdict.rules?;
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
