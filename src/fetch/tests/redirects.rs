use std::time::Duration;

use http::{HeaderValue, Method};

use super::*;
use crate::fetch::{Refresh, redirect, retry_after};
use crate::model::Failure;

fn hop(request: &Request, status: u16, location: &[u8]) -> Option<Result<Request, Failure>> {
    let mut response = response(status, &[], b"");
    let location = HeaderValue::from_bytes(location).unwrap();
    response.headers.insert("location", location);
    redirect(request, &response)
}

#[test]
fn a_location_is_resolved_as_a_browser_does() {
    let request = get("http://me:pw@a.test/x/y");
    for (location, expected) in [
        (&b"/caf\xc3\xa9"[..], "http://me:pw@a.test/caf%C3%A9"),
        (
            b"caf\xe9?q=\xe9 1",
            "http://me:pw@a.test/x/caf%E9?q=%E9%201",
        ),
        (b"http://a.test/%2F", "http://me:pw@a.test/%2F"),
        (b"//b\xc3\xbccher.test", "http://xn--bcher-kva.test/"),
        (b"https://a.test/", "https://a.test/"),
    ] {
        let next = hop(&request, 302, location).unwrap().unwrap();
        assert_eq!(next.url.as_str(), expected);
    }
    assert!(hop(&request, 304, b"/a").is_none() && hop(&request, 302, b"").is_none());
    for location in ["file:///a", "ftp://a.test/", "http://[bad"] {
        assert!(hop(&request, 302, location.as_bytes()).unwrap().is_err());
    }
}

#[test]
fn slashes_spaces_and_fragments_in_a_location_mean_what_they_do_to_a_browser() {
    let request = get("http://a.test/x/y?q#part");
    for (location, expected) in [
        (r"\z\w", "http://a.test/z/w#part"),
        (r"/\b.test\z", "http://b.test/z#part"),
        ("///b.test/z", "http://b.test/z#part"),
        (r"//\/b.test", "http://b.test/#part"),
        ("https:b.test", "https://b.test/#part"),
        ("http:z", "http://a.test/x/z#part"),
        (" /a b?c d ", "http://a.test/a%20b?c%20d#part"),
        ("/a\tb", "http://a.test/ab#part"),
        ("../../%2e%2e/z#own", "http://a.test/z#own"),
        ("?r#", "http://a.test/x/y?r#"),
    ] {
        let next = hop(&request, 302, location.as_bytes()).unwrap().unwrap();
        assert_eq!(next.url.as_str(), expected);
    }
}

#[test]
fn a_refresh_is_read_as_the_html_standard_says() {
    for (content, expected) in [
        ("0;url=/a", Some("/a")),
        (" 5.9 , URL = '/a b' c", Some("/a b")),
        (".5 /a", Some("/a")),
        ("0;'/a", Some("/a")),
        ("0; urn/a;b", Some("urn/a;b")),
        ("0;url=/a?b&amp;c&copy=1", Some("/a?b&c&copy=1")),
        ("6;url=/a", None),
        ("99999999999999999999999;url=/a", None),
        ("0", None),
        ("0;url=", None),
        ("0x;url=/a", None),
        ("-1;url=/a", None),
        ("url=/a", None),
    ] {
        let found = Refresh::in_page(&format!("<meta http-equiv=refresh content=\"{content}\">"));
        let target = found.as_ref().and_then(Refresh::target);
        assert_eq!(target, expected, "{content}");
    }
}

#[test]
fn only_the_first_valid_refresh_tag_that_a_browser_would_see_counts() {
    let tag = "<META content='0;/a' HTTP-EQUIV = \"Re&#102;resh\"/>";
    for (page, counts) in [
        ("<body>é<p>@", true),
        ("<!--><noscript></noscript><template></template>@", true),
        ("<meta http-equiv=refresh content=soon>@", true),
        ("<meta http-equiv=refresh content=60>@", false),
        ("<head><noscript><img src=a>@</noscript>", false),
        ("<!-- @ -->", false),
        ("<script>'</p>@'</script>", false),
        ("<textarea>@", false),
        ("<template><template></template>@</template>", false),
        ("<meta http-equiv=refresh content='0;/a'", false),
    ] {
        let html = page.replace('@', tag);
        assert!(Refresh::is_possible(&response(200, &[], html.as_bytes())));
        let found = Refresh::in_page(&html);
        let target = found.as_ref().and_then(Refresh::target);
        assert_eq!(target, counts.then_some("/a"), "{page}");
    }
    let plain = b"q<meta http-equiv=X-UA-Compatible content=refresh>q";
    assert!(!Refresh::is_possible(&response(200, &[], plain)));
}

#[test]
fn method_and_body_change_as_the_fetch_standard_says() {
    for (method, status, kept) in [
        (Method::POST, 301, false),
        (Method::POST, 302, false),
        (Method::PUT, 302, true),
        (Method::PUT, 303, false),
        (Method::HEAD, 303, true),
        (Method::POST, 307, true),
        (Method::POST, 308, true),
    ] {
        let mut request = get("http://a.test/");
        let details = request.details_mut();
        (details.method, details.body) = (method.clone(), "a=1".into());
        details.headers = headers(&[("content-type", "text/plain")]);
        let next = hop(&request, status, b"/b").unwrap().unwrap();
        let next = next.details();
        assert_eq!(next.method, if kept { method } else { Method::GET });
        assert_eq!([next.body.is_empty(), next.headers.is_empty()], [!kept; 2]);
    }
}

#[test]
fn credentials_stay_behind_at_their_origin() {
    let mut request = get("http://a.test/");
    let names = ["authorization", "cookie", "x-api-key", "host", "x-shop"];
    request.details_mut().headers = headers(&names.map(|name| (name, "1")));
    let left = |location: &str| {
        let next = hop(&request, 307, location.as_bytes()).unwrap().unwrap();
        next.details().headers.len()
    };
    assert_eq!(left("http://a.test:80/b"), 5);
    for location in ["http://a.test:81/", "https://a.test/", "//b.a.test/"] {
        assert_eq!(left(location), 1, "{location}");
    }
}

#[test]
fn a_requests_cookies_follow_it_within_the_origin_until_the_site_changes_them() {
    let mut request = get("http://a.test/");
    request.details_mut().cookies = ["region", "id"]
        .map(|name| (name.into(), "1".into()))
        .into();
    let kept = |location| {
        let moved = response(302, &[("location", location), ("set-cookie", "id=2")], b"");
        let next = redirect(&request, &moved).unwrap().unwrap();
        next.details().cookies.clone()
    };
    assert_eq!(kept("/b"), [("region".into(), "1".into())]);
    assert_eq!(kept("http://b.test/"), []);
}

#[test]
fn retry_after_is_seconds_or_a_date_on_the_servers_clock() {
    let wait = |value| {
        let date = ("date", "Sun, 06 Nov 1994 08:49:37 GMT");
        retry_after(&response(429, &[("retry-after", value), date], b""))
    };
    assert_eq!(wait("7"), Some(Duration::from_secs(7)));
    assert_eq!(wait("0.5"), Some(Duration::from_millis(500)));
    assert_eq!(
        wait("Sun, 06 Nov 1994 08:50:00 GMT"),
        Some(Duration::from_secs(23))
    );
    assert_eq!(wait("Sun, 06 Nov 1994 08:00:00 GMT"), Some(Duration::ZERO));
    assert_eq!(wait("1e999"), Some(Duration::from_secs(1_000_000_000)));
    assert_eq!([wait("-1"), wait("soon"), wait("")], [None; 3]);
}
