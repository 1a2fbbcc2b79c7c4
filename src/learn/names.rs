//! What the names in markup say: which will last, and which mark a part beside the page's subject.

use std::sync::LazyLock;

use foldhash::HashSet;

use crate::dom::Place;

/// They describe one page's or one record's state.
static STATES: Words = LazyLock::new(|| {
    set(
        "active current selected first last odd even open closed new sale featured \
    hidden visible disabled enabled available unavailable instock outofstock sold soldout in out \
    is has no on off special discounted discount highlight highlighted success danger warning \
    low high true false checked expanded collapsed loaded lazy",
    )
});
/// They describe looks, so unrelated elements share them.
static LOOKS: Words = LazyLock::new(|| {
    set(
        "col row xs sm md lg xl mt mb ml mr mx my ms me pt pb pl pr px py m p w h d \
    flex grid block inline pull float left right center clearfix clear bold italic small large big \
    font bg border rounded shadow gap space justify align muted gray grey red green blue white \
    black container wrapper wrap inner outer pure span fa icon btn uppercase truncate relative \
    absolute leading tracking semibold medium base full notranslate docutils auto between \
    antialiased",
    )
});
/// Several fields of a page may each have one of these.
static GENERIC: Words = LazyLock::new(|| {
    set(
        "value val text item data field content label cell info detail details meta \
    entry box line link body section list attr attribute spec name literal pre reference internal",
    )
});
/// Parts that are about other things than the page is.
static ASIDES: Words = LazyLock::new(|| {
    set(
        "related recommended recommendations recommendation similar upsell upsells \
    crosssell also recently popular suggested suggestions trending sidebar minicart",
    )
});
/// Parts that every page has.
static CHROME: Words = LazyLock::new(|| {
    set(
        "nav navbar navigation navheader navfooter menu breadcrumb breadcrumbs crumbs \
    footer masthead toc sphinxsidebar pager pagination cookie banner",
    )
});
static STRUCK: Words = LazyLock::new(|| {
    set(
        "old was original regular compare strike strikethrough through struck rrp \
    msrp previous before crossed streichpreis altpreis uvp statt ancien barre antes anterior \
    tachado vecchio barrato oud oude stara",
    )
});

type Words = LazyLock<HashSet<&'static [u8]>>;

fn set(words: &'static str) -> HashSet<&'static [u8]> {
    words.split(' ').map(str::as_bytes).collect()
}

fn listed(list: &Words, word: &str) -> Option<&'static str> {
    let mut lower = [0; 16];
    let lower = lower.get_mut(..word.len())?;
    lower.copy_from_slice(word.as_bytes());
    lower.make_ascii_lowercase();
    str::from_utf8(list.get(&*lower)?).ok()
}

/// The runs of letters in a name, with `camelCase` taken apart.
pub fn words(name: &str) -> impl Iterator<Item = &str> {
    let mut rest = name;
    std::iter::from_fn(move || {
        rest = rest.trim_start_matches(|c: char| !c.is_alphabetic());
        let mut after_lower = false;
        let end = rest.find(|c: char| {
            let is_hump = std::mem::replace(&mut after_lower, c.is_lowercase()) && c.is_uppercase();
            is_hump || !c.is_alphabetic()
        });
        let word;
        (word, rest) = rest.split_at(end.unwrap_or(rest.len()));
        (!word.is_empty()).then_some(word)
    })
}

/// The share of the field's words that the name has, less a little for each other word.
pub fn likeness(field: &str, name: &str) -> f32 {
    let stem = |word: &str| word.to_lowercase().trim_end_matches('s').to_owned();
    let wanted: Vec<_> = words(field).map(stem).collect();
    let present: Vec<_> = words(name).map(stem).collect();
    let is_same = |a: &String, b: &String| {
        a == b || (a.len().min(b.len()) >= 4 && (b.contains(&**a) || a.starts_with(&**b)))
    };
    let shared = wanted.iter();
    let shared = shared.filter(|word| present.iter().any(|other| is_same(word, other)));
    let shared = shared.count() as f32;
    let others = (present.len() as f32 - shared).max(0.0);
    shared / (wanted.len().max(1) as f32 + 0.15 * others)
}

fn is_hash(part: &str) -> bool {
    let count = |test: fn(&char) -> bool| part.chars().filter(test).count();
    let (digits, capitals) = (count(char::is_ascii_digit), count(char::is_ascii_uppercase));
    let pieces = words(part).count();
    let has_inner_digit = digits > 0
        && !part
            .trim_end_matches(char::is_numeric)
            .chars()
            .all(char::is_alphabetic);
    let has_vowel = part.contains(|c: char| "aeiouyAEIOUY".contains(c) || !c.is_ascii());
    part.len() >= 5
        && (has_inner_digit
            || digits >= 3
            || !has_vowel
            || (capitals > 0 && pieces > 1 && part.len() < pieces * 3 + 1))
}

/// Whether a build tool made the name up, so that the site's next release may change it.
pub fn is_generated(name: &str) -> bool {
    let tools = ["css-", "sc-", "jsx-", "svelte-", "emotion-", "astro-"];
    tools.iter().any(|tool| name.starts_with(tool)) || name.split(['-', '_']).any(is_hash)
}

/// What a person wrote of a generated name, such as `Price_value__` of `Price_value__3xk2a`.
pub fn stem(name: &str) -> Option<&str> {
    let stem = &name[..=name.rfind(['-', '_'])?];
    let is_telling = words(stem).any(|word| word.len() >= 3) && !is_generated(stem);
    (is_generated(name) && is_telling).then_some(stem)
}

pub fn is_state(name: &str) -> bool {
    words(name).any(|word| listed(&STATES, word).is_some())
}

pub fn is_looks(name: &str) -> bool {
    let is_look = |word| listed(&LOOKS, word).is_some();
    name.contains([':', '[', '/'])
        || [
            "text-",
            "items-center",
            "items-start",
            "divide-",
            "overflow-",
        ]
        .iter()
        .any(|it| name.starts_with(it))
        || (words(name).any(is_look) && words(name).all(|word| is_look(word) || word.len() < 4))
}

pub fn is_generic(name: &str) -> bool {
    words(name).all(|word| listed(&GENERIC, word).is_some())
}

/// Whether elements in the same role on other pages should have this class.
pub fn is_steady(class: &str) -> bool {
    let is_plain = |c: char| c.is_alphabetic() || "-_".contains(c);
    class.chars().all(is_plain) && !is_generated(class) && !is_state(class) && !is_looks(class)
}

/// The first word of the element's classes and id that `find` knows.
fn named(element: Place, find: impl Fn(&str) -> Option<&'static str>) -> Option<&'static str> {
    ["class", "id"].into_iter().find_map(|attribute| {
        let names = element.attribute(attribute)?;
        // A wrapper may say what it has beside the content.
        let own = |name: &&str| {
            !["has-", "with-", "no-"]
                .iter()
                .any(|it| name.starts_with(it))
        };
        let names = names.split_ascii_whitespace().filter(own);
        names.flat_map(words).find_map(&find)
    })
}

/// The word by which the element is about other things than its page.
pub fn aside(element: Place) -> Option<&'static str> {
    match element.name() {
        "aside" => Some("aside"),
        "nav" => Some("nav"),
        "footer" => Some("footer"),
        "" | "html" | "body" => None,
        _ => named(element, |word| listed(&ASIDES, word)),
    }
}

pub fn is_chrome(element: Place) -> bool {
    let is_top = |parent: Place| parent.name() == "body";
    match element.name() {
        "" | "html" | "body" => false,
        "header" if element.parent().is_some_and(is_top) => true,
        _ => aside(element).is_some() || named(element, |word| listed(&CHROME, word)).is_some(),
    }
}

/// The word by which the element holds an amount that no longer applies.
pub fn struck(element: Place) -> Option<&'static str> {
    match element.name() {
        "del" | "s" | "strike" => Some("del"),
        _ => named(element, |word| listed(&STRUCK, word)).or_else(|| {
            let style = element.attribute("style")?;
            style.contains("line-through").then_some("del")
        }),
    }
}
