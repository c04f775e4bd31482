//! Runs a test's body in processes of its own, since a process has one runtime, and some bodies abort.
//!
//! The test binary is started again with just the calling test, once for each variant: a list of `NAME=value` for its
//! environment. So a test makes one such call, and does nothing before it that matters.

use std::io::Read;
use std::os::unix::process::ExitStatusExt;
use std::process::{self, Command, ExitStatus, Stdio};
use std::sync::mpsc;
use std::time::Duration;
use std::{env, io, thread};

use super::assert_mentions;

pub const DEFAULTS: &[&str] = &[""];
/// Where a blocked worker would be a hang.
pub const ONE_WORKER: &[&str] = &["ROVING_WORKERS=1"];
pub const BACKENDS: &[&str] = &["ROVING_WORKERS=1", "ROVING_WORKERS=3", "ROVING_THREADS=pthread"];
/// The first has `madvise` guards wherever the kernel does.
pub const GUARDS: &[&str] = &["ROVING_WORKERS=2", "ROVING_WORKERS=2 ROVING_GUARD=mprotect"];
pub const SWITCHES: &[&str] = &["ROVING_WORKERS=3", "ROVING_WORKERS=3 ROVING_SWITCH=corosensei"];

const DEADLINE: Duration = Duration::from_secs(120);
/// Half of it, so that a scenario which hangs only after a while still reports in time.
const STALL_TIMEOUT: &str = "60";
/// Tests whose names start so get no watchdog from here: they test it or the settings, or count threads or idle time.
const UNWATCHED: &[&str] = &["diagnosis::", "settings::", "faults::a_start_", "scheduling::many_sleepers_use_no_cpu"];
const INSIDE: &str = "INSIDE_SCENARIO";
/// Names what runs our programs, when they are built for another processor.
const EMULATOR: &str = "TEST_EMULATOR";
/// Not zero, which is also the status of a test binary that ran no test.
const COMPLETED: i32 = 77;

/// How a scenario's process ended.
pub struct Ended {
    pub status: ExitStatus,
    pub output: String,
}

impl Ended {
    pub fn assert_completed(&self) {
        assert_eq!(self.status.code(), Some(COMPLETED), "{}\n{}", self.status, self.output);
    }

    pub fn assert_succeeded(&self) {
        assert!(self.status.success() && !self.output.contains("test result"), "{}\n{}", self.status, self.output);
    }

    pub fn assert_exited(&self, status: i32, words: &[&str]) {
        assert_eq!(self.status.code(), Some(status), "{}\n{}", self.status, self.output);
        assert_mentions(&self.output, words);
    }

    pub fn assert_aborted(&self, words: &[&str]) {
        assert_eq!(self.status.signal(), Some(libc::SIGABRT), "{}\n{}", self.status, self.output);
        assert_mentions(&self.output, words);
    }
}

/// Runs `body` as the primary ULT of a runtime, and shuts that down.
pub fn in_runtime(variants: &[&str], body: impl FnOnce()) {
    isolated(variants, || {
        let _runtime = roving::Runtime::new().unwrap();
        body();
    });
}

pub fn isolated(variants: &[&str], body: impl FnOnce()) {
    observed(variants, body, Ended::assert_completed);
}

/// Runs `body` for each variant, and has `check` judge how it ended.
pub fn observed(variants: &[&str], body: impl FnOnce(), check: impl Fn(&Ended)) {
    if env::var_os(INSIDE).is_some() {
        super::process::set_limit(libc::RLIMIT_CORE, 0);
        body();
        process::exit(COMPLETED);
    }
    for variant in variants {
        println!("with {variant:?}");
        let mut command = this_test();
        if !UNWATCHED.iter().any(|start| thread::current().name().unwrap().starts_with(start)) {
            command.env("ROVING_STALL_TIMEOUT", STALL_TIMEOUT);
        }
        command.envs(variant.split_whitespace().map(|pair| pair.split_once('=').unwrap()));
        check(&run(command));
    }
}

/// A command that runs the calling test's body, with no settings.
pub fn this_test() -> Command {
    let mut command = without_settings(env::current_exe().unwrap());
    command.args(["--exact", thread::current().name().unwrap(), "--nocapture"]);
    command.env(INSIDE, "1").env("RUST_BACKTRACE", "0");
    command
}

pub fn without_settings(program: impl AsRef<std::ffi::OsStr>) -> Command {
    let mut words = env::var_os(EMULATOR).into_iter().chain([program.as_ref().into()]);
    let mut command = Command::new(words.next().unwrap());
    command.args(words);
    for (name, _) in env::vars_os().filter(|(name, _)| name.to_string_lossy().starts_with("ROVING_")) {
        command.env_remove(name);
    }
    command
}

/// Runs a command to its end, or kills it at the deadline.
pub fn run(mut command: Command) -> Ended {
    let (mut reader, writer) = io::pipe().unwrap();
    let mut child = command.stdin(Stdio::null()).stdout(writer.try_clone().unwrap()).stderr(writer).spawn().unwrap();
    drop(command);
    let (chunks, received) = mpsc::channel();
    thread::spawn(move || {
        let mut buffer = [0; 4096];
        while let Ok(count @ 1..) = reader.read(&mut buffer) {
            let _ = chunks.send(buffer[..count].to_vec());
        }
    });
    let (start, mut output) = (std::time::Instant::now(), Vec::new());
    loop {
        match received.recv_timeout(DEADLINE.saturating_sub(start.elapsed())) {
            Ok(chunk) => output.extend(chunk),
            Err(mpsc::RecvTimeoutError::Disconnected) => break,
            Err(mpsc::RecvTimeoutError::Timeout) => {
                output.extend(b"\nThe scenario hung, and met its deadline.");
                child.kill().unwrap();
                break;
            }
        }
    }
    Ended { status: child.wait().unwrap(), output: String::from_utf8_lossy(&output).into_owned() }
}
