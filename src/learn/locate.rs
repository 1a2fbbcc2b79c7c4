//! Finds every place on a sample's page where one of its values stands.

use std::ops::Range;

use foldhash::HashSet;

use super::apply::Source;
use super::cut::Cut;
use super::finder::Scope;
use super::layout::Reading;
use super::row::{Sort, sort_of};
use super::sample::{Mark, Sample};
use super::values::{may_mean, numbers};
use super::{Lesson, names, text};
use crate::dom::Place;

/// A short value may stand on a page thousands of times.
const MOST_WHOLE: usize = 300;
const MOST_PARTS: usize = 40;
const MOST_LOOKS: usize = 1000;

/// A sample's page, prepared for searching.
pub struct Sheet<'d> {
    pub sample: &'d Sample,
    pub source: Source<'d>,
    pub root: Place<'d>,
    /// All its text, squeezed, and where each text node begins in that.
    squeezed: String,
    texts: Vec<(usize, Place<'d>)>,
    /// Each with its name, and its value plain and squeezed.
    attributes: Vec<(Place<'d>, String, String, String)>,
    /// The sample's values, squeezed.
    values: HashSet<String>,
    /// Their words, and those of the heading and the file name, in lower case.
    own_words: HashSet<String>,
    /// The squeezed `<title>`.
    title: String,
}

/// One way to get a value.
#[derive(Clone)]
pub struct Spot<'d> {
    pub place: Place<'d>,
    pub reading: Reading,
    pub text: String,
    /// How unlikely it is to be the place that was meant.
    pub cost: f32,
}

/// Where the squeezed `wanted` stands in a text, other than inside a word or a number.
fn find_part(text: &str, wanted: &str) -> Option<Range<usize>> {
    let (mut squeezed, mut origins) = (String::new(), Vec::new());
    for (at, c) in text.char_indices() {
        squeezed.extend(text::fold(c));
        origins.resize(squeezed.len(), at);
    }
    let joins = |at: usize| {
        let sides = text[..at]
            .chars()
            .next_back()
            .zip(text[at..].chars().next());
        // Scripts without case have no spaces between words either.
        let is_cased = |c: char| c.is_lowercase() || c.is_uppercase();
        sides.is_some_and(|(a, b)| is_cased(a) && is_cased(b))
            || numbers(text).any(|number| number.start < at && at < number.end)
    };
    let parts = squeezed.match_indices(wanted).take(MOST_PARTS);
    let mut parts = parts
        .map(|(at, _)| origins[at]..text.ceil_char_boundary(origins[at + wanted.len() - 1] + 1));
    parts.find(|part| !joins(part.start) && !joins(part.end))
}

impl<'d> Sheet<'d> {
    pub fn new(lesson: &Lesson<'d>) -> Sheet<'d> {
        let root = Place::root(lesson.page.document);
        let (mut squeezed, mut texts, mut attributes) = (String::new(), Vec::new(), Vec::new());
        let mut resume = 0;
        for place in root.subtree() {
            if text::is_unseen(place.name()) {
                resume = resume.max(place.range().end);
            }
            let own = place.attributes().into_iter();
            attributes.extend(own.map(|(name, value)| {
                let squeezed = text::squeeze(&value);
                (place, name.into(), value.into(), squeezed)
            }));
            if let Some(text) = place.text().filter(|_| place.range().start >= resume) {
                let start = squeezed.len();
                squeezed.extend(text.chars().filter_map(text::fold));
                texts.extend((squeezed.len() > start).then_some((start, place)));
            }
        }
        let first = |name| root.subtree().find(|it| it.name() == name).map(text::of);
        let marks = lesson.sample.given.marks();
        let values = marks.iter().filter_map(|mark| mark.value.as_deref());
        let heading = first("h1").unwrap_or_default();
        let file = lesson.page.url.trim_end_matches('/').rsplit('/').next();
        let short = values.clone().filter(|value| value.len() < 80);
        let own = short
            .chain([heading.as_str()])
            .chain(file)
            .flat_map(names::words);
        Sheet {
            sample: lesson.sample,
            source: lesson.page,
            own_words: own
                .filter(|it| it.len() > 2)
                .map(str::to_lowercase)
                .collect(),
            values: values.map(text::squeeze).collect(),
            title: text::squeeze(&first("title").unwrap_or_default()),
            root,
            squeezed,
            texts,
            attributes,
        }
    }

    /// Whether a text is one of this page's values, and so no part of the site's template.
    pub fn is_value(&self, text: &str) -> bool {
        let text = text::squeeze(text);
        self.values.contains(&text) || (text.len() > 3 && self.title.starts_with(&text))
    }

    /// Where the text of the nodes from this number on begins in the squeezed text.
    fn offset(&self, id: usize) -> usize {
        let at = self.texts.partition_point(|text| text.1.range().start < id);
        self.texts
            .get(at)
            .map_or(self.squeezed.len(), |text| text.0)
    }

    /// How many text nodes say just this.
    pub fn count(&self, text: &str) -> usize {
        let wanted = text::squeeze(text);
        let ends = self.texts.iter().skip(1).map(|text| text.0);
        let spans = self.texts.iter().zip(ends.chain([self.squeezed.len()]));
        spans
            .filter(|(text, end)| self.squeezed[text.0..*end] == wanted)
            .count()
    }

    /// Whether the element is a menu or the like, and not a wrapper of the page that is named after one.
    pub fn is_chrome(&self, element: Place) -> bool {
        let length = || self.offset(element.range().end) - self.offset(element.range().start);
        let is_wrapper = || {
            matches!(element.name(), "div" | "section" | "main")
                && length() * 2 > self.squeezed.len()
        };
        names::is_chrome(element) && !is_wrapper()
    }

    /// Whether one of them is all of the text, or much of it.
    pub fn has_value(&self, text: &str) -> bool {
        let squeezed = text::squeeze(text);
        let is_much = |value: &&String| value.len() > 3 && value.len() * 3 > squeezed.len();
        let mut values = self.values.iter().filter(is_much);
        self.is_value(text) || values.any(|value| squeezed.contains(value))
    }

    /// Whether a name in the markup seems to be made from this page's content.
    pub fn echoes(&self, name: &str) -> bool {
        names::words(name).any(|word| self.own_words.contains(&word.to_lowercase()))
    }

    /// The ways to get the mark's value within the scope, the likeliest first.
    pub fn spots(&self, mark: &Mark, scope: Scope<'d>) -> Result<Vec<Spot<'d>>, String> {
        let Some(query) = &mark.query else {
            return Ok(self.of_value(mark, scope));
        };
        let mut selected = self
            .root
            .select(&query.query)
            .map_err(|it| it.to_string())?;
        selected.retain(|found| scope.holds(found.0));
        let mut spots = Vec::new();
        for (rank, (place, string)) in selected.into_iter().take(MOST_WHOLE).enumerate() {
            let mut attributes = place.attributes().into_iter();
            let named = attributes.find(|it| Some(&it.1) == string.as_ref());
            let attribute = mark.attribute.clone().or(named.map(|it| it.0.into()));
            let mut found = match mark.value {
                Some(_) => self.of_value(mark, Scope::of(place)),
                None => Vec::from_iter(whole_spot(place, attribute)),
            };
            for spot in &mut found {
                spot.cost += 5.0 * rank.min(1) as f32 + 0.01 * rank as f32;
            }
            spots.extend(found);
        }
        Ok(spots)
    }

    fn of_value(&self, mark: &Mark, scope: Scope<'d>) -> Vec<Spot<'d>> {
        let value = mark.value.as_deref().unwrap_or_default();
        let mut forms = vec![text::squeeze(value)];
        if mark.is_number {
            forms.extend(self.spellings(value));
            forms.sort();
            forms.dedup();
        }
        let mut spots = Vec::new();
        for wanted in forms.iter().filter(|form| !form.is_empty()) {
            let search = Search {
                sheet: self,
                mark,
                scope,
                wanted,
                amount: matches!(sort_of(value), Sort::Money | Sort::Number),
            };
            if mark.attribute.is_none() {
                search.in_texts(&mut spots);
            }
            search.in_attributes(&mut spots);
            if spots.is_empty() && mark.attribute.is_none() {
                let scripts = self.root.subtree().filter(|it| it.name() == "script");
                let scripts = scripts.filter(|script| scope.holds(*script));
                spots.extend(scripts.filter_map(|it| search.spot(it, Reading::default(), 3.0)));
            }
        }
        for spot in &mut spots {
            let is_hidden = |it: Place| it.name() == "head" || it.attribute("hidden").is_some();
            let around = || spot.place.upwards().take_while(|it| scope.holds(*it));
            spot.cost += 4.0 * f32::from(around().any(|it| self.is_chrome(it)));
            spot.cost += 2.0 * f32::from(around().any(is_hidden));
        }
        spots.sort_by(|a, b| a.cost.total_cmp(&b.cost));
        spots
    }

    /// The ways in which the page writes a number.
    fn spellings(&self, number: &str) -> Vec<String> {
        let texts = self.texts.iter().map(|it| text::of(it.1));
        let texts = texts.chain(self.attributes.iter().map(|it| it.2.clone()));
        let is_same = |written: &&str| may_mean(written, number);
        let in_text = |text: String| {
            let written = numbers(&text).map(|at| &text[at]).filter(is_same);
            written.map(text::squeeze).collect::<Vec<_>>()
        };
        texts.flat_map(in_text).collect()
    }

    /// Why a mark has no spot on the page.
    pub fn absence(&self, field: &str, mark: &Mark) -> String {
        let Some(value) = &mark.value else {
            let query = mark.query.as_ref().map_or("", |query| query.source());
            return format!("field {field}: `{query}` finds no value on the page");
        };
        let wanted = text::shorten(&text::collapse(value), 120);
        let hint = match self.nearest(&wanted) {
            Some(near) => format!("the nearest text is {near:?}"),
            None => "it has no text, and may need a browser".into(),
        };
        format!("field {field}: {wanted:?} is not on the page; {hint}")
    }

    fn nearest(&self, wanted: &str) -> Option<String> {
        let (length, lower) = (wanted.split(' ').count(), wanted.to_lowercase());
        let holders = self.texts.iter().filter_map(|it| it.1.parent());
        let texts = self.texts.iter().map(|it| text::start_of(it.1, 2000));
        let texts = texts.chain(holders.map(|it| text::start_of(it, 160)));
        let attributes = self.attributes.iter().filter(|it| it.1 != "class");
        let mut best: Option<(f64, String)> = None;
        for text in texts.chain(attributes.map(|it| text::shorten(&it.2, 160))) {
            let words: Vec<_> = text.split(' ').collect();
            let runs = words.windows(length).map(|run| (run.join(" "), 0.95));
            for (run, weight) in runs.chain([(text.clone(), 1.0)]) {
                let score = weight * strsim::sorensen_dice(&run.to_lowercase(), &lower);
                if best.as_ref().is_none_or(|best| score > best.0) && !run.is_empty() {
                    best = Some((score, if text.len() < 60 { text.clone() } else { run }));
                }
            }
        }
        best.map(|best| text::shorten(&best.1, 120))
    }
}

fn whole_spot(place: Place<'_>, attribute: Option<String>) -> Option<Spot<'_>> {
    let mut reading = Reading {
        attribute,
        ..Reading::default()
    };
    let text = reading.read(place).filter(|text| !text.is_empty())?;
    reading.amount = matches!(sort_of(&text), Sort::Money | Sort::Number);
    Some(Spot {
        text: reading.read(place)?,
        place,
        reading,
        cost: 0.0,
    })
}

struct Search<'a, 'd> {
    sheet: &'a Sheet<'d>,
    mark: &'a Mark,
    scope: Scope<'d>,
    wanted: &'a str,
    amount: bool,
}

impl<'d> Search<'_, 'd> {
    /// The spot at which this reading gives the value, with a cut if it needs one.
    fn spot(&self, place: Place<'d>, mut reading: Reading, mut cost: f32) -> Option<Spot<'d>> {
        reading.amount = self.amount;
        let mut text = reading.whole(place, usize::MAX)?;
        if text::squeeze(&text) != self.wanted {
            let part = find_part(&text, self.wanted)?;
            let treatment = &self.mark.treatment;
            let is_trimmed =
                treatment.trims() && treatment.apply(text.clone(), self.sheet.source).is_some();
            if is_trimmed {
                cost += 1.0;
            } else {
                let is_data = |word: &str| self.sheet.values.iter().any(|it| it == word);
                let cut = Cut::learn(&text, part.clone(), &is_data)?;
                cost += cut.frailty() + ((text.len() - part.len()) as f32 / 80.0).min(4.0);
                (reading.cut, text) = (Some(cut), text[part].into());
            }
        }
        Some(Spot {
            place,
            reading,
            text,
            cost,
        })
    }

    fn in_texts(&self, spots: &mut Vec<Spot<'d>>) {
        let Sheet {
            texts, squeezed, ..
        } = self.sheet;
        let offset = |id: usize| self.sheet.offset(id);
        let start = offset(self.scope.first.range().start);
        let within = &squeezed.as_bytes()[start..offset(self.scope.last.range().end)];
        let text_at = |offset: usize| texts[texts.partition_point(|it| it.0 <= offset) - 1];
        let (mut wholes, mut parts, mut seen) = (0, 0, HashSet::default());
        let (finder, mut from) = (memchr::memmem::Finder::new(self.wanted), 0);
        // Matches may overlap, since the text runs on from one element to the next.
        while let Some(found) = finder.find(&within[from..]) {
            let (at, end) = (
                start + from + found,
                start + from + found + self.wanted.len(),
            );
            from += found + 1;
            let (first, last) = (text_at(at), text_at(end - 1));
            let is_whole = first.0 == at && offset(last.1.range().end) == end;
            let (count, most) = match is_whole {
                true => (&mut wholes, MOST_WHOLE),
                false => (&mut parts, MOST_PARTS),
            };
            let inner = first.1.shared_with(last.1);
            if *count < most
                && (is_whole || seen.len() < MOST_LOOKS)
                && seen.insert(inner.range().start)
            {
                let before = spots.len();
                self.around(inner, first.1.range().start..last.1.range().end, spots);
                *count += usize::from(spots.len() > before);
            }
        }
    }

    /// The spots for a match in the nodes of `span`, all of which `inner` holds.
    fn around(&self, inner: Place<'d>, span: Range<usize>, spots: &mut Vec<Spot<'d>>) {
        let plain = Reading::default;
        let mut elements = inner
            .upwards()
            .filter(|it| it.is_element() && self.scope.holds(*it));
        let holder = elements.next();
        let own = holder.and_then(|holder| self.spot(holder, plain(), 0.0));
        if let Some(own) = &own {
            // A wrapper with the same text may have the better name.
            let is_same = |it: &Place| {
                own.reading.whole(*it, self.wanted.len() * 4 + 200)
                    == own.reading.whole(own.place, usize::MAX)
            };
            let wrappers = elements.take(4).take_while(is_same).zip(1u8..);
            spots.extend(wrappers.map(|(place, level)| Spot {
                place,
                cost: own.cost + 0.15 * f32::from(level),
                ..own.clone()
            }));
        }
        let is_exact = own.as_ref().is_some_and(|it| it.reading.cut.is_none());
        spots.extend(own);
        let has_text = |it: &Place| !text::start_of(*it, 1).is_empty();
        let is_beside = |it: &Place| it.range().end <= span.start || it.range().start >= span.end;
        let beside = holder.iter().flat_map(|it| it.children()).filter(is_beside);
        let beside: Vec<_> = beside.filter(has_text).take(8).collect();
        if is_exact || (holder.is_some() && beside.is_empty()) {
            return;
        }
        if !inner.is_element() {
            spots.extend(self.spot(inner, plain(), 1.2));
        }
        if let Some(holder) = holder.filter(|_| beside.iter().all(|it| it.is_element())) {
            let mut without: Vec<_> = beside.into_iter().map(text::sign).collect();
            without.dedup();
            let cost = 0.5 * without.len() as f32;
            let spot = self.spot(holder, Reading { without, ..plain() }, cost);
            spots.extend(spot.map(|spot| Spot {
                cost: spot.cost + f32::from(spot.reading.cut.is_some()),
                ..spot
            }));
        }
    }

    fn in_attributes(&self, spots: &mut Vec<Spot<'d>>) {
        let is_link = self.wanted.starts_with("http://") || self.wanted.starts_with("https://");
        let all = self.sheet.attributes.iter().filter(|(place, name, ..)| {
            self.scope.holds(*place) && self.mark.attribute.as_ref().is_none_or(|it| it == name)
        });
        let (join, has_others) = (self.sheet.source.join, !spots.is_empty());
        let link = is_link
            .then(|| join(self.mark.value.as_deref()?.trim()))
            .flatten();
        let found = all.filter_map(|(place, name, value, squeezed)| {
            let reading = || Reading {
                attribute: Some(name.clone()),
                absolute: is_link,
                ..Reading::default()
            };
            let may_lead = matches!(&**name, "href" | "src") || value.contains(['/', '.']);
            if may_lead && link.is_some() && join(value) == link {
                let text = text::collapse(value);
                return Some(Spot {
                    place: *place,
                    reading: reading(),
                    text,
                    cost: 0.0,
                });
            }
            let is_whole = squeezed == self.wanted;
            let may_cut = !has_others && squeezed.contains(self.wanted);
            // A tooltip repeats what some other element says.
            let is_echo = has_others && matches!(&**name, "title" | "alt" | "aria-label");
            let cost = if is_whole { 2.0 } else { 3.0 } + 2.0 * f32::from(is_echo);
            (is_whole || may_cut).then(|| self.spot(*place, reading(), cost))?
        });
        spots.extend(found.take(MOST_WHOLE));
    }
}
