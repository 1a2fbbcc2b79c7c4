//! What a page's language says of a date or an amount that could be read in two ways.

use crate::dom::{Document, Place};

/// The languages and regions that put the month before the day.
const MONTH_FIRST: &str = "en en-us en-ca en-ph es-us fil tl ja ko zh hu";
/// Those that write a decimal comma, and the regions of theirs that do not.
const DECIMAL_COMMA: &str = "bg ca cs da de el es et fi fr hr hu id is it lt lv nb nl nn no pl pt \
                             ro ru sk sl sr sv tr uk vi";
const DECIMAL_POINT: &str = "ch li do gt hn mx ni pa pe pr sv us 419";

/// The `lang` of the page's root element.
pub struct Locale {
    pub language: String,
    pub region: String,
}

fn lists(list: &str, word: &str) -> bool {
    list.split(' ').any(|it| it == word)
}

impl Locale {
    pub fn of(page: &Document) -> Locale {
        let tag = Place::root(page).attribute("lang").unwrap_or_default();
        let mut parts = tag.trim().split(['-', '_']).map(str::to_ascii_lowercase);
        Locale {
            language: parts.next().unwrap_or_default(),
            region: parts.next_back().unwrap_or_default(),
        }
    }

    pub fn puts_day_first(&self) -> bool {
        let (language, region) = (&*self.language, &self.region);
        let is_regional = language == "en" && !region.is_empty();
        !(language.is_empty()
            || (!is_regional && lists(MONTH_FIRST, language))
            || lists(MONTH_FIRST, &format!("{language}-{region}")))
    }

    pub fn has_decimal_comma(&self) -> bool {
        lists(DECIMAL_COMMA, &self.language) && !lists(DECIMAL_POINT, &self.region)
    }
}
