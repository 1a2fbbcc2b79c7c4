//! Signing in. The token is sent once, in a form's body, and exchanged for a cookie that scripts
//! cannot read. The cookie is a time of expiry signed with the token, so it outlives a restart and
//! ends when the token changes.

use std::sync::Arc;

use axum::extract::rejection::FormRejection;
use axum::http::{HeaderMap, HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Redirect, Response};
use axum::{Extension, Form};
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::json;
use subtle::ConstantTimeEq;

use super::SIGN_IN;
use super::view::{Page, View};
use crate::api::extract::Query;
use crate::api::{Guard, Problem};

const PREFIX: &str = "netweir_session";
const LIFETIME: i64 = 30 * 86_400;

fn seal(token: &str, expiry: i64) -> String {
    let key = blake3::derive_key("netweir dashboard session", token.as_bytes());
    format!(
        "{expiry}.{}",
        blake3::keyed_hash(&key, &expiry.to_be_bytes())
    )
}

fn cookies(headers: &HeaderMap) -> impl Iterator<Item = &[u8]> {
    let lines = headers.get_all(header::COOKIE).into_iter();
    lines.flat_map(|line| {
        line.as_bytes()
            .split(|byte| *byte == b';')
            .map(<[u8]>::trim_ascii)
    })
}

pub fn has_session(headers: &HeaderMap, token: &str) -> bool {
    let is_valid = |cookie: &[u8]| {
        let (_, value) = str::from_utf8(cookie)
            .ok()?
            .strip_prefix(PREFIX)?
            .split_once('=')?;
        let expiry: i64 = value.split_once('.')?.0.parse().ok()?;
        let is_ours: bool = seal(token, expiry)
            .as_bytes()
            .ct_eq(value.as_bytes())
            .into();
        Some(is_ours && expiry > Timestamp::now().as_second())
    };
    cookies(headers).any(|cookie| is_valid(cookie) == Some(true))
}

/// Takes the cookie out of a request, whose headers a project's routes may see.
pub fn hide_session(headers: &mut HeaderMap) {
    let (ours, others): (Vec<_>, Vec<_>) =
        cookies(headers).partition(|cookie| cookie.starts_with(PREFIX.as_bytes()));
    if ours.is_empty() {
        return;
    }
    match HeaderValue::from_bytes(&others.join(&b"; "[..])) {
        Ok(rest) if !rest.is_empty() => headers.insert(header::COOKIE, rest),
        _ => headers.remove(header::COOKIE),
    };
}

/// A redirect that sets the cookie.
fn with_cookie(request: &HeaderMap, value: &str, seconds: i64, next: &str) -> Response {
    let text = |name: header::HeaderName| {
        request
            .get(name)
            .and_then(|value| value.to_str().ok())
            .unwrap_or_default()
    };
    // Browsers share cookies between ports, and two services must not sign each other out.
    let port = text(header::HOST)
        .rsplit(':')
        .next()
        .and_then(|port| port.parse().ok());
    let port: u16 = port.unwrap_or_default();
    let secure = if text(header::ORIGIN).starts_with("https:") {
        "; Secure"
    } else {
        ""
    };
    let cookie = format!(
        "{PREFIX}_{port}={value}; Path=/; Max-Age={seconds}; HttpOnly; SameSite=Strict{secure}"
    );
    ([(header::SET_COOKIE, cookie)], Redirect::to(next)).into_response()
}

/// `wanted`, unless a browser would take it for another site's address.
pub fn own_path(wanted: &str) -> &str {
    let is_plain = wanted
        .bytes()
        .all(|byte| byte.is_ascii_graphic() && byte != b'\\');
    let is_view = wanted.starts_with("/ui/") || wanted.starts_with("/docs");
    // Dots would lead out of the views, to a route that acts on a GET.
    let path = wanted
        .split('?')
        .next()
        .unwrap_or_default()
        .to_ascii_lowercase();
    let climbs = path
        .replace("%2e", ".")
        .split(['/', '#'])
        .any(|part| part == "..");
    if is_plain && is_view && !climbs {
        wanted
    } else {
        "/"
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Attempt {
    token: String,
    next: String,
}

pub async fn form(
    view: View,
    Extension(guard): Extension<Arc<Guard>>,
    Query(wanted): Query<Attempt>,
) -> Page {
    match guard.token {
        Some(_) => {
            view.show("sign-in.html", json!({"next": wanted.next}))
                .await
        }
        None => Ok(Redirect::to(own_path(&wanted.next)).into_response()),
    }
}

pub async fn sign_in(
    view: View,
    Extension(guard): Extension<Arc<Guard>>,
    headers: HeaderMap,
    attempt: Result<Form<Attempt>, FormRejection>,
) -> Page {
    let Form(attempt) = attempt.map_err(|refusal| Problem::invalid(refusal.body_text()))?;
    let offered = attempt.token.trim().as_bytes();
    let Some(token) = guard
        .token
        .as_ref()
        .filter(|token| token.as_bytes().ct_eq(offered).into())
    else {
        let page = view.show("sign-in.html", json!({"next": attempt.next, "wrong": true}));
        return Ok((StatusCode::FORBIDDEN, page.await?).into_response());
    };
    let value = seal(token, Timestamp::now().as_second() + LIFETIME);
    Ok(with_cookie(
        &headers,
        &value,
        LIFETIME,
        own_path(&attempt.next),
    ))
}

pub async fn sign_out(headers: HeaderMap) -> Response {
    with_cookie(&headers, "", 0, SIGN_IN)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_session_ends_at_its_time_and_with_its_token() {
        let holds = |value: String, token| {
            let line = format!("a=b; {PREFIX}_1={value}").parse().unwrap();
            has_session(&HeaderMap::from_iter([(header::COOKIE, line)]), token)
        };
        let soon = Timestamp::now().as_second() + 60;
        assert!(holds(seal("old", soon), "old"));
        assert!(!holds(seal("old", soon), "new"));
        assert!(!holds(seal("old", soon - 120), "old"));
        assert!(!holds(format!("1{}", seal("old", soon)), "old"));
    }

    #[test]
    fn signing_in_leads_only_to_a_view() {
        assert_eq!(own_path("/ui/jobs?state=failed"), "/ui/jobs?state=failed");
        for other in [
            "//a.test",
            "https://a.test",
            "/parse?url=x",
            "/ui/%2E./parse",
            "/ui/..\\parse",
            "",
        ] {
            assert_eq!(own_path(other), "/", "{other}");
        }
    }
}
