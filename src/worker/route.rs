//! Runs one of a project's routes, and passes its calls of `request.parse` to the daemon.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use foldhash::HashMap;

use super::messages::{Answer, Note, ToRealtime};
use super::realtime::Link;
use super::reply::{self, Troubles};
use crate::crawl::route::{Progress, Visit};
use crate::crawl::{Cause, Engine, Fault};

const LARGEST_BODY: usize = 64 << 20;

pub async fn answer(engine: Engine, visit: Arc<Visit>, spent: Duration, mut link: Link) -> Answer {
    let timeout = visit.timeout;
    let mut deadline = pin!(tokio::time::sleep(timeout.saturating_sub(spent)));
    let mut errand = engine.route(visit);
    let (mut asked, mut last) = (HashMap::default(), 0);
    let ended = loop {
        tokio::select! {
            progress = errand.next() => match progress {
                Progress::Asked(options, reply) => {
                    last += 1;
                    asked.insert(last, reply);
                    link.say(Note::Question(last, options));
                }
                Progress::Ended(Ok(routed)) if routed.body.len() > LARGEST_BODY => {
                    let message = "the route's answer is larger than 64 MiB";
                    break Err(Fault::new(Cause::Spider, message));
                }
                Progress::Ended(result) => break result.map_err(|error| errand.blame(error)),
            },
            Some(ToRealtime::Told { question, status, body, .. }) = link.heard.recv() => {
                if let Some(reply) = asked.remove(&question) {
                    errand.tell(reply, status, body);
                }
            }
            () = &mut deadline => {
                let message = format!("the route gave no answer in {} s", timeout.as_secs_f64());
                break Err(Fault::new(Cause::Deadline, message));
            }
        }
    };
    let mut log = Troubles::default();
    log.add(&errand.take_log());
    match ended {
        Ok(routed) => {
            let body = rmp_serde::to_vec(&routed).expect("an answer is plain data");
            reply::answer(link.call, body.into(), None, log)
        }
        Err(fault) => reply::answer(link.call, Bytes::new(), Some(fault), log),
    }
}
