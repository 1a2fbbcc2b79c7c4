//! Keeps credentials out of logs, errors and job records.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::sync::LazyLock;

use fancy_regex::{Captures, Regex};
use http::HeaderMap;
use percent_encoding::percent_decode_str;
use serde_json::Value;
use url::Url;

use super::{Object, Settings};

/// What stands in for a secret.
pub const HIDDEN: &str = "***";

/// Shorter values would blank out ordinary words and numbers.
const SHORTEST_SECRET: usize = 4;

/// Whether a whole word of the name marks a secret: `api_key` and `apiKey` do, `keyword` does not.
pub fn is_secret_name(name: &str) -> bool {
    const WORDS: [&str; 9] = [
        "password",
        "passwd",
        "pwd",
        "passphrase",
        "pass",
        "secret",
        "token",
        "key",
        "apikey",
    ];
    let mut spaced = String::new();
    let mut after_lower = false;
    for letter in name.chars() {
        if after_lower && letter.is_uppercase() {
            spaced.push(' ');
        }
        after_lower = letter.is_lowercase();
        spaced.extend(letter.to_lowercase());
    }
    spaced
        .split(|c: char| !c.is_alphabetic())
        .any(|word| WORDS.contains(&word))
}

pub fn is_credential_header(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    let marked = |word| matches!(word, "authorization" | "auth" | "cookie" | "session");
    name.split(['-', '_']).any(marked) || is_secret_name(&name)
}

/// The secret values of one run.
#[derive(Clone, Default)]
pub struct Secrets {
    /// Longest first, so that a secret holding another is hidden whole.
    values: BTreeSet<(Reverse<usize>, String)>,
}

impl Secrets {
    /// The values of secret arguments, at any depth.
    pub fn of_args(args: &Object) -> Secrets {
        let mut secrets = Secrets::default();
        for (name, value) in args {
            secrets.add_argument(value, is_secret_name(name));
        }
        secrets
    }

    fn add_argument(&mut self, value: &Value, secret: bool) {
        match value {
            Value::Object(fields) => fields
                .iter()
                .for_each(|(name, value)| self.add_argument(value, secret || is_secret_name(name))),
            Value::Array(values) => values
                .iter()
                .for_each(|value| self.add_argument(value, secret)),
            Value::String(text) if secret => self.add(text),
            Value::Number(number) if secret => self.add(&number.to_string()),
            _ => {}
        }
    }

    pub fn add_settings(&mut self, settings: &Settings) {
        let proxies = settings.proxy.iter().chain(&settings.proxies);
        proxies
            .filter_map(Url::password)
            .for_each(|password| self.add(password));
        if let Some(endpoint) = &settings.browser_endpoint {
            let keys = endpoint
                .query_pairs()
                .filter(|pair| is_secret_name(&pair.0));
            keys.for_each(|pair| self.add(&pair.1));
        }
        settings
            .headers
            .iter()
            .for_each(|headers| self.add_headers(headers));
    }

    /// Scrapy's settings are secret by their names, as arguments are.
    pub fn add_scrapy_settings(&mut self, settings: &Object) {
        for (name, value) in settings {
            let headers = value.as_object().filter(|_| name.ends_with("HEADERS"));
            for (name, value) in headers.into_iter().flatten() {
                self.add_argument(value, is_credential_header(name));
            }
            self.add_argument(value, is_secret_name(name));
        }
    }

    fn add_headers(&mut self, headers: &HeaderMap) {
        for (_, value) in headers
            .iter()
            .filter(|(name, _)| is_credential_header(name.as_str()))
        {
            let value = String::from_utf8_lossy(value.as_bytes());
            self.add(&value);
            // The token of "Bearer token" on its own.
            self.add(value.rsplit(' ').next().unwrap_or_default());
        }
    }

    /// Hides `value` from now on, also as it is spelt inside a URL, JSON or a Python `repr`.
    pub fn add(&mut self, value: &str) {
        if value.len() >= SHORTEST_SECRET {
            let form: String = url::form_urlencoded::byte_serialize(value.as_bytes()).collect();
            let json = Value::from(value).to_string();
            let repr = (value.replace('\\', r"\\").replace('\n', r"\n"))
                .replace('\r', r"\r")
                .replace('\t', r"\t");
            let spellings = [
                // Python's `quote` leaves other marks alone than a form does.
                form.replace('+', "%20")
                    .replace("%2F", "/")
                    .replace("%7E", "~")
                    .replace('*', "%2A"),
                form.replace("%7E", "~").replace('*', "%2A"),
                form.replace('+', "%20"),
                form,
                json[1..json.len() - 1].to_owned(),
                repr.replace('\'', r"\'"),
                repr,
                value.to_owned(),
            ];
            self.values
                .extend(spellings.map(|text| (Reverse(text.len()), text)));
        }
    }

    /// Whether the text holds a secret, in any of its spellings.
    pub fn is_in(&self, text: &str) -> bool {
        let holds = |text: &str| self.values.iter().any(|it| text.contains(it.1.as_str()));
        // Each program escapes other marks in a URL.
        let decoded = |text: &str| holds(&percent_decode_str(text).decode_utf8_lossy());
        let is_escaped = !self.values.is_empty() && text.contains('%');
        holds(text) || (is_escaped && (decoded(text) || decoded(&text.replace('+', " "))))
    }

    /// The text without known secrets, the credentials of any URL, or secret query values.
    pub fn scrub(&self, text: &str) -> String {
        static IN_URL: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r#"://[^/?# \t\n"']+@|([?&]([A-Za-z0-9_.-]+)=)[^&# \t\n"']+"#)
                .expect("a valid pattern")
        });
        let mut text = Cow::from(text);
        for (_, value) in &self.values {
            if text.contains(value.as_str()) {
                text = text.replace(value.as_str(), HIDDEN).into();
            }
        }
        // Most text has neither, and a short job then never compiles the pattern.
        if !text.contains(['@', '?']) {
            return text.into_owned();
        }
        let hide = |found: &Captures<str>| match found.get(2) {
            None => format!("://{HIDDEN}@"),
            Some(name) if is_secret_name(name.as_str()) || self.is_in(&found[0]) => {
                format!("{}{HIDDEN}", &found[1])
            }
            Some(_) => found[0].to_owned(),
        };
        IN_URL.replace_all(&text, hide).into_owned()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn only_a_whole_word_makes_a_name_secret() {
        for name in [
            "password",
            "db_pass",
            "db_passwd",
            "pwd",
            "apiKey",
            "API-KEY",
            "apikey",
            "token2",
        ] {
            assert!(is_secret_name(name), "{name}");
        }
        for name in ["keyword", "passenger", "monkey", "tokenizer"] {
            assert!(!is_secret_name(name), "{name}");
        }
    }

    #[test]
    fn secret_arguments_are_hidden_in_any_spelling() {
        let args = json!({"login": {"password": "open sesame"}, "city": "Paris"});
        let secrets = Secrets::of_args(args.as_object().unwrap());
        let text = secrets.scrub("Paris open sesame /?p=open+sesame /open%20sesame");
        assert_eq!(text, "Paris *** /?p=*** /***");
    }

    #[test]
    fn credentials_in_urls_are_hidden() {
        let text =
            Secrets::default().scrub("GET http://me:pw@a.test/x@y?page=2&api_key=abc failed");
        assert_eq!(text, "GET http://***@a.test/x@y?page=2&api_key=*** failed");
    }
}
