//! Turns the libraries' chains of errors into one line that names the cause.
//!
//! No message holds a URL, a header or a proxy's password.

use std::error::Error;
use std::io::{self, ErrorKind};
use std::iter::successors;

use rustls::CertificateError;
use url::{Position, Url};

use crate::model::{Failure, FailureKind};

type Cause<'a> = &'a (dyn Error + 'static);

fn causes(error: &reqwest::Error) -> impl Iterator<Item = Cause<'_>> {
    successors(Some(error as Cause), |&error| {
        // The `source` of an I/O error skips the error that it wraps.
        match error.downcast_ref().and_then(io::Error::get_ref) {
            Some(wrapped) => Some(wrapped as Cause),
            None => error.source(),
        }
    })
}

fn find<T: Error + 'static>(error: &reqwest::Error) -> Option<&T> {
    causes(error).find_map(|cause| cause.downcast_ref())
}

/// The innermost cause, worded to follow a colon.
fn root(error: &reqwest::Error) -> String {
    let Some(cause) = causes(error).skip(1).last() else {
        return "no reason was given".into();
    };
    let text = cause.to_string();
    let text = text.split(" (os error").next().unwrap_or_default();
    let text = text.trim_start_matches("failed to lookup address information: ");
    match cause.is::<io::Error>() {
        true => text.to_lowercase(),
        false => text.to_owned(),
    }
}

fn has_io(error: &reqwest::Error, kinds: &[ErrorKind]) -> bool {
    let mut errors = causes(error).filter_map(|cause| cause.downcast_ref::<io::Error>());
    errors.any(|error| kinds.contains(&error.kind()))
}

/// Whether the stream ended where more was due. TLS says so when it ends with no `close_notify`.
pub fn is_early_end(error: &reqwest::Error) -> bool {
    has_io(error, &[ErrorKind::UnexpectedEof])
}

/// Whether the other end closed an open connection in place of answering.
pub fn is_hang_up(error: &reqwest::Error) -> bool {
    let closed = |error: &hyper::Error| error.is_incomplete_message() || error.is_canceled();
    !error.is_connect()
        && (find(error).is_some_and(closed)
            || is_early_end(error)
            || has_io(error, &[ErrorKind::ConnectionReset, ErrorKind::BrokenPipe]))
}

pub fn unsendable(error: reqwest::Error) -> Failure {
    let message = format!("the request cannot be sent: {}", root(&error));
    Failure::new(FailureKind::InvalidRequest, message)
}

/// For an error that came before the response's headers.
pub fn unanswered(error: reqwest::Error, url: &Url, proxy: Option<&Url>) -> Failure {
    if let Some(refusal) = find::<Failure>(&error) {
        return refusal.clone();
    }
    if error.is_builder() {
        return unsendable(error);
    }
    let cause = root(&error);
    let (kind, message) = if let Some(cause) = find(&error) {
        (FailureKind::Tls, describe_tls(cause))
    } else if let Some(proxy) = proxy.filter(|_| error.is_connect()) {
        let cause = match cause.as_str() {
            "tunnel error: unsuccessful" => "it refused to connect to the site",
            "tunnel error: proxy authorization required" => {
                "it wants a user name and password, or other ones (407)"
            }
            cause => cause,
        };
        let proxy = &proxy[Position::BeforeHost..Position::AfterPort];
        (FailureKind::Proxy, format!("proxy {proxy} failed: {cause}"))
    } else if error.is_dns() {
        let host = url.host_str().unwrap_or_default();
        (FailureKind::Dns, format!("cannot look up {host}: {cause}"))
    } else if error.is_connect() {
        (FailureKind::Connection, format!("cannot connect: {cause}"))
    } else if is_hang_up(&error) {
        let message = "the server closed the connection without answering";
        (FailureKind::Connection, message.into())
    } else if find(&error).is_some_and(hyper::Error::is_parse) {
        let message = format!("the answer is not valid HTTP: {cause}");
        (FailureKind::Connection, message)
    } else {
        let message = format!("the connection failed: {cause}");
        (FailureKind::Connection, message)
    };
    Failure::new(kind, message)
}

/// For an error that came after `received` bytes of the body.
pub fn cut_short(error: &reqwest::Error, received: u64, expected: Option<u64>) -> Failure {
    let of = expected.map_or(String::new(), |expected| format!(" of {expected}"));
    let cause = match is_early_end(error) {
        true => "the server closed the connection".into(),
        false => root(error),
    };
    let message = format!("the body ended after {received}{of} bytes: {cause}");
    Failure::new(FailureKind::Incomplete, message)
}

fn describe_tls(error: &rustls::Error) -> String {
    match error {
        rustls::Error::InvalidCertificate(CertificateError::UnknownIssuer) => {
            "the TLS certificate is not from a trusted authority; \
             name the authority's file in SSL_CERT_FILE, or set verify=False"
                .into()
        }
        rustls::Error::InvalidCertificate(cause) => {
            format!("the TLS certificate is not valid: {cause}; verify=False would accept it")
        }
        rustls::Error::InvalidMessage(_) => {
            "the server does not speak TLS on this port; try http://".into()
        }
        cause => format!("TLS failed: {cause}"),
    }
}
