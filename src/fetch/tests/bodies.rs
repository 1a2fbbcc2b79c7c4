use std::io::Write;

use flate2::write::{DeflateEncoder, ZlibEncoder};
use flate2::{Compression, GzBuilder};

use super::*;
use crate::fetch::body::Body;
use crate::model::FailureKind::{self, Decoding, Incomplete, TooLarge};

fn page() -> Vec<u8> {
    let rows = (0..9000).map(|row| format!("<li>{}</li>", row * row % 977));
    rows.collect::<String>().into()
}

fn gzip(data: &[u8]) -> Vec<u8> {
    let builder = GzBuilder::new().filename("a").comment("b").extra([0, 1]);
    let mut encoder = builder.write(Vec::new(), Compression::fast());
    encoder.write_all(data).unwrap();
    encoder.finish().unwrap()
}

fn zstd(data: &[u8]) -> Vec<u8> {
    zstd::encode_all(data, 1).unwrap()
}

/// Stored blocks (RFC 7932, section 11.1), for which no compressor is needed.
fn brotli(data: &[u8]) -> Vec<u8> {
    let mut stream = vec![12];
    for block in data.chunks(1 << 16) {
        let header = (block.len() as u32 - 1) << 3 | 1 << 19;
        stream.extend(header.to_le_bytes()[..3].iter().chain(block));
    }
    [stream, vec![3]].concat()
}

fn every_coding(data: &[u8]) -> Vec<(&'static str, Vec<u8>)> {
    let mut zlib = ZlibEncoder::new(Vec::new(), Compression::fast());
    let mut bare = DeflateEncoder::new(Vec::new(), Compression::fast());
    zlib.write_all(data).unwrap();
    bare.write_all(data).unwrap();
    let (front, back) = data.split_at(data.len() / 3);
    vec![
        ("gzip", gzip(data)),
        ("X-GZip", [gzip(front), gzip(back)].concat()),
        ("deflate", zlib.finish().unwrap()),
        ("deflate", bare.finish().unwrap()),
        ("deflate", gzip(data)),
        ("br", brotli(data)),
        ("zstd", [zstd(front), zstd(back)].concat()),
        ("gzip, identity,zstd", zstd(&gzip(data))),
    ]
}

fn read(coding: &str, wire: &[u8], piece: usize, limit: usize) -> Result<Vec<u8>, FailureKind> {
    let headers = headers(&[("content-encoding", coding)]);
    let mut body = Body::new(&headers, None, limit as u64).map_err(|failure| failure.kind)?;
    let mut chunks = wire.chunks(piece);
    let pushed = chunks.try_for_each(|chunk| body.push(chunk.to_vec().into()));
    let done = pushed.and_then(|()| body.check_complete());
    done.map_err(|failure| failure.kind)?;
    Ok(body.into_bytes().into())
}

#[test]
fn every_coding_decodes_wherever_the_chunks_are_cut() {
    let page = page();
    for (piece, page) in [
        (1, &page[..500]),
        (7, &page[..500]),
        (999, &page),
        (1 << 20, &page),
    ] {
        for (coding, wire) in every_coding(page) {
            let body = read(coding, &wire, piece, 1 << 20);
            assert!(body.as_deref() == Ok(page), "{coding} in pieces of {piece}");
        }
    }
}

#[test]
fn bytes_after_the_stream_are_ignored() {
    for (coding, wire) in every_coding(b"hello") {
        let wire = [&wire[..], b"\n<!-- cached -->"].concat();
        for piece in [1, 100] {
            assert_eq!(
                read(coding, &wire, piece, 999),
                Ok(b"hello".into()),
                "{coding}"
            );
        }
    }
}

#[test]
fn an_empty_body_is_valid_in_every_coding() {
    for (coding, wire) in every_coding(b"") {
        assert_eq!(read(coding, &wire, 5, 999), Ok(Vec::new()), "{coding}");
        assert_eq!(read(coding, b"", 5, 999), Ok(Vec::new()), "{coding}");
    }
}

#[test]
fn a_stream_that_stops_short_is_incomplete() {
    for (coding, wire) in every_coding(&page()) {
        let cut = &wire[..wire.len() - 100];
        assert_eq!(
            read(coding, cut, 999, 1 << 20).err(),
            Some(Incomplete),
            "{coding}"
        );
    }
}

#[test]
fn a_gzip_trailer_may_be_missing_but_not_wrong() {
    let mut wire = gzip(b"hello");
    let trailer = wire.len() - 8;
    assert_eq!(read("gzip", &wire[..trailer], 9, 99), Ok(b"hello".into()));
    wire[trailer] ^= 1;
    assert_eq!(read("gzip", &wire, 9, 99), Err(Decoding));
}

#[test]
fn a_wrong_coding_is_an_error_and_an_unknown_one_is_ignored() {
    for coding in ["gzip", "zstd", "gzip,gzip,gzip,gzip,gzip"] {
        assert_eq!(read(coding, b"<html></html>", 99, 99), Err(Decoding));
    }
    assert_eq!(read("utf-8", b"<html>", 2, 99), Ok(b"<html>".into()));
}

#[test]
fn the_limit_is_exact_and_counts_decoded_bytes() {
    let zeros = vec![0; 300_000];
    let mut codings = every_coding(&zeros);
    codings.retain(|coding| coding.0 != "br");
    codings.push(("identity", zeros.clone()));
    for (coding, wire) in codings {
        let length = |limit| read(coding, &wire, 999, limit).map(|body| body.len());
        assert_eq!(length(300_000), Ok(300_000), "{coding}");
        assert_eq!(length(299_999), Err(TooLarge), "{coding}");
    }
}

#[test]
fn damaged_streams_neither_panic_nor_pass_the_limit() {
    let mut random = fastrand::Rng::with_seed(1);
    for (coding, wire) in every_coding(&page()[..2000]) {
        for _ in 0..200 {
            let mut wire = wire.clone();
            let reach = if random.bool() { 16 } else { wire.len() };
            wire[random.usize(..reach)] = random.u8(..);
            let body = read(coding, &wire, random.usize(1..300), 2100);
            assert!(body.unwrap_or_default().len() <= 2100);
        }
    }
}

#[test]
fn a_body_in_one_chunk_is_not_copied() {
    let chunk = bytes::Bytes::from(page());
    let mut body = Body::new(&headers(&[]), Some(chunk.len() as u64), 1 << 20).unwrap();
    body.push(chunk.clone()).unwrap();
    assert_eq!(body.into_bytes().as_ptr(), chunk.as_ptr());
}
