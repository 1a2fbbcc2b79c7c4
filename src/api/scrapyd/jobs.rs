//! Scrapyd's endpoints for jobs.
//!
//! Scrapyd calls every job that has ended `finished`, so `outcome` and `error` are added.

use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde_json::{Value, json};

use super::projects::check_project;
use super::{Answer, App, Form, Refusal, files, project_named, unloaded};
use crate::model::{Object, scrapy, settings};
use crate::service::{Error, JOB_ARGUMENT, Submission, VERSION_ARGUMENT};
use crate::store::{Feed, Group, Inputs, Summary};

/// The signals that ask a process to end, by name and by number.
const ENDING_SIGNALS: &str = "HUP INT QUIT KILL TERM 1 2 3 9 15";

pub async fn schedule(app: App, mut form: Form) -> Answer {
    let (project, name) = (form.required("project")?, form.required("spider")?);
    let version = form.optional("_version")?.filter(|name| !name.is_empty());
    let id = form.optional("jobid")?.filter(|id| !id.is_empty());
    let id = id.unwrap_or_else(|| uuid::Uuid::now_v7().simple().to_string());
    let priority = form.optional("priority")?;
    let priority = priority.as_deref().map_or(Ok(0.0), read_priority)?;
    let changes = form.all("setting")?;

    let mut own = Object::from_iter([(JOB_ARGUMENT.to_owned(), Value::from(&*id))]);
    own.extend((version.as_deref()).map(|version| (VERSION_ARGUMENT.to_owned(), version.into())));
    let spider = match app.spider_anywhere(Some(&project), &name, &own).await {
        Err(Error::NotFound(_)) => {
            check_project(&app, &project).await?;
            let mut refusal = Refusal::not_found("spider", &name);
            if let Ok(served) = project_named(&app, &project) {
                let listing = app.listing_of(served, version.as_deref()).await?;
                let cause = listing.errors.first().map(unloaded);
                (refusal.message).extend(cause.map(|cause| format!(" ({})", cause.message)));
            }
            return Err(refusal);
        }
        found => found?.1,
    };
    let mut settings = Object::new();
    for change in &changes {
        let wanted = || Refusal::new("setting is invalid: write setting=NAME=VALUE");
        let (name, text) = change.split_once('=').ok_or_else(wanted)?;
        let name = name.trim();
        let read = match spider.is_scrapy() {
            true => scrapy::from_text(name, text).map(|value| (name, value)),
            false => settings::from_either_name(name, text),
        };
        let (name, value) = read.map_err(Refusal::new)?;
        settings.insert(name.into(), value);
    }
    let submission = Submission {
        id: Some(id),
        project: Some(project),
        spider: name,
        priority,
        inputs: Inputs {
            args: form.rest()?,
            settings,
            start_urls: None,
        },
        ..Submission::default()
    };
    let (id, _) = app.submit_with(submission, own).await?;
    Ok(json!({"jobid": id}))
}

fn read_priority(text: &str) -> Result<f64, Refusal> {
    let number = text.trim().parse::<f64>().ok().filter(|n| !n.is_nan());
    let number = number.map(|number| number.clamp(i32::MIN.into(), i32::MAX.into()));
    number.ok_or_else(|| {
        Refusal::new(format!(
            "priority is invalid: could not convert string to float: b'{text}'"
        ))
    })
}

pub async fn cancel(app: App, mut form: Form) -> Answer {
    let (project, id) = (form.required("project")?, form.required("job")?);
    if let Some(signal) = form.optional("signal")?
        && !ENDING_SIGNALS.split(' ').any(|known| known == signal)
    {
        return Err(Refusal::new(format!(
            "signal is invalid: a job can only be cancelled, with one of {ENDING_SIGNALS}"
        )));
    }
    let job = find(&app, Some(&project), &id).await?;
    let mut group = job.and_then(|job| job.group());
    group.take_if(|group| *group == Group::Ended);
    if group.is_some() {
        match app.cancel(&id).await {
            Ok(_) => {}
            Err(Error::Conflict(_) | Error::NotFound(_)) => group = None,
            Err(cause) => return Err(cause.into()),
        }
    }
    Ok(json!({"prevstate": group.map(name_of)}))
}

pub async fn status(app: App, mut form: Form) -> Answer {
    let (id, project) = (form.required("job")?, form.optional("project")?);
    let job = find(&app, project.as_deref(), &id).await?;
    let group = job.as_ref().and_then(Summary::group);
    let mut keys = json!({"currstate": group.map(name_of)});
    if let (Some(job), Some(Group::Ended)) = (&job, group) {
        add_outcome(&mut keys, job);
    }
    Ok(keys)
}

/// A job is still found after its project has been deleted, since it may still be running.
async fn find(app: &App, project: Option<&str>, id: &str) -> Result<Option<Summary>, Refusal> {
    let job = app.summary(id).await?;
    let job = job.filter(|job| project.is_none_or(|project| project == job.project));
    if let (None, Some(project)) = (&job, project) {
        check_project(app, project).await?;
    }
    Ok(job)
}

pub async fn list(app: App, mut form: Form) -> Answer {
    let project = form.optional("project")?;
    if let Some(project) = &project {
        check_project(&app, project).await?;
    }
    let (groups, zone) = (app.overview(project.as_deref()).await?, TimeZone::system());
    let [pending, running, finished] =
        groups.map(|jobs| jobs.iter().map(|job| entry(job, &zone)).collect::<Value>());
    Ok(json!({"pending": pending, "running": running, "finished": finished}))
}

pub async fn count(app: App, _: Form) -> Answer {
    let (pending, running, finished) = app.census().await?;
    Ok(json!({"pending": pending, "running": running, "finished": finished}))
}

fn name_of(group: Group) -> &'static str {
    match group {
        Group::Waiting => "pending",
        Group::Running => "running",
        Group::Ended => "finished",
    }
}

fn entry(job: &Summary, zone: &TimeZone) -> Value {
    let time = |milliseconds: Option<i64>| {
        let time = Timestamp::from_millisecond(milliseconds?).ok()?;
        let local = zone.to_datetime(time);
        Some(local.strftime("%Y-%m-%d %H:%M:%S%.6f").to_string())
    };
    let object = |json: &Option<String>| -> Object {
        serde_json::from_str(json.as_deref().unwrap_or("{}")).unwrap_or_default()
    };
    let mut keys = json!({"id": job.id, "project": job.project, "spider": job.spider});
    let group = job.group();
    if group == Some(Group::Waiting) {
        let mut args = object(&job.args);
        keys["version"] = args.shift_remove(VERSION_ARGUMENT).unwrap_or_default();
        keys["settings"] = object(&job.settings).into();
        keys["args"] = args.into();
        return keys;
    }
    if group == Some(Group::Running) {
        // A worker's pid is no handle on its job, which goes on in another if it is killed.
        keys["pid"] = Value::Null;
    }
    keys["start_time"] = time(job.started_at).into();
    if group == Some(Group::Ended) {
        keys["end_time"] = time(job.finished_at).into();
    }
    keys["log_url"] = files::url(job, Feed::Log).into();
    keys["items_url"] = files::url(job, Feed::Items).into();
    if group == Some(Group::Ended) {
        add_outcome(&mut keys, job);
    }
    keys
}

fn add_outcome(keys: &mut Value, job: &Summary) {
    keys["outcome"] = job.state.name().into();
    keys["finish_reason"] = job.finish_reason.clone().into();
    keys["error"] = job.error.clone().into();
}
