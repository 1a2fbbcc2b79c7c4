//! Where the items of a crawl in this process go: files, standard output, feeds and a checkpoint.

use std::io::{self, ErrorKind};
use std::path::Path;

use super::checkpoint::Checkpoint;
use super::feeds::Feeds;
use crate::crawl::Plan;
use crate::export::{Destination, Writer};
use crate::model::Object;

pub struct Outputs {
    destinations: Vec<Destination>,
    /// Whether standard output is there only for lack of any other.
    is_unnamed: bool,
    pub(super) writers: Vec<Writer>,
    pub(super) feeds: Option<Feeds>,
    pub(super) checkpoint: Option<Checkpoint>,
}

impl Outputs {
    /// Takes hold of standard output, if items may go there, and touches no file yet.
    pub fn new(mut destinations: Vec<Destination>) -> io::Result<Outputs> {
        let is_unnamed = destinations.is_empty();
        destinations.extend(is_unnamed.then(Destination::default));
        let printed = destinations.iter().filter(|to| to.path.is_none());
        Ok(Outputs {
            writers: printed.map(Writer::open).collect::<io::Result<_>>()?,
            destinations,
            is_unnamed,
            feeds: None,
            checkpoint: None,
        })
    }

    /// Opens the rest. `own` is the spider's settings, and a checkpoint knows its crawl by `args`.
    /// `how_to_overwrite` is the caller's spelling of that. What the caller asked for wrongly is
    /// `InvalidInput`.
    pub fn open(
        &mut self,
        plan: &Plan,
        own: &Object,
        args: &Object,
        how_to_overwrite: &str,
    ) -> io::Result<()> {
        let wrong = |why| io::Error::new(ErrorKind::InvalidInput, why);
        self.feeds = Feeds::open(plan, own).map_err(wrong)?;
        if self.is_unnamed && self.feeds.is_some() {
            self.writers.clear();
        }
        let folder = [&plan.settings, own]
            .into_iter()
            .find_map(|settings| settings.get("checkpoint"));
        let claim = |folder| Checkpoint::claim(Path::new(folder), &plan.file, &plan.spider, args);
        let checkpoint = folder.and_then(|folder| folder.as_str()).map(claim);
        self.checkpoint = checkpoint.transpose().map_err(wrong)?;
        for to in &mut self.destinations {
            if let Some(checkpoint) = &mut self.checkpoint {
                checkpoint.adopt(to)?;
            }
            to.check(how_to_overwrite).map_err(wrong)?;
        }
        for file in self.destinations.iter().filter(|to| to.path.is_some()) {
            self.writers.push(Writer::open(file)?);
        }
        Ok(())
    }
}
