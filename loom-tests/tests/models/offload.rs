//! The offload pool and its latch. The shipped files are compiled in here, since the rest of their crate needs a kernel.

#[path = "../../../src/offload/pool.rs"]
#[allow(dead_code, reason = "the models keep the default idle limit")]
mod pool;

use std::sync::Arc;

use pool::Job;
use roving_loom_tests::{Kind, Plain, model, model_each, race_deadlines, share};
use roving_sync::Event;
use roving_sync::wait::{WaitClass, WaitKind};
use surroundings::latch::Latch;

/// The rest of the `roving` crate, as the pool sees it.
#[path = "."]
pub mod surroundings {
    #[path = "../../../src/latch.rs"]
    pub mod latch;

    pub mod fork {
        pub struct Uninheritable;

        impl Uninheritable {
            pub fn new() -> Self {
                Self
            }
        }

        pub fn check() -> std::io::Result<()> {
            Ok(())
        }
    }

    pub type ServiceHandle<T> = loom::thread::JoinHandle<T>;

    pub fn spawn_service(_name: &str, body: impl FnOnce() + Send + 'static) -> std::io::Result<ServiceHandle<()>> {
        Ok(loom::thread::spawn(body))
    }
}

fn submit(body: impl FnOnce() + Send + 'static) -> Arc<Latch> {
    submit_by(pool::submit, body)
}

/// The models have one core.
fn compute(body: impl FnOnce() + Send + 'static) -> Arc<Latch> {
    submit_by(pool::submit_computation, body)
}

fn submit_by(submit: fn(Job) -> std::io::Result<()>, body: impl FnOnce() + Send + 'static) -> Arc<Latch> {
    let done = Arc::new(Latch::default());
    submit(Job { body: Box::new(body), done: done.clone() }).unwrap();
    done
}

fn wait(kind: Kind, done: &Latch) {
    static JOB: WaitKind = WaitKind::plain("job", WaitClass::Idle);
    kind.wait(|| done.wait(&JOB.with([0; 3])), std::future::poll_fn(|context| done.poll(context.waker())));
}

fn increment_twice(kind: Kind) {
    let data = share(Plain::default());
    for count in 1..=2 {
        wait(kind, &submit(|| data.increment()));
        assert_eq!(data.get(), count);
    }
}

#[test]
fn a_caller_sees_what_its_job_wrote_and_the_thread_takes_the_next() {
    model_each([Kind::ALL], |[kind]| {
        kind.run(|| increment_twice(kind));
        pool::drain();
    });
}

#[test]
fn no_job_is_lost_to_a_thread_that_is_timing_out() {
    model(|| {
        let clock = race_deadlines();
        increment_twice(Kind::Thread);
        clock.join();
        pool::drain();
    });
}

#[test]
fn a_job_never_queues_behind_one_that_waits_for_it() {
    model(|| {
        let event = share(Event::new());
        wait(Kind::Thread, &submit(|| ()));
        let waiting = submit(|| event.wait());
        submit(|| _ = event.set());
        wait(Kind::Thread, &waiting);
        pool::drain();
    });
}

#[test]
fn a_drain_waits_for_the_jobs_that_jobs_start() {
    model(|| {
        let data = share(Plain::default());
        submit(|| drop(submit(|| data.set(1))));
        pool::drain();
        assert_eq!(data.get(), 1);
    });
}

#[test]
fn a_drain_returns_to_a_pool_that_it_has_found_empty() {
    model(|| {
        let data = share(Plain::default());
        let body = Box::new(|| drop(submit(|| data.set(1))));
        pool::submit_to(1, Job { body, done: Arc::default() }).unwrap();
        pool::drain();
        assert_eq!(data.get(), 1);
    });
}

#[test]
fn a_job_that_races_a_drain_runs_once() {
    model(|| {
        let data = share(Plain::default());
        wait(Kind::Thread, &submit(|| ()));
        let caller = Kind::Thread.spawn(|| wait(Kind::Thread, &submit(|| data.increment())));
        pool::drain();
        caller.join();
        assert_eq!(data.get(), 1);
        pool::drain();
    });
}

#[test]
fn computations_take_the_core_in_turn_and_a_drain_empties_their_queue() {
    model(|| {
        let data = share(Plain::default());
        for turn in 0..3 {
            compute(move || {
                assert_eq!(data.get(), turn);
                data.increment();
            });
        }
        pool::drain();
        assert_eq!(data.get(), 3);
    });
}

#[test]
fn a_computation_that_steps_aside_lets_the_one_that_it_waits_for_run() {
    model(|| {
        let event = share(Event::new());
        let waiting = compute(|| pool::step_aside(&|| event.wait()));
        compute(|| _ = event.set());
        wait(Kind::Thread, &waiting);
        pool::drain();
    });
}
