//! A realtime call whose output is read as it comes.
//!
//! The call has a task of its own, so that it ends by its deadline even if nobody reads.

use std::sync::Arc;

use bytes::Bytes;
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};
use tokio_util::task::AbortOnDropHandle;

use super::line::{Said, Ties, WayBack};
use super::{Call, Parsed, Result, Service};
use crate::worker::messages::{Note, ToRealtime};

/// Dropping it stops the crawl.
pub struct Flow {
    notes: UnboundedReceiver<Said>,
    /// The worker that waits to be asked for its next part.
    waiting: Option<WayBack>,
    ending: AbortOnDropHandle<Result<Parsed>>,
}

pub enum Piece {
    /// Whole lines, as the probe's form has them.
    Part(Bytes),
    /// A fault before any part comes with a whole reply. Otherwise the body has only the spider's
    /// name and the stats.
    End(Result<Parsed>),
}

impl Service {
    /// Starts a call whose probe has a form that streams.
    pub async fn flow(self: &Arc<Self>, call: Call) -> Result<Flow> {
        let (sender, notes) = unbounded_channel();
        let ties = Ties {
            notes: Some(sender),
            ..Ties::default()
        };
        let service = self.clone();
        let (pass, passed) = tokio::sync::oneshot::channel();
        let ending = AbortOnDropHandle::new(tokio::spawn(async move {
            let prepared = service.prepare(call, |_, _| Ok(())).await?;
            let _ = pass.send(());
            service.run(prepared, ties).await
        }));
        if passed.await.is_err() {
            let refused = ending.await.expect("a call does not panic");
            return Err(refused.err().expect("it ended before it ran"));
        }
        Ok(Flow {
            notes,
            waiting: None,
            ending,
        })
    }
}

impl Flow {
    /// Not to be called after the end. Cancel-safe.
    pub async fn next(&mut self) -> Piece {
        if let Some(worker) = &self.waiting {
            worker.tell(ToRealtime::More(worker.call)).await;
            self.waiting = None;
        }
        while let Some((note, worker)) = self.notes.recv().await {
            if let Note::Part(part) = note {
                self.waiting = Some(worker);
                return Piece::Part(part);
            }
        }
        Piece::End((&mut self.ending).await.expect("a call does not panic"))
    }
}
