//! Compiles the constants that `mpi-sys` lacks, and refuses another MPI than the one that `mpi-sys` was built for.

use std::path::PathBuf;
use std::{env, fs};

fn main() {
    println!("cargo:rerun-if-changed=src/constants.c");
    for variable in ["MPICC", "MPI_PKG_CONFIG", "CRAY_MPICH_DIR"] {
        println!("cargo:rerun-if-env-changed={variable}");
    }
    let library = build_probe_mpi::probe().expect("no MPI found: run `make setup`, or set MPICC to its C compiler");
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets it"));

    // `mpi-sys` does not notice the change, and nothing here can make it.
    let found = format!("{:?} in {:?}", library.libs, library.lib_paths);
    match fs::read_to_string(out.join("library")) {
        Ok(earlier) if earlier != found => {
            return println!("cargo::error=the MPI has changed from {earlier} to {found}. {CURE}");
        }
        _ => fs::write(out.join("library"), found).expect("cannot write to OUT_DIR"),
    }

    println!("cargo:rustc-env=BUILT_WITH_MPICC={}", library.mpicc.as_deref().unwrap_or("mpicc"));
    let mut build = cc::Build::new();
    if let Some(mpicc) = &library.mpicc {
        build.compiler(mpicc);
    }
    build.includes(&library.include_paths).warnings_into_errors(true).file("src/constants.c");
    build.compile("constants");

    // It may also have been built for another MPI before this crate first was. Its bindings then differ from `mpi.h`.
    let expanded = build.define("SHOW_MARKS", None).flag("-P").expand();
    let expanded = String::from_utf8_lossy(&expanded);
    let (_, marks) = expanded.rsplit_once("MARKS_ARE").expect("constants.c ends with them");
    let check = format!("assert!({marks}, \"mpi-sys was built for another MPI. {CURE}\")");
    fs::write(out.join("same_mpi.rs"), check).expect("cannot write to OUT_DIR");
}

const CURE: &str = "Run `cargo clean`, or give each MPI its own CARGO_TARGET_DIR.";
