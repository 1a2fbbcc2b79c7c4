//! Node kinds and element names as small numbers, and the classes the HTML standard puts them in.

use std::borrow::Cow;

use foldhash::HashMap;

/// What a node is: one of the kinds below, a known HTML name, or a name from a page's [`Names`].
pub type Tag = u32;

/// Text whose character references are still to be decoded.
pub const TEXT: Tag = 0;
/// Text that has no character references: a script, a style sheet, CDATA.
pub const RAW_TEXT: Tag = 1;
pub const COMMENT: Tag = 2;
pub const INSTRUCTION: Tag = 3;
pub const DOCUMENT: Tag = 4;
const FIRST_ELEMENT: Tag = 5;

pub fn is_text(tag: Tag) -> bool {
    tag <= RAW_TEXT
}

pub fn is_element(tag: Tag) -> bool {
    tag >= FIRST_ELEMENT
}

/// A set of the classes below.
pub type Classes = u32;

/// The standard's "special" category.
pub const SPECIAL: Classes = 1;
/// Hides the elements outside it from an end tag.
pub const SCOPE: Classes = 1 << 1;
/// Closes an open `p`, and does nothing else.
pub const BLOCK: Classes = 1 << 2;
/// Is opened again if something else closes it.
pub const FORMATTING: Classes = 1 << 3;
pub const HEADING: Classes = 1 << 4;
/// Has an end tag that can be implied.
pub const OPTIONAL_END: Classes = 1 << 5;
pub const VOID: Classes = 1 << 6;
pub const TABLE_PART: Classes = 1 << 7;
/// Follows the rules of `head` wherever it is.
pub const METADATA: Classes = 1 << 8;
/// Ends SVG or MathML content.
pub const LEAVES_SVG: Classes = 1 << 9;

#[inline(always)]
pub fn classes(tag: Tag) -> Classes {
    CLASSES.get(tag as usize).copied().unwrap_or(0)
}

macro_rules! known_tags {
    ($($constant:ident $name:literal $classes:expr;)*) => {
        #[allow(non_camel_case_types, clippy::upper_case_acronyms)]
        enum Order { $($constant),* }
        $(pub const $constant: Tag = FIRST_ELEMENT + Order::$constant as Tag;)*
        const KNOWN: &[(Tag, &str)] = &[$(($constant, $name)),*];
        const CLASSES: &[Classes] = &[0, 0, 0, 0, 0, $($classes),*];
    };
}

// Names that no rule mentions are here because they are common, and quicker to look up this way.
known_tags! {
    A "a" FORMATTING;
    ABBR "abbr" 0;
    ACRONYM "acronym" 0;
    ADDRESS "address" SPECIAL | BLOCK;
    ANNOTATION_XML "annotation-xml" 0;
    APPLET "applet" SPECIAL | SCOPE;
    AREA "area" SPECIAL | VOID;
    ARTICLE "article" SPECIAL | BLOCK;
    ASIDE "aside" SPECIAL | BLOCK;
    AUDIO "audio" 0;
    B "b" FORMATTING | LEAVES_SVG;
    BASE "base" SPECIAL | VOID | METADATA;
    BASEFONT "basefont" SPECIAL | VOID | METADATA;
    BDI "bdi" 0;
    BGSOUND "bgsound" SPECIAL | VOID | METADATA;
    BIG "big" FORMATTING | LEAVES_SVG;
    BLOCKQUOTE "blockquote" SPECIAL | BLOCK | LEAVES_SVG;
    BODY "body" SPECIAL | LEAVES_SVG;
    BR "br" SPECIAL | VOID | LEAVES_SVG;
    BUTTON "button" SPECIAL;
    CANVAS "canvas" 0;
    CAPTION "caption" SPECIAL | SCOPE | TABLE_PART;
    CENTER "center" SPECIAL | BLOCK | LEAVES_SVG;
    CIRCLE "circle" 0;
    CITE "cite" 0;
    CODE "code" FORMATTING | LEAVES_SVG;
    COL "col" SPECIAL | VOID | TABLE_PART;
    COLGROUP "colgroup" SPECIAL | TABLE_PART;
    DD "dd" SPECIAL | OPTIONAL_END | LEAVES_SVG;
    DEFS "defs" 0;
    DEL "del" 0;
    DESC "desc" 0;
    DETAILS "details" SPECIAL | BLOCK;
    DFN "dfn" 0;
    DIALOG "dialog" BLOCK;
    DIR "dir" SPECIAL | BLOCK;
    DIV "div" SPECIAL | BLOCK | LEAVES_SVG;
    DL "dl" SPECIAL | BLOCK | LEAVES_SVG;
    DT "dt" SPECIAL | OPTIONAL_END | LEAVES_SVG;
    EM "em" FORMATTING | LEAVES_SVG;
    EMBED "embed" SPECIAL | VOID | LEAVES_SVG;
    FIELDSET "fieldset" SPECIAL | BLOCK;
    FIGCAPTION "figcaption" SPECIAL | BLOCK;
    FIGURE "figure" SPECIAL | BLOCK;
    FONT "font" FORMATTING;
    FOOTER "footer" SPECIAL | BLOCK;
    FOREIGNOBJECT "foreignobject" 0;
    FORM "form" SPECIAL;
    FRAME "frame" SPECIAL | VOID;
    FRAMESET "frameset" SPECIAL;
    G "g" 0;
    H1 "h1" SPECIAL | HEADING | LEAVES_SVG;
    H2 "h2" SPECIAL | HEADING | LEAVES_SVG;
    H3 "h3" SPECIAL | HEADING | LEAVES_SVG;
    H4 "h4" SPECIAL | HEADING | LEAVES_SVG;
    H5 "h5" SPECIAL | HEADING | LEAVES_SVG;
    H6 "h6" SPECIAL | HEADING | LEAVES_SVG;
    HEAD "head" SPECIAL | LEAVES_SVG;
    HEADER "header" SPECIAL | BLOCK;
    HGROUP "hgroup" SPECIAL | BLOCK;
    HR "hr" SPECIAL | VOID | LEAVES_SVG;
    HTML "html" SPECIAL | SCOPE;
    I "i" FORMATTING | LEAVES_SVG;
    IFRAME "iframe" SPECIAL;
    IMAGE "image" 0;
    IMG "img" SPECIAL | VOID | LEAVES_SVG;
    INPUT "input" SPECIAL | VOID;
    INS "ins" 0;
    ISINDEX "isindex" SPECIAL;
    KBD "kbd" 0;
    KEYGEN "keygen" VOID;
    LABEL "label" 0;
    LEGEND "legend" 0;
    LI "li" SPECIAL | OPTIONAL_END | LEAVES_SVG;
    LINE "line" 0;
    LINK "link" SPECIAL | VOID | METADATA;
    LISTING "listing" SPECIAL | LEAVES_SVG;
    MAIN "main" SPECIAL | BLOCK;
    MALIGNMARK "malignmark" 0;
    MAP "map" 0;
    MARK "mark" 0;
    MARQUEE "marquee" SPECIAL | SCOPE;
    MATH "math" 0;
    MENU "menu" SPECIAL | BLOCK | LEAVES_SVG;
    META "meta" SPECIAL | VOID | METADATA | LEAVES_SVG;
    MGLYPH "mglyph" 0;
    MI "mi" 0;
    MN "mn" 0;
    MO "mo" 0;
    MROW "mrow" 0;
    MS "ms" 0;
    MTEXT "mtext" 0;
    NAV "nav" SPECIAL | BLOCK;
    NOBR "nobr" FORMATTING | LEAVES_SVG;
    NOEMBED "noembed" SPECIAL;
    NOFRAMES "noframes" SPECIAL | METADATA;
    NOSCRIPT "noscript" SPECIAL;
    OBJECT "object" SPECIAL | SCOPE;
    OL "ol" SPECIAL | BLOCK | LEAVES_SVG;
    OPTGROUP "optgroup" OPTIONAL_END;
    OPTION "option" OPTIONAL_END;
    P "p" SPECIAL | BLOCK | OPTIONAL_END | LEAVES_SVG;
    PARAM "param" SPECIAL | VOID;
    PATH "path" 0;
    PICTURE "picture" 0;
    PLAINTEXT "plaintext" SPECIAL;
    POLYGON "polygon" 0;
    POLYLINE "polyline" 0;
    PRE "pre" SPECIAL | LEAVES_SVG;
    Q "q" 0;
    RB "rb" OPTIONAL_END;
    RECT "rect" 0;
    RP "rp" OPTIONAL_END;
    RT "rt" OPTIONAL_END;
    RTC "rtc" OPTIONAL_END;
    RUBY "ruby" LEAVES_SVG;
    S "s" FORMATTING | LEAVES_SVG;
    SAMP "samp" 0;
    SCRIPT "script" SPECIAL | METADATA;
    SEARCH "search" BLOCK;
    SECTION "section" SPECIAL | BLOCK;
    SELECT "select" SPECIAL | SCOPE;
    SMALL "small" FORMATTING | LEAVES_SVG;
    SOURCE "source" SPECIAL | VOID;
    SPAN "span" LEAVES_SVG;
    STOP "stop" 0;
    STRIKE "strike" FORMATTING | LEAVES_SVG;
    STRONG "strong" FORMATTING | LEAVES_SVG;
    STYLE "style" SPECIAL | METADATA;
    SUB "sub" LEAVES_SVG;
    SUMMARY "summary" SPECIAL | BLOCK;
    SUP "sup" LEAVES_SVG;
    SVG "svg" 0;
    SYMBOL "symbol" 0;
    TABLE "table" SPECIAL | SCOPE | LEAVES_SVG;
    TBODY "tbody" SPECIAL | TABLE_PART;
    TD "td" SPECIAL | SCOPE | TABLE_PART;
    TEMPLATE "template" SPECIAL | SCOPE | METADATA;
    TEXTAREA "textarea" SPECIAL;
    TFOOT "tfoot" SPECIAL | TABLE_PART;
    TH "th" SPECIAL | SCOPE | TABLE_PART;
    THEAD "thead" SPECIAL | TABLE_PART;
    TIME "time" 0;
    TITLE "title" SPECIAL | METADATA;
    TR "tr" SPECIAL | TABLE_PART;
    TRACK "track" SPECIAL | VOID;
    TT "tt" FORMATTING | LEAVES_SVG;
    U "u" FORMATTING | LEAVES_SVG;
    UL "ul" SPECIAL | BLOCK | LEAVES_SVG;
    USE "use" 0;
    VAR "var" LEAVES_SVG;
    VIDEO "video" 0;
    WBR "wbr" SPECIAL | VOID;
    XMP "xmp" SPECIAL;
}

const SLOTS: usize = 1024;

const fn slot(key: u64) -> usize {
    (key.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 54) as usize
}

/// The first eight bytes of a name as a number.
const fn pack(name: &[u8]) -> u64 {
    let (mut key, mut at) = (0, 0);
    while at < name.len() && at < 8 {
        key |= (name[at] as u64) << (8 * at);
        at += 1;
    }
    key
}

/// An open-addressed table from packed names to tags, and each tag's packed name.
static LOOKUP: ([u8; SLOTS], [u64; 256]) = {
    let (mut slots, mut keys) = ([0; SLOTS], [0; 256]);
    let mut index = 0;
    while index < KNOWN.len() {
        let (tag, name) = KNOWN[index];
        keys[tag as usize] = pack(name.as_bytes());
        let mut at = slot(keys[tag as usize]);
        while slots[at] != 0 {
            at = (at + 1) % SLOTS;
        }
        slots[at] = tag as u8;
        index += 1;
    }
    (slots, keys)
};

/// For each known tag, its packed name followed by `>`, and the mask of those bytes. The entry of
/// a longer name matches nothing.
pub static ENDINGS: [(u64, u64); CLASSES.len()] = {
    let mut endings = [(1, 0); CLASSES.len()];
    let mut index = 0;
    while index < KNOWN.len() {
        let (tag, name) = KNOWN[index];
        if name.len() < 8 {
            let ending = pack(name.as_bytes()) | (b'>' as u64) << (8 * name.len());
            endings[tag as usize] = (ending, u64::MAX >> (56 - 8 * name.len()));
        }
        index += 1;
    }
    endings
};

/// The known tag whose lower-case name begins with the bytes of `key`, which are the whole name
/// if there are fewer than eight.
#[inline(always)]
pub fn known_packed(key: u64) -> Option<Tag> {
    let mut at = slot(key);
    loop {
        match LOOKUP.0[at] {
            0 => return None,
            tag if LOOKUP.1[tag as usize] == key => return Some(tag.into()),
            _ => at = (at + 1) % SLOTS,
        }
    }
}

/// The known tag with this lower-case name.
pub fn known(name: &str) -> Option<Tag> {
    known_packed(pack(name.as_bytes()))
        .filter(|tag| KNOWN[(tag - FIRST_ELEMENT) as usize].1 == name)
}

/// A tag or attribute name as HTML reads it.
pub fn html_name(written: &str) -> Cow<'_, str> {
    if written.bytes().any(|b| b.is_ascii_uppercase() || b == 0) {
        Cow::Owned(written.to_ascii_lowercase().replace('\0', "\u{fffd}"))
    } else {
        Cow::Borrowed(written)
    }
}

/// The names of one page that have no known tag. In XML that is all of them.
#[derive(Default)]
pub struct Names {
    tags: HashMap<Box<str>, Tag>,
    names: Vec<Box<str>>,
}

impl Names {
    const FIRST: Tag = FIRST_ELEMENT + KNOWN.len() as Tag;

    pub fn get(&self, name: &str) -> Option<Tag> {
        self.tags.get(name).copied()
    }

    pub fn add(&mut self, name: &str) -> Tag {
        self.get(name).unwrap_or_else(|| {
            let tag = Self::FIRST + self.names.len() as Tag;
            self.names.push(name.into());
            self.tags.insert(name.into(), tag);
            tag
        })
    }

    pub fn add_html(&mut self, written: &str) -> Tag {
        let name = html_name(written);
        known(&name).unwrap_or_else(|| self.add(&name))
    }

    /// The name of an element's tag.
    pub fn name(&self, tag: Tag) -> &str {
        match tag.checked_sub(Self::FIRST) {
            Some(index) => &self.names[index as usize],
            None => KNOWN[(tag - FIRST_ELEMENT) as usize].1,
        }
    }
}
