//! Operations that are under way, and the waits for them.
#![allow(unsafe_code)]

use std::fmt;
use std::pin::Pin;
use std::ptr::NonNull;
use std::sync::Arc;
use std::time::{Duration, Instant};

use mpi::datatype::{Buffer, BufferMut};
use mpi::ffi::MPI_Request;
use mpi::raw::AsRaw;
use mpi::{Rank, Tag};
use roving::diagnosis::{Noted, RequestList, RequestSpan};
use roving_pthread::shim::{deadline_after, has_passed};

use crate::blocking::Started;
use crate::buffer::count_of;
use crate::engine::matching::{Envelope, Place};
use crate::engine::{Lock, Submitted};
use crate::offload::Unchecked;
use crate::order::Turn;
use crate::point_to_point::Mode;
use crate::reason::Reason;
use crate::receive::{Goal, Parcel, Receive};
use crate::watch::{Occupancy, note_collective};
use crate::{Comm, Error, Result, Select, Status, engine, gate, raw, reason};

impl Comm {
    /// Starts to send `data`, which the request holds until it is done.
    pub fn isend<B: Buffer + Send + 'static>(&self, data: B, destination: Rank, tag: Tag) -> Result<Request<B>> {
        self.start_owned(
            reason!("MPI_Isend", to destination, tag, self.as_raw()),
            Mode::Standard,
            data,
            destination,
            tag,
        )
    }

    /// Like [`isend`](Self::isend), but it is not done until a receive has matched it.
    pub fn issend<B: Buffer + Send + 'static>(&self, data: B, destination: Rank, tag: Tag) -> Result<Request<B>> {
        let call = reason!("MPI_Issend", to destination, tag, self.as_raw());
        self.start_owned(call, Mode::Synchronous, data, destination, tag)
    }

    fn start_owned<B>(&self, call: Reason, mode: Mode, data: B, destination: Rank, tag: Tag) -> Result<Request<B>>
    where
        B: Buffer + Send + 'static,
    {
        let count = count_of(&data, &call)?;
        // SAFETY: the operation uses only the data that it is given.
        unsafe {
            Request::start(call, data, |data, request| {
                let datatype = data.as_datatype();
                let place = Place(data.pointer().cast_mut(), count, datatype.as_raw());
                self.start_send(mode, place, destination, tag, request)
            })
        }
    }

    /// Starts to receive into `buffer`, which the request holds until it is done.
    pub fn irecv<B>(&self, buffer: B, source: impl Into<Select>, tag: impl Into<Select>) -> Result<Request<B>>
    where
        B: BufferMut + Send + 'static,
    {
        let wanted = Envelope::new(source, tag);
        Request::receive(self, reason!("MPI_Irecv", wanted.source, wanted.tag, self.as_raw()), buffer, wanted, None)
    }
}

/// An operation that is under way, with the buffer that it uses. Wait for it, or `.await` it.
///
/// Dropping it, or its future, never blocks, and the buffer is freed once MPI is done with it. A send goes on, and a
/// receive is cancelled. If it had matched a message already, the next receive that matches gets that message, unless a
/// test or a wait has reported this one as done.
///
/// ```standalone_crate
/// # let mpi = roving_mpi::Mpi::init()?;
/// # let world = mpi.world();
/// let sending = world.isend(vec![1.0, 2.0], world.rank(), 0)?;
/// let receiving = world.irecv(vec![0.0; 2], world.rank(), 0)?;
/// let (received, _status) = roving::block_on(async { receiving.await })?;
/// assert_eq!(received, sending.wait()?.0);
/// # Ok::<(), roving_mpi::Error>(())
/// ```
#[must_use = "dropping a receive cancels it"]
pub struct Request<B: Send + 'static>(Option<Operation<B>>);

struct Operation<B> {
    call: Reason,
    kind: Kind,
    /// A `Box` that MPI points into. It is leaked unless the operation finishes.
    buffer: NonNull<B>,
    /// Whatever else MPI uses meanwhile.
    held: Option<Box<dyn Send>>,
    /// Makes the buffer valid again once an operation other than a receive has ended. It needs leave to call MPI.
    check: Check<B>,
    /// A receive has one only once its owner has been told that it is done.
    outcome: Option<Result<Status>>,
    _traced: RequestSpan,
}

type Check<B> = unsafe fn(&mut B, &Reason) -> Result<()>;

enum Kind {
    /// If it is dropped unreported, it takes the buffer with it.
    Receive(Receive),
    /// The engine starts it when its turn comes.
    Deferred(Submitted<Result<Begun>>),
    Other(MPI_Request),
}

/// A request, and what MPI uses meanwhile besides the buffer.
struct Begun(MPI_Request, Box<dyn Send>);

// SAFETY: a request means the same on every thread.
unsafe impl Send for Begun {}

// SAFETY: it owns the buffer, a request means the same on every thread, and the gate decides which may call MPI.
unsafe impl<B: Send> Send for Operation<B> {}

impl<B> Operation<B> {
    /// Moves `buffer` to where it will stay, and has `start` make the nonblocking call on it.
    fn start(call: Reason, buffer: B, start: impl FnOnce(NonNull<B>) -> Result<Kind>) -> Result<Self> {
        let _pass = gate::enter(&call)?;
        let (_traced, buffer) = (RequestSpan::begin(&call), NonNull::from(Box::leak(Box::new(buffer))));
        // SAFETY: it came from a `Box`, and MPI has refused it.
        let kind = start(buffer).inspect_err(|_| drop(unsafe { Box::from_raw(buffer.as_ptr()) }))?;
        Ok(Self { call, kind, buffer, held: None, check: |_, _| Ok(()), outcome: None, _traced })
    }

    /// Returns whether it is done. MPI must be initialised, and the level must admit this thread.
    fn test(&mut self) -> bool {
        if self.outcome.is_some() {
            return true;
        }
        // SAFETY: the caller's promise. It has given no outcome, so its request is active, and ours alone.
        unsafe {
            match &mut self.kind {
                Kind::Receive(receive) => self.outcome = receive.report().map(|found| Ok(found?.status())),
                Kind::Deferred(start) => match start.try_take().map(Result::flatten) {
                    Some(Ok(begun)) => self.go_on(begun),
                    Some(Err(error)) => self.outcome = Some(Err(error)),
                    None => {}
                },
                Kind::Other(request) => {
                    let (mut done, mut status) = (0, raw::empty_status());
                    let code = gate::exclusive(|| raw::MPI_Test(request, &mut done, &mut status));
                    if done != 0 || code != 0 {
                        self.end(code, Status(status));
                    }
                }
            }
        }
        self.outcome.is_some()
    }

    fn go_on(&mut self, Begun(request, held): Begun) {
        self.kind = Kind::Other(request);
        self.held = Some(held);
    }

    /// The caller must be allowed to call MPI, which must be done with the buffer.
    unsafe fn end(&mut self, code: i32, status: Status) {
        // SAFETY: the caller's promise.
        let checked = unsafe { (self.check)(self.buffer.as_mut(), &self.call) };
        self.outcome = Some(Error::check(code, &self.call).and(checked).map(|()| status));
    }

    /// Waits until it is done or the deadline has passed. The caller must hold a pass.
    unsafe fn wait_until(&mut self, deadline: Option<Instant>) {
        let call = self.call;
        // SAFETY: the caller's promise, and an operation is `Send`.
        unsafe {
            match &mut self.kind {
                Kind::Receive(receive) => self.outcome = receive.wait_until(deadline).map(|found| Ok(found?.status())),
                Kind::Other(request) if deadline.is_none() => {
                    let mut status = raw::empty_status();
                    let code = engine::wait(&call, request, &mut status);
                    self.end(code, Status(status));
                }
                _ => _ = engine::wait_until_by(&call, deadline, || self.test().then_some(())),
            }
        }
    }

    /// Gives the buffer back, once [`test`](Self::test) has returned `true`.
    fn finish(self) -> Result<(B, Status)> {
        let outcome = self.outcome.expect("only an operation that is done gives its buffer back");
        // SAFETY: it came from a `Box`, and MPI is done with it.
        let buffer = unsafe { Box::from_raw(self.buffer.as_ptr()) };
        outcome.map(|status| (*buffer, status))
    }
}

impl<B: BufferMut + Send + 'static> Request<B> {
    /// Starts to receive `message`, or else one that has this envelope.
    pub(crate) fn receive(
        comm: &Comm,
        call: Reason,
        buffer: B,
        wanted: Envelope,
        message: Option<Parcel>,
    ) -> Result<Self> {
        count_of(&buffer, &call)?;
        let operation = Operation::start(call, buffer, |buffer| {
            // SAFETY: `Operation::start` holds a pass, and the buffer is a `Box` that is left alone until the report.
            unsafe { Receive::start(comm, call, wanted, Goal::Owned(buffer), message) }.map(Kind::Receive)
        });
        operation.map(Some).map(Self)
    }
}

impl<B: Send + 'static> Request<B> {
    /// Has `start` make a nonblocking call, other than a receive, on `buffer`.
    ///
    /// # Safety
    ///
    /// If `start` returns zero it must have started the request, on no memory but what the buffer owns.
    pub(crate) unsafe fn start<S: Started>(
        call: Reason,
        buffer: B,
        start: impl FnOnce(&mut B, *mut MPI_Request) -> S,
    ) -> Result<Self> {
        let operation = Operation::start(call, buffer, |mut buffer| {
            let mut request = raw::request_null();
            // SAFETY: the buffer is ours alone.
            gate::exclusive(|| start(unsafe { buffer.as_mut() }, &mut request)).check(&call)?;
            Ok(Kind::Other(request))
        });
        operation.map(Some).map(Self)
    }

    /// Like [`start`](Self::start), for a collective, which waits for its turn if it has one. `start` gives what MPI
    /// uses besides the buffer, and `check` is called at the end.
    ///
    /// # Safety
    ///
    /// As for that, but `start` may be called on another thread, as though it were `Send`.
    pub(crate) unsafe fn start_in_turn<S: Started, H: Send + 'static>(
        call: Reason,
        turn: Option<Arc<Turn>>,
        buffer: B,
        start: impl FnOnce(&mut B, *mut MPI_Request) -> (S, H) + 'static,
        check: Check<B>,
    ) -> Result<Self> {
        let (_occupancy, mut begun) = (Occupancy::begin(&call), None);
        let mut operation = Operation::start(call, buffer, |mut buffer| {
            let start = Unchecked(move || {
                let mut request = raw::request_null();
                // SAFETY: the operation leaves the buffer alone, and keeps it, until this has given its result.
                let (started, held) = gate::exclusive(|| start(unsafe { buffer.as_mut() }, &mut request));
                started.check(&call)?;
                note_collective(&call);
                Ok(Begun(request, Box::new(held)))
            });
            if turn.as_ref().is_none_or(|turn| turn.is_due()) {
                return Ok(Kind::Other(begun.insert(start.0()?).0));
            }
            let mut waiting = turn.zip(Some(start));
            let start_if_due = move || waiting.take_if(|(turn, _)| turn.is_due()).map(|(_turn, start)| start.0());
            Ok(Kind::Deferred(engine::submit(call, start_if_due)))
        })?;
        operation.check = check;
        if let Some(begun) = begun {
            operation.go_on(begun);
        }
        Ok(Self(Some(operation)))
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
        // SAFETY: we hold a pass.
        unsafe {
            if let Kind::Receive(receive) = &operation.kind {
                receive.poll();
            }
            if !operation.test() {
                engine::yield_after_miss(&operation.call);
            }
        }
        Ok(operation.outcome.is_some())
    }

    /// Waits at most `timeout` for the operation to be done, and returns whether it is.
    pub fn wait_for(&mut self, timeout: Duration) -> Result<bool> {
        self.wait_until_done(deadline_after(timeout))
    }

    /// Waits no later than `deadline` for the operation to be done, and returns whether it is.
    pub fn wait_until(&mut self, deadline: Instant) -> Result<bool> {
        self.wait_until_done(Some(deadline))
    }

    pub(crate) fn is_receive(&self) -> bool {
        matches!(self.0, Some(Operation { kind: Kind::Receive(_), .. }))
    }

    /// Waits until MPI is done with the buffer, which nothing can refuse. With `cancels`, a receive ends as a dropped
    /// one does.
    ///
    /// # Safety
    ///
    /// The caller must hold a pass.
    pub(crate) unsafe fn see_out(mut self, cancels: bool) -> Result<()> {
        let operation = self.operation();
        // SAFETY: the caller's promise.
        unsafe {
            match (&operation.outcome, &operation.kind) {
                (Some(_), _) => {}
                (None, Kind::Receive(receive)) if cancels => {
                    receive.vacate();
                    return Ok(());
                }
                (None, _) => operation.wait_until(None),
            }
        }
        self.take().finish().map(drop)
    }

    fn wait_until_done(&mut self, deadline: Option<Instant>) -> Result<bool> {
        let operation = self.operation();
        if operation.outcome.is_none() {
            let (_pass, may_wait) = (gate::enter(&operation.call)?, gate::check_may_wait(&operation.call));
            // SAFETY: we hold a pass.
            unsafe { operation.wait_until(if may_wait.is_ok() { deadline } else { Some(Instant::now()) }) };
            // Inside an async poll it is refused, unless it need not wait.
            if operation.outcome.is_none() && !has_passed(deadline) {
                may_wait?;
            }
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
            let call = operation.call;
            if operation.outcome.is_some() {
                // It has been reported already.
            } else if let Kind::Receive(receive) = &mut operation.kind {
                let found = receive.wait_async().await?;
                operation.outcome = Some(found.map(|found| found.status()));
            } else if !gate::enter(&call).map(|_pass| operation.test())? {
                let lent = Lent(Arc::new(Lock::new(Some(self))));
                engine::submit(call, lent.test()).wait().await?;
                self = lent.take().expect("only its lender takes it back");
            }
            self.take().finish()
        })
    }
}

/// A request that the engine tests for a future. It goes with the future, so that dropping either has one effect.
struct Lent<B: Send + 'static>(Arc<Lock<Option<Request<B>>>>);

impl<B: Send + 'static> Lent<B> {
    fn test(&self) -> impl FnMut() -> Option<()> + use<B> {
        let shared = self.0.clone();
        // The turn comes first, since waiting for it may yield.
        move || {
            gate::exclusive(|| shared.lock().as_mut().is_none_or(|request| request.operation().test()).then_some(()))
        }
    }

    fn take(&self) -> Option<Request<B>> {
        self.0.lock().take()
    }
}

impl<B: Send + 'static> Drop for Lent<B> {
    fn drop(&mut self) {
        drop(self.take());
    }
}

impl<B: Send + 'static> Drop for Request<B> {
    fn drop(&mut self) {
        let Some(mut operation) = self.0.take() else { return };
        if operation.outcome.is_none() && matches!(operation.kind, Kind::Receive(_)) {
            return;
        }
        let call = operation.call;
        if operation.outcome.is_some() || gate::enter(&call).is_ok_and(|_pass| operation.test()) {
            return drop(operation.finish());
        }
        let mut operation = Some(operation);
        drop(engine::submit(call, move || operation.take_if(Operation::test).map(Operation::finish)));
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
    let _noted = Noted::all_of(calls_of(&requests));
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

fn calls_of<B: Send + 'static>(requests: &[Request<B>]) -> impl Iterator<Item = Reason> {
    requests.iter().flat_map(|request| &request.0).map(|operation| operation.call)
}

fn wait_among<B: Send + 'static, T: Send>(
    requests: &mut [Request<B>],
    test: fn(&mut [Request<B>]) -> Option<T>,
) -> Result<Option<T>> {
    let Some(first) = requests.first_mut() else { return Ok(None) };
    let call = first.operation().call;
    let (_pass, mut list) = (gate::enter(&call)?, RequestList::new(true));
    let mut test = || {
        list.offer(|| calls_of(requests));
        test(requests)
    };
    // SAFETY: the test and its result are `Send`, and we hold a pass.
    unsafe {
        match gate::check_may_wait(&call) {
            Ok(()) => Ok(Some(engine::wait_until(&call, test))),
            // Inside an async poll it is refused, unless it need not wait.
            Err(refusal) => engine::wait_until_by(&call, Some(Instant::now()), &mut test).map(Some).ok_or(refusal),
        }
    }
}
