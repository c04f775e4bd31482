//! `ROVING_REPORT_DIR`, through which the ranks of a hung job reach one another, since MPI may be what is stuck.
//!
//! | File | Written by | Means |
//! |---|---|---|
//! | `rank-N.json` | Rank N | Its latest report |
//! | `.stalled` | Any rank that stalls | When it changes, the others write their reports too |
//! | `.ending` | The first rank that is to end the job | That rank alone watches for the others' reports |
#![allow(unsafe_code)]

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, Once};
use std::time::{Duration, Instant, SystemTime};

use miniserde::{Deserialize, json};
use roving_pthread::lock;

use super::job;
use super::output::{print, rank, ranks};
use super::record::{self, Record};
use super::watchdog::{self, Finding};
use crate::{Error, ErrorKind};

const STALLED: &str = ".stalled";
const ENDING: &str = ".ending";

/// The process that writes reports, or zero. A forked child is not the rank, and may find the lock held for good.
static WRITER: AtomicU32 = AtomicU32::new(0);
/// Held while a report is written.
static FOLDER: Mutex<Option<Folder>> = Mutex::new(None);

struct Folder {
    path: PathBuf,
    /// What `.stalled` held when this rank last looked, or wrote it.
    last_call: Option<Vec<u8>>,
    has_last_report: bool,
}

/// Makes the folder, and removes what this rank left there in an earlier job.
pub(super) fn open(path: &Path) -> Result<(), Error> {
    extern "C" fn at_exit() {
        write_last("exited", None);
    }
    static AT_EXIT: Once = Once::new();

    let mut folder = lock(&FOLDER);
    if folder.as_ref().is_some_and(|folder| folder.has_last_report) {
        return Ok(());
    }
    let prepare = || -> io::Result<PathBuf> {
        // The program may change its directory later.
        let mut path = std::path::absolute(path)?;
        path.extend(job::get().is_some_and(|job| job.is_spawned).then_some("spawned"));
        fs::create_dir_all(&path)?;
        // Better now than when the job hangs.
        fs::write(draft_in(&path), "").and_then(|()| fs::remove_file(draft_in(&path)))?;
        Ok(path)
    };
    let refuse =
        |error| Error::new(ErrorKind::BadSetting, format!("ROVING_REPORT_DIR: cannot write in {path:?}: {error}"));
    let path = prepare().map_err(refuse)?;
    let _ = fs::remove_file(report_in(&path, rank().unwrap_or(0)));
    let _ = fs::remove_file(path.join(ENDING));
    let last_call = fs::read(path.join(STALLED)).ok();
    *folder = Some(Folder { path, last_call, has_last_report: false });
    WRITER.store(std::process::id(), Relaxed);
    // SAFETY: registers a function that does not unwind.
    AT_EXIT.call_once(|| _ = unsafe { libc::atexit(at_exit) });
    Ok(())
}

fn report_in(folder: &Path, rank: u32) -> PathBuf {
    folder.join(format!("rank-{rank}.json"))
}

fn draft_in(folder: &Path) -> PathBuf {
    folder.join(format!(".rank-{}.{}", rank().unwrap_or(0), std::process::id()))
}

/// Gives `None` unless this process has reports to write.
fn with_folder<R>(act: impl FnOnce(&mut Folder) -> R) -> Option<R> {
    if WRITER.load(Relaxed) != std::process::id() {
        return None;
    }
    lock(&FOLDER).as_mut().filter(|folder| !folder.has_last_report).map(act)
}

/// Whether reports are written to files.
#[inline]
pub fn is_open() -> bool {
    WRITER.load(Relaxed) != 0
}

impl Folder {
    /// A reader never sees half a report.
    fn write(&self, record: &Record) {
        let (draft, path) = (draft_in(&self.path), report_in(&self.path, rank().unwrap_or(0)));
        if let Err(error) = fs::write(&draft, json::to_string(record) + "\n").and_then(|()| fs::rename(&draft, &path)) {
            print(&format!("ROVING_REPORT_DIR: cannot write {path:?}: {error}"));
        }
    }
}

/// Writes this rank's report, if reports are written. With `calls_others`, the other ranks then write theirs.
pub(super) fn write(record: impl FnOnce() -> Record, calls_others: bool) {
    with_folder(|folder| {
        folder.write(&record());
        if calls_others {
            let call = format!("{:?} {:?}\n", rank(), SystemTime::now()).into_bytes();
            // Those that do not hear of it are shown as having written nothing.
            let _ = fs::write(folder.path.join(STALLED), &call);
            folder.last_call = Some(call);
        }
    });
}

/// Writes the report of a rank that is leaving its job. No other follows.
pub(super) fn write_last(state: &'static str, cause: Option<Finding>) {
    with_folder(|folder| {
        let findings = Vec::from_iter(cause.into_iter().chain(watchdog::lasting_findings()));
        folder.write(&record::brief(state, &findings, &job::traffic()));
        folder.has_last_report = true;
    });
}

/// Whether another rank has asked for reports since the last call.
pub(super) fn is_called() -> bool {
    let has_changed = |folder: &mut Folder| {
        let call = fs::read(folder.path.join(STALLED)).ok();
        std::mem::replace(&mut folder.last_call, call.clone()) != call && call.is_some()
    };
    with_folder(has_changed).unwrap_or(false)
}

/// Waits until every rank has written that it has stalled or ended, but no longer than `patience`.
///
/// Returns the folder, if there is one.
pub(super) fn await_others(patience: Duration) -> Option<PathBuf> {
    #[derive(Deserialize)]
    struct Summary {
        state: String,
    }

    let (path, end) = (with_folder(|folder| folder.path.clone()), Instant::now() + patience);
    let is_first = path.as_ref().is_some_and(|path| File::create_new(path.join(ENDING)).is_ok());
    let has_settled = |rank| {
        let record = fs::read_to_string(report_in(path.as_ref().filter(|_| is_first)?, rank)).ok()?;
        Some(json::from_str::<Summary>(&record).ok()?.state != "running")
    };
    let size = ranks().unwrap_or(if rank().is_some() { u32::MAX } else { 1 });
    let mut others = (0..size).filter(|&other| other != rank().unwrap_or(0)).peekable();
    while others.peek().is_some() && Instant::now() < end {
        if others.next_if(|&other| has_settled(other) == Some(true)).is_none() {
            std::thread::sleep(Duration::from_millis(50));
        }
    }
    path
}
