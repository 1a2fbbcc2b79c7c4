//! The page that a realtime caller asks for, as the engine's request.

use axum::http::Method;
use bytes::Bytes;
use serde_json::Value;
use url::Url;

use crate::model::settings::parse_headers;
use crate::model::{Callback, Object, Request, Stored, check_cookies};

pub struct Wanted {
    pub url: Url,
    pub callback: Option<String>,
    pub method: Option<String>,
    pub body: Bytes,
    pub headers: Vec<(String, String)>,
    pub cookies: Vec<(String, String)>,
    pub meta: Option<Object>,
    pub cb_kwargs: Option<Object>,
}

impl Wanted {
    pub fn request(self) -> Result<Request, String> {
        let mut request = Request::get(self.url);
        if let Some(name) = self.callback {
            request.callback = Callback::Method(name.into());
        }
        let details = request.details_mut();
        details.from_caller = true;
        if let Some(method) = &self.method {
            let known = method.to_uppercase().parse().ok();
            details.method = (known.filter(|known| known != Method::CONNECT))
                .ok_or_else(|| format!("method {method:?} is not one that fetches a page"))?;
        }
        details.body = self.body;
        details.headers = parse_headers(self.headers)?;
        details.cookies = self.cookies;
        check_cookies(&details.cookies).map_err(|cause| format!("cookies: {cause}"))?;
        // Passed on to a later request, it would send the spider's credentials through that proxy.
        if (self.meta.as_ref()).is_some_and(|meta| meta.contains_key("proxy")) {
            return Err(
                "meta cannot hold \"proxy\"; use the proxy setting, with --allow-setting".into(),
            );
        }
        if self.meta.is_some() || self.cb_kwargs.is_some() {
            let json = |object: Option<Object>| Value::from(object.unwrap_or_default()).to_string();
            details.carried.stored = Stored::Json {
                meta: json(self.meta),
                cb_kwargs: json(self.cb_kwargs),
            };
        }
        Ok(request)
    }
}
