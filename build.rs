fn main() {
    // The binary and the tests then find libpython without LD_LIBRARY_PATH.
    pyo3_build_config::add_libpython_rpath_link_args();
    // The binary must use the standard library that belongs to its libpython, whichever Python is
    // first on the PATH when it runs.
    let script = "import os, sys; print(os.path.realpath(sys.executable))";
    let python = pyo3_build_config::get()
        .run_python_script(script)
        .unwrap_or_default();
    println!("cargo::rustc-env=NETWEIR_PYTHON={}", python.trim());
    for embedded in ["python/netweir", "migrations", "spiders-example"] {
        println!("cargo::rerun-if-changed={embedded}");
    }
}
