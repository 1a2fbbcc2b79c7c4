//! Both tree builders give html5ever's tree, and it can be written out.

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &str| netweir_fuzz::html(input));
