//! Errors as RFC 9457 problem documents. No route answers with an error in any other shape.

use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use serde::Serialize;
use utoipa::ToSchema;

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

    /// `object` is JSON with at least one member.
    pub fn extended(mut self, object: Bytes) -> Problem {
        self.extension = Some(object);
        self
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
        let mut json = serde_json::to_vec(&self).expect("a problem is plain data");
        if let Some(object) = &self.extension {
            json.pop();
            json.push(b',');
            json.extend_from_slice(&object[1..]);
        }
        let status = StatusCode::from_u16(self.status).expect("it came from a status");
        let kind = [(header::CONTENT_TYPE, "application/problem+json")];
        let mut response = (status, kind, json).into_response();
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
