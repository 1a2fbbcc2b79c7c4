//! A worker that runs one job and sends its batches to the daemon.
//!
//! The next batch is asked for only when the last has been written, so a slow database slows the
//! crawl.

use std::io;
use std::os::unix::net::UnixStream;

use super::messages::ToJob;
use super::wire;
use crate::crawl::{self, Crawl, Host, Supervision};

pub fn run(host: &'static dyn Host, socket: UnixStream) -> io::Result<()> {
    let ((plan, strikes), mut descriptors) = wire::read_with_descriptors(&socket)?;
    let board = descriptors
        .pop()
        .ok_or_else(|| io::Error::other("its board did not arrive"))?;
    let supervision = Supervision { board, strikes };
    crawl::drive(host, |engine| {
        report(engine.supervised(plan, supervision), socket)
    })?
}

async fn report(mut crawl: Crawl, socket: UnixStream) -> io::Result<()> {
    let (mut inbox, mut outbox) = wire::open(socket)?;
    let stopper = crawl.stopper();
    tokio::spawn(async move {
        while let Some(message) = inbox.next().await {
            match message {
                ToJob::Ledgers(ledgers) => stopper.give_ledgers(ledgers),
                ToJob::Stop(reason) => stopper.stop(reason),
            }
        }
    });
    loop {
        let batch = crawl.next().await;
        outbox.send(&batch).await?;
        if batch.outcome.is_some() {
            return Ok(());
        }
    }
}
