//! Keys, and the values that each unit keeps under them.

use std::collections::BTreeSet;
use std::ffi::c_void;
use std::ptr;
use std::sync::Mutex;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use roving_pthread::lock;

use crate::ffi::{Error, Handle, Kind, Out, Status, object};
use crate::thread::Thread;
use crate::{caller, open_mpi, reserve};

type Destructor = extern "C" fn(*mut c_void);

static NEXT_ID: AtomicU64 = AtomicU64::new(0);
/// The ids of the keys that have not been freed.
static LIVE: Mutex<BTreeSet<u64>> = Mutex::new(BTreeSet::new());
/// Only a unit with this many values looks among them for those of freed keys, since that takes the lock of `LIVE`.
const MANY_VALUES: usize = 64;

/// An `ABT_key`. Each value has a copy, since its destructor runs even after the key has been freed.
#[derive(Clone, Copy)]
pub struct Key {
    /// Never reused.
    id: u64,
    destructor: Option<Destructor>,
}

object!(Key, Kind::Key, Error::INV_KEY);

/// One unit's values, in the order of their keys' ids.
#[derive(Default)]
pub struct Values(Vec<(Key, *mut c_void)>);

impl Values {
    fn place_of(&self, key: &Key) -> Result<usize, usize> {
        self.0.binary_search_by_key(&key.id, |(key, _)| key.id)
    }

    fn get(&self, key: &Key) -> *mut c_void {
        self.place_of(key).map_or(ptr::null_mut(), |place| self.0[place].1)
    }

    fn set(&mut self, key: &Key, value: *mut c_void) -> Status {
        // Before growing, drop what can be neither read nor destroyed, so that a stream of keys takes no memory.
        if self.0.len() == self.0.capacity() && self.place_of(key).is_err() {
            self.0.retain(|(_, value)| !value.is_null());
            if self.0.len() >= MANY_VALUES {
                let live = lock(&LIVE);
                self.0.retain(|(key, _)| key.destructor.is_some() || live.contains(&key.id));
            }
            reserve::check()?;
            self.0.try_reserve(self.0.len() + 1).map_err(|_| Error::MEM)?;
        }
        match self.place_of(key) {
            Ok(place) => self.0[place].1 = value,
            Err(place) => self.0.insert(place, (*key, value)),
        }
        Ok(())
    }

    /// Takes out one value, and returns what destroys it.
    pub fn take_one(&mut self) -> Option<impl FnOnce() + use<>> {
        let (key, value) = self.0.pop()?;
        Some(move || _ = key.destructor.filter(|_| !value.is_null()).map(|destroy| destroy(value)))
    }
}

#[unsafe(no_mangle)]
extern "C" fn ABT_key_create(destructor: Option<Destructor>, key: Out<Handle<Key>>) -> Status {
    key.create(|| {
        open_mpi::detect();
        let id = NEXT_ID.fetch_add(1, Relaxed);
        lock(&LIVE).insert(id);
        Ok(Key { id, destructor })
    })
}

#[unsafe(no_mangle)]
extern "C" fn ABT_key_free(handle: Out<Handle<Key>>) -> Status {
    let id = handle.get()?.get()?.id;
    let mut live = lock(&LIVE);
    live.remove(&id);
    if live.is_empty() {
        // Or a leak checker would find its last node.
        *live = BTreeSet::new();
    }
    handle.free()
}

#[unsafe(no_mangle)]
extern "C" fn ABT_key_set(key: Handle<Key>, value: *mut c_void) -> Status {
    ABT_thread_set_specific(Handle::of(key.get().and(caller::thread())?), key, value)
}

#[unsafe(no_mangle)]
extern "C" fn ABT_key_get(key: Handle<Key>, value: Out<*mut c_void>) -> Status {
    ABT_thread_get_specific(Handle::of(key.get().and(caller::thread())?), key, value)
}

#[unsafe(no_mangle)]
extern "C" fn ABT_self_set_specific(key: Handle<Key>, value: *mut c_void) -> Status {
    ABT_key_set(key, value)
}

#[unsafe(no_mangle)]
extern "C" fn ABT_self_get_specific(key: Handle<Key>, value: Out<*mut c_void>) -> Status {
    ABT_key_get(key, value)
}

#[unsafe(no_mangle)]
extern "C" fn ABT_thread_set_specific(thread: Handle<Thread>, key: Handle<Key>, value: *mut c_void) -> Status {
    let (thread, key) = (thread.get()?, key.get()?);
    lock(thread.try_extras()?).values.set(key, value)
}

#[unsafe(no_mangle)]
extern "C" fn ABT_thread_get_specific(thread: Handle<Thread>, key: Handle<Key>, value: Out<*mut c_void>) -> Status {
    let (thread, key) = (thread.get()?, key.get()?);
    value.set(thread.extras_if_any().map_or(ptr::null_mut(), |extras| lock(extras).values.get(key)))
}
