//! The CPUs that an OS thread may run on.
#![allow(unsafe_code)]

use std::io;

const BITS: usize = libc::c_ulong::BITS as usize;
/// The most CPUs that Linux can be configured for.
const MAX_CPUS: usize = 8192;

type Mask = [libc::c_ulong; MAX_CPUS / BITS];

/// The CPUs in the calling thread's affinity mask, in ascending order.
pub fn allowed_cpus() -> io::Result<Vec<usize>> {
    let mut mask: Mask = [0; _];
    // SAFETY: the kernel writes at most the given number of bytes, which is the size of `mask`.
    if unsafe { libc::sched_getaffinity(0, size_of::<Mask>(), mask.as_mut_ptr().cast()) } != 0 {
        return Err(io::Error::last_os_error());
    }
    Ok((0..MAX_CPUS).filter(|cpu| mask[cpu / BITS] >> (cpu % BITS) & 1 == 1).collect())
}

/// How many CPUs the calling thread may run on. `mpirun` binds ranks, so this is often 1.
pub fn cpu_count() -> usize {
    allowed_cpus().map_or(1, |cpus| cpus.len().max(1))
}
