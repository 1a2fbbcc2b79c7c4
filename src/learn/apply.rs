//! Reads a page with what was learned.

use foldhash::HashMap;
use serde_json::{Map, Value};

use super::finder::{Found, Scope, Witness};
use super::layout::{Basis, Field, Finder, Layout, Leaf, Part, Records};
use super::text;
use crate::dom::{Document, Place, Selected};

/// A match whose surroundings are less like the sample's than this is something else.
const STRANGE: f32 = 0.3;
/// With this many matches where the sample had one, the page is more likely a list.
const CROWD: usize = 3;

#[derive(Clone, Copy)]
pub struct Source<'d> {
    pub document: &'d Document,
    pub url: &'d str,
    /// Makes a link absolute.
    pub join: &'d dyn Fn(&str) -> Option<String>,
}

pub struct Item<'l> {
    pub values: Map<String, Value>,
    /// The required field that it lacks.
    pub lack: Option<&'l str>,
    /// Why values that read in two ways are left out. A layout's first item has the page's.
    pub doubts: Vec<String>,
    layout: &'l Layout,
}

impl Item<'_> {
    /// The same for two items that are duplicates, and None if every field may vary.
    pub fn identity(&self) -> Option<[u8; 16]> {
        let varies = |field: &&Field| matches!(&field.part, Part::Value(it) if it.treatment.vary);
        let fixed = self.layout.item.fields().iter().filter(|it| !varies(it));
        let mut fixed: Vec<_> = fixed
            .map(|it| (&it.name, self.values.get(&it.name)))
            .collect();
        fixed.sort_by_key(|field| field.0);
        let json = serde_json::to_vec(&(&self.layout.name, &fixed)).ok()?;
        let hash = blake3::hash(&json);
        hash.as_bytes()
            .first_chunk()
            .copied()
            .filter(|_| !fixed.is_empty())
    }
}

/// The items on a page: for each name among the layouts, those of the one that fits best.
pub fn extract<'l>(layouts: &'l [Layout], page: Source) -> Vec<Item<'l>> {
    let mut best: Vec<((bool, f32, usize), Vec<Item>)> = Vec::new();
    for layout in layouts {
        let Some((score, items)) = layout.read(page, layouts.len() > 1) else {
            continue;
        };
        // Where both fit well, the one that tells more wins.
        let filled = items[0].values.values().filter(|it| !it.is_null()).count();
        let is_whole = items.iter().any(|item| item.lack.is_none());
        let rank = (is_whole, score + 0.02 * filled as f32, items.len());
        match best
            .iter_mut()
            .find(|it| it.1[0].layout.name == layout.name)
        {
            Some(rival) if rank > rival.0 => *rival = (rank, items),
            Some(_) => {}
            None => best.push((rank, items)),
        }
    }
    best.into_iter().flat_map(|best| best.1).collect()
}

impl Layout {
    pub(super) fn fits(&self, page: Source) -> bool {
        self.read(page, false).is_some()
    }

    /// At least one item, and how well the page fits.
    fn read(&self, page: Source, rivals: bool) -> Option<(f32, Vec<Item<'_>>)> {
        let mut reader = Reader::new(page);
        let mut found = reader.read(&self.item);
        found.retain(|record| !record.0.values().all(is_missing) || !reader.doubts.is_empty());
        let score = self
            .kind
            .score(&reader.witnesses, reader.page.first, rivals)?;
        let items = found.into_iter().map(|(mut values, lack)| {
            if !values.contains_key("url") {
                values.insert("url".into(), page.url.into());
            }
            values.extend(
                self.name
                    .iter()
                    .map(|it| ("_type".into(), it.as_str().into())),
            );
            Item {
                values,
                lack,
                doubts: std::mem::take(&mut reader.doubts),
                layout: self,
            }
        });
        Some((score, items.collect::<Vec<_>>())).filter(|read| !read.1.is_empty())
    }
}

/// A record's values, and the required field that it lacks.
type Record<'l> = (Map<String, Value>, Option<&'l str>);

/// What a field found, and the finder that did.
struct Claim<'l, 'd> {
    finder: &'l Finder,
    found: Vec<Found<'d>>,
    /// It had to guess: by a later finder, or in a row of another length.
    is_weak: bool,
    many: bool,
    witness: Witness<'d>,
}

pub(super) struct Reader<'d> {
    source: Source<'d>,
    page: Scope<'d>,
    pub witnesses: Vec<Witness<'d>>,
    doubts: Vec<String>,
    /// The matches of users' own queries, which run once for all the records.
    given: HashMap<*const Finder, Vec<Selected<'d>>>,
    /// So do the fields that records share.
    shared: HashMap<*const Field, Value>,
}

impl<'d> Reader<'d> {
    pub fn new(source: Source<'d>) -> Reader<'d> {
        Reader {
            source,
            page: Scope::of(Place::root(source.document)),
            witnesses: Vec::new(),
            doubts: Vec::new(),
            given: HashMap::default(),
            shared: HashMap::default(),
        }
    }

    pub fn read<'l>(&mut self, item: &'l Part) -> Vec<Record<'l>> {
        match item {
            Part::Records(records) => self.records(records, self.page),
            _ => vec![self.fields(item.fields(), self.page)],
        }
    }

    pub fn records<'l>(&mut self, records: &'l Records, scope: Scope<'d>) -> Vec<Record<'l>> {
        let (mut all, mut first) = (Vec::new(), None);
        for own in records.scopes(scope) {
            let before = self.witnesses.len();
            let record = self.fields(&records.fields, own);
            let said = self.witnesses.split_off(before);
            let found = said.iter().filter(|it| it.place.is_some());
            // A heading or an advertisement among the records has few of their fields.
            let has_first = said.first().is_some_and(|it| it.place.is_some());
            if has_first || found.count() * 2 >= said.len().max(1) {
                first.get_or_insert(own.first);
                all.push(record);
            }
        }
        let heads = &records.heads;
        self.witnesses.push(Witness {
            by: match all.len() {
                0 => Basis::Structure,
                1 => heads.by,
                _ => Basis::Name,
            },
            is_housed: heads.home.is_named(),
            place: first,
            // Records with a name of their own may stand in any section.
            home: first
                .map_or(0.0, |first| heads.home.likeness(first, scope))
                .max(0.5 * f32::from(heads.by <= Basis::Name)),
            crowded: false,
        });
        all
    }

    fn fields<'l>(&mut self, fields: &'l [Field], scope: Scope<'d>) -> Record<'l> {
        let mut claims: Vec<_> = (fields.iter())
            .map(|field| match &field.part {
                Part::Value(leaf) if !field.shared || scope.is_page() => self.claim(leaf, scope),
                _ => None,
            })
            .collect();
        settle(&mut claims);
        let (mut values, mut lack) = (Map::with_capacity(fields.len() + 1), None);
        for (field, claim) in fields.iter().zip(claims) {
            let value = match &field.part {
                _ if field.shared && !scope.is_page() => self.shared(field),
                Part::Value(leaf) => self.value(leaf, claim, scope),
                Part::Fields(inner) => match self.fields(inner, scope) {
                    (inner, None) if !inner.values().all(is_missing) => inner.into(),
                    _ => Value::Null,
                },
                Part::Records(records) => {
                    let all = self.records(records, scope).into_iter();
                    all.filter(|it| it.1.is_none()).map(|it| it.0).collect()
                }
            };
            if matches!(&field.part, Part::Value(it) if it.treatment.required) && is_missing(&value)
            {
                lack.get_or_insert(field.name.as_str());
            }
            values.insert(field.name.clone(), value);
        }
        (values, lack)
    }

    fn shared(&mut self, field: &Field) -> Value {
        let key = std::ptr::from_ref(field);
        if !self.shared.contains_key(&key) {
            let before = self.witnesses.len();
            let (mut values, _) = self.fields(std::slice::from_ref(field), self.page);
            self.witnesses.truncate(before);
            self.shared.insert(key, values[&field.name].take());
        }
        self.shared[&key].clone()
    }

    fn claim<'l>(&mut self, leaf: &'l Leaf, scope: Scope<'d>) -> Option<Claim<'l, 'd>> {
        leaf.finders.iter().enumerate().find_map(|(at, finder)| {
            let (found, count) = match finder.by {
                Basis::Given => (self.given(finder, scope, leaf.many), 1),
                _ => {
                    let matches = finder.matches(scope, leaf.many);
                    (finder.pick(&matches, scope, leaf.many), matches.len())
                }
            };
            let place = found.first()?.place;
            let home = match finder.by {
                Basis::Given => 1.0,
                _ if !scope.is_page() => 1.0,
                _ => finder.home.likeness(place, scope),
            };
            let expected = finder.among.as_ref().map_or(1, |row| row.texts.len());
            (home >= STRANGE || finder.by == Basis::Label).then_some(Claim {
                finder,
                found,
                many: leaf.many,
                is_weak: at > 0 || (finder.among.is_some() && count != expected),
                witness: Witness {
                    by: finder.by,
                    is_housed: finder.home.is_named(),
                    place: Some(place),
                    home,
                    crowded: !leaf.many && expected == 1 && count >= CROWD,
                },
            })
        })
    }

    fn given(&mut self, finder: &Finder, scope: Scope<'d>, many: bool) -> Vec<Found<'d>> {
        let page = self.page;
        let all = self
            .given
            .entry(finder)
            .or_insert_with(|| page.select(finder));
        let start = all.partition_point(|it| it.0.range().start < scope.first.range().start);
        let inside = all[start..].iter().take_while(|it| scope.holds(it.0));
        let found = inside.filter_map(|(place, string)| {
            let text = string.as_deref().map(text::collapse);
            let text = text.or_else(|| finder.reading.read(*place))?;
            (!text.is_empty()).then_some(Found {
                place: *place,
                text,
            })
        });
        found.take(if many { usize::MAX } else { 1 }).collect()
    }

    fn value(&mut self, leaf: &Leaf, claim: Option<Claim<'_, 'd>>, scope: Scope<'d>) -> Value {
        let Some(claim) = claim else {
            self.witnesses
                .extend(leaf.finders.first().map(|it| it.vacancy(scope)));
            return if leaf.many {
                Value::Array(Vec::new())
            } else {
                Value::Null
            };
        };
        self.witnesses.push(claim.witness);
        let reading = &claim.finder.reading;
        let mut values = claim.found.into_iter().filter_map(|Found { place, text }| {
            let is_element = reading.attribute.is_none() && place.is_element();
            let text = match leaf.treatment.takes_markup() && is_element {
                true => place
                    .children()
                    .map(inner_markup)
                    .collect::<String>()
                    .trim()
                    .into(),
                false if reading.absolute => (self.source.join)(&text)?,
                false => text,
            };
            leaf.treatment
                .apply(text, self.source)?
                .map_err(|why| self.doubts.push(why))
                .ok()
        });
        match leaf.many {
            true => values.collect(),
            false => values.next().unwrap_or_default(),
        }
    }
}

fn inner_markup(child: Place) -> String {
    child
        .text()
        .map_or_else(|| child.markup().into(), |text| text::escape(&text))
}

fn is_missing(value: &Value) -> bool {
    value.is_null() || value.as_array().is_some_and(Vec::is_empty)
}

/// A guess gives way to a surer or an earlier field that has the same text of the same element.
fn settle(claims: &mut [Option<Claim>]) {
    for at in (0..claims.len()).rev() {
        let Some(own) = claims[at].as_ref().filter(|claim| claim.is_weak) else {
            continue;
        };
        let is_rival = |(index, other): (usize, &Option<Claim>)| {
            other.as_ref().is_some_and(|other| {
                let (a, b) = (&own.found[0], &other.found[0]);
                (index < at || !other.is_weak)
                    && own.many == other.many
                    && own.finder.reading.attribute == other.finder.reading.attribute
                    && (a.place.holds(b.place) || b.place.holds(a.place))
                    && a.text == b.text
            })
        };
        if claims.iter().enumerate().any(is_rival) {
            claims[at] = None;
        }
    }
}
