//! How many items fill each field.

use serde::{Deserialize, Serialize};

use super::next_line;
use super::scan::{members, unquoted};

/// Items may use data as their keys.
const MOST_FIELDS: usize = 100;
const LONGEST_NAME: usize = 200;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Fill {
    pub items: u64,
    /// In the order of their first appearance.
    pub fields: Vec<(String, u64)>,
}

/// Whether this JSON leaves its field empty. Zero and false are values.
pub fn is_blank(json: &str) -> bool {
    match json.as_bytes() {
        b"null" | b"[]" | b"{}" => true,
        // Most text is settled by its first byte, without being decoded.
        [b'"', first, ..] if first.is_ascii_graphic() && !b"\\\"".contains(first) => false,
        [b'"', ..] => unquoted(json).trim().is_empty(),
        _ => false,
    }
}

/// Each item of some JSON Lines.
pub fn each_item(mut lines: &[u8]) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || str::from_utf8(next_line(&mut lines)?).ok())
}

impl Fill {
    pub fn of(lines: &[u8]) -> Fill {
        let mut fill = Fill::default();
        for item in each_item(lines) {
            fill.items += 1;
            for (place, (name, value)) in members(item).enumerate() {
                fill.count(place, &name, u64::from(!is_blank(value)));
            }
        }
        fill
    }

    pub fn add(&mut self, more: &Fill) {
        self.items += more.items;
        for (place, (name, filled)) in more.fields.iter().enumerate() {
            self.count(place, name, *filled);
        }
    }

    /// `likely` is where the field is if all items have the same keys.
    fn count(&mut self, likely: usize, name: &str, filled: u64) {
        let is_it = |field: &(String, u64)| field.0 == name;
        let place = match self.fields.get(likely).is_some_and(is_it) {
            true => Some(likely),
            false => self.fields.iter().position(is_it),
        };
        match place {
            Some(place) => self.fields[place].1 += filled,
            None if self.fields.len() < MOST_FIELDS && name.len() <= LONGEST_NAME => {
                self.fields.push((name.to_owned(), filled));
            }
            None => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn blanks_fill_nothing_and_zero_does() {
        let mut fill =
            Fill::of(b"{\"a\":0,\"b\":\" \\n\",\"c\":{\"a\":1}}\n{\"c\":[],\"a\":\"\"}\n");
        fill.add(&Fill::of(b"{\"d\":false,\"a\":\"\\\"\",\"b\":null}\n"));
        let fields = [("a", 2), ("b", 0), ("c", 1), ("d", 1)];
        assert_eq!(fill.items, 3);
        assert_eq!(fill.fields, fields.map(|(name, n)| (name.to_owned(), n)));
    }

    #[test]
    fn keys_that_never_repeat_take_bounded_room() {
        let lines: String = (0..1000).map(|n| format!("{{\"{n}\":1}}\n")).collect();
        let fill = Fill::of(lines.as_bytes());
        assert_eq!((fill.items, fill.fields.len()), (1000, MOST_FIELDS));
    }
}
