//! The tree that html5ever's builder works on: linked, because the builder moves nodes.

use std::borrow::Cow;
use std::cell::{Cell, Ref, RefCell};

use html5ever::interface::{ElementFlags, NodeOrText, QuirksMode, TreeSink};
use html5ever::tendril::StrTendril;
use html5ever::{Attribute, QualName, local_name};

/// An index into [`Linked::nodes`]. The document is 0, which as a link means "none".
pub type Handle = u32;

pub enum Data {
    Document,
    Text(StrTendril),
    Comment(StrTendril),
    Element {
        name: QualName,
        attrs: Vec<Attribute>,
        holds_html: bool,
    },
}

pub struct LinkedNode {
    pub data: Data,
    pub parent: Handle,
    pub first_child: Handle,
    pub next: Handle,
    last_child: Handle,
    previous: Handle,
    /// As of when the node was last attached: enough to stop runaway nesting early.
    depth: u32,
}

pub struct Linked {
    pub nodes: RefCell<Vec<LinkedNode>>,
    pub deepest: Cell<u32>,
    pub quirks: Cell<bool>,
    /// The open `noscript` that is a child of `head`, or 0.
    pub head_noscript: Cell<Handle>,
}

impl Linked {
    pub fn new() -> Self {
        let tree = Self {
            nodes: RefCell::default(),
            deepest: Cell::new(0),
            quirks: Cell::new(false),
            head_noscript: Cell::new(0),
        };
        tree.create(Data::Document);
        tree
    }

    fn create(&self, data: Data) -> Handle {
        let mut nodes = self.nodes.borrow_mut();
        nodes.push(LinkedNode {
            data,
            parent: 0,
            first_child: 0,
            next: 0,
            last_child: 0,
            previous: 0,
            depth: 0,
        });
        nodes.len() as Handle - 1
    }

    /// Puts `child` into `parent`, before `next` or, if that is 0, at the end.
    fn insert(&self, parent: Handle, next: Handle, child: NodeOrText<Handle>) {
        let previous = match next {
            0 => self.nodes.borrow()[parent as usize].last_child,
            _ => self.nodes.borrow()[next as usize].previous,
        };
        let child = match child {
            NodeOrText::AppendNode(child) => child,
            NodeOrText::AppendText(text) => {
                if let Data::Text(before) = &mut self.nodes.borrow_mut()[previous as usize].data {
                    return before.push_tendril(&text);
                }
                self.create(Data::Text(text))
            }
        };
        let mut nodes = self.nodes.borrow_mut();
        match previous {
            0 => nodes[parent as usize].first_child = child,
            _ => nodes[previous as usize].next = child,
        }
        match next {
            0 => nodes[parent as usize].last_child = child,
            _ => nodes[next as usize].previous = child,
        }
        let depth = nodes[parent as usize].depth + 1;
        let in_head = matches!(&nodes[parent as usize].data,
            Data::Element { name, .. } if name.local == local_name!("head"));
        let node = &mut nodes[child as usize];
        (node.parent, node.previous, node.next, node.depth) = (parent, previous, next, depth);
        if let Data::Element { name, .. } = &node.data {
            self.deepest.set(self.deepest.get().max(depth));
            if in_head && name.local == local_name!("noscript") {
                self.head_noscript.set(child);
            }
        }
    }
}

impl TreeSink for Linked {
    type Handle = Handle;
    type Output = Self;
    type ElemName<'a> = Ref<'a, QualName>;

    fn finish(self) -> Self {
        self
    }

    fn parse_error(&self, _: Cow<'static, str>) {}

    fn get_document(&self) -> Handle {
        0
    }

    #[inline]
    fn elem_name<'a>(&'a self, target: &'a Handle) -> Ref<'a, QualName> {
        Ref::map(self.nodes.borrow(), |nodes| {
            match &nodes[*target as usize].data {
                Data::Element { name, .. } => name,
                _ => unreachable!("the builder asks only for the names of elements"),
            }
        })
    }

    fn create_element(&self, name: QualName, attrs: Vec<Attribute>, flags: ElementFlags) -> Handle {
        self.create(Data::Element {
            name,
            attrs,
            holds_html: flags.mathml_annotation_xml_integration_point,
        })
    }

    fn create_comment(&self, text: StrTendril) -> Handle {
        self.create(Data::Comment(text))
    }

    fn create_pi(&self, _: StrTendril, _: StrTendril) -> Handle {
        unreachable!("HTML has no processing instructions")
    }

    fn append(&self, parent: &Handle, child: NodeOrText<Handle>) {
        self.insert(*parent, 0, child);
    }

    fn append_before_sibling(&self, sibling: &Handle, child: NodeOrText<Handle>) {
        if let NodeOrText::AppendNode(child) = &child {
            self.remove_from_parent(child);
        }
        let parent = self.nodes.borrow()[*sibling as usize].parent;
        self.insert(parent, *sibling, child);
    }

    fn append_based_on_parent_node(
        &self,
        element: &Handle,
        previous: &Handle,
        child: NodeOrText<Handle>,
    ) {
        if self.nodes.borrow()[*element as usize].parent == 0 {
            self.append(previous, child);
        } else {
            self.append_before_sibling(element, child);
        }
    }

    fn append_doctype_to_document(&self, _: StrTendril, _: StrTendril, _: StrTendril) {}

    fn pop(&self, node: &Handle) {
        if self.head_noscript.get() == *node {
            self.head_noscript.set(0);
        }
    }

    /// A template's contents are its children, so that queries find them as they do in lxml.
    fn get_template_contents(&self, target: &Handle) -> Handle {
        *target
    }

    fn same_node(&self, a: &Handle, b: &Handle) -> bool {
        a == b
    }

    fn set_quirks_mode(&self, mode: QuirksMode) {
        self.quirks.set(mode == QuirksMode::Quirks);
    }

    /// Whoever reads the attributes takes the first of each name.
    fn add_attrs_if_missing(&self, target: &Handle, more: Vec<Attribute>) {
        if let Data::Element { attrs, .. } = &mut self.nodes.borrow_mut()[*target as usize].data {
            attrs.extend(more);
        }
    }

    fn remove_from_parent(&self, target: &Handle) {
        let mut nodes = self.nodes.borrow_mut();
        let node = &mut nodes[*target as usize];
        // The builder never moves the document's own children.
        let parent = std::mem::take(&mut node.parent) as usize;
        if parent == 0 {
            return;
        }
        let (previous, next) = (node.previous, node.next);
        match previous {
            0 => nodes[parent].first_child = next,
            _ => nodes[previous as usize].next = next,
        }
        match next {
            0 => nodes[parent].last_child = previous,
            _ => nodes[next as usize].previous = previous,
        }
    }

    fn reparent_children(&self, node: &Handle, new_parent: &Handle) {
        loop {
            let child = self.nodes.borrow()[*node as usize].first_child;
            if child == 0 {
                return;
            }
            self.remove_from_parent(&child);
            self.insert(*new_parent, 0, NodeOrText::AppendNode(child));
        }
    }

    fn is_mathml_annotation_xml_integration_point(&self, handle: &Handle) -> bool {
        let node = &self.nodes.borrow()[*handle as usize];
        matches!(node.data, Data::Element { holds_html, .. } if holds_html)
    }
}
