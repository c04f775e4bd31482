//! Which form a blocking collective takes. One form never matches the other, so it depends only on what all ranks share.

use std::ffi::{c_int, c_void};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::time::{Duration, Instant};
use std::{mem, slice};

use mpi::ffi::{self, MPI_Comm, MPI_Datatype, MPI_Op};
use roving::{Collectives, Settings, ThreadLevel};
use roving_mpi::gate::callbacks::Reduction;
use roving_mpi::offload::other_threads_of_program;
use roving_mpi::reason::Reason;
use roving_mpi::{gate, raw, stock};
use roving_sync::wait::host::can_suspend;

use crate::waits::Stock;
use crate::{fail, method, threads};

/// How long a rank waits for the others in `MPI_Init` before it says so, and before it gives up.
const SILENCE: Duration = Duration::from_secs(5);
const PATIENCE: Duration = Duration::from_secs(20);
const PATIENCE_PER_RANK: Duration = Duration::from_millis(20);

static WANTS_TWINS: AtomicBool = AtomicBool::new(false);
static HAS_EVERY_RANK: AtomicBool = AtomicBool::new(false);
/// More offloaded collectives than this at once draw a warning.
static ROOM: AtomicUsize = AtomicUsize::new(usize::MAX);

/// Takes the settings, or ends the process with what is wrong.
pub fn configure(settings: &Settings) {
    let wants_twins =
        Collectives::select(settings).unwrap_or_else(|cause| fail(cause)).value == Collectives::Nonblocking;
    WANTS_TWINS.store(wants_twins, Relaxed);
    HAS_EVERY_RANK.store(settings.every_rank.value, Relaxed);
    if !wants_twins && settings.collectives.explicit().is_none() {
        ROOM.store(roving_pthread::affinity::cpu_count(), Relaxed);
    }
}

/// Whether the job has asked for collectives in their nonblocking form.
#[inline]
pub fn wants_twins() -> bool {
    WANTS_TWINS.load(Relaxed)
}

/// Open MPI runs the collectives of `MPI_Comm_idup` later, so that they can cross the parent's next ones, and its
/// `MPI_File_sync` fails while any file has a request. These twins are left to those who name them, since below
/// `MPI_THREAD_MULTIPLE` nothing else lets the calls yield.
pub fn wants_suspect_twins() -> bool {
    wants_twins() && !HAS_EVERY_RANK.load(Relaxed)
}

/// The twins of the neighbourhood all-to-alls swap the blocks of a periodic dimension whose two neighbours are one rank.
pub unsafe fn exchanges_by_twin(comm: MPI_Comm) -> bool {
    let (mut topology, mut count) = (0, 0);
    // SAFETY: the arrays have the length that is given. A null handle is left for the call itself to refuse.
    wants_twins()
        && method::at_once(|| unsafe {
            if comm != raw::comm_null() && ffi::PMPI_Topo_test(comm, &mut topology) == 0 && topology == raw::cart() {
                ffi::PMPI_Cartdim_get(comm, &mut count);
            }
            let [mut lengths, mut wraps, mut own] = [(); 3].map(|()| vec![0; count as usize]);
            if count > 0 {
                ffi::PMPI_Cart_get(comm, count, lengths.as_mut_ptr(), wraps.as_mut_ptr(), own.as_mut_ptr());
            }
            !lengths.iter().zip(wraps).any(|(&length, wraps)| wraps != 0 && length <= 2)
        })
}

/// The counts to give the twin of `MPI_Alltoallv` or `MPI_Alltoallw`, if they are not the caller's. Open MPI's twins send an
/// empty message for some elements of an empty type, and none for a count of zero, though the two match.
pub unsafe fn without_empty_types(
    comm: MPI_Comm,
    buffer: *mut c_void,
    counts: *mut c_void,
    type_for: impl Fn(usize) -> Option<MPI_Datatype>,
) -> Option<Vec<c_int>> {
    if !raw::is_open_mpi() || comm == raw::comm_null() || buffer == raw::IN_PLACE || counts.is_null() {
        return None;
    }
    let (mut is_inter, mut peers, mut changed) = (0, 0, None);
    // SAFETY: there is a count for each peer. A null handle is left for the call itself to refuse.
    method::at_once(|| unsafe {
        ffi::PMPI_Comm_test_inter(comm, &mut is_inter);
        if is_inter == 0 {
            ffi::PMPI_Comm_size(comm, &mut peers)
        } else {
            ffi::PMPI_Comm_remote_size(comm, &mut peers)
        };
        let counts = slice::from_raw_parts(counts.cast::<c_int>(), peers as usize);
        let (mut last, mut size) = (ffi::RSMPI_DATATYPE_NULL, 1);
        for peer in (0..counts.len()).filter(|&peer| counts[peer] > 0) {
            let datatype = type_for(peer).filter(|&datatype| datatype != ffi::RSMPI_DATATYPE_NULL)?;
            if mem::replace(&mut last, datatype) != datatype {
                ffi::PMPI_Type_size(datatype, &mut size);
            }
            if size == 0 {
                changed.get_or_insert_with(|| counts.to_vec())[peer] = 0;
            }
        }
        changed
    })
}

/// Has the twin of a reduction round as its caller does, until the result is dropped.
#[inline]
pub fn keep_rounding(call: impl Fn() -> Reason, operation: MPI_Op, datatype: MPI_Datatype) -> Option<Reduction> {
    if (threads::are_left_alone() && !method::is_on_worker()) || raw::is_exact(operation, datatype) {
        return None;
    }
    let reduction = Reduction::begin(&call).unwrap_or_else(|| {
        fail(format_args!(
            "{}: another reduction or call is under way with other floating-point modes, and in its nonblocking form \
             this reduction could be rounded by those; set ROVING_COLLECTIVES=offload on every rank",
            call()
        ))
    });
    if reduction.is_first_to_differ() && gate::level() == ThreadLevel::Multiple && other_threads_of_program() > 0 {
        eprintln!(
            "roving: warning: {}: this thread has other floating-point modes than the rest, and one that is already \
             in MPI may compute the reduction with its own; set ROVING_COLLECTIVES=offload on every rank",
            call()
        );
    }
    Some(reduction)
}

/// Offloads a collective, and says once if they pile up: each spins in MPI, on a thread of its own.
pub unsafe fn offloaded(call: &Reason, stock: impl Stock) -> c_int {
    static UNDER_WAY: AtomicUsize = AtomicUsize::new(0);

    let counts = usize::from(can_suspend());
    let under_way = UNDER_WAY.fetch_add(counts, Relaxed) + counts;
    if under_way > ROOM.load(Relaxed) && ROOM.swap(usize::MAX, Relaxed) != usize::MAX {
        eprintln!(
            "roving: warning: {call}: {under_way} collectives are under way at once, each on a thread of its own, which \
             is more than this rank has CPUs; if every rank can be started with `roving run`, that is much faster"
        );
    }
    // SAFETY: the caller's promise.
    let code = unsafe { method::offloaded(call, stock) };
    UNDER_WAY.fetch_sub(counts, Relaxed);
    code
}

/// Under `roving run`, ends the job unless every rank was started so, and has chosen the same form.
///
/// # Safety
///
/// The world must have just been initialised, on this thread.
pub unsafe fn check_that_ranks_agree() {
    /// Tells this reduction from one that a rank without Roving makes.
    const MARK: c_int = 0x526f_7600;
    const CURE: &str = "start every rank with `roving run`, or use `roving exec`, which needs nothing of the others";

    if !HAS_EVERY_RANK.load(Relaxed) {
        return;
    }
    let (form, world) = (MARK + c_int::from(wants_twins()), raw::comm_world());
    let (mut least, mut request, mut size, mut done) = ([form, -form], raw::request_null(), 0, 0);
    // SAFETY: the caller's promise, and the process ends if the reduction outlives its buffer.
    unsafe {
        ffi::PMPI_Comm_size(world, &mut size);
        stock!(PMPI_Iallreduce(
            raw::IN_PLACE,
            least.as_mut_ptr().cast(),
            2,
            ffi::RSMPI_INT32_T,
            ffi::RSMPI_MIN,
            world,
            &mut request,
        ));
        let (start, patience, mut has_spoken) = (Instant::now(), PATIENCE + PATIENCE_PER_RANK * size as u32, false);
        while raw::MPI_Test(&mut request, &mut done, raw::status_ignore()) == 0 && done == 0 {
            if start.elapsed() > patience {
                fail(format_args!("MPI_Init: some rank was not started with `roving run`: {CURE}"));
            } else if start.elapsed() > SILENCE && !mem::replace(&mut has_spoken, true) {
                eprintln!(
                    "roving: MPI_Init: some rank has not answered in {SILENCE:?}; was it started without `roving run`?"
                );
            }
            std::thread::yield_now();
        }
    }
    if least == [MARK, -MARK - 1] {
        fail(
            "MPI_Init: the ranks differ in ROVING_COLLECTIVES, so their collectives would never match: give all the same",
        );
    } else if least != [form, -form] {
        fail(format_args!("MPI_Init: some rank was not started with `roving run`: {CURE}"));
    }
}
