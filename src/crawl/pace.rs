//! When a site may be sent its next request.
//!
//! Stated limits (`min_delay`, Crawl-delay, `Retry-After`) always hold: here within a crawl, and
//! through `turns` across crawls. The adaptive delay aims at `target_concurrency` requests in
//! progress at the site: it is their latency divided by that number.

use std::time::Duration;

use tokio::time::Instant;

use crate::model::{Response, Settings};

/// Timers are no finer than this, so a shorter adaptive delay would be stretched to it.
const TIMER_STEP: Duration = Duration::from_millis(1);
/// The most that 429s alone raise the delay to. A site that wants more says `Retry-After`.
const LONGEST_PENALTY: Duration = Duration::from_secs(5);

pub struct Pace {
    adaptive: Duration,
    stated: Duration,
    /// Of late: it creeps up while replies are slower.
    quickest_reply: Option<Duration>,
    last_sent: Option<Instant>,
    resting_until: Option<Instant>,
}

impl Pace {
    pub fn new(settings: &Settings) -> Pace {
        let start = settings.start_delay.min(settings.max_delay);
        Pace {
            adaptive: if settings.throttle {
                start
            } else {
                Duration::ZERO
            },
            stated: settings.min_delay,
            quickest_reply: None,
            last_sent: None,
            resting_until: None,
        }
    }

    /// The time of the next turn, if it is a matter of time. The next hop of a redirect is part of
    /// a visit under way, so only stated limits hold it back.
    pub fn next_turn(&self, is_hop: bool) -> Option<Instant> {
        let adaptive = Some(self.adaptive).filter(|delay| *delay >= TIMER_STEP && !is_hop);
        let delay = adaptive.unwrap_or_default().max(self.stated);
        let after_delay = self
            .last_sent
            .filter(|_| !delay.is_zero())
            .map(|sent| sent + delay);
        after_delay.max(self.resting_until)
    }

    pub fn has_delay(&self) -> bool {
        self.adaptive >= TIMER_STEP || !self.stated.is_zero()
    }

    pub fn stated(&self) -> Duration {
        self.stated
    }

    pub fn quickest_reply(&self) -> Option<Duration> {
        self.quickest_reply
    }

    pub fn sent(&mut self, now: Instant) {
        self.last_sent = Some(now);
    }

    pub fn state_delay(&mut self, delay: Duration) {
        self.stated = self.stated.max(delay);
    }

    pub fn rest_until(&mut self, time: Instant) {
        self.resting_until = self.resting_until.max(Some(time));
    }

    pub fn observe(&mut self, response: &Response, settings: &Settings) {
        let quickest = self.quickest_reply.get_or_insert(response.latency);
        *quickest = response.latency.min(*quickest + *quickest / 8);
        if !settings.throttle {
            return;
        }
        let target = response.latency.div_f64(settings.target_concurrency);
        let eased = target.max((self.adaptive + target) / 2);
        let delay = match response.status {
            429 if !response.headers.contains_key(http::header::RETRY_AFTER) => {
                let doubled = (self.adaptive * 2).max(settings.start_delay);
                doubled.min(LONGEST_PENALTY).max(self.adaptive).max(eased)
            }
            // A refusal is quick to send, and says nothing good about the site's load.
            _ if response.is_block() || response.status >= 500 => eased.max(self.adaptive),
            _ => eased,
        };
        self.adaptive = delay.min(settings.max_delay);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn after(responses: &[(u16, u64)]) -> Duration {
        let settings = Settings::default();
        let mut pace = Pace::new(&settings);
        for &(status, millis) in responses {
            let latency = Duration::from_millis(millis);
            pace.observe(
                &Response {
                    status,
                    latency,
                    ..Response::default()
                },
                &settings,
            );
        }
        let now = Instant::now();
        pace.sent(now);
        pace.next_turn(false)
            .map_or(Duration::ZERO, |turn| turn - now)
    }

    #[test]
    fn the_first_request_never_waits() {
        let mut pace = Pace::new(&Settings::default());
        pace.state_delay(Duration::from_secs(9));
        assert_eq!(pace.next_turn(false), None);
    }

    #[test]
    fn the_delay_rises_at_once_and_falls_by_halves() {
        assert_eq!(after(&[(200, 4000)]), Duration::from_secs(2));
        assert_eq!(after(&[(200, 100)]), Duration::from_millis(150));
        assert_eq!(after(&[(200, 1); 20]), Duration::ZERO);
        assert_eq!(after(&[(200, 1_000_000)]), Duration::from_secs(60));
    }

    #[test]
    fn quick_errors_never_speed_a_crawl_up() {
        assert_eq!(after(&[(503, 1); 5]), Duration::from_millis(250));
        assert_eq!(after(&[(429, 1); 2]), Duration::from_secs(1));
        assert_eq!(after(&[(429, 1); 30]), LONGEST_PENALTY);
    }
}
