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
    let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
    // Never the last: a character cut in two at the end would rule its encoding out.
    detector.feed(sample, false);
    let top_level = url.domain().and_then(|domain| domain.rsplit('.').next());
    detector.guess(top_level.map(str::as_bytes), Utf8Detection::Deny)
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
