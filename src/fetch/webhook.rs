//! One POST to a webhook, signed as Standard Webhooks specifies.
//!
//! It goes straight to a public, private or loopback address, and follows no redirect.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use aws_lc_rs::hmac;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use bytes::Bytes;
use http::{StatusCode, header};
use ipnet::IpNet;
use tokio::task::spawn_blocking;
use url::Url;

use super::clients::{Clients, Route, Tls};
use super::{address, failures};
use crate::model::{Failure, FailureKind, HIDDEN};

const TIMEOUT: Duration = Duration::from_secs(15);

/// A part of a path that is this long is taken for a token, as chat services' webhooks have.
const SHORTEST_TOKEN: usize = 20;

const REFUSED: &str = "a webhook cannot be at a link-local, multicast or reserved address";

static NEARBY: LazyLock<Arc<[IpNet]>> = LazyLock::new(|| {
    let ranges =
        "127.0.0.0/8 ::1/128 10.0.0.0/8 172.16.0.0/12 192.168.0.0/16 100.64.0.0/10 fc00::/7";
    (ranges
        .split(' ')
        .map(|range| range.parse().expect("a range")))
    .collect()
});

/// The error leaves out the text, which may hold a password.
pub fn parse(text: &str) -> Result<Url, String> {
    let url = crate::model::parse_url(text);
    let url = url.map_err(|_| "webhook must be a URL that starts with http:// or https://")?;
    address::check_shown(&url, &NEARBY).map_err(|_| REFUSED)?;
    Ok(url)
}

/// The URL without its user, password, query values and tokens.
pub fn shown(text: &str) -> String {
    let Ok(url) = Url::parse(text) else {
        return HIDDEN.into();
    };
    let parts = url.path().split('/');
    let parts = parts.map(|part| {
        if part.len() < SHORTEST_TOKEN {
            part
        } else {
            HIDDEN
        }
    });
    let mut shown = url.origin().ascii_serialization() + &parts.collect::<Vec<_>>().join("/");
    for (at, pair) in url
        .query()
        .into_iter()
        .flat_map(|query| query.split('&'))
        .enumerate()
    {
        shown.push(if at == 0 { '?' } else { '&' });
        shown += &pair[..pair.find('=').map_or(0, |name| name + 1)];
        shown += HIDDEN;
    }
    shown
}

pub struct Key(hmac::Key);

impl Key {
    /// Base64, with or without `whsec_` in front.
    pub fn parse(secret: &str) -> Option<Key> {
        let encoded = secret.strip_prefix("whsec_").unwrap_or(secret);
        let unpadded = encoded.trim_end_matches('=').as_bytes();
        let bytes = data_encoding::BASE64_NOPAD.decode(unpadded).ok()?;
        (!bytes.is_empty()).then(|| Key(hmac::Key::new(hmac::HMAC_SHA256, &bytes)))
    }

    fn sign(&self, id: &str, time: i64, body: &[u8]) -> String {
        let mut signature = hmac::Context::with_key(&self.0);
        signature.update(format!("{id}.{time}.").as_bytes());
        signature.update(body);
        format!("v1,{}", STANDARD.encode(signature.sign()))
    }
}

pub struct Sender {
    clients: Clients,
    key: Option<Key>,
}

impl Sender {
    pub fn new(key: Option<Key>) -> Arc<Sender> {
        let clients = Clients::default();
        Arc::new(Sender { clients, key })
    }

    /// The status of the answer, or why there was none.
    pub async fn post(
        self: Arc<Self>,
        url: Url,
        id: String,
        body: Bytes,
        now: jiff::Timestamp,
    ) -> Result<StatusCode, String> {
        let target = url.clone();
        // The first client reads the system's root certificates.
        let request = spawn_blocking(move || self.request(target, &id, body, now)).await;
        let answer = match request.expect("it does not panic") {
            Ok(request) => tokio::time::timeout(TIMEOUT, request.send()).await,
            Err(failure) => return Err(told(failure)),
        };
        let answer = answer.map_err(|_| format!("no answer came in {} s", TIMEOUT.as_secs()))?;
        let answer = answer.map_err(|cause| failures::unanswered(cause.without_url(), &url, None));
        answer.map(|answer| answer.status()).map_err(told)
    }

    fn request(
        &self,
        url: Url,
        id: &str,
        body: Bytes,
        now: jiff::Timestamp,
    ) -> Result<reqwest::RequestBuilder, Failure> {
        address::check_shown(&url, &NEARBY)?;
        let client = self.clients.get(&Route {
            tls: if url.scheme() == "https" {
                Tls::Verified
            } else {
                Tls::Unused
            },
            named: false,
            allowed: NEARBY.clone(),
            proxy: None,
        })?;
        let time = now.as_second();
        let mut request = (client.post(url))
            .header(header::CONTENT_TYPE, "application/json")
            .header(
                header::USER_AGENT,
                concat!("netweir/", env!("CARGO_PKG_VERSION")),
            )
            .header("webhook-id", id)
            .header("webhook-timestamp", time);
        if let Some(key) = &self.key {
            request = request.header("webhook-signature", key.sign(id, time, &body));
        }
        Ok(request.body(body))
    }
}

fn told(failure: Failure) -> String {
    match failure.kind {
        FailureKind::Address => REFUSED.into(),
        _ => failure.message.to_string(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_webhook_may_be_loopback_or_private_but_never_link_local() {
        let allowed = |address: &str| {
            address::permitted("hooks.test", &[address.parse().unwrap()], &NEARBY).is_ok()
        };
        for address in [
            "127.0.0.2",
            "::1",
            "10.1.2.3",
            "::ffff:192.168.0.1",
            "fd00::1",
            "8.8.8.8",
        ] {
            assert!(allowed(address), "{address}");
        }
        for address in [
            "169.254.7.7",
            "fe80::1",
            "::ffff:169.254.7.7",
            "64:ff9b::a9fe:707",
            "224.0.0.1",
        ] {
            assert!(!allowed(address), "{address}");
        }
        for url in [
            "http://169.254.7.7/",
            "http://2851997447/",
            "https://[fe80::1]/",
        ] {
            assert_eq!(parse(url).unwrap_err(), REFUSED);
        }
    }

    #[test]
    fn a_shown_webhook_holds_no_credential() {
        let url = "https://me:pw@a.test:8443/services/T0/abcdefghij0123456789abcd?code=abc&xyz#f";
        assert_eq!(
            shown(url),
            "https://a.test:8443/services/T0/***?code=***&***"
        );
    }
}
