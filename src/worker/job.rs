//! A worker that runs one job and sends its batches to the daemon.
//!
//! The next batch is asked for only when the last has been written, so a slow database slows the
//! crawl.

use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;

use super::messages::ToJob;
use super::{turns, wire};
use crate::crawl::{self, Crawl, Host, Supervision};

pub fn run(host: &'static dyn Host, socket: UnixStream) -> io::Result<()> {
    let ((plan, strikes), descriptors) = wire::read_with_descriptors(&socket)?;
    let [keeper, board] = <[OwnedFd; 2]>::try_from(descriptors)
        .map_err(|_| io::Error::other("its board did not arrive"))?;
    let supervision = Supervision { board, strikes };
    crawl::drive(host, |engine| {
        let connected = turns::connect(&engine, keeper.into());
        let crawl = connected.map(|()| engine.supervised(plan, supervision));
        async move { report(crawl?, socket).await }
    })?
}

async fn report(mut crawl: Crawl, socket: UnixStream) -> io::Result<()> {
    let (mut inbox, mut outbox) = wire::open(socket)?;
    let stopper = crawl.stopper();
    tokio::spawn(async move {
        while let Some(message) = inbox.next().await {
            match message {
                ToJob::Ledgers(ledgers) => stopper.give_ledgers(ledgers),
                ToJob::Letter(from, letter) => stopper.give_letter(from, letter),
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
