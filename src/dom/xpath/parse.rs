//! Compiles XPath into a plan: checks types, and rewrites common forms into cheaper ones.

use super::lexer::{self, Mistake, Token};
use super::names::{Callee, axis_named, kind_test, signature};
use super::plan::*;
use crate::dom::pattern::Pattern;

/// Bounds the recursion of compiling, running and freeing a plan.
const MAX_NESTING: usize = 40;

type Parsed<T> = Result<T, Mistake>;

pub fn parse(source: &str) -> Parsed<Plan> {
    let mut parser = Parser {
        tokens: lexer::tokens(source)?,
        at: 0,
        nesting: 0,
        in_predicate: false,
        needs: Needs::default(),
    };
    let expr = parser.expr()?;
    if parser.peek(0) != Token::End {
        return Err(parser.expected("an operator, or the end of the query"));
    }
    Ok(Plan {
        expr,
        needs: parser.needs,
    })
}

struct Parser<'q> {
    tokens: Vec<(usize, Token<'q>)>,
    at: usize,
    nesting: usize,
    in_predicate: bool,
    needs: Needs,
}

impl<'q> Parser<'q> {
    fn peek(&self, ahead: usize) -> Token<'q> {
        let token = self.tokens.get(self.at + ahead);
        token.map_or(Token::End, |&(_, token)| token)
    }

    fn offset(&self) -> usize {
        self.tokens[self.at].0
    }

    fn expected(&self, what: &str) -> Mistake {
        (self.offset(), format!("expected {what}"))
    }

    /// Takes the next token if it is this symbol or operator name.
    fn eat(&mut self, text: &str) -> bool {
        let found = matches!(self.peek(0), Token::Symbol(next) | Token::Name(next) if next == text);
        self.at += usize::from(found);
        found
    }

    fn eat_one_of<T: Copy>(&mut self, choices: &[(&str, T)]) -> Option<T> {
        let found = choices.iter().find(|(text, _)| self.eat(text));
        found.map(|&(_, meaning)| meaning)
    }

    fn expect(&mut self, symbol: &str) -> Parsed<()> {
        match self.eat(symbol) {
            true => Ok(()),
            false => Err(self.expected(&format!("`{symbol}`"))),
        }
    }

    fn go_deeper(&mut self) -> Parsed<()> {
        self.nesting += 1;
        if self.nesting > MAX_NESTING {
            let cause = format!("it nests more than {MAX_NESTING} levels deep");
            return Err((self.offset(), cause));
        }
        Ok(())
    }

    fn expr(&mut self) -> Parsed<Expr> {
        let nesting = self.nesting;
        self.go_deeper()?;
        let expr = self.list("or", Expr::Or, |p| p.list("and", Expr::And, Self::equality))?;
        self.nesting = nesting;
        Ok(expr)
    }

    fn list(
        &mut self,
        separator: &str,
        join: fn(Vec<Expr>) -> Expr,
        item: fn(&mut Self) -> Parsed<Expr>,
    ) -> Parsed<Expr> {
        let mut items = vec![item(self)?];
        while self.eat(separator) {
            items.push(item(self)?);
        }
        Ok(<[Expr; 1]>::try_from(items).map_or_else(join, |[only]| only))
    }

    fn equality(&mut self) -> Parsed<Expr> {
        use Comparison::*;
        const ORDER: &[(&str, Comparison)] = &[
            ("<", Less),
            ("<=", LessOrEqual),
            (">", Greater),
            (">=", GreaterOrEqual),
        ];
        let equality = [("=", Equal), ("!=", Unequal)];
        self.comparisons(&equality, |p| p.comparisons(ORDER, Self::sum))
    }

    fn comparisons(
        &mut self,
        choices: &[(&str, Comparison)],
        side: fn(&mut Self) -> Parsed<Expr>,
    ) -> Parsed<Expr> {
        let nesting = self.nesting;
        let mut left = side(self)?;
        while let Some(comparison) = self.eat_one_of(choices) {
            self.go_deeper()?;
            let sides = [left, side(self)?];
            let quick = attribute_test(&sides, Relation::Equals);
            left = quick
                .filter(|_| comparison == Comparison::Equal)
                .unwrap_or_else(|| Expr::Compare(comparison, Box::new(sides)));
        }
        self.nesting = nesting;
        Ok(left)
    }

    fn sum(&mut self) -> Parsed<Expr> {
        use Operator::*;
        const PRODUCT: &[(&str, Operator)] =
            &[("*", Multiply), ("div", Divide), ("mod", Remainder)];
        let sum = [("+", Add), ("-", Subtract)];
        self.arithmetic(&sum, |p| p.arithmetic(PRODUCT, Self::unary))
    }

    fn arithmetic(
        &mut self,
        choices: &[(&str, Operator)],
        operand: fn(&mut Self) -> Parsed<Expr>,
    ) -> Parsed<Expr> {
        let first = operand(self)?;
        let mut rest = Vec::new();
        while let Some(operator) = self.eat_one_of(choices) {
            rest.push((operator, operand(self)?));
        }
        Ok(match rest.is_empty() {
            true => first,
            false => Expr::Arithmetic(Box::new(first), rest),
        })
    }

    fn unary(&mut self) -> Parsed<Expr> {
        let mut sign = None;
        while self.eat("-") {
            sign = Some(-sign.unwrap_or(1.0));
        }
        let offset = self.offset();
        let expr = self.list("|", Expr::Union, Self::path)?;
        if let Expr::Union(parts) = &expr {
            (parts.iter()).try_for_each(|part| need_nodes(part, offset, "`|`"))?;
        }
        Ok(match sign {
            None => expr,
            Some(sign) => Expr::Arithmetic(
                Box::new(expr),
                vec![(Operator::Multiply, Expr::Number(sign))],
            ),
        })
    }

    fn path(&mut self) -> Parsed<Expr> {
        let offset = self.offset();
        let mut steps = Vec::new();
        let start = match self.primary()? {
            Some(mut expr) => {
                if self.peek(0) == Token::Symbol("[") {
                    need_nodes(&expr, offset, "a predicate")?;
                    let is_fixed = matches!(expr, Expr::Once(..));
                    let predicates = self.predicates()?;
                    expr = self.once_if(is_fixed, filter(expr, predicates));
                }
                if !matches!(self.peek(0), Token::Symbol("/" | "//")) {
                    return Ok(expr);
                }
                need_nodes(&expr, offset, "`/`")?;
                Start::Nodes(Box::new(expr))
            }
            None => match (self.peek(0), self.peek(1)) {
                (Token::Symbol("//"), _)
                | (Token::Symbol("/"), Token::Name(_) | Token::Symbol("." | ".." | "@" | "*")) => {
                    Start::Root
                }
                (Token::Symbol("/"), _) => {
                    self.at += 1;
                    return Ok(Expr::Path(Start::Root, steps));
                }
                _ => {
                    add_step(&mut steps, self.step()?, false);
                    Start::Context
                }
            },
        };
        while let Some(anywhere) = self.eat_one_of(&[("/", false), ("//", true)]) {
            add_step(&mut steps, self.step()?, anywhere);
        }
        let is_fixed = match &start {
            Start::Context => false,
            Start::Root => self.in_predicate,
            Start::Nodes(nodes) => matches!(**nodes, Expr::Once(..)),
        };
        Ok(self.once_if(is_fixed, Expr::Path(start, steps)))
    }

    fn once_if(&mut self, is_fixed: bool, nodes: Expr) -> Expr {
        if !is_fixed {
            return nodes;
        }
        self.needs.cells += 1;
        Expr::Once(self.needs.cells - 1, Box::new(nodes))
    }

    fn primary(&mut self) -> Parsed<Option<Expr>> {
        let expr = match (self.peek(0), self.peek(1)) {
            (Token::Literal(text), _) => Expr::Literal(text.into()),
            (Token::Number(number), _) => Expr::Number(number),
            (Token::Variable(name), _) => Expr::Variable(index_of(&mut self.needs.variables, name)),
            (Token::Symbol("("), _) => {
                self.at += 1;
                let inner = self.expr()?;
                return self.expect(")").map(|()| Some(inner));
            }
            (Token::Name(name), Token::Symbol("(")) if kind_test(name).is_none() => {
                return self.call(name).map(Some);
            }
            _ => return Ok(None),
        };
        self.at += 1;
        Ok(Some(expr))
    }

    fn step(&mut self) -> Parsed<Step> {
        if let Some(axis) = self.eat_one_of(&[(".", Axis::Itself), ("..", Axis::Parent)]) {
            return Ok(Step::with(axis, Test::Node, self.predicates()?));
        }
        let axis = match (self.peek(0), self.peek(1)) {
            (Token::Name(name), Token::Symbol("::")) => {
                let unknown = || (self.offset(), format!("there is no axis `{name}`"));
                let axis = axis_named(name).ok_or_else(unknown)?;
                self.at += 2;
                axis
            }
            _ if self.eat("@") => Axis::Attribute,
            _ => Axis::Child,
        };
        let test = self.test()?;
        Ok(Step::with(axis, test, self.predicates()?))
    }

    fn test(&mut self) -> Parsed<Test> {
        if self.eat("*") {
            return Ok(Test::Any(None));
        }
        let Token::Name(name) = self.peek(0) else {
            return Err(self.expected("a name, `*` or a test such as `text()`"));
        };
        let offset = self.offset();
        self.at += 1;
        if self.eat("(") {
            let cause = || format!("{name}() cannot be a step; put the path inside it");
            let mut test = kind_test(name).ok_or_else(|| (offset, cause()))?;
            if let (Test::Instruction(target), Token::Literal(text)) = (&mut test, self.peek(0)) {
                *target = Some(text.into());
                self.at += 1;
            }
            return self.expect(")").map(|()| test);
        }
        let Some((prefix, local)) = name.split_once(':') else {
            return Ok(Test::name(Space::None, name));
        };
        let prefix = index_of(&mut self.needs.prefixes, prefix);
        Ok(match local {
            "*" => Test::Any(Some(prefix)),
            _ => Test::name(Space::Prefix(prefix), local),
        })
    }

    fn predicates(&mut self) -> Parsed<Vec<Expr>> {
        let outer = std::mem::replace(&mut self.in_predicate, true);
        let mut predicates = Vec::new();
        while self.eat("[") {
            let expr = self.expr()?;
            self.expect("]")?;
            predicates.push(match expr.attribute_name() {
                Some(name) => {
                    Expr::Attribute(AttributeTest::new(name, Relation::Exists, "", false))
                }
                None => expr,
            });
        }
        self.in_predicate = outer;
        Ok(predicates)
    }

    fn call(&mut self, name: &str) -> Parsed<Expr> {
        let offset = self.offset();
        let lookup = match name.split_once(':') {
            Some((prefix, _)) => {
                index_of(&mut self.needs.prefixes, prefix);
                &name[prefix.len()..]
            }
            None => name,
        };
        let Some((callee, least, most, takes_nodes)) = signature(lookup) else {
            return Err((offset, format!("there is no function {name}()")));
        };
        self.at += 2;
        let mut args = Vec::new();
        while !self.eat(")") {
            if !args.is_empty() && !self.eat(",") {
                return Err(self.expected("`,` or `)`"));
            }
            let offset = self.offset();
            let arg = self.expr()?;
            if takes_nodes
                && !(name == "count" && matches!(arg, Expr::Regex(RegexFunction::Match, ..)))
            {
                need_nodes(&arg, offset, &format!("{name}()"))?;
            }
            args.push(arg);
        }
        if !(least..=most).contains(&args.len()) {
            let takes = match most {
                usize::MAX => format!("{least} or more arguments"),
                1 if least == 1 => "1 argument".to_owned(),
                _ if least == most => format!("{least} arguments"),
                _ => format!("{least} or {most} arguments"),
            };
            return Err((
                offset,
                format!("{name}() takes {takes}, not {}", args.len()),
            ));
        }
        if args.is_empty() && most == 1 {
            args.push(Expr::context());
        }
        Ok(match callee {
            Callee::Not => args.remove(0).negated(),
            Callee::Plain(function) => plain_call(function, args),
            Callee::Regex(function) => {
                self.needs.uses_patterns = true;
                let pattern = match &args[1..] {
                    [Expr::Literal(source)] => Some(Pattern::with_flags(source, "")),
                    [Expr::Literal(source), Expr::Literal(flags), ..] => {
                        Some(Pattern::with_flags(source, flags))
                    }
                    _ => None,
                };
                let pattern = pattern.transpose().map_err(|e| (offset, e.to_string()))?;
                Expr::Regex(function, args, pattern.map(Box::new))
            }
        })
    }
}

fn need_nodes(expr: &Expr, offset: usize, user: &str) -> Parsed<()> {
    match expr.kind() {
        Type::Nodes => Ok(()),
        _ => Err((offset, format!("{user} needs nodes, and this is a value"))),
    }
}

/// `(nodes)[predicates]`. Where the nodes are one step's, that takes the predicates if it can,
/// since a step need not find all its nodes first.
fn filter(mut nodes: Expr, mut predicates: Vec<Expr>) -> Expr {
    if let Expr::Path(Start::Context | Start::Root, steps) = &mut nodes
        && let [step] = &mut steps[..]
        && step.ranked.is_empty()
        && (!step.axis.is_reverse() || matches!(predicates[0], Expr::Call(Function::Last, _)))
    {
        if step.axis.is_reverse() {
            // The last in the document is the nearest.
            predicates[0] = Expr::Number(1.0);
        }
        let all = step.filters.drain(..).chain(predicates).collect();
        *step = Step::with(step.axis, step.test.clone(), all);
        return nodes;
    }
    Expr::Filter(Box::new(nodes), predicates)
}

/// Adds a step that follows `/`, or `//` if `anywhere`.
fn add_step(steps: &mut Vec<Step>, mut step: Step, anywhere: bool) {
    if anywhere {
        match step.axis {
            Axis::Child if step.ranked.is_empty() => step.axis = Axis::Descendant,
            // Positions count within a parent, so go through the parents that matter.
            Axis::Child => steps.extend([
                Step::new(Axis::Descendant, step.test.clone()),
                Step::new(Axis::Parent, Test::Node),
            ]),
            Axis::Attribute => steps.push(Step::new(Axis::DescendantOrSelf, Test::Any(None))),
            _ => steps.push(Step::new(Axis::DescendantOrSelf, Test::Node)),
        }
    }
    if step.axis != Axis::Itself || !matches!(step.test, Test::Node) || step.has_predicates() {
        steps.push(step);
    }
}

/// The quick form of a test whose operands are `@name` and a literal.
fn attribute_test(operands: &[Expr], relation: Relation) -> Option<Expr> {
    let [attribute, Expr::Literal(value)] = operands else {
        return None;
    };
    let test = AttributeTest::new(attribute.attribute_name()?, relation, value, false);
    // Even a missing attribute contains the empty string.
    (!value.is_empty()).then_some(Expr::Attribute(test))
}

fn plain_call(function: Function, args: Vec<Expr>) -> Expr {
    let class = |arg: &Expr| match arg {
        Expr::Literal(word) if !word.is_empty() && !word.contains(' ') => {
            let test = AttributeTest::new("class", Relation::Word, word, false);
            Some(Expr::Attribute(test))
        }
        _ => None,
    };
    let quick = match function {
        Function::Contains => attribute_test(&args, Relation::Substring),
        Function::StartsWith => attribute_test(&args, Relation::Prefix),
        Function::HasClass => args.iter().map(class).collect::<Option<_>>().map(Expr::And),
        _ => None,
    };
    quick.unwrap_or(Expr::Call(function, args))
}
