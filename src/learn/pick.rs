//! What a click on a sample's page means: a value, a name for it, or another record.

use super::finder::Scope;
use super::layout::Selector;
use super::locate::Sheet;
use super::row::{Sort, sort_of};
use super::sample::{Given, Mark};
use super::values::Type;
use super::{names, text};
use crate::dom::Place;

const LONGEST_VALUE: usize = 20_000;
const LONGEST_LABEL: usize = 30;

impl Mark {
    pub(super) fn is_link(&self) -> bool {
        let value = self.value.as_deref().unwrap_or_default();
        self.treatment.sort != Type::Image
            && (value.starts_with("http://") || value.starts_with("https://"))
    }
}

impl<'d> Sheet<'d> {
    pub(super) fn element(&self, number: usize) -> Result<Place<'d>, String> {
        let found = self.root.subtree().find(|it| it.range().start == number);
        let element = found.and_then(|it| it.upwards().find(|it| it.is_element()));
        element.ok_or_else(|| "the page has no such element".into())
    }

    /// Where the mark's value most likely stands.
    pub(super) fn place(&self, mark: &Mark) -> Option<Place<'d>> {
        let spots = self.spots(mark, Scope::of(self.root)).ok()?;
        spots.first().map(|spot| spot.place)
    }

    pub(super) fn first_place(&self, given: &Given) -> Option<Place<'d>> {
        self.place(given.marks().first()?)
    }

    /// The element's link if that is wanted and it has one; else its text, its image or its label.
    pub(super) fn mark(&self, clicked: Place<'d>, link: bool) -> Result<Mark, String> {
        let address = |place: Place<'d>, name: &str| {
            let written = place.attribute(name).filter(|it| !it.trim().is_empty())?;
            let url = (self.source.join)(&written).filter(|url| url.starts_with("http"))?;
            Some((place, url))
        };
        let linked = || {
            let mut near = clicked.upwards().chain(clicked.subtree());
            near.find_map(|it| address(it, "href").filter(|_| link))
        };
        let said = || Some((clicked, text::of(clicked))).filter(|it| !it.1.is_empty());
        let mut mark = Mark::default();
        let pictured = || {
            let mut images = clicked.subtree().filter(|it| it.name() == "img");
            let image = images.find_map(|it| address(it, "data-src").or(address(it, "src")))?;
            mark.treatment.sort = Type::Image;
            Some(image)
        };
        let labelled = || {
            let labels = ["content", "value", "aria-label", "title", "alt"].into_iter();
            let mut labels = labels.filter_map(|name| clicked.attribute(name));
            let label = labels.find(|it| !it.trim().is_empty())?;
            Some((clicked, text::collapse(&label)))
        };
        let found = linked().or_else(said).or_else(pictured).or_else(labelled);
        let (place, value) = found.ok_or("there is no text or image in what you clicked")?;
        if value.len() > LONGEST_VALUE {
            return Err("that is too much of the page; click the value itself".into());
        }
        mark.value = Some(value);
        // The value alone makes a plainer file, and outlasts more changes to the page.
        let spots = self.spots(&mark, Scope::of(self.root))?;
        let is_ambiguous = spots.iter().any(|spot| {
            let is_own = spot.place.holds(place) || place.holds(spot.place);
            let is_shown = !spot.place.upwards().any(|it| it.name() == "head");
            !is_own && is_shown && spot.reading.cut.is_none()
        });
        if is_ambiguous {
            mark.query = Selector::xpath(&path_to(place));
        }
        Ok(mark)
    }
}

fn path_to(place: Place) -> String {
    let step = |it: Place| {
        let is_plain = !it.is_xml() && it.name().chars().all(|c| c.is_ascii_alphanumeric());
        let is_like =
            |other: &Place| other.is_element() && (!is_plain || other.name() == it.name());
        let name = if is_plain { it.name() } else { "*" };
        match it.preceding().filter(is_like).count() {
            0 if !it.following().any(|other| is_like(&other)) => format!("/{name}"),
            before => format!("/{name}[{}]", before + 1),
        }
    };
    let steps: Vec<_> = place.upwards().map(step).collect();
    steps.into_iter().rev().collect()
}

/// A name for the field, from the page's own words where it has any.
pub(super) fn name_for(place: Place, mark: &Mark) -> String {
    let of_label = |it: Place| {
        let before = it.preceding().find(|it| it.is_element())?;
        let label = text::start_of(before, LONGEST_LABEL + 1);
        (matches!(before.name(), "th" | "dt") && label.len() <= LONGEST_LABEL).then_some(label)
    };
    let of_class = |it: Place| {
        let classes = it.attribute("class")?;
        let is_telling =
            |it: &&str| names::is_steady(it) && !names::is_generic(it) && !names::is_looks(it);
        let found = classes.split_ascii_whitespace().find(is_telling);
        found.map(str::to_owned)
    };
    let own = |it: Place| {
        let stated = it.attribute("itemprop").map(String::from);
        let heading = || text::is_heading(it.name()).then(|| "title".to_owned());
        (stated.or_else(|| of_label(it)).or_else(heading)).or_else(|| of_class(it))
    };
    let name = match mark.treatment.sort {
        Type::Image => Some("image".to_owned()),
        _ if mark.is_link() => Some("link".to_owned()),
        _ if sort_of(&text::of(place)) == Sort::Money => own(place).or(Some("price".into())),
        _ => place.upwards().take(2).find_map(own),
    };
    let name = name.unwrap_or_default().to_lowercase();
    let words = name.split(|c: char| !c.is_alphanumeric());
    let words: Vec<_> = words.filter(|word| !word.is_empty()).collect();
    match words.is_empty() {
        true => "field".into(),
        false => words.join("_"),
    }
}

/// What is to the record of `to` as `place` is to the record of `from`. A place that stands outside
/// the records is its own twin.
pub(super) fn twin<'d>(place: Place<'d>, from: Place<'d>, to: Place<'d>) -> Option<Place<'d>> {
    let list = from.shared_with(to);
    let members: Vec<_> = list.children().filter(|it| it.is_element()).collect();
    let index = |inner: Place| members.iter().position(|it| it.holds(inner));
    let (first, second) = (index(from)?, index(to)?);
    let Some(own) = index(place) else {
        return Some(place);
    };
    let mut twin = members[second];
    if own != first {
        // A record may be a run of siblings, as `<dt>` and `<dd>` are.
        let beside = (second + own).checked_sub(first);
        match beside.and_then(|at| members.get(at)) {
            Some(other) if text::sign(*other) == text::sign(members[own]) => twin = *other,
            _ => return Some(place),
        }
    }
    let path: Vec<_> = (place.upwards().take_while(|it| *it != members[own])).collect();
    for step in path.into_iter().rev().filter(|it| it.is_element()) {
        let sign = text::sign(step);
        let is_like = |it: &Place| text::has_sign(*it, &sign);
        let at = step.preceding().filter(is_like).count();
        twin = twin.children().filter(is_like).nth(at)?;
    }
    Some(twin)
}
