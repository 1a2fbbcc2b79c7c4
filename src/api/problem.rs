//! Errors as RFC 9457 problem documents. Only other programs' protocols have other shapes.

use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use serde::Serialize;
use utoipa::ToSchema;

use crate::crawl::{Cause, Fault};
use crate::service::Error;

/// An RFC 9457 problem document.
#[derive(Debug, Serialize, ToSchema)]
pub struct Problem {
    /// Always `about:blank`: the status says what kind of problem it is.
    r#type: &'static str,
    title: &'static str,
    status: u16,
    /// What is wrong, and what to do about it.
    detail: String,
    /// A JSON object whose members the document has too.
    #[serde(skip)]
    extension: Option<Bytes>,
}

impl Problem {
    pub fn new(status: StatusCode, detail: impl Into<String>) -> Problem {
        Problem {
            r#type: "about:blank",
            title: status.canonical_reason().unwrap_or_default(),
            status: status.as_u16(),
            detail: detail.into(),
            extension: None,
        }
    }

    pub fn invalid(detail: impl Into<String>) -> Problem {
        Problem::new(StatusCode::BAD_REQUEST, detail)
    }

    pub fn status(&self) -> StatusCode {
        StatusCode::from_u16(self.status).expect("it came from a status")
    }

    pub fn detail(&self) -> &str {
        &self.detail
    }

    /// `object` is JSON with at least one member, or nothing at all.
    pub fn extended(mut self, object: Bytes) -> Problem {
        self.extension = Some(object).filter(|object| !object.is_empty());
        self
    }

    pub fn json(&self) -> Vec<u8> {
        let mut json = serde_json::to_vec(self).expect("a problem is plain data");
        if let Some(object) = &self.extension {
            json.pop();
            json.push(b',');
            json.extend_from_slice(&object[1..]);
        }
        json
    }

    /// Its status and the headers that go with that, around a body in any protocol's shape.
    pub fn respond_with(&self, content_type: &'static str, body: Bytes) -> Response {
        let status = self.status();
        let mut response = (status, [(header::CONTENT_TYPE, content_type)], body).into_response();
        let mut add =
            |name, text| (response.headers_mut()).append(name, HeaderValue::from_static(text));
        if status == StatusCode::SERVICE_UNAVAILABLE {
            add(header::RETRY_AFTER, "1");
        } else if status == StatusCode::UNAUTHORIZED {
            add(header::WWW_AUTHENTICATE, r#"Basic realm="netweir""#);
            add(header::WWW_AUTHENTICATE, r#"Bearer realm="netweir""#);
        }
        response
    }
}

impl From<Fault> for Problem {
    fn from(fault: Fault) -> Problem {
        let status = match fault.cause {
            Cause::Plan => StatusCode::BAD_REQUEST,
            Cause::Address => StatusCode::FORBIDDEN,
            Cause::Spider => StatusCode::INTERNAL_SERVER_ERROR,
            Cause::Site => StatusCode::BAD_GATEWAY,
            Cause::Deadline => StatusCode::GATEWAY_TIMEOUT,
        };
        Problem::new(status, fault.message)
    }
}

impl From<Error> for Problem {
    fn from(error: Error) -> Problem {
        let status = match error {
            Error::Invalid(_) => StatusCode::BAD_REQUEST,
            Error::Forbidden(_) => StatusCode::FORBIDDEN,
            Error::NotFound(_) => StatusCode::NOT_FOUND,
            Error::Conflict(_) => StatusCode::CONFLICT,
            Error::Unavailable(_) => StatusCode::SERVICE_UNAVAILABLE,
            Error::Store(_) => {
                tracing::error!("{error}");
                StatusCode::SERVICE_UNAVAILABLE
            }
        };
        Problem::new(status, error.to_string())
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        self.respond_with("application/problem+json", self.json().into())
    }
}
