//! The `netweir` binary: a Python interpreter with the package built in.

use std::ffi::CString;
use std::os::unix::ffi::OsStringExt;

use netweir::python::native;
use pyo3::prelude::*;

/// As `build.rs` has compiled it.
static PACKAGE: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/package"));
const FIRST_CODE: &str = include_str!("../python/netweir/_embedded.py");

#[pymodule(name = "_embedded_package")]
fn package(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("COMPILED", PACKAGE)
}

fn main() {
    pyo3::append_to_inittab!(native);
    pyo3::append_to_inittab!(package);
    let python = [env!("EMBEDDED_PYTHON"), "-c", FIRST_CODE].map(Into::into);
    let words = python.into_iter().chain(std::env::args_os().skip(1));
    let mut argv: Vec<_> = words
        .map(|word| {
            CString::new(word.into_vec())
                .expect("arguments hold no NUL")
                .into_raw()
        })
        .collect();
    let argc = argv.len() as i32;
    argv.push(std::ptr::null_mut());
    // SAFETY: Python has not been started, and `argv` is `argc` C strings that are never freed.
    std::process::exit(unsafe { pyo3::ffi::Py_BytesMain(argc, argv.as_mut_ptr()) });
}
