//! The interface that the engine uses. Queries are compared with parsel's in the Python tests.

use super::error::DomError;
use super::{Document, Pattern, Query};

fn html(text: &str) -> Document {
    Document::html(text.into()).unwrap()
}

fn links(query: Query, doc: &Document) -> Vec<(String, bool)> {
    let links = query.links(doc).unwrap().into_iter();
    links
        .map(|link| (link.href.into(), link.nofollow))
        .collect()
}

#[test]
fn documents_queries_and_patterns_can_be_shared_between_threads() {
    let (doc, query) = (html("<p>1"), Query::css("p::text").unwrap());
    let pattern = Pattern::new(r"\d").unwrap();
    let run = || pattern.is_match(&query.first(&doc)?.unwrap());
    assert_eq!(
        std::thread::scope(|scope| scope.spawn(run).join().unwrap()),
        Ok(true)
    );
}

#[test]
fn an_empty_document_answers_every_query_with_nothing() {
    let doc = Document::empty();
    for query in [
        Query::css("*"),
        Query::xpath("count(//a)"),
        Query::xpath("."),
    ] {
        let query = query.unwrap();
        assert_eq!(query.first(&doc), Ok(None));
        assert_eq!(query.all(&doc), Ok(Vec::new()));
        assert_eq!(query.links(&doc), Ok(Vec::new()));
    }
    assert_eq!(doc.base_href(), None);
}

#[test]
fn links_come_from_the_element_from_inside_it_or_from_a_string() {
    let doc = html(
        "<link href=l><div><div><a href='a?x=1&amp;y' rel='me NoFollow'>t</a><a name=n></a></div>\
         <area href=b rel=nofollowing></div>",
    );
    let both = [("a?x=1&y".to_owned(), true), ("b".to_owned(), false)];
    for query in ["a[href], area[href]", "div", "div, a", "div ::attr(href)"] {
        assert_eq!(links(Query::css(query).unwrap(), &doc), both, "{query}");
    }
    assert_eq!(
        links(Query::css("link").unwrap(), &doc),
        [("l".to_owned(), false)]
    );
    assert_eq!(
        links(Query::xpath("//a/text()").unwrap(), &doc),
        [("t".to_owned(), false)]
    );
    assert_eq!(links(Query::xpath("string(//none)").unwrap(), &doc), []);
}

#[test]
fn the_base_is_the_first_with_an_href_outside_a_template() {
    let doc =
        html("<template><base href=t></template><base id=x><base href='/a&amp;b'><base href=c>");
    assert_eq!(doc.base_href().as_deref(), Some("/a&b"));
}

#[test]
fn the_search_for_a_class_in_the_page_s_text_misses_nothing() {
    let filler = "<p class=sales>sale &amp; more</p>".repeat(200);
    let query = Query::css(".sale::text").unwrap();
    for (markup, expected) in [
        ("<i class='x sale'>1</i>", &["1"][..]),
        ("<i class='s&#97;le'>1</i>", &["1"]),
        ("<i class='x&#32;sale'>1</i>", &["1"]),
        ("<p><b class=sale>1<p class=x>2</b>", &["1", "2"]),
        ("1<body class=sale>", &["1"]),
    ] {
        let doc = html(&format!("{filler}{markup}{filler}"));
        assert_eq!(query.all(&doc).unwrap(), expected, "{markup}");
    }
}

#[test]
fn extract_follows_parsel_s_rule_for_groups() {
    for (pattern, expected) in [
        (r"\d+", &["1", "22"][..]),
        (r"([a-z])(x)?\d", &["a", "", "b", ""]),
        (r"([a-z])(?P<extract>\d+)", &["1"]),
        (r"(?P<extract>x)?\d", &[]),
        (r"\d*", &["", "1", "", "", "22", ""]),
    ] {
        let found = Pattern::new(pattern).unwrap().extract("a1 b22").unwrap();
        assert_eq!(found, expected, "{pattern}");
    }
}

#[test]
fn a_bad_pattern_is_refused_with_its_place() {
    let error = Pattern::new(r"ab\p{L}").unwrap_err().to_string();
    assert_eq!(
        error,
        r"invalid regular expression `ab\p{L}` at character 3: Python's `re` has no such escape"
    );
    for bad in [
        "*a", "a**", "[a", "a)", "[z-a]", r"\1", "(?<n>a)", "a{2,1}", "\\",
    ] {
        assert!(Pattern::new(bad).is_err(), "{bad}");
    }
}

#[test]
fn too_many_namespaces_are_refused() {
    let declare = |count| {
        (0..count)
            .map(|n| format!(" xmlns:p{n}='u'"))
            .collect::<String>()
    };
    let parse = |count| Document::xml(format!("<r{}/>", declare(count)).into()).err();
    assert_eq!(parse(1024), None);
    assert_eq!(parse(1025), Some(DomError::TooManyNamespaces));
}

fn jumble(rng: &mut fastrand::Rng, pieces: &str, most: usize) -> String {
    let pieces: Vec<&str> = pieces.split(' ').chain([" "]).collect();
    let length = rng.usize(1..most);
    (0..length)
        .map(|_| pieces[rng.usize(..pieces.len())])
        .collect()
}

#[test]
fn on_any_input_first_is_the_first_of_all() {
    const XML: &str = "<a> <a> </a> <b </b> <p:a> xmlns:p='u' xmlns= k='1' p:k=\"é\" ' \" = > /> < & \
        &#x41; é <!-- --> <![CDATA[ ]]> <? ?> <! <!DOCTYPE [ ] </ \0 \r";
    const CSS: &str = "a b * . # é > + ~ , [k] [k!=1] [ ] :not( :has( :is( ) :nth-child(2) ::text \
        ::attr(k) :scope :empty | \\ ' & :";
    const XPATH: &str = "a * . .. / // @k @* [ ] [1] [last()] ( ) | = < - 1 'é' , count( name( id( \
        text() node() namespace:: following:: preceding:: ancestor-or-self:: re:test( substring(";
    const PATTERN: &str = r"a é ( ) (? (?P<n> (?P=n) [ ] ^ $ - { } 1 , * ? | \ \x \b \w i x : # <";
    let mut rng = fastrand::Rng::with_seed(3);
    let mut answered = 0;
    for _ in 0..1000 {
        let text = jumble(&mut rng, XML, 30);
        if let Ok(pattern) = Pattern::new(&jumble(&mut rng, PATTERN, 5)) {
            assert_eq!(
                pattern.is_match(&text).is_ok(),
                pattern.extract(&text).is_ok()
            );
        }
        let docs = [html(&text), Document::xml(text.as_str().into()).unwrap()];
        for _ in 0..5 {
            let css = Query::css(&jumble(&mut rng, CSS, 5));
            let xpath = Query::xpath(&jumble(&mut rng, XPATH, 7));
            for (query, doc) in css
                .iter()
                .chain(&xpath)
                .flat_map(|q| docs.each_ref().map(|d| (q, d)))
            {
                let expected = query.all(doc).map(|all| all.into_iter().next());
                answered += usize::from(matches!(expected, Ok(Some(_))));
                assert_eq!(query.first(doc), expected, "{query:?} on {text:?}");
            }
        }
    }
    assert!(answered > 200, "only {answered} queries found anything");
}
