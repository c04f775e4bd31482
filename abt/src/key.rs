//! Keys, and the values that each unit keeps under them.

use std::ffi::c_void;
use std::ptr;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use roving_pthread::lock;

use crate::ffi::{Counted, Error, Handle, Kept, Kind, Object, Out, Status};
use crate::thread::Thread;
use crate::{caller, open_mpi};

type Destructor = extern "C" fn(*mut c_void);

/// An `ABT_key`. Its values keep it alive, since its destructor runs even after it has been freed.
pub struct Key {
    destructor: Option<Destructor>,
    is_freed: AtomicBool,
    kept: Kept<Self>,
}

impl Object for Key {
    const KIND: Kind = Kind::Key;
    const INVALID: Error = Error::INV_KEY;
}

impl Counted for Key {
    fn kept(&self) -> &Kept<Self> {
        &self.kept
    }
}

/// One unit's values, in the order of their keys' addresses.
#[derive(Default)]
pub struct Values(Vec<(Arc<Key>, *mut c_void)>);

impl Values {
    fn place_of(&self, key: &Key) -> Result<usize, usize> {
        self.0.binary_search_by_key(&ptr::from_ref(key), |(key, _)| Arc::as_ptr(key))
    }

    fn set(&mut self, key: &Key, value: *mut c_void) -> Status {
        // Before growing, drop what can be neither read nor destroyed, so that a stream of keys takes no memory.
        if self.0.len() == self.0.capacity() && self.place_of(key).is_err() {
            self.0.retain(|(key, value)| !value.is_null() && (key.destructor.is_some() || !key.is_freed.load(Relaxed)));
            self.0.try_reserve(self.0.len() + 1).map_err(|_| Error::MEM)?;
        }
        match self.place_of(key) {
            Ok(place) => self.0[place].1 = value,
            Err(place) => self.0.insert(place, (key.share(), value)),
        }
        Ok(())
    }

    /// Takes out one value, and returns what destroys it.
    pub fn take_one(&mut self) -> Option<impl FnOnce() + use<>> {
        let (key, value) = self.0.pop()?;
        Some(move || _ = key.destructor.filter(|_| !value.is_null()).map(|destroy| destroy(value)))
    }
}

fn set(thread: Result<&Thread, Error>, key: Handle<Key>, value: *mut c_void) -> Status {
    let (thread, key) = (thread?, key.get()?);
    lock(thread.extras()).values.set(key, value)
}

fn get(thread: Result<&Thread, Error>, key: Handle<Key>, value: Out<*mut c_void>) -> Status {
    let (thread, key) = (thread?, key.get()?);
    let found =
        thread.extras_if_any().map(lock).and_then(|extras| Some(extras.values.0[extras.values.place_of(key).ok()?].1));
    value.set(found.unwrap_or(ptr::null_mut()))
}

#[unsafe(no_mangle)]
extern "C" fn ABT_key_create(destructor: Option<Destructor>, key: Out<Handle<Key>>) -> Status {
    key.set(Handle::NULL)?;
    open_mpi::detect();
    key.set(Handle::of(&Key::counted(|kept| Key { destructor, is_freed: false.into(), kept })))
}

#[unsafe(no_mangle)]
extern "C" fn ABT_key_free(handle: Out<Handle<Key>>) -> Status {
    let key = handle.get()?.get()?.share();
    key.is_freed.store(true, Relaxed);
    Key::release(&key);
    handle.set(Handle::NULL)
}

#[unsafe(no_mangle)]
extern "C" fn ABT_key_set(key: Handle<Key>, value: *mut c_void) -> Status {
    set(key.get().and(caller::thread()), key, value)
}

#[unsafe(no_mangle)]
extern "C" fn ABT_key_get(key: Handle<Key>, value: Out<*mut c_void>) -> Status {
    get(key.get().and(caller::thread()), key, value)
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
    set(thread.get(), key, value)
}

#[unsafe(no_mangle)]
extern "C" fn ABT_thread_get_specific(thread: Handle<Thread>, key: Handle<Key>, value: Out<*mut c_void>) -> Status {
    get(thread.get(), key, value)
}
