//! Overflows, and the limits on stacks.

use std::hint::black_box;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use roving::sync::{Barrier, Event, Mutex};
use roving::{Builder, Runtime};

use crate::support::process::{address_space, mappings, minor_faults, set_limit};
use crate::support::*;

fn recurse(depth: usize) -> usize {
    let frame = black_box([depth; 32]);
    if black_box(true) { recurse(depth + 1) + frame[depth % 32] } else { 0 }
}

/// Overflows a ULT that has live neighbours on both sides, whose stacks a missed guard would land in.
fn overflow(variants: &[&str], body: fn()) {
    let scenario = || {
        static GO: Event = Event::new();
        let _runtime = Runtime::builder().stack_size(128 << 10).start().unwrap();
        let neighbours = || (0..40).for_each(|_| drop(roving::spawn_local(|| GO.wait_for(NEVER))));
        neighbours();
        let culprit = Builder::new().name("solver 7").spawn_local(move || (roving::yield_now(), body()));
        neighbours();
        culprit.unwrap().join().unwrap();
    };
    let words = ["stack overflow", "solver 7", "128 KiB", "ROVING_STACK_SIZE"];
    observed(variants, scenario, |ended| ended.assert_aborted(&words));
}

#[test]
fn endless_recursion_aborts_with_the_name_the_size_and_the_setting() {
    overflow(&[GUARDS, SWITCHES].concat(), || _ = recurse(0));
}

#[test]
fn a_rust_frame_of_a_mebibyte_cannot_step_over_the_guard() {
    #[inline(never)]
    fn huge_frame() {
        black_box(&mut [0u8; 1 << 20]);
    }
    overflow(GUARDS, huge_frame);
}

#[test]
fn frames_of_several_pages_that_are_not_probed_cannot_step_over_the_guard() {
    // What a C compiler emits for a recursive function with a buffer of 28 KiB that it barely uses.
    overflow(GUARDS, || {
        // SAFETY: it never returns, and writes only below the live frames, until that faults.
        unsafe {
            #[cfg(target_arch = "x86_64")]
            std::arch::asm!("2:", "sub rsp, 28672", "mov qword ptr [rsp], 0", "jmp 2b", options(noreturn));
            #[cfg(target_arch = "aarch64")]
            std::arch::asm!("2:", "sub sp, sp, #28672", "str xzr, [sp]", "b 2b", options(noreturn));
        }
    });
}

#[test]
fn an_overflow_on_another_worker_or_on_pthread_is_reported_too() {
    let scenario = || {
        let _runtime = Runtime::new().unwrap();
        Builder::new().name("solver 7").spawn_on(1, || recurse(0)).unwrap().join().unwrap();
    };
    let variants = ["ROVING_WORKERS=2", "ROVING_THREADS=pthread"];
    observed(&variants, scenario, |ended| ended.assert_aborted(&["stack overflow", "solver 7"]));
}

#[test]
fn a_guard_that_the_system_accepts_but_ignores_is_not_relied_on() {
    let scenario = || {
        inject::pretend_to_guard();
        let refused = Runtime::builder().set("ROVING_GUARD", "madvise").start().unwrap_err();
        assert_mentions(refused, &["does not enforce"]);
        let config = roving_ult::Config { guard: roving_ult::Guard::Madvise, ..Default::default() };
        let _scheduler = roving_ult::Scheduler::start(config).unwrap();
        Builder::new().name("solver 7").spawn_local(|| recurse(0)).unwrap().join().unwrap();
    };
    observed(DEFAULTS, scenario, |ended| ended.assert_aborted(&["stack overflow", "solver 7"]));
}

#[test]
fn the_last_of_100_000_ults_is_guarded_or_else_the_mapping_limit_is_named() {
    let scenario = || {
        static PARKED: AtomicUsize = AtomicUsize::new(0);
        static GO: Event = Event::new();
        let runtime = Runtime::builder().stack_size(64 << 10).start().unwrap();
        let park = || (PARKED.fetch_add(1, Relaxed), GO.wait());
        let refused = (0..100_000).find_map(|index| Builder::new().spawn(park).err().map(|error| (index, error)));
        eventually(|| PARKED.load(Relaxed) == refused.as_ref().map_or(100_000, |(index, _)| *index));
        let limit: usize = std::fs::read_to_string("/proc/sys/vm/max_map_count").unwrap().trim().parse().unwrap();
        let takes_mappings = runtime.components().iter().any(|family| family.winner() == "mprotect");
        assert_eq!(refused.is_some(), takes_mappings && limit < 200_000);
        if let Some((_, error)) = refused {
            assert_mentions(error, &["vm.max_map_count", "ROVING_CANARIES"]);
            assert!(PARKED.load(Relaxed) > limit * 45 / 100 && mappings() < limit - 2000);
            GO.set();
            eventually(|| Builder::new().spawn(|| ()).is_ok());
        }
        Builder::new().name("the last").spawn_local(|| recurse(0)).unwrap().join().unwrap();
    };
    observed(GUARDS, scenario, |ended| ended.assert_aborted(&["stack overflow", "the last"]));
}

#[test]
fn the_setting_and_the_builder_give_the_stack_that_they_say() {
    #[inline(never)]
    fn use_a_mebibyte() {
        black_box(&mut [0u8; 1 << 20]);
    }
    in_runtime(&["ROVING_STACK_SIZE=2.5M", "ROVING_STACK_SIZE=2.5M ROVING_THREADS=pthread"], || {
        roving::spawn(use_a_mebibyte).join().unwrap();
        let larger = Builder::new().stack_size(8 << 20).spawn(|| black_box(&mut [0u8; 3 << 20]).len());
        larger.unwrap().join().unwrap();
    });
}

#[test]
fn with_canaries_more_ults_fit_than_guards_and_an_overflow_is_still_reported() {
    let scenario = || {
        static GO: Event = Event::new();
        let _runtime = Runtime::builder().workers(1).stack_size(64 << 10).start().unwrap();
        (0..50_000).for_each(|_| drop(roving::spawn(|| GO.wait())));
        Builder::new().name("the last").spawn_local(|| recurse(0)).unwrap().join().unwrap();
    };
    observed(&["ROVING_GUARD=mprotect ROVING_CANARIES=yes"], scenario, |ended| {
        ended.assert_aborted(&["stack overflow", "the last"]);
    });
}

#[test]
fn the_smallest_stack_has_room_for_the_runtime() {
    in_runtime(&[SWITCHES, &["ROVING_WORKERS=2"]].concat(), || {
        let lock = &Mutex::new(());
        let wait_in_every_way = move || {
            let _held = lock.lock();
            roving::yield_now();
            roving::sleep(MILLISECOND / 100);
            Builder::new().stack_size(0).spawn(|| ()).unwrap().join().unwrap();
        };
        roving::scope(|scope| {
            for _ in 0..500 {
                Builder::new().stack_size(0).spawn_scoped(scope, wait_in_every_way).unwrap();
            }
        });
    });
}

/// Has so many ULTs wait at once, and ends them in an order that mixes their stacks.
fn wave(count: usize, stack_size: impl Fn(usize) -> usize) {
    let (all_started, turns) = (&Barrier::new(count + 1), Vec::from_iter((0..count).map(|_| Event::new())));
    roving::scope(|scope| {
        for (index, turn) in turns.iter().enumerate() {
            let wait = move || (all_started.wait(), turn.wait());
            Builder::new().stack_size(stack_size(index)).spawn_scoped(scope, wait).unwrap();
        }
        all_started.wait();
        (0..count).for_each(|step| _ = turns[step * 7919 % count].set());
    });
}

#[test]
fn a_steady_load_reuses_its_stacks_and_an_idle_runtime_gives_them_back() {
    in_runtime(ONE_WORKER, || {
        let sizes: [fn(usize) -> usize; 2] = [|_| 2 << 20, |index| (64 << 10) + index % 20 * 50_000];
        let at_rest = address_space();
        for size in sizes {
            (0..3).for_each(|_| wave(3000, size));
            let before = minor_faults();
            (0..3).for_each(|_| wave(3000, size));
            // A new stack for each ULT would take 9,000.
            assert!(minor_faults() - before < 4500);
        }
        assert!(address_space() > at_rest + (1 << 30));
        eventually(|| address_space() < at_rest + (400 << 20));
    });
}

#[test]
fn under_a_limit_free_stacks_leave_most_of_the_address_space_to_the_program() {
    in_runtime(&["ROVING_WORKERS=1", "ROVING_WORKERS=1 ROVING_GUARD=mprotect"], || {
        set_limit(libc::RLIMIT_AS, address_space() + (2400 << 20));
        wave(6000, |_| 256 << 10);
        Vec::<u8>::new().try_reserve(1 << 30).unwrap();
        wave(900, |_| 2 << 20);
        wave(6000, |_| 256 << 10);
    });
}

#[test]
fn a_refused_spawn_leaves_room_for_the_heap_and_slows_nothing_afterwards() {
    in_runtime(ONE_WORKER, || {
        static GO: Event = Event::new();
        set_limit(libc::RLIMIT_AS, address_space() + (1500 << 20));
        let parked = Vec::from_iter(std::iter::from_fn(|| Builder::new().spawn(|| GO.wait()).ok()));
        roving::yield_now();
        assert!(parked.len() > 3000);
        Vec::<u8>::new().try_reserve(32 << 20).unwrap();
        GO.set();
        parked.into_iter().for_each(|ult| ult.join().unwrap());

        (0..3).for_each(|_| wave(500, |_| 256 << 10));
        let before = minor_faults();
        (0..10).for_each(|_| wave(500, |_| 256 << 10));
        assert!(minor_faults() - before < 2500);
    });
}
