//! Runs a test's body on several ranks, by launching this same test under `scripts/mpirun`.

use std::process::{Command, Output};
use std::sync::Mutex;
use std::{env, thread};

use roving_mpi::Mpi;

use crate::meeting;

/// Set in the ranks, to the index of their job among those of the test.
const RANK_OF: &str = "TEST_RANK_OF_JOB";
/// Unless `DEADLINE` is set.
const DEADLINE_SECONDS: &str = "120";
/// The status of a job that its deadline ended.
const TIMED_OUT: i32 = 124;
/// Each rank prints this once its body has returned, so that a job in which no test ran cannot pass.
const FINISHED: &str = "the rank has finished";

/// Runs `body` on each of so many ranks, with MPI initialised.
pub fn on_ranks(ranks: usize, body: impl FnOnce(&Mpi)) {
    Job::new(ranks).run(body);
}

/// A launch of the current test. A test may make several, one after another.
pub struct Job {
    ranks: usize,
    variables: Vec<(&'static str, String)>,
}

impl Job {
    pub fn new(ranks: usize) -> Self {
        Self { ranks, variables: vec![("ROVING_WORKERS", "1".to_owned())] }
    }

    pub fn env(mut self, name: &'static str, value: impl ToString) -> Self {
        self.variables.push((name, value.to_string()));
        self
    }

    /// Runs `body` on each rank, with MPI initialised.
    pub fn run(self, body: impl FnOnce(&Mpi)) {
        self.run_bare(|| body(&Mpi::init().unwrap()));
    }

    /// Runs `body` on each rank, and leaves it to initialise MPI.
    pub fn run_bare(self, body: impl FnOnce()) {
        let ranks = self.ranks;
        if let Some(output) = self.launch(body) {
            let printed = [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
            let finished = printed[0].matches(FINISHED).count();
            assert!(output.status.success() && finished == ranks, "{}\n{}", output.status, printed.concat());
        }
    }

    /// Runs `body` on each rank. The job must succeed, with these words on standard error.
    pub fn says(self, words: &[&str], body: impl FnOnce()) {
        if let Some(Output { status, stderr, .. }) = self.launch(body) {
            let printed = String::from_utf8_lossy(&stderr);
            assert!(status.success() && words.iter().all(|word| printed.contains(word)), "{status}\n{printed}");
        }
    }

    /// Runs `body` on each rank. The job must fail before its deadline, with these words on standard error.
    pub fn fails_with(self, words: &[&str], body: impl FnOnce()) {
        if let Some(Output { status, stderr, .. }) = self.launch(body) {
            let printed = String::from_utf8_lossy(&stderr);
            let has_failed = !matches!(status.code(), Some(0 | TIMED_OUT));
            assert!(has_failed && words.iter().all(|word| printed.contains(word)), "{status}\n{printed}");
        }
    }

    /// In the test itself, launches the job and gives its output. In a rank of that job, runs `body` and exits.
    fn launch(self, body: impl FnOnce()) -> Option<Output> {
        thread_local!(static JOBS: std::cell::Cell<usize> = const { std::cell::Cell::new(0) });
        /// Ranks spin, so jobs side by side on few cores would only slow each other down.
        static TURN: Mutex<()> = Mutex::new(());

        let job = JOBS.replace(JOBS.get() + 1).to_string();
        if let Ok(ours) = env::var(RANK_OF) {
            if ours == job {
                body();
                println!("{FINISHED}");
                std::process::exit(0);
            }
            return None;
        }
        let test = thread::current().name().expect("a test's thread has its name").to_owned();
        let _turn = TURN.lock();
        let is_over_tcp = self.variables.contains(&("TRANSPORT", "tcp".to_owned()));
        let place = is_over_tcp.then(meeting::Place::new);
        let output = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../scripts/mpirun"))
            .arg(self.ranks.to_string())
            .arg(env::current_exe().unwrap())
            .args(["--exact", &test, "--nocapture"])
            .envs([("MPICC", env!("BUILT_WITH_MPICC")), (RANK_OF, &job)])
            .env("DEADLINE", env::var("DEADLINE").as_deref().unwrap_or(DEADLINE_SECONDS))
            .envs(place.iter().map(|place| (meeting::VARIABLE, &place.0)))
            .envs(self.variables)
            .output();
        Some(output.expect("cannot run scripts/mpirun"))
    }
}
