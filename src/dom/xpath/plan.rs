//! What a query compiles to. Types are checked while compiling, so running a plan can fail only
//! in a regular expression.

use memchr::memmem::Finder;

use crate::dom::attrs::boolean_name;
use crate::dom::entities::is_word_character;
use crate::dom::pattern::Pattern;
use crate::dom::tags::{self, Tag};

pub struct Plan {
    pub expr: Expr,
    pub needs: Needs,
}

/// What must be supplied to run a plan.
#[derive(Default)]
pub struct Needs {
    pub prefixes: Vec<Box<str>>,
    pub variables: Vec<Box<str>>,
    /// How many [`Expr::Once`] there are.
    pub cells: usize,
    pub uses_patterns: bool,
}

/// The index of `name` in `list`, to which it is added if new.
pub fn index_of(list: &mut Vec<Box<str>>, name: &str) -> usize {
    list.iter()
        .position(|old| &**old == name)
        .unwrap_or_else(|| {
            list.push(name.into());
            list.len() - 1
        })
}

pub enum Expr {
    Or(Vec<Expr>),
    And(Vec<Expr>),
    Not(Box<Expr>),
    Compare(Comparison, Box<[Expr; 2]>),
    Arithmetic(Box<Expr>, Vec<(Operator, Expr)>),
    Literal(Box<str>),
    Number(f64),
    Variable(usize),
    Call(Function, Vec<Expr>),
    /// An `re:` function, with its pattern compiled if that and the flags are literals.
    Regex(RegexFunction, Vec<Expr>, Option<Box<Pattern>>),
    Union(Vec<Expr>),
    Path(Start, Vec<Step>),
    Filter(Box<Expr>, Vec<Expr>),
    /// Nodes that do not depend on the context, kept in this cell after the first time.
    Once(usize, Box<Expr>),
    /// Tests an attribute of the context node, without making a node or a string of it.
    Attribute(AttributeTest),
    /// Tests the value of the context node, which is an attribute.
    OwnValue(AttributeTest),
    /// True if one more than the number of nodes that the step selects is `a * n + b` for some n.
    Nth {
        step: Box<Step>,
        a: i64,
        b: i64,
    },
    /// True at the node where the query began.
    Scope,
}

pub enum Start {
    Context,
    Root,
    Nodes(Box<Expr>),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Comparison {
    Equal,
    Unequal,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
}

#[derive(Clone, Copy)]
pub enum Operator {
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Function {
    Boolean,
    Ceiling,
    Concat,
    Contains,
    Count,
    False,
    Floor,
    HasClass,
    Id,
    Lang,
    Last,
    LocalName,
    Name,
    NamespaceUri,
    NormalizeSpace,
    Number,
    Position,
    Round,
    StartsWith,
    String,
    StringLength,
    Substring,
    SubstringAfter,
    SubstringBefore,
    Sum,
    Translate,
    True,
    Difference,
    Distinct,
    HasSameNode,
    Intersection,
    Leading,
    Trailing,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum RegexFunction {
    Test,
    Match,
    Replace,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Type {
    Nodes,
    Boolean,
    Number,
    /// A string, or the list of strings that `re:match` gives.
    Text,
    /// A variable: anything but nodes.
    Unknown,
}

impl Expr {
    /// The context node: `.`.
    pub fn context() -> Self {
        Self::Path(Start::Context, Vec::new())
    }

    pub fn negated(self) -> Self {
        Self::Not(Box::new(self))
    }

    pub fn kind(&self) -> Type {
        use Function::*;
        match self {
            Self::Union(_) | Self::Path(..) | Self::Filter(..) | Self::Once(..) => Type::Nodes,
            Self::Arithmetic(..) | Self::Number(_) => Type::Number,
            Self::Variable(_) => Type::Unknown,
            Self::Literal(_) | Self::Regex(RegexFunction::Match | RegexFunction::Replace, ..) => {
                Type::Text
            }
            Self::Call(function, _) => {
                match function {
                    Id | Difference | Distinct | Intersection | Leading | Trailing => Type::Nodes,
                    Boolean | Contains | False | HasClass | HasSameNode | Lang | StartsWith
                    | True => Type::Boolean,
                    Ceiling | Count | Floor | Last | Number | Position | Round | StringLength
                    | Sum => Type::Number,
                    _ => Type::Text,
                }
            }
            _ => Type::Boolean,
        }
    }

    /// Whether, as a predicate, this depends on where a node stands among the others.
    pub fn is_positional(&self) -> bool {
        matches!(self.kind(), Type::Number | Type::Unknown)
            || self.calls(Function::Position)
            || self.calls(Function::Last)
    }

    /// Whether this calls a function, other than in predicates of its own.
    pub fn calls(&self, function: Function) -> bool {
        let calls = |inner: &Self| inner.calls(function);
        match self {
            Self::Call(own, _) if *own == function => true,
            Self::Or(all)
            | Self::And(all)
            | Self::Union(all)
            | Self::Call(_, all)
            | Self::Regex(_, all, _) => all.iter().any(calls),
            Self::Compare(_, sides) => sides.iter().any(calls),
            Self::Arithmetic(first, rest) => calls(first) || rest.iter().any(|(_, one)| calls(one)),
            Self::Not(inner) | Self::Filter(inner, _) | Self::Path(Start::Nodes(inner), _) => {
                calls(inner)
            }
            _ => false,
        }
    }

    /// The name in a bare `@name`.
    pub fn attribute_name(&self) -> Option<&str> {
        match self {
            Self::Path(Start::Context, steps) if let [step] = &steps[..] => {
                step.plain_name().filter(|_| step.axis == Axis::Attribute)
            }
            _ => None,
        }
    }
}

pub struct Step {
    pub axis: Axis,
    pub test: Test,
    /// The predicates before the first positional one.
    pub filters: Vec<Expr>,
    /// The first positional predicate and those after it.
    pub ranked: Vec<Expr>,
}

impl Step {
    pub fn new(axis: Axis, test: Test) -> Self {
        Self::with(axis, test, Vec::new())
    }

    pub fn with(axis: Axis, test: Test, mut filters: Vec<Expr>) -> Self {
        let first = filters.iter().position(Expr::is_positional);
        let ranked = filters.split_off(first.unwrap_or(filters.len()));
        Self {
            axis,
            test,
            filters,
            ranked,
        }
    }

    /// Text that the tag of every element selected must hold, if the first filter gives any.
    #[inline]
    pub fn clue(&self) -> Option<&Finder<'static>> {
        let mut filter = self.filters.first()?;
        while let Expr::And(all) = filter {
            filter = all.first()?;
        }
        match filter {
            Expr::Attribute(test) => test.clue.as_deref(),
            _ => None,
        }
    }

    /// The name, if the step asks for nothing but a name with no prefix.
    pub fn plain_name(&self) -> Option<&str> {
        match &self.test {
            Test::Name(name) if name.space == Space::None && !self.has_predicates() => {
                Some(&name.local)
            }
            _ => None,
        }
    }

    /// Whether it goes one level down, so that no two nodes lead to the same one.
    pub fn goes_down(&self) -> bool {
        matches!(self.axis, Axis::Child | Axis::Attribute)
    }

    pub fn has_predicates(&self) -> bool {
        !self.filters.is_empty() || !self.ranked.is_empty()
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Axis {
    Ancestor,
    AncestorOrSelf,
    Attribute,
    Child,
    Descendant,
    DescendantOrSelf,
    Following,
    FollowingSibling,
    Namespace,
    Parent,
    Preceding,
    PrecedingSibling,
    Itself,
}

impl Axis {
    /// Whether the axis runs against document order.
    pub fn is_reverse(self) -> bool {
        use Axis::*;
        matches!(
            self,
            Ancestor | AncestorOrSelf | Parent | Preceding | PrecedingSibling
        )
    }
}

#[derive(Clone)]
pub enum Test {
    Node,
    Text,
    Comment,
    Instruction(Option<Box<str>>),
    /// `*`, or with the index of a prefix `p:*`.
    Any(Option<usize>),
    Name(NameTest),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Space {
    None,
    Any,
    /// An index into [`Needs::prefixes`].
    Prefix(usize),
}

#[derive(Clone)]
pub struct NameTest {
    pub space: Space,
    pub local: Box<str>,
    /// HTML names match in any case.
    pub lower: Box<str>,
    pub known: Option<Tag>,
}

impl Test {
    pub fn name(space: Space, local: &str) -> Self {
        let lower = local.to_ascii_lowercase();
        Self::Name(NameTest {
            space,
            local: local.into(),
            known: tags::known(&lower),
            lower: lower.into(),
        })
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Relation {
    Exists,
    Equals,
    /// Is one of the space-separated words.
    Word,
    /// Equals, or is followed by a hyphen.
    Dash,
    Prefix,
    Suffix,
    Substring,
}

pub struct AttributeTest {
    pub name: Box<str>,
    relation: Relation,
    value: Box<str>,
    ignore_case: bool,
    /// Finds a word that the tag must hold, unless character references spell it.
    pub clue: Option<Box<Finder<'static>>>,
}

impl AttributeTest {
    pub fn new(name: &str, relation: Relation, value: &str, ignore_case: bool) -> Self {
        let pieces = value.split(|c| !is_word_character(c));
        let clue = pieces.max_by_key(|piece| piece.len());
        // A bare `checked` has a value that is not written.
        let is_boolean = boolean_name(name).is_some();
        let clue = clue.filter(|clue| !clue.is_empty() && !ignore_case && !is_boolean);
        Self {
            name: name.into(),
            relation,
            value: match ignore_case {
                true => value.to_ascii_lowercase().into(),
                false => value.into(),
            },
            ignore_case,
            clue: clue.map(|clue| Box::new(Finder::new(clue).into_owned())),
        }
    }

    /// What the value, or a word of it, must be.
    pub fn key(&self) -> Option<&str> {
        let is_exact = matches!(self.relation, Relation::Equals | Relation::Word);
        (is_exact && !self.ignore_case).then_some(&self.value)
    }

    pub fn needs_value(&self) -> bool {
        self.relation != Relation::Exists
    }

    pub fn accepts(&self, found: &str) -> bool {
        let lower = self.ignore_case.then(|| found.to_ascii_lowercase());
        let (found, wanted) = (lower.as_deref().unwrap_or(found), &*self.value);
        match self.relation {
            Relation::Exists => true,
            Relation::Equals => found == wanted,
            Relation::Word => found.split_ascii_whitespace().any(|word| word == wanted),
            Relation::Dash => found
                .strip_prefix(wanted)
                .is_some_and(|rest| rest.is_empty() || rest.starts_with('-')),
            _ if wanted.is_empty() => false,
            Relation::Prefix => found.starts_with(wanted),
            Relation::Suffix => found.ends_with(wanted),
            Relation::Substring => found.contains(wanted),
        }
    }
}
