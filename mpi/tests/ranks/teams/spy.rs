//! Stands between the crate and the real MPI, by its profiling interface, and records the calls that cost something.
#![allow(unsafe_code)]

use std::collections::BTreeMap;
use std::ffi::c_void;
use std::sync::Mutex;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use roving::sync::Event;
use roving_mpi::rsmpi::ffi::{self, MPI_Aint, MPI_Comm, MPI_Datatype as Type, MPI_Op, MPI_Request, MPI_Win};

/// The calls made so far, while somebody watches.
static CALLS: Mutex<Option<BTreeMap<&str, usize>>> = Mutex::new(None);

/// While this is set the next flush blocks its OS thread, as one does whose target is busy.
pub static STALL_FLUSH: AtomicBool = AtomicBool::new(false);
pub static FLUSH_HAS_STALLED: Event = Event::new();
pub static FLUSH_MAY_END: Event = Event::new();

/// What `body` gives, and how often this process made each call meanwhile, in the order of their names.
pub fn watch<T>(body: impl FnOnce() -> T) -> (T, Vec<(&'static str, usize)>) {
    *CALLS.lock().unwrap() = Some(BTreeMap::new());
    let result = body();
    (result, CALLS.lock().unwrap().take().unwrap().into_iter().collect())
}

fn record(name: &'static str) {
    if let Some(calls) = &mut *CALLS.lock().unwrap() {
        *calls.entry(name).or_default() += 1;
    }
    if name == "MPI_Win_flush_all" && STALL_FLUSH.swap(false, Relaxed) {
        let _whole_thread = roving::no_suspend();
        FLUSH_HAS_STALLED.set();
        FLUSH_MAY_END.wait();
    }
}

type In = *const c_void;
type Out = *mut c_void;
type Request = *mut MPI_Request;

macro_rules! spies {
    ($($name:ident $real:ident($($argument:ident: $type:ty),*);)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($argument: $type),*) -> i32 {
            record(stringify!($name));
            // SAFETY: the arguments are the caller's, for this very function.
            unsafe { ffi::$real($($argument),*) }
        }
    )*};
}

spies! {
    MPI_Barrier PMPI_Barrier(comm: MPI_Comm);
    MPI_Ibarrier PMPI_Ibarrier(comm: MPI_Comm, request: Request);
    MPI_Ibcast PMPI_Ibcast(to: Out, count: i32, of: Type, root: i32, comm: MPI_Comm, request: Request);
    MPI_Iallreduce PMPI_Iallreduce(from: In, to: Out, count: i32, of: Type, by: MPI_Op, comm: MPI_Comm, request: Request);
    MPI_Isend PMPI_Isend(from: In, count: i32, of: Type, rank: i32, tag: i32, comm: MPI_Comm, request: Request);
    MPI_Rput PMPI_Rput(
        from: In, count: i32, of: Type, rank: i32, at: MPI_Aint, length: i32, layout: Type, window: MPI_Win,
        request: Request
    );
    MPI_Rget PMPI_Rget(
        to: Out, count: i32, of: Type, rank: i32, at: MPI_Aint, length: i32, layout: Type, window: MPI_Win,
        request: Request
    );
    MPI_Raccumulate PMPI_Raccumulate(
        from: In, count: i32, of: Type, rank: i32, at: MPI_Aint, length: i32, layout: Type, by: MPI_Op,
        window: MPI_Win, request: Request
    );
    MPI_Rget_accumulate PMPI_Rget_accumulate(
        from: In, count: i32, of: Type, to: Out, room: i32, into: Type, rank: i32, at: MPI_Aint, length: i32,
        layout: Type, by: MPI_Op, window: MPI_Win, request: Request
    );
    MPI_Compare_and_swap PMPI_Compare_and_swap(
        new: In, expected: In, old: Out, of: Type, rank: i32, at: MPI_Aint, window: MPI_Win
    );
    MPI_Win_flush PMPI_Win_flush(rank: i32, window: MPI_Win);
    MPI_Win_flush_all PMPI_Win_flush_all(window: MPI_Win);
    MPI_Win_flush_local PMPI_Win_flush_local(rank: i32, window: MPI_Win);
    MPI_Win_sync PMPI_Win_sync(window: MPI_Win);
}
