//! Keeps many like records small. The first few stay as they are, and become the dictionary with
//! which each later one is compressed.

use std::borrow::Cow;
use std::cell::RefCell;

use zstd::bulk::{Compressor, Decompressor};
use zstd::zstd_safe::get_frame_content_size;

/// A crawl with fewer records than this pays nothing.
const PLAIN: u64 = 1000;
const DICTIONARY_BYTES: usize = 2048;
const IN_MEMORY: &str = "it is in memory";

#[derive(Default)]
pub struct Packer {
    dictionary: Vec<u8>,
    zstd: Option<(Compressor<'static>, RefCell<Decompressor<'static>>)>,
}

impl Packer {
    /// Records are numbered from 1, and must not begin as one of zstd's own dictionaries does.
    pub fn pack(&mut self, number: u64, record: &[u8]) -> Box<[u8]> {
        if number <= PLAIN {
            if number > PLAIN - 4 {
                (self.dictionary).extend(record.iter().take(DICTIONARY_BYTES));
            }
            return record.into();
        }
        let (zstd, _) = self.zstd.get_or_insert_with(|| {
            let back = Decompressor::with_dictionary(&self.dictionary).expect(IN_MEMORY);
            let there = Compressor::with_dictionary(1, &self.dictionary).expect(IN_MEMORY);
            (there, back.into())
        });
        // A copy, since the buffer has room for the worst case.
        zstd.compress(record).expect(IN_MEMORY)[..].into()
    }

    pub fn unpack<'p>(&self, number: u64, packed: &'p [u8]) -> Cow<'p, [u8]> {
        let Some((_, zstd)) = self.zstd.as_ref().filter(|_| number > PLAIN) else {
            return packed.into();
        };
        let size = get_frame_content_size(packed).ok().flatten();
        let size = size.expect("`pack` wrote it") as usize;
        let record = zstd.borrow_mut().decompress(packed, size);
        record.expect(IN_MEMORY).into()
    }
}
