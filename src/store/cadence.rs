//! When a schedule fires.

use croner::Cron;
use croner::parser::{CronParser, FixedTimeRule};
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};

use crate::model::suggestion;

const SHORTEST_PERIOD: f64 = 0.1;
const LONGEST_PERIOD: f64 = 1e9;
const LONGEST_LINE: usize = 1000;

pub enum Cadence {
    Cron(Box<Cron>, TimeZone),
    /// In milliseconds.
    Every(i64),
}

impl Cadence {
    pub fn new(cron: Option<&str>, every: Option<f64>, zone: &str) -> Result<Cadence, String> {
        let zone = zone_named(zone)?;
        match (cron, every) {
            (Some(line), None) if line.len() > LONGEST_LINE => {
                Err(format!("cron is longer than {LONGEST_LINE} characters"))
            }
            (Some(line), None) => {
                // As in Vixie cron, `30 2,14 * * *` runs twice a day whatever the clocks do.
                let parser = CronParser::builder().fixed_time_rule(FixedTimeRule::NoWildcard);
                let cron = parser.sloppy_ranges(true).build().parse(line);
                let cron = cron.map_err(|cause| format!("cron {line:?} is wrong: {cause}"))?;
                Ok(Cadence::Cron(cron.into(), zone))
            }
            (None, Some(seconds)) if (SHORTEST_PERIOD..=LONGEST_PERIOD).contains(&seconds) => {
                Ok(Cadence::Every((seconds * 1e3).round() as i64))
            }
            (None, Some(seconds)) => Err(format!(
                "every must be from {SHORTEST_PERIOD} to {LONGEST_PERIOD} seconds, not {seconds}"
            )),
            _ => Err("a schedule needs one of cron and every, and not both".into()),
        }
    }

    /// The first firing later than both `last` and `now`. A period keeps in step with `last`.
    pub fn next(&self, last: Timestamp, now: Timestamp) -> Option<Timestamp> {
        let now = now.max(last);
        match self {
            Cadence::Cron(cron, zone) => {
                let second = Timestamp::from_second(now.as_second()).ok()?;
                let found =
                    cron.find_next_occurrence(&second.to_zoned_datetime(zone.clone()), false);
                Some(found.ok()?.timestamp())
            }
            Cadence::Every(period) => {
                let periods = (now.as_millisecond() - last.as_millisecond()) / period + 1;
                last.checked_add(SignedDuration::from_millis(periods * period))
                    .ok()
            }
        }
    }

    /// `first`, and the firings that follow it.
    pub fn firings(&self, first: Option<Timestamp>) -> impl Iterator<Item = Timestamp> {
        std::iter::successors(first, |last| self.next(*last, *last))
    }
}

fn zone_named(name: &str) -> Result<TimeZone, String> {
    let known = TimeZone::get(name.trim()).ok();
    known.filter(|zone| !zone.is_unknown()).ok_or_else(|| {
        let names: Vec<_> = jiff::tz::db().available().collect();
        let start: String = name.chars().take(100).collect();
        let hint = suggestion(&start, names.iter().map(|name| name.as_str()));
        format!("timezone {start:?} is not an IANA name such as \"Europe/Paris\"{hint}")
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn in_paris(line: &str, from: &str, count: usize) -> Vec<String> {
        let cadence = Cadence::new(Some(line), None, "Europe/Paris").unwrap();
        let from = from.parse().unwrap();
        let firings = cadence.firings(cadence.next(from, from)).take(count);
        firings.map(|time| time.to_string()[8..16].into()).collect()
    }

    #[test]
    fn a_time_of_day_fires_once_when_the_clocks_skip_or_repeat_it() {
        let (spring, autumn) = ("2027-03-27T20:00:00.5Z", "2027-10-30T20:00:00Z");
        assert_eq!(in_paris("30 2 * * *", spring, 2), ["28T01:00", "29T00:30"]);
        assert_eq!(in_paris("30 2 * * *", autumn, 2), ["31T00:30", "01T01:30"]);
        assert_eq!(
            in_paris("30 2,14 * * *", spring, 2),
            ["28T01:00", "28T12:30"]
        );
        assert_eq!(
            in_paris("30 2,14 * * *", autumn, 2),
            ["31T00:30", "31T13:30"]
        );
        // A restart in the repeated hour, before the time comes round again.
        assert_eq!(
            in_paris("30 2 * * *", "2027-10-31T01:10:00Z", 1),
            ["01T01:30"]
        );
    }

    #[test]
    fn an_hourly_line_fires_every_hour_whatever_the_clocks_do() {
        let spring = in_paris("0 * * * *", "2027-03-27T23:30:00Z", 3);
        assert_eq!(spring, ["28T00:00", "28T01:00", "28T02:00"]);
        let autumn = in_paris("0 * * * *", "2027-10-30T23:30:00Z", 3);
        assert_eq!(autumn, ["31T00:00", "31T01:00", "31T02:00"]);
    }

    #[test]
    fn a_period_keeps_its_step_over_downtime_and_a_clock_put_back() {
        let cadence = Cadence::new(None, Some(60.0), "UTC").unwrap();
        let at = |second| Timestamp::from_second(second).unwrap();
        for (now, next) in [(7, 67), (66, 67), (67, 127), (1000, 1027), (0, 67)] {
            assert_eq!(cadence.next(at(7), at(now)), Some(at(next)));
        }
    }
}
