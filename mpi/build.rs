//! Compiles the constants that `mpi-sys` lacks, against the MPI that it found.

fn main() {
    // Like `mpi-sys`, this ignores a change of `MPICC`, so that the two never disagree about the MPI.
    println!("cargo:rerun-if-changed=src/constants.c");
    let library = build_probe_mpi::probe().expect("no MPI found: run `make setup`, or set MPICC to its C compiler");
    println!("cargo:rustc-env=BUILT_WITH_MPICC={}", library.mpicc.as_deref().unwrap_or("mpicc"));
    let mut build = cc::Build::new();
    if let Some(mpicc) = &library.mpicc {
        build.compiler(mpicc);
    }
    build.includes(&library.include_paths).warnings_into_errors(true).file("src/constants.c").compile("constants");
}
