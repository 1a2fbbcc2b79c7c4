//! The headers of each profile, in the order that its browser sends them for a page.

use http::header::{ACCEPT, ACCEPT_ENCODING, ACCEPT_LANGUAGE};
use http::header::{UPGRADE_INSECURE_REQUESTS, USER_AGENT};
use http::{HeaderMap, HeaderName, HeaderValue};

use crate::model::settings::Profile;

pub const FETCH_SITE: HeaderName = HeaderName::from_static("sec-fetch-site");
const FETCH_DEST: HeaderName = HeaderName::from_static("sec-fetch-dest");
const FETCH_MODE: HeaderName = HeaderName::from_static("sec-fetch-mode");
const FETCH_USER: HeaderName = HeaderName::from_static("sec-fetch-user");
const PRIORITY: HeaderName = HeaderName::from_static("priority");

const PAGES: &str = "text/html,application/xhtml+xml,application/xml;q=0.9,*/*;q=0.8";
const CODINGS: &str = "gzip, deflate, br, zstd";

type Table<const N: usize> = [(HeaderName, &'static str); N];

static NETWEIR: Table<4> = [
    (USER_AGENT, concat!("netweir/", env!("CARGO_PKG_VERSION"))),
    (ACCEPT, PAGES),
    (ACCEPT_LANGUAGE, "en"),
    (ACCEPT_ENCODING, CODINGS),
];

static CHROME: Table<13> = [
    (
        HeaderName::from_static("sec-ch-ua"),
        r#""Not:A-Brand";v="8", "Chromium";v="156", "Google Chrome";v="156""#,
    ),
    (HeaderName::from_static("sec-ch-ua-mobile"), "?0"),
    (HeaderName::from_static("sec-ch-ua-platform"), "\"Windows\""),
    (UPGRADE_INSECURE_REQUESTS, "1"),
    (
        USER_AGENT,
        "Mozilla/5.0 (Windows NT 10.0; Win64; x64) AppleWebKit/537.36 (KHTML, like Gecko) \
         Chrome/156.0.0.0 Safari/537.36",
    ),
    (
        ACCEPT,
        "text/html,application/xhtml+xml,application/xml;q=0.9,image/avif,image/webp,\
         image/apng,*/*;q=0.8,application/signed-exchange;v=b3;q=0.7",
    ),
    (FETCH_SITE, "none"),
    (FETCH_MODE, "navigate"),
    (FETCH_USER, "?1"),
    (FETCH_DEST, "document"),
    (ACCEPT_ENCODING, CODINGS),
    (ACCEPT_LANGUAGE, "en-US,en;q=0.9"),
    (PRIORITY, "u=0, i"),
];

static FIREFOX: Table<10> = [
    (
        USER_AGENT,
        "Mozilla/5.0 (Windows NT 10.0; Win64; x64; rv:153.0) Gecko/20100101 Firefox/153.0",
    ),
    (ACCEPT, PAGES),
    (ACCEPT_LANGUAGE, "en-US,en;q=0.9"),
    (ACCEPT_ENCODING, CODINGS),
    (UPGRADE_INSECURE_REQUESTS, "1"),
    (FETCH_DEST, "document"),
    (FETCH_MODE, "navigate"),
    (FETCH_SITE, "none"),
    (FETCH_USER, "?1"),
    (PRIORITY, "u=0, i"),
];

static SAFARI: Table<8> = [
    (FETCH_DEST, "document"),
    (
        USER_AGENT,
        "Mozilla/5.0 (Macintosh; Intel Mac OS X 10_15_7) AppleWebKit/605.1.15 \
         (KHTML, like Gecko) Version/26.0 Safari/605.1.15",
    ),
    (ACCEPT, PAGES),
    (FETCH_SITE, "none"),
    (FETCH_MODE, "navigate"),
    (ACCEPT_LANGUAGE, "en-US,en;q=0.9"),
    (PRIORITY, "u=0, i"),
    (ACCEPT_ENCODING, "gzip, deflate, br"),
];

/// With another User-Agent, the client hints that would contradict it are left out.
pub fn headers(profile: Profile, other_agent: bool) -> HeaderMap {
    let table: &[_] = match profile {
        Profile::Netweir => &NETWEIR,
        Profile::Chrome => &CHROME,
        Profile::Firefox => &FIREFOX,
        Profile::Safari => &SAFARI,
    };
    let kept = table
        .iter()
        .filter(|(name, _)| !(other_agent && name.as_str().starts_with("sec-ch-")));
    kept.map(|(name, value)| (name.clone(), HeaderValue::from_static(value)))
        .collect()
}
