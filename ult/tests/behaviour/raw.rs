//! The mechanism under another scheduler.
#![allow(unsafe_code)]

use std::collections::VecDeque;
use std::ptr::NonNull;
use std::sync::Mutex;

use roving_ult::ext::{self, Home, Pick, Policy, Pool, Runnable, Spec, StackSpec, Ult, Why};
use roving_ult::{current_worker, yield_now};

use crate::on_workers;

#[derive(Default)]
struct Queue(Mutex<VecDeque<Runnable>>);

impl Pool for Queue {
    fn push(&self, ult: Runnable, _: Why) {
        self.0.lock().unwrap().push_back(ult);
    }
}

impl Policy for Queue {
    fn pick(&self, _: bool) -> Pick {
        self.pop().map_or(Pick::Return, Pick::Run)
    }
}

impl Queue {
    fn pop(&self) -> Option<Runnable> {
        self.0.lock().unwrap().pop_front()
    }
}

type Log = Mutex<Vec<usize>>;

/// Logs its number, yields, and logs it again.
unsafe fn log_twice(ult: &Ult) {
    // SAFETY: the tests give this body such a payload, and the log outlives it.
    let &(log, number) = unsafe { ult.payload().get::<(&Log, usize)>() };
    log.lock().unwrap().push(number);
    yield_now();
    log.lock().unwrap().push(number);
}

#[test]
fn a_pool_runs_every_kind_of_unit_and_revives_them() {
    on_workers(1, |_| {
        let (queue, log, mut memory) = (Queue::default(), Log::default(), vec![0_u8; 1 << 16]);
        let borrowed = ext::Stack { bottom: memory.as_mut_ptr().expose_provenance(), size: memory.len() };
        let specs = [StackSpec::Pooled(None), StackSpec::None, StackSpec::Borrowed(borrowed)].map(|stack| Spec {
            body: log_twice,
            stack,
            home: Home::Pool(NonNull::from(&queue)),
        });
        // SAFETY: the pool, the log and the memory outlive the units, which are all done by the end.
        unsafe {
            let units = [0, 1, 2].map(|number| ext::create(specs[number], (&log, number)).unwrap());
            let units = units.map(|(unit, runnable)| (runnable.schedule(Why::Created), unit).1);
            while let Some(unit) = queue.pop() {
                ext::run_one(unit, Some(&queue));
            }
            assert!(units.iter().all(|unit| unit.is_done()));
            ext::revive(&units[0], specs[1]).unwrap().schedule(Why::Created);
            ext::run_one(queue.pop().unwrap(), None);
        }
        assert_eq!(*log.lock().unwrap(), [0, 1, 1, 2, 0, 2, 0, 0]);
    });
}

#[test]
fn an_extra_worker_runs_what_is_pinned_to_it() {
    unsafe fn note_worker(ult: &Ult) {
        // SAFETY: the payload is the unit's own while it runs.
        unsafe { ult.payload().put(current_worker()) };
    }
    on_workers(2, |_| {
        let extra = ext::add_worker().unwrap();
        let spec = Spec { body: note_worker, stack: StackSpec::Pooled(None), home: Home::Worker(&extra.worker()) };
        // SAFETY: the unit is done before its payload is read and its worker retires.
        unsafe {
            let (unit, runnable) = ext::create(spec, ()).unwrap();
            assert!(ext::all_ults().iter().any(|listed| listed.id() == unit.id()));
            // Run on the wrong worker, it is forwarded.
            ext::run_one(runnable, None);
            unit.wait_until_done(None);
            assert_eq!(unit.payload().take::<Option<usize>>(), Some(2));
            extra.retire();
        }
    });
}
