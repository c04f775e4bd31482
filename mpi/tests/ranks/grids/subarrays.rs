//! Boxes of an array, sent and received in place.
#![allow(unsafe_code)]

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;

use roving_mpi::rsmpi::ffi::{self, MPI_Datatype};
use roving_mpi::{ErrorKind, Mpi, Subarray};

use super::{at_every_level, refused};
use crate::job::{Job, on_ranks};
use crate::support::assert_error;

/// How many datatypes were freed on MPI's main thread, and how many on others.
static FREED: [AtomicUsize; 2] = [const { AtomicUsize::new(0) }; _];

#[unsafe(no_mangle)]
unsafe extern "C" fn MPI_Type_free(datatype: *mut MPI_Datatype) -> i32 {
    FREED[usize::from(!Mpi::is_thread_main())].fetch_add(1, Relaxed);
    // SAFETY: the argument is the caller's, for this very function.
    unsafe { ffi::PMPI_Type_free(datatype) }
}

#[test]
fn one_face_is_sent_while_another_of_the_same_array_is_received_into() {
    at_every_level(2, |world| {
        let peer = 1 - world.rank();
        // Both below and above the size at which a send waits for its receive.
        for (shape, axis) in [[3, 4, 5], [3, 150, 160], [150, 160, 3]].into_iter().flat_map(|s| [(s, 0), (s, 2)]) {
            let layer = |index: usize| {
                let mut ranges = shape.map(|length| 0..length);
                ranges[axis] = index..index + 1;
                Subarray::new(shape, ranges).unwrap()
            };
            let (length, stride): (usize, usize) = (shape.iter().product(), shape[axis + 1..].iter().product());
            let value = |rank: i32, index: usize| 2 * index as i32 + rank;
            let mut array = Vec::from_iter((0..length).map(|index| value(world.rank(), index)));
            let (face, halo) = (layer(1), layer(0));
            let ([face], [mut halo]) = Subarray::split(&mut array, [&face], [&halo]).unwrap();
            let status = world.sendrecv(&face, peer, 0, &mut halo, peer, 0).unwrap();
            assert_eq!(status.count::<i32>(), Some(length / shape[axis]));
            assert!(array.into_iter().eq((0..length).map(|index| match index / stride % shape[axis] {
                0 => value(peer, index + stride),
                _ => value(world.rank(), index),
            })));
        }
    });
}

#[test]
fn a_message_too_long_for_a_view_writes_nothing_outside_it() {
    on_ranks(2, |mpi| {
        let (world, length) = (mpi.world(), 30_000);
        // This box is contiguous, so an MPI may copy straight into it.
        let (middle, mut array) = (Subarray::new([3, length], [1..2, 0..length]).unwrap(), vec![0; 3 * length]);
        let (peer, mut view) = (1 - world.rank(), middle.of_mut(&mut array).unwrap());
        let error = world.sendrecv(&vec![7; 2 * length], peer, 0, &mut view, peer, 0).unwrap_err();
        assert!(error.to_string().to_lowercase().contains("truncat"), "{error}");
        assert!(array[..length].iter().chain(&array[2 * length..]).all(|&word| word == 0));
    });
}

#[test]
#[expect(clippy::reversed_empty_ranges, clippy::single_range_in_vec_init, reason = "these are the boxes")]
fn bad_boxes_are_refused_and_empty_ones_move_nothing() {
    on_ranks(1, |mpi| {
        let new = |shape, ranges| Subarray::<u16>::new(shape, ranges);
        refused("needs a dimension", Subarray::<u8>::new([], []));
        refused("[0..2, 1..4] is not within the shape [2, 3]", new([2, 3], [0..2, 1..4]));
        refused("is not within", new([2, 3], [2..1, 0..1]));
        refused("too large", new([1 << 31, 1], [0..1, 0..1]));
        refused("too large", Subarray::<u8>::new([1 << 30; 3], [0..1, 0..1, 0..1]));
        refused("would move 2147483648 bytes", Subarray::<u16>::new([1 << 30], [0..1 << 30]));

        let [row, column, empty] = [[0..1, 0..3], [0..2, 2..3], [0..2, 1..1]].map(|it| new([2, 3], it).unwrap());
        let (mut array, turned) = ([1, 2, 3, 4, 5, 6], new([3, 2], [1..2, 0..2]).unwrap());
        refused("has 5 elements, but the shape [2, 3] has 6", row.of(&array[1..]));
        refused("has 7 elements", row.of_mut(&mut [0; 7]));
        refused("has 5 elements", Subarray::split(&mut array[1..], [&row], []));
        refused("is written, but overlaps", Subarray::split(&mut array, [&row], [&column]));
        refused("is written, but overlaps", Subarray::split(&mut array, [], [&row, &row]));
        refused("differ", Subarray::split(&mut array, [&turned], [&column]));

        let ([_, _, nothing], [mut nowhere]) = Subarray::split(&mut array, [&row, &column, &empty], [&empty]).unwrap();
        let status = mpi.world().sendrecv(&nothing, 0, 0, &mut nowhere, 0, 0).unwrap();
        assert_eq!((status.count::<u16>(), array, row.len()), (Some(0), [1, 2, 3, 4, 5, 6], 3));
    });
}

#[test]
fn datatypes_are_made_and_freed_only_where_mpi_allows() {
    Job::new(1).env("ROVING_THREAD_LEVEL", "funneled").run_bare(|| {
        let new = || Subarray::<f32>::new([4, 4], [0..4, 1..2]);
        let freed = || FREED.each_ref().map(|count| count.load(Relaxed));
        let mpi = Mpi::init().unwrap();
        let [here, elsewhere, late] = [(); 3].map(|()| new().unwrap());
        drop(here);
        assert_eq!(freed(), [1, 0]);
        let foreign = thread::spawn(move || {
            drop(elsewhere);
            new().unwrap_err()
        });
        assert_error(foreign.join().unwrap(), ErrorKind::ThreadLevel, "funneled");
        drop(mpi);
        assert_eq!(freed(), [2, 0]);
        drop(late);
        assert_error(new().unwrap_err(), ErrorKind::Lifecycle, "finalised");
        assert_eq!(freed(), [2, 0]);
    });
}
