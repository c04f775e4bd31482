//! The clock that traces share, and `roving merge`.

use std::path::PathBuf;
use std::time::SystemTime;
use std::{env, fs};

use serde_json::{Value, json};

use super::{AWKWARD, named};
use crate::support::*;

/// The start of some UTC day, and a day's microseconds.
const MONDAY: u64 = 1_767_571_200;
const DAY: f64 = 86_400e6;

/// The calling test's own, in which the command runs.
struct Folder(PathBuf);

impl Folder {
    fn new() -> Self {
        Self(super::empty_folder())
    }

    fn write(&self, name: &str, text: impl ToString) {
        fs::write(self.0.join(name), text.to_string()).unwrap();
    }

    fn read(&self, name: &str) -> Value {
        serde_json::from_slice(&fs::read(self.0.join(name)).unwrap()).unwrap()
    }

    /// What the command says, as an error if it fails.
    fn merge(&self, arguments: &str) -> Result<String, String> {
        let mut command = without_settings(env!("CARGO_BIN_EXE_roving"));
        command.current_dir(&self.0).arg("merge").args(arguments.split(' '));
        let Ended { status, output } = run(command);
        assert!(matches!(status.code(), Some(0 | 1)), "{output}");
        if status.success() { Ok(output) } else { Err(output) }
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        fs::remove_dir_all(&self.0).unwrap();
    }
}

/// A trace of process 7, with a run of the ULT `name` at each of the times.
fn trace(name: &str, origin: Option<u64>, times: &[f64]) -> Value {
    let mut events = vec![json!({ "ph": "M", "pid": 7, "name": "process_name", "args": { "name": name } })];
    events.extend(times.iter().map(|ts| json!({ "ph": "X", "pid": 7, "tid": 1, "ts": ts, "dur": 1.5, "name": name })));
    let mut trace = json!({ "otherData": { "forgottenEvents": 2 }, "traceEvents": events });
    if let Some(origin) = origin {
        trace["otherData"]["originUnixSeconds"] = origin.into();
    }
    trace
}

fn events(trace: &Value) -> &[Value] {
    trace["traceEvents"].as_array().unwrap()
}

fn times(trace: &Value, name: &str) -> Vec<f64> {
    events(trace).iter().filter(|event| event["name"] == name).map(|event| event["ts"].as_f64().unwrap()).collect()
}

#[test]
fn an_event_in_a_later_process_has_a_later_time() {
    if let Ok(rank) = env::var("TRACED_RANK") {
        return in_runtime(DEFAULTS, || {
            // By each rank's own start, the first one's event would be the later.
            if rank == "0" {
                roving::sleep(50 * MILLISECOND);
            }
            named(&format!("of rank {rank}"), || ()).join().unwrap();
        });
    }
    let folder = Folder::new();
    let now = || SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs_f64();
    let start = now();
    for rank in ["0", "1"] {
        let mut command = this_test();
        command.env("ROVING_TRACE", folder.0.join("%r.json")).envs([("TRACED_RANK", rank), ("PMI_RANK", rank)]);
        run(command).assert_completed();
    }
    let during = start..now();

    assert_eq!(folder.merge("-o all.json 1.json 0.json").unwrap(), "");
    let all = folder.read("all.json");
    let [first, second] = ["of rank 0", "of rank 1"].map(|name| times(&all, name)[0]);
    assert!(first < second && second < 2.0 * DAY, "{first} {second}");
    let origin = all["otherData"]["originUnixSeconds"].as_f64().unwrap();
    assert!([first, second].iter().all(|time| during.contains(&(origin + time / 1e6))));
    assert_eq!(events(&all).len(), events(&folder.read("0.json")).len() + events(&folder.read("1.json")).len());
}

#[test]
fn ranks_that_start_on_either_side_of_midnight_are_aligned_to_the_nanosecond() {
    let folder = Folder::new();
    folder.write("late", trace("late", Some(MONDAY + 86_400), &[0.002]));
    folder.write("early", trace("early", Some(MONDAY), &[86_399_999_999.999, 86_400_000_000.003]));
    folder.merge("-o all late early").unwrap();
    let all = folder.read("all");
    assert_eq!(all["otherData"], json!({ "originUnixSeconds": MONDAY, "forgottenEvents": 4 }));
    assert_eq!(times(&all, "early"), [86_399_999_999.999, 86_400_000_000.003]);
    assert_eq!(times(&all, "late"), [86_400_000_000.002]);
}

#[test]
fn processes_with_the_same_id_stay_apart_even_in_a_second_merge() {
    let folder = Folder::new();
    for (file, name) in [("a", "a"), ("b", AWKWARD), ("c", "c")] {
        folder.write(file, format!("{:#}", trace(name, Some(MONDAY), &[1.0])));
    }
    folder.merge("-o ab a b").unwrap();
    folder.merge("-o all c ab").unwrap();
    let all = folder.read("all");
    assert_eq!(events(&all).iter().map(|event| &event["pid"]).collect::<Vec<_>>(), [7, 7, 8, 8, 9, 9]);
    assert_eq!(events(&all)[5], json!({ "ph": "X", "pid": 9, "tid": 1, "ts": 1.0, "dur": 1.5, "name": AWKWARD }));
}

#[test]
fn a_trace_with_no_origin_is_named_and_starts_with_the_others() {
    let folder = Folder::new();
    folder.write("old", trace("old", None, &[1.0, 4.0]));
    folder.write("new", trace("new", Some(MONDAY), &[5e9]));
    let said = folder.merge("-o all old new").unwrap();
    assert!(said.contains("\"old\" records no origin") && !said.contains("\"new\""), "{said}");
    assert_eq!(times(&folder.read("all"), "old"), [5e9, 5e9 + 3.0]);

    folder.merge("-o alone old").unwrap();
    let alone = folder.read("alone");
    assert_eq!((&alone["otherData"], times(&alone, "old")), (&json!({ "forgottenEvents": 2 }), vec![1.0, 4.0]));
}

#[test]
fn a_damaged_or_foreign_file_is_named_with_the_cause_and_nothing_is_written() {
    let folder = Folder::new();
    let good = trace("good", Some(MONDAY), &[1.0]).to_string();
    folder.write("good", &good);
    let cases = [
        ("", "empty"),
        (&good[..good.len() - 9], "cut short"),
        ("#!/bin/sh", "not a trace"),
        ("[]", "not a trace"),
        (r#"{"version":1}"#, "no traceEvents"),
        (r#"{"traceEvents":[],"otherData":7}"#, "not a trace of Roving's"),
        (&good.replace("\"ts\":1.0", "\"ts\":\"soon\""), "event 2 is damaged: it has no valid ts"),
        (&good.replace("\"pid\"", "\"pod\""), "event 1 is damaged: it has no valid pid"),
        (&good.replace(&MONDAY.to_string(), "-1"), "originUnixSeconds"),
    ];
    for (text, cause) in cases {
        folder.write("bad", text);
        assert_mentions(folder.merge("-o all good bad").unwrap_err(), &["\"bad\"", cause]);
    }
    assert_mentions(folder.merge("-o all good missing").unwrap_err(), &["\"missing\"", "No such file"]);
    assert_mentions(folder.merge("-o all good .").unwrap_err(), &["not a regular file"]);
    assert_mentions(folder.merge("-o all good ./good").unwrap_err(), &["the same file"]);
    assert!(!folder.0.join("all").exists());
}

#[test]
fn the_output_never_replaces_an_input_and_replaces_another_file_only_by_force() {
    let folder = Folder::new();
    let original = trace("a", Some(MONDAY), &[1.0]);
    folder.write("a", &original);
    folder.write("b", trace("b", Some(MONDAY), &[2.0]));
    std::os::unix::fs::symlink("a", folder.0.join("soft")).unwrap();
    fs::hard_link(folder.0.join("a"), folder.0.join("hard")).unwrap();
    for output in ["a", "./a", "soft", "hard"] {
        assert_mentions(folder.merge(&format!("-f -o {output} b a")).unwrap_err(), &["overwrite the input \"a\""]);
    }
    assert_mentions(folder.merge("-o a b").unwrap_err(), &["exists", "--force"]);
    assert_eq!(folder.read("a"), original);
    folder.merge("--force -o a b").unwrap();
    assert_eq!(times(&folder.read("a"), "b"), [2.0]);
    assert_mentions(folder.merge("-f -o /dev/full b").unwrap_err(), &["\"/dev/full\" is incomplete", "No space"]);
}

#[test]
fn traces_that_together_exceed_the_memory_are_merged() {
    const FILES: usize = 12;
    let folder = Folder::new();
    let text = trace(&"x".repeat(4000), Some(MONDAY), &[1.0; 999]).to_string();
    let names: Vec<_> = (0..FILES).map(|number| number.to_string()).collect();
    names.iter().for_each(|name| folder.write(name, &text));

    let mut shell = std::process::Command::new("/bin/sh");
    shell.current_dir(&folder.0).args(["-c", r#"ulimit -d 24000 && exec "$@""#, "sh"]);
    shell.args([env!("CARGO_BIN_EXE_roving"), "merge", "-o", "all"]).args(names);
    run(shell).assert_succeeded();
    assert_eq!(fs::read_to_string(folder.0.join("all")).unwrap().matches("\"pid\"").count(), FILES * 1000);
}
