//! `netweir fetch` and `shell`: single pages, fetched as a spider would fetch them.

use std::time::Duration;

use bytes::Bytes;
use url::Url;

use super::console::{Console, Fetched, Output, Visit, remark};
use super::{Exit, target};
use crate::crawl::{Cause, Host, Plan, Reason, drive};
use crate::model::printable;

#[derive(clap::Args)]
pub struct How {
    /// Fetch as this spider does, by name or file [default: the project's one spider for the
    /// URL, or else default settings]
    #[arg(long, value_name = "NAME")]
    spider: Option<String>,
    /// Stop at a redirect
    #[arg(long)]
    no_redirect: bool,
    #[command(flatten)]
    pub options: target::Options,
}

#[derive(clap::Args)]
pub struct Fetch {
    #[arg(value_parser = target::typed_url)]
    url: Url,
    /// Print the status and the headers in place of the body
    #[arg(long)]
    headers: bool,
    #[command(flatten)]
    how: How,
}

#[derive(clap::Args)]
pub struct Shell {
    /// A URL or a file, to load as `page`
    target: Option<String>,
    /// Run this code, print its value and exit
    #[arg(short, value_name = "CODE")]
    code: Option<String>,
    #[command(flatten)]
    how: How,
}

impl How {
    pub fn visit(&self, url: Option<&Url>, host: &dyn Console) -> Result<Visit, Exit> {
        let spider = match (&self.spider, url) {
            (Some(name), _) => Some(self.options.find(name, host)?),
            (None, Some(url)) => self.options.covering(url, host)?.ok(),
            (None, None) => None,
        };
        // The page is fetched by our engine, which cannot run a Scrapy spider.
        let spider = spider.filter(|spider| !spider.is_scrapy());
        let plan = self.options.plan_for(spider.as_ref(), host)?;
        Ok(Visit {
            plan: plan.into_trial(Duration::MAX),
            redirect: !self.no_redirect,
        })
    }
}

pub fn fetch(args: Fetch, host: &dyn Console) -> Result<(), Exit> {
    let mut output = Output::reserve()?;
    let visit = args.how.visit(Some(&args.url), host)?;
    host.catch_signals();
    let (page, failure) = host.fetch(visit, args.url.as_str())?;
    match page {
        Some(page) if args.headers => output.write(head(&page))?,
        Some(page) => {
            if page.status >= 300 && failure.is_none() {
                remark(&format!("netweir: the status is {}\n", page.status));
            }
            match output.is_terminal() {
                true => output.write(&*printable(&page.text.replace("\r\n", "\n")))?,
                false => output.write(&page.body)?,
            }
        }
        None => {}
    }
    failure.map(Exit::Failed).map_or(Ok(()), Err)
}

fn head(page: &Fetched) -> String {
    let lines = page.headers.iter().map(|(name, value)| {
        let value = String::from_utf8_lossy(value.as_bytes());
        format!("< {name}: {}\n", printable(&value))
    });
    format!("< {}\n{}", page.status, lines.collect::<String>())
}

pub fn shell(args: Shell, host: &dyn Console) -> Result<(), Exit> {
    let mut url = None;
    if let Some(text) = &args.target {
        match target::typed_file(text) {
            Some(file) => drop(target::readable(&file)?),
            None => url = Some(target::typed_url(text).map_err(Exit::Usage)?),
        }
    }
    let visit = args.how.visit(url.as_ref(), host)?;
    host.shell(visit, args.target.as_deref(), args.code.as_deref())
}

/// Runs the trial behind one page. Gives its cookies, if they changed.
pub fn run_trial(host: &'static dyn Host, plan: Plan) -> Result<Option<Bytes>, Exit> {
    let ended = drive(host, |engine| async move {
        let (mut crawl, mut snapshot) = (engine.crawl(plan), None);
        loop {
            let batch = crawl.next_or_interrupted().await;
            remark(&batch.log);
            snapshot = batch.snapshot.or(snapshot);
            if let Some(outcome) = batch.outcome {
                return (outcome, snapshot);
            }
        }
    });
    let (outcome, snapshot) = ended.map_err(|cause| Exit::Failed(cause.to_string()))?;
    match outcome.fault {
        _ if outcome.reason == Reason::Interrupted => Err(Exit::Interrupted),
        Some(fault) if fault.cause == Cause::Plan => Err(Exit::Usage(fault.message)),
        // Any other fault is the page's, and its errback has had it.
        Some(fault) if fault.cause == Cause::Spider => Err(Exit::Failed(fault.message)),
        _ => Ok(snapshot),
    }
}
