//! The manual against the product. Its Rust examples run as doctests.

use std::fs;
use std::path::Path;

use roving::Settings;

use crate::support::*;

const SETTINGS: &str = include_str!("../../docs/settings.md");

#[test]
fn the_manual_has_a_row_for_every_setting() {
    for row in Settings::from_env().unwrap().rows() {
        assert!(SETTINGS.contains(&format!("\n| `{}` |", row.name)), "docs/settings.md lacks {}", row.name);
    }
}

#[test]
fn the_manuals_console_example_prints_what_it_shows() {
    let (_, example) = SETTINGS.split_once("```console\n$ ").unwrap();
    let (line, shown) = example.split_once("```").unwrap().0.split_once('\n').unwrap();
    let mut shell = without_settings("/bin/sh");
    shell.args(["-c", line]).env("PATH", Path::new(env!("CARGO_BIN_EXE_roving")).parent().unwrap());
    assert_eq!(run(shell).output, shown);
}

#[test]
fn the_readme_lists_every_page_and_no_example_is_left_unrun() {
    let readme = include_str!("../../README.md");
    let doctests = concat!(
        include_str!("../../src/lib.rs"),
        include_str!("../../mpi/src/lib.rs"),
        include_str!("../../loom-tests/downstream/src/lib.rs")
    );
    for page in fs::read_dir("docs").unwrap().map(|entry| entry.unwrap().path()) {
        let (name, text) = (page.to_str().unwrap(), fs::read_to_string(&page).unwrap());
        assert!(!name.ends_with(".md") || readme.contains(&format!("({name})")), "README.md does not list {name}");
        // The interposer's tests run the C examples that need ranks.
        if text.contains("<mpi.h>") {
            continue;
        }
        assert!(!text.contains("```c\n") || name == "docs/c.md", "only the C guide's programs are run, not {name}'s");
        if text.contains("```rust") {
            assert!(
                doctests.contains(&format!("/{name}\")")) && !text.contains("no_run"),
                "nothing runs the examples of {name}"
            );
        }
    }
}
