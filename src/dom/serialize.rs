//! Writes nodes back out as markup, the way lxml does.

use std::borrow::Cow;

use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};

use super::attrs::boolean_name;
use super::tags;
use super::tree::Id;
use super::view::{Node, Part, View};

impl<'d> View<'d> {
    /// What parsel's `get()` gives: the value of text or an attribute, the markup of the rest.
    #[inline]
    pub fn get(&self, node: Node) -> Cow<'d, str> {
        match node.part() {
            Part::Namespace(index) => match self.namespaces_at(node.id())[index] {
                ("", uri) => format!("(None, '{uri}')").into(),
                (prefix, uri) => format!("('{prefix}', '{uri}')").into(),
            },
            _ if self.doc.is_string(node) => self.string(node),
            _ => self.markup(node.id()).into(),
        }
    }

    fn markup(&self, top: Id) -> String {
        let (doc, xml) = (self.doc, self.doc.is_xml());
        let mut out = String::with_capacity(128);
        let mut open: Vec<Id> = Vec::new();
        let mut id = top;
        while id < doc.end(top) {
            if !self.sees(id) {
                id = doc.end(id);
            } else {
                match doc.tag(id) {
                    tags::DOCUMENT => {}
                    tags::COMMENT => out.extend(["<!--", &doc.text(id), "-->"]),
                    tags::INSTRUCTION => out.extend(["<?", &doc.text(id), "?>"]),
                    tags::TEXT | tags::RAW_TEXT => match doc.tag(doc.parent(id)) {
                        tags::SCRIPT | tags::STYLE => out.push_str(&doc.text(id)),
                        _ => escape(&mut out, &doc.text(id), if xml { "\r" } else { "" }),
                    },
                    _ => {
                        if self.start_tag(&mut out, id, id == top) {
                            open.push(id);
                        }
                    }
                }
                id += 1;
            }
            while let Some(element) = open.pop_if(|element| doc.end(*element) <= id) {
                out.extend(["</", &self.name(Node::new(element)).qualified(), ">"]);
            }
        }
        out
    }

    /// Returns whether the element needs an end tag.
    fn start_tag(&self, out: &mut String, id: Id, outermost: bool) -> bool {
        let doc = self.doc;
        let empty = || !(id + 1..doc.end(id)).any(|inner| self.sees(inner));
        out.extend(["<", &self.name(Node::new(id)).qualified()]);
        if doc.is_xml() {
            self.xml_attributes(out, id, outermost);
            let empty = empty();
            out.push_str(if empty { "/>" } else { ">" });
            return !empty;
        }
        for attr in self.attrs(id) {
            let name = tags::html_name(attr.name);
            out.extend([" ", &name]);
            if attr.value.is_none() || boolean_name(attr.name).is_some() {
                continue;
            }
            let mut value = attr.html_value();
            if matches!(
                (&*name, doc.tag(id)),
                ("href" | "src" | "action", _) | ("name", tags::A)
            ) {
                const NOT_IN_URLS: &AsciiSet = &CONTROLS.add(b' ');
                let url = utf8_percent_encode(value.trim_ascii_start(), NOT_IN_URLS);
                value = url.to_string().into();
            }
            let single = value.contains('"') && !value.contains('\'');
            let (quote, escaped) = if single { ("'", "") } else { ("\"", "\"") };
            out.extend(["=", quote]);
            escape(out, &value, escaped);
            out.push_str(quote);
        }
        out.push('>');
        tags::classes(doc.tag(id)) & tags::VOID == 0 || !empty()
    }

    fn xml_attributes(&self, out: &mut String, id: Id, outermost: bool) {
        let mut write = |name: [&str; 3], value: &str| {
            out.push(' ');
            out.extend(name);
            out.push_str("=\"");
            escape(out, value, "\"\n\r\t");
            out.push('"');
        };
        for (prefix, uri) in self.declarations(id, outermost) {
            write(
                ["xmlns", if prefix.is_empty() { "" } else { ":" }, prefix],
                uri,
            );
        }
        for attr in self.attrs(id) {
            let name = self.attr_name(id, &attr).qualified();
            write([&name, "", ""], &self.value(&attr));
        }
    }

    /// An element's own declarations. The outermost one written also repeats those it inherits,
    /// beginning with the one that its name uses.
    fn declarations(&self, id: Id, outermost: bool) -> Vec<(&'d str, &'d str)> {
        let Some(all) = self.namespaces else {
            return Vec::new();
        };
        let own = |id: Id| {
            let declared = all.declared(id, self.doc.parent(id));
            let mut own: Vec<_> = declared.map(|one| (&*one.prefix, &*one.uri)).collect();
            own.reverse();
            own
        };
        let mut list = own(id);
        if outermost {
            let used = all.of(id);
            list.extend((!used.uri.is_empty()).then_some((&*used.prefix, &*used.uri)));
            let mut outer = self.doc.parent(id);
            while outer != 0 {
                list.extend(own(outer));
                outer = self.doc.parent(outer);
            }
            // A feed's node also inherits from the elements that were around it.
            let around = all.in_force(0).filter(|one| &*one.prefix != "xml");
            list.extend(around.map(|one| (&*one.prefix, &*one.uri)));
            let mut seen = foldhash::HashSet::default();
            list.retain(|&(prefix, _)| seen.insert(prefix));
        }
        list
    }
}

/// Appends text with `&`, `<`, `>` and the characters in `also` as references.
fn escape(out: &mut String, text: &str, also: &str) {
    let mut done = 0;
    for (at, byte) in text.bytes().enumerate() {
        let reference = match byte {
            b'&' => "&amp;",
            b'<' => "&lt;",
            b'>' => "&gt;",
            b'"' if also.contains('"') => "&quot;",
            b'\n' if also.contains('\n') => "&#10;",
            b'\r' if also.contains('\r') => "&#13;",
            b'\t' if also.contains('\t') => "&#9;",
            _ => continue,
        };
        out.extend([&text[done..at], reference]);
        done = at + 1;
    }
    out.push_str(&text[done..]);
}
