//! The kinds of value that a setting takes, read from JSON or from the command line.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use http::{HeaderMap, HeaderName, HeaderValue};
use serde_json::Value;
use url::Url;

use crate::model::{Browser, Feed};

/// Longer than any crawl, and short enough that no deadline overflows.
const LONGEST_SECONDS: f64 = 1e9;

pub trait Kind {
    type Value;

    /// The error completes a sentence that starts with the setting's name.
    fn read(&self, value: &Value) -> Result<Self::Value, String>;

    /// Text that does not fit stays text, for `read` to refuse.
    fn read_text(&self, text: &str) -> Value {
        let digits = text.trim().replace('_', "");
        let whole = digits.parse::<i64>().map(Value::from);
        let number = whole.or_else(|_| digits.parse::<f64>().map(Value::from));
        number.ok().filter(Value::is_number).unwrap_or(text.into())
    }
}

fn must_be(wanted: &str, value: &Value) -> String {
    format!("must be {wanted}, not {value}")
}

/// A whole number, no less than the one given.
pub struct Count(pub u64);

impl Kind for Count {
    type Value = u64;

    fn read(&self, value: &Value) -> Result<u64, String> {
        let count = value.as_u64().filter(|count| *count >= self.0);
        count.ok_or_else(|| must_be(&format!("a whole number of {} or more", self.0), value))
    }
}

/// A whole number from 1 to this one.
pub struct UpTo(pub u64);

impl Kind for UpTo {
    type Value = u64;

    fn read(&self, value: &Value) -> Result<u64, String> {
        let count = value.as_u64().filter(|count| (1..=self.0).contains(count));
        count.ok_or_else(|| must_be(&format!("a whole number from 1 to {}", self.0), value))
    }
}

pub struct Codes;

impl Kind for Codes {
    type Value = u16;

    fn read(&self, value: &Value) -> Result<u16, String> {
        let code = value.as_u64().filter(|code| (100..1000).contains(code));
        code.map(|code| code as u16)
            .ok_or_else(|| must_be("a list of HTTP status codes", value))
    }
}

pub struct Number;

impl Kind for Number {
    type Value = f64;

    fn read(&self, value: &Value) -> Result<f64, String> {
        let number = value.as_f64().filter(|number| *number >= 0.001);
        number.ok_or_else(|| must_be("a number of 0.001 or more", value))
    }
}

pub struct Seconds;

impl Kind for Seconds {
    type Value = Duration;

    fn read(&self, value: &Value) -> Result<Duration, String> {
        let seconds = value
            .as_f64()
            .filter(|n| (0.0..=LONGEST_SECONDS).contains(n));
        seconds
            .map(Duration::from_secs_f64)
            .ok_or_else(|| must_be("a number of seconds, 0 or more and at most 1e9", value))
    }
}

pub struct Timeout;

impl Kind for Timeout {
    type Value = Duration;

    fn read(&self, value: &Value) -> Result<Duration, String> {
        let time = Seconds.read(value).ok().filter(|time| !time.is_zero());
        time.ok_or_else(|| must_be("a number of seconds above 0 and at most 1e9", value))
    }
}

pub struct Flag;

impl Kind for Flag {
    type Value = bool;

    fn read(&self, value: &Value) -> Result<bool, String> {
        value
            .as_bool()
            .ok_or_else(|| must_be("true or false", value))
    }

    fn read_text(&self, text: &str) -> Value {
        match text.trim().to_lowercase().as_str() {
            "true" | "yes" | "on" | "1" => true.into(),
            "false" | "no" | "off" | "0" => false.into(),
            _ => text.into(),
        }
    }
}

/// One of a few names, in any letter case.
pub struct Choice<T: 'static>(pub &'static [(&'static str, T)]);

impl<T: Copy> Kind for Choice<T> {
    type Value = T;

    fn read(&self, value: &Value) -> Result<T, String> {
        let text = value.as_str().unwrap_or_default().trim();
        let found = self
            .0
            .iter()
            .find(|(name, _)| name.eq_ignore_ascii_case(text));
        found.map(|choice| choice.1).ok_or_else(|| {
            let names: Vec<_> = self.0.iter().map(|choice| choice.0).collect();
            must_be(&format!("one of {}", names.join(", ")), value)
        })
    }
}

pub struct HeaderText;

impl Kind for HeaderText {
    type Value = String;

    fn read(&self, value: &Value) -> Result<String, String> {
        let text = value
            .as_str()
            .filter(|text| HeaderValue::from_str(text).is_ok());
        text.map(str::to_owned)
            .ok_or_else(|| must_be("one line of text", value))
    }

    fn read_text(&self, text: &str) -> Value {
        text.into()
    }
}

/// A file or a folder.
pub struct Location;

impl Kind for Location {
    type Value = PathBuf;

    fn read(&self, value: &Value) -> Result<PathBuf, String> {
        let text = value.as_str();
        let text = text.filter(|text| !text.is_empty() && !text.contains(char::is_control));
        text.map(PathBuf::from)
            .ok_or_else(|| must_be("a path", value))
    }

    /// Whoever types `cache=false` wants no folder of that name.
    fn read_text(&self, text: &str) -> Value {
        let flag = text.to_lowercase().parse::<bool>();
        flag.map_or_else(|_| text.into(), Value::from)
    }
}

pub struct FeedName;

impl Kind for FeedName {
    type Value = Feed;

    fn read(&self, value: &Value) -> Result<Feed, String> {
        Feed::parse(value.as_str().ok_or("must be a list of paths and URLs")?)
    }
}

pub struct Headers;

impl Kind for Headers {
    type Value = HeaderMap;

    fn read(&self, value: &Value) -> Result<HeaderMap, String> {
        let wanted = r#"must map names to text, as in {"Accept-Language": "de"}"#;
        let pairs = value.as_object().ok_or(wanted)?;
        let texts: Option<Vec<_>> = pairs.iter().map(|(n, v)| Some((n, v.as_str()?))).collect();
        parse_headers(texts.ok_or(wanted)?).map_err(|cause| format!("is wrong: {cause}"))
    }

    fn read_text(&self, text: &str) -> Value {
        serde_json::from_str(text).unwrap_or(text.into())
    }
}

/// Errors name the header and never its value, which may be a credential.
pub fn parse_headers(
    pairs: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<[u8]>)>,
) -> Result<HeaderMap, String> {
    let mut headers = HeaderMap::new();
    for (name, value) in pairs {
        let name = name.as_ref();
        let key =
            HeaderName::try_from(name).map_err(|_| format!("{name:?} is not a header name"))?;
        let value = HeaderValue::from_bytes(value.as_ref())
            .map_err(|_| format!("header {name} holds a line break or a control character"))?;
        headers
            .try_append(key, value)
            .map_err(|_| "there are too many headers")?;
    }
    Ok(headers)
}

pub struct Proxy;

impl Kind for Proxy {
    type Value = Url;

    fn read(&self, value: &Value) -> Result<Url, String> {
        parse_proxy(value.as_str().unwrap_or_default())
    }
}

/// A bare `host:port` is an HTTP proxy. The error leaves out the text, which may hold a password.
pub fn parse_proxy(text: &str) -> Result<Url, String> {
    let text = text.trim();
    let scheme = if text.contains("://") { "" } else { "http://" };
    Url::parse(&format!("{scheme}{text}"))
        .ok()
        .filter(|url| matches!(url.scheme(), "http" | "https" | "socks5" | "socks5h"))
        .filter(Url::has_host)
        .ok_or_else(|| {
            "must be an http, https, socks5 or socks5h URL, such as http://proxy.example:8080"
                .into()
        })
}

/// A flag, or a browser's options.
pub struct Rendering;

impl Kind for Rendering {
    type Value = Arc<Browser>;

    fn read(&self, value: &Value) -> Result<Arc<Browser>, String> {
        Browser::read(value).map(Arc::new)
    }

    fn read_text(&self, text: &str) -> Value {
        let options = serde_json::from_str(text).map(Value::Object);
        options.unwrap_or_else(|_| Flag.read_text(text))
    }
}

/// Where a remote browser listens. The error leaves out the text, which may hold a token.
pub struct Endpoint;

impl Kind for Endpoint {
    type Value = Url;

    fn read(&self, value: &Value) -> Result<Url, String> {
        let url = Url::parse(value.as_str().unwrap_or_default().trim()).ok();
        url.filter(|url| matches!(url.scheme(), "ws" | "wss" | "http" | "https"))
            .ok_or_else(|| "must be a ws:// or http:// URL, such as http://localhost:9222".into())
    }
}

/// Unset, or a value of the inner kind.
pub struct Maybe<K>(pub K);

impl<K: Kind> Kind for Maybe<K> {
    type Value = Option<K::Value>;

    fn read(&self, value: &Value) -> Result<Self::Value, String> {
        (!value.is_null()).then(|| self.0.read(value)).transpose()
    }

    fn read_text(&self, text: &str) -> Value {
        match text.trim().to_lowercase().as_str() {
            "" | "none" | "null" => Value::Null,
            _ => self.0.read_text(text),
        }
    }
}

/// A list; on the command line, JSON or comma-separated.
pub struct Many<K>(pub K);

impl<K: Kind> Kind for Many<K> {
    type Value = Vec<K::Value>;

    fn read(&self, value: &Value) -> Result<Self::Value, String> {
        // The error leaves out the value, which may hold a password.
        let values = match value {
            Value::Array(values) => values,
            Value::Object(_) => return Err("must be a list, not a dict".into()),
            Value::Null => return Err("must be a list; write [] for none".into()),
            _ => return Err("must be a list, even of one value; put it in square brackets".into()),
        };
        values.iter().map(|value| self.0.read(value)).collect()
    }

    fn read_text(&self, text: &str) -> Value {
        let parts = text.split(',').filter(|part| !part.trim().is_empty());
        let list = serde_json::from_str::<Vec<Value>>(text);
        list.unwrap_or_else(|_| parts.map(|part| self.0.read_text(part)).collect())
            .into()
    }
}
