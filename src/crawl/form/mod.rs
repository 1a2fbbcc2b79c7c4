//! Finds a form on a page, fills it in and submits it as a browser does. Runs no script.

mod encode;
pub mod login;

use std::sync::Arc;

use bytes::Bytes;
use encoding_rs::{Encoding, UTF_8};
use foldhash::HashMap;
use http::Method;
use url::Url;

use super::Page;
use crate::dom::forms::{self, Button, Control, Kind, Route};
use crate::dom::{Bindings, Hit, Query};
use crate::model::printable;

/// An error lists at most this many forms or buttons.
const MOST_LISTED: usize = 10;

pub struct Form {
    page: Arc<Page>,
    form: Arc<forms::Form>,
    /// The control that the query found, if it found one.
    found: Option<usize>,
}

#[derive(Clone)]
pub enum Value {
    Text(String),
    File {
        name: String,
        content_type: String,
        content: Bytes,
    },
}

#[derive(Default)]
pub enum Click {
    /// The button that the changes or the query name, else the one that Enter would press.
    #[default]
    Default,
    Nothing,
    /// By its name, id, value or text.
    Button(String),
}

#[derive(Default)]
pub struct Filling {
    /// Each name's values take the place of the form's own. No values remove it.
    pub changes: Vec<(String, Vec<Value>)>,
    pub click: Click,
    pub action: Option<String>,
    pub method: Option<Method>,
}

pub struct Submission {
    pub url: Url,
    pub method: Method,
    /// With its content type.
    pub body: Option<(Bytes, String)>,
    pub has_password: bool,
}

impl Form {
    /// The first form, or the first that `query` finds or finds something in. The query is XPath if
    /// it begins as no CSS selector can.
    pub fn find(page: Arc<Page>, query: Option<&str>) -> Result<Form, String> {
        let doc = page.document()?;
        let forms = doc.forms(page.text());
        let Some(source) = query.filter(|_| !forms.all.is_empty()) else {
            let form = forms.all.first().cloned();
            let form = form.ok_or_else(|| format!("{} has no form", page.url))?;
            let found = None;
            return Ok(Form { page, form, found });
        };
        let is_xpath = ["/", "./", "("].map(|start| source.trim_start().starts_with(start));
        let compile = if is_xpath.contains(&true) {
            Query::xpath
        } else {
            Query::css
        };
        let view = doc.view(doc.root(), doc.revision());
        let hits = compile(source)
            .and_then(|query| query.hits(&view, doc.root(), Bindings::default()))
            .map_err(|cause| cause.to_string())?;
        let nodes = hits.into_iter().filter_map(|hit| match hit {
            Hit::Node(node) => Some(node),
            Hit::Value(_) => None,
        });
        let Some((index, found)) = doc.form_of(&forms, nodes) else {
            let (url, known) = (&page.url, listed(forms.all.iter().map(|it| describe(it))));
            return Err(format!(
                "{source:?} finds no form in {url}, which has {known}"
            ));
        };
        let form = forms.all[index].clone();
        Ok(Form { page, form, found })
    }

    /// The form's own action, resolved if it can be.
    pub fn action(&self) -> String {
        let action = self.form.route.action.as_deref().unwrap_or_default();
        self.resolve(action).map_or(action.into(), String::from)
    }

    pub fn method(&self) -> Method {
        method_named(self.form.route.method.as_deref())
    }

    /// What the form sends untouched, apart from its button.
    pub fn fields(&self) -> Vec<(String, Value)> {
        self.entries(None)
    }

    /// The value of the first checkbox or radio button of this name.
    pub fn value_when_checked(&self, name: &str) -> Option<&str> {
        (self.form.controls.iter()).find_map(|control| match &control.kind {
            Kind::Choice { value, .. } if control.name == name => Some(value.as_str()),
            _ => None,
        })
    }

    pub fn submit(&self, filling: Filling) -> Result<Submission, String> {
        let pressed = self.pressed(&filling)?;
        let stated = |part: fn(&Route) -> &Option<String>| {
            let own = pressed.and_then(|(_, button)| part(&button.route).as_deref());
            own.or(part(&self.form.route).as_deref())
        };
        let action = filling.action.as_deref().or(stated(|route| &route.action));
        let action = action.unwrap_or_default();
        let url = self.resolve(action).ok();
        let Some(mut url) = url.filter(|url| matches!(url.scheme(), "http" | "https")) else {
            return Err(format!(
                "the form's action {action:?} is not an HTTP URL; say where to send it with url="
            ));
        };
        let method = match (filling.method, stated(|route| &route.method)) {
            (Some(method), _) => method,
            (None, Some("dialog")) => {
                return Err("the form only closes a dialog; to send it, give method=".into());
            }
            (None, stated) => method_named(stated),
        };
        let enctype = stated(|route| &route.enctype).filter(|_| method != Method::GET);
        let is_multipart = enctype == Some("multipart/form-data");
        let is_file = |value: &Value| matches!(value, Value::File { .. });
        let upload = (filling.changes.iter()).find(|(_, values)| values.iter().any(is_file));
        if let Some((name, _)) = upload.filter(|_| !is_multipart) {
            return Err(format!(
                "the file for {name:?} cannot be sent: the form is not posted as multipart/form-data"
            ));
        }
        let entries = self.entries(pressed.map(|(control, _)| control));
        let (entries, encoding) = (changed(entries, filling.changes), self.encoding());
        let mut passwords = self.form.controls.iter().filter(|it| it.is_password);
        let has_password = passwords.any(|control| {
            (entries.iter()).any(|(name, value)| *name == control.name && !value.text().is_empty())
        });
        let body = match enctype {
            _ if method == Method::GET => {
                url.set_query(Some(&encode::urlencoded(&entries, encoding)));
                None
            }
            _ if is_multipart => Some(encode::multipart(&entries, encoding)),
            Some(kind @ "text/plain") => Some((encode::plain(&entries, encoding), kind.into())),
            _ => Some((
                encode::urlencoded(&entries, encoding).into(),
                "application/x-www-form-urlencoded".into(),
            )),
        };
        Ok(Submission {
            url,
            method,
            body,
            has_password,
        })
    }

    /// No action means the page itself, whatever `<base>` says.
    fn resolve(&self, action: &str) -> Result<Url, url::ParseError> {
        match action {
            "" => Ok(Url::clone(&self.page.url)),
            action => self.page.join(action),
        }
    }

    fn encoding(&self) -> &'static Encoding {
        let Some(labels) = &self.form.accept_charset else {
            return self.page.encoding().output_encoding();
        };
        let mut labels = labels.split(|c: char| c == ',' || c.is_ascii_whitespace());
        let known = labels.find_map(|label| Encoding::for_label(label.as_bytes()));
        known.unwrap_or(UTF_8).output_encoding()
    }

    fn pressed(&self, filling: &Filling) -> Result<Option<(&Control, &Button)>, String> {
        let controls = &self.form.controls;
        let all = || controls.iter().filter_map(as_button);
        let enabled = || all().filter(|(control, _)| !control.disabled);
        match &filling.click {
            Click::Nothing => Ok(None),
            Click::Button(wanted) => {
                let by_name = enabled().find(|(control, _)| control.name == *wanted);
                let found = by_name.or_else(|| {
                    enabled().find(|(_, button)| {
                        [button.id.as_ref(), Some(&button.value), Some(&button.label)]
                            .contains(&Some(wanted))
                    })
                });
                found.map(Some).ok_or_else(|| {
                    let known = listed(enabled().map(|(control, button)| {
                        let (name, value, text) = (&control.name, &button.value, &button.label);
                        format!("<button name={name:?} value={value:?}>{}", printable(text))
                    }));
                    format!("the form has no enabled submit button {wanted:?}; it has {known}")
                })
            }
            Click::Default => {
                // Sending a second button beside the one in the data would ask for two things.
                let given = |control: &Control| {
                    let change = filling.changes.iter().find(|it| it.0 == control.name)?;
                    match change.1.first()? {
                        Value::Text(text) => Some(text),
                        Value::File { .. } => None,
                    }
                };
                Ok(
                    (enabled().find(|(control, button)| given(control) == Some(&button.value)))
                        .or_else(|| enabled().find(|(control, _)| given(control).is_some()))
                        .or_else(|| as_button(&controls[self.found?]))
                        .or_else(|| all().next())
                        .filter(|(control, _)| !control.disabled),
                )
            }
        }
    }

    /// The standard's "entry list".
    fn entries(&self, pressed: Option<&Control>) -> Vec<(String, Value)> {
        let mut entries = Vec::new();
        let text = |name: &str, text: &str| (name.to_owned(), Value::Text(text.to_owned()));
        for control in self.form.controls.iter().filter(|it| !it.disabled) {
            let name = &control.name;
            match &control.kind {
                Kind::Submit(_) if !pressed.is_some_and(|it| std::ptr::eq(it, control)) => continue,
                Kind::Submit(button) if button.is_image => {
                    let dot = if name.is_empty() { "" } else { "." };
                    entries.extend(["x", "y"].map(|axis| text(&format!("{name}{dot}{axis}"), "0")));
                }
                _ if name.is_empty() => continue,
                Kind::Choice { checked: false, .. } => continue,
                Kind::Submit(Button { value, .. }) | Kind::Choice { value, .. } => {
                    entries.push(text(name, value))
                }
                Kind::Values(values) => entries.extend(values.iter().map(|it| text(name, it))),
                Kind::Charset => entries.push(text(name, self.encoding().name())),
                Kind::File => {
                    let nothing = Value::File {
                        name: String::new(),
                        content_type: "application/octet-stream".into(),
                        content: Bytes::new(),
                    };
                    entries.push((name.clone(), nothing));
                }
            }
            entries.extend(control.dirname.iter().map(|(name, way)| text(name, way)));
        }
        entries
    }
}

fn as_button(control: &Control) -> Option<(&Control, &Button)> {
    match &control.kind {
        Kind::Submit(button) => Some((control, button)),
        _ => None,
    }
}

fn method_named(keyword: Option<&str>) -> Method {
    match keyword {
        Some("post") => Method::POST,
        _ => Method::GET,
    }
}

/// A changed name keeps the place of its first entry. New names go last.
fn changed(
    entries: Vec<(String, Value)>,
    changes: Vec<(String, Vec<Value>)>,
) -> Vec<(String, Value)> {
    let mut new: HashMap<&str, Vec<Value>> = HashMap::default();
    for (name, values) in &changes {
        new.entry(name).or_default().extend_from_slice(values);
    }
    let own = entries.into_iter().map(|(name, value)| (name, Some(value)));
    let mut result = Vec::new();
    for (name, value) in own.chain(changes.iter().map(|change| (change.0.clone(), None))) {
        match new.get_mut(name.as_str()) {
            Some(values) => result.extend(values.drain(..).map(|value| (name.clone(), value))),
            None => result.extend(value.map(|value| (name, value))),
        }
    }
    result
}

fn describe(form: &forms::Form) -> String {
    let attributes = [
        ("id", &form.id),
        ("name", &form.name),
        ("action", &form.route.action),
    ];
    let shown = attributes.map(|(name, value)| match value {
        Some(value) => format!(" {name}={value:?}"),
        None => String::new(),
    });
    format!("<form{}>", shown.concat())
}

fn listed(mut all: impl Iterator<Item = String>) -> String {
    let first: Vec<_> = all.by_ref().take(MOST_LISTED).collect();
    match all.count() {
        _ if first.is_empty() => "none".into(),
        0 => first.join(", "),
        more => format!("{} and {more} more", first.join(", ")),
    }
}
