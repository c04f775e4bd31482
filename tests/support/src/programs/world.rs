//! What a random program shares, and the invariants on it. The records use none of the primitives under test.

use std::cell::Cell;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex as Record};

use roving_sync::channel::{Receiver, Sender, bounded, unbounded};
use roving_sync::{Mutex, ReentrantMutex, RwLock, Semaphore};

use super::program::{CAPACITIES, Lock, PERMITS};
use crate::cast::Running;

/// A message's number, or `None` to end the channel's drain.
pub type Message = Option<usize>;

#[derive(Default)]
pub struct Fate {
    /// What the sender was told. One that gave up its future was told nothing.
    pub sent: Option<bool>,
    pub times_received: usize,
}

pub struct World {
    pub mutexes: [Mutex<()>; 2],
    pub rwlock: RwLock<()>,
    pub semaphore: Semaphore,
    pub reentrant: ReentrantMutex<Cell<usize>>,
    pub channels: [(Sender<Message>, Receiver<Message>); CAPACITIES.len()],
    pub fates: Record<Vec<Fate>>,
    pub abandoned_futures: Record<Vec<Box<dyn Send>>>,
    pub children: Record<Vec<Running<()>>>,
    kept: Record<Vec<Arc<dyn Send + Sync>>>,
    /// How much is held of each mutex, of the reader-writer lock and of the semaphore.
    held: [AtomicUsize; 4],
}

impl World {
    pub fn new() -> Self {
        Self {
            mutexes: Default::default(),
            rwlock: RwLock::default(),
            semaphore: Semaphore::new(PERMITS),
            reentrant: ReentrantMutex::default(),
            channels: CAPACITIES.map(|capacity| capacity.map_or_else(unbounded, bounded)),
            fates: Record::default(),
            abandoned_futures: Record::default(),
            children: Record::default(),
            kept: Record::default(),
            held: Default::default(),
        }
    }

    /// Lends `value` for as long as the world lasts.
    pub fn keep<T: Send + Sync + 'static>(&self, value: T) -> &T {
        let value = Arc::new(value);
        self.kept.lock().unwrap().push(value.clone());
        // SAFETY: `kept` only grows.
        unsafe { &*Arc::as_ptr(&value) }
    }

    /// Records that `lock` is held, and checks that nobody holds it who should have been excluded.
    pub fn enter(&self, lock: Lock) -> Inside<'_> {
        const READERS: usize = 1 << 16;
        let (index, share, whole) = match lock {
            Lock::Mutex(index) => (index, 1, 1),
            Lock::Read => (2, 1, READERS),
            Lock::Write => (2, READERS, READERS),
            Lock::Permits(count) => (3, count, PERMITS),
        };
        assert!(self.held[index].fetch_add(share, Relaxed) + share <= whole, "{lock:?} did not exclude");
        Inside(&self.held[index], share)
    }

    pub fn new_message(&self) -> usize {
        let mut fates = self.fates.lock().unwrap();
        fates.push(Fate::default());
        fates.len() - 1
    }

    /// Every actor that another has spawned. Each has met its parent, and so will spawn no more.
    pub fn children(&self) -> Vec<Running<()>> {
        std::mem::take(&mut self.children.lock().unwrap())
    }

    /// With the abandoned futures still there, every lock can be had whole. Then ends the drains.
    pub fn close(&self) {
        drop((self.mutexes.each_ref().map(Mutex::lock), self.rwlock.write(), self.semaphore.acquire_many(PERMITS)));
        assert_eq!((self.semaphore.available_permits(), self.reentrant.lock().get()), (PERMITS, 0));
        self.channels.iter().for_each(|(sender, _)| sender.send(None).unwrap());
        self.abandoned_futures.lock().unwrap().clear();
    }

    pub fn check_messages(&self) {
        for (number, fate) in self.fates.lock().unwrap().iter().enumerate() {
            let allowed = fate.sent.map_or(0..=1, |sent| usize::from(sent)..=usize::from(sent));
            assert!(allowed.contains(&fate.times_received), "message {number} came {} times", fate.times_received);
        }
    }
}

pub struct Inside<'w>(&'w AtomicUsize, usize);

impl Drop for Inside<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(self.1, Relaxed);
    }
}
