//! Whether memory levels off.
//!
//! What is in use swings from round to round, so each quarter of the run counts by its least. Pools fill in the first,
//! and MPI's free lists may take a step at any later peak. A leak goes on, and so shows in both of the last two.
#![allow(unsafe_code)]

use std::fs;

/// A name, a way to get a size, and a margin. Both are in KiB.
type Measure = (&'static str, fn() -> usize, usize);

/// The heap shows small leaks, MPI's too, and the resident size shows stacks.
const MEASURES: [Measure; 2] = [("heap", heap, 512), ("resident", resident, 8192)];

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
