//! A CSS selector, then a line break and a page.

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &str| netweir_fuzz::css(input));
