//! What each operation on a window does, in shared memory and outside it.

use std::sync::Arc;
use std::time::Duration;
use std::{env, fs, process};

use roving_mpi::{Element, ErrorKind, Mpi, Strided, SystemOperation, Team, Window};

use super::{on_team, refused, split};
use crate::job::Job;

/// Makes MPICH treat each rank as a machine of its own, so that a target has to answer each operation.
fn apart(ranks: usize) -> Job {
    Job::new(ranks).env("MPIR_CVAR_NOLOCAL", 1)
}

fn both_kinds<T: Element>(team: &Team, length: usize) -> [Window<T>; 2] {
    [Window::new(team, length).unwrap(), Window::unshared(team, length).unwrap()]
}

fn own<T: Element>(window: &Window<T>) -> Vec<T> {
    let mut values = vec![T::default(); window.len()];
    window.get(&mut values, window.team().rank(), 0).unwrap();
    values
}

#[test]
fn every_operation_does_its_work_at_every_level() {
    let jobs = [
        (Job::new(2), "multiple", 2),
        (apart(2), "multiple", 2),
        (apart(2), "serialized", 2),
        (apart(2), "funneled", 1),
    ];
    for (job, level, workers) in jobs {
        on_team(job.env("ROVING_THREAD_LEVEL", level).env("ROVING_WORKERS", workers), |_, world| {
            let team = split(world, 1, -1, 2).unwrap();
            for window in both_kinds(&team, 3000) {
                assert_eq!(own(&window), [0.0; 3000]);
                [(3, 2), (3, 300), (130, 1)].into_iter().for_each(|(count, block)| transfers(&window, count, block));
            }
            for window in both_kinds(&team, 200) {
                atomics(&window);
                signals(&window, world);
            }
            for window in both_kinds(&team, 1) {
                let peer = 1 - team.rank();
                assert_eq!(
                    (window.compare_and_swap(0, u64::MAX, peer, 0), window.fetch(peer, 0)),
                    (Ok(0), Ok(u64::MAX))
                );
            }
            for new in [Window::new, Window::unshared] {
                an_idle_target_answers(&new(world, 100).unwrap());
            }
        });
    }
}

fn transfers(window: &Window<f64>, count: usize, block: usize) {
    let (team, sum) = (window.team(), SystemOperation::sum());
    let (peer, blocks) = (1 - team.rank(), Strided { start: 1000, block, stride: block + 7 });
    let from = |rank: i32| (0..count * block).map(|index| index as f64 + f64::from(rank) / 2.0).collect::<Vec<_>>();
    team.barrier().and(window.put(&[0.0; 3000], team.rank(), 0)).and(team.sync()).unwrap();

    let data = from(team.rank());
    window.put(&data, peer, 5).and(window.put_strided(&data, peer, blocks)).and(team.sync()).unwrap();
    let (mut run, mut gathered) = (vec![0.0; data.len()], vec![0.0; data.len()]);
    window.get(&mut run, peer, 5).and(window.get_strided(&mut gathered, peer, blocks)).unwrap();
    assert!(run == data && gathered == data);

    team.barrier().unwrap();
    window.accumulate(&data, peer, 5, sum).and(window.accumulate_strided(&data, peer, blocks, sum)).unwrap();
    team.sync().unwrap();
    let mut expected = vec![0.0; 3000];
    for (index, value) in from(peer).into_iter().enumerate() {
        expected[5 + index] = 2.0 * value;
        expected[1000 + index / block * (block + 7) + index % block] = 2.0 * value;
    }
    assert!(own(window) == expected);
}

/// ULTs of both ranks draw tickets, and count under a lock made of compare-and-swap.
fn atomics(window: &Window<i32>) {
    const TICKETS: usize = 0;
    const LOCK: usize = 1;
    const COUNT: usize = 2;

    let team = window.team();
    let contend = || {
        let (context, sum) = (team.context().unwrap(), SystemOperation::sum());
        let window = window.on(&context);
        for _ in 0..3 {
            let ticket = window.fetch_and_op(1, 0, TICKETS, sum).unwrap();
            window.accumulate(&[1], 1, 100 + ticket as usize, sum).unwrap();
            while window.compare_and_swap(0, 1, 0, LOCK) != Ok(0) {}
            let count = window.fetch(0, COUNT).unwrap();
            roving::yield_now();
            window.put(&[count + 1], 0, COUNT).unwrap();
            context.order();
            assert_eq!(window.swap(0, 0, LOCK), Ok(1));
        }
    };
    roving::scope(|scope| (0..3).for_each(|_| drop(scope.spawn(contend))));
    team.sync().unwrap();
    let (mut drawn, counts) = ([0; 18], [TICKETS, LOCK, COUNT].map(|index| window.fetch(0, index).unwrap()));
    window.get(&mut drawn, 1, 100).unwrap();
    assert_eq!((drawn, counts), ([1; 18], [18, 0, 18]));
    team.barrier().unwrap();
}

/// Data and then a flag go back and forth, through a context whose ranks are the reverse of the window's.
fn signals(window: &Window<i32>, world: &Team) {
    const FLAG: usize = 10;

    let context = world.context().unwrap();
    for round in 1..=10 {
        if world.rank() == round % 2 {
            window.on(&context).put(&[round; 100], 1 - world.rank(), 100).unwrap();
            context.order();
            window.on(&context).put(&[round], 1 - world.rank(), FLAG).and(context.quiet()).unwrap();
        } else {
            assert_eq!(window.wait_until(FLAG, |flag| flag >= round), Ok(round));
            assert_eq!(own(window)[100..], [round; 100]);
        }
    }
    // A ULT of the waiter's own worker can be the writer.
    roving::scope(|scope| {
        scope.spawn(|| window.swap(-1, window.team().rank(), FLAG + 1).and(world.fence()).unwrap());
        assert_eq!(window.wait_until(FLAG + 1, |flag| flag < 0), Ok(-1));
    });
}

/// The target makes no call until a file tells it that the origin's operations have completed.
fn an_idle_target_answers(window: &Window<u32>) {
    let (world, mut id) = (window.team(), [process::id()]);
    world.broadcast(&mut id, 0).unwrap();
    let done = env::temp_dir().join(format!("roving-idle-target-{}", id[0]));
    if world.rank() == 1 {
        for count in 0..10 {
            assert_eq!(window.compare_and_swap(count, count + 1, 0, 0), Ok(count));
            window.accumulate(&[1; 99], 0, 1, SystemOperation::sum()).and(world.fence()).unwrap();
        }
        window.put(&[0; 100], 0, 0).and(world.fence()).unwrap();
        fs::write(done, "").unwrap();
    } else {
        while fs::remove_file(&done).is_err() {
            roving::sleep(Duration::from_millis(1));
        }
    }
}

#[test]
fn bad_operations_are_refused_and_change_nothing() {
    on_team(Job::new(2), |_, world| {
        let (sum, alone) = (SystemOperation::sum(), split(world, world.rank(), 0, 1).unwrap());
        let blocks = |start, block, stride| Strided { start, block, stride };
        for window in both_kinds::<u8>(world, 8) {
            let cause = "index 8 is out of range for a window of 8";
            refused(cause, || window.put(&[1, 1], 0, 7));
            refused(cause, || window.get(&mut [0; 9], 0, 0));
            refused(cause, || window.accumulate(&[1], 0, 8, sum));
            refused(cause, || window.put_strided(&[1; 4], 0, blocks(1, 2, 6)));
            refused(cause, || window.fetch_and_op(1, 0, 8, sum));
            refused(cause, || window.compare_and_swap(0, 1, 0, 8));
            refused(cause, || window.wait_until(8, |_| true));
            refused("out of range", || window.put(&[1, 1], 0, usize::MAX));
            refused("out of range", || window.get_strided(&mut [0; 3], 0, blocks(0, 1, 1 << 63)));
            refused("rank 2 is outside the team, whose ranks are 0 to 1", || window.put(&[1], 2, 0));
            refused("rank -1 is outside the team", || window.swap(1, -1, 0));
            refused("rank 1 is outside the team", || window.on(&alone.context()?).put(&[1], 1, 0));
            refused("a block needs an element", || window.put_strided(&[1], 0, blocks(0, 0, 1)));
            refused("blocks of 2 would overlap at a stride of 1", || window.put_strided(&[1; 4], 0, blocks(0, 2, 1)));
            refused("3 elements do not make whole blocks of 2", || window.put_strided(&[1; 3], 0, blocks(0, 2, 2)));
            window.put(&[], 0, 8).and(world.sync()).unwrap();
            assert_eq!(own(&window), [0; 8]);
        }
        let (private, context) = (Window::<f64>::new(&alone, 1).unwrap(), world.context().unwrap());
        refused("outside the window's team", || private.on(&context).put(&[1.0], 1 - world.rank(), 0));
        refused("needs integers, not f64", || private.accumulate(&[1.0], 0, 0, SystemOperation::bitwise_xor()));

        let cause = |length| Window::<u64>::new(world, length).unwrap_err().to_string();
        assert_eq!(
            cause(4 + world.rank() as usize),
            "Window::new: the members gave different lengths, such as 4 and 5"
        );
        assert!(cause(usize::MAX).ends_with("elements do not fit in memory"));
        let empty = Window::<u8>::new(world, 0).unwrap();
        assert!(empty.is_empty() && empty.is_shared());
        empty.free().unwrap();
    });
}

#[test]
fn a_window_that_a_ult_polls_for_is_served_until_shutdown_and_outlives_it() {
    apart(2).env("ROVING_THREAD_LEVEL", "funneled").run(|mpi| {
        let runtime = roving::Runtime::new().unwrap();
        let window = Arc::new(Window::unshared(&Team::world(mpi).unwrap(), 100).unwrap());
        let shared = window.clone();
        drop(roving::spawn(move || an_idle_target_answers(&shared)));
        drop(runtime);
        window.team().barrier().unwrap();
        window.put(&[7], 1 - mpi.world().rank(), 50).and(window.team().sync()).unwrap();
        assert_eq!(own(&window)[50], 7);
    });
}

#[test]
fn what_outlives_mpi_gives_errors() {
    Job::new(2).run_bare(|| {
        let mpi = Mpi::init().unwrap();
        let world = Team::world(&mpi).unwrap();
        let (windows, team) = (both_kinds::<i32>(&world, 1), split(&world, 0, 1, 2).unwrap());
        let context = team.context().unwrap();
        windows.iter().for_each(|window| window.on(&context).put(&[1], 0, 0).unwrap());
        drop(mpi);
        for result in [windows[0].put(&[1], 0, 0), windows[1].get(&mut [0], 0, 0), team.barrier(), team.sync()] {
            assert_eq!(result.unwrap_err().kind(), ErrorKind::Lifecycle);
        }
    });
}

#[test]
fn a_window_that_fits_one_rank_but_not_all_of_a_machine_is_refused() {
    on_team(Job::new(2), |_, world| {
        let report = fs::read_to_string("/proc/meminfo").unwrap();
        let totals = report.lines().filter(|line| line.starts_with("MemTotal:") || line.starts_with("SwapTotal:"));
        let kibibytes: usize =
            totals.map(|line| line.split_whitespace().nth(1).unwrap().parse::<usize>().unwrap()).sum();
        for new in [Window::<u8>::new, Window::unshared] {
            let error = new(world, kibibytes * 1024 / 4 * 3).unwrap_err();
            assert!(error.to_string().ends_with("elements do not fit in memory"), "{error}");
        }
    });
}

#[test]
fn a_window_too_large_for_the_machine_is_an_error_on_every_member() {
    on_team(Job::new(2), |_, world| {
        for new in [Window::<u8>::new, Window::unshared] {
            let error = new(world, 1 << 46).unwrap_err();
            assert!(error.to_string().ends_with("elements do not fit in memory"), "{error}");
            new(world, 1).unwrap().free().unwrap();
        }
    });
}
