//! Realtime calls: checking them, and handing them to a project's long-lived workers.
//!
//! A call is answered by its deadline whatever its worker does, and never touches the database.

use bytes::Bytes;
use tokio::sync::SemaphorePermit;

use super::{Error, Result, Service, recovery};
use crate::crawl::{Batch, Fault, Mode, Probe};
use crate::model::{Callback, Object};
use crate::store::Inputs;
use crate::worker::Reply;
use crate::worker::messages::Answer;

pub(super) const MOST_CALLS: usize = 1024;

pub struct Call {
    pub project: Option<String>,
    /// If none is named, the one whose `allowed_domains` cover the URL.
    pub spider: Option<String>,
    pub args: Object,
    pub settings: Object,
    pub probe: Box<Probe>,
}

pub struct Parsed {
    /// A [`Reply`] as JSON.
    pub body: Bytes,
    pub fault: Option<Fault>,
}

impl Service {
    /// Runs one page through a spider. Dropping the future stops the crawl.
    pub async fn parse(&self, call: Call) -> Result<Parsed> {
        let _permit = self.admit_call()?;
        let (project, request) = (call.project.as_deref(), call.probe.request.as_ref());
        let (served, spider) = match (&call.spider, request) {
            (Some(name), _) => self.spider_named(project, name).await?,
            (None, Some(request)) => self.spider_covering(project, &request.url).await?,
            (None, None) => return Err(Error::Invalid("name a spider or a URL".into())),
        };
        self.check(&spider, &call.args, &call.settings)?;
        if let Some(Callback::Method(name)) = request.map(|request| &request.callback) {
            spider.check_callback(name).map_err(Error::Invalid)?;
        }
        let inputs = Inputs {
            args: call.args,
            settings: call.settings,
            start_urls: None,
        };
        let inputs = self.with_archives_placed(served, inputs);
        let plan = self.plan(&spider, inputs, Mode::Probe(call.probe));
        Ok(match recovery::answer(&spider.version, plan).await? {
            Ok(Answer { body, fault, .. }) => Parsed { body, fault },
            Err(late) => Parsed {
                body: Reply::render(&spider.name, &Batch::default()),
                fault: Some(late),
            },
        })
    }

    /// Counts a realtime call as in progress.
    pub(super) fn admit_call(&self) -> Result<SemaphorePermit<'_>> {
        self.calls
            .try_acquire()
            .map_err(|_| Error::Unavailable(format!("{MOST_CALLS} realtime calls are in progress")))
    }
}
