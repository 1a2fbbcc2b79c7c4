//! What is done with a page, in order: load it, let it settle, act on it, and read it.

use std::time::Duration;

use http::HeaderValue;
use http::header::{CONTENT_ENCODING, CONTENT_LENGTH, CONTENT_TYPE};
use serde_json::{Value, json};
use url::Url;

use super::polls::Spent;
use super::tab::text;
use super::visit::Visit;
use super::{Rendered, broken, wrong};
use crate::fetch::headers::same_origin;
use crate::model::{Action, Failure, FailureKind, Login, RunAt, Verb};

/// The object that `page.js` leaves in each document.
const HELPER: &str = "window[Symbol.for('netweir')]";
const VIEWPORT: (u32, u32) = (1024, 2304);
/// How long a page's timers are waited for, in all, each time that it is to settle.
const FOR_TIMERS: Duration = Duration::from_secs(2);
const LOOK_AGAIN: Duration = Duration::from_millis(20);

impl Visit<'_> {
    pub async fn run(mut self) -> Result<Rendered, Failure> {
        let (browser, mut form, mut result) = (self.order.browser, None, None);
        let early = (browser.script.as_ref()).filter(|_| browser.run_at == RunAt::DocumentStart);
        let added = self.load(early).await?;
        if let Some(login) = self.order.login {
            form = Some(self.log_in(login).await?);
        }
        for action in &browser.actions {
            if (self.renderer).admits(&action.accept, &action.reject, &self.order.request.url)? {
                self.act(action).await?;
            }
        }
        match &browser.wait_for {
            Some(selector) => self.wait_for(selector).await?,
            None => self.settle().await?,
        }
        if let Some(script) = browser.script.as_ref().filter(|_| !self.is_file) {
            self.awaited = "for the script to end".into();
            let value = match early {
                Some(_) => self.call("early", json!([])).await?,
                None => self.call("run", json!([script])).await?,
            };
            result = value.and_then(|value| value.as_str().map(Into::into));
            if early.is_none() && browser.wait_for.is_none() {
                self.settle().await?;
            }
        }
        if let Some(added) = added {
            (self.tab).tell("Page.removeScriptToEvaluateOnNewDocument", added);
        }
        self.read().await?;
        self.order.response.js_result = result;
        Ok(Rendered {
            url: self.url,
            response: self.order.response,
            unauthorized: self.unauthorized,
            form,
            warnings: self.warnings,
        })
    }

    /// Gives what names the `early` script in the tab.
    async fn load(&mut self, early: Option<&String>) -> Result<Option<Value>, Failure> {
        self.awaited = "for the page to load".into();
        let viewport = self.order.browser.viewport.unwrap_or(VIEWPORT);
        if self.tab.viewport.replace(viewport) != Some(viewport) {
            let (width, height) = viewport;
            let metrics =
                json!({"width": width, "height": height, "deviceScaleFactor": 1, "mobile": false});
            self.tab.tell("Emulation.setDeviceMetricsOverride", metrics);
        }
        let url = self.address();
        // Otherwise the last page might only be scrolled.
        if url.fragment().is_some() && self.tab.pages > 0 {
            self.command("Page.navigate", json!({"url": "about:blank"}))
                .await?;
        }
        if self.tab.has_cookies {
            self.command("Network.clearBrowserCookies", json!({}))
                .await?;
        }
        let mut added = None;
        if let Some(script) = early {
            let source = json!({"source": format!("{HELPER}.start({})", json!(script))});
            added = Some(
                self.command("Page.addScriptToEvaluateOnNewDocument", source)
                    .await?,
            );
        }
        let mut target = json!({"url": url});
        if let Some(referer) = &self.order.request.referer {
            target["referrer"] = referer.as_str().into();
        }
        let went = self.command("Page.navigate", target).await?;
        match went["errorText"].as_str() {
            Some(why) if !why.is_empty() => Err(broken(format!("the page did not load: {why}"))),
            _ => Ok(added),
        }
    }

    async fn command(&mut self, method: &str, params: Value) -> Result<Value, Failure> {
        let answer = self.answer(self.tab.ask(method, params)).await?;
        answer.map_err(|why| broken(format!("{method} failed: {why}")))
    }

    /// Calls a function of `page.js`. Gives nothing if the document went away meanwhile.
    async fn call(&mut self, function: &str, arguments: Value) -> Result<Option<Value>, Failure> {
        while !self.has_document() {
            self.serve().await?;
        }
        let params = json!({
            "expression": format!("{HELPER}.{function}(...{arguments})"),
            "awaitPromise": true,
            "returnByValue": true,
        });
        let Ok(mut answer) = self
            .answer(self.tab.ask("Runtime.evaluate", params))
            .await?
        else {
            return Ok(None);
        };
        if let Some(details) = answer.get("exceptionDetails") {
            let thrown = &details["exception"];
            let said = thrown["description"].as_str().or(thrown["value"].as_str());
            let line = said.and_then(|said| said.lines().next());
            let line = line.unwrap_or("an exception");
            return Err(wrong(format!("in the browser: {line:.300}")));
        }
        Ok(Some(answer["result"]["value"].take()))
    }

    /// Waits until the page has loaded, no request is open, and no timer is due soon. A page that
    /// never comes to rest is taken as it is after half of the time that was left.
    async fn settle(&mut self) -> Result<(), Failure> {
        self.awaited = "for the page to load".into();
        let enough = (self.timeout + self.clock.elapsed()) / 2;
        let (mut for_timers, mut last_rounds) = (FOR_TIMERS, 3);
        let mut on_polls = Spent::default();
        while !self.is_file {
            let is_late = self.clock.elapsed() > enough;
            if !(is_late || self.is_quiet()) {
                self.serve().await?;
                continue;
            }
            let (stirs, polls) = (self.stirs, self.polls.ended);
            let Some(due) = self.call("due", json!([is_late])).await? else {
                continue;
            };
            if is_late && self.has_document() {
                let message = "it was still busy, and is read as it was; \
                               Browser(wait_for=...) says what to wait for";
                self.warn("busy page", message.into());
                break;
            }
            if due == "loading" {
                self.serve_for(LOOK_AGAIN / 4).await?;
                continue;
            }
            let due = due.as_u64().map(Duration::from_millis);
            let timer = due.map(|due| due.max(LOOK_AGAIN / 4));
            let is_still = stirs == self.stirs && self.is_quiet();
            match timer.filter(|timer| *timer <= for_timers) {
                _ if !self.has_document() => {}
                Some(timer) => {
                    // The timer may be cleared, as one that guards a request is.
                    let nap = timer.min(LOOK_AGAIN * 5);
                    for_timers -= nap;
                    self.serve_for(nap).await?;
                }
                None if is_still && self.await_poll(polls, &mut on_polls).await? => {}
                None if is_still => break,
                // Its timers go on making requests for ever.
                None if for_timers < FOR_TIMERS && timer.is_some_and(|it| it < FOR_TIMERS) => {
                    last_rounds -= 1;
                    if last_rounds == 0 {
                        break;
                    }
                }
                None => {}
            }
        }
        Ok(())
    }

    async fn wait_for(&mut self, selector: &str) -> Result<(), Failure> {
        self.awaited = format!("for {selector:?} to appear");
        // An error page will not come to have it, and must keep its status.
        if self.order.response.status >= 400 {
            return self.settle().await;
        }
        while !self.is_file && self.call("has", json!([selector])).await? != Some(true.into()) {
            if !self.unauthorized.is_empty() && self.renderer.fetcher.login_page().is_some() {
                self.settle().await?;
                if self.call("has", json!([selector])).await? != Some(true.into()) {
                    self.warn("401", format!("{selector:?} is missing after a 401"));
                }
                break;
            }
            self.serve_for(LOOK_AGAIN).await?;
        }
        Ok(())
    }

    async fn act(&mut self, action: &Action) -> Result<(), Failure> {
        match action.verb {
            Verb::WaitFor => {
                let selector = action.selector.as_deref().unwrap_or("html");
                return self.wait_for(selector).await;
            }
            Verb::Wait => {
                self.awaited = "in a wait action".into();
                let time = Duration::from_millis(action.timeout.unwrap_or_default().into());
                return self.serve_for(time).await;
            }
            _ => self.settle().await?,
        }
        if !self.is_file && self.order.response.status < 400 && self.unauthorized.is_empty() {
            self.call("act", json!([action])).await?;
        } else if !self.is_file {
            // What it needs may be missing for the very reason that the caller is to be told.
            let _ = self.call("act", json!([action])).await;
        }
        Ok(())
    }

    /// Fills in the form, which may ask for the name first. Gives the URL that it was at.
    async fn log_in(&mut self, login: &Login) -> Result<Url, Failure> {
        let mut first = None;
        for _ in 0..2 {
            self.settle().await?;
            let Some(place) = self.call("place", json!([])).await? else {
                continue;
            };
            let place = Url::parse(text(&place)).map_err(wrong)?;
            let fetcher = &self.renderer.fetcher;
            (fetcher.check_password_goes_to(login, &place)).map_err(wrong)?;
            let origin = place.origin().ascii_serialization();
            let first = first.get_or_insert(place);
            let arguments = json!([origin, login.username, login.password]);
            match self.call("logIn", arguments).await? {
                Some(filled) if filled == "name" => {}
                Some(filled) if filled == "nothing" => break,
                _ => return Ok(first.clone()),
            }
        }
        Err(wrong("its page has no form with a password field"))
    }

    /// Puts the document in the place of the response's body, and brings its cookies back.
    async fn read(&mut self) -> Result<(), Failure> {
        self.awaited = "for the page's scripts to let it be read".into();
        let (most, is_login) = (
            self.renderer.settings.max_response_size,
            self.order.login.is_some(),
        );
        let mut written = Value::Null;
        while !self.is_file {
            let Some(mut page) = self.call("read", json!([most, is_login])).await? else {
                continue;
            };
            let html = match page["html"].take() {
                Value::String(html) if html.len() as u64 <= most => html,
                _ => {
                    let message = format!("the rendered page is over max_response_size ({most})");
                    return Err(Failure::new(FailureKind::TooLarge, message));
                }
            };
            let shown = Url::parse(text(&page["url"])).ok();
            // An empty document or Chromium's own error page would pass for the site's.
            if shown
                .as_ref()
                .is_some_and(|it| matches!(it.scheme(), "about" | "chrome-error"))
            {
                let message = "the page went on to an address that is not http or https";
                return Err(Failure::new(FailureKind::Redirect, message));
            }
            if let Some(shown) =
                shown.filter(|it| same_origin(it, &self.url) && *it != self.address())
            {
                self.url = shown;
            }
            if let Some(storage) = page["storage"].as_str() {
                self.jar().keep_storage(storage);
            }
            written = page["written"].take();
            let response = &mut self.order.response;
            response.body = html.into();
            response.headers.remove(CONTENT_LENGTH);
            response.headers.remove(CONTENT_ENCODING);
            let label = HeaderValue::from_static("text/html; charset=utf-8");
            response.headers.insert(CONTENT_TYPE, label);
            break;
        }
        let held = self.answer(self.tab.ask_for_cookies()).await?;
        let held = held.map_err(|why| broken(format!("its cookies cannot be read: {why}")))?;
        let held = held["cookies"].as_array().map_or(&[][..], Vec::as_slice);
        self.tab.has_cookies = !held.is_empty();
        self.told.give_back(&self.jar(), held, &written);
        Ok(())
    }
}
