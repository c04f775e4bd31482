//! Overflows, and the limits on stacks.

use std::hint::black_box;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use roving::sync::Event;
use roving::{Builder, Runtime};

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
            assert_mentions(error, &["vm.max_map_count"]);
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
