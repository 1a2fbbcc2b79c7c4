//! The insertion modes before the body, and the elements that follow the head's rules anywhere.

use super::{Builder, Mode, Step, Stop};
use crate::dom::entities::{Context, decode};
use crate::dom::html::tokenizer::StartTag;
use crate::dom::tags::{self, Tag};
use crate::dom::tree::Span;

impl Builder<'_> {
    pub(super) fn doctype(&mut self, span: Span) -> Step {
        if self.mode == Mode::Initial {
            self.doctype = Some(span);
            self.leave_head_mode()?;
        }
        Ok(())
    }

    /// Does what the current mode does with a token that it has no rule for.
    pub(super) fn leave_head_mode(&mut self) -> Step {
        self.mode = match self.mode {
            Mode::Initial => Mode::BeforeHtml,
            Mode::BeforeHtml => {
                self.open(tags::HTML, Span::IMPLIED)?;
                Mode::BeforeHead
            }
            Mode::BeforeHead => {
                self.open(tags::HEAD, Span::IMPLIED)?;
                Mode::Head
            }
            Mode::HeadNoscript => {
                self.pop();
                Mode::Head
            }
            Mode::Head => Mode::AfterHead,
            _ => return self.open_body(Span::IMPLIED),
        };
        Ok(())
    }

    fn open_body(&mut self, attrs: Span) -> Step {
        self.pop();
        for (tag, span) in std::mem::take(&mut self.after_head) {
            match tag {
                tags::TEXT => self.doc.push_text(tag, self.top.id, span),
                _ => _ = self.doc.push(tag, self.top.id, span),
            }
        }
        self.mode = Mode::Body;
        self.open(tags::BODY, attrs)
    }

    /// The text after its leading whitespace. Whitespace written as a reference is hard.
    pub(super) fn skip_spaces(&self, span: Span) -> Result<Span, Stop> {
        let rest = self.source[span.range()].trim_ascii_start();
        if rest.starts_with('&')
            && decode(rest, Context::HtmlText).starts_with(|c: char| c.is_ascii_whitespace())
        {
            return Err(Stop::Hard);
        }
        Ok(Span::new(span.end as usize - rest.len(), span.end as usize))
    }

    pub(super) fn head_text(&mut self, span: Span) -> Step {
        let rest = self.skip_spaces(span)?;
        let spaces = Span {
            start: span.start,
            end: rest.start,
        };
        match self.mode {
            _ if spaces.is_empty() => {}
            Mode::Head | Mode::HeadNoscript => self.doc.push_text(tags::TEXT, self.top.id, spaces),
            Mode::AfterHead => self.after_head.push((tags::TEXT, spaces)),
            _ => {}
        }
        if rest.is_empty() {
            return Ok(());
        }
        while self.mode != Mode::Body {
            self.leave_head_mode()?;
        }
        self.body_text(rest)
    }

    pub(super) fn head_start(&mut self, start: StartTag) -> Step {
        use tags::{BASEFONT, BGSOUND, HEAD, HTML, IMG, LINK, META, NOFRAMES, NOSCRIPT, STYLE};
        let is_metadata = tags::classes(start.tag) & tags::METADATA != 0;
        self.mode = loop {
            match (self.mode, start.tag) {
                (Mode::Body, _)
                | (Mode::BeforeHead | Mode::Head | Mode::HeadNoscript | Mode::AfterHead, HTML) => {
                    return self.body_start(start);
                }
                (Mode::BeforeHtml, HTML) => break Mode::BeforeHead,
                (Mode::BeforeHead, HEAD) => break Mode::Head,
                (Mode::Head, NOSCRIPT) => break Mode::HeadNoscript,
                (Mode::Head | Mode::AfterHead, _) if is_metadata => return self.metadata(start),
                (Mode::HeadNoscript, BASEFONT | BGSOUND | IMG | LINK | META | NOFRAMES | STYLE) => {
                    return self.metadata(start);
                }
                (Mode::Head | Mode::HeadNoscript | Mode::AfterHead, HEAD)
                | (Mode::HeadNoscript, NOSCRIPT) => return Ok(()),
                (Mode::AfterHead, tags::BODY) => return self.open_body(start.attrs),
                _ => self.leave_head_mode()?,
            }
        };
        self.open(start.tag, start.attrs)
    }

    pub(super) fn head_end(&mut self, tag: Tag) -> Step {
        loop {
            match (self.mode, tag) {
                (Mode::Body, _) => return self.body_end(tag),
                (Mode::Head, tags::HEAD) | (Mode::HeadNoscript, tags::NOSCRIPT) => {
                    return self.leave_head_mode();
                }
                (Mode::HeadNoscript, tags::BODY | tags::HTML) => return Ok(()),
                (Mode::Initial, _)
                | (Mode::BeforeHtml | Mode::BeforeHead, tags::HEAD)
                | (_, tags::BODY | tags::HTML | tags::BR) => self.leave_head_mode()?,
                _ => return Ok(()),
            }
        }
    }

    pub(super) fn metadata(&mut self, start: StartTag) -> Step {
        if start.tag == tags::TEMPLATE {
            self.formatting.push_marker();
            self.templates.push(self.mode);
            self.mode = Mode::Template;
            self.open(start.tag, start.attrs)
        } else if tags::classes(start.tag) & tags::VOID != 0 {
            self.leaf(start.tag, start.attrs).map(drop)
        } else {
            self.raw_element(start)
        }
    }

    /// A template's first element decides the mode of its content.
    pub(super) fn template_start(&mut self, start: StartTag) -> Step {
        let classes = tags::classes(start.tag);
        if classes & tags::TABLE_PART != 0 {
            return Err(Stop::Hard);
        }
        if classes & tags::METADATA == 0 {
            self.mode = Mode::Body;
        }
        self.body_start(start)
    }

    pub(super) fn close_template(&mut self) {
        if let Some(mode) = self.templates.pop()
            && let Some(depth) = self.find(|open| open.tag == tags::TEMPLATE, |_| false)
        {
            self.pop_to(depth);
            self.formatting.clear_to_marker();
            self.mode = mode;
        }
    }
}
