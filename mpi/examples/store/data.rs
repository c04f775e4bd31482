//! What the store holds, and what its clients ask for. Every form of the job shares this, and none of it uses MPI.

use std::collections::HashMap;

use roving_mpi::Rank;

pub type Key = u64;

/// Keys in the whole store.
pub const KEYS: Key = 1 << 16;

/// The size of a job.
#[derive(Clone, Copy)]
pub struct Load {
    /// Clients on each rank.
    pub clients: usize,
    /// Lookups by each client.
    pub lookups: usize,
    /// Rounds of hashing that it takes to read an ordinary record.
    pub work: usize,
}

/// What a key holds.
#[derive(Clone, Copy)]
pub enum Entry {
    /// The value is to be found under another key, which any rank may own.
    Link(Key),
    Value(u64),
}

impl Entry {
    /// Packs the entry into one word, for a message.
    pub fn pack(self) -> u64 {
        match self {
            Self::Link(key) => key,
            Self::Value(value) => KEYS + value,
        }
    }

    pub fn unpack(word: u64) -> Self {
        word.checked_sub(KEYS).map_or(Self::Link(word), Self::Value)
    }
}

struct Record {
    link: Option<Key>,
    rounds: usize,
}

/// One rank's part of the store.
pub struct Shard(HashMap<Key, Record>);

impl Shard {
    pub fn new(rank: Rank, ranks: Rank, work: usize) -> Self {
        let record = |key: Key| {
            let [kind, target, weight] = [1, 2, 3].map(|salt| hash(salt * KEYS + key));
            // Links lead to lower keys, so that every chain ends.
            let link = (key > 0 && !kind.is_multiple_of(4)).then(|| key - 1 - target % key.min(KEYS / 64));
            Record { link, rounds: if weight.is_multiple_of(64) { 64 * work } else { work } }
        };
        Self((0..KEYS).filter(|&key| owner(key, ranks) == rank).map(|key| (key, record(key))).collect())
    }

    /// Reads a key that this rank owns. The hashing stands for a real store's work, such as decompression.
    pub fn read(&self, key: Key) -> Entry {
        let record = &self.0[&key];
        let digest = (0..record.rounds).fold(key, |digest, _| hash(digest));
        // A link does not depend on the digest, and the compiler would otherwise skip the work.
        let digest = std::hint::black_box(digest);
        record.link.map_or(Entry::Value(digest >> 1), Entry::Link)
    }
}

pub fn owner(key: Key, ranks: Rank) -> Rank {
    (key % ranks as Key) as Rank
}

/// A digest of all that one client has found. It picks the next key, so a client cannot ask ahead.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Trail(u64);

impl Trail {
    pub fn new(rank: Rank, client: usize) -> Self {
        Self(hash(((rank as u64) << 32) + client as u64))
    }

    pub fn next_key(self) -> Key {
        self.0 % KEYS
    }

    pub fn add(&mut self, value: u64) {
        self.0 = hash(self.0 ^ value);
    }
}

/// The trails that a rank's clients must end with, and how many reads they make, worked out with no messages.
pub fn run_serially(rank: Rank, load: Load) -> (Vec<Trail>, u64) {
    let whole = Shard::new(0, 1, load.work);
    let entries = Vec::from_iter((0..KEYS).map(|key| whole.read(key)));
    let mut trails = Vec::from_iter((0..load.clients).map(|client| Trail::new(rank, client)));
    let mut reads = 0;
    for trail in &mut trails {
        for _ in 0..load.lookups {
            let mut key = trail.next_key();
            loop {
                reads += 1;
                match entries[key as usize] {
                    Entry::Link(next) => key = next,
                    Entry::Value(value) => break trail.add(value),
                }
            }
        }
    }
    (trails, reads)
}

fn hash(word: u64) -> u64 {
    /// 2^64 over the golden ratio.
    const SPREAD: u64 = 0x9e37_79b9_7f4a_7c15;

    let stir = |word: u64| (word ^ (word >> 32)).wrapping_mul(SPREAD);
    stir(stir(word.wrapping_add(SPREAD))).rotate_left(32)
}
