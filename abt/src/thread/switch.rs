//! Yielding and suspending, perhaps in favour of a chosen ULT.

use std::arch::naked_asm;
use std::ptr::{self, NonNull};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use roving_pthread::likely_some;
use roving_sync::wait::host::can_suspend;
use roving_sync::wait::{WaitClass, WaitKind};
use roving_ult::ext::{Runnable, Worker};
use roving_ult::inspect::Event as Change;

use super::{Ready, Role, Thread};
use crate::ffi::{Error, Handle, Status};
use crate::pool::{Context, Pool};
use crate::ready::Stage;
use crate::sched::Run;
use crate::stream::Stream;
use crate::tool::{self, Cause, Event};
use crate::{caller, open_mpi};

static SUSPENDED: WaitKind = WaitKind::plain("ABT_thread_resume", WaitClass::Other);
static REPLACING: WaitKind = WaitKind::plain("its main scheduler to stop", WaitClass::Other);

/// # Safety
///
/// The caller must be a ULT that may suspend.
unsafe fn own_worker() -> &'static Worker {
    // SAFETY: the caller's promise.
    unsafe { caller::worker().unwrap_unchecked() }
}

impl Ready {
    /// Queues a unit that suspended through us, and not through the core's waits.
    #[inline(never)]
    pub fn wake(self) {
        self.0.note(Change::Woken);
        self.resume();
    }

    /// If the caller is the primary ULT and may suspend, it goes back to its runner, and waits at home.
    pub fn end_turn_of_primary() {
        let send_home = |_: &Worker, ult: Runnable| {
            ult.note(Change::Yielded);
            let unit = Ready(ult);
            unit.marks.set_stage(Stage::Ready);
            Stream::forward_to_primary(unit);
        };
        if let Some(primary) = caller::suspendable().ok().filter(|caller| caller.role == Role::Primary) {
            tool::emit_for(Event::Yield, primary, Cause::OTHER);
            // SAFETY: the caller may suspend.
            unsafe { own_worker().suspend(None, send_home) };
        }
    }
}

impl Thread {
    /// The calling ULT and its stream, if it may switch straight to another ULT.
    pub(super) fn handing_over() -> Result<(&'static Self, &'static Stream), Error> {
        let caller = caller::suspendable()?;
        Error::INV_THREAD.unless(caller.role != Role::MainSched)?;
        Ok((caller, caller::stream()?))
    }

    /// Whether the caller may switch straight to this unit.
    fn check_target_of(&self, caller: &Self) -> Status {
        Error::INV_THREAD.unless(self.role != Role::Tasklet && self.pool().is_some() && !ptr::eq(self, caller))
    }

    /// Yields the caller, which is this ULT, when there is a request or an alert.
    #[cold]
    fn yield_to_scheduler(&self) {
        self.heed_cancellation();
        let is_main_sched = self.role == Role::MainSched;
        if is_main_sched {
            tool::emit_for(Event::Yield, self, Cause::USER);
        }
        // SAFETY: our caller has checked that it may suspend.
        unsafe {
            if self.pool().is_some() { own_worker().yield_to(None) } else { _ = own_worker().yield_running(false) }
        };
        if is_main_sched {
            tool::emit(Event::Run, self);
        }
    }

    /// Queues the caller, which is this ULT and may suspend, and runs `next`.
    pub(super) fn yield_to(&self, next: Ready, stream: &Stream, context: Context) {
        let requeue = move |_: &Worker, ult: Runnable| {
            ult.note(Change::Yielded);
            Ready(ult).requeue(context);
        };
        if self.must_cancel() {
            tool::emit_for(Event::Yield, self, Cause::USER);
            self.end(Event::Cancel, Some(next));
        }
        tool::emit_for(Event::Yield, self, Cause::USER);
        // SAFETY: the caller may suspend.
        unsafe { own_worker().suspend(next.admit(stream), requeue) };
        self.heed_cancellation();
    }

    /// Suspends the caller, which is this ULT and may, until `ABT_thread_resume`.
    fn suspend(&self, next: Option<(Ready, &Stream)>) -> Status {
        fn settle(_: &Worker, ult: Runnable) {
            let unit = Ready(ult);
            unit.count_as_blocked();
            unit.0.note(Change::Parked);
            // Release: gives the right to run it to the acquire in `claim_suspended`.
            unit.marks.stage.store(Stage::Suspended as u8, Release);
        }
        tool::emit_for(Event::Suspend, self, Cause::USER);
        // SAFETY: the caller may suspend.
        self.0.wait_during(&SUSPENDED.with([0; 3]), || unsafe {
            let next = next.map_or_else(|| own_worker().pick().into_next(), |(next, stream)| next.admit(stream));
            own_worker().suspend(next, settle);
        });
        if self.role == Role::MainSched {
            tool::emit(Event::Run, self);
        }
        self.heed_cancellation();
        Ok(())
    }

    /// Suspends the caller, which is this ULT and may, and passes `keep` the right to run it. No pool counts it as
    /// blocked, so that the scheduler that it is replacing can stop.
    pub fn suspend_for_replacement(&self, keep: &dyn Fn(Ready)) {
        let settle = move |_: &Worker, ult: Runnable| {
            let unit = Ready(ult);
            unit.marks.set_blocked_in(ptr::null_mut());
            unit.marks.set_stage(Stage::Blocked);
            unit.0.note(Change::Parked);
            keep(unit);
        };
        tool::emit_for(Event::Suspend, self, Cause::OTHER);
        // SAFETY: the caller may suspend. `keep` may be on its stack, but only this worker will resume it.
        let suspend = || _ = unsafe { own_worker().suspend(None, settle) };
        self.0.wait_during(&REPLACING.with([0; 3]), suspend);
    }

    fn claim_suspended(&self) -> Result<Ready, Error> {
        // Acquire: pairs with the release in `suspend`.
        let claimed = self.marks.stage.compare_exchange(Stage::Suspended as u8, Stage::Ready as u8, Acquire, Relaxed);
        // SAFETY: whoever ends that state has the right to run it.
        claimed.map(|_| Ready(unsafe { Runnable::from_raw(NonNull::from(&self.0)) })).map_err(|_| Error::THREAD)
    }
}

/// The caller, its stream, and the ULT that it names as its successor: a ready one, or with `resume` a suspended one.
fn successor(target: Handle<Thread>, resume: bool) -> Result<(&'static Thread, &'static Stream, Ready), Error> {
    let (caller, stream) = Thread::handing_over()?;
    target.get()?.check_target_of(caller)?;
    let next =
        if resume { target.get()?.claim_suspended().inspect(Ready::resume_in_place) } else { Ready::given(target) };
    Ok((caller, stream, next?))
}

fn exit_to(target: Handle<Thread>, resume: bool) -> Status {
    caller::suspendable()?.check_can_exit()?;
    let (caller, _, next) = successor(target, resume)?;
    caller.exit(Some(next))
}

/// Passes on its return address, which Rust has no other way to read.
#[unsafe(naked)]
#[unsafe(no_mangle)]
extern "C" fn ABT_thread_yield() -> Status {
    #[cfg(target_arch = "x86_64")]
    naked_asm!("mov rdi, [rsp]", "jmp {}", sym yield_from);
    #[cfg(target_arch = "aarch64")]
    naked_asm!("mov x0, x30", "b {}", sym yield_from);
}

extern "C" fn yield_from(site: usize) -> Status {
    if open_mpi::is_hinting() && caller::known().is_some_and(|caller| caller.hints().skips_yield(site)) {
        return Ok(());
    }
    yield_now()
}

/// Each way of yielding is one frame deep, since a return that follows a switch is often mispredicted.
#[inline(always)]
fn yield_now() -> Status {
    let Some(worker) = caller::worker() else { return Ok(()) };
    let yielded = match Run::picking(worker) {
        // SAFETY: a scheduler picks only for units that have records, and the caller may suspend.
        Some(run) => unsafe {
            let caller = Thread::of(worker.running());
            run.first.yield_running(worker).map(|_| caller)
        },
        None => yield_to_runner(worker),
    };
    let Some(caller) = yielded else { return yield_slowly() };
    if caller.marks.has_request(!0) { heed_cancellation() } else { Ok(()) }
}

/// For a caller that may suspend, and whose scheduler is not one that picks successors. Returns it, if it has yielded.
#[inline(always)]
fn yield_to_runner(worker: &Worker) -> Option<&Thread> {
    let is_plain = |caller: &&Thread| caller.pool().is_some() && !caller.marks.has_request(!0) && !tool::is_alert();
    let caller = Thread::known(worker.running()).filter(is_plain)?;
    #[inline(always)]
    fn requeue(_: &Worker, ult: Runnable) {
        ult.note(Change::Yielded);
        Ready(ult).requeue(Context::YIELD);
    }
    // SAFETY: the caller may suspend.
    unsafe { worker.suspend(None, requeue) };
    Some(caller)
}

/// For a caller that may suspend.
#[cold]
#[inline(never)]
fn yield_slowly() -> Status {
    match caller::known() {
        Some(caller) if caller.marks.has_request(!0) || tool::is_alert() => caller.yield_to_scheduler(),
        // SAFETY: the caller may suspend, and the scheduler is the one that picks for it.
        _ => unsafe {
            match Run::picking(own_worker()) {
                Some(run) => _ = run.yield_by_rule(own_worker(), false),
                None => roving_ult::yield_now(),
            }
        },
    }
    heed_cancellation()
}

#[cold]
fn heed_cancellation() -> Status {
    if let Some(caller) = caller::known() {
        caller.heed_cancellation();
    }
    Ok(())
}

#[unsafe(no_mangle)]
extern "C" fn ABT_self_yield() -> Status {
    caller::suspendable()?.hints().clear();
    yield_now()
}

#[unsafe(no_mangle)]
extern "C" fn ABT_thread_yield_to(target: Handle<Thread>) -> Status {
    if !can_suspend() {
        return Ok(());
    }
    let ((caller, stream), target) = (Thread::handing_over()?, target.get()?);
    target.check_target_of(caller)?;
    if let Some(next) = target.pool().ok_or(Error::INV_THREAD)?.remove_if_present(target)? {
        caller.yield_to(next, stream, Context::YIELD_TO);
    }
    Ok(())
}

#[unsafe(no_mangle)]
extern "C" fn ABT_self_yield_to(target: Handle<Thread>) -> Status {
    successor(target, false).map(|(caller, stream, next)| caller.yield_to(next, stream, Context::YIELD_TO))
}

#[unsafe(no_mangle)]
extern "C" fn ABT_self_resume_yield_to(target: Handle<Thread>) -> Status {
    successor(target, true).map(|(caller, stream, next)| caller.yield_to(next, stream, Context::RESUME_YIELD_TO))
}

#[unsafe(no_mangle)]
extern "C" fn ABT_self_suspend() -> Status {
    caller::suspendable()?.suspend(None)
}

#[unsafe(no_mangle)]
extern "C" fn ABT_self_suspend_to(target: Handle<Thread>) -> Status {
    successor(target, false).and_then(|(caller, stream, next)| caller.suspend(Some((next, stream))))
}

#[unsafe(no_mangle)]
extern "C" fn ABT_self_resume_suspend_to(target: Handle<Thread>) -> Status {
    successor(target, true).and_then(|(caller, stream, next)| caller.suspend(Some((next, stream))))
}

#[unsafe(no_mangle)]
extern "C" fn ABT_self_exit_to(target: Handle<Thread>) -> Status {
    Thread::handing_over()?;
    Error::INV_THREAD.unless(target.get()?.role != Role::Primary)?;
    exit_to(target, false)
}

#[unsafe(no_mangle)]
extern "C" fn ABT_self_resume_exit_to(target: Handle<Thread>) -> Status {
    exit_to(target, true)
}

#[unsafe(no_mangle)]
extern "C" fn ABT_thread_resume(thread: Handle<Thread>) -> Status {
    let thread = thread.get()?;
    Error::INV_THREAD.unless(thread.role != Role::Tasklet)?;
    thread.claim_suspended().map(Ready::wake)
}

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn ABT_self_schedule(thread: Handle<Thread>, pool: Handle<Pool>) -> Status {
    let target = thread.get()?;
    let (Some(worker), Some(stream)) = (likely_some(caller::worker()), likely_some(Stream::current())) else {
        return schedule_from_newcomer(thread, pool);
    };
    Error::INV_THREAD.unless(target.pool().is_some() && !ptr::eq(target.ult(), worker.running()))?;
    pool.optional().map_or(Ok(()), |pool| target.associate(pool))?;
    Ready::given(thread)?.run_inlined(worker, stream, None);
    let has_own_work = worker.collect() || stream.has_requests();
    if has_own_work && caller::known().is_some_and(|caller| caller.role == Role::MainSched) {
        stream.run_own_work();
    }
    Ok(())
}

/// Refuses a caller that cannot run units, or else makes its worker a stream first.
#[cold]
fn schedule_from_newcomer(thread: Handle<Thread>, pool: Handle<Pool>) -> Status {
    caller::suspendable().and_then(|_| caller::stream())?;
    ABT_self_schedule(thread, pool)
}

#[unsafe(no_mangle)]
extern "C" fn ABT_xstream_run_unit(unit: crate::pool::Unit, pool: Handle<Pool>) -> Status {
    pool.get()?;
    ABT_self_schedule(unit.thread()?, pool)
}
