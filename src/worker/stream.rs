//! A probe whose caller takes its output as it comes.
//!
//! One part is under way at a time, and the crawl waits until the caller wants the next. So a
//! caller who stops reading holds one part, and the socket stays free for the other calls.

use std::io::Write;
use std::mem::take;

use bytes::Bytes;
use serde::Serialize;
use tokio::time::{Instant, timeout_at};

use super::messages::{Answer, Note};
use super::realtime::Link;
use super::reply::{self, Reply, Troubles};
use crate::crawl::{Batch, Engine, Form, Plan};
use crate::model::Stats;

#[derive(Serialize)]
struct Summary<'a> {
    spider: &'a str,
    stats: &'a Stats,
}

pub async fn answer(engine: Engine, plan: Plan, form: Form, mut link: Link) -> Answer {
    let spider = plan.spider.clone();
    let deadline = Instant::now() + plan.timeout().expect("a call has a timeout");
    let mut crawl = engine.crawl(plan);
    let (mut log, mut has_begun) = (Troubles::default(), false);
    loop {
        let mut batch = reply::unless_bug(crawl.next()).await;
        log.add(&batch.log);
        let outcome = batch.outcome.take();
        let has_ended = outcome.is_some();
        let fault = outcome.and_then(|outcome| outcome.fault);
        if fault.is_some() && !has_begun {
            // The caller can still be given an error status, with all that came out.
            return reply::answer(link.call, Reply::render(&spider, &batch), fault, log);
        }
        let part = match form {
            Form::Events => events(&batch),
            _ => take(&mut batch.items),
        };
        if !part.is_empty() {
            if !has_begun && !link.commit() {
                // It has been given to another worker, and nobody reads this.
                return reply::answer(link.call, Bytes::new(), None, log);
            }
            has_begun = true;
            link.say(Note::Part(part));
            if !has_ended {
                let _ = timeout_at(deadline, link.heard.recv()).await;
            }
        }
        if has_ended {
            let summary = Summary {
                spider: &spider,
                stats: &batch.stats,
            };
            let body = serde_json::to_vec(&summary).expect("a summary is plain data");
            return reply::answer(link.call, body.into(), fault, log);
        }
    }
}

/// A line for each event: its name, a space, and its JSON.
fn events(batch: &Batch) -> Bytes {
    fn add(lines: &mut Vec<u8>, name: &str, values: &[impl Serialize]) {
        for value in values {
            write!(lines, "{name} ").expect("it is in memory");
            serde_json::to_writer(&mut *lines, value).expect("an event is plain data");
            lines.push(b'\n');
        }
    }
    let mut lines = Vec::with_capacity(batch.items.len());
    for item in batch.items.split_inclusive(|&byte| byte == b'\n') {
        lines.extend_from_slice(b"item ");
        lines.extend_from_slice(item);
    }
    add(&mut lines, "request", &batch.requests);
    add(&mut lines, "dropped", &batch.dropped);
    // Not `error`, which a browser's EventSource has for a lost connection.
    add(&mut lines, "failed", &batch.errors);
    lines.into()
}
