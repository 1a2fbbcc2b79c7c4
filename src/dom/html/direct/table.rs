//! The insertion modes of a table.
//!
//! The current node is the table, section, row or column group that the mode is named for, or an
//! element that has strayed into it, which the table's next tag closes.

use super::{Builder, Mode, Step};
use crate::dom::html::tokenizer::StartTag;
use crate::dom::tags::*;
use crate::dom::tree::Span;

impl Builder<'_> {
    pub(super) fn table_start(&mut self, start: StartTag) -> Step {
        let StartTag { tag, attrs, .. } = start;
        loop {
            match (self.mode, tag) {
                (Mode::Row, TD | TH) => return self.open_part(tag, attrs, Mode::Cell),
                (Mode::TableBody, TR) => return self.open_part(tag, attrs, Mode::Row),
                (Mode::TableBody, TD | TH) => self.open_part(TR, Span::IMPLIED, Mode::Row)?,
                (Mode::Table, TBODY | TFOOT | THEAD) => {
                    return self.open_part(tag, attrs, Mode::TableBody);
                }
                (Mode::Table, TD | TH | TR) => {
                    self.open_part(TBODY, Span::IMPLIED, Mode::TableBody)?;
                }
                (Mode::Table, CAPTION) => return self.open_part(tag, attrs, Mode::Caption),
                (Mode::Table, COLGROUP) => return self.open_part(tag, attrs, Mode::ColumnGroup),
                (Mode::Table, COL) => self.open_part(COLGROUP, Span::IMPLIED, Mode::ColumnGroup)?,
                (Mode::ColumnGroup, COL) => return self.leaf(tag, attrs).map(drop),
                (_, TEMPLATE) => return self.metadata(start),
                (_, HTML) => return self.body_start(start),
                (Mode::ColumnGroup, _) => self.close_part(),
                (_, SCRIPT | STYLE) => return self.metadata(start),
                (Mode::Table, TABLE) => {
                    self.close_part();
                    return self.body_start(start);
                }
                _ if tag == TABLE || classes(tag) & TABLE_PART != 0 => self.close_part(),
                (_, FORM) => {
                    if self.templates.is_empty() && self.form.is_none() {
                        self.form = Some(self.leaf(tag, attrs)?);
                    }
                    return Ok(());
                }
                (_, INPUT) if self.is_hidden(attrs) => return self.leaf(tag, attrs).map(drop),
                _ => return self.foster(|builder| builder.body_start(start)),
            }
        }
    }

    fn is_hidden(&self, attrs: Span) -> bool {
        let kind = self.doc.attrs_in(attrs).html("type");
        kind.is_some_and(|kind| kind.html_value().eq_ignore_ascii_case("hidden"))
    }

    pub(super) fn table_end(&mut self, tag: Tag) -> Step {
        if self.mode == Mode::ColumnGroup && !matches!(tag, COL | COLGROUP | TEMPLATE) {
            self.close_part();
        }
        match tag {
            TABLE | COLGROUP | TBODY | TFOOT | THEAD | TR => {
                if let Some(depth) = self.in_table_scope(tag) {
                    while self.outer.len() >= depth {
                        self.close_part();
                    }
                }
                Ok(())
            }
            BODY | CAPTION | COL | HTML | TD | TH => Ok(()),
            _ => self.foster(|builder| builder.other_end(tag)),
        }
    }

    /// The end tag of a table or one of its parts, met inside a cell or a caption.
    pub(super) fn cell_end(&mut self, tag: Tag) -> Step {
        if self.in_table_scope(tag).is_none() {
            return Ok(());
        }
        self.close_cell();
        self.table_end(tag)
    }

    /// Closes the cell or caption that the mode is named for.
    pub(super) fn close_cell(&mut self) {
        if let Some(depth) = self.find(|open| open.is(TABLE_PART), |_| false) {
            self.pop_to(depth);
        }
        self.formatting.clear_to_marker();
        self.mode = match self.mode {
            Mode::Cell => Mode::Row,
            _ => Mode::Table,
        };
    }

    fn in_table_scope(&self, tag: Tag) -> Option<usize> {
        self.find(
            |open| open.tag == tag,
            |open| matches!(open.tag, TABLE | TEMPLATE),
        )
    }

    fn open_part(&mut self, tag: Tag, attrs: Span, mode: Mode) -> Step {
        self.close_strays();
        if matches!(mode, Mode::Cell | Mode::Caption) {
            self.formatting.push_marker();
        }
        self.mode = mode;
        self.open(tag, attrs)
    }

    fn close_strays(&mut self) {
        while !self.at_table() {
            self.pop();
        }
    }

    /// Closes the current row, section, column group or table.
    fn close_part(&mut self) {
        self.close_strays();
        self.pop();
        self.mode = match self.mode {
            Mode::Row => Mode::TableBody,
            Mode::TableBody | Mode::ColumnGroup => Mode::Table,
            _ => {
                let part = self.find(|open| open.is(TABLE_PART), |open| open.tag == TEMPLATE);
                match part.and_then(|depth| self.at_depth(depth)) {
                    Some(open) if open.tag == CAPTION => Mode::Caption,
                    Some(_) => Mode::Cell,
                    None => Mode::Body,
                }
            }
        };
    }
}
