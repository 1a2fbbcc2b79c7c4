//! A worker that runs one job and sends its batches to the daemon.
//!
//! The next batch is asked for only when the last has been written, so a slow database slows the
//! crawl.

use std::io;
use std::os::unix::net::UnixStream;

use super::messages::Stop;
use super::wire;
use crate::crawl::{self, Engine, Host, Plan};

pub fn run(host: &'static dyn Host, socket: UnixStream) -> io::Result<()> {
    crawl::drive(host, |engine| report(engine, socket))?
}

async fn report(engine: Engine, socket: UnixStream) -> io::Result<()> {
    let (mut inbox, mut outbox) = wire::open::<Plan>(socket)?;
    let plan = inbox.next().await.ok_or(io::ErrorKind::UnexpectedEof)?;
    let mut crawl = engine.crawl(plan);
    let stopper = crawl.stopper();
    tokio::spawn(async move {
        if let Some(Stop(reason)) = inbox.expecting().next().await {
            stopper.stop(reason);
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
