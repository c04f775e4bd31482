//! Lets the MPI library find the program's own copy of the C interface, as any such program must.

fn main() {
    println!("cargo::rustc-link-arg=-Wl,--export-dynamic-symbol=ABT_*,--export-dynamic-symbol=roving_*");
}
