use std::time::Duration;

use http::Method;
use serde_json::json;

use super::*;
use crate::fetch::headers::Defaults;
use crate::fetch::proxies::{Environment, Rotation};
use crate::fetch::redirect;
use crate::model::{Failure, FailureKind};

async fn answered(answer: &str, changes: Value) -> Result<Response, Failure> {
    let site = Server::start(&[answer]).await.url();
    fetcher(&site, changes).fetch(&get(&site)).await
}

#[tokio::test]
async fn sloppy_heads_are_read_as_browsers_read_them() {
    let many = "X-A: 1\r\n".repeat(200);
    for head in [
        "HTTP/1.1 200\r\n",
        "HTTP/1.0 200 Très bien\r\nX-A : 1\r\n",
        "HTTP/1.1 200 OK\r\nX-A: 1\r\n  folded\r\nno colon\r\nX B: 1\r\n",
        "HTTP/1.1 200 OK\nContent-Length: 2\nContent-Length: 2\n",
        "HTTP/1.1 103 Early Hints\r\n\r\nHTTP/1.1 200 OK\r\n",
        &format!("HTTP/1.1 200 OK\r\n{many}"),
    ] {
        let response = answered(&format!("{head}\r\nok"), json!({})).await;
        assert_eq!(response.expect(head).body, "ok");
    }
}

#[tokio::test]
async fn each_failure_names_its_cause() {
    let chunked = "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nok\r\n";
    for (answer, kind, words) in [
        ("", FailureKind::Connection, "closed the connection without"),
        ("SSH-2.0\r\n", FailureKind::Connection, "not valid HTTP"),
        (chunked, FailureKind::Incomplete, "after 2 bytes"),
        (
            &OK.replace(": 2", ": 9"),
            FailureKind::Incomplete,
            "2 of 9 bytes",
        ),
        (
            &OK.replace(": 2", ": 999"),
            FailureKind::TooLarge,
            "999 bytes",
        ),
    ] {
        let failure = answered(answer, json!({"max_response_size": 99}))
            .await
            .unwrap_err();
        assert!(
            failure.kind == kind && failure.message.contains(words),
            "{failure:?}"
        );
    }
}

#[tokio::test]
async fn a_head_request_has_no_body_to_limit_or_decode() {
    let answer = "HTTP/1.1 200 OK\r\nContent-Length: 999\r\nContent-Encoding: gzip\r\n\r\n";
    let site = Server::start(&[answer]).await.url();
    let mut request = get(&site);
    request.details_mut().method = Method::HEAD;
    let fetcher = fetcher(&site, json!({"max_response_size": 9}));
    assert_eq!(fetcher.fetch(&request).await.unwrap().body, "");
}

#[tokio::test]
async fn a_redirect_survives_a_broken_body() {
    let answer = "HTTP/1.1 302 Found\r\nLocation: /a\r\nContent-Encoding: gzip\r\n\r\nMoved";
    assert_eq!(answered(answer, json!({})).await.unwrap().status, 302);
}

#[tokio::test]
async fn only_a_get_is_sent_again_when_an_idle_connection_is_closed_under_it() {
    for (method, hits) in [(Method::GET, 3), (Method::POST, 2)] {
        let server = Server::start(&[OK, ""]).await;
        let (fetcher, mut request) = (fetcher(&server.url(), json!({})), get(&server.url()));
        fetcher.fetch(&request).await.unwrap();
        request.details_mut().method = method.clone();
        assert_eq!(fetcher.fetch(&request).await.is_ok(), method == Method::GET);
        assert_eq!(server.hits(), hits);
    }
}

#[tokio::test]
async fn a_new_connection_that_is_closed_is_tried_once() {
    let server = Server::start(&[""]).await;
    let fetcher = fetcher(&server.url(), json!({}));
    fetcher.fetch(&get(&server.url())).await.unwrap_err();
    assert_eq!(server.hits(), 1);
}

#[tokio::test]
async fn every_character_of_a_url_can_be_sent() {
    let server = Server::start(&[OK]).await;
    let odd: String = (1..=255u8)
        .map(char::from)
        .filter(|c| !"#?".contains(*c))
        .collect();
    let request = get(&format!("{}{odd}?{odd}#{odd}", server.url()));
    fetcher(&server.url(), json!({}))
        .fetch(&request)
        .await
        .unwrap();
    let target = &request.url[url::Position::BeforePath..url::Position::AfterQuery];
    assert!(server.last_head().starts_with(&format!("GET {target} ")));
}

#[tokio::test]
async fn credentials_go_to_named_hosts_and_a_callers_own_to_its_url() {
    let (named, other) = (Server::start(&[OK; 3]).await, Server::start(&[OK; 3]).await);
    let settings = settings(json!({"headers": {"X-Api-Key": "shared", "X-Shop": "plain"}}));
    let loopback = vec!["127.0.0.0/8".parse().unwrap()];
    let fetcher = Fetcher::new(Arc::default(), settings, Hosts::default(), loopback);
    fetcher.name(&url(&named.url()));
    let seen = async |server: &Server, from_caller| {
        let mut request = get(&server.url());
        let details = request.details_mut();
        details.headers = headers(&[("authorization", "own")]);
        (details.cookies, details.from_caller) = (vec![("id".into(), "jar".into())], from_caller);
        fetcher.fetch(&request).await.unwrap();
        let sent = ["plain", "shared", "own", "jar"].map(|word| server.last_head().contains(word));
        (sent, fetcher.withholds_credentials(&request))
    };
    assert_eq!(seen(&named, false).await, ([true; 4], false));
    assert_eq!(
        seen(&other, false).await,
        ([true, false, false, false], true)
    );
    assert_eq!(seen(&other, true).await, ([true, false, true, true], false));
}

#[test]
fn the_settings_credentials_follow_no_redirect_to_another_origin() {
    let defaults = Defaults::new(&settings(json!({"headers": {"Authorization": "x"}})));
    for (location, sent) in [("/b", true), ("http://b.test/", false)] {
        let moved = response(302, &[("location", location)], b"");
        let next = redirect(&get("http://a.test/"), &moved).unwrap().unwrap();
        assert_eq!(
            defaults
                .for_request(&next, true)
                .contains_key("authorization"),
            sent
        );
    }
}

#[test]
fn the_referer_shows_another_origin_only_the_origin() {
    let defaults = Defaults::new(&settings(json!({"profile": "firefox"})));
    for (to, referer, site) in [
        (
            "https://a.test/b",
            Some("https://a.test/p?q=1"),
            "same-origin",
        ),
        ("https://w.a.test/", Some("https://a.test/"), "same-site"),
        ("https://b.test/", Some("https://a.test/"), "cross-site"),
        ("http://a.test/", None, "cross-site"),
    ] {
        let mut request = get(to);
        request.referer = Some(url("https://me:pw@a.test/p?q=1#top").into());
        let headers = defaults.for_request(&request, false);
        assert_eq!(
            headers.get("referer").map(|text| text.to_str().unwrap()),
            referer
        );
        assert_eq!(headers["sec-fetch-site"], site);
    }
}

#[tokio::test(start_paused = true)]
async fn a_blocked_proxy_rests_and_comes_back() {
    let rotation = Rotation::new(vec![url("http://proxy.test"); 3], 0);
    let turns = || [(); 3].map(|()| rotation.take_turn().unwrap());
    let block = |turn| rotation.report(turn, &Ok(response(403, &[], b"")));
    assert_eq!(turns(), [0, 1, 2]);
    block(1);
    assert_eq!(turns(), [0, 2, 0]);
    tokio::time::advance(Duration::from_secs(31)).await;
    assert_eq!(turns(), [1, 2, 0]);
    for turn in [1, 2, 0] {
        block(turn);
        tokio::time::advance(Duration::from_secs(1)).await;
    }
    // The first now rests twice as long, so the second is nearest its end.
    assert_eq!(rotation.take_turn(), Some(2));
}

#[test]
fn proxy_variables_are_obeyed_and_a_wrong_one_is_never_skipped() {
    let environment = Environment::read(|name| {
        let value = match name {
            "http_proxy" => "lower.test:3128",
            "HTTP_PROXY" => "upper.test:3128",
            "HTTPS_PROXY" => "ftp://me:hunter2@proxy.test",
            "no_proxy" => "inside.test, 10.0.0.0/8",
            _ => return None,
        };
        Some(value.into())
    });
    let proxy = |site| environment.proxy_for(&url(site));
    assert_eq!(
        proxy("http://a.test/").unwrap(),
        Some(url("http://lower.test:3128"))
    );
    for site in ["http://me:pw@w.inside.test:81/", "https://10.1.1.1/"] {
        assert_eq!(proxy(site).unwrap(), None);
    }
    let message = proxy("https://a.test/").unwrap_err().message;
    assert!(message.contains("https_proxy") && !message.contains("hunter2"));
}
