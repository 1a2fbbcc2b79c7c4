//! Tests that read much of the page, and the same part of it for many context nodes:
//! `contains(.., 'x')`, and `. < //td`, `. < ../td` or `. < preceding-sibling::td`, which is how
//! XPath finds a maximum.

use super::axes::{ALL, STOP};
use super::eval::{Context, Evaluator, Value};
use super::number;
use super::plan::{Axis, Comparison, Expr, Start, Step, Type};
use crate::dom::view::Node;

/// Below a node with fewer descendants than this, the work is cheaper than remembering it.
const FEW: u32 = 32;

impl<'a> Evaluator<'a> {
    /// What `work` makes of the nodes of `expr`, if other context nodes are likely to have the same.
    fn shared(&self, expr: &'a Expr, cx: Context, work: impl FnOnce() -> f64) -> Option<f64> {
        let anchor = match expr {
            Expr::Once(..) => Node::new(0),
            Expr::Path(Start::Context, steps) if steps.first()?.axis == Axis::Parent => {
                let ups = steps.iter().take_while(|step| step.axis == Axis::Parent);
                *self.follow(&[cx.node], &steps[..ups.count()]).first()?
            }
            _ => return None,
        };
        if self.view.doc.end(anchor.id()) - anchor.id() < FEW {
            return None;
        }
        let key = (std::ptr::from_ref(expr).addr(), anchor);
        let answers = self.answers.get_or_init(Default::default);
        let known = answers.borrow().get(&key).copied();
        let answer = known.unwrap_or_else(work);
        answers.borrow_mut().insert(key, answer);
        Some(answer)
    }

    /// Folds the nodes of a path that starts along an axis whose far end all its nodes share. Each
    /// node on it keeps the result from there to that end, so that none is read twice.
    fn fold_along(
        &self,
        steps: &'a [Step],
        from: Node,
        fold: impl Fn(f64, &[Node]) -> f64,
    ) -> Option<f64> {
        use Axis::{Following, FollowingSibling, PrecedingSibling};
        let (first, rest) = steps.split_first().filter(|_| self.indexes.is_spent())?;
        let is_along = matches!(first.axis, Following | FollowingSibling | PrecedingSibling);
        if !is_along || !first.ranked.is_empty() || !rest.iter().all(Step::goes_down) {
            return None;
        }
        let answers = self.answers.get_or_init(Default::default);
        let key = |node| (steps.as_ptr().addr(), node);
        let (mut unread, mut known) = (Vec::new(), None);
        self.walk(first, from, &mut |node| {
            known = answers.borrow().get(&key(node)).copied();
            unread.extend(known.is_none().then_some(node));
            if known.is_none() { ALL } else { STOP }
        });
        let mut result = known.unwrap_or(f64::NAN);
        for node in unread.into_iter().rev() {
            result = fold(result, &self.follow(&[node], rest));
            answers.borrow_mut().insert(key(node), result);
        }
        Some(result)
    }

    pub(super) fn contains(&self, text: &'a Expr, part: &'a Expr, cx: Context) -> bool {
        let work = || self.string(text, cx).contains(&*self.string(part, cx));
        let is_fixed = matches!(part, Expr::Literal(_) | Expr::Variable(_));
        let shared = is_fixed.then(|| self.shared(text, cx, || work().into()));
        shared.flatten().map_or_else(work, |answer| answer != 0.0)
    }

    /// For `<`, `>` and their like, only the greatest or the least of `many` matters.
    pub(super) fn compare_with_extreme(
        &self,
        comparison: Comparison,
        one: &'a Expr,
        many: &'a Expr,
        cx: Context,
    ) -> Option<bool> {
        // Both pass over NaN.
        let pick = match comparison {
            Comparison::Less | Comparison::LessOrEqual => f64::max,
            Comparison::Greater | Comparison::GreaterOrEqual => f64::min,
            Comparison::Equal | Comparison::Unequal => return None,
        };
        if matches!(one.kind(), Type::Boolean | Type::Unknown) {
            return None;
        }
        let fold = |start: f64, nodes: &[Node]| {
            let number = |&node: &Node| number::parse(&self.view.string(node));
            nodes.iter().map(number).fold(start, pick)
        };
        let extreme = Value::Number(match many {
            // Against a single value, the plain search can stop at the first node that will do.
            Expr::Path(Start::Context, steps)
                if one.kind() == Type::Nodes
                    && let Some(extreme) = self.fold_along(steps, cx.node, fold) =>
            {
                extreme
            }
            _ => self.shared(many, cx, || fold(f64::NAN, &self.nodes(many, cx)))?,
        });
        let one = self.value(one, cx);
        Some(match self.strings(&one) {
            Some(list) => comparison.of_list(list, &extreme),
            None => comparison.of_values(&one, &extreme),
        })
    }
}
