//! The HTML standard's three ways to write a form's entries.

use std::borrow::Cow;

use bytes::Bytes;
use encoding_rs::Encoding;
use url::form_urlencoded::byte_serialize;

use super::Value;

impl Value {
    /// Outside multipart, a file is its name.
    pub fn text(&self) -> &str {
        let (Value::Text(text) | Value::File { name: text, .. }) = self;
        text
    }
}

/// With every line break as CRLF. What the encoding lacks becomes a character reference.
fn encoded(text: &str, encoding: &'static Encoding) -> Vec<u8> {
    let text = text.replace("\r\n", "\n").replace(['\r', '\n'], "\r\n");
    encoding.encode(&text).0.into_owned()
}

pub fn urlencoded(entries: &[(String, Value)], encoding: &'static Encoding) -> String {
    let escaped = |text| byte_serialize(&encoded(text, encoding)).collect::<String>();
    let pairs = (entries.iter()).map(|(name, value)| escaped(name) + "=" + &escaped(value.text()));
    pairs.collect::<Vec<_>>().join("&")
}

pub fn plain(entries: &[(String, Value)], encoding: &'static Encoding) -> Bytes {
    let mut body = Vec::new();
    for (name, value) in entries {
        let (name, value) = (encoded(name, encoding), encoded(value.text(), encoding));
        body.extend([&name[..], b"=", &value, b"\r\n"].concat());
    }
    body.into()
}

/// The body and its content type. The boundary is a hash of the parts, so none of them can hold it,
/// and the same submission twice is the same request to the duplicate filter and the cache.
pub fn multipart(entries: &[(String, Value)], encoding: &'static Encoding) -> (Bytes, String) {
    let part = |(name, value): &(String, Value)| {
        let mut part = b"Content-Disposition: form-data; name=".to_vec();
        quote(&encoded(name, encoding), &mut part);
        let content = match value {
            Value::Text(text) => Cow::Owned(encoded(text, encoding)),
            Value::File {
                name,
                content_type,
                content,
            } => {
                part.extend(b"; filename=");
                quote(&encoding.encode(name).0, &mut part);
                part.extend(b"\r\nContent-Type: ");
                part.extend(content_type.bytes().filter(|byte| !byte.is_ascii_control()));
                Cow::Borrowed(&content[..])
            }
        };
        [&part[..], b"\r\n\r\n", &content, b"\r\n"].concat()
    };
    let parts: Vec<Vec<u8>> = entries.iter().map(part).collect();
    let mut hasher = blake3::Hasher::new();
    parts.iter().for_each(|part| _ = hasher.update(part));
    let boundary = format!("----FormBoundary{}", &hasher.finalize().to_hex()[..32]);
    let mut body = Vec::new();
    for part in parts {
        body.extend(format!("--{boundary}\r\n").bytes().chain(part));
    }
    body.extend(format!("--{boundary}--\r\n").bytes());
    (
        body.into(),
        format!("multipart/form-data; boundary={boundary}"),
    )
}

fn quote(name: &[u8], out: &mut Vec<u8>) {
    out.push(b'"');
    for &byte in name {
        match byte {
            b'\n' | b'\r' | b'"' => out.extend(format!("%{byte:02X}").bytes()),
            _ => out.push(byte),
        }
    }
    out.push(b'"');
}
