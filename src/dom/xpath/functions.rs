//! XPath's function library, with parsel's `has-class` and EXSLT's `re:` and `set:` functions.

use std::borrow::Cow;
use std::collections::hash_map::Entry;

use foldhash::{HashMap, HashSet};

use super::eval::{Context, Evaluator, Value};
use super::number::{self, is_space};
use super::plan::{Expr, Function, RegexFunction, Start, Type};
use crate::dom::error::QueryError;
use crate::dom::pattern::Pattern;
use crate::dom::view::Node;

impl<'a> Evaluator<'a> {
    pub(super) fn call(&self, function: Function, args: &'a [Expr], cx: Context) -> Value<'a> {
        use Function::*;
        let string = |index: usize| self.string(&args[index], cx);
        let number = |index: usize| self.number(&args[index], cx);
        let nodes = |index: usize| self.nodes(&args[index], cx);
        let name = || {
            let first = self.first(&args[0], cx);
            first.map(|node| self.view.name(node)).unwrap_or_default()
        };
        match function {
            True | False => Value::Boolean(function == True),
            Boolean => Value::Boolean(self.boolean(&args[0], cx)),
            Contains => Value::Boolean(self.contains(&args[0], &args[1], cx)),
            StartsWith => Value::Boolean(string(0).starts_with(&*string(1))),
            Lang => Value::Boolean(self.has_language(cx.node, &string(0))),
            HasClass => Value::Boolean(self.view.attribute(cx.node, "class").is_some_and(|all| {
                let all = format!(" {} ", normalize_space(all));
                (0..args.len()).all(|index| all.contains(&format!(" {} ", string(index))))
            })),
            HasSameNode => Value::Boolean(!self.node_function(Intersection, args, cx).is_empty()),

            Position => Value::Number(cx.position as f64),
            Last => Value::Number(cx.size as f64),
            Count => Value::Number(self.size(&args[0], cx) as f64),
            Number => Value::Number(number(0)),
            Ceiling => Value::Number(number(0).ceil()),
            Floor => Value::Number(number(0).floor()),
            Round => Value::Number(number::round(number(0))),
            StringLength => Value::Number(string(0).chars().count() as f64),
            Sum => {
                let add = |sum, &node| sum + number::parse(&self.view.string(node));
                Value::Number(nodes(0).iter().fold(0.0, add))
            }

            String => Value::Text(string(0)),
            Name => Value::Text(name().qualified()),
            LocalName => Value::Text(name().local),
            NamespaceUri => Value::Text(name().uri.into()),
            Concat => Value::Text(Cow::Owned((0..args.len()).map(string).collect())),
            NormalizeSpace => Value::Text(normalize_space(string(0))),
            Translate => Value::Text(translate(&string(0), &string(1), &string(2)).into()),
            SubstringBefore | SubstringAfter => {
                let text = string(0);
                let (before, after) = text.split_once(&*string(1)).unwrap_or_default();
                let part = if function == SubstringBefore {
                    before
                } else {
                    after
                };
                Value::Text(part.to_owned().into())
            }
            Substring => {
                let start = number::round(number(1));
                let end = match args.len() {
                    3 => start + number::round(number(2)),
                    _ => f64::INFINITY,
                };
                let text = string(0);
                let inside = |&(_, position): &(char, u32)| (start..end).contains(&position.into());
                Value::Text(
                    text.chars()
                        .zip(1..)
                        .filter(inside)
                        .map(|(c, _)| c)
                        .collect(),
                )
            }

            Id | Difference | Distinct | Intersection | Leading | Trailing => {
                Value::Nodes(self.node_function(function, args, cx).into())
            }
        }
    }

    fn size(&self, expr: &'a Expr, cx: Context) -> usize {
        match expr {
            Expr::Path(Start::Context, steps) if let Some((last, before)) = steps.split_last() => {
                if before.is_empty() {
                    return self.count(last, cx.node, usize::MAX);
                }
                match &self.follow(&[cx.node], before)[..] {
                    &[only] => self.count(last, only, usize::MAX),
                    many => self.follow(many, std::slice::from_ref(last)).len(),
                }
            }
            _ if expr.kind() == Type::Nodes => self.nodes(expr, cx).len(),
            _ => self
                .strings(&self.value(expr, cx))
                .map_or(0, |all| all.len()),
        }
    }

    pub(super) fn node_function(
        &self,
        function: Function,
        args: &'a [Expr],
        cx: Context,
    ) -> Vec<Node> {
        if function == Function::Id {
            return self.by_id(self.value(&args[0], cx));
        }
        let mut nodes = self.nodes(&args[0], cx).into_owned();
        let others = args
            .get(1)
            .map(|arg| self.nodes(arg, cx))
            .unwrap_or_default();
        match (function, others.first()) {
            (Function::Distinct, _) => {
                let mut seen = HashSet::default();
                nodes.retain(|&node| seen.insert(self.view.string(node)));
            }
            (Function::Difference, _) => nodes.retain(|node| others.binary_search(node).is_err()),
            (Function::Intersection, _) => nodes.retain(|node| others.binary_search(node).is_ok()),
            (_, None) => {}
            (_, Some(pivot)) => match nodes.binary_search(pivot) {
                Ok(at) if function == Function::Leading => nodes.truncate(at),
                Ok(at) => _ = nodes.drain(..=at),
                Err(_) => nodes.clear(),
            },
        }
        nodes
    }

    fn by_id(&self, value: Value<'a>) -> Vec<Node> {
        let lists = match self.strings(&value) {
            Some(all) => all.join(" ").into(),
            None => self.to_text(value),
        };
        let mut wanted: Vec<&str> = lists.split_ascii_whitespace().collect();
        wanted.sort_unstable();
        wanted.dedup();
        let view = &self.view;
        let name = if view.doc.is_xml() { "xml:id" } else { "id" };
        // One search would read as many attributes as making the index does.
        let keys = view.keys_at_once(name);
        let find = |key: &str| {
            let ids = keys.clone().find(key, 0..view.doc.len());
            let mut nodes = ids.filter(|&id| view.sees(id)).map(Node::new);
            nodes.find(|&node| view.attribute(node, name).is_some_and(|id| id == key))
        };
        let mut found: Vec<_> = wanted.into_iter().filter_map(find).collect();
        found.sort_unstable();
        found
    }

    fn has_language(&self, node: Node, wanted: &str) -> bool {
        let doc = self.view.doc;
        let name = if doc.is_xml() { "xml:lang" } else { "lang" };
        let mut outwards =
            std::iter::successors(Some(node.id()), |&id| (id != 0).then(|| doc.parent(id)));
        let language = outwards.find_map(|id| self.view.attribute(Node::new(id), name));
        language.is_some_and(|language| {
            language
                .split_at_checked(wanted.len())
                .is_some_and(|(head, rest)| {
                    head.eq_ignore_ascii_case(wanted) && (rest.is_empty() || rest.starts_with('-'))
                })
        })
    }

    pub(super) fn regex(
        &self,
        function: RegexFunction,
        args: &'a [Expr],
        compiled: Option<&Pattern>,
        cx: Context,
    ) -> Value<'a> {
        if self.error.get().is_some() {
            return Value::Boolean(false);
        }
        let string = |index: usize| args.get(index).map(|arg| self.string(arg, cx));
        let [text, source, flags, replacement] =
            [0, 1, 2, 3].map(|i| string(i).unwrap_or_default());
        let global = flags.contains('g');
        let run = |pattern: &Pattern| -> Result<Value<'a>, QueryError> {
            Ok(match function {
                RegexFunction::Test => Value::Boolean(pattern.is_match(&text)?),
                RegexFunction::Match => Value::Matches(pattern.exslt_match(&text, global)?),
                RegexFunction::Replace => {
                    Value::Text(pattern.replace(&text, &replacement, global)?.into())
                }
            })
        };
        let result = compiled.map(run).unwrap_or_else(|| {
            const MAX_KEPT: usize = 64;
            let mut patterns = self.patterns.get_or_init(Default::default).borrow_mut();
            if patterns.len() == MAX_KEPT {
                patterns.clear();
            }
            match patterns.entry((source.to_string(), flags.to_string())) {
                Entry::Occupied(known) => run(known.get()),
                Entry::Vacant(new) => run(new.insert(Pattern::with_flags(&source, &flags)?)),
            }
        });
        result.unwrap_or_else(|error| {
            _ = self.error.set(error);
            Value::Boolean(false)
        })
    }
}

fn normalize_space(text: Cow<str>) -> Cow<str> {
    // Most labels need no change, and so no copy.
    let next = |last: u8, byte: u8| (byte > b' ' || byte == b' ' && last != b' ').then_some(byte);
    if (text.bytes().try_fold(b' ', next)).is_some_and(|last| last != b' ') {
        return text;
    }
    let mut out = String::with_capacity(text.len());
    for word in text.split(is_space).filter(|word| !word.is_empty()) {
        out.extend([if out.is_empty() { "" } else { " " }, word]);
    }
    out.into()
}

fn translate(text: &str, from: &str, to: &str) -> String {
    let mut table = HashMap::default();
    let mut to = to.chars();
    for c in from.chars() {
        table.entry(c).or_insert(to.next());
    }
    let replace = |c| table.get(&c).copied().unwrap_or(Some(c));
    text.chars().filter_map(replace).collect()
}
