//! A job's inputs as its record shows them.

use serde_json::Value;
use url::Url;

use crate::model::settings::parse_proxy;
use crate::model::{HIDDEN, Object, Secrets, Settings, is_credential_header, is_secret_name};
use crate::store::Inputs;

/// The secret values among arguments and changes to settings.
pub fn secrets<'a>(args: &Object, changes: impl IntoIterator<Item = &'a Object>) -> Secrets {
    let mut secrets = Secrets::of_args(args);
    let changes = changes.into_iter().filter(|changes| !changes.is_empty());
    for changes in changes {
        match Settings::default().with(changes) {
            Ok(settings) => secrets.add_settings(&settings),
            Err(_) => secrets.add_scrapy_settings(changes),
        }
    }
    secrets
}

pub fn shown(inputs: &Inputs) -> Inputs {
    let secrets = secrets(&inputs.args, [&inputs.settings]);
    let url = |url: &Url| {
        let mut url = url.clone();
        hide_userinfo(&mut url);
        // A secret that is also the host or scheme leaves no URL; those parts are no secret.
        Url::parse(&secrets.scrub(url.as_str())).unwrap_or_else(|_| url.join("/").unwrap_or(url))
    };
    let mut args = fields(&inputs.args, "", &secrets);
    // It is the record's id, and would keep a run from being compared with the last.
    args.shift_remove(super::JOB_ARGUMENT);
    Inputs {
        args,
        settings: fields(&inputs.settings, "", &secrets),
        start_urls: (inputs.start_urls.as_ref()).map(|urls| urls.iter().map(url).collect()),
    }
}

/// `parent` is the name of the field that holds these.
fn fields(object: &Object, parent: &str, secrets: &Secrets) -> Object {
    let are_headers = parent.to_lowercase().ends_with("headers");
    let field = |(name, inner): (&String, &Value)| {
        let lower = name.to_lowercase();
        let secret = is_secret_name(name)
            || matches!(lower.as_str(), "cookie" | "cookies" | "authorization")
            || (are_headers && is_credential_header(name));
        let shown = if secret {
            HIDDEN.into()
        } else {
            value(inner, name, secrets)
        };
        (name.clone(), shown)
    };
    object.iter().map(field).collect()
}

fn value(original: &Value, name: &str, secrets: &Secrets) -> Value {
    match original {
        Value::Object(object) => fields(object, name, secrets).into(),
        Value::Array(values) => values.iter().map(|one| value(one, name, secrets)).collect(),
        Value::String(text) => {
            // A proxy may be written without its scheme.
            let is_proxy = name.to_lowercase().contains("prox");
            let proxy = parse_proxy(text).ok().filter(|_| is_proxy);
            let mut url = proxy.or_else(|| Url::parse(text).ok());
            let hidden = url.as_mut().is_some_and(hide_userinfo);
            let text = url.as_ref().filter(|_| hidden).map_or(&**text, Url::as_str);
            secrets.scrub(text).into()
        }
        _ => original.clone(),
    }
}

/// Whether there was any.
fn hide_userinfo(url: &mut Url) -> bool {
    (!url.username().is_empty() || url.password().is_some())
        && url.set_password(None).and(url.set_username(HIDDEN)).is_ok()
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn a_record_shows_everything_but_the_secrets() {
        let inputs = json!({
            "args": {
                "city": "Paris",
                "pin_key": 12,
                "logins": [{"user": "ann", "Password": "sesame"}],
                "note": "it is sesame",
                "feed": "ftp://ann:it's mine@files.test/a",
                "cookies": {"sid": "abc"},
            },
            "settings": {
                "proxies": ["ann:pw@proxy.test:8080", "http://open.test:1"],
                "headers": {"X-Auth": "abc", "Accept": "text/html"},
            },
            "start_urls": ["http://ann:pw@a.test/?page=1&token=abc"],
        });
        let wanted = json!({
            "args": {
                "city": "Paris",
                "pin_key": "***",
                "logins": [{"user": "ann", "Password": "***"}],
                "note": "it is ***",
                "feed": "ftp://***@files.test/a",
                "cookies": "***",
            },
            "settings": {
                "proxies": ["http://***@proxy.test:8080/", "http://open.test:1"],
                "headers": {"X-Auth": "***", "Accept": "text/html"},
            },
            "start_urls": ["http://***@a.test/?page=1&token=***"],
        });
        assert_eq!(
            json!(shown(&serde_json::from_value(inputs).unwrap())),
            wanted
        );
    }
}
