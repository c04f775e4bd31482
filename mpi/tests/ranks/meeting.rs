//! Has the ranks of a job over TCP meet outside MPI, just before they finalise it.
//!
//! MPICH 4.0 on UCX waits there for a flush to each peer, and then stops answering. So it hangs, in plain C too, if a rank
//! makes any call that drives progress once a peer has begun to finalise. No meeting inside MPI can rule that out.
#![allow(unsafe_code)]

use std::path::{Path, PathBuf};
use std::{env, fs, process, thread};

use roving_mpi::rsmpi::ffi;

/// Set in the ranks, to the folder in which each leaves a file.
pub const VARIABLE: &str = "TEST_MEETING_PLACE";

/// An empty folder, for one job at a time.
pub struct Place(pub PathBuf);

impl Place {
    pub fn new() -> Self {
        let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("meeting-{}", process::id()));
        fs::create_dir_all(&folder).unwrap();
        Self(folder)
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        fs::remove_dir_all(&self.0).unwrap();
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn MPI_Finalize() -> i32 {
    if let Some(place) = env::var_os(VARIABLE) {
        let mut ranks = 0;
        // SAFETY: MPI is still initialised.
        unsafe { ffi::PMPI_Comm_size(ffi::RSMPI_COMM_WORLD, &mut ranks) };
        fs::write(Path::new(&place).join(process::id().to_string()), "").unwrap();
        while fs::read_dir(&place).unwrap().count() < ranks as usize {
            thread::yield_now();
        }
    }
    // SAFETY: it is the caller's call.
    unsafe { ffi::PMPI_Finalize() }
}
