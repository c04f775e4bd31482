//! `ROVING_REPORT_DIR` and `ROVING_STALL_ACTION`, in a process with no MPI.

use std::path::Path;
use std::{fs, thread};

use roving::sync::Event;
use roving::{ErrorKind, Runtime, Settings};
use serde_json::Value;

use super::{AWKWARD, Stderr, folder, named};
use crate::support::*;

fn start(folder: &Path, timeout: &str) -> Runtime {
    let builder = Runtime::builder().workers(1).set("ROVING_REPORT_DIR", folder.display());
    builder.set("ROVING_STALL_TIMEOUT", timeout).start().unwrap()
}

/// Blocks the OS thread until the rank has written that. The scenario's deadline bounds it.
fn await_state(folder: &Path, rank: u32, state: &str) -> Value {
    loop {
        let written = fs::read(folder.join(format!("rank-{rank}.json")));
        match written.map(|bytes| serde_json::from_slice::<Value>(&bytes).unwrap()) {
            Ok(report) if report["state"] == state => return report,
            _ => thread::sleep(5 * MILLISECOND),
        }
    }
}

#[test]
fn the_report_follows_a_stall_its_end_and_the_exit() {
    static GO: Event = Event::new();

    let scenario = || {
        let (_stderr, folder) = (Stderr::capture(), folder());
        let _runtime = start(&folder, "0.1");
        let stuck = named(AWKWARD, || GO.wait());
        let report = thread::scope(|threads| {
            let report = threads.spawn(|| (await_state(&folder, 0, "stalled"), GO.set()).0);
            stuck.join().unwrap();
            report.join().unwrap()
        });
        let wait = report["waits"].as_array().unwrap().iter().find(|wait| wait["call"] == "event").unwrap();
        assert_eq!(wait["who"], format!("ULT {AWKWARD:?}"));
        assert_mentions(wait["at"].as_str().unwrap(), &["reports.rs"]);
        assert_mentions(report["text"].as_str().unwrap(), &["no wait has ended", "dump of 2 ULTs"]);
        assert_eq!(await_state(&folder, 0, "running")["findings"], Value::Array(Vec::new()));
    };
    observed(DEFAULTS, scenario, |ended| {
        ended.assert_completed();
        assert_mentions(fs::read_to_string(folder().join("rank-0.json")).unwrap(), &[r#""state":"exited""#]);
    });
}

#[test]
fn a_rank_that_is_not_stalled_writes_when_another_asks() {
    isolated(&["PMI_RANK=3 PMI_SIZE=4"], || {
        let folder = folder();
        let _runtime = start(&folder, "0.1");
        assert!(!folder.join("rank-3.json").exists(), "the report of an earlier job is left");
        fs::write(folder.join(".stalled"), format!("{:?}", std::time::SystemTime::now())).unwrap();
        assert_eq!(await_state(&folder, 3, "running")["ranks"], 4);
    });
}

#[test]
fn abort_ends_a_process_that_has_stalled() {
    let scenario = || {
        let _runtime = Runtime::new().unwrap();
        Event::new().wait();
    };
    observed(&["ROVING_STALL_TIMEOUT=0.1 ROVING_STALL_ACTION=Abort"], scenario, |ended| {
        ended.assert_exited(70, &["no wait has ended", "ending the job with status 70"]);
    });
}

#[test]
fn reports_imply_a_timeout_and_abort_needs_one() {
    isolated(DEFAULTS, || {
        let timeout = |pairs: &[_]| Settings::with_overrides(pairs.iter().copied()).map(|it| it.stall_timeout.value);
        assert_eq!(timeout(&[("ROVING_REPORT_DIR", "x")]).unwrap(), Some(60_000 * MILLISECOND));
        assert_eq!(timeout(&[("ROVING_REPORT_DIR", "x"), ("ROVING_STALL_TIMEOUT", "off")]).unwrap(), None);
        let error = timeout(&[("ROVING_REPORT_DIR", "x"), ("ROVING_STALL_ACTION", "abort")]).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::BadSetting);
        assert_mentions(error.to_string(), &["needs ROVING_STALL_TIMEOUT"]);
    });
}
