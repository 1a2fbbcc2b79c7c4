//! A path, then a line break and a robots.txt.

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| netweir_fuzz::robots(input));
