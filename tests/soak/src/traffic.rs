//! One round's MPI traffic. Every rank derives the same plan from the seed, and so knows what must arrive.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::Duration;

use roving_mpi::{Comm, Rank, SystemOperation, Tag, Team, TeamConfig, Window};

use roving_test_support::cast::{Kind, join_all, poll_once};

const STREAMS: Tag = 12;
const MESSAGES_PER_STREAM: u64 = 8;
/// Nothing is sent with this tag.
const SILENT: Tag = STREAMS;
/// How many teams a round makes. Each adds one to the tally of every rank.
pub const SPLITS: u64 = 4;

fn draw(seed: impl Hash, choices: u64) -> u64 {
    let mut hasher = DefaultHasher::new();
    seed.hash(&mut hasher);
    hasher.finish() % choices
}

/// Passes streams of messages round the ring of ranks, and returns how many this rank received. It blocks its thread.
pub fn messages(world: &Comm, seed: u64) -> u64 {
    let kind = |end: &str, tag| Kind::ALL[draw((seed, world.rank(), end, tag), 3) as usize];
    let ends = (0..STREAMS).flat_map(|tag| {
        let (sender, receiver) = (kind("sender", tag), kind("receiver", tag));
        [
            sender.spawn(send(sender, world.clone(), seed, tag)),
            receiver.spawn(receive(receiver, world.clone(), seed, tag)),
        ]
    });
    join_all(ends).into_iter().sum()
}

/// Most are short, and some are too long for MPI to buffer.
fn message(seed: u64, from: Rank, tag: Tag, nth: u64) -> Vec<u64> {
    let first = draw((seed, from, tag, nth), u64::from(u32::MAX));
    let length = 1 + first % if first.is_multiple_of(17) { 20_000 } else { 64 };
    (first..first + length).collect()
}

async fn send(kind: Kind, world: Comm, seed: u64, tag: Tag) -> u64 {
    let next = (world.rank() + 1) % world.size();
    for nth in 0..MESSAGES_PER_STREAM {
        let data = message(seed, world.rank(), tag, nth);
        match (draw((seed, tag, nth, "send"), 3), kind) {
            // A send that is dropped must still arrive.
            (0, _) => drop(world.isend(data, next, tag).unwrap()),
            (_, Kind::Task) => drop(world.issend(data, next, tag).unwrap().await.unwrap()),
            (1, _) => world.send(&data, next, tag).unwrap(),
            _ => world.ssend(&data, next, tag).unwrap(),
        }
    }
    0
}

async fn receive(kind: Kind, world: Comm, seed: u64, tag: Tag) -> u64 {
    let previous = (world.rank() + world.size() - 1) % world.size();
    for nth in 0..MESSAGES_PER_STREAM {
        let expected = message(seed, previous, tag, nth);
        let (room, how) = (vec![0; expected.len()], draw((seed, tag, nth, "receive"), 4));
        if how == 0 {
            give_up(kind, &world, previous);
        }
        let received = match (how, kind) {
            (1, Kind::Task) => world.recv_vec_async(previous, tag).await.unwrap().0,
            (_, Kind::Task) => world.irecv(room, previous, tag).unwrap().await.unwrap().0,
            (1, _) => world.recv_vec(previous, tag).unwrap().0,
            (2, _) => {
                let mut request = world.irecv(room, previous, tag).unwrap();
                while !request.wait_for(Duration::from_micros(200)).unwrap() {}
                request.wait().unwrap().0
            }
            _ => world.irecv(room, previous, tag).unwrap().wait().unwrap().0,
        };
        assert!(received == expected, "message {nth} of stream {tag} in round {seed} is not the one that was sent");
    }
    MESSAGES_PER_STREAM
}

/// Starts a receive that nothing matches, waits a little, and cancels it.
fn give_up(kind: Kind, world: &Comm, from: Rank) {
    let mut request = world.irecv(vec![0_u8; 1024], from, SILENT).unwrap();
    let is_done = match kind {
        Kind::Task => poll_once(Box::pin(request.into_future()).as_mut()).is_ready(),
        _ => request.wait_for(Duration::from_micros(100)).unwrap(),
    };
    assert!(!is_done, "a message came that nobody sent");
}

/// Splits teams that reduce side by side, and counts each in the next rank's tally.
pub fn teams(world: &Team, tally: &Window<u64>, seed: u64) {
    let size = world.size();
    roving::scope(|scope| {
        for nth in 0..SPLITS {
            let team = world.split_strided(size - 1, -1, size, TeamConfig::new()).unwrap().unwrap();
            scope.spawn(move || {
                let share = |rank: Rank| draw((seed, nth, rank), 1 << 32);
                let (context, mut sum) = (team.context().unwrap(), [share(team.rank())]);
                tally.on(&context).accumulate(&[1], (team.rank() + 1) % size, 0, SystemOperation::sum()).unwrap();
                team.all_reduce(&mut sum, SystemOperation::sum()).unwrap();
                assert_eq!(sum, [(0..size).map(share).sum()], "team {nth} of round {seed}");
            });
        }
    });
}
