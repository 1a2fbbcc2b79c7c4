//! What a person sees of a crawl: its log, a progress line on a terminal, and a summary.

use std::io::Write;

use indicatif::{HumanBytes, ProgressBar, ProgressStyle};

use crate::crawl::{Batch, Outcome, Reason};
use crate::model::{Stats, printable};

pub struct Progress {
    spider: String,
    /// Hidden unless standard error is a terminal.
    line: ProgressBar,
}

impl Progress {
    pub fn new(spider: &str) -> Progress {
        let style = ProgressStyle::with_template("{spinner} {wide_msg}").expect("a valid template");
        Progress {
            spider: printable(spider).into_owned(),
            line: ProgressBar::new_spinner().with_style(style),
        }
    }

    /// Takes the progress line away while `write` runs.
    pub fn aside<T>(&self, write: impl FnOnce() -> T) -> T {
        self.line.suspend(write)
    }

    pub fn show(&self, batch: &Batch) {
        let mut text = batch.log.clone();
        match &batch.outcome {
            // The error that follows says it all.
            Some(outcome) if outcome.reason == Reason::NotStarted => self.line.finish_and_clear(),
            Some(outcome) => {
                self.line.finish_and_clear();
                text += &self.summary(&batch.stats, outcome);
            }
            None => {
                let Stats { queued, .. } = batch.stats;
                self.line.set_message(format!(
                    "{}: {}, {queued} queued",
                    self.spider,
                    counts(&batch.stats)
                ));
                self.line.tick();
            }
        }
        let _ = self.aside(|| std::io::stderr().write_all(text.as_bytes()));
    }

    fn summary(&self, stats: &Stats, outcome: &Outcome) -> String {
        let ending = match (&outcome.reason, &outcome.fault) {
            (_, Some(_)) => "failed".to_owned(),
            (Reason::Finished | Reason::Interrupted | Reason::Cancelled, _) => {
                outcome.reason.name().to_owned()
            }
            (Reason::Closed(said), _) => format!("closed itself ({})", printable(said)),
            (reason, _) => format!("stopped at {}", reason.name()),
        };
        let (spider, size) = (&self.spider, HumanBytes(stats.bytes));
        let mut text = format!(
            "{spider} {ending} after {:.1} s: {}, {size}\n",
            stats.elapsed,
            counts(stats)
        );
        let statuses = stats.statuses.iter().filter(|(status, _)| **status != 200);
        text += &row(
            "statuses",
            statuses.map(|(status, count)| (*count, format!("of {status}"))),
        );
        text += &row(
            "errors",
            stats
                .error_kinds
                .iter()
                .map(|(kind, tally)| (tally.count, printable(kind).into())),
        );
        let skipped = [
            (stats.duplicates, "already seen"),
            (stats.offsite, "outside allowed_domains"),
            (stats.robots_denied, "forbidden by robots.txt"),
            (stats.ignored, "ignored by a middleware"),
            (stats.too_deep, "past max_depth"),
            (stats.invalid_links, "not http(s) URLs"),
            (stats.queued, "still queued"),
        ];
        text += &row(
            "requests skipped",
            skipped.map(|(count, why)| (count, why.to_owned())),
        );
        let other = [
            (stats.cached, "from the cache"),
            (stats.retries, "retries"),
            (stats.redirects, "redirects"),
            (stats.dropped, "items dropped"),
        ];
        text + &row("also", other.map(|(count, what)| (count, what.to_owned())))
    }
}

fn counts(stats: &Stats) -> String {
    let count = |count: u64, noun| format!("{count} {noun}{}", if count == 1 { "" } else { "s" });
    let rate = stats.pages as f64 / stats.elapsed.max(0.001);
    format!(
        "{} ({rate:.0}/s), {}, {}",
        count(stats.pages, "page"),
        count(stats.items, "item"),
        count(stats.errors, "error")
    )
}

/// A line of the counts that are not zero, or nothing.
fn row(title: &str, counts: impl IntoIterator<Item = (u64, String)>) -> String {
    let counts = counts.into_iter().filter(|(count, _)| *count > 0);
    let parts: Vec<_> = counts
        .map(|(count, what)| format!("{count} {what}"))
        .collect();
    if parts.is_empty() {
        String::new()
    } else {
        format!("  {title}: {}\n", parts.join(", "))
    }
}
