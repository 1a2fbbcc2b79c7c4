//! Carries a link to the keeper of turns over a socket. It has one of its own, since a job's
//! other socket is not read while a batch is being stored.

use std::io;
use std::os::unix::net::UnixStream;

use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

use super::wire;
use crate::crawl::{Engine, Link};

/// The daemon's end. The link is dropped when the worker is gone.
pub fn serve(link: Link, socket: UnixStream) -> io::Result<()> {
    relay(socket, link.calls, link.words)
}

/// The worker's end. It waits for the keeper's first word.
pub fn connect(engine: &Engine, socket: UnixStream) -> io::Result<()> {
    let ((calls, outgoing), (incoming, words)) = (unbounded_channel(), unbounded_channel());
    let _ = incoming.send(wire::read(&socket)?);
    relay(socket, incoming, outgoing)?;
    engine.take_turns_from(Link { calls, words });
    Ok(())
}

fn relay<In, Out>(
    socket: UnixStream,
    incoming: UnboundedSender<In>,
    mut outgoing: UnboundedReceiver<Out>,
) -> io::Result<()>
where
    In: DeserializeOwned + Send + 'static,
    Out: Serialize + Send + 'static,
{
    let (mut inbox, mut outbox) = wire::open(socket)?;
    let listen = async move {
        while let Some(message) = inbox.next().await {
            let _ = incoming.send(message);
        }
    };
    let speak = async move {
        let mut messages = Vec::new();
        while outgoing.recv_many(&mut messages, 1024).await > 0 {
            (messages.drain(..)).try_for_each(|message| outbox.queue(&message))?;
            outbox.flush().await?;
        }
        io::Result::Ok(())
    };
    // When either side's reading ends, its channel closes, which ends the writing too.
    tokio::spawn(futures_util::future::join(listen, speak));
    Ok(())
}
