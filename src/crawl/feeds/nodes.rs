//! The nodes of an XML feed.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use bytestring::ByteString;

use super::{CUT_SHORT, Flaw, Lines, excerpt, text_of};
use crate::crawl::Page;
use crate::dom::{Document, Elements, Node, Token, Tokens};

pub struct Nodes {
    text: ByteString,
    itertag: String,
    elements: Elements,
    partial: bool,
    /// Where the last node began.
    offset: Option<usize>,
    lines: Lines,
    ended: bool,
}

impl Nodes {
    /// A prefix in `itertag` means what `namespaces` binds it to, or else what the feed writes.
    pub fn new(
        page: &Page,
        itertag: &str,
        namespaces: &[(String, String)],
    ) -> Result<Nodes, String> {
        let text = text_of(page);
        let bound = itertag.split_once(':').and_then(|(prefix, local)| {
            let (_, uri) = namespaces.iter().rfind(|(known, _)| known == prefix)?;
            Some((local, Some(uri.as_str())))
        });
        let (name, uri) = bound.unwrap_or((itertag, None));
        Ok(Nodes {
            elements: Elements::new(text.clone(), name, uri).map_err(|cause| cause.to_string())?,
            text,
            itertag: itertag.to_owned(),
            partial: page.response.partial,
            offset: None,
            lines: Lines::default(),
            ended: false,
        })
    }

    /// The line on which the last node began.
    pub fn line(&mut self) -> usize {
        self.lines.at(&self.text, self.offset.unwrap_or(0))
    }

    /// What is wrong with the feed as a whole, now that it has been read.
    fn verdict(&mut self) -> Option<String> {
        if self.offset.is_none() && !self.has_no_news() {
            Some(self.why_none())
        } else if let Some(name) = self.elements.left_open() {
            let line = self.lines.at(&self.text, self.text.trim_end().len());
            Some(format!(
                "the feed is cut short: it ends on line {line} with <{name:.60}> still open"
            ))
        } else {
            self.partial.then(|| CUT_SHORT.to_owned())
        }
    }

    fn names(&self) -> impl Iterator<Item = &str> {
        Tokens::new(&self.text).filter_map(|token| match token {
            Token::Start { name, .. } => Some(name),
            _ => None,
        })
    }

    /// Whether it is RSS or Atom, read by the right tag, and just has no entry at present.
    fn has_no_news(&self) -> bool {
        fn local(name: &str) -> &str {
            name.rsplit_once(':').map_or(name, |parts| parts.1)
        }
        let (mut names, tag) = (self.names().map(local), local(&self.itertag));
        let fits = matches!(
            (names.next(), tag),
            (Some("rss" | "RDF"), "item") | (Some("feed"), "entry")
        );
        // Broken markup can hide an entry from the tokenizer.
        fits && !self.text.contains(&format!("{tag}>"))
            && !names.any(|name| {
                ["item", "entry"]
                    .iter()
                    .any(|it| it.eq_ignore_ascii_case(name))
            })
    }

    fn why_none(&self) -> String {
        const SAMPLE: usize = 5000;
        let mut counts = BTreeMap::new();
        for (order, name) in self.names().take(SAMPLE).enumerate() {
            counts.entry(name).or_insert((0, order)).0 += 1;
        }
        let root = counts.iter().find(|(_, (_, order))| *order == 0);
        let found = match root.map(|root| *root.0) {
            None if self.text.trim().is_empty() => "it is empty".to_owned(),
            None => format!("it is not XML, and begins {}", excerpt(&self.text)),
            Some(root) if root.eq_ignore_ascii_case("html") => "it is an HTML page".to_owned(),
            Some(_) => {
                let mut common: Vec<_> = counts.into_iter().collect();
                common.sort_by_key(|&(_, (count, order))| (Reverse(count), order));
                let shown = common
                    .iter()
                    .take(5)
                    .map(|(name, _)| format!("<{name:.60}>"));
                format!(
                    "its commonest are {}; set itertag to the one that holds a record",
                    shown.collect::<Vec<_>>().join(", ")
                )
            }
        };
        format!("the feed has no <{}> element: {found}", self.itertag)
    }
}

impl Iterator for Nodes {
    type Item = Result<(Arc<Document>, Node), Flaw>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.ended {
            return None;
        }
        let fault = match self.elements.read() {
            Ok(Some(element)) => {
                self.offset = Some(element.offset);
                return Some(element.tree.ok_or_else(|| {
                    let (line, name) = (self.line(), &self.itertag);
                    Flaw::Entry(format!(
                        "line {line}: this <{name}> is left out: it, or a quote or CDATA section in it, never ends"
                    ))
                }));
            }
            Ok(None) => self.verdict(),
            Err(cause) => Some(format!("after line {}: {cause}", self.line())),
        };
        self.ended = true;
        fault.map(|fault| Err(Flaw::Fatal(fault)))
    }
}
