//! The `netweir` binary: a Python interpreter with the package built in.

use std::collections::HashMap;
use std::ffi::CString;
use std::os::unix::ffi::OsStringExt;

use include_dir::{Dir, include_dir};
use netweir::python::native;
use pyo3::prelude::*;

static PACKAGE: Dir = include_dir!("$CARGO_MANIFEST_DIR/python/netweir");

#[pyfunction]
fn files() -> HashMap<&'static str, &'static str> {
    let folders = std::iter::once(&PACKAGE).chain(PACKAGE.dirs());
    let sources = (folders.flat_map(Dir::files))
        .filter_map(|file| Some((file.path().to_str()?, file.contents_utf8()?)));
    sources.collect()
}

#[pymodule(name = "_embedded_sources")]
fn sources(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(files, module)?)
}

fn main() {
    pyo3::append_to_inittab!(native);
    pyo3::append_to_inittab!(sources);
    let python = [env!("EMBEDDED_PYTHON"), "-c", files()["_embedded.py"]].map(Into::into);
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
