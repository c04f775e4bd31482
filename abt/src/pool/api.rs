//! The entry points on pools of either kind.

use std::ffi::{c_int, c_void};
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use roving_sync::wait::{WaitClass, WaitKind};
use roving_ult::ext::Worker;

use super::{Access, Context, Pool, Storage, Unit};
use crate::ffi::{Bool, Counted, Error, Handle, Out, Status, actions, getters};
use crate::ready::wait_for_queues;
use crate::stream::Stream;
use crate::thread::{Ready, Role, Thread};
use crate::{caller, reserve, time};

static POPPING: WaitKind = WaitKind::on_object("a unit in pool", WaitClass::Idle);

impl Pool {
    fn pop_wait(&self, seconds: f64, context: Context) -> Result<Option<Ready>, Error> {
        if let Some(user) = self.user() {
            return user.pop_wait(self, until_next_timer(seconds), context);
        }
        let timeout = Duration::try_from_secs_f64(seconds.max(0.0)).ok();
        let deadline = timeout.and_then(|timeout| Instant::now().checked_add(timeout));
        // A main scheduler can suspend unnoticed, and its stream may need it early. Anybody else must keep the stream.
        let stream = Stream::current().filter(|_| caller::known().is_some_and(|caller| caller.role == Role::MainSched));
        // SAFETY: a main scheduler is pinned, and anybody else is about to be banned from suspending.
        let worker = unsafe { Worker::of_caller() };
        let (sched, _ban) = (stream.map(Stream::main_sched), stream.is_none().then(roving_ult::no_suspend));
        let queues = [Some(&self.queue), sched.as_ref().map(|sched| &sched.bell)].into_iter().flatten();
        let queues = queues.map(|queue| (queue, || !queue.is_empty()));
        let attempt = || self.pop(context).map(Some).or(stream.is_some_and(Stream::needs_attention).then_some(None));
        loop {
            let pause = [deadline, worker.and_then(Worker::next_deadline)].into_iter().flatten().min();
            let found = wait_for_queues(queues.clone(), || false, (&POPPING.on(self), pause), attempt);
            if found.is_some() || pause == deadline {
                return Ok(found.flatten());
            }
        }
    }

    /// Queues a unit that C has taken from some pool.
    fn push_given(&self, thread: Handle<Thread>, context: Context) -> Status {
        thread.get()?.associate(self)?;
        self.push(Ready::given(thread)?, context, false);
        Ok(())
    }
}

/// Shortens a wait in the program's code, during which the worker cannot fire its timers.
pub fn until_next_timer(seconds: f64) -> f64 {
    let timer = caller::worker().and_then(Worker::next_deadline);
    timer.map_or(seconds, |timer| seconds.min(timer.saturating_duration_since(Instant::now()).as_secs_f64()))
}

fn as_thread(unit: Option<Ready>) -> Handle<Thread> {
    unit.map_or(Handle::NULL, Ready::into_handle)
}

fn as_unit(unit: Option<Ready>) -> Unit {
    unit.map_or(Unit::NULL, Ready::into_unit)
}

/// Checks `result` before anything is taken, so that no unit is lost.
#[inline(always)]
fn pop_into<T: Copy>(pool: Handle<Pool>, result: Out<T>, pop: impl FnOnce(&Pool) -> Result<T, Error>) -> Status {
    let pool = pool.get()?;
    Error::INV_ARG.unless(result.is_given())?;
    result.set(pop(pool)?)
}

/// A scheduler that does nothing but pop would otherwise never let its worker fire a timer.
#[inline(always)]
fn pop_or_collect(pool: &Pool, context: Context) -> Option<Ready> {
    let unit = pool.pop(context);
    if unit.is_none() {
        collect();
    }
    unit
}

#[inline(never)]
fn collect() {
    caller::collect();
}

#[unsafe(no_mangle)]
extern "C" fn ABT_pool_create_basic(kind: c_int, access: c_int, is_automatic: Bool, pool: Out<Handle<Pool>>) -> Status {
    pool.set(Handle::NULL)?;
    let access = Access::from_c(access)?;
    let storage = match kind {
        // Every pool can be waited on, so `ABT_POOL_FIFO_WAIT` is no different.
        0 | 1 => Storage::Fifo,
        2 => Storage::WorkStealing,
        _ => return Err(Error::INV_POOL_KIND),
    };
    reserve::check()?;
    pool.set(Handle::of(&Pool::new(storage, access, is_automatic.into())))
}

#[unsafe(no_mangle)]
extern "C" fn ABT_pool_free(pool: Out<Handle<Pool>>) -> Status {
    Pool::free(&pool.get()?.get()?.share());
    pool.set(Handle::NULL)
}

getters! {
    ABT_pool_get_access(pool: Pool) -> c_int = pool.access as c_int;
    ABT_pool_get_id(pool: Pool) -> c_int = pool.id;
    ABT_pool_is_empty(pool: Pool) -> Bool = pool.is_empty().into();
    ABT_pool_get_size(pool: Pool) -> usize = pool.size()?;
    ABT_pool_get_total_size(pool: Pool) -> usize = pool.total_size()?;
    ABT_pool_get_data(pool: Pool) -> *mut c_void = pool.data.load(Relaxed);
}

actions! {
    ABT_pool_set_data(pool: Pool, data: *mut c_void) = pool.data.store(data, Relaxed);
    ABT_pool_push(pool: Pool, unit: Unit) = pool.push_given(unit.thread()?, Context::OTHER)?;
}

#[unsafe(no_mangle)]
extern "C" fn ABT_pool_pop_thread_ex(pool: Handle<Pool>, thread: Out<Handle<Thread>>, context: Context) -> Status {
    pop_into(pool, thread, |pool| Ok(as_thread(pop_or_collect(pool, context))))
}

#[unsafe(no_mangle)]
extern "C" fn ABT_pool_pop_wait_thread_ex(
    pool: Handle<Pool>,
    thread: Out<Handle<Thread>>,
    seconds: f64,
    context: Context,
) -> Status {
    pop_into(pool, thread, |pool| pool.pop_wait(seconds, context).map(as_thread))
}

#[unsafe(no_mangle)]
extern "C" fn ABT_pool_pop_threads_ex(
    pool: Handle<Pool>,
    threads: Out<Handle<Thread>>,
    most: usize,
    count: Out<usize>,
    context: Context,
) -> Status {
    pop_into(pool, count, |pool| {
        Error::INV_ARG.unless(threads.is_given() || most == 0)?;
        if let Some(user) = pool.user().filter(|user| !user.is_older()) {
            return user.pop_many(pool, threads, most, context);
        }
        let mut count = 0;
        let popped = std::iter::from_fn(|| pop_or_collect(pool, context)).take(most).inspect(|_| count += 1);
        threads.fill(popped.map(Ready::into_handle)).map(|()| count)
    })
}

#[unsafe(no_mangle)]
extern "C" fn ABT_pool_push_thread_ex(pool: Handle<Pool>, thread: Handle<Thread>, context: Context) -> Status {
    pool.get().and_then(|pool| if thread.is_null() { Ok(()) } else { pool.push_given(thread, context) })
}

#[unsafe(no_mangle)]
extern "C" fn ABT_pool_push_threads_ex(
    pool: Handle<Pool>,
    threads: Out<Handle<Thread>>,
    count: usize,
    context: Context,
) -> Status {
    let pool = pool.get()?.share();
    pool.user().map_or(Ok(()), |user| user.check_push_many())?;
    let mut threads = threads.slice(count)?.iter().filter_map(|thread| thread.optional());
    threads.clone().try_for_each(|thread| thread.associate(&pool))?;
    let Some(user) = pool.user().filter(|user| !user.is_older()) else {
        return threads.try_for_each(|thread| pool.push_given(Handle::of(thread), context));
    };
    user.push_many(&pool, &threads.map(Thread::unit).collect::<Vec<_>>(), context);
    Ok(())
}

/// Defines each entry point as its `_ex` form with no hints.
macro_rules! without_context {
    ($($name:ident($($argument:ident: $type:ty),*) = $target:ident;)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name(pool: Handle<Pool>, $($argument: $type),*) -> Status {
            $target(pool, $($argument,)* Context::OTHER)
        }
    )*};
}

without_context! {
    ABT_pool_pop_thread(thread: Out<Handle<Thread>>) = ABT_pool_pop_thread_ex;
    ABT_pool_pop_wait_thread(thread: Out<Handle<Thread>>, seconds: f64) = ABT_pool_pop_wait_thread_ex;
    ABT_pool_pop_threads(threads: Out<Handle<Thread>>, most: usize, count: Out<usize>) = ABT_pool_pop_threads_ex;
    ABT_pool_push_thread(thread: Handle<Thread>) = ABT_pool_push_thread_ex;
    ABT_pool_push_threads(threads: Out<Handle<Thread>>, count: usize) = ABT_pool_push_threads_ex;
}

#[unsafe(no_mangle)]
extern "C" fn ABT_pool_pop(pool: Handle<Pool>, unit: Out<Unit>) -> Status {
    pop_into(pool, unit, |pool| Ok(as_unit(pop_or_collect(pool, Context::OTHER))))
}

#[unsafe(no_mangle)]
extern "C" fn ABT_pool_pop_wait(pool: Handle<Pool>, unit: Out<Unit>, seconds: f64) -> Status {
    pop_into(pool, unit, |pool| pool.pop_wait(seconds, Context::OTHER).map(as_unit))
}

#[unsafe(no_mangle)]
extern "C" fn ABT_pool_pop_timedwait(pool: Handle<Pool>, unit: Out<Unit>, time: f64) -> Status {
    let now = time::now();
    pop_into(pool, unit, |pool| match pool.user() {
        Some(user) => user.pop_timedwait(pool, now + until_next_timer(time - now)).map(as_unit),
        None => pool.pop_wait(time - now, Context::OTHER).map(as_unit),
    })
}

#[unsafe(no_mangle)]
extern "C" fn ABT_pool_remove(pool: Handle<Pool>, unit: Unit) -> Status {
    let (pool, thread) = (pool.get()?, unit.thread()?.get()?);
    match pool.user() {
        Some(user) => user.remove(pool, unit),
        None => pool.remove_if_present(thread)?.map(|unit| _ = unit.into_handle()).ok_or(Error::POOL),
    }
}

#[unsafe(no_mangle)]
extern "C" fn ABT_pool_print_all_threads(
    pool: Handle<Pool>,
    argument: *mut c_void,
    print: Option<extern "C" fn(*mut c_void, Handle<Thread>)>,
) -> Status {
    let (pool, print) = (pool.get()?, print.ok_or(Error::INV_ARG)?);
    if pool.user().is_some_and(|user| user.print_threads(pool, argument, print)) {
        return Ok(());
    }
    pool.for_each(&mut |thread| print(argument, thread))
}

#[unsafe(no_mangle)]
extern "C" fn ABT_pool_print_all(
    pool: Handle<Pool>,
    argument: *mut c_void,
    print: Option<extern "C" fn(*mut c_void, Unit)>,
) -> Status {
    let (pool, print) = (pool.get()?, print.ok_or(Error::INV_ARG)?);
    pool.for_each(&mut |thread| print(argument, thread.optional().map_or(Unit::NULL, Thread::unit)))
}
