//! Writes the wrappers that calls.txt lists, with the signatures in this MPI's `mpi.h`.

mod header;
mod wrapper;

use std::path::PathBuf;
use std::{env, fs};

use header::Header;
use wrapper::Wrapper;

fn main() {
    // Like `mpi-sys`, this ignores a change of `MPICC`, so that the two never disagree about the MPI.
    println!("cargo::rerun-if-changed=calls.txt");
    println!("cargo::rerun-if-changed=exports.txt");
    println!("cargo::rustc-link-arg=-Wl,-soname,libroving_pmpi.so");
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets it"));
    let library = build_probe_mpi::probe().expect("no MPI found: run `make setup`, or set MPICC to its C compiler");
    // A script or a debugger that gets the interposer preloaded has no other way to find the MPI.
    library.lib_paths.iter().for_each(|folder| println!("cargo::rustc-link-arg=-Wl,-rpath,{}", folder.display()));
    let header = Header::read(&library, &out);

    println!("cargo::rustc-check-cfg=cfg(has_sessions)");
    if header.parameters("Session_init").is_some() {
        println!("cargo::rustc-cfg=has_sessions");
    }

    let table = include_str!("../calls.txt").lines().filter(|line| !line.starts_with('#'));
    let (mut method, mut code) = ("", String::new());
    for word in table.flat_map(str::split_whitespace) {
        if word.starts_with('[') {
            method = word.trim_matches(['[', ']']);
            continue;
        }
        let (base, twin) = word.split_once('/').unwrap_or((word, ""));
        for form in ["", "_c"] {
            let name = format!("{base}{form}");
            let twin = Some(format!("{twin}{form}")).filter(|twin| header.parameters(twin).is_some());
            if let Some(parameters) = header.parameters(&name) {
                code += &Wrapper { base, name, twin, parameters }.write(method);
            }
        }
    }
    for name in header.functions().into_iter().filter(|name| is_local(name)) {
        let count = header.parameters(name).map_or(0, |parameters| parameters.len());
        let words = String::from_iter((0..count).map(|place| format!("a{place} ")));
        code += &format!("local_entry!(MPI_{name}({words}));\nlocal_entry!(PMPI_{name}({words}));\n");
    }
    fs::write(out.join("wrappers.rs"), code).expect("cannot write the wrappers");
}

/// Whether a call that has no method can raise an error.
fn is_local(name: &str) -> bool {
    let has_method = include_str!("../exports.txt").lines().any(|line| line.strip_prefix("MPI_") == Some(name));
    let is_quiet = name.starts_with("T_") || name.ends_with("_c2f") || name.ends_with("_toint") || name == "Pcontrol";
    !has_method && !is_quiet && !name.ends_with("_FN")
}
