//! Reads XML into the arena, keeping what it can of a document that is not well formed.

use std::sync::Arc;

use bytestring::ByteString;

use super::attrs::Attrs;
use super::entities::{Context, decode};
use super::error::DomError;
use super::markup::{Token, Tokens};
use super::tags;
use super::tree::{Document, Id, MAX_DEPTH};

pub const MAX_NAMESPACES: usize = 1024;

/// One `xmlns` attribute. Those in force at an element form a chain, innermost first.
#[derive(Clone)]
pub struct Declaration {
    pub prefix: Arc<str>,
    pub uri: Arc<str>,
    outer: u32,
    chain_length: usize,
}

#[derive(Default)]
pub struct Namespaces {
    /// Begins with `NONE` and `XML`.
    declarations: Vec<Declaration>,
    /// For each element by id: the innermost declaration in force, and the one its name uses.
    elements: Vec<(u32, u32)>,
    /// In a feed's node, a query may name things as the feed writes them.
    as_written: bool,
}

impl Namespaces {
    const NONE: u32 = 0;
    const XML: u32 = 1;
    pub const XML_URI: &str = "http://www.w3.org/XML/1998/namespace";

    pub(super) fn new() -> Self {
        let built_in = |prefix: &str, uri: &str| Declaration {
            prefix: prefix.into(),
            uri: uri.into(),
            outer: Self::NONE,
            chain_length: 0,
        };
        Self {
            declarations: vec![built_in("", ""), built_in("xml", Self::XML_URI)],
            elements: vec![(Self::XML, Self::NONE)],
            as_written: false,
        }
    }

    /// Around a feed's nodes the declarations are a stack, so the last is the innermost.
    pub(super) fn innermost(&self) -> u32 {
        self.declarations.len() as u32 - 1
    }

    /// Forgets what was declared inside `scope`.
    pub(super) fn leave(&mut self, scope: u32) {
        self.declarations.truncate(scope as usize + 1);
    }

    /// The table of a node that begins here.
    pub(super) fn inside(&self) -> Self {
        Self {
            declarations: self.declarations.clone(),
            elements: vec![(self.innermost(), Self::NONE)],
            as_written: true,
        }
    }

    pub(super) fn uri_of(&self, name: &str, scope: u32) -> &str {
        &self.declarations[self.resolve(name, scope).0 as usize].uri
    }

    /// Whether a name with no prefix in a query can stand for this element.
    pub fn is_bare(&self, element: Id) -> bool {
        let used = self.of(element);
        used.uri.is_empty() || (self.as_written && used.prefix.is_empty())
    }

    /// What a prefix that a query leaves unbound stands for in a feed's node. If the node does not
    /// declare it, that is a namespace with nothing in it: the next node may have one.
    pub fn lends(&self, prefix: &str) -> Option<&str> {
        let declared = self.declarations.iter().rfind(|one| &*one.prefix == prefix);
        self.as_written
            .then(|| declared.map_or(" ", |one| &one.uri))
    }

    /// The prefix and URI of an element's name. Both are empty if it has no namespace.
    pub fn of(&self, element: Id) -> &Declaration {
        &self.declarations[self.elements[element as usize].1 as usize]
    }

    /// The declarations in force at an element, innermost first, shadowed ones included.
    pub fn in_force(&self, element: Id) -> impl Iterator<Item = &Declaration> {
        self.chain(self.scope(element)).map(|(_, found)| found)
    }

    /// The declarations in an element's own tag, last first.
    pub fn declared(&self, element: Id, parent: Id) -> impl Iterator<Item = &Declaration> {
        let outer = self.scope(parent);
        self.chain(self.scope(element))
            .take_while(move |&(index, _)| index != outer)
            .map(|(_, found)| found)
    }

    fn scope(&self, element: Id) -> u32 {
        self.elements[element as usize].0
    }

    fn chain(&self, mut index: u32) -> impl Iterator<Item = (u32, &Declaration)> {
        std::iter::from_fn(move || {
            let found = &self.declarations[index as usize];
            (index != Self::NONE).then(|| (std::mem::replace(&mut index, found.outer), found))
        })
    }

    /// Records the next element, and returns its name without a declared prefix.
    fn enter<'n>(
        &mut self,
        (id, parent): (Id, Id),
        name: &'n str,
        attrs: Attrs,
    ) -> Result<&'n str, DomError> {
        let mut scope = self.declare(self.scope(parent), attrs)?;
        let (mut used, mut local) = self.resolve(name, scope);
        // Feeds use prefixes that they never declare, and a query must still find those elements.
        if self.as_written
            && used == Self::NONE
            && let Some((prefix, rest)) = name.split_once(':')
        {
            scope = self.bind(scope, prefix, &format!("undeclared:{prefix}"))?;
            (used, local) = (scope, rest);
        }
        self.elements.resize(id as usize, (Self::NONE, Self::NONE));
        self.elements.push((scope, used));
        Ok(local)
    }

    /// Adds a tag's declarations to a scope, and returns the scope inside the tag.
    pub(super) fn declare(&mut self, mut scope: u32, attrs: Attrs) -> Result<u32, DomError> {
        for attr in attrs {
            let Some(prefix) = declared_prefix(attr.name) else {
                continue;
            };
            let uri = decode(attr.value.unwrap_or(""), Context::XmlAttribute);
            scope = self.bind(scope, prefix, &uri)?;
        }
        Ok(scope)
    }

    fn bind(&mut self, outer: u32, prefix: &str, uri: &str) -> Result<u32, DomError> {
        let chain_length = self.declarations[outer as usize].chain_length + 1;
        if chain_length > MAX_NAMESPACES {
            return Err(DomError::TooManyNamespaces);
        }
        self.declarations.push(Declaration {
            prefix: prefix.into(),
            uri: uri.into(),
            outer,
            chain_length,
        });
        Ok(self.innermost())
    }

    /// The declaration that a name uses, and the name without that prefix.
    fn resolve<'n>(&self, name: &'n str, scope: u32) -> (u32, &'n str) {
        let (prefix, local) = name.split_once(':').unwrap_or(("", name));
        self.chain(scope)
            .find(|(_, found)| &*found.prefix == prefix)
            .map_or((Self::NONE, name), |(index, _)| (index, local))
    }
}

/// The prefix that an attribute of this name declares: empty for the default namespace.
pub fn declared_prefix(name: &str) -> Option<&str> {
    match name.strip_prefix("xmlns")? {
        "" => Some(""),
        rest => rest.strip_prefix(':'),
    }
}

pub fn parse(source: &ByteString) -> Result<Document, DomError> {
    let mut builder = Builder::new(Document::new(source.clone()), Namespaces::new());
    let mut tokens = Tokens::new(source);
    for token in &mut tokens {
        builder.add(token)?;
    }
    tokens.bookmark().check()?;
    Ok(builder.finish())
}

/// Makes a tree of the tokens of its document's text.
pub struct Builder<'s> {
    doc: Document,
    namespaces: Namespaces,
    open: Vec<(Id, &'s str)>,
}

impl<'s> Builder<'s> {
    pub fn new(mut doc: Document, namespaces: Namespaces) -> Self {
        // From here on text is decoded as XML. The real table is filled beside the document.
        doc.namespaces = Some(Namespaces::default());
        Self {
            doc,
            namespaces,
            open: Vec::new(),
        }
    }

    /// Gives the element that a tag opens or closes.
    #[inline]
    pub fn add(&mut self, token: Token<'s>) -> Result<Option<Id>, DomError> {
        let (doc, open) = (&mut self.doc, &mut self.open);
        let parent = open.last().map_or(0, |&(id, _)| id);
        match token {
            Token::Start { name, attrs, empty } => {
                if open.len() == MAX_DEPTH {
                    return Err(DomError::TooDeep);
                }
                let place = (doc.len(), parent);
                let local = self.namespaces.enter(place, name, doc.attrs_in(attrs))?;
                let tag = doc.names.add(local);
                let id = doc.push(tag, parent, attrs);
                open.extend((!empty).then_some((id, name)));
                return Ok(Some(id));
            }
            Token::End(name) => {
                if let Some(depth) = open.iter().rposition(|open| open.1 == name) {
                    let closed = open[depth].0;
                    open.drain(depth..).for_each(|(id, _)| doc.close(id));
                    return Ok(Some(closed));
                }
            }
            Token::Text(span) if parent != 0 => doc.push_text(tags::TEXT, parent, span),
            Token::CData(span) if parent != 0 && !span.is_empty() => {
                doc.push_text(tags::RAW_TEXT, parent, span);
            }
            Token::Comment(span) => _ = doc.push(tags::COMMENT, parent, span),
            Token::Instruction(span) => _ = doc.push(tags::INSTRUCTION, parent, span),
            _ => {}
        }
        Ok(None)
    }

    pub fn is_open(&self) -> bool {
        !self.open.is_empty()
    }

    pub fn uri_of(&self, element: Id) -> &str {
        &self.namespaces.of(element).uri
    }

    pub fn finish(mut self) -> Document {
        self.open.iter().for_each(|&(id, _)| self.doc.close(id));
        self.doc.close(0);
        self.doc.namespaces = Some(self.namespaces);
        self.doc
    }
}
