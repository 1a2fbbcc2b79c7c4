//! Where `</form>` stands in a page, which the tree does not show.

use super::tokenizer::{Markup, Tokenizer};
use crate::dom::tags::{self, Names};

/// The offset of each such tag, in order.
pub fn form_ends(source: &str) -> Vec<u32> {
    let (mut tokens, mut names) = (Tokenizer::new(source), Names::default());
    let mut ends = Vec::new();
    // In SVG and MathML, and only there, `<title/>` is a whole element.
    let mut foreign = 0_usize;
    loop {
        let at = tokens.text().end;
        match tokens.markup(&mut names, || false) {
            Markup::Eof => return ends,
            Markup::End(tags::FORM) => ends.push(at),
            Markup::End(tags::SVG | tags::MATH) => foreign = foreign.saturating_sub(1),
            Markup::Start(start) if matches!(start.tag, tags::SVG | tags::MATH) => {
                foreign += usize::from(!start.self_closing);
            }
            Markup::Start(start) if foreign == 0 || !start.self_closing => {
                if let name @ ("script" | "style" | "textarea" | "title" | "xmp" | "iframe"
                | "noembed" | "noframes" | "plaintext") = names.name(start.tag)
                {
                    tokens.raw_text(start.tag, name);
                }
            }
            _ => {}
        }
    }
}
