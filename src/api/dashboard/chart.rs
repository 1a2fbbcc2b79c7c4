//! A job's counts over time, as the points of SVG lines in a box of 100 by 100.

use serde_json::{Value, json};

use crate::store::Point;

pub fn charts(points: &[Point]) -> Vec<Value> {
    let Some(&(length, totals)) = points.last() else {
        return Vec::new();
    };
    let chart = |(series, name): (usize, &str)| {
        let top = round_up(totals[series]);
        let plotted = points.iter().map(|(time, counts)| {
            let (x, y) = (
                *time as f64 / length.max(1) as f64,
                counts[series] as f64 / top as f64,
            );
            format!(" {:.1},{:.1}", 100.0 * x, 100.0 - 100.0 * y)
        });
        json!({
            "name": name,
            "total": totals[series],
            "top": top,
            "seconds": length as f64 / 1e3,
            "line": format!("0,100{}", plotted.collect::<String>()),
        })
    };
    ["pages", "items", "errors"]
        .into_iter()
        .enumerate()
        .map(chart)
        .collect()
}

/// The top of an axis: a round number whose half is whole.
fn round_up(most: u64) -> u64 {
    let unit = 10_u64.pow(most.max(1).ilog10());
    let mut tops = [2, 4, 6, 8, 10]
        .into_iter()
        .map(|times| unit.saturating_mul(times));
    tops.find(|top| *top >= most).unwrap_or(most)
}
