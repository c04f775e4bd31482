//! Leaves Roving's insides out of a backtrace. Of each run of its frames only the outermost stays: the program's call.

use std::path::Path;

use super::symbols::Frame;

/// Our crates, by the folder that each has in a checkout. Unpacked from a registry, it is `roving-FOLDER-VERSION`.
const CRATES: [&str; 6] = ["pthread", "sync", "ult", "abt", "mpi", "pmpi"];

/// The parts of `std` and corosensei that only pass a call along.
const RELAYS: [&str; 7] = [
    "/library/core/src/ops/function.rs",
    "/library/core/src/panic/",
    "/library/std/src/panic",
    "/library/std/src/rt.rs",
    "/library/std/src/sys/backtrace.rs",
    "__rust_try",
    "stack_init_trampoline",
];

#[derive(Clone, Copy, PartialEq)]
enum Author {
    Roving,
    Std,
    Program,
}

/// An inlined function may have only its short name, and code without debug information has no file.
fn author(frame: &Frame) -> Author {
    let (path, _) = frame.name.trim_start_matches('<').split_once("::").unwrap_or_default();
    let has_our_name = ["roving", "abt", "corosensei"].contains(&path)
        || path.strip_prefix("roving_").is_some_and(|name| CRATES.contains(&name));
    let file = frame.place.as_ref().map_or("", |(file, _)| file);
    if has_our_name || is_our_source(file) {
        Author::Roving
    } else if file.starts_with("/rustc/") || ["core", "alloc", "std"].contains(&path) {
        Author::Std
    } else {
        Author::Program
    }
}

fn is_our_source(file: &str) -> bool {
    let in_tree = Path::new(file).strip_prefix(env!("CARGO_MANIFEST_DIR")).ok();
    let is_in = |folder: &str| in_tree.is_some_and(|file| file.starts_with(Path::new(folder).join("src")));
    let is_unpacked = |name| file.contains(&format!("/roving-{name}-{}/", env!("CARGO_PKG_VERSION")));
    is_in("")
        || CRATES.iter().any(|name| is_in(name) || is_unpacked(name))
        || ["/build/roving-pmpi-", "/corosensei-"].iter().any(|part| file.contains(part))
}

/// The frames worth showing, of `frames` from the innermost on.
pub(super) fn prune(frames: Vec<Frame>) -> Vec<Frame> {
    let is_relay = |frame: &Frame| RELAYS.iter().any(|part| frame.to_string().contains(part));
    // Where the run of our frames began that the program's next frame will end.
    let (mut kept, mut run, mut has_program) = (Vec::new(), None, false);
    for frame in frames.into_iter().filter(|frame| !is_relay(frame)) {
        match author(&frame) {
            Author::Roving => kept.truncate(*run.get_or_insert(kept.len())),
            Author::Std => {}
            Author::Program => (run, has_program) = (None, true),
        }
        kept.push(frame);
    }
    // A run that nothing of the program's called is only how the ULT started.
    kept.truncate(run.filter(|_| has_program).unwrap_or(kept.len()));
    kept
}

/// The program's innermost frame that has called Roving. What Roving has called in turn, such as MPI, comes before that.
pub(super) fn caller(frames: &[Frame]) -> Option<&Frame> {
    frames.iter().skip_while(|frame| author(frame) != Author::Roving).find(|frame| author(frame) == Author::Program)
}
