//! The tool interface, and the alerts that take schedulers off their fast path.

use std::ffi::{c_int, c_void};
use std::ptr;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::{PoisonError, RwLock};

use roving_pthread::likely;
use roving_sync::wait::host::worker_number;
use roving_ult::inspect::{self, Audience};
use roving_ult::no_suspend;

use crate::ffi::{CachePadded, Error, Handle, Kind, Out, Status, object};
use crate::pool::Pool;
use crate::stream::Stream;
use crate::thread::{Role, Thread};
use crate::{caller, runtime};

/// The mask of events that the tool wants, and `DUMP`.
static ALERTS: AtomicU32 = AtomicU32::new(0);
const ALL_EVENTS: u32 = (1 << 12) - 1;
const DUMP: u32 = 1 << 31;

type Callback = extern "C" fn(Handle<Thread>, Handle<Stream>, u64, Handle<Context>, *mut c_void);

/// The callback, its mask and the address of its argument.
type Tool = (Callback, u32, usize);

/// Copies of the same, since even a reader writes to its lock.
static TOOL: [CachePadded<RwLock<Option<Tool>>>; 64] = [const { CachePadded::new(RwLock::new(None)) }; _];

/// An `ABT_TOOL_EVENT_THREAD_*`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Event {
    Create = 1,
    Join = 1 << 1,
    Free = 1 << 2,
    Revive = 1 << 3,
    Run = 1 << 4,
    Finish = 1 << 5,
    Cancel = 1 << 6,
    Yield = 1 << 7,
    Suspend = 1 << 8,
    Resume = 1 << 9,
}

/// An `ABT_sync_event_type`: why a unit yields or waits.
#[derive(Clone, Copy)]
pub enum SyncKind {
    Unknown,
    User,
    Other,
    StreamJoin,
    ThreadJoin,
    Mutex,
    Cond,
    RwLock,
    Eventual,
    Future,
    Barrier,
}

/// Why a unit yields or waits, and the object concerned.
#[derive(Clone, Copy)]
pub struct Cause(pub SyncKind, pub *const ());

impl Cause {
    const UNKNOWN: Self = Self(SyncKind::Unknown, ptr::null());
    pub const USER: Self = Self(SyncKind::User, ptr::null());
    pub const OTHER: Self = Self(SyncKind::Other, ptr::null());
}

/// An `ABT_tool_context`.
struct Context {
    pool: Handle<Pool>,
    depth: c_int,
    caller: Option<&'static Thread>,
    cause: Cause,
}

object!(Context, Kind::ToolContext, Error::INV_TOOL_CONTEXT);

/// Whether every unit must go back to its scheduler, so that events come in order or a dump can begin.
#[inline(always)]
pub fn is_alert() -> bool {
    !likely(ALERTS.load(Relaxed) == 0)
}

/// Whether a dump of all stacks has been asked for.
#[inline]
pub fn is_dump_pending() -> bool {
    // Acquire: pairs with the release in `set_dump_pending`.
    ALERTS.load(Acquire) & DUMP != 0
}

/// A signal handler may call this.
pub fn set_dump_pending(pending: bool) {
    // Release: publishes the request to `is_dump_pending`.
    _ = if pending { ALERTS.fetch_or(DUMP, Release) } else { ALERTS.fetch_and(!DUMP, Relaxed) };
}

/// Tells the tool, if it wants to know.
#[inline(always)]
pub fn emit(event: Event, thread: &Thread) {
    emit_for(event, thread, Cause::UNKNOWN);
}

/// Like [`emit`], for a yield or a suspension.
#[inline(always)]
pub fn emit_for(event: Event, thread: &Thread, cause: Cause) {
    if is_alert() {
        announce(event, thread, cause);
    }
}

#[cold]
fn announce(event: Event, thread: &Thread, cause: Cause) {
    let tool = *TOOL[worker_number().unwrap_or(0) % TOOL.len()].read().unwrap_or_else(PoisonError::into_inner);
    // A Rust program's own ULTs come and go behind our back, so a tool would hear only half of their story.
    let Some((callback, _, argument)) = tool.filter(|tool| tool.1 & event as u32 != 0 && !thread.is_native()) else {
        return;
    };
    let stream = Stream::current();
    let is_own_doing = matches!(event, Event::Yield | Event::Suspend);
    let context = Context {
        pool: Handle::maybe(thread.pool()),
        depth: stream.map_or(0, Stream::depth),
        caller: if is_own_doing { Handle::of(thread).optional() } else { caller::known() },
        cause,
    };
    let _ban = no_suspend();
    let argument = ptr::with_exposed_provenance_mut(argument);
    callback(Handle::of(thread), Handle::maybe(stream), event as u64, Handle::of(&context), argument);
}

/// Runs a call that may block, so that a tool hears which object the caller suspends for.
#[inline(always)]
pub fn waiting_on<T, R>(kind: SyncKind, object: &T, wait: impl FnOnce() -> R) -> R {
    let cause = Cause(kind, ptr::from_ref(object).cast());
    let watched = if is_alert() { begin_wait(&cause) } else { None };
    let result = wait();
    if let Some(thread) = watched {
        end_wait(thread);
    }
    result
}

/// A pooled ULT's events come from its pool. A main scheduler has none, so its whole wait counts as one suspension.
#[cold]
fn begin_wait(cause: &Cause) -> Option<&'static Thread> {
    let thread = caller::known().filter(|_| roving_sync::wait::host::can_suspend())?;
    thread.cause.set(Some(cause));
    if thread.role == Role::MainSched {
        announce(Event::Suspend, thread, *cause);
    }
    Some(thread)
}

#[cold]
fn end_wait(thread: &Thread) {
    thread.cause.set(None);
    if thread.role == Role::MainSched {
        emit(Event::Resume, thread);
        emit(Event::Run, thread);
    }
}

pub fn unregister() {
    register(None);
}

fn register(tool: Option<Tool>) {
    let mut copies = TOOL.each_ref().map(|copy| copy.write().unwrap_or_else(PoisonError::into_inner));
    copies.iter_mut().for_each(|copy| **copy = tool);
    // Being observed keeps workers from running units without asking their schedulers.
    inspect::set_observer(Audience::Tool, if tool.is_some() { Some(|_, _| ()) } else { None });
    ALERTS.fetch_and(!ALL_EVENTS, Relaxed);
    ALERTS.fetch_or(tool.map_or(0, |tool| tool.1), Relaxed);
}

#[unsafe(no_mangle)]
extern "C" fn ABT_tool_register_thread_callback(
    callback: Option<Callback>,
    mask: u64,
    argument: *mut c_void,
) -> Status {
    runtime::check_initialized()?;
    register(callback.map(|callback| (callback, mask as u32 & ALL_EVENTS, argument.expose_provenance())));
    Ok(())
}

#[unsafe(no_mangle)]
extern "C" fn ABT_tool_query_thread(context: Handle<Context>, _event: u64, kind: c_int, value: Out<u8>) -> Status {
    let context = context.get()?;
    match kind {
        0 => value.cast().set(context.pool),
        1 => value.cast().set(context.depth),
        2 => value.cast().set(c_int::from(context.caller.is_some())),
        3 => value.cast().set(context.caller),
        4 => value.cast().set(context.cause.0 as c_int),
        5 => value.cast().set(context.cause.1),
        _ => Err(Error::INV_ARG),
    }
}
