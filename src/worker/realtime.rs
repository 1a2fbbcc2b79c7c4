//! A worker that answers many realtime calls at once, for as long as the daemon keeps it.
//!
//! A reply's JSON is written here, once; the daemon passes it on as bytes.

use std::io;
use std::os::unix::net::UnixStream;
use std::panic::AssertUnwindSafe;
use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;
use foldhash::{HashMap, HashSet};
use futures_util::FutureExt;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::task::{AbortHandle, JoinSet};
use tokio::time::Instant;

use super::messages::{Answer, FromRealtime, Note, ToRealtime};
use super::reply::{self, Reply, Troubles};
use super::slate::{Slate, Task};
use super::{route, scrapyrt, stream, wire};
use crate::crawl::{self, Checked, Crawl, Engine, Form, Host, Mode, Plan, Witness};

pub fn run(host: &'static dyn Host, socket: UnixStream) -> io::Result<()> {
    let ((), mut files) = wire::read_with_descriptors(&socket)?;
    let slate = Slate::open(files.first().ok_or(io::ErrorKind::InvalidData)?)?;
    let keeper = files.pop().ok_or(io::ErrorKind::InvalidData)?;
    drop(files);
    crawl::drive(host, |engine| async move {
        super::turns::connect(&engine, keeper.into())?;
        serve(engine, slate.into(), socket).await
    })?
}

/// Notes a task's work on the slate.
struct Noted(Arc<Slate>, Task);

impl Witness for Noted {
    fn owe(&self) {
        self.0.owe();
    }

    fn begin(&self) {
        self.0.begin(self.1);
    }

    fn end(&self) {
        self.0.end();
    }

    fn commit(&self) -> bool {
        matches!(self.1, Task::Call(call) if self.0.commit(call))
    }
}

/// For a call that talks with the daemon before its answer.
pub struct Link {
    pub call: u64,
    pub heard: UnboundedReceiver<ToRealtime>,
    said: UnboundedSender<FromRealtime>,
    slate: Arc<Slate>,
}

impl Link {
    pub fn say(&self, note: Note) {
        let _ = self.said.send(FromRealtime::Note(self.call, note));
    }

    /// Whether the call is still this worker's. If so it will not run again elsewhere.
    pub fn commit(&self) -> bool {
        self.slate.commit(self.call)
    }
}

async fn serve(engine: Engine, slate: Arc<Slate>, socket: UnixStream) -> io::Result<()> {
    let engine_for = |task| engine.witnessed(Noted(slate.clone(), task));
    let mut loaded = HashSet::<std::path::PathBuf>::default();
    // Apart from the call, so that a slow import does not pass for a stuck callback.
    let mut engine_after = |file: &Path, call| {
        if !loaded.contains(file) {
            loaded.insert(file.to_owned());
            engine_for(Task::loading(file)).load(file);
        }
        engine_for(Task::Call(call))
    };
    let (said, mut notes) = unbounded_channel();
    let link = |call| {
        let (tell, heard) = unbounded_channel();
        let (said, slate) = (said.clone(), slate.clone());
        (
            Link {
                call,
                heard,
                said,
                slate,
            },
            Some(tell),
        )
    };
    let (mut inbox, mut outbox) = wire::open(socket)?;
    let (mut crawls, mut ended_crawls) = (JoinSet::new(), Vec::new());
    let mut calls = HashMap::<u64, (AbortHandle, Option<UnboundedSender<ToRealtime>>)>::default();
    loop {
        tokio::select! {
            message = inbox.next() => match message {
                Some(ToRealtime::Call { call, plan, spent }) => {
                    let mut plan = Arc::unwrap_or_clone(plan);
                    plan.spend(spent);
                    let (engine, form) = (engine_after(&plan.file, call), form_of(&plan));
                    calls.insert(call, if form.streams() {
                        let (link, tell) = link(call);
                        let answer = stream::answer(engine, plan, form, link);
                        (crawls.spawn(answer.map(|answer| (answer, None))), tell)
                    } else {
                        (crawls.spawn(answer(engine, call, plan)), None)
                    });
                }
                Some(ToRealtime::Visit { call, visit, spent }) => {
                    let (engine, (link, tell)) = (engine_after(&visit.file, call), link(call));
                    let answer = route::answer(engine, visit, spent, link);
                    calls.insert(call, (crawls.spawn(answer.map(|answer| (answer, None))), tell));
                }
                Some(message @ (ToRealtime::More(call) | ToRealtime::Told { call, .. })) => {
                    if let Some((_, Some(tell))) = calls.get(&call) {
                        let _ = tell.send(message);
                    }
                }
                Some(ToRealtime::Abandon(call)) => {
                    calls.remove(&call).inspect(|call| call.0.abort());
                }
                Some(ToRealtime::Leave) | None => return Ok(()),
            },
            Some(note) = notes.recv() => outbox.send(&note).await?,
            Some(first) = crawls.join_next() => {
                // All that are ready go in one write, each after its call's last notes.
                for ended in std::iter::successors(Some(first), |_| crawls.try_join_next()) {
                    while let Ok(note) = notes.try_recv() {
                        outbox.queue(&note)?;
                    }
                    match ended {
                        Ok((answer, crawl)) => {
                            ended_crawls.extend(crawl);
                            calls.remove(&answer.call);
                            outbox.queue(&FromRealtime::Answer(answer))?;
                        }
                        Err(cause) if cause.is_cancelled() => {}
                        Err(cause) => return Err(cause.into()),
                    }
                }
                outbox.flush().await?;
                // Tidied up now, so that neither these callers nor the next wait for it.
                ended_crawls.clear();
                if calls.is_empty() {
                    engine.free_spiders();
                }
            }
        }
    }
}

fn form_of(plan: &Plan) -> Form {
    match &plan.mode {
        Mode::Probe(probe) => probe.form,
        _ => Form::Whole,
    }
}

/// With the crawl that gave it, to be dropped once the answer has gone.
async fn answer(engine: Engine, call: u64, plan: Plan) -> (Answer, Option<Crawl>) {
    if matches!(plan.mode, Mode::Trial(_)) {
        return (Box::pin(answer_check(engine, call, plan)).await, None);
    }
    let spider = plan.spider.clone();
    let scrapyrt = match form_of(&plan) {
        Form::Scrapyrt { limit, warns } => Some(scrapyrt::Call::begin(limit, warns)),
        _ => None,
    };
    let mut crawl = None;
    let batch = reply::unless_bug(async { crawl.insert(engine.crawl(plan)).finish().await }).await;
    let mut log = Troubles::default();
    log.add(&batch.log);
    let fault = (batch.outcome.as_ref()).and_then(|outcome| outcome.fault.clone());
    let Some(scrapyrt) = scrapyrt else {
        let body = Reply::render(&spider, &batch);
        return (reply::answer(call, body, fault, log), crawl);
    };
    let mut answer = reply::answer(call, Bytes::new(), fault, log);
    match scrapyrt.render(&spider, &batch) {
        Ok(body) => (answer.body, answer.fault) = (body, None),
        Err(fault) => answer.fault = Some(fault),
    }
    (answer, crawl)
}

async fn answer_check(engine: Engine, call: u64, plan: Plan) -> Answer {
    let (spider, began, limit) = (plan.spider.clone(), Instant::now(), plan.timeout());
    let checked = AssertUnwindSafe(engine.check(plan, |_| {}))
        .catch_unwind()
        .await;
    let cut_short = || vec![Checked::unchecked(&spider, "the check was cut short")];
    let results = checked.ok().flatten().unwrap_or_else(cut_short);
    let late = limit.is_some_and(|limit| began.elapsed() >= limit);
    Answer {
        call,
        body: serde_json::to_vec(&results)
            .expect("results are plain data")
            .into(),
        fault: None,
        log: String::new(),
        late,
    }
}
