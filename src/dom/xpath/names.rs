//! XPath's vocabulary: axes, node tests and functions.

use super::plan::{Axis, Function, RegexFunction, Test};

pub fn axis_named(name: &str) -> Option<Axis> {
    Some(match name {
        "ancestor" => Axis::Ancestor,
        "ancestor-or-self" => Axis::AncestorOrSelf,
        "attribute" => Axis::Attribute,
        "child" => Axis::Child,
        "descendant" => Axis::Descendant,
        "descendant-or-self" => Axis::DescendantOrSelf,
        "following" => Axis::Following,
        "following-sibling" => Axis::FollowingSibling,
        "namespace" => Axis::Namespace,
        "parent" => Axis::Parent,
        "preceding" => Axis::Preceding,
        "preceding-sibling" => Axis::PrecedingSibling,
        "self" => Axis::Itself,
        _ => return None,
    })
}

pub fn kind_test(name: &str) -> Option<Test> {
    Some(match name {
        "node" => Test::Node,
        "text" => Test::Text,
        "comment" => Test::Comment,
        "processing-instruction" => Test::Instruction(None),
        _ => return None,
    })
}

pub enum Callee {
    Not,
    Plain(Function),
    Regex(RegexFunction),
}

/// A function, its least and most arguments, and whether they must be nodes. The names of
/// extension functions begin at the colon, since a query may bind any prefix to them.
pub fn signature(name: &str) -> Option<(Callee, usize, usize, bool)> {
    use Function::*;
    let values = |function, least, most| (Callee::Plain(function), least, most, false);
    let nodes = |function, least, most| (Callee::Plain(function), least, most, true);
    let regex = |function, least, most| (Callee::Regex(function), least, most, false);
    Some(match name {
        "boolean" => values(Boolean, 1, 1),
        "ceiling" => values(Ceiling, 1, 1),
        "concat" => values(Concat, 2, usize::MAX),
        "contains" => values(Contains, 2, 2),
        "count" => nodes(Count, 1, 1),
        "false" => values(False, 0, 0),
        "floor" => values(Floor, 1, 1),
        "has-class" => values(HasClass, 1, usize::MAX),
        "id" => values(Id, 1, 1),
        "lang" => values(Lang, 1, 1),
        "last" => values(Last, 0, 0),
        "local-name" => nodes(LocalName, 0, 1),
        "name" => nodes(Name, 0, 1),
        "namespace-uri" => nodes(NamespaceUri, 0, 1),
        "normalize-space" => values(NormalizeSpace, 0, 1),
        "not" => (Callee::Not, 1, 1, false),
        "number" => values(Number, 0, 1),
        "position" => values(Position, 0, 0),
        "round" => values(Round, 1, 1),
        "starts-with" => values(StartsWith, 2, 2),
        "string" => values(String, 0, 1),
        "string-length" => values(StringLength, 0, 1),
        "substring" => values(Substring, 2, 3),
        "substring-after" => values(SubstringAfter, 2, 2),
        "substring-before" => values(SubstringBefore, 2, 2),
        "sum" => nodes(Sum, 1, 1),
        "translate" => values(Translate, 3, 3),
        "true" => values(True, 0, 0),
        ":difference" => nodes(Difference, 2, 2),
        ":distinct" => nodes(Distinct, 1, 1),
        ":has-same-node" => nodes(HasSameNode, 2, 2),
        ":intersection" => nodes(Intersection, 2, 2),
        ":leading" => nodes(Leading, 2, 2),
        ":trailing" => nodes(Trailing, 2, 2),
        ":match" => regex(RegexFunction::Match, 2, 3),
        ":replace" => regex(RegexFunction::Replace, 4, 4),
        ":test" => regex(RegexFunction::Test, 2, 3),
        _ => return None,
    })
}
