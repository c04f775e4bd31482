//! 10,000 connections at once, with a ULT for each. The clients are a second process, with descriptors of their own.

use std::io::{self, ErrorKind, Read, Write};
use std::net::Shutdown;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use roving::net::{TcpListener, TcpStream};
use roving::sync::{Barrier, Semaphore};
use socket2::SockRef;

use crate::support::process::{open_descriptors, set_limit};
use crate::support::*;

const CONNECTIONS: usize = 10_000;
/// How many the server has room for at first.
const SCARCE: usize = CONNECTIONS - 50;
const SERVER: &str = "SCENARIO_SERVER";

#[test]
fn all_are_served_through_resets_half_closes_and_a_lack_of_descriptors() {
    in_runtime(&["ROVING_WORKERS=2 ROVING_STACK_SIZE=64k"], || {
        let needed = CONNECTIONS as u64 + 100;
        assert_eq!(set_limit(libc::RLIMIT_NOFILE, needed), needed, "raise `ulimit -Hn`");
        match std::env::var(SERVER) {
            Ok(address) => run_clients(&address),
            Err(_) => run_server(),
        }
    });
}

fn run_server() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let mut clients = this_test();
    clients.env(SERVER, listener.local_addr().unwrap().to_string()).env("ROVING_STACK_SIZE", "64k");
    let clients = roving::blocking_async(|| run(clients).assert_completed());
    let (half_closed, reset, mut shortages) = (AtomicUsize::new(0), AtomicUsize::new(0), 0);
    let echo = |stream: TcpStream| match io::copy(&mut &stream, &mut &stream) {
        Ok(_) => (&stream).write_all(b"bye").map(|()| half_closed.fetch_add(1, Relaxed)).unwrap(),
        Err(error) if error.kind() == ErrorKind::ConnectionReset => reset.fetch_add(1, Relaxed),
        Err(error) => panic!("{error}"),
    };
    let mut before = 0;
    roving::scope(|scope| {
        let mut accepted = 0;
        while accepted < CONNECTIONS {
            match listener.accept() {
                Ok((stream, _)) => {
                    if accepted == 0 {
                        before = open_descriptors() - 1;
                        set_limit(libc::RLIMIT_NOFILE, (before + SCARCE) as u64);
                    }
                    accepted += 1;
                    scope.spawn(|| echo(stream));
                }
                Err(error) => {
                    assert_eq!(error.raw_os_error(), Some(libc::EMFILE));
                    shortages += 1;
                    set_limit(libc::RLIMIT_NOFILE, (before + SCARCE + shortages * 10) as u64);
                }
            }
        }
    });
    roving::block_on(clients).unwrap();
    assert!(shortages >= 4, "{shortages}");
    assert_eq!((half_closed.into_inner(), reset.into_inner()), (CONNECTIONS * 3 / 4, CONNECTIONS / 4));
    // The second worker may have opened its epoll instance since.
    assert!(open_descriptors() <= before + 2);
}

fn run_clients(address: &str) {
    // Fewer than any kernel's backlog, past which a connection takes seconds.
    let (unanswered, all_open) = (Semaphore::new(100), Barrier::new(CONNECTIONS));
    let client = |number: usize| {
        let message = format!("{number} ").repeat(1 + number % 100);
        let permit = unanswered.acquire();
        let mut stream = TcpStream::connect(address).unwrap();
        stream.write_all(message.as_bytes()).unwrap();
        let mut answer = vec![0; message.len()];
        stream.read_exact(&mut answer).unwrap();
        assert_eq!(answer, message.as_bytes());
        drop(permit);

        all_open.wait();
        if number.is_multiple_of(4) {
            return SockRef::from(&stream).set_linger(Some(Duration::ZERO)).unwrap();
        }
        // In turns again, since loopback drops packets when thousands arrive at once.
        let _permit = unanswered.acquire();
        stream.write_all(message.as_bytes()).unwrap();
        stream.shutdown(Shutdown::Write).unwrap();
        assert_eq!(io::read_to_string(stream).unwrap(), message + "bye");
    };
    roving::scope(|scope| (0..CONNECTIONS).for_each(|number| drop(scope.spawn(move || client(number)))));
}
