//! Runs a plan: values, conversions and comparisons. Every list of nodes is in document order.

use std::borrow::Cow;
use std::cell::{Cell, OnceCell, RefCell};

use foldhash::{HashMap, HashSet};
use memchr::memmem::Finder;

use super::axes::{ALL, Indexes, STOP};
use super::joins::Joins;
use super::number;
use super::plan::{AttributeTest, Comparison, Expr, Operator, Start, Type};
use crate::dom::error::QueryError;
use crate::dom::pattern::Pattern;
use crate::dom::query::Variable;
use crate::dom::view::{Node, View};

pub enum Value<'a> {
    Nodes(Cow<'a, [Node]>),
    Text(Cow<'a, str>),
    Number(f64),
    Boolean(bool),
    /// What `re:match` found.
    Matches(Vec<String>),
}

#[derive(Clone, Copy)]
pub struct Context {
    pub node: Node,
    pub position: usize,
    pub size: usize,
}

impl Context {
    #[inline(always)]
    pub fn at(node: Node) -> Self {
        Self {
            node,
            position: 1,
            size: 1,
        }
    }
}

/// One run of one plan.
pub struct Evaluator<'a> {
    pub(super) view: View<'a>,
    origin: Node,
    /// The URI of each prefix, and the value of each variable, that the plan needs.
    pub(super) uris: &'a [&'a str],
    variables: &'a [&'a Variable],
    cells: &'a [OnceCell<Vec<Node>>],
    pub indexes: Indexes,
    pub(super) joins: OnceCell<RefCell<Joins>>,
    /// What has been worked out from an expression's nodes, by its address and where they start.
    pub(super) answers: OnceCell<RefCell<HashMap<(usize, Node), f64>>>,
    /// Whether anything has depended on where the run began.
    pub has_read_origin: Cell<bool>,
    /// How deep the search for a first match has recursed.
    pub(super) nesting: Cell<u32>,
    /// The patterns that were not literals, by source and flags.
    pub(super) patterns: OnceCell<RefCell<HashMap<(String, String), Pattern>>>,
    /// The first failure. The run goes on to a result that must be thrown away.
    pub error: OnceCell<QueryError>,
}

impl<'a> Evaluator<'a> {
    #[inline]
    pub fn new(
        view: View<'a>,
        origin: Node,
        uris: &'a [&'a str],
        variables: &'a [&'a Variable],
        cells: &'a [OnceCell<Vec<Node>>],
        indexes: Indexes,
    ) -> Self {
        Self {
            view,
            origin,
            uris,
            variables,
            cells,
            indexes,
            joins: OnceCell::new(),
            answers: OnceCell::new(),
            has_read_origin: Cell::new(false),
            nesting: Cell::new(0),
            patterns: OnceCell::new(),
            error: OnceCell::new(),
        }
    }

    pub fn value(&self, expr: &'a Expr, cx: Context) -> Value<'a> {
        match expr {
            Expr::Literal(text) => Value::Text(Cow::Borrowed(text)),
            Expr::Number(number) => Value::Number(*number),
            Expr::Variable(index) => match self.variables[*index] {
                Variable::Text(text) => Value::Text(Cow::Borrowed(text)),
                Variable::Number(number) => Value::Number(*number),
                Variable::Boolean(truth) => Value::Boolean(*truth),
            },
            Expr::Arithmetic(first, rest) => {
                let apply = |left: f64, (operator, right): &'a (Operator, Expr)| {
                    let right = self.number(right, cx);
                    match operator {
                        Operator::Add => left + right,
                        Operator::Subtract => left - right,
                        Operator::Multiply => left * right,
                        Operator::Divide => left / right,
                        Operator::Remainder => left % right,
                    }
                };
                Value::Number(rest.iter().fold(self.number(first, cx), apply))
            }
            Expr::Call(function, args) => self.call(*function, args, cx),
            Expr::Regex(function, args, pattern) => {
                self.regex(*function, args, pattern.as_deref(), cx)
            }
            Expr::Union(_) | Expr::Path(..) | Expr::Filter(..) | Expr::Once(..) => {
                Value::Nodes(self.nodes(expr, cx))
            }
            _ => Value::Boolean(self.boolean(expr, cx)),
        }
    }

    /// The value of an expression whose type is nodes.
    pub fn nodes(&self, expr: &'a Expr, cx: Context) -> Cow<'a, [Node]> {
        match expr {
            Expr::Path(Start::Context, steps) => self.follow(&[cx.node], steps).into(),
            Expr::Path(Start::Root, steps) => self.follow(&[Node::new(0)], steps).into(),
            Expr::Path(Start::Nodes(start), steps) => {
                self.follow(&self.nodes(start, cx), steps).into()
            }
            Expr::Union(parts) => {
                let mut all = Vec::new();
                for part in parts {
                    all.extend_from_slice(&self.nodes(part, cx));
                    // A stable sort merges the two runs in linear time.
                    all.sort();
                    all.dedup();
                }
                all.into()
            }
            Expr::Filter(inner, predicates) => {
                let nodes = match predicates[0] {
                    Expr::Number(1.0) => Vec::from_iter(self.first(inner, cx)),
                    _ => self.nodes(inner, cx).into_owned(),
                };
                self.rank(nodes, predicates).into()
            }
            Expr::Once(cell, inner) => {
                let nodes = || self.nodes(inner, cx).into_owned();
                Cow::Borrowed(self.cells[*cell].get_or_init(nodes))
            }
            Expr::Call(function, args) => self.node_function(*function, args, cx).into(),
            _ => unreachable!("types are checked when a query is compiled"),
        }
    }

    /// The first of an expression's nodes, found without looking for the rest where possible.
    pub fn first(&self, expr: &'a Expr, cx: Context) -> Option<Node> {
        match expr {
            Expr::Path(Start::Context, steps) => self.search(cx.node, steps, false),
            Expr::Path(Start::Root, steps) => self.search(Node::new(0), steps, false),
            Expr::Union(parts) => parts.iter().filter_map(|part| self.first(part, cx)).min(),
            _ => self.nodes(expr, cx).first().copied(),
        }
    }

    #[inline]
    pub(super) fn boolean(&self, expr: &'a Expr, cx: Context) -> bool {
        match expr {
            Expr::Attribute(test) => self.has_attribute(test, cx.node),
            _ => self.other_boolean(expr, cx),
        }
    }

    fn other_boolean(&self, expr: &'a Expr, cx: Context) -> bool {
        match expr {
            Expr::Or(all) | Expr::Union(all) => all.iter().any(|one| self.boolean(one, cx)),
            Expr::And(all) => all.iter().all(|one| self.boolean(one, cx)),
            Expr::Not(inner) => !self.boolean(inner, cx),
            Expr::Compare(comparison, sides) => self.compare(*comparison, sides, cx),
            Expr::OwnValue(test) => test.accepts(&self.view.string(cx.node)),
            Expr::Scope => {
                self.has_read_origin.set(true);
                cx.node == self.origin
            }
            Expr::Nth { step, a, b } => {
                let enough = if *a > 0 { i64::MAX } else { (*b).max(0) };
                let offset = self.count(step, cx.node, enough as usize) as i64 + 1 - b;
                offset == 0 || *a != 0 && offset % a == 0 && offset / a > 0
            }
            Expr::Path(Start::Context, steps) => self.search(cx.node, steps, true).is_some(),
            _ => self.value(expr, cx).is_true(),
        }
    }

    #[inline(always)]
    fn has_attribute(&self, test: &AttributeTest, node: Node) -> bool {
        let doc = self.view.doc;
        let may_hold = |clue: &Finder| doc.attrs(node.id()).may_contain(clue.needle());
        doc.is_element(node)
            && test.clue.as_deref().is_none_or(may_hold)
            && self.read_attribute(test, node)
    }

    #[inline(never)]
    fn read_attribute(&self, test: &AttributeTest, node: Node) -> bool {
        let attr = self.view.attr(node.id(), &test.name);
        attr.is_some_and(|attr| !test.needs_value() || test.accepts(&self.view.value(&attr)))
    }

    pub(super) fn string(&self, expr: &'a Expr, cx: Context) -> Cow<'a, str> {
        if expr.kind() != Type::Nodes {
            return self.to_text(self.value(expr, cx));
        }
        let first = self.first(expr, cx);
        first.map(|node| self.view.string(node)).unwrap_or_default()
    }

    pub(super) fn number(&self, expr: &'a Expr, cx: Context) -> f64 {
        match expr.kind() {
            Type::Nodes => number::parse(&self.string(expr, cx)),
            _ => self.value(expr, cx).as_number(),
        }
    }

    pub(super) fn to_text(&self, value: Value<'a>) -> Cow<'a, str> {
        let text = match value {
            Value::Nodes(nodes) => nodes.first().map(|&node| self.view.string(node)),
            Value::Matches(matches) => matches.into_iter().next().map(Cow::Owned),
            Value::Text(text) => Some(text),
            Value::Number(number) => Some(number::to_xpath(number).into()),
            Value::Boolean(truth) => Some(if truth { "true" } else { "false" }.into()),
        };
        text.unwrap_or_default()
    }

    /// Applies predicates to nodes that are in the order that positions count in.
    pub(super) fn rank(&self, mut nodes: Vec<Node>, predicates: &'a [Expr]) -> Vec<Node> {
        for predicate in predicates {
            let (mut position, size) = (0, nodes.len());
            nodes.retain(|&node| {
                position += 1;
                let cx = Context {
                    node,
                    position,
                    size,
                };
                self.holds(predicate, cx)
            });
        }
        nodes
    }

    #[inline]
    pub(super) fn holds(&self, predicate: &'a Expr, cx: Context) -> bool {
        if !matches!(predicate.kind(), Type::Number | Type::Unknown) {
            return self.boolean(predicate, cx);
        }
        match self.value(predicate, cx) {
            Value::Number(number) => number == cx.position as f64,
            value => value.is_true(),
        }
    }

    fn compare(&self, comparison: Comparison, [left, right]: &'a [Expr; 2], cx: Context) -> bool {
        let quick = |comparison, one, many| match comparison {
            Comparison::Equal => self.join(one, many, cx),
            _ => self.compare_with_extreme(comparison, one, many, cx),
        };
        if !matches!(right, Expr::Literal(_))
            && let Some(holds) =
                quick(comparison, left, right).or_else(|| quick(comparison.mirrored(), right, left))
        {
            return holds;
        }
        let (comparison, left, right) = match right.kind() {
            Type::Nodes => (comparison.mirrored(), right, left),
            _ => (comparison, left, right),
        };
        let right = self.value(right, cx);
        match right {
            Value::Nodes(_) | Value::Matches(_) => {}
            Value::Boolean(_) if left.kind() == Type::Nodes => {
                return comparison.of_values(&Value::Boolean(self.boolean(left, cx)), &right);
            }
            _ if left.kind() == Type::Nodes => {
                let holds =
                    |node| comparison.of_values(&Value::Text(self.view.string(node)), &right);
                return self.any_node(left, cx, holds);
            }
            _ => {}
        }
        let left = self.value(left, cx);
        match (self.strings(&left), self.strings(&right)) {
            (Some(left), Some(right)) => comparison.of_lists(&left, &right),
            (Some(list), None) => comparison.of_list(list, &right),
            (None, Some(list)) => comparison.mirrored().of_list(list, &left),
            (None, None) => comparison.of_values(&left, &right),
        }
    }

    fn any_node(&self, expr: &'a Expr, cx: Context, holds: impl Fn(Node) -> bool) -> bool {
        match expr {
            Expr::Path(Start::Context, steps) if steps.is_empty() => holds(cx.node),
            Expr::Path(Start::Context, steps) if steps.len() == 1 => {
                let mut found = false;
                self.select(&steps[0], cx.node, &mut |node| {
                    found = holds(node);
                    if found { STOP } else { ALL }
                });
                found
            }
            _ => self.nodes(expr, cx).iter().any(|&node| holds(node)),
        }
    }

    /// The string of each member, if the value has members.
    pub(super) fn strings<'v>(&self, value: &'v Value<'a>) -> Option<Vec<Cow<'v, str>>> {
        match value {
            Value::Nodes(nodes) => Some(nodes.iter().map(|&node| self.view.string(node)).collect()),
            Value::Matches(matches) => Some(matches.iter().map(Cow::from).collect()),
            _ => None,
        }
    }
}

impl Value<'_> {
    fn is_true(&self) -> bool {
        match self {
            Self::Nodes(nodes) => !nodes.is_empty(),
            Self::Matches(matches) => !matches.is_empty(),
            Self::Text(text) => !text.is_empty(),
            Self::Number(number) => *number != 0.0 && !number.is_nan(),
            Self::Boolean(truth) => *truth,
        }
    }

    fn as_number(&self) -> f64 {
        match self {
            Self::Text(text) => number::parse(text),
            Self::Matches(matches) => matches.first().map_or(f64::NAN, |text| number::parse(text)),
            Self::Number(number) => *number,
            Self::Boolean(truth) => f64::from(*truth),
            Self::Nodes(_) => unreachable!("nodes become strings before they become numbers"),
        }
    }
}

impl Comparison {
    fn mirrored(self) -> Self {
        match self {
            Self::Less => Self::Greater,
            Self::LessOrEqual => Self::GreaterOrEqual,
            Self::Greater => Self::Less,
            Self::GreaterOrEqual => Self::LessOrEqual,
            _ => self,
        }
    }

    pub(super) fn of_values(self, left: &Value, right: &Value) -> bool {
        let equal = || match (left, right) {
            (Value::Text(left), Value::Text(right)) => left == right,
            (Value::Boolean(_), _) | (_, Value::Boolean(_)) => left.is_true() == right.is_true(),
            _ => left.as_number() == right.as_number(),
        };
        match self {
            Self::Equal => equal(),
            Self::Unequal => !equal(),
            Self::Less => left.as_number() < right.as_number(),
            Self::LessOrEqual => left.as_number() <= right.as_number(),
            Self::Greater => left.as_number() > right.as_number(),
            Self::GreaterOrEqual => left.as_number() >= right.as_number(),
        }
    }

    pub(super) fn of_list(self, left: Vec<Cow<str>>, right: &Value) -> bool {
        match right {
            Value::Boolean(_) => self.of_values(&Value::Boolean(!left.is_empty()), right),
            _ => (left.into_iter()).any(|text| self.of_values(&Value::Text(text), right)),
        }
    }

    /// Whether the comparison holds for some pair, without trying every pair.
    fn of_lists(self, left: &[Cow<str>], right: &[Cow<str>]) -> bool {
        // `f64::min` and `max` pass over NaN.
        let extreme = |list: &[Cow<str>], pick: fn(f64, f64) -> f64| {
            Value::Number(
                list.iter()
                    .map(|text| number::parse(text))
                    .fold(f64::NAN, pick),
            )
        };
        match self {
            _ if left.is_empty() || right.is_empty() => false,
            Self::Equal if left.len() == 1 => right.contains(&left[0]),
            Self::Equal if right.len() == 1 => left.contains(&right[0]),
            Self::Equal => {
                let left: HashSet<_> = left.iter().collect();
                right.iter().any(|text| left.contains(text))
            }
            Self::Unequal => left.iter().chain(right).any(|text| *text != left[0]),
            Self::Less | Self::LessOrEqual => {
                self.of_values(&extreme(left, f64::min), &extreme(right, f64::max))
            }
            _ => self.of_values(&extreme(left, f64::max), &extreme(right, f64::min)),
        }
    }
}
