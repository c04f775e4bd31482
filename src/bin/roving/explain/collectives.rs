//! Compares the collectives that the members of each communicator have started.

use std::collections::BTreeMap;

use super::reports::{Job, Rank};
use super::words;

/// The most different calls that are spelt out.
const MAX_CALLS: usize = 3;

/// For each communicator on which they differ, the first difference that the reports reach back to.
pub fn differences(job: &Job) -> Vec<(Rank, String)> {
    // By communicator, the collective's number, and its call.
    let mut callers = BTreeMap::<&str, BTreeMap<u64, BTreeMap<&str, Vec<Rank>>>>::new();
    for report in job.reports.values() {
        for comm in &report.communicators {
            for (call, number) in comm.latest.iter().rev().zip((1..=comm.collectives).rev()) {
                callers
                    .entry(&comm.id)
                    .or_default()
                    .entry(number)
                    .or_default()
                    .entry(call)
                    .or_default()
                    .push(report.rank);
            }
        }
    }
    let first_difference = |(id, by_number): (&&str, &BTreeMap<u64, BTreeMap<&str, Vec<Rank>>>)| {
        let (number, by_call) = by_number.iter().find(|(_, by_call)| by_call.len() > 1)?;
        let mut calls = Vec::from_iter(by_call);
        calls.sort_by_key(|(_, ranks)| (ranks.len(), ranks[0]));
        let (odd_one, more) = (calls[0].1[0], if calls.len() > MAX_CALLS { "; ..." } else { "" });
        let calls = calls
            .iter()
            .take(MAX_CALLS)
            .map(|(call, ranks)| format!("{call} on {}", words::ranks(ranks.iter().copied())));
        let (name, calls) = (job.reports[&odd_one].name_of(id), Vec::from_iter(calls).join("; but "));
        Some((odd_one, format!("collective number {number} on {name} is {calls}{more}")))
    };
    callers.iter().filter_map(first_difference).collect()
}
