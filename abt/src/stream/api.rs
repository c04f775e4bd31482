//! The entry points on streams.

use std::ffi::c_int;
use std::ptr;
use std::sync::Arc;

use super::{Stream, roster};
use crate::config::SchedConfig;
use crate::ffi::{Bool, Counted, Error, Handle, Out, Status, actions, getters, non_negative};
use crate::pool::Pool;
use crate::sched::Sched;
use crate::{caller, runtime};

/// Calls `apply` with the program's scheduler, or else with a default one, which is freed again if that fails.
fn with_sched(sched: Handle<Sched>, apply: impl FnOnce(Arc<Sched>) -> Status) -> Status {
    match sched.optional() {
        Some(sched) => apply(sched.share()),
        None => with_new_sched(Sched::by_default()?, &[], apply),
    }
}

fn with_new_sched(sched: Arc<Sched>, given: &[Handle<Pool>], apply: impl FnOnce(Arc<Sched>) -> Status) -> Status {
    apply(sched.clone()).inspect_err(|_| Sched::undo(&sched, given))
}

fn with_predefined(
    rule: c_int,
    count: c_int,
    pools: Out<Handle<Pool>>,
    config: Handle<SchedConfig>,
    apply: impl FnOnce(Arc<Sched>) -> Status,
) -> Status {
    with_new_sched(Sched::predefined(rule, count, &pools, config)?, pools.slice(count as usize).unwrap_or(&[]), apply)
}

fn create(sched: Arc<Sched>, rank: Option<c_int>, handle: &Out<Handle<Stream>>) -> Status {
    handle.set(Handle::of(Stream::start(sched, Some(rank))?))
}

#[unsafe(no_mangle)]
extern "C" fn ABT_xstream_create(sched: Handle<Sched>, stream: Out<Handle<Stream>>) -> Status {
    stream.set(Handle::NULL)?;
    with_sched(sched, |sched| create(sched, None, &stream))
}

#[unsafe(no_mangle)]
extern "C" fn ABT_xstream_create_with_rank(sched: Handle<Sched>, rank: c_int, stream: Out<Handle<Stream>>) -> Status {
    stream.set(Handle::NULL)?;
    Error::INV_XSTREAM_RANK.unless(rank >= 0)?;
    with_sched(sched, |sched| create(sched, Some(rank), &stream))
}

#[unsafe(no_mangle)]
extern "C" fn ABT_xstream_create_basic(
    rule: c_int,
    count: c_int,
    pools: Out<Handle<Pool>>,
    config: Handle<SchedConfig>,
    stream: Out<Handle<Stream>>,
) -> Status {
    stream.set(Handle::NULL)?;
    with_predefined(rule, count, pools, config, |sched| create(sched, None, &stream))
}

#[unsafe(no_mangle)]
extern "C" fn ABT_xstream_set_main_sched(stream: Handle<Stream>, sched: Handle<Sched>) -> Status {
    let stream = stream.get()?;
    with_sched(sched, |sched| stream.set_main_sched(sched))
}

#[unsafe(no_mangle)]
extern "C" fn ABT_xstream_set_main_sched_basic(
    stream: Handle<Stream>,
    rule: c_int,
    count: c_int,
    pools: Out<Handle<Pool>>,
) -> Status {
    let stream = caller::suspendable().and(stream.get())?;
    with_predefined(rule, count, pools, Handle::NULL, |sched| stream.set_main_sched(sched))
}

#[unsafe(no_mangle)]
extern "C" fn ABT_xstream_join(stream: Handle<Stream>) -> Status {
    let stream = stream.get()?;
    Error::INV_XSTREAM.unless(!stream.is_borrowed && !Stream::current().is_some_and(|own| ptr::eq(own, stream)))?;
    stream.join();
    Ok(())
}

#[unsafe(no_mangle)]
extern "C" fn ABT_xstream_free(stream: Out<Handle<Stream>>) -> Status {
    ABT_xstream_join(stream.get()?)?;
    Stream::free(stream.get()?);
    stream.set(Handle::NULL)
}

actions! {
    ABT_xstream_revive(stream: Stream) = stream.revive()?;
    ABT_xstream_cancel(stream: Stream) = stream.cancel()?;
}

#[unsafe(no_mangle)]
extern "C" fn ABT_xstream_exit() -> Status {
    let (caller, stream) = (caller::suspendable()?, caller::stream()?);
    Error::INV_XSTREAM.unless(!stream.is_borrowed)?;
    caller.check_can_exit()?;
    stream.cancel()?;
    caller.exit(None)
}

#[unsafe(no_mangle)]
extern "C" fn ABT_xstream_self(stream: Out<Handle<Stream>>) -> Status {
    stream.set(Handle::NULL)?;
    ABT_self_get_xstream(stream)
}

#[unsafe(no_mangle)]
extern "C" fn ABT_self_get_xstream(stream: Out<Handle<Stream>>) -> Status {
    stream.set(Handle::of(caller::stream()?))
}

#[unsafe(no_mangle)]
extern "C" fn ABT_xstream_self_rank(rank: Out<c_int>) -> Status {
    rank.set(caller::stream()?.rank())
}

#[unsafe(no_mangle)]
extern "C" fn ABT_self_get_xstream_rank(rank: Out<c_int>) -> Status {
    ABT_xstream_self_rank(rank)
}

#[unsafe(no_mangle)]
extern "C" fn ABT_self_on_primary_xstream(result: Out<Bool>) -> Status {
    result.set(false.into())?;
    result.set(caller::stream()?.is_primary.into())
}

#[unsafe(no_mangle)]
extern "C" fn ABT_xstream_set_rank(stream: Handle<Stream>, rank: c_int) -> Status {
    let stream = stream.get()?;
    Error::INV_XSTREAM.unless(!stream.is_primary)?;
    roster::change_rank(stream, rank).map(|()| stream.bind_by_rank())
}

getters! {
    ABT_xstream_get_rank(stream: Stream) -> c_int = stream.rank();
    ABT_xstream_get_main_sched(stream: Stream) -> Handle<Sched> = Handle::of(&stream.main_sched());
    ABT_xstream_get_state(stream: Stream) -> c_int = (!stream.is_running()).into();
    ABT_xstream_is_primary(stream: Stream) -> Bool = stream.is_primary.into();
}

#[unsafe(no_mangle)]
extern "C" fn ABT_xstream_get_main_pools(stream: Handle<Stream>, most: c_int, pools: Out<Handle<Pool>>) -> Status {
    let (sched, most) = (stream.get()?.main_sched(), non_negative(most)?);
    pools.fill(sched.pools.iter().take(most).map(|pool| Handle::of(&**pool)))
}

#[unsafe(no_mangle)]
extern "C" fn ABT_xstream_equal(first: Handle<Stream>, second: Handle<Stream>, result: Out<Bool>) -> Status {
    result.set((first == second).into())
}

#[unsafe(no_mangle)]
extern "C" fn ABT_xstream_get_num(count: Out<c_int>) -> Status {
    runtime::check_initialized()?;
    count.set(roster::count() as c_int)
}
