//! When two requests are the same one.

use std::borrow::Cow;
use std::fmt::Write;

use serde::{Deserialize, Serialize};
use url::{Position, Url};

use super::Request;

/// Journals store these, so the way they are made is part of the stored format.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Fingerprint(u64, u64);

impl Fingerprint {
    /// BLAKE3, since a site could hide a page by making it collide with another.
    pub fn of(bytes: &[u8]) -> Fingerprint {
        let hash = blake3::hash(bytes);
        let (words, _) = hash.as_bytes().as_chunks();
        Fingerprint(u64::from_le_bytes(words[0]), u64::from_le_bytes(words[1]))
    }
}

impl From<[u64; 2]> for Fingerprint {
    fn from([first, second]: [u64; 2]) -> Fingerprint {
        Fingerprint(first, second)
    }
}

impl From<Fingerprint> for [u64; 2] {
    fn from(Fingerprint(first, second): Fingerprint) -> [u64; 2] {
        [first, second]
    }
}

impl Request {
    pub fn url_fingerprint(&self) -> Fingerprint {
        Fingerprint::of(canonical(&self.url).as_bytes())
    }

    /// The `taskid`, else the method, canonical URL and body.
    pub fn fingerprint(&self) -> Fingerprint {
        let details = self.details();
        if let Some(taskid) = &details.taskid {
            return Fingerprint::of(&[b"\0", taskid.as_bytes()].concat());
        }
        let url = canonical(&self.url);
        if details.method == http::Method::GET && details.body.is_empty() {
            return Fingerprint::of(url.as_bytes());
        }
        let method = details.method.as_str().as_bytes();
        Fingerprint::of(&[method, url.as_bytes(), &details.body].join(&b' '))
    }
}

/// The URL without its fragment, with escapes in one spelling and the query sorted by name.
/// Values of a repeated name keep their order, which can carry meaning.
pub fn canonical(url: &Url) -> Cow<'_, str> {
    let whole = &url[..Position::AfterQuery];
    if url.query().is_none() && !whole.contains('%') {
        return whole.into();
    }
    let mut text = url[..Position::BeforePath].to_owned();
    text += &respell(url.path());
    let pairs = url.query().unwrap_or_default().split('&');
    let mut pairs: Vec<_> = pairs
        .filter(|pair| !pair.is_empty())
        .map(|pair| respell(&pair.replace('+', "%20")))
        .collect();
    pairs.sort_by(|a, b| a.split('=').next().cmp(&b.split('=').next()));
    if !pairs.is_empty() {
        text.push('?');
        text += &pairs.join("&");
    }
    text.into()
}

/// Undoes the escapes of unreserved characters, and writes the others in upper case.
fn respell(part: &str) -> String {
    let mut pieces = part.split('%');
    let mut text = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let digits = piece
            .get(..2)
            .filter(|d| d.bytes().all(|b| b.is_ascii_hexdigit()));
        let _ = match digits.and_then(|digits| u8::from_str_radix(digits, 16).ok()) {
            Some(byte) if byte.is_ascii_alphanumeric() || b"-._~".contains(&byte) => {
                write!(text, "{}{}", byte as char, &piece[2..])
            }
            Some(byte) => write!(text, "%{byte:02X}{}", &piece[2..]),
            None => write!(text, "%25{piece}"),
        };
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    fn spelt(path: &str) -> String {
        let url = Url::parse(&format!("http://a.test{path}")).unwrap();
        canonical(&url)["http://a.test".len()..].to_owned()
    }

    #[test]
    fn escapes_of_reserved_characters_stay() {
        for path in ["/a%23b", "/a%25", "/a%2Fb", "/?a=%26b%3D1", "/?a=%2B"] {
            assert_eq!(spelt(path), path);
        }
    }

    #[test]
    fn spellings_of_one_url_agree() {
        assert_eq!(spelt("/%7euser/caf%c3%a9#top"), spelt("/~user/café"));
        assert_eq!(spelt("/?b=2&a=x+y&"), "/?a=x%20y&b=2");
        assert_eq!(spelt("/a?"), "/a");
        assert_eq!(spelt("/100%"), "/100%25");
        assert_ne!(spelt("/?sort=a&sort=b"), spelt("/?sort=b&sort=a"));
    }

    #[test]
    fn method_body_and_taskid_are_part_of_the_identity() {
        let get = Request::get("http://a.test/".parse().unwrap());
        let post = |body: &'static str, taskid: Option<&str>| {
            let mut request = get.clone();
            request.details_mut().method = http::Method::POST;
            request.details_mut().body = body.into();
            request.details_mut().taskid = taskid.map(Into::into);
            request.fingerprint()
        };
        assert_ne!(get.fingerprint(), post("", None));
        assert_ne!(post("page=1", None), post("page=2", None));
        assert_eq!(post("page=1", Some("x")), post("page=2", Some("x")));
    }
}
