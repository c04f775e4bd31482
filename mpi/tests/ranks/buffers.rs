//! Whatever a peer sends, safe code gets no overrun and no invalid value.

use roving_mpi::rsmpi::ffi;
use roving_mpi::rsmpi::traits::Equivalence;
use roving_mpi::{Any, Comm, Error, ErrorKind, Result, SystemOperation};

use crate::job::{Job, on_ranks};
use crate::support::{assert_error, block_crowd, feed_crowd, on_runtime};

#[derive(Equivalence, Clone, Copy, Default, Debug, PartialEq)]
struct Flagged {
    number: u8,
    flags: [bool; 2],
    pair: (u8, bool),
}

#[derive(Equivalence, Clone, Copy, Default, PartialEq)]
struct Byte(u8);

#[track_caller]
fn assert_truncated(error: Error) {
    assert!(matches!(error.kind(), ErrorKind::Mpi { class, .. } if class == ffi::MPI_ERR_TRUNCATE as i32), "{error}");
}

/// Rank 0 sends too much for each of many rooms, and `receive` is given that room at the start of a long array.
fn overfill<T: Equivalence + Copy + Default + PartialEq>(
    world: &Comm,
    receive: fn(&Comm, &'static mut [T]) -> Result<()>,
) {
    for (room, sent) in [(0, 1), (0, 1 << 18), (1, 2), (16, 5000), (4096, 1 << 18), (8192, 8193), (70_000, 1 << 18)] {
        let (buffer, beyond) = vec![T::default(); 1 << 18].leak().split_at_mut(room);
        if world.rank() == 0 {
            world.send(&vec![0xAA_u8; sent], 1, 0).unwrap();
        } else {
            assert_truncated(receive(world, buffer).unwrap_err());
            assert!(beyond.iter().all(|byte| *byte == T::default()), "{sent} bytes overran {room}");
        }
    }
}

#[test]
fn a_long_message_never_overruns_a_short_buffer() {
    let jobs = [
        Job::new(2),
        Job::new(2).env("ROVING_POST_RECEIVES", "yes"),
        Job::new(2).env("ROVING_THREAD_LEVEL", "funneled"),
        Job::new(2).env("TRANSPORT", "tcp"),
    ];
    for job in jobs {
        on_runtime(job, |world| {
            let each_way = || {
                overfill::<u8>(world, |world, buffer| world.recv(buffer, 0, 0).map(drop));
                overfill::<u8>(world, |world, buffer| world.recv(buffer, Any, 0).map(drop));
                overfill::<Byte>(world, |world, buffer| world.recv(buffer, 0, 0).map(drop));
            };
            each_way();
            let join = block_crowd(world, 1 - world.rank());
            each_way();
            feed_crowd(world, 1 - world.rank());
            join();
        });
    }
}

#[test]
fn a_datatype_with_no_bytes_is_no_room() {
    #[derive(Equivalence)]
    struct Nothing([u8; 0]);
    #[repr(C)]
    struct Before(Nothing, [u8; 1 << 16]);

    on_ranks(2, |mpi| {
        let (world, mut memory) = (mpi.world(), Before(Nothing([]), [0; _]));
        if world.rank() == 0 {
            return world.send(&memory.0, 1, 0).and_then(|()| world.send(&[1_u8; 1 << 16], 1, 0)).unwrap();
        }
        world.recv(&mut memory.0, 0, 0).unwrap();
        assert_truncated(world.recv(&mut memory.0, 0, 0).unwrap_err());
        assert!(!memory.1.contains(&1));
    });
}

#[test]
fn a_request_or_a_vector_that_is_too_short_gives_an_error() {
    for level in ["funneled", "multiple"] {
        on_runtime(Job::new(2).env("ROVING_THREAD_LEVEL", level), |world| {
            // An overrun of these would wreck the heap.
            overfill::<u8>(world, |world, buffer| world.irecv(buffer.to_vec(), 0, 0)?.wait().map(drop));
            match world.rank() {
                0 => world.send(&vec![1_u8; (1 << 20) + 1], 1, 0).unwrap(),
                _ => assert_truncated(world.recv_vec::<u64>(0, 0).unwrap_err()),
            }
        });
    }
}

#[test]
fn with_direct_transfers_off_a_collective_overruns_nothing() {
    for transport in ["shm", "tcp"] {
        let job =
            ["self", "vader", "sm", "tcp"].into_iter().fold(Job::new(2).env("TRANSPORT", transport), |job, btl| {
                job.env(format!("OMPI_MCA_btl_{btl}_flags").leak(), "send,inplace")
            });
        job.env("OMPI_MCA_btl_vader_single_copy_mechanism", "none").env("OMPI_MCA_smsc", "^cma,knem,xpmem").run(
            |mpi| {
                let mut memory = vec![u8::from(mpi.world().rank() == 0); 1 << 20];
                let room = if mpi.world().rank() == 0 { memory.len() } else { 16 };
                let outcome = mpi.world().broadcast(&mut memory[..room], 0);
                assert!(memory[room..].iter().all(|&byte| byte == 0), "{outcome:?}");
            },
        );
    }
}

#[test]
#[allow(unsafe_code)]
fn no_bool_is_left_invalid() {
    #[track_caller]
    fn assert_refused<T>(outcome: Result<T>) {
        assert_error(outcome.map(drop).unwrap_err(), ErrorKind::InvalidArgument, "`bool`");
    }
    // SAFETY: it reads the one byte.
    let byte_of = |flag: &bool| unsafe { std::ptr::from_ref(flag).cast::<u8>().read_volatile() };

    on_ranks(2, |mpi| {
        let (world, me) = (mpi.world(), mpi.world().rank());
        let mut flags = [false; 3];
        assert_refused(world.sendrecv(&[0_u8, 2, 255], me, 0, &mut flags, me, 0));
        assert_eq!(flags.each_ref().map(byte_of), [0, 1, 1]);
        assert!(world.sendrecv(&[9_u8; 4], me, 0, &mut flags, me, 0).is_err());
        assert!(flags.iter().all(|flag| byte_of(flag) <= 1));

        let mut records = [Flagged::default(); 2];
        assert_refused(world.sendrecv(&[7_u8; 10], me, 0, &mut records, me, 0));
        for Flagged { number, flags: [first, second], pair } in &records {
            assert_eq!([*number, byte_of(first), byte_of(second), pair.0, byte_of(&pair.1)], [7, 1, 1, 7, 1]);
        }
        let valid = [Flagged { number: 200, flags: [true, false], pair: (100, true) }; 2];
        world.sendrecv(&valid, me, 0, &mut records, me, 0).unwrap();
        assert_eq!(records, valid);

        let sending = world.isend(5_u8, me, 0).unwrap();
        assert_refused(world.recv_vec::<bool>(me, 0));
        sending.wait().unwrap();
        if me == 0 {
            world.broadcast(&mut 3_u8, 0).and_then(|()| world.broadcast(&mut 3_u8, 0)).unwrap();
        } else {
            assert_refused(world.broadcast(&mut flags[0], 0));
            assert_refused(world.ibroadcast(false, 0).unwrap().wait());
            assert_eq!(byte_of(&flags[0]), 1);
        }
    });
}

#[test]
fn the_destructor_of_a_kept_message_cannot_unwind_another_call() {
    #[derive(Equivalence)]
    struct Fragile(u8);
    impl Drop for Fragile {
        fn drop(&mut self) {
            assert!(self.0 != 1, "planted");
        }
    }

    on_ranks(1, |mpi| {
        let world = mpi.world();
        let dropped = world.irecv(vec![Fragile(0), Fragile(1)], 0, 0).unwrap();
        world.ssend(&Fragile(5), 0, 0).unwrap();
        drop(dropped);
        let mut got = Fragile(0);
        world.recv(&mut got, 0, 0).unwrap();
        assert_eq!(got.0, 5);
    });
}

#[test]
fn a_kept_message_that_ends_inside_an_element_is_not_lost() {
    on_ranks(1, |mpi| {
        let world = mpi.world();
        let dropped = world.irecv([Flagged::default(); 2], 0, 0).unwrap();
        world.ssend(&[7_u8, 1, 0, 8, 1, 9], 0, 0).unwrap();
        drop(dropped);
        let mut got = [0_u8; 7];
        world.recv(&mut got, 0, 0).unwrap();
        assert_eq!(got, [7, 1, 0, 8, 1, 9, 0]);
    });
}

#[test]
fn a_buffer_that_mpi_cannot_count_is_an_error() {
    on_ranks(1, |mpi| {
        let (world, huge) = (mpi.world(), || vec![0_u8; 1 << 31]);
        let outcomes = [
            world.send(&huge(), 0, 0),
            world.recv(&mut huge()[..], 0, 0).map(drop),
            world.sendrecv(&0, 0, 0, &mut huge(), 0, 0).map(drop),
            world.isend(huge(), 0, 0).map(drop),
            world.irecv(huge(), 0, 0).map(drop),
            roving::block_on(world.sendrecv_async(0, 0, 0, huge(), 0, 0)).map(drop),
            world.broadcast(&mut huge(), 0),
            world.iall_reduce(huge(), huge(), SystemOperation::sum()).map(drop),
        ];
        for outcome in outcomes {
            assert_error(outcome.unwrap_err(), ErrorKind::InvalidArgument, "more than 2147483647 elements");
        }
        assert!(world.try_probe(Any, Any).unwrap().is_none());
    });
}

#[test]
#[allow(unsafe_code)]
fn a_negative_rank_is_never_a_wildcard() {
    on_ranks(1, |mpi| {
        let world = mpi.world();
        let sending = world.isend(1, 0, 0).unwrap();
        // SAFETY: it is a C constant.
        for rank in (-4..0).filter(|&rank| rank != unsafe { ffi::RSMPI_PROC_NULL }) {
            let outcomes = [
                world.recv(&mut 0, rank, 0).map(drop),
                world.irecv(0, rank, 0).map(drop),
                world.probe(rank, 0).map(drop),
                world.try_probe(rank, 0).map(drop),
                world.recv_vec::<i32>(rank, 0).map(drop),
                world.send(&0, rank, 0),
            ];
            for error in outcomes.map(Result::unwrap_err) {
                assert!(error.to_string().contains(&format!("peer {rank},")), "{error}");
            }
        }
        world.recv(&mut 0, Any, 0).and_then(|_| sending.wait()).unwrap();
    });
}
