//! Lists queries that lead to an element, each with a guess at how well it would do on other pages.
//!
//! A step is *frail* if the element may lack it there, and *vague* if others may have it too.

use std::borrow::Cow;

use super::finder::Scope;
use super::layout::Basis;
use super::locate::Sheet;
use super::{names, text};
use crate::dom::Place;

/// How far up an element is looked for that the query can start from.
const ANCHOR_DEPTH: usize = 8;
const LONGEST_PATH: usize = 4;

pub struct Proposal {
    pub xpath: String,
    pub cost: f32,
    pub by: Basis,
    /// It is of no use on a page where this does not match.
    pub premise: Option<String>,
    /// It relies on a name like the field's.
    pub is_apt: bool,
}

#[derive(Clone)]
pub struct Step {
    pub text: String,
    pub frail: f32,
    pub vague: f32,
    is_bare: bool,
    is_apt: bool,
    premise: Option<String>,
}

impl Step {
    fn new(text: String, frail: f32, vague: f32) -> Step {
        Step {
            text,
            frail,
            vague,
            is_bare: false,
            is_apt: false,
            premise: None,
        }
    }
}

pub struct Proposer<'a, 'd> {
    pub sheet: &'a Sheet<'d>,
    pub scope: Scope<'d>,
    pub field: &'a str,
    /// The query is to find all the elements like this one.
    pub many: bool,
}

pub fn literal(text: &str) -> String {
    match (text.contains('\''), text.contains('"')) {
        (false, _) => format!("'{text}'"),
        (true, false) => format!("\"{text}\""),
        (true, true) => format!("concat('{}')", text.replace('\'', "', \"'\", '")),
    }
}

fn is_plain_name(name: &str) -> bool {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_".contains(c);
    name.starts_with(|c: char| c.is_ascii_alphabetic()) && name.chars().all(is_plain)
}

/// The node test for an element or a text.
pub fn tag(place: Place<'_>) -> Cow<'_, str> {
    match place.name() {
        "" => "text()[normalize-space()]".into(),
        name if is_plain_name(name) && !place.is_namespaced() => name.into(),
        name => format!("*[local-name()={}]", literal(name)).into(),
    }
}

/// The step to elements with this one's sign.
pub fn signed(element: Place) -> String {
    let tag = tag(element);
    match text::sign(element).split_once('.') {
        Some((_, stem)) if text::is_stem(stem) => {
            format!("{tag}[contains(@class, {})]", literal(stem))
        }
        Some((_, class)) => format!("{tag}[has-class({})]", literal(class)),
        None => tag.into(),
    }
}

/// Matches on a page that still has the generated names near the element.
fn same_release(element: Place) -> Option<String> {
    let near = element.upwards().take(4).chain(element.preceding().take(4));
    let tests = near.chain(element.following().take(4)).filter_map(|place| {
        let classes = place.attribute("class")?;
        let mut classes = classes.split_ascii_whitespace();
        let class = classes.find(|class| names::is_generated(class))?;
        Some(format!("has-class({})", literal(class)))
    });
    let tests: Vec<_> = tests.take(4).collect();
    (!tests.is_empty()).then(|| format!("//*[{}]", tests.join(" or ")))
}

impl<'d> Proposer<'_, 'd> {
    /// The start of a query whose first step is to this node.
    pub fn start(&self, place: Place<'d>) -> &'static str {
        match (self.scope.is_page(), self.scope.is_root(place)) {
            (true, _) => "//",
            (false, true) => "self::",
            (false, false) => ".//",
        }
    }

    fn named(&self, test: String, name: &str, frail: f32, vague: f32) -> Step {
        let likeness = names::likeness(self.field, name);
        let is_apt = likeness >= 0.6;
        let is_value = names::words(name).count() > 0 && self.sheet.is_value(name);
        let echo = f32::from(!is_apt && self.sheet.echoes(name)) + 4.0 * f32::from(is_value);
        let vague = if is_apt { vague.min(1.5) } else { vague };
        Step {
            is_apt,
            ..Step::new(test, frail + echo, vague - 1.2 * likeness)
        }
    }

    fn class_steps(&self, element: Place, classes: &str, steps: &mut Vec<Step>) {
        let tag = tag(element);
        let mut worst: f32 = 0.0;
        for (class, at) in classes.split_ascii_whitespace().take(12).zip(0u8..) {
            let is_apt = names::likeness(self.field, class) >= 0.8;
            let (frail, vague) = match () {
                () if names::is_generated(class) => (1.0, 1.5),
                () if names::is_looks(class) => (1.0, 4.0),
                () if class.contains(char::is_numeric) => (4.0, 1.5),
                () if names::is_state(class) && !is_apt => (3.5, 1.5),
                () if names::is_generic(class) => (0.3, 3.0),
                () => (0.3, 1.4),
            };
            worst = worst.max(frail);
            let test = format!("{tag}[has-class({})]", literal(class));
            let mut step = self.named(test, class, frail + 0.15 * f32::from(at.min(4)), vague);
            if names::is_generated(class) {
                step.premise = same_release(element);
            }
            steps.push(step);
            if let Some(stem) = names::stem(class) {
                let test = format!("{tag}[contains(@class, {})]", literal(stem));
                steps.push(self.named(test, stem, 0.3, 1.3));
            }
        }
        let count = classes.split_ascii_whitespace().count();
        if count > 0 && !classes.split_ascii_whitespace().any(names::is_generated) {
            let least = steps.iter().map(|step| step.vague).fold(4.0, f32::min);
            let vague = if count > 1 { least.min(2.2) } else { least };
            let test = format!("{tag}[@class={}]", literal(classes));
            steps.push(Step::new(test, worst + 0.8, vague));
        }
    }

    /// The ways to name a node, the best first. `read` is the attribute that holds the value.
    pub fn steps(&self, place: Place<'d>, read: Option<&str>) -> Vec<Step> {
        let (tag, mut steps) = (tag(place), Vec::new());
        for (name, value) in place.attributes() {
            let (name, value) = (&*name, &*value);
            let is_wordy = value.len() <= 60 && !value.contains(char::is_numeric);
            let test = || format!("{tag}[@{name}={}]", literal(value));
            let (frail, vague) = match name {
                "class" if read == Some(name) => {
                    let first = value.split_ascii_whitespace().next().unwrap_or_default();
                    self.class_steps(place, first, &mut steps);
                    continue;
                }
                "class" => {
                    self.class_steps(place, value, &mut steps);
                    continue;
                }
                _ if !is_plain_name(name) => continue,
                _ if read == Some(name) || (name.starts_with("data-") && !is_wordy) => {
                    if name.starts_with("data-") && !names::is_generated(name) {
                        let frail = if read == Some(name) { 0.2 } else { 1.2 };
                        steps.push(self.named(format!("{tag}[@{name}]"), &name[5..], frail, 1.8));
                    }
                    continue;
                }
                _ if !is_wordy || names::words(value).next().is_none() => continue,
                "itemprop" | "itemtype" | "property" | "headers" | "data-testid" | "data-test"
                | "data-qa" | "data-cy" | "data-field" | "data-label" | "data-th" => (0.1, 0.9),
                "name" if place.name() != "a" => (0.2, 1.0),
                "id" if !self.scope.is_page() || self.many || names::is_generated(value) => {
                    continue;
                }
                "id" if self.sheet.echoes(value) && names::likeness(self.field, value) < 0.5 => {
                    (4.0, 1.0)
                }
                "id" => (0.7, 1.0),
                "rel" | "role" | "type" => (0.6, 2.5),
                _ if names::likeness(self.field, value) >= 0.6 => (0.6, 1.2),
                _ if name.starts_with("data-") => (2.5, 1.5),
                _ => continue,
            };
            steps.push(self.named(test(), value, frail, vague));
        }
        let marked = self
            .by_icon(place)
            .into_iter()
            .chain(self.by_caption(place));
        steps.extend(marked.map(|text| Step::new(text, 0.2, 0.9)));
        steps.sort_by(|a, b| (a.frail + a.vague).total_cmp(&(b.frail + b.vague)));
        steps.truncate(4);
        let vague = match place.name() {
            _ if self.scope.first == place && self.scope.last == place && !self.scope.is_page() => {
                0.5
            }
            "h1" | "title" => 1.2,
            "main" | "article" | "time" | "address" | "caption" | "figcaption" => 3.0,
            "table" | "dl" | "pre" | "img" | "blockquote" | "del" => 4.0,
            name if text::is_heading(name) => 3.5,
            name if name.contains('-') || place.is_xml() => 1.5,
            _ => 5.5,
        };
        let bare = |text, frail, vague| Step {
            is_bare: true,
            ..Step::new(text, frail, vague)
        };
        steps.push(bare(tag.to_string(), 0.0, vague));
        if vague > 5.0 && place.is_element() && place.attribute("class").is_none() {
            steps.push(bare(format!("{tag}[not(@class)]"), 0.5, 5.0));
        }
        steps.extend(self.column(place));
        steps
    }

    /// A cell by its column, which holds while the row has as many cells.
    fn column(&self, cell: Place<'d>) -> Option<Step> {
        let row = cell
            .parent()
            .filter(|row| cell.name() == "td" && self.scope.holds(*row))?;
        let count = row.children().filter(|it| it.name() == "td").count();
        let mut test = format!("count(../td)={count}");
        if self.many {
            // A row is also shorter where a later column's cell reaches down into it.
            let at = cell.preceding().filter(|it| it.name() == "td").count() + 1;
            let full = format!("../preceding-sibling::tr[count(td)={count}][1]");
            test += &format!(" or {full}/td[@rowspan][1][count(preceding-sibling::td)>={at}]");
        }
        let text = format!("{}[{test}]", numbered(cell));
        (self.many || !self.scope.is_page()).then(|| Step {
            premise: (!self.many).then(|| format!("descendant-or-self::tr[count(td)={count}]")),
            ..Step::new(text, 0.6, if self.many { 5.0 } else { 2.0 })
        })
    }

    pub fn propose(&self, target: Place<'d>, read: Option<&str>) -> Vec<Proposal> {
        let own = self.steps(target, read);
        let mut all = self.by_label(target, &own);
        // A record holds few elements, so there is less to mistake.
        let scale = if self.scope.is_page() { 1.0 } else { 0.7 };
        let mut add = |xpath: String, frail: f32, vague: f32, steps: [&Step; 2]| {
            let [own, anchor] = steps;
            all.push(Proposal {
                xpath,
                cost: frail + own.frail + vague * scale,
                by: match () {
                    () if own.is_bare && own.vague < 1.3 && self.scope.is_page() => Basis::Tag,
                    () if own.vague <= 2.0 || anchor.is_apt => Basis::Name,
                    () => Basis::Structure,
                },
                premise: own.premise.clone().or(anchor.premise.clone()),
                is_apt: own.is_apt,
            });
        };
        for step in own.iter().filter(|_| target.is_element()) {
            let is_rare = step.is_bare || step.text.contains("[@id=") || !self.scope.is_page();
            let vague = step.vague + if is_rare { 0.2 } else { 0.9 };
            add(
                format!("{}{}", self.start(target), step.text),
                0.0,
                vague,
                [step; 2],
            );
        }
        let above = target
            .upwards()
            .skip(1)
            .take_while(|it| self.scope.holds(*it));
        let (mut path, mut placed, mut placing) = (String::new(), String::new(), 0.0);
        for (above, level) in above.zip(0..) {
            let anchors = self.steps(above, None);
            let is_top = above.name() == "body" || self.scope.is_root(above);
            let is_useful =
                |it: &&Step| (level < ANCHOR_DEPTH && it.vague < 5.0) || is_top || level == 0;
            for anchor in anchors.iter().filter(is_useful) {
                let start = format!("{}{}", self.start(above), anchor.text);
                let frail = anchor.frail + 0.05 * level as f32;
                for step in &own {
                    let mut add = |path: &str, more: f32, share: f32| {
                        let vague = step.vague * share + anchor.vague.max(0.0) * 0.25;
                        let xpath = format!("{start}/{path}{}", step.text);
                        add(
                            xpath,
                            frail + more,
                            vague + step.vague.min(1.5) * (1.0 - share) * 0.6,
                            [step, anchor],
                        );
                    };
                    if level < LONGEST_PATH || is_top {
                        add(&path, 0.25 + 0.2 * level as f32, 0.45);
                        if placing > 0.0 {
                            add(&placed, 0.25 + 0.2 * level as f32 + placing, 0.4);
                        }
                    }
                    if target.is_element() {
                        add("/", 0.0, 0.75);
                    }
                }
            }
            path = format!("{}/{path}", tag(above));
            let is_twin = |it: Place| it.name() == above.name();
            // The values of a list lie in the twins, unless those are the cells of a row.
            let has_twins = (!self.many || above.name() == "td")
                && (above.preceding().any(is_twin) || above.following().any(is_twin));
            let step = if has_twins {
                numbered(above).into()
            } else {
                tag(above)
            };
            placed = format!("{step}/{placed}");
            placing += f32::from(has_twins) * if above.name() == "td" { 1.5 } else { 3.5 };
        }
        let before = target.preceding().find(|it| it.is_element());
        if let Some(before) =
            before.filter(|it| self.scope.holds(*it) && target.is_element() && !self.many)
        {
            let bare = Step::new(String::new(), 0.0, 5.0);
            for anchor in self.steps(before, None).iter().filter(|it| it.vague < 2.0) {
                let (start, tag) = (self.start(before), tag(target));
                let xpath = format!(
                    "{start}{}/following-sibling::*[1][self::{tag}]",
                    anchor.text
                );
                // Another field may well be missing.
                let frail = if self.sheet.has_value(&text::start_of(before, 60)) {
                    4.5
                } else {
                    2.5
                };
                add(
                    xpath,
                    anchor.frail + frail,
                    3.0 + anchor.vague * 0.25,
                    [&bare, anchor],
                );
            }
        }
        all
    }
}

fn numbered(element: Place) -> String {
    let before = element.preceding().filter(|it| it.name() == element.name());
    format!("{}[{}]", tag(element), before.count() + 1)
}
