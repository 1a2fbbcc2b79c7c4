//! Runs one finder: its query, and the choice among the matches.

use super::layout::{Basis, Finder, Reading, Records};
use super::{names, row, text};
use crate::dom::{Place, Selected};

/// Where to look: the page, or the run of siblings that make one record.
#[derive(Clone, Copy)]
pub(super) struct Scope<'d> {
    pub first: Place<'d>,
    pub last: Place<'d>,
}

impl<'d> Scope<'d> {
    pub fn of(only: Place<'d>) -> Scope<'d> {
        Scope {
            first: only,
            last: only,
        }
    }

    pub fn holds(self, place: Place) -> bool {
        (self.first.range().start..self.last.range().end).contains(&place.range().start)
    }

    pub fn is_page(self) -> bool {
        self.first.parent().is_none()
    }

    pub fn is_root(self, place: Place<'d>) -> bool {
        place.parent() == self.first.parent()
    }

    pub fn select(self, finder: &Finder) -> Vec<Selected<'d>> {
        let later = self.first.following().take_while(|it| self.holds(*it));
        let roots = std::iter::once(self.first).chain(later.filter(|it| it.is_element()));
        // A query that could fail has been tried on its sample.
        let found = roots.flat_map(|root| root.select(&finder.query.query).unwrap_or_default());
        found.filter(|found| self.holds(found.0)).collect()
    }
}

#[derive(Clone)]
pub(super) struct Found<'d> {
    pub place: Place<'d>,
    pub text: String,
}

impl Reading {
    /// The text before it is cut, of which `enough` bytes will do.
    pub fn whole(&self, place: Place, enough: usize) -> Option<String> {
        if let Some(name) = &self.attribute {
            return Some(text::collapse(&place.attribute(name)?));
        }
        let is_left_out = |inner: Place| self.without.iter().any(|it| text::has_sign(inner, it));
        let current = self.amount.then(|| {
            text::gather(place, enough, |it| {
                is_left_out(it) || names::struck(it).is_some()
            })
        });
        // What is called the regular price may be the only one.
        let current = current.filter(|text| text.contains(char::is_numeric));
        Some(current.unwrap_or_else(|| text::gather(place, enough, is_left_out)))
    }

    pub fn read(&self, place: Place) -> Option<String> {
        let whole = self.whole(place, usize::MAX)?;
        match &self.cut {
            Some(cut) => cut.apply(&whole).map(Into::into),
            None => Some(whole),
        }
    }
}

impl Finder {
    /// The matches that could be the value. Unless `many`, the first few dozen.
    pub fn matches<'d>(&self, scope: Scope<'d>, many: bool) -> Vec<Place<'d>> {
        if (self.unless.as_ref()).is_some_and(|unless| scope.first.has(&unless.query)) {
            return Vec::new();
        }
        let Reading { attribute, cut, .. } = &self.reading;
        let is_labelled = cut.as_ref().is_some_and(|cut| cut.label().is_some());
        let all = scope.select(self);
        let is_alone = all.len() == 1;
        let mut cleared = None;
        let mut is_shunned = |place: Place<'d>| {
            let is_regular = || is_alone && names::struck(place) == Some("regular");
            let amount = self.reading.amount && !is_regular();
            let is_shunned = self.home.shuns(place, scope, amount, cleared);
            cleared = if is_shunned { cleared } else { Some(place) };
            is_shunned
        };
        (all.iter().map(|found| found.0))
            .filter(|place| {
                attribute
                    .as_ref()
                    .is_none_or(|it| place.attribute(it).is_some())
            })
            .filter(|place| !is_labelled || self.reading.read(*place).is_some())
            .filter(|place| !is_shunned(*place))
            .take(if many { usize::MAX } else { row::LONGEST * 2 })
            .collect()
    }

    /// What it says of a page that gave it no value. An empty element still speaks for the page.
    pub fn vacancy<'d>(&self, scope: Scope<'d>) -> Witness<'d> {
        let is_telling = scope.is_page() && self.by == Basis::Name && self.among.is_none();
        let matches = if is_telling {
            self.matches(scope, false)
        } else {
            Vec::new()
        };
        let place = matches.first().copied().filter(|_| matches.len() == 1);
        Witness {
            by: self.by,
            is_housed: self.home.is_named(),
            place,
            home: place.map_or(0.0, |place| self.home.likeness(place, scope)),
            crowded: false,
        }
    }

    /// How each of them looks in a row.
    pub fn row(&self, matches: &[Place]) -> Vec<String> {
        let shown = |place: &Place| self.reading.whole(*place, row::SHOWN * 4);
        let texts = matches.iter().map(|it| shown(it).unwrap_or_default());
        texts.map(|it| text::shorten(&it, row::SHOWN)).collect()
    }

    /// The values among the matches: one at most, unless `many`.
    pub fn pick<'d>(&self, matches: &[Place<'d>], scope: Scope<'d>, many: bool) -> Vec<Found<'d>> {
        let read = |place: &Place<'d>| {
            let text = self.reading.read(*place)?;
            Some(Found {
                place: *place,
                text,
            })
        };
        let mut found: Vec<_> = match &self.among {
            _ if many => matches.iter().filter_map(read).collect(),
            Some(among) => {
                let at = among.pick(&self.row(&matches[..matches.len().min(row::LONGEST)]));
                at.and_then(|at| read(&matches[at])).into_iter().collect()
            }
            None if matches.len() == 1 => read(&matches[0]).into_iter().collect(),
            None => {
                let mut ranked: Vec<_> = matches
                    .iter()
                    .map(|place| (self.home.likeness(*place, scope), place))
                    .collect();
                // Only a clear difference outweighs being first.
                let best = ranked.iter().map(|it| it.0).fold(0.0, f32::max);
                ranked.retain(|it| it.0 >= best - 0.2);
                ranked
                    .iter()
                    .find_map(|it| read(it.1))
                    .into_iter()
                    .collect()
            }
        };
        if let Some(separator) = &self.reading.split {
            let parts = found.iter().flat_map(|one| {
                let part = |text: &str| Found {
                    place: one.place,
                    text: text.trim().into(),
                };
                one.text.split(separator.as_str()).map(part)
            });
            found = parts.collect();
        }
        found.retain(|found| !found.text.is_empty());
        found
    }
}

impl Records {
    pub fn scopes<'d>(&self, scope: Scope<'d>) -> Vec<Scope<'d>> {
        self.scopes_of(self.heads.matches(scope, true))
    }

    /// The same, from the matches of `heads`.
    pub fn scopes_of<'d>(&self, mut heads: Vec<Place<'d>>) -> Vec<Scope<'d>> {
        if let Some(heading) = &self.heading {
            heads.retain(|head| text::start_of(*head, row::SHOWN) != *heading);
        }
        // A row that names the columns is no record, in whatever table it stands.
        let is_heading = |row: &Place| {
            let mut cells = row.children().filter(|it| it.is_element());
            row.name() == "tr" && cells.all(|it| it.name() == "th")
        };
        if !heads.iter().all(is_heading) {
            heads.retain(|head| !is_heading(head));
        }
        let spans = heads.iter().enumerate().map(|(at, &first)| {
            let next = heads.get(at + 1);
            let later = first.following().filter(|it| it.is_element());
            let later = later.take(self.siblings);
            // A definition stays with its term, though it may hold a list of its own.
            let is_own = |it: &Place| {
                next.is_none_or(|next| !it.holds(*next) || (it.name() == "dd" && it != next))
            };
            let own = later.take_while(is_own);
            let last = own.last().unwrap_or(first);
            Scope { first, last }
        });
        spans.collect()
    }
}

/// What one field says about the kind of page.
pub(super) struct Witness<'d> {
    pub by: Basis,
    /// Whether the sample had named elements around it.
    pub is_housed: bool,
    pub place: Option<Place<'d>>,
    pub home: f32,
    pub crowded: bool,
}
