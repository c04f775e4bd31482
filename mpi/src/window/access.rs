//! The operations on a window.
#![allow(unsafe_code)]

use std::ffi::c_void;
use std::marker::PhantomData;
use std::ptr::NonNull;
use std::sync::atomic::Ordering::Acquire;
use std::sync::atomic::fence;
use std::{fmt, ptr, slice};

use mpi::Rank;
use mpi::ffi::{MPI_Aint, MPI_Datatype, MPI_Op, MPI_Request};
use mpi::raw::AsRaw;

use super::{Context, Segment, Strided};
use crate::blocking::run;
use crate::element::{Element, Integer, bytes, check_operation, check_size, datatype};
use crate::engine::Lane;
use crate::reason::Reason;
use crate::{Error, Request, Result, SystemOperation, engine, gate, raw, reason};

/// In a shared window, a block of up to this many elements is copied sooner than MPI can be asked to.
const FEW: usize = 64;
/// The most blocks of one operation that are under way at once.
const IN_FLIGHT: usize = 64;

/// The operations on a [`Window`](super::Window), which dereferences to this. [`on`](super::Window::on) gives the same
/// through a context.
///
/// Each returns once its local buffer may be used again, and suspends only its caller until then. A write is complete
/// at its target only after a fence, a sync or its context's `quiet`.
pub struct Access<'a, T> {
    /// A window's own `Access` owns it, and the others borrow that window. No count is shared between workers.
    pub(super) segment: NonNull<Segment>,
    pub(super) context: Option<&'a Context>,
    pub(super) element: PhantomData<T>,
}

// SAFETY: it stands for a `&Segment` or a `Box<Segment>`, and a segment is `Send` and `Sync`.
unsafe impl<T: Send> Send for Access<'_, T> {}
// SAFETY: as above.
unsafe impl<T: Sync> Sync for Access<'_, T> {}

impl<T> Access<'_, T> {
    #[inline(always)]
    pub(super) fn segment(&self) -> &Segment {
        // SAFETY: only the window's destructor frees it.
        unsafe { self.segment.as_ref() }
    }
}

impl<T: Element> Access<'_, T> {
    /// Writes `data` to `rank`'s array, from `index` on.
    #[inline]
    pub fn put(&self, data: &[T], rank: Rank, index: usize) -> Result<()> {
        self.put_as(&reason!("Window::put"), data, rank, Strided::run(index, data.len()))
    }

    /// Writes `data` to blocks of `rank`'s array.
    pub fn put_strided(&self, data: &[T], rank: Rank, blocks: Strided) -> Result<()> {
        self.put_as(&reason!("Window::put_strided"), data, rank, blocks)
    }

    /// Fills `buffer` from `rank`'s array, from `index` on.
    #[inline]
    pub fn get(&self, buffer: &mut [T], rank: Rank, index: usize) -> Result<()> {
        self.get_as(&reason!("Window::get"), rank, Strided::run(index, buffer.len()), buffer)
    }

    /// Fills `buffer` from blocks of `rank`'s array.
    pub fn get_strided(&self, buffer: &mut [T], rank: Rank, blocks: Strided) -> Result<()> {
        self.get_as(&reason!("Window::get_strided"), rank, blocks, buffer)
    }

    /// Starts to fill `buffer` from `rank`'s array, from `index` on.
    ///
    /// # Safety
    ///
    /// The buffer and the window must stay borrowed until the request is done. `held` is what the request holds.
    pub(crate) unsafe fn start_get<H>(&self, held: H, buffer: &mut [T], rank: Rank, index: usize) -> Result<Request<H>>
    where
        H: Send + 'static,
    {
        let (call, window) = (reason!("Scope::iget"), self.segment().handle.raw);
        let target = self.target(&call, rank, Strided::run(index, buffer.len()), buffer)?;
        let (to, at, count, of) = (buffer.as_mut_ptr(), displacement::<T>(index), buffer.len() as i32, datatype::<T>());
        // SAFETY: the elements are in range, and the caller's promise.
        unsafe {
            Request::start(call, held, |_, request| {
                raw::MPI_Rget(to.cast(), count, of, target, at, count, of, window, request)
            })
        }
    }

    /// Combines `data` into `rank`'s array, from `index` on. Each element is updated atomically.
    pub fn accumulate(&self, data: &[T], rank: Rank, index: usize, operation: SystemOperation) -> Result<()> {
        self.accumulate_as(&reason!("Window::accumulate"), data, rank, Strided::run(index, data.len()), operation)
    }

    /// Combines `data` into blocks of `rank`'s array. Each element is updated atomically.
    pub fn accumulate_strided(
        &self,
        data: &[T],
        rank: Rank,
        blocks: Strided,
        operation: SystemOperation,
    ) -> Result<()> {
        self.accumulate_as(&reason!("Window::accumulate_strided"), data, rank, blocks, operation)
    }

    /// Atomically combines `value` into one element, and gives what that was before.
    pub fn fetch_and_op(&self, value: T, rank: Rank, index: usize, operation: SystemOperation) -> Result<T> {
        let call = reason!("Window::fetch_and_op");
        check_operation::<T>(operation, &call)?;
        let target = self.target_of_one(&call, rank, index)?;
        self.write(&call, rank, || self.fetch_as(&call, value, target, index, operation.as_raw()))
    }

    /// Atomically replaces one element, and gives what it was before.
    pub fn swap(&self, value: T, rank: Rank, index: usize) -> Result<T> {
        let call = reason!("Window::swap");
        let target = self.target_of_one(&call, rank, index)?;
        self.write(&call, rank, || self.fetch_as(&call, value, target, index, raw::REPLACE))
    }

    /// Atomically reads one element.
    pub fn fetch(&self, rank: Rank, index: usize) -> Result<T> {
        let call = reason!("Window::fetch");
        self.fetch_as(&call, T::default(), self.target_of_one(&call, rank, index)?, index, raw::NO_OP)
    }

    /// Atomically replaces one element with `new` if it is `expected`, and gives what it was before.
    pub fn compare_and_swap(&self, expected: T, new: T, rank: Rank, index: usize) -> Result<T>
    where
        T: Integer,
    {
        let (call, window, mut old) = (reason!("Window::compare_and_swap"), &self.segment().handle, T::default());
        let (target, at) = (self.target_of_one(&call, rank, index)?, displacement::<T>(index));
        self.write(&call, rank, || {
            let _pass = gate::enter_to_wait(&call)?;
            let (new, expected, old) = (address(&new), address(&expected), (&raw mut old).cast());
            // SAFETY: the element is in range, and the flush ends MPI's use of the three values. MPI has no form of
            // this call with a request.
            unsafe {
                window.await_target(&call, || {
                    match raw::MPI_Compare_and_swap(new, expected, old, datatype::<T>(), target, at, window.raw) {
                        0 => raw::MPI_Win_flush_local(target, window.raw),
                        code => code,
                    }
                })
            }
        })?;
        // The caller may be spinning for a lock that a ULT of this worker holds.
        if let Ok(_pass) = gate::enter(&call) {
            // SAFETY: we hold a pass.
            unsafe { Lane::current().share_worker(&call) };
        }
        Ok(old)
    }

    /// Waits until `is_met` accepts the element at `index` of this process's own array, and gives its value.
    ///
    /// After that the caller sees whatever the writer had completed or ordered before that write. A value that is
    /// soon overwritten may be missed.
    pub fn wait_until(&self, index: usize, mut is_met: impl FnMut(T) -> bool) -> Result<T> {
        let (call, window) = (reason!("Window::wait_until"), &self.segment().handle);
        Strided::run(index, 1).check(1, self.segment().length, &call)?;
        let _pass = gate::enter_to_wait(&call)?;
        // The engine may test on any thread and must not panic, so it waits only for a change, which we then judge.
        let mut refused: Option<T> = None;
        loop {
            // SAFETY: the element is in range, nothing here is tied to a thread, and we hold a pass.
            let (value, code) = unsafe {
                engine::wait_until(&call, || {
                    engine::drive_progress();
                    let code = gate::exclusive(|| raw::MPI_Win_sync(window.raw));
                    let value = T::load(window.own.cast::<T>().add(index));
                    (code != 0 || refused.is_none_or(|old| bytes(&[old]) != bytes(&[value]))).then_some((value, code))
                })
            };
            Error::check(code, &call)?;
            // Acquire: pairs with the flush that the writer made before it wrote this element.
            fence(Acquire);
            if is_met(value) {
                return Ok(value);
            }
            refused = Some(value);
        }
    }

    #[inline(always)]
    fn put_as(&self, call: &Reason, data: &[T], rank: Rank, blocks: Strided) -> Result<()> {
        let (target, window) = (self.target(call, rank, blocks, data)?, &self.segment().handle);
        let _pass = gate::enter(call)?;
        let Some(memory) = window.memory_of(target).filter(|_| blocks.block <= FEW) else {
            // SAFETY: the elements are in range, and `data` is borrowed until the requests are done.
            return self.write(call, rank, || unsafe {
                transfer(call, blocks, data, |from, at, count, of, request| {
                    raw::MPI_Rput(from, count, of, target, at, count, of, window.raw, request)
                })
            });
        };
        self.context.map_or(Ok(()), |context| context.before_write(rank, call))?;
        for (local, remote) in blocks.starts(data.len()) {
            for (index, value) in (remote..).zip(&data[local..][..blocks.block]) {
                // SAFETY: the element is in range, and the pass keeps the memory mapped.
                unsafe { value.store(memory.cast::<T>().add(index)) };
            }
        }
        self.segment().slot.dirty.mark();
        Ok(())
    }

    #[inline(always)]
    fn get_as(&self, call: &Reason, rank: Rank, blocks: Strided, buffer: &mut [T]) -> Result<()> {
        let (target, window) = (self.target(call, rank, blocks, buffer)?, &self.segment().handle);
        let _pass = gate::enter(call)?;
        let Some(memory) = window.memory_of(target).filter(|_| blocks.block <= FEW) else {
            // SAFETY: the elements are in range, and `buffer` is borrowed until the requests are done.
            return unsafe {
                transfer(call, blocks, &raw mut *buffer, |to, at, count, of, request| {
                    raw::MPI_Rget(to, count, of, target, at, count, of, window.raw, request)
                })
            };
        };
        for (local, remote) in blocks.starts(buffer.len()) {
            for (index, value) in (remote..).zip(&mut buffer[local..][..blocks.block]) {
                // SAFETY: the element is in range, and the pass keeps the memory mapped.
                *value = unsafe { T::load(memory.cast::<T>().add(index)) };
            }
        }
        // Acquire: pairs with a writer's flush, in case the caller has read a flag.
        fence(Acquire);
        // SAFETY: we hold a pass.
        unsafe { Lane::current().share_worker(call) };
        Ok(())
    }

    fn accumulate_as(&self, call: &Reason, data: &[T], rank: Rank, blocks: Strided, by: SystemOperation) -> Result<()> {
        check_operation::<T>(by, call)?;
        let (target, window) = (self.target(call, rank, blocks, data)?, self.segment().handle.raw);
        let _pass = gate::enter(call)?;
        // SAFETY: the elements are in range, and `data` is borrowed until the requests are done.
        self.write(call, rank, || unsafe {
            transfer(call, blocks, data, |from, at, count, of, request| {
                raw::MPI_Raccumulate(from, count, of, target, at, count, of, by.as_raw(), window, request)
            })
        })
    }

    /// The element must have been checked.
    fn fetch_as(&self, call: &Reason, value: T, target: Rank, index: usize, by: MPI_Op) -> Result<T> {
        let (mut old, window, of) = (T::default(), self.segment().handle.raw, datatype::<T>());
        let (from, to, at) = (address(&value), (&raw mut old).cast(), displacement::<T>(index));
        // SAFETY: the element is in range, and both values outlive the request.
        unsafe {
            run(call, |request| {
                raw::MPI_Rget_accumulate(from, 1, of, to, 1, of, target, at, 1, of, by, window, request)
            })
        }?;
        Ok(old)
    }

    /// Checks an operation, and gives its target's rank in the window's team.
    #[inline(always)]
    fn target(&self, call: &Reason, rank: Rank, blocks: Strided, buffer: &[T]) -> Result<Rank> {
        check_size(buffer, call)?;
        blocks.check(buffer.len(), self.segment().length, call)?;
        let team = &self.segment().team;
        let Some(context) = self.context else { return team.world_rank(rank, call).map(|_| rank) };
        team.map().member(context.team().world_rank(rank, call)?).ok_or_else(|| {
            Error::invalid(call, format_args!("rank {rank} of the context's team is outside the window's team"))
        })
    }

    fn target_of_one(&self, call: &Reason, rank: Rank, index: usize) -> Result<Rank> {
        self.target(call, rank, Strided::run(index, 1), slice::from_ref(&T::default()))
    }

    /// Issues a write through MPI, and then marks the window dirty, even if only part of it was issued.
    fn write<R>(&self, call: &Reason, rank: Rank, issue: impl FnOnce() -> Result<R>) -> Result<R> {
        self.context.map_or(Ok(()), |context| context.before_write(rank, call))?;
        let result = issue();
        self.segment().slot.note_issue();
        match self.context {
            Some(context) => context.after_write(self.segment().slot, rank),
            None => _ = self.segment().slot.dirty.mark(),
        }
        result
    }
}

/// Calls `start` for each block, with its local address, its displacement, its count and the datatype, and waits until
/// all are complete here.
///
/// One request with a vector datatype will not do: MPICH 4.0 on UCX completes it while it still uses the buffer.
///
/// # Safety
///
/// The blocks must have been checked against `buffer`, the caller must hold a pass, and `start` is as for [`run`].
unsafe fn transfer<T: Element>(
    call: &Reason,
    blocks: Strided,
    buffer: *const [T],
    start: impl Fn(*mut c_void, MPI_Aint, i32, MPI_Datatype, *mut MPI_Request) -> i32,
) -> Result<()> {
    gate::check_may_wait(call)?;
    let (mut starts, mut requests, mut code) = (blocks.starts(buffer.len()), [raw::request_null(); IN_FLIGHT], 0);
    loop {
        let mut started = 0;
        while code == 0
            && let Some(request) = requests.get_mut(started)
            && let Some((local, remote)) = starts.next()
        {
            let (local, at) = (buffer.cast::<T>().wrapping_add(local).cast_mut().cast(), displacement::<T>(remote));
            code = gate::exclusive(|| start(local, at, blocks.block as i32, datatype::<T>(), request));
            started += usize::from(code == 0);
        }
        // Even after a failure, since they use the buffer.
        for request in &mut requests[..started] {
            // SAFETY: the request has been started, and is ours alone.
            let ending = unsafe { engine::wait(call, request, raw::status_ignore()) };
            code = if code == 0 { ending } else { code };
        }
        if started < IN_FLIGHT {
            return Error::check(code, call);
        }
    }
}

fn displacement<T>(index: usize) -> MPI_Aint {
    (index * size_of::<T>()) as MPI_Aint
}

fn address<T>(value: &T) -> *const c_void {
    ptr::from_ref(value).cast()
}

impl<T> fmt::Debug for Access<'_, T> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Segment { team, length, handle, .. } = self.segment();
        let mut out = out.debug_struct("Window");
        out.field("team", team).field("len", length).field("is_shared", &handle.is_shared()).finish_non_exhaustive()
    }
}
