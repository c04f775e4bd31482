//! What loom cannot show: sizes, panics, real time and numbers.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::{Duration, Instant};

use super::{Failures, Progress, WaitSync};

const PATIENCE: Duration = Duration::from_secs(60);

fn complete(sync: &WaitSync, status: i32) -> usize {
    sync.completers().take(1).map(|completer| completer.complete(status)).count()
}

#[test]
fn it_is_small_needs_no_destructor_and_is_done_when_all_zero() {
    assert!(size_of::<WaitSync>() <= 56 && !std::mem::needs_drop::<WaitSync>());
    // SAFETY: that is the claim.
    let zeroed: WaitSync = unsafe { std::mem::zeroed() };
    assert_eq!(zeroed.all().try_wait(), Some(Ok(())));
    // SAFETY: it is alive.
    assert!(!unsafe { WaitSync::complete_raw(&zeroed, 0) });
}

#[test]
fn a_detached_token_is_not_waited_for_and_a_dropped_one_is_an_error() {
    let sync = WaitSync::new(2);
    sync.completers().for_each(|completer| completer.detach());
    assert_eq!((sync.any().try_wait(), sync.first()), (Some(Ok(())), None));

    let sync = WaitSync::new(2);
    drop(sync.completers().next());
    assert_eq!((sync.all().try_wait(), sync.pending()), (Some(Err(WaitSync::ABANDONED)), 1));
}

#[test]
fn a_failure_keeps_its_place_among_the_errors_and_spares_what_has_finished() {
    static FAILURES: Failures = Failures::new();

    let [finished, failed_before, failed_after] = [1, 2, 2].map(|count| WaitSync::watching(count, &FAILURES));
    complete(&finished, 0);
    complete(&failed_before, 1);
    FAILURES.raise(2);
    complete(&failed_after, 3);
    let outcomes = [&finished, &failed_before, &failed_after].map(|sync| sync.all().try_wait());
    assert_eq!(outcomes, [Ok(()), Err(1), Err(2)].map(Some));
}

#[test]
fn a_poller_that_panics_hands_the_duty_on() {
    static SYNC: WaitSync = WaitSync::new(1);

    let mut rounds = 0;
    let progress = Progress::new(move || {
        rounds += 1;
        // Long enough for the other waiter to stand by.
        thread::sleep(Duration::from_millis(20));
        assert!(rounds > 1, "a planted fault");
        complete(&SYNC, 0)
    });
    let outcomes = thread::scope(|scope| {
        [(); 2]
            .map(|()| scope.spawn(|| SYNC.all().polling(&progress).wait_for(PATIENCE)))
            .map(|waiter| waiter.join().ok())
    });
    assert!(outcomes.contains(&None) && outcomes.contains(&Some(Some(Ok(())))), "{outcomes:?}");
}

#[test]
fn idle_pollers_back_off_and_keep_their_deadlines() {
    let rounds = Arc::new(AtomicUsize::new(0));
    let counted = rounds.clone();
    let progress = Progress::new(move || {
        counted.fetch_add(1, Relaxed);
        0
    });
    let (sync, start, timeout) = (WaitSync::new(1), Instant::now(), Duration::from_millis(500));
    thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| {
                assert!(sync.all().polling(&progress).wait_for(timeout).is_none() && start.elapsed() >= timeout)
            });
        }
    });
    // Spinning throughout would make millions.
    assert!((1..200_000).contains(&rounds.load(Relaxed)), "{rounds:?}");
}
