//! WARC 1.1. A crawl adds a `warcinfo` record, then a `response` and a `request` for each exchange.
//!
//! The request comes second because it is small: a look at the end of a file then shows it whole.

use std::fs::File;
use std::io::{self, BufRead, BufReader, ErrorKind, Read, Seek, SeekFrom, Write};
use std::path::Path;

use aws_lc_rs::digest::{Context, SHA1_FOR_LEGACY_USE_ONLY};
use flate2::Compression;
use flate2::bufread::GzDecoder;
use flate2::write::GzEncoder;
use http::header::TRANSFER_ENCODING;
use http::{HeaderMap, Version};
use jiff::Timestamp;
use memchr::memmem;
use url::Position;

use super::file::{Format, foreign, read_before};
use super::{Exchange, SOFTWARE};
use crate::model::FailureKind;

const MAGIC: &[u8] = b"WARC/1.";
const GZIP_MAGIC: &[u8] = b"\x1f\x8b\x08";
const RECORD_END: &[u8] = b"\r\n\r\n";
/// How much of a file's end is searched for its last record, before all of it is read.
const WINDOW: u64 = 64 << 10;

pub struct Warc {
    compressed: bool,
    /// Of this crawl's `warcinfo`.
    info_id: String,
}

impl Warc {
    pub fn new(path: &Path) -> Warc {
        Warc {
            compressed: (path.extension()).is_some_and(|end| end.eq_ignore_ascii_case("gz")),
            info_id: new_id(),
        }
    }

    /// Adds one record. Each of `fields` ends its line.
    fn record(&self, out: &mut Vec<u8>, fields: &str, block: [&[u8]; 2]) {
        let head = format!(
            "WARC/1.1\r\n{fields}WARC-Block-Digest: {}\r\nContent-Length: {}\r\n\r\n",
            digest(&block),
            block[0].len() + block[1].len()
        );
        let parts = [head.as_bytes(), block[0], block[1], RECORD_END];
        if !self.compressed {
            return parts.iter().for_each(|part| out.extend_from_slice(part));
        }
        let mut member = GzEncoder::new(out, Compression::new(4));
        let written = parts.iter().try_for_each(|part| member.write_all(part));
        (written.and(member.try_finish())).expect("a vector takes any bytes");
    }

    /// Reads past one record. The error is `UnexpectedEof` if it is only the start of one.
    fn skip(&self, input: &mut impl BufRead) -> io::Result<()> {
        if self.compressed {
            let mut member = GzDecoder::new(input);
            expect(&mut member, MAGIC)?;
            return io::copy(&mut member, &mut io::sink()).map(drop);
        }
        expect(input, MAGIC)?;
        let (mut line, mut length) = (Vec::new(), None);
        while line != b"\r\n" {
            line.clear();
            if input.take(1 << 24).read_until(b'\n', &mut line)? == 0 {
                return Err(ErrorKind::UnexpectedEof.into());
            }
            if let Some(number) = line.to_ascii_lowercase().strip_prefix(b"content-length:") {
                length = String::from_utf8_lossy(number).trim().parse().ok();
            }
        }
        let length = length.ok_or_else(foreign)?;
        io::copy(&mut input.take(length), &mut io::sink())?;
        expect(input, RECORD_END)
    }
}

impl Format for Warc {
    fn setting(&self) -> &'static str {
        "warc"
    }

    fn head(&self) -> Vec<u8> {
        let fields = format!(
            "WARC-Type: warcinfo\r\nWARC-Record-ID: {}\r\nWARC-Date: {:.6}\r\n\
             Content-Type: application/warc-fields\r\n",
            self.info_id,
            Timestamp::now()
        );
        let (name, version) = SOFTWARE;
        let info = format!("software: {name}/{version}\r\nformat: WARC File Format 1.1\r\n");
        let mut out = Vec::new();
        self.record(&mut out, &fields, [info.as_bytes(), &[]]);
        out
    }

    fn tail(&self) -> &'static [u8] {
        &[]
    }

    fn recognises(&self, mut file: &File) -> bool {
        let looked = file.rewind().and_then(|()| match self.compressed {
            true => expect(&mut GzDecoder::new(BufReader::new(file)), MAGIC),
            false => expect(&mut file, MAGIC),
        });
        looked.is_ok()
    }

    fn end(&self, file: &File, length: u64) -> io::Result<u64> {
        let window = read_before(file, length, WINDOW)?;
        let is_last = |start: usize| {
            let mut rest = &window[start..];
            self.skip(&mut rest).is_ok() && rest.is_empty()
        };
        let magic = if self.compressed { GZIP_MAGIC } else { MAGIC };
        if memmem::rfind_iter(&window, magic).take(4).any(is_last) {
            return Ok(length);
        }
        let mut input = BufReader::with_capacity(WINDOW as usize, file);
        let mut end = input.seek(SeekFrom::Start(0))?;
        while end < length {
            match self.skip(&mut input) {
                Ok(()) => end = input.stream_position()?,
                Err(cause) if cause.kind() == ErrorKind::UnexpectedEof && end > 0 => break,
                Err(cause) if cause.raw_os_error().is_some() => return Err(cause),
                Err(_) => return Err(foreign()),
            }
        }
        Ok(end)
    }

    fn joint(&self, _: &File, _: u64, is_new: bool) -> io::Result<Vec<u8>> {
        Ok(if is_new { self.head() } else { Vec::new() })
    }

    fn render(&self, exchange: &Exchange) -> Vec<u8> {
        let mut out = Vec::new();
        let Some(response) = &exchange.response else {
            return out;
        };
        let mut add = |kind, id: &str, more: &str, head: &[u8], payload: &[u8]| {
            let fields = format!(
                "WARC-Type: {kind}\r\nWARC-Record-ID: {id}\r\nWARC-Date: {:.6}\r\n\
                 WARC-Target-URI: {}\r\nWARC-Warcinfo-ID: {}\r\n{more}\
                 Content-Type: application/http;msgtype={kind}\r\nWARC-Payload-Digest: {}\r\n",
                exchange.began,
                exchange.url,
                self.info_id,
                digest(&[payload])
            );
            self.record(&mut out, &fields, [head, payload]);
        };
        let truncated = match exchange.failure.as_ref().map(|failure| failure.kind) {
            Some(FailureKind::TooLarge) => Some("length"),
            Some(FailureKind::Timeout) => Some("time"),
            Some(FailureKind::Incomplete) => Some("disconnect"),
            failure => (failure.is_some() || response.partial).then_some("unspecified"),
        };
        let mut more = String::new();
        more.extend((exchange.peer).map(|peer| format!("WARC-IP-Address: {peer}\r\n")));
        more.extend(truncated.map(|why| format!("WARC-Truncated: {why}\r\n")));
        // Readers know only HTTP/1 messages.
        more.extend((response.version == Version::HTTP_2).then_some("WARC-Protocol: h2\r\n"));
        let version = response.version.min(Version::HTTP_11);
        let status = format!("{version:?} {} ", response.status);
        let status = [status.as_bytes(), exchange.reason(response.status)].concat();
        let (id, head) = (new_id(), http_head(status, &response.headers));
        add("response", &id, &more, &head, &exchange.wire);

        let target = &exchange.url[Position::BeforePath..];
        let line = format!("{} {target} HTTP/1.1", exchange.method);
        let head = http_head(line.into(), &exchange.headers);
        let more = format!("WARC-Concurrent-To: {id}\r\n");
        add("request", &new_id(), &more, &head, &exchange.body);
        out
    }
}

fn http_head(mut head: Vec<u8>, headers: &HeaderMap) -> Vec<u8> {
    for (name, value) in headers {
        // The chunks are joined by now, and a reader must not look for them.
        let prefix = match name == TRANSFER_ENCODING {
            true => "\r\nx-netweir-",
            false => "\r\n",
        };
        head.extend([prefix, name.as_str(), ": "].concat().as_bytes());
        head.extend(value.as_bytes());
    }
    head.extend(RECORD_END);
    head
}

fn expect(input: &mut impl Read, wanted: &[u8]) -> io::Result<()> {
    let mut found = vec![0; wanted.len()];
    input.read_exact(&mut found)?;
    (found == wanted).then_some(()).ok_or_else(foreign)
}

/// SHA-1 in base 32 is what indexes and replay tools expect.
fn digest(parts: &[&[u8]]) -> String {
    let mut context = Context::new(&SHA1_FOR_LEGACY_USE_ONLY);
    parts.iter().for_each(|part| context.update(part));
    let digest = data_encoding::BASE32.encode(context.finish().as_ref());
    format!("sha1:{digest}")
}

fn new_id() -> String {
    format!("<{}>", uuid::Uuid::now_v7().urn())
}
