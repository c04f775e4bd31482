//! Waiting for any descriptor, and the adapter.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::net::{UnixDatagram, UnixStream};
use std::time::{Duration, Instant};

use roving::io::{Interest, Polled, wait};

use crate::support::*;

#[test]
fn many_waiters_share_a_descriptor_and_it_stays_ready_until_it_is_read() {
    in_runtime(BACKENDS, || {
        let (reader, mut writer) = io::pipe().unwrap();
        for _ in 0..20 {
            roving::scope(|scope| {
                (0..5).for_each(|_| {
                    drop(scope.spawn(|| assert!(wait(&reader, Interest::READ, None).unwrap().is_read())))
                });
                assert_eq!(wait(&reader, Interest::READ, Some(MILLISECOND)).unwrap_err().kind(), ErrorKind::TimedOut);
                writer.write_all(b"x").unwrap();
            });
            wait(&reader, Interest::READ, Some(Duration::ZERO)).unwrap();
            (&reader).read_exact(&mut [0]).unwrap();
        }
    });
}

#[test]
fn a_wait_for_both_directions_says_which_is_ready() {
    in_runtime(BACKENDS, || {
        let (both, (mut near, far)) = (Interest::READ | Interest::WRITE, UnixStream::pair().unwrap());
        assert_eq!(wait(&near, both, None).unwrap(), Interest::WRITE);
        near.set_nonblocking(true).unwrap();
        while near.write(&[0; 4096]).is_ok() {}
        roving::scope(|scope| {
            scope.spawn(|| (&far).write_all(b"x").unwrap());
            assert_eq!(wait(&near, both, None).unwrap(), Interest::READ);
        });
    });
}

#[test]
fn a_hang_up_ends_a_read_and_a_write() {
    in_runtime(BACKENDS, || {
        let (reader, writer) = io::pipe().unwrap();
        roving::spawn(|| drop(writer));
        assert_eq!(Polled::new(reader).unwrap().read(&mut [0]).unwrap(), 0);
        let (reader, writer) = io::pipe().unwrap();
        roving::spawn(|| drop(reader));
        assert_eq!(
            Polled::new(writer).unwrap().write_all(&vec![0; 1 << 22]).unwrap_err().kind(),
            ErrorKind::BrokenPipe
        );
    });
}

#[test]
fn far_more_than_a_pipe_holds_passes_through_intact() {
    in_runtime(BACKENDS, || {
        let sent = b"0123456789abcdefg".repeat(200_000);
        let (reader, writer) = io::pipe().unwrap();
        roving::scope(|scope| {
            scope.spawn(|| Polled::new(writer).unwrap().write_all(&sent).unwrap());
            let mut received = Vec::new();
            Polled::new(reader).unwrap().read_to_end(&mut received).unwrap();
            assert!(received == sent);
        });
    });
}

#[test]
fn workers_wait_side_by_side_and_the_reactor_goes_with_the_last_descriptor() {
    isolated(&["ROVING_WORKERS=3"], || {
        let before = process::open_descriptors();
        let runtime = roving::Runtime::new().unwrap();
        let lasting = Polled::new(io::pipe().unwrap().0).unwrap();
        let wait_once = || {
            let (reader, mut writer) = io::pipe().unwrap();
            roving::spawn(move || writer.write_all(b"x").unwrap());
            assert!(wait(&reader, Interest::READ, None).unwrap().is_read());
            (&reader).read_exact(&mut [0]).unwrap();
        };
        roving::scope(|scope| (0..300).for_each(|index| drop(scope.spawn_on(index % 3, wait_once))));
        drop((runtime, lasting));
        assert_eq!(process::open_descriptors(), before);
    });
}

#[test]
fn a_refused_file_leaves_no_reactor_behind() {
    in_runtime(ONE_WORKER, || {
        let before = process::open_descriptors();
        assert_eq!(Polled::new(File::open("Cargo.toml").unwrap()).unwrap_err().kind(), ErrorKind::InvalidInput);
        assert_eq!(process::open_descriptors(), before);
    });
}

#[test]
fn timeouts_are_never_early_and_leave_the_descriptor_usable() {
    in_runtime(BACKENDS, || {
        let (near, mut far) = UnixStream::pair().unwrap();
        let mut near = Polled::new(near).unwrap();
        assert_eq!(near.set_read_timeout(Some(Duration::ZERO)).unwrap_err().kind(), ErrorKind::InvalidInput);
        near.set_read_timeout(Some(10 * MILLISECOND)).unwrap();
        near.set_write_timeout(Some(20 * MILLISECOND)).unwrap();
        let start = Instant::now();
        assert_eq!(near.read(&mut [0]).unwrap_err().kind(), ErrorKind::TimedOut);
        assert_eq!(near.write_all(&vec![0; 1 << 24]).unwrap_err().kind(), ErrorKind::TimedOut);
        assert!(start.elapsed() >= 30 * MILLISECOND);
        near.set_read_timeout(Some(Duration::MAX)).unwrap();
        far.write_all(b"x").unwrap();
        assert_eq!(near.read(&mut [0]).unwrap(), 1);
    });
}

#[test]
fn datagrams_that_arrive_together_are_all_received() {
    in_runtime(BACKENDS, || {
        let (near, far) = UnixDatagram::pair().unwrap();
        let near = Polled::new(near).unwrap();
        roving::spawn(move || (1..4).for_each(|length| _ = far.send(&[0; 3][..length]).unwrap()));
        assert_eq!([(); 3].map(|()| near.read_with(|socket| socket.recv(&mut [0; 64])).unwrap()), [1, 2, 3]);
    });
}

#[test]
fn a_descriptor_that_is_always_ready_starves_nobody() {
    in_runtime(ONE_WORKER, || {
        let (reader, _) = io::pipe().unwrap();
        let (mut ended, neighbour) = (Polled::new(reader).unwrap(), roving::spawn(|| ()));
        while !neighbour.is_finished() {
            assert_eq!(ended.read(&mut [0]).unwrap(), 0);
        }
    });
}

#[test]
fn a_file_on_disk_is_always_ready_and_the_adapter_points_elsewhere() {
    let file = File::open(std::env::current_exe().unwrap()).unwrap();
    assert!(wait(&file, Interest::READ, Some(Duration::ZERO)).unwrap().is_read());
    assert_mentions(Polled::new(file).unwrap_err(), &["roving::fs"]);
}
