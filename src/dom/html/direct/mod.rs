//! Builds the tree straight into the arena, for all but rare markup.
//!
//! The rules are the standard's, as html5ever applies them. Those left out (framesets, NULs, table
//! parts directly in a template, some mixtures of misnesting) are [`Stop::Hard`], never a guess.
//! This file has the loop and the stack of open elements; the others have the insertion modes.

mod adoption;
mod body;
mod foreign;
mod formatting;
mod foster;
mod head;
mod table;

use bytestring::ByteString;

use super::tokenizer::{Markup, StartTag, Tokenizer};
use crate::dom::error::DomError;
use crate::dom::tags::{self, Classes, Tag};
use crate::dom::tree::{Document, Id, MAX_DEPTH, Span};
use formatting::Formatting;

pub enum Stop {
    /// The page needs the standard builder.
    Hard,
    Refused(DomError),
}

type Step = Result<(), Stop>;

/// The standard's insertion modes. The first three share the rules of the body.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Mode {
    Body,
    Cell,
    Caption,
    Table,
    TableBody,
    Row,
    ColumnGroup,
    Template,
    AfterBody,
    AfterHtml,
    Initial,
    BeforeHtml,
    BeforeHead,
    Head,
    HeadNoscript,
    /// The head stays on the stack in this mode, since a late `meta` or `script` still joins it.
    AfterHead,
}

// Classes that an element has by where it stands, beside those it has by name.
/// A `p` is in button scope here. Inherited, so that a block need not search the stack.
const IN_PARAGRAPH: Classes = 1 << 16;
const SVG: Classes = 1 << 17;
const MATHML: Classes = 1 << 18;
const FOREIGN: Classes = SVG | MATHML;

/// Set in the tag of an open SVG or MathML element, so that it equals no HTML tag.
const FOREIGN_TAG: Tag = 1 << 31;

#[derive(Clone, Copy)]
struct Open {
    id: Id,
    tag: Tag,
    classes: Classes,
}

impl Open {
    #[inline(always)]
    fn is(self, classes: Classes) -> bool {
        self.classes & classes != 0
    }
}

struct Builder<'s> {
    source: &'s str,
    tokens: Tokenizer<'s>,
    doc: Document,
    mode: Mode,
    /// The current node. It is not in `outer`.
    top: Open,
    /// The other open nodes, from the document inwards.
    outer: Vec<Open>,
    formatting: Formatting,
    /// The mode to return to from each open template.
    templates: Vec<Mode>,
    form: Option<Id>,
    /// Forms whose end tag came early, each with the open child that it really ends with.
    early_forms: Vec<(Id, Id)>,
    /// How many more nodes and entries may be renumbered, so that it cannot become quadratic.
    allowance: usize,
    /// Nodes that belong before a table, each with that table, in document order.
    fostered: Vec<(Id, Id)>,
    doctype: Option<Span>,
    quirky: Option<bool>,
    /// Nodes that belong after an element which may yet get more children.
    after_head: Vec<(Tag, Span)>,
    after_body: Vec<Span>,
    after_html: Vec<Span>,
    /// The attributes of repeated `html` and `body` tags.
    more_attrs: [Vec<Span>; 2],
}

pub fn parse(source: &ByteString) -> Result<Document, Stop> {
    // What a NUL means differs from mode to mode, and hardly any page has one.
    if memchr::memchr(0, source.as_bytes()).is_some() {
        return Err(Stop::Hard);
    }
    let mut builder = Builder {
        source,
        tokens: Tokenizer::new(source),
        doc: Document::new(source.clone()),
        mode: Mode::Initial,
        top: Open {
            id: 0,
            tag: tags::DOCUMENT,
            classes: tags::SPECIAL | tags::SCOPE,
        },
        outer: Vec::with_capacity(64),
        formatting: Formatting::new(),
        templates: Vec::new(),
        form: None,
        early_forms: Vec::new(),
        allowance: 4 * source.len() + 1024,
        fostered: Vec::new(),
        doctype: None,
        quirky: None,
        after_head: Vec::new(),
        after_body: Vec::new(),
        after_html: Vec::new(),
        more_attrs: Default::default(),
    };
    builder.run()?;
    builder.finish()
}

impl Builder<'_> {
    fn run(&mut self) -> Step {
        loop {
            let text = self.tokens.text();
            if !text.is_empty() {
                if self.in_flow() {
                    self.body_text(text)?;
                } else {
                    self.text(text)?;
                }
            }
            let top = self.top;
            if self.in_flow() && self.tokens.end_tag_of(top.tag) {
                self.body_end(top.tag)?;
                continue;
            }
            match self.tokens.markup(&mut self.doc.names, || top.is(FOREIGN)) {
                Markup::Start(start) if self.in_flow() => self.body_start(start)?,
                Markup::Start(start) => self.start(start)?,
                Markup::End(tag) if self.in_flow() => self.body_end(tag)?,
                Markup::End(tag) => self.end(tag)?,
                Markup::Comment(span) => self.comment(span),
                // Text in a table is judged as one piece across these.
                Markup::Doctype(_) | Markup::Nothing if self.at_table() => return Err(Stop::Hard),
                Markup::Doctype(span) => self.doctype(span)?,
                Markup::Cdata(span) => self.cdata(span)?,
                Markup::Nothing => {}
                Markup::Eof => return Ok(()),
            }
        }
    }

    /// Whether the rules of the body apply, as they do to most of a page.
    #[inline(always)]
    fn in_flow(&self) -> bool {
        self.mode <= Mode::Caption && !self.top.is(FOREIGN)
    }

    #[inline(never)]
    fn text(&mut self, span: Span) -> Step {
        if self.top.is(FOREIGN) && !self.top.is(tags::SCOPE) {
            self.doc.push_text(tags::TEXT, self.top.id, span);
            return Ok(());
        }
        match self.mode {
            Mode::Body | Mode::Cell | Mode::Caption | Mode::Template => self.body_text(span),
            Mode::Table | Mode::TableBody | Mode::Row => self.table_text(span),
            Mode::ColumnGroup => {
                if !self.skip_spaces(span)?.is_empty() {
                    return Err(Stop::Hard);
                }
                self.doc.push_text(tags::TEXT, self.top.id, span);
                Ok(())
            }
            Mode::AfterBody | Mode::AfterHtml => {
                if !self.skip_spaces(span)?.is_empty() {
                    self.mode = Mode::Body;
                }
                self.body_text(span)
            }
            _ => self.head_text(span),
        }
    }

    #[inline(never)]
    fn start(&mut self, start: StartTag) -> Step {
        if self.top.is(FOREIGN) && self.foreign_start(start)? {
            return Ok(());
        }
        match self.mode {
            Mode::Body | Mode::Cell | Mode::Caption => self.body_start(start),
            Mode::Table | Mode::TableBody | Mode::Row | Mode::ColumnGroup => {
                self.table_start(start)
            }
            Mode::Template => self.template_start(start),
            Mode::AfterBody | Mode::AfterHtml => {
                if start.tag != tags::HTML {
                    self.mode = Mode::Body;
                }
                self.body_start(start)
            }
            _ => self.head_start(start),
        }
    }

    #[inline(never)]
    fn end(&mut self, tag: Tag) -> Step {
        if self.top.is(FOREIGN) && self.foreign_end(tag) {
            return Ok(());
        }
        match self.mode {
            Mode::Body | Mode::Cell | Mode::Caption => return self.body_end(tag),
            Mode::Table | Mode::TableBody | Mode::Row | Mode::ColumnGroup => {
                return self.table_end(tag);
            }
            Mode::Template if tag == tags::TEMPLATE => self.close_template(),
            Mode::Template => {}
            Mode::AfterBody if tag == tags::HTML => self.mode = Mode::AfterHtml,
            Mode::AfterBody | Mode::AfterHtml => {
                self.mode = Mode::Body;
                return self.body_end(tag);
            }
            _ => return self.head_end(tag),
        }
        Ok(())
    }

    fn comment(&mut self, span: Span) {
        match self.mode {
            Mode::AfterHead => self.after_head.push((tags::COMMENT, span)),
            Mode::AfterBody if !self.top.is(FOREIGN) => self.after_body.push(span),
            Mode::AfterHtml if !self.top.is(FOREIGN) => self.after_html.push(span),
            _ => _ = self.doc.push(tags::COMMENT, self.top.id, span),
        }
    }

    fn finish(mut self) -> Result<Document, Stop> {
        while !self.templates.is_empty() {
            self.close_template();
        }
        while self.mode >= Mode::Initial {
            self.leave_head_mode()?;
        }
        self.pop_to(3);
        for (comments, more_attrs) in [
            (std::mem::take(&mut self.after_body), 1),
            (std::mem::take(&mut self.after_html), 0),
        ] {
            let closed = self.top.id;
            self.pop();
            for span in comments {
                self.doc.push(tags::COMMENT, self.top.id, span);
            }
            if !self.more_attrs[more_attrs].is_empty() {
                self.doc.add_attrs(closed, &self.more_attrs[more_attrs]);
            }
        }
        self.doc.close(0);
        for &(form, child) in self.early_forms.iter().rev() {
            self.doc.slots[form as usize].end = self.doc.end(child);
        }
        if !self.fostered.is_empty() {
            self.doc.move_fostered(&self.fostered);
        }
        Ok(self.doc)
    }

    fn spend(&mut self, cost: usize) -> Step {
        self.allowance = self.allowance.checked_sub(cost).ok_or(Stop::Hard)?;
        Ok(())
    }

    /// Adds an element and makes it the current node.
    #[inline(always)]
    fn open(&mut self, tag: Tag, attrs: Span) -> Step {
        let mut classes = tags::classes(tag);
        if classes & tags::SCOPE == 0 && tag != tags::BUTTON {
            classes |= self.top.classes & IN_PARAGRAPH;
        }
        if tag == tags::P {
            classes |= IN_PARAGRAPH;
        }
        let id = self.leaf(tag, attrs)?;
        self.push(Open { id, tag, classes });
        Ok(())
    }

    /// Adds an element and leaves it closed.
    #[inline(always)]
    fn leaf(&mut self, tag: Tag, attrs: Span) -> Result<Id, Stop> {
        if self.outer.len() >= MAX_DEPTH {
            return Err(Stop::Refused(DomError::TooDeep));
        }
        Ok(self.doc.push(tag, self.top.id, attrs))
    }

    /// Adds an element whose content is text up to its end tag.
    fn raw_element(&mut self, start: StartTag) -> Step {
        let id = self.leaf(start.tag, start.attrs)?;
        let name = self.doc.names.name(start.tag);
        let content = self.tokens.raw_text(start.tag, name);
        if !content.is_empty() {
            let kind = match start.tag {
                tags::TITLE | tags::TEXTAREA => tags::TEXT,
                _ => tags::RAW_TEXT,
            };
            self.doc.push(kind, id, content);
            self.doc.close(id);
        }
        Ok(())
    }

    #[inline(always)]
    fn push(&mut self, open: Open) {
        self.outer.push(self.top);
        self.top = open;
    }

    #[inline(always)]
    fn pop(&mut self) {
        self.doc.close(self.top.id);
        if let Some(outer) = self.outer.pop() {
            self.top = outer;
        }
    }

    /// Closes the element at `depth` and those inside it. `html` is at depth 1.
    fn pop_to(&mut self, depth: usize) {
        while self.outer.len() >= depth {
            self.pop();
        }
    }

    #[inline(always)]
    fn at_depth(&self, depth: usize) -> Option<Open> {
        if depth == self.outer.len() {
            return Some(self.top);
        }
        self.outer.get(depth).copied()
    }

    /// The depth of the innermost open element that is `wanted`, unless a `barrier` comes first.
    #[inline]
    fn find(&self, wanted: impl Fn(Open) -> bool, barrier: impl Fn(Open) -> bool) -> Option<usize> {
        let (mut open, mut depth) = (self.top, self.outer.len());
        while !wanted(open) {
            if barrier(open) {
                return None;
            }
            depth = depth.checked_sub(1)?;
            open = self.outer[depth];
        }
        Some(depth)
    }

    fn in_scope(&self, tag: Tag) -> Option<usize> {
        self.find(|open| open.tag == tag, |open| open.is(tags::SCOPE))
    }

    /// Closes the innermost element with this tag, if it is in scope, and says whether it was.
    fn close_in_scope(&mut self, tag: Tag) -> bool {
        let found = self.in_scope(tag);
        found.map(|depth| self.pop_to(depth)).is_some()
    }
}
