use std::net::IpAddr;

use reqwest::dns::Resolve;
use serde_json::json;

use super::*;
use crate::fetch::address::{check_shown, permitted};
use crate::fetch::clients::{Route, Tls, Via};
use crate::fetch::dns::Resolver;
use crate::model::FailureKind;

fn is_permitted(address: &str, allowed: &[&str]) -> bool {
    let allowed: Vec<_> = allowed.iter().map(|net| net.parse().unwrap()).collect();
    permitted("a.test", &[address.parse().unwrap()], &allowed).is_ok()
}

#[test]
fn only_public_addresses_are_permitted() {
    let special = "0.0.0.0 0.1.2.3 10.0.0.1 100.64.0.0 100.127.255.255 127.0.0.1 127.255.0.1 \
        169.254.1.1 172.16.0.0 172.31.255.255 192.0.0.8 192.0.2.1 192.168.1.1 198.18.0.1 \
        198.51.100.1 203.0.113.1 224.0.0.1 240.0.0.1 255.255.255.255 :: ::1 ::127.0.0.1 \
        ::ffff:127.0.0.1 ::ffff:10.0.0.1 ::ffff:0:10.0.0.1 64:ff9b::10.0.0.1 64:ff9b:1::1 \
        2002:c0a8:101::1 2001::1 2001:db8::1 100::1 fc00::1 fd12::1 fe80::1 fec0::1 ff02::1";
    for address in special.split(' ') {
        assert!(!is_permitted(address, &[]), "{address}");
    }
    let public = "1.0.0.0 9.255.255.255 11.0.0.0 100.63.255.255 100.128.0.0 172.15.255.255 \
        172.32.0.0 192.0.1.1 198.20.0.0 223.255.255.255 ::ffff:11.0.0.1 64:ff9b::11.0.0.1 \
        2002:b00:1::1 2001:200::1 2a00::1";
    for address in public.split(' ') {
        assert!(is_permitted(address, &[]), "{address}");
    }
}

#[test]
fn an_allowed_range_permits_its_own_addresses_alone() {
    assert!(is_permitted("10.1.2.3", &["10.1.0.0/16"]));
    assert!(is_permitted("::ffff:10.1.2.3", &["10.1.0.0/16"]));
    assert!(!is_permitted("10.2.0.1", &["10.1.0.0/16"]));
}

#[test]
fn a_mixed_answer_keeps_only_its_public_addresses() {
    let both: [IpAddr; 2] = ["10.0.0.1", "11.0.0.1"].map(|text| text.parse().unwrap());
    assert_eq!(permitted("a.test", &both, &[]).unwrap(), both[1..]);
}

#[test]
fn no_spelling_of_loopback_passes_and_the_refusal_says_how_to_allow_it() {
    let hosts = "127.1 2130706433 0x7f.1 0177.0.0.1 127.0.0.1. 0 [::1] [::ffff:7f00:1] \
        localhost LOCALHOST. a.localhost";
    for host in hosts.split(' ') {
        for scheme in ["http", "socks5"] {
            let refusal = check_shown(&url(&format!("{scheme}://{host}/")), &[]).unwrap_err();
            let message = refusal.message;
            assert!(message.contains("is a loopback address"), "{message}");
            assert!(message.contains("allowed_domains") && message.contains("--allow-address"));
        }
    }
    assert!(check_shown(&url("http://localhost.example/"), &[]).is_ok());
}

#[tokio::test]
async fn the_resolver_guards_whichever_of_site_and_proxy_is_not_named() {
    let resolves = async |name: &str, named: bool, proxy_named: bool| {
        let proxy = Some(Via {
            url: url("socks5://proxy.localhost:1080"),
            named: proxy_named,
            authorization: None,
        });
        let route = Arc::new(Route {
            tls: Tls::Unused,
            named,
            allowed: Arc::default(),
            proxy,
        });
        let cache = Arc::default();
        let resolver = Resolver { cache, route };
        resolver.resolve(name.parse().unwrap()).await.is_ok()
    };
    assert!(resolves("site.localhost", true, false).await);
    assert!(!resolves("site.localhost", false, true).await);
    assert!(resolves("proxy.localhost", false, true).await);
    assert!(!resolves("proxy.localhost", true, false).await);
}

#[tokio::test]
async fn a_name_is_checked_by_the_address_that_it_resolves_to() {
    let server = Server::start(&[OK; 4]).await;
    let site = format!("http://intranet.test:{}/", server.port);
    let clients = Arc::new(Clients::default());
    clients.names.teach("intranet.test", [127, 0, 0, 1].into());
    let crawl = |allowed| {
        let settings = settings(json!({}));
        Fetcher::new(clients.clone(), settings, Hosts::default(), allowed)
    };

    let naming = crawl(Vec::new());
    naming.name(&url(&site));
    naming.fetch(&get(&site)).await.unwrap();
    let allowing = crawl(vec!["127.0.0.0/8".parse().unwrap()]);
    allowing.fetch(&get(&site)).await.unwrap();

    // The connections of both are idle in the pool by now.
    let refusal = crawl(Vec::new()).fetch(&get(&site)).await.unwrap_err();
    assert_eq!(refusal.kind, FailureKind::Address);
    assert!(refusal.message.starts_with("intranet.test (127.0.0.1) is"));
    assert_eq!(server.hits(), 2);
}

#[tokio::test]
async fn a_requests_own_proxy_must_be_named_too() {
    let proxy = Server::start(&[OK]).await;
    let fetcher = fetcher("http://site.localhost/", json!({}));
    let mut request = get("http://site.localhost/");
    request.details_mut().proxy = Some(url(&proxy.url()));
    let refusal = fetcher.fetch(&request).await.unwrap_err();
    assert!(refusal.message.starts_with("the proxy 127.0.0.1 is"));
    assert_eq!(proxy.hits(), 0);

    fetcher.name(&url(&proxy.url()));
    fetcher.fetch(&request).await.unwrap();
    assert!(proxy.last_head().starts_with("GET http://site.localhost/ "));
}
