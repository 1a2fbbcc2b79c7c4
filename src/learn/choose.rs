//! Tries the proposed queries on the samples, and keeps the best for each field.

use super::case::{Case, Verdict, find};
use super::finder::{Found, Scope};
use super::kind::Home;
use super::layout::{Basis, Field, Finder, Leaf, Part, Reading, Selector};
use super::locate::{Sheet, Spot};
use super::propose::{Proposal, Proposer};
use super::row::{self, Row, Sort, sort_of};
use super::sample::Given;
use super::{names, records};
use crate::dom::Place;

const MOST_TRIALS: usize = 40;
/// A finder that costs this much more than the best is not worth keeping behind it.
const MARGIN: f32 = 1.5;

/// What a sample says of one part of its item, and where that part is.
#[derive(Clone)]
pub struct Example<'a, 'd> {
    pub sheet: &'a Sheet<'d>,
    pub scope: Scope<'d>,
    pub given: &'a Given,
    /// Where the other fields seem to be.
    pub near: Vec<Place<'d>>,
}

impl<'a, 'd> Example<'a, 'd> {
    pub fn whole(sheet: &'a Sheet<'d>) -> Example<'a, 'd> {
        Example {
            sheet,
            scope: Scope::of(sheet.root),
            given: &sheet.sample.given,
            near: Vec::new(),
        }
    }
}

/// The elements that earlier fields have taken, with their texts.
pub type Taken<'d> = Vec<Found<'d>>;

/// `others` are records like the examples', whose values nobody has given.
pub fn part<'d>(
    name: &str,
    examples: &[Example<'_, 'd>],
    others: &[Scope<'d>],
    taken: &mut Taken<'d>,
) -> Result<Part, String> {
    let telling = examples.iter().find(|it| !it.given.marks().is_empty());
    let model = telling.unwrap_or(&examples[0]).given;
    let differs = |it: &Example| {
        !it.given.marks().is_empty()
            && std::mem::discriminant(it.given) != std::mem::discriminant(model)
    };
    if examples.iter().any(differs) {
        return Err(format!(
            "field {name}: its values must be all lists, all dicts or neither"
        ));
    }
    match model {
        Given::Group(_) => fields(examples, others, &[], taken).map(Part::Fields),
        Given::Records(_) if telling.is_some() => records::learn(name, examples),
        _ => leaf(
            name,
            examples,
            others,
            !matches!(model, Given::One(_)),
            taken,
        )
        .map(Part::Value),
    }
}

/// The fields named in `shared` are looked for on the whole page.
pub fn fields<'d>(
    examples: &[Example<'_, 'd>],
    others: &[Scope<'d>],
    shared: &[&str],
    taken: &mut Taken<'d>,
) -> Result<Vec<Field>, String> {
    let likeliest: Vec<Vec<_>> = examples.iter().map(likeliest_places).collect();
    let mut fields: Vec<Field> = Vec::new();
    for (name, _) in examples.iter().flat_map(|it| it.given.fields()) {
        if fields.iter().any(|field| field.name == *name) {
            continue;
        }
        let shared = shared.contains(&name.as_str());
        let own = examples
            .iter()
            .zip(&likeliest)
            .filter_map(|(example, places)| {
                let near = places.iter().filter(|it| it.0 != name).map(|it| it.1);
                Some(Example {
                    given: example.given.field(name)?,
                    scope: if shared {
                        Scope::of(example.sheet.root)
                    } else {
                        example.scope
                    },
                    near: near.collect(),
                    sheet: example.sheet,
                })
            });
        let others = if shared { &[] } else { others };
        let part = part(name, &own.collect::<Vec<_>>(), others, taken)?;
        let name = name.clone();
        fields.push(Field { name, shared, part });
    }
    Ok(fields)
}

fn likeliest_places<'a, 'd>(example: &Example<'a, 'd>) -> Vec<(&'a String, Place<'d>)> {
    let place = |(name, given): &'a (String, Given)| {
        let spots = example.sheet.spots(given.marks().first()?, example.scope);
        Some((name, spots.ok()?.first()?.place))
    };
    example.given.fields().iter().filter_map(place).collect()
}

struct Tried<'d> {
    finder: Finder,
    cost: f32,
    place: Place<'d>,
    proposal: Proposal,
}

struct Learner<'a, 'd> {
    name: &'a str,
    cases: &'a [Case<'a, 'd>],
    others: &'a [Scope<'d>],
    many: bool,
}

fn leaf<'d>(
    name: &str,
    examples: &[Example<'_, 'd>],
    others: &[Scope<'d>],
    many: bool,
    taken: &mut Taken<'d>,
) -> Result<Leaf, String> {
    let marks: Vec<_> = examples.iter().flat_map(|it| it.given.marks()).collect();
    let mut treatment = marks
        .first()
        .map(|it| it.treatment.clone())
        .unwrap_or_default();
    treatment.required = marks.iter().any(|mark| mark.treatment.required);
    let mut finders = Vec::new();
    if let Some((mark, query)) = marks
        .iter()
        .find_map(|it| Some((it, it.query.clone().filter(|_| it.exact)?)))
    {
        let spots = examples[0].sheet.spots(mark, examples[0].scope)?;
        treatment.learn(&examples[..1], |_| {
            spots.iter().map(|it| it.text.clone()).collect()
        });
        let attribute = mark.attribute.clone();
        let reading = Reading {
            attribute,
            ..Reading::default()
        };
        finders.push(Finder::new(query, Basis::Given, reading, Home::default()));
        return Ok(Leaf {
            many,
            treatment,
            finders,
        });
    }
    let cases = examples.iter().map(|example| Case::new(name, example));
    let cases = &cases.collect::<Result<Vec<_>, _>>()?;
    let learner = Learner {
        name,
        cases,
        others,
        many,
    };
    let mut spares = Vec::new();
    for case in cases.iter().filter(|case| !case.values.is_empty()) {
        let verdict = case.judge(&finders, many);
        if matches!(verdict, Verdict::Right(_)) {
            continue;
        }
        let ranked = learner.rank(case, taken);
        let Some(best) = ranked.first() else { break };
        let at = if matches!(verdict, Verdict::Wrong) {
            0
        } else {
            finders.len()
        };
        finders.insert(at, best.finder.clone());
        spares.extend(learner.spares(case, &ranked));
    }
    // What they find in the first case, if they are right in all.
    let check = |finders: &[Finder]| {
        let mut first = None;
        for case in cases {
            let found = find(finders, case.example.scope, many);
            if !matches!(case.weigh(&found), Verdict::Right(_)) {
                return None;
            }
            first.get_or_insert(found);
        }
        first
    };
    let Some(mut found) = check(&finders) else {
        return Err(format!(
            "field {name}: no one query finds all its values; are they of one kind?"
        ));
    };
    for spare in spares {
        finders.push(spare);
        match check(&finders) {
            Some(now) => found = now,
            None => _ = finders.pop(),
        }
    }
    treatment.learn(examples, |it| {
        find(&finders, it.scope, many)
            .into_iter()
            .map(|it| it.text)
            .collect()
    });
    // Places are comparable only within one page.
    taken.extend(found);
    Ok(Leaf {
        many,
        treatment,
        finders,
    })
}

impl<'d> Learner<'_, 'd> {
    /// The finders that are right for this case, the best first.
    fn rank(&self, case: &Case<'_, 'd>, taken: &[Found<'d>]) -> Vec<Tried<'d>> {
        let Example { sheet, scope, .. } = *case.example;
        let is_first = std::ptr::eq(sheet, self.cases[0].example.sheet);
        let spots = case.starts(self.many, if is_first { taken } else { &[] });
        let (mut ranked, mut limit) = (Vec::<Tried>::new(), f32::MAX);
        for spot in &spots {
            if spot.cost - 1.0 > limit {
                break;
            }
            let (mut proposals, mut weighed) = (Vec::new(), Vec::new());
            let many = self.many && spot.reading.split.is_none();
            let proposer = Proposer {
                sheet,
                scope,
                field: self.name,
                many,
            };
            let label = spot.reading.cut.as_ref().and_then(|cut| cut.label());
            for mut proposal in proposer.propose(spot.place, spot.reading.attribute.as_deref()) {
                if let Some(label) = label {
                    // The label in the text picks the element out, however vague the query.
                    proposal.cost = proposal.cost * 0.3 - 1.2 * names::likeness(self.name, label);
                    proposal.by = Basis::Label;
                }
                proposal.cost += spot.cost;
                proposals.push(proposal);
            }
            proposals.sort_by(|a, b| a.cost.total_cmp(&b.cost));
            for (at, proposal) in proposals.into_iter().enumerate() {
                if proposal.cost > limit || (at >= MOST_TRIALS && !ranked.is_empty()) {
                    break;
                }
                let Some(tried) = self.try_out(case, proposal, spot, &mut weighed) else {
                    continue;
                };
                // One that has a premise needs another behind it.
                if tried.proposal.premise.is_none() {
                    limit =
                        limit.min(tried.cost + if tried.proposal.is_apt { 0.0 } else { MARGIN });
                }
                ranked.push(tried);
            }
        }
        ranked.sort_by(|a, b| a.cost.total_cmp(&b.cost));
        ranked
    }

    /// `weighed` has the lists that earlier queries for this spot found: many find the same.
    fn try_out(
        &self,
        case: &Case<'_, 'd>,
        proposal: Proposal,
        spot: &Spot<'d>,
        weighed: &mut Vec<(Vec<Place<'d>>, Verdict)>,
    ) -> Option<Tried<'d>> {
        let scope = case.example.scope;
        let home = Home::of(spot.place, scope, spot.reading.amount);
        let query = Selector::xpath(&proposal.xpath)?;
        let mut finder = Finder::new(query, proposal.by, spot.reading.clone(), home);
        let mut matches = finder.matches(scope, self.many);
        if !matches.contains(&spot.place) {
            return None;
        }
        let mut cost = proposal.cost;
        if !self.many && scope.is_page() && finder.home.keep_from(&matches, spot.place) {
            let all = matches.len();
            matches.retain(|it| !finder.home.shuns(*it, scope, false, None));
            // Other pages may have other such blocks.
            cost += 0.3 * (all as f32 / matches.len().max(1) as f32).ln()
                + 1.2 * f32::from(matches.len() == 1);
        }
        let at = matches.iter().position(|place| *place == spot.place)?;
        if !self.many && (matches.len() > 1 || proposal.by == Basis::Structure) {
            let texts = finder.row(&matches[..matches.len().min(row::LONGEST)]);
            let sort = sort_of(texts.get(at)?);
            let is_distinct = texts.iter().filter(|it| sort_of(it) == sort).count() == 1;
            if matches.len() > 1 {
                cost += if at == 0 { 1.6 } else { 3.0 } + 0.3 * (matches.len() as f32).ln();
                // The first paragraph of a text stays the first.
                let is_lead = at == 0
                    && spot.place.name() == "p"
                    && matches[1].parent() == spot.place.parent();
                cost -= 0.6 * f32::from(is_distinct || is_lead);
                if at > 0 {
                    finder.by = Basis::Structure;
                }
            }
            let is_listed = spot
                .place
                .upwards()
                .take(2)
                .any(|it| matches!(it.name(), "li" | "a"));
            let last = at > 0 && at + 1 == matches.len() && is_listed;
            finder.among = Some(Row { texts, at, last });
        }
        let finders = std::slice::from_ref(&finder);
        for other in self.cases {
            let is_own = std::ptr::addr_eq(other, case);
            let verdict = match is_own {
                true if let Some(known) = weighed.iter().find(|it| it.0 == matches) => known.1,
                true => {
                    let verdict = case.weigh(&finder.pick(&matches, scope, self.many));
                    weighed.extend(self.many.then(|| (matches.clone(), verdict)));
                    verdict
                }
                false => other.judge(finders, self.many),
            };
            cost += match verdict {
                Verdict::Right(cost) => cost,
                _ if is_own => return None,
                Verdict::Missing => 3.0,
                Verdict::Wrong => 8.0,
            };
        }
        if !self.others.is_empty() {
            let found: Vec<_> = self
                .others
                .iter()
                .map(|it| find(finders, *it, self.many))
                .collect();
            let missing = found.iter().filter(|it| it.is_empty()).count();
            let is_sure = finder.by == Basis::Name
                || (finder.by == Basis::Label
                    && (missing + 1 < found.len() || proposal.cost - spot.cost < 0.6));
            let weight = if is_sure {
                0.8
            } else if finder.by == Basis::Label {
                10.0
            } else {
                4.0
            };
            cost += weight * missing as f32 / found.len() as f32;
            // A listing may shorten a text, and have all of it in an attribute.
            let is_cropped = |it: &Found| it.text.ends_with('…') || it.text.ends_with("...");
            cost += 6.0 * f32::from(found.iter().flatten().any(is_cropped));
        }
        Some(Tried {
            finder,
            cost,
            place: spot.place,
            proposal,
        })
    }

    /// Finders for pages that the best one fails on, each with a reason to mean the same field.
    fn spares(&self, case: &Case<'_, 'd>, ranked: &[Tried<'d>]) -> Vec<Finder> {
        let (best, mut spares) = (&ranked[0], Vec::new());
        if let Some(premise) = &best.proposal.premise {
            let plain = ranked.iter().find(|it| it.proposal.premise.is_none());
            spares.extend(plain.map(|it| Finder {
                unless: Selector::xpath(premise),
                ..it.finder.clone()
            }));
        } else if best.finder.by != Basis::Label && !best.proposal.is_apt {
            let is_same = |it: &&Tried| it.place.holds(best.place) || best.place.holds(it.place);
            let mut apt = ranked
                .iter()
                .filter(|it| it.proposal.is_apt && it.finder.among.is_none());
            spares.extend(apt.find(is_same).map(|it| it.finder.clone()));
        }
        spares.extend(self.on_sale(case, best));
        spares
    }

    /// Shops give a price other markup while it is reduced.
    fn on_sale(&self, case: &Case<'_, 'd>, best: &Tried<'d>) -> Option<Finder> {
        let Example {
            sheet, scope, near, ..
        } = case.example;
        let mut finder = best.finder.clone();
        let texts = finder.row(&[best.place]);
        let is_price = names::words(self.name)
            .all(|word| ["price", "cost", "current", "product"].contains(&&*word.to_lowercase()));
        let is_former = best
            .place
            .upwards()
            .take(2)
            .filter_map(names::struck)
            .any(|it| it != "regular");
        if !is_price || is_former || self.many || sort_of(&texts[0]) != Sort::Money {
            return None;
        }
        let above = best
            .place
            .upwards()
            .skip(1)
            .take_while(|it| scope.holds(*it));
        let mut above =
            above.filter(|it| near.is_empty() || near.iter().any(|other| it.holds(*other)));
        let proposer = Proposer {
            sheet,
            scope: *scope,
            field: "",
            many: false,
        };
        let start = match scope.is_page() {
            true => above.find_map(|above| {
                let steps = proposer.steps(above, None);
                let step = steps.iter().find(|it| it.frail < 1.5 && it.vague <= 3.0)?;
                Some(format!("//{}", step.text))
            })?,
            false => ".".into(),
        };
        let words = [
            "sale",
            "special",
            "now",
            "current",
            "final",
            "reduced",
            "discounted",
        ];
        let tests = words
            .map(|word| format!("contains(@class, '{word}')"))
            .join(" or ");
        let tests = format!("[self::ins or has-class('price') or {tests}]");
        let badge = "[not(contains(@class, 'sav') or contains(@class, 'badge'))]";
        finder.query = Selector::xpath(&format!("{start}//*{tests}{badge}"))?;
        (finder.by, finder.among) = (
            Basis::Structure,
            Some(Row {
                texts,
                at: 0,
                last: false,
            }),
        );
        Some(finder)
    }
}
