//! The `roving` command.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::process::{Command, Output};

use serde_json::{Value, json};

use crate::support::*;

fn info() -> Command {
    let mut command = without_settings(env!("CARGO_BIN_EXE_roving"));
    command.arg("info");
    command
}

fn stderr(output: &Output) -> String {
    String::from_utf8_lossy(&output.stderr).into_owned()
}

#[test]
fn json_has_sizes_in_bytes_levels_by_name_and_every_components_fate() {
    let settings = [
        ("ROVING_STACK_SIZE", " 64 kB "),
        ("ROVING_THREAD_LEVEL", "MPI_THREAD_Funneled"),
        ("ROVING_OFFLOAD_IDLE", "500ms"),
        ("ROVING_THREADS", "PThread = 60"),
    ];
    let output = info().arg("--json").envs(settings).output().unwrap();
    assert_eq!((output.status.code(), &*stderr(&output)), (Some(0), ""));
    let shown: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!(
        settings.map(|(name, _)| shown["settings"][name]["value"].clone()),
        [json!(65536), json!("funneled"), json!(0.5), json!("pthread=60")]
    );
    assert_eq!(shown["settings"]["ROVING_STACK_SIZE"]["source"], "environment");
    assert_eq!(shown["settings"]["ROVING_WORKERS"]["source"], "default");
    let threads = &shown["components"]["ROVING_THREADS"];
    assert_eq!(threads["chosen"], "pthread");
    assert_eq!(
        threads["candidates"][1],
        json!({ "name": "ult", "priority": 50, "chosen": false, "reason": "outranked by pthread" })
    );
}

#[test]
fn the_table_shows_sources_priorities_and_reasons() {
    let output = info().env("ROVING_GUARD", "^madvise").output().unwrap();
    let words = String::from_utf8(output.stdout).unwrap().split_whitespace().collect::<Vec<_>>().join(" ");
    let lines =
        ["ROVING_STACK_SIZE 256 KiB default", "^madvise environment", "madvise 50 excluded", "mprotect 10 chosen"];
    assert_mentions(words, &lines);
}

#[test]
fn a_bad_setting_goes_to_standard_error_with_a_failure() {
    let cases: [(&str, &[u8], &str); 5] = [
        ("ROVING_WORKERS", b"lots", "whole number"),
        ("ROVING_STACK_SIZE", b"64\xff", "64KiB"),
        ("ROVING_THREADS", b"fibers", "pthread, ult"),
        ("ROVING_THREADS", b"4", "ROVING_WORKERS"),
        ("ROVING_GUARD", b"^madvise,mprotect", "excluded"),
    ];
    for (name, value, hint) in cases {
        let output = info().arg("--json").env(name, OsStr::from_bytes(value)).output().unwrap();
        assert_eq!((output.status.code(), output.stdout.len()), (Some(1), 0));
        assert_mentions(stderr(&output), &[name, hint]);
    }
}

#[test]
fn a_misspelt_variable_draws_the_nearest_name() {
    let cases = [
        ("ROVING_STACKSIZE", "ROVING_STACK_SIZE"),
        ("ROVING_STACK", "ROVING_STACK_SIZE"),
        ("ROVING_NUM_WORKERS", "ROVING_WORKERS"),
        ("ROVING_NUM_THREADS", "ROVING_WORKERS"),
        ("ROVING_NTHREADS", "ROVING_WORKERS"),
        ("ROVING_THREAD", "ROVING_THREADS"),
        ("ROVING_LEVEL", "ROVING_THREAD_LEVEL"),
        ("ROVING_GAURD", "ROVING_GUARD"),
        ("roving_workers", "ROVING_WORKERS"),
    ];
    let output = info().envs(cases.map(|(typed, _)| (typed, "1"))).output().unwrap();
    assert!(output.status.success());
    for (typed, meant) in cases {
        assert_mentions(stderr(&output), &[&format!("{typed} is not a setting; the nearest is {meant}\n")]);
    }
}
