//! XML is read whole and element by element.

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &str| netweir_fuzz::xml(input));
