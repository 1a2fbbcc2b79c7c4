//! SVG and MathML inside HTML. An open foreign element has the class `SCOPE` if it can hold HTML.

use super::{Builder, FOREIGN, FOREIGN_TAG, IN_PARAGRAPH, MATHML, Open, SVG, Step, Stop};
use crate::dom::html::tokenizer::StartTag;
use crate::dom::tags::{self, Classes, Tag};
use crate::dom::tree::Span;

impl Builder<'_> {
    pub(super) fn open_foreign(&mut self, start: StartTag, language: Classes) -> Step {
        let id = self.leaf(start.tag, start.attrs)?;
        let place = match (language, start.tag) {
            (SVG, tags::FOREIGNOBJECT | tags::DESC | tags::TITLE)
            | (MATHML, tags::MI | tags::MN | tags::MO | tags::MS | tags::MTEXT) => tags::SCOPE,
            (MATHML, tags::ANNOTATION_XML) => return Err(Stop::Hard),
            _ => self.top.classes & IN_PARAGRAPH,
        };
        if !start.self_closing {
            self.push(Open {
                id,
                tag: start.tag | FOREIGN_TAG,
                classes: language | place,
            });
        }
        Ok(())
    }

    /// Returns false if the tag is for HTML's rules to handle.
    pub(super) fn foreign_start(&mut self, start: StartTag) -> Result<bool, Stop> {
        if self.top.is(tags::SCOPE) {
            if !(self.top.is(MATHML) && matches!(start.tag, tags::MGLYPH | tags::MALIGNMARK)) {
                return Ok(false);
            }
        } else if tags::classes(start.tag) & tags::LEAVES_SVG != 0 || self.is_html_font(start) {
            self.leave_foreign();
            return Ok(false);
        }
        self.open_foreign(start, self.top.classes & FOREIGN)?;
        Ok(true)
    }

    fn is_html_font(&self, start: StartTag) -> bool {
        let has = |name| self.doc.attrs_in(start.attrs).html(name).is_some();
        start.tag == tags::FONT && ["color", "face", "size"].into_iter().any(has)
    }

    /// Returns false if the tag is for HTML's rules to handle.
    pub(super) fn foreign_end(&mut self, tag: Tag) -> bool {
        if matches!(tag, tags::BR | tags::P) {
            self.leave_foreign();
            return false;
        }
        let found = self.find(
            |open| open.tag == tag | FOREIGN_TAG,
            |open| !open.is(FOREIGN),
        );
        found.map(|depth| self.pop_to(depth)).is_some()
    }

    fn leave_foreign(&mut self) {
        while self.top.is(FOREIGN) && !self.top.is(tags::SCOPE) {
            self.pop();
        }
    }

    pub(super) fn cdata(&mut self, span: Span) -> Step {
        if self.top.is(tags::SCOPE) {
            return Err(Stop::Hard);
        }
        if !span.is_empty() {
            self.doc.push_text(tags::RAW_TEXT, self.top.id, span);
        }
        Ok(())
    }
}
