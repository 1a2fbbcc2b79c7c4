//! Reads XML into the arena, keeping what it can of a document that is not well formed.

use bytestring::ByteString;
use quick_xml::Reader;
use quick_xml::events::Event;

use super::attrs::Attrs;
use super::entities::{Context, decode};
use super::error::DomError;
use super::scan;
use super::tags;
use super::tree::{Document, Id, MAX_DEPTH, Span};

pub const MAX_NAMESPACES: usize = 1024;

/// One `xmlns` attribute. Those in force at an element form a chain, innermost first.
pub struct Declaration {
    pub prefix: Box<str>,
    pub uri: Box<str>,
    outer: u32,
    chain_length: usize,
}

pub struct Namespaces {
    /// Begins with `NONE` and `XML`.
    declarations: Vec<Declaration>,
    /// For each element by id: the innermost declaration in force, and the one its name uses.
    elements: Vec<(u32, u32)>,
}

impl Namespaces {
    const NONE: u32 = 0;
    const XML: u32 = 1;
    pub const XML_URI: &str = "http://www.w3.org/XML/1998/namespace";

    fn new() -> Self {
        let built_in = |prefix: &str, uri: &str| Declaration {
            prefix: prefix.into(),
            uri: uri.into(),
            outer: Self::NONE,
            chain_length: 0,
        };
        Self {
            declarations: vec![built_in("", ""), built_in("xml", Self::XML_URI)],
            elements: vec![(Self::XML, Self::NONE)],
        }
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
        let mut scope = self.scope(parent);
        for attr in attrs {
            let Some(prefix) = declared_prefix(attr.name) else {
                continue;
            };
            let chain_length = self.declarations[scope as usize].chain_length + 1;
            let uri = decode(attr.value.unwrap_or(""), Context::XmlAttribute);
            if chain_length > MAX_NAMESPACES {
                return Err(DomError::TooManyNamespaces);
            }
            self.declarations.push(Declaration {
                prefix: prefix.into(),
                uri: uri.into(),
                outer: scope,
                chain_length,
            });
            scope = self.declarations.len() as u32 - 1;
        }
        let (prefix, local) = name.split_once(':').unwrap_or(("", name));
        let (used, local) = self
            .chain(scope)
            .find(|(_, found)| &*found.prefix == prefix)
            .map_or((Self::NONE, name), |(index, _)| (index, local));
        self.elements.resize(id as usize, (Self::NONE, Self::NONE));
        self.elements.push((scope, used));
        Ok(local)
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
    let mut doc = Document::new(source.clone());
    // From here on text is decoded as XML. The real table is filled beside the document.
    doc.namespaces = Some(Namespaces::new());
    let mut namespaces = Namespaces::new();
    let bytes = source.as_bytes().as_ref();
    let mut open: Vec<(Id, &str)> = Vec::new();
    let mut reader = new_reader();
    let mut at = 0;
    loop {
        let parent = open.last().map_or(0, |&(id, _)| id);
        // Text is found here, not by the reader, which would take a bare `<` for a tag.
        let start = next_markup(bytes, at);
        if start > at && parent != 0 {
            doc.push_text(tags::TEXT, parent, Span::new(at, start));
        }
        *reader.get_mut() = &bytes[start..];
        let event = reader.read_event();
        at = bytes.len() - reader.get_ref().len();
        let inner = |before: usize, after: usize| Span::new(start + before, at - after);
        match &event {
            Ok(Event::Start(tag) | Event::Empty(tag)) => {
                if open.len() == MAX_DEPTH {
                    return Err(DomError::TooDeep);
                }
                let attrs = Span::new(
                    start + 1 + tag.len() - tag.attributes_raw().len(),
                    start + 1 + tag.len(),
                );
                let name = &source[start + 1..attrs.start as usize];
                let local = namespaces.enter((doc.len(), parent), name, doc.attrs_in(attrs))?;
                let tag = doc.names.add(local);
                let id = doc.push(tag, parent, attrs);
                if matches!(event, Ok(Event::Start(_))) {
                    open.push((id, name));
                }
            }
            Ok(Event::End(tag)) => {
                if let Some(depth) = open.iter().rposition(|&(_, name)| name == &**tag) {
                    open.drain(depth..).for_each(|(id, _)| doc.close(id));
                }
            }
            Ok(Event::CData(text)) if parent != 0 && !text.is_empty() => {
                doc.push_text(tags::RAW_TEXT, parent, inner("<![CDATA[".len(), 3));
            }
            Ok(Event::Comment(_)) => _ = doc.push(tags::COMMENT, parent, inner(4, 3)),
            Ok(Event::PI(_)) => _ = doc.push(tags::INSTRUCTION, parent, inner(2, 2)),
            Ok(Event::Eof) => break,
            Ok(_) => {}
            // Markup that makes no sense is skipped as far as the reader got with it.
            Err(_) => {
                at = scan::find(bytes, start.max(at.saturating_sub(1)), b'>')
                    .map_or(bytes.len(), |close| close + 1);
                reader = new_reader();
            }
        }
    }
    open.into_iter().for_each(|(id, _)| doc.close(id));
    doc.close(0);
    doc.namespaces = Some(namespaces);
    Ok(doc)
}

fn new_reader<'s>() -> Reader<&'s [u8]> {
    let mut reader = Reader::from_str("");
    reader.config_mut().check_end_names = false;
    reader.config_mut().allow_unmatched_ends = true;
    reader
}

fn next_markup(bytes: &[u8], mut at: usize) -> usize {
    while let Some(open) = scan::find(bytes, at, b'<') {
        match bytes.get(open + 1) {
            Some(b'a'..=b'z' | b'A'..=b'Z' | b'_' | b'/' | b'!' | b'?' | 0x80..) => return open,
            _ => at = open + 1,
        }
    }
    bytes.len()
}
