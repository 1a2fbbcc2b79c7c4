//! Rewrites a pattern from Python's `re` syntax into fancy-regex's, keeping Python's meaning.
//!
//! Every literal is written out again, escaped, so nothing that is plain text in Python can take on
//! a meaning that only the other dialect has.

use std::fmt::Write;

/// A byte offset in the pattern, and what is wrong there.
type Mistake = (usize, &'static str);

pub struct Translated {
    pub text: String,
    /// Groups lose their names, since fancy-regex forbids `\1` beside a named group.
    pub names: Vec<(String, usize)>,
}

/// The flags that the translation acts on itself. `i` and `s` are passed on.
#[derive(Clone, Copy, Default)]
struct Flags {
    ascii: bool,
    multiline: bool,
    verbose: bool,
}

/// What a backslash and the characters after it mean.
enum Escape {
    Character(char),
    /// A bracketed class.
    Class(String),
    /// An assertion or a back-reference.
    Other(String),
}

/// `dollar` is what to write for a `$` outside multi-line mode.
pub fn translate(source: &str, dollar: &str) -> Result<Translated, Mistake> {
    let mut state = Translator {
        source,
        rest: source,
        out: String::new(),
        flags: Flags::default(),
        open: Vec::new(),
        groups: 0,
        names: Vec::new(),
    };
    let mut repeatable = false;
    loop {
        let at = state.offset();
        let Some(c) = state.next() else { break };
        if state.skip_ignored(c).map_err(|why| (at, why))? {
            continue;
        }
        let item = match state.quantifier(c) {
            Some(_) if !repeatable => Err("there is nothing to repeat"),
            Some(quantifier) => quantifier.map(|()| false),
            None => state.item(c, at, dollar),
        };
        repeatable = item.map_err(|why| (at, why))?;
    }
    match state.open.pop() {
        Some((at, _)) => Err((at, "this group is never closed")),
        None => Ok(Translated {
            text: state.out,
            names: state.names,
        }),
    }
}

struct Translator<'p> {
    source: &'p str,
    rest: &'p str,
    out: String,
    flags: Flags,
    /// Where each open group began, and the flags outside it.
    open: Vec<(usize, Flags)>,
    groups: usize,
    names: Vec<(String, usize)>,
}

type Step<T> = Result<T, &'static str>;

impl<'p> Translator<'p> {
    fn offset(&self) -> usize {
        self.source.len() - self.rest.len()
    }

    fn next(&mut self) -> Option<char> {
        let c = self.rest.chars().next()?;
        self.rest = &self.rest[c.len_utf8()..];
        Some(c)
    }

    fn eat(&mut self, text: &str) -> bool {
        let after = self.rest.strip_prefix(text);
        after.map(|after| self.rest = after).is_some()
    }

    fn until(&mut self, end: char) -> Option<&'p str> {
        let (before, after) = self.rest.split_once(end)?;
        self.rest = after;
        Some(before)
    }

    /// Passes over a comment, or whitespace in verbose mode, that begins with `c`.
    fn skip_ignored(&mut self, c: char) -> Step<bool> {
        if c == '(' && self.eat("?#") {
            self.until(')').ok_or("this comment is never closed")?;
        } else if self.flags.verbose && c == '#' {
            self.rest = self.rest.split_once('\n').unwrap_or_default().1;
        } else {
            return Ok(self.flags.verbose && (c.is_ascii_whitespace() || c == '\x0b'));
        }
        Ok(true)
    }

    /// Writes the quantifier that begins with `c`, if one does.
    fn quantifier(&mut self, c: char) -> Option<Step<()>> {
        match c {
            '*' | '+' | '?' => self.out.push(c),
            '{' => {
                let length = self.rest.find(|c: char| !c.is_ascii_digit() && c != ',')?;
                let (bounds, after) = self.rest.split_at(length);
                let (least, most) = bounds.split_once(',').unwrap_or((bounds, bounds));
                if bounds.is_empty() || most.contains(',') {
                    return None;
                }
                self.rest = after.strip_prefix('}')?;
                let least = if least.is_empty() { "0" } else { least };
                if matches!((least.parse::<u64>(), most.parse()), (Ok(a), Ok(b)) if a > b) {
                    return Some(Err("the least number of repeats is above the most"));
                }
                _ = write!(self.out, "{{{least},{most}}}");
            }
            _ => return None,
        }
        let mode = ["?", "+"].into_iter().find(|mode| self.eat(mode));
        self.out.extend(mode);
        Some(Ok(()))
    }

    /// Writes what begins with `c`, and says whether a quantifier may follow.
    fn item(&mut self, c: char, at: usize, dollar: &str) -> Step<bool> {
        match c {
            '(' => return self.group(at),
            ')' => {
                self.flags = self.open.pop().ok_or("this `)` closes no group")?.1;
                self.out.push(')');
            }
            '[' => self.class()?,
            '.' | '|' => self.out.push(c),
            '^' => self
                .out
                .push_str(if self.flags.multiline { "(?m:^)" } else { "^" }),
            '$' => self.out.push_str(if self.flags.multiline {
                "(?m:$)"
            } else {
                dollar
            }),
            '\\' => match self.escape(false)? {
                Escape::Character(c) => self.literal(c),
                Escape::Class(text) | Escape::Other(text) => self.out.push_str(&text),
            },
            _ => self.literal(c),
        }
        Ok(!matches!(c, '|' | '^' | '$'))
    }

    fn literal(&mut self, c: char) {
        if c.is_alphanumeric() {
            self.out.push(c);
        } else {
            _ = write!(self.out, r"\x{{{:x}}}", u32::from(c));
        }
    }

    fn group(&mut self, at: usize) -> Step<bool> {
        let outside = self.flags;
        if self.eat("?P=") {
            let number = self.reference()?;
            _ = write!(self.out, r"(?:\{number})");
            return Ok(true);
        } else if self.eat("?(") {
            let number = self.reference()?;
            _ = write!(self.out, "(?({number})");
        } else if self.eat("?P<") {
            let name = self
                .until('>')
                .ok_or("this group's name has no closing `>`")?;
            if self.names.iter().any(|(known, _)| known == name) {
                return Err("another group has this name");
            }
            self.groups += 1;
            self.names.push((name.to_owned(), self.groups));
            self.out.push('(');
        } else if let Some(kind) = ["?:", "?=", "?!", "?<=", "?<!", "?>"]
            .iter()
            .find(|kind| self.eat(kind))
        {
            self.out.extend(["(", kind]);
        } else if !self.eat("?") {
            self.groups += 1;
            self.out.push('(');
        } else if !self.set_flags()? {
            return Ok(false);
        }
        self.open.push((at, outside));
        Ok(false)
    }

    /// The number of the group that the text up to `)` names.
    fn reference(&mut self) -> Step<usize> {
        let name = self.until(')').ok_or("this group is never closed")?;
        let named = self.names.iter().find(|(known, _)| known == name);
        let number = named.map(|&(_, number)| number).or(name.parse().ok());
        number.ok_or("no earlier group has this name")
    }

    /// Reads the flags after `(?`, and says whether they open a group.
    fn set_flags(&mut self) -> Step<bool> {
        let (mut on, mut passed) = (true, String::new());
        loop {
            match self.next() {
                Some('a') => self.flags.ascii = on,
                Some('u') => self.flags.ascii = false,
                Some('m') => self.flags.multiline = on,
                Some('x') => self.flags.verbose = on,
                Some(flag @ ('i' | 's')) => passed.push(flag),
                Some('-') if on => {
                    on = false;
                    passed.push('-');
                }
                Some(end @ (':' | ')')) => {
                    let passed = passed.trim_end_matches('-');
                    if end == ':' || !passed.is_empty() {
                        _ = write!(self.out, "(?{passed}{end}");
                    }
                    return Ok(end == ':');
                }
                _ => return Err("unknown flag or kind of group; a named group is `(?P<name>...)`"),
            }
        }
    }

    fn class(&mut self) -> Step<()> {
        let negated = self.eat("^");
        self.out.push_str(if negated { "[^" } else { "[" });
        let mut first = true;
        while std::mem::take(&mut first) || !self.eat("]") {
            let member = self.class_member()?;
            let is_range = !self.rest.starts_with("-]") && self.eat("-");
            match (member, is_range.then(|| self.class_member()).transpose()?) {
                (Escape::Character(c), None) => self.literal(c),
                (Escape::Class(class), None) => self.out.push_str(&class),
                (Escape::Character(low), Some(Escape::Character(high))) if low <= high => {
                    self.literal(low);
                    self.out.push('-');
                    self.literal(high);
                }
                _ => return Err("this class has a bad range; write a plain hyphen as `\\-`"),
            }
        }
        self.out.push(']');
        Ok(())
    }

    fn class_member(&mut self) -> Step<Escape> {
        match self.next().ok_or("this class is never closed")? {
            '\\' => self.escape(true),
            c => Ok(Escape::Character(c)),
        }
    }

    fn escape(&mut self, in_class: bool) -> Step<Escape> {
        let whole = self.rest;
        let c = self.next().ok_or("a pattern cannot end in a backslash")?;
        let octal = whole
            .bytes()
            .take(3)
            .take_while(|b| (b'0'..=b'7').contains(b))
            .count();
        let mut code = |digits: &'p str, length: usize, radix| {
            let (digits, after) = digits.split_at_checked(length).unwrap_or_default();
            self.rest = after;
            let code = u32::from_str_radix(digits, radix)
                .ok()
                .and_then(char::from_u32);
            code.map(Escape::Character)
                .ok_or("this escape is not a character's code")
        };
        Ok(match c {
            'x' => code(&whole[1..], 2, 16)?,
            'u' => code(&whole[1..], 4, 16)?,
            'U' => code(&whole[1..], 8, 16)?,
            '0'..='7' if c == '0' || in_class || octal == 3 => code(whole, octal, 8)?,
            '1'..='9' if !in_class => {
                let digits = whole.bytes().take(2).take_while(u8::is_ascii_digit).count();
                let (number, after) = whole.split_at(digits);
                self.rest = after;
                if !number
                    .parse()
                    .is_ok_and(|number: usize| number <= self.groups)
                {
                    return Err("no earlier group has this number");
                }
                Escape::Other(format!(r"(?:\{number})"))
            }
            'd' | 'D' | 's' | 'S' | 'w' | 'W' => {
                let members = match (c.to_ascii_lowercase(), self.flags.ascii) {
                    ('d', true) => "0-9",
                    ('d', false) => r"\d",
                    ('s', true) => r"\x20\t-\r",
                    ('s', false) => r"\s\x1c-\x1f",
                    (_, true) => "0-9A-Za-z_",
                    (_, false) => r"\p{L}\p{N}_",
                };
                let not = if c.is_ascii_uppercase() { "^" } else { "" };
                Escape::Class(format!("[{not}{members}]"))
            }
            'b' if in_class => Escape::Character('\x08'),
            'b' | 'B' if self.flags.ascii && !in_class => {
                let (after_word, after_other) = if c == 'b' { ('!', '=') } else { ('=', '!') };
                let w = "[0-9A-Za-z_]";
                Escape::Other(format!(
                    "(?:(?<={w})(?{after_word}{w})|(?<!{w})(?{after_other}{w}))"
                ))
            }
            'A' | 'b' | 'B' if !in_class => Escape::Other(format!(r"\{c}")),
            'Z' | 'z' if !in_class => Escape::Other(r"\z".to_owned()),
            'a' => Escape::Character('\x07'),
            'f' => Escape::Character('\x0c'),
            'n' => Escape::Character('\n'),
            'r' => Escape::Character('\r'),
            't' => Escape::Character('\t'),
            'v' => Escape::Character('\x0b'),
            'N' => return Err("`\\N{...}` is not supported; write the character itself"),
            _ if c.is_ascii_alphanumeric() => return Err("Python's `re` has no such escape"),
            _ => Escape::Character(c),
        })
    }
}
