//! Prints reports, marked with this process's rank.
#![allow(unsafe_code)]

use std::fs::File;
use std::io::Write;
use std::mem::ManuallyDrop;
use std::os::fd::FromRawFd;
use std::sync::{Mutex, OnceLock};

use roving_pthread::lock;

static RANK: OnceLock<u32> = OnceLock::new();

/// Gives the rank in `MPI_COMM_WORLD`, for a launcher that does not say.
pub fn set_rank(rank: u32) {
    let _ = RANK.set(rank);
}

pub(super) fn rank() -> Option<u32> {
    const LAUNCHERS: [&str; 5] = ["OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK", "PALS_RANKID", "SLURM_PROCID"];
    static LAUNCHED_AS: OnceLock<Option<u32>> = OnceLock::new();
    let from_launcher = || LAUNCHERS.iter().find_map(|name| std::env::var(name).ok()?.parse().ok());
    RANK.get().copied().or(*LAUNCHED_AS.get_or_init(from_launcher))
}

/// Starts each line with the rank, since a launcher mixes the output of all ranks.
pub(super) fn with_prefix(text: &str) -> String {
    let prefix = rank().map_or_else(|| "roving:".to_owned(), |rank| format!("roving[rank {rank}]:"));
    text.lines().flat_map(|line| [&prefix, " ", line, "\n"]).collect()
}

/// Writes to standard error without `std`'s lock, which a stuck ULT may hold.
pub fn print(text: &str) {
    static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());

    let _turn = lock(&ONE_AT_A_TIME);
    // SAFETY: the descriptor is only written to, and never closed.
    let mut out = ManuallyDrop::new(unsafe { File::from_raw_fd(libc::STDERR_FILENO) });
    // Line by line, so that the lines of ranks which share a pipe stay whole.
    let _ = with_prefix(text).split_inclusive('\n').try_for_each(|line| out.write_all(line.as_bytes()));
}
