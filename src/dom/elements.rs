//! Reads the elements of one name out of a long XML text, each as a small tree of its own.
//!
//! A tree points into the text and knows the namespaces declared around it. An element that has no
//! end tag is never given out, since part of it may be missing.

use std::collections::VecDeque;
use std::sync::Arc;

use bytestring::ByteString;

use super::attrs::Attrs;
use super::error::DomError;
use super::markup::{Bookmark, Token, Tokens};
use super::tree::{Document, Id, MAX_DEPTH, Span, within_limit};
use super::view::Node;
use super::xml::{Builder, Namespaces};

/// Room for the nodes of a typical element.
const EXPECTED_NODES: usize = 48;

pub struct Elements {
    source: ByteString,
    bookmark: Bookmark,
    /// The name as the text writes it or, with a `uri`, its local part.
    name: Box<str>,
    uri: Option<Box<str>>,
    /// The names of the elements that are open around the wanted ones, with the scope outside each.
    outer: Vec<(Span, u32)>,
    namespaces: Namespaces,
    /// The elements in the last tree: its root, and any of the same name inside that.
    ready: VecDeque<Element>,
}

pub struct Element {
    /// Where its start tag begins.
    pub offset: usize,
    /// None if it has no end tag, or holds a quote, comment or CDATA section that never ends.
    pub tree: Option<(Arc<Document>, Node)>,
}

impl Elements {
    pub fn new(source: ByteString, name: &str, uri: Option<&str>) -> Result<Self, DomError> {
        Ok(Self {
            source: within_limit(source)?,
            bookmark: Bookmark::default(),
            name: name.into(),
            uri: uri.map(Into::into),
            outer: Vec::new(),
            namespaces: Namespaces::new(),
            ready: VecDeque::new(),
        })
    }

    /// Once the text is used up: the outermost element that it never closed.
    pub fn left_open(&self) -> Option<&str> {
        Some(&self.source[self.outer.first()?.0.range()])
    }

    pub fn read(&mut self) -> Result<Option<Element>, DomError> {
        if self.ready.is_empty() {
            self.advance()?;
        }
        match self.ready.pop_front() {
            None => self.bookmark.check().map(|()| None),
            element => Ok(element),
        }
    }

    fn advance(&mut self) -> Result<(), DomError> {
        let source = self.source.clone();
        let mut tokens = Tokens::resume(&source, self.bookmark);
        while self.ready.is_empty() {
            let offset = tokens.at;
            match tokens.next() {
                None => break,
                Some(token @ Token::Start { name, attrs, empty }) => {
                    let outside = self.namespaces.innermost();
                    let namespaces = &mut self.namespaces;
                    let scope = namespaces.declare(outside, Attrs::new(&source, attrs.range()))?;
                    let wanted = self.is_wanted(name, || self.namespaces.uri_of(name, scope));
                    if wanted || empty {
                        self.namespaces.leave(outside);
                    } else if self.outer.len() == MAX_DEPTH {
                        return Err(DomError::TooDeep);
                    } else {
                        let name = Span::new(offset + 1, attrs.start as usize);
                        self.outer.push((name, outside));
                    }
                    if wanted {
                        self.build(&source, &mut tokens, token, offset)?;
                    }
                }
                Some(Token::End(name)) => {
                    if let Some(depth) = self.depth_of(name) {
                        self.namespaces.leave(self.outer[depth].1);
                        self.outer.truncate(depth);
                    }
                }
                Some(_) => {}
            }
        }
        self.bookmark = tokens.bookmark();
        Ok(())
    }

    fn is_wanted<'u>(&self, name: &str, uri: impl FnOnce() -> &'u str) -> bool {
        match &self.uri {
            None => name == &*self.name,
            Some(wanted) => name.rsplit(':').next() == Some(&*self.name) && uri() == &**wanted,
        }
    }

    fn depth_of(&self, name: &str) -> Option<usize> {
        let is_named = |open: &(Span, u32)| &self.source[open.0.range()] == name;
        self.outer.iter().rposition(is_named)
    }

    /// Reads the element that `first` opens.
    fn build<'s>(
        &mut self,
        source: &'s ByteString,
        tokens: &mut Tokens<'s>,
        first: Token<'s>,
        mut offset: usize,
    ) -> Result<(), DomError> {
        let doc = Document::with_room(source.clone(), EXPECTED_NODES);
        let mut builder = Builder::new(doc, self.namespaces.inside());
        let end_tag = format!("</{}>", self.name);
        // Each wanted element, where it begins, and whether it has ended unbroken.
        let mut found: Vec<(Id, usize, bool)> = Vec::new();
        let mut broken_at = 0;
        let mut next = Some(first);
        while let Some(token) = next {
            // A quote left open makes one tag of all up to the next quote, in a later element.
            if let Token::Start { attrs, .. } = token
                && !attrs.is_empty()
                && let Some(at) = source[attrs.range()].find(&end_tag)
            {
                tokens.at = attrs.start as usize + at + end_tag.len();
                found.extend(found.is_empty().then_some((0, offset, false)));
                break;
            }
            match (token, builder.add(token)?) {
                (Token::Start { name, empty, .. }, Some(id))
                    if self.is_wanted(name, || builder.uri_of(id)) =>
                {
                    found.push((id, offset, empty));
                }
                (Token::End(_), Some(id)) => {
                    if let Ok(at) = found.binary_search_by_key(&id, |one| one.0) {
                        found[at].2 = found[at].1 >= broken_at;
                    }
                }
                (Token::End(name), None) if self.depth_of(name).is_some() => {
                    tokens.at = offset;
                    break;
                }
                (Token::Unended, _) => broken_at = offset,
                _ => {}
            }
            offset = tokens.at;
            next = builder.is_open().then(|| tokens.next()).flatten();
        }
        let doc = Arc::new(builder.finish());
        let element = |(id, offset, ended): (Id, usize, bool)| Element {
            offset,
            tree: ended.then(|| (doc.clone(), Node::new(id))),
        };
        self.ready.extend(found.into_iter().map(element));
        Ok(())
    }
}
