//! Tells which parts of a request are secret, for the cache and the archives. No I/O.

use percent_encoding::percent_decode;
use serde_json::Value;
use url::Url;

use crate::model::{Secrets, is_secret_name};

/// With one of these in its name, a token guards a form or marks a place in a list.
const HARMLESS: [&str; 8] = [
    "csrf",
    "xsrf",
    "authenticity",
    "verification",
    "page",
    "next",
    "continuation",
    "sort",
];

fn is_secret_field(name: &str) -> bool {
    let lower = name.to_ascii_lowercase();
    let has = |part: &str| lower.contains(part);
    has("passw")
        || has("passphrase")
        || has("pwd")
        || matches!(&*lower, "pw" | "pin" | "otp")
        || (is_secret_name(name) && lower != "_token" && !HARMLESS.into_iter().any(has))
}

/// The names in a form, JSON, GraphQL, multipart or XML body.
fn field_names(text: &str) -> impl Iterator<Item = &str> {
    let is_in_name = |c: char| c.is_ascii_alphanumeric() || "_-".contains(c);
    let words = text.split(move |c| !is_in_name(c));
    words.filter(|word| !word.is_empty()).filter(move |word| {
        let start = word.as_ptr().addr() - text.as_ptr().addr();
        let (before, after) = (&text[..start], &text[start + word.len()..]);
        let after = after.trim_start_matches(['"', '\'', '\\', ']', ' ']);
        after.starts_with(['=', ':', '>']) || before.ends_with("name=\"")
    })
}

fn holds_value(bytes: &[u8], secrets: &Secrets) -> bool {
    let written = String::from_utf8_lossy(bytes);
    let spaced = written.replace('+', " ");
    let decoded = |text: &str| secrets.is_in(&percent_decode(text.as_bytes()).decode_utf8_lossy());
    secrets.is_in(&written) || decoded(&written) || decoded(&spaced)
}

/// Whether a request's body holds a password or one of the run's secrets.
pub fn is_login(body: &[u8], secrets: &Secrets) -> bool {
    if body.is_empty() {
        return false;
    }
    // Written again, JSON has each string in one spelling.
    let json = serde_json::from_slice::<Value>(body);
    field_names(&percent_decode(body).decode_utf8_lossy()).any(is_secret_field)
        || holds_value(body, secrets)
        || json.is_ok_and(|json| secrets.is_in(&json.to_string()))
}

pub fn has_secret(url: &Url, secrets: &Secrets) -> bool {
    url.query_pairs().any(|(name, _)| is_secret_field(&name))
        || holds_value(url.as_str().as_bytes(), secrets)
}
