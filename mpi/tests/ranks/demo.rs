//! The key-value store of `make demo`.

#[path = "../../examples/store/main.rs"]
#[expect(dead_code, reason = "its `main` is not run")]
mod store;

use crate::job::Job;
use crate::support::on_runtime_first;

fn words(line: &str) -> impl Iterator<Item = String> {
    line.split(' ').map(str::to_owned)
}

#[test]
fn every_form_of_the_store_matches_the_serial_run() {
    for (ranks, workers) in [(1, 1), (2, 2), (3, 1)] {
        on_runtime_first(Job::new(ranks).env("ROVING_WORKERS", workers), |mpi| {
            let load = store::parse(words("--clients 40 --lookups 3 --work 1")).unwrap();
            store::compare(&mpi.world(), load).unwrap();
        });
    }
}

#[test]
fn the_store_refuses_bad_arguments() {
    for (line, cause) in [
        ("--clients 0", "--clients takes a number from 1 to 32768, not \"0\""),
        ("--clients 32769", "--clients takes a number"),
        ("--work much", "--work takes a number"),
        ("--lookups", "--lookups takes a number"),
        ("100", "\"100\" is not an option"),
    ] {
        assert!(store::parse(words(line)).is_err_and(|error| error.contains(cause)), "{line}");
    }
}
