//! What one exchange brought back.

use std::time::Duration;

use bytes::Bytes;
use http::{HeaderMap, Version};

#[derive(Clone, Debug, Default)]
pub struct Response {
    pub status: u16,
    pub version: Version,
    pub headers: HeaderMap,
    /// With its `Content-Encoding` undone.
    pub body: Bytes,
    /// The connection ended before the body did, and `allow_partial` kept what had come.
    pub partial: bool,
    /// From sending the request to the arrival of the headers.
    pub latency: Duration,
    /// What a rendered page's `script` gave, as JSON.
    pub js_result: Option<Box<str>>,
}

impl Response {
    /// Whether the status is a site's way of turning a crawler away.
    pub fn is_block(&self) -> bool {
        matches!(self.status, 401 | 403 | 407 | 429 | 451)
    }
}
