//! Byte searches for targets that are usually a few bytes away.
//!
//! In markup the next `<` or `"` is so near that calling `memchr` costs more than the search. On
//! x86-64 the first blocks are therefore compared inline, and `memchr` takes the long runs.

use std::ops::Range;

/// HTML's whitespace.
#[inline(always)]
pub fn is_space(byte: u8) -> bool {
    byte.is_ascii_whitespace()
}

/// The first `a` at or after `from`.
#[inline(always)]
pub fn find(bytes: &[u8], from: usize, a: u8) -> Option<usize> {
    #[cfg(target_arch = "x86_64")]
    if let Some((low, high)) = Block::pair(bytes, from) {
        let found = low.equal(a) | high.equal(a) << 16;
        if found != 0 {
            return Some(from + found.trailing_zeros() as usize);
        }
    }
    far(bytes, from, a, a)
}

/// The first `a` or `b` at or after `from`.
#[inline(always)]
pub fn find_either(bytes: &[u8], from: usize, a: u8, b: u8) -> Option<usize> {
    #[cfg(target_arch = "x86_64")]
    if let Some(block) = Block::at(bytes, from) {
        let found = block.equal(a) | block.equal(b);
        if found != 0 {
            return Some(from + found.trailing_zeros() as usize);
        }
    }
    far(bytes, from, a, b)
}

#[inline(never)]
fn far(bytes: &[u8], from: usize, a: u8, b: u8) -> Option<usize> {
    memchr::memchr2(a, b, &bytes[from..]).map(|found| from + found)
}

/// False only if `bytes[from..to]` holds neither `word`, which is not empty, nor an `&` that
/// might begin a character reference spelling it.
#[inline(always)]
pub fn may_spell(bytes: &[u8], from: usize, to: usize, word: &[u8]) -> bool {
    let (first, gap) = (word[0], word.len() - 1);
    #[cfg(target_arch = "x86_64")]
    let from = {
        let mut at = from;
        while let Some((head, tail)) = Block::at(bytes, at).zip(Block::at(bytes, at + gap)) {
            let found = head.equal(first) & tail.equal(word[gap]) | head.equal(b'&');
            if found != 0 {
                return at + (found.trailing_zeros() as usize) < to;
            }
            at += 16;
            if at >= to {
                return false;
            }
        }
        at
    };
    (from..to).any(|at| {
        bytes[at] == b'&' || bytes[at] == first && bytes.get(at + gap) == Some(&word[gap])
    })
}

/// The name and the value of an attribute at `at` that has the usual form, `name="value"`, with a
/// name of up to eight bytes and at most one space before it.
#[inline(always)]
pub fn plain_attribute(bytes: &[u8], at: usize) -> Option<(Range<usize>, Range<usize>)> {
    let start = at + usize::from(*bytes.get(at)? == b' ');
    let ahead: &[u8; 10] = bytes[start..].first_chunk()?;
    let length = name_length(u64::from_le_bytes(*ahead.first_chunk()?), b'=');
    if length == 0 || ahead[length] != b'=' || ahead[length + 1] != b'"' {
        return None;
    }
    let value = start + length + 2;
    Some((start..start + length, value..find(bytes, value, b'"')?))
}

/// The first of `tags` in `first..=first + width`.
#[inline(always)]
pub fn find_tag(tags: &[u32], first: u32, width: u32) -> Option<usize> {
    let wanted = |tag: &u32| tag.wrapping_sub(first) <= width;
    let mut at = 0;
    #[cfg(target_arch = "x86_64")]
    while let Some(block) = tags[at..].first_chunk().filter(|_| width == 0) {
        let found = equal_tags(block, first);
        if found != 0 {
            return Some(at + found.trailing_zeros() as usize);
        }
        at += block.len();
    }
    tags[at..].iter().position(wanted).map(|found| at + found)
}

/// One bit for each of `block` that equals `tag`.
#[cfg(target_arch = "x86_64")]
#[inline(always)]
fn equal_tags(block: &[u32; 16], tag: u32) -> u32 {
    use std::arch::x86_64::*;
    // SAFETY: the four unaligned loads cover exactly `block`, and x86-64 has SSE2.
    unsafe {
        let equal = |quarter: usize| {
            let tags = _mm_loadu_si128(block[4 * quarter..].as_ptr().cast());
            _mm_cmpeq_epi32(tags, _mm_set1_epi32(tag as i32))
        };
        let (low, high) = (
            _mm_packs_epi32(equal(0), equal(1)),
            _mm_packs_epi32(equal(2), equal(3)),
        );
        _mm_movemask_epi8(_mm_packs_epi16(low, high)) as u32
    }
}

/// How many of the eight bytes in `word` come before `end`, a `/`, a space or a control character.
#[inline(always)]
pub fn name_length(word: u64, end: u8) -> usize {
    const ONES: u64 = u64::MAX / 255;
    // A borrow can only mark bytes after a true match, so the lowest mark is exact.
    let below = |word: u64, limit: u64| word.wrapping_sub(ONES * limit) & !word;
    let marks = below(word, 0x21)
        | below(word ^ (ONES * 0x2f), 1)
        | below(word ^ (ONES * u64::from(end)), 1);
    (marks & (ONES * 0x80)).trailing_zeros() as usize / 8
}

#[cfg(target_arch = "x86_64")]
#[derive(Clone, Copy)]
struct Block(std::arch::x86_64::__m128i);

#[cfg(target_arch = "x86_64")]
impl Block {
    #[inline(always)]
    fn at(bytes: &[u8], from: usize) -> Option<Self> {
        let block = bytes.get(from..from + 16)?;
        // SAFETY: `block` is 16 readable bytes, the load needs no alignment, and x86-64 has SSE2.
        Some(Self(unsafe {
            std::arch::x86_64::_mm_loadu_si128(block.as_ptr().cast())
        }))
    }

    #[inline(always)]
    fn pair(bytes: &[u8], from: usize) -> Option<(Self, Self)> {
        let both = bytes.get(from..from + 32)?;
        Self::at(both, 0).zip(Self::at(both, 16))
    }

    /// One bit for each byte that equals `byte`.
    #[inline(always)]
    fn equal(self, byte: u8) -> u32 {
        use std::arch::x86_64::{_mm_cmpeq_epi8, _mm_movemask_epi8, _mm_set1_epi8};
        // SAFETY: x86-64 has SSE2.
        unsafe { _mm_movemask_epi8(_mm_cmpeq_epi8(self.0, _mm_set1_epi8(byte as i8))) as u32 }
    }
}
