//! Both tree builders against html5lib's expected trees, and against stock html5ever.

use std::fmt::Write;
use std::path::{Path, PathBuf};

use super::compare::{Outline, check, outline};
use crate::dom::error::DomError;
use crate::dom::tree::MAX_DEPTH;
use crate::dom::{Document, Query};

fn files(folder: &Path, extension: &str) -> Vec<PathBuf> {
    let Ok(entries) = folder.read_dir() else {
        eprintln!("skipped: {} is absent", folder.display());
        return Vec::new();
    };
    let mut paths: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
    paths.retain(|path| path.extension().is_some_and(|found| found == extension));
    paths.sort();
    paths
}

/// html5lib's expected tree in the notation of [`Outline`].
fn expected_outline(document: &str) -> String {
    let mut out = Outline::default();
    // The depths of the open templates' "content" lines, which our tree does not have.
    let mut contents: Vec<usize> = Vec::new();
    let document = format!("\n{document}");
    let mut lines = document.split("\n| ").skip(1).peekable();
    let is_attr = |line: &&str| !line.trim_start().starts_with('"') && line.ends_with('"');
    while let Some(line) = lines.next() {
        let text = line.trim_start_matches(' ');
        let level = (line.len() - text.len()) / 2;
        contents.retain(|&content| content < level);
        let depth = level - contents.len();
        if text == "content" {
            contents.push(level);
        } else if text.starts_with('"') || text.starts_with("<!--") {
            out.line(depth, text);
        } else if !text.starts_with("<!DOCTYPE") {
            let name = text[1..text.len() - 1].rsplit(' ').next().unwrap();
            let attrs = std::iter::from_fn(|| lines.next_if(is_attr));
            let attrs = attrs.map(|line| {
                let (name, value) = line.trim_start().split_once("=\"").unwrap();
                (name.replace(' ', ":"), value[..value.len() - 1].to_owned())
            });
            out.element(depth, name, attrs);
        }
    }
    out.0
}

#[test]
fn html5lib_cases_give_the_expected_trees() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../shared/data/html5lib");
    for path in files(&folder.join("tree-construction"), "dat") {
        let text = format!("\n\n{}", std::fs::read_to_string(&path).unwrap());
        for case in text.split("\n\n#data\n").skip(1) {
            let case = format!("\n{case}");
            let (html, rest) = case.split_once("\n#errors").unwrap();
            let html = html.strip_prefix('\n').unwrap_or(html);
            check(html);
            // `selectedcontent` is filled by cloning, which is the DOM's work and not the parser's.
            if rest.contains("#document-fragment")
                || rest.contains("#script-on")
                || html.contains("<selectedcontent")
            {
                continue;
            }
            let document = rest.split_once("#document\n").unwrap().1;
            let expected = expected_outline(document.trim_end_matches('\n'));
            let found = outline(&Document::html(html.into()).unwrap());
            assert_eq!(found, expected, "{html:?} in {}", path.display());
        }
    }
}

#[test]
fn real_pages_take_the_direct_builder_and_give_the_standard_tree() {
    for folder in [
        "/usr/share/doc/python3.11/html/library",
        "/usr/share/doc/postgresql-doc-15/html",
    ] {
        for path in files(Path::new(folder), "html").iter().step_by(40) {
            let html = std::fs::read_to_string(path).unwrap();
            assert!(check(&html), "{} was hard", path.display());
        }
    }
}

/// Random markup from a few names at a time, so that their rules meet.
fn soup(rng: &mut fastrand::Rng) -> String {
    const NAMES: &str = "a a b b i font nobr p p div div span li ul ol dd dt h1 h2 pre form form \
        button table table tr td td th tbody thead caption col colgroup select option optgroup \
        input hr br img image textarea title script style noscript template html head body meta \
        link svg math mi mglyph desc foreignObject annotation-xml path object marquee ruby rt rb \
        rtc xmp iframe frameset frame plaintext dialog address listing param x-y DIV blockquote";
    const ATTRS: &[&str] = &[
        " a=1",
        " A='1'",
        " b=\"x>y\"",
        " b = '&amp;&lt'",
        " type=hidden",
        " color=red",
        "/",
        " /",
        " =",
        "=\"",
        "'",
        " c=d/",
        " e=&copy=",
        " encoding=text/html",
        "\r\n",
        " f=\"\r\n\"",
        "\0",
    ];
    const TEXTS: &[&str] = &[
        " ",
        " ",
        "\n",
        "\r\n",
        "\r",
        "x",
        "x",
        " é ",
        "&amp;",
        "&am",
        "p;",
        "&notit;",
        "&#32;",
        "&#x80;",
        "&#10;",
        "<",
        "< ",
        "</>",
        "</ x>",
        "<?x>",
        "<!--c-->",
        "<!--",
        "-->",
        "--!>",
        "<!-->",
        "-",
        "<![CDATA[<&]]>",
        "<!DOCTYPE html>",
        "<!doctype x>",
        "\0",
        ">",
    ];
    let all: Vec<&str> = NAMES.split_whitespace().collect();
    let names: Vec<&str> = (0..rng.usize(2..12))
        .map(|_| all[rng.usize(..all.len())])
        .collect();
    let texts = &TEXTS[..[2, 8, TEXTS.len()][rng.usize(..3)]];
    let starts = [
        "",
        "<!DOCTYPE html>",
        "<body>",
        "<table><tr><td>",
        "<head>",
        "<svg>",
    ];
    let mut html = starts[rng.usize(..starts.len())].to_owned();
    for _ in 0..rng.usize(1..40) {
        let kind = rng.u8(..10);
        if kind < 2 {
            html += texts[rng.usize(..texts.len())];
            continue;
        }
        html += if kind < 7 { "<" } else { "</" };
        html += names[rng.usize(..names.len())];
        while rng.u8(..6) == 0 {
            html += ATTRS[rng.usize(..ATTRS.len())];
        }
        html += ">";
    }
    html
}

#[test]
fn tag_soup_gives_the_same_tree_by_every_path() {
    const PAGES: usize = 4000;
    let mut rng = fastrand::Rng::with_seed(1);
    let direct = (0..PAGES).filter(|_| check(&soup(&mut rng))).count();
    assert!((PAGES / 2..PAGES).contains(&direct), "{direct} were direct");
}

#[test]
fn misnested_formatting_and_tables_give_the_same_tree_by_every_path() {
    let all = "a b i u em nobr div p li span form button table tr td svg template object col br";
    let all: Vec<&str> = all.split(' ').collect();
    let mut rng = fastrand::Rng::with_seed(2);
    for _ in 0..1500 {
        let mut html = String::new();
        let names = &all[..[12, 15, all.len()][rng.usize(..3)]];
        for _ in 0..rng.usize(5..50) {
            let slash = ["", "", "/"][rng.usize(..3)];
            let text = ["", "", "x", " "][rng.usize(..4)];
            _ = write!(html, "<{slash}{}>{text}", names[rng.usize(..names.len())]);
        }
        check(&html);
    }
}

#[test]
fn common_sloppiness_stays_with_the_direct_builder() {
    for html in [
        "<p><b>bold<p>still bold</b> plain",
        "<b><i>crossed</b></i><a href=1>one<a href=2>two",
        "<a href=1><div><font><p>card<a href=2>inner</a></font></div></a>",
        "a<table>&nbsp;<br> <tr><div>x<td>1</td><font>y</tr> <a name=n></a><p></table>",
        "<ul><li>one<li>two</span></div></p></ul></br>",
        "<div><form><div></form>text</div></div><form></form>",
        "<table><form><input type=hidden><tr><td><font>a<td>b</font></tr></b></form></table>",
        "<head></head>\n<!-- c --><meta><script></script>\n<body class=a><body id=b>",
        "<body></body>\n<script></script></html>\n<!-- cached -->\n<div>late</div>",
        "<template><div><template><p></template></div></template><svg><title>t</title><path/></svg>",
        "<select><optgroup><option>a<option>b<optgroup><option>c</select>",
    ] {
        assert!(check(html), "{html:?} was hard");
    }
}

#[test]
fn a_tracking_pixel_does_not_end_the_head() {
    let html = "<head><noscript><img src=p></noscript><title>t</title></head>";
    assert!(check(html));
    let doc = Document::html(html.into()).unwrap();
    let found = Query::css("head > title::text, head img::attr(src)").unwrap();
    assert_eq!(found.all(&doc).unwrap(), ["p", "t"]);
}

#[test]
fn both_builders_stop_at_the_same_depth() {
    // The NUL sends a page to the standard builder. `html` and `body` are two levels.
    for start in ["", "\0"] {
        let nested = |levels| Document::html(format!("{start}{}x", "<span>".repeat(levels)).into());
        assert!(nested(MAX_DEPTH - 2).is_ok());
        assert_eq!(nested(MAX_DEPTH - 1).err(), Some(DomError::TooDeep));
        assert_eq!(nested(1_000_000).err(), Some(DomError::TooDeep));
    }
}

#[test]
fn reopened_formatting_cannot_multiply_a_page() {
    let bold: String = (0..200).map(|n| format!("<b id={n}>")).collect();
    for start in ["", "\0"] {
        let html = format!("{start}<p>{bold}{}", "<p>x".repeat(2000));
        assert_eq!(
            Document::html(html.into()).err(),
            Some(DomError::TooManyNodes)
        );
    }
}
