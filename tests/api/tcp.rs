//! TCP streams and listeners.

use std::io::{ErrorKind, Read, Write};
use std::net::{Shutdown, SocketAddr};
use std::{io, thread};

use roving::net::{TcpListener, TcpStream, ToSocketAddrs};
use socket2::{Domain, SockRef, Socket, Type};

use crate::support::process::{cpu_time_of, threads_named};
use crate::support::*;

fn pair() -> (TcpStream, TcpStream) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let near = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
    let (far, peer) = listener.accept().unwrap();
    assert_eq!(peer, near.local_addr().unwrap());
    (near, far)
}

/// A stream whose other end a new ULT echoes.
fn echoed() -> TcpStream {
    let (near, far) = pair();
    roving::spawn(move || io::copy(&mut &far, &mut &far).unwrap());
    near
}

/// A loopback port that is ours and does not listen yet.
fn reserved_port() -> (Socket, SocketAddr) {
    let socket = Socket::new(Domain::IPV4, Type::STREAM, None).unwrap();
    socket.bind(&SocketAddr::from(([127, 0, 0, 1], 0)).into()).unwrap();
    let address = socket.local_addr().unwrap().as_socket().unwrap();
    (socket, address)
}

#[test]
fn a_ult_and_an_os_thread_share_a_stream_in_both_directions() {
    in_runtime(BACKENDS, || {
        let (near, sent) = (echoed(), b"0123456789abcdefg".repeat(500_000));
        thread::scope(|scope| {
            scope.spawn(|| (&near).write_all(&sent).and_then(|()| near.shutdown(Shutdown::Write)).unwrap());
            let mut received = Vec::new();
            (&near).read_to_end(&mut received).unwrap();
            assert!(received == sent);
        });
    });
}

#[test]
fn a_stream_follows_its_user_from_worker_to_worker_and_loses_nothing() {
    in_runtime(&["ROVING_WORKERS=3"], || {
        let (mut near, far) = pair();
        roving::spawn_on(2, move || io::copy(&mut &far, &mut &far).unwrap());
        for visit in 0..60 {
            // Some visits are too short to move it, and some end with the wait that does.
            let exchange = move || {
                for round in 0..visit % 7 {
                    let mut answer = [0; 2];
                    near.write_all(&[visit, round]).and_then(|()| near.read_exact(&mut answer)).unwrap();
                    assert_eq!(answer, [visit, round]);
                }
                near
            };
            near = roving::spawn_on(usize::from(visit % 3), exchange).join().unwrap();
        }
    });
}

#[test]
fn a_short_read_hides_neither_the_end_nor_what_follows_urgent_data() {
    in_runtime(ONE_WORKER, || {
        for urgent in [false, true] {
            let (mut near, mut far) = pair();
            far.set_nodelay(true).unwrap();
            far.write_all(b"ab").unwrap();
            if urgent {
                SockRef::from(&far).send_out_of_band(b"!").unwrap();
                far.write_all(b"cd").unwrap();
            } else {
                far.shutdown(Shutdown::Write).unwrap();
            }
            // Waiting on another descriptor makes the reactor deliver every event of `near` before it is read.
            let (mut other, mut other_peer) = pair();
            roving::spawn(move || other_peer.write_all(b"x").unwrap());
            other.read_exact(&mut [0]).unwrap();
            assert_eq!([(); 2].map(|()| near.read(&mut [0; 64]).unwrap()), [2, if urgent { 2 } else { 0 }]);
        }
    });
}

#[test]
fn a_shutdown_ends_a_read_on_a_clone() {
    in_runtime(BACKENDS, || {
        let (near, _far) = pair();
        let mut clone = near.try_clone().unwrap();
        roving::spawn(move || near.shutdown(Shutdown::Read).unwrap());
        assert_eq!(clone.read(&mut [0]).unwrap(), 0);
    });
}

#[test]
fn peek_leaves_the_data_and_a_std_stream_blocks_again() {
    in_runtime(ONE_WORKER, || {
        let (mut near, mut far) = pair();
        far.write_all(b"ab").unwrap();
        assert_eq!(near.peek(&mut [0; 8]).unwrap(), 2);
        assert_eq!(near.read(&mut [0; 8]).unwrap(), 2);
        assert_eq!(near.read(&mut []).unwrap(), 0);
        assert!(!SockRef::from(&near.into_std().unwrap()).nonblocking().unwrap());
    });
}

#[test]
fn a_write_of_more_slices_than_the_kernel_takes_is_partial_and_no_error() {
    in_runtime(ONE_WORKER, || {
        let (mut near, mut far) = pair();
        let written = near.write_vectored(&[io::IoSlice::new(b"x"); 2000]).unwrap();
        drop(near);
        assert_eq!((written, far.read_to_end(&mut Vec::new()).unwrap()), (1024, 1024));
    });
}

#[test]
fn a_connect_is_refused_times_out_or_moves_on_to_the_next_address() {
    in_runtime(BACKENDS, || {
        let [(_closed, closed), (listening, open)] = [(); 2].map(|()| reserved_port());
        assert_eq!(TcpStream::connect(closed).unwrap_err().kind(), ErrorKind::ConnectionRefused);
        listening.listen(0).unwrap();
        let fills_the_backlog = TcpStream::connect(&[closed, open][..]).unwrap();
        assert_eq!(fills_the_backlog.peer_addr().unwrap(), open);
        let unanswered =
            std::iter::repeat_with(|| TcpStream::connect_timeout(&open, 20 * MILLISECOND)).find_map(Result::err);
        assert_eq!(unanswered.unwrap().kind(), ErrorKind::TimedOut);
    });
}

#[test]
fn a_name_is_looked_up_on_the_offload_pool_and_a_number_is_not() {
    in_runtime(ONE_WORKER, || {
        ("127.0.0.1", 80).to_socket_addrs().and("[::1]:80".to_socket_addrs()).unwrap();
        assert_eq!(threads_named("roving-offload"), 0);
        assert!("localhost:80".to_socket_addrs().unwrap().all(|address| address.ip().is_loopback()));
        assert_eq!(threads_named("roving-offload"), 1);
        assert_eq!(TcpStream::connect("no port").unwrap_err().kind(), ErrorKind::InvalidInput);
    });
}

#[test]
fn a_worker_that_is_hogged_in_the_midst_of_traffic_holds_up_nobody_elses() {
    in_runtime(ONE_WORKER, || {
        let (mut near, (mut foreign_near, mut foreign_far)) = (echoed(), pair());
        for _ in 0..20 {
            for _ in 0..50 {
                near.write_all(b"x").and_then(|()| near.read_exact(&mut [0])).unwrap();
            }
            // Unlike ours, this scope blocks the worker, which has been polling for everybody until now.
            thread::scope(|scope| {
                scope.spawn(|| foreign_far.read_exact(&mut [0]).unwrap());
                thread::sleep(MILLISECOND);
                foreign_near.write_all(b"x").unwrap();
            });
        }
    });
}

#[test]
fn once_the_traffic_ends_open_connections_cost_no_cpu() {
    in_runtime(BACKENDS, || {
        let mut near = echoed();
        (0..1000).for_each(|_| near.write_all(b"x").and_then(|()| near.read_exact(&mut [0])).unwrap());
        let idle = cpu_time_of(|| roving::sleep(200 * MILLISECOND));
        assert!(idle < 10 * MILLISECOND, "{idle:?}");
    });
}
