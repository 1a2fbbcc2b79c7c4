//! Keeps a page's `document.cookie` in step with the crawl's jar.
//!
//! The jar decides what each request carries. The browser is told the cookies that a script may
//! read, and whatever else it comes to hold was set by a script.

use foldhash::HashSet;
use http::header::SET_COOKIE;
use http::{HeaderMap, HeaderValue};
use serde_json::Value;
use url::Url;

use super::tab::text;
use crate::fetch::cookies::Jar;

/// Each `name=value` that the browser has had from us.
#[derive(Default)]
pub struct Told {
    pairs: HashSet<String>,
    /// Those that the last document began with, and its URL.
    shown: Option<(Url, Vec<String>)>,
}

fn pair_of(line: &str) -> String {
    let pair = line.split(';').next().unwrap_or_default();
    let (name, value) = pair.split_once('=').unwrap_or(("", pair));
    format!("{}={}", name.trim(), value.trim())
}

impl Told {
    /// The `Set-Cookie` lines that go to the browser with a response.
    pub fn lines(
        &mut self,
        jar: &Jar,
        url: &Url,
        headers: &HeaderMap,
        is_top: bool,
    ) -> Vec<String> {
        let own = headers.get_all(SET_COOKIE).iter();
        let own = own.filter_map(|line| line.to_str().ok().map(str::to_owned));
        let mut lines: Vec<_> = own.collect();
        if is_top {
            let readable = jar.for_scripts(url);
            self.shown = Some((url.clone(), readable.iter().map(|it| pair_of(it)).collect()));
            lines.extend(readable);
        }
        self.pairs.extend(lines.iter().map(|line| pair_of(line)));
        lines
    }

    /// The part of the browser's `Cookie` header that scripts have set.
    pub fn news_in(&self, header: &str) -> String {
        let pairs = header.split(';').map(str::trim);
        let news = pairs.filter(|pair| !self.pairs.contains(&pair_of(pair)));
        news.collect::<Vec<_>>().join("; ")
    }

    /// Gives the jar what scripts have set and deleted. `held` is all that the browser has, and
    /// `written` the names that scripts have used.
    pub fn give_back(&self, jar: &Jar, held: &[Value], written: &Value) {
        let pair = |cookie: &Value| format!("{}={}", text(&cookie["name"]), text(&cookie["value"]));
        if let Some((url, shown)) = &self.shown {
            let is_gone = |old: &&String| {
                let mut names = written.as_array().into_iter().flatten();
                names.any(|name| name.as_str() == old.split('=').next())
                    && held.iter().all(|cookie| pair(cookie) != **old)
            };
            (shown.iter().filter(is_gone)).for_each(|old| jar.forget(url, old));
        }
        for cookie in held.iter().filter(|it| !self.pairs.contains(&pair(it))) {
            let domain = text(&cookie["domain"]);
            let mut line = format!("{}; Path={}", pair(cookie), text(&cookie["path"]));
            if domain.starts_with('.') {
                line += &format!("; Domain={domain}");
            }
            if cookie["secure"] == true {
                line += "; Secure";
            }
            if let Some(time) = cookie["expires"].as_f64().filter(|time| *time > 0.0) {
                let left = time as i64 - jiff::Timestamp::now().as_second();
                line += &format!("; Max-Age={left}");
            }
            let url = Url::parse(&format!("https://{}/", domain.trim_start_matches('.')));
            if let (Ok(url), Ok(line)) = (url, HeaderValue::try_from(line)) {
                jar.receive(&url, &HeaderMap::from_iter([(SET_COOKIE, line)]));
            }
        }
    }
}
