//! `a = b` in a predicate, where `b` is many nodes that are much the same for each context node.

use std::hash::BuildHasher;
use std::ops::Range;
use std::rc::Rc;

use foldhash::HashMap;
use foldhash::fast::RandomState;

use super::eval::{Context, Evaluator, Value};
use super::plan::{Expr, Start, Step, Type};
use crate::dom::view::Node;

/// Fewer nodes than this are compared one by one.
const FEW: usize = 16;

/// The hash of each string, and the place in its list of the node that leads to it; sorted.
type Table = Rc<[(u64, usize)]>;

#[derive(Default)]
pub struct Joins {
    hasher: RandomState,
    /// For each list, by its address: how many nodes were asked about, and then its table.
    tables: HashMap<usize, (usize, Option<Table>)>,
}

/// A part of a list of nodes, and the steps from each to the nodes that are compared.
struct Side<'a, F> {
    address: usize,
    length: usize,
    part: Range<usize>,
    node_at: F,
    steps: &'a [Step],
    /// The context node, if its ancestors are in the part but not on the axis.
    before: Option<Node>,
}

impl<'a> Evaluator<'a> {
    /// Whether a string of `one` is that of a node of `many`, if `many` can be looked up.
    pub(super) fn join(&self, one: &'a Expr, many: &'a Expr, cx: Context) -> Option<bool> {
        match many {
            _ if !matches!(one.kind(), Type::Nodes | Type::Text) => None,
            Expr::Once(..) => {
                let nodes = self.nodes(many, cx);
                let side = Side {
                    address: nodes.as_ptr().addr(),
                    length: nodes.len(),
                    part: 0..nodes.len(),
                    node_at: |at: usize| nodes[at],
                    steps: &[],
                    before: None,
                };
                self.look_up(one, side, cx)
            }
            Expr::Path(Start::Context, steps) => {
                let (first, steps) = steps.split_first()?;
                let is_plain = first.ranked.is_empty() && steps.iter().all(Step::goes_down);
                let (ids, part) = is_plain.then(|| self.indexed(first, cx.node))??;
                let side = Side {
                    address: ids.as_ptr().addr(),
                    length: ids.len(),
                    part,
                    node_at: |at: usize| Node::new(ids[at]),
                    steps,
                    before: first.axis.is_reverse().then_some(cx.node),
                };
                self.look_up(one, side, cx)
            }
            _ => None,
        }
    }

    fn look_up(
        &self,
        one: &'a Expr,
        side: Side<'a, impl Fn(usize) -> Node>,
        cx: Context,
    ) -> Option<bool> {
        if side.part.len() < FEW {
            return None;
        }
        let joins = self.joins.get_or_init(Default::default);
        let hasher = joins.borrow().hasher.clone();
        let (asked, known) = {
            let mut joins = joins.borrow_mut();
            let entry = joins.tables.entry(side.address).or_default();
            entry.0 += side.part.len();
            entry.clone()
        };
        if asked <= 2 * side.length {
            return None;
        }
        let strings_at = |at: usize| {
            let nodes = self.follow(&[(side.node_at)(at)], side.steps);
            nodes.into_iter().map(move |node| self.view.string(node))
        };
        let table = known.unwrap_or_else(|| {
            let mut table = Vec::with_capacity(side.length);
            for at in 0..side.length {
                table.extend(strings_at(at).map(|text| (hasher.hash_one(&*text), at)));
            }
            table.sort_unstable();
            let table = Table::from(table);
            (joins.borrow_mut().tables).insert(side.address, (asked, Some(table.clone())));
            table
        });
        let is_on_axis = |at: usize| {
            let end = self.view.doc.end((side.node_at)(at).id());
            side.before.is_none_or(|node| end <= node.id())
        };
        let value = self.value(one, cx);
        let texts = match &value {
            Value::Text(text) => vec![(&**text).into()],
            value => self.strings(value).unwrap_or_default(),
        };
        Some(texts.into_iter().any(|text| {
            let hash = hasher.hash_one(&*text);
            let from = table.partition_point(|entry| *entry < (hash, side.part.start));
            let mut alike = (table[from..].iter()).take_while(|it| **it < (hash, side.part.end));
            alike.any(|&(_, at)| is_on_axis(at) && strings_at(at).any(|other| other == text))
        }))
    }
}
