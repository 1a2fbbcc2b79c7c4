fn main() {
    // The binary and the tests then find libpython without LD_LIBRARY_PATH.
    pyo3_build_config::add_libpython_rpath_link_args();
    println!("cargo::rerun-if-changed=build.rs");
}
