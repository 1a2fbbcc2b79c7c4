fn main() {
    // cargo-fuzz sets this too, but clippy does not.
    println!("cargo::rustc-cfg=fuzzing");
    println!("cargo::rerun-if-changed=build.rs");
}
