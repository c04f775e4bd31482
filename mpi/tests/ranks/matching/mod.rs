//! Random traffic against a plain model of MPI's matching. `TEST_SEED` chooses the traffic.
//!
//! Rank 0 receives, and orders sends from itself and from rank 1 without waiting for them. Among the messages of one
//! sender, MPI's rules fix which receive gets which, whatever the timing. Where the rules leave a choice, as between
//! two senders, rank 0 waits for the receive before it goes on, and the model accepts each outcome that they allow.

mod model;
mod sender;

use model::{Envelope, Kind, Model};
use roving::JoinHandle;
use roving_mpi::{Any, Comm, Request, Select, Status};
use roving_test_support::Draws;
use sender::{Sender, Verb};

use crate::job::Job;
use crate::support::{on_runtime, spawn_and_run};

const COMMS: usize = 3;
const TAGS: usize = 24;
/// In words. Neither MPI sends that much before its receive has begun.
const LARGE: usize = 20_000;
const ROUNDS: usize = 16;
const STEPS: usize = 200;

#[test]
fn random_traffic_is_matched_by_the_rules_at_multiple() {
    play("multiple", "no");
}

#[test]
fn random_traffic_is_matched_by_the_rules_at_funneled() {
    play("funneled", "no");
}

#[test]
fn random_traffic_is_matched_by_the_rules_when_every_receive_is_posted() {
    play("multiple", "yes");
    play("funneled", "yes");
}

fn play(level: &str, post: &str) {
    on_runtime(Job::new(2).env("ROVING_THREAD_LEVEL", level).env("ROVING_POST_RECEIVES", post), |world| {
        let comms = [(); COMMS].map(|()| world.duplicate().unwrap());
        let mut random = Draws::seeded();
        for round in 0..ROUNDS {
            let sender = Sender::new(world, &comms);
            if world.rank() == 1 {
                sender.serve();
                continue;
            }
            println!("round {round}");
            let (wildcard_percent, random) = (random.pick(&[0, 5, 30]), &mut random);
            Round { comms: &comms, random, wildcard_percent, sender, model: Model::default(), calls: Vec::new() }
                .play();
        }
    });
}

/// A receive or a probe that has begun.
enum Call {
    Blocked(JoinHandle<(Vec<i32>, Status)>),
    Started(Request<Vec<i32>>),
}

/// Rank 0's part in a round, at whose end every message has been received.
struct Round<'a> {
    comms: &'a [Comm],
    random: &'a mut Draws,
    wildcard_percent: usize,
    sender: Sender<'a>,
    model: Model,
    /// One for each of the model's receives, until that is over.
    calls: Vec<Option<Call>>,
}

fn select(wanted: Option<i32>) -> Select {
    wanted.map_or(Any.into(), Select::from)
}

impl Round<'_> {
    fn play(mut self) {
        for _ in 0..40 * self.random.draw(0..4) {
            let (envelope, kind) = (self.any_envelope(), self.random.pick(&[Kind::Recv, Kind::Recv, Kind::Irecv]));
            self.receive_blurred(envelope, kind);
        }
        for _ in 0..STEPS {
            self.step();
        }

        for index in 0..self.calls.len() {
            while self.model.receives[index].is_waiting() {
                self.send(self.model.receives[index].wanted);
            }
        }
        while let Some(message) = self.model.messages.iter().find(|message| !message.is_matched) {
            self.receive(message.envelope, Kind::Recv);
        }
        for index in 0..self.calls.len() {
            self.settle(index);
        }
        for source in 0..2 {
            self.sender.command(source, Verb::EndRound);
        }
        for comm in 0..COMMS {
            self.receive(Envelope { comm, source: None, tag: None }, Kind::TryProbe);
        }
    }

    fn step(&mut self) {
        use Kind::*;

        let (receives, messages) = (self.calls.len(), self.model.messages.len());
        let (index, number) = (self.random.draw(0..receives.max(1)), self.random.draw(0..messages.max(1)));
        let (anywhere, kind) = (self.any_envelope(), self.random.pick(&[Recv, Recv, Irecv, Irecv, RecvVec, Probe]));
        match self.random.draw(0..20) {
            0..2 if messages > 0 => self.receive_blurred(self.model.messages[number].envelope, kind),
            2..6 => self.receive_blurred(anywhere, kind),
            // The latest message may still be on its way to a blocked receive.
            6..8 if messages > 0 => {
                let kind = self.random.pick(&[Irecv, Irecv, TryProbe, RecvVec]);
                self.receive_blurred(self.model.messages[messages - 1].envelope, kind);
            }
            8..13 if receives > 0 => self.send(self.model.receives[index].wanted),
            13..15 => self.send(anywhere),
            15..17 => {
                if let Some(index) =
                    (index..receives).find(|&index| matches!(self.calls[index], Some(Call::Started(_))))
                {
                    self.drop_request(index);
                }
            }
            17 if messages > 0 => self.check_synchronous(number),
            18 if receives > 0 => self.settle(index),
            _ => roving::yield_now(),
        }
    }

    /// Most are on the first communicator, to crowd it.
    fn any_envelope(&mut self) -> Envelope {
        let comm = if self.random.draw(0..2) == 0 { 0 } else { self.random.draw(0..COMMS) };
        Envelope { comm, source: Some(self.random.pick(&[0, 1])), tag: Some(self.random.draw(0..TAGS) as i32) }
    }

    fn receive_blurred(&mut self, mut wanted: Envelope, kind: Kind) {
        for part in [&mut wanted.source, &mut wanted.tag] {
            if self.random.draw(0..100_usize) < self.wildcard_percent {
                *part = None;
            }
        }
        self.receive(wanted, kind);
    }

    fn receive(&mut self, wanted: Envelope, kind: Kind) {
        let (comm, source, tag) = (self.comms[wanted.comm].clone(), select(wanted.source), select(wanted.tag));
        let candidates = self.model.candidates(wanted);
        if kind == Kind::TryProbe && candidates.is_empty() {
            let found = comm.try_probe(source, tag).unwrap();
            return assert!(found.is_none(), "a probe for {wanted:?} found {found:?}");
        }
        // MPI gives blocked probes no order among themselves.
        if kind.is_probe() && self.model.first_waiting(wanted, true).is_some() {
            return;
        }
        let index = self.model.add_receive(wanted, kind);
        self.calls.push(Some(match kind {
            Kind::Irecv => Call::Started(comm.irecv(vec![0; LARGE], source, tag).unwrap()),
            _ => Call::Blocked(spawn_and_run(move || block(&comm, kind, source, tag))),
        }));
        match candidates[..] {
            [] => {}
            [only] if !kind.is_probe() => self.model.assign(index, only),
            _ => self.finish(index, &candidates),
        }
    }

    fn send(&mut self, wanted: Envelope) {
        let anywhere = self.any_envelope();
        let envelope =
            Envelope { source: wanted.source.or(anywhere.source), tag: wanted.tag.or(anywhere.tag), ..wanted };
        for index in self.model.races_with(envelope) {
            self.settle(index);
        }
        // A probe tells messages apart by their lengths.
        let number = self.model.messages.len();
        let length = if self.random.draw(0..8) == 0 { LARGE - number } else { 1 + number };
        let is_synchronous = self.random.draw(0..3) == 0;
        self.model.add_message(envelope, length, is_synchronous);
        let (comm, tag) = (envelope.comm, envelope.tag.unwrap());
        self.sender.command(envelope.source.unwrap(), Verb::Send { comm, tag, length, is_synchronous });
        self.offer(number);
    }

    /// A blocked probe has no claim against a receive, even a later one. It is waited for before another can start.
    fn offer(&mut self, number: usize) {
        let envelope = self.model.messages[number].envelope;
        if let Some(index) = self.model.first_waiting(envelope, false) {
            self.model.assign(index, number);
        } else if let Some(index) = self.model.first_waiting(envelope, true) {
            self.finish(index, &[number]);
        }
    }

    fn drop_request(&mut self, index: usize) {
        if let Some(number) = self.model.receives[index].message.filter(|_| self.random.draw(0..2) == 0) {
            self.check_synchronous(number);
        }
        for heir in self.model.doubtful_heirs(index) {
            self.settle(heir);
        }
        self.calls[index] = None;
        if let Some(number) = self.model.withdraw(index) {
            self.offer(number);
        }
    }

    /// A synchronous send ends once a receive has matched it, and not before one has begun.
    fn check_synchronous(&mut self, number: usize) {
        let message = &mut self.model.messages[number];
        let source = message.envelope.source.unwrap();
        if message.is_synchronous && message.is_matched {
            self.sender.command(source, Verb::MustEnd(number));
            message.has_left_mpi = true;
        } else if message.is_synchronous && message.holders.is_none() {
            self.sender.command(source, Verb::MustBePending(number));
        }
    }

    /// Waits for a receive, if the model has given it a message.
    fn settle(&mut self, index: usize) {
        if let Some(number) = self.model.receives[index].message {
            self.finish(index, &[number]);
        }
    }

    /// Waits for a receive, which must get one of these messages.
    fn finish(&mut self, index: usize, allowed: &[usize]) {
        let (data, status) = match self.calls[index].take().unwrap() {
            Call::Blocked(ult) => ult.join().unwrap(),
            Call::Started(request) => request.wait().unwrap(),
        };
        let (receive, length) = (&self.model.receives[index], status.count::<i32>().unwrap());
        let messages = Vec::from_iter(allowed.iter().map(|&number| &self.model.messages[number]));
        let got = Envelope { comm: receive.wanted.comm, source: Some(status.source()), tag: Some(status.tag()) };
        let Some(place) = messages.iter().position(|message| (message.envelope, message.length) == (got, length))
        else {
            panic!("{receive:?} got {length} words with {got:?}, and not one of {messages:?}");
        };
        let number = allowed[place];
        assert!(!receive.kind.takes() || data[..length] == vec![number as i32; length], "{receive:?} got other data");
        self.model.report(index, number);
    }
}

fn block(comm: &Comm, kind: Kind, source: Select, tag: Select) -> (Vec<i32>, Status) {
    let mut data = vec![0; LARGE];
    let status = match kind {
        Kind::RecvVec => return comm.recv_vec(source, tag).unwrap(),
        Kind::Probe => comm.probe(source, tag).unwrap(),
        Kind::TryProbe => std::iter::repeat_with(|| comm.try_probe(source, tag).unwrap()).flatten().next().unwrap(),
        Kind::Recv | Kind::Irecv => comm.recv(&mut data, source, tag).unwrap(),
    };
    (data, status)
}
