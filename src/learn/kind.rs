//! Whether a page is of a sample's kind, and a match stands where the sample's value stood.

use foldhash::HashSet;
use serde::{Deserialize, Serialize};

use super::apply::Reader;
use super::finder::{Scope, Witness};
use super::layout::{Basis, Part, Selector, is_default};
use super::locate::Sheet;
use super::{names, propose, row, text};
use crate::dom::Place;

const HOME_DEPTH: usize = 6;
/// An element with no more nodes than this may be the wrapping of one price.
const PRICE_NODES: usize = 16;
const MOST_LANDMARKS: usize = 12;
/// The score, from 0 to 1, of a page of the same kind.
const ALIKE: f32 = 0.6;

/// The elements around a value.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Home {
    /// Their signs, from the innermost.
    #[serde(skip_serializing_if = "is_default")]
    inside: Vec<String>,
    /// The names among theirs that would otherwise rule a match out.
    #[serde(skip_serializing_if = "is_default")]
    despite: Vec<String>,
    /// The headings of the blocks in which the sample had other things' values.
    #[serde(skip_serializing_if = "is_default")]
    apart: Vec<String>,
}

/// The heading that a block begins with.
fn heading(block: Place) -> Option<String> {
    let mut firsts =
        std::iter::successors(Some(block), |it| it.children().find(|it| it.is_element()));
    let heading = firsts
        .by_ref()
        .skip(1)
        .take(2)
        .find(|it| text::is_heading(it.name()))?;
    Some(text::start_of(heading, row::SHOWN))
}

fn around<'d>(place: Place<'d>, scope: Scope<'d>) -> impl Iterator<Item = Place<'d>> {
    let is_inner = move |above: &Place| !matches!(above.name(), "body" | "html");
    let all = place.upwards().take_while(move |above| scope.holds(*above));
    all.take_while(is_inner)
}

/// Why this might be another thing's value, or a former amount.
fn doubts<'d>(
    place: Place<'d>,
    scope: Scope<'d>,
    amount: bool,
    cleared: Option<Place<'d>>,
) -> impl Iterator<Item = &'static str> {
    let is_new = move |above: Place| cleared.is_none_or(|it| !above.holds(it));
    let inner = around(place, scope).take_while(move |it| !scope.is_root(*it) && is_new(*it));
    inner.enumerate().flat_map(move |(level, above)| {
        let struck = (amount && (level < 3 || above.range().len() <= PRICE_NODES))
            .then(|| names::struck(above));
        names::aside(above).into_iter().chain(struck.flatten())
    })
}

impl Home {
    pub fn of(place: Place, scope: Scope, amount: bool) -> Home {
        let mut inside = Vec::new();
        for sign in around(place, scope)
            .skip(1)
            .take(HOME_DEPTH)
            .map(text::sign)
        {
            if !inside.contains(&sign) {
                inside.push(sign);
            }
        }
        let despite = doubts(place, scope, amount, None).map(Into::into).collect();
        Home {
            inside,
            despite,
            apart: Vec::new(),
        }
    }

    /// Rules out the blocks, such as "Similar jobs" in any language, that hold two of these rivals.
    pub fn keep_from(&mut self, rivals: &[Place], value: Place) -> bool {
        let block = |it: &Place<'_>| {
            let block = it.upwards().take_while(|it| !it.holds(value)).last()?;
            let mut inside = rivals.iter().filter(|it| block.holds(**it));
            inside.nth(1).and_then(|_| heading(block))
        };
        let own: Vec<_> = value.upwards().filter_map(heading).collect();
        self.apart = rivals
            .iter()
            .filter_map(block)
            .filter(|it| !own.contains(it))
            .collect();
        self.apart.dedup();
        !self.apart.is_empty()
    }

    /// What is around `cleared`, an earlier match, need not be looked at again.
    pub fn shuns(&self, place: Place, scope: Scope, amount: bool, cleared: Option<Place>) -> bool {
        let mut headings = around(place, scope).filter_map(heading);
        doubts(place, scope, amount, cleared)
            .any(|word| !self.despite.iter().any(|known| known == word))
            || (!self.apart.is_empty() && headings.any(|it| self.apart.contains(&it)))
    }

    pub fn is_named(&self) -> bool {
        self.inside.iter().any(|sign| sign.contains('.'))
    }

    /// From 0 to 1.
    pub fn likeness(&self, place: Place, scope: Scope) -> f32 {
        let (mut met, mut known, mut levels) = (0u32, 0.0, 0.0);
        for above in around(place, scope).skip(1).take(HOME_DEPTH + 2) {
            let signs = self.inside.iter().take(HOME_DEPTH).enumerate();
            let found = signs.filter(|(_, sign)| text::has_sign(above, sign));
            let found = found.fold(0, |bits, (at, _)| bits | 1 << at);
            met |= found;
            if levels < HOME_DEPTH as f32 {
                known += f32::from(found != 0);
                levels += 1.0;
            }
        }
        let (mut kept, mut all) = (0.0, 0.0);
        for (at, sign) in self.inside.iter().take(HOME_DEPTH).enumerate() {
            // The outer ones are the frame of every page.
            let weight = if sign.contains('.') { 3.0 } else { 1.0 } / (2.0 + at as f32);
            kept += weight * (met >> at & 1) as f32;
            all += weight;
        }
        let share = |part: f32, whole: f32| if whole == 0.0 { 1.0 } else { part / whole };
        (2.0 * share(kept, all) + share(known, levels)) / 3.0
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Kind {
    /// What else the sample had near its values.
    landmarks: Vec<Selector>,
    /// The named blocks that held its values. A page that has them empty is still of its kind.
    #[serde(default)]
    rooms: Vec<Selector>,
}

impl Kind {
    pub(super) fn of(item: &Part, sheets: &[&Sheet]) -> Kind {
        let mut reader = Reader::new(sheets[0].source);
        reader.read(item);
        let values: Vec<_> = reader.witnesses.iter().filter_map(|it| it.place).collect();
        let common = |sources: Vec<String>| {
            let all = sources.iter().filter_map(|it| Selector::xpath(it));
            all.filter(|mark| sheets.iter().all(|sheet| sheet.root.has(&mark.query)))
                .take(MOST_LANDMARKS)
                .collect()
        };
        Kind {
            landmarks: common(landmarks(&values, sheets[0])),
            rooms: common(rooms(&values, sheets[0])),
        }
    }

    fn has_rooms(&self, root: Place) -> bool {
        let needed = (self.rooms.len() * 2).div_ceil(5).max(2);
        let met = self.rooms.iter().filter(|room| root.has(&room.query));
        // Many sites say on the body what kind of page it is.
        let mut bodies = self
            .landmarks
            .iter()
            .filter(|it| it.source().starts_with("//body["));
        bodies.all(|it| root.has(&it.query)) && met.take(needed).count() == needed
    }

    /// How like the sample's the page is, unless it is of another kind. Without `rivals` the
    /// figure need only be a lower bound.
    pub(super) fn score(&self, witnesses: &[Witness], root: Place, rivals: bool) -> Option<f32> {
        let weight = |witness: &Witness| match witness.by {
            Basis::Given | Basis::Label | Basis::Name => 1.0,
            Basis::Tag | Basis::Structure => 0.5,
        };
        let present = || witnesses.iter().filter(|witness| witness.place.is_some());
        let all: f32 = witnesses.iter().map(weight).sum();
        let seen: f32 = present().map(weight).sum();
        if seen == 0.0 {
            return None;
        }
        let home = present().map(|it| weight(it) * it.home).sum::<f32>() / seen;
        let found: f32 = present().filter(|it| !it.crowded).map(weight).sum();
        // The user's own queries say where they apply.
        if witnesses.iter().all(|witness| witness.by == Basis::Given) {
            return Some(ALIKE + (1.0 - ALIKE) * found / all);
        }
        let is_bare = || {
            let is_at_home = home >= ALIKE && present().all(|it| !it.crowded);
            let has_title = present().any(|it| it.by == Basis::Tag) || witnesses[0].place.is_some();
            (is_at_home && has_title && self.has_rooms(root)).then_some(ALIKE)
        };
        // A heading alone, where the sample had many facts, is some other page in the same frame.
        let is_heading_alone = present().all(|it| it.by == Basis::Tag);
        let labels = witnesses.iter().filter(|it| it.by == Basis::Label).count();
        if is_heading_alone && labels >= 2 && witnesses.len() - present().count() >= 3 {
            return is_bare();
        }
        let filled = present().filter(|it| !it.crowded).count() as f32 / witnesses.len() as f32;
        // Bare `div`s around a value are on any page.
        let housed = if present().any(|it| it.is_housed) {
            1.0
        } else {
            0.6
        };
        let score = |met: usize| {
            // The fewer the landmarks, the more the fields must speak for them.
            let marks = (met as f32 + filled) / (self.landmarks.len() as f32 + 1.0);
            // And the more fields were found, the less it matters what else the page has.
            let doubt = 1.0 / found.max(1.0);
            let fields = (found + marks) / (all + 1.0);
            ((2.0 - doubt) * fields + doubt * marks + housed * home) / (2.0 + housed)
        };
        let mut met = 0;
        for (done, landmark) in self.landmarks.iter().enumerate() {
            let at_best = met + self.landmarks.len() - done;
            if score(at_best) < ALIKE || (!rivals && score(met) >= ALIKE) {
                break;
            }
            met += usize::from(root.has(&landmark.query));
        }
        Some(score(met))
            .filter(|score| *score >= ALIKE)
            .or_else(is_bare)
    }
}

fn is_frame(place: Place, sheet: &Sheet) -> bool {
    place.name() == "head" || sheet.is_chrome(place)
}

/// The step to an element by its name, or else by all the utility classes that style it.
fn classed(element: Place) -> Option<String> {
    if text::sign(element).contains('.') {
        return Some(propose::signed(element));
    }
    let classes = element.attribute("class")?;
    let is_styled = classes.split_ascii_whitespace().any(names::is_looks);
    is_styled.then(|| {
        format!(
            "{}[@class={}]",
            propose::tag(element),
            propose::literal(&classes)
        )
    })
}

/// The outermost named elements around each value, but for those around the title too.
fn rooms(values: &[Place], sheet: &Sheet) -> Vec<String> {
    let is_title = |value: &&Place| value.upwards().any(|it| text::is_heading(it.name()));
    let Some(title) = values.iter().find(is_title).or(values.first()) else {
        return Vec::new();
    };
    let step = |it: Place| classed(it).unwrap_or_else(|| propose::tag(it).into());
    let mut sources = Vec::new();
    for value in values {
        let own: Vec<_> = value.upwards().take_while(|it| !it.holds(*title)).collect();
        let inner = own.iter().rev().take_while(|it| !is_frame(**it, sheet));
        for room in inner.filter(|it| classed(**it).is_some()).take(2) {
            let parent = room.parent().filter(|it| it.is_element());
            let source = parent.map(|parent| format!("//{}/{}", step(parent), step(*room)));
            sources.extend(source.filter(|it| !sources.contains(it)));
        }
    }
    sources
}

/// The elements near the values, the shallowest first.
fn landmarks(values: &[Place], sheet: &Sheet) -> Vec<String> {
    let is_frame = |place: Place| is_frame(place, sheet);
    let central = values.iter().filter(|value| !value.upwards().any(is_frame));
    let Some(shared) = central.copied().reduce(Place::shared_with) else {
        return Vec::new();
    };
    // `Home` has the classes of the elements between.
    let is_named = |it: &Place| it.name() == "body" || !text::sign(*it).contains('.');
    let above = shared.upwards().filter(is_named);
    let mut sources: Vec<_> = above.filter_map(|it| landmark(it, sheet)).take(2).collect();
    // Siblings of one sign are twins.
    let family = |it: &Place| (it.parent().map(|it| it.range().start), text::sign(*it));
    let families: HashSet<_> = values.iter().map(family).collect();
    for top in shared.upwards().take_while(|top| top.name() != "html") {
        let mut level = vec![top];
        for depth in 0..3 {
            if depth == 2 && sources.len() >= 4 {
                break;
            }
            level = level.iter().flat_map(|place| place.children()).collect();
            level.retain(|place| {
                let is_shown = place.is_element() && !text::is_unseen(place.name());
                is_shown && !is_frame(*place) && !values.contains(place)
            });
            level.truncate(200);
            let beside = |place: &&Place| {
                !families.contains(&family(place)) && !values.iter().any(|it| place.holds(*it))
            };
            for source in level
                .iter()
                .filter(beside)
                .filter_map(|it| landmark(*it, sheet))
            {
                if !sources.contains(&source) {
                    sources.push(source);
                }
            }
        }
        if sources.len() >= 3 || matches!(top.name(), "main" | "article") {
            break;
        }
    }
    sources.truncate(MOST_LANDMARKS * 3);
    sources
}

fn landmark(element: Place, sheet: &Sheet) -> Option<String> {
    let tag = propose::tag(element);
    let id = element.attribute("id");
    let id = id.filter(|id| tag != "section" && names::is_steady(id) && !sheet.echoes(id));
    let is_telling = matches!(
        &*tag,
        "table" | "dl" | "form" | "img" | "pre" | "video" | "ul" | "ol"
    );
    match (text::sign(element).split_once('.'), id) {
        (Some(_), _) => Some(format!("//{}", propose::signed(element))),
        (None, Some(id)) if !text::is_heading(&tag) => {
            Some(format!("//{tag}[@id={}]", propose::literal(&id)))
        }
        _ if is_telling => Some(format!("//{}/{tag}", propose::tag(element.parent()?))),
        // A few utility classes together are as good as a name.
        _ => classed(element)
            .filter(|it| it.split(' ').count() > 2)
            .map(|it| format!("//{it}")),
    }
}
