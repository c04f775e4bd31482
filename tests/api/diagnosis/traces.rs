//! What a trace holds.

use std::path::PathBuf;

use roving::Runtime;
use roving::sync::Event;
use serde_json::Value;

use super::{AWKWARD, named};
use crate::support::*;

fn folder() -> PathBuf {
    let folder = PathBuf::from(env!("CARGO_TARGET_TMPDIR")).join(format!("trace-{}", std::process::id()));
    std::fs::create_dir_all(&folder).unwrap();
    folder
}

fn traced(pattern: &str, file: &str, program: impl FnOnce()) -> Value {
    let runtime = Runtime::builder().workers(2).set("ROVING_TRACE", folder().join(pattern).display()).start().unwrap();
    program();
    drop(runtime);
    let text = std::fs::read_to_string(folder().join(file)).unwrap();
    std::fs::remove_dir_all(folder()).unwrap();
    serde_json::from_str(&text).unwrap()
}

#[test]
fn a_trace_shows_runs_on_workers_and_waits() {
    isolated(&["PMI_RANK=5"], || {
        let trace = traced("job.json", "job.5.json", || {
            static GO: Event = Event::new();
            named(AWKWARD, || GO.wait());
            let remote = roving::Builder::new().name("remote").spawn_on(1, || roving::sleep(20 * MILLISECOND));
            roving::yield_now();
            remote.unwrap().join().unwrap();
            GO.set();
        });
        let events = trace["traceEvents"].as_array().unwrap();
        let find = |phase: &str, name: &str| -> Vec<&Value> {
            events.iter().filter(|event| event["ph"] == phase && event["name"] == name).collect()
        };
        assert_eq!(find("M", "process_name")[0]["args"]["name"], "rank 5");
        let track = find("M", "thread_name").into_iter().find(|track| track["args"]["name"] == "worker 1").unwrap();
        // It runs once if its sleep is over before it has parked.
        let remote = find("X", "remote");
        assert!(matches!(remote.len(), 1 | 2) && remote.iter().all(|run| run["tid"] == track["tid"]));
        assert_eq!(find("X", AWKWARD).len(), 2);
        assert!(!find("X", "main").is_empty());
        let (begin, end) = (find("b", "event")[0], find("e", "event")[0]);
        assert_eq!((&begin["args"]["ult"], &begin["id2"]), (&AWKWARD.into(), &end["id2"]));
        assert!(begin["id2"]["local"].is_string());
        assert!(begin["args"]["ended"] == true && end["ts"].as_f64() > begin["ts"].as_f64());
    });
}

#[test]
fn a_long_trace_keeps_the_latest_events_in_bounded_memory() {
    isolated(DEFAULTS, || {
        let switch = |times| {
            let other = named("other", move || (0..times).for_each(|_| roving::yield_now()));
            while !other.is_finished() {
                roving::yield_now();
            }
        };
        let trace = traced("%r-long", "0-long", || {
            switch(150_000);
            let full = process::address_space();
            switch(150_000);
            assert!(process::address_space() < full + (4 << 20));
            named("last", || ());
        });
        assert!(trace["otherData"]["forgottenEvents"].as_u64() > Some(600_000));
        assert!(trace["traceEvents"].as_array().unwrap().iter().any(|event| event["name"] == "last"));
    });
}

#[test]
fn a_trace_that_cannot_be_written_is_refused_at_the_start() {
    isolated(DEFAULTS, || {
        let error = Runtime::builder().set("ROVING_TRACE", "/no/such/folder/trace").start().unwrap_err();
        assert_mentions(error, &["ROVING_TRACE", "/no/such/folder/trace", "No such file"]);
        drop(Runtime::new().unwrap());
    });
}
