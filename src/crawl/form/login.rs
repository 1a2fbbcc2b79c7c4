//! Picks a page's login form out of its others, and fills it in.

use std::cmp::Reverse;
use std::sync::{Arc, LazyLock};

use regex::bytes::Regex;

use super::{Filling, Form, Submission, Value};
use crate::crawl::Page;
use crate::dom::forms::{self, Control};
use crate::model::Login;

const OF_LOGINS: &[&str] = &["login", "logon", "signin", "session", "auth"];
const OF_OTHERS: &[&str] = &["regist", "signup", "join", "reset", "forgot"];
const OF_USERS: &[&str] = &["user", "login", "mail", "account", "ident"];

/// The filled-in form, unless the page has none with a password field that can be sent.
pub fn fill(page: Arc<Page>, login: &Login) -> Result<Option<Submission>, String> {
    let forms = page.document()?.forms(page.text());
    let forms = (forms.all.iter()).filter(|form| fields(form).any(|field| field.is_password));
    let Some(form) = forms.min_by_key(|form| Reverse(likeness(form))).cloned() else {
        return Ok(None);
    };
    let before = || fields(&form).take_while(|field| !field.is_password);
    let user = (before().find(|field| field.is_text && mentions(&field.name, OF_USERS)))
        .or_else(|| before().filter(|field| field.is_text).last())
        .or_else(|| fields(&form).find(|field| field.is_text));
    let password = fields(&form).find(|field| field.is_password);
    let changes = [(user, &login.username), (password, &login.password)]
        .into_iter()
        .filter_map(|(field, text)| Some((field?.name.clone(), vec![Value::Text(text.clone())])))
        .collect();
    let filling = Filling {
        changes,
        ..Filling::default()
    };
    let found = None;
    Form { page, form, found }.submit(filling).map(Some)
}

/// Spares most pages the parsing that `field_names` needs.
pub fn may_be_in(body: &[u8]) -> bool {
    static FIELD: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r#"(?i-u)type\s*=\s*["']?password"#).expect("a valid pattern"));
    FIELD.is_match(body)
}

/// Those of the page's form that asks for one name and one password, if it has such a form.
pub fn field_names(page: &Page) -> Option<String> {
    let forms = page.document().ok()?.forms(page.text());
    forms.all.iter().find_map(|form| {
        let (has_one_password, hint, Reverse(other_texts)) = likeness(form);
        let asked = fields(form).filter(|field| field.is_text || field.is_password);
        let names: Vec<_> = asked.map(|field| field.name.as_str()).collect();
        let is_login = has_one_password && names.len() > 1 && hint >= 0 && other_texts <= 1;
        is_login.then(|| names.join(" "))
    })
}

fn fields(form: &forms::Form) -> impl Iterator<Item = &Control> {
    (form.controls.iter()).filter(|control| !control.disabled && !control.name.is_empty())
}

/// A form to register with often asks for the password twice, and for more besides.
fn likeness(form: &forms::Form) -> (bool, i8, Reverse<usize>) {
    let labels = [&form.id, &form.name, &form.route.action];
    let says = |words| {
        labels
            .iter()
            .copied()
            .flatten()
            .any(|it| mentions(it, words))
    };
    let texts = fields(form).filter(|field| field.is_text).count();
    (
        fields(form).filter(|field| field.is_password).count() == 1,
        i8::from(says(OF_LOGINS)) - 2 * i8::from(says(OF_OTHERS)),
        Reverse(texts.abs_diff(1)),
    )
}

fn mentions(text: &str, words: &[&str]) -> bool {
    let text = text.to_lowercase().replace(['-', '_'], "");
    words.iter().any(|word| text.contains(word))
}
