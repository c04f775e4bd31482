//! The rows for sockets and the offload pool, on Roving and its peers.
//!
//! In an echo row both ends of each loopback connection run on the side being measured, one thread or task to an end.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::ExitCode;
use std::time::Instant;

use roving_bench::{Row, Side};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

const MESSAGE: usize = 64;
const ROUND_TRIPS: usize = 25_600;
const OFFLOADS: usize = 20_000;
/// Connections and workers.
const ECHO_ROWS: [(usize, usize); 5] = [(1, 1), (1, 2), (16, 2), (400, 1), (400, 2)];

fn connect(connections: usize) -> Vec<[TcpStream; 2]> {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let pair = |_| [TcpStream::connect(listener.local_addr().unwrap()).unwrap(), listener.accept().unwrap().0];
    let pairs: Vec<_> = (0..connections).map(pair).collect();
    pairs.iter().flatten().for_each(|end| end.set_nodelay(true).unwrap());
    pairs
}

fn serve(mut stream: impl Read + Write) {
    let mut buffer = [0; 1024];
    while let count @ 1.. = stream.read(&mut buffer).unwrap() {
        stream.write_all(&buffer[..count]).unwrap();
    }
}

fn ask(mut stream: impl Read + Write, rounds: usize) {
    let mut buffer = [0; 1024];
    for message in (0..rounds).map(|round| [round as u8; MESSAGE]) {
        stream.write_all(&message).unwrap();
        let count = stream.read(&mut buffer).unwrap();
        assert_eq!(buffer[..count], message);
    }
}

async fn serve_async(mut stream: tokio::net::TcpStream) {
    let mut buffer = [0; 1024];
    while let count @ 1.. = stream.read(&mut buffer).await.unwrap() {
        stream.write_all(&buffer[..count]).await.unwrap();
    }
}

async fn ask_async(mut stream: tokio::net::TcpStream, rounds: usize) {
    let mut buffer = [0; 1024];
    for message in (0..rounds).map(|round| [round as u8; MESSAGE]) {
        stream.write_all(&message).await.unwrap();
        let count = stream.read(&mut buffer).await.unwrap();
        assert_eq!(buffer[..count], message);
    }
}

fn nanos_each(count: usize, work: impl FnOnce()) -> f64 {
    let start = Instant::now();
    work();
    start.elapsed().as_nanos() as f64 / count as f64
}

fn start_tokio(workers: usize) -> tokio::runtime::Runtime {
    tokio::runtime::Builder::new_multi_thread().worker_threads(workers).enable_io().build().unwrap()
}

fn echo(side: &str, connections: usize, workers: usize) -> f64 {
    let (pairs, rounds) = (connect(connections).into_iter(), ROUND_TRIPS / connections);
    match side {
        "roving" => on_roving(pairs, rounds, workers, false),
        "roving, spawn_on" => on_roving(pairs, rounds, workers, true),
        "may" => on_may(pairs, rounds, workers),
        "tokio" => {
            let runtime = start_tokio(workers);
            let _context = runtime.enter();
            let adopt = |end: TcpStream| end.set_nonblocking(true).and_then(|()| end.try_into()).unwrap();
            let pairs: Vec<_> = pairs.map(|pair| pair.map(adopt)).collect();
            let start = |[near, far]: [_; 2]| [tokio::spawn(ask_async(near, rounds)), tokio::spawn(serve_async(far))];
            nanos_each(ROUND_TRIPS, || {
                let ends: Vec<_> = pairs.into_iter().flat_map(start).collect();
                ends.into_iter().for_each(|end| runtime.block_on(end).unwrap());
            })
        }
        _ => panic!("there is no side {side:?}"),
    }
}

/// A ULT stays where it starts, so a program may choose to deal its connections out to the workers.
fn on_roving(pairs: impl Iterator<Item = [TcpStream; 2]>, rounds: usize, workers: usize, dealt: bool) -> f64 {
    let _runtime = roving::Runtime::builder().workers(workers).start().unwrap();
    let pairs: Vec<_> = pairs.map(|pair| pair.map(|end| roving::net::TcpStream::from_std(end).unwrap())).collect();
    let start = |([near, far], worker): ([_; 2], usize)| {
        let (asking, serving) = (move || ask(near, rounds), || serve(far));
        if dealt {
            [roving::spawn_on(worker, asking), roving::spawn_on(worker, serving)]
        } else {
            [roving::spawn(asking), roving::spawn(serving)]
        }
    };
    nanos_each(ROUND_TRIPS, || {
        let ends: Vec<_> = pairs.into_iter().zip((0..workers).cycle()).flat_map(start).collect();
        ends.into_iter().for_each(|end| end.join().unwrap());
    })
}

#[allow(unsafe_code)]
fn on_may(pairs: impl Iterator<Item = [TcpStream; 2]>, rounds: usize, workers: usize) -> f64 {
    use std::os::fd::{FromRawFd, IntoRawFd};

    may::config().set_workers(workers);
    // SAFETY: each descriptor is given up by its owner.
    let adopt = |end: TcpStream| unsafe { may::net::TcpStream::from_raw_fd(end.into_raw_fd()) };
    let pairs: Vec<_> = pairs.map(|pair| pair.map(adopt)).collect();
    // SAFETY: the coroutines use no thread-local, and little stack.
    let start = |[near, far]: [_; 2]| unsafe {
        [may::coroutine::spawn(move || ask(near, rounds)), may::coroutine::spawn(|| serve(far))]
    };
    nanos_each(ROUND_TRIPS, || {
        let ends: Vec<_> = pairs.into_iter().flat_map(start).collect();
        ends.into_iter().for_each(|end| end.join().unwrap());
    })
}

fn offload(side: &str) -> f64 {
    if side == "roving" {
        let _runtime = roving::Runtime::builder().workers(1).start().unwrap();
        return nanos_each(OFFLOADS, || (0..OFFLOADS).for_each(|index| assert_eq!(roving::blocking(|| index), index)));
    }
    let runtime = start_tokio(1);
    let calls = async {
        for index in 0..OFFLOADS {
            assert_eq!(tokio::task::spawn_blocking(move || index).await.unwrap(), index);
        }
    };
    nanos_each(OFFLOADS, || runtime.block_on(calls))
}

fn rows() -> impl Iterator<Item = Row> {
    let echo_row = |(connections, workers): (usize, usize)| {
        let row = Row::new(format!("Echo round trip, connections: {connections}, workers: {workers}"), "ns");
        let side = |side| Side::own(side, &[side, &connections.to_string(), &workers.to_string()]);
        let row = ["roving", "roving, spawn_on", "tokio", "may"].map(side).into_iter().fold(row, Row::side);
        row.faster("roving", 1.0, "tokio").faster("roving", 1.0, "may")
    };
    let offload_sides = ["roving", "tokio"].map(|side| Side::own(side, &[side]));
    ECHO_ROWS
        .map(echo_row)
        .into_iter()
        .chain([offload_sides.into_iter().fold(Row::new("Offloaded call", "ns"), Row::side)])
}

fn main() -> ExitCode {
    match roving_bench::measuring().as_deref() {
        None => return roving_bench::run(rows()),
        Some([side]) => println!("{}", offload(side)),
        Some([side, connections, workers]) => {
            println!("{}", echo(side, connections.parse().unwrap(), workers.parse().unwrap()))
        }
        Some(_) => panic!("--measure takes a side, and for an echo row its connections and workers"),
    }
    ExitCode::SUCCESS
}
