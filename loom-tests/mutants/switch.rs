//! Added to the copy of `roving-pthread`: weakens the one ordering that the environment names.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, Ordering};

/// `MUTANT=7:Relaxed` weakens site 7. With none, each site is printed when it is first reached.
static MUTANT: LazyLock<Option<(usize, Ordering)>> = LazyLock::new(|| {
    let mutant = std::env::var("MUTANT").ok()?;
    let (site, weaker) = mutant.split_once(':')?;
    let orderings = [Ordering::Relaxed, Ordering::Acquire, Ordering::Release, Ordering::AcqRel];
    Some((site.parse().ok()?, orderings.into_iter().find(|ordering| format!("{ordering:?}") == weaker)?))
});

static REACHED: [AtomicBool; 4096] = [const { AtomicBool::new(false) }; _];

/// The ordering to use at `site`.
pub fn ordering(site: usize, written: Ordering) -> Ordering {
    match *MUTANT {
        Some((mutated, weaker)) if mutated == site => return weaker,
        None if !REACHED[site].swap(true, Ordering::Relaxed) => println!("\nreached site {site}"),
        _ => {}
    }
    written
}

/// Calls `fence`, unless the mutant makes it relaxed, which stands for no fence.
pub fn fence(site: usize, fence: fn(Ordering), written: Ordering) {
    match ordering(site, written) {
        Ordering::Relaxed => {}
        ordering => fence(ordering),
    }
}
