//! Samples as a spider's source spells them. Whatever a page or a user wrote becomes a literal.

use std::fmt::Write;

use serde_json::Value;

use super::sample::{Given, Mark, Sample};

/// The default of ruff and black.
const LINE_LENGTH: usize = 88;

/// A Python expression.
enum Code {
    Atom(String),
    /// Its opening, its members with what comes before each, and its closing.
    Nest(String, Vec<(String, Code)>, char),
}

/// A Python string.
pub fn quoted(text: &str) -> String {
    let quote = if text.matches('"').count() > text.matches('\'').count() {
        '\''
    } else {
        '"'
    };
    let mut code = String::from(quote);
    for c in text.chars() {
        match c {
            '\n' => code += "\\n",
            _ if c == quote || c == '\\' => code.extend(['\\', c]),
            _ if c.is_control() || (c.is_whitespace() && c != ' ') => {
                _ = write!(code, "\\u{:04x}", c as u32);
            }
            _ => code.push(c),
        }
    }
    code.push(quote);
    code
}

fn list(members: impl Iterator<Item = Code>) -> Code {
    Code::Nest(
        "[".into(),
        members.map(|it| (String::new(), it)).collect(),
        ']',
    )
}

impl Code {
    fn of_json(value: &Value) -> Code {
        match value {
            Value::String(text) => Code::Atom(quoted(text)),
            Value::Array(values) => list(values.iter().map(Code::of_json)),
            // An extractor, which is a type's name or a pattern.
            Value::Object(one) => one
                .values()
                .next()
                .map_or(Code::Atom("None".into()), Code::of_json),
            _ => Code::Atom("True".into()),
        }
    }

    fn of_mark(mark: &Mark) -> Code {
        let value = mark.value.as_ref().map(|it| {
            if mark.is_number && it.parse::<serde_json::Number>().is_ok() {
                it.clone()
            } else {
                quoted(it)
            }
        });
        // Whatever else a mark has is an option of the same name.
        let mut rest = serde_json::json!(mark);
        let [query, treatment, ..] =
            ["query", "treatment", "value", "is_number"].map(|name| rest[name].take());
        let spelt = [query, rest, treatment];
        let options = spelt.iter().filter_map(Value::as_object).flatten();
        let options =
            options.filter(|(_, value)| !matches!(value, Value::Null | Value::Bool(false)));
        let options: Vec<_> = options
            .map(|(name, it)| (format!("{name}="), Code::of_json(it)))
            .collect();
        if options.is_empty() {
            return Code::Atom(value.unwrap_or("None".into()));
        }
        let first = value.map(|value| (String::new(), Code::Atom(value)));
        Code::Nest(
            "netweir.Mark(".into(),
            first.into_iter().chain(options).collect(),
            ')',
        )
    }

    fn of_given(given: &Given) -> Code {
        match given {
            Given::One(mark) => Code::of_mark(mark),
            Given::Many(marks) => list(marks.iter().map(Code::of_mark)),
            Given::Records(records) => list(records.iter().map(Code::of_given)),
            Given::Group(fields) => {
                let pair = |(name, it): &(String, Given)| {
                    (format!("{}: ", quoted(name)), Code::of_given(it))
                };
                Code::Nest("{".into(), fields.iter().map(pair).collect(), '}')
            }
        }
    }

    fn of_sample(sample: &Sample) -> Code {
        let mut members = vec![
            (String::new(), Code::Atom(quoted(&sample.url))),
            (String::new(), Code::of_given(&sample.given)),
        ];
        for (name, text) in [("name=", &sample.name), ("html=", &sample.html)] {
            members.extend(
                text.as_ref()
                    .map(|text| (name.into(), Code::Atom(quoted(text)))),
            );
        }
        Code::Nest("netweir.Sample(".into(), members, ')')
    }

    fn flat(&self) -> String {
        match self {
            Code::Atom(code) => code.clone(),
            Code::Nest(open, members, close) => {
                let members = members
                    .iter()
                    .map(|(lead, it)| format!("{lead}{}", it.flat()));
                format!("{open}{}{close}", members.collect::<Vec<_>>().join(", "))
            }
        }
    }

    /// On one line if that fits, and otherwise with a line for each member.
    fn lines(&self, indent: &str, lead: &str, end: &str) -> String {
        let line = format!("{indent}{lead}{}{end}", self.flat());
        match self {
            Code::Nest(open, members, close) if line.chars().count() > LINE_LENGTH => {
                let inner = format!("{indent}    ");
                let members = members
                    .iter()
                    .map(|(lead, it)| it.lines(&inner, lead, ",") + "\n");
                let members: String = members.collect();
                format!("{indent}{lead}{open}\n{members}{indent}{close}{end}")
            }
            _ => line,
        }
    }
}

/// The class attribute `samples`.
pub fn samples(samples: &[Sample]) -> String {
    list(samples.iter().map(Code::of_sample)).lines("    ", "samples = ", "")
}

/// A class attribute that is a list of strings.
pub fn texts(name: &str, texts: &[&str]) -> String {
    let members = texts.iter().map(|text| Code::Atom(quoted(text)));
    list(members).lines("    ", &format!("{name} = "), "")
}
