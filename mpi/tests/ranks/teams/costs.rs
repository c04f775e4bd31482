//! The real MPI calls that fence, barrier, sync, quiet and order make, and who waits for them.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use roving_mpi::{ErrorKind, Result, Team, Window};

use super::{FULL, on_team, split, spy};
use crate::job::Job;

const FLUSH: &str = "MPI_Win_flush_all";

#[track_caller]
fn calls(call: impl FnOnce() -> Result<()>) -> Vec<(&'static str, usize)> {
    let (result, calls) = spy::watch(call);
    result.map(|()| calls).unwrap()
}

/// Windows of which every other one is in shared memory.
fn windows(team: &Team, count: usize) -> Vec<Window<i32>> {
    [Window::new, Window::unshared].iter().cycle().take(count).map(|new| new(team, 100).unwrap()).collect()
}

#[test]
fn a_sync_flushes_each_dirty_window_once_and_makes_one_barrier() {
    on_team(Job::new(2), |_, world| {
        let (windows, peer) = (windows(world, 10), 1 - world.rank());
        let clean = [("MPI_Ibarrier", 1), ("MPI_Win_sync", 2)];
        assert_eq!(calls(|| world.sync()), clean);
        for number in [1, 4, 9, 4, 1] {
            windows[number].put(&[7], peer, 0).unwrap();
        }
        windows[2].get(&mut [0], peer, 0).unwrap();
        windows[3].fetch(peer, 0).unwrap();
        assert_eq!(calls(|| world.barrier()), [("MPI_Ibarrier", 1)]);
        assert_eq!(calls(|| world.sync()), [("MPI_Ibarrier", 1), (FLUSH, 3), ("MPI_Win_sync", 2)]);
        assert_eq!(calls(|| world.sync()), clean);
        assert_eq!(calls(|| world.fence()), []);
        let seen: Vec<_> = windows.iter().map(|window| window.fetch(world.rank(), 0).unwrap()).collect();
        assert_eq!(seen, [0, 7, 0, 0, 7, 0, 0, 0, 0, 7]);
    });
}

#[test]
fn a_sync_uses_no_window_that_has_gone() {
    on_team(Job::new(2), |_, world| {
        for window in windows(world, 2) {
            assert_eq!(calls(|| world.sync()), [("MPI_Ibarrier", 1), ("MPI_Win_sync", 2)]);
            drop(window);
        }
        assert_eq!(calls(|| world.sync()), [("MPI_Ibarrier", 1)]);
    });
}

#[test]
fn a_fence_costs_the_same_at_two_ranks_as_at_seven() {
    on_team(Job::new(7), |_, world| {
        let window = Window::<i32>::new(world, 7).unwrap();
        for team in [2, 7].into_iter().filter_map(|size| split(world, 0, 1, size)) {
            (0..team.size()).for_each(|rank| window.put(&[1], rank, world.rank() as usize).unwrap());
            assert_eq!(calls(|| team.fence()), [(FLUSH, 1)]);
        }
    });
}

#[test]
fn a_context_completes_and_orders_only_its_own_writes() {
    on_team(Job::new(2), |_, world| {
        let (windows, contexts) = (windows(world, 3), [world.context().unwrap(), world.context().unwrap()]);
        let put = |window: usize, context: usize, rank| windows[window].on(&contexts[context]).put(&[1; 100], rank, 0);
        let calls =
            |call: &dyn Fn() -> Result<()>| Vec::from_iter(calls(call).into_iter().filter(|call| call.0 != "MPI_Rput"));
        put(0, 0, 0).and(put(1, 1, 0)).and(put(2, 1, 0)).unwrap();
        assert_eq!(calls(&|| contexts[0].quiet()), [(FLUSH, 1)]);
        assert_eq!(calls(&|| contexts[0].quiet()), []);
        // A team's fence covers contexts, and what others write after it is not the context's to flush.
        assert_eq!(calls(&|| world.fence()), [(FLUSH, 2)]);
        windows[1].put(&[1], 0, 0).unwrap();
        assert_eq!(calls(&|| contexts[1].quiet()), []);

        put(0, 0, 1).unwrap();
        assert_eq!(spy::watch(|| contexts[0].order()).1, []);
        assert_eq!(calls(&|| put(2, 0, 0)), []);
        assert_eq!(calls(&|| put(2, 1, 1)), []);
        assert_eq!(calls(&|| put(2, 0, 1)), [(FLUSH, 1)]);
        assert_eq!(calls(&|| put(2, 0, 1)), []);

        // A short put to shared memory waits for what was ordered before it, and then needs no flush to be quiet.
        contexts[0].order();
        assert_eq!(calls(&|| windows[0].on(&contexts[0]).put(&[1], 1, 0)), [(FLUSH, 1)]);
        assert_eq!(calls(&|| contexts[0].quiet()), []);

        put(1, 0, 0).unwrap();
        let [first, _second] = contexts;
        assert_eq!(spy::watch(|| drop(first)).1, [(FLUSH, 1)]);
    });
}

#[test]
fn one_context_too_many_is_refused_until_another_is_dropped() {
    on_team(Job::new(1), |_, world| {
        let team = world.split_strided(0, 1, 1, FULL.without_collectives().with_contexts(2)).unwrap().unwrap();
        let ((first, _second, error), calls) =
            spy::watch(|| (team.context().unwrap(), team.clone().context().unwrap(), team.context().unwrap_err()));
        assert_eq!((error.kind(), calls), (ErrorKind::TooManyContexts, vec![]));
        assert_eq!(error.to_string(), "Team::context: the team's limit of 2 contexts has been reached");
        drop(first);
        team.context().unwrap();
    });
}

#[test]
fn a_slow_flush_holds_up_a_second_fencer_but_no_worker_and_no_other_context() {
    on_team(Job::new(2), |_, world| {
        let (windows, has_ended) = (windows(world, 2), AtomicBool::new(false));
        windows[1].put(&[1], 0, 0).unwrap();
        spy::STALL_FLUSH.store(true, Relaxed);
        let fence = || assert!(world.fence().is_ok() && has_ended.load(Relaxed));
        let ((), calls) = spy::watch(|| {
            roving::scope(|scope| {
                scope.spawn(fence);
                scope.spawn(|| {
                    spy::FLUSH_HAS_STALLED.wait();
                    scope.spawn(fence);
                    roving::yield_now();
                    let context = world.context().unwrap();
                    windows[0].on(&context).put(&[1; 100], 0, 0).and(context.quiet()).unwrap();
                    has_ended.store(true, Relaxed);
                    spy::FLUSH_MAY_END.set();
                });
            });
        });
        assert_eq!(calls, [("MPI_Rput", 1), (FLUSH, 2)]);
    });
}
