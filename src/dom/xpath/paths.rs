//! Follows location paths: positions within a step, a step from many nodes, and first matches.

use foldhash::HashSet;

use super::axes::{ALL, STOP, Visit, give};
use super::eval::{Context, Evaluator, Value};
use super::plan::{Axis, Comparison, Expr, Function, Operator, Step};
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
        // Up to the first `last()`, a node is judged as it is found, and the walk can end early.
        let needs_all = |predicate: &Expr| predicate.calls(Function::Last);
        let split = step.ranked.iter().position(needs_all);
        let (early, late) = step.ranked.split_at(split.unwrap_or(step.ranked.len()));
        let mut waiting = Vec::new();
        if let Some(tail) = self.reach_back(&step.ranked[0], from)
            && let Some(listed) = self.listed(step, from)
        {
            match step.axis.is_reverse() {
                true => waiting.extend(listed.take(tail)),
                false => waiting.extend(listed.rev().take(tail)),
            }
            waiting.reverse();
        } else {
            let start = |predicate| (predicate, 0, self.reach(predicate, from));
            let mut ranks: Vec<_> = early.iter().map(start).collect();
            self.walk(step, from, &mut |node| {
                let mut bound = ALL;
                let passes = ranks.iter_mut().all(|(predicate, position, reach)| {
                    *position += 1;
                    if position >= reach {
                        bound = STOP;
                    }
                    let cx = Context {
                        position: *position,
                        ..Context::at(node)
                    };
                    self.holds(predicate, cx)
                });
                if passes && late.is_empty() {
                    return bound.min(visit(node));
                }
                waiting.extend(passes.then_some(node));
                bound
            });
        }
        give(self.rank(waiting, late).into_iter(), visit);
    }

    /// The last position at which a predicate can hold.
    fn reach(&self, predicate: &'a Expr, from: Node) -> usize {
        use Comparison::{Equal, Less, LessOrEqual};
        let limit = match predicate {
            Expr::And(all) => {
                let comparisons = all.iter().filter(|one| matches!(one, Expr::Compare(..)));
                let reaches = comparisons.map(|one| self.reach(one, from));
                return reaches.min().unwrap_or(usize::MAX);
            }
            Expr::Compare(Equal | Less | LessOrEqual, sides) => match &**sides {
                [Expr::Call(Function::Position, _), limit] => limit,
                _ => return usize::MAX,
            },
            limit => limit,
        };
        self.fixed(limit, from).unwrap_or(usize::MAX)
    }

    /// How many of the last nodes a predicate can hold at, if it counts from the end alone, so
    /// that the nodes before those make no difference: `last() - 1`, `position() > last() - 3`.
    fn reach_back(&self, predicate: &'a Expr, from: Node) -> Option<usize> {
        use Comparison::{Equal, Greater, GreaterOrEqual};
        let limit = match predicate {
            Expr::Compare(Equal | Greater | GreaterOrEqual, sides)
                if let [Expr::Call(Function::Position, _), limit] = &**sides =>
            {
                limit
            }
            limit => limit,
        };
        match limit {
            Expr::Call(Function::Last, _) => Some(1),
            Expr::Arithmetic(first, rest)
                if let Expr::Call(Function::Last, _) = **first
                    && let [(Operator::Subtract, back)] = &rest[..] =>
            {
                self.fixed(back, from)?.checked_add(1)
            }
            _ => None,
        }
    }

    /// The whole part of a number that is the same at every node.
    fn fixed(&self, expr: &'a Expr, from: Node) -> Option<usize> {
        if let Expr::Number(_) | Expr::Variable(_) = expr
            && let Value::Number(number) = self.value(expr, Context::at(from))
        {
            return Some(number as usize);
        }
        None
    }

    /// How many nodes a step selects. Any answer of `enough` or more means "at least `enough`".
    pub(super) fn count(&self, step: &'a Step, from: Node, enough: usize) -> usize {
        if step.ranked.is_empty()
            && let Some((list, range)) = self.indexed(step, from)
        {
            let (part, doc) = (&list[range], self.view.doc);
            if step.axis != Axis::Preceding {
                return part.len();
            }
            let up = |&id: &_| (id != 0).then(|| doc.parent(id));
            let ancestors = std::iter::successors(Some(from.id()), up);
            return part.len()
                - ancestors
                    .filter(|id| part.binary_search(id).is_ok())
                    .count();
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
        let first_of_all = |start: &[Node], steps| self.follow(start, steps).first().copied();
        let nesting = self.nesting.get();
        if nesting == MAX_NESTING {
            return first_of_all(&[from], steps);
        }
        let back = steps
            .iter()
            .rposition(|step| !any && step.axis.is_reverse());
        // An index gives the nodes of a step back in document order, as if it went forwards.
        let listed = (back == Some(0) && step.ranked.is_empty()).then(|| self.listed(step, from));
        let listed = listed.flatten();
        if let (Some(back), None) = (back, &listed) {
            let (before, after) = steps.split_at(back.max(1));
            return match &self.follow(&[from], before)[..] {
                &[only] => self.search(only, after, any),
                many => first_of_all(many, after),
            };
        }
        self.nesting.set(nesting + 1);
        let (mut best, mut tried, mut others) = (None, 0_usize, Vec::new());
        let try_others = |others: &mut Vec<Node>| {
            put_in_order(others);
            first_of_all(&std::mem::take(others), rest)
        };
        let visit = &mut |node| {
            tried += 1;
            if tried == 1 {
                best = self.search(node, rest, any);
            } else {
                others.push(node);
                // In a query for each row, a first row that is a heading must not cost them all.
                if best.is_none() && tried.is_power_of_two() && self.indexes.is_spent() {
                    best = try_others(&mut others);
                }
            }
            match best {
                None => ALL,
                Some(_) if any || rest.is_empty() => STOP,
                Some(best) => best.id() + 1,
            }
        };
        match listed {
            Some(listed) => give(listed, visit),
            None => self.select(step, from, visit),
        }
        self.nesting.set(nesting);
        if others.is_empty() {
            return best;
        }
        best.into_iter().chain(try_others(&mut others)).min()
    }
}

fn put_in_order(nodes: &mut Vec<Node>) {
    if !nodes.is_sorted_by(|a, b| a < b) {
        nodes.sort_unstable();
        nodes.dedup();
    }
}
