//! Compares the tree builders with each other and with stock html5ever, for tests and fuzzing.

use std::collections::BTreeMap;
use std::fmt::Write;

use html5ever::ParseOpts;
use html5ever::tendril::TendrilSink;

use super::linked::{Data, Linked};
use super::{direct, standard};
use crate::dom::{Document, Query, tags};

/// A tree in html5lib's notation, with names in lower case and without namespaces.
#[derive(Default)]
pub struct Outline(pub String);

impl Outline {
    pub fn line(&mut self, depth: usize, text: &str) {
        _ = writeln!(self.0, "| {}{text}", "  ".repeat(depth));
    }

    pub fn element(
        &mut self,
        depth: usize,
        name: &str,
        attrs: impl Iterator<Item = (String, String)>,
    ) {
        self.line(depth, &format!("<{}>", name.to_ascii_lowercase()));
        let mut sorted = BTreeMap::new();
        for (name, value) in attrs {
            sorted.entry(name.to_ascii_lowercase()).or_insert(value);
        }
        for (name, value) in sorted {
            self.line(depth + 1, &format!("{name}=\"{value}\""));
        }
    }
}

pub fn outline(doc: &Document) -> String {
    let mut out = Outline::default();
    let mut open = vec![0];
    for id in 1..doc.len() {
        open.retain(|&outer| doc.end(outer) > id);
        assert_eq!(open.last(), Some(&doc.parent(id)), "node {id}'s parent");
        assert!(doc.end(id) <= doc.end(doc.parent(id)), "node {id}'s end");
        let depth = open.len() - 1;
        match doc.tag(id) {
            tags::TEXT | tags::RAW_TEXT => out.line(depth, &format!("\"{}\"", doc.text(id))),
            tags::COMMENT => out.line(depth, &format!("<!-- {} -->", doc.text(id))),
            tag => {
                let attrs = doc.attrs(id).distinct(false);
                let attrs = attrs.map(|a| (tags::html_name(a.name).into(), a.html_value().into()));
                out.element(depth, doc.names.name(tag), attrs);
            }
        }
        open.push(id);
    }
    out.0
}

/// What html5ever makes of a page with its own tokenizer.
fn stock_outline(html: &str) -> String {
    let mut options = ParseOpts::default();
    options.tree_builder.scripting_enabled = false;
    let tree = html5ever::parse_document(Linked::new(), options).one(html);
    let nodes = tree.nodes.borrow();
    let mut out = Outline::default();
    let mut pending = vec![(nodes[0].first_child, 0)];
    while let Some((at, depth)) = pending.pop() {
        let node = &nodes[at as usize];
        match &node.data {
            Data::Document => continue,
            Data::Text(text) => out.line(depth, &format!("\"{text}\"")),
            Data::Comment(text) => out.line(depth, &format!("<!-- {text} -->")),
            Data::Element { name, attrs, .. } => {
                let attrs = attrs.iter().map(|attr| {
                    let name = match attr.name.prefix.as_deref() {
                        None | Some("") => attr.name.local.to_string(),
                        Some(prefix) => format!("{prefix}:{}", &*attr.name.local),
                    };
                    (name, attr.value.to_string())
                });
                out.element(depth, &name.local, attrs);
            }
        }
        pending.extend([(node.next, depth), (node.first_child, depth + 1)]);
    }
    out.0
}

/// Checks both builders against stock html5ever, and says whether the direct one took the page.
pub fn check(html: &str) -> bool {
    let doc = standard::parse(&html.into()).unwrap();
    let tree = outline(&doc);
    let pixel = Query::css("head noscript > img").unwrap();
    if pixel.first(&doc).unwrap().is_none() {
        assert_eq!(tree, stock_outline(html), "standard builder on {html:?}");
    }
    let direct = direct::parse(&html.into()).ok();
    let compare = |doc| assert_eq!(outline(&doc), tree, "direct builder on {html:?}");
    direct.map(compare).is_some()
}
