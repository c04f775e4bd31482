//! Async callers.

use std::ffi::c_void;
use std::future::IntoFuture;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Waker};
use std::time::Duration;

use roving_mpi::rsmpi::datatype::{AsDatatype, Buffer, BufferMut, Collection, Equivalence, Pointer, PointerMut};
use roving_mpi::{
    Any, ErrorKind, Mpi, Request, Result, SystemOperation, Team, TeamConfig, ThreadLevel, Window, wait_any,
};

use crate::job::{Job, on_ranks};
use crate::support::{abandon, assert_error};

fn on_tokio<T>(future: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(future)
}

/// A buffer that counts how many of its kind have been freed.
struct Counted(Vec<i32>);

/// The length of one whose destructor panics.
const FAULTY: usize = 99_999;

static FREED: AtomicUsize = AtomicUsize::new(0);

impl Drop for Counted {
    fn drop(&mut self) {
        self.0.fill(-1);
        FREED.fetch_add(1, Relaxed);
        assert!(self.0.len() != FAULTY, "a planted fault");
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
fn messages_can_be_awaited_and_a_dropped_wait_takes_none() {
    on_ranks(2, |mpi| {
        let (world, me) = (mpi.world(), mpi.world().rank());
        let peer = 1 - me;
        abandon(world.recv_vec_async::<i32>(peer, 1));
        abandon(world.probe_async(peer, 1));
        roving::block_on(async {
            assert_eq!(world.sendrecv_async(me, peer, 0, 0, peer, Any).await?.1, peer);
            let sending = world.issend(vec![me; 3], peer, 1)?;
            assert_eq!(world.probe_async(Any, Any).await?.count::<i32>(), Some(3));
            assert_eq!(world.recv_vec_async::<i32>(peer, 1).await?.0, [peer; 3]);
            sending.await.map(drop)
        })
        .unwrap();
    });
}

#[test]
fn a_blocking_call_inside_a_poll_is_refused_before_it_starts() {
    Job::new(1).run(|mpi| {
        let (_runtime, world) = (roving::Runtime::new().unwrap(), mpi.world());
        let team = Team::world(mpi).unwrap().split_strided(0, 1, 1, TeamConfig::new()).unwrap().unwrap();
        let window = Window::<f64>::unshared(&Team::world(mpi).unwrap(), 1).unwrap();
        window.put(&[1.0], 0, 0).unwrap();
        let calls = || async {
            let mut pending = [world.irecv(0, 0, 0).unwrap()];
            let results: [Result<()>; _] = [
                world.send(&0, 0, 0),
                world.ssend(&0, 0, 0),
                world.recv(&mut 0, 0, 0).map(drop),
                world.recv_vec::<i32>(0, 0).map(drop),
                world.sendrecv(&0, 0, 0, &mut 0, 0, 0).map(drop),
                world.probe(0, 0).map(drop),
                world.barrier(),
                world.duplicate().map(drop),
                world.split(Some(0), 0).map(drop),
                pending[0].wait_for(Duration::MAX).map(drop),
                wait_any(&mut pending).map(drop),
                team.barrier(),
                team.to_comm().map(drop),
                team.fence(),
                team.sync(),
                Window::<u8>::new(&team, 1).map(drop),
                window.get(&mut [0.0], 0, 0),
                window.fetch_and_op(1.0, 0, 0, SystemOperation::sum()).map(drop),
                window.wait_until(0, |_| false).map(drop),
            ];
            for error in results.map(Result::unwrap_err) {
                assert_error(error, ErrorKind::InsidePoll, "`.await`");
            }
            // What need not wait is allowed, and none of the sends above was made.
            assert_eq!(pending[0].wait_for(Duration::ZERO), Ok(false));
            world.issend(7, 0, 0).unwrap().await.unwrap();
            assert_eq!(pending.map(|request| request.wait().unwrap().0), [7]);
        };
        roving::block_on(calls());
        std::thread::scope(|scope| scope.spawn(|| on_tokio(calls())).join().unwrap());
        let blocking_is_allowed = async { tokio::task::spawn_blocking(move || world.barrier()).await.unwrap() };
        std::thread::spawn(|| on_tokio(blocking_is_allowed)).join().unwrap().unwrap();
        // Its other members would wait for ever if this were refused.
        roving::block_on(async { window.free() }).unwrap();
    });
}

#[test]
fn a_buffer_that_panics_as_it_is_freed_ends_no_other_wait() {
    Job::new(1).run(|mpi| {
        let world = mpi.world();
        drop(world.issend(Counted(vec![0; FAULTY]), 0, 0).unwrap());
        world.recv_vec::<i32>(0, 0).unwrap();
        while FREED.load(Relaxed) == 0 {
            std::thread::yield_now();
        }
        let mut receive = world.irecv(0, 0, 0).unwrap().into_future();
        assert!(receive.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending());
        world.send(&7, 0, 0).unwrap();
        assert_eq!(on_tokio(receive).unwrap().0, 7);
    });
}

#[test]
fn with_no_service_thread_dropped_sends_do_not_pile_up() {
    Job::new(1).env("ROVING_THREAD_LEVEL", "funneled").run(|mpi| {
        let world = mpi.world();
        for _ in 0..100 {
            drop(world.issend(Counted(vec![0]), 0, 0).unwrap());
            world.recv(&mut 0, 0, 0).unwrap();
        }
        assert!(FREED.load(Relaxed) >= 90);
    });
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
