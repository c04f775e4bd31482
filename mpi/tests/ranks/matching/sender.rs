//! Sends to rank 0 what rank 0 orders. Every word of a message is its number in the round.

use std::collections::HashMap;

use roving_mpi::{Comm, Rank, Request, Tag};

pub enum Verb {
    Send { comm: usize, tag: Tag, length: usize, is_synchronous: bool },
    MustBePending(usize),
    MustEnd(usize),
    EndRound,
}

/// A verb as it travels: its code, a message's number, and for a send the communicator, the tag and the length.
type Order = [usize; 5];

const SEND: usize = 0;
const SSEND: usize = 1;
const MUST_BE_PENDING: usize = 2;
const MUST_END: usize = 3;
const END_ROUND: usize = 4;

pub struct Sender<'a> {
    /// For the orders, and for the answer to each but a send.
    world: &'a Comm,
    comms: &'a [Comm],
    ordered: usize,
    sends: HashMap<usize, Request<Vec<i32>>>,
}

impl<'a> Sender<'a> {
    pub fn new(world: &'a Comm, comms: &'a [Comm]) -> Self {
        Self { world, comms, ordered: 0, sends: HashMap::new() }
    }

    /// On rank 0, has that rank do it.
    pub fn command(&mut self, rank: Rank, verb: Verb) {
        let order = match verb {
            Verb::Send { comm, tag, length, is_synchronous } => {
                self.ordered += 1;
                [if is_synchronous { SSEND } else { SEND }, self.ordered - 1, comm, tag as usize, length]
            }
            Verb::MustBePending(number) => [MUST_BE_PENDING, number, 0, 0, 0],
            Verb::MustEnd(number) => [MUST_END, number, 0, 0, 0],
            Verb::EndRound => [END_ROUND, 0, 0, 0, 0],
        };
        if rank == 0 {
            return self.obey(order);
        }
        self.world.send(&order, rank, 0).unwrap();
        if order[0] > SSEND {
            self.world.recv(&mut 0, rank, 0).unwrap();
        }
    }

    /// On the other rank, obeys until the round ends.
    pub fn serve(mut self) {
        let mut order = Order::default();
        while order[0] != END_ROUND {
            self.world.recv(&mut order, 0, 0).unwrap();
            self.obey(order);
            if order[0] > SSEND {
                self.world.send(&0, 0, 0).unwrap();
            }
        }
    }

    fn obey(&mut self, [code, number, comm, tag, length]: Order) {
        match code {
            SEND | SSEND => {
                let start = if code == SEND { Comm::isend } else { Comm::issend };
                self.sends
                    .insert(number, start(&self.comms[comm], vec![number as i32; length], 0, tag as Tag).unwrap());
            }
            MUST_BE_PENDING => {
                let is_done = self.sends.get_mut(&number).unwrap().test().unwrap();
                assert!(!is_done, "synchronous send {number} has ended before a receive for it began");
            }
            _ => {
                for (_, send) in self.sends.extract_if(|&each, _| code == END_ROUND || each == number) {
                    send.wait().unwrap();
                }
            }
        }
    }
}
