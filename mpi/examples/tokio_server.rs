//! A tokio server on loopback, whose requests become ULTs that query other ranks with blocking MPI calls.
//!
//!     make run EXAMPLE=tokio_server NP=3
//!
//! Rank 0 listens, and also plays the clients. A request is a line with a number, and the rank that owns that number
//! answers with its square.

use std::error::Error;
use std::io;
use std::net::SocketAddr;

use roving_mpi::{Any, Comm, Mpi, Rank, Tag};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};

const CLIENTS: u32 = 200;
/// Any other tag marks a query and its answer.
const STOP: Tag = 0;
/// The highest tag that every MPI accepts.
const LAST_TAG: Tag = 32767;

fn main() {
    roving_mpi::run(demonstrate);
}

fn demonstrate(mpi: &Mpi) -> Result<(), Box<dyn Error>> {
    if let Some(total) = run(&mpi.world())? {
        println!("{CLIENTS} clients were answered, and their squares add up to {total}");
    }
    Ok(())
}

/// On rank 0, the sum of what the clients were told.
pub fn run(world: &Comm) -> Result<Option<u64>, Box<dyn Error>> {
    if world.size() < 2 {
        return Err("this needs at least 2 ranks".into());
    }
    if world.rank() != 0 {
        answer_queries(world)?;
        return Ok(None);
    }
    let tokio = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_io().build()?;
    // Not tokio's own `block_on`, which would block worker 0.
    let total = roving::tokio::block_on(tokio.handle(), async {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let address = listener.local_addr()?;
        tokio::spawn(listen(listener, world.clone()));
        let clients: Vec<_> = (1..=CLIENTS).map(|number| tokio::spawn(ask(address, number))).collect();
        let mut total = 0;
        for client in clients {
            total += client.await??;
        }
        io::Result::Ok(total)
    });
    (1..world.size()).try_for_each(|rank| world.send(&0_u32, rank, STOP))?;
    Ok(Some(total?))
}

async fn listen(listener: TcpListener, world: Comm) -> io::Result<()> {
    // A tag for each connection, so that an answer reaches the ULT that asked.
    for tag in (STOP + 1..=LAST_TAG).cycle() {
        tokio::spawn(serve(listener.accept().await?.0, world.clone(), tag));
    }
    Ok(())
}

async fn serve(mut stream: TcpStream, world: Comm, tag: Tag) -> io::Result<()> {
    let (reader, mut writer) = stream.split();
    let mut lines = BufReader::new(reader).lines();
    while let Some(line) = lines.next_line().await? {
        let world = world.clone();
        let answer = match line.trim().parse() {
            Ok(number) => match roving::spawn(move || query(&world, number, tag)).await.expect("a query panicked") {
                Ok(square) => format!("{square}\n"),
                Err(error) => format!("error: {error}\n"),
            },
            Err(error) => format!("error: {error}\n"),
        };
        writer.write_all(answer.as_bytes()).await?;
    }
    Ok(())
}

fn query(world: &Comm, number: u32, tag: Tag) -> roving_mpi::Result<u64> {
    let owner = 1 + (number as Rank).rem_euclid(world.size() - 1);
    let mut square = 0;
    world.sendrecv(&number, owner, tag, &mut square, owner, tag)?;
    Ok(square)
}

fn answer_queries(world: &Comm) -> roving_mpi::Result<()> {
    loop {
        let mut number = 0_u32;
        match world.recv(&mut number, 0, Any)?.tag() {
            STOP => return Ok(()),
            tag => world.send(&u64::from(number).pow(2), 0, tag)?,
        }
    }
}

async fn ask(server: SocketAddr, number: u32) -> io::Result<u64> {
    let mut stream = BufReader::new(TcpStream::connect(server).await?);
    stream.write_all(format!("{number}\n").as_bytes()).await?;
    let mut answer = String::new();
    stream.read_line(&mut answer).await?;
    answer.trim().parse().map_err(|_| io::Error::other(answer))
}
