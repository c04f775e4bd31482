//! `roving explain`, on generated reports. tests/hangs has those of real jobs.

use std::fs;
use std::path::PathBuf;

use serde_json::{Value, json};

use crate::support::*;

const RANKS: u32 = 1000;

struct Folder(PathBuf);

impl Folder {
    fn new() -> Self {
        Self(super::empty_folder())
    }

    /// With a report for each rank that `report` gives one.
    fn of_job(ranks: u32, report: impl Fn(u32) -> Option<Value>) -> Self {
        let folder = Self::new();
        for (rank, report) in (0..ranks).filter_map(|rank| Some((rank, report(rank)?))) {
            folder.put(&format!("rank-{rank}.json"), report.to_string());
        }
        folder
    }

    fn put(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::write(self.0.join(name), contents).unwrap();
    }

    fn explain(&self) -> Ended {
        let mut command = without_settings(env!("CARGO_BIN_EXE_roving"));
        command.arg("explain").arg(&self.0);
        run(command)
    }

    /// The lines of an explanation that has succeeded, and is readable.
    #[track_caller]
    fn lines(&self) -> Vec<String> {
        let ended = self.explain();
        ended.assert_succeeded();
        let lines = Vec::from_iter(ended.output.lines().map(str::to_owned));
        assert!(lines.len() <= 50 && lines.iter().all(|line| line.len() <= 300), "{}", ended.output);
        lines
    }
}

/// That of a rank which has started these collectives on the world.
fn report(rank: u32, ranks: u32, collectives: &[&str], waits: Value) -> Value {
    json!({
        "format": "roving-report", "version": 1, "rank": rank, "ranks": ranks, "time": 1e9, "state": "stalled",
        "findings": [], "waits": waits, "unmatched": [],
        "communicators": [{
            "id": "w", "name": "MPI_COMM_WORLD", "members": [[0, ranks - 1, 1]],
            "collectives": collectives.len(), "latest": collectives,
        }],
    })
}

fn wait(kind: &str, call: &str) -> Value {
    json!({"who": "ULT \"halo\"", "count": 1, "seconds": 30, "call": call, "for": call, "kind": kind, "comm": "w"})
}

fn receive(peer: Option<u32>, tag: u32) -> Value {
    with(with(wait("receive", "MPI_Recv"), "peer", json!(peer)), "tags", json!([[tag, tag, 1]]))
}

fn with(mut object: Value, field: &str, value: Value) -> Value {
    object[field] = value;
    object
}

fn ring(rank: u32, ranks: u32) -> Value {
    report(rank, ranks, &[], json!([receive(Some((rank + 1) % ranks), 5)]))
}

fn in_barrier(rank: u32) -> Value {
    report(rank, RANKS, &["MPI_Barrier"], json!([wait("collective", "MPI_Barrier")]))
}

#[test]
fn a_ring_of_a_thousand_ranks_is_one_cycle_and_one_group() {
    let lines = Folder::of_job(RANKS, |rank| Some(ring(rank, RANKS))).lines();
    assert_eq!(lines[0], "Cause: a cycle of waits across 1000 ranks: 0 -> 1 -> 2 -> 3 -> ... -> 999 -> 0");
    assert_eq!(lines[6], "ranks 0-999: stalled; on rank 0:");
    assert_eq!(lines.len(), 8);
}

#[test]
fn a_short_cycle_is_found_among_the_ranks_that_wait_for_it() {
    let lines = Folder::of_job(RANKS, |rank| match rank {
        400 | 700 => Some(report(rank, RANKS, &[], json!([receive(Some(1100 - rank), 5)]))),
        _ => Some(in_barrier(rank)),
    })
    .lines();
    assert_eq!(lines[0], "Cause: a cycle of waits across 2 ranks: 400 -> 700 -> 400");
    assert_eq!(lines[4], "ranks 400, 700: stalled; on rank 400:");
    assert_eq!(lines[6], "ranks 0-399, 401-699, 701-999: stalled; on rank 0:");
}

#[test]
fn the_rank_with_the_odd_collective_is_named_first() {
    let odd = |rank| report(rank, RANKS, &["MPI_Allreduce"], json!([wait("collective", "MPI_Allreduce")]));
    let lines = Folder::of_job(RANKS, |rank| Some(if rank == 617 { odd(rank) } else { in_barrier(rank) })).lines();
    assert_mentions(
        &lines[0],
        &["different orders", "is MPI_Allreduce on rank 617; but MPI_Barrier on ranks 0-616, 618-999"],
    );
}

#[test]
fn a_dead_rank_comes_before_the_near_misses_that_it_causes() {
    let lines = Folder::of_job(RANKS, |rank| {
        let message = json!({"comm": "w", "peer": 0, "tag": 5});
        let miss =
            json!({"differs_in": "peer", "receives": 1, "wait": ring(rank, RANKS)["waits"][0], "message": message});
        (rank != 500).then(|| with(ring(rank, RANKS), "near_misses", json!([miss])))
    })
    .lines();
    assert_mentions(&lines[0], &["Cause: a rank wrote nothing: rank 500 wrote no report, and rank 499"]);
    assert_mentions(&lines[1], &["Perhaps as a result: a mismatched peer", "(likewise on ranks 1-499, 501-999)"]);
}

#[test]
fn a_chain_of_waits_leads_to_the_rank_that_computes() {
    let busy = |rank| with(report(rank, RANKS, &[], json!([])), "state", json!("running"));
    let lines = Folder::of_job(RANKS, |rank| Some(if rank == 123 { busy(rank) } else { ring(rank, RANKS) })).lines();
    assert_mentions(&lines[0], &["Cause: a rank is late: rank 123 is computing", "rank 122"]);
}

#[test]
fn a_receive_from_any_rank_is_blamed_on_nobody_until_the_others_have_ended() {
    let listener = |rank| report(rank, 3, &[], json!([receive(None, 5)]));
    assert_mentions(&Folder::of_job(3, |rank| Some(listener(rank))).lines()[0], &["No cause was found"]);
    let ended = |rank| with(report(rank, 3, &[], json!([])), "state", json!("finalized"));
    let lines = Folder::of_job(3, |rank| Some(if rank == 0 { listener(rank) } else { ended(rank) })).lines();
    assert_mentions(&lines[0], &["Cause: a rank has ended: ranks 1-2 reached MPI_Finalize", "tag 5 from any rank"]);
}

#[test]
fn listeners_make_no_cycle_through_a_rank_that_computes() {
    let lines = Folder::of_job(2, |rank| match rank {
        0 => Some(report(0, 2, &[], json!([receive(None, 1), receive(Some(1), 5)]))),
        _ => Some(with(report(1, 2, &[], json!([receive(None, 1)])), "runnable", json!(1))),
    })
    .lines();
    assert_mentions(&lines[0], &["Cause: a rank is late: rank 1 is computing"]);
}

#[test]
fn a_rank_whose_report_is_from_an_earlier_stall_has_written_nothing() {
    let old = |rank| with(ring(rank, 3), "time", json!(1e9 - 3600.0));
    let lines = Folder::of_job(3, |rank| Some(if rank == 1 { old(rank) } else { ring(rank, 3) })).lines();
    assert_mentions(&lines[0], &["Cause: a rank wrote nothing: rank 1"]);
    assert_mentions(lines.last().unwrap(), &["rank-1.json", "long before the latest stall"]);
}

#[test]
fn a_thousand_unlike_ranks_stay_readable() {
    let lines = Folder::of_job(RANKS, |rank| {
        let waits =
            (0..9).map(|line| with(receive(Some(rank ^ 1), line), "at", json!(format!("f at a.c:{rank}{line}"))));
        (rank % 7 != 3).then(|| report(rank, RANKS, &[], waits.collect()))
    })
    .lines();
    assert_mentions(&lines[0], &["ranks 3, 10, 17, 24, 31, 38, ... (143 in all) wrote no report"]);
    assert_mentions(lines.last().unwrap(), &["more kinds of wait"]);
}

#[test]
fn damaged_and_foreign_files_are_named_and_skipped() {
    let (folder, good) = (Folder::of_job(2, |rank| Some(ring(rank, 2))), ring(0, 2));
    let changed = |field, value| with(good.clone(), field, value).to_string().into_bytes();
    let strays: [(&str, &[u8], &str); 10] = [
        ("cut.json", &good.to_string().into_bytes()[..99], "not whole JSON"),
        ("empty.json", b"", "not whole JSON"),
        ("core", b"\x7fELF\xff\xfe", "not whole JSON"),
        ("deep.json", &[b'['; 100_000], "not whole JSON"),
        ("trace.json", br#"{"traceEvents": []}"#, "not a report"),
        ("later.json", &changed("version", json!(2)), "version 2, which needs a later Roving"),
        ("state.json", &changed("state", json!(7)), "damaged"),
        ("rank.json", &changed("rank", json!(2)), "names rank 2"),
        ("copy.json", &changed("time", json!(1e9 - 1.0)), "a later report from rank 0"),
        ("old.json", &with(ring(7, 8), "time", json!(5)).to_string().into_bytes(), "an earlier job"),
    ];
    for (name, contents, _) in strays {
        folder.put(name, contents);
    }
    let lines = folder.lines();
    assert_mentions(&lines[0], &["Cause: a cycle of waits across 2 ranks"]);
    for (name, _, cause) in strays {
        assert_mentions(
            lines.iter().find(|line| line.contains(&format!("/{name}: "))).expect(name),
            &["skipped", cause],
        );
    }
}

#[test]
fn a_directory_with_no_report_is_an_error_that_names_the_cure() {
    let folder = Folder::new();
    let ended = folder.explain();
    ended.assert_exited(1, &["holds no report: start the job with"]);
    fs::remove_dir(&folder.0).unwrap();
    folder.explain().assert_exited(1, &["cannot read"]);
}

#[test]
fn names_stay_text_and_what_is_not_known_is_ignored() {
    let unruly = with(wait("telepathy", "MPI_Wish"), "who", json!("ULT a\nCause: \u{1b}[2J"));
    let folder = Folder::of_job(1, |_| Some(with(report(0, 1, &[], json!([unruly])), "weather", json!("fine"))));
    assert_eq!(folder.lines()[3], r"    ULT a\nCause: \u{1b}[2J waits for MPI_Wish, for 30.0 s");
}

/// These files are as version 1 was first written. They must never be changed.
#[test]
fn reports_of_the_first_version_are_still_read() {
    let lines = Folder("tests/api/diagnosis/reports-v1".into()).lines();
    assert_mentions(&lines[0], &["Cause: a mismatched tag: rank 1, ULT \"listener\", waits for tag 8 from rank 0"]);
    assert!(lines.iter().all(|line| !line.contains("skipped")), "{lines:?}");
}
