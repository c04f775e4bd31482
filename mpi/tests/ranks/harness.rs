//! `roving_mpi::testing`, as a user's `cargo test` sees it: this program runs the ignored tests of `sample` in a child.

use std::env;
use std::process::Command;

/// Whether the child passed, and all that it printed.
fn run_samples(filter: &str, deadline: &str) -> (bool, String) {
    let output = Command::new("../scripts/without-mpirun")
        .arg(env::current_exe().unwrap())
        .args(["--ignored", "--test-threads=4", filter])
        .envs([("MPICC", env!("BUILT_WITH_MPICC")), ("TEST_DEADLINE", deadline), ("ROVING_WORKERS", "1")])
        .output()
        .unwrap();
    (output.status.success(), String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned())
}

#[test]
fn tests_share_one_mpi_beside_tests_on_several_ranks() {
    let (passed, printed) = run_samples("sample::good", "120");
    assert!(passed && printed.contains("4 passed"), "{printed}");
}

#[test]
fn no_failed_assertion_loses_its_message_or_fails_another_test() {
    let (passed, printed) = run_samples("sample::bad", "120");
    assert!(!passed && printed.contains("1 passed; 4 failed"), "{printed}");
    for place in ["the body", "a shared ULT", "rank 1", "a ULT of rank 1"] {
        assert!(printed.contains(&format!("planted in {place}")), "{place}: {printed}");
    }
}

#[test]
fn a_job_that_hangs_fails_and_shows_its_waits() {
    let (passed, printed) = run_samples("sample::hangs", "3");
    assert!(!passed && printed.contains("TEST_DEADLINE of 3s") && printed.contains("tag 41"), "{printed}");
}

mod sample {
    use roving_mpi::testing::{on_one_rank, on_ranks};
    use roving_mpi::{Any, Mpi};

    fn echo(mpi: &Mpi, word: i32) {
        for _ in 0..200 {
            let (request, mut got) = (mpi.world().isend(word, 0, 0).unwrap(), 0);
            roving::yield_now();
            mpi.world().recv(&mut got, Any, Any).and_then(|_| request.wait()).unwrap();
            assert_eq!(got, word);
        }
    }

    macro_rules! samples {
        ($($(#[$more:meta])* $name:ident $body:block)*) => {$(
            #[test]
            #[ignore = "another test runs it"]
            $(#[$more])*
            fn $name() $body
        )*};
    }

    samples! {
        good_first { on_one_rank(|mpi| echo(mpi, 1)) }
        good_second { on_one_rank(|mpi| echo(mpi, 2)) }
        #[should_panic = "expected"]
        good_panic { on_one_rank(|_| panic!("expected")) }
        good_jobs {
            for ranks in [2, 3] {
                on_ranks(ranks, |mpi| assert_eq!(mpi.world().size() as usize, ranks));
            }
        }

        bad_company { on_one_rank(|mpi| echo(mpi, 3)) }
        bad_in_body { on_one_rank(|_| panic!("planted in the body")) }
        bad_in_ult { on_one_rank(|_| roving::scope(|scope| drop(scope.spawn(|| panic!("planted in a shared ULT"))))) }
        bad_on_rank {
            on_ranks(2, |mpi| {
                assert!(mpi.world().rank() == 0, "planted in rank 1");
                mpi.world().barrier().unwrap();
            })
        }
        bad_on_ult {
            on_ranks(2, |mpi| {
                let rank = mpi.world().rank();
                roving::spawn(move || assert!(rank == 0, "planted in a ULT of rank 1")).join().unwrap();
                mpi.world().barrier().unwrap();
            })
        }

        hangs { on_ranks(2, |mpi| drop(mpi.world().recv(&mut 0, Any, 41))) }
    }
}
