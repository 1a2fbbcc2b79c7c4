//! Logs in before the first request, and again when the session ends.
//!
//! A login waits until nothing is in flight, so that no late reply can spoil its cookies. Its own
//! requests then pass through the frontier alone, under one id, with a cookie jar of their own.
//! Afterwards requests go one at a time until one is served: a page that a brand-new session
//! cannot have is a block, and no reason to log in once more.

use std::sync::Arc;

use bytes::Bytes;
use foldhash::{HashMap, HashSet};
use http::header::{CONTENT_TYPE, ORIGIN};
use http::{HeaderName, HeaderValue};
use tokio::sync::OwnedMutexGuard;
use tokio::time::Instant;
use url::{Position, Url};

use super::Run;
use super::sessions::Session;
use crate::crawl::form::{self, Submission};
use crate::crawl::frontier::Ticket;
use crate::crawl::{Cause, Page, Reason};
use crate::dom::Query;
use crate::fetch::{self, Fetcher};
use crate::model::{Browser, CrawlError, Failure, FailureKind, Level, Login, Request, Response};

/// The id of a login's requests.
pub const LOGIN: u64 = u64::MAX - 1;
/// How often one request may find that the session has ended. Where sessions are short, it may
/// lose many races for them.
const MOST_LAPSES: u32 = 100;
/// A login form that a new session has been shown this often is part of the site's pages.
const MOST_FUTILE: u32 = 2;

pub struct Account {
    pub login: Arc<Login>,
    stage: Stage,
    /// The process's session that the crawl took up last.
    cookies: Option<Bytes>,
    /// By request id.
    lapses: HashMap<u64, u32>,
    /// What pages' scripts ask for and a new session is refused too.
    never_served: HashSet<String>,
    /// How often logging in did not make a form go away, by the names of its fields.
    futile: HashMap<String, u32>,
}

enum Stage {
    Out,
    UnderWay {
        session: OwnedMutexGuard<Session>,
        /// Where the form was, once it has been sent.
        form: Option<Url>,
    },
    /// Just logged in again, and nothing has been served yet.
    Unproven,
    In,
}

impl Account {
    pub fn new(login: Arc<Login>, fetcher: &Fetcher) -> Account {
        Account {
            login,
            stage: fetcher.login_page().map_or(Stage::Out, |_| Stage::In),
            cookies: None,
            lapses: HashMap::default(),
            never_served: HashSet::default(),
            futile: HashMap::default(),
        }
    }
}

impl Run {
    /// Whether the next request may go now. Starts a login if one is due.
    pub(super) fn login_admits(&mut self, now: Instant) -> bool {
        let Some(account) = &self.account else {
            return true;
        };
        let is_needed = self.frontier.next(now).is_some();
        if matches!(account.stage, Stage::Out) && self.in_flight == 0 && is_needed {
            self.log_in(now);
        }
        match self.account.as_ref().map(|account| &account.stage) {
            Some(Stage::Out) => false,
            Some(Stage::UnderWay { .. }) => {
                let first = self.frontier.next(now).and_then(|(_, site)| site.front());
                first.is_some_and(|first| first.request.priority == i32::MAX)
            }
            Some(Stage::Unproven) => self.in_flight == 0,
            _ => true,
        }
    }

    pub(super) fn is_logged_in(&self) -> bool {
        (self.account.as_ref()).is_none_or(|account| matches!(account.stage, Stage::In))
    }

    /// For a hand that has been given its lead's cookies.
    pub(super) fn take_up_session(&mut self, cookies: &[u8]) {
        if let Some(account) = &mut self.account {
            account.stage = Stage::In;
            self.fetcher.join_session(cookies);
        }
    }

    fn log_in(&mut self, now: Instant) {
        // One login may end another's session, so a hand leaves it to its lead and joins again.
        if self.hand.is_some() {
            return self.stop(Reason::Suspended);
        }
        let Some(account) = &mut self.account else {
            return;
        };
        let login = account.login.clone();
        // If another crawl is logging in, the next tick looks again.
        let session = self.engine.0.sessions.of(&login, &self.settings);
        let Ok(mut session) = session.try_lock_owned() else {
            return;
        };
        if let Some(why) = session.refusal(now) {
            return self.fail_login(Cause::Site, &why);
        }
        if let Some(newer) =
            (session.cookies.as_ref()).filter(|_| session.cookies != account.cookies)
        {
            self.fetcher.join_session(newer);
            (account.cookies, account.stage) = (Some(newer.clone()), Stage::In);
            return;
        }
        session.cookies = None;
        let form = None;
        account.stage = Stage::UnderWay { session, form };
        self.fetcher.begin_login();
        let request = Request::get(login.url.clone());
        let is_rendered = login.browser || matches!(self.browser_for(&request), Ok(Some(_)));
        self.send_for_login(request, is_rendered, now);
    }

    fn send_for_login(&mut self, mut request: Request, is_rendered: bool, now: Instant) {
        request.priority = i32::MAX;
        request.history_mut().is_login = true;
        let details = request.details_mut();
        details.dont_filter = true;
        // Never the settings' own, whose script may be a caller's.
        details.browser = Some(Arc::new(Browser {
            is_off: !is_rendered,
            ..Browser::default()
        }));
        self.frontier.push(Ticket::new(LOGIN, request), now);
    }

    /// Takes the page with the form, or the reply to it.
    pub(super) fn login_replied(&mut self, page: Arc<Page>) {
        let Some(Account {
            login,
            stage: Stage::UnderWay { form, .. },
            ..
        }) = &mut self.account
        else {
            return;
        };
        let (login, status) = (login.clone(), page.response.status);
        if let Some(form) = form.clone() {
            return self.judge_login(&login, &page, form);
        }
        *form = Some(Url::clone(&page.url));
        let was_rendered = (page.request.details().browser.as_ref()).is_some_and(|it| !it.is_off);
        let next = match form::login::fill(page.clone(), &login) {
            Ok(Some(filled)) => self.submission(&login, &page, filled),
            _ if status >= 400 => Err(format!("its page answered with status {status}")),
            Ok(None) if was_rendered => Err("its page is not HTML".into()),
            Ok(None) => return self.log_in_by_browser(&login),
            Err(why) => Err(why),
        };
        match next {
            Ok(request) => self.send_for_login(request, false, Instant::now()),
            Err(why) => self.fail_login(Cause::Site, &why),
        }
    }

    /// The page has no form, so a script may make one.
    fn log_in_by_browser(&mut self, login: &Login) {
        self.form_was_at(None);
        let message = "the login page has no form with a password field; trying it in a browser";
        self.log(Level::Info, message);
        self.send_for_login(Request::get(login.url.clone()), true, Instant::now());
    }

    pub(super) fn form_was_at(&mut self, url: Option<Url>) {
        if let Some(Stage::UnderWay { form, .. }) = self.account.as_mut().map(|it| &mut it.stage) {
            *form = url;
        }
    }

    fn submission(&self, login: &Login, page: &Page, form: Submission) -> Result<Request, String> {
        self.fetcher.check_password_goes_to(login, &form.url)?;
        let mut request = Request::get(form.url);
        request.referer = Some(page.url.clone());
        let details = request.details_mut();
        (details.method, details.has_password) = (form.method, true);
        if let Some((body, content_type)) = form.body {
            details.body = body;
            let origin = page.url.origin().ascii_serialization();
            let headers: [(HeaderName, _); 2] = [(CONTENT_TYPE, content_type), (ORIGIN, origin)];
            for (name, value) in headers {
                let value = HeaderValue::try_from(value).map_err(|cause| cause.to_string())?;
                details.headers.insert(name, value);
            }
        }
        Ok(request)
    }

    fn judge_login(&mut self, login: &Login, reply: &Page, form: Url) {
        let status = reply.response.status;
        if status >= 500 || status == 429 {
            let why = format!("the site answered with status {status}");
            return self.fail_login(Cause::Site, &why);
        }
        let Some(account) = &mut self.account else {
            return;
        };
        let Stage::UnderWay { mut session, .. } = std::mem::replace(&mut account.stage, Stage::Out)
        else {
            return;
        };
        if let Some(sign) = sign_of_refusal(login, reply) {
            let why = format!("{sign}; check the user name and the password");
            session.refuse(why.clone());
            return self.fail_login(Cause::Site, &why);
        }
        let cookies = self.fetcher.end_login(form);
        self.fetcher.join_session(&cookies);
        (session.cookies, account.cookies) = (Some(cookies.clone()), Some(cookies));
        account.stage = match account.lapses.is_empty() {
            true => Stage::In,
            false => Stage::Unproven,
        };
        self.log(Level::Info, format_args!("logged in at {}", login.url));
    }

    pub(super) fn login_lost(&mut self, failure: &Failure) {
        let cause = match failure.kind {
            FailureKind::Address => Cause::Address,
            FailureKind::Middleware => Cause::Spider,
            _ => Cause::Site,
        };
        self.fail_login(cause, &failure.message);
    }

    fn fail_login(&mut self, cause: Cause, why: &str) {
        let Some(account) = &mut self.account else {
            return;
        };
        account.stage = Stage::Out;
        let message = format!("the login at {} failed: {why}", account.login.url);
        self.blame(cause, message.clone());
        self.wind_down(Reason::LoginFailed);
        self.record(CrawlError::new("login", message));
    }

    /// Whether the spider's session bears on what this URL answers.
    pub(super) fn needs_session(&self, url: &Url) -> bool {
        self.account.as_ref().is_some_and(|account| {
            let is_near = url.domain().is_some() && fetch::same_site(url, &account.login.url);
            is_near || self.fetcher.is_named(url)
        })
    }

    /// Whether going from one URL to the other is being sent to the login page.
    pub(super) fn leads_to_login(&self, from: &Url, to: &Url) -> bool {
        self.is_login_page(to) && !self.is_login_page(from)
    }

    fn is_login_page(&self, url: &Url) -> bool {
        let Some(account) = &self.account else {
            return false;
        };
        let stated = &account.login.url;
        let is_at = |url: &Url, page: &Url| {
            let place = |url: &Url| {
                let route = url.fragment().filter(|it| it.starts_with(['/', '!']));
                let route = route.and_then(|it| it.split('?').next());
                let path = url[Position::BeforeHost..Position::AfterPath].trim_end_matches('/');
                format!("{path}#{}", route.unwrap_or_default())
            };
            place(url) == place(page)
        };
        // With `index.php?page=login`, the path alone is every page's.
        let has_query = |url: &Url| {
            let mut own = stated.query_pairs().filter(|pair| !pair.1.contains('/'));
            own.all(|pair| url.query_pairs().any(|other| other == pair))
        };
        let found = (self.fetcher.login_page()).filter(|found| !is_at(found, stated));
        found.is_some_and(|found| is_at(url, &found)) || (is_at(url, stated) && has_query(url))
    }

    /// Many sites answer an ended session with their login form, in the place of the page.
    pub(super) fn login_form_in(&self, ticket: &Ticket, response: &Response) -> Option<String> {
        let (account, request) = (self.account.as_ref()?, &ticket.request);
        let is_suspect = ticket.id != LOGIN
            && request.details().method == http::Method::GET
            && account.login.is_at_home(&request.url)
            && form::login::may_be_in(&response.body)
            && !self.is_login_page(&request.url);
        let page = is_suspect.then(|| Page::new(request.clone(), response.clone()))?;
        let is_in = (account.login.success.as_ref()).is_some_and(|css| has(&page, css));
        let is_telling =
            |form: &String| account.futile.get(form).is_none_or(|it| *it < MOST_FUTILE);
        form::login::field_names(&page).filter(|form| !is_in && is_telling(form))
    }

    /// As `await_login`, for a page that had such a form.
    pub(super) fn shown_login_form(
        &mut self,
        ticket: Ticket,
        form: String,
        now: Instant,
    ) -> Option<Ticket> {
        let ticket = self.await_login(ticket, now)?;
        if let Some(account) = &mut self.account {
            *account.futile.entry(form).or_default() += 1;
        }
        Some(ticket)
    }

    /// Keeps a request that was turned away until there is a new session. Gives it back if that
    /// would not help.
    pub(super) fn await_login(&mut self, mut ticket: Ticket, now: Instant) -> Option<Ticket> {
        let Some(account) = &mut self.account else {
            return Some(ticket);
        };
        let lapses = account.lapses.entry(ticket.id).or_default();
        *lapses += 1;
        if *lapses > MOST_LAPSES || (*lapses > 1 && matches!(account.stage, Stage::Unproven)) {
            account.lapses.remove(&ticket.id);
            return Some(ticket);
        }
        if matches!(account.stage, Stage::In | Stage::Unproven) {
            account.stage = Stage::Out;
            let url = &ticket.request.url;
            let message = format_args!("the session has ended at {url}; logging in again");
            self.log(Level::Info, message);
        }
        // It goes first, and as the middlewares left it.
        ticket.steered = true;
        self.frontier.push(ticket, now);
        None
    }

    /// As `await_login`, for a request that was sent to the login page. That may be the home
    /// page, to which a site sends people for other reasons too.
    pub(super) fn sent_to_login(
        &mut self,
        ticket: Ticket,
        to: &Url,
        now: Instant,
    ) -> Option<Ticket> {
        let ticket = self.await_login(ticket, now)?;
        // It may have been the link that logs out, so the session is new no more.
        self.served(ticket.id, 200);
        if to.path() == "/" && to.query().is_none() && to.fragment().is_none() {
            return Some(ticket);
        }
        let message = "it leads to the login page, even after logging in again";
        self.fail(ticket, Failure::new(FailureKind::Blocked, message), None);
        None
    }

    /// As `await_login`, for a page whose own requests were turned away.
    pub(super) fn await_login_for(&mut self, ticket: Ticket, refused: &[Url]) -> Option<Ticket> {
        let refused = refused.iter().filter(|url| self.needs_session(url));
        let known = self.account.as_ref().map(|account| &account.never_served);
        let paths: Vec<_> = refused
            .map(|url| url[..Position::AfterPath].to_owned())
            .filter(|path| known.is_some_and(|known| !known.contains(path)))
            .collect();
        if paths.is_empty() {
            return Some(ticket);
        }
        let ticket = self.await_login(ticket, Instant::now())?;
        let accounts = self.account.iter_mut();
        accounts.for_each(|account| account.never_served.extend(paths.iter().cloned()));
        Some(ticket)
    }

    /// Notes that a request has come to its page.
    pub(super) fn served(&mut self, id: u64, status: u16) {
        if let Some(account) = &mut self.account {
            account.lapses.remove(&id);
            if matches!(account.stage, Stage::Unproven) && status != 401 {
                account.stage = Stage::In;
            }
        }
    }
}

fn has(page: &Page, css: &str) -> bool {
    let (Ok(query), Ok(document)) = (Query::css(css), page.document()) else {
        return false;
    };
    matches!(query.first(document), Ok(Some(_)))
}

/// What shows that the site did not let the user in.
fn sign_of_refusal(login: &Login, reply: &Page) -> Option<String> {
    let has = |css: &str| has(reply, css);
    let status = reply.response.status;
    match &login.success {
        Some(success) if has(success) => None,
        _ if status >= 400 => Some(format!("the site answered with status {status}")),
        Some(success) => Some(format!("nothing in the reply matches success={success:?}")),
        None => has("input[type=password i]").then(|| "the reply asks for a password again".into()),
    }
}
