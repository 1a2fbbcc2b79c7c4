//! Parses any page, by feeding our tokens to html5ever's tree builder and flattening its tree.
//!
//! Attributes stay spans here too. Each tag carries one made-up attribute, a ticket that is an
//! index into a table of spans, so that it follows the element when the builder clones it.

use std::fmt::Write;

use bytestring::ByteString;
use foldhash::HashMap;
use foldhash::quality::RandomState;
use html5ever::tendril::{StrTendril, TendrilSink};
use html5ever::tokenizer::states::RawKind;
use html5ever::tokenizer::{self, Doctype, TagKind, Token, TokenSink, TokenSinkResult};
use html5ever::tree_builder::{TreeBuilder, TreeBuilderOpts};
use html5ever::{Attribute, LocalName, QualName, local_name, ns};

use super::linked::{Data, Handle, Linked};
use super::tokenizer::{Markup, StartTag, Tokenizer};
use crate::dom::entities::{Context, decode};
use crate::dom::error::DomError;
use crate::dom::tags::{self, Tag};
use crate::dom::tree::{Document, MAX_DEPTH, Span};

/// Whether a page that begins with this doctype is in quirks mode.
pub fn is_quirky(doctype: &str) -> bool {
    let parser = html5ever::parse_document(Linked::new(), Default::default());
    parser.one(doctype).quirks.get()
}

pub fn parse(source: &ByteString) -> Result<Document, DomError> {
    let options = TreeBuilderOpts {
        scripting_enabled: false,
        ..Default::default()
    };
    let mut feeder = Feeder {
        source,
        tokens: Tokenizer::new(source),
        builder: TreeBuilder::new(Linked::new(), options),
        doc: Document::new(source.clone()),
        tickets: Vec::new(),
        formatting: HashMap::default(),
        hasher: RandomState::default(),
        atoms: Vec::new(),
    };
    feeder.feed()?;
    feeder.flatten()
}

struct Feeder<'s> {
    source: &'s str,
    tokens: Tokenizer<'s>,
    builder: TreeBuilder<Handle, Linked>,
    doc: Document,
    tickets: Vec<StartTag>,
    /// The builder compares the attributes of formatting elements, so equal ones share a ticket.
    formatting: HashMap<(Tag, u64), usize>,
    hasher: RandomState,
    atoms: Vec<Option<LocalName>>,
}

impl Feeder<'_> {
    fn feed(&mut self) -> Result<(), DomError> {
        let mut seen_doctype = false;
        loop {
            let text = self.tokens.text();
            self.text(text, Context::HtmlText);
            let builder = &self.builder;
            let in_foreign = || builder.adjusted_current_node_present_but_not_in_html_namespace();
            match self.tokens.markup(&mut self.doc.names, in_foreign) {
                Markup::Start(start) => self.start_tag(start),
                Markup::End(tag) => _ = self.tag(TagKind::EndTag, tag, Vec::new(), false),
                Markup::Comment(span) => {
                    self.send(Token::CommentToken(self.decoded(span, Context::Raw)));
                }
                Markup::Cdata(span) => self.text(span, Context::Raw),
                Markup::Doctype(span) => {
                    let first = !std::mem::replace(&mut seen_doctype, true);
                    self.send(Token::DoctypeToken(Doctype {
                        name: Some("html".into()),
                        force_quirks: first && is_quirky(&self.source[span.range()]),
                        ..Default::default()
                    }));
                }
                Markup::Nothing => self.send(Token::ParseError("".into())),
                Markup::Eof => {
                    self.send(Token::EOFToken);
                    return Ok(());
                }
            }
            if self.builder.sink.deepest.get() as usize > MAX_DEPTH {
                return Err(DomError::TooDeep);
            }
            if self.builder.sink.nodes.borrow().len() > self.doc.max_nodes() {
                return Err(DomError::TooManyNodes);
            }
        }
    }

    fn send(&self, token: Token) {
        _ = self.builder.process_token(token, 1);
    }

    fn decoded(&self, span: Span, context: Context) -> StrTendril {
        StrTendril::from_slice(&decode(&self.source[span.range()], context))
    }

    fn text(&self, span: Span, context: Context) {
        if span.is_empty() {
            return;
        }
        for (index, piece) in self.source[span.range()].split('\0').enumerate() {
            if index > 0 {
                self.send(Token::NullCharacterToken);
            }
            let piece = StrTendril::from_slice(&decode(piece, context));
            self.send(Token::CharacterTokens(piece));
        }
    }

    fn start_tag(&mut self, start: StartTag) {
        let attrs = self.attributes(start);
        let tag = match start.tag {
            // The builder lets a `link` stay there. The ticket restores the name.
            tags::IMG if self.builder.sink.head_noscript.get() != 0 => tags::LINK,
            tag => tag,
        };
        let context = match self.tag(TagKind::StartTag, tag, attrs, start.self_closing) {
            TokenSinkResult::RawData(RawKind::Rcdata) => Context::HtmlText,
            TokenSinkResult::RawData(_) | TokenSinkResult::Plaintext => Context::Raw,
            _ => return,
        };
        let content = self.tokens.raw_text(tag, self.doc.names.name(tag));
        self.send(Token::CharacterTokens(self.decoded(content, context)));
        if tag != tags::PLAINTEXT {
            _ = self.tag(TagKind::EndTag, tag, Vec::new(), false);
        }
    }

    fn tag(
        &mut self,
        kind: TagKind,
        tag: Tag,
        attrs: Vec<Attribute>,
        self_closing: bool,
    ) -> TokenSinkResult<Handle> {
        if self.atoms.len() <= tag as usize {
            self.atoms.resize(tag as usize + 1, None);
        }
        let name = self.atoms[tag as usize].get_or_insert_with(|| self.doc.names.name(tag).into());
        let tag = tokenizer::Tag {
            kind,
            name: name.clone(),
            self_closing,
            attrs,
            had_duplicate_attributes: false,
        };
        self.builder.process_token(Token::TagToken(tag), 1)
    }

    /// The ticket, then the few real attributes that the builder reads.
    fn attributes(&mut self, start: StartTag) -> Vec<Attribute> {
        let attribute = |name: LocalName, value: StrTendril| Attribute {
            name: QualName::new(None, ns!(), name),
            value,
        };
        let attrs = self.doc.attrs_in(start.attrs);
        let mut ticket = self.tickets.len();
        // An `a` is never compared: it closes the one before it.
        if tags::classes(start.tag) & tags::FORMATTING != 0 && start.tag != tags::A {
            let key = (start.tag, attrs.clone().fingerprint(&self.hasher));
            ticket = *self.formatting.entry(key).or_insert(ticket);
        }
        self.tickets.push(start);
        let mut number = StrTendril::new();
        _ = write!(number, "{ticket}");
        let mut list = vec![attribute(local_name!(""), number)];
        let read: &[&str] = match start.tag {
            tags::INPUT => &["type"],
            tags::FONT => &["color", "face", "size"],
            tags::ANNOTATION_XML => &["encoding"],
            _ => &[],
        };
        for &name in read {
            if let Some(attr) = attrs.clone().html(name) {
                list.push(attribute(name.into(), (*attr.html_value()).into()));
            }
        }
        list
    }

    fn flatten(self) -> Result<Document, DomError> {
        let mut doc = self.doc;
        let nodes = self.builder.sink.nodes.borrow();
        // For each open element: its id, and the linked node that follows it.
        let mut open = Vec::new();
        let (mut parent, mut at) = (0, nodes[0].first_child);
        loop {
            while at == 0 {
                doc.close(parent);
                let Some(outer) = open.pop() else {
                    return Ok(doc);
                };
                (parent, at) = outer;
            }
            let node = &nodes[at as usize];
            at = node.next;
            match &node.data {
                Data::Document => {}
                Data::Text(text) | Data::Comment(text) => {
                    let is_text = matches!(node.data, Data::Text(_));
                    let span = doc.write(text);
                    doc.push(
                        if is_text { tags::TEXT } else { tags::COMMENT },
                        parent,
                        span,
                    );
                }
                Data::Element { name, attrs, .. } => {
                    let mut tickets = attrs
                        .iter()
                        .filter(|attr| attr.name.local == local_name!(""))
                        .filter_map(|attr| self.tickets.get(attr.value.parse::<usize>().ok()?));
                    let own = tickets.next();
                    let tag = match own {
                        // The builder renames an `image` outside SVG.
                        Some(start) if start.tag != tags::IMAGE => start.tag,
                        _ => doc.names.add_html(&name.local),
                    };
                    let id = doc.push(tag, parent, own.map_or(Span::IMPLIED, |start| start.attrs));
                    let more: Vec<Span> = tickets.map(|start| start.attrs).collect();
                    if !more.is_empty() {
                        doc.add_attrs(id, &more);
                    }
                    if open.len() == MAX_DEPTH {
                        return Err(DomError::TooDeep);
                    }
                    open.push((parent, at));
                    (parent, at) = (id, node.first_child);
                }
            }
        }
    }
}
