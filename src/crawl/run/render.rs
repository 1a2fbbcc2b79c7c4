//! Has pages rendered once they have been fetched.
//!
//! A page takes the same course as any other until its last response, so redirects, retries, turns
//! and logins stand once, and what is not HTML never meets the browser.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use futures_util::FutureExt;
use tokio::time::Instant;

use super::Run;
use super::errands::Errands;
use super::login::LOGIN;
use crate::crawl::frontier::Ticket;
use crate::crawl::outlet::Event;
use crate::fetch::browser::{Order, Rendered, Renderer};
use crate::model::{Browser, Failure, FailureKind, Level, Request, Response};

pub type Rendering = (Arc<Renderer>, Arc<Errands>);

impl Run {
    fn rendering(&self) -> &Rendering {
        self.rendering.get_or_init(|| {
            let browsers = self.engine.0.browsers.clone();
            let renderer = Renderer::new(browsers, self.fetcher.clone(), self.settings.clone());
            (renderer.into(), Errands::new(self).into())
        })
    }

    /// How the request's page is to be rendered, if it is.
    pub(super) fn browser_for(&self, request: &Request) -> Result<Option<Arc<Browser>>, Failure> {
        let own = request.details().browser.as_ref();
        let browser = own.unwrap_or(&self.settings.browser);
        let is_wanted = !browser.is_off
            && !request.callback.is_sitemap()
            && (self.rendering().0).admits(&browser.allow, &browser.deny, &request.url)?;
        Ok(is_wanted.then(|| browser.clone()))
    }

    pub(super) fn render(&mut self, ticket: Ticket, response: Response, browser: Arc<Browser>) {
        let (renderer, errands) = self.rendering().clone();
        let account = self.account.as_ref().filter(|_| ticket.id == LOGIN);
        let login = account.map(|account| account.login.clone());
        let events = self.events.clone();
        self.in_flight += 1;
        self.downloads.spawn(async move {
            let order = Order {
                request: &ticket.request,
                response,
                browser: &browser,
                login: login.as_deref(),
                network: errands,
            };
            let result = AssertUnwindSafe(renderer.render(order)).catch_unwind();
            let result = result.await.unwrap_or_else(|_| {
                let message = "the rendering was cut short by a bug";
                Err(Failure::new(FailureKind::Render, message))
            });
            let _ = events.send(Event::Rendered(Box::new((ticket, result))));
        });
    }

    pub(super) fn rendered(&mut self, mut ticket: Ticket, result: Result<Rendered, Failure>) {
        let now = Instant::now();
        self.in_flight -= 1;
        self.report_keeping();
        let page = match result {
            _ if self.stopped.is_some() => return,
            Ok(page) => page,
            Err(failure) => return self.retry_or_fail(ticket, failure, now),
        };
        for (subject, message) in &page.warnings {
            self.warn_once(subject, format_args!("{}: {message}", page.url));
        }
        if ticket.id == LOGIN {
            self.form_was_at(page.form);
        } else {
            let ticket_back = if self.leads_to_login(&ticket.request.url, &page.url) {
                self.sent_to_login(ticket, &page.url, now)
            } else {
                self.await_login_for(ticket, &page.unauthorized)
            };
            let Some(back) = ticket_back else { return };
            ticket = back;
        }
        if page.url != ticket.request.url {
            let first = std::mem::replace(&mut ticket.request.url, page.url);
            self.log(Level::Debug, format_args!("{first} went on in the browser"));
            ticket.request.history_mut().first_url.get_or_insert(first);
        }
        // The browser's text is UTF-8, whatever the page came in.
        let details = ticket.request.details.iter_mut();
        details.for_each(|details| details.encoding = None);
        self.arrived(ticket, page.response);
    }
}
