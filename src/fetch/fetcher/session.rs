//! Which jar a request uses. A login's cookies gather in one of their own, which holds nothing of
//! any caller's and so can be handed to other crawls.

use std::ops::Deref;
use std::sync::Arc;

use bytes::Bytes;
use url::Url;

use super::Fetcher;
use crate::fetch::Cache;
use crate::fetch::cookies::Jar;
use crate::model::{JarChoice, Login, Request};

enum Chosen<'a> {
    Own(&'a Jar),
    Apart(Arc<Jar>),
}

impl Deref for Chosen<'_> {
    type Target = Jar;

    fn deref(&self) -> &Jar {
        match self {
            Chosen::Own(jar) => jar,
            Chosen::Apart(jar) => jar,
        }
    }
}

impl Fetcher {
    pub(in crate::fetch) fn jar_for<'a>(
        &'a self,
        request: &Request,
    ) -> impl Deref<Target = Jar> + use<'a> {
        match &request.details().steering.jar {
            _ if request.is_login() => Chosen::Own(&self.login_jar),
            JarChoice::Shared => Chosen::Own(&self.jar),
            JarChoice::Named(name) => Chosen::Apart(self.jar.named(name)),
            JarChoice::Nothing => Chosen::Apart(Arc::default()),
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

    pub fn all_cookies(&self) -> Bytes {
        self.jar.save()
    }

    /// The crawl's own, which holds the named ones.
    pub fn jar(&self) -> &Jar {
        &self.jar
    }

    /// Has `cookie_news` give each change from now on, for the job's other workers.
    pub fn share_cookies(&self) {
        self.jar.share();
    }

    pub fn cookie_news(&self) -> Option<Bytes> {
        self.jar.news()
    }

    pub fn take_cookie_news(&self, news: &[u8]) {
        self.jar.take_news(news);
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
