//! `ABT_init` inside a Rust program's runtime, called as an MPI would. A process has one runtime, so this is one test.

use std::ffi::c_int;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use roving::{Runtime, spawn_local, spawn_on};

type Handle = usize;

unsafe extern "C" {
    safe fn ABT_init(argc: c_int, argv: usize) -> c_int;
    safe fn ABT_initialized() -> c_int;
    safe fn ABT_finalize() -> c_int;
    safe fn ABT_thread_yield() -> c_int;
    safe fn ABT_thread_self(thread: &mut Handle) -> c_int;
    safe fn ABT_xstream_self(stream: &mut Handle) -> c_int;
    safe fn ABT_xstream_self_rank(rank: &mut c_int) -> c_int;
    safe fn ABT_xstream_create(sched: Handle, stream: &mut Handle) -> c_int;
    safe fn ABT_xstream_get_main_pools(stream: Handle, most: c_int, pools: &mut Handle) -> c_int;
    safe fn ABT_thread_create(
        pool: Handle,
        body: extern "C" fn(usize),
        of: usize,
        attr: Handle,
        new: &mut Handle,
    ) -> c_int;
    safe fn ABT_thread_free(thread: &mut Handle) -> c_int;
    safe fn ABT_key_create(destructor: extern "C" fn(usize), key: &mut Handle) -> c_int;
    safe fn ABT_key_set(key: Handle, value: usize) -> c_int;
    safe fn ABT_key_get(key: Handle, value: &mut usize) -> c_int;
}

static DESTROYED: AtomicUsize = AtomicUsize::new(0);
static STOPS: [AtomicBool; 2] = [const { AtomicBool::new(false) }; 2];

fn result<T: Default>(call: impl FnOnce(&mut T) -> c_int) -> T {
    let mut result = T::default();
    assert_eq!(call(&mut result), 0);
    result
}

extern "C" fn destroy(value: usize) {
    DESTROYED.fetch_add(value, Relaxed);
}

extern "C" fn poll_until_stopped(worker: usize) {
    assert_eq!(roving::current_worker(), Some(worker));
    while !STOPS[worker].load(Relaxed) {
        ABT_thread_yield();
    }
}

/// Rust's ULTs yield to each other through the C library, and each has its own handle and values.
fn take_turns(key: Handle) {
    static TURNS: AtomicUsize = AtomicUsize::new(0);
    let player = |seat: usize| {
        spawn_local(move || {
            assert_eq!(ABT_key_set(key, seat + 1), 0);
            while TURNS.load(Relaxed) != seat {
                ABT_thread_yield();
            }
            TURNS.fetch_add(1, Relaxed);
            assert_eq!(result(|value| ABT_key_get(key, value)), seat + 1);
            result(|thread| ABT_thread_self(thread))
        })
    };
    let [second, first] = [1, 0].map(player).map(|player| player.join().unwrap());
    assert!(first != second && (first | second) % 2 == 0);
    assert_eq!(DESTROYED.load(Relaxed), 3);
}

/// As MPICH starts its progress thread. It shares the worker with Rust's ULTs.
fn run_poller(worker: usize) {
    assert_eq!(result(|rank| ABT_xstream_self_rank(rank)), worker as c_int);
    let pool = result(|pool| ABT_xstream_get_main_pools(result(|stream| ABT_xstream_self(stream)), 1, pool));
    let mut poller = result(|thread| ABT_thread_create(pool, poll_until_stopped, worker, 0, thread));
    spawn_local(move || {
        roving::sleep(std::time::Duration::from_millis(5));
        STOPS[worker].store(true, Relaxed);
    });
    assert_eq!(ABT_thread_free(&mut poller), 0);
}

#[test]
fn init_joins_a_running_runtime_and_ends_with_it() {
    // SAFETY: `alarm` has no preconditions. It is this test's deadline.
    unsafe { libc::alarm(120) };
    let runtime = Runtime::builder().workers(2).set("ROVING_THREADS", "ult").start().unwrap();
    assert_eq!(ABT_init(0, 0), 0);
    take_turns(result(|key| ABT_key_create(destroy, key)));
    spawn_on(1, || run_poller(1)).join().unwrap();
    run_poller(0);
    assert_eq!(ABT_finalize(), 0);
    assert_eq!(spawn_on(1, || 7).join().unwrap(), 7);

    // Open MPI never finalises.
    assert_eq!(ABT_init(0, 0), 0);
    result(|stream| ABT_xstream_create(0, stream));
    run_poller(0);
    drop(runtime);
    assert_ne!(ABT_initialized(), 0);
    assert!(roving_ult::inspect::all_ults().is_empty());
}
