//! Prints reports, marked with this process's rank.
#![allow(unsafe_code)]

use std::fs::File;
use std::io::Write;
use std::mem::ManuallyDrop;
use std::os::fd::FromRawFd;
use std::sync::{LazyLock, Mutex};
use std::time::{Duration, Instant};

use roving_pthread::lock;

use super::job;

/// How long the launcher is given to read a rank's last words.
const LAST_WORDS: Duration = Duration::from_secs(1);

/// The rank and the job's size, as the launcher gives them.
static LAUNCHED_AS: LazyLock<[Option<u32>; 2]> = LazyLock::new(|| {
    const RANKS: &[&str] = &["OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK", "PALS_RANKID", "SLURM_PROCID"];
    const SIZES: &[&str] = &["OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"];
    [RANKS, SIZES].map(|names| names.iter().find_map(|name| std::env::var(name).ok()?.parse().ok()))
});

/// The rank in `MPI_COMM_WORLD`, if there is a launcher or another rank.
pub(super) fn rank() -> Option<u32> {
    job::get().filter(|job| job.ranks > 1).map(|job| job.rank).or(LAUNCHED_AS[0])
}

pub(super) fn ranks() -> Option<u32> {
    job::get().map(|job| job.ranks).or(LAUNCHED_AS[1])
}

/// Starts each line with the rank, since a launcher mixes the output of all ranks.
pub(super) fn with_prefix(text: &str) -> String {
    let prefix = rank().map_or_else(|| "roving:".to_owned(), |rank| format!("roving[rank {rank}]:"));
    text.lines().flat_map(|line| [&prefix, " ", line, "\n"]).collect()
}

/// Escapes control characters. A report holds the user's words, which must not end a line or steer a terminal.
pub fn harmless(text: &str) -> String {
    text.chars().map(|c| if c.is_control() { c.escape_debug().collect() } else { String::from(c) }).collect()
}

/// Writes to standard error, with the rank before each line.
pub fn print(text: &str) {
    write(&with_prefix(text));
}

/// Without `std`'s lock, which a stuck ULT may hold.
pub(super) fn write(text: &str) {
    static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());

    let _turn = lock(&ONE_AT_A_TIME);
    // SAFETY: the descriptor is only written to, and never closed.
    let mut out = ManuallyDrop::new(unsafe { File::from_raw_fd(libc::STDERR_FILENO) });
    // Line by line, so that the lines of ranks which share a pipe stay whole.
    let _ = text.split_inclusive('\n').try_for_each(|line| out.write_all(line.as_bytes()));
}

/// Like [`print`], for a process that is about to end its job. A launcher then stops reading the ranks' pipes.
pub(super) fn print_last_words(text: &str) {
    let has_unread = |descriptor| {
        let mut unread = 0_i32;
        // SAFETY: `stat` holds only integers, and each call writes only the local that it is given.
        unsafe {
            let mut file: libc::stat = std::mem::zeroed();
            let is_pipe = libc::fstat(descriptor, &mut file) == 0 && file.st_mode & libc::S_IFMT == libc::S_IFIFO;
            is_pipe && libc::ioctl(descriptor, libc::FIONREAD, &mut unread) == 0 && unread > 0
        }
    };
    print(text);
    let end = Instant::now() + LAST_WORDS;
    while [libc::STDOUT_FILENO, libc::STDERR_FILENO].into_iter().any(has_unread) && Instant::now() < end {
        std::thread::sleep(Duration::from_millis(1));
    }
}
