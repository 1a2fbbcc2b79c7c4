//! Opens a page's WebSockets for it, since the protocol cannot intercept them.
//!
//! `socket.js` stands in for `WebSocket`. It posts what the page does to an address that never
//! leaves the tab, and is called with what the site does.

use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use foldhash::HashMap;
use futures_util::{SinkExt, StreamExt};
use http::header::SEC_WEBSOCKET_PROTOCOL;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinSet;
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::Message;
use tokio_tungstenite::tungstenite::protocol::{Role, WebSocketConfig};

use super::{Clock, Errand, Network, wrong};
use crate::model::{Failure, Request};

pub const ADDRESS: &str = "https://netweir.invalid/socket";
/// The messages that may wait, each way.
const QUEUED: usize = 256;

/// What the page does with a socket. With neither a URL nor data, it closes it.
#[derive(Deserialize)]
pub struct Deed {
    pub id: String,
    pub url: Option<String>,
    #[serde(default)]
    pub protocols: String,
    text: Option<String>,
    bytes: Option<String>,
}

pub struct News {
    /// For `socket.js`.
    pub event: Value,
    /// Set when an attempt to connect has ended.
    pub opening: Option<Result<(), Failure>>,
}

pub struct Sockets {
    pub news: mpsc::Receiver<News>,
    teller: mpsc::Sender<News>,
    outboxes: HashMap<String, mpsc::Sender<Message>>,
    tasks: JoinSet<Option<()>>,
    /// The size of the longest message.
    most: usize,
}

impl Sockets {
    pub fn new(most: u64) -> Sockets {
        let (teller, news) = mpsc::channel(QUEUED);
        Sockets {
            news,
            teller,
            outboxes: HashMap::default(),
            tasks: JoinSet::new(),
            most: most as usize,
        }
    }

    /// A socket that cannot take the message is closed.
    pub fn pass_on(&mut self, deed: Deed) {
        let bytes = deed.bytes.and_then(|it| BASE64_STANDARD.decode(it).ok());
        let message = deed.text.map(Message::text).or(bytes.map(Message::binary));
        let outbox = self.outboxes.get(&deed.id).zip(message);
        if outbox.is_none_or(|(outbox, message)| outbox.try_send(message).is_err()) {
            self.outboxes.remove(&deed.id);
        }
    }

    pub fn open(&mut self, id: String, request: Request, by: Arc<dyn Network>, clock: Arc<Clock>) {
        let (outbox, mut outgoing) = mpsc::channel(QUEUED);
        self.outboxes.insert(id.clone(), outbox);
        let (teller, most) = (self.teller.clone(), Some(self.most));
        self.tasks.spawn(async move {
            let tell = |kind: &str, data: Value, opening| {
                let event = json!({"id": id, "kind": kind, "data": data});
                teller.send(News { event, opening })
            };
            let (upgrade, upgraded) = oneshot::channel();
            let errand = Errand {
                request,
                leaves_site: false,
                upgrade: Some(upgrade),
            };
            let opened = match (by.fetch(errand, &clock).await, upgraded.await) {
                (Ok(head), Ok(stream)) => Ok((head, stream)),
                (Ok(head), Err(_)) => Err(wrong(format!("the status was {}", head.status))),
                (Err(failure), _) => Err(failure),
            };
            let (head, stream) = match opened {
                Ok(opened) => opened,
                Err(failure) => return tell("error", Value::Null, Some(Err(failure))).await.ok(),
            };
            let protocol = head.headers.get(SEC_WEBSOCKET_PROTOCOL);
            let protocol = protocol.and_then(|it| it.to_str().ok()).unwrap_or_default();
            tell("open", protocol.into(), Some(Ok(()))).await.ok()?;
            let config = Some(WebSocketConfig::default().max_message_size(most));
            let mut socket = WebSocketStream::from_raw_socket(stream, Role::Client, config).await;
            loop {
                let (kind, data) = tokio::select! {
                    message = outgoing.recv() => match message {
                        Some(message) => {
                            let _ = socket.send(message).await;
                            continue;
                        }
                        None => break,
                    },
                    message = socket.next() => match message {
                        Some(Ok(Message::Text(text))) => ("text", text.as_str().to_owned()),
                        Some(Ok(Message::Binary(bytes))) => ("bytes", BASE64_STANDARD.encode(bytes)),
                        Some(Ok(_)) => continue,
                        _ => break,
                    },
                };
                tell(kind, data.into(), None).await.ok()?;
            }
            let _ = socket.close(None).await;
            tell("close", Value::Null, None).await.ok()
        });
    }
}
