//! Undoes one `Content-Encoding`, a piece at a time, so that a bomb is stopped as it grows.
//!
//! As in browsers, bytes after the end of the stream are ignored and gzip's trailer may be missing.

use std::borrow::Cow;

use brotli_decompressor::{BrotliDecompressStream, BrotliResult, BrotliState, StandardAlloc};
use flate2::{Crc, Decompress, FlushDecompress, Status};
use zstd::stream::raw::{InBuffer, Operation, OutBuffer};

pub const GZIP_MAGIC: &[u8] = b"\x1f\x8b\x08";
/// Room for the longest extra field and a file name.
const LONGEST_GZIP_HEADER: usize = 80 << 10;
/// The least room that a decoder is given to write in.
const STEP: usize = 16 << 10;

#[derive(Debug, PartialEq)]
pub enum Fault {
    Corrupt,
    TooLarge,
}

pub struct Decoder {
    pub name: &'static str,
    stream: Stream,
    /// Whether the input so far is a whole stream, or nothing at all.
    pub complete: bool,
    produced: usize,
}

enum Stream {
    Flate(Box<Flate>),
    Brotli(Box<BrotliState<StandardAlloc, StandardAlloc, StandardAlloc>>),
    Zstd(zstd::stream::raw::Decoder<'static>),
    Ended,
}

impl Decoder {
    /// None for `identity`, and for what is no coding at all: servers send `none` and `utf-8`.
    pub fn new(coding: &[u8]) -> Option<Decoder> {
        let is = |name: &str| coding.eq_ignore_ascii_case(name.as_bytes());
        let (name, stream) = if is("gzip") || is("x-gzip") {
            ("gzip", Stream::Flate(Flate::new(false)))
        } else if is("deflate") {
            ("deflate", Stream::Flate(Flate::new(true)))
        } else if is("br") {
            let heap = StandardAlloc::default();
            let mut state = BrotliState::new(heap, heap, heap);
            // An extension that is no part of `br`, and lets a server ask for a gigabyte.
            state.large_window = false;
            ("br", Stream::Brotli(Box::new(state)))
        } else if is("zstd") {
            let decoder = zstd::stream::raw::Decoder::new().expect("there is memory for a context");
            ("zstd", Stream::Zstd(decoder))
        } else {
            return None;
        };
        Some(Decoder {
            name,
            stream,
            complete: true,
            produced: 0,
        })
    }

    /// Appends what `input` decodes to. Over all calls that may come to `limit` bytes.
    pub fn push(&mut self, mut input: &[u8], out: &mut Vec<u8>, limit: usize) -> Result<(), Fault> {
        let mut more = !input.is_empty();
        while more {
            let before = out.len();
            if out.capacity() - before < STEP {
                let wanted = before.max(input.len() * 5);
                out.reserve_exact(wanted.min(limit - self.produced) + STEP);
            }
            let filled = self.step(&mut input, out)?;
            self.produced += out.len() - before;
            if self.produced > limit {
                return Err(Fault::TooLarge);
            }
            more = !input.is_empty() || (filled && !self.complete);
        }
        Ok(())
    }

    /// Decodes into the spare capacity of `out`, and returns whether it ran out of room.
    fn step(&mut self, input: &mut &[u8], out: &mut Vec<u8>) -> Result<bool, Fault> {
        match &mut self.stream {
            Stream::Ended => *input = &[],
            Stream::Flate(flate) => {
                flate.step(input, out)?;
                self.complete = flate.complete;
            }
            Stream::Brotli(state) => {
                let (mut read, mut written) = (0, out.len());
                out.resize(written + STEP, 0);
                let result = BrotliDecompressStream(
                    &mut input.len(),
                    &mut read,
                    input,
                    &mut { STEP },
                    &mut written,
                    out,
                    &mut 0,
                    state,
                );
                out.truncate(written);
                *input = &input[read..];
                self.complete = matches!(result, BrotliResult::ResultSuccess);
                match result {
                    BrotliResult::ResultFailure => return Err(Fault::Corrupt),
                    BrotliResult::ResultSuccess => self.stream = Stream::Ended,
                    BrotliResult::NeedsMoreInput | BrotliResult::NeedsMoreOutput => {}
                }
                return Ok(matches!(result, BrotliResult::NeedsMoreOutput));
            }
            Stream::Zstd(decoder) => {
                let (mut from, at) = (InBuffer::around(input), out.len());
                let between_frames = self.complete && self.produced > 0;
                // A frame starts with 0x28, and one to be skipped with 0x50 to 0x5f.
                if between_frames && !matches!(input.first(), Some(0x28 | 0x50..=0x5f)) {
                    self.stream = Stream::Ended;
                    return Ok(false);
                }
                let due = decoder.run(&mut from, &mut OutBuffer::around_pos(out, at));
                self.complete = due.map_err(|_| Fault::Corrupt)? == 0;
                *input = &input[from.pos()..];
            }
        }
        Ok(out.len() == out.capacity())
    }
}

/// DEFLATE in gzip's wrapper, in zlib's or bare. Servers mix them up, so the bytes decide.
struct Flate {
    inflater: Decompress,
    may_be_bare: bool,
    part: Part,
    /// The start of a header or trailer whose rest is still to come.
    held: Vec<u8>,
    /// Of the current gzip member. zlib's own checksum is left to the inflater.
    checksum: Option<Crc>,
    complete: bool,
}

enum Part {
    Header,
    Data,
    Trailer,
    Ended,
}

impl Flate {
    fn new(may_be_bare: bool) -> Box<Flate> {
        Box::new(Flate {
            inflater: Decompress::new(false),
            may_be_bare,
            part: Part::Header,
            held: Vec::new(),
            checksum: None,
            complete: false,
        })
    }

    fn step(&mut self, input: &mut &[u8], out: &mut Vec<u8>) -> Result<(), Fault> {
        match self.part {
            Part::Header => self.read_header(input, out)?,
            Part::Data => self.inflate(input, out)?,
            Part::Trailer => {
                let (taken, rest) = input.split_at(input.len().min(8 - self.held.len()));
                self.held.extend(taken);
                *input = rest;
                if self.held.len() == 8 {
                    let sum = self.checksum.take().map(|crc| crc.sum().to_le_bytes());
                    if sum.as_ref() != self.held.first_chunk() {
                        return Err(Fault::Corrupt);
                    }
                    self.held.clear();
                    self.part = Part::Header;
                }
            }
            Part::Ended => *input = &[],
        }
        Ok(())
    }

    fn read_header(&mut self, input: &mut &[u8], out: &mut Vec<u8>) -> Result<(), Fault> {
        let held = std::mem::take(&mut self.held);
        let start = match held.is_empty() {
            true => Cow::from(*input),
            false => [&held, *input].concat().into(),
        };
        let is_gzip = start.iter().zip(GZIP_MAGIC).all(|(a, b)| a == b);
        let header = if is_gzip {
            gzip_header_length(&start)
        } else {
            None
        };
        if let Some(length) = header {
            self.begin(false);
            self.checksum = Some(Crc::new());
            *input = &input[length - held.len()..];
        } else if start.len() < 2 || (is_gzip && start.len() < LONGEST_GZIP_HEADER) {
            self.held = start.into_owned();
            *input = &[];
        } else if self.complete && !is_gzip {
            self.part = Part::Ended;
        } else {
            let is_zlib =
                start[0] & 0x8f == 8 && u16::from_be_bytes([start[0], start[1]]).is_multiple_of(31);
            if is_gzip || !(is_zlib || self.may_be_bare) {
                return Err(Fault::Corrupt);
            }
            self.begin(is_zlib);
            self.inflate(&mut &held[..], out)?;
        }
        Ok(())
    }

    fn begin(&mut self, is_zlib: bool) {
        self.inflater.reset(is_zlib);
        (self.part, self.complete) = (Part::Data, false);
    }

    fn inflate(&mut self, input: &mut &[u8], out: &mut Vec<u8>) -> Result<(), Fault> {
        let (read, written) = (self.inflater.total_in(), out.len());
        let status = self
            .inflater
            .decompress_vec(input, out, FlushDecompress::None);
        *input = &input[(self.inflater.total_in() - read) as usize..];
        if let Some(checksum) = &mut self.checksum {
            checksum.update(&out[written..]);
        }
        if status.map_err(|_| Fault::Corrupt)? == Status::StreamEnd {
            self.complete = true;
            self.part = match self.checksum {
                Some(_) => Part::Trailer,
                None => Part::Ended,
            };
        }
        Ok(())
    }
}

/// By RFC 1952. None until all of the header is there.
fn gzip_header_length(bytes: &[u8]) -> Option<usize> {
    let [has_checksum, has_extra, has_name, has_comment] =
        [2, 4, 8, 16].map(|flag| bytes.get(3).is_some_and(|flags| flags & flag != 0));
    let mut length = 10;
    if has_extra {
        length += 2 + usize::from(u16::from_le_bytes(*bytes.get(length..)?.first_chunk()?));
    }
    for _ in 0..u8::from(has_name) + u8::from(has_comment) {
        length += memchr::memchr(0, bytes.get(length..)?)? + 1;
    }
    length += 2 * usize::from(has_checksum);
    (length <= bytes.len()).then_some(length)
}
