//! A backtrace is the true one of some instant, or says that it is not whole.

use std::hint::black_box;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::thread;
use std::time::{Duration, Instant};

use roving::diagnosis::dump;
use roving::sync::Event;

use super::{named, section};
use crate::support::*;

const EACH_SWITCH: &[&str] = &["ROVING_WORKERS=1", "ROVING_WORKERS=1 ROVING_SWITCH=corosensei"];
const ENDS_EARLY: &str = "(the rest of its stack could not be read)";

static STARTED: AtomicUsize = AtomicUsize::new(0);
static DONE: AtomicBool = AtomicBool::new(false);

/// The functions of a backtrace whose names start with `step_`, outermost first and without that prefix.
fn steps(section: &str) -> String {
    let functions = section.lines().rev().filter(|line| !line.contains("closure"));
    let names = functions.filter_map(|line| line.split_once("step_")?.1.split(' ').next());
    names.collect::<Vec<_>>().join(" ")
}

/// Defines functions that call one another in a row, the last of which calls its argument.
macro_rules! path {
    ($name:ident $(, $next:ident $(, $rest:ident)*)?) => {
        #[inline(never)]
        fn $name(action: fn()) {
            path!(@call action $($next)?);
            black_box(stringify!($name));
        }
        $(path!($next $(, $rest)*);)?
    };
    (@call $action:ident) => { $action() };
    (@call $action:ident $next:ident) => { $next($action) };
}

path!(step_a1, step_a2, step_a3);
path!(step_b1, step_b2, step_b3);
path!(step_c1);

/// The first two paths have frames of the same sizes, so that a mixture of them can be walked.
#[inline(never)]
fn step_loop(action: fn()) {
    STARTED.fetch_add(1, Relaxed);
    while !DONE.load(Relaxed) {
        step_a1(action);
        step_b1(action);
        step_c1(action);
    }
}

/// Takes dumps while `count` ULTs do `action` at the end of one path after another.
fn assert_always_true(count: usize, action: fn()) {
    let names: Vec<_> = (0..count).map(|number| format!("busy {number}")).collect();
    let ults: Vec<_> = names.iter().map(|name| named(name, move || step_loop(action))).collect();
    let look = move || {
        let _stop = OnDrop(|| DONE.store(true, Relaxed));
        eventually(|| STARTED.load(Relaxed) == count);
        // The first one reads the debugging information.
        drop(dump());
        let end = Instant::now() + 1500 * MILLISECOND;
        while Instant::now() < end {
            let text = dump();
            for section in names.iter().map(|name| section(&text, &format!("{name:?}"))) {
                let steps = steps(&section) + " ";
                let is_true =
                    ["loop a1 a2 a3 ", "loop b1 b2 b3 ", "loop c1 "].iter().any(|path| path.starts_with(&steps));
                assert!(is_true && !section.contains("could not be read"), "{section}");
            }
        }
    };
    let dumper = thread::spawn(look);
    ults.into_iter().for_each(|ult| ult.join().unwrap());
    dumper.join().unwrap();
}

#[test]
fn ults_that_keep_yielding_get_their_true_backtraces() {
    in_runtime(EACH_SWITCH, || assert_always_true(3, roving::yield_now));
}

#[test]
fn ults_that_keep_parking_get_their_true_backtraces() {
    in_runtime(ONE_WORKER, || assert_always_true(3, || roving::sleep(Duration::from_micros(5))));
}

#[test]
fn a_ult_that_naps_in_the_kernel_gets_its_true_backtrace() {
    in_runtime(ONE_WORKER, || assert_always_true(1, || thread::sleep(Duration::from_micros(20))));
}

#[test]
fn a_ult_that_naps_on_a_futex_gets_its_true_backtrace() {
    in_runtime(ONE_WORKER, || assert_always_true(1, || thread::park_timeout(Duration::from_micros(20))));
}

#[test]
fn a_joiner_whose_children_come_and_go_gets_its_true_backtrace() {
    in_runtime(EACH_SWITCH, || assert_always_true(1, || roving::spawn(|| ()).join().unwrap()));
}

#[test]
fn a_backtrace_that_is_too_long_says_that_it_ends_early() {
    static GO: Event = Event::new();
    #[inline(never)]
    fn descend(depth: usize) {
        if depth == 0 {
            GO.wait()
        } else {
            descend(depth - 1)
        }
        black_box(depth);
    }
    in_runtime(ONE_WORKER, || {
        named("deep", || descend(1000));
        roving::yield_now();
        let text = dump();
        GO.set();
        assert!(section(&text, "\"deep\"").ends_with(ENDS_EARLY), "{text}");
        assert!(!section(&text, "\"main\"").contains(ENDS_EARLY), "{text}");
    });
}

#[test]
fn a_running_ult_is_followed_through_a_large_frame() {
    #[inline(never)]
    fn step_large() {
        let room = [0_u8; 1 << 20];
        black_box(&room);
        step_c1(|| {
            STARTED.store(1, Relaxed);
            while !DONE.load(Relaxed) {}
        });
        black_box(&room);
    }
    in_runtime(&["ROVING_WORKERS=2 ROVING_STACK_SIZE=4MiB"], || {
        roving::Builder::new().name("large").spawn_on(1, || step_a1(step_large)).unwrap();
        eventually(|| STARTED.load(Relaxed) == 1);
        let text = dump();
        DONE.store(true, Relaxed);
        assert_eq!(steps(&section(&text, "\"large\"")), "a1 a2 a3 large c1", "{text}");
    });
}

/// Frames of a known shape, which no compiler promises.
#[cfg(target_arch = "x86_64")]
mod in_assembly {
    use std::io::{self, Write};
    use std::os::fd::AsRawFd;

    use super::*;

    /// Defines a function that keeps a frame pointer, by which its unwind tables find its caller.
    macro_rules! framed {
        ($name:ident: $($line:literal),*) => {
            #[unsafe(naked)]
            extern "C" fn $name(descriptor: i32, inner: extern "C" fn(i32)) {
                std::arch::naked_asm!(
                    ".cfi_startproc", "push rbp", ".cfi_def_cfa_offset 16", ".cfi_offset rbp, -16",
                    "mov rbp, rsp", ".cfi_def_cfa_register rbp",
                    $($line,)*
                    "leave", ".cfi_def_cfa rsp, 8", "ret", ".cfi_endproc"
                )
            }
        };
    }

    // It leaves a frame of its own behind, and one that it has called.
    framed!(step_stale: "call 2f", "jmp 3f", "2: push rbp", "pop rbp", "ret", "3:");
    framed!(step_fixed: "sub rsp, 512", "call rsi");
    framed!(step_growing: "mov eax, 512", "sub rsp, rax", "call rsi");

    /// Reads a byte, and does not save the frame pointer.
    #[unsafe(naked)]
    extern "C" fn step_read(descriptor: i32) {
        std::arch::naked_asm!(
            ".cfi_startproc",
            "lea rsi, [rsp - 8]",
            "mov edx, 1",
            "xor eax, eax",
            "syscall",
            "ret",
            ".cfi_endproc"
        )
    }

    /// Calls its argument, and has no unwind tables.
    #[unsafe(naked)]
    extern "C" fn step_bare(inner: extern "C" fn()) {
        std::arch::naked_asm!("push rax", "call rdi", "pop rax", "ret")
    }

    /// Takes a while, and has no unwind tables, like a stub of the linker's.
    #[unsafe(naked)]
    extern "C" fn stub() {
        std::arch::naked_asm!("pause", "ret")
    }

    #[test]
    fn frames_that_have_returned_are_not_shown_for_a_ult_in_a_system_call() {
        #[inline(never)]
        fn step_caller(descriptor: i32) {
            step_stale(descriptor, step_read);
            step_fixed(descriptor, step_read);
            step_stale(descriptor, step_read);
            STARTED.store(1, Relaxed);
            step_growing(descriptor, step_read);
            black_box(descriptor);
        }
        in_runtime(&["ROVING_WORKERS=2"], || {
            let (reader, mut writer) = io::pipe().unwrap();
            let descriptor = reader.as_raw_fd();
            let ult = roving::Builder::new().name("reader").spawn_on(1, move || step_caller(descriptor)).unwrap();
            let is_reading = |task: io::Result<std::fs::DirEntry>| {
                let call = std::fs::read_to_string(task.unwrap().path().join("syscall")).unwrap_or_default();
                call.starts_with(&format!("0 {descriptor:#x} "))
            };
            let seen = [0, 1].map(|stage| {
                eventually(|| {
                    STARTED.load(Relaxed) == stage && std::fs::read_dir("/proc/self/task").unwrap().any(is_reading)
                });
                let text = section(&dump(), "\"reader\"");
                writer.write_all(b"x").unwrap();
                steps(&text)
            });
            ult.join().unwrap();
            assert_eq!(seen, ["caller fixed read", "caller growing read"]);
        });
    }

    #[test]
    fn a_ult_that_passes_through_code_without_unwind_tables_gets_its_true_backtrace() {
        #[inline(never)]
        fn half_in_the_stub() {
            stub();
            std::hint::spin_loop();
        }
        in_runtime(ONE_WORKER, || assert_always_true(1, half_in_the_stub));
    }

    #[test]
    fn a_backtrace_says_that_it_ends_at_a_caller_without_unwind_tables() {
        static GO: Event = Event::new();
        extern "C" fn step_waits() {
            GO.wait();
            black_box(());
        }
        in_runtime(EACH_SWITCH, || {
            named("cut", || step_c1(|| step_bare(step_waits)));
            roving::yield_now();
            let text = section(&dump(), "\"cut\"");
            GO.set();
            assert!(steps(&text) == "bare waits" && text.ends_with(ENDS_EARLY), "{text}");
        });
    }
}
