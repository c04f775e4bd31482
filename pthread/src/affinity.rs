//! The CPUs that an OS thread may run on.
#![allow(unsafe_code)]

use std::io;

const BITS: usize = libc::c_ulong::BITS as usize;
/// The most CPUs that Linux can be configured for, which is more than a `cpu_set_t` holds.
const MAX_CPUS: usize = 8192;

type Mask = [libc::c_ulong; MAX_CPUS / BITS];

/// The CPUs in a thread's affinity mask, in ascending order.
///
/// # Safety
///
/// The thread must not have been joined, nor have ended while detached.
pub unsafe fn cpus_of(thread: libc::pthread_t) -> io::Result<Vec<usize>> {
    let mut mask: Mask = [0; _];
    // SAFETY: the caller vouches for the thread, and the call writes at most the size of `mask`.
    check(unsafe { libc::pthread_getaffinity_np(thread, size_of::<Mask>(), mask.as_mut_ptr().cast()) })?;
    Ok((0..MAX_CPUS).filter(|cpu| mask[cpu / BITS] >> (cpu % BITS) & 1 == 1).collect())
}

/// Confines a thread to `cpus`. The error is `InvalidInput` if it may use none of them, or one cannot exist.
///
/// # Safety
///
/// As for [`cpus_of`].
pub unsafe fn bind(thread: libc::pthread_t, cpus: &[usize]) -> io::Result<()> {
    let mut mask: Mask = [0; _];
    for cpu in cpus {
        *mask.get_mut(cpu / BITS).ok_or(io::ErrorKind::InvalidInput)? |= 1 << (cpu % BITS);
    }
    // SAFETY: the caller vouches for the thread, and the call reads at most the size of `mask`.
    check(unsafe { libc::pthread_setaffinity_np(thread, size_of::<Mask>(), mask.as_ptr().cast()) })
}

/// The CPUs that the calling thread may run on, in ascending order.
pub fn allowed_cpus() -> io::Result<Vec<usize>> {
    // SAFETY: the calling thread is alive.
    unsafe { cpus_of(libc::pthread_self()) }
}

/// How many CPUs the calling thread may run on. `mpirun` binds ranks, so this is often 1.
pub fn cpu_count() -> usize {
    allowed_cpus().map_or(1, |cpus| cpus.len().max(1))
}

fn check(code: libc::c_int) -> io::Result<()> {
    if code == 0 { Ok(()) } else { Err(io::Error::from_raw_os_error(code)) }
}
