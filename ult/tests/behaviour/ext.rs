//! The mechanism under another scheduler.
#![allow(unsafe_code)]

use std::collections::VecDeque;
use std::sync::Mutex;

use roving_ult::ext::{
    self, ExtraWorker, Home, Pick, Policy, Pools, Runnable, Spec, StackSpec, Ult, UltRef, Why, Worker,
};
use roving_ult::{current_worker, inspect, yield_now};

use crate::on_workers;

static QUEUE: Mutex<VecDeque<Runnable>> = Mutex::new(VecDeque::new());

fn pop() -> Option<Runnable> {
    QUEUE.lock().unwrap().pop_front()
}

struct InOrder;

impl Pools for InOrder {
    fn push(ult: Runnable, _: Why) {
        QUEUE.lock().unwrap().push_back(ult);
    }
}

impl Policy for InOrder {
    fn pick(&self, _: &Worker) -> Pick {
        pop().map_or(Pick::Return, Pick::Run)
    }

    unsafe fn yield_running(&self, worker: &Worker, _: bool) -> bool {
        // SAFETY: the caller's promise.
        unsafe { worker.yield_to(pop()) };
        true
    }

    fn has_work(&self) -> bool {
        true
    }
}

type Log = Mutex<Vec<usize>>;

/// Logs its number, yields, and logs it again.
unsafe fn log_twice(ult: &Ult) -> Option<Runnable> {
    // SAFETY: the tests give this body such a payload, and the log outlives it.
    let &(log, number) = unsafe { ult.payload().get::<(&Log, usize)>() };
    log.lock().unwrap().push(number);
    yield_now();
    log.lock().unwrap().push(number);
    None
}

#[test]
fn a_pool_runs_every_kind_of_unit_and_revives_them() {
    on_workers(1, |_| {
        let (log, mut memory) = (Log::default(), vec![0_u8; 1 << 16]);
        let borrowed = ext::Stack { bottom: memory.as_mut_ptr().expose_provenance(), size: memory.len() };
        let specs = [StackSpec::Pooled(None), StackSpec::None, StackSpec::Borrowed(borrowed)].map(|stack| Spec {
            body: log_twice,
            stack,
            home: Home::pools::<InOrder>(),
        });
        // SAFETY: the log and the memory outlive the units, which are all done by the end.
        unsafe {
            let units = [0, 1, 2].map(|number| ext::create(specs[number], (&log, number), false).unwrap());
            let units = units.map(|runnable| (UltRef::to(&runnable), runnable.schedule(Why::Woken)).0);
            while let Some(unit) = pop() {
                Worker::of_caller().unwrap().run(unit, Some(&InOrder));
            }
            assert!(units.iter().all(|unit| unit.is_done()));
            ext::revive(&units[0], specs[1]).unwrap().schedule(Why::Woken);
            Worker::of_caller().unwrap().run(pop().unwrap(), None);
        }
        assert_eq!(*log.lock().unwrap(), [0, 1, 1, 2, 0, 2, 0, 0]);
    });
}

#[test]
fn an_extra_worker_runs_what_is_pinned_to_it() {
    unsafe fn note_worker(ult: &Ult) -> Option<Runnable> {
        // SAFETY: the payload is the unit's own while it runs.
        unsafe { ult.payload().put(current_worker()) };
        None
    }
    on_workers(2, |_| {
        let extra = ExtraWorker::add().unwrap();
        let spec = Spec { body: note_worker, stack: StackSpec::Pooled(None), home: Home::worker(&extra.worker()) };
        // SAFETY: the unit is done before its payload is read and its worker retires.
        unsafe {
            let runnable = ext::create(spec, (), false).unwrap();
            let unit = UltRef::to(&runnable);
            assert!(inspect::all_ults().iter().any(|listed| listed.id() == unit.id()));
            // Run on the wrong worker, it is forwarded.
            Worker::of_caller().unwrap().run(runnable, None);
            unit.wait_until_done(None);
            assert_eq!(unit.payload().take::<Option<usize>>(), Some(2));
            extra.retire();
        }
    });
}
