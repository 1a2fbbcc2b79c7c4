//! Why a request gave no page.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, thiserror::Error, Serialize, Deserialize)]
#[error("{message}")]
pub struct Failure {
    pub kind: FailureKind,
    /// One line that names the cause, without the URL.
    pub message: String,
    /// Of a middleware that raised, or a worker that died.
    pub traceback: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum FailureKind {
    Timeout,
    Dns,
    Connection,
    Tls,
    Proxy,
    /// The body ended early.
    Incomplete,
    /// The body's `Content-Encoding` could not be undone.
    Decoding,
    TooLarge,
    /// The address rules forbid it.
    Address,
    Redirect,
    Blocked,
    /// The site's robots.txt could not be read, which RFC 9309 takes as a ban.
    Robots,
    InvalidRequest,
    /// Reading the page killed its worker.
    Crash,
    /// A middleware raised.
    Middleware,
    /// A middleware raised `IgnoreRequest`, which is no error.
    Ignored,
    /// The browser stopped, or could not be reached.
    Browser,
    /// The page could not be rendered as was asked.
    Render,
}

impl Failure {
    pub fn new(kind: FailureKind, message: impl Into<String>) -> Failure {
        Failure {
            kind,
            message: message.into(),
            traceback: None,
        }
    }
}

impl FailureKind {
    /// The name in stats, replies and `FetchError.kind`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Timeout => "timeout",
            Self::Dns => "dns",
            Self::Connection => "connection",
            Self::Tls => "tls",
            Self::Proxy => "proxy",
            Self::Incomplete => "incomplete",
            Self::Decoding => "decoding",
            Self::TooLarge => "too_large",
            Self::Address => "address",
            Self::Redirect => "redirect",
            Self::Blocked => "blocked",
            Self::Robots => "robots",
            Self::InvalidRequest => "invalid_request",
            Self::Crash => "crash",
            Self::Middleware => "middleware",
            Self::Ignored => "ignored",
            Self::Browser => "browser",
            Self::Render => "render",
        }
    }

    /// Whether another try could go better.
    pub fn is_transient(self) -> bool {
        matches!(
            self,
            Self::Timeout
                | Self::Dns
                | Self::Connection
                | Self::Proxy
                | Self::Incomplete
                | Self::Browser
        )
    }
}
