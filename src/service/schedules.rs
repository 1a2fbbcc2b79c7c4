//! What callers do with schedules, and the one timer that fires them all.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};
use tokio::task::spawn_blocking;

use super::jobs::{checked_id, joined, to_the_end};
use super::news::News;
use super::queue::MOMENT;
use super::{Error, Result, Service, check_timeout, redact};
use crate::fetch::webhook;
use crate::model::Object;
use crate::store::{self, Definition, Run, Saved, Schedule, SchedulePage};

/// Pairs of fields of which a schedule has one.
const RIVALS: [[&str; 2]; 2] = [["cron", "every"], ["crawl", "check"]];

impl Service {
    /// Creates or replaces a schedule, and says whether it is new.
    pub async fn put_schedule(
        self: &Arc<Self>,
        id: Option<String>,
        definition: Definition,
    ) -> Result<(Schedule, bool)> {
        let id = checked_id(id)?;
        self.edit_schedule(id, |_| Ok(json!(definition))).await
    }

    /// Replaces the fields that `changes` names. Null takes one away.
    pub async fn change_schedule(self: &Arc<Self>, id: &str, changes: Object) -> Result<Schedule> {
        let changed = |old: Option<&Definition>| {
            let mut fields = json!(old.ok_or_else(|| no_schedule(id))?);
            for pair in RIVALS {
                if pair
                    .iter()
                    .any(|name| changes.get(*name).is_some_and(|new| !new.is_null()))
                {
                    (fields[pair[0]], fields[pair[1]]) = (Value::Null, Value::Null);
                }
            }
            for (name, value) in &changes {
                fields[name] = value.clone();
            }
            Ok(fields)
        };
        Ok(self.edit_schedule(id.to_owned(), changed).await?.0)
    }

    /// Firings that fall while it is paused are not made up for.
    pub async fn pause_schedule(self: &Arc<Self>, id: &str, paused: bool) -> Result<Schedule> {
        let changes = Object::from_iter([("paused".to_owned(), paused.into())]);
        self.change_schedule(id, changes).await
    }

    /// `edit` gives the new definition from the old one.
    async fn edit_schedule(
        self: &Arc<Self>,
        id: String,
        edit: impl Fn(Option<&Definition>) -> Result<Value>,
    ) -> Result<(Schedule, bool)> {
        loop {
            if let Some(is_new) = self.try_edit(&id, &edit).await? {
                return Ok((self.find_schedule(&id).await?, is_new));
            }
        }
    }

    /// Whether it is new. `None` if another call, on any node, changed it first.
    async fn try_edit(
        self: &Arc<Self>,
        id: &str,
        edit: impl Fn(Option<&Definition>) -> Result<Value>,
    ) -> Result<Option<bool>> {
        let saved = self.store.saved_schedule(id).await?;
        let old = saved.as_ref().map(|saved| &saved.private);
        let mut fields = edit(old)?;
        if let Some(saved) = &saved {
            restore_secrets(&mut fields, &json!(saved.shown), &json!(saved.private));
        }
        let wrong = |cause| Error::Invalid(format!("the JSON body is wrong: {cause}"));
        let new = self
            .vetted(serde_json::from_value(fields).map_err(wrong)?, old)
            .await?;
        let next = match old {
            Some(old) if old.fires_as(&new) && old.paused == new.paused => None,
            _ => Some(first_firing(&new, old)?),
        };
        if old == Some(&new) {
            return Ok(Some(false));
        }
        let (service, id, old) = (self.clone(), id.to_owned(), old.cloned());
        to_the_end(async move {
            let new = joined(spawn_blocking(|| with_shown(new))).await?;
            let is_saved = (service.store.save_schedule(&id, old.as_ref(), &new, next)).await;
            service.tell(News::Schedules);
            Ok(is_saved?.then_some(old.is_none()))
        })
        .await
    }

    /// The definition with its defaults written out, or what is wrong with it. What is as it was is
    /// not checked again, so a schedule whose spider has gone can still be paused.
    async fn vetted(&self, mut new: Definition, old: Option<&Definition>) -> Result<Definition> {
        new.timezone.get_or_insert_with(|| "UTC".into());
        new.overlap.get_or_insert_default();
        new.paused = Some(
            new.paused
                .or(old.and_then(|old| old.paused))
                .unwrap_or(false),
        );
        let url = new.webhook.as_deref().map(webhook::parse).transpose();
        new.webhook = url.map_err(Error::Invalid)?.map(String::from);
        match (new.crawl.take(), &mut new.check) {
            (Some(crawl), None) => {
                let inputs = crawl.inputs().map_err(Error::Invalid)?;
                let mut crawl = crawl.with_inputs(inputs.clone());
                crawl.priority.get_or_insert(0);
                if old.and_then(|old| old.crawl.as_ref()) != Some(&crawl) {
                    let project = crawl.project.as_deref();
                    let (project, spider) =
                        (self.spider_anywhere(project, &crawl.spider, &Object::new())).await?;
                    self.check(&spider, &inputs.args, &inputs.settings)?;
                    crawl.project = Some(project);
                }
                new.crawl = Some(crawl);
            }
            (None, Some(check)) => {
                check.timeout = Some(check_timeout(check.timeout)?.as_secs_f64());
                if old.and_then(|old| old.check.as_ref()) != Some(&*check) {
                    let project = check.project.as_deref();
                    if let Some(name) = &check.spider {
                        let found = self.spider_anywhere(project, name, &Object::new()).await?;
                        check.project = Some(found.0);
                    } else if let Some(project) = project {
                        self.project_anywhere(project).await?;
                    }
                }
            }
            _ => {
                let wanted = "a schedule needs one of crawl and check, and not both";
                return Err(Error::Invalid(wanted.into()));
            }
        }
        Ok(new)
    }

    pub async fn find_schedule(&self, id: &str) -> Result<Schedule> {
        (self.store.schedule(id).await?).ok_or_else(|| no_schedule(id))
    }

    pub async fn schedules(&self, cursor: Option<i64>, limit: usize) -> Result<SchedulePage> {
        Ok(self.store.schedules(cursor, limit).await?)
    }

    /// Its jobs and checks stay, and go on.
    pub async fn delete_schedule(&self, id: &str) -> Result<()> {
        let deleted = self.store.delete_schedule(id).await?;
        deleted.then_some(()).ok_or_else(|| no_schedule(id))
    }

    /// Fires it now, paused or not, and gives the run once that has ended or `wait` has passed.
    pub async fn run_schedule(self: &Arc<Self>, id: &str, wait: Duration) -> Result<Run> {
        let mut run = self.fire_now(id).await?;
        if !wait.is_zero() {
            run.state = match run.is_job {
                true => self.job(&run.id, wait).await?.state,
                false => self.kept_check(&run.id, wait).await?.state,
            };
        }
        Ok(run)
    }

    /// Its overlap rule holds, and its next firing stays.
    async fn fire_now(self: &Arc<Self>, id: &str) -> Result<Run> {
        let (service, id) = (self.clone(), id.to_owned());
        to_the_end(async move {
            let run = service.store.fire_now(&id).await;
            service.fired();
            run?.ok_or_else(|| no_schedule(&id))?.ok_or_else(|| {
                Error::Conflict(format!(
                    "schedule {id:?} has a run that has not ended, and its overlap rule allows no other"
                ))
            })
        })
        .await
    }

    /// Fires each schedule at its time, until the service stops.
    pub(super) async fn keep_time(&self) -> Option<()> {
        loop {
            let next = self.persist(|| self.store.next_firing()).await?;
            if self.wait_for(next, &self.bells.rescheduled).await? {
                let has_fired = self.persist(|| self.store.fire_due()).await?;
                // Also after a try whose answer was lost.
                self.fired();
                if !has_fired {
                    tokio::time::sleep(MOMENT).await;
                }
            }
        }
    }

    fn fired(&self) {
        self.tell(News::Work);
        self.tell(News::Checks);
    }
}

/// None if it is paused.
fn first_firing(new: &Definition, old: Option<&Definition>) -> Result<Option<Timestamp>> {
    let now = store::clock();
    let first = new.cadence().map_err(Error::Invalid)?.next(now, now);
    if first.is_none() && !old.is_some_and(|old| old.fires_as(new)) {
        let line = new.cron.as_deref().unwrap_or_default();
        return Err(Error::Invalid(format!(
            "cron {line:?} names no time that will ever come"
        )));
    }
    Ok(first.filter(|_| new.paused != Some(true)))
}

fn with_shown(private: Definition) -> Result<Saved> {
    let mut shown = private.clone();
    shown.webhook = shown.webhook.as_deref().map(webhook::shown);
    if let Some(crawl) = shown.crawl.take() {
        let inputs = crawl.inputs().map_err(Error::Invalid)?;
        shown.crawl = Some(crawl.with_inputs(redact::shown(&inputs)));
    }
    Ok(Saved { private, shown })
}

/// Where a caller sends back what it was shown, puts back what that stood for.
fn restore_secrets(new: &mut Value, shown: &Value, private: &Value) {
    match new {
        _ if shown.is_null() => {}
        _ if new == shown => *new = private.clone(),
        Value::Object(fields) => {
            for (name, value) in fields {
                restore_secrets(value, &shown[name], &private[name]);
            }
        }
        Value::Array(values) => {
            for (at, value) in values.iter_mut().enumerate() {
                restore_secrets(value, &shown[at], &private[at]);
            }
        }
        _ => {}
    }
}

fn no_schedule(id: &str) -> Error {
    Error::NotFound(format!("no schedule has the id {id:?}"))
}
