//! The Rust half of `make sanitize`: a workload that a tool must find clean, and the faults that it must catch in it.
//!
//! Usage: `sanitized ults|threads [use-after-free|use-after-return|overrun|race]`
#![allow(unsafe_code)]

use std::cell::Cell;
use std::hint::black_box;
use std::time::Duration;
use std::{env, panic, ptr, thread};

use roving_sync::{Barrier, Condvar, Event, Mutex, ReentrantMutex, RwLock, Semaphore, WaitSync, channel};
use roving_ult::{Config, Scheduler, spawn, spawn_migrating, yield_now};

const PARTIES: usize = 3;
const ROUNDS: usize = 300;

/// A count that nothing but the primitive under test protects.
struct Plain(Cell<usize>);

// SAFETY: each use is under a primitive, but for the planted race.
unsafe impl Sync for Plain {}

impl Plain {
    const fn new() -> Self {
        Self(Cell::new(0))
    }

    fn bump(&self) {
        self.0.set(self.0.get() + 1);
    }
}

/// Has the parties pass plain data through one primitive at a time, so that none hides behind another's ordering.
fn take_part(party: usize) {
    static NEXT: Barrier = Barrier::new(PARTIES);
    let stages: [fn(usize, usize); _] = [mutex, timed_mutex, reentrant, rwlock, semaphore, condvar, barrier, event];
    for stage in stages {
        (0..ROUNDS).for_each(|round| stage(party, round));
        NEXT.wait();
    }
}

fn mutex(_: usize, _: usize) {
    static COUNT: Mutex<usize> = Mutex::new(0);
    let mut count = COUNT.lock();
    yield_now();
    *count += 1;
}

fn timed_mutex(_: usize, _: usize) {
    static COUNT: Mutex<usize> = Mutex::new(0);
    if let Some(mut count) = COUNT.try_lock_for(Duration::from_micros(20)) {
        yield_now();
        *count += 1;
    }
}

fn reentrant(_: usize, _: usize) {
    static COUNT: ReentrantMutex<Plain> = ReentrantMutex::new(Plain::new());
    let _outer = COUNT.lock();
    yield_now();
    COUNT.lock().bump();
}

fn rwlock(party: usize, _: usize) {
    static COUNT: RwLock<usize> = RwLock::new(0);
    if party == 0 {
        *COUNT.write() += 1
    } else {
        _ = black_box(*COUNT.read())
    }
    yield_now();
}

fn semaphore(_: usize, _: usize) {
    static TURN: Semaphore = Semaphore::new(1);
    static COUNT: Plain = Plain::new();
    let _turn = TURN.acquire();
    yield_now();
    COUNT.bump();
}

fn condvar(party: usize, _: usize) {
    static TURN: Mutex<usize> = Mutex::new(0);
    static CHANGED: Condvar = Condvar::new();
    let mut turn = TURN.lock();
    CHANGED.wait_while(&mut turn, |turn| *turn % PARTIES != party);
    *turn += 1;
    CHANGED.notify_all();
}

fn barrier(party: usize, round: usize) {
    static MEETING: Barrier = Barrier::new(PARTIES);
    static COUNT: Plain = Plain::new();
    if round % PARTIES == party {
        COUNT.bump();
    }
    MEETING.wait();
}

fn event(party: usize, round: usize) {
    static DONE: [Event; ROUNDS] = [const { Event::new() }; _];
    static COUNT: Plain = Plain::new();
    if round % PARTIES == party {
        DONE[..round].last().inspect(|earlier| earlier.wait());
        COUNT.bump();
        DONE[round].set();
    }
}

/// Sends each `WaitSync` through a channel to be completed, and frees it the moment that its wait returns.
fn complete_elsewhere(start: impl FnOnce(Box<dyn FnOnce() + Send>)) {
    struct Request(WaitSync, Plain);
    let (sender, receiver) = channel::bounded::<usize>(1);
    start(Box::new(move || {
        for address in receiver {
            let request = ptr::with_exposed_provenance::<Request>(address);
            // SAFETY: the request lives until it is completed, which is our last use of it.
            unsafe {
                (*request).1.bump();
                WaitSync::complete_raw(&raw const (*request).0, 0);
            }
        }
    }));
    for _ in 0..ROUNDS {
        let request = Box::new(Request(WaitSync::new(1), Plain::new()));
        sender.send(ptr::from_ref(&*request).expose_provenance()).unwrap();
        request.0.all().wait().unwrap();
        assert_eq!(request.1.0.get(), 1);
    }
}

fn on_threads(fault: fn()) {
    let parties: [_; PARTIES] = std::array::from_fn(|party| thread::spawn(move || (fault(), take_part(party))));
    parties.into_iter().for_each(|party| _ = party.join().unwrap());
    complete_elsewhere(|job| drop(thread::spawn(job)));
}

fn on_ults(fault: fn()) {
    let _scheduler = Scheduler::start(Config { workers: 2, ..Config::default() }).unwrap();
    // SAFETY: they use no thread-local.
    let parties: [_; PARTIES] = std::array::from_fn(|party| unsafe { spawn_migrating(move || take_part(party)) });
    complete_elsewhere(|job| drop(spawn(job)));
    for round in 0..ROUNDS {
        let unwinds = spawn(move || {
            black_box(&[round; 100]);
            yield_now();
            panic::resume_unwind(Box::new(round))
        });
        assert!(unwinds.join().is_err_and(|panic| panic.is::<usize>()));
    }
    parties.into_iter().for_each(|party| party.join().unwrap());
    spawn(fault).join().unwrap();
}

/// The planted faults all end here, after a switch.
#[inline(never)]
fn planted_read(address: *const u8) {
    spawn(yield_now).join().unwrap();
    // SAFETY: none. The tool is to stop the program here.
    black_box(unsafe { *black_box(address) });
}

fn use_after_free() {
    let address = ptr::from_ref(&*black_box(Box::new(1)));
    planted_read(address);
}

fn use_after_return() {
    #[inline(never)]
    fn leak_local() -> *const u8 {
        let local = black_box([1; 64]);
        black_box(local.as_ptr())
    }
    planted_read(leak_local());
}

fn overrun() {
    let local = black_box([1; 64]);
    planted_read(local.as_ptr_range().end);
}

#[inline(never)]
fn planted_race() {
    static COUNT: Plain = Plain::new();
    COUNT.bump();
}

fn main() {
    let arguments: Vec<_> = env::args().skip(1).collect();
    let fault: fn() = match arguments.get(1).map(String::as_str) {
        None => || (),
        Some("use-after-free") => use_after_free,
        Some("use-after-return") => use_after_return,
        Some("overrun") => overrun,
        Some("race") => planted_race,
        Some(other) => panic!("there is no fault called {other}"),
    };
    match arguments.first().map(String::as_str) {
        Some("ults") => on_ults(fault),
        Some("threads") => on_threads(fault),
        _ => panic!("the first argument must be `ults` or `threads`"),
    }
}
