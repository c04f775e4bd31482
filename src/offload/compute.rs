//! Runs a ULT's computation on whichever core is free.

use roving_sync::wait::{self, WaitClass, WaitKind};

use super::{hand_over, pool, stays_here, with_callers_signals};

static COMPUTING: WaitKind = WaitKind::plain("computation", WaitClass::Idle);

/// Runs `work`, which keeps a core busy, on any free core, without holding up other ULTs.
///
/// A started ULT stays on its worker, so ULTs that wait and then compute can leave one worker with all the work. This
/// hands `work` to a pool and yields until it returns, so `work` may borrow. The pool runs as many closures at once as the
/// process may use cores, and starts the rest in the order in which they came.
///
/// An OS thread just makes the call, and so does a `compute` inside `work`. If `work` sleeps in one of Roving's waits, the
/// next closure gets its core meanwhile. Other waits keep the core: use [`blocking`](crate::blocking) for them.
///
/// ```standalone_crate
/// let _runtime = roving::Runtime::new()?;
/// let mut cells = vec![2.0_f64; 1000];
/// roving::scope(|scope| {
///     for block in cells.chunks_mut(100) {
///         scope.spawn(|| roving::compute(|| block.iter_mut().for_each(|cell| *cell = cell.powi(3))));
///     }
/// });
/// assert_eq!(cells.iter().sum::<f64>(), 8000.0);
/// # Ok::<(), roving::Error>(())
/// ```
///
/// # Panics
///
/// If `work` does, if the system refuses the pool a thread, or inside an async poll.
pub fn compute<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    let reason = COMPUTING.with([0; 3]);
    if stays_here(&reason) {
        return work();
    }
    let work = with_callers_signals(|| wait::wrapping_long_sleeps(pool::step_aside, work));
    hand_over(pool::submit_computation, &reason, work).unwrap_or_else(|error| panic!("{error}"))
}
