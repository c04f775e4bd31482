//! Files on disk, shaped like `std::fs`. The kernel cannot poll them, so a ULT's calls run on the offload pool.
//!
//! Each call is one hand-off, so buffer small reads and writes. For a call that is not here, use
//! [`blocking`](crate::blocking).
//!
//! ```
//! use std::io::{BufRead, BufReader};
//!
//! let manifest = BufReader::new(roving::fs::File::open("Cargo.toml")?);
//! assert_eq!(manifest.lines().next().unwrap()?, "[package]");
//! # Ok::<(), std::io::Error>(())
//! ```

use std::fs::{self, Metadata, OpenOptions};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::path::Path;

use roving_sync::wait::{WaitClass, WaitKind};

use crate::offload::blocking_for;

static FILE: WaitKind = WaitKind::plain("file", WaitClass::Idle);

fn offload<T: Send>(call: impl FnOnce() -> io::Result<T> + Send) -> io::Result<T> {
    blocking_for(&FILE.with([0; 3]), call)?
}

fn offload_on<T: Send>(path: impl AsRef<Path>, call: impl FnOnce(&Path) -> io::Result<T> + Send) -> io::Result<T> {
    let path = path.as_ref();
    offload(|| call(path))
}

/// Reads a whole file.
pub fn read(path: impl AsRef<Path>) -> io::Result<Vec<u8>> {
    offload_on(path, |path| fs::read(path))
}

/// Reads a whole file as UTF-8.
pub fn read_to_string(path: impl AsRef<Path>) -> io::Result<String> {
    offload_on(path, |path| fs::read_to_string(path))
}

/// Creates or replaces a whole file.
pub fn write(path: impl AsRef<Path>, contents: impl AsRef<[u8]>) -> io::Result<()> {
    let contents = contents.as_ref();
    offload_on(path, |path| fs::write(path, contents))
}

/// An open file. Dropping it closes it in place, so call [`sync_all`](Self::sync_all) first where a close can be slow.
#[derive(Debug)]
pub struct File(fs::File);

impl File {
    /// Opens a file for reading.
    pub fn open(path: impl AsRef<Path>) -> io::Result<Self> {
        Self::open_with(path, OpenOptions::new().read(true))
    }

    /// Creates or empties a file, and opens it for writing.
    pub fn create(path: impl AsRef<Path>) -> io::Result<Self> {
        Self::open_with(path, OpenOptions::new().write(true).create(true).truncate(true))
    }

    /// Opens a file as `options` say.
    pub fn open_with(path: impl AsRef<Path>, options: &OpenOptions) -> io::Result<Self> {
        offload_on(path, |path| options.open(path)).map(Self)
    }

    /// Its size, times and permissions.
    pub fn metadata(&self) -> io::Result<Metadata> {
        offload(|| self.0.metadata())
    }

    /// Cuts or extends it to `size` bytes.
    pub fn set_len(&self, size: u64) -> io::Result<()> {
        offload(|| self.0.set_len(size))
    }

    /// Waits until its contents and metadata are on disk.
    pub fn sync_all(&self) -> io::Result<()> {
        offload(|| self.0.sync_all())
    }

    /// Turns it into a `std` file.
    pub fn into_std(self) -> fs::File {
        self.0
    }
}

impl From<fs::File> for File {
    fn from(file: fs::File) -> Self {
        Self(file)
    }
}

impl AsFd for File {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

impl Read for File {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        offload(|| self.0.read(buffer))
    }

    fn read_to_end(&mut self, buffer: &mut Vec<u8>) -> io::Result<usize> {
        offload(|| self.0.read_to_end(buffer))
    }

    fn read_to_string(&mut self, buffer: &mut String) -> io::Result<usize> {
        offload(|| self.0.read_to_string(buffer))
    }
}

impl Write for File {
    fn write(&mut self, data: &[u8]) -> io::Result<usize> {
        offload(|| self.0.write(data))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Seek for File {
    fn seek(&mut self, position: SeekFrom) -> io::Result<u64> {
        offload(|| self.0.seek(position))
    }
}
