//! Creating and reviving units.

use std::ffi::{c_int, c_void};
use std::ptr::{self, NonNull};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use roving_pthread::{likely_some, lock};
use roving_ult::ext::{self, Home, Spec, StackSpec, UltRef, WorkerRef};

use super::attr::Attr;
use super::life::{run_tasklet, run_ult};
use super::{Function, Ready, Record, Role, Router, Thread};
use crate::env::StackGuard;
use crate::ffi::{Error, Handle, Out, Status};
use crate::pool::{Context, Pool};
use crate::ready::{Marks, Stage};
use crate::stream::Stream;
use crate::tool::{self, Event};
use crate::{reserve, runtime};

/// Everything about a new unit but where it runs.
#[derive(Clone, Copy)]
pub struct Birth<'a> {
    pub role: Role,
    pub function: Option<Function>,
    pub argument: *mut c_void,
    pub attr: Option<&'a Attr>,
    pub is_named: bool,
}

impl Birth<'_> {
    /// Makes the unit in `pool`. It is not yet queued.
    #[inline(always)]
    pub fn in_pool(self, pool: &Pool) -> Result<Ready, Error> {
        let unit = self.make(Home::pools::<Router>(), Some(pool))?;
        if let Some(Err(error)) = pool.user().map(|_| unit.make_unit(pool)) {
            // SAFETY: it has not started, and a named unit's reference is ours until its handle is given out.
            unsafe {
                let _handle = self.is_named.then(|| UltRef::from_raw(NonNull::from(unit.ult())));
                unit.0.abandon();
            }
            return Err(error);
        }
        Ok(self.announce(unit))
    }

    /// Makes the unit pinned to `worker`. It is not yet queued.
    pub fn on_worker(self, worker: &WorkerRef) -> Result<Ready, Error> {
        self.make(Home::worker(worker), None).map(|unit| self.announce(unit))
    }

    /// A named unit's handle keeps a reference to its descriptor.
    #[inline(always)]
    fn make(self, home: Home, pool: Option<&Pool>) -> Result<Ready, Error> {
        let globals = runtime::globals()?;
        reserve::check()?;
        let settings = &globals.settings;
        let function = likely_some(self.function).ok_or(Error::INV_ARG)?;
        let has_stack = self.role != Role::Tasklet;
        let stack =
            self.attr.map_or(ext::Stack { bottom: 0, size: settings.thread_stacksize }, |attr| attr.stack.get());
        let marks = Marks::new(Pool::queue_of(pool), Stage::Ready);
        let mut record = Record::new(marks, self.role, self.is_named, Some(function), self.argument);
        record.stack_size = if has_stack { stack.size } else { 0 };
        record.is_migratable = AtomicBool::new(self.attr.is_none_or(|attr| attr.is_migratable.get()));
        record.is_guarded_inside = has_stack && settings.stack_guard != StackGuard::None;
        record.has_own_stack = stack.bottom != 0;
        record.ends_specially = record.is_guarded_inside || (record.has_own_stack && !self.is_named);
        let mut spec = spec(self.role, stack, home);
        if has_stack && self.attr.is_none() {
            spec.stack = StackSpec::Pooled(globals.stack_request);
        }
        // SAFETY: the bodies expect a record, and the program keeps its stack for as long as the unit runs.
        let ult = unsafe { ext::create(spec, record, self.is_named) }.map_err(refusal)?;
        // SAFETY: its payload is a record.
        unsafe { ult.set_guest(ptr::from_ref(ult.payload().get::<Record>()).cast_mut().cast()) };
        Ok(Ready(ult))
    }

    #[inline(always)]
    fn announce(self, unit: Ready) -> Ready {
        if let Some(callback) = self.attr.and_then(|attr| attr.callback.get()) {
            lock(unit.extras()).migration.callback = Some(callback);
        }
        tool::emit(Event::Create, &unit);
        unit
    }
}

#[inline(always)]
fn spec(role: Role, stack: ext::Stack, home: Home) -> Spec {
    match (role, stack.bottom) {
        (Role::Tasklet, _) => Spec { body: run_tasklet, stack: StackSpec::None, home },
        (_, 0) => Spec { body: run_ult, stack: StackSpec::Pooled(Some(stack.size)), home },
        _ => Spec { body: run_ult, stack: StackSpec::Borrowed(stack), home },
    }
}

#[cold]
#[inline(never)]
fn refusal(error: roving_ult::SpawnError) -> Error {
    runtime::report(if matches!(error, roving_ult::SpawnError::Forked) { Error::OTHER } else { Error::MEM }, error)
}

impl Thread {
    /// Brings a named unit that has ended back to life, in its pool or else on `worker`. It is not yet queued.
    pub fn revive(&self, worker: Option<&WorkerRef>) -> Result<Ready, Error> {
        let stack = if self.has_own_stack { self.stack() } else { ext::Stack { bottom: 0, size: self.stack_size } };
        let home = worker.map_or(Home::pools::<Router>(), Home::worker);
        self.marks.set_stage(Stage::Ready);
        // SAFETY: as when it was made. It is done, and a program revives it once.
        let unit = Ready(unsafe { ext::revive(&self.0, spec(self.role, stack, home)) }.map_err(refusal)?);
        self.marks.requests.store(0, Relaxed);
        self.stream.set(None);
        self.joiner.reopen();
        tool::emit(Event::Revive, self);
        Ok(unit)
    }

    fn revive_in(&self, pool: Handle<Pool>, function: Option<Function>, argument: *mut c_void) -> Result<Ready, Error> {
        Error::INV_THREAD.unless(self.0.is_done() && self.role != Role::MainSched)?;
        let (pool, function) = (pool.get()?, function.ok_or(Error::INV_ARG)?);
        self.associate(pool)?;
        self.function.store(function as *mut (), Relaxed);
        self.argument.store(argument, Relaxed);
        self.revive(None)
    }
}

impl Ready {
    /// Frees a named unit that has never run.
    pub fn discard(self) {
        // SAFETY: it has a record, and its handle's reference keeps it until it is freed below.
        let thread = unsafe { Thread::of(&self.0) };
        // SAFETY: it has not started.
        unsafe { self.0.abandon() };
        thread.free();
    }
}

/// Makes a unit, gives out its handle if one is wanted, and queues it.
#[inline(always)]
pub(super) fn create(birth: Birth<'_>, pool: &Pool, handle: &Out<Handle<Thread>>) -> Status {
    let unit = birth.in_pool(pool)?;
    handle.set_if_given(Handle::of(&unit));
    pool.push(unit, Context::CREATE, false);
    Ok(())
}

#[inline(always)]
fn ult_birth<'a>(
    function: Option<Function>,
    argument: *mut c_void,
    attr: Handle<Attr>,
    handle: &Out<Handle<Thread>>,
) -> Birth<'a> {
    handle.set_if_given(Handle::NULL);
    Birth { role: Role::Ult, function, argument, attr: attr.optional(), is_named: handle.is_given() }
}

#[unsafe(no_mangle)]
extern "C" fn ABT_thread_create(
    pool: Handle<Pool>,
    function: Option<Function>,
    argument: *mut c_void,
    attr: Handle<Attr>,
    thread: Out<Handle<Thread>>,
) -> Status {
    // The same twice, so that the compiler leaves out of the commoner what only attributes need.
    #[inline(never)]
    extern "C" fn with_attr(
        pool: Handle<Pool>,
        function: Option<Function>,
        argument: *mut c_void,
        attr: Handle<Attr>,
        thread: Out<Handle<Thread>>,
    ) -> Status {
        create(ult_birth(function, argument, attr, &thread), pool.get()?, &thread)
    }
    if !attr.is_null() {
        return with_attr(pool, function, argument, attr, thread);
    }
    create(ult_birth(function, argument, Handle::NULL, &thread), pool.get()?, &thread)
}

#[unsafe(no_mangle)]
extern "C" fn ABT_thread_create_on_xstream(
    stream: Handle<Stream>,
    function: Option<Function>,
    argument: *mut c_void,
    attr: Handle<Attr>,
    thread: Out<Handle<Thread>>,
) -> Status {
    thread.set_if_given(Handle::NULL);
    ABT_thread_create(stream.get()?.first_pool(), function, argument, attr, thread)
}

#[unsafe(no_mangle)]
extern "C" fn ABT_thread_create_many(
    count: c_int,
    pools: Out<Handle<Pool>>,
    functions: Out<Option<Function>>,
    arguments: Out<*mut c_void>,
    attr: Handle<Attr>,
    threads: Out<Handle<Thread>>,
) -> Status {
    Error::INV_THREAD_ATTR.unless(attr.optional().is_none_or(|attr| attr.stack.get().bottom == 0))?;
    (0..count.max(0) as usize).try_for_each(|index| {
        let argument = arguments.at(index).get().unwrap_or(ptr::null_mut());
        ABT_thread_create(pools.at(index).get()?, functions.at(index).get()?, argument, attr, threads.at(index))
    })
}

#[unsafe(no_mangle)]
extern "C" fn ABT_thread_create_to(
    pool: Handle<Pool>,
    function: Option<Function>,
    argument: *mut c_void,
    attr: Handle<Attr>,
    thread: Out<Handle<Thread>>,
) -> Status {
    let (caller, stream) = Thread::handing_over()?;
    let unit = ult_birth(function, argument, attr, &thread).in_pool(pool.get()?)?;
    thread.set_if_given(Handle::of(&unit));
    caller.yield_to(unit, stream, Context::CREATE_TO);
    Ok(())
}

#[unsafe(no_mangle)]
pub(super) extern "C" fn ABT_thread_revive(
    pool: Handle<Pool>,
    function: Option<Function>,
    argument: *mut c_void,
    thread: Out<Handle<Thread>>,
) -> Status {
    thread.get()?.get()?.revive_in(pool, function, argument)?.requeue(Context::REVIVE);
    Ok(())
}

#[unsafe(no_mangle)]
extern "C" fn ABT_thread_revive_to(
    pool: Handle<Pool>,
    function: Option<Function>,
    argument: *mut c_void,
    thread: Out<Handle<Thread>>,
) -> Status {
    let ((caller, stream), thread) = (Thread::handing_over()?, thread.get()?.get()?);
    Error::INV_THREAD.unless(thread.role == Role::Ult)?;
    caller.yield_to(thread.revive_in(pool, function, argument)?, stream, Context::REVIVE_TO);
    Ok(())
}
