//! Who may call: the token, and the checks that keep other sites' pages out.
//!
//! A browser sends requests to loopback for any page it shows. Those that it marks as coming from
//! another site are refused, GETs included, since `/parse` acts on one. A page can also point its
//! own name at loopback and so pass for the same site; without a token, `Host` gives that away.

use std::net::SocketAddr;
use std::sync::Arc;

use axum::extract::{ConnectInfo, Request, State};
use axum::http::{HeaderMap, HeaderValue, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use base64::prelude::{BASE64_STANDARD, Engine};
use ipnet::IpNet;
use subtle::ConstantTimeEq;
use tower_http::cors::{AllowHeaders, AllowMethods, CorsLayer};
use url::{Position, Url};

use super::{Problem, dashboard, scrapyrt};
use crate::model::parse_url;
use crate::service::TOKEN_VARIABLE;

pub struct Guard {
    pub token: Option<String>,
    /// From [`parse_origin`].
    pub origins: Vec<HeaderValue>,
    /// Callers who need no token for `/crawl.json`.
    pub trusted: Vec<IpNet>,
}

/// An origin as browsers write it.
pub fn parse_origin(text: &str) -> Result<HeaderValue, String> {
    let url = parse_url(text).ok();
    url.filter(|url| &url[Position::BeforePath..] == "/" && !text.contains('*'))
        .and_then(|url| url.origin().ascii_serialization().parse().ok())
        .ok_or_else(|| "write an origin as https://app.example or http://localhost:3000".into())
}

pub async fn check(State(guard): State<Arc<Guard>>, mut request: Request, next: Next) -> Response {
    match guard.admit(&request) {
        Ok(()) => {
            if guard.token.is_some() {
                // A project's routes are shown the headers.
                request.headers_mut().remove(header::AUTHORIZATION);
                dashboard::hide_session(request.headers_mut());
            }
            next.run(request).await
        }
        Err(problem) if scrapyrt::serves(request.uri().path()) => scrapyrt::refusal(problem),
        Err(problem) if dashboard::is_visit(&request) => dashboard::refusal(problem, request.uri()),
        Err(problem) => {
            let mut response = problem.into_response();
            // For the dashboard's own scripts, a challenge would open the browser's password box.
            if text(request.headers(), "sec-fetch-site") == Some("same-origin")
                || request.headers().contains_key(header::REFERER)
            {
                response.headers_mut().remove(header::WWW_AUTHENTICATE);
            }
            response
        }
    }
}

impl Guard {
    fn admit(&self, request: &Request) -> Result<(), Problem> {
        let headers = request.headers();
        self.check_site(headers)?;
        match &self.token {
            None => check_host(headers),
            Some(_) if request.uri().path() == "/healthz" || self.trusts(request) => Ok(()),
            Some(_) if dashboard::is_public(request.uri().path()) => Ok(()),
            Some(token) if dashboard::has_session(headers, token) => Ok(()),
            Some(token) => check_token(headers, token),
        }
    }

    /// A page in a trusted machine's browser can point its own name here and so pass for the same
    /// site. It is trusted only if its origin is allowed.
    fn trusts(&self, request: &Request) -> bool {
        let is_trusted = |peer: &ConnectInfo<SocketAddr>| {
            let address = peer.ip().to_canonical();
            self.trusted.iter().any(|range| range.contains(&address))
        };
        let source = source(request.headers());
        scrapyrt::serves(request.uri().path())
            && request.extensions().get().is_some_and(is_trusted)
            && (source.is_none() || self.allows(source))
    }

    fn allows(&self, source: Option<&str>) -> bool {
        let origin = source.and_then(origin_of);
        origin.is_some_and(|one| self.origins.iter().any(|other| *other == one))
    }

    /// Lets the allowed origins read replies.
    pub(super) fn cors(&self) -> Option<CorsLayer> {
        (!self.origins.is_empty()).then(|| {
            CorsLayer::new()
                .allow_origin(self.origins.clone())
                .allow_methods(AllowMethods::mirror_request())
                .allow_headers(AllowHeaders::mirror_request())
                .expose_headers([header::LOCATION, header::RETRY_AFTER])
        })
    }

    fn check_site(&self, headers: &HeaderMap) -> Result<(), Problem> {
        let source = source(headers);
        let page = source.and_then(|source| Url::parse(source).ok());
        let same_site = match (text(headers, "sec-fetch-site"), &page) {
            (Some(site), _) => matches!(site, "same-origin" | "none"),
            (None, Some(page)) => text(headers, "host").is_some_and(|host| {
                host.eq_ignore_ascii_case(&page[Position::BeforeHost..Position::AfterPort])
            }),
            (None, None) => source.is_none(),
        };
        if same_site || self.allows(source) {
            return Ok(());
        }
        let detail = format!(
            "requests from another site's page are refused; \
             to allow them, start the service with --allow-origin {}",
            source.and_then(origin_of).as_deref().unwrap_or("ORIGIN")
        );
        Err(Problem::new(StatusCode::FORBIDDEN, detail))
    }
}

/// The page that made a request. Over plain HTTP to another machine, an image's GET has only a
/// Referer to tell by.
fn source(headers: &HeaderMap) -> Option<&str> {
    text(headers, "origin").or_else(|| text(headers, "referer"))
}

fn origin_of(source: &str) -> Option<String> {
    Some(Url::parse(source).ok()?.origin().ascii_serialization())
}

/// A value that is not ASCII is present, and matches nothing.
fn text<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name).map(|value| value.to_str().unwrap_or("?"))
}

fn check_host(headers: &HeaderMap) -> Result<(), Problem> {
    // No browser leaves it out.
    match text(headers, "host") {
        Some(host) if !is_loopback(host) => {
            let detail = format!(
                "the Host {host:?} is not loopback; \
                 to be called by another name, start the service with {TOKEN_VARIABLE} set"
            );
            Err(Problem::new(StatusCode::FORBIDDEN, detail))
        }
        _ => Ok(()),
    }
}

fn is_loopback(host: &str) -> bool {
    let is_port = |port: &str| port.bytes().all(|byte| byte.is_ascii_digit());
    let with_port = host.rsplit_once(':').filter(|parts| is_port(parts.1));
    let name = with_port.map_or(host, |parts| parts.0);
    let address = name.trim_matches(['[', ']']).parse::<std::net::IpAddr>();
    name.eq_ignore_ascii_case("localhost")
        || address.is_ok_and(|ip| ip.to_canonical().is_loopback())
}

fn check_token(headers: &HeaderMap, token: &str) -> Result<(), Problem> {
    let detail = match offered_token(headers) {
        Some(offered) if offered.ct_eq(token.as_bytes()).into() => return Ok(()),
        Some(_) => "the token is wrong",
        None => "send the service's token as a bearer token, or as the password of Basic auth",
    };
    Err(Problem::new(StatusCode::UNAUTHORIZED, detail))
}

fn offered_token(headers: &HeaderMap) -> Option<Vec<u8>> {
    let (scheme, value) = text(headers, "authorization")?.split_once(' ')?;
    if scheme.eq_ignore_ascii_case("bearer") {
        return Some(value.trim().into());
    }
    let basic = Some(value.trim()).filter(|_| scheme.eq_ignore_ascii_case("basic"))?;
    let mut pair = BASE64_STANDARD.decode(basic).ok()?;
    Some(pair.split_off(memchr::memchr(b':', &pair)? + 1))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_loopback_names_pass_as_the_host() {
        for host in [
            "localhost",
            "LocalHost:1",
            "127.0.0.2:80",
            "[::1]",
            "[::1]:80",
        ] {
            assert!(is_loopback(host), "{host}");
        }
        for host in ["localhost.a.test", "127.0.0.1.a.test:80", "0.0.0.0:80", ""] {
            assert!(!is_loopback(host), "{host}");
        }
    }

    #[test]
    fn an_origin_is_read_as_browsers_write_it() {
        let origin = parse_origin("HTTPS://App.Example:443/").unwrap();
        assert_eq!(origin, "https://app.example");
        for text in ["*", "app.example", "http://*.a.test", "http://a.test/page"] {
            assert!(parse_origin(text).is_err(), "{text}");
        }
    }
}
