use std::path::Path;

use encoding_rs::{Encoding, GBK, KOI8_R, SHIFT_JIS, UTF_8, WINDOWS_1251, WINDOWS_1252};
use memchr::memmem;

use super::*;
use crate::fetch::{Kind, decode, kind, prescan};

fn text(content_type: &str, body: &[u8]) -> (String, &'static str) {
    let response = response(200, &[("content-type", content_type)], body);
    let (text, encoding) = decode(&response, &url("http://shop.test/"), None);
    (text.into(), encoding.name())
}

#[test]
fn declarations_are_found_as_in_the_html5lib_suite() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../shared/data/html5lib/encoding");
    if !folder.exists() {
        return eprintln!("skipped: {} is absent", folder.display());
    }
    let (mut cases, mut wrong) = (0, Vec::new());
    for file in ["tests1.dat", "tests2.dat"] {
        let data = std::fs::read(folder.join(file)).unwrap();
        for start in memmem::find_iter(&data, b"#data\n") {
            let case = &data[start + 6..];
            let (body, rest) = case.split_at(memmem::find(case, b"\n#encoding\n").unwrap());
            let label = rest[11..].split(|byte| *byte == b'\n').next().unwrap();
            let marked = Encoding::for_bom(body).map(|found| found.0);
            // The suite has no detection, and takes what declares nothing for windows-1252.
            let found = marked.or(prescan::meta(body)).unwrap_or(WINDOWS_1252);
            cases += 1;
            if Some(found) != Encoding::for_label(label) {
                wrong.push(format!(
                    "{found:?}: {:.300}",
                    body.escape_ascii().to_string()
                ));
            }
        }
    }
    assert!(cases > 70 && wrong.is_empty(), "of {cases}: {wrong:#?}");
}

#[test]
fn the_mark_comes_first_then_forcing_then_the_header_then_the_document() {
    let chosen = |header: &str, body: &[u8], forced| {
        let response = response(200, &[("content-type", header)], body);
        decode(&response, &url("http://shop.test/"), forced).1
    };
    let (labelled, meta) = ("text/html; Charset=\"cp1251\"", b"<meta charset=koi8-r>");
    assert_eq!(chosen(labelled, b"\xef\xbb\xbf<p>", Some(GBK)), UTF_8);
    assert_eq!(chosen(labelled, meta, Some(GBK)), GBK);
    assert_eq!(chosen(labelled, meta, None), WINDOWS_1251);
    assert_eq!(chosen("text/html; charset=none", meta, None), KOI8_R);
    assert_eq!(text(labelled, "\u{feff}é".as_bytes()).0, "é");
    assert_eq!(text(labelled, b"\xff\xfea\0"), ("a".into(), "UTF-16LE"));
}

#[test]
fn xml_goes_by_its_declaration_and_not_by_a_meta() {
    let declared = b"<?xml version='1.0' encoding = 'koi8-r'?><a>\xc1</a>";
    assert_eq!(text("application/rss+xml", declared).1, "KOI8-R");
    assert_eq!(
        text("text/xml", b"<a><meta charset='koi8-r'/></a>").1,
        "UTF-8"
    );
}

#[test]
fn a_meta_counts_until_the_head_ends() {
    let filler = "x".repeat(2000);
    let late =
        format!("<head><script>'<p><meta charset=gbk>{filler}'</script><meta charset=koi8-r>");
    assert_eq!(text("text/html", late.as_bytes()).1, "KOI8-R");
    let in_body = format!("<p>{filler}<meta charset=koi8-r>");
    assert_eq!(text("text/html", in_body.as_bytes()).1, "UTF-8");
}

#[test]
fn json_is_utf8_unless_it_cannot_be() {
    let labelled = "application/json; charset=ISO-8859-1";
    assert_eq!(text(labelled, "\"é\"".as_bytes()).0, "\"é\"");
    assert_eq!(text(labelled, b"\"\xe9\"").0, "\"é\"");
}

#[test]
fn an_undeclared_encoding_is_detected() {
    for (encoding, words) in [
        (SHIFT_JIS, "東京の天気は晴れです。明日は雨が降るでしょう。"),
        (GBK, "今天北京的天气很好，我们去公园散步。"),
        (WINDOWS_1251, "Сегодня в городе хорошая погода."),
        (WINDOWS_1252, "Un café très chaud, s'il vous plaît."),
        (UTF_8, "naïve"),
    ] {
        let page = format!("<p>{}{words}</p>", " ".repeat(100_000));
        let (text, name) = text("text/html", &encoding.encode(&page).0);
        assert!(text == page && name == encoding.name(), "{words}: {name}");
    }
    let damaged = ["<p>Größe, Maße, Füße".as_bytes(), b"\xc3...</p>"].concat();
    assert_eq!(
        text("text/html", &damaged).0,
        "<p>Größe, Maße, Füße\u{fffd}...</p>"
    );
}

#[test]
fn valid_text_shares_the_bodys_memory() {
    for (header, body) in [("text/html", "é"), ("text/html; charset=latin1", "ascii")] {
        let response = response(200, &[("content-type", header)], body.as_bytes());
        let (text, _) = decode(&response, &url("http://shop.test/"), None);
        assert_eq!(text.as_ptr(), response.body.as_ptr());
    }
}

#[test]
fn the_kind_follows_the_label_unless_the_body_plainly_disagrees() {
    for (header, body, expected) in [
        ("TEXT/HTML;charset=x", "plain words", Kind::Html),
        ("text/html", "[1] <b>note</b>", Kind::Html),
        ("text/html", " {\"a\": \"<b>\"}", Kind::Other),
        ("application/xhtml+xml", "<?xml?><html/>", Kind::Html),
        ("application/atom+xml", "<feed/>", Kind::Xml),
        ("application/json", "{}", Kind::Other),
        ("application/json", "<!DOCTYPE html>", Kind::Html),
        ("text/plain", "\u{feff}\n<div>", Kind::Html),
        ("text/plain", "Notice: x\n<html lang=en>", Kind::Html),
        ("text/plain", "a <b> c", Kind::Other),
        ("", "<?xml version='1.0'?><html>", Kind::Html),
        ("", "<?xml version='1.0'?><stock>", Kind::Xml),
        ("application/octet-stream", "<urlset>", Kind::Xml),
        ("", "%PDF-1.7 <html>", Kind::Other),
        ("image/png", "<p>", Kind::Other),
    ] {
        let response = response(200, &[("content-type", header)], body.as_bytes());
        assert_eq!(kind(&response), expected, "{header} {body}");
    }
}

#[test]
fn any_bytes_from_any_host_decode_to_valid_text() {
    let parts = "<|</|meta |charset|=|'|\"|>|<!--|-->|<?xml |encoding|script|gbk|utf-16| |/|é";
    let parts: Vec<_> = parts.split('|').collect();
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..3000 {
        let mut body = Vec::new();
        for _ in 0..random.usize(..14) {
            body.extend(random.choice(&parts).unwrap().bytes());
            body.extend((random.u8(..8) == 0).then(|| random.u8(..)));
        }
        let header = random.choice(["", "text/html", "text/xml"]).unwrap();
        let host = random.choice(["a.test.", "[::1]", "A.РФ", "a_b"]).unwrap();
        let response = response(200, &[("content-type", header)], &body);
        let (text, _) = decode(&response, &url(&format!("http://{host}/")), None);
        assert!(str::from_utf8(text.as_bytes()).is_ok());
    }
}
