//! What a realtime call's answer holds: its reply as JSON, and the part of its log worth keeping.

use std::panic::AssertUnwindSafe;

use bytes::Bytes;
use futures_util::FutureExt;
use serde::Serialize;
use serde_json::Value;
use utoipa::ToSchema;

use super::messages::Answer;
use crate::crawl::{Batch, Cause, Dropped, Fault, Outcome, Reason, Unfollowed};
use crate::model::{CrawlError, Stats};

/// The most of one call's warnings and errors that go to the daemon's log.
const MOST_LOGGED: usize = 32 << 10;

pub fn answer(call: u64, body: Bytes, fault: Option<Fault>, log: Troubles) -> Answer {
    Answer {
        call,
        body,
        late: matches!(&fault, Some(fault) if fault.cause == Cause::Deadline),
        fault,
        log: log.kept,
    }
}

/// A bug that one page runs into must not cost the other calls their worker.
pub async fn unless_bug(batch: impl Future<Output = Batch>) -> Batch {
    let batch = AssertUnwindSafe(batch).catch_unwind().await;
    batch.unwrap_or_else(|_| {
        let message = "the crawl hit a bug; the service's log says where";
        let (reason, fault) = (Reason::Cancelled, Some(Fault::new(Cause::Spider, message)));
        Batch {
            outcome: Some(Outcome { reason, fault }),
            ..Batch::default()
        }
    })
}

/// The warnings and errors of a log, without their times.
#[derive(Default)]
pub struct Troubles {
    kept: String,
}

impl Troubles {
    pub fn add(&mut self, log: &str) {
        let (kept, mut keeps) = (&mut self.kept, false);
        for mut line in log.split_inclusive('\n') {
            // The later lines of an entry are indented.
            if let Some((time, entry)) = line.split_once(' ')
                && !time.is_empty()
            {
                keeps = !entry.starts_with("DEBUG ") && !entry.starts_with("INFO ");
                line = entry;
            }
            let Some(room) = MOST_LOGGED.checked_sub(kept.len()) else {
                return;
            };
            if keeps && line.len() > room {
                *kept += &line[..line.floor_char_boundary(room)];
                *kept += "\n(the rest of this call's log is left out)\n";
            } else if keeps {
                *kept += line;
            }
        }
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
    pub fn render(spider: &str, batch: &Batch) -> Bytes {
        let reply = Reply {
            spider,
            items: [],
            requests: &batch.requests,
            dropped: &batch.dropped,
            errors: &batch.errors,
            stats: &batch.stats,
        };
        with_items(&reply, &batch.items).into()
    }
}

/// A reply whose second member is an empty list of `items`. The lines are JSON already, so they
/// are copied into it unparsed.
pub fn with_items(reply: &impl Serialize, lines: &[u8]) -> Vec<u8> {
    const ITEMS: &[u8] = br#","items":["#;
    let mut frame = Vec::with_capacity(1024);
    serde_json::to_writer(&mut frame, reply).expect("a reply is plain data");
    // Quotes inside the first member are escaped, so the first match is the list.
    let list = memchr::memmem::find(&frame, ITEMS).expect("a reply has items") + ITEMS.len();
    let lines = lines.strip_suffix(b"\n").unwrap_or_default();
    let mut json = [&frame[..list], lines, &frame[list..]].concat();
    memchr::memchr_iter(b'\n', lines).for_each(|at| json[list + at] = b',');
    json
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
