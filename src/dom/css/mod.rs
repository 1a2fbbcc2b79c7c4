//! Compiles CSS into the plan that XPath uses, as parsel translates it.
//!
//! The `selectors` crate parses but does not match. Its matcher goes from right to left over the
//! whole document, while parsel keeps a nested query inside its context node; and it walks the
//! siblings or the subtree again for every candidate, which a plan does once.

mod grammar;

use selectors::attr::{
    AttrSelectorOperator, NamespaceConstraint, ParsedAttrSelectorOperation, ParsedCaseSensitivity,
};
use selectors::parser::{Combinator, Component, NthSelectorData, NthType, Selector};

use super::xpath::{self, plan::*};
use grammar::{Parsel, PseudoClass, PseudoElement};

type Lowered<T> = Result<T, String>;

pub fn parse(source: &str) -> Result<Plan, (usize, String)> {
    let list = grammar::parse(source)?;
    let mut needs = Needs::default();
    let paths = list
        .slice()
        .iter()
        .map(|selector| path(selector, &mut needs));
    let paths: Vec<Expr> = paths.collect::<Lowered<_>>().map_err(|cause| (0, cause))?;
    let expr = <[Expr; 1]>::try_from(paths).map_or_else(Expr::Union, |[only]| only);
    Ok(Plan { expr, needs })
}

/// The simple selectors between two combinators, and the combinator on their left.
struct Compound<'s> {
    after: Option<Combinator>,
    parts: &'s [Component<Parsel>],
}

/// A selector's compounds, from left to right.
fn compounds(selector: &Selector<Parsel>) -> Vec<Compound<'_>> {
    let all = selector.iter_raw_match_order().as_slice();
    let mut combinators = all.iter().filter_map(Component::as_combinator);
    let compound = |parts| Compound {
        after: combinators.next(),
        parts,
    };
    let mut list: Vec<_> = all.split(Component::is_combinator).map(compound).collect();
    list.reverse();
    list
}

/// The nodes that a selector finds from the context node.
fn path(selector: &Selector<Parsel>, needs: &mut Needs) -> Lowered<Expr> {
    let mut steps: Vec<Step> = Vec::new();
    for Compound { after, parts } in compounds(selector) {
        match parts {
            [Component::RelativeSelectorAnchor] => {}
            [.., Component::PseudoElement(pseudo)] => add_pseudo_element(&mut steps, pseudo),
            _ => {
                let axis = match after {
                    None if parts.iter().any(|part| matches!(part, Component::Scope)) => {
                        Axis::Itself
                    }
                    None => Axis::DescendantOrSelf,
                    Some(Combinator::Child) => Axis::Child,
                    Some(Combinator::LaterSibling) => Axis::FollowingSibling,
                    Some(Combinator::NextSibling) => {
                        steps.push(neighbour(Axis::FollowingSibling));
                        Axis::Itself
                    }
                    Some(_) => Axis::Descendant,
                };
                steps.push(step(axis, parts, needs)?);
            }
        }
    }
    Ok(Expr::Path(Start::Context, steps))
}

fn add_pseudo_element(steps: &mut Vec<Step>, pseudo: &PseudoElement) {
    // In `p ::text` and `p *::text`, the `*` includes the `p` itself.
    let anywhere = steps.pop_if(|last| {
        matches!(last.axis, Axis::Descendant | Axis::DescendantOrSelf)
            && matches!(last.test, Test::Any(None))
            && !last.has_predicates()
    });
    match pseudo {
        PseudoElement::Text if anywhere.is_some() => {
            steps.push(Step::new(Axis::Descendant, Test::Text));
        }
        PseudoElement::Text => steps.push(Step::new(Axis::Child, Test::Text)),
        PseudoElement::Attribute(name) => {
            steps.extend(anywhere.map(|any| Step::new(Axis::DescendantOrSelf, any.test)));
            steps.push(Step::new(Axis::Attribute, Test::name(Space::None, name)));
        }
    }
}

/// Whether the context node matches a selector: the path to it, walked backwards.
fn condition(selector: &Selector<Parsel>, needs: &mut Needs) -> Lowered<Expr> {
    let (mut steps, mut axis) = (Vec::new(), Axis::Itself);
    for Compound { after, parts } in compounds(selector).into_iter().rev() {
        steps.push(step(axis, parts, needs)?);
        axis = match after {
            Some(Combinator::Child) => Axis::Parent,
            Some(Combinator::LaterSibling) => Axis::PrecedingSibling,
            Some(Combinator::NextSibling) => {
                steps.push(neighbour(Axis::PrecedingSibling));
                Axis::Itself
            }
            _ => Axis::Ancestor,
        };
    }
    Ok(Expr::Path(Start::Context, steps))
}

fn neighbour(axis: Axis) -> Step {
    Step::with(axis, Test::Any(None), vec![Expr::Number(1.0)])
}

fn exists(step: Step) -> Expr {
    Expr::Path(Start::Context, vec![step])
}

fn step(axis: Axis, parts: &[Component<Parsel>], needs: &mut Needs) -> Lowered<Step> {
    let (mut space, mut test, mut filters) = (Space::None, Test::Any(None), Vec::new());
    for part in parts {
        match part {
            Component::ExplicitUniversalType
            | Component::ExplicitNoNamespace
            | Component::DefaultNamespace(_) => {}
            Component::ExplicitAnyNamespace => space = Space::Any,
            Component::Namespace(prefix, _) => {
                let prefix = index_of(&mut needs.prefixes, &prefix.0);
                (space, test) = (Space::Prefix(prefix), Test::Any(Some(prefix)));
            }
            // `dc\:creator` matches the name as written, whatever the prefix stands for.
            Component::LocalName(name) if name.name.0.contains(':') => {
                let is_named = |name: &str| {
                    let own = Expr::Call(Function::Name, vec![Expr::context()]);
                    Expr::Compare(
                        Comparison::Equal,
                        Box::new([own, Expr::Literal(name.into())]),
                    )
                };
                filters.push(Expr::Or(vec![
                    is_named(&name.name.0),
                    is_named(&name.lower_name.0),
                ]));
            }
            Component::LocalName(name) => test = Test::name(space, &name.name.0),
            _ => filters.push(filter(part, &test, needs)?),
        }
    }
    Ok(Step::with(axis, test, filters))
}

fn filter(part: &Component<Parsel>, test: &Test, needs: &mut Needs) -> Lowered<Expr> {
    let attribute = |name: &str, relation, value: &str| {
        Expr::Attribute(AttributeTest::new(name, relation, value, false))
    };
    let xpath = |source| {
        xpath::parse(source)
            .map(|plan| plan.expr)
            .map_err(|(_, why)| why)
    };
    let any_of = |list: &[Selector<Parsel>], needs: &mut Needs| {
        let conditions = list.iter().map(|selector| condition(selector, needs));
        conditions.collect::<Lowered<_>>().map(Expr::Or)
    };
    Ok(match part {
        Component::ID(id) => attribute("id", Relation::Equals, &id.0),
        Component::Class(class) => attribute("class", Relation::Word, &class.0),
        Component::AttributeInNoNamespaceExists { local_name, .. } => {
            attribute(&local_name.0, Relation::Exists, "")
        }
        Component::AttributeInNoNamespace {
            local_name,
            operator,
            value,
            case_sensitivity,
        } => Expr::Attribute(compare(
            &local_name.0,
            *operator,
            &value.0,
            *case_sensitivity,
        )),
        Component::AttributeOther(other) => {
            let space = match &other.namespace {
                None => Space::None,
                Some(NamespaceConstraint::Any) => Space::Any,
                Some(NamespaceConstraint::Specific((prefix, _))) => {
                    Space::Prefix(index_of(&mut needs.prefixes, &prefix.0))
                }
            };
            let mut step = Step::new(Axis::Attribute, Test::name(space, &other.local_name.0));
            if let ParsedAttrSelectorOperation::WithValue {
                operator,
                case_sensitivity,
                value,
            } = &other.operation
            {
                let test = compare(&other.local_name.0, *operator, &value.0, *case_sensitivity);
                step.filters.push(Expr::OwnValue(test));
            }
            exists(step)
        }
        Component::Negation(list) => any_of(list.slice(), needs)?.negated(),
        Component::Is(list) | Component::Where(list) => any_of(list.slice(), needs)?,
        Component::Has(list) => {
            let paths = list.iter().map(|relative| path(&relative.selector, needs));
            Expr::Or(paths.collect::<Lowered<_>>()?)
        }
        Component::Nth(nth) => position(nth, test)?,
        Component::Scope => Expr::Scope,
        Component::Root => xpath("not(parent::*)")?,
        Component::Empty => xpath("not(* or text())")?,
        Component::NonTSPseudoClass(PseudoClass::Condition(source)) => xpath(source)?,
        Component::NonTSPseudoClass(PseudoClass::Lang(language)) => Expr::Call(
            Function::Lang,
            vec![Expr::Literal(language.as_str().into())],
        ),
        Component::NonTSPseudoClass(PseudoClass::Contains(text)) => {
            let args = vec![Expr::context(), Expr::Literal(text.as_str().into())];
            Expr::Call(Function::Contains, args)
        }
        _ => return Err(format!("`{part:?}` is not supported")),
    })
}

fn compare(
    name: &str,
    operator: AttrSelectorOperator,
    value: &str,
    case: ParsedCaseSensitivity,
) -> AttributeTest {
    let relation = match operator {
        AttrSelectorOperator::Equal => Relation::Equals,
        AttrSelectorOperator::Includes => Relation::Word,
        AttrSelectorOperator::DashMatch => Relation::Dash,
        AttrSelectorOperator::Prefix => Relation::Prefix,
        AttrSelectorOperator::Suffix => Relation::Suffix,
        AttrSelectorOperator::Substring => Relation::Substring,
    };
    let ignore_case = case == ParsedCaseSensitivity::AsciiCaseInsensitive;
    AttributeTest::new(name, relation, value, ignore_case)
}

fn position(nth: &NthSelectorData, own: &Test) -> Lowered<Expr> {
    use NthType::*;
    let test = match (nth.ty, own) {
        (Child | LastChild | OnlyChild, _) => &Test::Any(None),
        (_, Test::Name(_)) => own,
        _ => return Err("an `-of-type` pseudo-class needs an element name before it".to_owned()),
    };
    let counted = |axis| Expr::Nth {
        step: Box::new(Step::new(axis, test.clone())),
        a: nth.an_plus_b.0.into(),
        b: nth.an_plus_b.1.into(),
    };
    let (before, after) = (Axis::PrecedingSibling, Axis::FollowingSibling);
    Ok(match nth.ty {
        Child | OfType => counted(before),
        LastChild | LastOfType => counted(after),
        OnlyChild | OnlyOfType => Expr::And(vec![counted(before), counted(after)]),
    })
}
