//! Turns a body into text, choosing the encoding as browsers do.

use std::borrow::Cow;

use bytes::Bytes;
use bytestring::ByteString;
use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::{Encoding, UTF_8};
use http::header::CONTENT_TYPE;
use url::Url;

use super::media::{Kind, Label, kind, label};
use super::prescan;
use crate::model::Response;

/// Detection is slow, and more text than this does not change its mind.
const SAMPLE: usize = 32 << 10;

/// The text and its encoding: by byte order mark, `forced`, the header, the document's own
/// declaration, or else detection. Valid UTF-8 and ASCII share the body's memory.
pub fn decode(
    response: &Response,
    url: &Url,
    forced: Option<&'static Encoding>,
) -> (ByteString, &'static Encoding) {
    let body = &response.body;
    if let Some((encoding, mark)) = Encoding::for_bom(body) {
        return (text_of(&body.slice(mark..), encoding).0, encoding);
    }
    let is_json = label(response) == Label::Json;
    // JSON is UTF-8, and frameworks label it with their default regardless.
    let stated = forced.or_else(|| (!is_json).then(|| declared(response))?);
    let likely = stated.unwrap_or(UTF_8);
    let (text, malformed) = text_of(body, likely);
    if stated.is_some() || !malformed {
        return (text, likely);
    }
    let encoding = match is_json {
        true => in_header(response).unwrap_or(UTF_8),
        false => detect(body, url),
    };
    match encoding == likely {
        true => (text, encoding),
        false => (text_of(body, encoding).0, encoding),
    }
}

/// Also says whether any bytes had to be replaced.
fn text_of(body: &Bytes, encoding: &'static Encoding) -> (ByteString, bool) {
    let (text, malformed) = encoding.decode_without_bom_handling(body);
    let text = match text {
        // SAFETY: the bytes are exactly those of a `str`.
        Cow::Borrowed(text) => unsafe {
            ByteString::from_bytes_unchecked(body.slice_ref(text.as_bytes()))
        },
        Cow::Owned(text) => text.into(),
    };
    (text, malformed)
}

fn in_header(response: &Response) -> Option<&'static Encoding> {
    let mut lines = response.headers.get_all(CONTENT_TYPE).iter().rev();
    lines.find_map(|line| prescan::charset_parameter(line.as_bytes()))
}

fn declared(response: &Response) -> Option<&'static Encoding> {
    let body = &response.body;
    in_header(response).or_else(|| match kind(response) {
        Kind::Html => prescan::meta(body).or_else(|| prescan::xml_declaration(body)),
        Kind::Xml => prescan::xml_declaration(body),
        Kind::Other => None,
    })
}

/// For a body that is not valid UTF-8.
fn detect(body: &[u8], url: &Url) -> &'static Encoding {
    let start = Encoding::ascii_valid_up_to(body).saturating_sub(16);
    let sample = &body[start..body.len().min(start + SAMPLE)];
    if is_damaged_utf8(sample) {
        return UTF_8;
    }
    guess(&without_ascii_words(sample), url)
}

fn guess(sample: &[u8], url: &Url) -> &'static Encoding {
    let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
    // Never the last: a character cut in two at the end would rule its encoding out.
    detector.feed(sample, false);
    let top_level = url.domain().and_then(|domain| domain.rsplit('.').next());
    detector.guess(top_level.map(str::as_bytes), Utf8Detection::Deny)
}

/// Most of a page is markup, on which the detector spends as much as on text, and learns nothing.
/// A space is no part of a character in any encoding, and ends the word that it is scoring.
fn without_ascii_words(mut rest: &[u8]) -> Vec<u8> {
    let mut kept = Vec::new();
    while !rest.is_empty() {
        let (ascii, after) = rest.split_at(Encoding::ascii_valid_up_to(rest));
        let first = memchr::memchr(b' ', ascii).unwrap_or(0);
        let last = memchr::memrchr(b' ', ascii).unwrap_or(0);
        let (other, after) = after.split_at(after.iter().take_while(|it| !it.is_ascii()).count());
        for part in [&ascii[..first], &ascii[last..], other] {
            kept.extend_from_slice(part);
        }
        rest = after;
    }
    kept
}

/// UTF-8 with a stray byte or a cut character. Other encodings seldom form valid sequences.
fn is_damaged_utf8(sample: &[u8]) -> bool {
    let (mut good, mut bad) = (0, 0);
    for chunk in sample.utf8_chunks() {
        good += chunk.valid().bytes().filter(|byte| *byte >= 0xc0).count();
        bad += usize::from(!chunk.invalid().is_empty());
    }
    good >= 4 * bad
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn leaving_out_ascii_words_changes_no_guess() {
        let texts = [
            ("windows-1252", "café n.º 1º São größer © déjà"),
            ("windows-1250", "žluťoučký kůň łódź źle"),
            ("windows-1251", "цена товара Москва в наличии"),
            ("koi8-r", "цена товара Москва в наличии"),
            ("windows-1253", "τιμή προϊόντος Αθήνα"),
            ("windows-1255", "מחיר המוצר במלאי"),
            ("windows-1256", "سعر المنتج متوفر"),
            ("shift_jis", "商品 価格は 表示 ソフト"),
            ("euc-jp", "商品 価格は 表示 ソフト"),
            ("gbk", "商品 价格 有货 我们的"),
            ("big5", "商品 價格 有貨 我們的"),
            ("euc-kr", "상품 가격 재고 있음"),
        ];
        let markup = [
            "<p class=\"a b\">",
            "</A>\n",
            " ",
            " ",
            "N",
            "12",
            "IV. ",
            "an iPod, ",
        ];
        let url = Url::parse("http://shop.test/").unwrap();
        let mut random = fastrand::Rng::with_seed(3);
        let mut guesses = foldhash::HashSet::default();
        for (label, text) in texts.iter().cycle().take(600) {
            let pieces: Vec<_> = text.split(' ').chain(markup).chain(markup).collect();
            let page: String = (0..random.usize(1..40))
                .map(|_| pieces[random.usize(..pieces.len())])
                .collect();
            let encoding = Encoding::for_label(label.as_bytes()).unwrap();
            let bytes = encoding.encode(&page).0;
            let plain = guess(&bytes, &url);
            assert_eq!(guess(&without_ascii_words(&bytes), &url), plain, "{page}");
            guesses.insert(plain);
        }
        assert!(guesses.len() > 10);
        assert_eq!(without_ascii_words(b"a b c\xe9d e f g"), b"a c\xe9d g");
    }
}
