//! What each fuzz target checks. No I/O.
//!
//! The modules under test are included by path, so that only their own dependencies are built.

#[path = "../../src/dom/mod.rs"]
#[allow(dead_code, unused_imports, clippy::enum_variant_names)]
mod dom;
#[path = "../../src/model/mod.rs"]
#[allow(dead_code, unused_imports)]
mod model;
#[path = "../../src/crawl/robots_txt.rs"]
#[allow(dead_code)]
mod robots_txt;

use std::hint::black_box;

use dom::{Document, Elements, Query, QueryError};
use model::{Hosts, Request, Secrets, canonical, parse_range, parse_url};
use robots_txt::RobotsTxt;

fn write_out(doc: &Document) {
    black_box(doc.view(doc.root(), doc.revision()).get(doc.root()));
}

pub fn html(text: &str) {
    if let Ok(doc) = Document::html(text.into()) {
        write_out(&doc);
        dom::compare_builders(text);
    }
}

pub fn xml(text: &str) {
    if let Ok(doc) = Document::xml(text.into()) {
        write_out(&doc);
        doc.remove_namespaces();
        write_out(&doc);
    }
    for uri in [None, Some("u")] {
        let mut elements = Elements::new(text.into(), "item", uri).unwrap();
        while let Ok(Some(element)) = elements.read() {
            if let Some((doc, node)) = element.tree {
                black_box(doc.view(node, doc.revision()).get(node));
            }
        }
        black_box(elements.left_open());
    }
}

pub fn xpath(input: &str) {
    query(Query::xpath, input);
}

pub fn css(input: &str) {
    query(Query::css, input);
}

/// Stopping at the first match must give the first of all matches.
fn query(compile: fn(&str) -> Result<Query, QueryError>, input: &str) {
    const PAGE: &str = "<div class=a id=b><p>1<a href=x>é</a><!--c--></p><p lang=en>2</p></div>";
    let (source, page) = input.split_once('\n').unwrap_or((input, PAGE));
    let Ok(query) = compile(source) else { return };
    let docs = [Document::html(page.into()), Document::xml(page.into())];
    for doc in docs.iter().flatten() {
        if let Ok(all) = query.all(doc) {
            assert_eq!(query.first(doc).unwrap().as_ref(), all.first());
        }
        black_box(query.links(doc).is_ok());
    }
}

pub fn robots(input: &[u8]) {
    let (path, body) = input.split_at(memchr::memchr(b'\n', input).unwrap_or(0));
    let robots = RobotsTxt::parse(body, "netweir/1");
    let path = String::from_utf8_lossy(path);
    let url = parse_url(&format!("http://a.example/{path}")).unwrap();
    black_box((robots.allows(&url), robots.crawl_delay()));
    for line in String::from_utf8_lossy(body).lines() {
        black_box(robots_txt::sitemap_in(line));
    }
}

pub fn url(input: &str) {
    let (first, second) = input.split_once('\n').unwrap_or((input, ""));
    let mut secrets = Secrets::default();
    secrets.add(second);
    black_box((secrets.scrub(first), parse_range(first).is_ok()));
    let mut hosts = Hosts::from_domains([second]).unwrap_or_default();
    let Ok(base) = parse_url(first) else { return };
    let link = base.join(second).ok();
    let link = link.and_then(|link| parse_url(link.as_str()).ok());
    for url in link.into_iter().chain([base]) {
        hosts.add_origin(&url);
        assert!(hosts.contains(&url));
        let once = canonical(&url);
        assert_eq!(canonical(&parse_url(&once).unwrap()), once);
        black_box(Request::get(url).fingerprint());
    }
}
