//! Execution streams.
//!
//! A stream is a worker, with a ULT pinned there that runs its main scheduler. `ABT_xstream_create` adds a worker to the
//! runtime. The workers that the runtime started with are *borrowed*: that is the primary stream's, and in a Rust
//! program each of the others, which becomes a stream when a ULT on it first asks.

mod affinity;
mod api;
mod primary;
mod replace;
mod roster;

use std::ffi::{c_int, c_void};
use std::ptr;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicU8};
use std::sync::{Arc, Mutex};

use roving_pthread::lock;
use roving_ult::ext::{ExtraWorker, WorkerRef};

pub use roster::{all, drain_all, stop_all, wake_all_from_signal};

use crate::ffi::{Error, Handle, Kind, Link, Status, object};
use crate::pool::{Context, Pool};
use crate::sched::{self, Sched, Use};
use crate::thread::{Birth, Ready, Record, Role, Thread};
use crate::tool::{self, Event, SyncKind};
use crate::{caller, info, reserve, runtime};

roving_pthread::thread_pointer!(of_thread);

/// In `Stream::requests`: stop now.
const CANCEL: u8 = 1;
/// In `Stream::requests`: another stream has left the primary ULT on the `doorstep`.
const FORWARDED: u8 = 2;

/// An `ABT_xstream`.
pub struct Stream {
    requests: AtomicU8,
    pub is_primary: bool,
    /// Whether its worker, and so its thread, outlives it.
    pub is_borrowed: bool,
    /// Whether it ends once its main scheduler has no work left.
    is_finishing: AtomicBool,
    /// How many schedulers are running a unit here, one inside the other. Only its own thread writes it.
    depth: AtomicI32,
    /// The innermost ULT that is running its target here. Only the stream's own thread uses it.
    joiner: Link<Joiner>,
    /// Changed under the roster's lock.
    rank: AtomicI32,
    pub worker: WorkerRef,
    /// `None` if it is borrowed.
    added_worker: Mutex<Option<ExtraWorker>>,
    binding: affinity::Binding,
    main: Mutex<Arc<Sched>>,
    /// That of `main`, for those who create units here.
    first_pool: Link<Pool>,
    /// The ULT that runs the main scheduler.
    thread: Link<Thread>,
    replacement: Mutex<Option<replace::Replacement>>,
    doorstep: Mutex<primary::Doorstep>,
}

/// A ULT that is running the unit that it joins. Its pool counts it neither as ready nor as blocked.
struct Joiner {
    pool: *const Pool,
    outer: Option<&'static Joiner>,
}

object!(Stream, Kind::Xstream, Error::INV_XSTREAM);

impl Stream {
    /// The caller's stream, if its worker has become one.
    #[inline(always)]
    pub fn current() -> Option<&'static Self> {
        // SAFETY: a stream outlives its thread, or else takes itself off that thread as it ends.
        unsafe { of_thread::get().cast::<Self>().as_ref() }
    }

    /// Starts a stream on the caller's worker, or with `rank` (which may be "any") on a new one.
    fn start(sched: Arc<Sched>, added: Option<Option<c_int>>) -> Result<&'static Self, Error> {
        sched.begin_use(Use::Main)?;
        Self::start_with(sched.clone(), added).inspect_err(|_| sched.end_use())
    }

    fn start_with(sched: Arc<Sched>, added: Option<Option<c_int>>) -> Result<&'static Self, Error> {
        reserve::probe()?;
        let attr = Sched::thread_attr()?;
        let added_worker =
            added.map(|_| ExtraWorker::add()).transpose().map_err(|error| runtime::report(Error::SYS, error))?;
        let worker =
            added_worker.as_ref().map(ExtraWorker::worker).or_else(WorkerRef::current).ok_or(Error::INV_XSTREAM)?;
        let stream = Arc::new(Self {
            requests: 0.into(),
            is_primary: worker.number() == 0,
            is_borrowed: added.is_none(),
            is_finishing: false.into(),
            depth: 0.into(),
            joiner: Link::none(),
            rank: (-1).into(),
            binding: affinity::Binding::of(added_worker.as_ref()),
            worker,
            added_worker: added_worker.into(),
            main: sched.clone().into(),
            first_pool: Link::none(),
            thread: Link::none(),
            replacement: None.into(),
            doorstep: Mutex::default(),
        });
        stream.note_first_pool(&sched);
        let argument = Arc::as_ptr(&stream).cast_mut().cast();
        let birth = Birth { role: Role::MainSched, function: Some(serve), argument, attr: Some(&attr), is_named: true };
        let unit = roster::enter(&stream, added.flatten(), || birth.on_worker(&stream.worker));
        let unit = unit.inspect_err(|_| stream.retire_worker())?;
        unit.ult().name_as_scheduler(&format!("scheduler of stream {}", stream.rank()));
        if added.is_some() {
            stream.bind_new();
        }
        stream.launch(unit);
        Handle::of(&*stream).get()
    }

    fn launch(&self, unit: Ready) {
        unit.stream.set(Some(self));
        self.main_sched().thread.set(Some(&unit));
        unit.requeue(Context::CREATE);
    }

    /// Makes the caller's worker a stream.
    #[cold]
    pub fn adopt_worker() -> Result<&'static Self, Error> {
        caller::thread()?;
        let sched = Sched::by_default()?;
        let stream = Self::start(sched.clone(), None).inspect_err(|_| Sched::free(&sched))?;
        stream.occupy_thread();
        Ok(stream)
    }

    /// Makes the worker of a runtime of our own the primary stream, and moves the caller into its pool.
    pub fn start_primary() -> Status {
        let (stream, primary) = (Self::adopt_worker()?, caller::thread()?);
        stream.bind_by_rank();
        primary.set_pool(stream.first_pool().optional());
        primary.stream.set(Some(stream));
        primary.follow_pool();
        // From here on it runs under the main scheduler, like any other unit.
        roving_ult::yield_now();
        Ok(())
    }

    fn occupy_thread(&self) {
        of_thread::set(ptr::from_ref(self).cast());
        roving_ult::ext::keep_modes();
    }

    pub fn rank(&self) -> c_int {
        self.rank.load(Relaxed)
    }

    pub fn depth(&self) -> c_int {
        self.depth.load(Relaxed)
    }

    /// Runs `run` one level deeper. A ULT that runs another stays on its stream meanwhile.
    #[inline(always)]
    pub fn nested(&self, run: impl FnOnce()) {
        self.depth.store(self.depth() + 1, Relaxed);
        run();
        self.depth.store(self.depth() - 1, Relaxed);
    }

    /// Has [`joiners_from`](Self::joiners_from) count the caller while `run` lasts. It must come back on this stream.
    #[inline(always)]
    pub fn while_joining<R>(&self, joiner: &Record, run: impl FnOnce() -> R) -> R {
        let joiner = Joiner { pool: joiner.marks.home.load(Relaxed).cast(), outer: self.joiner.get() };
        self.joiner.set(Some(&joiner));
        let result = run();
        self.joiner.set(joiner.outer);
        result
    }

    /// How many ULTs of `pool` are running their targets here, one inside the other. The caller is on this stream.
    pub fn joiners_from(&self, pool: &Pool) -> usize {
        let joiners = std::iter::successors(self.joiner.get(), |joiner| joiner.outer);
        joiners.filter(|joiner| ptr::eq(joiner.pool, pool)).count()
    }

    pub fn main_sched(&self) -> Arc<Sched> {
        lock(&self.main).clone()
    }

    pub fn first_pool(&self) -> Handle<Pool> {
        Handle::maybe(self.first_pool.get())
    }

    fn note_first_pool(&self, main: &Sched) {
        self.first_pool.set(main.pools.first().map(|pool| &**pool));
    }

    fn thread(&self) -> &'static Thread {
        self.thread.get().expect("a stream gets its ULT as it joins the roster")
    }

    pub fn is_running(&self) -> bool {
        !self.thread().ult().is_done()
    }

    /// Whether a unit that is sent here will be run.
    pub fn takes_work(&self) -> bool {
        self.is_running() && !self.is_finishing() && !self.has_requests()
    }

    fn is_finishing(&self) -> bool {
        // Acquire: pairs with the release in `finish`.
        self.is_finishing.load(Acquire)
    }

    #[inline(always)]
    pub fn has_requests(&self) -> bool {
        self.requests.load(Relaxed) != 0
    }

    /// Whether a scheduler that waits here must break off and [check events](Self::check_events).
    pub fn needs_attention(&self) -> bool {
        self.has_requests() || tool::is_dump_pending()
    }

    fn request(&self, request: u8) {
        self.requests.fetch_or(request, Relaxed);
        self.worker.interrupt();
        self.main_sched().bell.wake_all();
    }

    /// Passes the stream's requests on to `sched`, whose ULT is the caller.
    pub fn check_events(&self, sched: &Sched) {
        if tool::is_dump_pending() {
            info::stop_for_dump();
        }
        if self.is_finishing() {
            sched.request(sched::request::FINISH);
        }
        if self.requests.load(Relaxed) & CANCEL != 0 {
            sched.request(sched::request::EXIT);
        }
        self.run_own_work();
    }

    /// Runs what is waiting for this stream outside any pool. The caller is a scheduler's ULT, and may suspend.
    pub fn run_own_work(&self) {
        if self.requests.load(Relaxed) & FORWARDED != 0 {
            self.run_forwarded();
        }
        if caller::collect() {
            roving_ult::yield_now();
        }
    }

    pub fn cancel(&self) -> Status {
        Error::INV_XSTREAM.unless(!self.is_borrowed).map(|()| self.request(CANCEL))
    }

    fn finish(&self) {
        // Release: pairs with the acquire in `is_finishing`, so that units pushed before the join are run.
        self.is_finishing.store(true, Release);
        self.main_sched().request(sched::request::FINISH);
    }

    fn join(&self) {
        self.finish();
        if self.is_running() {
            self.thread().wait_until_done(SyncKind::StreamJoin, self);
        }
        tool::emit(Event::Join, self.thread());
    }

    fn revive(&self) -> Status {
        Error::INV_XSTREAM.unless(!self.is_running())?;
        tool::emit(Event::Join, self.thread());
        self.requests.store(0, Relaxed);
        self.is_finishing.store(false, Relaxed);
        self.main_sched().withdraw(!0);
        self.thread().revive(Some(&self.worker)).map(|unit| self.launch(unit))
    }

    fn retire_worker(&self) {
        let Some(worker) = lock(&self.added_worker).take() else { return };
        // SAFETY: the one raw unit that is ever pinned there is done, or was never made.
        unsafe { worker.retire() };
    }

    /// Frees a stream that has been joined.
    fn free(stream: Handle<Self>) {
        let Some(stream) = roster::leave(stream) else { return };
        stream.retire_worker();
        stream.restore_binding();
        stream.install_replacement();
        stream.thread().free();
        let sched = stream.main_sched();
        if stream.is_primary {
            // Argobots frees these at the end whether or not they are automatic, and programs count on it.
            Sched::free(&sched);
            sched.pools.iter().for_each(Pool::free);
        } else {
            Sched::dismiss(sched);
        }
    }

    /// Whether it ends, now that its main scheduler has returned.
    fn has_ended(&self, sched: &Sched) -> bool {
        // A borrowed stream has to last as long as the ULTs that cannot leave it.
        let is_asked = self.is_finishing() || (sched.has_request(sched::request::FINISH) && !self.is_borrowed);
        self.requests.load(Relaxed) & CANCEL != 0 || (is_asked && !sched.has_work_left())
    }
}

/// The life of a stream's own ULT. A user-defined scheduler may exit from it, so it owns nothing while one runs.
extern "C" fn serve(stream: *mut c_void) {
    // SAFETY: the roster keeps the stream until this ULT is done.
    let stream = unsafe { &*stream.cast::<Stream>() };
    if Stream::current().is_none() {
        stream.occupy_thread();
    }
    tool::emit(Event::Run, stream.thread());
    loop {
        let sched = Handle::of(&**lock(&stream.main));
        if let Some(sched) = sched.optional() {
            sched.run();
        }
        stream.install_replacement();
        let sched = stream.main_sched();
        if stream.has_ended(&sched) {
            break;
        }
        sched.withdraw(sched::request::EXIT | if stream.is_borrowed { sched::request::FINISH } else { 0 });
        stream.check_events(&sched);
    }
    if stream.is_borrowed {
        of_thread::set(ptr::null());
    }
}
