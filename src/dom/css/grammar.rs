//! Parses a selector with Servo's `selectors` crate, taught the syntax that parsel adds.

use std::fmt;

use cssparser::{BasicParseErrorKind, ParseError, ParseErrorKind, ToCss, Token};
use precomputed_hash::PrecomputedHash;
use selectors::SelectorList;
use selectors::parser::{self, ParseRelative, SelectorParseErrorKind};

/// Bounds the recursion of parsing and running a selector.
const MAX_NESTING: u8 = 16;

#[derive(Clone, Debug)]
pub struct Parsel;

impl parser::SelectorImpl for Parsel {
    type ExtraMatchingData<'a> = ();
    type AttrValue = Word;
    type Identifier = Word;
    type LocalName = Word;
    type NamespaceUrl = Word;
    type NamespacePrefix = Word;
    type BorrowedNamespaceUrl = Word;
    type BorrowedLocalName = Word;
    type NonTSPseudoClass = PseudoClass;
    type PseudoElement = PseudoElement;
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Word(pub String);

#[derive(Clone, PartialEq, Eq)]
pub enum PseudoClass {
    Contains(String),
    Lang(String),
    /// One that this XPath condition defines.
    Condition(&'static str),
}

#[derive(Clone, PartialEq, Eq)]
pub enum PseudoElement {
    Text,
    Attribute(String),
}

impl From<&str> for Word {
    fn from(text: &str) -> Self {
        Self(text.to_owned())
    }
}

/// For the crate's Bloom filters, which only its own matcher reads.
impl PrecomputedHash for Word {
    fn precomputed_hash(&self) -> u32 {
        self.0.len() as u32
    }
}

impl ToCss for Word {
    fn to_css<W: fmt::Write>(&self, out: &mut W) -> fmt::Result {
        cssparser::serialize_identifier(&self.0, out)
    }
}

impl ToCss for PseudoClass {
    fn to_css<W: fmt::Write>(&self, out: &mut W) -> fmt::Result {
        match self {
            Self::Contains(text) => write!(out, ":contains({text:?})"),
            Self::Lang(language) => write!(out, ":lang({language:?})"),
            Self::Condition(xpath) => write!(out, "[{xpath}]"),
        }
    }
}

impl ToCss for PseudoElement {
    fn to_css<W: fmt::Write>(&self, out: &mut W) -> fmt::Result {
        match self {
            Self::Text => out.write_str("::text"),
            Self::Attribute(name) => write!(out, "::attr({name:?})"),
        }
    }
}

impl parser::NonTSPseudoClass for PseudoClass {
    fn is_active_or_hover(&self) -> bool {
        false
    }

    fn is_user_action_state(&self) -> bool {
        false
    }
}

impl parser::PseudoElement for PseudoElement {}

struct Cause(String);

impl From<SelectorParseErrorKind> for Cause {
    fn from(kind: SelectorParseErrorKind) -> Self {
        use SelectorParseErrorKind::*;
        let cause = match kind {
            EmptySelector => "expected a name, `*`, `.class`, `#id` or `[attribute]`",
            DanglingCombinator => "expected a selector after the combinator",
            ClassNeedsIdent => "expected a class name after `.`, which cannot begin with a digit",
            BadValueInAttr => "an attribute's value must be a single word, or be in quotes",
            NoQualifiedNameInAttributeSelector | InvalidQualNameInAttr | ExpectedBarInAttr => {
                "expected an attribute's name after `[`"
            }
            UnexpectedTokenInAttributeSelector => "expected `]`, or an operator such as `=`",
            PseudoElementExpectedColon | PseudoElementExpectedIdent | NoIdentForPseudo => {
                "expected a name after `:`"
            }
            InvalidState => "`::text` and `::attr()` must come last, and `:has()` cannot nest",
            _ => UNEXPECTED,
        };
        Self(cause.to_owned())
    }
}

const UNEXPECTED: &str = "this cannot come next in a selector";

macro_rules! disabled {
    () => {
        "(@disabled or self::option/ancestor::optgroup/@disabled \
          or (self::input or self::button or self::select or self::textarea) \
             and count(ancestor::fieldset[@disabled]) > count(ancestor::legend \
                 [not(preceding-sibling::legend)]/parent::fieldset[@disabled]))"
    };
}

macro_rules! control {
    () => {
        "(self::input or self::button or self::select or self::textarea \
          or self::fieldset or self::optgroup or self::option)"
    };
}

struct Grammar;

impl<'i> parser::Parser<'i> for Grammar {
    type Impl = Parsel;
    type Error = Cause;

    fn parse_is_and_where(&self) -> bool {
        true
    }

    fn parse_has(&self) -> bool {
        true
    }

    fn is_is_alias(&self, name: &str) -> bool {
        name.eq_ignore_ascii_case("matches")
    }

    fn allow_forgiving_selectors(&self) -> bool {
        false
    }

    /// Without a default, the crate would read `*|a` as plain `a`.
    fn default_namespace(&self) -> Option<Word> {
        Some(Word::default())
    }

    /// Prefixes are looked up when the query runs, so here each stands for itself.
    fn namespace_for_prefix(&self, prefix: &Word) -> Option<Word> {
        Some(prefix.clone())
    }

    fn parse_non_ts_pseudo_class(&self, name: &str) -> Result<PseudoClass, ParseError<Cause>> {
        Ok(PseudoClass::Condition(match &*name.to_ascii_lowercase() {
            "link" => "@href and (self::a or self::area or self::link)",
            "checked" => {
                "@selected and self::option \
                 or @checked and self::input and (@type = 'checkbox' or @type = 'radio')"
            }
            "disabled" => concat!(control!(), " and ", disabled!()),
            "enabled" => concat!(control!(), " and not", disabled!()),
            "active" | "focus" | "hover" | "target" | "visited" => "false()",
            "text" => return Err(custom("write `::text`, with two colons".to_owned())),
            _ => return Err(custom(format!("there is no pseudo-class `:{name}`"))),
        }))
    }

    fn parse_non_ts_functional_pseudo_class(
        &self,
        name: &str,
        arguments: &mut cssparser::Parser<'i>,
        _: bool,
    ) -> Result<PseudoClass, ParseError<Cause>> {
        match &*name.to_ascii_lowercase() {
            "contains" => argument(name, arguments).map(PseudoClass::Contains),
            "lang" => argument(name, arguments).map(PseudoClass::Lang),
            "attr" => Err(custom("write `::attr()`, with two colons".to_owned())),
            _ => Err(custom(format!("there is no pseudo-class `:{name}()`"))),
        }
    }

    fn parse_pseudo_element(&self, name: &str) -> Result<PseudoElement, ParseError<Cause>> {
        match name.eq_ignore_ascii_case("text") {
            true => Ok(PseudoElement::Text),
            false => Err(unknown_pseudo_element(name)),
        }
    }

    fn parse_functional_pseudo_element(
        &self,
        name: &str,
        arguments: &mut cssparser::Parser<'i>,
    ) -> Result<PseudoElement, ParseError<Cause>> {
        match name.eq_ignore_ascii_case("attr") {
            true => argument(name, arguments).map(PseudoElement::Attribute),
            false => Err(unknown_pseudo_element(&format!("{name}()"))),
        }
    }
}

fn custom(cause: String) -> ParseError<Cause> {
    ParseError::custom(Cause(cause))
}

fn unknown_pseudo_element(name: &str) -> ParseError<Cause> {
    custom(format!(
        "there is no pseudo-element `::{name}`; use `::text` or `::attr(name)`"
    ))
}

fn argument(function: &str, input: &mut cssparser::Parser) -> Result<String, ParseError<Cause>> {
    let word = input.expect_ident_or_string().map(|word| word.to_string());
    word.ok()
        .filter(|_| input.is_exhausted())
        .ok_or_else(|| custom(format!("{function}() takes one word or one quoted string")))
}

/// Parses a selector list, or says where it goes wrong and why.
pub fn parse(source: &str) -> Result<SelectorList<Parsel>, (usize, String)> {
    parse_whole(source).map_err(|cause| {
        // The crate's errors have no place, so find the longest beginning that is a selector.
        const MAX_SEARCHED: usize = 2000;
        let mut input = cssparser::Parser::new(source);
        let mut ends = vec![0];
        while input.next_including_whitespace().is_ok() && ends.len() < MAX_SEARCHED {
            let state = input.state();
            input.skip_whitespace();
            ends.push(input.position().byte_index());
            input.reset(&state);
        }
        let good = ends
            .into_iter()
            .rfind(|&end| parse_whole(&source[..end]).is_ok());
        (good.unwrap_or(0), cause)
    })
}

fn parse_whole(source: &str) -> Result<SelectorList<Parsel>, String> {
    let explain = |error: ParseError<Cause>| match error.kind {
        ParseErrorKind::Custom(Cause(cause)) => cause,
        ParseErrorKind::Basic(BasicParseErrorKind::EndOfInput) => "it is incomplete".to_owned(),
        ParseErrorKind::Basic(BasicParseErrorKind::TooManyNestedBlocks) => {
            format!("it nests more than {MAX_NESTING} levels deep")
        }
        ParseErrorKind::Basic(_) => UNEXPECTED.to_owned(),
    };
    let mut input = cssparser::Parser::new(source);
    input.set_nested_block_limit(MAX_NESTING);
    let standard = standardise(&mut input).map_err(explain)?;
    let mut input = cssparser::Parser::new(&standard);
    SelectorList::parse(&Grammar, &mut input, ParseRelative::No).map_err(explain)
}

/// Rewrites the two things that parsel accepts and the crate has no hook for, `[a!=b]` and `#1st`,
/// and refuses an unclosed bracket, which CSS would close silently.
fn standardise(input: &mut cssparser::Parser) -> Result<String, ParseError<Cause>> {
    let mut out = String::new();
    loop {
        let start = input.position();
        let close = match input.next_including_whitespace_and_comments() {
            Err(_) => return Ok(out),
            Ok(Token::Function(_) | Token::ParenthesisBlock) => ')',
            Ok(Token::SquareBracketBlock) => ']',
            Ok(Token::Hash(id)) => {
                out.push('#');
                _ = cssparser::serialize_identifier(id, &mut out);
                continue;
            }
            Ok(_) => {
                out.push_str(input.slice_from(start));
                continue;
            }
        };
        let open = input.slice_from(start);
        let (inner, end) =
            input.parse_nested_block(|input| Ok((standardise(input)?, input.position())))?;
        if input.position() == end {
            return Err(custom(format!("the `{open}` is never closed")));
        }
        match inner.split_once("!=") {
            Some((name, value)) if close == ']' && !name.contains('=') => {
                // In parsel, `!=""` also asks that the attribute be there.
                if matches!(value.trim(), "''" | "\"\"") {
                    out.push_str(&format!("[{name}]"));
                }
                out.push_str(&format!(":not([{name}={value}])"));
            }
            _ => out.push_str(&format!("{open}{inner}{close}")),
        }
    }
}
