//! Follows location paths: positions within a step, a step from many nodes, and first matches.

use foldhash::HashSet;

use super::axes::{ALL, STOP, Visit};
use super::eval::{Context, Evaluator, Value};
use super::plan::{Axis, Comparison, Expr, Function, Step};
use crate::dom::view::Node;

impl<'a> Evaluator<'a> {
    /// Visits, in the axis's order, the nodes that the whole step selects.
    #[inline]
    pub(super) fn select(&self, step: &'a Step, from: Node, visit: Visit) {
        match step.ranked.is_empty() {
            true => self.walk(step, from, visit),
            false => self.select_ranked(step, from, visit),
        }
    }

    fn select_ranked(&self, step: &'a Step, from: Node, visit: Visit) {
        let mut candidates = Vec::new();
        if let Expr::Call(Function::Last, _) = step.ranked[0]
            && step.axis != Axis::Preceding
            && let Some((list, range)) = self.indexed(step, from)
        {
            let last = match step.axis.is_reverse() {
                true => list[range].first(),
                false => list[range].last(),
            };
            candidates.extend(last.map(|&id| Node::new(id)));
        } else {
            let reach = self.reach(&step.ranked[0], from);
            self.walk(step, from, &mut |node| {
                candidates.push(node);
                if candidates.len() < reach { ALL } else { STOP }
            });
        }
        let selected = self.rank(candidates, &step.ranked);
        _ = selected.into_iter().all(|node| visit(node) != STOP);
    }

    /// The last position at which a predicate can hold.
    fn reach(&self, predicate: &'a Expr, from: Node) -> usize {
        use Comparison::{Equal, Less, LessOrEqual};
        let limit = match predicate {
            Expr::Compare(Equal | Less | LessOrEqual, sides) => match &**sides {
                [Expr::Call(Function::Position, _), limit] => limit,
                _ => return usize::MAX,
            },
            limit => limit,
        };
        if let Expr::Number(_) | Expr::Variable(_) = limit
            && let Value::Number(limit) = self.value(limit, Context::at(from))
        {
            return limit as usize;
        }
        usize::MAX
    }

    /// How many nodes a step selects. Any answer of `enough` or more means "at least `enough`".
    pub(super) fn count(&self, step: &'a Step, from: Node, enough: usize) -> usize {
        if step.ranked.is_empty()
            && step.axis != Axis::Preceding
            && let Some((_, range)) = self.indexed(step, from)
        {
            return range.len();
        }
        let mut count = 0;
        self.select(step, from, &mut |_| {
            count += 1;
            if count < enough { ALL } else { STOP }
        });
        count
    }

    /// The nodes that `steps` lead to from any of `start`.
    pub(super) fn follow(&self, start: &[Node], steps: &'a [Step]) -> Vec<Node> {
        let Some((first, rest)) = steps.split_first() else {
            return start.to_vec();
        };
        let first = self.step(start, first);
        rest.iter()
            .fold(first, |nodes, step| self.step(&nodes, step))
    }

    /// Takes one step from many nodes, passing over those whose share another one covers.
    fn step(&self, start: &[Node], step: &'a Step) -> Vec<Node> {
        let doc = self.view.doc;
        let mut found = Vec::new();
        let mut tidy_at = 2 * doc.len() as usize;
        // Adds what the step selects from `from`, until it goes back past `floor`.
        let mut take = |from: Node, floor: Node| {
            self.select(step, from, &mut |node| {
                if node < floor {
                    return STOP;
                }
                found.push(node);
                ALL
            });
            if found.len() > tidy_at {
                put_in_order(&mut found);
                tidy_at = tidy_at.max(2 * found.len());
            }
        };
        let mut floor = Node::new(0);
        let all = start.iter().copied();
        match step.axis {
            // The last step of nearly every query for links.
            Axis::Attribute if let Some(name) = step.plain_name() => {
                let elements = all.filter(|&from| doc.is_element(from)).map(Node::id);
                let attr = |id| Some(Node::attribute(id, &self.view.attr(id, name)?));
                found.reserve(start.len());
                found.extend(elements.filter_map(attr));
            }
            _ if start.len() < 2 || !step.ranked.is_empty() => {
                all.for_each(|from| take(from, floor))
            }
            Axis::Descendant | Axis::DescendantOrSelf => {
                let mut covered = 0;
                for from in all {
                    if !from.is_whole() {
                        take(from, floor);
                    } else if from.id() >= covered {
                        covered = doc.end(from.id());
                        take(from, floor);
                    }
                }
            }
            // An ancestor that comes before the previous node is that node's ancestor too.
            Axis::Ancestor | Axis::AncestorOrSelf => {
                all.for_each(|from| take(from, std::mem::replace(&mut floor, from)));
            }
            Axis::FollowingSibling | Axis::PrecedingSibling => {
                let mut parents = HashSet::default();
                let mut once = |from: Node| {
                    if from.is_whole() && from.id() != 0 && parents.insert(doc.parent(from.id())) {
                        take(from, floor);
                    }
                };
                match step.axis.is_reverse() {
                    true => all.rev().for_each(once),
                    false => all.for_each(&mut once),
                }
            }
            Axis::Following => {
                let end = |from: &Node| match from.is_whole() {
                    true => doc.end(from.id()),
                    false => from.id() + 1,
                };
                all.min_by_key(end)
                    .into_iter()
                    .for_each(|from| take(from, floor));
            }
            Axis::Preceding => take(start[start.len() - 1], floor),
            _ => all.for_each(|from| take(from, floor)),
        }
        put_in_order(&mut found);
        found
    }

    /// The first node that `steps` lead to or, with `any`, whichever is found soonest.
    ///
    /// The rest of the path is tried from the step's first node alone, which nearly always
    /// succeeds. On forward axes only the step's nodes before that result could better it.
    pub(super) fn search(&self, from: Node, steps: &'a [Step], any: bool) -> Option<Node> {
        const MAX_NESTING: u32 = 12;
        let Some((step, rest)) = steps.split_first() else {
            return Some(from);
        };
        let nesting = self.nesting.get();
        if nesting == MAX_NESTING || !any && steps.iter().any(|step| step.axis.is_reverse()) {
            return self.follow(&[from], steps).first().copied();
        }
        self.nesting.set(nesting + 1);
        let (mut best, mut tried, mut others) = (None, false, Vec::new());
        self.select(step, from, &mut |node| {
            if std::mem::replace(&mut tried, true) {
                others.push(node);
            } else {
                best = self.search(node, rest, any);
            }
            match best {
                None => ALL,
                Some(_) if any || rest.is_empty() => STOP,
                Some(best) => best.id() + 1,
            }
        });
        self.nesting.set(nesting);
        if others.is_empty() {
            return best;
        }
        put_in_order(&mut others);
        let other = self.follow(&others, rest).first().copied();
        best.into_iter().chain(other).min()
    }
}

fn put_in_order(nodes: &mut Vec<Node>) {
    if !nodes.is_sorted_by(|a, b| a < b) {
        nodes.sort_unstable();
        nodes.dedup();
    }
}
