//! The same store without Roving: one thread, a state machine for each client, and MPI's C functions.
//!
//! One wildcard receive takes every request and reply, so MPI has no list of receives to search. Each peer has one send
//! under way and a queue behind it, because thousands of unfinished sends slow MPI down. A send takes up to `batch`
//! notes from that queue.
#![allow(unsafe_code)]

use std::collections::VecDeque;

use roving_mpi::rsmpi::ffi::{self, MPI_Comm, MPI_Request, MPI_Status};
use roving_mpi::rsmpi::raw::AsRaw;
use roving_mpi::{Comm, Rank, Result};

use super::data::{Entry, Load, Shard, Trail, owner};

/// The most notes in a message. It keeps a message under 4 KiB, which MPIs send without a handshake.
pub const FULL_BATCH: usize = 240;

/// A request or a reply: the number of the client, and a key or a packed entry.
type Note = [u64; 2];
/// Added to the number of the client in a reply.
const REPLY: u64 = 1 << 32;

struct Client {
    trail: Trail,
    lookups_left: usize,
}

struct Store<'a> {
    shard: &'a Shard,
    rank: Rank,
    clients: Vec<Client>,
    unfinished: usize,
    /// The notes that have yet to be sent to each rank.
    queues: Vec<VecDeque<Note>>,
}

impl Store<'_> {
    /// Takes a client on from the entry that it has just read, until it needs another rank or is done.
    fn resume(&mut self, number: usize, mut entry: Entry) {
        let client = &mut self.clients[number];
        loop {
            let key = match entry {
                Entry::Link(key) => key,
                Entry::Value(value) => {
                    client.trail.add(value);
                    client.lookups_left -= 1;
                    if client.lookups_left == 0 {
                        self.unfinished -= 1;
                        return;
                    }
                    client.trail.next_key()
                }
            };
            let owner = owner(key, self.queues.len() as Rank);
            if owner != self.rank {
                return self.queues[owner as usize].push_back([number as u64, key]);
            }
            entry = self.shard.read(key);
        }
    }

    fn handle(&mut self, source: Rank, [number, word]: Note) {
        match number.checked_sub(REPLY) {
            Some(number) => self.resume(number as usize, Entry::unpack(word)),
            None => self.queues[source as usize].push_back([number + REPLY, self.shard.read(word).pack()]),
        }
    }
}

/// Runs this rank's clients, and serves until every rank's are done. Returns the clients' trails.
pub fn run(world: &Comm, shard: &Shard, load: Load, batch: usize) -> Result<Vec<Trail>> {
    let (comm, rank) = (world.duplicate()?, world.rank());
    let client = |number| Client { trail: Trail::new(rank, number), lookups_left: load.lookups };
    let mut store = Store {
        shard,
        rank,
        clients: (0..load.clients).map(client).collect(),
        unfinished: load.clients,
        queues: vec![VecDeque::new(); world.size() as usize],
    };
    for number in 0..load.clients {
        store.resume(number, Entry::Link(store.clients[number].trail.next_key()));
    }

    let mut outboxes = Vec::from_iter((0..world.size()).map(|_| Slot::new(&comm)));
    let (mut inbox, mut barrier) = (Slot::new(&comm), None);
    inbox.start_receive(batch);
    loop {
        for (peer, (queue, outbox)) in store.queues.iter_mut().zip(&mut outboxes).enumerate() {
            while !queue.is_empty() && outbox.test() {
                outbox.start_send(queue.drain(..batch.min(queue.len())), peer as Rank);
            }
        }
        if inbox.test() {
            let (source, notes) = inbox.received();
            for &note in notes {
                store.handle(source, note);
            }
            inbox.start_receive(batch);
        } else if store.unfinished == 0 && barrier.get_or_insert_with(|| Slot::barrier(&comm)).test() {
            break;
        }
    }
    inbox.cancel();
    Ok(store.clients.iter().map(|client| client.trail).collect())
}

/// A request and its buffer. Nothing touches the buffer while the request is under way, and dropping waits for its end.
struct Slot<'a> {
    comm: &'a Comm,
    notes: Vec<Note>,
    request: Option<MPI_Request>,
    status: MPI_Status,
}

impl<'a> Slot<'a> {
    fn new(comm: &'a Comm) -> Self {
        // SAFETY: a status consists of integers.
        Self { comm, notes: Vec::new(), request: None, status: unsafe { std::mem::zeroed() } }
    }

    fn barrier(comm: &'a Comm) -> Self {
        let mut slot = Self::new(comm);
        // SAFETY: the communicator is live.
        slot.start(|_, comm, request| unsafe { ffi::MPI_Ibarrier(comm, request) });
        slot
    }

    fn start_send(&mut self, batch: impl Iterator<Item = Note>, peer: Rank) {
        self.start(|notes, comm, request| {
            notes.clear();
            notes.extend(batch);
            let (data, words) = (notes.as_ptr().cast(), 2 * notes.len() as i32);
            // SAFETY: the slot leaves the notes alone until the request is done.
            unsafe { ffi::MPI_Isend(data, words, ffi::RSMPI_UINT64_T, peer, 0, comm, request) }
        });
    }

    fn start_receive(&mut self, batch: usize) {
        self.start(|notes, comm, request| {
            notes.resize(batch, [0; 2]);
            let (data, words) = (notes.as_mut_ptr().cast(), 2 * batch as i32);
            // SAFETY: the slot leaves the notes alone until the request is done.
            unsafe { ffi::MPI_Irecv(data, words, ffi::RSMPI_UINT64_T, ffi::RSMPI_ANY_SOURCE, 0, comm, request) }
        });
    }

    fn start(&mut self, call: impl FnOnce(&mut Vec<Note>, MPI_Comm, &mut MPI_Request) -> i32) {
        assert!(self.request.is_none());
        // SAFETY: it is a constant.
        let request = self.request.insert(unsafe { ffi::RSMPI_REQUEST_NULL });
        check(call(&mut self.notes, self.comm.as_raw(), request));
    }

    /// Whether the slot is free.
    fn test(&mut self) -> bool {
        let Some(request) = &mut self.request else { return true };
        let mut done = 0;
        // SAFETY: the request is under way.
        check(unsafe { ffi::MPI_Test(request, &mut done, &mut self.status) });
        if done != 0 {
            self.request = None;
        }
        done != 0
    }

    /// The sender and the notes of a receive that is done.
    fn received(&self) -> (Rank, &[Note]) {
        assert!(self.request.is_none());
        let mut words = 0;
        // SAFETY: MPI filled the status.
        check(unsafe { ffi::MPI_Get_count(&self.status, ffi::RSMPI_UINT64_T, &mut words) });
        (self.status.MPI_SOURCE, &self.notes[..words as usize / 2])
    }

    fn cancel(mut self) {
        if let Some(request) = &mut self.request {
            // SAFETY: the request is under way.
            check(unsafe { ffi::MPI_Cancel(request) });
        }
    }
}

impl Drop for Slot<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            // The request may never end, and the panic is about to abort the job.
            return std::mem::forget(std::mem::take(&mut self.notes));
        }
        while !self.test() {}
    }
}

fn check(code: i32) {
    assert_eq!(code, 0, "an MPI call failed");
}
