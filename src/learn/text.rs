//! An element's text as a reader sees it.

use super::names;
use crate::dom::Place;

/// Whether what the element holds is never shown as text.
pub fn is_unseen(name: &str) -> bool {
    matches!(name, "script" | "style" | "template" | "noscript")
}

/// Whether a browser sets the element apart from the text beside it.
fn is_block(name: &str) -> bool {
    is_heading(name)
        || matches!(
            name,
            "p" | "div" | "br" | "li" | "td" | "th" | "tr" | "dt" | "dd"
        )
        || matches!(name, "ul" | "ol" | "dl" | "hr" | "pre" | "table" | "option")
        || matches!(name, "section" | "article" | "header" | "footer" | "aside")
        || matches!(name, "blockquote" | "figure" | "figcaption" | "address")
        || matches!(name, "caption" | "summary" | "details" | "nav" | "form")
}

pub fn is_heading(name: &str) -> bool {
    matches!(name.as_bytes(), [b'h', b'1'..=b'6'])
}

fn is_invisible(c: char) -> bool {
    matches!(c, '\u{ad}' | '\u{200b}' | '\u{feff}' | '\u{2060}')
}

/// Text whose runs of whitespace become one space, and none at its ends.
#[derive(Default)]
struct Collapsed {
    text: String,
    gap: bool,
}

impl Collapsed {
    fn push(&mut self, more: &str) {
        self.text.reserve(more.len());
        for c in more.chars() {
            if c.is_whitespace() {
                self.gap = true;
            } else if !is_invisible(c) {
                if std::mem::take(&mut self.gap) && !self.text.is_empty() {
                    self.text.push(' ');
                }
                self.text.push(c);
            }
        }
    }
}

pub fn collapse(text: &str) -> String {
    let mut collapsed = Collapsed::default();
    collapsed.push(text);
    collapsed.text
}

pub fn of(place: Place) -> String {
    gather(place, usize::MAX, |_| false)
}

/// Its first characters, found without reading the rest.
pub fn start_of(place: Place, length: usize) -> String {
    shorten(&gather(place, length * 4, |_| false), length)
}

pub fn shorten(text: &str, length: usize) -> String {
    text.chars().take(length).collect()
}

/// The text outside the elements to skip. It may stop once it has `enough` bytes.
pub fn gather(place: Place, enough: usize, skip: impl Fn(Place) -> bool) -> String {
    let mut text = Collapsed::default();
    let (mut resume, mut block_ends) = (0, Vec::new());
    for node in place.subtree() {
        let range = node.range();
        if range.start < resume {
            continue;
        }
        while block_ends.pop_if(|end| *end <= range.start).is_some() {
            text.gap = true;
        }
        if let Some(more) = node.text() {
            text.push(&more);
            if text.text.len() >= enough {
                break;
            }
        } else if node != place && node.is_element() {
            if is_block(node.name()) {
                text.gap = true;
                block_ends.push(range.end);
            }
            if is_unseen(node.name()) || skip(node) {
                resume = range.end;
            }
        }
    }
    text.text
}

/// A character as it is compared: people type plain quotes and dashes, and their own spaces.
pub fn fold(c: char) -> Option<char> {
    match c {
        '‘' | '’' | '′' => Some('\''),
        '“' | '”' | '″' => Some('"'),
        '‐' | '‑' | '–' | '—' | '−' => Some('-'),
        _ => (!c.is_whitespace() && !is_invisible(c)).then_some(c),
    }
}

pub fn squeeze(text: &str) -> String {
    text.chars().filter_map(fold).collect()
}

/// An element as `tag`, or as `tag.class` with a class that other pages should have too.
pub fn sign(element: Place) -> String {
    let classes = element.attribute("class").unwrap_or_default();
    let mut classes = classes.split_ascii_whitespace();
    let steady = classes.clone().find(|class| names::is_steady(class));
    match steady.or_else(|| classes.find_map(names::stem)) {
        Some(class) => format!("{}.{class}", element.name()),
        None => element.name().to_owned(),
    }
}

/// Whether a sign's class is the lasting start of a generated one.
pub fn is_stem(class: &str) -> bool {
    class.ends_with(['-', '_'])
}

pub fn has_sign(element: Place, sign: &str) -> bool {
    match sign.strip_prefix(element.name()) {
        Some("") => true,
        Some(rest) => rest.strip_prefix('.').is_some_and(|class| {
            let classes = element.attribute("class").unwrap_or_default();
            classes
                .split_ascii_whitespace()
                .any(|one| one == class || (is_stem(class) && one.starts_with(class)))
        }),
        None => false,
    }
}

/// Text as it is written in HTML.
pub fn escape(text: &str) -> String {
    let text = text.replace('&', "&amp;");
    text.replace('<', "&lt;").replace('>', "&gt;")
}
