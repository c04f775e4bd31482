//! `ABT_barrier`, and `ABT_xstream_barrier`, at which a waiter keeps its stream.

use roving_sync::Barrier;

use super::refuse_tasklet;
use crate::ffi::{Error, Handle, Kind, Out, Status, object};
use crate::tool::{SyncKind, waiting_on};

struct StreamBarrier(Barrier);

object!(Barrier, Kind::Barrier, Error::INV_BARRIER, free: ABT_barrier_free);

object!(StreamBarrier, Kind::XstreamBarrier, Error::INV_XSTREAM_BARRIER, free: ABT_xstream_barrier_free);

fn size(waiters: u32) -> Result<usize, Error> {
    Error::INV_ARG.unless(waiters > 0).map(|()| waiters as usize)
}

#[unsafe(no_mangle)]
extern "C" fn ABT_barrier_create(waiters: u32, created: Out<Handle<Barrier>>) -> Status {
    created.create(|| size(waiters).map(Barrier::new))
}

#[unsafe(no_mangle)]
extern "C" fn ABT_barrier_reinit(barrier: Handle<Barrier>, waiters: u32) -> Status {
    Error::BARRIER.unless(barrier.get()?.resize(size(waiters)?))
}

#[unsafe(no_mangle)]
extern "C" fn ABT_barrier_get_num_waiters(barrier: Handle<Barrier>, waiters: Out<u32>) -> Status {
    waiters.set(barrier.get()?.size() as u32)
}

#[unsafe(no_mangle)]
extern "C" fn ABT_barrier_wait(barrier: Handle<Barrier>) -> Status {
    let barrier = barrier.get()?;
    refuse_tasklet(Error::BARRIER)?;
    waiting_on(SyncKind::Barrier, barrier, || barrier.wait());
    Ok(())
}

#[unsafe(no_mangle)]
extern "C" fn ABT_xstream_barrier_create(waiters: u32, created: Out<Handle<StreamBarrier>>) -> Status {
    created.create(|| size(waiters).map(Barrier::new).map(StreamBarrier))
}

#[unsafe(no_mangle)]
extern "C" fn ABT_xstream_barrier_wait(barrier: Handle<StreamBarrier>) -> Status {
    let _keep_the_stream = roving_ult::no_suspend();
    barrier.get()?.0.wait();
    Ok(())
}
