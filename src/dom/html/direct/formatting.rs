//! The list of active formatting elements, which opens a `b` or an `a` again after a block ends it.

use foldhash::quality::RandomState;

use super::{Builder, Step, Stop};
use crate::dom::error::DomError;
use crate::dom::tags::{self, Tag};
use crate::dom::tree::{Id, Span};

#[derive(Clone, Copy)]
pub struct Entry {
    pub id: Id,
    tag: Tag,
    /// The element is open if the stack has its id at this depth.
    pub depth: u32,
    /// Of its attributes, once something has needed to compare them.
    fingerprint: Option<u64>,
}

/// A marker stands for the document, which is always open.
const MARKER: Entry = Entry {
    id: 0,
    tag: tags::DOCUMENT,
    depth: 0,
    fingerprint: None,
};

pub struct Formatting {
    pub entries: Vec<Entry>,
    hasher: RandomState,
}

impl Formatting {
    pub fn new() -> Self {
        Self {
            entries: Vec::with_capacity(16),
            hasher: RandomState::default(),
        }
    }

    pub fn push_marker(&mut self) {
        self.entries.push(MARKER);
    }

    pub fn clear_to_marker(&mut self) {
        while self.entries.pop().is_some_and(|entry| entry.id != 0) {}
    }

    #[inline(always)]
    pub fn pop_if_last(&mut self, id: Id) -> bool {
        self.entries.pop_if(|last| last.id == id).is_some()
    }

    /// Keeps depths true when an element leaves the middle of the stack.
    pub fn element_removed(&mut self, depth: usize) {
        for entry in &mut self.entries {
            entry.depth -= u32::from(entry.depth as usize > depth);
        }
    }

    /// The indexes of the entries for `tag` since the last marker, latest first.
    #[inline(always)]
    pub fn named(&self, tag: Tag) -> impl Iterator<Item = usize> {
        let entries = self.entries.iter().enumerate().rev();
        entries
            .take_while(|(_, entry)| entry.id != 0)
            .filter_map(move |(index, entry)| (entry.tag == tag).then_some(index))
    }
}

impl Builder<'_> {
    #[inline(always)]
    pub(super) fn is_open(&self, entry: &Entry) -> bool {
        self.at_depth(entry.depth as usize)
            .is_some_and(|open| open.id == entry.id)
    }

    #[inline(always)]
    pub(super) fn reopen_formatting(&mut self) -> Step {
        match self.formatting.entries.last() {
            Some(last) if !self.is_open(last) => self.reopen(),
            _ => Ok(()),
        }
    }

    #[cold]
    fn reopen(&mut self) -> Step {
        let entries = &self.formatting.entries;
        let last_open = entries.iter().rposition(|entry| self.is_open(entry));
        for index in last_open.map_or(0, |index| index + 1)..entries.len() {
            let entry = self.formatting.entries[index];
            self.open(entry.tag, self.doc.span(entry.id))?;
            self.formatting.entries[index] = Entry {
                id: self.top.id,
                depth: self.outer.len() as u32,
                ..entry
            };
        }
        if self.doc.len() as usize > self.doc.max_nodes() {
            return Err(Stop::Refused(DomError::TooManyNodes));
        }
        Ok(())
    }

    #[inline(always)]
    pub(super) fn formatting_start(&mut self, tag: Tag, attrs: Span) -> Step {
        if tag == tags::NOBR || self.formatting.named(tag).next().is_some() {
            self.repeated_start(tag, attrs)?;
        }
        self.reopen_formatting()?;
        self.open(tag, attrs)?;
        self.formatting.entries.push(Entry {
            id: self.top.id,
            tag,
            depth: self.outer.len() as u32,
            fingerprint: None,
        });
        Ok(())
    }

    /// An `a` or `nobr` ends the one before it, and the list keeps only three equal elements.
    #[inline(never)]
    fn repeated_start(&mut self, tag: Tag, attrs: Span) -> Step {
        if tag == tags::A {
            self.formatting_end(tag)?;
            // Out of scope, the earlier `a` would have to leave the middle of the stack.
            let remains = self.formatting.named(tag).next().is_some();
            return if remains { Err(Stop::Hard) } else { Ok(()) };
        }
        self.reopen_formatting()?;
        if tag == tags::NOBR && self.in_scope(tag).is_some() {
            self.formatting_end(tag)?;
            self.reopen_formatting()?;
        }
        if self.formatting.named(tag).nth(2).is_none() {
            return Ok(());
        }
        let mut same: Vec<usize> = self.formatting.named(tag).collect();
        let Formatting { entries, hasher } = &mut self.formatting;
        let fingerprint = |span| self.doc.attrs_in(span).fingerprint(hasher);
        let new = fingerprint(attrs);
        same.retain(|&index| {
            let entry = &mut entries[index];
            let span = self.doc.span(entry.id);
            *entry.fingerprint.get_or_insert_with(|| fingerprint(span)) == new
        });
        if let [_, _, .., earliest] = same[..] {
            entries.remove(earliest);
        }
        Ok(())
    }
}
