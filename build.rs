/// Compiles the package for the binary, which would otherwise spend much of each start on that.
const COMPILE_PACKAGE: &str = r#"
import marshal, os, pathlib
package, codes = pathlib.Path("python/netweir"), {}
for path in sorted(package.rglob("*.py")):
    file = path.relative_to(package).as_posix()
    codes[file] = marshal.dumps(compile(path.read_bytes(), "<netweir>/" + file, "exec", optimize=0))
pathlib.Path(os.environ["OUT_DIR"], "package").write_bytes(marshal.dumps(codes))
"#;

fn main() {
    // The binary and the tests then find libpython without LD_LIBRARY_PATH.
    pyo3_build_config::add_libpython_rpath_link_args();
    // The binary must use the standard library that belongs to its libpython, whichever Python is
    // first on the PATH when it runs.
    let script = "import os, sys; print(os.path.realpath(sys.executable))";
    // A wheel is built for no interpreter in particular, and has no binary.
    let config = pyo3_build_config::get();
    let python = config
        .executable()
        .map(|_| config.run_python_script(script));
    let python = python
        .transpose()
        .expect("the interpreter runs")
        .unwrap_or_default();
    println!("cargo::rustc-env=EMBEDDED_PYTHON={}", python.trim());
    if !python.is_empty() {
        (config.run_python_script(COMPILE_PACKAGE)).expect("the package compiles");
    }
    // For `netweir version -v`.
    let rustc = std::process::Command::new(std::env::var_os("RUSTC").expect("cargo sets it"))
        .arg("--version")
        .output()
        .expect("the compiler runs");
    let rustc = String::from_utf8_lossy(&rustc.stdout);
    println!("cargo::rustc-env=NETWEIR_RUSTC={}", rustc.trim());
    let lock = std::fs::read_to_string("Cargo.lock").expect("the lock file is committed");
    let mut package = lock
        .lines()
        .skip_while(|line| *line != r#"name = "html5ever""#);
    let html5ever = package.nth(1).and_then(|line| line.split('"').nth(1));
    let html5ever = html5ever.expect("a version follows the name");
    println!("cargo::rustc-env=NETWEIR_HTML5EVER={html5ever}");
    println!("cargo::rerun-if-changed=Cargo.lock");
    for embedded in [
        "python/netweir",
        "migrations",
        "spiders-example",
        "src/api/dashboard",
    ] {
        println!("cargo::rerun-if-changed={embedded}");
    }
}
