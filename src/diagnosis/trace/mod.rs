//! A flight recorder of what ULTs do. It keeps the latest events of each worker, and writes them when asked.
#![allow(unsafe_code)]

mod clock;
mod json;

use std::collections::VecDeque;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Mutex, Once};

use roving_pthread::{CachePadded, lock};
use roving_sync::wait::Reason;
use roving_ult::current_worker;
use roving_ult::ext::{self, Ult};
use roving_ult::inspect::{self, Audience, Event};

use super::output::{print, rank};
use crate::{Error, ErrorKind, fork};
use clock::now;

/// The most events that are kept in all, and the most bytes of a name in each.
const MAX_EVENTS: usize = 1 << 19;
const MAX_NAME: usize = 96;
/// Workers beyond this many share tracks. The first track is for all other threads.
const TRACKS: usize = 257;

#[derive(Clone, Copy)]
enum Mark {
    /// The ULT has got the worker.
    Run,
    /// It has left it, or the worker is idle.
    Stop,
    /// It has left it, to wait.
    Wait(Reason),
    Wake,
    /// The subject is an MPI request.
    Request(Reason),
    Completion,
}

#[derive(Clone)]
struct Record {
    nanoseconds: u64,
    subject: usize,
    worker: Option<u32>,
    mark: Mark,
    name: Option<Box<str>>,
}

#[derive(Clone, Default)]
struct Track {
    records: VecDeque<Record>,
    forgotten: u64,
}

struct Recorder {
    track: Mutex<Track>,
    /// How many requests have begun here.
    requests: AtomicUsize,
}

static IS_ON: AtomicBool = AtomicBool::new(false);
static RECORDER: [CachePadded<Recorder>; TRACKS] = [const {
    CachePadded::new(Recorder {
        track: Mutex::new(Track { records: VecDeque::new(), forgotten: 0 }),
        requests: AtomicUsize::new(0),
    })
}; _];
/// How many tracks share the allowance.
static TRACKS_IN_USE: AtomicUsize = AtomicUsize::new(0);
/// Held while the file is written.
static PATTERN: Mutex<Option<PathBuf>> = Mutex::new(None);

/// Recording, until it is dropped.
pub(super) struct Trace(());

impl Trace {
    pub fn start(pattern: &Path) -> Result<Self, Error> {
        extern "C" fn at_exit() {
            if fork::check().is_ok() {
                write();
            }
        }
        let path = path_for(pattern, rank());
        // The program may change its directory before the end.
        let pattern = File::create(&path).and_then(|_| std::path::absolute(pattern));
        let refuse = |error| Error::new(ErrorKind::BadSetting, format!("ROVING_TRACE: cannot write {path:?}: {error}"));
        *lock(&PATTERN) = Some(pattern.map_err(refuse)?);
        // Some MPIs never shut the runtime down.
        static AT_EXIT: Once = Once::new();
        // SAFETY: registers a function that does not unwind.
        AT_EXIT.call_once(|| _ = unsafe { libc::atexit(at_exit) });
        IS_ON.store(true, Relaxed);
        inspect::set_observer(Audience::Diagnosis, Some(observe));
        // No switch will announce the primary ULT.
        ext::with_current(|primary| observe(Event::Running, primary));
        Ok(Self(()))
    }
}

impl Drop for Trace {
    fn drop(&mut self) {
        inspect::set_observer(Audience::Diagnosis, None);
        IS_ON.store(false, Relaxed);
        write();
        *lock(&PATTERN) = None;
        RECORDER.iter().for_each(|padded| *lock(&padded.track) = Track::default());
        TRACKS_IN_USE.store(0, Relaxed);
    }
}

/// Keeps a forked child from writing over its parent's file: its process id goes before the extension.
pub(super) fn rename_for_child() {
    if let Some(pattern) = &mut *lock(&PATTERN) {
        *pattern = with_number(pattern, std::process::id());
    }
}

/// `%r` stands for the rank. Without it the rank, if there is one, goes before the extension.
fn path_for(pattern: &Path, rank: Option<u32>) -> PathBuf {
    match (pattern.to_str().filter(|text| text.contains("%r")), rank) {
        (Some(text), _) => text.replace("%r", &rank.unwrap_or(0).to_string()).into(),
        (_, None) => pattern.into(),
        (_, Some(rank)) => with_number(pattern, rank),
    }
}

fn with_number(path: &Path, number: u32) -> PathBuf {
    match path.extension() {
        None => path.with_extension(number.to_string()),
        Some(extension) => path.with_extension(format!("{number}.{}", extension.display())),
    }
}

/// Writes what has been recorded, if there is a trace.
pub(super) fn write() {
    let pattern = lock(&PATTERN);
    let Some(path) = pattern.as_deref().map(|pattern| path_for(pattern, rank())) else { return };
    let (mut records, mut forgotten) = (Vec::new(), 0);
    for padded in &RECORDER {
        let track = lock(&padded.track);
        records.extend(track.records.iter().cloned());
        forgotten += track.forgotten;
    }
    records.sort_by_key(|record| record.nanoseconds);
    let written =
        File::create(&path).and_then(|file| json::write(io::BufWriter::new(file), &records, now(), forgotten));
    if let Err(error) = written {
        print(&format!("ROVING_TRACE: cannot write {path:?}: {error}"));
    }
}

fn observe(event: Event, ult: &Ult) {
    let mark = match event {
        Event::Created => return,
        Event::Running if inspect::is_idle_unit(ult) => Mark::Stop,
        Event::Running => Mark::Run,
        Event::Parked => ult.reason().map_or(Mark::Stop, Mark::Wait),
        Event::Woken => return record(Mark::Wake, ult.id(), None),
        Event::Yielded | Event::Finished => Mark::Stop,
    };
    record(mark, ult.id(), Some(ult));
}

fn track_of(worker: Option<usize>) -> usize {
    worker.map_or(0, |worker| 1 + worker % (TRACKS - 1))
}

fn record(mark: Mark, subject: usize, named: Option<&Ult>) {
    let shorten = |name: String| (0..=MAX_NAME).rev().find_map(|end| name.get(..end)).map(Into::into);
    let name = named.and_then(Ult::name).and_then(shorten);
    let worker = current_worker();
    let mut track = lock(&RECORDER[track_of(worker)].track);
    if track.records.capacity() == 0 {
        TRACKS_IN_USE.fetch_add(1, Relaxed);
    }
    // A power of two, which a deque's capacity does not exceed.
    let share = MAX_EVENTS / TRACKS_IN_USE.load(Relaxed).next_power_of_two();
    if let Some(surplus) = track.records.len().checked_sub(share) {
        track.records.drain(..=surplus);
        track.records.shrink_to(share);
        track.forgotten += surplus as u64 + 1;
    }
    track.records.push_back(Record { nanoseconds: now(), subject, worker: worker.map(|n| n as u32), mark, name });
}

/// Shows an MPI operation in the trace, from now until it is dropped. With no trace or watchdog it costs two loads.
#[derive(Debug)]
pub struct RequestSpan(Option<std::num::NonZeroUsize>);

impl RequestSpan {
    /// Begins the operation that `call` describes, which the watchdog takes for progress.
    #[inline(always)]
    pub fn begin(call: &Reason) -> Self {
        #[cold]
        fn begin(call: &Reason) -> usize {
            let track = track_of(current_worker());
            let number = (RECORDER[track].requests.fetch_add(1, Relaxed) + 1) * TRACKS + track;
            if ext::with_current(|ult| record(Mark::Request(*call), number, Some(ult))).is_none() {
                record(Mark::Request(*call), number, None);
            }
            number
        }
        super::note_progress();
        Self(IS_ON.load(Relaxed).then(|| begin(call)).and_then(std::num::NonZeroUsize::new))
    }
}

impl Drop for RequestSpan {
    #[inline(always)]
    fn drop(&mut self) {
        #[cold]
        fn end(number: usize) {
            if IS_ON.load(Relaxed) {
                record(Mark::Completion, number, None);
            }
        }
        if let Some(number) = self.0 {
            end(number.get());
        }
    }
}
