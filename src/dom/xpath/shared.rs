//! Tests that read much of the page, and the same part of it for many context nodes:
//! `contains(.., 'x')`, and `. < //td` or `. < ../td`, which is how XPath finds a maximum.

use super::eval::{Context, Evaluator, Value};
use super::number;
use super::plan::{Axis, Comparison, Expr, Start, Type};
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
        let extreme = Value::Number(self.shared(many, cx, || {
            let number = |&node: &Node| number::parse(&self.view.string(node));
            self.nodes(many, cx).iter().map(number).fold(f64::NAN, pick)
        })?);
        let one = self.value(one, cx);
        Some(match self.strings(&one) {
            Some(list) => comparison.of_list(list, &extreme),
            None => comparison.of_values(&one, &extreme),
        })
    }
}
