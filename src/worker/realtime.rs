//! A worker that answers many realtime calls at once, for as long as the daemon keeps it.
//!
//! A reply's JSON is written here, once; the daemon passes it on as bytes.

use std::io;
use std::os::unix::net::UnixStream;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use bytes::Bytes;
use foldhash::{HashMap, HashSet};
use futures_util::FutureExt;
use serde::Serialize;
use serde_json::Value;
use tokio::task::{AbortHandle, JoinSet};
use tokio::time::Instant;
use utoipa::ToSchema;

use super::messages::{Answer, FromRealtime, ToRealtime};
use super::slate::{Slate, Task};
use super::wire;
use crate::crawl::{
    self, Batch, Cause, Checked, Dropped, Engine, Fault, Host, Mode, Outcome, Plan, Reason,
    Unfollowed, Witness,
};
use crate::model::{CrawlError, Stats};

/// The most of one call's warnings and errors that go to the daemon's log.
const MOST_LOGGED: usize = 32 << 10;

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

async fn serve(engine: Engine, slate: Arc<Slate>, socket: UnixStream) -> io::Result<()> {
    let engine_for = |task| engine.witnessed(Noted(slate.clone(), task));
    let mut loaded = HashSet::default();
    let (mut inbox, mut outbox) = wire::open(socket)?;
    let mut crawls = JoinSet::new();
    let mut calls = HashMap::<u64, AbortHandle>::default();
    loop {
        tokio::select! {
            message = inbox.next() => match message {
                Some(ToRealtime::Call { call, plan, spent }) => {
                    let mut plan = Arc::unwrap_or_clone(plan);
                    plan.spend(spent);
                    // Apart from the call, so that a slow import does not pass for a stuck callback.
                    if !loaded.contains(&plan.file) {
                        loaded.insert(plan.file.clone());
                        engine_for(Task::loading(&plan.file)).load(&plan.file);
                    }
                    let engine = engine_for(Task::Call(call));
                    calls.insert(call, crawls.spawn(answer(engine, call, plan)));
                }
                Some(ToRealtime::Abandon(call)) => {
                    calls.remove(&call).inspect(AbortHandle::abort);
                }
                Some(ToRealtime::Leave) | None => return Ok(()),
            },
            Some(first) = crawls.join_next() => {
                // All that are ready go in one write.
                for ended in std::iter::successors(Some(first), |_| crawls.try_join_next()) {
                    match ended {
                        Ok(answer) => {
                            calls.remove(&answer.call);
                            outbox.queue(&FromRealtime::Answer(answer))?;
                        }
                        Err(cause) if cause.is_cancelled() => {}
                        Err(cause) => return Err(cause.into()),
                    }
                }
                outbox.flush().await?;
            }
        }
    }
}

async fn answer(engine: Engine, call: u64, plan: Plan) -> Answer {
    if matches!(plan.mode, Mode::Trial(_)) {
        return answer_check(engine, call, plan).await;
    }
    let spider = plan.spider.clone();
    // A bug that one page runs into must not cost the other calls their worker.
    let crawl = AssertUnwindSafe(async { engine.crawl(plan).finish().await });
    let batch = crawl.catch_unwind().await.unwrap_or_else(|_| {
        let message = "the crawl hit a bug; the service's log says where";
        let (reason, fault) = (Reason::Cancelled, Some(Fault::new(Cause::Spider, message)));
        Batch {
            outcome: Some(Outcome { reason, fault }),
            ..Batch::default()
        }
    });
    let body = Reply::render(&spider, &batch);
    let fault = batch.outcome.and_then(|outcome| outcome.fault);
    let late = matches!(&fault, Some(fault) if fault.cause == Cause::Deadline);
    Answer {
        call,
        body,
        fault,
        log: troubles(&batch.log),
        late,
    }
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

/// The warnings and errors of a log, without their times.
fn troubles(log: &str) -> String {
    let (mut kept, mut keeps) = (String::new(), false);
    for mut line in log.split_inclusive('\n') {
        // The later lines of an entry are indented.
        if let Some((time, entry)) = line.split_once(' ')
            && !time.is_empty()
        {
            keeps = !entry.starts_with("DEBUG ") && !entry.starts_with("INFO ");
            line = entry;
        }
        if keeps && kept.len() + line.len() > MOST_LOGGED {
            kept += &line[..line.floor_char_boundary(MOST_LOGGED - kept.len())];
            return kept + "\n(the rest of this call's log is left out)\n";
        } else if keeps {
            kept += line;
        }
    }
    kept
}

/// What a realtime call gave.
#[derive(Serialize, ToSchema)]
pub struct Reply<'a> {
    spider: &'a str,
    #[schema(value_type = Vec<Object>)]
    items: [Value; 0],
    /// The requests that came out and were not fetched.
    requests: &'a [Unfollowed],
    /// The items that were left out on purpose.
    dropped: &'a [Dropped],
    errors: &'a [CrawlError],
    stats: &'a Stats,
}

impl Reply<'_> {
    /// The batch's items are JSON already, so they are copied into the empty list unparsed.
    pub fn render(spider: &str, batch: &Batch) -> Bytes {
        const ITEMS: &[u8] = br#","items":["#;
        let mut json = Vec::with_capacity(batch.items.len() + 1024);
        let reply = Reply {
            spider,
            items: [],
            requests: &batch.requests,
            dropped: &batch.dropped,
            errors: &batch.errors,
            stats: &batch.stats,
        };
        serde_json::to_writer(&mut json, &reply).expect("a reply is plain data");
        // Quotes inside the spider's name are escaped, so the first match is the list.
        let list = memchr::memmem::find(&json, ITEMS).expect("a reply has items") + ITEMS.len();
        let lines = batch.items.strip_suffix(b"\n").unwrap_or_default().iter();
        let items = lines.map(|&byte| if byte == b'\n' { b',' } else { byte });
        json.splice(list..list, items);
        json.into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn a_reply_holds_its_items_whatever_the_spider_is_called() {
        let name = r#"a","items":["#;
        for (lines, items) in [
            ("", json!([])),
            ("{\"a\":\"\\n\"}\n{}\n", json!([{"a": "\n"}, {}])),
        ] {
            let batch = Batch {
                items: lines.into(),
                ..Batch::default()
            };
            let reply: Value = serde_json::from_slice(&Reply::render(name, &batch)).unwrap();
            assert_eq!((&reply["spider"], &reply["items"]), (&json!(name), &items));
        }
    }
}
