//! A tab in a browser context of its own, so that it shares nothing with any other.

use std::sync::Arc;

use serde_json::{Value, json};
use tokio::sync::mpsc::UnboundedReceiver;

use super::connection::{Answer, Connection, Event};
use super::sockets::ADDRESS;
use crate::model::{Failure, JarChoice};

/// Runs in each document before its own scripts.
const HELPER: &str = include_str!("page.js");
const SOCKET: &str = include_str!("socket.js");
/// Nothing can listen on port 0. This takes the network from a remote browser's context too.
const NOWHERE: &str = "socks5://127.0.0.1:0";

pub struct Tab {
    context: Context,
    pub session: String,
    /// The id of its top frame.
    pub frame: String,
    pub events: UnboundedReceiver<Event>,
    /// The login's web storage, which each of its documents starts with.
    pub storage: Option<String>,
    pub jar: JarChoice,
    pub pages: u32,
    pub viewport: Option<(u32, u32)>,
    pub has_cookies: bool,
}

struct Context {
    connection: Arc<Connection>,
    id: Value,
}

impl Drop for Context {
    fn drop(&mut self) {
        let context = json!({"browserContextId": self.id});
        (self.connection).tell("", "Target.disposeBrowserContext", context);
    }
}

impl Tab {
    pub async fn open(
        connection: Arc<Connection>,
        user_agent: &str,
        storage: Option<String>,
    ) -> Result<Tab, Failure> {
        let options = json!({
            "disposeOnDetach": true, "proxyServer": NOWHERE, "proxyBypassList": "<-loopback>",
        });
        let made = connection.call("", "Target.createBrowserContext", options);
        let context = Context {
            id: made.await?["browserContextId"].take(),
            connection: connection.clone(),
        };
        let denial = json!({"behavior": "deny", "browserContextId": context.id});
        connection.tell("", "Browser.setDownloadBehavior", denial);
        let blank = json!({"url": "about:blank", "browserContextId": context.id});
        let target = connection.call("", "Target.createTarget", blank).await?;
        let frame = text(&target["targetId"]).to_owned();
        let options = json!({"targetId": frame, "flatten": true});
        let attached = connection
            .call("", "Target.attachToTarget", options)
            .await?;
        let session = text(&attached["sessionId"]).to_owned();
        let tab = Tab {
            events: connection.listen(&session),
            context,
            session,
            frame,
            storage,
            jar: JarChoice::default(),
            pages: 0,
            viewport: None,
            has_cookies: false,
        };
        tab.intercept(&tab.session);
        tab.tell("Page.enable", json!({}));
        tab.tell("Inspector.enable", json!({}));
        tab.tell("Page.setBypassCSP", json!({"enabled": true}));
        let unbuffered = json!({"maxTotalBufferSize": 0, "maxResourceBufferSize": 0});
        tab.tell("Network.enable", unbuffered);
        let agent = json!({"userAgent": user_agent});
        tab.tell("Emulation.setUserAgentOverride", agent);
        let storage = Value::from(tab.storage.as_deref());
        let source = json!({"source": format!("({HELPER})({storage});({SOCKET})({ADDRESS:?})")});
        let method = "Page.addScriptToEvaluateOnNewDocument";
        connection.call(&tab.session, method, source).await?;
        Ok(tab)
    }

    /// Takes over the requests of the tab, or of a frame or worker that waits to start.
    pub fn intercept(&self, session: &str) {
        let children = json!({"autoAttach": true, "waitForDebuggerOnStart": true, "flatten": true});
        self.tell_in(session, "Fetch.enable", json!({}));
        self.tell_in(session, "Target.setAutoAttach", children);
        self.tell_in(session, "Runtime.runIfWaitingForDebugger", json!({}));
    }

    pub fn is_open(&self) -> bool {
        self.context.connection.is_open()
    }

    pub fn tell(&self, method: &str, params: Value) {
        self.tell_in(&self.session, method, params);
    }

    pub fn tell_in(&self, session: &str, method: &str, params: Value) {
        self.context.connection.tell(session, method, params);
    }

    pub fn ask(&self, method: &str, params: Value) -> Answer {
        self.context.connection.ask(&self.session, method, params)
    }

    pub fn ask_for_cookies(&self) -> Answer {
        let context = json!({"browserContextId": self.context.id});
        (self.context.connection).ask("", "Storage.getCookies", context)
    }
}

/// A string of the protocol's, or nothing if a browser has left it out.
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
