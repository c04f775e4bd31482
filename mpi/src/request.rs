//! Operations that are under way, and the waits for them.
#![allow(unsafe_code)]

use std::fmt;
use std::pin::Pin;
use std::ptr::NonNull;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use mpi::datatype::{Buffer, BufferMut};
use mpi::ffi::MPI_Request;
use mpi::raw::AsRaw;
use mpi::{Rank, Tag};
use roving::diagnosis::RequestSpan;

use crate::comm::Started;
use crate::point_to_point::Mode;
use crate::reason::Reason;
use crate::{Comm, Error, Result, Select, Status, engine, gate, raw, reason};

impl Comm {
    /// Starts to send `data`, which the request holds until it is done.
    pub fn isend<B: Buffer + Send + 'static>(&self, data: B, destination: Rank, tag: Tag) -> Result<Request<B>> {
        self.start_owned(reason!("MPI_Isend", destination, tag, self.as_raw()), Mode::Standard, data, destination, tag)
    }

    /// Like [`isend`](Self::isend), but it is not done until a receive has matched it.
    pub fn issend<B: Buffer + Send + 'static>(&self, data: B, destination: Rank, tag: Tag) -> Result<Request<B>> {
        let call = reason!("MPI_Issend", destination, tag, self.as_raw());
        self.start_owned(call, Mode::Synchronous, data, destination, tag)
    }

    fn start_owned<B>(&self, call: Reason, mode: Mode, data: B, destination: Rank, tag: Tag) -> Result<Request<B>>
    where
        B: Buffer + Send + 'static,
    {
        // SAFETY: the operation uses only the data that it is given.
        unsafe {
            Request::start(call, data, OnDrop::Finish, |data, request| {
                self.start_send(mode, data, destination, tag, request)
            })
        }
    }

    /// Starts to receive into `buffer`, which the request holds until it is done.
    pub fn irecv<B>(&self, buffer: B, source: impl Into<Select>, tag: impl Into<Select>) -> Result<Request<B>>
    where
        B: BufferMut + Send + 'static,
    {
        let (source, tag) = (source.into().source(), tag.into().tag());
        let call = reason!("MPI_Irecv", source, tag, self.as_raw());
        // SAFETY: the operation uses only the buffer that it is given.
        unsafe {
            Request::start(call, buffer, OnDrop::Cancel, |buffer, request| {
                self.start_recv(buffer, source, tag, request)
            })
        }
    }
}

/// An operation that is under way, with the buffer that it uses. Wait for it, or `.await` it.
///
/// Dropping it, or its future, never blocks. A send goes on, a receive is cancelled unless it has already matched a
/// message, and the buffer is freed once MPI is done with it.
///
/// ```no_run
/// # async fn example(world: roving_mpi::Comm) -> roving_mpi::Result<()> {
/// let sending = world.isend(vec![1.0, 2.0], 1, 0)?;
/// let (received, status) = world.irecv(vec![0.0; 2], 1, 0)?.await?;
/// sending.wait()?;
/// # Ok(()) }
/// ```
#[must_use = "dropping a receive cancels it"]
pub struct Request<B: Send + 'static>(Option<Operation<B>>);

/// What becomes of an operation that nobody wants any longer. MPI can cancel only a receive.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum OnDrop {
    Cancel,
    Finish,
}

struct Operation<B> {
    call: Reason,
    handle: MPI_Request,
    /// A `Box` that MPI points into. It is leaked unless the operation finishes.
    buffer: NonNull<B>,
    /// Whatever else MPI uses meanwhile.
    held: Option<Box<dyn Send>>,
    on_drop: OnDrop,
    outcome: Option<Result<Status>>,
    _traced: RequestSpan,
}

// SAFETY: it owns the buffer, a request means the same on every thread, and the gate decides which may call MPI.
unsafe impl<B: Send> Send for Operation<B> {}

impl<B> Operation<B> {
    /// Returns whether it is done. MPI must be initialised, and the level must admit this thread.
    fn test(&mut self) -> bool {
        if self.outcome.is_none() {
            let (mut done, mut status) = (0, raw::empty_status());
            // SAFETY: the request is active, and ours alone.
            let code = gate::exclusive(|| unsafe { raw::MPI_Test(&mut self.handle, &mut done, &mut status) });
            if done != 0 || code != 0 {
                self.outcome = Some(Error::check(code, &self.call).map(|()| Status(status)));
            }
        }
        self.outcome.is_some()
    }

    /// Gives the buffer back, once [`test`](Self::test) has returned `true`.
    fn finish(self) -> Result<(B, Status)> {
        let outcome = self.outcome.expect("only an operation that is done gives its buffer back");
        // SAFETY: it came from a `Box`, and MPI is done with it.
        let buffer = unsafe { Box::from_raw(self.buffer.as_ptr()) };
        outcome.map(|status| (*buffer, status))
    }
}

impl<B: Send + 'static> Operation<B> {
    /// Leaves the operation to the engine, but for the right to cancel it.
    fn submit(self) -> (engine::Submitted<Result<(B, Status)>>, CancelOnDrop<B>) {
        let call = self.call;
        let shared = Arc::new(Mutex::new(Some(self)));
        let canceller = CancelOnDrop(shared.clone());
        let submitted = engine::submit(call, move |abandoned| {
            let mut slot = shared.lock().unwrap_or_else(PoisonError::into_inner);
            if abandoned {
                slot.as_mut()?.cancel();
            }
            slot.take_if(|this| this.test()).map(Self::finish)
        });
        (submitted, canceller)
    }

    /// Cancels a receive, once. The conditions are those of [`test`](Self::test).
    fn cancel(&mut self) {
        if self.on_drop == OnDrop::Cancel && self.outcome.is_none() {
            self.on_drop = OnDrop::Finish;
            // SAFETY: the request is an active receive.
            gate::exclusive(|| unsafe { raw::MPI_Cancel(&mut self.handle) });
        }
    }
}

/// Cancels at once, where this thread may, so that a receive cannot take a message that is meant for its successor.
struct CancelOnDrop<B: Send + 'static>(Arc<Mutex<Option<Operation<B>>>>);

impl<B: Send + 'static> Drop for CancelOnDrop<B> {
    fn drop(&mut self) {
        if let Some(operation) = &mut *self.0.lock().unwrap_or_else(PoisonError::into_inner)
            && let Ok(_pass) = gate::enter(&operation.call)
        {
            operation.cancel();
        }
    }
}

impl<B: Send + 'static> Request<B> {
    /// Moves `buffer` to where it will stay, and has `start` make the nonblocking call on it.
    ///
    /// # Safety
    ///
    /// If `start` returns zero it must have started the request, on no memory but what the buffer owns.
    pub(crate) unsafe fn start<S: Started>(
        call: Reason,
        buffer: B,
        on_drop: OnDrop,
        start: impl FnOnce(&mut B, *mut MPI_Request) -> S,
    ) -> Result<Self> {
        let _pass = gate::enter(&call)?;
        let _traced = RequestSpan::begin(&call);
        let (mut buffer, mut handle) = (NonNull::from(Box::leak(Box::new(buffer))), raw::request_null());
        // SAFETY: the buffer is ours alone.
        if let Err(error) = gate::exclusive(|| start(unsafe { buffer.as_mut() }, &mut handle)).check(&call) {
            // SAFETY: it came from a `Box`, and MPI has refused it.
            drop(unsafe { Box::from_raw(buffer.as_ptr()) });
            return Err(error);
        }
        Ok(Self(Some(Operation { call, handle, buffer, held: None, on_drop, outcome: None, _traced })))
    }

    /// Keeps `what` until the operation is done.
    pub(crate) fn holding(mut self, what: impl Send + 'static) -> Self {
        self.operation().held = Some(Box::new(what));
        self
    }

    fn operation(&mut self) -> &mut Operation<B> {
        self.0.as_mut().expect("only a method that consumes the request takes its operation")
    }

    fn take(&mut self) -> Operation<B> {
        self.0.take().expect("the operation is taken only once")
    }

    /// Waits until the operation is done, and gives the buffer back. A send's status means nothing.
    pub fn wait(mut self) -> Result<(B, Status)> {
        self.wait_until_done(None)?;
        self.take().finish()
    }

    /// Whether the operation is done, so that [`wait`](Self::wait) returns at once. If not, other ULTs run once.
    pub fn test(&mut self) -> Result<bool> {
        let operation = self.operation();
        let _pass = gate::enter(&operation.call)?;
        if !operation.test() {
            engine::yield_after_miss(&operation.call);
        }
        Ok(operation.outcome.is_some())
    }

    /// Waits at most `timeout` for the operation to be done, and returns whether it is.
    pub fn wait_for(&mut self, timeout: Duration) -> Result<bool> {
        self.wait_until_done(Instant::now().checked_add(timeout))
    }

    /// Waits no later than `deadline` for the operation to be done, and returns whether it is.
    pub fn wait_until(&mut self, deadline: Instant) -> Result<bool> {
        self.wait_until_done(Some(deadline))
    }

    fn wait_until_done(&mut self, deadline: Option<Instant>) -> Result<bool> {
        let operation = self.operation();
        if operation.outcome.is_none() {
            let call = operation.call;
            let _pass = gate::enter(&call)?;
            let is_late = || deadline.is_some_and(|deadline| Instant::now() >= deadline);
            // SAFETY: the operation is `Send`.
            unsafe { engine::wait_until(&call, || (operation.test() || is_late()).then_some(())) };
        }
        Ok(operation.outcome.is_some())
    }
}

impl<B: Send + 'static> IntoFuture for Request<B> {
    type Output = Result<(B, Status)>;
    type IntoFuture = Pin<Box<dyn Future<Output = Self::Output> + Send>>;

    fn into_future(mut self) -> Self::IntoFuture {
        Box::pin(async move {
            let operation = self.operation();
            if gate::enter(&operation.call).map(|_pass| operation.test())? {
                return self.wait();
            }
            let (submitted, _canceller) = self.take().submit();
            submitted.await?
        })
    }
}

impl<B: Send + 'static> Drop for Request<B> {
    fn drop(&mut self) {
        let Some(mut operation) = self.0.take() else { return };
        if let Ok(_pass) = gate::enter(&operation.call) {
            operation.cancel();
            operation.test();
        }
        if operation.outcome.is_some() { drop(operation.finish()) } else { drop(operation.submit()) }
    }
}

impl<B: Send + 'static> fmt::Debug for Request<B> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|operation| write!(out, "Request({})", operation.call))
    }
}

/// Waits for every request, and gives their buffers and statuses in order, or else the first one's error.
pub fn wait_all<B: Send + 'static>(requests: impl IntoIterator<Item = Request<B>>) -> Result<Vec<(B, Status)>> {
    // All are started before any is waited for, and all are waited for before an error is returned.
    let requests = Vec::from_iter(requests);
    Vec::from_iter(requests.into_iter().map(Request::wait)).into_iter().collect()
}

/// Waits until one of the requests is done, and gives its index, or `None` if there are none. [`Request::wait`] then
/// returns at once.
pub fn wait_any<B: Send + 'static>(requests: &mut [Request<B>]) -> Result<Option<usize>> {
    wait_among(requests, |requests| requests.iter_mut().position(|request| request.operation().test()))
}

/// Like [`wait_any`], but gives the indices of all that are done, in ascending order.
pub fn wait_some<B: Send + 'static>(requests: &mut [Request<B>]) -> Result<Vec<usize>> {
    let done = wait_among(requests, |requests| {
        let done: Vec<_> = (0..requests.len()).filter(|&index| requests[index].operation().test()).collect();
        (!done.is_empty()).then_some(done)
    });
    done.map(Option::unwrap_or_default)
}

fn wait_among<B: Send + 'static, T: Send>(
    requests: &mut [Request<B>],
    test: fn(&mut [Request<B>]) -> Option<T>,
) -> Result<Option<T>> {
    let Some(first) = requests.first_mut() else { return Ok(None) };
    let call = first.operation().call;
    let _pass = gate::enter(&call)?;
    // SAFETY: the requests and the result are `Send`.
    Ok(Some(unsafe { engine::wait_until(&call, || test(requests)) }))
}
