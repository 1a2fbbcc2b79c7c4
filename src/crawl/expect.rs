//! A spider's own idea of a good run.

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::value::RawValue;

use crate::export::is_blank;
use crate::model::{Feed, Stats};

#[derive(Clone, Debug, Deserialize)]
pub struct Expect {
    /// The fewest items.
    pub items: Option<u64>,
    /// For each field, the least share of items that must fill it.
    pub fields: BTreeMap<String, f64>,
    /// The largest share of requests that may end in an error.
    pub error_share: f64,
    /// The largest fall in items since the last finished job, which only the service knows.
    pub drop: Option<f64>,
    /// Whether the items are to take the place of an earlier crawl's.
    #[serde(skip)]
    replaces_a_feed: bool,
}

impl Default for Expect {
    fn default() -> Expect {
        Expect {
            items: None,
            fields: BTreeMap::new(),
            error_share: 0.5,
            drop: None,
            replaces_a_feed: false,
        }
    }
}

impl Expect {
    /// The same, for a crawl that is delivered to these.
    pub fn feeding(mut self, feeds: &[Feed]) -> Expect {
        self.replaces_a_feed = feeds.iter().any(Feed::replaces);
        self
    }

    /// Whether the items would replace a feed, and the spider does not say how many are enough.
    pub fn guards_a_feed(&self) -> bool {
        self.replaces_a_feed && self.items.is_none()
    }

    /// Counts the expected fields that an item fills. Zero and false are values; blanks are not.
    pub fn tally(&self, item: &[u8], stats: &mut Stats) {
        if self.fields.is_empty() {
            return;
        }
        let values: BTreeMap<Cow<str>, &RawValue> =
            serde_json::from_slice(item).unwrap_or_default();
        for name in self.fields.keys() {
            let filled = values
                .get(name.as_str())
                .is_some_and(|value| !is_blank(value.get()));
            *stats.filled.entry(name.clone()).or_default() += u64::from(filled);
        }
    }

    /// The first expectation of items that the run has missed.
    pub fn missed(&self, stats: &Stats) -> Option<String> {
        let items = stats.items;
        // A redesign seldom raises, and must not put an empty file in place of the last good one.
        if items == 0 && self.guards_a_feed() {
            let why = "there were no items, so the feeds were left as they are; if that is no fault, \
                       put {job} in their names, or give a Netweir spider expect = netweir.Expect(items=0)";
            return Some(why.into());
        }
        if let Some(fewest) = self.items.filter(|fewest| items < *fewest) {
            return Some(format!(
                "the spider expects at least {fewest} items, and there were {items}"
            ));
        }
        self.fields.iter().find_map(|(name, share)| {
            let filled = stats.filled.get(name).copied().unwrap_or_default();
            ((filled as f64 / items.max(1) as f64) < *share).then(|| {
                let wanted = percent(*share);
                format!(
                    "the spider expects {name} in {wanted} of items, and {filled} of {items} had it"
                )
            })
        })
    }
}

/// Why a fall from `before` to `now` items is more than `largest` allows, if it is.
pub fn missed_drop(largest: f64, before: u64, now: u64) -> Option<String> {
    let fall = before.saturating_sub(now) as f64 / before.max(1) as f64;
    (fall > largest).then(|| {
        let (fall, largest) = (percent(fall), percent(largest));
        format!(
            "items fell by {fall}, from {before} to {now}, and the spider expects at most {largest}"
        )
    })
}

fn percent(share: f64) -> String {
    format!("{}%", (share * 1000.0).round() / 10.0)
}
