//! The entry points on schedulers.

use std::ffi::{c_int, c_void};
use std::sync::atomic::Ordering::Relaxed;

use roving_pthread::lock;

use super::{Definition, Policy, Sched, Use, pools_from, request};
use crate::config::SchedConfig;
use crate::ffi::{Bool, Counted, Error, Handle, Out, Status, actions, getters, non_negative};
use crate::pool::{Access, Context, Pool};
use crate::thread::{Birth, Role};
use crate::{caller, reserve};

#[unsafe(no_mangle)]
extern "C" fn ABT_sched_create(
    definition: Option<&Definition>,
    count: c_int,
    pools: Out<Handle<Pool>>,
    config: Handle<SchedConfig>,
    handle: Out<Handle<Sched>>,
) -> Status {
    handle.set(Handle::NULL).map_err(|_| Error::SCHED)?;
    let given = pools.slice(non_negative(count)?)?;
    let definition = *definition.filter(|definition| definition.run.is_some()).ok_or(Error::INV_ARG)?;
    reserve::check()?;
    let is_automatic = config.optional().and_then(SchedConfig::automatic).unwrap_or(false);
    let sched = Sched::new(Policy::User(definition), pools_from(given, Access::Mpsc), is_automatic);
    let initialised = definition.init.map_or(Ok(()), |init| init(Handle::of(&sched), Handle::maybe(config.optional())));
    initialised.inspect_err(|_| Sched::undo(&sched, given))?;
    handle.set(Handle::of(&sched))
}

#[unsafe(no_mangle)]
extern "C" fn ABT_sched_create_basic(
    rule: c_int,
    count: c_int,
    pools: Out<Handle<Pool>>,
    config: Handle<SchedConfig>,
    sched: Out<Handle<Sched>>,
) -> Status {
    sched.set(Handle::NULL).map_err(|_| Error::SCHED)?;
    sched.set(Handle::of(&*Sched::predefined(rule, count, &pools, config)?))
}

#[unsafe(no_mangle)]
extern "C" fn ABT_sched_free(handle: Out<Handle<Sched>>) -> Status {
    let sched = handle.get()?.get()?.share();
    Error::SCHED.unless(sched.usage() == Use::None)?;
    Sched::free(&sched);
    handle.set(Handle::NULL)
}

getters! {
    ABT_sched_get_num_pools(sched: Sched) -> c_int = sched.pools.len() as c_int;
    ABT_sched_get_data(sched: Sched) -> *mut c_void = sched.data.load(Relaxed);
}

#[unsafe(no_mangle)]
extern "C" fn ABT_sched_get_pools(
    sched: Handle<Sched>,
    count: c_int,
    first: c_int,
    pools: Out<Handle<Pool>>,
) -> Status {
    let sched = sched.get()?;
    Error::INV_ARG.unless(count >= 0 && first >= 0)?;
    let wanted = sched.pools.get(first as usize..first as usize + count as usize).ok_or(Error::SCHED)?;
    pools.fill(wanted.iter().map(|pool| Handle::of(&**pool)))
}

actions! {
    ABT_sched_finish(sched: Sched) = sched.request(request::FINISH);
    ABT_sched_exit(sched: Sched) = sched.request(request::EXIT);
    ABT_sched_set_data(sched: Sched, data: *mut c_void) = sched.data.store(data, Relaxed);
}

#[unsafe(no_mangle)]
extern "C" fn ABT_sched_has_to_stop(sched: Handle<Sched>, stop: Out<Bool>) -> Status {
    stop.set(false.into())?;
    let (sched, stream) = (sched.get()?, caller::stream()?);
    if caller::suspendable().is_ok_and(|caller| sched.thread.is(caller)) {
        stream.run_own_work();
    }
    stop.set(sched.has_to_stop().into())
}

#[unsafe(no_mangle)]
extern "C" fn ABT_xstream_check_events(sched: Handle<Sched>) -> Status {
    let (stream, sched) = (caller::stream()?, sched.get()?);
    Error::INV_THREAD.unless(sched.thread.is(caller::suspendable()?))?;
    stream.check_events(sched);
    Ok(())
}

fn sum(sched: Handle<Sched>, size: Out<usize>, of_pool: fn(&Pool) -> Result<usize, Error>) -> Status {
    size.set(0)?;
    size.set(sched.get()?.pools.iter().map(|pool| of_pool(pool)).sum::<Result<_, _>>()?)
}

#[unsafe(no_mangle)]
extern "C" fn ABT_sched_get_size(sched: Handle<Sched>, size: Out<usize>) -> Status {
    sum(sched, size, Pool::size)
}

#[unsafe(no_mangle)]
extern "C" fn ABT_sched_get_total_size(sched: Handle<Sched>, size: Out<usize>) -> Status {
    sum(sched, size, Pool::total_size)
}

#[unsafe(no_mangle)]
extern "C" fn ABT_pool_add_sched(pool: Handle<Pool>, sched: Handle<Sched>) -> Status {
    extern "C" fn run(sched: *mut c_void) {
        // SAFETY: the argument is a scheduler, which the extras of its ULT keep.
        unsafe { &*sched.cast::<Sched>() }.run();
    }
    let (pool, argument, sched, attr) =
        (pool.get()?, sched.pointer()?.as_ptr().cast(), sched.get()?, Sched::thread_attr()?);
    sched.begin_use(Use::Stacked)?;
    let birth = Birth { role: Role::Ult, function: Some(run), argument, attr: Some(&attr), is_named: false };
    let unit = birth.in_pool(pool).inspect_err(|_| sched.end_use())?;
    lock(unit.extras()).sched = Some(sched.share());
    sched.thread.set(Some(&unit));
    pool.push(unit, Context::CREATE, false);
    Ok(())
}
