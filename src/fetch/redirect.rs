//! The request that a redirect asks for, by the Fetch standard. No I/O.

use http::header::{CONTENT_ENCODING, CONTENT_LANGUAGE, CONTENT_LOCATION, CONTENT_TYPE};
use http::header::{HOST, LOCATION, SET_COOKIE};
use http::{HeaderMap, Method};
use percent_encoding::{CONTROLS, percent_encode};
use url::{Position, Url};

use super::headers::{has_userinfo, is_site_credential, same_origin};
use crate::model::{Failure, FailureKind, Request, Response, joinable};

/// Where a response redirects to, as it was written.
pub(super) fn location(status: u16, headers: &HeaderMap) -> Option<&[u8]> {
    if !matches!(status, 301 | 302 | 303 | 307 | 308) {
        return None;
    }
    let location = headers.get(LOCATION)?.as_bytes().trim_ascii();
    (!location.is_empty()).then_some(location)
}

/// The next hop, if the response is a redirect.
pub fn redirect(request: &Request, response: &Response) -> Option<Result<Request, Failure>> {
    let location = location(response.status, &response.headers)?;
    let url = resolve(&request.url, location);
    Some(url.map(|url| next_hop(request, response, response.status, url)))
}

/// The next hop of a refresh to `url`, unless a browser would stay on the page.
pub fn refreshed(request: &Request, response: &Response, url: Url) -> Option<Request> {
    let page = Position::BeforeHost..Position::AfterQuery;
    let is_same = url.scheme() == request.url.scheme() && url[page.clone()] == request.url[page];
    let leaves = matches!(url.scheme(), "http" | "https") && !is_same;
    leaves.then(|| Request {
        referer: Some(request.url.clone().into()),
        ..next_hop(request, response, 303, url)
    })
}

fn resolve(from: &Url, location: &[u8]) -> Result<Url, Failure> {
    let wrong = |message| Failure::new(FailureKind::Redirect, message);
    // The bytes may be in any encoding, and the server expects the same ones back.
    let pieces = location.split(|byte| *byte == b'\t');
    let location: String = pieces
        .flat_map(|piece| percent_encode(piece, CONTROLS))
        .collect();
    let url = from.join(joinable(&location));
    let mut url =
        url.map_err(|cause| wrong(format!("the redirect's Location is not a URL: {cause}")))?;
    if !matches!(url.scheme(), "http" | "https") {
        return Err(wrong(format!(
            "the redirect leads to a {:.20}: URL, and only http and https are fetched",
            url.scheme()
        )));
    }
    if url.fragment().is_none() {
        url.set_fragment(from.fragment());
    }
    Ok(url)
}

/// `status` decides what becomes of the method and the body.
fn next_hop(request: &Request, response: &Response, status: u16, mut url: Url) -> Request {
    let stays = same_origin(&request.url, &url);
    if stays && !has_userinfo(&url) {
        let _ = url.set_username(request.url.username());
        let _ = url.set_password(request.url.password());
    }
    let mut next = request.clone();
    next.url = url;
    if stays && next.details.is_none() {
        return next;
    }

    let details = next.details_mut();
    // For a cookie that this response changed, the jar has the newer value.
    let is_changed = |name: &str| {
        let lines = response.headers.get_all(SET_COOKIE).into_iter();
        let mut names = lines.filter_map(|line| line.as_bytes().split(|b| *b == b'=').next());
        names.any(|set| set.trim_ascii() == name.as_bytes())
    };
    details
        .cookies
        .retain(|(name, _)| stays && !is_changed(name));
    let becomes_get = match status {
        301 | 302 => details.method == Method::POST,
        303 => !matches!(details.method, Method::GET | Method::HEAD),
        _ => false,
    };
    if becomes_get {
        details.method = Method::GET;
        details.body.clear();
        for name in [
            CONTENT_TYPE,
            CONTENT_ENCODING,
            CONTENT_LANGUAGE,
            CONTENT_LOCATION,
        ] {
            details.headers.remove(name);
        }
    }
    details.has_password &= !details.body.is_empty();
    if !stays {
        details.left_origin = true;
        let names = request.details().headers.keys();
        for name in names.filter(|name| *name == HOST || is_site_credential(name)) {
            details.headers.remove(name);
        }
    }
    next
}
