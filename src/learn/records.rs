//! Finds what repeats, from one or two of the repeats. Fields are then learned within a record, so
//! that one which is missing shifts no other.

use super::apply::Reader;
use super::choose::{self, Example};
use super::finder::Scope;
use super::kind::Home;
use super::layout::{Basis, Finder, Part, Reading, Records, Selector};
use super::locate::Spot;
use super::propose::Proposer;
use super::sample::Given;
use super::{row, text};
use crate::dom::Place;

/// Records that are studied, of those given and of the rest.
const MOST_GIVEN: usize = 5;
const MOST_OTHERS: usize = 16;
/// Places that are tried for the first record, and queries for each guess at its extent.
const MOST_STARTS: usize = 3;
const MOST_QUERIES: usize = 40;

/// The spots of each value of one record.
type Values<'d> = Vec<Vec<Spot<'d>>>;

/// The given records of one example, located.
struct Listing<'a, 'd> {
    example: &'a Example<'a, 'd>,
    records: Vec<(&'a Given, Values<'d>)>,
}

pub fn learn(name: &str, examples: &[Example]) -> Result<Part, String> {
    let mut examples: Vec<_> = examples.iter().collect();
    examples.retain(|example| !example.given.marks().is_empty());
    let shared = shared_fields(examples[0]);
    let listings = examples.iter().map(|it| Listing::new(it, &shared));
    let listings = listings.collect::<Result<Vec<_>, _>>()?;
    let mut best: Option<(f32, Records)> = None;
    let mut why = None;
    for (doubt, heads, siblings) in listings[0].guesses() {
        match study(name, &listings, &shared, &heads, siblings) {
            Ok((cost, records)) if best.as_ref().is_none_or(|it| cost + doubt < it.0) => {
                best = Some((cost + doubt, records));
            }
            Ok(_) => {}
            Err(cause) => why = why.or(cause),
        }
    }
    let unlike =
        || "its records do not stand in like elements; give each one's values together".into();
    let best = best.ok_or_else(|| why.unwrap_or_else(unlike))?;
    Ok(Part::Records(best.1.into()))
}

/// The fields that stand outside the records: the same in all, and too rare for each to have it.
fn shared_fields<'a>(example: &Example<'a, '_>) -> Vec<&'a str> {
    let records = example.given.records();
    let places = |record: &Given, name: &str| {
        let marks = record.field(name)?.marks();
        let mut spots = example.sheet.spots(marks.first()?, example.scope).ok()?;
        let least = spots.first().map_or(0.0, |spot| spot.cost);
        spots.retain(|spot| spot.cost < least + 1.0 || marks[0].query.is_some());
        let places: Vec<_> = spots.iter().map(|spot| spot.place).collect();
        let is_inner = |it: &&Place| !places.iter().any(|other| other != *it && it.holds(*other));
        let mut inner: Vec<_> = places
            .iter()
            .filter(is_inner)
            .map(|it| it.range().start)
            .collect();
        inner.dedup();
        Some(inner)
    };
    let is_shared = |name: &&str| {
        let first = places(&records[0], name);
        let is_rare = first.as_ref().is_some_and(|it| it.len() < records.len());
        is_rare
            && records
                .iter()
                .take(MOST_GIVEN)
                .all(|it| places(it, name) == first)
    };
    let fields = records[0].fields().iter().filter(|(name, given)| {
        let is_declared = given.marks().iter().any(|mark| mark.shared);
        is_declared || (records.len() > 1 && is_shared(&name.as_str()))
    });
    fields.map(|field| field.0.as_str()).collect()
}

/// The nearest spot of each value to this one, and how poor a record they make.
fn gather<'d>(values: &Values<'d>, start: &Spot<'d>) -> (f32, Vec<Place<'d>>) {
    let (mut cost, mut places) = (0.0, Vec::new());
    for spots in values {
        let far = |spot: &Spot| {
            let size = start.place.shared_with(spot.place).range().len() as f32;
            let apart = start.place.range().start.abs_diff(spot.place.range().start) as f32;
            // Another field's value may mention this one.
            let is_mention = spot.reading.cut.is_some() && start.reading.cut.is_none();
            let is_inside = is_mention && start.place.holds(spot.place);
            size.ln() + 0.5 * apart.ln_1p() + 0.3 * spot.cost + 3.0 * f32::from(is_inside)
        };
        if let Some(nearest) = spots.iter().min_by(|a, b| far(a).total_cmp(&far(b))) {
            cost += far(nearest);
            places.push(nearest.place);
        }
    }
    (cost / values.len() as f32 + start.cost, places)
}

fn shared<'d>(places: &[Place<'d>]) -> Place<'d> {
    let shared = places.iter().copied().fold(places[0], Place::shared_with);
    shared
        .upwards()
        .find(|it| it.is_element())
        .unwrap_or(shared)
}

impl<'a, 'd> Listing<'a, 'd> {
    fn new(example: &'a Example<'a, 'd>, shared: &[&str]) -> Result<Listing<'a, 'd>, String> {
        let mut records = Vec::new();
        for record in example.given.records() {
            let mut values = Vec::new();
            for (name, given) in record
                .fields()
                .iter()
                .filter(|it| !shared.contains(&&*it.0))
            {
                for mark in given.marks() {
                    match example.sheet.spots(mark, example.scope)? {
                        spots if !spots.is_empty() => values.push(spots),
                        _ if mark.exact => {}
                        _ => return Err(example.sheet.absence(name, mark)),
                    }
                }
            }
            records.extend((!values.is_empty()).then_some((record, values)));
        }
        records.truncate(MOST_GIVEN);
        match records.is_empty() {
            true => Err("its records have no value of their own to learn from".into()),
            false => Ok(Listing { example, records }),
        }
    }

    /// The ways to place one record, the tightest first.
    fn placings(&self, at: usize) -> Vec<(f32, Vec<Place<'d>>)> {
        let values = &self.records[at].1;
        let rarest = values.iter().min_by_key(|spots| spots.len());
        let starts = rarest.into_iter().flatten().take(40);
        let mut all: Vec<_> = starts.map(|start| gather(values, start)).collect();
        all.sort_by(|a, b| a.0.total_cmp(&b.0));
        all
    }

    /// Each guess has a cost, the first element of each given record, and the siblings that follow.
    fn guesses(&self) -> Vec<(f32, Vec<Place<'d>>, usize)> {
        let mut guesses: Vec<(f32, Vec<Place>, usize)> = Vec::new();
        let later: Vec<_> = (1..self.records.len())
            .map(|at| self.placings(at))
            .collect();
        let (mut firsts, mut seen) = (self.placings(0), Vec::<Place>::new());
        firsts.retain(|(_, places)| {
            let own = shared(places);
            let is_new = !seen.iter().any(|it| it.holds(own) || own.holds(*it));
            seen.push(own);
            is_new
        });
        for (cost, first) in firsts.into_iter().take(MOST_STARTS) {
            let mut placed = vec![first];
            for placings in &later {
                let free = placings.iter().filter(|it| !placed.contains(&it.1));
                let far = |it: &(f32, Vec<Place>)| {
                    it.0 + (shared(&placed[0]).shared_with(it.1[0]).range().len() as f32).ln()
                };
                let nearest = free.min_by(|a, b| far(a).total_cmp(&far(b)));
                placed.extend(nearest.map(|it| it.1.clone()));
            }
            for (doubt, heads, siblings) in self.extents(&placed) {
                let is_inside =
                    |it: &Place<'d>| self.example.scope.holds(*it) && it.parent().is_some();
                let is_new = !guesses.iter().any(|it| it.1 == heads && it.2 == siblings);
                if is_new && heads.iter().all(is_inside) {
                    guesses.push((cost + doubt, heads, siblings));
                }
            }
        }
        guesses
    }

    /// A record is the element around its values, one further out, or a run of siblings.
    fn extents(&self, placed: &[Vec<Place<'d>>]) -> Vec<(f32, Vec<Place<'d>>, usize)> {
        let depth = |place: Place| place.upwards().count();
        let inner: Vec<_> = placed.iter().map(|places| shared(places)).collect();
        let least = inner.iter().map(|it| depth(*it)).min().unwrap_or(0);
        let mut extents = Vec::new();
        for (level, doubt) in (0..4).zip([0.0, 0.1, 0.2, 0.3]) {
            // Records in a tree lie at different depths; a record with fewer values lies deeper.
            let is_even = inner.iter().all(|it| it.name() == inner[0].name());
            let lift = |it: &Place<'d>| {
                it.upwards()
                    .nth(level + if is_even { 0 } else { depth(*it) - least })
            };
            let Some(roots) = inner.iter().map(lift).collect::<Option<Vec<_>>>() else {
                break;
            };
            if (1..roots.len()).any(|at| roots[..at].contains(&roots[at])) {
                break;
            }
            extents.push((doubt, roots, 0));
        }
        let run = |places: &Vec<Place<'d>>| {
            let parent = shared(places);
            let holds = |child: &Place| places.iter().any(|it| child.holds(*it));
            let children: Vec<_> = parent.children().collect();
            let run =
                &children[children.iter().position(holds)?..=children.iter().rposition(holds)?];
            let elements = run.iter().filter(|it| it.is_element()).count();
            (run[0].is_element() && run.len() > 1).then(|| (run[0], elements - 1))
        };
        if let Some((head, _)) = run(&placed[0]) {
            let beside = |places: &Vec<Place<'d>>| {
                let first = places.iter().min_by_key(|it| it.range().start)?;
                run(places)
                    .or_else(|| Some((first.upwards().find(|it| it.parent() == head.parent())?, 0)))
            };
            if let Some(runs) = placed.iter().map(beside).collect::<Option<Vec<_>>>() {
                let siblings = runs.iter().map(|run| run.1).max().unwrap_or(0);
                // Another record may have an element or two more.
                extents.push((0.8, runs.iter().map(|run| run.0).collect(), siblings + 2));
            }
        }
        extents
    }

    /// An example for each given record, in the scope that holds its values, and how unlikely the
    /// spots there are.
    fn examples(&self, scopes: &[Scope<'d>]) -> Option<(f32, Vec<Example<'a, 'd>>)> {
        let (mut doubt, mut examples) = (0.0, Vec::<Example>::new());
        for (given, values) in &self.records {
            let cost = |scope: &Scope| -> Option<f32> {
                let least =
                    |spots: &Vec<Spot>| Some(spots.iter().find(|it| scope.holds(it.place))?.cost);
                values.iter().map(least).sum()
            };
            let free = scopes
                .iter()
                .filter(|it| !examples.iter().any(|taken| taken.scope.first == it.first));
            let fitting = free.filter_map(|scope| Some((cost(scope)?, *scope)));
            let (cost, scope) = fitting.min_by(|a, b| a.0.total_cmp(&b.0))?;
            doubt += cost / self.records.len() as f32;
            examples.push(Example {
                scope,
                given,
                ..self.example.clone()
            });
        }
        Some((doubt, examples))
    }
}

/// The records that begin as `heads` do, and their cost.
fn study<'d>(
    name: &str,
    listings: &[Listing<'_, 'd>],
    shared: &[&str],
    heads: &[Place<'d>],
    siblings: usize,
) -> Result<(f32, Records), Option<String>> {
    let Example { sheet, scope, .. } = *listings[0].example;
    let proposer = Proposer {
        sheet,
        scope,
        field: name,
        many: true,
    };
    let mut proposals = proposer.propose(heads[0], None);
    proposals.sort_by(|a, b| a.cost.total_cmp(&b.cost));
    let home = Home::of(heads[0], scope, false);
    let mut tried = Vec::new();
    for proposal in proposals.iter().take(MOST_QUERIES) {
        let Some(query) = Selector::xpath(&proposal.xpath) else {
            continue;
        };
        let by = if proposal.by == Basis::Tag {
            Basis::Structure
        } else {
            proposal.by
        };
        let finder = Finder::new(query, by, Reading::default(), home.clone());
        let found = finder.matches(scope, true);
        // A record that holds others would have their values too, unless it is a branch of a tree.
        let nests = found.windows(2).any(|pair| pair[0].holds(pair[1]));
        let heading = heading(&found).filter(|_| !heads.contains(&found[0]));
        let records = Records {
            heads: finder,
            siblings,
            heading,
            fields: Vec::new(),
        };
        let examples = listings.iter().enumerate().map(|(at, it)| match at {
            0 => it.examples(&records.scopes_of(found.clone())),
            _ => it.examples(&records.scopes(it.example.scope)),
        });
        if heads.iter().all(|head| found.contains(head))
            && let Some((doubts, examples)) = examples.collect::<Option<(Vec<_>, Vec<_>)>>()
        {
            tried.push((
                proposal.cost + f32::from(nests) + doubts[0],
                found,
                records,
                examples.concat(),
            ));
        }
    }
    tried.sort_by(|a, b| a.0.total_cmp(&b.0));
    // The fields are learned once, among the records of the best query that repeats at all.
    let model = tried
        .iter()
        .find(|it| it.1.len() > 1)
        .or(tried.first())
        .ok_or(None)?;
    let all = model.2.scopes_of(model.1.clone());
    let others: Vec<_> = all
        .iter()
        .copied()
        .step_by(all.len().div_ceil(MOST_OTHERS))
        .collect();
    let fields = choose::fields(&model.3, &others, shared, &mut Vec::new()).map_err(Some)?;
    let mut worths: Vec<(Vec<Place>, f32)> = Vec::new();
    let scored = tried.into_iter().map(|(cost, found, mut records, _)| {
        records.fields = fields.clone();
        if !worths.iter().any(|known| known.0 == found) {
            worths.push((
                found.clone(),
                worth(&records, found.len(), listings[0].example),
            ));
        }
        let worth = worths
            .iter()
            .find(|known| known.0 == found)
            .map_or(0.0, |it| it.1);
        (cost - worth, records)
    });
    scored.min_by(|a, b| a.0.total_cmp(&b.0)).ok_or(None)
}

/// The text of a table's first row, if it alone has no digits or is all in bold.
fn heading(rows: &[Place]) -> Option<String> {
    let (first, rest) = rows
        .split_first()
        .filter(|rows| rows.0.name() == "tr" && !rows.1.is_empty())?;
    let is_wordy = |row: &Place| !text::of(*row).contains(char::is_numeric);
    let is_bold = |row: &Place| {
        let is_bold = |it: Place| matches!(it.name(), "b" | "strong");
        text::gather(*row, 1, is_bold).is_empty()
    };
    let stands_out =
        |test: &dyn Fn(&Place) -> bool| test(first) && !rest.iter().take(MOST_OTHERS).any(test);
    (stands_out(&is_wordy) || stands_out(&is_bold)).then(|| text::start_of(*first, row::SHOWN))
}

/// More for many records, and for records that have all their fields.
fn worth(records: &Records, matched: usize, example: &Example) -> f32 {
    let read = Reader::new(example.sheet.source).records(records, example.scope);
    let share = |values: &serde_json::Map<String, serde_json::Value>| {
        values.values().filter(|it| !it.is_null()).count() as f32 / values.len() as f32
    };
    let filled: f32 = read.iter().map(|record| share(&record.0)).sum();
    let matched = matched.max(1);
    1.5 * filled.max(0.5).ln() + 2.0 * filled / matched as f32 + 2.0 * f32::from(read.len() > 1)
}
