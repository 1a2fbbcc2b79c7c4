//! Queries that find a value by the words or the icon beside it, such as the cell after "ISBN".

use super::layout::Basis;
use super::propose::{Proposal, Proposer, Step, literal, signed, tag};
use super::{names, text};
use crate::dom::Place;

const LONGEST_LABEL: usize = 48;
/// How far a value may lie inside the element that follows its label.
const DEEPEST: usize = 5;

fn has_words(place: Place) -> bool {
    let is_shown = !text::is_unseen(place.name());
    is_shown && text::start_of(place, LONGEST_LABEL).contains(char::is_alphanumeric)
}

/// Whether the two are a name and a value, in a row beside others like it.
fn is_pair(label: Place, value: Place) -> bool {
    let shape = |row: Place| -> Vec<String> {
        let cells = row.children().filter(|it| has_words(*it)).take(3);
        cells.map(|it| it.name().to_owned()).collect()
    };
    let Some(row) = label.parent() else {
        return false;
    };
    let own = shape(row);
    let others = row.preceding().take(4).chain(row.following().take(4));
    let mut others = others.filter(|it| it.name() == row.name());
    let is_row = own == [label.name(), value.name()];
    is_row && (row.name() == "tr" || others.any(|other| shape(other) == own))
}

/// The tests that the picture at the start of an element passes, the most telling first.
fn icon(element: Place) -> Option<Vec<String>> {
    let first = element
        .children()
        .find(|it| it.is_element() || has_words(*it))?;
    let is_picture = matches!(first.name(), "svg" | "img")
        || (matches!(first.name(), "i" | "span") && !has_words(first));
    if !is_picture || !first.following().any(has_words) {
        return None;
    }
    let mut tests = Vec::new();
    for part in first.subtree().filter(|it| it.is_element()).take(3) {
        for (name, value) in part.attributes() {
            match &*name {
                "class" => {
                    let classes = value
                        .split_ascii_whitespace()
                        .filter(|it| !names::is_generated(it) && !it.contains(char::is_numeric));
                    tests.extend(classes.map(|it| format!("has-class({})", literal(it))));
                }
                "data-icon" | "data-testid" | "aria-label" | "href" | "xlink:href" | "d" => {
                    let start = literal(&text::shorten(&value, 40));
                    tests.push(format!("@*[starts-with(., {start})]"));
                }
                "src" if value.contains("icon") || value.ends_with(".svg") => {
                    tests.push(format!("@src={}", literal(&value)));
                }
                _ => {}
            }
        }
    }
    Some(tests)
}

impl<'d> Proposer<'_, 'd> {
    /// How much it is to be feared that this is no label, but data that differs between pages.
    fn doubt(&self, label: Place<'d>, value: Place<'d>, target: Place) -> Option<f32> {
        let said = text::start_of(label, LONGEST_LABEL + 1);
        let has_colon = said.ends_with([':', '：']);
        let likeness = names::likeness(self.field, &said);
        let repeats = || said.contains(&text::start_of(target, LONGEST_LABEL)) && !has_colon;
        let is_data = self.sheet.has_value(&said) && (likeness < 0.6 || repeats());
        if said.chars().count() > LONGEST_LABEL || !said.contains(char::is_alphabetic) || is_data {
            return None;
        }
        let inner = || label.subtree().take(8);
        let is_called = |it: Place| {
            let classes = it.attribute("class").unwrap_or_default();
            let known = ["label", "key", "term", "lbl", "caption", "heading"];
            names::words(&classes).any(|word| known.contains(&word))
        };
        let doubt = match label.name() {
            _ if inner().any(|it| matches!(it.name(), "h1" | "head")) => return None,
            // Running text leads in to a list or an example so.
            "p" if has_colon && likeness < 0.6 && label.children().all(|it| !it.is_element()) => {
                3.5
            }
            _ if has_colon && said.split(' ').count() > 4 => 3.5,
            _ if has_colon || likeness >= 0.6 => 0.2,
            "th" | "dt" | "label" => 0.4,
            _ if is_called(label) => 0.6,
            _ if is_pair(label, value) => 0.9,
            _ if inner().any(|it| text::is_heading(it.name())) => 2.2,
            "b" | "strong" => 2.4,
            "" if said.split(' ').count() <= 3 => 2.6,
            _ => 6.0,
        };
        let digits = f32::from(!has_colon && said.contains(char::is_numeric));
        let is_heading = inner().any(|it| text::is_heading(it.name()));
        // One that comes again and again belongs to the entries of a list, not to the page.
        let is_common = self.scope.is_page() && !self.many && self.sheet.count(&said) >= 3;
        Some(
            doubt + 2.0 * f32::from(is_common) + 3.0 * digits + 0.6 * f32::from(is_heading)
                - 1.2 * likeness,
        )
    }

    /// With `any_count` or a colon, in the singular or the plural.
    fn label_step(label: Place, any_count: bool) -> String {
        // XPath's own idea of whitespace, which leaves no-break spaces in.
        let said = label
            .string()
            .split_ascii_whitespace()
            .collect::<Vec<_>>()
            .join(" ");
        let mut test = format!("normalize-space()={}", literal(&said));
        let (word, end) = said.split_at(said.trim_end_matches([':', ' ']).len());
        let is_noun = !word.contains(' ') && word.ends_with(|c: char| c.is_ascii_lowercase());
        if is_noun && (any_count || end.contains(':')) {
            let endings = [("ies", "y"), ("ry", "ries"), ("s", ""), ("", "s")];
            let changed = |(from, to): (&str, &str)| Some(word.strip_suffix(from)?.to_owned() + to);
            let other: String = endings.into_iter().find_map(changed).unwrap_or_default();
            test += &format!(" or normalize-space()={}", literal(&(other + end)));
        }
        match label.name() {
            "" => format!("text()[{test}]"),
            // This spares the text of every wrapper of the same name.
            "div" if !label.children().any(Place::is_element) => format!("div[not(*)][{test}]"),
            _ => format!("{}[{test}]", tag(label)),
        }
    }

    pub fn by_label(&self, target: Place<'d>, own: &[Step]) -> Vec<Proposal> {
        let (mut all, mut path) = (Vec::new(), String::new());
        let holders = target.upwards().take_while(|it| self.scope.holds(*it));
        for (holder, level) in holders.take(DEEPEST).zip(0u8..) {
            let is_fellow = |it: &Place| self.many && text::sign(*it) == text::sign(holder);
            let mut before = holder.preceding().take_while(|it| self.scope.holds(*it));
            let label = before.find(|it| has_words(*it) && !is_fellow(it));
            if let Some((label, doubt)) =
                label.and_then(|it| Some((it, self.doubt(it, holder, target)?)))
            {
                let mut add = |xpath: String, cost: f32| {
                    all.push(Proposal {
                        xpath,
                        cost: doubt + cost,
                        by: if doubt < 3.0 {
                            Basis::Label
                        } else {
                            Basis::Structure
                        },
                        premise: None,
                        is_apt: false,
                    });
                };
                for (start, cost) in self.after(label, holder) {
                    if level == 0 {
                        add(start, cost);
                        continue;
                    }
                    // A label says little about one of many things in a long section.
                    let share = holder.range().len() as f32 / target.range().len() as f32;
                    let spread = if self.many {
                        0.0
                    } else {
                        (share / 12.0).ln().max(0.0)
                    };
                    let cost = cost + 0.3 + 0.25 * f32::from(level) + 0.6 * spread;
                    for step in own {
                        let cost = cost + step.frail + 0.1 * step.vague;
                        add(format!("{start}/{path}{}", step.text), cost + 0.1);
                        if target.is_element() {
                            add(format!("{start}//{}", step.text), cost + 0.05 * step.vague);
                        }
                    }
                }
            }
            if level > 0 {
                path = format!("{}/{path}", tag(holder));
            }
        }
        all
    }

    /// A figure by the caption under it, in a row of such tiles.
    pub fn by_caption(&self, figure: Place<'d>) -> Option<String> {
        let caption = figure.following().find(|it| has_words(*it))?;
        let (shown, said) = [figure, caption]
            .map(|it| text::start_of(it, LONGEST_LABEL))
            .into();
        let is_tile = figure.is_element()
            && caption.is_element()
            && shown.contains(char::is_numeric)
            && shown.chars().filter(|c| c.is_alphabetic()).count() <= 3
            && !said.contains(char::is_numeric)
            && said.split(' ').count() <= 3
            && !self.sheet.has_value(&said)
            && figure.name() != "td"
            && is_pair(figure, caption);
        // In a list, each row has a name of its own there.
        let is_listed = self.many
            || self.scope.is_root(figure)
            || (!self.scope.is_page() && self.sheet.count(&said) < 2);
        let step = (is_tile && !is_listed).then(|| Self::label_step(caption, true))?;
        Some(format!("{}[following-sibling::{step}]", tag(figure)))
    }

    /// An element by its icon, where its neighbours have other ones.
    pub fn by_icon(&self, element: Place<'d>) -> Option<String> {
        let own = icon(element).filter(|_| !self.many && !self.scope.is_root(element))?;
        let beside = element
            .preceding()
            .take(12)
            .chain(element.following().take(12));
        let others = beside
            .filter(|it| it.name() == element.name())
            .filter_map(icon);
        let others: Vec<_> = others.flatten().collect();
        let test = own
            .iter()
            .find(|it| !others.is_empty() && !others.contains(it))?;
        let picture = tag(element.children().find(|it| it.is_element())?);
        Some(format!(
            "{}[{picture}[1]/descendant-or-self::*[{test}]]",
            tag(element)
        ))
    }

    /// The queries from a label to a later sibling.
    fn after(&self, label: Place<'d>, holder: Place<'d>) -> Vec<(String, f32)> {
        let (step, mut own) = (Self::label_step(label, self.many), tag(holder));
        // Where one label has two values, the second must not stand in for the first.
        let next = holder.following().find(|it| has_words(*it));
        let is_rival =
            |it: Place| it.name() == holder.name() && text::sign(it) != text::sign(holder);
        if holder.is_element() && next.is_some_and(is_rival) && label.name() != holder.name() {
            own = signed(holder).into();
        }
        let from = format!("{}{step}/following-sibling::", self.start(label));
        if !holder.is_element() {
            return vec![(format!("{from}node()[1][self::text()]"), 0.0)];
        }
        let between = holder.preceding().take_while(|it| *it != label);
        let at = between.filter(|it| it.is_element()).count() + 1;
        // A cell is a cell, but elsewhere the next element may belong to something else.
        let mut queries = vec![(
            format!("{from}*[{at}][self::{own}]"),
            f32::from(self.many) * 0.6,
        )];
        if self.many && label.is_element() {
            let test = format!("preceding-sibling::{}[1][self::{step}]", tag(label));
            let is_apart = label.name() != holder.name() && holder.name() != "span";
            queries.extend(is_apart.then(|| (format!("{from}{own}[{test}]"), 0.3)));
        }
        if self.many {
            queries.push((format!("{from}{own}"), 0.5));
        }
        queries
    }
}
