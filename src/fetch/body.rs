//! Gathers a response's body as it arrives, decoded and never much past `max_response_size`.

use bytes::Bytes;
use http::HeaderMap;
use http::header::{CONTENT_ENCODING, CONTENT_TYPE};

use super::coding::{Decoder, Fault, GZIP_MAGIC};
use crate::model::{Failure, FailureKind, Response};

/// Each holds a window of its own, and no honest server stacks more than two.
const MOST_CODINGS: usize = 4;
/// How far `Content-Length` is believed before the bytes come.
const MOST_RESERVED: u64 = 4 << 20;

pub struct Body {
    /// In the order they are undone.
    decoders: Vec<Decoder>,
    /// A body that comes whole in one chunk is never copied.
    only_chunk: Bytes,
    gathered: Vec<u8>,
    limit: u64,
    /// Both count bytes on the wire.
    pub expected: Option<u64>,
    pub received: u64,
}

impl Body {
    pub fn new(headers: &HeaderMap, expected: Option<u64>, limit: u64) -> Result<Body, Failure> {
        let lines = headers.get_all(CONTENT_ENCODING).into_iter();
        let codings = lines.flat_map(|line| line.as_bytes().split(|byte| *byte == b','));
        let decoders = codings
            .rev()
            .filter_map(|name| Decoder::new(name.trim_ascii()));
        let decoders: Vec<_> = decoders.take(MOST_CODINGS + 1).collect();
        if decoders.len() > MOST_CODINGS {
            let message = format!("Content-Encoding stacks more than {MOST_CODINGS} codings");
            return Err(Failure::new(FailureKind::Decoding, message));
        }
        Ok(Body {
            decoders,
            only_chunk: Bytes::new(),
            gathered: Vec::new(),
            limit,
            expected,
            received: 0,
        })
    }

    pub fn push(&mut self, chunk: Bytes) -> Result<(), Failure> {
        let is_first = self.received == 0;
        self.received += chunk.len() as u64;
        if !self.decoders.is_empty() {
            self.decode(chunk)?;
        } else if is_first && self.expected.is_none_or(|length| length == self.received) {
            self.only_chunk = chunk;
        } else {
            self.append(&chunk);
        }
        if self.received > self.limit {
            let message = format!("the body grew past max_response_size ({})", self.limit);
            return Err(Failure::new(FailureKind::TooLarge, message));
        }
        Ok(())
    }

    fn append(&mut self, chunk: &[u8]) {
        if self.gathered.is_empty() {
            let room = self.expected.unwrap_or(2 * self.received);
            self.gathered.reserve(room.min(MOST_RESERVED) as usize);
            self.gathered
                .extend_from_slice(&std::mem::take(&mut self.only_chunk));
        }
        self.gathered.extend_from_slice(chunk);
    }

    fn decode(&mut self, mut input: Bytes) -> Result<(), Failure> {
        let (limit, last) = (self.limit, self.decoders.len() - 1);
        for (position, decoder) in self.decoders.iter_mut().enumerate() {
            let mut between = Vec::new();
            let out = if position == last {
                &mut self.gathered
            } else {
                &mut between
            };
            let (name, pushed) = (decoder.name, decoder.push(&input, out, limit as usize));
            pushed.map_err(|fault| match fault {
                Fault::Corrupt => Failure::new(
                    FailureKind::Decoding,
                    format!("the body is not valid {name}, which its Content-Encoding says it is"),
                ),
                Fault::TooLarge => Failure::new(
                    FailureKind::TooLarge,
                    format!("the {name} body decompresses past max_response_size ({limit})"),
                ),
            })?;
            input = between.into();
        }
        Ok(())
    }

    /// Once the last chunk is in: an error if a compressed stream stops short of its end.
    pub fn check_complete(&self) -> Result<(), Failure> {
        let Some(decoder) = self.decoders.iter().find(|decoder| !decoder.complete) else {
            return Ok(());
        };
        let message = format!(
            "the body ended after {} bytes, in the middle of its {} stream",
            self.received, decoder.name
        );
        Err(Failure::new(FailureKind::Incomplete, message))
    }

    pub fn into_bytes(self) -> Bytes {
        match self.gathered.is_empty() {
            true => self.only_chunk,
            false => self.gathered.into(),
        }
    }
}

/// The response with the file inside its body, if that is a gzip file. One that stops short is
/// `partial`.
pub fn gunzip(response: &Response, limit: u64) -> Result<Option<Response>, Failure> {
    let mut opened: Option<Response> = None;
    for _ in 0..MOST_CODINGS {
        let outer = opened.as_ref().unwrap_or(response);
        if !outer.body.starts_with(GZIP_MAGIC) {
            break;
        }
        let (mut decoder, mut file) = (Decoder::new(b"gzip").expect("a coding"), Vec::new());
        let pushed = decoder.push(&outer.body, &mut file, limit as usize);
        pushed.map_err(|fault| match fault {
            Fault::Corrupt => Failure::new(FailureKind::Decoding, "the gzip file is damaged"),
            Fault::TooLarge => Failure::new(
                FailureKind::TooLarge,
                format!("the gzip file decompresses past max_response_size ({limit})"),
            ),
        })?;
        let mut inner = Response {
            body: file.into(),
            partial: outer.partial || !decoder.complete,
            ..outer.clone()
        };
        // It was the archive's.
        inner.headers.remove(CONTENT_TYPE);
        opened = Some(inner);
    }
    Ok(opened)
}
