//! A run's cache and archives: opening them, taking replies from the cache, and reporting trouble.

use std::path::PathBuf;

use tokio::task::JoinHandle;
use tokio::time::Instant;

use super::Run;
use crate::crawl::frontier::{SiteId, Ticket};
use crate::crawl::{Batch, Cause, Fault, Mode, Plan, Project, Reason, Refusal};
use crate::fetch::{Archives, Cache, Keeping, Target};
use crate::model::{CrawlError, Level, Request, Secrets, Settings};

/// The kind of error.
const ARCHIVE: &str = "archive";

/// What the settings ask for, and the plan allows.
pub fn open(plan: &Plan, settings: &Settings) -> Result<Keeping, Refusal> {
    // In a service, pages kept for ever would pass for today's.
    let may_cache = plan.trusted || settings.cache_expiry.is_some();
    let cache = settings.cache.as_ref().filter(|_| may_cache);
    let archives = settings.warc.is_some() || settings.har.is_some();
    if cache.is_none() && !archives {
        return Ok(Keeping::default());
    }
    let root = crate::model::settings::home(&Project::around(&plan.file).root);
    let mut secrets = Secrets::of_args(&plan.args);
    secrets.add_settings(settings);
    let target = |setting: &str, path: &Option<PathBuf>| {
        let confined = !plan.trusted && plan.settings.contains_key(setting);
        match path {
            Some(path) if confined && path.is_relative() => {
                Err(format!("this call cannot name a {setting} file"))
            }
            _ => Ok(path.as_ref().map(|path| Target {
                path: root.join(path),
                confined,
            })),
        }
    };
    let archives = archives.then(|| {
        let (warc, har) = (
            target("warc", &settings.warc)?,
            target("har", &settings.har)?,
        );
        Archives::open(warc, har, secrets.clone())
    });
    let refusal = |why| Refusal::new(Cause::Spider, ARCHIVE, why);
    Ok(Keeping {
        archives: archives.transpose().map_err(refusal)?,
        cache: cache.map(|folder| Cache::new(root.join(folder), settings, secrets, &inputs(plan))),
    })
}

/// What may have led a run to the cookies that it holds. A caller chooses the first page too.
fn inputs(plan: &Plan) -> Vec<u8> {
    let first = match &plan.mode {
        Mode::Probe(probe) if !plan.trusted => probe.request.as_ref(),
        _ => None,
    };
    let first = first.map(|request| (&request.url, request.details()));
    let inputs = (&plan.spider, &plan.args, &plan.start_urls, first);
    rmp_serde::to_vec(&inputs).expect("inputs are plain data")
}

impl Run {
    /// If the cache seems to have its reply, it is queued apart from those that must wait.
    pub(super) fn ticket(&self, id: u64, request: Request) -> Ticket {
        Ticket {
            cached: self.fetcher.has_cached(&request),
            ..Ticket::new(id, request)
        }
    }

    /// Deals with the site's first request, unless it is to be sent now. This uses no turn.
    pub(super) fn recall(&mut self, site: SiteId, now: Instant) -> bool {
        let Some(cache) = self.fetcher.cache() else {
            return false;
        };
        let Some(ticket) = self.frontier.site(site).front() else {
            return false;
        };
        let response = self.fetcher.recall(&ticket.request, None);
        if response.is_none() && !ticket.cached {
            return false;
        }
        let Some(mut ticket) = self.frontier.skip(site, now) else {
            return false;
        };
        ticket.cached = false;
        let Some(response) = response else {
            self.frontier.push(ticket, now);
            return true;
        };
        if self.context.stats().cached == 0 {
            let folder = cache.folder().display();
            self.log(
                Level::Info,
                format_args!("pages come from the cache in {folder}; delete it to fetch them anew"),
            );
        }
        if self.fetcher.archives().is_some() && self.context.stats().cached == 0 {
            self.log(
                Level::Warning,
                "pages from the cache are left out of the archives",
            );
        }
        self.context.stats().cached += 1;
        self.replied(ticket, response, None, now);
        true
    }

    /// What must end before the batch goes out, so that a power cut leaves no gap in the archives.
    pub fn sync_archives(&self, batch: &Batch) -> Option<JoinHandle<()>> {
        let is_lasting = batch.outcome.is_some() || !batch.ledger.is_empty();
        self.fetcher.archives().filter(|_| is_lasting)?.sync()
    }

    /// Fails a crawl whose archives have failed since it read its last page.
    pub fn vouch_for_archives(&self, batch: &mut Batch) {
        if let Some(outcome) = &mut batch.outcome
            && outcome.fault.is_none()
            && outcome.reason.is_judged()
            && let Some(why) = self.fetcher.archives().and_then(Archives::failure)
        {
            outcome.reason = Reason::ArchiveFailed;
            outcome.fault = Some(Fault::new(Cause::Spider, why));
            batch.largest_drop = None;
        }
    }

    /// A crawl stops before it reads a page that its archives lack, and may then be resumed.
    pub(super) fn report_keeping(&mut self) {
        if let Some(cache) = self.fetcher.cache()
            && let Some(cause) = cache.take_failure()
        {
            let folder = cache.folder().display();
            let message = format!("cannot write to the cache in {folder}: {cause}");
            self.warn_once("cache", message);
        }
        if let Some(why) = self.fetcher.archives().and_then(Archives::failure) {
            let error = self.context.record(CrawlError::new(ARCHIVE, why));
            self.fault = Some(Fault::new(Cause::Spider, error.message));
            self.stop(Reason::ArchiveFailed);
        }
    }
}
