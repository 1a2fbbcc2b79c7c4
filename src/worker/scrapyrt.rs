//! A probe's reply as ScrapyRT writes it, with its stats under Scrapy's names.

use std::borrow::Cow;
use std::collections::BTreeMap;

use bytes::Bytes;
use jiff::Timestamp;
use nix::sys::resource::{UsageWho, getrusage};
use serde::Serialize;
use serde_json::Value;

use super::reply::with_items;
use crate::crawl::{Batch, Cause, Fault, Reason};
use crate::model::{CrawlError, Object, Stats, Traffic};

const OLD_NAME: &str = "The start_requests parameter is deprecated, use spider_start instead.";

/// A call, from its start.
pub struct Call {
    limit: i64,
    warns: bool,
    began: Timestamp,
    memory: u64,
}

#[derive(Serialize)]
struct Reply<'a> {
    status: &'static str,
    items: [Value; 0],
    items_dropped: Vec<Dropped<'a>>,
    stats: BTreeMap<Cow<'a, str>, Value>,
    spider_name: &'a str,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    errors: Vec<Cow<'a, str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    warnings: Option<[&'static str; 1]>,
}

#[derive(Serialize)]
struct Dropped<'a> {
    item: &'a Object,
    exception: &'a str,
    response: Option<&'a str>,
}

#[derive(Default)]
struct Figures<'a>(BTreeMap<Cow<'a, str>, Value>);

impl<'a> Figures<'a> {
    fn set(&mut self, name: impl Into<Cow<'a, str>>, value: impl Into<Value>) {
        self.0.insert(name.into(), value.into());
    }

    /// A counter that stayed at zero is left out.
    fn count(&mut self, name: impl Into<Cow<'a, str>>, count: u64) {
        if count > 0 {
            self.set(name, count);
        }
    }

    fn count_traffic(&mut self, traffic: &Traffic, queued: u64) {
        for (method, count) in &traffic.methods {
            self.count(format!("downloader/request_method_count/{method}"), *count);
        }
        for (status, count) in &traffic.statuses {
            self.count(format!("downloader/response_status_count/{status}"), *count);
        }
        for (kind, count) in &traffic.failures {
            self.count(format!("downloader/exception_type_count/{kind}"), *count);
        }
        let sent = traffic.methods.values().sum();
        for (name, count) in [
            ("downloader/request_bytes", traffic.request_bytes),
            ("downloader/request_count", sent),
            ("downloader/response_bytes", traffic.response_bytes),
            ("downloader/response_count", traffic.statuses.values().sum()),
            (
                "downloader/exception_count",
                traffic.failures.values().sum(),
            ),
            ("request_depth_max", traffic.depth.into()),
            ("scheduler/enqueued", sent + queued),
            ("scheduler/enqueued/memory", sent + queued),
            ("scheduler/dequeued", sent),
            ("scheduler/dequeued/memory", sent),
        ] {
            self.count(name, count);
        }
    }

    fn count_pages(&mut self, stats: &Stats) {
        let mut raised = 0;
        for (kind, tally) in &stats.error_kinds {
            if tally.example.traceback.is_some() {
                raised += tally.count;
                self.count(format!("spider_exceptions/{kind}"), tally.count);
            }
        }
        let blocked = stats.error_kinds.get("blocked").map_or(0, |one| one.count);
        for (name, count) in [
            ("spider_exceptions/count", raised),
            ("response_received_count", stats.pages + blocked),
            ("httperror/response_ignored_count", blocked),
            ("item_scraped_count", stats.items),
            ("item_dropped_count", stats.dropped),
            ("retry/count", stats.retries),
            ("dupefilter/filtered", stats.duplicates),
            ("offsite/filtered", stats.offsite),
            ("robotstxt/forbidden", stats.robots_denied),
        ] {
            self.count(name, count);
        }
    }

    fn count_log(&mut self, log: &str) {
        let mut levels = BTreeMap::<_, u64>::new();
        for entry in log.lines().filter(|line| !line.starts_with(' ')) {
            if let Some(level) = entry.split(' ').nth(1) {
                *levels.entry(level).or_default() += 1;
            }
        }
        for (level, count) in levels {
            self.count(format!("log_count/{level}"), count);
        }
    }
}

impl Call {
    pub fn begin(limit: i64, warns: bool) -> Call {
        Call {
            limit,
            warns,
            began: Timestamp::now(),
            memory: peak_memory(),
        }
    }

    /// The reply, or the fault of a call that ScrapyRT's callers must see fail.
    pub fn render(&self, spider: &str, batch: &Batch) -> Result<Bytes, Fault> {
        let outcome = batch.outcome.as_ref().expect("it is the last batch");
        if let Some(fault) = &outcome.fault
            && (matches!(outcome.reason, Reason::NotStarted | Reason::Cancelled)
                || matches!(fault.cause, Cause::Plan | Cause::Address))
        {
            return Err(fault.clone());
        }
        let dropped = batch.dropped.iter().map(|one| Dropped {
            item: &one.item,
            exception: &one.reason,
            response: one.response.as_deref(),
        });
        let reply = Reply {
            status: "ok",
            items: [],
            items_dropped: dropped.collect(),
            stats: self.figures(batch, &outcome.reason).0,
            spider_name: spider,
            errors: batch.errors.iter().filter_map(listed).collect(),
            warnings: self.warns.then_some([OLD_NAME]),
        };
        Ok(as_python_writes(&with_items(&reply, &batch.items)))
    }

    fn figures<'a>(&self, batch: &'a Batch, reason: &Reason) -> Figures<'a> {
        let (mut figures, stats) = (Figures::default(), &batch.stats);
        // Otherwise they are a Scrapy spider's own.
        if !stats.custom.contains_key("finish_reason") || stats.traffic.is_some() {
            let time = |time: Timestamp| format!("{time:.6}").replace('Z', "+00:00");
            figures.set("start_time", time(self.began));
            figures.set("finish_time", time(Timestamp::now()));
            figures.set("elapsed_time_seconds", stats.elapsed);
            figures.set("finish_reason", reason.name());
            figures.set("finish_reason_error", *reason == Reason::MaxErrors);
            figures.count("memusage/startup", self.memory);
            figures.count("memusage/max", peak_memory());
            if let Some(traffic) = &stats.traffic {
                figures.count_traffic(traffic, stats.queued);
            }
            figures.count_pages(stats);
            figures.count_log(&batch.log);
        }
        for (name, value) in &stats.custom {
            figures.set(name.as_str(), value.clone());
        }
        if *reason == Reason::Timeout {
            figures.set("finish_reason", reason.name());
        } else if *reason == Reason::Finished && self.limit != 0 && !batch.requests.is_empty() {
            let limit = self.limit;
            let why = format!("stop generating requests, only {limit} requests allowed");
            figures.set("finish_reason", why);
        }
        figures
    }
}

/// ScrapyRT lists what callbacks raise. What only Netweir refuses is listed too, or nothing would
/// tell the caller of it.
fn listed(error: &CrawlError) -> Option<Cow<'_, str>> {
    let is_refusal = matches!(&*error.kind, "address" | "invalid_item" | "invalid_request");
    let traceback = error.traceback.as_deref().map(Cow::Borrowed);
    traceback.or_else(|| is_refusal.then(|| error.to_string().into()))
}

/// Of this worker, in bytes.
fn peak_memory() -> u64 {
    getrusage(UsageWho::RUSAGE_SELF).map_or(0, |usage| usage.max_rss() as u64 * 1024)
}

/// Compact JSON as one line of ASCII with a space after each `,` and `:`, which scripts search.
pub fn as_python_writes(json: &[u8]) -> Bytes {
    let mut out = Vec::with_capacity(json.len() + json.len() / 2);
    let mut rest = json;
    while let Some((&byte, after)) = rest.split_first() {
        out.push(byte);
        rest = after;
        match byte {
            b',' | b':' if rest.first() != Some(&b' ') => out.push(b' '),
            b'"' => rest = write_text(rest, &mut out),
            _ => {}
        }
    }
    out.push(b'\n');
    out.into()
}

/// Writes up to a string's closing quote and that too, and gives what follows.
fn write_text<'a>(mut json: &'a [u8], out: &mut Vec<u8>) -> &'a [u8] {
    let mut at = 0;
    while let Some(&byte) = json.get(at) {
        at += match byte {
            b'"' => break,
            b'\\' => 2,
            ..0x80 => 1,
            _ => {
                let (letter, rest) = json[at..].split_at(byte.leading_ones() as usize);
                out.extend_from_slice(&json[..at]);
                for unit in str::from_utf8(letter).expect("it is JSON").encode_utf16() {
                    let digit = |shift: u16| b"0123456789abcdef"[usize::from(unit >> shift & 15)];
                    out.extend_from_slice(&[b'\\', b'u', digit(12), digit(8), digit(4), digit(0)]);
                }
                (json, at) = (rest, 0);
                0
            }
        };
    }
    let (text, rest) = json.split_at(json.len().min(at + 1));
    out.extend_from_slice(text);
    rest
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn json_is_spaced_and_escaped_as_python_does_it() {
        let json = r#"{"a,b":["é😀:\\","\",",1],"":{}}"#;
        let wanted = r#"{"a,b": ["\u00e9\ud83d\ude00:\\", "\",", 1], "": {}}"#;
        assert_eq!(as_python_writes(json.as_bytes()), format!("{wanted}\n"));
    }
}
