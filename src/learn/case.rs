//! One example of one field: where its values stand, and whether a finder gets them.

use foldhash::HashSet;

use super::choose::Example;
use super::finder::{Found, Scope};
use super::layout::Finder;
use super::locate::Spot;
use super::sample::{Given, Mark};
use super::text;
use crate::dom::Place;

const MOST_SPOTS: usize = 12;

/// One example of a field, with the spots of each of its values.
pub struct Case<'a, 'd> {
    pub example: &'a Example<'a, 'd>,
    pub values: Vec<Vec<Spot<'d>>>,
}

#[derive(Clone, Copy)]
pub enum Verdict {
    /// With a cost for the values that were not given.
    Right(f32),
    Missing,
    Wrong,
}

impl<'a, 'd> Case<'a, 'd> {
    pub fn new(name: &str, example: &'a Example<'a, 'd>) -> Result<Case<'a, 'd>, String> {
        let mut values = Vec::new();
        for mark in example.given.marks() {
            let spots = example.sheet.spots(mark, example.scope)?;
            if spots.is_empty() {
                return Err(example.sheet.absence(name, mark));
            }
            match matches!(example.given, Given::Many(_)) && mark.value.is_none() {
                true => values.extend(spots.into_iter().map(|spot| vec![spot])),
                false => values.push(spots),
            }
        }
        Ok(Case { example, values })
    }

    pub fn judge(&self, finders: &[Finder], many: bool) -> Verdict {
        self.weigh(&find(finders, self.example.scope, many))
    }

    pub fn weigh(&self, found: &[Found]) -> Verdict {
        let texts: HashSet<_> = found.iter().map(|it| text::squeeze(&it.text)).collect();
        let is_there = |spots: &Vec<Spot>| {
            spots
                .iter()
                .any(|it| texts.contains(&text::squeeze(&it.text)))
        };
        match (found.len(), self.values.len()) {
            (0, 0) => Verdict::Right(0.0),
            (0, _) => Verdict::Missing,
            (count, wanted @ 1..) if self.values.iter().all(is_there) => {
                let extra = count.saturating_sub(wanted) as f32;
                // People give neighbours, and mostly the first.
                let is_given = |it: &Found| {
                    let mut spots = self.values.iter().flatten();
                    spots.any(|spot| spot.text == it.text)
                };
                let run = found.iter().skip_while(|it| !is_given(it));
                let is_broken = run.take(wanted).filter(|it| is_given(it)).count() < wanted;
                let doubts = 5.0 * f32::from(is_broken) + f32::from(!is_given(&found[0]));
                Verdict::Right(if extra > 0.0 {
                    2.0 + extra.ln() + doubts
                } else {
                    0.0
                })
            }
            _ => Verdict::Wrong,
        }
    }

    /// The spots to start from: those of the first value, and of a list that is one text.
    pub fn starts(&self, many: bool, taken: &[Found<'d>]) -> Vec<Spot<'d>> {
        let Example {
            sheet,
            scope,
            given,
            near,
        } = self.example;
        let mut spots = self.values[0].clone();
        let texts: Option<Vec<_>> = given.marks().iter().map(|it| it.value.as_deref()).collect();
        if let Some(texts) = texts.filter(|_| many) {
            let separators = [",", ";", "|", "/", "·", "•", ">"];
            for separator in &separators[..if texts.len() > 1 { separators.len() } else { 1 }] {
                let value = Some(texts.join(separator));
                let joined = sheet.spots(
                    &Mark {
                        value,
                        ..Mark::default()
                    },
                    *scope,
                );
                spots.extend(joined.into_iter().flatten().map(|mut spot| {
                    spot.reading.split = Some((*separator).into());
                    spot.cost += if texts.len() > 1 { 1.0 } else { 1.5 };
                    spot
                }));
            }
        }
        // A page states its facts before it mentions them again.
        let whole = spots.iter().filter(|it| it.cost == 0.0);
        let starts: Vec<_> = whole.map(|it| it.place.range().end).collect();
        for spot in &mut spots {
            let earlier = starts
                .iter()
                .filter(|end| **end <= spot.place.range().start);
            // A long text does not come twice by chance, so the later one is a copy.
            let weight = if spot.text.len() > 60 { 3.0 } else { 0.6 };
            spot.cost += weight * (earlier.count() as f32).ln_1p();
            let is_heading = |it: Place| text::is_heading(it.name());
            let is_quoted = |it: Place| it.name() == "pre";
            let mut around = spot.place.upwards().take(5);
            spot.cost += 0.5 * f32::from(!around.clone().any(is_heading));
            spot.cost += f32::from(
                around
                    .nth(1)
                    .is_some_and(|it| it.upwards().take(3).any(is_quoted)),
            );
            let climb = |other: &Place| {
                spot.place
                    .upwards()
                    .take_while(|it| !it.holds(*other))
                    .count()
            };
            let distance = near.iter().map(climb).min().unwrap_or(0);
            let is_taken = |it: &Found| {
                it.text == spot.text && (it.place.holds(spot.place) || spot.place.holds(it.place))
            };
            spot.cost += 0.1 * distance.min(8) as f32 + 2.0 * f32::from(taken.iter().any(is_taken));
        }
        spots.sort_by(|a, b| a.cost.total_cmp(&b.cost));
        spots.truncate(MOST_SPOTS);
        spots
    }
}

pub fn find<'d>(finders: &[Finder], scope: Scope<'d>, many: bool) -> Vec<Found<'d>> {
    let mut all = finders
        .iter()
        .map(|it| it.pick(&it.matches(scope, many), scope, many));
    all.find(|found| !found.is_empty()).unwrap_or_default()
}
