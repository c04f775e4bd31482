//! Requests on borrowed buffers.
//!
//! Each is an ordinary [`Request`] on a [`Loan`]. The scope owns it, and the caller gets only a handle, so forgetting
//! a handle cannot end a borrow early.
#![allow(unsafe_code)]

use std::cell::RefCell;
use std::ffi::c_void;
use std::fmt;
use std::marker::PhantomData;
use std::mem::MaybeUninit;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::rc::Rc;
use std::time::Duration;

use mpi::datatype::{AsDatatype, Buffer, BufferMut, Collection, DatatypeRef, Pointer, PointerMut};
use mpi::ffi::MPI_Datatype;
use mpi::raw::{AsRaw, FromRaw};
use mpi::{Count, Rank, Tag};
use roving::diagnosis;

use crate::buffer::count_of;
use crate::element::datatype;
use crate::{Access, Comm, Element, Request, Result, Select, Status, gate, reason};

/// How long a scope that has failed waits for a send before it says so. Until it returns, nobody else can.
const PATIENCE: Duration = Duration::from_secs(2);

/// Calls `body`, which may start requests on borrowed buffers, and then waits for those that it has not waited for.
///
/// The result is the body's error, or else the first error among those requests. If the body fails or panics, the
/// receives that it left are cancelled, and their messages go to later receives. Sends and gets are still waited for.
/// Finalising MPI waits for the scope to end.
///
/// ```standalone_crate
/// # let mpi = roving_mpi::Mpi::init()?;
/// # let (world, me) = (mpi.world(), mpi.world().rank());
/// let mut row = [1, 2, 0, 0];
/// let (left, right) = row.split_at_mut(2);
/// roving_mpi::scope(|scope| {
///     scope.irecv(&world, right, me, 0)?;
///     scope.isend(&world, left, me, 0)?;
///     Ok(())
/// })?;
/// assert_eq!(row, [1, 2, 1, 2]);
/// # Ok::<(), roving_mpi::Error>(())
/// ```
///
/// A buffer must outlast the scope:
///
/// ```compile_fail,E0597
/// # fn check(world: &roving_mpi::Comm) -> roving_mpi::Result<()> {
/// roving_mpi::scope(|scope| {
///     let mut word = 0;
///     scope.irecv(world, &mut word, 0, 0)?;
///     Ok(())
/// })
/// # }
/// ```
///
/// Forgetting a request does not end its borrow:
///
/// ```compile_fail,E0506
/// # fn check(world: &roving_mpi::Comm, mut word: i32) -> roving_mpi::Result<()> {
/// roving_mpi::scope(|scope| {
///     std::mem::forget(scope.irecv(world, &mut word, 0, 0)?);
///     word = 1;
///     Ok(())
/// })
/// # }
/// ```
pub fn scope<'env, T>(body: impl FnOnce(&Scope<'env>) -> Result<T>) -> Result<T> {
    let _pass = gate::enter_to_wait(&reason!("roving_mpi::scope"))?;
    let scope = Scope { slots: RefCell::default(), datatypes: RefCell::default(), env: PhantomData };
    let outcome = catch_unwind(AssertUnwindSafe(|| body(&scope)));
    let failure: Option<&dyn fmt::Display> = match &outcome {
        Ok(Ok(_)) => None,
        Ok(Err(error)) => Some(error),
        Err(_) => Some(&"a panic"),
    };
    let (mut left, mut ending) = (Vec::from_iter(scope.slots.take().iter().filter_map(|slot| slot.take())), Ok(()));
    // Receives go last. If ranks that fail together cancelled them first, none of their sends could end.
    left.sort_by_key(Request::is_receive);
    for mut request in left {
        if let Some(failure) = failure
            && !request.is_receive()
            && request.wait_for(PATIENCE) == Ok(false)
        {
            diagnosis::print(&format!("a scope has waited {PATIENCE:?} for {request:?} since it failed: {failure}"));
        }
        // SAFETY: we hold a pass.
        ending = ending.and(unsafe { request.see_out(failure.is_some()) });
    }
    outcome.unwrap_or_else(|panic| resume_unwind(panic)).and_then(|value| ending.map(|()| value))
}

/// Starts requests whose buffers are borrowed for `'env`. See [`scope`].
pub struct Scope<'env> {
    slots: RefCell<Vec<Slot>>,
    /// A buffer's datatype may be freed when it is dropped.
    datatypes: RefCell<Vec<Box<dyn AsRaw<Raw = MPI_Datatype> + 'env>>>,
    /// Invariant, so that `'env` cannot shrink to a part of the body.
    env: PhantomData<&'env mut &'env ()>,
}

/// Empty once its request has been waited for.
type Slot = Rc<RefCell<Option<Request<Loan>>>>;

impl<'env> Scope<'env> {
    /// Starts to send `data`, as [`Comm::isend`] does.
    pub fn isend<B: Buffer + ?Sized>(
        &self,
        comm: &Comm,
        data: &'env B,
        destination: Rank,
        tag: Tag,
    ) -> Result<ScopedRequest<'_, &'env B>> {
        self.start(data, |data| comm.isend(self.loan(*data, data.pointer().cast_mut())?, destination, tag))
    }

    /// Starts to receive into `buffer`, as [`Comm::irecv`] does.
    pub fn irecv<B: BufferMut + ?Sized>(
        &self,
        comm: &Comm,
        buffer: &'env mut B,
        source: impl Into<Select>,
        tag: impl Into<Select>,
    ) -> Result<ScopedRequest<'_, &'env mut B>> {
        self.start(buffer, |buffer| {
            let loan = self.loan(&**buffer, std::ptr::null_mut())?;
            comm.irecv(Loan { at: buffer.pointer_mut(), ..loan }, source, tag)
        })
    }

    /// Starts to fill `buffer` from `rank`'s array in a window, from `index` on, as [`Access::get`] does.
    pub fn iget<T: Element>(
        &self,
        window: &'env Access<'_, T>,
        buffer: &'env mut [T],
        rank: Rank,
        index: usize,
    ) -> Result<ScopedRequest<'_, &'env mut [T]>> {
        let unused = Loan { at: std::ptr::null_mut(), count: 0, datatype: datatype::<T>() };
        // SAFETY: the buffer and the window are borrowed until the scope has seen the request out.
        self.start(buffer, |buffer| unsafe { window.start_get(unused, buffer, rank, index) })
    }

    fn loan<B: Collection + AsDatatype + ?Sized + 'env>(&self, buffer: &B, at: *mut c_void) -> Result<Loan> {
        let call = reason!("roving_mpi::scope");
        // Asking for a datatype may call MPI.
        let (_pass, datatype) = (gate::enter(&call)?, buffer.as_datatype());
        let loan = Loan { at, count: count_of(buffer, &call)?, datatype: datatype.as_raw() };
        self.datatypes.borrow_mut().push(Box::new(datatype));
        Ok(loan)
    }

    fn start<R>(&self, borrow: R, start: impl FnOnce(&mut R) -> Result<Request<Loan>>) -> Result<ScopedRequest<'_, R>> {
        let mut borrow = MaybeUninit::new(borrow);
        // SAFETY: it has just been initialised.
        let slot = Rc::new(RefCell::new(Some(start(unsafe { borrow.assume_init_mut() })?)));
        self.slots.borrow_mut().push(slot.clone());
        Ok(ScopedRequest { slot, borrow, scope: PhantomData })
    }
}

impl fmt::Debug for Scope<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Scope").finish_non_exhaustive()
    }
}

/// An operation of a [`Scope`], with the borrow `R` of its buffer. Dropping it leaves the wait to the scope.
pub struct ScopedRequest<'scope, R> {
    slot: Slot,
    /// Always initialised. As a plain reference, each move would claim the buffer while MPI uses it.
    borrow: MaybeUninit<R>,
    scope: PhantomData<&'scope ()>,
}

impl<R> ScopedRequest<'_, R> {
    /// Waits until the operation is done, and gives the buffer back. Only a receive's status means anything.
    pub fn wait(self) -> Result<(R, Status)> {
        // If the wait is refused, the request stays with the scope.
        while !self.with_request(|request| request.wait_for(Duration::MAX))? {}
        let (_, status) = self.slot.take().expect("only this takes it while the scope lasts").wait()?;
        // SAFETY: it is initialised, and MPI is done with the buffer.
        Ok((unsafe { self.borrow.assume_init() }, status))
    }

    /// Whether the operation is done, so that [`wait`](Self::wait) returns at once. If not, other ULTs run once.
    pub fn test(&mut self) -> Result<bool> {
        self.with_request(Request::test)
    }

    fn with_request<T>(&self, call: impl FnOnce(&mut Request<Loan>) -> T) -> T {
        call(self.slot.borrow_mut().as_mut().expect("only `wait` takes it while the scope lasts"))
    }
}

impl<R> fmt::Debug for ScopedRequest<'_, R> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.with_request(|request| request.fmt(out))
    }
}

/// A borrowed buffer, less its lifetime. Its scope keeps the memory and the datatype valid while its request lasts.
struct Loan {
    at: *mut c_void,
    count: Count,
    datatype: MPI_Datatype,
}

// SAFETY: only MPI uses the memory, and a handle means the same on every thread.
unsafe impl Send for Loan {}

// SAFETY: this and the next three give what the borrowed buffer gave.
unsafe impl AsDatatype for Loan {
    type Out = DatatypeRef<'static>;

    fn as_datatype(&self) -> Self::Out {
        // SAFETY: the scope holds the datatype.
        unsafe { DatatypeRef::from_raw(self.datatype) }
    }
}

// SAFETY: as above.
unsafe impl Collection for Loan {
    fn count(&self) -> Count {
        self.count
    }
}

// SAFETY: as above.
unsafe impl Pointer for Loan {
    fn pointer(&self) -> *const c_void {
        self.at
    }
}

// SAFETY: as above.
unsafe impl PointerMut for Loan {
    fn pointer_mut(&mut self) -> *mut c_void {
        self.at
    }
}

// SAFETY: only the loan of a `Buffer` is sent.
unsafe impl Buffer for Loan {}
// SAFETY: only the loan of a `BufferMut` is received into.
unsafe impl BufferMut for Loan {}
