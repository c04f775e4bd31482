//! As much of MPI-IO as a checkpoint needs.
//!
//! Every call is MPI's blocking one, offloaded. Opening, closing and setting a view have no other form, and ROMIO's
//! requests would not move while they wait in the engine's line.
//!
//! MPI may report a collective call's failure to only some ranks, which would leave the others waiting in the next. So
//! the ranks compare outcomes before and after each. That wait is nonblocking, so a late rank holds up no worker.
#![allow(unsafe_code)]

use std::ffi::{CStr, CString};
use std::fs::OpenOptions;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::time::Duration;
use std::{fmt, io};

use mpi::datatype::{Pointer, PointerMut};
use mpi::ffi::{self, MPI_Datatype, MPI_File, MPI_Status};
use mpi::raw::AsRaw;
use roving_sync::Mutex;

use crate::element::{Element, check_size, datatype};
use crate::reason::Reason;
use crate::{Comm, Error, ErrorKind, Result, Subarray, SystemOperation, View, ViewMut, gate, offload, raw, reason};

/// Elements are stored as they are in memory.
const NATIVE: &CStr = c"native";
/// Open MPI copies the path and a suffix into 256 bytes, without a check.
const LONGEST_IN_OPEN_MPI: usize = 220;
/// How long a rank whose part of a collective transfer has failed waits for the others. ROMIO may never let them out.
const PATIENCE: Duration = Duration::from_secs(5);

/// A file that all ranks of a communicator have open. Offsets are in bytes, and elements are stored as in memory.
///
/// A collective call that fails on one rank fails on all. Every rank must make its collective calls on files in the
/// same order, even on different files.
///
/// End with [`close`](Self::close). Dropping a file leaves it open for the rest of the job, since closing is
/// collective, and a rank that leaves with an error must not wait for the others.
pub struct File {
    /// Between calls its view is the whole file, as bytes.
    handle: Mutex<Handle>,
    /// A duplicate, on which the ranks compare outcomes.
    comm: Comm,
    path: PathBuf,
    is_writable: bool,
    /// A failure that the other ranks have not heard of, after which no collective call can match theirs.
    unshared: OnceLock<Error>,
}

struct Handle(MPI_File);

// SAFETY: a handle means the same on every thread, and the gate decides which of them may call MPI with it.
unsafe impl Send for Handle {}

impl File {
    /// Opens a file for reading. It is collective.
    pub fn open(comm: &Comm, path: impl AsRef<Path>) -> Result<Self> {
        Self::new(comm, path.as_ref(), false, &reason!("File::open"))
    }

    /// Makes a file, or empties the one that is there, for writing and reading. It is collective.
    pub fn create(comm: &Comm, path: impl AsRef<Path>) -> Result<Self> {
        let call = reason!("File::create");
        let file = Self::new(comm, path.as_ref(), true, &call)?;
        // SAFETY: it takes only the handle.
        file.together(&call, |file| unsafe { raw::MPI_File_set_size(*file, 0) }).map(|()| file)
    }

    fn new(comm: &Comm, path: &Path, is_writable: bool, call: &Reason) -> Result<Self> {
        // SAFETY: it is a C constant.
        let handle = Mutex::new(Handle(unsafe { ffi::RSMPI_FILE_NULL }));
        let file =
            Self { handle, comm: comm.duplicate()?, path: path.to_owned(), is_writable, unshared: OnceLock::new() };
        let name = file.agree(call, file.name(call))?;
        // Open MPI hangs if only some ranks can open it.
        if raw::is_open_mpi() {
            let makes = is_writable && comm.rank() == 0;
            file.agree(call, if makes { file.try_path(call, true) } else { Ok(()) })?;
            file.agree(call, file.try_path(call, false))?;
        }
        let mode = if is_writable { ffi::MPI_MODE_CREATE | ffi::MPI_MODE_RDWR } else { ffi::MPI_MODE_RDONLY };
        // SAFETY: the name ends with a NUL, and it writes only the handle. A file's errors return by default.
        file.together(call, |handle| unsafe {
            raw::MPI_File_open(file.comm.as_raw(), name.as_ptr(), mode as i32, raw::info_null(), handle)
        })?;
        Ok(file)
    }

    /// The length in bytes. It includes other ranks' writes once there has been a [`sync`](Self::sync).
    pub fn size(&self) -> Result<u64> {
        self.size_for(&reason!("File::size"))
    }

    /// Writes `data` at `offset`. It is not collective.
    pub fn write_at<T: Element>(&self, offset: u64, data: &[T]) -> Result<()> {
        let (call, count, of) = (reason!("File::write_at"), data.len() as i32, datatype::<T>());
        check_size(data, &call)?;
        self.check_write(&call, offset, size_of_val(data))?;
        // SAFETY: the data is borrowed throughout, and has so many elements.
        self.transfer(&call, (count, of), |file, status| unsafe {
            raw::MPI_File_write_at(file, offset as _, data.as_ptr().cast(), count, of, status)
        })
    }

    /// Fills `buffer` from `offset`, or gives [`ErrorKind::ShortTransfer`] if the file ends first. It is not collective.
    pub fn read_at<T: Element>(&self, offset: u64, buffer: &mut [T]) -> Result<()> {
        let (call, count, of) = (reason!("File::read_at"), buffer.len() as i32, datatype::<T>());
        check_size(buffer, &call)?;
        self.check_read(&call, offset, size_of_val(buffer))?;
        // SAFETY: the buffer is borrowed throughout, and has so many elements, for which any bits are valid.
        self.transfer(&call, (count, of), |file, status| unsafe {
            raw::MPI_File_read_at(file, offset as _, buffer.as_mut_ptr().cast(), count, of, status)
        })
    }

    /// Writes `data` as this rank's `block` of a global array that starts at `offset`. It is collective.
    ///
    /// The two must have the same number of elements, which may be none. The ranks' blocks must not overlap.
    pub fn write_block<T: Element>(&mut self, offset: u64, block: &Subarray<T>, data: View<'_, T>) -> Result<()> {
        let (call, (count, of)) = (reason!("File::write_block"), data.subarray.layout());
        let checked = self.check_write(&call, offset, block.array_len() * size_of::<T>());
        // SAFETY: the view is borrowed throughout, and has this layout.
        self.transfer_block(&call, checked, (offset, block), data.subarray, |file, status| unsafe {
            raw::MPI_File_write_at_all(file, 0, data.pointer(), count, of, status)
        })
    }

    /// Fills `buffer` from this rank's `block` of a global array that starts at `offset`. It is collective.
    ///
    /// The two must have the same number of elements, which may be none. If the file ends before the global array
    /// does, nothing is read, and the error is [`ErrorKind::ShortTransfer`].
    pub fn read_block<T: Element>(
        &mut self,
        offset: u64,
        block: &Subarray<T>,
        mut buffer: ViewMut<'_, T>,
    ) -> Result<()> {
        let (call, (count, of)) = (reason!("File::read_block"), buffer.subarray.layout());
        let checked = self.check_read(&call, offset, block.array_len() * size_of::<T>());
        // SAFETY: the view is borrowed throughout, and has this layout.
        self.transfer_block(&call, checked, (offset, block), buffer.subarray, |file, status| unsafe {
            raw::MPI_File_read_at_all(file, 0, buffer.pointer_mut(), count, of, status)
        })
    }

    /// Puts every rank's earlier writes on the storage, where every rank's later reads see them. It is collective.
    pub fn sync(&mut self) -> Result<()> {
        let call = reason!("File::sync");
        self.agree(&call, self.check_write(&call, 0, 0))?;
        // SAFETY: it takes only the handle.
        let sync = || self.together(&call, |file| unsafe { raw::MPI_File_sync(*file) });
        // MPI asks for one sync by the writer, and a later one by the reader.
        sync().and_then(|()| sync())
    }

    /// Closes the file, and reports an error from any rank. It is collective.
    pub fn close(self) -> Result<()> {
        let call = reason!("File::close");
        self.agree(&call, Ok(()))?;
        // SAFETY: nothing uses the handle again.
        self.together(&call, |file| unsafe { raw::MPI_File_close(file) })
    }

    fn name(&self, call: &Reason) -> Result<CString> {
        let bytes = self.path.as_os_str().as_bytes();
        if raw::is_open_mpi() && bytes.len() > LONGEST_IN_OPEN_MPI {
            let cause = format!("Open MPI takes a path of at most {LONGEST_IN_OPEN_MPI} bytes; give a relative one");
            return Err(self.invalid(call, cause));
        }
        // Open MPI 4 fails on a name of one character.
        let folder: &[u8] = if matches!(bytes, [byte] if *byte != b'/') { b"./" } else { b"" };
        CString::new([folder, bytes].concat()).map_err(|_| self.invalid(call, "the path has a NUL byte"))
    }

    fn try_path(&self, call: &Reason, creates: bool) -> Result<()> {
        let open = || OpenOptions::new().read(true).write(self.is_writable).create(creates).open(&self.path).map(drop);
        roving::blocking_for(call, open).flatten().map_err(|error| {
            let class = match error.kind() {
                io::ErrorKind::NotFound => ffi::MPI_ERR_NO_SUCH_FILE,
                io::ErrorKind::PermissionDenied => ffi::MPI_ERR_ACCESS,
                _ => ffi::MPI_ERR_IO,
            } as i32;
            self.error(ErrorKind::Mpi { code: class, class }, call, error)
        })
    }

    fn size_for(&self, call: &Reason) -> Result<u64> {
        let mut size = 0;
        // SAFETY: it writes only the size.
        self.alone(call, |file| unsafe { raw::MPI_File_get_size(*file, &mut size) }).map(|()| size as u64)
    }

    fn check_write(&self, call: &Reason, offset: u64, bytes: usize) -> Result<()> {
        if !self.is_writable {
            return Err(self.invalid(call, "the file was opened only for reading"));
        } else if i64::try_from(offset.saturating_add(bytes as u64)).is_err() {
            return Err(self.invalid(call, format_args!("{bytes} bytes at {offset} would end beyond any file")));
        }
        Ok(())
    }

    /// A collective read's status does not tell that the file ended.
    fn check_read(&self, call: &Reason, offset: u64, bytes: usize) -> Result<()> {
        let size = self.size_for(call)?;
        if offset.saturating_add(bytes as u64) <= size {
            return Ok(());
        }
        let cause = format_args!("{bytes} bytes are wanted at {offset}, but the file has only {size}");
        Err(self.error(ErrorKind::ShortTransfer, call, cause))
    }

    /// Makes a collective read or write of `local`, through a view of the block, unless a rank's checks have failed.
    fn transfer_block<T: Element>(
        &self,
        call: &Reason,
        checked: Result<()>,
        (offset, block): (u64, &Subarray<T>),
        local: &Subarray<T>,
        make: impl FnOnce(MPI_File, &mut MPI_Status) -> i32,
    ) -> Result<()> {
        let (wanted, given) = (block.len(), local.len());
        let mismatch = || self.invalid(call, format_args!("the block has {wanted} elements, but the view has {given}"));
        self.agree(call, if wanted == given { checked } else { Err(mismatch()) })?;
        let set_view = |offset: u64, element, layout| {
            // SAFETY: both types are committed, and the second is made of the first.
            self.together(call, |file| unsafe {
                raw::MPI_File_set_view(*file, offset as _, element, layout, NATIVE.as_ptr(), raw::info_null())
            })
        };
        let moved = set_view(offset, datatype::<T>(), block.layout().1)
            .and_then(|()| self.agree_within(call, self.transfer(call, local.layout(), make), PATIENCE));
        if self.unshared.get().is_some() { moved } else { moved.and(set_view(0, datatype::<u8>(), datatype::<u8>())) }
    }

    /// Makes a read or a write, and checks that it has moved `count` of the datatype.
    fn transfer(
        &self,
        call: &Reason,
        (count, of): (i32, MPI_Datatype),
        make: impl FnOnce(MPI_File, &mut MPI_Status) -> i32,
    ) -> Result<()> {
        let (mut status, mut moved) = (raw::empty_status(), 0);
        self.alone(call, |file| match make(*file, &mut status) {
            // SAFETY: MPI filled the status, and the datatype is live.
            0 => unsafe { raw::MPI_Get_count(&status, of, &mut moved) },
            code => code,
        })?;
        if moved == count {
            return Ok(());
        }
        Err(self.error(ErrorKind::ShortTransfer, call, "MPI moved only part of the data, and gave no reason"))
    }

    /// Offloads MPI calls on the handle. `make` may run on another OS thread, so it holds only handles and elements.
    fn alone(&self, call: &Reason, make: impl FnOnce(&mut MPI_File) -> i32) -> Result<()> {
        let (_pass, mut handle) = (gate::enter_to_wait(call)?, self.handle.lock());
        // SAFETY: we hold a pass, and handles and elements mean the same on every thread.
        let code = unsafe { offload::run_anyhow(call, || make(&mut handle.0)) };
        Error::check(code, call).map_err(|error| Error::new(error.kind(), self.path.display(), error))
    }

    /// Like [`alone`](Self::alone), for a collective call that all ranks have agreed to make.
    fn together(&self, call: &Reason, make: impl FnOnce(&mut MPI_File) -> i32) -> Result<()> {
        self.agree(call, self.alone(call, make))
    }

    /// Gives `own` back, unless it is a success and another rank's is not. It is collective.
    fn agree<T>(&self, call: &Reason, own: Result<T>) -> Result<T> {
        self.agree_within(call, own, Duration::MAX)
    }

    /// The same, but a rank that has failed waits no longer than `patience` for the others.
    fn agree_within<T>(&self, call: &Reason, own: Result<T>, patience: Duration) -> Result<T> {
        if let Some(error) = self.unshared.get() {
            return Err(error.clone());
        }
        gate::check_may_wait(call)?;
        let vote = if own.is_err() { self.comm.rank() } else { self.comm.size() };
        let mut voting = self.comm.iall_reduce_in_place(vote, SystemOperation::min())?;
        if let Err(error) = &own
            && !voting.wait_for(patience)?
        {
            let cause = "other ranks are still inside this call, so the job has to end";
            return Err(self.unshared.get_or_init(|| Error::new(error.kind(), error, cause)).clone());
        }
        let (failed, _) = voting.wait()?;
        if failed == self.comm.size() {
            return own;
        }
        let mut text = own.as_ref().err().map(Error::to_string).unwrap_or_default().into_bytes();
        let mut length = text.len();
        self.comm.broadcast(&mut length, failed)?;
        text.resize(length, 0);
        self.comm.broadcast(&mut text, failed)?;
        let cause = format!("rank {failed} failed: {}", String::from_utf8_lossy(&text));
        own.and(Err(Error::new(ErrorKind::OtherRank, call, cause)))
    }

    fn error(&self, kind: ErrorKind, call: &Reason, cause: impl fmt::Display) -> Error {
        Error::new(kind, format_args!("{}: {call}", self.path.display()), cause)
    }

    fn invalid(&self, call: &Reason, cause: impl fmt::Display) -> Error {
        self.error(ErrorKind::InvalidArgument, call, cause)
    }
}

impl fmt::Debug for File {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("File").field("path", &self.path).finish_non_exhaustive()
    }
}
