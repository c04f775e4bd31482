//! Reading and writing files.

use std::fs;

use roving_mpi::{ErrorKind, File, Subarray};

use super::{Folder, refused};
use crate::support::{assert_error, on_runtime};

/// Open MPI has two implementations, of which the second is also MPICH's.
const COMPONENTS: [&str; 2] = ["ompio", "^ompio"];

#[test]
fn blocks_make_one_array_in_row_major_order() {
    let folder = Folder::new("blocks");
    for component in COMPONENTS {
        on_runtime(folder.job(3).env("OMPI_MCA_io", component), |world| {
            let (rank, path) = (world.rank() as usize, folder.0.join("array"));
            if rank == 0 {
                fs::write(&path, [9; 100]).unwrap();
            }
            let mut file = File::create(world, &path).unwrap();
            assert_eq!(file.size(), Ok(0));

            // The middle rank has no columns.
            let whole = Vec::from_iter(0..15_u16);
            let columns = Subarray::new([3, 5], [0..3, [0..2, 2..2, 2..5][rank].clone()]).unwrap();
            file.write_block(3, &columns, columns.of(&whole).unwrap()).unwrap();
            file.write_at(rank as u64, &[100 + rank as u8]).and(file.write_at::<u8>(0, &[])).and(file.sync()).unwrap();
            let (mut header, mut last) = ([0_u8; 3], [0_u16]);
            file.read_at(0, &mut header).and(file.read_at(31, &mut last)).unwrap();
            assert_eq!((header, last, file.size()), ([100, 101, 102], [14], Ok(33)));
            file.close().unwrap();
            assert!(fs::read(&path).unwrap()[3..].iter().copied().eq(whole.iter().flat_map(|it| it.to_ne_bytes())));

            let (mut file, mut padded) = (File::open(world, &path).unwrap(), [99_u16; 10]);
            let (row, odd) = (Subarray::new([3, 5], [rank..rank + 1, 0..5]), Subarray::new([5, 2], [0..5, 1..2]));
            file.read_block(3, &row.unwrap(), odd.unwrap().of_mut(&mut padded).unwrap()).unwrap();
            assert!(padded.into_iter().eq(whole[5 * rank..][..5].iter().flat_map(|&value| [99, value])));
            file.close().unwrap();
        });
    }
}

#[test]
fn a_failure_names_its_cause_on_every_rank_and_leaves_the_file_usable() {
    let folder = Folder::new("failures");
    for component in COMPONENTS {
        on_runtime(folder.job(2).env("OMPI_MCA_io", component), |world| {
            let (rank, path) = (world.rank() as usize, folder.0.join("short"));
            for name in ["absent/file".to_owned(), "long".repeat(100), "long/".repeat(1000)] {
                let path = folder.0.join(name);
                for error in [File::open(world, &path), File::create(world, &path)].map(Result::unwrap_err) {
                    assert!(error.to_string().contains(path.to_str().unwrap()), "{error}");
                }
            }
            let longest = folder.0.join("x".repeat(219 - folder.0.as_os_str().len()));
            File::create(world, longest).and_then(File::close).unwrap();
            assert!(File::create(world, "").is_err() && File::create(world, &folder.0).is_err());
            refused("NUL", File::create(world, "a\0b"));

            let (mut file, mut array) = (File::create(world, &path).unwrap(), [1_u8, 2, 3, 4]);
            let (row, all) = (Subarray::new([2, 2], [rank..rank + 1, 0..2]), Subarray::new([2, 2], [0..2, 0..2]));
            let (row, all) = (row.unwrap(), all.unwrap());
            let error = file.write_block(0, &row, [&row, &all][rank].of(&array).unwrap()).unwrap_err();
            let kind = [ErrorKind::OtherRank, ErrorKind::InvalidArgument][rank];
            assert_error(error, kind, "the block has 2 elements, but the view has 4");
            refused("beyond any file", file.write_at(u64::MAX, &[0]));
            file.write_block(0, &row, row.of(&array).unwrap()).and(file.close()).unwrap();

            let mut file = File::open(world, &path).unwrap();
            let short =
                |error| assert_error(error, ErrorKind::ShortTransfer, "4 bytes are wanted at 1, but the file has");
            short(file.read_at(1, &mut array).unwrap_err());
            short(file.read_block(1, &row, row.of_mut(&mut array).unwrap()).unwrap_err());
            refused("only for reading", file.write_at(0, &[0]));
            refused("only for reading", file.write_block(0, &row, row.of(&array).unwrap()));
            refused("only for reading", file.sync());
            assert_eq!(array, [1, 2, 3, 4]);
            file.read_at(2, &mut array[..2]).unwrap();
            assert_eq!(array, [3, 4, 3, 4]);

            // Dropping is local, or rank 0 would never send.
            if rank == 0 {
                drop(file);
            }
            world.sendrecv(&0, 1 - world.rank(), 0, &mut 0, 1 - world.rank(), 0).unwrap();
        });
    }
}

#[test]
#[expect(unsafe_code, reason = "std cannot limit a file's size")]
fn a_write_that_the_system_cuts_short_is_reported() {
    let folder = Folder::new("full");
    for component in COMPONENTS {
        on_runtime(folder.job(2).env("OMPI_MCA_io", component), |world| {
            let (rank, array) = (world.rank() as usize, vec![1_u8; 2000]);
            let mut file = File::create(world, folder.0.join("full")).unwrap();
            file.write_at(4000, &[1_u8]).and(file.sync()).unwrap();
            let limit = libc::rlimit { rlim_cur: 1500, rlim_max: libc::RLIM_INFINITY };
            // SAFETY: the calls change only how this process's writes beyond the limit end.
            unsafe {
                libc::signal(libc::SIGXFSZ, libc::SIG_IGN);
                assert_eq!(libc::setrlimit(libc::RLIMIT_FSIZE, &limit), 0);
            }
            file.write_at(0, &array).unwrap_err();
            for ranges in [[500 * rank..500 * (rank + 1), 0..2], [0..1000, rank..rank + 1]] {
                let block = Subarray::new([1000, 2], ranges).unwrap();
                file.write_block(0, &block, block.of(&array).unwrap()).unwrap_err();
            }
            file.close().unwrap();
        });
    }
}

#[test]
fn a_collective_call_that_waits_for_a_rank_suspends_only_its_caller() {
    let folder = Folder::new("waits");
    for level in ["multiple", "serialized", "funneled"] {
        on_runtime(folder.job(2).env("ROVING_THREAD_LEVEL", level), |world| {
            // Rank 1 makes each call only once a ULT on rank 0's one worker has run beside that call.
            let late = || {
                if world.rank() == 1 {
                    world.ssend(&0, 0, 0).and(world.recv(&mut 0, 0, 0)).unwrap();
                } else {
                    let world = world.clone();
                    roving::spawn_local(move || world.recv(&mut 0, 1, 0).and(world.send(&0, 1, 0)).unwrap());
                }
            };
            let (rank, mut array) = (world.rank() as usize, [0; 2]);
            let own = Subarray::new([2, 1], [rank..rank + 1, 0..1]).unwrap();
            late();
            let mut file = File::create(world, folder.0.join("late")).unwrap();
            late();
            file.write_block(0, &own, own.of(&[5, 5]).unwrap()).unwrap();
            late();
            file.sync().unwrap();
            late();
            file.read_block(0, &own, own.of_mut(&mut array).unwrap()).unwrap();
            late();
            file.close().unwrap();
            assert_eq!(array[rank], 5);
        });
    }
}
