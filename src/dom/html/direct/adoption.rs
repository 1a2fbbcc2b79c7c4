//! The adoption agency algorithm, for an end tag such as the `</b>` of `<b>x<p>y</b>`.
//!
//! The block leaves the formatting element, and a copy of that wraps the block's content. The block
//! is still open, so it is the tail of the arena: no node changes order, and the copies are made
//! room for by shifting that tail.

use super::formatting::Entry;
use super::{Builder, IN_PARAGRAPH, Open, Step, Stop};
use crate::dom::tags::{self, Tag};
use crate::dom::tree::{Id, Slot};

impl Builder<'_> {
    pub(super) fn formatting_end(&mut self, tag: Tag) -> Step {
        let mut listed = self.formatting.entries.iter().rev();
        if self.top.tag == tag && !listed.any(|entry| entry.id == self.top.id) {
            self.pop();
            return Ok(());
        }
        for _ in 0..8 {
            let Some(index) = self.formatting.named(tag).next() else {
                if let Some(depth) = self.inside_special(tag) {
                    self.pop_to(depth);
                }
                break;
            };
            let entry = self.formatting.entries[index];
            if self.is_open(&entry) {
                let in_scope = self.find(|open| open.id == entry.id, |open| open.is(tags::SCOPE));
                let Some(depth) = in_scope else { break };
                let is_block =
                    |&at: &usize| self.at_depth(at).is_some_and(|open| open.is(tags::SPECIAL));
                if let Some(block) = (depth..=self.outer.len()).find(is_block) {
                    self.adopt(entry, block)?;
                    continue;
                }
                self.pop_to(depth);
            }
            self.formatting.entries.remove(index);
            break;
        }
        Ok(())
    }

    /// One round of the algorithm, for the furthest block at `block_depth`.
    fn adopt(&mut self, element: Entry, block_depth: usize) -> Step {
        self.outer.push(self.top);
        let (depth, block) = (element.depth as usize, self.outer[block_depth]);
        let tail = (self.doc.len() - block.id) as usize;
        let cost = tail + self.formatting.entries.len() + self.early_forms.len();
        self.spend(cost)?;
        // These lists hold ids, and parents that are not the stack's.
        let mut noted = (self.early_forms.iter().map(|&(_, child)| child))
            .chain(self.fostered.last().map(|&(id, _)| id));
        if noted.any(|id| id >= element.id) {
            return Err(Stop::Hard);
        }

        // Everything from the element to the block ends. Formatting near the block is copied.
        let entries = &mut self.formatting.entries;
        let mut kept = Vec::new();
        for (distance, open) in self.outer[depth..block_depth].iter().rev().enumerate() {
            self.doc.slots[open.id as usize].end = block.id;
            match entries.iter().rposition(|entry| entry.id == open.id) {
                Some(_) if open.id == element.id => {}
                Some(_) if distance < 3 => kept.insert(0, open.id),
                Some(index) => _ = entries.remove(index),
                None => {}
            }
        }

        // The new chain is the copies, the block, and the element's copy around the old content.
        let originals = [&kept[..], &[block.id, element.id]].concat();
        let added = originals.len() as Id - 1;
        let (new_block, wrapper) = (block.id + added - 1, block.id + added);
        let renumber = |id: Id| match originals.iter().position(|&old| old == id) {
            Some(place) => block.id + place as Id,
            None if id > block.id => id + added,
            None => id,
        };
        for slot in &mut self.doc.slots[block.id as usize + 1..] {
            (slot.parent, slot.end) = (slot.parent + added, slot.end + added);
        }
        let mut outer = self.outer[depth - 1];
        let (mut chain, mut slots) = (Vec::new(), Vec::new());
        for (&old, id) in originals.iter().zip(block.id..) {
            slots.push(Slot {
                parent: outer.id,
                ..self.doc.slots[old as usize]
            });
            let tag = self.doc.tag(old);
            let classes = match id == new_block {
                true => block.classes,
                false => tags::classes(tag) | outer.classes & IN_PARAGRAPH,
            };
            outer = Open { id, tag, classes };
            chain.push(outer);
        }
        let place = block.id as usize..=block.id as usize;
        self.doc.slots.splice(place.clone(), slots);
        self.doc
            .tags
            .splice(place, chain.iter().map(|open| open.tag));
        for open in &mut self.outer[block_depth + 1..] {
            open.id += added;
        }
        self.outer.splice(depth..=block_depth, chain);
        self.form = self.form.map(renumber);

        for entry in entries.iter_mut() {
            entry.id = renumber(entry.id);
            if let Ok(depth) = self.outer.binary_search_by_key(&entry.id, |open| open.id) {
                entry.depth = depth as u32;
            }
        }
        // In the list, the element's copy follows the innermost of the other copies.
        let place_of = |entries: &[Entry], id| entries.iter().rposition(|entry| entry.id == id);
        if !kept.is_empty()
            && let Some(old) = place_of(entries, wrapper)
        {
            let entry = entries.remove(old);
            entries.insert(
                place_of(entries, new_block - 1).map_or(old, |at| at + 1),
                entry,
            );
        }
        self.top = self.outer.pop().unwrap_or(outer);
        Ok(())
    }
}
