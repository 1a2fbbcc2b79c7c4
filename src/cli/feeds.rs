//! The `feeds` of a crawl that runs in this process. Its items wait in a file until it has ended.

use std::io;

use jiff::Timestamp;

use crate::crawl::{Plan, Project};
use crate::export::{Spool, deliver, rehearse};
use crate::model::{Feed, Naming, Object, settings};

pub struct Feeds {
    feeds: Vec<Feed>,
    job: String,
    spool: Spool,
}

impl Feeds {
    /// `own` is the spider's settings. A file that cannot be written is refused now.
    pub fn open(plan: &Plan, own: &Object) -> Result<Option<Feeds>, String> {
        let feeds = Feed::among([&plan.settings, own])?;
        if feeds.is_empty() {
            return Ok(None);
        }
        let (project, job) = (
            Project::around(&plan.file),
            uuid::Uuid::now_v7().to_string(),
        );
        // A script that has no file has no root.
        let here = std::env::current_dir().unwrap_or_default();
        let root = here.join(settings::home(&project.root));
        let naming = Naming {
            spider: &plan.spider,
            project: &project.name(),
            job: &job,
            time: Timestamp::now(),
            root: &root,
        };
        let feeds: Vec<_> = feeds.iter().map(|feed| feed.of(&naming)).collect();
        for feed in &feeds {
            rehearse(feed, &job).map_err(|cause| format!("cannot write {feed}: {cause}"))?;
        }
        let spool = Spool::temporary().map_err(|cause| cause.to_string())?;
        Ok(Some(Feeds { feeds, job, spool }))
    }

    pub(super) fn write(&mut self, lines: &[u8]) -> io::Result<()> {
        self.spool.write(lines)
    }

    /// Delivers a crawl that succeeded, and gives what to tell the user. Items that reach no feed
    /// stay in their file, unless they are `kept_elsewhere`. It blocks.
    pub(super) fn finish(mut self, succeeded: bool, kept_elsewhere: bool) -> io::Result<String> {
        let (mut said, mut failures) = (Vec::new(), Vec::new());
        for feed in self.feeds.iter().filter(|_| succeeded) {
            match deliver(feed, &self.job, |take| self.spool.each_page(take)) {
                Ok(()) => said.push(format!("wrote {feed}")),
                Err(cause) => failures.push(format!("cannot write {feed}: {cause}")),
            }
        }
        if !succeeded {
            said.push("no feed was written, since the crawl did not finish".into());
        }
        self.spool.is_needed &= !kept_elsewhere && (!succeeded || !failures.is_empty());
        let kept = format!("the items are in {}", self.spool.path.display());
        let parts = failures.iter().chain(&said).map(String::as_str);
        let parts: Vec<_> = parts
            .chain(self.spool.is_needed.then_some(&*kept))
            .collect();
        match failures.is_empty() {
            true => Ok(parts.join("; ")),
            false => Err(io::Error::other(parts.join("; "))),
        }
    }
}
