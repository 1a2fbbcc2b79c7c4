//! Splits an XPath expression into tokens.

use super::number::{self, is_space};

/// Where a query is wrong, as a byte offset, and why.
pub type Mistake = (usize, String);

#[derive(Clone, Copy, PartialEq)]
pub enum Token<'q> {
    Symbol(&'static str),
    /// `name`, `prefix:name` or `prefix:*`. Only the parser can tell that `div` is an operator.
    Name(&'q str),
    Variable(&'q str),
    Literal(&'q str),
    Number(f64),
    End,
}

const SYMBOLS: [&str; 21] = [
    "//", "..", "::", "!=", "<=", ">=", "/", ".", "(", ")", "[", "]", "@", ",", "|", "+", "-", "=",
    "<", ">", "*",
];

/// The tokens with their offsets. The last is [`Token::End`].
pub fn tokens(source: &str) -> Result<Vec<(usize, Token<'_>)>, Mistake> {
    let mut tokens = Vec::new();
    let mut rest = source;
    loop {
        rest = rest.trim_start_matches(is_space);
        let at = source.len() - rest.len();
        let (length, token) = match rest.as_bytes() {
            [] => (0, Token::End),
            [quote @ (b'"' | b'\''), ..] => match rest[1..].split_once(char::from(*quote)) {
                Some((text, _)) => (text.len() + 2, Token::Literal(text)),
                None => return Err((at, "this string has no closing quote".into())),
            },
            [b'0'..=b'9', ..] | [b'.', b'0'..=b'9', ..] => {
                let length = number_length(rest);
                (length, Token::Number(number::parse(&rest[..length])))
            }
            [b'$', ..] => match qualified_length(&rest[1..]) {
                0 => return Err((at, "expected a variable's name after `$`".into())),
                length => (length + 1, Token::Variable(&rest[1..=length])),
            },
            _ => match SYMBOLS.iter().find(|symbol| rest.starts_with(**symbol)) {
                Some(symbol) => (symbol.len(), Token::Symbol(symbol)),
                None => match qualified_length(rest) {
                    0 => {
                        let found: String = rest.chars().take(1).collect();
                        return Err((at, format!("`{found}` has no meaning here")));
                    }
                    length => (length, Token::Name(&rest[..length])),
                },
            },
        };
        tokens.push((at, token));
        if token == Token::End {
            return Ok(tokens);
        }
        rest = &rest[length..];
    }
}

fn number_length(text: &str) -> usize {
    let bytes = text.as_bytes();
    let digits = |from: usize| {
        from + bytes[from..]
            .iter()
            .take_while(|b| b.is_ascii_digit())
            .count()
    };
    let mut end = digits(0);
    if bytes.get(end) == Some(&b'.') {
        end = digits(end + 1);
    }
    match bytes[end..] {
        [b'e' | b'E', b'0'..=b'9', ..] => digits(end + 1),
        [b'e' | b'E', b'+' | b'-', b'0'..=b'9', ..] => digits(end + 2),
        _ => end,
    }
}

fn name_length(text: &str) -> usize {
    if !text.starts_with(|c: char| c.is_alphabetic() || c == '_') {
        return 0;
    }
    let in_name = |c: char| match c.is_ascii() {
        true => c.is_ascii_alphanumeric() || matches!(c, '_' | '-' | '.'),
        false => !c.is_whitespace(),
    };
    text.find(|c| !in_name(c)).unwrap_or(text.len())
}

fn qualified_length(text: &str) -> usize {
    let prefix = name_length(text);
    match text[prefix..].strip_prefix(':').filter(|_| prefix > 0) {
        Some(local) if local.starts_with('*') => prefix + 2,
        Some(local) if name_length(local) > 0 => prefix + 1 + name_length(local),
        _ => prefix,
    }
}
