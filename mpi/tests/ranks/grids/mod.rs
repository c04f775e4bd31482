//! What a stencil code needs: grids, subarrays, scoped requests, timeouts and files.

mod files;
mod geometry;
mod scopes;
mod stencil;
mod subarrays;
mod timeouts;

use std::fmt::Debug;
use std::path::PathBuf;
use std::{env, fs, process};

use roving_mpi::{Comm, ErrorKind, Result};

use crate::job::Job;
use crate::support::{assert_error, on_runtime};

fn at_every_level(ranks: usize, body: impl Fn(&Comm)) {
    for level in ["multiple", "serialized", "funneled"] {
        on_runtime(Job::new(ranks).env("ROVING_THREAD_LEVEL", level), &body);
    }
}

#[track_caller]
fn refused<T: Debug>(cause: &str, result: Result<T>) {
    assert_error(result.unwrap_err(), ErrorKind::InvalidArgument, cause);
}

/// A folder that a test shares with the ranks of its jobs, and removes in the end.
struct Folder(PathBuf);

impl Folder {
    const VARIABLE: &str = "TEST_FOLDER";

    fn new(name: &str) -> Self {
        let own = || env::temp_dir().join(format!("roving-{name}-{}", process::id()));
        let path = env::var_os(Self::VARIABLE).map_or_else(own, PathBuf::from);
        fs::create_dir_all(&path).unwrap();
        Self(path)
    }

    fn job(&self, ranks: usize) -> Job {
        Job::new(ranks).env(Self::VARIABLE, self.0.display())
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.0);
    }
}
