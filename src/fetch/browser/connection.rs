//! DevTools messages to and from one browser, over a pipe or a WebSocket.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use foldhash::HashMap;
use futures_util::{SinkExt, StreamExt};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::unix::pipe;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::sync::oneshot;
use tokio::task::JoinSet;
use tokio::time::timeout;
use tokio_tungstenite::tungstenite::Message;
use tokio_tungstenite::tungstenite::protocol::WebSocketConfig;
use url::Url;

use super::process::Process;
use super::{broken, lock, wrong};
use crate::model::Failure;

/// For the browser to start, or to answer about anything but a page.
const PATIENCE: Duration = Duration::from_secs(60);

/// The only events that are read. Others, known or not, are passed over.
const EVENTS: &[&str] = &[
    "Fetch.requestPaused",
    "Inspector.targetCrashed",
    "Network.loadingFailed",
    "Network.loadingFinished",
    "Network.requestWillBeSent",
    "Network.webSocketCreated",
    "Page.frameNavigated",
    "Page.frameRequestedNavigation",
    "Page.javascriptDialogOpening",
    "Target.attachedToTarget",
    "Target.detachedFromTarget",
];

pub struct Event {
    pub session: String,
    pub method: String,
    pub params: Value,
}

/// A command's result, or the browser's error. It is dropped if the browser goes.
pub type Answer = oneshot::Receiver<Result<Value, String>>;

pub struct Connection {
    outgoing: UnboundedSender<String>,
    routes: Arc<Mutex<Routes>>,
    last_id: AtomicU64,
    owned: Mutex<Option<(JoinSet<()>, Option<Process>)>>,
}

#[derive(Default)]
struct Routes {
    is_closed: bool,
    answers: HashMap<u64, oneshot::Sender<Result<Value, String>>>,
    /// By session. A tab's frames and workers share its channel.
    listeners: HashMap<String, UnboundedSender<Event>>,
}

#[derive(Deserialize)]
struct Incoming<'a> {
    id: Option<u64>,
    method: Option<&'a str>,
    #[serde(rename = "sessionId")]
    session: Option<&'a str>,
    #[serde(borrow, alias = "result", alias = "error")]
    params: Option<&'a serde_json::value::RawValue>,
}

impl Routes {
    fn close(&mut self) {
        *self = Routes {
            is_closed: true,
            ..Routes::default()
        };
    }

    fn take(&mut self, message: &[u8]) -> Option<()> {
        let incoming: Incoming = serde_json::from_slice(message).ok()?;
        let params = || serde_json::from_str::<Value>(incoming.params?.get()).ok();
        if let Some(id) = incoming.id {
            let asker = self.answers.remove(&id)?;
            let answer = match params() {
                Some(error) if error["code"].is_i64() => {
                    Err(error["message"].as_str().unwrap_or_default().to_owned())
                }
                result => result.ok_or_else(|| "its answer cannot be read".to_owned()),
            };
            return asker.send(answer).ok();
        }
        let method = incoming.method.filter(|method| EVENTS.contains(method))?;
        let (session, params) = (incoming.session?, params()?);
        let listener = self.listeners.get(session)?.clone();
        match (method, params["sessionId"].as_str()) {
            ("Target.attachedToTarget", Some(child)) => {
                self.listeners.insert(child.into(), listener.clone());
            }
            ("Target.detachedFromTarget", Some(child)) => drop(self.listeners.remove(child)),
            _ => {}
        }
        let (session, method) = (session.into(), method.into());
        let event = Event {
            session,
            method,
            params,
        };
        listener.send(event).ok()
    }
}

impl Connection {
    pub async fn local() -> Result<Connection, Failure> {
        let (process, commands, replies) = Process::start()?;
        let mut commands = pipe::Sender::from_owned_fd(commands.into()).map_err(broken)?;
        let replies = pipe::Receiver::from_owned_fd(replies.into()).map_err(broken)?;
        let (outgoing, mut queue) = unbounded_channel::<String>();
        let (mut tasks, routes) = (JoinSet::new(), Arc::<Mutex<Routes>>::default());
        tasks.spawn(async move {
            while let Some(mut message) = queue.recv().await {
                message.push('\0');
                let _ = commands.write_all(message.as_bytes()).await;
            }
        });
        let heard = routes.clone();
        tasks.spawn(async move {
            let mut messages = BufReader::with_capacity(1 << 16, replies).split(0);
            while let Ok(Some(message)) = messages.next_segment().await {
                lock(&heard).take(&message);
            }
            lock(&heard).close();
        });
        let connection = Connection::new(outgoing, routes, tasks, Some(process));
        if connection
            .call("", "Browser.getVersion", json!({}))
            .await
            .is_err()
        {
            let owned = lock(&connection.owned).take();
            let said = owned.and_then(|owned| Some(owned.1?.last_words()));
            let said = said.unwrap_or_default();
            return Err(broken(format!("the browser did not start: {said}")));
        }
        Ok(connection)
    }

    pub async fn remote(endpoint: &Url) -> Result<Connection, Failure> {
        let connect = async {
            let url = socket_of(endpoint).await?;
            let config = WebSocketConfig::default().max_message_size(None);
            let config = Some(config.max_frame_size(None));
            let connected =
                tokio_tungstenite::connect_async_with_config(url.as_str(), config, true);
            connected.await.map_err(|cause| cause.to_string())
        };
        let connected = timeout(PATIENCE, connect).await;
        let (socket, _) = (connected.unwrap_or_else(|_| Err("it does not answer".into())))
            .map_err(|cause| broken(format!("cannot reach browser_endpoint: {cause}")))?;
        let (mut sink, mut messages) = socket.split();
        let (outgoing, mut queue) = unbounded_channel::<String>();
        let (mut tasks, routes) = (JoinSet::new(), Arc::<Mutex<Routes>>::default());
        tasks.spawn(async move {
            while let Some(message) = queue.recv().await {
                let _ = sink.send(Message::text(message)).await;
            }
        });
        let heard = routes.clone();
        tasks.spawn(async move {
            while let Some(Ok(message)) = messages.next().await {
                lock(&heard).take(&message.into_data());
            }
            lock(&heard).close();
        });
        Ok(Connection::new(outgoing, routes, tasks, None))
    }

    fn new(
        outgoing: UnboundedSender<String>,
        routes: Arc<Mutex<Routes>>,
        tasks: JoinSet<()>,
        process: Option<Process>,
    ) -> Connection {
        Connection {
            outgoing,
            routes,
            last_id: AtomicU64::new(0),
            owned: Mutex::new(Some((tasks, process))),
        }
    }

    pub fn is_open(&self) -> bool {
        !lock(&self.routes).is_closed
    }

    pub fn close(&self) {
        lock(&self.routes).close();
        drop(lock(&self.owned).take());
    }

    /// Sends a command whose answer does not matter. The browser's own session is `""`.
    pub fn tell(&self, session: &str, method: &str, params: Value) {
        self.send(session, method, params, None);
    }

    pub fn ask(&self, session: &str, method: &str, params: Value) -> Answer {
        let (asker, answer) = oneshot::channel();
        self.send(session, method, params, Some(asker));
        answer
    }

    /// Asks what no page can hold up. A browser that does not answer is given up.
    pub async fn call(&self, session: &str, method: &str, params: Value) -> Result<Value, Failure> {
        let answer = timeout(PATIENCE, self.ask(session, method, params)).await;
        match answer.inspect_err(|_| self.close()) {
            Ok(Ok(answer)) => answer.map_err(|why| wrong(format!("{method} failed: {why}"))),
            _ => Err(gone()),
        }
    }

    fn send(
        &self,
        session: &str,
        method: &str,
        params: Value,
        asker: Option<oneshot::Sender<Result<Value, String>>>,
    ) {
        let id = self.last_id.fetch_add(1, Ordering::Relaxed) % i32::MAX as u64;
        let mut message = json!({"id": id, "method": method});
        message["params"] = params;
        if !session.is_empty() {
            message["sessionId"] = session.into();
        }
        let mut routes = lock(&self.routes);
        if !routes.is_closed {
            routes.answers.extend(asker.map(|asker| (id, asker)));
            let _ = self.outgoing.send(message.to_string());
        }
    }

    /// The events of a session, and of those that are attached through it.
    pub fn listen(&self, session: &str) -> UnboundedReceiver<Event> {
        let (listener, events) = unbounded_channel();
        let mut routes = lock(&self.routes);
        routes.listeners.retain(|_, other| !other.is_closed());
        routes.answers.retain(|_, asker| !asker.is_closed());
        if !routes.is_closed {
            routes.listeners.insert(session.into(), listener);
        }
        events
    }
}

pub fn gone() -> Failure {
    broken("the browser stopped while it had the page")
}

/// The WebSocket that an `http` endpoint names. It may not know the host by which it is reached.
async fn socket_of(endpoint: &Url) -> Result<Url, String> {
    if endpoint.scheme().starts_with("ws") {
        return Ok(endpoint.clone());
    }
    let mut url = endpoint.clone();
    url.set_path(&format!(
        "{}/json/version",
        endpoint.path().trim_end_matches('/')
    ));
    let read = async {
        let client = reqwest::Client::builder().no_proxy().build()?;
        let reply = client.get(url.clone()).send().await?;
        reply.error_for_status()?.bytes().await
    };
    let body = read
        .await
        .map_err(|cause| cause.without_url().to_string())?;
    let version: Value = serde_json::from_slice(&body).unwrap_or_default();
    let named = version["webSocketDebuggerUrl"].as_str();
    let named = named.and_then(|named| Url::parse(named).ok());
    url.set_path(named.ok_or("it is not a DevTools server")?.path());
    let _ = url.set_scheme(&endpoint.scheme().replace("http", "ws"));
    Ok(url)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_message_that_cannot_be_read_is_passed_over() {
        let (mut routes, (listener, mut events)) = (Routes::default(), unbounded_channel());
        routes.listeners.insert("s".into(), listener);
        for message in [
            r#"{"method":"Future.thing","sessionId":"s","params":{}}"#,
            r#"{"method":"Page.frameNavigated","sessionId":"s"}"#,
            r#"{"id":"what"}"#,
            "{",
            r#"{"method":"Page.frameNavigated","sessionId":"s","params":{"new":1},"newer":2}"#,
        ] {
            routes.take(message.as_bytes());
        }
        assert_eq!(events.try_recv().unwrap().params, json!({"new": 1}));
        assert!(events.try_recv().is_err());
    }
}
