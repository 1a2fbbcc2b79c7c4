//! A login's cookies. They gather in a jar of their own, which holds nothing of any caller's and
//! so can be handed to other crawls.

use bytes::Bytes;
use url::Url;

use super::Fetcher;
use crate::fetch::Cache;
use crate::fetch::cookies::Jar;
use crate::model::{Login, Request};

impl Fetcher {
    pub(in crate::fetch) fn jar(&self) -> &Jar {
        &self.jar
    }

    pub(in crate::fetch) fn jar_for(&self, request: &Request) -> &Jar {
        match request.is_login() {
            true => &self.login_jar,
            false => &self.jar,
        }
    }

    pub fn begin_login(&self) {
        self.login_jar.clear();
    }

    /// Gives the session. `form` is where the site asked for the password.
    pub fn end_login(&self, form: Url) -> Bytes {
        self.login_jar.save_as_session(form)
    }

    pub fn join_session(&self, session: &[u8]) {
        self.jar.join(session);
        self.cache().into_iter().for_each(Cache::sign_in);
    }

    /// Where the form was, if the cookies are those of a login.
    pub fn login_page(&self) -> Option<Url> {
        self.jar.login_page()
    }

    pub fn check_password_goes_to(&self, login: &Login, url: &Url) -> Result<(), String> {
        if login.is_at_home(url) || self.is_named(url) {
            return Ok(());
        }
        let origin = url.origin().ascii_serialization();
        Err(format!(
            "the password would go to {origin}, which the spider does not name; \
             add it to allowed_domains"
        ))
    }
}
