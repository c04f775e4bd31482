//! Whether memory levels off.
//!
//! What is in use swings from round to round, so each quarter of the run counts by its least. Pools fill in the first,
//! and MPI's free lists may take a step at any later peak. A leak goes on, and so shows in both of the last two.
#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::fs;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

/// A name, a way to get a size, and a margin. Both are in KiB.
type Measure = (&'static str, fn() -> usize, usize);

/// Rust's own share of the heap shows the smallest leaks. The whole heap has MPI's too, and the resident size the stacks.
const MEASURES: [Measure; 3] = [("Rust's heap", rust_heap, 64), ("heap", heap, 512), ("resident", resident, 8192)];

#[global_allocator]
static ALLOCATOR: Counting = Counting(AtomicUsize::new(0));

/// The system's allocator, with the bytes that are in use.
struct Counting(AtomicUsize);

// SAFETY: every call is passed on as it is.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        self.0.fetch_add(layout.size(), Relaxed);
        // SAFETY: the caller's promise.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, memory: *mut u8, layout: Layout) {
        self.0.fetch_sub(layout.size(), Relaxed);
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(memory, layout) };
    }
}

/// The least of each measure, in each quarter.
#[derive(Default)]
pub struct Memory([[Option<usize>; 4]; MEASURES.len()]);

impl Memory {
    /// `elapsed` is the fraction of the run that has passed.
    pub fn sample(&mut self, elapsed: f64) {
        let quarter = ((4.0 * elapsed) as usize).min(3);
        for (least, (_, measure, _)) in self.0.iter_mut().zip(MEASURES) {
            least[quarter] = Some(measure().min(least[quarter].unwrap_or(usize::MAX)));
        }
    }

    /// The figures, as an error if they are not level.
    pub fn verdict(&self) -> Result<String, String> {
        let figures = self.0.iter().zip(MEASURES).map(|(least, (name, _, margin))| {
            let [_, Some(second), Some(third), Some(fourth)] = *least else {
                return Err("the run was too short to judge its memory".to_owned());
            };
            let figures = format!("{name} {second}, {third}, {fourth} KiB");
            let grows = third > second + margin && fourth > third + margin;
            if grows { Err(format!("memory is not level: {figures}")) } else { Ok(figures) }
        });
        Ok(figures.collect::<Result<Vec<_>, _>>()?.join("; "))
    }
}

fn rust_heap() -> usize {
    ALLOCATOR.0.load(Relaxed) >> 10
}

fn heap() -> usize {
    // SAFETY: it only reads the allocator's counts.
    let counts = unsafe { libc::mallinfo2() };
    (counts.uordblks + counts.hblkhd) >> 10
}

fn resident() -> usize {
    let pages =
        fs::read_to_string("/proc/self/statm").ok().and_then(|text| text.split(' ').nth(1)?.parse::<usize>().ok());
    // SAFETY: it takes no pointer.
    pages.expect("Linux gives the resident size") * (unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as usize >> 10)
}
