//! Whether a crawl that has ended did its job.

use super::{Cause, Expect, Fault, Reason};
use crate::model::Stats;

/// Why the crawl counts as failed, if it does.
pub fn judge(reason: &Reason, stats: &Stats, expect: &Expect) -> Option<Fault> {
    if !reason.is_judged() {
        return None;
    }
    let commonest = stats.error_kinds.values().max_by_key(|tally| tally.count);
    let example = commonest.map_or_else(String::new, |tally| format!(": {}", tally.example));
    let Stats {
        pages,
        items,
        errors,
        requests,
        failed_requests,
        ..
    } = *stats;
    let message = if *reason == Reason::MaxErrors {
        format!("max_errors was reached{example}")
    } else if pages == 0 && errors > 0 {
        format!("no page was fetched{example}")
    } else if pages == 0 {
        format!("no page was fetched: {}", why_nothing(reason, stats))
    } else if failed_requests as f64 / requests.max(1) as f64 > expect.error_share {
        format!("{failed_requests} of {requests} requests ended in an error{example}")
    } else if items == 0 && errors > 0 {
        format!("there were errors and no items{example}")
    } else if items == 0 && *reason == Reason::TooFewItems {
        format!("{pages} pages gave no item, and min_items stopped the crawl")
    } else if items == 0 && stats.statuses.keys().all(|status| *status >= 400) {
        let statuses: Vec<_> = stats.statuses.keys().map(u16::to_string).collect();
        format!(
            "there were no items, and every page had an error status ({})",
            statuses.join(", ")
        )
    } else {
        expect.missed(stats)?
    };
    Some(Fault::new(Cause::Site, message))
}

pub fn why_nothing(reason: &Reason, stats: &Stats) -> String {
    let why = if stats.robots_denied > 0 {
        "robots.txt forbids it; obey_robots=False would fetch it anyway"
    } else if stats.ignored > 0 {
        "a middleware ignored the request"
    } else if stats.offsite > 0 {
        "it redirects to a host outside allowed_domains"
    } else if *reason != Reason::Finished {
        return format!("the crawl stopped first ({})", reason.name());
    } else if stats.duplicates > 0 {
        "the start requests redirect to each other"
    } else {
        "the spider has no start_urls, and start() gave no request"
    };
    why.to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fails(pages: u64, items: u64, failed_requests: u64, status: u16) -> bool {
        let stats = Stats {
            pages,
            items,
            errors: failed_requests,
            requests: pages + failed_requests,
            failed_requests,
            statuses: [(status, pages)].into(),
            ..Stats::default()
        };
        judge(&Reason::Finished, &stats, &Expect::default()).is_some()
    }

    #[test]
    fn too_few_items_is_a_failure_only_if_there_were_none() {
        for (items, fails) in [(0, true), (1, false)] {
            let stats = Stats {
                pages: 9,
                items,
                statuses: [(200, 9)].into(),
                ..Stats::default()
            };
            let fault = judge(&Reason::TooFewItems, &stats, &Expect::default());
            assert_eq!(fault.is_some(), fails);
        }
    }

    #[test]
    fn a_crawl_fails_when_most_requests_do_or_nothing_came_of_it() {
        assert!(fails(0, 0, 0, 200));
        assert!(fails(2, 2, 3, 200));
        assert!(fails(9, 0, 1, 200));
        assert!(fails(9, 0, 0, 404));
        assert!(!fails(3, 1, 3, 200));
        assert!(!fails(9, 0, 0, 200));
        assert!(!fails(9, 1, 0, 404));
    }
}
