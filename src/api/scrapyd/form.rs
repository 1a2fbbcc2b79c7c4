//! A call's parameters, from its query and then its form. The first value of a name counts.

use axum::extract::multipart::MultipartError;
use axum::extract::{DefaultBodyLimit, FromRequest, Multipart, Request};
use axum::http::{StatusCode, header};
use bytes::Bytes;
use percent_encoding::percent_decode;

use super::Refusal;
use crate::api::extract::{LARGEST_BODY, declared_length};
use crate::model::Object;
use crate::service::LARGEST_EGG;

/// For the fields beside an egg.
const ENVELOPE: usize = 64 << 10;

const MOST_FIELDS: usize = 10_000;

#[derive(Default)]
pub struct Form(Vec<(Vec<u8>, Bytes)>);

impl Form {
    pub async fn read(mut request: Request, takes_egg: bool) -> Result<Form, Refusal> {
        let (what, most, slack) = match takes_egg {
            true => ("egg", LARGEST_EGG, ENVELOPE),
            false => ("the body", LARGEST_BODY, 0),
        };
        let too_large = || Refusal {
            status: StatusCode::PAYLOAD_TOO_LARGE,
            message: format!("{what} is larger than {} MiB", most >> 20),
        };
        let unread = |status, why: String| match status {
            StatusCode::PAYLOAD_TOO_LARGE => too_large(),
            _ => Refusal::new(format!("the form cannot be read: {why}")),
        };
        if declared_length(request.headers()) > Some(most + slack) {
            return Err(too_large());
        }
        DefaultBodyLimit::max(most + slack).apply(&mut request);
        let mut form = Form::default();
        form.add_encoded(request.uri().query().unwrap_or_default().as_bytes())?;
        let kind = request.headers().get(header::CONTENT_TYPE);
        let kind = kind.map(|kind| kind.as_bytes().to_ascii_lowercase());
        let kind = kind.unwrap_or_default();
        if kind.starts_with(b"multipart/form-data") {
            let parts = Multipart::from_request(request, &()).await;
            let mut parts = parts.map_err(|why| unread(why.status(), why.body_text()))?;
            let broken = |why: MultipartError| unread(why.status(), why.body_text());
            while let Some(part) = parts.next_field().await.map_err(broken)? {
                let name = part.name().unwrap_or_default().as_bytes().to_vec();
                let value = part.bytes().await.map_err(broken)?;
                if value.len() > most {
                    return Err(too_large());
                }
                form.add(name, value)?;
            }
        } else {
            let body = Bytes::from_request(request, &()).await;
            let body = body.map_err(|why| unread(why.status(), why.body_text()))?;
            if kind.starts_with(b"application/x-www-form-urlencoded") {
                form.add_encoded(&body)?;
            }
        }
        Ok(form)
    }

    /// Libraries would replace what is not UTF-8, and a spider would run with the damage.
    fn add_encoded(&mut self, text: &[u8]) -> Result<(), Refusal> {
        let decode = |part: &[u8]| {
            let unplus = |&byte: &u8| if byte == b'+' { b' ' } else { byte };
            let spaced: Vec<u8> = part.iter().map(unplus).collect();
            percent_decode(&spaced).collect::<Vec<u8>>()
        };
        for pair in text.split(|&byte| byte == b'&') {
            if let Some(at) = memchr::memchr(b'=', pair) {
                self.add(decode(&pair[..at]), decode(&pair[at + 1..]).into())?;
            }
        }
        Ok(())
    }

    fn add(&mut self, name: Vec<u8>, value: Bytes) -> Result<(), Refusal> {
        if self.0.len() == MOST_FIELDS {
            let many = format!("there are more than {MOST_FIELDS} parameters");
            return Err(Refusal::new(many));
        }
        self.0.push((name, value));
        Ok(())
    }

    fn take(&mut self, name: &str) -> Vec<Bytes> {
        let named = self.0.extract_if(.., |field| field.0 == name.as_bytes());
        named.map(|field| field.1).collect()
    }

    pub fn bytes(&mut self, name: &str) -> Result<Bytes, Refusal> {
        let first = self.take(name).into_iter().next();
        first.ok_or_else(|| Refusal::new(format!("'{name}' parameter is required")))
    }

    pub fn required(&mut self, name: &str) -> Result<String, Refusal> {
        text(name, &self.bytes(name)?)
    }

    pub fn optional(&mut self, name: &str) -> Result<Option<String>, Refusal> {
        (self.take(name).first().map(|value| text(name, value))).transpose()
    }

    pub fn all(&mut self, name: &str) -> Result<Vec<String>, Refusal> {
        let values = self.take(name);
        values.iter().map(|value| text(name, value)).collect()
    }

    /// The parameters that nobody has asked for.
    pub fn rest(self) -> Result<Object, Refusal> {
        let mut rest = Object::new();
        for (name, value) in self.0 {
            let name = text("a parameter's name", &name)?;
            let value = text(&name, &value)?;
            rest.entry(name).or_insert(value.into());
        }
        Ok(rest)
    }
}

fn text(name: &str, value: &[u8]) -> Result<String, Refusal> {
    let text = str::from_utf8(value).map(str::to_owned);
    text.map_err(|cause| Refusal::new(format!("{name} is invalid: {cause}")))
}
