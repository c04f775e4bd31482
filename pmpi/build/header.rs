//! What `mpi.h` declares.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use build_probe_mpi::Library;

/// The preprocessed header.
pub struct Header(String);

/// One parameter of a C function.
pub struct Parameter {
    pub name: String,
    /// The type, less `const` and whatever makes it a pointer.
    pub base: String,
    pub is_pointer: bool,
}

impl Header {
    pub fn read(library: &Library, scratch: &Path) -> Self {
        let source = scratch.join("header.c");
        fs::write(&source, "#include <mpi.h>\n").expect("cannot write to the build folder");
        let mut build = cc::Build::new();
        if let Some(mpicc) = &library.mpicc {
            build.compiler(mpicc);
        }
        let text = build.cargo_metadata(false).includes(&library.include_paths).flag("-P").file(source).expand();
        Self(String::from_utf8_lossy(&text).split_whitespace().collect::<Vec<_>>().join(" ").replace(" (", "("))
    }

    /// Every function that returns a code, less `MPI_`.
    pub fn functions(&self) -> BTreeSet<&str> {
        let name = |rest| str::split_once(rest, '(').map(|(name, _)| name).filter(|name| !name.contains(' '));
        self.0.split(" int MPI_").skip(1).filter_map(name).collect()
    }

    /// The parameters of `MPI_{name}`, if there is such a function.
    pub fn parameters(&self, name: &str) -> Option<Vec<Parameter>> {
        let (_, rest) = self.0.split_once(&format!("int MPI_{name}("))?;
        Some(rest.split_once(')')?.0.split(',').filter(|text| *text != "void").enumerate().map(parse).collect())
    }
}

fn parse((place, text): (usize, &str)) -> Parameter {
    let mut words = text.split([' ', '*', '[', ']']).filter(|word| !["", "const"].contains(word));
    let base = words.next().expect("a parameter has a type").to_owned();
    let name = words.next().map_or(format!("argument_{place}"), str::to_owned);
    Parameter { name, base, is_pointer: text.contains(['*', '[']) }
}
