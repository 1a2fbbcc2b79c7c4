//! A worker that answers many realtime calls at once, for as long as the daemon keeps it.
//!
//! A reply's JSON is written here, once; the daemon passes it on as bytes.

use std::io;
use std::os::unix::net::UnixStream;
use std::panic::AssertUnwindSafe;
use std::time::Duration;

use bytes::Bytes;
use foldhash::HashMap;
use futures_util::FutureExt;
use serde::Serialize;
use serde_json::Value;
use tokio::task::{AbortHandle, JoinSet};
use tokio::time::{Instant, timeout};
use utoipa::ToSchema;

use super::messages::{Answer, ToRealtime};
use super::wire;
use crate::crawl::{
    self, Batch, Cause, Checked, Dropped, Engine, Fault, Host, Mode, Outcome, Plan, Reason,
    Unfollowed,
};
use crate::model::{CrawlError, Stats};

/// Past a call's deadline, how long a running callback has to return.
const STUCK_AFTER: Duration = Duration::from_millis(100);

pub fn run(host: &'static dyn Host, socket: UnixStream) -> io::Result<()> {
    crawl::drive(host, |engine| serve(engine, socket))?
}

async fn serve(engine: Engine, socket: UnixStream) -> io::Result<()> {
    let (mut inbox, mut outbox) = wire::open(socket)?;
    let mut crawls = JoinSet::new();
    let mut calls = HashMap::<u64, AbortHandle>::default();
    loop {
        tokio::select! {
            message = inbox.next() => match message {
                Some(ToRealtime::Call(call, plan)) => {
                    calls.insert(call, crawls.spawn(answer(engine.clone(), call, *plan)));
                }
                Some(ToRealtime::Abandon(call)) => {
                    calls.remove(&call).inspect(AbortHandle::abort);
                }
                None => return Ok(()),
            },
            Some(first) = crawls.join_next() => {
                // All that are ready go in one write.
                for ended in std::iter::successors(Some(first), |_| crawls.try_join_next()) {
                    match ended {
                        Ok(answer) => {
                            calls.remove(&answer.call);
                            outbox.queue(&answer)?;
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
    let stuck = late && timeout(STUCK_AFTER, engine.responsive()).await.is_err();
    Answer {
        call,
        body,
        fault,
        stuck,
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
        stuck: late && timeout(STUCK_AFTER, engine.responsive()).await.is_err(),
    }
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
