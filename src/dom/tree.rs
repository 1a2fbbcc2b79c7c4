//! The arena that holds a parsed page.
//!
//! Nodes are numbered in document order, so a subtree is the range `id..end`. A node's text or
//! attributes are a span of the page, left as written. No two text nodes are adjacent siblings.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::OnceLock;

use bytestring::ByteString;
use memchr::memmem::Finder;

use super::attrs::Attrs;
use super::entities::{self, Context, decode, decode_into};
use super::error::DomError;
use super::memory::Memory;
use super::tags::{self, Names, Tag};
use super::view::Edits;
use super::xml::Namespaces;
use super::{html, xml};

pub const MAX_DEPTH: usize = 2048;
/// Keeps every offset within a `u32`, even if decoding triples the text.
pub const MAX_BYTES: usize = 512 << 20;

/// A node's place in document order. The document node is 0.
pub type Id = u32;

/// A range of the page or, past the page's length, of text that the parser had to write itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Span {
    pub start: u32,
    pub end: u32,
}

impl Span {
    /// The attributes of an element that has no tag in the page.
    pub const IMPLIED: Self = Self { start: 0, end: 0 };

    #[inline(always)]
    pub fn new(start: usize, end: usize) -> Self {
        Self {
            start: start as u32,
            end: end as u32,
        }
    }

    #[inline(always)]
    pub fn is_empty(self) -> bool {
        self.start == self.end
    }

    #[inline(always)]
    pub fn covers(self, inner: Self) -> bool {
        (self.start <= inner.start) & (inner.end <= self.end)
    }

    #[inline(always)]
    pub fn range(self) -> Range<usize> {
        self.start as usize..self.end as usize
    }
}

#[derive(Clone, Copy)]
pub struct Slot {
    pub parent: Id,
    /// The first node after this one's subtree.
    pub end: Id,
    pub span: Span,
}

/// A parsed page.
pub struct Document {
    source: ByteString,
    /// Merged attributes, and text that is not one piece of the page. Text here is decoded.
    written: String,
    /// Apart from the slots, so that a search by name reads little memory.
    pub(super) tags: Vec<Tag>,
    pub(super) slots: Vec<Slot>,
    pub(super) names: Names,
    /// Present in XML documents only.
    pub(super) namespaces: Option<Namespaces>,
    pub(super) edits: Edits,
    pub(super) memory: Memory,
    base: OnceLock<Option<Id>>,
    plain_words: OnceLock<bool>,
}

impl Document {
    /// Parses HTML as a browser with scripting off does.
    pub fn html(text: ByteString) -> Result<Self, DomError> {
        html::parse(&within_limit(text)?)
    }

    /// Parses XML, recovering from mistakes. Declared entities are never expanded or fetched.
    pub fn xml(text: ByteString) -> Result<Self, DomError> {
        xml::parse(&within_limit(text)?)
    }

    /// A document in which every query finds nothing.
    pub fn empty() -> Self {
        Self::new(ByteString::new())
    }

    /// The `href` of the first `<base>` that has one.
    pub fn base_href(&self) -> Option<Cow<'_, str>> {
        let base = self.base.get_or_init(|| {
            // `contains` is vectorised, and most pages have no base.
            if !self.tags.contains(&tags::BASE) {
                return None;
            }
            let mut id = 0;
            while id < self.len() {
                match self.tag(id) {
                    tags::BASE if self.attrs(id).html("href").is_some() => return Some(id),
                    tags::TEMPLATE => id = self.end(id),
                    _ => id += 1,
                }
            }
            None
        });
        Some(self.attrs((*base)?).html("href")?.html_value())
    }

    /// A document node alone, with room for the nodes that `source` is likely to make.
    pub(super) fn new(source: ByteString) -> Self {
        let expected = (source.len() / 12).min(1 << 16) + 4;
        Self::with_room(source, expected)
    }

    pub(super) fn with_room(source: ByteString, expected: usize) -> Self {
        let mut doc = Self {
            source,
            written: String::new(),
            tags: Vec::with_capacity(expected),
            slots: Vec::with_capacity(expected),
            names: Names::default(),
            namespaces: None,
            edits: Edits::default(),
            memory: Memory::default(),
            base: OnceLock::new(),
            plain_words: OnceLock::new(),
        };
        doc.push(tags::DOCUMENT, 0, Span::IMPLIED);
        doc
    }

    #[inline(always)]
    pub(super) fn len(&self) -> Id {
        self.slots.len() as Id
    }

    #[inline(always)]
    pub(super) fn is_xml(&self) -> bool {
        self.namespaces.is_some()
    }

    #[inline(always)]
    pub(super) fn tag(&self, id: Id) -> Tag {
        self.tags[id as usize]
    }

    #[inline(always)]
    pub(super) fn parent(&self, id: Id) -> Id {
        self.slots[id as usize].parent
    }

    #[inline(always)]
    pub(super) fn end(&self, id: Id) -> Id {
        self.slots[id as usize].end
    }

    #[inline(always)]
    pub(super) fn span(&self, id: Id) -> Span {
        self.slots[id as usize].span
    }

    pub(super) fn next_sibling(&self, id: Id) -> Option<Id> {
        let next = self.end(id);
        (next < self.end(self.parent(id))).then_some(next)
    }

    pub(super) fn previous_sibling(&self, id: Id) -> Option<Id> {
        let parent = self.parent(id);
        let mut before = id.checked_sub(1).filter(|&before| before != parent)?;
        while self.parent(before) != parent {
            before = self.parent(before);
        }
        Some(before)
    }

    #[inline(always)]
    fn is_written(&self, span: Span) -> bool {
        span.end as usize > self.source.len()
    }

    #[inline(always)]
    fn locate(&self, span: Span) -> (&str, Range<usize>) {
        let Range { start, end } = span.range();
        if self.is_written(span) {
            let offset = self.source.len();
            (&self.written, start - offset..end - offset)
        } else {
            (&self.source, start..end)
        }
    }

    #[inline(always)]
    pub(super) fn attrs_in(&self, span: Span) -> Attrs<'_> {
        let (text, range) = self.locate(span);
        Attrs::new(text, range)
    }

    /// The attributes of an element.
    #[inline(always)]
    pub(super) fn attrs(&self, id: Id) -> Attrs<'_> {
        self.attrs_in(self.span(id))
    }

    /// Whether a word in an attribute's value is sure to stand in the page just as it is spelt.
    pub(super) fn spells_words_plainly(&self) -> bool {
        *(self.plain_words).get_or_init(|| !entities::may_spell_words(&self.source))
    }

    /// A stretch of the page, beginning at `start`, that does not hold `clue`.
    pub(super) fn without(&self, clue: &Finder, start: u32) -> Span {
        const LOOK_AHEAD: usize = 4096;
        let ahead = self
            .source
            .as_bytes()
            .get(start as usize..)
            .unwrap_or_default();
        let ahead = &ahead[..ahead.len().min(LOOK_AHEAD)];
        let length = clue.find(ahead).unwrap_or(ahead.len());
        Span {
            start,
            end: start + length as u32,
        }
    }

    /// The decoded content of a text node, comment or processing instruction.
    #[inline]
    pub(super) fn text(&self, id: Id) -> Cow<'_, str> {
        let span = self.span(id);
        let (text, range) = self.locate(span);
        if self.is_written(span) {
            Cow::Borrowed(&text[range])
        } else {
            decode(&text[range], self.context(self.tag(id)))
        }
    }

    fn context(&self, tag: Tag) -> Context {
        match tag {
            tags::TEXT if self.is_xml() => Context::XmlText,
            tags::TEXT => Context::HtmlText,
            _ => Context::Raw,
        }
    }

    /// Adds a node with no children yet. `parent` must not have been closed.
    #[inline(always)]
    pub(super) fn push(&mut self, tag: Tag, parent: Id, span: Span) -> Id {
        let id = self.len();
        self.tags.push(tag);
        self.slots.push(Slot {
            parent,
            end: id + 1,
            span,
        });
        id
    }

    /// Ends a node's subtree at the last node added.
    #[inline(always)]
    pub(super) fn close(&mut self, id: Id) {
        self.slots[id as usize].end = self.len();
    }

    /// Adds text, joining it to any text just before it.
    #[inline(always)]
    pub(super) fn push_text(&mut self, tag: Tag, parent: Id, span: Span) {
        let last = self.len() - 1;
        if tags::is_text(self.tag(last)) & (self.parent(last) == parent) {
            self.join_text(last, tag, span);
        } else {
            self.push(tag, parent, span);
        }
    }

    #[cold]
    fn join_text(&mut self, last: Id, tag: Tag, span: Span) {
        let mut joined = self.span(last);
        // Text that is the tail of `written` grows in place.
        if !self.is_written(joined) || joined.end != self.written_end() {
            joined.start = self.written_end();
            self.write_decoded(self.tag(last), self.span(last));
        }
        self.write_decoded(tag, span);
        joined.end = self.written_end();
        self.slots[last as usize].span = joined;
    }

    fn write_decoded(&mut self, tag: Tag, span: Span) {
        let (context, (_, range)) = (self.context(tag), self.locate(span));
        if self.is_written(span) {
            self.written.extend_from_within(range);
        } else {
            decode_into(&mut self.written, &self.source[range], context);
        }
    }

    fn written_end(&self) -> u32 {
        (self.source.len() + self.written.len()) as u32
    }

    /// Stores text that is not in the page as it stands.
    pub(super) fn write(&mut self, text: &str) -> Span {
        let start = self.written_end();
        self.written.push_str(text);
        Span {
            start,
            end: self.written_end(),
        }
    }

    /// Gives an element the attributes of later tags too, as a second `<body>` does.
    pub(super) fn add_attrs(&mut self, id: Id, more: &[Span]) {
        let mut text = String::new();
        for &span in [self.span(id)].iter().chain(more) {
            for attr in self.attrs_in(span) {
                // The slash keeps a name that begins with `=` apart from the one before.
                text.extend(["/", attr.name]);
                if let Some(value) = attr.value {
                    text.extend(["=\"", &value.replace('"', "&#34;"), "\""]);
                }
            }
        }
        self.slots[id as usize].span = self.write(&text);
    }

    /// The most nodes that a page of this size may make.
    pub(super) fn max_nodes(&self) -> usize {
        self.source.len() + (1 << 16)
    }
}

pub(super) fn within_limit(text: ByteString) -> Result<ByteString, DomError> {
    if text.len() > MAX_BYTES {
        return Err(DomError::TooLarge);
    }
    Ok(text)
}
