//! Tests that call MPI, under plain `cargo test`.
//!
//! A process can initialise MPI only once, and the test harness runs many tests side by side in one process. So a test
//! either shares that MPI, on one rank, or is launched again as a job of its own.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::convert::Infallible;
use std::ffi::OsString;
use std::path::Path;
use std::process::Command;
use std::sync::{LazyLock, Mutex};
use std::time::Duration;
use std::{env, mem, thread};

use roving_pthread::{lock, spawn_service};

use crate::{Comm, Mpi, Result, abort, engine, library, raw};

/// Set in the ranks, to the number of their job among those of the test.
const JOB: &str = "TEST_JOB_OF_ROVING";
/// Each rank prints this once it has finalised, so that a job in which no test ran cannot pass.
const FINISHED: &str = "the test's rank has finished";
const DEFAULT_DEADLINE: Duration = Duration::from_secs(120);

/// As it was before this process initialised MPI, which adds variables that a launcher takes for its own.
static ENVIRONMENT: LazyLock<Vec<(OsString, OsString)>> = LazyLock::new(|| env::vars_os().collect());

/// Runs a test's body as a ULT on a single rank, with a runtime and an MPI that all tests share.
///
/// Each test has a world of its own, so tests cannot get each other's messages. The body's panic becomes the test's.
///
/// ```standalone_crate
/// // In a `#[test]`:
/// roving_mpi::testing::on_one_rank(|mpi| {
///     let mut got = 0;
///     mpi.world().sendrecv(&7, 0, 0, &mut got, 0, 0).unwrap();
///     assert_eq!(got, 7);
/// });
/// ```
#[track_caller]
pub fn on_one_rank<T: Send>(body: impl FnOnce(&Mpi) -> T + Send) -> T {
    LazyLock::force(&ENVIRONMENT);
    let own_world = || share().unwrap_or_else(|error| panic!("cannot start the MPI that tests share: {error}"));
    roving::testing::run(|| body(&own_world()))
}

/// The shared MPI, with a new world. Tests' ULTs are on worker 0, so that is its main thread.
fn share() -> Result<Mpi> {
    static FIRST: roving::sync::Mutex<Option<Result<Comm>>> = roving::sync::Mutex::new(None);

    extern "C" fn finalise() {
        // It must not wait for the worker on which a test has called `exit`.
        if !roving::is_ult() {
            engine::end_receives();
            // SAFETY: that is the main thread, and the `Mpi` was forgotten.
            let _ = roving::spawn_on(0, || unsafe { library::finalise(None) }).join();
        }
    }

    let start = || {
        mem::forget(Mpi::init()?);
        // SAFETY: the function may be called at any time, and the handle is valid until it has been.
        unsafe {
            libc::atexit(finalise);
            Comm::from_raw(raw::comm_self())
        }
    };
    // The lock also keeps the duplications apart.
    let mut first = FIRST.lock();
    first.get_or_insert_with(start).clone()?.duplicate().map(Mpi::lent)
}

/// Runs a test's body on so many ranks, as [`run`](crate::run) does. If a rank fails, so does the test, with the job's output.
///
/// It launches this same test again, so call it on the test's own thread. What the test does before the call, each
/// rank does too. Jobs run one at a time.
///
/// | Variable | Meaning | Default |
/// |---|---|---|
/// | `MPIRUN` | The launcher and its options. `-n RANKS PROGRAM` is added. | The `mpirun` beside the MPI's compiler |
/// | `TEST_DEADLINE` | Seconds after which each rank prints its ULTs and the job fails. 0 is never. | 120 |
#[track_caller]
pub fn on_ranks(ranks: usize, body: impl FnOnce(&Mpi)) {
    thread_local!(static JOBS: Cell<usize> = const { Cell::new(0) });

    assert!(ranks > 0, "a job needs at least one rank");
    let (job, deadline) = (JOBS.replace(JOBS.get() + 1).to_string(), deadline());
    match env::var(JOB) {
        Err(_) => launch(ranks, &job),
        Ok(ours) if ours == job => be_rank(deadline, body),
        Ok(_) => {}
    }
}

#[track_caller]
fn deadline() -> Duration {
    let Some(text) = env::var_os("TEST_DEADLINE") else { return DEFAULT_DEADLINE };
    match text.to_string_lossy().parse() {
        Ok(0) => Duration::MAX,
        Ok(seconds) => Duration::from_secs(seconds),
        Err(_) => panic!("TEST_DEADLINE is {text:?}, but must be a number of seconds"),
    }
}

fn be_rank(deadline: Duration, body: impl FnOnce(&Mpi)) -> ! {
    let watch = move || {
        thread::sleep(deadline);
        roving::diagnosis::print(&roving::diagnosis::dump());
        abort(124, format_args!("the test has met its TEST_DEADLINE of {deadline:?}"))
    };
    spawn_service("deadline", watch).unwrap_or_else(|error| abort(1, error));
    crate::run(|mpi| {
        body(mpi);
        Ok::<_, Infallible>(())
    });
    println!("{FINISHED}");
    std::process::exit(0)
}

#[track_caller]
fn launch(ranks: usize, job: &str) {
    /// Ranks spin, so jobs side by side would only slow each other down.
    static TURN: Mutex<()> = Mutex::new(());

    let test = thread::current().name().expect("`on_ranks` must be called on the test's own thread").to_owned();
    let (_turn, mut command) = (lock(&TURN), launcher());
    // Open MPI 4 and 5 would refuse more ranks than cores, and bind every small job to the same ones.
    command.env_clear().envs([
        ("OMPI_MCA_rmaps_base_oversubscribe", "1"),
        ("OMPI_MCA_hwloc_base_binding_policy", "none"),
        ("PRTE_MCA_rmaps_default_mapping_policy", ":oversubscribe"),
        ("PRTE_MCA_hwloc_default_binding_policy", "none"),
    ]);
    command.envs(ENVIRONMENT.iter().cloned()).env(JOB, job).args(["-n", &ranks.to_string()]);
    command.arg(env::current_exe().expect("cannot find the test's program"));
    let output = match command.args(["--exact", &test, "--include-ignored", "--nocapture"]).output() {
        Ok(output) => output,
        Err(error) => panic!("cannot run {:?}: {error}. Name the launcher in MPIRUN.", command.get_program()),
    };
    let [out, errors] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    let finished = out.matches(FINISHED).count();
    assert!(
        output.status.success() && finished == ranks,
        "{finished} of {ranks} ranks finished, and the job ended with {}\n{out}{errors}",
        output.status
    );
    print!("{out}{errors}");
}

fn launcher() -> Command {
    let given = env::var("MPIRUN").unwrap_or_default();
    let mut words = given.split_whitespace();
    let Some(program) = words.next() else {
        let compiler = Path::new(env!("BUILT_WITH_MPICC"));
        let name = compiler.file_name().unwrap_or_default().to_string_lossy();
        return Command::new(compiler.with_file_name(name.replacen("mpicc", "mpirun", 1)));
    };
    let mut command = Command::new(program);
    command.args(words);
    command
}
