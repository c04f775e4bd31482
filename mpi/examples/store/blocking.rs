//! The store with Roving. Each client and each server is a ULT that makes plain blocking calls.

use roving_mpi::{Any, Comm, Result, Tag, abort};

use super::data::{Entry, Key, Load, Shard, Trail, owner};
use super::scope;

/// Servers on each rank. While one waits to send a reply, the others go on.
const SERVERS: usize = 4;
/// In place of a key, tells one server to stop.
const STOP: Key = Key::MAX;

/// A request and its reply both carry the number of the client as their tag.
struct Store<'a> {
    shard: &'a Shard,
    requests: Comm,
    replies: Comm,
}

impl Store<'_> {
    fn run_client(&self, client: usize, lookups: usize) -> Result<Trail> {
        let mut trail = Trail::new(self.requests.rank(), client);
        for _ in 0..lookups {
            trail.add(self.look_up(trail.next_key(), client as Tag)?);
        }
        Ok(trail)
    }

    /// Follows links from rank to rank, until it finds a value.
    fn look_up(&self, mut key: Key, tag: Tag) -> Result<u64> {
        loop {
            match self.read(key, tag)? {
                Entry::Link(next) => key = next,
                Entry::Value(value) => return Ok(value),
            }
        }
    }

    fn read(&self, key: Key, tag: Tag) -> Result<Entry> {
        let owner = owner(key, self.requests.size());
        if owner == self.requests.rank() {
            return Ok(self.shard.read(key));
        }
        let mut reply = 0;
        self.requests.send(&key, owner, tag)?;
        self.replies.recv(&mut reply, owner, tag)?;
        Ok(Entry::unpack(reply))
    }

    fn serve(&self) -> Result<()> {
        loop {
            let mut key = 0;
            let request = self.requests.recv(&mut key, Any, Any)?;
            if key == STOP {
                return Ok(());
            }
            self.replies.send(&self.shard.read(key).pack(), request.source(), request.tag())?;
        }
    }
}

/// Runs this rank's clients, and serves until every rank's are done. Returns the clients' trails.
pub fn run(world: &Comm, shard: &Shard, load: Load) -> Result<Vec<Trail>> {
    let store = &Store { shard, requests: world.duplicate()?, replies: world.duplicate()? };
    scope(|scope| {
        for _ in 0..SERVERS {
            scope.spawn(|| or_abort(store.serve()));
        }
        let clients: Vec<_> = (0..load.clients)
            .map(|client| scope.spawn(move || or_abort(store.run_client(client, load.lookups))))
            .collect();
        let trails = clients.into_iter().map(|client| client.join().expect("a client panicked")).collect();

        // Other ranks' clients may still need our servers.
        or_abort(world.barrier());
        for _ in 0..SERVERS {
            or_abort(store.requests.send(&STOP, world.rank(), 0));
        }
        Ok(trails)
    })
}

/// An error cannot be returned from inside the scope, which first waits for ULTs that depend on the one that failed.
fn or_abort<T>(result: Result<T>) -> T {
    result.unwrap_or_else(|error| abort(1, error))
}
