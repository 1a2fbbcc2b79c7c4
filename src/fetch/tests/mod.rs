//! What the tests of this layer share: a scripted server on loopback, and short constructors.

mod addresses;
mod bodies;
mod cookies;
mod encodings;
mod exchanges;
mod redirects;

use std::sync::{Arc, Mutex};

use serde_json::Value;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpListener;
use url::Url;

use super::{Clients, Fetcher};
use crate::model::settings::parse_headers;
use crate::model::{Hosts, Request, Response, Settings};

const OK: &str = "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok";

/// Answers requests that have no body with raw bytes.
struct Server {
    port: u16,
    heads: Arc<Mutex<Vec<String>>>,
}

impl Server {
    /// Each connection gets these answers in turn, and is then closed.
    async fn start(answers: &[impl AsRef<[u8]>]) -> Server {
        let answers: Vec<_> = answers
            .iter()
            .map(|bytes| bytes.as_ref().to_vec())
            .collect();
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let server = Server {
            port: listener.local_addr().unwrap().port(),
            heads: Arc::default(),
        };
        let heads = server.heads.clone();
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                let (answers, heads) = (answers.clone(), heads.clone());
                tokio::spawn(async move {
                    let mut stream = BufReader::new(stream);
                    for answer in answers {
                        let mut head = String::new();
                        while !head.ends_with("\r\n\r\n") {
                            stream
                                .read_line(&mut head)
                                .await
                                .ok()
                                .filter(|read| *read > 0)?;
                        }
                        heads.lock().unwrap().push(head);
                        stream.write_all(&answer).await.ok()?;
                    }
                    Some(())
                });
            }
        });
        server
    }

    fn url(&self) -> String {
        format!("http://127.0.0.1:{}/", self.port)
    }

    fn hits(&self) -> usize {
        self.heads.lock().unwrap().len()
    }

    fn last_head(&self) -> String {
        self.heads.lock().unwrap().last().unwrap().clone()
    }
}

fn url(text: &str) -> Url {
    text.parse().unwrap()
}

fn get(text: &str) -> Request {
    Request::get(url(text))
}

fn headers(pairs: &[(&str, &str)]) -> http::HeaderMap {
    parse_headers(pairs.iter().copied()).unwrap()
}

fn response(status: u16, pairs: &[(&str, &str)], body: &[u8]) -> Response {
    Response {
        status,
        headers: headers(pairs),
        body: body.to_vec().into(),
        ..Response::default()
    }
}

fn settings(changes: Value) -> Arc<Settings> {
    let changes = changes.as_object().unwrap();
    Arc::new(Settings::default().with(changes).unwrap())
}

/// A fetcher that names `named` and nothing else.
fn fetcher(named: &str, changes: Value) -> Fetcher {
    let clients = Arc::new(Clients::default());
    let fetcher = Fetcher::new(clients, settings(changes), Hosts::default(), Vec::new());
    fetcher.name(&url(named));
    fetcher
}
