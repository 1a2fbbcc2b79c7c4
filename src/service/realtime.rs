//! Realtime calls: checking them, and handing them to a project's long-lived workers.
//!
//! A call is answered by its deadline whatever its worker does, and never touches the database.

use std::sync::Arc;

use bytes::Bytes;
use tokio::sync::SemaphorePermit;

use super::version::Version;
use super::{Error, Result, Service, Ties, recovery};
use crate::crawl::{Batch, Fault, Mode, Plan, Probe};
use crate::model::{Callback, Object, SpiderInfo};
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

/// A call that has passed the checks.
pub struct Prepared<'a> {
    permit: SemaphorePermit<'a>,
    version: Arc<Version>,
    plan: Plan,
}

pub struct Parsed {
    /// JSON in the probe's form, which by default is a [`Reply`].
    pub body: Bytes,
    pub fault: Option<Fault>,
}

impl Service {
    /// Finds a call's spider and checks the call. `vet` sees the two first.
    pub async fn prepare(
        &self,
        mut call: Call,
        vet: fn(&SpiderInfo, &mut Call) -> Result<()>,
    ) -> Result<Prepared<'_>> {
        let permit = self.admit_call()?;
        let (project, request) = (call.project.as_deref(), call.probe.request.as_ref());
        let (served, spider) = match (&call.spider, request) {
            (Some(name), _) => self.spider_here(project, name).await?,
            (None, Some(request)) => self.spider_covering(project, &request.url).await?,
            (None, None) => return Err(Error::Invalid("name a spider or a URL".into())),
        };
        vet(&spider, &mut call)?;
        let request = call.probe.request.as_ref();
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
        let version = spider.version.clone();
        Ok(Prepared {
            permit,
            version,
            plan,
        })
    }

    /// Runs a call on a worker. Dropping the future stops the crawl.
    pub async fn run(&self, prepared: Prepared<'_>, ties: Ties) -> Result<Parsed> {
        let Prepared {
            permit: _permit,
            version,
            plan,
        } = prepared;
        let spider = plan.spider.clone();
        Ok(match recovery::answer(&version, plan, ties).await? {
            Ok(Answer { body, fault, .. }) => Parsed { body, fault },
            Err(late) => Parsed {
                body: Reply::render(&spider, &Batch::default()),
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
