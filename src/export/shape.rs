//! The type that holds every value of a field without loss.

use super::scan::{elements, members};

/// Beyond these a value is kept as JSON: its keys are data, and would each make a column.
const MOST_FIELDS: usize = 100;
const DEEPEST: usize = 8;

/// A double holds every whole number up to this one.
const EXACT_IN_A_DOUBLE: u64 = 1 << 53;

#[derive(Default)]
pub enum Shape {
    #[default]
    Null,
    Flag,
    Whole {
        fits_a_double: bool,
    },
    Double,
    Text,
    List(Box<Shape>),
    Record(Vec<(String, Shape)>),
    Json,
}

impl Shape {
    /// Makes room for `value`, which is JSON.
    pub fn widen(&mut self, value: &str, depth: usize) {
        use Shape::*;
        let found = match value.as_bytes()[0] {
            _ if matches!(self, Json) => return,
            b'n' => return,
            b't' | b'f' => Flag,
            b'"' => Text,
            b'[' | b'{' if depth < DEEPEST && self.widen_within(value, depth + 1) => return,
            b'[' | b'{' => Json,
            _ if value.contains(['.', 'e', 'E']) => Double,
            _ => value.parse::<i64>().map_or(Json, |whole| Whole {
                fits_a_double: whole.unsigned_abs() <= EXACT_IN_A_DOUBLE,
            }),
        };
        *self = match (&*self, found) {
            (Null, found) | (Flag, found @ Flag) | (Text, found @ Text) => found,
            (Whole { fits_a_double: a }, Whole { fits_a_double: b }) => Whole {
                fits_a_double: *a && b,
            },
            (known, found) if known.is_double() && found.is_double() => Double,
            _ => Json,
        };
    }

    fn is_double(&self) -> bool {
        matches!(
            self,
            Shape::Double
                | Shape::Whole {
                    fits_a_double: true
                }
        )
    }

    /// False if this list or object does not go with the values before it.
    fn widen_within(&mut self, value: &str, depth: usize) -> bool {
        let is_list = value.starts_with('[');
        match self {
            Shape::Null if is_list => *self = Shape::List(Box::default()),
            Shape::Null => *self = Shape::Record(Vec::new()),
            _ => {}
        }
        match self {
            Shape::List(inner) if is_list => {
                elements(value).for_each(|one| inner.widen(one, depth))
            }
            Shape::Record(fields) if !is_list => {
                let mut seen = [false; MOST_FIELDS];
                for (name, member) in members(value) {
                    let at = fields.iter().position(|field| field.0 == name);
                    let at = at.unwrap_or(fields.len());
                    if at == MOST_FIELDS || std::mem::replace(&mut seen[at], true) {
                        return false;
                    }
                    if at == fields.len() {
                        fields.push((name.into_owned(), Shape::Null));
                    }
                    fields[at].1.widen(member, depth);
                }
            }
            _ => return false,
        }
        true
    }
}
