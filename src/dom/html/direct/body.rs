//! The "in body" insertion mode, which cells and captions share.

use super::{Builder, IN_PARAGRAPH, MATHML, Mode, Open, Step, Stop};
use crate::dom::html::standard::is_quirky;
use crate::dom::html::tokenizer::StartTag;
use crate::dom::tags::{self, *};
use crate::dom::tree::Span;

impl Builder<'_> {
    #[inline(always)]
    pub(super) fn body_text(&mut self, span: Span) -> Step {
        self.reopen_formatting()?;
        self.doc.push_text(TEXT, self.top.id, span);
        Ok(())
    }

    #[inline(always)]
    pub(super) fn body_start(&mut self, start: StartTag) -> Step {
        let StartTag { tag, attrs, .. } = start;
        if tag == SPAN {
            self.reopen_formatting()?;
        } else if classes(tag) & BLOCK != 0 {
            self.close_paragraph();
        } else if classes(tag) & FORMATTING != 0 {
            return self.formatting_start(tag, attrs);
        } else {
            return self.other_start(start);
        }
        self.open(tag, attrs)
    }

    #[inline(never)]
    fn other_start(&mut self, start: StartTag) -> Step {
        let StartTag { tag, attrs, .. } = start;
        match tag {
            LI | DD | DT => {
                let item = self.find(
                    |open| matches!((tag, open.tag), (LI, LI) | (DD | DT, DD | DT)),
                    |open| open.is(SPECIAL) && !matches!(open.tag, ADDRESS | DIV | P),
                );
                if let Some(depth) = item {
                    self.pop_to(depth);
                }
                self.close_paragraph();
            }
            H1 | H2 | H3 | H4 | H5 | H6 => {
                self.close_paragraph();
                if self.top.is(HEADING) {
                    self.pop();
                }
            }
            AREA | BR | EMBED | IMG | KEYGEN | WBR => self.reopen_formatting()?,
            IMAGE => return self.other_start(StartTag { tag: IMG, ..start }),
            PARAM | SOURCE | TRACK => {}
            INPUT => {
                self.close_in_scope(SELECT);
                self.reopen_formatting()?;
            }
            HR => {
                self.close_paragraph();
                self.close_optional_inside(SELECT, None);
            }
            PRE | LISTING => {
                self.close_paragraph();
                self.skip_newline()?;
            }
            TEXTAREA => {
                self.skip_newline()?;
                return self.raw_element(start);
            }
            XMP => {
                self.close_paragraph();
                self.reopen_formatting()?;
                return self.raw_element(start);
            }
            IFRAME | NOEMBED => return self.raw_element(start),
            FORM if self.templates.is_empty() => {
                if self.form.is_some() {
                    return Ok(());
                }
                self.close_paragraph();
                self.form = Some(self.doc.len());
            }
            FORM => self.close_paragraph(),
            BUTTON => {
                self.close_in_scope(BUTTON);
                self.reopen_formatting()?;
            }
            SELECT => {
                if self.close_in_scope(SELECT) {
                    return Ok(());
                }
                self.reopen_formatting()?;
            }
            OPTION | OPTGROUP => {
                let keep = (tag == OPTION).then_some(OPTGROUP);
                if !self.close_optional_inside(SELECT, keep) && self.top.tag == OPTION {
                    self.pop();
                }
                self.reopen_formatting()?;
            }
            RB | RTC => _ = self.close_optional_inside(RUBY, None),
            RP | RT => _ = self.close_optional_inside(RUBY, Some(RTC)),
            APPLET | MARQUEE | OBJECT => {
                self.reopen_formatting()?;
                self.formatting.push_marker();
            }
            TABLE => {
                if self.top.is(IN_PARAGRAPH) && !self.in_quirks_mode() {
                    self.close_paragraph();
                }
                self.mode = Mode::Table;
            }
            CAPTION | COL | COLGROUP | TBODY | TD | TFOOT | TH | THEAD | TR => {
                if self.mode == Mode::Body {
                    return Ok(());
                }
                self.close_cell();
                return self.table_start(start);
            }
            tags::SVG | MATH => {
                self.reopen_formatting()?;
                return self.open_foreign(start, if tag == MATH { MATHML } else { super::SVG });
            }
            HTML | BODY => {
                if self.templates.is_empty() && !attrs.is_empty() {
                    self.more_attrs[usize::from(tag == BODY)].push(attrs);
                }
                return Ok(());
            }
            FRAME | HEAD => return Ok(()),
            FRAMESET | PLAINTEXT => return Err(Stop::Hard),
            _ if classes(tag) & METADATA != 0 => return self.metadata(start),
            _ => self.reopen_formatting()?,
        }
        if classes(tag) & VOID != 0 {
            self.leaf(tag, attrs).map(drop)
        } else {
            self.open(tag, attrs)
        }
    }

    #[inline(always)]
    pub(super) fn body_end(&mut self, tag: Tag) -> Step {
        if tag == self.top.tag {
            // The usual case: the current node ends, and nothing else happens.
            let plain = !self.top.is(FORMATTING | SCOPE | TABLE_PART) && tag != FORM && tag != BODY;
            if plain || self.formatting.pop_if_last(self.top.id) {
                self.pop();
                return Ok(());
            }
        }
        self.other_end(tag)
    }

    #[inline(never)]
    pub(super) fn other_end(&mut self, tag: Tag) -> Step {
        let is_scope = |open: Open| open.is(SCOPE);
        let depth = match tag {
            TABLE | CAPTION | TBODY | TD | TFOOT | TH | THEAD | TR if self.mode != Mode::Body => {
                return self.cell_end(tag);
            }
            P => {
                if !self.top.is(IN_PARAGRAPH) {
                    self.open(P, Span::IMPLIED)?;
                }
                self.in_scope(P)
            }
            LI => self.find(
                |open| open.tag == LI,
                |open| is_scope(open) || matches!(open.tag, OL | UL),
            ),
            H1 | H2 | H3 | H4 | H5 | H6 => self.find(|open| open.is(HEADING), is_scope),
            BR => {
                self.reopen_formatting()?;
                return self.leaf(BR, Span::IMPLIED).map(drop);
            }
            BODY | HTML => {
                if self.in_scope(BODY).is_some() {
                    self.mode = match tag {
                        BODY => Mode::AfterBody,
                        _ => Mode::AfterHtml,
                    };
                }
                None
            }
            FORM if self.templates.is_empty() => return self.close_form(),
            TEMPLATE => {
                self.close_template();
                None
            }
            APPLET | MARQUEE | OBJECT => {
                if self.close_in_scope(tag) {
                    self.formatting.clear_to_marker();
                }
                None
            }
            BUTTON | DD | DT | FORM | LISTING | PRE | SELECT => self.in_scope(tag),
            _ if classes(tag) & BLOCK != 0 => self.in_scope(tag),
            _ if classes(tag) & FORMATTING != 0 => return self.formatting_end(tag),
            _ => self.inside_special(tag),
        };
        if let Some(depth) = depth {
            self.pop_to(depth);
        }
        Ok(())
    }

    /// The element that an end tag with no rule of its own closes.
    pub(super) fn inside_special(&self, tag: Tag) -> Option<usize> {
        self.find(|open| open.tag == tag, |open| open.is(SPECIAL))
    }

    #[inline(always)]
    fn close_paragraph(&mut self) {
        if self.top.is(IN_PARAGRAPH) {
            self.close_in_scope(P);
        }
    }

    /// If `container` is in scope, closes elements whose end tag is optional, as far as `keep`.
    fn close_optional_inside(&mut self, container: Tag, keep: Option<Tag>) -> bool {
        let inside = self.in_scope(container).is_some();
        while inside && self.top.is(OPTIONAL_END) && Some(self.top.tag) != keep {
            self.pop();
        }
        inside
    }

    /// `</form>` takes the form off the stack, and leaves open what is open inside it.
    fn close_form(&mut self) -> Step {
        let Some(form) = self.form.take() else {
            return Ok(());
        };
        let Some(depth) = self.find(|open| open.id == form, |open| open.is(SCOPE)) else {
            return Ok(());
        };
        while self.top.is(OPTIONAL_END) {
            self.pop();
        }
        match self.at_depth(depth + 1) {
            None => self.pop(),
            Some(child) => {
                self.spend(self.formatting.entries.len())?;
                self.outer.remove(depth);
                self.formatting.element_removed(depth);
                self.early_forms.push((form, child.id));
            }
        }
        Ok(())
    }

    /// Drops the line end that directly follows `<pre>` or `<textarea>`.
    fn skip_newline(&mut self) -> Step {
        match self.tokens.rest().as_bytes() {
            [b'\r', b'\n', ..] => self.tokens.skip(2),
            [b'\r' | b'\n', ..] => self.tokens.skip(1),
            // These may spell a line feed.
            [b'&', b'#', b'0' | b'x' | b'X', ..]
            | [b'&', b'#', b'1', b'0', ..]
            | [b'&', b'N', b'e', b'w', ..] => return Err(Stop::Hard),
            _ => {}
        }
        Ok(())
    }

    fn in_quirks_mode(&mut self) -> bool {
        let doctype = self.doctype.map(|span| &self.source[span.range()]);
        *self
            .quirky
            .get_or_insert_with(|| doctype.is_none_or(is_quirky))
    }
}
