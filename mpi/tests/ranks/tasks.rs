//! Async callers.

use std::ffi::c_void;
use std::future::IntoFuture;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Waker};

use roving_mpi::rsmpi::datatype::{AsDatatype, Buffer, BufferMut, Collection, Equivalence, Pointer, PointerMut};
use roving_mpi::{Mpi, Request, ThreadLevel};

use crate::job::Job;

pub fn on_tokio<T>(future: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(future)
}

/// A buffer that counts how many of its kind have been freed.
struct Counted(Vec<i32>);

static FREED: AtomicUsize = AtomicUsize::new(0);

impl Drop for Counted {
    fn drop(&mut self) {
        self.0.fill(-1);
        FREED.fetch_add(1, Relaxed);
    }
}

#[allow(unsafe_code, clippy::undocumented_unsafe_blocks, reason = "each describes the vector, as its own does")]
mod as_its_vector {
    use super::*;

    unsafe impl Buffer for Counted {}
    unsafe impl BufferMut for Counted {}

    unsafe impl AsDatatype for Counted {
        type Out = <i32 as Equivalence>::Out;
        fn as_datatype(&self) -> Self::Out {
            self.0.as_datatype()
        }
    }

    unsafe impl Collection for Counted {
        fn count(&self) -> i32 {
            self.0.count()
        }
    }

    unsafe impl Pointer for Counted {
        fn pointer(&self) -> *const c_void {
            self.0.pointer()
        }
    }

    unsafe impl PointerMut for Counted {
        fn pointer_mut(&mut self) -> *mut c_void {
            self.0.pointer_mut()
        }
    }
}

/// Starts a future, and drops it while it waits.
fn abandon(future: impl IntoFuture) {
    assert!(std::pin::pin!(future.into_future()).poll(&mut Context::from_waker(Waker::noop())).is_pending());
}

#[test]
fn tasks_complete_with_no_blocking_waiter_at_every_level() {
    for level in [ThreadLevel::Funneled, ThreadLevel::Serialized, ThreadLevel::Multiple] {
        Job::new(2).env("ROVING_THREAD_LEVEL", level).run(|mpi| {
            let world = mpi.world();
            let peer = 1 - world.rank();
            on_tokio(async {
                for round in 0..20 {
                    let receiving = tokio::spawn(world.irecv(0, peer, 0).unwrap().into_future());
                    tokio::task::yield_now().await;
                    world.isend(round, peer, 0).unwrap().await.unwrap();
                    assert_eq!(receiving.await.unwrap().unwrap().0, round);
                }
            });
        });
    }
}

#[test]
fn a_dropped_send_keeps_its_buffer_until_it_is_received() {
    Job::new(2).run_bare(|| {
        let mpi = Mpi::init().unwrap();
        let world = mpi.world();
        // Too large for MPI to copy, so it is read only once the receive is posted.
        let data = vec![7; 1 << 20];
        if world.rank() == 0 {
            abandon(world.isend(Counted(data.clone()), 1, 0).unwrap());
            drop(world.isend(Counted(data), 1, 0).unwrap());
            assert_eq!(FREED.load(Relaxed), 0);
            world.send(&0, 1, 1).unwrap();
            drop(mpi);
            assert_eq!(FREED.load(Relaxed), 2);
        } else {
            world.recv(&mut 0, 0, 1).unwrap();
            assert!((0..2).all(|_| world.recv_vec::<i32>(0, 0).unwrap().0 == data));
        }
    });
}

#[test]
fn each_of_ten_thousand_receives_is_reported_once_though_some_futures_are_dropped() {
    const RECEIVES: i32 = 10_000;

    Job::new(2).run_bare(|| {
        let (runtime, mpi) = (roving::Runtime::new().unwrap(), Mpi::init().unwrap());
        let world = &mpi.world();
        if world.rank() == 0 {
            world.recv(&mut 0, 1, 0).unwrap();
            return (0..RECEIVES).for_each(|value| world.send(&value, 1, 0).unwrap());
        }
        let receive = || world.irecv(Counted(vec![-1]), 0, 0).unwrap();
        let mut requests = Vec::from_iter((0..RECEIVES).map(|index| {
            // If one of these took a message, the values would be out of step.
            if index % 20 == 0 {
                abandon(receive());
            }
            receive()
        }));
        let for_ults = requests.split_off(RECEIVES as usize / 2);
        let values: Vec<_> = std::thread::scope(|threads| {
            let by_tasks = threads.spawn(|| {
                on_tokio(async {
                    let mut values = Vec::new();
                    for task in Vec::from_iter(requests.into_iter().map(|request| tokio::spawn(request.into_future())))
                    {
                        values.push(task.await.unwrap().unwrap().0.0[0]);
                    }
                    values
                })
            });
            let await_one = |request: Request<Counted>| roving::spawn(|| roving::block_on(request.into_future()));
            let ults = Vec::from_iter(for_ults.into_iter().map(await_one));
            roving::yield_now();
            world.send(&0, 0, 0).unwrap();
            let by_ults = Vec::from_iter(ults.into_iter().map(|ult| ult.join().unwrap().unwrap().0.0[0]));
            [by_tasks.join().unwrap(), by_ults].concat()
        });
        assert!(values.into_iter().eq(0..RECEIVES));
        drop((mpi, runtime));
        assert_eq!(FREED.load(Relaxed), (RECEIVES + RECEIVES / 20) as usize);
    });
}
