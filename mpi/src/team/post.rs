//! The messages of all teams' collectives, which share one private communicator and one tag.
//!
//! MPI's tags are too few to hold a team's id, so each message carries an address and is matched here. Whichever
//! waiter is tested receives everything that has come, and files it for the others.
#![allow(unsafe_code)]

use std::collections::HashMap;

use mpi::ffi::MPI_Request;
use mpi::raw::AsRaw;
use mpi::{Rank, Tag};
use roving_sync::Mutex;

use crate::element::datatype;
use crate::error::succeeded;
use crate::reason::Reason;
use crate::{Comm, Error, Result, engine, gate, raw};

const TAG: Tag = 0;

pub(super) struct Post {
    comm: Comm,
    /// Only ever tried: a waiter that finds it taken is tested again later.
    inbox: Mutex<Inbox>,
}

#[derive(Default)]
struct Inbox {
    arriving: Vec<Arriving>,
    /// Bodies, by the world rank of the sender and the address.
    arrived: HashMap<(Rank, Vec<u8>), Vec<u8>>,
    /// MPI's code, once a message has been lost. Nobody knows whose it was, so every wait fails from then on.
    failure: i32,
}

/// A message that is matched but still on its way: the body, the address, and the length of the body.
struct Arriving {
    request: MPI_Request,
    source: Rank,
    message: Vec<u8>,
}

// SAFETY: a request means the same on every thread, and the gate decides which may call MPI.
unsafe impl Send for Arriving {}

impl Post {
    pub fn new(comm: Comm) -> Self {
        Self { comm, inbox: Mutex::default() }
    }

    /// This process's world rank.
    pub fn rank(&self) -> Rank {
        self.comm.rank()
    }

    /// Sends a body, made of parts, to one world rank while it receives a body from another. Either may be left out.
    ///
    /// No two messages from one rank to another may have the same address.
    pub fn exchange(
        &self,
        call: &Reason,
        address: &[u8],
        to: Option<(Rank, [&[u8]; 2])>,
        from: Option<Rank>,
    ) -> Result<Option<Vec<u8>>> {
        let _pass = gate::enter(call)?;
        let (mut request, mut code, message) = (raw::request_null(), 0, &mut Vec::new());
        if let Some((rank, [first, second])) = to {
            *message = [first, second, address, &((first.len() + second.len()) as u32).to_le_bytes()].concat();
            let (at, length, comm) = (message.as_ptr().cast(), message.len() as i32, self.comm.as_raw());
            // SAFETY: the message outlives the wait below, which lasts until the request is done.
            code = gate::exclusive(|| unsafe {
                raw::MPI_Isend(at, length, datatype::<u8>(), rank, TAG, comm, &mut request)
            });
            Error::check(code, call)?;
        }
        let (key, mut body, mut sent) = (from.map(|rank| (rank, address.to_vec())), None, i32::from(to.is_none()));
        let test = || {
            if sent == 0 && code == 0 {
                // SAFETY: the request is active, and ours alone.
                code = gate::exclusive(|| unsafe { raw::MPI_Test(&mut request, &mut sent, raw::status_ignore()) });
            }
            let Some(key) = key.as_ref().filter(|_| code == 0 && body.is_none()) else {
                // A peer may have to finish its send to us before it comes to receive ours.
                if sent == 0
                    && let Some(mut inbox) = self.inbox.try_lock()
                {
                    inbox.collect(&self.comm);
                }
                return (sent != 0 || code != 0).then_some(code);
            };
            let mut inbox = self.inbox.try_lock()?;
            inbox.collect(&self.comm);
            body = inbox.arrived.remove(key);
            (sent != 0 && (body.is_some() || inbox.failure != 0))
                .then(|| if body.is_some() { 0 } else { inbox.failure })
        };
        // SAFETY: the test uses nothing that is tied to a thread, and we hold a pass.
        Error::check(unsafe { engine::wait_until(call, test) }, call).map(|()| body)
    }
}

impl Inbox {
    /// Starts to receive what has come, and files what is whole. The caller must be allowed to call MPI.
    fn collect(&mut self, comm: &Comm) {
        if self.failure == 0 {
            self.failure = gate::exclusive(|| self.start_receives(comm).and_then(|()| self.file())).err().unwrap_or(0);
        }
    }

    fn start_receives(&mut self, comm: &Comm) -> Result<(), i32> {
        loop {
            let (mut found, mut matched, mut status, mut length) = (0, raw::message_null(), raw::empty_status(), 0);
            let (byte, mut request) = (datatype::<u8>(), raw::request_null());
            // SAFETY: the buffer has the message's length, and `arriving` keeps it until the request is done.
            unsafe {
                succeeded(raw::MPI_Improbe(
                    raw::any_source(),
                    TAG,
                    comm.as_raw(),
                    &mut found,
                    &mut matched,
                    &mut status,
                ))?;
                if found == 0 {
                    return Ok(());
                }
                succeeded(raw::MPI_Get_count(&status, byte, &mut length))?;
                let mut message = vec![0_u8; length as usize];
                succeeded(raw::MPI_Imrecv(message.as_mut_ptr().cast(), length, byte, &mut matched, &mut request))?;
                self.arriving.push(Arriving { request, source: status.MPI_SOURCE, message });
            }
        }
    }

    fn file(&mut self) -> Result<(), i32> {
        for place in (0..self.arriving.len()).rev() {
            let mut done = 0;
            // SAFETY: the request is active, and ours alone.
            succeeded(unsafe { raw::MPI_Test(&mut self.arriving[place].request, &mut done, raw::status_ignore()) })?;
            if done != 0 {
                let Arriving { source, mut message, .. } = self.arriving.swap_remove(place);
                let (rest, length) = message.split_last_chunk().expect("every message ends with a length");
                let length = u32::from_le_bytes(*length) as usize;
                let key = (source, rest[length..].to_vec());
                message.truncate(length);
                self.arrived.insert(key, message);
            }
        }
        Ok(())
    }
}
