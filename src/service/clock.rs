//! Times of day: reading those that callers give, and waiting for them.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::Value;
use tokio::sync::Notify;
use tokio::time::sleep;

use super::Service;
use crate::store::clock;

/// Timers count neither a suspended machine's time nor a step of its clock.
const LONGEST_SLEEP: Duration = Duration::from_mins(1);

/// In seconds this is the year 5138, and in milliseconds 1973.
const MILLISECONDS_FROM: f64 = 1e11;

/// RFC 3339, or seconds since 1970. The error completes a sentence that starts with its name.
pub fn parse_time(value: &Value) -> Result<Timestamp, String> {
    let text = value.as_str().map(str::trim);
    let seconds = value.as_f64().or_else(|| text?.parse().ok());
    let time = match (seconds, text) {
        (Some(seconds), _) if seconds >= MILLISECONDS_FROM => {
            return Err(format!(
                "is {value}, which looks like milliseconds; give seconds since 1970"
            ));
        }
        // A delay, a year or 20300131, any of which would be taken for long ago.
        (Some(seconds), _) if seconds < 1e8 || seconds.is_nan() => None,
        (Some(seconds), _) => Timestamp::from_millisecond((seconds * 1e3).ceil() as i64).ok(),
        (None, Some(text)) => match text.parse::<Timestamp>() {
            Err(_) if text.parse::<jiff::civil::DateTime>().is_ok() => {
                return Err(format!(
                    "is {value}, which names no time zone; end the time in Z or an offset such as +01:00"
                ));
            }
            parsed => parsed.ok(),
        },
        (None, None) => None,
    };
    time.ok_or_else(|| {
        format!(
            "must be a time such as \"2030-01-31T16:00:00Z\" or seconds since 1970, not {value}"
        )
    })
}

/// Never returns before the database's clock shows `time`.
pub(super) async fn sleep_until(time: Timestamp) {
    while let Ok(left) = Duration::try_from(time.duration_since(clock())) {
        sleep(left.min(LONGEST_SLEEP)).await;
    }
}

impl Service {
    /// True when `time` has come, false if `changed` rang first, and `None` if the service stops.
    pub(super) async fn wait_for(&self, time: Option<Timestamp>, changed: &Notify) -> Option<bool> {
        let alarm = futures_util::future::OptionFuture::from(time.map(sleep_until));
        tokio::select! {
            biased;
            () = self.stopping.cancelled() => None,
            Some(()) = alarm => Some(true),
            () = changed.notified() => Some(false),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn a_time_is_read_as_people_write_it() {
        for value in [
            json!("2030-01-31T16:00:00Z"),
            json!(" 2030-01-31 17:00+01:00 "),
            json!(1_896_105_600),
            json!("1896105600.0"),
        ] {
            let time = parse_time(&value).unwrap();
            assert_eq!(time.to_string(), "2030-01-31T16:00:00Z", "{value}");
        }
    }
}
