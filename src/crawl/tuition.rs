//! Has a spider learn its samples before its crawl begins.
//!
//! Each sample's page is fetched by a probe of its own, with the spider's settings and middlewares.
//! So it is fetched as any other page would be, and leaves no trace in the crawl's limits or journal.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use bytes::Bytes;
use foldhash::HashMap;
use tokio::sync::mpsc::UnboundedSender;
use tokio::sync::mpsc::error::SendError;

use super::feeds::Sitemaps;
use super::outlet::Event;
use super::run::CLOSE;
use super::samples::{SamplePage, Samples, stored_page};
use super::{
    Cause, Context, Course, Crawl, Engine, Extraction, Hooks, Mode, Moment, Opened, Outlet, Page,
    Plan, Probe, Reading, Reason, Refusal, Reply, Spider,
};
use crate::model::{CrawlError, Failure, Level, Rate, Request, Settings, parse_url};

pub(super) struct Tuition {
    pub engine: Engine,
    pub plan: Arc<Plan>,
    pub context: Arc<Context>,
    pub events: UnboundedSender<Event>,
}

impl Tuition {
    /// Gives the spider back if it can start now. Otherwise it comes again as an event.
    pub fn admit(self, mut opened: Box<Opened>) -> Option<Box<Opened>> {
        let first = opened.rules.first().and_then(|it| it.extraction.clone());
        let Some(Extraction::Learned(sampling)) = first else {
            return Some(opened);
        };
        let samples = sampling.samples.clone();
        if sampling.are_written || self.plan.trusted || self.plan.args.is_empty() {
            let urls = samples.all.iter().filter_map(|it| parse_url(&it.url).ok());
            urls.for_each(|url| opened.named.add_origin(&url));
        }
        if samples.layouts().is_some() {
            return Some(opened);
        }
        tokio::spawn(async move {
            let pages = tokio::select! {
                pages = self.pages(&samples, &opened) => Some(pages),
                () = self.events.closed() => None,
            };
            let engine = self.engine.clone();
            engine.post(move || self.finish(&samples, pages, opened));
        });
        None
    }

    async fn pages(&self, samples: &Samples, opened: &Opened) -> Vec<SamplePage> {
        let (mut pages, mut fetched) = (Vec::new(), HashMap::default());
        for sample in &samples.all {
            if sample.html.is_none() && !fetched.contains_key(&sample.url) {
                fetched.insert(&sample.url, self.fetch(&sample.url, opened).await);
            }
            pages.push(stored_page(sample).unwrap_or_else(|| fetched[&sample.url].clone()));
        }
        pages
    }

    async fn fetch(&self, url: &str, opened: &Opened) -> SamplePage {
        let probe = Probe {
            request: Some(Request::get(parse_url(url)?)),
            depth: 1,
            timeout: Duration::MAX,
            ..Probe::default()
        };
        let plan = Plan {
            mode: Mode::Probe(probe.into()),
            ..Plan::clone(&self.plan)
        };
        let fetcher = Arc::new(StandIn {
            spider: opened.spider.clone(),
            page: OnceLock::new(),
        });
        // The archives are the crawl's own to open.
        let settings = Settings {
            warc: None,
            har: None,
            ..Settings::clone(&opened.settings)
        };
        let opened = Opened {
            spider: fetcher.clone(),
            settings: settings.into(),
            rules: Arc::default(),
            hooks: Hooks {
                outputs: false,
                ..opened.hooks
            },
            probed: None,
            ..opened.clone()
        };
        let open = move |_: &Plan, _, reply: Reply<_>| reply(Ok(opened));
        let mut crawl = Crawl::opened_by(self.engine.clone(), plan, None, open);
        let fault = crawl.finish().await.outcome.and_then(|it| it.fault);
        let page = fetcher.page.get().cloned();
        page.ok_or_else(|| fault.map_or("its page was not fetched".into(), |it| it.message))
    }

    /// Runs on the main thread. There are no pages if the crawl has gone meanwhile.
    fn finish(self, samples: &Samples, pages: Option<Vec<SamplePage>>, opened: Box<Opened>) {
        let close = |opened: Box<Opened>| {
            let outlet = Outlet::new(CLOSE, self.events.clone(), self.context.clone(), None);
            opened.spider.close(Reason::Cancelled, outlet);
        };
        let Some(pages) = pages else {
            return close(opened);
        };
        if let Err(why) = samples.learn(&pages) {
            close(opened);
            let refusal = Refusal::new(Cause::Spider, "samples", why);
            return drop(self.events.send(Event::Opened(Err(refusal))));
        }
        let (log, file) = (&self.context.log, samples.file.display());
        match samples.keep() {
            Ok(()) => log.write(
                Level::Info,
                format_args!("learned the samples, into {file}"),
            ),
            Err(why) => log.write(Level::Warning, format_args!("{why}; each run learns anew")),
        }
        let sent = self.events.send(Event::Opened(Ok(opened)));
        if let Err(SendError(Event::Opened(Ok(opened)))) = sent {
            close(opened);
        }
    }
}

/// Fetches as the spider does, keeps the page, and runs none of its callbacks.
struct StandIn {
    spider: Arc<dyn Spider>,
    page: OnceLock<Arc<Page>>,
}

impl Spider for StandIn {
    fn start(self: Arc<Self>, outlet: Outlet) {
        outlet.finish(None);
    }

    fn modify(self: Arc<Self>, _: Request, outlet: Outlet) {
        outlet.finish(None);
    }

    fn parse(self: Arc<Self>, page: Arc<Page>, _: Reading, outlet: Outlet) {
        self.page.get_or_init(|| page);
        outlet.finish(None);
    }

    fn steer(self: Arc<Self>, request: Request, moment: Moment, reply: Reply<Course>) {
        self.spider.clone().steer(request, moment, reply);
    }

    fn sitemaps(&self) -> Result<Sitemaps, CrawlError> {
        self.spider.sitemaps()
    }

    fn fail(self: Arc<Self>, _: Request, _: Failure, _: Option<Arc<Page>>, outlet: Outlet) {
        outlet.finish(None);
    }

    fn close(self: Arc<Self>, _: Reason, outlet: Outlet) {
        outlet.finish(None);
    }

    fn rate(&self) -> Option<Rate> {
        self.spider.rate()
    }

    fn needs_closing(&self) -> bool {
        false
    }

    fn has_state(&self) -> bool {
        false
    }

    fn save_state(&self) -> Result<Bytes, String> {
        self.spider.save_state()
    }
}
