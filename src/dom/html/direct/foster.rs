//! Foster parenting: content that is in a table but outside its cells belongs before the table.
//!
//! Such content is added where it stands and noted. When the page ends, one pass moves all of it.

use foldhash::HashMap;

use super::{Builder, Step};
use crate::dom::tags;
use crate::dom::tree::{Document, Id, Span};

impl Builder<'_> {
    /// Whether the current node is a table or a part of one, rather than content astray in it.
    pub(super) fn at_table(&self) -> bool {
        self.top.is(tags::TABLE_PART) || self.top.tag == tags::TABLE
    }

    /// Applies a rule of the body, and notes what it adds directly to the table's structure.
    pub(super) fn foster(&mut self, rule: impl FnOnce(&mut Self) -> Step) -> Step {
        let innermost = |wanted: fn(super::Open) -> bool| {
            let depth = self.find(wanted, |_| false);
            depth
                .and_then(|depth| self.at_depth(depth))
                .map_or(0, |open| open.id)
        };
        let table = innermost(|open| open.tag == tags::TABLE);
        let part = innermost(|open| open.tag == tags::TABLE || open.is(tags::TABLE_PART));
        let first = self.doc.len();
        rule(self)?;
        let added = (first..self.doc.len()).filter(|&id| self.doc.parent(id) == part);
        self.fostered.extend(added.map(|id| (id, table)));
        Ok(())
    }

    /// Text in a table. Whitespace between its parts stays, and must not join text that will move.
    pub(super) fn table_text(&mut self, span: Span) -> Step {
        if self.at_table() && self.skip_spaces(span)?.is_empty() {
            self.doc
                .push_text_apart(self.top.id, span, self.ends_fostered());
            return Ok(());
        }
        self.foster(|builder| {
            builder.reopen_formatting()?;
            builder
                .doc
                .push_text_apart(builder.top.id, span, builder.at_table());
            Ok(())
        })
    }

    fn ends_fostered(&self) -> bool {
        self.fostered
            .last()
            .is_some_and(|&(id, _)| id + 1 == self.doc.len())
    }
}

impl Document {
    fn push_text_apart(&mut self, parent: Id, span: Span, apart: bool) {
        if apart {
            self.push(tags::TEXT, parent, span);
        } else {
            self.push_text(tags::TEXT, parent, span);
        }
    }

    /// Rebuilds the arena with each of these nodes before its table.
    pub(super) fn move_fostered(&mut self, fostered: &[(Id, Id)]) {
        let mut before: HashMap<Id, Vec<Id>> = HashMap::default();
        for &(id, table) in fostered {
            before.entry(table).or_default().push(id);
            self.slots[id as usize].parent = self.parent(table);
        }
        let (old_tags, old) = (self.tags.clone(), self.slots.clone());
        self.tags.truncate(1);
        self.slots.truncate(1);
        // Each node's new id, or 0 while it has none.
        let mut renumbered = vec![0; old.len()];
        let mut pending = vec![(1, old.len())];
        while let Some((mut at, end)) = pending.pop() {
            while at < end {
                let (tag, slot) = (old_tags[at], old[at]);
                if renumbered[at] != 0 {
                    at = slot.end as usize;
                } else if tag == tags::TABLE
                    && let Some(nodes) = before.remove(&(at as Id))
                {
                    pending.push((at, end));
                    let subtree = |&id: &Id| (id as usize, old[id as usize].end as usize);
                    pending.extend(nodes.iter().rev().map(subtree));
                    break;
                } else {
                    let parent = renumbered[slot.parent as usize];
                    if tags::is_text(tag) {
                        self.push_text(tag, parent, slot.span);
                    } else {
                        self.push(tag, parent, slot.span);
                    }
                    renumbered[at] = self.len() - 1;
                    at += 1;
                }
            }
        }
        self.close(0);
        for id in (1..self.len()).rev() {
            let (parent, end) = (self.parent(id), self.end(id));
            self.slots[parent as usize].end = self.end(parent).max(end);
        }
    }
}
