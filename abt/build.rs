//! Compiles the variadic functions, and names the shared library.

fn main() {
    const SHIM: &str = "src/config/variadic.c";
    println!("cargo::rerun-if-changed={SHIM}");
    println!("cargo::rerun-if-changed=include/abt.h");
    cc::Build::new().file(SHIM).std("c11").flag("-fvisibility=hidden").warnings_into_errors(true).compile("variadic");

    // Cargo would pass a `rustc-cdylib-link-arg` on to the shared libraries that depend on this crate.
    println!("cargo::rustc-link-arg=-Wl,-soname,libabt.so.1");
}
