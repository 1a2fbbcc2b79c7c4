//! A URL, then a line break and a link on its page.

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &str| netweir_fuzz::url(input));
