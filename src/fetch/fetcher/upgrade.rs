//! The handshake of a WebSocket, by the route that any other request would take.

use http::HeaderValue;
use http::header::{CONNECTION, SEC_WEBSOCKET_KEY, SEC_WEBSOCKET_VERSION, UPGRADE};
use reqwest::Upgraded;
use tokio_tungstenite::tungstenite::handshake::client::generate_key;

use super::Fetcher;
use crate::fetch::failures;
use crate::model::{Failure, Request, Response};

impl Fetcher {
    /// Gives the response's head, and the connection if the site agreed.
    pub(in crate::fetch) async fn upgrade(
        &self,
        request: &Request,
    ) -> Result<(Response, Option<Upgraded>), Failure> {
        let (route, _) = self.choose_route(request)?;
        let mut outgoing = self.outgoing(request, route.named);
        let key = HeaderValue::try_from(generate_key()).expect("Base64 is a header value");
        outgoing.headers_mut().extend([
            (CONNECTION, HeaderValue::from_static("Upgrade")),
            (UPGRADE, HeaderValue::from_static("websocket")),
            (SEC_WEBSOCKET_VERSION, HeaderValue::from_static("13")),
            (SEC_WEBSOCKET_KEY, key),
        ]);
        let client = self.clients.build_speaking(&route, false)?;
        let proxy = route.proxy.as_ref().map(|via| &via.url);
        let sent = client.execute(outgoing).await;
        let incoming = sent.map_err(|error| failures::unanswered(error, &request.url, proxy))?;
        let head = Response {
            status: incoming.status().as_u16(),
            headers: incoming.headers().clone(),
            ..Response::default()
        };
        self.jar_for(request).receive(&request.url, &head.headers);
        let stream = match head.status {
            101 => incoming.upgrade().await.ok(),
            _ => None,
        };
        Ok((head, stream))
    }
}
