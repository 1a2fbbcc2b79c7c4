//! Lets the spider's downloader middlewares change a request's course.
//!
//! A ticket keeps its id whatever they do, so after a crash the original request runs again.

use std::sync::Arc;

use tokio::time::Instant;

use super::Run;
use crate::crawl::frontier::{SiteId, Ticket};
use crate::crawl::outlet::Event;
use crate::crawl::{Course, Moment, Page};
use crate::model::{Failure, FailureKind, Request, Response, is_credential_header};

/// A ticket in the middlewares' hands, and what happens if they leave it be.
pub struct Steered {
    ticket: Ticket,
    moment: Moment,
    /// The site whose slot it holds, and whether that site waits for it.
    site: Option<(SiteId, bool)>,
}

impl Run {
    /// Asks about the site's first request. This comes before robots.txt, which is then fetched by
    /// the same route as the page.
    pub(super) fn steer_request(&mut self, site: SiteId, now: Instant) {
        let Some((ticket, held)) = self.frontier.lend(site, now) else {
            return;
        };
        self.steer(Steered {
            ticket,
            moment: Moment::Request,
            site: Some((site, held)),
        });
    }

    /// Takes the last response to a request.
    pub(super) fn arrived(&mut self, ticket: Ticket, response: Response) {
        if !self.reader.hooks.responses {
            return self.deliver(ticket, response);
        }
        let page = Page::new(ticket.request.clone(), response);
        self.page_arrived(ticket, page);
    }

    pub(super) fn page_arrived(&mut self, ticket: Ticket, page: Page) {
        let page = Arc::new(page);
        if !self.reader.hooks.responses {
            return self.hand_over(ticket.id, ticket.trail, page);
        }
        self.steer(Steered {
            ticket,
            moment: Moment::Response(page),
            site: None,
        });
    }

    /// Takes the last failure of a request.
    pub(super) fn failed(&mut self, ticket: Ticket, failure: Failure) {
        if !self.reader.hooks.failures {
            return self.fail(ticket, failure, None);
        }
        self.steer(Steered {
            ticket,
            moment: Moment::Failure(failure),
            site: None,
        });
    }

    fn steer(&mut self, steered: Steered) {
        self.in_flight += 1;
        let (spider, events, context) = (
            self.reader.spider.clone(),
            self.events.clone(),
            self.context.clone(),
        );
        self.call(
            steered.ticket.id,
            self.watch.mark(steered.ticket.id),
            move |post| {
                if !context.is_stopped() {
                    let (request, moment) =
                        (steered.ticket.request.clone(), steered.moment.clone());
                    let reply = move |course| {
                        drop(post);
                        let _ = events.send(Event::Steered(Box::new((steered, course))));
                    };
                    spider.steer(request, moment, Box::new(reply));
                }
            },
        );
    }

    pub(super) fn steered(&mut self, steered: Steered, course: Course) {
        let Steered {
            mut ticket,
            moment,
            site,
        } = steered;
        let now = Instant::now();
        self.in_flight -= 1;
        self.watch.ended(ticket.id);
        site.into_iter()
            .for_each(|(site, held)| self.frontier.take_back(site, held, now));
        let in_place = |request| in_place_of(&ticket.request, request);
        match (course, moment) {
            (Course::Proceed(request), moment) => {
                ticket.request = in_place(request);
                match moment {
                    Moment::Request => self.frontier.push(
                        Ticket {
                            steered: true,
                            ..ticket
                        },
                        now,
                    ),
                    Moment::Failure(failure) => self.fail(ticket, failure, None),
                    Moment::Response(page) => self.deliver_page(ticket, page),
                }
            }
            (Course::Fetch(request), _) => {
                let next = in_place(request);
                let filtered = !next.details().dont_filter;
                self.hop(ticket, Ok(next), filtered, now);
            }
            (Course::Read(request, response), _) => {
                ticket.request = in_place(request);
                self.deliver(ticket, response);
            }
            (Course::Ignore(why), _) => {
                self.fail(ticket, Failure::new(FailureKind::Ignored, why), None)
            }
            (Course::Raised(error), _) => {
                let failure = Failure::new(FailureKind::Middleware, error.message);
                self.fail(
                    ticket,
                    Failure {
                        traceback: error.traceback,
                        ..failure
                    },
                    None,
                );
            }
            (Course::Stop(reason), _) => self.stop(reason),
        }
    }

    fn deliver(&mut self, ticket: Ticket, response: Response) {
        let Ticket {
            id, request, trail, ..
        } = ticket;
        self.hand_over(id, trail, Arc::new(Page::new(request, response)));
    }

    /// Keeps any tree that a middleware has had built.
    fn deliver_page(&mut self, ticket: Ticket, page: Arc<Page>) {
        let Ticket {
            id, request, trail, ..
        } = ticket;
        self.hand_over(
            id,
            trail,
            Arc::new(Arc::unwrap_or_clone(page).of_request(request)),
        );
    }
}

/// A middleware's request, with what only the engine knows about the one that it was shown.
fn in_place_of(old: &Request, mut new: Request) -> Request {
    (new.depth, new.referer) = (old.depth, old.referer.clone());
    if let Some(history) = old.history() {
        *new.history_mut() = history.clone();
    }
    if old.is_login() {
        new.priority = old.priority;
        new.details_mut().dont_filter = true;
    }
    // A caller's credentials go wherever the caller asked. Any that a middleware adds do not.
    let (before, after) = (old.details(), new.details());
    let mut credentials = after
        .headers
        .iter()
        .filter(|(name, _)| is_credential_header(name.as_str()));
    if before.from_caller
        && old.url.origin() == new.url.origin()
        && before.cookies == after.cookies
        && credentials.all(|(name, value)| before.headers.get(name) == Some(value))
    {
        new.details_mut().from_caller = true;
    }
    new
}
