//! Reads and shows a request's times and rate. `netweir.rates` checks the values.

use std::time::Duration;

use pyo3::prelude::*;

use super::imported;
use crate::model::{Details, Rate, Timing};

/// Sets `crawl_at`, `crawl_later` or `crawl_period`, or clears it with None.
pub fn set(name: &str, value: &Bound<'_, PyAny>, details: &mut Details) -> PyResult<()> {
    let mut time = None;
    if !value.is_none() {
        let seconds = imported!(value.py(), "netweir.rates", "seconds")?.call1((name, value))?;
        time = Some(Duration::from_secs_f64(seconds.extract()?));
    }
    let mut timing = details.timing.as_deref().copied().unwrap_or_default();
    match name {
        "crawl_at" => timing.at = time,
        "crawl_later" => timing.later = time,
        _ => timing.period = time,
    }
    details.timing = (timing != Timing::default()).then(|| timing.into());
    Ok(())
}

pub fn shown(details: &Details, part: fn(&Timing) -> Option<Duration>) -> Option<f64> {
    part(details.timing.as_deref()?).map(|time| time.as_secs_f64())
}

/// A `CrawlRate`, or a dict of its arguments.
pub fn read_rate(value: &Bound<'_, PyAny>) -> PyResult<Rate> {
    let parts = imported!(value.py(), "netweir.rates", "parts")?.call1((value,))?;
    let (count, seconds) = parts.extract()?;
    let period = Duration::from_secs_f64(seconds);
    Ok(Rate { count, period })
}
