//! Dumps, the watchdog, traces and counters.

mod backtraces;
mod counters;
mod dumps;
#[cfg(feature = "command")]
mod explaining;
#[cfg(feature = "command")]
mod merging;
mod reports;
mod stalls;
mod traces;

use std::fs::{self, File};
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::thread;

use roving::{Builder, JoinHandle};

use crate::support::MILLISECOND;

const AWKWARD: &str = "a \"quoted\" \\ name\n\u{1b}[31m é";

fn named(name: &str, body: impl FnOnce() + 'static) -> JoinHandle<()> {
    Builder::new().name(name).spawn_local(body).unwrap()
}

/// The lines of a dump about the first ULT whose line has `label`, down to the end of its backtrace.
#[track_caller]
fn section(dump: &str, label: &str) -> String {
    let dump = &dump[dump.find("dump of").unwrap_or_else(|| panic!("no dump in:\n{dump}"))..];
    let is_frame = |line: &&str| line.contains(":     ");
    let mut lines = dump.lines().skip_while(|line| line.split(" for ").next().is_none_or(|head| !head.contains(label)));
    let first = lines.next().unwrap_or_else(|| panic!("no {label} in:\n{dump}"));
    let frames = lines.skip_while(|line| !is_frame(line)).take_while(is_frame);
    frames.fold(first.to_owned(), |text, frame| text + "\n" + frame)
}

/// The process's standard error, until this is dropped.
struct Stderr {
    copy: File,
    earlier: OwnedFd,
}

impl Stderr {
    fn capture() -> Self {
        // A failed assertion must still be seen.
        std::panic::set_hook(Box::new(|panic| {
            println!("{panic}");
            std::process::abort();
        }));
        // SAFETY: each descriptor is new, and gets one owner.
        unsafe {
            let copy = File::from_raw_fd(libc::memfd_create(c"stderr".as_ptr(), 0));
            let earlier = OwnedFd::from_raw_fd(libc::dup(2));
            libc::dup2(copy.as_raw_fd(), 2);
            Self { copy, earlier }
        }
    }

    fn text(&self) -> String {
        fs::read_to_string(format!("/proc/self/fd/{}", self.copy.as_raw_fd())).unwrap()
    }

    /// Blocks the OS thread until all the words have been printed. The scenario's deadline bounds it.
    fn await_words(&self, words: &[&str]) {
        while !words.iter().all(|word| self.text().contains(word)) {
            thread::sleep(5 * MILLISECOND);
        }
    }
}

impl Drop for Stderr {
    fn drop(&mut self) {
        // SAFETY: both descriptors are open.
        unsafe { libc::dup2(self.earlier.as_raw_fd(), 2) };
        print!("{}", self.text());
    }
}

/// The calling test's own folder, which is the same in the processes that the test starts.
fn folder() -> PathBuf {
    Path::new(env!("CARGO_TARGET_TMPDIR")).join(thread::current().name().unwrap().replace(':', "-"))
}

#[cfg(feature = "command")]
fn empty_folder() -> PathBuf {
    let folder = folder();
    let _ = fs::remove_dir_all(&folder);
    fs::create_dir_all(&folder).unwrap();
    folder
}
